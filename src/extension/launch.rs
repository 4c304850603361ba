//! The native half of `python -m uoplift`.

use std::path::PathBuf;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::control::stats_json;
use super::{bind, borrow};
use crate::cpython::restart::{self, ProgramKind};
use crate::wording::say;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_main, module)?)?;
    module.add_function(wrap_pyfunction!(write_stats, module)?)
}

/// Runs a program in place of the launcher, and ends the process with its status.
///
/// `kind` is `file`, `module`, `command` or `stdin`, and `argv` is the program's `sys.argv`. The caller is the module that
/// `python -m` started. Raises `RuntimeError` if this interpreter cannot be restarted.
#[pyfunction]
fn run_main(kind: &str, target: &Bound<'_, PyString>, argv: Vec<Bound<'_, PyString>>) -> PyResult<()> {
    let kind = match kind {
        "file" => ProgramKind::File,
        "module" => ProgramKind::Module,
        "command" => ProgramKind::Command,
        "stdin" => ProgramKind::Stdin,
        _ => return Err(PyValueError::new_err(format!("unknown kind of program: {kind}"))),
    };
    let gil = bind(target.py()).map_err(PyRuntimeError::new_err)?;
    let text =
        |word| borrow(gil, word).exactly().ok_or_else(|| PyValueError::new_err("an argument is not a plain string"));
    let Err(problem) =
        restart::run_main(gil, kind, text(target)?, &argv.iter().map(text).collect::<PyResult<Vec<_>>>()?);
    Err(PyRuntimeError::new_err(problem))
}

/// Writes `stats_json()` to `path` if this is still process `pid`, so that a forked child leaves the file alone.
///
/// It is an exit handler, and native so that a tracer which the program left on does not see it, and a program that
/// replaced `open` does not break it.
#[pyfunction]
fn write_stats(py: Python<'_>, path: PathBuf, pid: u32) {
    if std::process::id() == pid
        && let Err(error) = std::fs::write(&path, stats_json(py) + "\n")
    {
        say(&format!("cannot write {}: {error}", path.display()));
    }
}
