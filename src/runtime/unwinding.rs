//! Taking an exception to its handler, through real frames.

use super::boxing::box_int;
use crate::cpython::bytecode::{Handler, InstrPtr};
use crate::cpython::monitoring::{ExceptionEvent, report_exception};
use crate::cpython::{Frame, StackRef, Thread, layout};
use crate::layout::Key;

/// Who caused an exception in the current frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Instruction,
    /// It passes the exception on with the traceback that it has. The instruction is at this offset.
    Reraise(u32),
    /// A callee, whose frame is gone.
    Callee,
}

impl Cause {
    /// Where the interpreter takes the exception to be.
    fn offset(self, frame: Frame) -> Option<u32> {
        match self {
            Cause::Instruction => Some(frame.offset()),
            Cause::Reraise(offset) => Some(offset),
            Cause::Callee => frame.offset().checked_sub(1),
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

/// Does for the exception that is set what the interpreter would do in the current frame. It gives the start of the
/// handler, or else ends the frame.
pub fn unwind_frame(thread: Thread, cause: Cause) -> Option<InstrPtr> {
    let (frame, mut exception) = (thread.frame(), thread.take_exception());
    let reported_offset = cause.offset(frame).unwrap_or(0);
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
        thread.end_frame();
        thread.raised().init(Some(exception));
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
