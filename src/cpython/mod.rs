//! The only code that touches a live interpreter.

mod frame;
#[cfg(feature = "python")]
mod launch;
mod object;
mod sys;
