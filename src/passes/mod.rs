//! Passes over regions.
