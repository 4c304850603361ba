//! The program on a command line, and running it under the JIT's observer.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{fs, io};

use uoplift::os::{clock, process};
use uoplift::policy::options::Options;
use uoplift::wording::say;

use super::input::file_error;
use super::journals::Run;
use super::python::{OBSERVE, Python, Scratch};
use super::sources::Sources;
use super::{Outcome, Status};

/// The one option that the launcher handles itself.
const STATS_JSON: &str = "stats_json";

#[derive(clap::Args)]
pub struct Program {
    /// An option of the JIT, such as `loop_threshold=50` or `eager`
    #[arg(short = 'X', long = "jit", value_name = "NAME[=VALUE]")]
    options: Vec<String>,
    /// `script.py`, a command such as `pytest`, `-m module`, `-c code` or `-`, and then the program's arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// The name and the value of each option of the JIT.
pub type Settings = Vec<(String, String)>;

/// A program that has been found, with its interpreter.
pub struct Runnable {
    pub python: Python,
    /// As `python` takes them.
    pub words: Vec<OsString>,
}

pub struct Observed {
    /// Success, or that the program failed.
    pub status: Status,
    pub run: Run,
    pub sources: Sources,
    /// The run reads entry states from it.
    pub _folder: Option<Scratch>,
}

pub fn describe_ending(status: ExitStatus) -> String {
    match status.signal() {
        _ if process::was_interrupted(status) => "was interrupted".to_owned(),
        Some(signal) => format!("was ended by signal {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

pub fn flag((name, value): &(String, String)) -> String {
    format!("--{}={value}", name.replace('_', "-"))
}

impl Runnable {
    pub fn without_jit(&self) -> Command {
        let mut command = self.python.command();
        command.env("UOPLIFT", "0").args(&self.words);
        command
    }

    pub fn with_jit(&self, settings: &[(String, String)]) -> Command {
        let mut command = self.python.command();
        command.args(["-m", "uoplift"]).args(settings.iter().map(flag)).args(&self.words);
        command
    }
}

impl Program {
    pub fn title(&self) -> String {
        self.words.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    pub fn settings(&self) -> Settings {
        let options = self.options.iter().map(|option| option.split_once('=').unwrap_or((option, "true")));
        options.map(|(name, value)| (name.replace('-', "_"), value.to_owned())).collect()
    }

    /// Finds the mistakes that would otherwise look like a failure of the program.
    pub fn check(&self) -> Outcome<()> {
        let is_bare = |name: &&str| self.options.iter().any(|option| option.replace('-', "_") == *name);
        if let Some(name) = [STATS_JSON, "exclude", "include"].into_iter().find(is_bare) {
            return Err(Status::Usage.because(format!("give a value, as in -X {name}=VALUE")));
        }
        let settings = self.settings();
        let native = settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Options::parse(native.filter(|it| it.0 != STATS_JSON)).map_err(|problem| Status::Usage.because(problem))?;
        let first = self.words[0].to_string_lossy();
        if self.words.len() == 1 && ["-m", "-c"].contains(&&*first) {
            return Err(Status::Usage.because(format!("{first} needs an argument")));
        }
        if first.starts_with('-') && first != "-" && !first.starts_with("-m") && !first.starts_with("-c") {
            return Err(Status::Usage.because(format!("unexpected option `{first}`; see --help")));
        }
        Ok(())
    }

    pub fn find(&self, python: Option<&Path>) -> Outcome<Runnable> {
        self.check()?;
        let (python, mut words, path) = (Python::find(python)?, self.words.clone(), Path::new(&self.words[0]));
        if !path.to_string_lossy().starts_with('-') && !path.is_file() {
            match (python.console_script(&words[0]), fs::metadata(path)) {
                (Some(script), _) => words[0] = script,
                (None, Ok(_)) => {}
                (None, Err(error)) if path.components().count() > 1 || path.extension().is_some() => {
                    return Err(file_error(path, &error));
                }
                (None, Err(_)) => {
                    let problem = "there is no such file, and no such command that is a Python script";
                    return Err(Status::File.because(format!("{}: {problem}", path.display())));
                }
            }
        }
        Ok(Runnable { python, words })
    }

    /// `wanted` is as for `start` in `uoplift/_inspect/observer.py`. With `keep_stdout` the program's output goes to
    /// standard error, which leaves ours for JSON.
    pub fn observe(&self, python: Option<&Path>, wanted: &str, keep_stdout: bool) -> Outcome<Observed> {
        let (program, scratch) = (self.find(python)?, Scratch::new()?);
        let mut command = program.with_jit(&self.settings());
        command.env(OBSERVE, OsString::from_iter([wanted.as_ref(), ":".as_ref(), scratch.0.as_os_str()]));
        if keep_stdout {
            command.stdout(io::stderr());
        }
        // It gets ready while the program runs.
        let mut sources = Sources::new(&program.python)?;
        let ending = process::supervise(&mut command).map_err(|error| Status::NoPython.because(error.to_string()))?;
        let ended = clock::monotonic().as_micros() as u64;
        if !ending.success() {
            say(&format!("the program {}", describe_ending(ending)));
        }
        let run = Run::read(&scratch.0, Some(ended)).map_err(|error| file_error(&scratch.0, &error))?;
        if let Some(attached) = self.words[0].to_string_lossy().strip_prefix("-c") {
            let code = if attached.is_empty() { self.words[1].to_string_lossy() } else { attached.into() };
            sources.give("<string>", &code, None);
        }
        let status = if ending.success() { Status::Success } else { Status::ProgramFailed };
        Ok(Observed { status, run, sources, _folder: wanted.contains("states").then_some(scratch) })
    }
}
