//! The extension module `uoplift._native`. `python/uoplift/_native.pyi` describes it.

mod control;
mod inspect;
mod launch;

use pyo3::prelude::*;

use crate::cpython::{self, Gil, Obj};

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    control::register(module)?;
    crate::os::address_space::release_loader_pages();
    inspect::register(module)?;
    launch::register(module)
}

/// The error says why the JIT cannot work in this interpreter.
fn bind(_: Python<'_>) -> Result<Gil, String> {
    // SAFETY: the argument shows that the thread holds a GIL.
    unsafe { cpython::bind() }
}

fn if_bound(_: Python<'_>) -> Option<Gil> {
    // SAFETY: as above.
    unsafe { cpython::is_bound() }
}

fn borrow<T>(_: Gil, object: &Bound<'_, T>) -> Obj {
    // SAFETY: it is a live object.
    unsafe { Obj::at(object.as_ptr() as usize) }
}

fn to_python(py: Python<'_>, object: Obj) -> Bound<'_, PyAny> {
    // SAFETY: a view is of a live object.
    unsafe { Bound::from_borrowed_ptr(py, object.address() as *mut _) }
}
