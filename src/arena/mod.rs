//! Runs the compiler on a stack and a heap of its own, so that it can be capped, paused and abandoned anywhere.
//!
//! Cranelift cannot be interrupted, and Rust aborts when an allocation fails. But both allocate all the time. So the
//! [`Allocator`] switches stacks when a task is to pause or has run out of memory, and an abandoned task's mappings are
//! dropped whole, without unwinding. In a program with another global allocator, a task simply runs to its end.

mod allocator;
mod heap;

use std::mem::ManuallyDrop;
use std::ptr::null;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use allocator::Allocator;
use allocator::{Context, Stop, with_context};
use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult};
use memmap2::MmapMut;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the compiler ran out of memory")]
    Exhausted,
    #[error("a block of the compiler's heap is still shared after its result was copied")]
    Escaped,
}

/// The most that a task may map, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub heap: usize,
    pub stack: usize,
}

impl Limits {
    /// Enough for most regions. An arena that is no larger is used again, since fresh pages are slow to get.
    pub const SMALL: Limits = Limits { heap: 4 << 20, stack: 1 << 20 };
}

/// A task that allocates this near the end of its stack has run out.
const STACK_MARGIN: usize = 256 << 10;

/// Its heap is empty.
struct Spare(DefaultStack, Box<Context>);

// SAFETY: nothing runs on it.
unsafe impl Send for Spare {}

fn spare() -> MutexGuard<'static, Option<Spare>> {
    static SPARE: Mutex<Option<Spare>> = Mutex::new(None);
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives the arena that is kept for the next task back to the system.
pub fn release_spare() {
    spare().take();
}

/// A function at work on its input.
pub struct Task<I, T> {
    /// Gone once the task has been abandoned.
    coroutine: Option<Coroutine<(), Stop, T>>,
    context: ManuallyDrop<Box<Context>>,
    /// It is in the task's heap.
    result: Option<T>,
    stack_end: usize,
    is_reusable: bool,
    input: Arc<I>,
}

// SAFETY: the work keeps no state of its thread, as `new` demands.
unsafe impl<I: Send + Sync, T: Send> Send for Task<I, T> {}

impl<I, T> Task<I, T> {
    /// # Safety
    /// The work can be dropped, or moved to another thread, at any allocation. So it holds no lock and no thread-local
    /// across one, and it puts what it allocates nowhere but in its result: not in a lazy static either.
    pub unsafe fn new(input: Arc<I>, work: fn(&I) -> T, limits: Limits) -> Result<Task<I, T>, Error> {
        let is_reusable = limits.stack <= Limits::SMALL.stack;
        let spare = spare().take().filter(|_| is_reusable);
        let Spare(stack, context) = match spare {
            Some(spare) => spare,
            None => {
                let stack = DefaultStack::new(limits.stack.max(Limits::SMALL.stack)).map_err(|_| Error::Exhausted)?;
                Spare(stack, Box::new(Context::new(0)))
            }
        };
        context.with_heap(|heap| heap.set_limit(limits.heap));
        let (stack_end, borrowed) = (stack.limit().get(), (&raw const *context, Arc::as_ptr(&input)));
        // SAFETY: the task owns what the coroutine borrows, in places that do not move.
        let coroutine = unsafe {
            Coroutine::with_stack_unchecked(stack, move |yielder, ()| {
                (*borrowed.0).yielder.set(yielder);
                work(&*borrowed.1)
            })
        };
        let context = ManuallyDrop::new(context);
        Ok(Task { coroutine: Some(coroutine), context, result: None, stack_end, is_reusable, input })
    }

    pub fn input(&self) -> &Arc<I> {
        &self.input
    }

    /// Works on until the task has ended, which it then says, or until `pause` is set. Unless the work panics, this
    /// calls no `malloc`.
    pub fn run(&mut self, pause: &AtomicBool) -> bool {
        let Some(coroutine) = self.coroutine.as_mut().filter(|coroutine| !coroutine.done()) else { return true };
        let context = &**self.context;
        context.pause.set(pause);
        context.lowest_stack_address.set(self.stack_end + STACK_MARGIN);
        // SAFETY: blocks leave only in the result, which `drop_result` frees.
        let outcome = unsafe { with_context(Some(context), || coroutine.resume(())) };
        match outcome {
            CoroutineResult::Yield(Stop::Paused) => return false,
            CoroutineResult::Yield(Stop::Exhausted) => self.abandon(),
            CoroutineResult::Return(result) => self.result = Some(result),
        }
        true
    }

    pub fn heap_size(&self) -> usize {
        self.context.with_heap(|heap| heap.size())
    }

    /// Copies the result of a task that has ended. The copy must share no block with it, as that of an `Rc` would.
    pub fn finish(mut self) -> Result<T, Error>
    where
        T: Clone,
    {
        // An allocation that failed halfway through the copy could only abort.
        let size = self.context.with_heap(|heap| heap.live());
        let fits = size < 256 << 10 || MmapMut::map_anon(2 * size).is_ok();
        let copy = self.result.as_ref().filter(|_| fits).cloned().ok_or(Error::Exhausted)?;
        self.drop_result();
        if self.context.with_heap(|heap| heap.live()) > 0 {
            // Whatever shares the block may read it yet.
            std::mem::forget((copy, self));
            return Err(Error::Escaped);
        }
        Ok(copy)
    }

    fn drop_result(&mut self) {
        self.context.pause.set(null());
        self.context.yielder.set(null());
        self.context.lowest_stack_address.set(0);
        // SAFETY: the result's blocks are those of this context.
        unsafe { with_context(Some(&self.context), || drop(self.result.take())) };
    }

    fn abandon(&mut self) {
        self.drop_result();
        if let Some(mut coroutine) = self.coroutine.take() {
            // SAFETY: nothing outside refers to its stack or its heap, as `new` demands.
            unsafe { coroutine.force_reset() };
        }
        self.context.with_heap(|heap| *heap = heap::Heap::new(0));
    }
}

impl<I, T> Drop for Task<I, T> {
    fn drop(&mut self) {
        self.drop_result();
        let is_spare =
            self.is_reusable && self.context.with_heap(|heap| heap.size() <= Limits::SMALL.heap && heap.live() == 0);
        let stack = self.coroutine.take_if(|coroutine| is_spare && coroutine.done()).map(Coroutine::into_stack);
        if stack.is_none() {
            self.abandon();
        }
        // SAFETY: this is its last use.
        let context = unsafe { ManuallyDrop::take(&mut self.context) };
        if let Some(stack) = stack {
            *spare() = Some(Spare(stack, context));
        }
    }
}

/// Runs `work` as a task, here and now.
///
/// # Safety
/// As for [`Task::new`].
pub unsafe fn run<T: Clone>(limits: Limits, work: impl Fn() -> T) -> Result<T, Error> {
    // SAFETY: the caller's promise.
    let mut task = unsafe { Task::new(Arc::new(work), |work| work(), limits) }?;
    task.run(&AtomicBool::new(false));
    task.finish()
}

/// Lets a task do what it otherwise may not: `action` allocates from the system, and is never stopped.
///
/// # Safety
/// It neither frees nor resizes anything that the task has allocated.
pub unsafe fn outside<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: the caller's promise.
    unsafe { with_context(None, action) }
}
