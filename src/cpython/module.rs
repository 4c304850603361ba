//! The functions of the extension module that control the JIT.

use std::collections::BTreeMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::frame::Thread;
use super::{attach, inspect, jit, launch};
use crate::engine::options::{Options, Row};
use crate::engine::stats::Stats;

#[pyfunction]
fn enable(options: BTreeMap<String, String>) -> PyResult<Option<String>> {
    let given = options.iter().map(|(name, text)| (name.as_str(), text.as_str()));
    let options = Options::parse(given).map_err(PyValueError::new_err)?;
    if let Err(reason) = attach::bind_once() {
        return Ok(Some(reason));
    }
    Ok(attach::refusal(Thread::current()).or_else(|| jit::enable(options).err()).map(str::to_owned))
}

#[pyfunction]
fn disable() {
    if attach::is_bound_here() {
        jit::disable();
    }
}

#[pyfunction]
fn is_enabled() -> bool {
    attach::is_bound_here() && jit::is_enabled()
}

#[pyfunction]
fn stats_json() -> String {
    if attach::is_bound_here() { jit::stats() } else { Stats::default() }.to_json()
}

#[pyfunction]
fn options() -> Vec<Row> {
    Options::TABLE.to_vec()
}

/// The interpreter is about to be torn down, and our thread must not outlive it.
#[pyfunction]
fn shutdown() {
    if attach::is_bound_here() {
        jit::shut_down();
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(enable, module)?)?;
    module.add_function(wrap_pyfunction!(disable, module)?)?;
    module.add_function(wrap_pyfunction!(is_enabled, module)?)?;
    module.add_function(wrap_pyfunction!(stats_json, module)?)?;
    module.add_function(wrap_pyfunction!(options, module)?)?;
    module.add_function(wrap_pyfunction!(shutdown, module)?)?;
    super::library::release_loader_pages();
    inspect::register(module)?;
    launch::register(module)
}
