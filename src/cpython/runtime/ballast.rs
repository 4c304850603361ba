//! Address space that is given back when memory runs out at a point where nothing can be raised.
//!
//! The JIT arms, records and runs code only while the ballast is held. Dropping it pays for the way to the next poll, where all
//! compiled code is discarded and the program gets its `MemoryError`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::interpreter;
use crate::cpython::errors::abort_for_memory;
use crate::cpython::jit;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::cpython::worker::call_soon;
use crate::reasons::Reason;

imports! {
    fn PyErr_NoMemory() -> Obj;
    fn PyErr_Clear();
}

/// Room for one of CPython's arenas and as much again. Its pages are never touched.
const SIZE: usize = 2 << 20;

static BALLAST: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
static OWES_ERROR: AtomicBool = AtomicBool::new(false);
static RETREATING: AtomicBool = AtomicBool::new(false);

/// Says whether the ballast is held, after taking it up if need be. The caller has the GIL.
pub fn hold_ballast() -> bool {
    if BALLAST.load(Relaxed).is_null() {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing.
        let mapping = unsafe { libc::mmap(std::ptr::null_mut(), SIZE, access, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return false;
        }
        BALLAST.store(mapping, Relaxed);
    }
    true
}

/// Says whether there was any. It needs no GIL, and allocates nothing.
pub(super) fn drop_ballast() -> bool {
    let mapping = BALLAST.swap(std::ptr::null_mut(), Relaxed);
    if !mapping.is_null() {
        // SAFETY: nothing refers to the mapping, and only one caller gets it.
        unsafe { libc::munmap(mapping, SIZE) };
        retreat_soon();
    }
    !mapping.is_null()
}

fn retreat_soon() {
    extern "C" fn retreat(_: Ptr) -> i32 {
        RETREATING.store(false, Relaxed);
        jit::discard_all(Reason::OutOfMemory);
        if !OWES_ERROR.swap(false, Relaxed) {
            return 0;
        }
        PyErr_NoMemory();
        -1
    }
    if !RETREATING.swap(true, Relaxed) {
        RETREATING.store(call_soon(interpreter(), retreat), Relaxed);
    }
}

/// Has the running thread raise `MemoryError` when it next polls.
pub(super) fn raise_memory_error_soon() {
    OWES_ERROR.store(true, Relaxed);
    retreat_soon();
}

/// Makes something for which the interpreter would have raised earlier, if at all. `make` gives null, and may set
/// `MemoryError`, when there is no memory.
#[inline(always)]
pub fn insist(make: impl Fn() -> Ptr) -> Ptr {
    loop {
        match make().non_null() {
            Some(made) => return made,
            None => make_room(),
        }
    }
}

#[cold]
fn make_room() {
    PyErr_Clear();
    raise_memory_error_soon();
    if !drop_ballast() {
        abort_for_memory();
    }
}
