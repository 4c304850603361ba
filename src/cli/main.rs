//! The `uoplift` command, which `docs/cli.md` describes.
//!
//! It is an executable of its own, so that the libraries that users' processes load hold none of it.

mod asm;
mod compare;
mod explain;
mod input;
mod journals;
mod listing;
mod opt;
mod optimizer;
mod output;
mod program;
mod python;
mod record;
mod replay;
mod report;
mod sources;
mod status;
mod traces;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use output::{Colour, Output};
use uoplift::wording::say;

#[cfg(not(feature = "global-allocator"))]
#[global_allocator]
static ALLOCATOR: uoplift::arena::Allocator<std::alloc::System> = uoplift::arena::Allocator(std::alloc::System);

const AFTER_HELP: &str = "\
Examples:
  uoplift compare script.py             does the JIT help my program?
  uoplift explain script.py             was my loop compiled, and if not, why?
  uoplift record -o traces script.py    keep the hot traces as files
  uoplift opt traces/01-main-12.trace   see what the optimizer does with one

Exit status:
  0  success
  1  a replay or a comparison found a difference, or the JIT has a fault
  2  the command line is wrong
  3  a file cannot be read or written, or is no trace
  4  a trace cannot be replayed, or only in part
  5  no CPython that runs uoplift was found
  6  the program failed or was interrupted; its results were still written
  7  a running process cannot be asked";

/// Measure and explain what the JIT does with Python programs, and record, optimize and replay their hot code.
#[derive(Parser)]
#[command(name = "uoplift", version, after_help = AFTER_HELP, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// When to colour the output
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: Colour,
    /// The interpreter that runs programs and replays
    #[arg(long, global = true, value_name = "PATH")]
    python: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program several times, with and without the JIT, and compare its time, memory and output
    Compare(compare::Arguments),
    /// Run a program, rank its hot lines, and say why they are not faster
    Explain(explain::Arguments),
    /// Run a program and write an HTML page about its hot code
    Report(report::Arguments),
    /// Run a program and write a trace file for each hot region
    Record(record::Arguments),
    /// Show what the JIT has done in a running process, or switch it off there
    Status(status::Arguments),
    /// Show traces before and after optimization
    Opt(opt::Arguments),
    /// Show the machine code of traces
    Asm(asm::Arguments),
    /// Run traces by the evaluator and as native code, and compare the results
    Replay(replay::Arguments),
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
    NotReplayed = 4,
    NoPython = 5,
    ProgramFailed = 6,
    Unreachable = 7,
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

/// Parses the value of an argument.
fn seconds(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('s').parse().ok();
    number.filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("use a number of seconds, such as 2.5")
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let mut out = Output::new(arguments.color);
    let outcome = dispatch(arguments.command, arguments.python.as_deref(), &mut out);
    let status = match out.flush().map_err(Failure::from).and(outcome) {
        Ok(status) => status,
        Err(Failure::ClosedPipe) => Status::Success,
        Err(Failure::Reported(status, message)) => {
            say(&message);
            status
        }
    };
    ExitCode::from(status as u8)
}

fn dispatch(command: Command, python: Option<&Path>, out: &mut Output) -> Outcome {
    match command {
        Command::Compare(arguments) => compare::run(&arguments, python, out),
        Command::Explain(arguments) => explain::run(&arguments, python, out),
        Command::Report(arguments) => report::run(&arguments, python, out),
        Command::Record(arguments) => record::run(&arguments, python, out),
        Command::Status(arguments) => status::run(&arguments, python, out),
        Command::Opt(arguments) => opt::run(&arguments, out),
        Command::Asm(arguments) => asm::run(&arguments, out),
        Command::Replay(arguments) => replay::run(&arguments, python, out),
        Command::Completions { shell } => {
            // The generator panics if it cannot write, so it gets a buffer.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "uoplift", &mut script);
            out.write_all(&script)?;
            Ok(Status::Success)
        }
    }
}
