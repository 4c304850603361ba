//! Running a region or the recorder from a callback of `sys.monitoring`.
//!
//! After a callback the interpreter reloads its instruction and its stack pointer, but not its frame. So nested interpreters
//! finish whatever lies above that frame. If the frame itself has ended or yielded, it is put back far enough for the
//! interpreter to do that last step again.

use super::EntryPoint;
use crate::cpython::bytecode::{CodeUnit, InstrPtr};
use crate::cpython::{Code, Frame, Generator, Owned, StackRef, Thread, c, monitoring};
use crate::layout::Key;
use crate::runtime::{Completion, push_frame};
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
        let (jit, site) = (self.jit, root.instruction());
        let mut completion = self.arrive(root, root.stack_top(), thread);
        if let Completion::Resume(next) = completion {
            completion = jit.return_to(root, next, thread);
        }
        // The interpreter would take the frame not to have moved, and would finish the instruction without its events.
        if matches!(completion, Completion::Resume(Some(next)) if next == site && monitoring::is_monitored(thread, root.code()))
        {
            completion = jit.finish_frames(root, Some(site), thread, |_| true);
        }
        match completion {
            Completion::Resume(_) => Ok(()),
            Completion::Returned(result) => Err(Some(result)),
            Completion::Unwound => Err(None),
        }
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
    let (frame, has_yielded, has_returned) = (generator.frame(), generator.can_resume(), result.is_some());
    let result = result.unwrap_or_else(|| thread.take_exception().upcast());
    if (has_yielded || !has_returned) && monitoring::is_monitored(thread, frame.code()) {
        mute_until_return(thread);
    }
    if has_yielded {
        frame.set_instruction(frame.instruction().offset(-1));
    } else {
        frame.make_blank();
        frame.set_instruction(if has_returned { glue(thread).1 } else { reraise() });
    }
    generator.attach(thread, thread.frame());
    thread.link(frame);
    generator.receive(StackRef::stolen(result));
}

/// The tools have heard of a generator's yield or exception already. So it goes through a glue frame, which mutes them for
/// as long as it lives.
#[cold]
fn mute_until_return(thread: Thread) {
    let ((code, exit), Some(muting)) = (glue(thread), monitoring::mute_tools(thread)) else { return };
    let to_yield = c(Key::YIELD_RETURN_OFFSET);
    thread.frame().set_return_offset(to_yield as u16);
    let frame = push_frame(thread, code, thread.gil().none(), thread.frame());
    frame.function_slot().set(StackRef::stolen(muting));
    frame.set_slots_in_use(0);
    frame.set_instruction(exit.offset(-to_yield));
}

/// A `RERAISE` that lies in no code object, so that it has no handler.
fn reraise() -> InstrPtr {
    static UNIT: std::sync::OnceLock<CodeUnit> = std::sync::OnceLock::new();
    let unit = UNIT.get_or_init(|| CodeUnit { opcode: c(Key::op_RERAISE) as u8, oparg: 0 });
    InstrPtr::at(std::ptr::from_ref(unit) as usize).expect("a reference is not null")
}
