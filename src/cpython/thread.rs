//! Thread states.

use super::imports;
use super::memory::structs::{_PyStackChunk, _PyThreadStateImpl, PyThreadState};
use super::memory::{Extends, Presents, Ptr, members, view};
use super::{
    Exception, Frame, FrameMemory, Gil, HandledException, Interpreter, ObjCell, Owned, OwnedRef, StackRef, c, holds,
};
use crate::layout::Key;
use crate::os;

view! {
    /// The state of the thread that holds the GIL.
    pub struct Thread(_PyThreadStateImpl);
}

// SAFETY: every thread state is the first member of one of these.
unsafe impl Extends<PyThreadState> for _PyThreadStateImpl {}

impl Thread {
    members! {
        pub fn interpreter: Interpreter = PyThreadState::interp;
        /// The frame that is running. It must not be asked of a thread that has none.
        pub fn frame, pub fn set_frame: Frame = PyThreadState::current_frame;
        pub fn recursion_remaining, pub fn set_recursion_remaining: i32 = PyThreadState::py_recursion_remaining;
        pub(super) fn recursion_limit: i32 = PyThreadState::py_recursion_limit;
        /// The top of the stack of exceptions that are being handled.
        pub fn handled, pub fn set_handled: HandledException = PyThreadState::exc_info;
        /// Pending events in the low bits, and above them the version of the instrumentation.
        pub fn eval_breaker: i64 = PyThreadState::eval_breaker;
        pub(super) fn origin_tracking_depth, pub(super) fn set_origin_tracking_depth: i32 =
            PyThreadState::coroutine_origin_tracking_depth;
    }

    /// # Safety
    ///
    /// It is the address of the state of the thread that holds the GIL.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Thread {
        // SAFETY: by the contract.
        Thread(unsafe { Ptr::at(address).live() })
    }

    #[inline]
    pub fn current(gil: Gil) -> Thread {
        imports::PyThreadState_Get(gil)
    }

    /// For a signal handler: the state of the thread that was interrupted.
    ///
    /// # Safety
    ///
    /// The interpreter is bound. The thread may not hold the GIL, so the caller only reads its frames and their code.
    pub unsafe fn interrupted() -> Option<Thread> {
        // SAFETY: by the contract.
        unsafe { imports::PyGILState_GetThisThreadState() }
    }

    #[inline(always)]
    pub fn gil(self) -> Gil {
        // SAFETY: a view proves it.
        unsafe { Gil::assume() }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.ptr().address()
    }

    /// Its frames, innermost first.
    pub fn frames(self) -> impl Iterator<Item = Frame> {
        // SAFETY: the member is null or a frame.
        let top = unsafe { Option::<Frame>::from_c(self.0.get(PyThreadState::current_frame)) };
        std::iter::successors(top, |frame| frame.previous())
    }

    /// Leaves the thread with no Python frame. Some series keep a stand-in at the bottom.
    pub(super) fn forget_frames(self) {
        let bottom = if PyThreadState::base_frame.exists() { self.0.get(PyThreadState::base_frame) } else { Ptr::NULL };
        self.0.set(PyThreadState::current_frame, bottom);
    }

    /// The exception that is set.
    #[inline(always)]
    pub fn raised<'a>(self) -> &'a ObjCell<Exception> {
        // SAFETY: it is null or a strong reference to an exception.
        unsafe { ObjCell::of(self.0.cell(PyThreadState::current_exception)) }
    }

    #[inline(always)]
    pub fn has_events(self) -> bool {
        self.eval_breaker() & c(Key::_PY_EVAL_EVENTS_MASK) != 0
    }

    /// Attends to signals, pending calls and other threads, and says whether that raised.
    #[inline]
    pub fn events_raise(self) -> bool {
        imports::_Py_HandlePending(self) != 0
    }

    /// The top of the C stack, and how much of it CPython lets a program use.
    #[inline(always)]
    pub fn c_stack(self) -> (usize, usize) {
        if self.0.get(_PyThreadStateImpl::c_stack_top) == 0 {
            self.find_c_stack();
        }
        let top = self.0.get(_PyThreadStateImpl::c_stack_top) as usize;
        (top, top.wrapping_sub(self.0.get(_PyThreadStateImpl::c_stack_soft_limit) as usize))
    }

    /// For a series that does not. If the system cannot say either, the stack counts as used up.
    #[cold]
    fn find_c_stack(self) {
        let bounds = os::thread::own_stack().unwrap_or(1..1);
        self.0.set(_PyThreadStateImpl::c_stack_top, bounds.end as u64);
        self.0.set(_PyThreadStateImpl::c_stack_soft_limit, bounds.start as u64);
    }

    /// Makes a frame the current one, and charges it to the recursion limit.
    #[inline(always)]
    pub fn link(self, frame: Frame) {
        self.set_frame(frame);
        self.set_recursion_remaining(self.recursion_remaining() - 1);
    }

    /// Undoes [`Thread::link`].
    #[inline(always)]
    pub fn unlink(self, frame: Frame) {
        self.0.set(PyThreadState::current_frame, frame.previous().to_c());
        self.set_recursion_remaining(self.recursion_remaining() + 1);
    }

    /// Room on the data stack, if the current chunk has it.
    #[inline(always)]
    pub fn room_for_frame(self, words: usize) -> Option<FrameMemory> {
        let top = self.0.get(PyThreadState::datastack_top);
        let new_top = top.offset(words as i64);
        (new_top.address() < self.0.get(PyThreadState::datastack_limit).address()).then(|| {
            self.0.set(PyThreadState::datastack_top, new_top);
            // SAFETY: the words lie in the chunk, and no frame has them.
            unsafe { FrameMemory::from_c(top) }
        })
    }

    /// The same, in a new chunk if need be. It sets no exception if there is no memory.
    pub fn allocate_frame(self, words: usize) -> Option<FrameMemory> {
        // SAFETY: any size will do.
        unsafe { imports::_PyThreadState_PushFrame(self, words) }
    }

    /// Whether the chunk of the data stack that holds the topmost frame there is freed with it.
    #[inline(always)]
    pub fn begins_chunk(self, frame: Frame) -> bool {
        let chunk = self.0.get(PyThreadState::datastack_chunk);
        chunk.byte_offset(_PyStackChunk::data.offset()).address() == frame.address()
    }

    /// Makes memory the last on the data stack again, with this many words.
    ///
    /// # Safety
    ///
    /// It lies in the current chunk, and nothing from it on is in use.
    #[inline(always)]
    pub unsafe fn reclaim(self, memory: FrameMemory, words: usize) {
        self.0.set(PyThreadState::datastack_top, memory.0.ptr().byte_offset(8 * words as i64).cast());
    }

    /// Gives back the room of a frame.
    ///
    /// # Safety
    ///
    /// The frame is the last on the data stack, and holds no reference any more.
    pub unsafe fn deallocate_frame(self, frame: Frame) {
        // A sampling profiler in another process takes the frames below this one to be unchanged.
        if PyThreadState::last_profiled_frame.exists() && self.0.get(PyThreadState::last_profiled_frame) == frame.to_c()
        {
            self.0.set(PyThreadState::last_profiled_frame, frame.previous().to_c());
            self.0.cell(PyThreadState::last_profiled_frame_seq).update(|number| number.wrapping_add(1));
        }
        // SAFETY: by the contract.
        unsafe { imports::_PyThreadState_PopFrame(self, frame) }
    }

    /// Ends the current frame. What it still holds is let go, which may run any code.
    #[inline]
    pub fn end_frame(self) {
        let frame = self.frame();
        self.unlink(frame);
        // SAFETY: it was the current frame.
        unsafe { self.clear_frame(frame) }
    }

    /// # Safety
    ///
    /// The frame has just been unlinked, and is not used again.
    #[inline]
    pub unsafe fn clear_frame(self, frame: Frame) {
        // The programs of hidden frames count on their locals going from the last to the first.
        if holds(Key::RELEASES_DEEPEST_FIRST) && frame.is_hidden() {
            frame.locals().iter().rev().for_each(|slot| drop(OwnedRef::replace(slot, StackRef::null())));
        }
        frame.reveal();
        // SAFETY: by the contract.
        unsafe { imports::_PyEval_FrameClearAndPop(self, frame) }
    }

    /// Has a nested interpreter run a frame from its instruction until it returns, yields or raises.
    ///
    /// # Safety
    ///
    /// The frame is whole but not linked. Unless it is a generator's, it is the last on the data stack.
    #[inline(always)]
    pub unsafe fn interpret(self, frame: Frame) -> Option<Owned> {
        // SAFETY: by the contract.
        let run = || unsafe { imports::_PyEval_EvalFrameDefault(self, frame, 0) };
        if holds(Key::SHOWS_SECOND_ENTRY_FRAME) && !frame.code().is_hidden() {
            self.without_hidden_frames(run)
        } else {
            run()
        }
    }

    /// Runs C code that may start an interpreter, whose entry frame some releases must not find on top of a hidden one.
    #[inline(always)]
    pub fn run_foreign<R>(gil: Gil, run: impl FnOnce() -> R) -> R {
        if holds(Key::SHOWS_SECOND_ENTRY_FRAME) { Thread::run_aside(gil, run) } else { run() }
    }

    #[cold]
    #[inline(never)]
    fn run_aside<R>(gil: Gil, run: impl FnOnce() -> R) -> R {
        let thread = Thread::current(gil);
        // A generator that C code has resumed may have been the thread's only frame.
        if thread.frames().next().is_some() { thread.without_hidden_frames(run) } else { run() }
    }

    /// Runs C code with the topmost frame that is not hidden as the current one. See [`Frame::is_hidden`].
    #[inline(always)]
    pub fn without_hidden_frames<R>(self, run: impl FnOnce() -> R) -> R {
        let top = self.frame();
        if top.has_interpreter_as_owner() {
            self.skip_hidden_frames();
        }
        let result = run();
        self.set_frame(top);
        result
    }

    #[cold]
    fn skip_hidden_frames(self) {
        while self.frame().is_hidden() {
            self.set_frame(self.frame().caller());
        }
    }

    /// Tells the tools that the current instruction has raised the exception that is set.
    pub fn report_raise(self) {
        // SAFETY: the instruction is the frame's own.
        unsafe { imports::_PyEval_MonitorRaise(self, self.frame(), self.frame().instruction()) }
    }
}
