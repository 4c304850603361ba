//! Hidden frames, which stand in for C code that calls back into Python, so that a trace can follow the call.
//! `dsl/operators.uops` and `dsl/consumers.uops` explain how they are used, and [`crate::cpython::Frame::is_hidden`] how
//! they are kept from the program.

mod algorithms;
mod assembler;
mod async_send;
mod epilogue;
pub mod interpreter;
mod operators;
mod programs;
mod searches;
mod steps;
mod substitution;
mod sum;

pub use epilogue::{epilogue_function, loop_length};
pub use operators::{AFTER_IN_PLACE, Operator, comparison};
pub use programs::{assemble, has_loop};
pub use steps::step_function;
