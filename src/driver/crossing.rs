//! Between the interpreter and a region, in both directions.
//!
//! A region that leaves gives its frames to the interpreter. If compiled code called it, that would mean unwinding every
//! native caller too. So a nested interpreter finishes the frames instead, and the callers see an ordinary return.

use std::rc::Rc;

use super::{EntryPoint, Jit, Speculation};
use crate::attach::EntryHandler;
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{Frame, Generator, Gil, Owned, StackRef, StackTop, Thread, c, monitoring};
use crate::layout::Key;
use crate::policy::entry::Event;
use crate::reasons::Reason;
use crate::runtime::hidden::interpreter::{self, Stop};
use crate::runtime::unwinding::{self, Cause};
use crate::runtime::{self, Completion, has_stack_room, run_in_interpreter};
use crate::uops::Known;

impl EntryHandler for EntryPoint {
    #[inline(always)]
    fn reached(&self, frame: Frame, top: StackTop, thread: Thread) -> Option<InstrPtr> {
        let jit = self.jit;
        let next = jit.hand_back(self.arrive(frame, top, thread), frame, thread);
        if jit.host_awaits_exit() { jit.tell_host_of_exit(thread.frame(), next) } else { next }
    }

    #[inline(always)]
    fn reached_in_callback(&self, frame: Frame, thread: Thread) -> bool {
        self.arrive_in_callback(frame, thread)
    }

    fn detached(self: Rc<Self>, _: Gil) {
        let (jit, Some(code)) = (self.jit, self.code.upgrade().filter(|_| self.wants_sites())) else { return };
        code.is_armed.set(false);
        jit.notice_disarming();
        // A host frees compiled code by freeing its executors.
        if jit.has_host()
            && self.position.site_offsets().all(|offset| jit.attachment().handler_at(code.code, offset).is_none())
        {
            self.report(Event::Invalidated(Reason::ExecutorFreed));
        }
    }
}

impl EntryPoint {
    /// Runs the region, or counts the arrival.
    #[inline(always)]
    pub(super) fn arrive(&self, frame: Frame, top: StackTop, thread: Thread) -> Completion {
        // Any operator can recurse through C, and would have a region's or a recorder's frames on the stack at each level.
        let may_enter = has_stack_room(thread) && !monitoring::has_unannounced_tool(thread.gil());
        if let Some(region) = self.machine_code().filter(|_| may_enter) {
            let entered = &self.jit.entered_by_interpreter;
            frame.set_slots_in_use(self.position.local_count);
            let outer = entered.replace(Some(frame));
            // SAFETY: the frame is at the entry point that the region was compiled for.
            let completion = unsafe { region(frame, thread) }.decode();
            entered.set(outer);
            return completion;
        }
        frame.set_stack_top(top);
        Completion::Resume(if may_enter && self.countdown.tick() {
            self.end_countdown(thread)
        } else {
            Some(self.position.start)
        })
    }
}

impl Jit {
    /// Where CPython goes on, once a region or the recorder has started in `root` and ended in this way.
    #[inline(always)]
    fn hand_back(&self, completion: Completion, root: Frame, thread: Thread) -> Option<InstrPtr> {
        let next = match completion {
            Completion::Resume(next)
                if (next.is_none() || thread.frame() != root) && self.must_unwind(root, thread) =>
            {
                continuation(self.return_to(root, next, thread), thread)
            }
            Completion::Resume(next) if thread.frame() != root => self.finish_hidden_frames(root, next, thread),
            other => continuation(other, thread),
        };
        next.map(|next| monitoring::skip_second_store(thread.frame(), next))
    }

    /// Whether a tool would hear of an exception in the frames from `root` up. CPython would give it the wrong offset, since
    /// it can tell neither how far an instruction has got nor which frames would have been called through C.
    #[inline(never)]
    fn must_unwind(&self, root: Frame, thread: Thread) -> bool {
        let mut frames = thread.frames().take_while(|&frame| frame != root).chain([root]);
        frames.any(monitoring::exceptions_are_watched) && has_stack_room(thread) && !self.host_awaits_exit()
    }

    /// Finishes the frames above `root`, of which the top one goes on at `next`. That leaves `root` at its next instruction,
    /// unless an exception ends it.
    #[inline(always)]
    pub(super) fn return_to(&self, root: Frame, mut next: Option<InstrPtr>, thread: Thread) -> Completion {
        let mut cause = Cause::Instruction;
        if thread.frame() != root {
            let callee = thread.frames().find(|frame| frame.previous() == Some(root)).expect("it lies above the root");
            (next, cause) = match self.finish_frames(callee, next, thread, |_| true) {
                Completion::Returned(result) => (Some(return_to_caller(result, thread)), cause),
                _ => (None, Cause::Callee),
            };
        }
        unwinding::go_on(thread, next, cause).map_or(Completion::Unwound, |next| Completion::Resume(Some(next)))
    }

    /// CPython cannot return to a hidden frame, so those above `root` are finished here with their callees. If that
    /// cannot be, they are revealed.
    #[inline(never)]
    fn finish_hidden_frames(&self, root: Frame, next: Option<InstrPtr>, thread: Thread) -> Option<InstrPtr> {
        let hidden = || thread.frames().take_while(|&frame| frame != root).filter(|frame| frame.is_hidden());
        let Some(lowest) = hidden().last() else { return next };
        let completion = match self.finish_frames(lowest, next, thread, |it| it.is_hidden() || has_stack_room(thread)) {
            // A tool has started in one of them.
            Completion::Unwound if self.must_unwind(root, thread) => self.return_to(root, None, thread),
            other => other,
        };
        if let Completion::Resume(_) = completion {
            for frame in hidden() {
                monitoring::give_blank_data(frame.code());
                frame.reveal();
            }
        }
        continuation(completion, thread)
    }

    /// How a region ends after an exit that has left the frames from `root` up to go on at `next`.
    #[inline]
    pub(super) fn finish_exit(
        &self,
        root: Frame,
        next: Option<InstrPtr>,
        thread: Thread,
        speculation: &Speculation,
    ) -> Completion {
        if self.entered_by_interpreter.get() == Some(root) || !has_stack_room(thread) {
            return Completion::Resume(next);
        }
        // A tracer, which would have invalidated the region, needs to know which instruction ran last.
        self.finish_frames(root, next, thread, |_| speculation.live.is_valid())
    }

    /// Runs each frame from the top down to `last` to its end, for as long as `may_run` allows.
    pub(super) fn finish_frames(
        &self,
        last: Frame,
        mut next: Option<InstrPtr>,
        thread: Thread,
        may_run: impl Fn(Frame) -> bool,
    ) -> Completion {
        let mut cause = Cause::Instruction;
        loop {
            let frame = thread.frame();
            if !may_run(frame) {
                return Completion::Resume(next);
            }
            let generator = Generator::owning(frame);
            // An interpreter cannot start with an exception at an exact instruction.
            let start = unwinding::go_on(thread, next, cause);
            let result = match start.map_or(Completion::Unwound, |_| self.run_frame(frame, thread)) {
                Completion::Resume(at) => {
                    (next, cause) = (at, Cause::Instruction);
                    continue;
                }
                Completion::Returned(result) => Some(result),
                Completion::Unwound => None,
            };
            if generator.is_some_and(Generator::can_resume) {
                // It has yielded, and its caller goes on as after a return.
                thread.frame().set_return_offset(c(Key::YIELD_RETURN_OFFSET) as u16);
            }
            if frame == last {
                return Completion::of_call(result);
            }
            (next, cause) = (result.map(|result| return_to_caller(result, thread)), Cause::Callee);
        }
    }

    /// Runs the current frame until it ends. A hidden one also stops when it raises, or its loop's region leaves.
    fn run_frame(&self, frame: Frame, thread: Thread) -> Completion {
        if !frame.is_hidden() {
            // SAFETY: an exit, or the end of a callee, has left it whole.
            return unsafe { run_in_interpreter(frame, thread) }.decode();
        }
        loop {
            match interpreter::run(frame, thread) {
                Stop::Returned(result) => return Completion::Returned(result),
                Stop::Raised => return Completion::Resume(None),
                Stop::BackEdge(head) => match self.attachment().handler_at(frame.code(), frame.offset()) {
                    Some(entry) => return entry.arrive(frame, frame.stack_top(), thread),
                    None => frame.set_instruction(head),
                },
            }
        }
    }
}

/// Where the interpreter goes on in the thread's current frame.
#[inline(always)]
fn continuation(completion: Completion, thread: Thread) -> Option<InstrPtr> {
    match completion {
        Completion::Returned(result) => Some(return_to_caller(result, thread)),
        Completion::Unwound => raise_from_callee(thread),
        Completion::Resume(next) => next,
    }
}

#[inline(always)]
fn return_to_caller(result: Owned, thread: Thread) -> InstrPtr {
    let caller = thread.frame();
    caller.push(StackRef::stolen(result));
    caller.resume_point()
}

/// The interpreter takes an exception only in a frame that runs bytecode, which a caller in C lacks. So it is given one
/// of its own glue frames to unwind, in place of the one that has ended.
#[cold]
fn raise_from_callee(thread: Thread) -> Option<InstrPtr> {
    let (code, none) =
        (thread.gil().known(Known::InitCleanup).exactly().expect("it is a code object"), thread.gil().none());
    let frame = runtime::push_frame(thread, code, none, thread.frame());
    frame.function_slot().set(StackRef::borrowed(Some(none)));
    frame.set_slots_in_use(0);
    None
}
