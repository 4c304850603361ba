//! The `uoplift` command, which `docs/cli.md` describes.

mod input;
mod listing;
mod opt;
mod optimizer;
mod output;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{CommandFactory, Parser, Subcommand};
use output::{Colour, Output};

const AFTER_HELP: &str = "\
Examples:
  uoplift explain script.py             was my loop compiled, and if not, why?
  uoplift record -o traces script.py    keep the hot traces as files
  uoplift opt traces/01-main-12.trace   see what the optimizer does with one

Exit status:
  0  success
  1  a replay found a difference, or the JIT has a fault
  2  the command line is wrong
  3  a file cannot be read or written, or is no trace
  4  a trace cannot be replayed
  5  no CPython 3.15 with uoplift was found
  6  the program failed or was interrupted; its results were still written";

/// Record, optimize, replay and explain the hot code of Python programs.
#[derive(Parser)]
#[command(name = "uoplift", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// When to colour the output
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: Colour,
}

#[derive(Subcommand)]
enum Command {
    /// Show traces before and after optimization
    Opt(opt::Arguments),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(uoplift completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// The exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Success = 0,
    Wrong = 1,
    Usage = 2,
    File = 3,
}

/// Why a command, or its work on one file, ended early.
#[derive(Debug)]
enum Failure {
    Reported(Status, String),
    /// Nobody reads the output any more.
    ClosedPipe,
}

type Outcome<T = Status> = Result<T, Failure>;

impl Status {
    fn because(self, message: impl Into<String>) -> Failure {
        Failure::Reported(self, message.into())
    }

    /// The status of two pieces of work: the lowest that is not success.
    fn and(self, other: Status) -> Status {
        if self == Status::Success || other != Status::Success && (other as i32) < self as i32 { other } else { self }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
            _ => Status::File.because(format!("cannot write the output: {error}")),
        }
    }
}

/// Runs a command line that starts with the command's name, and returns the exit status.
pub fn run(argv: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> i32 {
    let arguments = match Arguments::try_parse_from(argv) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return error.exit_code();
        }
    };
    let mut out = Output::new(arguments.color);
    let outcome = dispatch(arguments.command, &mut out);
    match out.flush().map_err(Failure::from).and(outcome) {
        Ok(status) => status as i32,
        Err(Failure::ClosedPipe) => Status::Success as i32,
        Err(Failure::Reported(status, message)) => {
            output::complain(&message);
            status as i32
        }
    }
}

fn dispatch(command: Command, out: &mut Output) -> Outcome {
    match command {
        Command::Opt(arguments) => opt::run(&arguments, out),
        Command::Completions { shell } => {
            // The generator panics if it cannot write, so it gets a buffer.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "uoplift", &mut script);
            out.write_all(&script)?;
            Ok(Status::Success)
        }
    }
}
