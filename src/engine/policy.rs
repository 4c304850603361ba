//! When to record, what to inline and when to try again. [`super::economy`] decides when to compile.
//!
//! Every repeated decision backs off, and the number of versions of a region is capped, so no
//! program is compiled for ever.

use std::time::Duration;

use super::options::Options;

/// The ways of running one instruction that are recorded before only the general one is left.
pub const MAX_SHAPES: usize = 5;
/// Versions of one region, not counting those that follow an invalidation.
const MAX_VERSIONS: u32 = 24;
/// A larger function with a loop is worth a region of its own, which all its callers share.
const MAX_INLINED_LOOP_SIZE: u32 = 48;

const MAX_RECURSIVE_SIZE: u32 = 64;

/// Where a region is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Function,
    Loop,
    /// Where a generator starts or continues.
    Resume,
}

impl EntryKind {
    pub fn name(self) -> &'static str {
        match self {
            EntryKind::Function => "function",
            EntryKind::Loop => "loop",
            EntryKind::Resume => "resume",
        }
    }
}

/// Arrivals at an entry before it is recorded. Each setback (an invalidation, eviction or fault) doubles it.
pub fn entry_threshold(options: &Options, kind: EntryKind, setbacks: u32) -> u32 {
    let base = if kind == EntryKind::Loop { options.loop_threshold } else { options.call_threshold };
    u32::try_from(u64::from(base) << setbacks.min(u32::BITS)).unwrap_or(u32::MAX)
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

pub fn inlines(options: &Options, callee: Callee, steps_so_far: usize) -> bool {
    // Callers that have grown large take in only what is cheaper than a call.
    let crowding = (4 * steps_so_far / options.max_trace_length as usize * 3).min(31);
    let limit = if callee.has_loop { MAX_INLINED_LOOP_SIZE } else { u32::MAX }.min(options.max_inline_size >> crowding);
    // Each level of recursion that is inlined multiplies the code, and spares the leaves of the call tree a frame.
    let limit = match callee.recursion {
        0 => limit,
        1..=2 if !callee.has_loop => limit.min(MAX_RECURSIVE_SIZE / callee.recursion),
        _ => 0,
    };
    !callee.leaves && callee.depth <= options.max_inline_depth && callee.instructions <= limit
}

/// The time that samples must find a function running before an entry that was dropped gets another chance.
pub fn probation(drops: u32) -> Duration {
    Duration::from_millis(50) * 4_u32.saturating_pow(drops)
}

/// The time between samples, once the program has run for `age`. Each costs tens of microseconds in a virtual machine,
/// and matters less the longer the program has run.
pub fn sample_period(options: &Options, age: Duration) -> Duration {
    let shortest = Duration::from_micros(options.sample_period.into());
    (age / 16).clamp(shortest, shortest * 4).max((age / 192).min(shortest * 10))
}

/// The recorder's patience just before a trace of this size is compiled. A path that it misses then costs a second
/// compilation, which is hundreds of times dearer than following a step.
pub fn final_patience(options: &Options, steps: usize) -> u32 {
    options.patience.max(12 * steps as u32)
}

/// The count at which an exit that has been taken `count` times is next looked at.
pub fn next_look(options: &Options, count: u64) -> u64 {
    count + (count / 2).clamp(u64::from(options.exit_threshold).div_ceil(2), 1 << 16)
}

/// Eager mode keeps no accounts: it compiles a region again after a number of exits that doubles with each version.
pub fn regrows_eagerly(exits: u64, versions: u32) -> bool {
    exits >> versions.min(MAX_VERSIONS) != 0
}

pub fn can_grow(versions: u32) -> bool {
    versions < MAX_VERSIONS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setbacks_double_the_threshold_without_overflowing() {
        let options = Options::default();
        assert_eq!(entry_threshold(&options, EntryKind::Loop, 3), 8 * options.loop_threshold);
        assert_eq!(entry_threshold(&options, EntryKind::Loop, 1000), u32::MAX);
    }

    #[test]
    fn small_callees_are_inlined_unless_something_speaks_against_it() {
        let options = Options::default();
        let small = Callee { instructions: 60, depth: 1, ..Callee::default() };
        assert!(inlines(&options, small, 0));
        assert!(!inlines(&options, small, options.max_trace_length as usize / 2));
        assert!(!inlines(&options, Callee { has_loop: true, ..small }, 0));
        assert!(!inlines(&options, Callee { leaves: true, ..small }, 0));
        assert!(!inlines(&options, Callee { recursion: 3, ..small }, 0));
        assert!(!inlines(&options, Callee { depth: options.max_inline_depth + 1, ..small }, 0));
    }
}
