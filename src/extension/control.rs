//! The functions of the extension module that control the JIT.

use std::collections::BTreeMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{bind, if_bound};
use crate::driver::Jit;
use crate::policy::options::{Options, Row};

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
pub fn stats_json(py: Python<'_>) -> String {
    jit(py).map(Jit::stats).unwrap_or_default().to_json()
}

#[pyfunction]
fn options() -> Vec<Row> {
    Options::TABLE.to_vec()
}

/// The interpreter is about to be torn down, and our thread must not outlive it.
#[pyfunction]
fn shutdown(py: Python<'_>) {
    jit(py).inspect(|jit| jit.shut_down());
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(enable, module)?)?;
    module.add_function(wrap_pyfunction!(disable, module)?)?;
    module.add_function(wrap_pyfunction!(is_enabled, module)?)?;
    module.add_function(wrap_pyfunction!(stats_json, module)?)?;
    module.add_function(wrap_pyfunction!(options, module)?)?;
    module.add_function(wrap_pyfunction!(shutdown, module)?)
}
