//! Whether the recorder follows a call, or a generator that is resumed.

use super::steps::Recorder;
use crate::cpython::bytecode::Decoded;
use crate::cpython::{Frame, Generator, StackRef, c};
use crate::layout::Key;
use crate::policy::inlining::Callee;
use crate::uops::Known;

impl Recorder<'_> {
    /// At the `RESUME` of a callee: whether to run it as a call rather than inline it.
    pub(super) fn runs_as_call(&self, decoded: &Decoded) -> bool {
        let frame = self.thread.frame();
        let is_callee = self.depth > 0 && decoded.starts_function() && !frame.is_generator();
        is_callee && !self.inlines(frame, self.guide.facts(frame.code()).as_callee(), self.depth as usize)
    }

    /// At an instruction that resumes a generator: whether to follow it in.
    pub(super) fn inlines_generator(&self, decoded: &Decoded) -> bool {
        let depth = c(Key::LOOP_POSITIONS) as usize
            + match () {
                () if decoded.is(Key::op_FOR_ITER) => 0,
                () if decoded.is(Key::op_SEND) => 1,
                () => return false,
            };
        let receiver =
            self.thread.frame().peek(depth).and_then(StackRef::object).and_then(|it| it.downcast::<Generator>());
        let Some(generator) = receiver.filter(|generator| generator.can_resume()) else { return false };
        let code = generator.frame().code();
        // Each level of a recursive generator yields, so it cannot be virtual, and the chain is resumed at once.
        let is_running = || self.frames().iter().any(|frame| frame.code() == code);
        let is_new_coroutine = generator.is_a(Known::Coroutine) && generator.is_in(Key::FRAME_CREATED);
        let is_chain =
            generator.delegate().is_some_and(|it| it.frame().code() == code) || !is_new_coroutine && is_running();
        // A relay gains nothing from being compiled for its own sake: the interpreter resumes it as cheaply.
        if is_chain && decoded.is(Key::op_FOR_ITER) {
            return false;
        }
        // Its loops are its caller's, and only a part of it runs each time.
        let whole = self.guide.facts(code).as_callee();
        let callee =
            Callee { has_loop: false, instructions: whole.instructions / 2, leaves: whole.leaves || is_chain, ..whole };
        self.inlines(generator.frame(), callee, self.depth as usize + 1)
    }

    /// Whether to inline a frame into the first `callers` frames.
    fn inlines(&self, frame: Frame, callee: Callee, callers: usize) -> bool {
        let (code, frames) = (frame.code(), &self.frames()[..callers]);
        let callee = Callee {
            recursion: frames.iter().filter(|frame| frame.code() == code).count() as u32,
            depth: frames.iter().filter(|frame| !frame.code().is_hidden()).count() as u32,
            ..callee
        };
        let steps = self.live.recording().step_count();
        !self.guide.is_excluded(frame) && self.guide.inlines(self.frames()[0].code(), code, callee, steps)
    }
}

/// For a frame that a generator has just yielded to: how many generators only passed the value on.
pub(super) fn chain_length(frame: Frame) -> usize {
    const LONGEST: usize = 64;
    let outermost = frame.peek(1 + c(Key::LOOP_POSITIONS) as usize).and_then(StackRef::object).and_then(Generator::of);
    std::iter::successors(outermost.and_then(Generator::delegate), |it| it.delegate()).take(LONGEST).count()
}

/// Identifies where the generators that only this frame's stack refers to are suspended. Steps that differ in this
/// are kept apart, which lets such a generator stay virtual from one yield to the next.
pub(super) fn suspensions(frame: Frame) -> u64 {
    const MOST_NESTED: u32 = 3;
    fn mix(hash: u64, frame: Frame, depth: u32) -> u64 {
        let generators = frame.stack().iter().filter_map(|slot| Generator::of(slot.get().object()?));
        let frames = generators.filter(|it| it.refcount() == 1 && it.can_resume()).map(Generator::frame);
        frames.filter(|inner| inner.code() != frame.code()).fold(hash, |hash, inner| {
            let hash = (hash ^ inner.instruction().address() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            if depth < MOST_NESTED { mix(hash, inner, depth + 1) } else { hash }
        })
    }
    mix(0, frame, 1)
}
