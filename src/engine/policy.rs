//! The decisions: when to record, what to inline, when to compile again and when to give up.
//!
//! Every repeated decision backs off, and the number of versions of a region is capped, so no
//! program is compiled for ever.

use std::time::Duration;

use super::options::Options;
use super::shape::Shape;

/// The ways of running one instruction that are recorded before only the general one is left.
pub const MAX_SHAPES: usize = 5;
/// Visits of the recorder to an entry before it is compiled as it stands.
const MAX_VISITS: u32 = 12;
/// Visits in a row that must find nothing new for a recording to count as complete.
const QUIET_VISITS: u32 = 3;
/// Versions of one region, not counting those that follow an invalidation.
const MAX_VERSIONS: u32 = 24;
/// A shorter function gains less than entering compiled code costs.
const MIN_FUNCTION_STEPS: usize = 12;
/// A larger function with a loop is worth a region of its own, which all its callers share.
const MAX_INLINED_LOOP_SIZE: u32 = 48;

/// Where a region is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Function,
    Loop,
}

impl EntryKind {
    pub fn name(self) -> &'static str {
        if self == EntryKind::Loop { "loop" } else { "function" }
    }
}

/// Arrivals at an entry before it is recorded. Each setback (an invalidation, eviction or fault) doubles it.
pub fn entry_threshold(options: &Options, kind: EntryKind, setbacks: u32) -> u32 {
    let base = if kind == EntryKind::Loop { options.loop_threshold } else { options.call_threshold };
    u32::try_from(u64::from(base) << setbacks.min(u32::BITS)).unwrap_or(u32::MAX)
}

/// The recorder's visits to an entry. Compiling costs far more than a visit, so it pays to look a few times for
/// further paths first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exploration {
    visits: u32,
    quiet: u32,
}

impl Exploration {
    pub fn after_visit(self, found_something: bool) -> Exploration {
        Exploration { visits: self.visits + 1, quiet: if found_something { 0 } else { self.quiet + 1 } }
    }

    pub fn is_complete(self, options: &Options) -> bool {
        options.eager || self.visits >= MAX_VISITS || self.quiet >= QUIET_VISITS
    }

    /// Arrivals until the next visit. It varies, so that visits do not fall in step with a pattern in the data.
    pub fn gap(self, threshold: u32) -> u32 {
        threshold / 16 + 1 + self.visits
    }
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
    callee.recursion == 0 && !callee.leaves && callee.depth <= options.max_inline_depth && callee.instructions <= limit
}

/// Whether a trace can gain more than it costs to enter and leave.
pub fn worth_compiling(options: &Options, shape: &Shape, called_natively: bool) -> bool {
    let least = match shape.steps_to_return {
        _ if options.eager || shape.loops => 0,
        Some(_) if called_natively => 0,
        Some(_) => MIN_FUNCTION_STEPS,
        None => (COST_PER_EXIT / GAIN_PER_STEP) as usize,
    };
    shape.size() > least.max(1)
}

/// The time that samples must find a function running before an entry that was dropped gets another chance.
pub fn probation(drops: u32) -> Duration {
    Duration::from_millis(50) * 4_u32.saturating_pow(drops)
}

/// The time between samples. It stretches while they find nothing to do.
pub fn sample_period(options: &Options, uneventful_samples: u32) -> Duration {
    Duration::from_micros(options.sample_period.into()) * (1 + uneventful_samples / 64).min(8)
}

/// The count at which an exit that has been taken `count` times is next looked at.
pub fn next_look(options: &Options, count: u64) -> u64 {
    count + (count / 2).clamp(u64::from(options.exit_threshold).div_ceil(2), 1 << 16)
}

/// Whether to compile a region again, now that exits which the new version would lack have been taken `hits` times.
/// This is the ski rental problem: buy once the rent paid is in proportion to the price.
pub fn regrows(options: &Options, hits: u64, steps: usize, versions: u32) -> bool {
    let price = if options.eager { 1 << versions.min(32) } else { 2 * steps as u64 * u64::from(versions).pow(2) };
    can_grow(versions) && hits >= price
}

pub fn can_grow(versions: u32) -> bool {
    versions < MAX_VERSIONS
}

/// What a region has done since it was installed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ledger {
    pub runs: u64,
    /// Exits that a new version would have too.
    pub lasting_exits: u64,
    /// Instructions that are known to have run as compiled code, loops aside.
    pub steps: u64,
    /// The time that samples have found it spending in its loops.
    pub loop_microseconds: u64,
}

// Rough costs in nanoseconds, relative to the interpreter.
const GAIN_PER_STEP: u64 = 1;
const GAIN_PER_LOOP_MICROSECOND: u64 = 500;
const COST_PER_RUN: u64 = 4;
const COST_PER_EXIT: u64 = 40;
/// Fewer exits than this cost too little to judge by, and leave too few samples.
const MIN_EVIDENCE: u64 = 30_000;

impl Ledger {
    pub fn pays(&self) -> bool {
        let gain = self.steps * GAIN_PER_STEP + self.loop_microseconds * GAIN_PER_LOOP_MICROSECOND;
        self.lasting_exits < MIN_EVIDENCE || gain >= self.runs * COST_PER_RUN + self.lasting_exits * COST_PER_EXIT
    }

    /// Whether native callers should go through the interpreter, which keeps an exit from unwinding them too.
    pub fn upsets_callers(&self) -> bool {
        self.lasting_exits >= 64 && self.lasting_exits * 16 > self.runs
    }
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
    fn exploring_ends_even_if_every_visit_finds_something() {
        let visits = std::iter::successors(Some(Exploration::default()), |state| Some(state.after_visit(true)));
        assert_eq!(visits.take_while(|state| !state.is_complete(&Options::default())).count(), MAX_VISITS as usize);
    }

    #[test]
    fn small_callees_are_inlined_unless_something_speaks_against_it() {
        let options = Options::default();
        let small = Callee { instructions: 60, depth: 1, ..Callee::default() };
        assert!(inlines(&options, small, 0));
        assert!(!inlines(&options, small, options.max_trace_length as usize / 2));
        assert!(!inlines(&options, Callee { has_loop: true, ..small }, 0));
        assert!(!inlines(&options, Callee { leaves: true, ..small }, 0));
        assert!(!inlines(&options, Callee { recursion: 2, ..small }, 0));
        assert!(!inlines(&options, Callee { depth: options.max_inline_depth + 1, ..small }, 0));
    }

    #[test]
    fn growth_gets_dearer_and_stops() {
        let options = Options::default();
        assert!(regrows(&options, 1000, 100, 1));
        assert!(!regrows(&options, 1000, 100, 8));
        assert!(!regrows(&options, u64::MAX, 100, MAX_VERSIONS));
    }

    #[test]
    fn a_region_that_always_leaves_early_does_not_pay_unless_it_loops() {
        let brief = Ledger { runs: 100_000, lasting_exits: 100_000, steps: 500_000, loop_microseconds: 0 };
        assert!(!brief.pays());
        assert!(Ledger { loop_microseconds: 50_000, ..brief }.pays());
        assert!(Ledger { steps: 20_000_000, ..brief }.pays());
    }
}
