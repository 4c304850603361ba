//! The processor's floating-point status flags, which numpy reads after calling back into Python, and the traps that a
//! program may set on them. The JIT's own arithmetic must touch neither.

use std::cell::Cell;
use std::ffi::c_int;
use std::hint::black_box;

// SAFETY: these are the C library's declarations. Each function ignores the bits that name no flag.
unsafe extern "C" {
    safe fn fetestexcept(flags: c_int) -> c_int;
    safe fn feclearexcept(flags: c_int) -> c_int;
    safe fn fesetexcept(flags: c_int) -> c_int;
    safe fn fegetexcept() -> c_int;
    safe fn feenableexcept(flags: c_int) -> c_int;
    safe fn fedisableexcept(flags: c_int) -> c_int;
}

/// The flags of division by zero, overflow, underflow and an invalid operation.
pub const ERRORS: [c_int; 4] = if cfg!(target_arch = "aarch64") { [2, 4, 8, 1] } else { [4, 8, 16, 1] };
const ANY_ERROR: c_int = ERRORS[0] | ERRORS[1] | ERRORS[2] | ERRORS[3];

thread_local! {
    /// While the JIT's own code runs: the flags that are the program's.
    static OF_PROGRAM: Cell<c_int> = const { Cell::new(0) };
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

fn clear_own(of_program: c_int) {
    let raised = fetestexcept(!of_program);
    if raised != 0 {
        feclearexcept(raised);
    }
}

/// Runs `action` without traps, and clears the flags that it raised, which would be blamed on the program.
pub fn quietly<R>(action: impl FnOnce() -> R) -> R {
    if !suspend_traps() {
        // The JIT's own code is running already.
        return action();
    }
    let outer = OF_PROGRAM.replace(fetestexcept(!0));
    let result = action();
    clear_own(OF_PROGRAM.replace(outer));
    restore_traps();
    result
}

/// Within [`quietly`], runs a part of the program with its traps and its errors' flags, which it may change.
pub fn with_traps<R>(program: impl FnOnce() -> R) -> R {
    clear_own(OF_PROGRAM.get());
    restore_traps();
    let result = program();
    OF_PROGRAM.set(OF_PROGRAM.get() & !ANY_ERROR | errors());
    suspend_traps();
    result
}

/// As [`quietly`], for an action that may also clear the program's flags.
pub fn preserving<R>(action: impl FnOnce() -> R) -> R {
    let (before, result) = (fetestexcept(!0), quietly(action));
    fesetexcept(before);
    result
}

/// Those of [`ERRORS`] that are raised.
#[inline]
pub fn errors() -> c_int {
    fetestexcept(ANY_ERROR)
}

#[inline]
pub fn clear_errors() {
    if errors() != 0 {
        feclearexcept(ANY_ERROR);
    }
}

pub fn raise_invalid() {
    fesetexcept(ERRORS[3]);
}

/// Whether this thread has no traps, rounds to the nearest float, and neither reads nor writes a subnormal one as zero.
/// If it does not, asking may raise a flag.
#[inline]
pub fn is_default_mode() -> bool {
    let (tiny, least) = (black_box(f64::MIN_POSITIVE), black_box(f64::from_bits(1)));
    fegetexcept() == 0 && 1.0 + tiny == 1.0 - tiny && black_box(least + least).to_bits() == 2
}
