//! Resuming a generator that compiled code does not see through.
//!
//! A generator in `yield from` or `await` only passes values on. So a chain of them is linked and
//! unlinked here, frame by frame, and only its end is run.

use std::sync::OnceLock;

use super::calls::{Entry, GONE, RAISED, run_in_interpreter};
use super::frames;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c};
use crate::layout::Key;
use crate::uops::Known;

static RESUME_FINDER: OnceLock<fn(Frame) -> Option<Entry>> = OnceLock::new();

/// `finder` is given a generator's frame with the sent value on its stack. If a region starts where the frame
/// continues, it makes the frame ready to enter that region.
pub fn set_resume_finder(finder: fn(Frame) -> Option<Entry>) {
    RESUME_FINDER.get_or_init(|| finder);
}

/// [`crate::compiler::codegen::Routine::Resume`]
pub(super) extern "C" fn resume(thread: Thread, generator: Obj, sent: StackRef) -> usize {
    let generator = Generator(generator);
    if generator.state() == c(Key::FRAME_SUSPENDED_YIELD_FROM) {
        return resume_chain(thread, generator, sent);
    }
    let exceptions = generator.stack_on(thread.frame(), thread.get(Key::PyThreadState_exc_info));
    set_top(thread, generator.frame(), exceptions, frames::recursion_remaining(thread) - 1);
    // As a tail call it leaves no return address, of which the processor predicts only a few dozen.
    run(generator, sent, thread)
}

#[inline(never)]
fn resume_chain(thread: Thread, outermost: Generator, sent: StackRef) -> usize {
    // From a `SEND` to its `YIELD_VALUE`, in bytes. The generator is suspended just after that.
    let to_yield = 2 * c(Key::YIELD_RETURN_OFFSET);
    let (mut generator, mut caller) = (outermost, thread.frame());
    let mut exceptions: Ptr = thread.get(Key::PyThreadState_exc_info);
    let mut remaining = frames::recursion_remaining(thread);
    loop {
        let frame = generator.frame();
        exceptions = generator.stack_on(caller, exceptions);
        remaining -= 1;
        let Some(delegate) = delegate_of(generator).filter(|_| remaining > 1) else { break };
        generator.set_state(c(Key::FRAME_EXECUTING));
        let send = position(frame).offset(-to_yield - 2);
        frame.set(Key::_PyInterpreterFrame_instr_ptr, send);
        let distance = c(Key::YIELD_RETURN_OFFSET) as u16 + u16::from(send.offset(1).read::<u8>());
        frame.set(Key::_PyInterpreterFrame_return_offset, distance);
        (generator, caller) = (delegate, frame);
    }
    set_top(thread, generator.frame(), exceptions, remaining);
    let mut word = run(generator, sent, thread);

    while generator.0 != outermost.0 && word & RAISED == 0 {
        let mut frame = thread.frame();
        let (mut next, result) = (frame.resume_point(), StackRef::stolen(Obj(Ptr(word))));
        let has_returned = generator.state() == c(Key::FRAME_CLEARED);
        if has_returned && result.object().is(Known::None) && generator.0.is_a(Known::Generator) && !is_monitored(frame)
        {
            // No region starts after a `SEND`. But sending again to a generator that has finished gives `None` too.
            generator = Generator::around(frame);
            frame.set(Key::_PyInterpreterFrame_instr_ptr, position(frame).offset(to_yield + 2));
            word = run(generator, result, thread);
            continue;
        }
        if !has_returned {
            let mut remaining = frames::recursion_remaining(thread);
            while generator.0 != outermost.0 && !is_monitored(frame) {
                generator = Generator::around(frame);
                frame.set(Key::_PyInterpreterFrame_instr_ptr, position(frame).offset(to_yield + 2));
                generator.set_state(c(Key::FRAME_SUSPENDED_YIELD_FROM));
                (frame, exceptions) = generator.unstack();
                remaining += 1;
                set_top(thread, frame, exceptions, remaining);
            }
            if generator.0 == outermost.0 {
                break;
            }
            next = position(frame).offset(to_yield);
        }
        generator = Generator::around(frame);
        frame.set(Key::_PyInterpreterFrame_instr_ptr, next);
        generator.receive(result);
        word = run_in_interpreter(frame, thread);
    }
    // The links that remain are left to the interpreter.
    if word == GONE && generator.0 != outermost.0 { RAISED } else { word }
}

/// Runs the current frame, a generator's, from the point at which it was suspended.
#[inline(always)]
fn run(generator: Generator, sent: StackRef, thread: Thread) -> usize {
    generator.receive(sent);
    let entry = RESUME_FINDER.get().and_then(|finder| finder(generator.frame()));
    entry.unwrap_or(run_in_interpreter)(generator.frame(), thread)
}

#[inline]
fn set_top(thread: Thread, frame: Frame, exceptions: Ptr, recursion_remaining: i32) {
    thread.set(Key::PyThreadState_current_frame, frame);
    thread.set(Key::PyThreadState_exc_info, exceptions);
    thread.set(Key::PyThreadState_py_recursion_remaining, recursion_remaining);
}

#[inline]
fn position(frame: Frame) -> Ptr {
    frame.get(Key::_PyInterpreterFrame_instr_ptr)
}

/// Whether a tool may want to see the frame's instructions run.
#[inline]
fn is_monitored(frame: Frame) -> bool {
    !frame.code().get::<Ptr>(Key::PyCodeObject__co_monitoring).is_null()
}

/// The generator that this one would pass a sent value to, if it can be resumed without further ado.
#[inline]
fn delegate_of(generator: Generator) -> Option<Generator> {
    let delegate = generator.delegate().filter(|_| !is_monitored(generator.frame()))?;
    (delegate.can_resume() && delegate.0 != generator.0).then_some(delegate)
}
