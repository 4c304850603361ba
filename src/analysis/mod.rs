//! The abstract interpreter.

mod report;

pub use report::{GuardNote, Report, Rule};
