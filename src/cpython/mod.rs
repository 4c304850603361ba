//! The only code that touches a live interpreter.

pub mod attach;
mod bytecode;
mod class;
pub mod constants;
mod dict;
mod errors;
pub mod evaluator;
mod executors;
mod float_flags;
mod frame;
mod generator;
pub mod helpers;
#[cfg(feature = "python")]
mod inspect;
pub mod jit;
#[cfg(feature = "python")]
mod launch;
#[cfg(feature = "python")]
mod library;
#[cfg(feature = "python")]
pub mod module;
mod object;
mod plain;
pub mod probes;
pub mod raw_trace;
mod recorder;
#[cfg(feature = "python")]
mod replay;
pub mod runtime;
mod self_test;
mod shim;
mod sys;
mod tracers;
pub mod watchers;
mod worker;
