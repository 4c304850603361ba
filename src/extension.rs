//! The extension module `uoplift._native`. `python/uoplift/_native.pyi` describes it.

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::cpython::module::register(module)
}
