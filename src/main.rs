//! The `uoplift` executable that `cargo install` gives. The wheel's reaches the same code through Python.

use std::process::ExitCode;

#[cfg(not(feature = "global-allocator"))]
#[global_allocator]
static ALLOCATOR: uoplift::arena::Allocator<std::alloc::System> = uoplift::arena::Allocator(std::alloc::System);

fn main() -> ExitCode {
    ExitCode::from(uoplift::cli::run(std::env::args_os()) as u8)
}
