//! Checks that a region is well formed.
