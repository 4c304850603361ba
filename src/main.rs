//! The `uoplift` executable that `cargo install` gives. The wheel's reaches the same code through Python.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(uoplift::cli::run(std::env::args_os()) as u8)
}
