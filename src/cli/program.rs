//! Runs a program under the JIT's observer, and gathers what that wrote.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::{fs, io};

use uoplift::compiler::trace::StepId;
use uoplift::os::process;
use uoplift::policy::options::Options;
use uoplift::tools::journal::{self, Journal};
use uoplift::wording::say;

use super::input::{self, Input};
use super::listing::SourceLine;
use super::python::{Python, Scratch};
use super::{Outcome, Status};

/// The one option that the launcher handles itself.
const STATS_JSON: &str = "stats_json";

#[derive(clap::Args)]
pub struct Program {
    /// An option of the JIT, such as `loop_threshold=50` or `eager`
    #[arg(short = 'X', long = "jit", value_name = "NAME[=VALUE]")]
    options: Vec<String>,
    /// As for python: `script.py`, `-m module`, `-c code` or `-`, and then the program's arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// What the observer gathers. Each includes the traces, and the Python side knows them by these names.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Traces,
    States,
    Profile,
}

pub struct Observed {
    /// Success, or that the program failed.
    pub status: Status,
    /// Missing if the process ended without running its exit handlers.
    pub journal: Option<Journal>,
    /// The last version of each region, in the order of their first compilation.
    pub regions: Vec<Input>,
    pub sources: Sources,
}

/// The program's source files, read as they are needed.
#[derive(Default)]
pub struct Sources(BTreeMap<String, Vec<String>>);

/// As Python counts them: a lone carriage return ends one too.
fn split_lines(text: &str) -> Vec<String> {
    text.lines().flat_map(|line| line.split('\r')).map(str::to_owned).collect()
}

impl Sources {
    pub fn lines(&mut self, file: &str) -> &[String] {
        self.0.entry(file.to_owned()).or_insert_with(|| {
            let bytes = if Path::new(file).is_file() { fs::read(file).unwrap_or_default() } else { Vec::new() };
            split_lines(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
        })
    }

    pub fn line(&mut self, file: &str, line: u32) -> &str {
        self.lines(file).get((line as usize).wrapping_sub(1)).map_or("", String::as_str)
    }
}

pub fn describe_ending(status: ExitStatus) -> String {
    match status.signal() {
        _ if process::was_interrupted(status) => "was interrupted".to_owned(),
        Some(signal) => format!("was ended by signal {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

impl Program {
    pub fn title(&self) -> String {
        self.words.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    /// Finds the mistakes that would otherwise look like a failure of the program.
    fn check(&self) -> Outcome<()> {
        if self.options.iter().any(|option| option.replace('-', "_") == STATS_JSON) {
            return Err(Status::Usage.because(format!("give the file as -X {STATS_JSON}=FILE")));
        }
        let options = self.options.iter().map(|option| option.split_once('=').unwrap_or((option, "true")));
        let options: Vec<_> = options.map(|(name, value)| (name.replace('-', "_"), value)).collect();
        let native = options.iter().map(|(name, value)| (name.as_str(), *value)).filter(|it| it.0 != STATS_JSON);
        Options::parse(native).map_err(|problem| Status::Usage.because(problem))?;
        let first = self.words[0].to_string_lossy();
        if self.words.len() == 1 && ["-m", "-c"].contains(&&*first) {
            return Err(Status::Usage.because(format!("{first} needs an argument")));
        }
        let is_python = first == "-" || first.starts_with("-m") || first.starts_with("-c");
        if first.starts_with('-') && !is_python {
            return Err(Status::Usage.because(format!("unexpected option `{first}`; see --help")));
        }
        let path = Path::new(&self.words[0]);
        if is_python { Ok(()) } else { fs::metadata(path).map(drop).map_err(|error| input::file_error(path, &error)) }
    }

    /// With `keep_stdout` the program's output goes to standard error, which leaves ours for JSON.
    pub fn observe(&self, python: Option<&Path>, purpose: Purpose, keep_stdout: bool) -> Outcome<Observed> {
        self.check()?;
        let (python, scratch) = (Python::find(python)?, Scratch::new()?);
        let mut command = python.command();
        command.args(["-m", "uoplift._inspect.observe", &format!("{purpose:?}")]).arg(&scratch.0);
        command.args(self.options.iter().map(|option| format!("--{option}"))).args(&self.words);
        if keep_stdout {
            command.stdout(io::stderr());
        }
        let ending = process::supervise(&mut command).map_err(|error| Status::NoPython.because(error.to_string()))?;
        if !ending.success() {
            say(&format!("the program {}", describe_ending(ending)));
        }
        let mut sources = Sources::default();
        if let [flag, code, ..] = &self.words[..]
            && flag == "-c"
        {
            sources.0.insert("<string>".to_owned(), split_lines(&code.to_string_lossy()));
        }
        let paths = (0..).map(|region| (region, scratch.0.join(journal::trace_file(region))));
        let mut regions = Vec::new();
        for (region, path) in paths.take_while(|(_, path)| path.exists()) {
            let mut input = input::read(&path)?;
            input.file.state = read_json(&scratch.0.join(journal::state_file(region)));
            input.name = SourceLine::of(&input.file, StepId(0)).short();
            for step in input.file.trace.steps() {
                let file = input.file.trace.constants().code(step.code).map_or("", |code| &code.file);
                input.file.source.insert(file, step.position.line, sources.line(file, step.position.line));
            }
            regions.push(input);
        }
        let status = if ending.success() { Status::Success } else { Status::ProgramFailed };
        Ok(Observed { status, journal: read_json(&scratch.0.join(journal::JOURNAL_FILE)), regions, sources })
    }
}
