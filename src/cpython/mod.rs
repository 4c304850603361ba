//! The only code that touches a live interpreter.

mod class;
pub mod constants;
mod dict;
mod frame;
pub mod helpers;
#[cfg(feature = "python")]
mod launch;
mod object;
mod plain;
pub mod probes;
pub mod runtime;
mod sys;
pub mod watchers;
