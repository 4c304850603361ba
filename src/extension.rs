//! The extension module `uoplift._native`. `python/uoplift/_native.pyi` describes it.

use pyo3::prelude::*;

#[pyfunction]
fn cli(argv: Vec<std::ffi::OsString>) -> i32 {
    crate::cli::run(argv)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cli, module)?)?;
    crate::cpython::module::register(module)
}
