//! What the command line has done inside a program's process: taking notes on a run, and replaying a trace.

pub mod journal;
#[cfg(feature = "python")]
pub(crate) mod observer;
#[cfg(feature = "python")]
pub(crate) mod replay;
