//! CPython's allocator of whole pages, which serves the arenas of small objects and the chunks of the data stack.
//!
//! CPython unmaps a chunk when its first frame returns, and at best keeps one. A program whose calls go back and forth over the
//! end of a chunk would spend much of its time in the kernel, so a few chunks are kept here.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Gil, c, imports};
use crate::layout::Key;

/// Unless one frame needs more.
pub(super) fn chunk_size() -> usize {
    c(Key::_PY_DATA_STACK_CHUNK_SIZE) as usize
}

/// A `PyObjectArenaAllocator`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct ArenaAllocator {
    context: usize,
    allocate: unsafe extern "C" fn(usize, usize) -> usize,
    free: unsafe extern "C" fn(usize, usize, usize),
}

/// The allocator that ours wraps.
static INNER: OnceLock<ArenaAllocator> = OnceLock::new();

/// The addresses of free chunks, or zero. Threads without our GIL come here too.
static SPARE: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; _];

impl ArenaAllocator {
    pub fn current() -> ArenaAllocator {
        let mut allocator = ArenaAllocator { context: 0, allocate, free };
        // SAFETY: it only fills in the struct.
        unsafe { imports::PyObject_GetArenaAllocator(&mut allocator) };
        allocator
    }

    /// Gives zero if there is no memory.
    pub fn allocate(self, size: usize) -> usize {
        // SAFETY: the context is the function's own.
        unsafe { (self.allocate)(self.context, size) }
    }
}

/// It lasts for good, since others may wrap our allocator in turn.
pub fn keep_spare_chunks(_: Gil) {
    let inner = ArenaAllocator::current();
    if INNER.set(inner).is_ok() {
        // SAFETY: all blocks still come from the inner one. The context stays, so another thread may see any mix of members.
        unsafe { imports::PyObject_SetArenaAllocator(&ArenaAllocator { allocate, free, ..inner }) };
    }
}

unsafe extern "C" fn allocate(_: usize, size: usize) -> usize {
    let take = |slot: &AtomicUsize| (slot.load(Relaxed) != 0).then(|| slot.swap(0, Acquire)).filter(|&it| it != 0);
    let spare = (size == chunk_size()).then(|| SPARE.iter().find_map(take)).flatten();
    spare.unwrap_or_else(|| INNER.wait().allocate(size))
}

unsafe extern "C" fn free(context: usize, block: usize, size: usize) {
    if size != chunk_size() || SPARE.iter().all(|slot| slot.compare_exchange(0, block, Release, Relaxed).is_err()) {
        // SAFETY: it has allocated the block.
        unsafe { (INNER.wait().free)(context, block, size) }
    }
}
