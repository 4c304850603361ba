//! The processor's floating-point status flags, which numpy reads after calling back into Python, and the traps that a
//! program may set on them. The JIT's own arithmetic must touch neither.

use std::cell::Cell;
use std::ffi::c_int;

// SAFETY: these are the C library's declarations. Each function ignores the bits that name no flag.
unsafe extern "C" {
    safe fn fetestexcept(flags: c_int) -> c_int;
    safe fn feclearexcept(flags: c_int) -> c_int;
    safe fn fegetexcept() -> c_int;
    safe fn feenableexcept(flags: c_int) -> c_int;
    safe fn fedisableexcept(flags: c_int) -> c_int;
}

thread_local! {
    /// While the JIT's own code runs: the program's traps, which are off meanwhile.
    static SUSPENDED: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// Switches this thread's traps off, and says whether this call did.
pub fn suspend_traps() -> bool {
    let is_first = SUSPENDED.get().is_none();
    if is_first {
        let traps = fegetexcept();
        SUSPENDED.set(Some(traps));
        if traps != 0 {
            fedisableexcept(traps);
        }
    }
    is_first
}

fn restore_traps() {
    if let Some(traps @ 1..) = SUSPENDED.take() {
        feenableexcept(traps);
    }
}

/// Runs `action` without traps, and clears the flags that it raised, which would be blamed on the program.
pub fn quietly<R>(action: impl FnOnce() -> R) -> R {
    let (before, is_outermost) = (fetestexcept(!0), suspend_traps());
    let result = action();
    let raised = fetestexcept(!before);
    if raised != 0 {
        feclearexcept(raised);
    }
    if is_outermost {
        restore_traps();
    }
    result
}

/// Within [`quietly`], runs a part of the program with its traps, which it may change.
pub fn with_traps<R>(program: impl FnOnce() -> R) -> R {
    restore_traps();
    let result = program();
    suspend_traps();
    result
}
