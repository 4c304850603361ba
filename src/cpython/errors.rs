//! Raising the exceptions that the interpreter words itself, and giving up where nothing can be raised.

use std::ffi::CStr;
use std::io::Write;

use super::object::Obj;
use super::sys::{Ptr, imports};

imports! {
    static PyErr_Format;
}

/// Raises the class that the variable at `class` holds. The format is that of `PyErr_Format`, and
/// `parts` are up to three objects or C strings.
pub fn raise<const N: usize>(class: Ptr, format: &CStr, parts: [Ptr; N]) {
    const { assert!(N <= 3) };
    let part = |index: usize| parts.get(index).copied().unwrap_or(Ptr::NULL);
    let format_error = PyErr_Format().function::<unsafe extern "C" fn(Obj, *const libc::c_char, ...) -> Obj>();
    // SAFETY: the caller matches the parts to the format, and surplus ones are not read.
    unsafe { format_error(class.read(), format.as_ptr(), part(0), part(1), part(2)) };
}

/// It allocates nothing.
#[cold]
pub fn abort_for_memory() -> ! {
    let _ = std::io::stderr().write_all(b"uoplift: out of memory\n");
    std::process::abort()
}
