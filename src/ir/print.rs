//! Regions as text, for people to read.
