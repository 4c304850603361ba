//! Starts the CPython that the commands do their work in.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use super::input::file_error;
use super::{Outcome, Status};

/// Tried in order, unless `--python` names one.
const USUAL_NAMES: [&str; 5] = ["python3", "python3.15", "python3.14", "python3.13", "python"];
const CHECK: &str = "import uoplift._jit as j, sys; sys.exit(j.load().enable({}))";
const FIND_SCRIPT: &str =
    "import os, sys, uoplift._command_line as c; os.write(1, os.fsencode(c.console_script(sys.argv[1]) or ''))";

/// The variable that has each process of a program keep a journal.
pub const OBSERVE: &str = "UOPLIFT_OBSERVE";

pub struct Python(PathBuf);

impl Python {
    /// An interpreter that has uoplift installed and that it can attach to.
    pub fn find(given: Option<&Path>) -> Outcome<Python> {
        let candidates = given.map_or_else(|| USUAL_NAMES.map(PathBuf::from).to_vec(), |path| vec![path.to_owned()]);
        let mut problems = Vec::new();
        for python in candidates.into_iter().map(Python) {
            let problem = match python.command().args(["-c", CHECK]).stdin(Stdio::null()).output() {
                Ok(output) if output.status.success() => return Ok(python),
                Ok(output) => String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or("it failed").to_owned(),
                Err(error) => error.to_string(),
            };
            problems.push(format!("{}: {problem}", python.0.display()));
        }
        let advice = "this command needs CPython 3.13 to 3.15 with uoplift installed; name one with --python";
        Err(Status::NoPython.because(format!("{advice} ({})", problems.join("; "))))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.0);
        command.env("PYTHON_JIT", "0").env_remove("UOPLIFT").env_remove(OBSERVE);
        command
    }

    /// The script that the launcher would run for the name of a command.
    pub fn console_script(&self, name: &OsStr) -> Option<OsString> {
        let output = self.command().args(["-P", "-c", FIND_SCRIPT]).arg(name).stdin(Stdio::null()).output().ok()?;
        (!output.stdout.is_empty()).then(|| OsString::from_vec(output.stdout))
    }
}

/// A private folder that is removed when dropped.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Outcome<Scratch> {
        let mut attempt = 0;
        loop {
            let path = env::temp_dir().join(format!("uoplift-{}-{attempt}", std::process::id()));
            match DirBuilder::new().mode(0o700).create(&path) {
                Ok(()) => return Ok(Scratch(std::path::absolute(&path).unwrap_or(path))),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                Err(error) => return Err(file_error(&path, &error)),
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A process that has outlived the program may still be adding files, but not once the folder has another name.
        let doomed = self.0.with_extension("old");
        let _ = fs::remove_dir_all(if fs::rename(&self.0, &doomed).is_ok() { &doomed } else { &self.0 });
    }
}
