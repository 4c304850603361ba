//! Between the interpreter and a region, in both directions.
//!
//! A region that leaves gives its frames to the interpreter. If compiled code called it, that would
//! mean unwinding every native caller too. So a nested interpreter finishes the frames instead, and
//! the callers see an ordinary return.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Generation;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;
use crate::cpython::runtime::unwinding::{self, Cause};
use crate::cpython::runtime::{self, GONE, run_in_interpreter};
use crate::cpython::sys::{Ptr, c};
use crate::layout::Key;
use crate::uops::Known;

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
    if word == GONE { raise_from_callee(thread) } else { continuation(word, thread) }
}

/// The interpreter takes an exception only in a frame that runs bytecode, which a caller in C lacks. So it is given a
/// hidden frame to unwind, in place of the one that has ended.
#[cold]
fn raise_from_callee(thread: Thread) -> Ptr {
    let frame = runtime::push_frame(thread, Known::InitCleanup.into(), Known::None.into(), thread.frame());
    frame.set(Key::_PyInterpreterFrame_f_funcobj, StackRef::borrowed(Known::None.into()));
    frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot(0));
    Ptr::NULL
}

/// Where the thread's current frame goes on, once it has been given the result that an even word is.
#[inline]
fn continuation(word: usize, thread: Thread) -> Ptr {
    if word & 1 == 1 {
        return Ptr(word - 1);
    }
    let caller = thread.frame();
    caller.push(StackRef::stolen(Obj(Ptr(word))));
    caller.resume_point()
}

/// What a region returns after an exit that has left the frames from `root` up to go on at `next`.
#[inline]
pub fn leave(root: Frame, mut next: Ptr, thread: Thread, generation: &Generation) -> usize {
    if ENTERED_BY_INTERPRETER.load(Relaxed) == root.0.0 || !thread.has_stack_room() {
        return interpret(next);
    }
    let mut cause = Cause::Instruction;
    loop {
        let frame = thread.frame();
        // A tracer, which would have invalidated the region, needs to know which instruction ran last.
        if !generation.is_valid() {
            return interpret(next);
        }
        let generator = Generator::owning(frame);
        // An interpreter cannot start with an exception at an exact instruction.
        let word = next.non_null().or_else(|| unwinding::unwind_frame(thread, cause)).map_or(GONE, |next| {
            frame.set(Key::_PyInterpreterFrame_instr_ptr, next);
            run_in_interpreter(frame, thread)
        });
        if generator.is_some_and(Generator::can_resume) {
            // It has yielded, and its caller goes on as after a return.
            thread.frame().set(Key::_PyInterpreterFrame_return_offset, c(Key::YIELD_RETURN_OFFSET) as u16);
        }
        if frame == root {
            return word;
        }
        (next, cause) = (if word == GONE { Ptr::NULL } else { continuation(word, thread) }, Cause::Callee);
    }
}
