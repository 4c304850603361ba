//! Ending and suspending the current frame. Quick code has left its own native frame before it comes here.

use super::Operands;
use crate::cpython::{Frame, Generator, Owned, OwnedRef, Slot, StackRef, Thread, c, imports};
use crate::layout::Key;
use crate::runtime::unwinding::{self, Cause};
use crate::runtime::{Completion, CompletionWord, Runtime, free};

#[inline(always)]
fn close(slot: &Slot) {
    // SAFETY: the frame has been unlinked, and the slot is not used again.
    if let Some(dead) = unsafe { slot.get().assume_owned() }.release() {
        free::free(dead);
    }
}

/// For a frame on the data stack that has no frame object and no namespace, and whose locals have been dealt with.
#[inline(always)]
fn pop_emptied(frame: Frame, thread: Thread) {
    close(frame.code_slot());
    // SAFETY: it is the last on the data stack.
    unsafe { thread.pop_frame(frame) }
}

/// [`crate::compiler::quick::FramePath::Pop`]
pub(super) extern "C" fn pop(frame: Frame, thread: Thread, result: Owned) -> CompletionWord {
    pop_emptied(frame, thread);
    Completion::Returned(result).encode()
}

/// [`crate::compiler::quick::FramePath::End`]
pub(super) extern "C" fn end(_: Frame, thread: Thread, result: Owned) -> CompletionWord {
    thread.end_frame();
    Completion::Returned(result).encode()
}

pub(super) extern "C" fn return_value(operands: Operands, _: usize, thread: Thread) -> CompletionWord {
    let completion = end(thread.frame(), thread, operands.take_object(0));
    thread.set_generator_return_kind(Key::GENERATOR_RETURN);
    completion
}

/// Has the frame's stack end before the operands.
#[inline(always)]
fn settle_stack(frame: Frame, operands: Operands) {
    // SAFETY: a frame has room for a stack.
    let first: *const Slot = unsafe { frame.slot(0) };
    frame.set_slots_in_use((operands.0 as usize - first as usize) / size_of::<Slot>());
}

pub(super) extern "C" fn yield_value(operands: Operands, state: i64, thread: Thread) -> CompletionWord {
    let (value, frame) = (operands.take_object(0), thread.frame());
    let generator = Generator::owning(frame).expect("only a generator yields");
    settle_stack(frame, operands);
    frame.set_instruction(frame.instruction().offset(1));
    thread.unlink(frame);
    generator.detach(thread);
    generator.set_state(state);
    // Whoever has resumed it goes on as after a return.
    thread.frame().set_return_offset(c(Key::YIELD_RETURN_OFFSET) as u16);
    thread.set_generator_return_kind(Key::GENERATOR_YIELD);
    Completion::Returned(value).encode()
}

/// Moves the frame into a new generator.
pub(super) extern "C" fn return_generator(operands: Operands, _: usize, thread: Thread) -> CompletionWord {
    let frame = thread.frame();
    settle_stack(frame, operands);
    let Some(function) =
        frame.function().filter(|function| function.code() == frame.code() && !frame.has_frame_object())
    else {
        // The interpreter runs the instruction after all.
        // SAFETY: the frame is whole.
        return unsafe { crate::runtime::run_in_interpreter(frame, thread) };
    };
    let (code, spares) = (function.code(), &Runtime::get(thread.gil()).spares);
    // SAFETY: the code is a generator's, and the frame is started at once.
    let made = unsafe {
        let spare = (thread.origin_tracking_depth() == 0).then(|| spares.reuse_generator(function, code));
        spare.flatten().or_else(|| imports::_Py_MakeCoro(function))
    };
    let Some(generator) = made else {
        unwinding::unwind_frame(thread, Cause::Instruction);
        return Completion::Unwound.encode();
    };
    let moved = generator.start_frame(code, function);
    moved.set_instruction(frame.instruction().offset(1));
    moved.function_slot().set(frame.function_slot().get().strengthened());
    moved.set_slots_in_use(0);
    frame.slots()[..frame.slots_in_use()].iter().for_each(|slot| moved.push(slot.get().strengthened()));
    generator.set_state(c(Key::FRAME_CREATED));
    thread.unlink(frame);
    pop_emptied(frame, thread);
    Completion::Returned(generator.upcast()).encode()
}

/// Ends the frame that stood between the caller of a class and its `__init__`, and gives what that held.
#[inline(always)]
pub(super) fn pop_glue(frame: Frame, thread: Thread) -> OwnedRef {
    // SAFETY: it has the one slot.
    let held = OwnedRef::replace(unsafe { frame.slot(0) }, StackRef::null());
    thread.unlink(frame);
    pop_emptied(frame, thread);
    held
}
