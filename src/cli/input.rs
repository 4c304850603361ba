//! Finds and reads the trace files that a command line names.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use uoplift::compiler::trace::text::{TraceFile, limits};
use uoplift::wording::{printable, say};

use super::output::Output;
use super::{Failure, Outcome, Status};

pub const EXTENSION: &str = "trace";

#[derive(clap::Args)]
pub struct Inputs {
    /// Trace files, folders of them, or `-` for standard input
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
}

pub struct Input {
    /// Safe to print.
    pub name: String,
    pub file: TraceFile,
}

pub fn file_error(path: &Path, error: &io::Error) -> Failure {
    Status::File.because(format!("{}: {error}", path.display()))
}

/// The trace files directly in a folder, by name.
pub fn traces_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    paths.sort();
    Ok(paths)
}

pub fn read(path: &Path) -> Outcome<Input> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "<stdin>".to_owned() } else { printable(&path.to_string_lossy()) };
    let mut bytes = Vec::new();
    let mut read_from = |reader: &mut dyn Read| reader.take(limits::BYTES as u64 + 1).read_to_end(&mut bytes);
    let done =
        if is_stdin { read_from(&mut io::stdin()) } else { File::open(path).and_then(|mut f| read_from(&mut f)) };
    done.map_err(|error| file_error(path, &error))?;
    let file = TraceFile::from_bytes(&bytes).map_err(|error| Status::File.because(format!("{name}:{error}")))?;
    Ok(Input { name, file })
}

/// The files that one argument stands for.
fn expand(path: &Path) -> Outcome<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let found = traces_in(path).map_err(|error| file_error(path, &error))?;
    if found.is_empty() {
        return Err(Status::File.because(format!("{}: the folder has no .{EXTENSION} files", path.display())));
    }
    Ok(found)
}

impl Inputs {
    /// Does the work for each file. One that fails is reported, and the rest still get their turn.
    pub fn for_each(&self, out: &mut Output, mut work: impl FnMut(&Input, &mut Output) -> Outcome) -> Outcome {
        let mut overall = Status::Success;
        let files = self.paths.iter().flat_map(|path| match expand(path) {
            Ok(files) => files.into_iter().map(Ok).collect(),
            Err(failure) => vec![Err(failure)],
        });
        for path in files {
            let outcome = path.and_then(|path| read(&path)).and_then(|input| work(&input, out));
            out.flush()?;
            overall = overall.and(match outcome {
                Ok(status) => status,
                Err(Failure::Reported(status, message)) => {
                    say(&message);
                    status
                }
                Err(closed) => return Err(closed),
            });
        }
        Ok(overall)
    }
}
