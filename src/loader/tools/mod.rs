//! Makes code known to debuggers, unwinders and profilers.

mod debugger;
mod elf;
mod perf;

pub use debugger::Registration;
pub use perf::{Line, announce};
