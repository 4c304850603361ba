//! The processor's floating-point status flags, which numpy reads after calling back into Python.

use std::ffi::c_int;

// SAFETY: these are the C library's declarations. Both functions ignore the bits that name no flag.
unsafe extern "C" {
    safe fn fetestexcept(flags: c_int) -> c_int;
    safe fn feclearexcept(flags: c_int) -> c_int;
}

/// Runs `action`, and clears the flags that it raised. The JIT's own arithmetic would otherwise be blamed on the program.
pub fn quietly<R>(action: impl FnOnce() -> R) -> R {
    let before = fetestexcept(!0);
    let result = action();
    let raised = fetestexcept(!before);
    if raised != 0 {
        feclearexcept(raised);
    }
    result
}
