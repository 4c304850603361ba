//! The abstract interpreter.
//!
//! It runs a trace's uops on symbols, and emits SSA for whatever it cannot decide. Numbers, small
//! objects and inlined frames stay virtual until something needs the real thing. Where paths meet,
//! their states are fitted to one shape, and a loop is walked again until its shape holds.

mod arithmetic;
mod branches;
mod budget;
mod calls;
mod exceptions;
mod facts;
mod flow;
mod frames;
mod generators;
mod grouping;
mod helpers;
mod join;
mod machine;
mod memory;
mod numbers;
mod objects;
mod pass_counter;
mod references;
mod releases;
mod report;
mod shape;
mod snapshots;
mod state;
mod untracked;
mod values;
mod walker;

pub use budget::Declined;
pub use pass_counter::counts_passes;
pub use report::{GuardNote, Report, Rule};
pub use walker::analyze;
