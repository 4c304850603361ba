//! Between the interpreter and a region, in both directions.
//!
//! A region that leaves gives its frames to the interpreter. If compiled code called it, that would
//! mean unwinding every native caller too. So a nested interpreter finishes the frames instead, and
//! the callers see an ordinary return.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Generation, entry};
use crate::cpython::bytecode;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;
use crate::cpython::runtime::unwinding::{self, Cause};
use crate::cpython::runtime::{self, GONE, run_in_interpreter};
use crate::cpython::shim::interpreter::{self, Stop};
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

/// Runs a region for an interpreter, which takes over whatever frames the region leaves.
#[inline]
pub fn run_region(machine_code: runtime::Entry, frame: Frame, thread: Thread) -> usize {
    let outer = ENTERED_BY_INTERPRETER.load(Relaxed);
    ENTERED_BY_INTERPRETER.store(frame.0.0, Relaxed);
    let word = machine_code(frame, thread);
    ENTERED_BY_INTERPRETER.store(outer, Relaxed);
    word
}

/// Where CPython goes on, once a region or the recorder has started in `root` and ended with this word.
#[inline]
pub fn hand_back(mut word: usize, root: Frame, thread: Thread) -> Ptr {
    if word & 1 == 1 && word != GONE && thread.frame() != root {
        word = finish_hidden_frames(root, Ptr(word - 1), thread);
    }
    if word == GONE { raise_from_callee(thread) } else { continuation(word, thread) }
}

/// CPython cannot return to a hidden frame, so those above `root` are finished here with their callees. If that cannot
/// be, they are revealed.
#[inline(never)]
fn finish_hidden_frames(root: Frame, next: Ptr, thread: Thread) -> usize {
    let hidden = || {
        let frames = std::iter::successors(Some(thread.frame()), |frame| Some(frame.previous()));
        frames.take_while(|&frame| frame != root).filter(|frame| frame.is_hidden())
    };
    let Some(lowest) = hidden().last() else { return interpret(next) };
    let may_nest = |frame: Frame| thread.has_stack_room() && !bytecode::is_monitored(thread, frame.code());
    let word = finish_frames(lowest, next, thread, |frame| frame.is_hidden() || may_nest(frame));
    if word & 1 == 1 && word != GONE {
        hidden().for_each(Frame::reveal);
    }
    word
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
pub fn leave(root: Frame, next: Ptr, thread: Thread, generation: &Generation) -> usize {
    if ENTERED_BY_INTERPRETER.load(Relaxed) == root.0.0 || !thread.has_stack_room() {
        return interpret(next);
    }
    // A tracer, which would have invalidated the region, needs to know which instruction ran last.
    finish_frames(root, next, thread, |_| generation.is_valid())
}

/// Runs each frame from the top down to `last` to its end, for as long as `may_run` allows.
fn finish_frames(last: Frame, mut next: Ptr, thread: Thread, may_run: impl Fn(Frame) -> bool) -> usize {
    let mut cause = Cause::Instruction;
    loop {
        let frame = thread.frame();
        if !may_run(frame) {
            return interpret(next);
        }
        let generator = Generator::owning(frame);
        // An interpreter cannot start with an exception at an exact instruction.
        let word = next.non_null().or_else(|| unwinding::unwind_frame(thread, cause)).map_or(GONE, |next| {
            frame.set(Key::_PyInterpreterFrame_instr_ptr, next);
            if frame.is_hidden() { run_hidden(frame, thread) } else { run_in_interpreter(frame, thread) }
        });
        if word & 1 == 1 && word != GONE {
            (next, cause) = (Ptr(word - 1), Cause::Instruction);
            continue;
        }
        if generator.is_some_and(Generator::can_resume) {
            // It has yielded, and its caller goes on as after a return.
            thread.frame().set(Key::_PyInterpreterFrame_return_offset, c(Key::YIELD_RETURN_OFFSET) as u16);
        }
        if frame == last {
            return word;
        }
        (next, cause) = (if word == GONE { Ptr::NULL } else { continuation(word, thread) }, Cause::Callee);
    }
}

/// Runs a hidden frame until it ends or raises, or its loop's region leaves.
fn run_hidden(frame: Frame, thread: Thread) -> usize {
    match interpreter::run(frame, thread) {
        Stop::Returned(result) => result.0.0,
        Stop::Raised => interpret(Ptr::NULL),
        Stop::Site(site) => entry::reach(site, frame, frame.get(Key::_PyInterpreterFrame_stackpointer), thread),
    }
}
