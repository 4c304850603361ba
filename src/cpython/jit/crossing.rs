//! Between the interpreter and a region, in both directions.
//!
//! A region that leaves gives its frames to the interpreter. If compiled code called it, that would
//! mean unwinding every native caller too. So a nested interpreter finishes the frames instead, and
//! the callers see an ordinary return.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Generation;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::runtime::{self, run_in_interpreter};
use crate::cpython::sys::{Ptr, c};
use crate::layout::Key;

/// The frame with which the interpreter last entered a region that is still running. Another thread can make this
/// wrong, which costs only time: either way of leaving suits either kind of caller.
static ENTERED_BY_INTERPRETER: AtomicUsize = AtomicUsize::new(0);

/// The word by which a region says that the interpreter goes on at `next`, or with an exception if that is null.
pub fn interpret(next: Ptr) -> usize {
    next.0 | 1
}

/// Runs a region for the interpreter, and says where that goes on.
#[inline]
pub fn run_region(machine_code: runtime::Entry, frame: Frame, thread: Thread) -> Ptr {
    let outer = ENTERED_BY_INTERPRETER.load(Relaxed);
    ENTERED_BY_INTERPRETER.store(frame.0.0, Relaxed);
    let word = machine_code(frame, thread);
    ENTERED_BY_INTERPRETER.store(outer, Relaxed);
    continuation(word, thread)
}

/// Where the thread's current frame goes on, once it has been given the result that an even word is.
#[inline]
fn continuation(word: usize, thread: Thread) -> Ptr {
    if word & 1 == 1 {
        return Ptr(word - 1);
    }
    let caller = thread.frame();
    let top: Ptr = caller.get(Key::_PyInterpreterFrame_stackpointer);
    top.write(StackRef::stolen(Obj(Ptr(word))));
    caller.set(Key::_PyInterpreterFrame_stackpointer, top.offset(8));
    caller.resume_point()
}

/// What a region returns after an exit that has left the frames from `root` up to go on at `next`.
#[inline]
pub fn leave(root: Frame, mut next: Ptr, thread: Thread, generation: &Generation) -> usize {
    if ENTERED_BY_INTERPRETER.load(Relaxed) == root.0.0 || !thread.has_stack_room() {
        return interpret(next);
    }
    loop {
        let frame = thread.frame();
        let is_plain = i64::from(frame.get::<u8>(Key::_PyInterpreterFrame_owner)) == c(Key::FRAME_OWNED_BY_THREAD);
        // An interpreter cannot start with an exception at an exact instruction, and a tracer, which would have
        // invalidated the region, needs to know which instruction ran last.
        if next.is_null() || !is_plain || !generation.is_valid() {
            return interpret(next);
        }
        frame.set(Key::_PyInterpreterFrame_instr_ptr, next);
        let word = run_in_interpreter(frame, thread);
        if frame == root {
            return word;
        }
        next = continuation(word, thread);
    }
}
