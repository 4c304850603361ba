//! Runs a program again and again, each time with the same input, and keeps what it prints.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use uoplift::os::files;
use uoplift::os::process::{self, Measured};

use crate::input::file_error;
use crate::program::{Runnable, describe_ending};
use crate::python::Scratch;
use crate::{Outcome, Status};

const HASH_SEED: &str = "PYTHONHASHSEED";

pub struct Runner {
    pub program: Runnable,
    pub scratch: Scratch,
    input: Input,
    /// A run with the JIT that takes longer is taken to hang.
    pub timeout: Option<Duration>,
    pub count: usize,
}

/// Its output stays in files, because what this process holds would count towards a child's peak memory.
pub struct Ran {
    pub measured: Measured,
    stdout: PathBuf,
    stderr: PathBuf,
}

enum Input {
    Nothing,
    /// With the offset at which each run starts.
    File(File, u64),
    /// What has been read of a pipe so far.
    Pipe(Arc<File>),
}

impl Ran {
    pub fn ending(&self) -> String {
        self.measured.status.map_or_else(|| "did not end in time".to_owned(), describe_ending)
    }

    pub fn stdout(&self) -> Vec<u8> {
        fs::read(&self.stdout).unwrap_or_default()
    }

    pub fn stderr(&self) -> Vec<u8> {
        fs::read(&self.stderr).unwrap_or_default()
    }
}

/// A pipe may never end, so it is read only as far as some run takes it.
fn feed(kept: &File, mut child: ChildStdin) -> io::Result<()> {
    let (mut buffer, mut offset) = ([0; 8192], 0);
    loop {
        let mut count = kept.read_at(&mut buffer, offset)?;
        if count == 0 {
            // The feeder of an earlier run may still be waiting for the next piece, and then gets it first.
            let mut stdin = io::stdin().lock();
            count = kept.read_at(&mut buffer, offset)?;
            if count == 0 {
                count = stdin.read(&mut buffer)?;
                kept.write_all_at(&buffer[..count], offset)?;
            }
        }
        if count == 0 {
            return Ok(());
        }
        child.write_all(&buffer[..count])?;
        offset += count as u64;
    }
}

impl Runner {
    pub fn new(program: Runnable) -> Outcome<Runner> {
        let scratch = Scratch::new()?;
        let input = || {
            let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
            Ok(match file.stream_position() {
                _ if file.is_terminal() => Input::Nothing,
                Ok(offset) => Input::File(file, offset),
                Err(_) => Input::Pipe(files::private().read(true).write(true).open(scratch.0.join("input"))?.into()),
            })
        };
        let input = input().map_err(|error| file_error("standard input".as_ref(), &error))?;
        Ok(Runner { program, scratch, input, timeout: None, count: 0 })
    }

    /// Without `settings`, the JIT is off.
    pub fn run(&mut self, settings: Option<&[(String, String)]>) -> Outcome<Ran> {
        let mut command = settings.map_or_else(|| self.program.without_jit(), |it| self.program.with_jit(it));
        // The order of a set would otherwise differ from run to run.
        if std::env::var_os(HASH_SEED).is_none_or(|seed| seed.is_empty() || seed == "random") {
            command.env(HASH_SEED, "0");
        }
        self.count += 1;
        let ran = self.measure(&mut command, self.timeout.filter(|_| settings.is_some()));
        let ran = ran.map_err(|error| Status::File.because(format!("cannot run the program: {error}")))?;
        if process::was_asked_to_stop() { Err(Status::ProgramFailed.because("interrupted")) } else { Ok(ran) }
    }

    fn measure(&mut self, command: &mut Command, timeout: Option<Duration>) -> io::Result<Ran> {
        let [stdout, stderr] = ["out", "err"].map(|name| self.scratch.0.join(format!("{}.{name}", self.count)));
        command.stdout(files::private().append(true).open(&stdout)?);
        command.stderr(files::private().append(true).open(&stderr)?);
        command.stdin(match &mut self.input {
            Input::Nothing => Stdio::null(),
            Input::File(file, offset) => file.seek(SeekFrom::Start(*offset)).and_then(|_| file.try_clone())?.into(),
            Input::Pipe(_) => Stdio::piped(),
        });
        let measured = process::measure(command, timeout, |child| {
            if let (Input::Pipe(kept), Some(pipe)) = (&self.input, child.stdin.take()) {
                let kept = kept.clone();
                std::thread::spawn(move || feed(&kept, pipe));
            }
        })?;
        Ok(Ran { measured, stdout, stderr })
    }
}
