//! The text form of traces.
