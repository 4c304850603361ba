//! The global allocator's side: it serves a running task from that task's heap, and is where the task is stopped.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, UnsafeCell};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use corosensei::Yielder;

use super::heap::Heap;
use crate::os::thread_key::ThreadKey;

/// Why a task has given its thread back.
pub(super) enum Stop {
    Paused,
    Exhausted,
}

/// What the allocator knows of a task. One thread has it at a time, and only leaf calls borrow the heap.
pub(super) struct Context {
    pub heap: UnsafeCell<Heap>,
    /// These three are set while the thread is on the task's stack.
    pub yielder: Cell<*const Yielder<(), Stop>>,
    pub pause: Cell<*const AtomicBool>,
    pub lowest_stack_address: Cell<usize>,
}

/// The context that the thread allocates from. While it is null, the system's allocator serves.
static CURRENT: ThreadKey<Context> = ThreadKey::unset();

#[inline]
fn current<'a>() -> Option<&'a Context> {
    // SAFETY: `with_context` keeps the value null or that of a live context.
    unsafe { CURRENT.get().as_ref() }
}

/// Has the thread allocate from `context`, or else from the system, while `action` runs.
///
/// # Safety
/// A block of a context's heap is freed or resized only under that context.
pub(super) unsafe fn with_context<R>(context: Option<&Context>, action: impl FnOnce() -> R) -> R {
    struct Restore(*const Context);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }
    let _restore = Restore(CURRENT.get());
    CURRENT.set(context.map_or(null(), std::ptr::from_ref));
    action()
}

impl Context {
    pub fn new(limit: usize) -> Context {
        Context {
            heap: UnsafeCell::new(Heap::new(limit)),
            yielder: Cell::new(null()),
            pause: Cell::new(null()),
            lowest_stack_address: Cell::new(0),
        }
    }

    #[inline]
    pub fn with_heap<R>(&self, action: impl FnOnce(&mut Heap) -> R) -> R {
        // SAFETY: the type's invariant.
        action(unsafe { &mut *self.heap.get() })
    }

    #[cold]
    fn stop(&self, why: Stop) {
        // SAFETY: the yielder is set only while the thread is on its stack.
        if let Some(yielder) = unsafe { self.yielder.get().as_ref() } {
            yielder.suspend(why);
        }
    }

    #[inline]
    fn poll(&self) {
        // SAFETY: the flag is set only while `Task::run` borrows it.
        if unsafe { self.pause.get().as_ref() }.is_some_and(|pause| pause.load(Relaxed)) {
            self.stop(Stop::Paused);
        }
    }

    /// A task that is refused memory is never resumed, so it does not see the null that would abort the process.
    #[inline]
    fn obtain(&self, attempt: impl FnOnce(&mut Heap) -> *mut u8) -> *mut u8 {
        self.poll();
        let here = 0_u8;
        let has_stack = &raw const here as usize > self.lowest_stack_address.get();
        let block = if has_stack { self.with_heap(attempt) } else { null_mut() };
        if block.is_null() {
            self.stop(Stop::Exhausted);
        }
        block
    }
}

/// A global allocator that serves tasks, and passes everything else on.
pub struct Allocator<A>(pub A);

/// A panic holds locks and fills thread-locals, so a task is neither served nor stopped during one.
#[inline]
fn serving<'a>() -> Option<&'a Context> {
    current().filter(|_| !panicking())
}

#[inline]
fn owner_of<'a>(block: *mut u8) -> Option<&'a Context> {
    current().filter(|context| context.with_heap(|heap| heap.owns(block)))
}

// SAFETY: each block goes back to the heap that it came from, with the caller's promises about it.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match serving() {
            Some(context) => context.obtain(|heap| heap.allocate(layout)),
            // SAFETY: see above.
            None => unsafe { self.0.alloc(layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above.
        unsafe {
            match owner_of(block) {
                Some(context) if panicking() => context.with_heap(|heap| heap.resize(block, layout, size)),
                Some(context) => context.obtain(|heap| heap.resize(block, layout, size)),
                None => self.0.realloc(block, layout, size),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        let Some(context) = owner_of(block) else { return unsafe { self.0.dealloc(block, layout) } };
        // SAFETY: see above.
        context.with_heap(|heap| unsafe { heap.free(block, layout) });
        if !panicking() {
            context.poll();
        }
    }
}
