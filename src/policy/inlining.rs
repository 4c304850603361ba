//! How much the recorder puts into one trace.

use std::time::Duration;

use super::options::Options;
use super::tuning::Tuning;

/// The special forms of one instruction that are recorded before only the general one is left.
pub const MAX_SPECIAL_FORMS: usize = 5;
/// So many classes with a common base are taken for more than a site can have special forms for.
pub const LARGE_FAMILY: usize = 12;
/// The methods of such a family that one call is followed into.
pub const MAX_FAMILY_CALLEES: usize = 2;
/// A larger function with a loop is worth a region of its own, which all its callers share.
const MAX_INLINED_LOOP_SIZE: u32 = 48;
const MAX_RECURSIVE_SIZE: u32 = 64;
/// A function this small may be inlined twice as deep as others. The calls at the bottom of a chain tend to be the most
/// frequent, and a real one would also force the objects that the whole chain has kept virtual to be made.
const MAX_DEEP_SIZE: u32 = 48;

/// A lukewarm caller takes in only what costs little more than a call. Most of a large program is lukewarm, and a copy
/// of a longer callee there would take more time to compile, and more room in the cache, than it ever saves.
const MAX_LUKEWARM_SIZE: u32 = 32;
/// Until a process has recorded this many steps, it can afford to treat every caller as hot.
const SMALL_PROGRAM: u64 = 4000;

/// Whether so many arrivals in this time make a function worth any inlining.
pub fn is_hot(arrivals: u32, time: Duration, tuning: &Tuning) -> bool {
    /// Samples tell the time no better.
    const UNCERTAINTY: Duration = Duration::from_millis(4);
    u128::from(arrivals) >= (time + UNCERTAINTY).as_millis() * u128::from(tuning.hot_arrivals_per_millisecond)
}

/// What is known of the function that is being recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    pub steps: usize,
    /// One of its entry points has been found to be [hot](is_hot).
    pub is_hot: bool,
    /// The steps of all recordings so far.
    pub all_steps: u64,
}

/// What is known of a function at the moment it is called.
#[derive(Clone, Copy, Debug, Default)]
pub struct Callee {
    pub instructions: u32,
    pub has_loop: bool,
    /// Compiled code has been seen to leave in the middle of it, for a reason that recording cannot cure.
    pub leaves: bool,
    /// How many of the frames that it would be inlined into run the same code.
    pub recursion: u32,
    /// One if the caller is the region's own function.
    pub depth: u32,
}

pub fn inlines(options: &Options, callee: Callee, caller: Caller) -> bool {
    // Callers that have grown large take in only what is cheaper than a call.
    let crowding = (4 * caller.steps / options.max_trace_length as usize * 3).min(31);
    let limit = if callee.has_loop { MAX_INLINED_LOOP_SIZE } else { u32::MAX }.min(options.max_inline_size >> crowding);
    let limit = if caller.is_hot || caller.all_steps < SMALL_PROGRAM { limit } else { limit.min(MAX_LUKEWARM_SIZE) };
    // Each level of recursion that is inlined multiplies the code, and spares the leaves of the call tree a frame.
    let limit = match callee.recursion {
        0 => limit,
        1..=2 if !callee.has_loop => limit.min(MAX_RECURSIVE_SIZE / callee.recursion),
        _ => 0,
    };
    let is_small = callee.instructions <= MAX_DEEP_SIZE && !callee.has_loop && callee.recursion == 0;
    let deepest = options.max_inline_depth * if is_small { 2 } else { 1 };
    !callee.leaves && callee.depth <= deepest && callee.instructions <= limit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_callees_are_inlined_unless_something_speaks_against_it() {
        let (options, caller) = (Options::default(), Caller::default());
        let small = Callee { instructions: 60, depth: 1, ..Callee::default() };
        assert!(inlines(&options, small, caller));
        assert!(!inlines(&options, small, Caller { steps: options.max_trace_length as usize / 2, ..caller }));
        assert!(!inlines(&options, Callee { has_loop: true, ..small }, caller));
        assert!(!inlines(&options, Callee { leaves: true, ..small }, caller));
        assert!(!inlines(&options, Callee { recursion: 3, ..small }, caller));
        assert!(!inlines(&options, Callee { depth: options.max_inline_depth + 1, ..small }, caller));
    }

    #[test]
    fn only_a_small_callee_without_a_loop_is_inlined_past_the_usual_depth() {
        let (options, caller) = (Options::default(), Caller::default());
        let deep = Callee { instructions: MAX_DEEP_SIZE, depth: 2 * options.max_inline_depth, ..Callee::default() };
        assert!(inlines(&options, deep, caller));
        assert!(!inlines(&options, Callee { depth: deep.depth + 1, ..deep }, caller));
        assert!(!inlines(&options, Callee { instructions: MAX_DEEP_SIZE + 1, ..deep }, caller));
        assert!(!inlines(&options, Callee { has_loop: true, ..deep }, caller));
        assert!(!inlines(&Options { max_inline_depth: 0, ..options }, Callee { depth: 1, ..deep }, caller));
    }

    #[test]
    fn a_lukewarm_caller_in_a_large_program_inlines_only_what_is_tiny() {
        let (options, caller) = (Options::default(), Caller { all_steps: SMALL_PROGRAM, ..Caller::default() });
        let sized = |instructions| Callee { instructions, depth: 1, ..Callee::default() };
        assert!(inlines(&options, sized(20), caller) && !inlines(&options, sized(60), caller));
        assert!(inlines(&options, sized(60), Caller { is_hot: true, ..caller }));
        let is_hot = |arrivals, time| is_hot(arrivals, Duration::from_millis(time), &Tuning::default());
        assert!(is_hot(5000, 10) && !is_hot(5000, 100) && !is_hot(50, 0));
    }
}
