//! Running aarch64 code on another architecture, for tests. `tests/emulator/` has the other side.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::LazyLock;

use crate::os::exports;

/// Takes a copy of the code. For a region it gives a C function of the host that runs the code, and for a stub an
/// address that emulated code can call.
type InstallFn = extern "C" fn(code: *const u8, size: usize, is_region: bool) -> usize;

#[derive(Clone, Copy)]
pub struct Emulator(InstallFn);

impl Emulator {
    /// The emulator, if one was preloaded into the process.
    pub fn preloaded() -> Option<Emulator> {
        static FOUND: LazyLock<Option<Emulator>> = LazyLock::new(|| {
            let address = exports::find(c"uoplift_emulate_aarch64")?;
            // SAFETY: whatever defines the name gives it this type.
            Some(Emulator(unsafe { std::mem::transmute::<NonNull<c_void>, InstallFn>(address) }))
        });
        *FOUND
    }

    pub fn install(self, code: &[u8], is_region: bool) -> usize {
        self.0(code.as_ptr(), code.len(), is_region)
    }
}
