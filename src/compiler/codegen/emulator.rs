//! Running aarch64 code on another architecture, for tests. `tests/emulator/` has the other side.

use std::sync::LazyLock;

/// Takes a copy of the code. For a region it gives a C function of the host that runs the code, and for a stub an
/// address that emulated code can call.
type Place = extern "C" fn(code: *const u8, size: usize, is_region: bool) -> usize;

#[derive(Clone, Copy)]
pub struct Emulator(Place);

impl Emulator {
    /// The emulator, if one was preloaded into the process.
    pub fn preloaded() -> Option<Emulator> {
        static FOUND: LazyLock<Option<Emulator>> = LazyLock::new(|| {
            // SAFETY: the name is a C string, and whatever defines it gives it this type.
            let place: Option<Place> =
                unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"uoplift_emulate_aarch64".as_ptr())) };
            place.map(Emulator)
        });
        *FOUND
    }

    pub fn place(self, code: &[u8], is_region: bool) -> usize {
        self.0(code.as_ptr(), code.len(), is_region)
    }
}
