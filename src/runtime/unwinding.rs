//! Taking an exception to its handler, through real frames.

use super::Runtime;
use super::boxing::box_int;
use crate::cpython::bytecode::{Handler, InstrPtr};
use crate::cpython::monitoring::{ExceptionEvent, advance, exceptions_are_watched, report_exception};
use crate::cpython::{Frame, Owned, StackRef, Thread, c, layout};
use crate::layout::Key;

/// Who caused an exception in the current frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Instruction,
    /// It passes the exception on with the traceback that it has. The instruction is at this offset.
    Reraise(u32),
    /// A callee, whose frame is gone.
    Callee,
    /// A tool that has heard of the line at which the frame is.
    Tool,
}

impl Cause {
    /// Where the interpreter takes the exception to be.
    fn offset(self, frame: Frame) -> Option<u32> {
        match self {
            Cause::Instruction | Cause::Tool => Some(frame.offset()),
            Cause::Reraise(offset) => Some(offset),
            Cause::Callee => frame.offset().checked_sub(1),
        }
    }

    /// The offset that tools are given. The interpreter takes the code unit before the one that it would run next.
    #[cold]
    fn reported_offset(self, frame: Frame) -> u32 {
        use Key::*;
        let instruction = frame.code().decode(frame.offset());
        let may_call_directly = instruction.is_call()
            || instruction.is_any(&[op_FOR_ITER, op_SEND, op_LOAD_ATTR])
            || instruction.is(op_BINARY_OP) && i64::from(instruction.oparg) == c(NB_SUBSCR);
        let callee_has_failed = Runtime::get(frame.gil()).failed_call.take() == Some((frame, frame.instruction()));
        match self {
            Cause::Reraise(offset) => offset,
            Cause::Tool => frame.offset(),
            // After a frame that it has pushed itself, it is back at the start of the instruction.
            _ if may_call_directly && callee_has_failed => frame.offset().saturating_sub(1),
            _ => instruction.position.end - 1,
        }
    }

    fn handler(self, frame: Frame) -> Option<Handler> {
        frame.code().handler(self.offset(frame)?)
    }
}

/// The handler that an exception would reach by ending only plain frames above `root`, and how many would end.
pub fn find_handler(thread: Thread, root: Frame, mut cause: Cause) -> Option<(u32, Handler)> {
    let (mut frame, mut ended) = (thread.frame(), 0);
    loop {
        let handler = cause.handler(frame);
        // Compiled code does not tell a call into C from one into Python.
        if cause == Cause::Instruction && may_push_frame(frame) && handler != Cause::Callee.handler(frame) {
            return None;
        }
        match handler {
            Some(handler) => return Some((ended, handler)),
            None if frame == root || frame.is_generator() => return None,
            None => (frame, ended, cause) = (frame.caller(), ended + 1, Cause::Callee),
        }
    }
}

/// Whether the frame's instruction is one that the interpreter may run by pushing a frame.
fn may_push_frame(frame: Frame) -> bool {
    frame.code().decode(frame.offset()).is_any(&[Key::op_FOR_ITER, Key::op_SEND, Key::op_CALL, Key::op_CALL_KW])
}

/// A callee of the current frame has just ended with an exception, with no C code between them, and no hidden frame.
///
/// Compiled code does not tell that from an exception out of C, but tools can.
#[cold]
fn note_failed_call(thread: Thread) {
    let caller = thread.frame();
    if !caller.is_entry() && exceptions_are_watched(caller) {
        Runtime::get(thread.gil()).failed_call.set(Some((caller, caller.instruction())));
    }
}

/// There was C code between them after all.
pub fn forget_failed_call(thread: Thread) {
    Runtime::get(thread.gil()).failed_call.set(None);
}

/// As [`Thread::interpret`], for a callee of the current frame.
///
/// # Safety
///
/// The same as there.
#[inline(always)]
pub unsafe fn interpret_callee(thread: Thread, callee: Frame) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { thread.interpret(callee) }.or_else(|| (note_failed_call(thread), None).1)
}

/// Puts the current frame at `next`, or else at the handler of the exception that is set. Gives the instruction that it is
/// at once the tools have heard of that, or else ends the frame.
#[inline(always)]
pub fn go_on(thread: Thread, next: Option<InstrPtr>, cause: Cause) -> Option<InstrPtr> {
    let mut next = next.or_else(|| unwind_frame(thread, cause))?;
    loop {
        match advance(thread.frame(), next) {
            Some(reached) => return Some(reached),
            None => next = unwind_frame(thread, Cause::Tool)?,
        }
    }
}

/// Does for the exception that is set what the interpreter would do in the current frame. It gives the start of the
/// handler, or else ends the frame.
pub fn unwind_frame(thread: Thread, cause: Cause) -> Option<InstrPtr> {
    let (frame, mut exception) = (thread.frame(), thread.take_exception());
    let reported_offset = if exceptions_are_watched(frame) { cause.reported_offset(frame) } else { frame.offset() };
    if !matches!(cause, Cause::Reraise(_)) {
        exception.add_traceback(frame);
        exception = report_exception(frame, ExceptionEvent::Raised, reported_offset, exception);
    }
    let handler = cause.handler(frame);
    while frame.stack().len() > handler.map_or(0, |handler| handler.depth as usize) {
        drop(frame.pop());
    }
    let Some(handler) = handler else {
        let exception = report_exception(frame, ExceptionEvent::Unwound, reported_offset, exception);
        let stands_for_c = frame.code().is_hidden() && !frame.code().is_glue();
        thread.end_frame();
        thread.raised().init(Some(exception));
        if !stands_for_c {
            note_failed_call(thread);
        }
        return None;
    };
    if handler.with_offset {
        let offset = frame.offset().into();
        let has_tags = layout().has_tags();
        frame.push(if has_tags { StackRef::tagged(offset) } else { StackRef::stolen(box_int(thread.gil(), offset)) });
    }
    let exception = report_exception(frame, ExceptionEvent::Handled, handler.start, exception);
    frame.push(StackRef::stolen(exception.upcast()));
    Some(frame.code().instruction(handler.start))
}
