//! Resuming a generator that compiled code does not see through.
//!
//! A generator in `yield from` or `await` only passes values on. So a chain of them is linked and unlinked here, frame
//! by frame, and only its end is run.

use super::{Completion, CompletionWord, RegionFn, Runtime, has_stack_room, run_in_interpreter};
use crate::cpython::monitoring::{has_unannounced_tool, may_be_monitored};
use crate::cpython::{Code, Frame, Generator, HandledException, Obj, StackRef, Thread, c};
use crate::layout::Key;
use crate::uops::Known;

/// [`crate::compiler::codegen::Routine::Resume`]. The generator can be resumed.
pub(super) unsafe extern "C" fn resume(thread: Thread, generator: Generator, sent: StackRef) -> CompletionWord {
    if generator.is_in(Key::FRAME_SUSPENDED_YIELD_FROM) {
        return resume_chain(thread, generator, sent);
    }
    let handled = generator.stack_on(thread.frame(), thread.handled());
    set_top(thread, generator.frame(), handled, thread.recursion_remaining() - 1);
    // As a tail call it leaves no return address, of which the processor predicts only a few dozen.
    run(generator, sent, thread)
}

/// The same for a caller in C, if the generator has a region to go on in and nothing needs the interpreter's attention.
#[inline(always)]
pub fn resume_natively(
    thread: Thread,
    generator: Generator,
    sent: Obj,
    has_new_tool: impl FnOnce() -> bool,
) -> Option<Completion> {
    let frame = generator.can_resume().then(|| generator.frame())?;
    let is_none = sent.is(Known::None);
    region_of(frame, is_none).filter(|_| is_none || !generator.is_in(Key::FRAME_CREATED))?;
    let is_calm = thread.eval_breaker() == frame.code().instrumentation_version() && thread.recursion_remaining() > 1;
    // SAFETY: it can be resumed.
    (is_calm && has_stack_room(thread) && !has_new_tool())
        .then(|| unsafe { resume(thread, generator, StackRef::strong(Some(sent))) }.decode())
}

#[inline(never)]
fn resume_chain(thread: Thread, outermost: Generator, sent: StackRef) -> CompletionWord {
    // From a `SEND` to its `YIELD_VALUE`. The generator is suspended just after that.
    let to_yield = c(Key::YIELD_RETURN_OFFSET);
    let advance = |frame: Frame, units: i64| frame.set_instruction(frame.instruction().offset(units));
    let (mut generator, mut caller) = (outermost, thread.frame());
    let (mut handled, mut remaining) = (thread.handled(), thread.recursion_remaining());
    let mut unmonitored = Unmonitored::default();
    loop {
        let frame = generator.frame();
        handled = generator.stack_on(caller, handled);
        remaining -= 1;
        let Some(delegate) = delegate_of(generator).filter(|_| remaining > 1 && unmonitored.includes(frame)) else {
            break;
        };
        generator.set_state(c(Key::FRAME_EXECUTING));
        advance(frame, -to_yield - 1);
        frame.set_return_offset(to_yield as u16 + u16::from(frame.code_unit().oparg));
        (generator, caller) = (delegate, frame);
    }
    set_top(thread, generator.frame(), handled, remaining);
    let mut word = run(generator, sent, thread);

    while generator != outermost {
        let result = match word.decode() {
            Completion::Returned(result) => result,
            // The links that remain are left to the interpreter.
            Completion::Unwound => return Completion::Resume(None).encode(),
            resume => return resume.encode(),
        };
        let mut frame = thread.frame();
        let mut next = frame.resume_point();
        let has_returned = generator.is_in(Key::FRAME_CLEARED);
        if has_returned && result.is(Known::None) && generator.is_a(Known::Generator) && !may_be_monitored(frame.code())
        {
            // No region starts after a `SEND`. But sending again to a generator that has finished gives `None` too.
            generator = link_of(frame);
            advance(frame, to_yield + 1);
            word = run(generator, StackRef::stolen(result), thread);
            continue;
        }
        if !has_returned {
            (handled, remaining) = (thread.handled(), thread.recursion_remaining());
            let (mut unmonitored, suspended) = (Unmonitored::default(), c(Key::FRAME_SUSPENDED_YIELD_FROM));
            while generator != outermost && unmonitored.includes(frame) {
                generator = link_of(frame);
                advance(frame, to_yield + 1);
                generator.set_state(suspended);
                (frame, handled) = generator.unstack();
                remaining += 1;
            }
            set_top(thread, frame, handled, remaining);
            if generator == outermost {
                return Completion::Returned(result).encode();
            }
            next = frame.instruction().offset(to_yield);
        }
        generator = link_of(frame);
        frame.set_instruction(next);
        generator.receive(StackRef::stolen(result));
        // SAFETY: the frame is current, and has been given its value.
        word = unsafe { run_in_interpreter(frame, thread) };
    }
    word
}

#[inline(always)]
fn link_of(frame: Frame) -> Generator {
    Generator::owning(frame).expect("a chain holds only generators")
}

/// Runs the current frame, a generator's, from the point at which it was suspended.
#[inline(always)]
fn run(generator: Generator, sent: StackRef, thread: Thread) -> CompletionWord {
    generator.receive(sent);
    let frame = generator.frame();
    // SAFETY: the frame is current, and is ready for the region if there is one.
    unsafe { enter_region(frame, sent).unwrap_or(run_in_interpreter)(frame, thread) }
}

/// The region that continues a generator's frame, which is then made ready for it.
#[inline(always)]
fn enter_region(frame: Frame, sent: StackRef) -> Option<RegionFn> {
    region_of(frame, sent == StackRef::borrowed(Some(frame.gil().none())))
        .inspect(|_| frame.set_slots_in_use(frame.code().local_count()))
}

#[inline(always)]
fn region_of(frame: Frame, is_sent_none: bool) -> Option<RegionFn> {
    // A new generator first discards the `None` that it is sent.
    let is_new = frame.code_unit().is(Key::op_POP_TOP) && is_sent_none;
    let region = Runtime::get(frame.gil()).regions.after(frame.instruction().offset(is_new.into()));
    region.filter(|_| !has_unannounced_tool(frame.gil()))
}

#[inline(always)]
fn set_top(thread: Thread, frame: Frame, handled: HandledException, recursion_remaining: i32) {
    thread.set_frame(frame);
    thread.set_handled(handled);
    thread.set_recursion_remaining(recursion_remaining);
}

/// The generator that this one would pass a sent value to, if it can be resumed without further ado.
#[inline(always)]
fn delegate_of(generator: Generator) -> Option<Generator> {
    generator.delegate().filter(|&delegate| delegate.can_resume() && delegate != generator)
}

/// The code that no tool was last found to watch. The links of a recursive chain all have the same.
#[derive(Default)]
struct Unmonitored(Option<Code>);

impl Unmonitored {
    #[inline(always)]
    fn includes(&mut self, frame: Frame) -> bool {
        let code = frame.code();
        self.0.replace(code) == Some(code) || !may_be_monitored(code)
    }
}
