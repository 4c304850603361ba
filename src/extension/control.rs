//! The functions of the extension module that control the JIT.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::{bind, if_bound};
use crate::driver::Jit;
use crate::policy::options::{Options, Row};
use crate::tools::stats_file;

fn jit(py: Python<'_>) -> Option<&'static Jit> {
    if_bound(py).map(Jit::of)
}

#[pyfunction]
fn enable(py: Python<'_>, options: BTreeMap<String, String>) -> PyResult<Option<String>> {
    let given = options.iter().map(|(name, text)| (name.as_str(), text.as_str()));
    let options = Options::parse(given).map_err(PyValueError::new_err)?;
    Ok(bind(py).and_then(|gil| Ok(Jit::of(gil).enable(options)?)).err())
}

#[pyfunction]
fn disable(py: Python<'_>) {
    jit(py).inspect(|jit| jit.disable());
}

#[pyfunction]
fn is_enabled(py: Python<'_>) -> bool {
    jit(py).is_some_and(Jit::is_enabled)
}

#[pyfunction]
fn stats_json(py: Python<'_>) -> String {
    jit(py).map(Jit::stats).unwrap_or_default().to_json()
}

/// It takes the list and not its length, so that no other thread can change the one before the other is acted on.
#[pyfunction]
fn hold_back(blocks: &Bound<'_, PyList>) {
    jit(blocks.py()).inspect(|jit| jit.hold_back(!blocks.is_empty()));
}

#[pyfunction]
fn compile_now(py: Python<'_>) -> u64 {
    jit(py).map_or(0, Jit::compile_now)
}

#[pyfunction]
fn keep_stats(py: Python<'_>, path: PathBuf, run: String, is_first: bool) {
    jit(py).inspect(|jit| stats_file::keep(jit, path, run, is_first));
}

#[pyfunction]
fn forked(py: Python<'_>) {
    jit(py).inspect(|jit| jit.tell_keepers_of_fork());
}

#[pyfunction]
fn options() -> Vec<Row> {
    Options::TABLE.to_vec()
}

/// The interpreter is about to be torn down, and our thread must not outlive it.
///
/// It saves the statistics too. It is native so that a tracer which the program left on does not see it, and a program
/// that replaced `open` does not break it.
#[pyfunction]
fn shutdown(py: Python<'_>) {
    jit(py).inspect(|jit| jit.shut_down());
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(enable, module)?)?;
    module.add_function(wrap_pyfunction!(disable, module)?)?;
    module.add_function(wrap_pyfunction!(is_enabled, module)?)?;
    module.add_function(wrap_pyfunction!(stats_json, module)?)?;
    module.add_function(wrap_pyfunction!(hold_back, module)?)?;
    module.add_function(wrap_pyfunction!(compile_now, module)?)?;
    module.add_function(wrap_pyfunction!(keep_stats, module)?)?;
    module.add_function(wrap_pyfunction!(forked, module)?)?;
    module.add_function(wrap_pyfunction!(options, module)?)?;
    module.add_function(wrap_pyfunction!(shutdown, module)?)
}
