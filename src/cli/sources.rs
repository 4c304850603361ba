//! The program's source files. A Python process reads them as they are needed: see `uoplift/_inspect/sources.py`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uoplift::tools::journal::{RAW_BYTE, Span};
use uoplift::wording::printable;

use super::python::Python;
use super::{Outcome, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    #[default]
    User,
    Library,
    Standard,
    /// It was compiled from a string, and belongs to whoever calls it.
    Generated,
}

#[derive(Clone, Default, Deserialize)]
pub struct Origin {
    pub module: String,
    pub owner: Owner,
    /// For a cell of a notebook, whose file's name means nothing to its author.
    #[serde(skip)]
    pub is_cell: bool,
}

pub struct Sources {
    helper: Child,
    answers: BufReader<ChildStdout>,
    lines: BTreeMap<String, Vec<String>>,
    origins: BTreeMap<String, Origin>,
}

/// A name from a journal, safe to print.
pub fn shown(name: &str) -> String {
    printable(&name.replace(RAW_BYTE, "\\x"))
}

impl Sources {
    pub fn new(python: &Python) -> Outcome<Sources> {
        let mut command = python.command();
        command.args(["-P", "-m", "uoplift._inspect.sources"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // A Ctrl-C is meant for the program.
        command.process_group(0);
        let mut helper = command.spawn().map_err(|error| Status::NoPython.because(error.to_string()))?;
        let answers = BufReader::new(helper.stdout.take().expect("it is piped"));
        Ok(Sources { helper, answers, lines: BTreeMap::new(), origins: BTreeMap::new() })
    }

    /// If the helper has failed it has said so itself, and the results do without source.
    fn ask<T: DeserializeOwned + Default>(&mut self, question: serde_json::Value) -> T {
        let mut answer = String::new();
        let questions = self.helper.stdin.as_mut().expect("it is piped");
        let _ =
            questions.write_all(format!("{question}\n").as_bytes()).and_then(|()| self.answers.read_line(&mut answer));
        serde_json::from_str(&answer).unwrap_or_default()
    }

    /// Gives the user's text that goes by the name of `file`, and the name of its cell if it is one.
    pub fn give(&mut self, file: &str, text: &str, cell: Option<String>) {
        self.ask::<()>(json!(["give", file, text]));
        self.origins.extend(cell.map(|module| (file.to_owned(), Origin { module, owner: Owner::User, is_cell: true })));
    }

    pub fn origin(&mut self, file: &str) -> Origin {
        if !self.origins.contains_key(file) {
            let origin = self.ask(json!(["describe", file]));
            self.origins.insert(file.to_owned(), origin);
        }
        self.origins[file].clone()
    }

    pub fn lines(&mut self, file: &str) -> &[String] {
        if !self.lines.contains_key(file) {
            let lines = self.ask(json!(["lines", file]));
            self.lines.insert(file.to_owned(), lines);
        }
        &self.lines[file]
    }

    pub fn line(&mut self, file: &str, line: u32) -> &str {
        self.lines(file).get((line as usize).wrapping_sub(1)).map_or("", String::as_str)
    }

    /// The text of an instruction's expression and then of each of its operands, or nothing.
    pub fn operands(&mut self, file: &str, instruction: &str, span: Span) -> Vec<String> {
        self.ask(json!(["operands", file, instruction, span]))
    }
}

impl Drop for Sources {
    fn drop(&mut self) {
        let _ = self.helper.kill().and_then(|()| self.helper.wait());
    }
}
