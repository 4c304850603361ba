//! A heap in mappings of its own, which go back to the system together.

use std::alloc::Layout;
use std::cell::RefCell;

use arrayvec::ArrayVec;
use dlmalloc::Dlmalloc;
use memmap2::MmapMut;

const SMALLEST_SEGMENT: usize = 1 << 20;
/// A multiple of every page size.
const GRANULE: usize = 64 << 10;

/// Small blocks are rounded up to a multiple of this, which is also their alignment.
const STEP: usize = 16;
const SIZE_CLASSES: usize = 32;
/// So many freed blocks of each size are kept for the next request.
const MOST_SPARE: usize = 32;

pub struct Heap {
    blocks: Dlmalloc<Segments>,
    /// Most blocks are small and die at once. Splitting and merging those would take a tenth of the compiler's time.
    spare: [ArrayVec<*mut u8, MOST_SPARE>; SIZE_CLASSES],
    live: usize,
}

struct Segments {
    /// Each adds a quarter at least, so these hold hundreds of gigabytes.
    mappings: RefCell<ArrayVec<MmapMut, 64>>,
    limit: usize,
}

impl Segments {
    fn size(&self) -> usize {
        self.mappings.borrow().iter().map(|mapping| mapping.len()).sum()
    }

    fn add(&self, least: usize) -> Option<(*mut u8, usize)> {
        let mapped = self.size();
        let wanted = least.max(SMALLEST_SEGMENT).max(mapped / 4).checked_next_multiple_of(GRANULE)?;
        let size = wanted.min(self.limit.saturating_sub(mapped) / GRANULE * GRANULE);
        let mut mapping = (size >= least).then(|| MmapMut::map_anon(size))?.ok()?;
        let start = mapping.as_mut_ptr();
        self.mappings.borrow_mut().try_push(mapping).ok()?;
        Some((start, size))
    }
}

// SAFETY: each segment is a fresh mapping, which stays until the heap is dropped.
unsafe impl dlmalloc::Allocator for Segments {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let (start, size) = self.add(size).unwrap_or((std::ptr::null_mut(), 0));
        (start, size, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        std::ptr::null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        GRANULE
    }
}

#[inline]
fn size_class(layout: Layout) -> Option<usize> {
    Some(layout.size().wrapping_sub(1) / STEP).filter(|&class| class < SIZE_CLASSES && layout.align() <= STEP)
}

/// The size of the block that serves a request.
#[inline]
fn rounded(layout: Layout) -> usize {
    size_class(layout).map_or(layout.size(), |class| (class + 1) * STEP)
}

impl Heap {
    pub fn new(limit: usize) -> Heap {
        Heap {
            blocks: Dlmalloc::new_with_allocator(Segments { mappings: RefCell::default(), limit }),
            spare: Default::default(),
            live: 0,
        }
    }

    pub fn set_limit(&mut self, bytes: usize) {
        self.blocks.allocator_mut().limit = bytes;
    }

    /// The size of its mappings.
    pub fn size(&self) -> usize {
        self.blocks.allocator().size()
    }

    /// The size of the blocks that have not been freed.
    pub fn live(&self) -> usize {
        self.live
    }

    #[inline]
    pub fn owns(&self, block: *mut u8) -> bool {
        let mappings = self.blocks.allocator().mappings.borrow();
        mappings.iter().any(|mapping| mapping.as_ptr_range().contains(&block.cast_const()))
    }

    /// Null if the limit or the system refuses.
    #[inline]
    pub fn allocate(&mut self, layout: Layout) -> *mut u8 {
        let spare = size_class(layout).and_then(|class| self.spare[class].pop());
        // SAFETY: a layout's alignment is a power of two.
        let block = spare.unwrap_or_else(|| unsafe { self.blocks.malloc(rounded(layout), layout.align()) });
        self.live += if block.is_null() { 0 } else { layout.size() };
        block
    }

    /// # Safety
    /// The block is a live one of this heap, and has this layout.
    #[inline]
    pub unsafe fn resize(&mut self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Ok(wanted) = Layout::from_size_align(size, layout.align()) else { return std::ptr::null_mut() };
        // SAFETY: the caller's promise.
        let resized = unsafe { self.blocks.realloc(block, rounded(layout), layout.align(), rounded(wanted)) };
        if !resized.is_null() {
            self.live = self.live - layout.size() + size;
        }
        resized
    }

    /// # Safety
    /// As for [`Heap::resize`].
    #[inline]
    pub unsafe fn free(&mut self, block: *mut u8, layout: Layout) {
        self.live -= layout.size();
        if size_class(layout).is_none_or(|class| self.spare[class].try_push(block).is_err()) {
            // SAFETY: the caller's promise.
            unsafe { self.blocks.c_free(block) };
        }
    }
}
