//! Memory that is given back when there is no other, at a point where nothing can be raised.
//!
//! The JIT arms, records and runs code only while the reserve is held. Spending it pays for the way to the interpreter's
//! next safe point, where all compiled code is discarded and the program gets its `MemoryError`. The global allocator
//! spends it too, on any thread, so this state does not need the GIL.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::cpython::{Gil, PendingCall, imports};
use crate::os::address_space::Reservation;

struct Reserve {
    /// Room for one of CPython's arenas and as much again.
    space: Reservation<{ 2 << 20 }>,
    when_spent: OnceLock<PendingCall>,
    is_scheduled: AtomicBool,
    owes_error: AtomicBool,
}

static RESERVE: Reserve = Reserve {
    space: Reservation::empty(),
    when_spent: OnceLock::new(),
    is_scheduled: AtomicBool::new(false),
    owes_error: AtomicBool::new(false),
};

/// Says whether the reserve is held, after taking it up if need be. Once it is spent, CPython makes the call
/// `when_spent`, which must discard all compiled code and [`settle`].
pub fn hold(_: Gil, when_spent: PendingCall) -> bool {
    RESERVE.when_spent.get_or_init(|| when_spent);
    RESERVE.space.hold()
}

/// Raises `MemoryError` if the program is owed one, and says so.
pub fn settle(gil: Gil) -> bool {
    RESERVE.is_scheduled.store(false, Relaxed);
    RESERVE.owes_error.swap(false, Relaxed) && imports::PyErr_NoMemory(gil).is_none()
}

/// Says whether there was any. It allocates nothing.
pub(super) fn spend() -> bool {
    RESERVE.space.release() && (schedule(), true).1
}

fn schedule() {
    if !RESERVE.is_scheduled.swap(true, Relaxed) {
        RESERVE.is_scheduled.store(RESERVE.when_spent.get().is_some_and(|call| call.schedule()), Relaxed);
    }
}

/// Has the running thread raise `MemoryError` when it next polls.
pub(super) fn raise_memory_error_soon() {
    RESERVE.owes_error.store(true, Relaxed);
    schedule();
}

/// Makes something for which the interpreter would have raised earlier, if at all. `make` gives `None`, and may set
/// `MemoryError`, when there is no memory.
#[inline(always)]
pub fn insist<T>(gil: Gil, make: impl Fn() -> Option<T>) -> T {
    loop {
        match make() {
            Some(made) => return made,
            None => make_room(gil),
        }
    }
}

#[cold]
fn make_room(gil: Gil) {
    imports::PyErr_Clear(gil);
    raise_memory_error_soon();
    if !spend() {
        abort();
    }
}

/// It allocates nothing.
#[cold]
pub(super) fn abort() -> ! {
    let _ = std::io::stderr().write_all(b"uoplift: out of memory\n");
    std::process::abort()
}
