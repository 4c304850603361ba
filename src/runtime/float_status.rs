//! The flags of floating-point errors, which NumPy clears before most of its operations.
//!
//! Whoever runs a Python function over an array reads those flags at the end, so compiled code has to clear them too. That
//! is slow, and once is enough until something else has run. A word says whether it has been done.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::os::float_flags;

/// [`crate::compiler::codegen::Symbol::FloatStatus`]. The GIL orders its users.
static IS_RESET: AtomicUsize = AtomicUsize::new(0);

pub(super) fn address() -> usize {
    IS_RESET.as_ptr() as usize
}

/// Clears the flags, and says whether the floating-point mode is the default one.
pub fn reset() -> bool {
    let is_default = float_flags::is_default_mode();
    float_flags::clear_errors();
    IS_RESET.store(is_default.into(), Relaxed);
    is_default
}

/// [`crate::compiler::codegen::Routine::ResetFloatStatus`]
pub(super) extern "C" fn reset_for_compiled_code(_: usize) -> usize {
    reset().into()
}

/// A flag has been left raised.
pub(super) fn note_raised() {
    IS_RESET.store(0, Relaxed);
}
