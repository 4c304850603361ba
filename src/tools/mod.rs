//! What is done for people inside a program's process: keeping statistics, taking notes on a run, and replaying a trace.

pub mod journal;
pub mod noise;
#[cfg(feature = "python")]
pub(crate) mod observer;
#[cfg(feature = "python")]
pub(crate) mod replay;
#[cfg(feature = "python")]
pub(crate) mod stats_file;
