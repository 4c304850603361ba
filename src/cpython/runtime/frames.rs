//! Frames on a thread's data stack.

use super::ballast::insist;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn _PyThreadState_PushFrame(thread: Thread, slots: usize) -> Frame;
    fn _PyThreadState_PopFrame(thread: Thread, frame: Frame);
}

/// Links a frame that is at its start. The caller sets the function, the locals and the stack pointer. CPython's own
/// frames that only glue others together have no function.
#[inline]
pub fn push(thread: Thread, code: Obj, function: Obj, previous: Frame) -> Frame {
    let frame = allocate(thread, code.get::<i32>(Key::PyCodeObject_co_framesize) as usize);
    let namespace = |member| if function.is_a(Known::Function) { function.get(member) } else { Obj::NULL };
    frame.set(Key::_PyInterpreterFrame_f_executable, StackRef::stolen(code.incref()));
    frame.set(Key::_PyInterpreterFrame_previous, previous);
    frame.set(Key::_PyInterpreterFrame_f_globals, namespace(Key::PyFunctionObject_func_globals));
    frame.set(Key::_PyInterpreterFrame_f_builtins, namespace(Key::PyFunctionObject_func_builtins));
    frame.set(Key::_PyInterpreterFrame_f_locals, Obj::NULL);
    frame.set(Key::_PyInterpreterFrame_frame_obj, Obj::NULL);
    frame.set(Key::_PyInterpreterFrame_instr_ptr, code.at(Key::PyCodeObject_co_code_adaptive));
    frame.set(Key::_PyInterpreterFrame_return_offset, 0_u16);
    frame.set(Key::_PyInterpreterFrame_owner, Frame::owner_for(code, function));
    frame.set(Key::_PyInterpreterFrame_visited, 0_u8);
    link(thread, frame);
    frame
}

/// Makes a frame the current one, and charges it to the recursion limit.
#[inline]
pub(super) fn link(thread: Thread, frame: Frame) {
    thread.set(Key::PyThreadState_current_frame, frame);
    thread.set(Key::PyThreadState_py_recursion_remaining, recursion_remaining(thread) - 1);
}

#[inline]
pub fn unlink(thread: Thread, frame: Frame) {
    thread.set(Key::PyThreadState_current_frame, frame.previous());
    thread.set(Key::PyThreadState_py_recursion_remaining, recursion_remaining(thread) + 1);
}

#[inline]
pub(super) fn recursion_remaining(thread: Thread) -> i32 {
    thread.get(Key::PyThreadState_py_recursion_remaining)
}

#[inline]
fn allocate(thread: Thread, slots: usize) -> Frame {
    let top: Ptr = thread.get(Key::PyThreadState_datastack_top);
    let new_top = top.offset(8 * slots as i64);
    if new_top >= thread.get(Key::PyThreadState_datastack_limit) {
        return allocate_chunk(thread, slots);
    }
    thread.set(Key::PyThreadState_datastack_top, new_top);
    Frame(top)
}

#[cold]
fn allocate_chunk(thread: Thread, slots: usize) -> Frame {
    Frame(insist(|| *_PyThreadState_PushFrame(thread, slots)))
}

/// [`crate::compiler::codegen::Routine::PushFrame`]
pub(super) extern "C" fn allocate_for_current_thread(slots: usize) -> Frame {
    allocate_chunk(Thread::current(), slots)
}

/// [`crate::compiler::codegen::Routine::PopFrame`]
pub(super) extern "C" fn deallocate(frame: Frame) -> usize {
    let thread = Thread::current();
    // A sampling profiler in another process takes the frames below this one to be unchanged.
    if thread.get::<Frame>(Key::PyThreadState_last_profiled_frame) == frame {
        thread.set(Key::PyThreadState_last_profiled_frame, frame.previous());
        let sequence = thread.at(Key::PyThreadState_last_profiled_frame_seq);
        sequence.write(sequence.read::<usize>().wrapping_add(1));
    }
    _PyThreadState_PopFrame(thread, frame);
    0
}
