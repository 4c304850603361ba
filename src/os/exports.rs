//! What the process and its libraries export.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

/// The address of a symbol in the global scope.
pub fn find(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}
