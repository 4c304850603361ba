//! The native half of `python -m uoplift`.

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::{bind, borrow};
use crate::cpython::collector::Collector;
use crate::cpython::restart::{self, ProgramKind};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(give_place, module)?)?;
    module.add_function(wrap_pyfunction!(run_main, module)?)
}

/// Has the cycle collector take an object to be as old as the one that it replaces.
#[pyfunction]
fn give_place(object: &Bound<'_, PyAny>, predecessor: &Bound<'_, PyAny>) -> PyResult<()> {
    let gil = bind(object.py()).map_err(PyRuntimeError::new_err)?;
    Collector::give_place(gil, borrow(gil, object), borrow(gil, predecessor));
    Ok(())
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
