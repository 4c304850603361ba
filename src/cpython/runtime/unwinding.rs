//! Taking an exception to its handler, through real frames.

use super::frames;
use crate::cpython::bytecode::{self, Handler};
use crate::cpython::errors::raise;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static PyExc_SystemError;
    fn _PyEval_FrameClearAndPop(thread: Thread, frame: Frame);
    fn _PyFrame_MakeAndSetFrameObject(frame: Frame) -> Obj;
    fn _PyTraceBack_FromFrame(next: Obj, frame_object: Obj) -> Obj;
    fn PyErr_Clear();
}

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
    fn handler(self, frame: Frame) -> Option<Handler> {
        let offset = match self {
            Cause::Instruction => frame.offset_in_code(),
            Cause::Reraise(offset) => offset,
            // So the interpreter has it.
            Cause::Callee => frame.offset_in_code().checked_sub(1)?,
        };
        bytecode::handler(frame.code(), offset)
    }
}

/// The handler that an exception would reach by ending only plain frames above `root`, and how many would end.
pub fn find_handler(thread: Thread, root: Frame, mut cause: Cause) -> Option<(u32, Handler)> {
    let (mut frame, mut ended) = (thread.frame(), 0);
    loop {
        let handler = cause.handler(frame);
        // Compiled code does not tell a call into C from one into Python.
        if cause == Cause::Instruction && frame.is_calling() && handler != Cause::Callee.handler(frame) {
            return None;
        }
        match handler {
            Some(handler) => return Some((ended, handler)),
            None if frame == root || !frame.is_plain() => return None,
            None => (frame, ended, cause) = (frame.previous(), ended + 1, Cause::Callee),
        }
    }
}

impl Frame {
    /// Whether its instruction is one that the interpreter may run by pushing a frame.
    fn is_calling(self) -> bool {
        let instruction = bytecode::decode(self.code(), self.offset_in_code());
        [Key::op_FOR_ITER, Key::op_SEND, Key::op_CALL, Key::op_CALL_KW].into_iter().any(|it| instruction.is(it))
    }
}

/// Does for the exception that is set what the interpreter would do in the current frame. It gives the start of the
/// handler, or else ends the frame.
pub fn unwind_frame(thread: Thread, cause: Cause) -> Option<Ptr> {
    let (frame, exception) = (thread.frame(), take_exception(thread));
    if !matches!(cause, Cause::Reraise(_)) {
        add_traceback(frame, exception);
    }
    let handler = cause.handler(frame);
    while let Some(&value) = frame.stack().get(handler.map_or(0, |it| it.depth as usize)..).and_then(<[_]>::last) {
        let top = frame.at(Key::_PyInterpreterFrame_stackpointer);
        top.write(top.read::<Ptr>().offset(-8));
        value.close();
    }
    let Some(handler) = handler else {
        end_frame(thread);
        thread.set(Key::PyThreadState_current_exception, exception);
        return None;
    };
    if handler.with_offset {
        frame.push(StackRef::tagged(frame.offset_in_code().into()));
    }
    frame.push(StackRef::stolen(exception));
    Some(frame.instruction(handler.start))
}

pub fn take_exception(thread: Thread) -> Obj {
    let place = thread.at(Key::PyThreadState_current_exception);
    if place.read::<Obj>().is_null() {
        raise(PyExc_SystemError(), c"error return without exception set", []);
    }
    let exception = place.read();
    place.write(Obj::NULL);
    exception
}

/// A frame that has not reached its first `RESUME` gets no entry. Without memory, nor does any other.
pub fn add_traceback(frame: Frame, exception: Obj) {
    if frame.is_plain() && frame.offset_in_code() < frame.code().get(Key::PyCodeObject__co_firsttraceable) {
        return;
    }
    let object: Obj = frame.get(Key::_PyInterpreterFrame_frame_obj);
    let object = object.present().or_else(|| _PyFrame_MakeAndSetFrameObject(frame).present());
    let place = exception.at(Key::PyBaseExceptionObject_traceback);
    let earlier = place.read::<Obj>().present().filter(|earlier| !earlier.is(Known::None));
    match object.and_then(|object| _PyTraceBack_FromFrame(earlier.unwrap_or(Obj::NULL), object).present()) {
        Some(entry) => {
            place.write(entry);
            earlier.inspect(|earlier| earlier.decref());
        }
        None => PyErr_Clear(),
    }
}

/// Ends the current frame, whose stack is empty.
pub fn end_frame(thread: Thread) {
    let frame = thread.frame();
    frames::unlink(thread, frame);
    frame.reveal();
    _PyEval_FrameClearAndPop(thread, frame);
}
