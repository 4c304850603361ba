"""Differential tests: everything here compares the JIT with the plain interpreter. See docs/testing.md."""
