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

/// A region that was measured to lose counts as having been dropped this many times more.
pub const DROPS_FOR_LOSING: u32 = 2;

/// The time between samples, once the program has run for `age`. Each costs tens of microseconds in a virtual machine,
/// and matters less the longer the program has run.
pub fn sample_period(options: &Options, age: Duration) -> Duration {
    let shortest = Duration::from_micros(options.sample_period.into());
    (age / 16).clamp(shortest, shortest * 4).max((age / 192).min(shortest * 10))
}

/// After a region is installed, this many samples are taken as at the program's start.
pub const HURRIED_SAMPLES: u32 = 12;

/// How long to wait for the next sample, if the program used `cpu` during the `last` wait. Samples are meant to be
/// `period` of running time apart, or a mostly idle server would pay for one with every request.
pub fn next_wait(period: Duration, last: Duration, cpu: Duration) -> Duration {
    // The kernel adds up another thread's time only at its own ticks.
    const SHORTEST_MEASURABLE: Duration = Duration::from_millis(4);
    const LONGEST: Duration = Duration::from_millis(100);
    let factor = if period < SHORTEST_MEASURABLE { 0.0 } else { period.div_duration_f64(cpu).min(2.0) };
    last.mul_f64(factor).min(LONGEST).max(period)
}

/// Whether an entry that was reached `arrivals` times in this much running time is too rare to bother with. Even in a
/// program that runs for ever it would save little, its code would never be in the cache, and memory would not settle.
pub fn is_rare(arrivals: u64, running: Duration) -> bool {
    const ARRIVALS_PER_MILLISECOND: u128 = 4;
    running > Duration::from_millis(500) && u128::from(arrivals) < running.as_millis() * ARRIVALS_PER_MILLISECOND
}

/// The recorder's patience just before a trace of this size is compiled. A path that it misses then costs a second
/// compilation, which is hundreds of times dearer than following a step.
pub fn final_patience(options: &Options, steps: usize) -> u32 {
    options.patience.max(12 * steps.min(500) as u32)
}

/// The count at which an exit that has been taken `count` times is next looked at.
pub fn next_look(options: &Options, count: u64) -> u64 {
    count + (count / 2).clamp(u64::from(options.exit_threshold).div_ceil(2), 1 << 16)
}

/// Eager mode keeps no accounts: it compiles a region again after a number of exits that doubles with each version,
/// and grows with the region's steps.
pub fn regrows_eagerly(exits: u64, versions: u32, steps: usize) -> bool {
    exits >> versions.min(MAX_VERSIONS) > steps as u64 / 256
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
    fn samples_follow_running_time() {
        let period = Duration::from_millis(5);
        let settle = |load: f64| (0..20).fold(period, |wait, _| next_wait(period, wait, wait.mul_f64(load)));
        assert_eq!([1.0, 0.125, 0.0].map(|load| settle(load).as_secs_f64() * 1e3).map(f64::round), [5.0, 40.0, 100.0]);
    }

    #[test]
    fn only_a_slow_trickle_is_rare() {
        assert!(is_rare(12_000, Duration::from_secs(10)));
        assert!(!is_rare(12_000, Duration::from_secs(2)) && !is_rare(1, Duration::from_millis(500)));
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
