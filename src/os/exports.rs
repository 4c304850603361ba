//! What the process and its libraries export.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

/// The address of a symbol in the global scope.
pub fn find(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

/// Whether the address lies in the image of the program or of a library.
pub fn is_in_a_library(address: usize) -> bool {
    // SAFETY: `dladdr` only compares the address, and fills in the struct.
    unsafe { libc::dladdr(address as _, std::mem::MaybeUninit::uninit().as_mut_ptr()) != 0 }
}
