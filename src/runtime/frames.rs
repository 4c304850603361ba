//! Frames on a thread's data stack.

use super::reserve::insist;
use crate::cpython::{Code, Frame, FrameMemory, Gil, Obj, Thread};

/// Links a frame that is at its start. The caller sets the function, the locals and the stack pointer.
#[inline]
pub fn push_frame(thread: Thread, code: Code, function: Obj, previous: Frame) -> Frame {
    let memory = thread.room_for_frame(code.frame_size()).unwrap_or_else(|| allocate_chunk(thread, code.frame_size()));
    let frame = memory.start(code, function, previous);
    thread.link(frame);
    frame
}

#[cold]
fn allocate_chunk(thread: Thread, words: usize) -> FrameMemory {
    insist(thread.gil(), || thread.allocate_frame(words))
}

/// [`crate::compiler::codegen::Routine::PushFrame`]
pub(super) unsafe extern "C" fn allocate(words: usize) -> FrameMemory {
    // SAFETY: compiled code runs with the GIL.
    allocate_chunk(Thread::current(unsafe { Gil::assume() }), words)
}

/// [`crate::compiler::codegen::Routine::PopFrame`]
pub(super) unsafe extern "C" fn deallocate(frame: Frame) -> usize {
    // SAFETY: compiled code has emptied the frame, which is the last.
    unsafe { Thread::current(frame.gil()).deallocate_frame(frame) };
    0
}
