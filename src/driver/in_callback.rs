//! Running a region or the recorder from a callback of `sys.monitoring`.
//!
//! After a callback the interpreter reloads its instruction and its stack pointer, but not its frame. So nested interpreters
//! finish whatever lies above that frame. If the frame itself has ended or yielded, it is put back far enough for the
//! interpreter to do that last step again.

use super::EntryPoint;
use super::crossing::return_to_caller;
use crate::cpython::bytecode::{CodeUnit, InstrPtr};
use crate::cpython::{Code, Frame, Generator, Owned, StackRef, Thread, c, monitoring};
use crate::layout::Key;
use crate::runtime::Completion;
use crate::runtime::unwinding::{self, Cause};
use crate::uops::Known;

impl EntryPoint {
    /// As [`crate::attach::EntryHandler::reached_in_callback`].
    #[inline(always)]
    pub(super) fn arrive_in_callback(&self, frame: Frame, thread: Thread) -> bool {
        if let Some(generator) = Generator::owning(frame) {
            self.run_to_own_frame(frame, thread)
                .err()
                .into_iter()
                .for_each(|result| leave_again(generator, result, thread));
            return true;
        }
        let outcome = if thread.begins_chunk(frame) {
            self.run_copy(frame, thread)
        } else {
            self.run_to_own_frame(frame, thread)
        };
        // SAFETY: the frame has ended, and its chunk of the data stack is still the current one.
        outcome.err().is_none_or(|result| unsafe { end_again(frame, result, thread) })
    }

    /// Leaves the frame current, at its next instruction. If it has ended or yielded instead, the error is its result.
    #[inline(always)]
    fn run_to_own_frame(&self, root: Frame, thread: Thread) -> Result<(), Option<Owned>> {
        let (jit, mut next, mut cause) = (self.jit, None, Cause::Instruction);
        match self.arrive(root, root.stack_top(), thread) {
            Completion::Returned(result) => return Err(Some(result)),
            Completion::Unwound => return Err(None),
            Completion::Resume(at) if thread.frame() == root => next = at,
            Completion::Resume(at) => {
                let callee =
                    thread.frames().find(|frame| frame.previous() == Some(root)).expect("it lies above the root");
                match jit.finish_frames(callee, at, thread, |_| true) {
                    Completion::Returned(result) => next = Some(return_to_caller(result, thread)),
                    _ => cause = Cause::Callee,
                }
            }
        }
        while next.and_then(|next| monitoring::advance(root, next)).is_none() {
            next =
                Some(unwinding::unwind_frame(thread, std::mem::replace(&mut cause, Cause::Instruction)).ok_or(None)?);
        }
        Ok(())
    }

    /// The same for a frame whose end would free its memory. It moves further up for the while.
    #[cold]
    fn run_copy(&self, frame: Frame, thread: Thread) -> Result<(), Option<Owned>> {
        let Some(memory) = thread.allocate_frame(frame.code().frame_size()) else { return Ok(()) };
        // SAFETY: the interpreter looks at the old address only after the callback. Each frame is the last when it moves.
        unsafe {
            let copy = frame.move_to(memory);
            thread.set_frame(copy);
            self.run_to_own_frame(copy, thread)?;
            thread.set_frame(copy.move_to(frame.into_memory()));
            thread.deallocate_frame(copy);
        }
        Ok(())
    }
}

/// CPython's code for the frame that follows an `__init__`, which no tool hears of, and its `RETURN_VALUE`.
#[inline(always)]
fn glue(thread: Thread) -> (Code, InstrPtr) {
    let code: Code = thread.gil().known(Known::InitCleanup).exactly().expect("it is a code object");
    (code, code.instruction(1))
}

/// Puts a glue frame in the place of one that has ended, to return its result or raise its exception.
///
/// # Safety
///
/// The memory of that frame lies in the current chunk of the data stack, and nothing from it on is in use.
#[inline(always)]
unsafe fn end_again(ended: Frame, result: Option<Owned>, thread: Thread) -> bool {
    let ((code, exit), none) = (glue(thread), thread.gil().none());
    // SAFETY: by the contract. Only one slot is used, and a chunk has a word to spare after any frame.
    let frame = unsafe {
        thread.reclaim(ended.into_memory(), code.frame_size());
        ended.into_memory().start(code, none, thread.frame())
    };
    thread.link(frame);
    frame.function_slot().set(StackRef::borrowed(Some(none)));
    frame.set_slots_in_use(0);
    frame.set_instruction(exit);
    result.map(|result| frame.push(StackRef::stolen(result))).is_some()
}

/// Links the frame of a generator that has yielded, returned or raised, at an instruction that does so.
fn leave_again(generator: Generator, result: Option<Owned>, thread: Thread) {
    let frame = generator.frame();
    if generator.can_resume() {
        frame.set_instruction(frame.instruction().offset(-1));
    } else {
        frame.make_blank();
        frame.set_instruction(if result.is_some() { glue(thread).1 } else { reraise() });
    }
    generator.attach(thread, thread.frame());
    thread.link(frame);
    generator.receive(StackRef::stolen(result.unwrap_or_else(|| thread.take_exception().upcast())));
}

/// A `RERAISE` that lies in no code object, so that it has no handler.
fn reraise() -> InstrPtr {
    static UNIT: std::sync::OnceLock<CodeUnit> = std::sync::OnceLock::new();
    let unit = UNIT.get_or_init(|| CodeUnit { opcode: c(Key::op_RERAISE) as u8, oparg: 0 });
    InstrPtr::at(std::ptr::from_ref(unit) as usize).expect("a reference is not null")
}
