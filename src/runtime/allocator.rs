//! The JIT's allocations outside the compiler. Rust aborts if one fails, so behind `malloc` there is the memory reserve, and behind that
//! a last block of our own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::reserve;

#[cfg_attr(feature = "global-allocator", global_allocator)]
#[cfg_attr(not(feature = "global-allocator"), allow(dead_code))]
static ALLOCATOR: crate::arena::Allocator<Insistent> = crate::arena::Allocator(Insistent);

const LAST_BLOCK_SIZE: usize = 512 << 10;

/// Memory that the program cannot take, as it can what the reserve leaves. It is for winding down.
struct LastBlock {
    bytes: UnsafeCell<[u8; LAST_BLOCK_SIZE]>,
    /// The number of live blocks, and in the low half the end of the last. Space is used again once none is live.
    state: AtomicU64,
}

// SAFETY: `state` gives each byte to one block at a time.
unsafe impl Sync for LastBlock {}

static LAST_BLOCK: LastBlock = LastBlock::new();

impl LastBlock {
    const ONE_BLOCK: u64 = 1 << 32;

    const fn new() -> LastBlock {
        LastBlock { bytes: UnsafeCell::new([0; _]), state: AtomicU64::new(0) }
    }

    fn take(&self, layout: Layout) -> *mut u8 {
        let (base, mut start) = (self.bytes.get().cast::<u8>(), 0);
        let claim = |state: u64| {
            let blocks = state / LastBlock::ONE_BLOCK;
            let used = if blocks == 0 { 0 } else { state as u32 as usize };
            start = used + base.wrapping_add(used).align_offset(layout.align());
            let end = start.checked_add(layout.size()).filter(|&end| end <= LAST_BLOCK_SIZE)?;
            Some((blocks + 1) * LastBlock::ONE_BLOCK + end as u64)
        };
        if self.state.fetch_update(AcqRel, Acquire, claim).is_ok() { base.wrapping_add(start) } else { null_mut() }
    }

    #[inline]
    fn owns(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < LAST_BLOCK_SIZE
    }

    fn give_back(&self) {
        self.state.fetch_sub(LastBlock::ONE_BLOCK, Release);
    }
}

struct Insistent;

// SAFETY: each block goes back to where it came from, with the caller's promises, and a failed call has had no effect.
unsafe impl GlobalAlloc for Insistent {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        let attempt = || unsafe { System.alloc(layout) };
        let mut block = attempt();
        if block.is_null() && reserve::spend() {
            block = attempt();
        }
        if block.is_null() { LAST_BLOCK.take(layout) } else { block }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above. The new block does not overlap the old, which is still live.
        unsafe {
            let mut resized = if LAST_BLOCK.owns(block) { null_mut() } else { System.realloc(block, layout, size) };
            if resized.is_null() {
                resized = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !resized.is_null() {
                    resized.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
            }
            resized
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        if LAST_BLOCK.owns(block) { LAST_BLOCK.give_back() } else { unsafe { System.dealloc(block, layout) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_block_is_used_again_once_it_is_empty() {
        static LAST_BLOCK: LastBlock = LastBlock::new();
        let third = Layout::from_size_align(LAST_BLOCK_SIZE / 3 + 1, 64).unwrap();
        let (first, second) = (LAST_BLOCK.take(third), LAST_BLOCK.take(third));
        assert!(LAST_BLOCK.owns(first) && second.addr() >= first.addr() + third.size() && second.addr() % 64 == 0);
        LAST_BLOCK.give_back();
        assert!(LAST_BLOCK.take(third).is_null());
        LAST_BLOCK.give_back();
        assert_eq!(LAST_BLOCK.take(third), first);
    }
}
