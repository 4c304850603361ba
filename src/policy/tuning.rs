//! The numbers that the policy and the driver go by.
//!
//! Eager mode is only another set of them, so that tests run the code that users do.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::options::{Generator, Options};
use crate::compiler::codegen::Target;

/// How code comes to have entry points attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discovery {
    /// When a sample finds it running.
    Sampling,
    /// As soon as it exists.
    Everything,
    /// A host that embeds us installs them.
    Host,
}

#[derive(Clone, Debug)]
pub struct Tuning {
    pub discovery: Discovery,
    pub generator: Generator,
    /// Whether the code generators take turns with a region's versions, so that a test reaches both.
    pub alternates_generators: bool,
    pub compiles_in_background: bool,
    pub aborts_on_fault: bool,
    /// Whether the recorder's time has to be earned. See [`super::budget::RecordingBudget`].
    pub records_on_budget: bool,
    /// See [`super::bursts`].
    pub counts_in_bursts: bool,
    /// See [`super::trial`].
    pub holds_trials: bool,
    /// See [`super::pacing`].
    pub paces_collector: bool,
    /// From how many old objects on we search for garbage in CPython's place. A smaller heap stays in the cache.
    pub least_objects_searched: Option<u64>,
    /// By how much [`Tuning::caution`] can fall.
    pub boldness: u32,
    /// How often [`super::backoff`] may double the thresholds.
    pub most_doublings: u32,
    /// What the countdown of an entry point may be set to while it is visited or queued.
    pub recount: RangeInclusive<u32>,
    pub loop_threshold: u32,
    pub call_threshold: u32,
    pub exit_threshold: u32,
    pub patience: u32,
    /// The recorder's patience just before a trace is compiled, for each of its steps. A path that it misses then
    /// costs a second compilation, which is hundreds of times dearer than following a step.
    pub final_patience_per_step: u32,
    /// The share of its cost that compiling must have been able to save.
    pub payback: f64,
    /// Visits in a row that must find nothing new for a recording to count as complete.
    pub quiet_visits: u32,
    /// An entry point that is reached less often would save little even in a program that runs for ever. Its code would
    /// never be in the cache, and memory would not settle.
    pub least_arrivals_per_second: u32,
    /// One that is reached less often is lukewarm. See [`super::inlining`].
    pub hot_arrivals_per_millisecond: u32,
    /// Fewer exits than this are not held against a region. They cost too little to judge by.
    pub exit_evidence: u64,
    /// A region is compiled again only after one exit for every so many of its steps, ...
    pub steps_per_exit: usize,
    /// ... which doubles with each of this many versions.
    pub exit_doublings: u32,
}

impl Tuning {
    pub fn new(options: &Options, has_host: bool) -> Tuning {
        let usual = Tuning {
            discovery: Discovery::Sampling,
            generator: if Target::HOST == Target::X86_64 { options.generator } else { Generator::Cranelift },
            alternates_generators: false,
            compiles_in_background: true,
            aborts_on_fault: false,
            records_on_budget: options.payback > 0,
            counts_in_bursts: true,
            holds_trials: true,
            paces_collector: options.pace_gc && !has_host,
            least_objects_searched: (options.pace_gc && !has_host).then_some(20_000),
            boldness: if has_host { 1 } else { 16 },
            most_doublings: 4,
            recount: 1024..=1024,
            loop_threshold: options.loop_threshold,
            call_threshold: options.call_threshold,
            exit_threshold: options.exit_threshold,
            patience: options.patience,
            final_patience_per_step: 12,
            payback: f64::from(options.payback) / 100.0,
            quiet_visits: 3,
            least_arrivals_per_second: 4000,
            hot_arrivals_per_millisecond: if has_host { 0 } else { 150 },
            exit_evidence: 30_000,
            steps_per_exit: usize::MAX,
            exit_doublings: 0,
        };
        let tuning = if options.eager { usual.without_clocks() } else { usual };
        let hosted =
            || Tuning { discovery: Discovery::Host, counts_in_bursts: false, holds_trials: false, ..tuning.clone() };
        if has_host { hosted() } else { tuning }
    }

    /// Compiles whatever is reached, at once, and decides nothing by time. A run can then be repeated exactly.
    fn without_clocks(self) -> Tuning {
        Tuning {
            discovery: Discovery::Everything,
            alternates_generators: true,
            compiles_in_background: false,
            aborts_on_fault: true,
            records_on_budget: false,
            counts_in_bursts: false,
            holds_trials: false,
            paces_collector: false,
            least_objects_searched: self.least_objects_searched.and(Some(0)),
            boldness: 1,
            most_doublings: 0,
            recount: 0..=u32::MAX,
            final_patience_per_step: 0,
            payback: 0.0,
            quiet_visits: 0,
            least_arrivals_per_second: 0,
            hot_arrivals_per_millisecond: 0,
            exit_evidence: u64::MAX,
            steps_per_exit: 256,
            exit_doublings: u64::BITS - 1,
            ..self
        }
    }

    /// A factor on the thresholds, the prices and the least rate of arrivals, which falls as the program ages.
    ///
    /// A program that has run for long is likely to go on as it does. And most of a large one gains only when nearly all
    /// of its warm code is compiled, because crossing between compiled code and the interpreter is dear.
    pub fn caution(&self, age: Duration) -> f64 {
        const YOUTH: Duration = Duration::from_millis(1500);
        YOUTH.div_duration_f64(age).clamp(1.0 / f64::from(self.boldness), 1.0)
    }

    /// The countdown that follows one of this many arrivals, until the policy sets another.
    pub fn recount(&self, arrivals: u32) -> u32 {
        arrivals.clamp(*self.recount.start(), *self.recount.end())
    }

    /// The count at which an exit that has been taken `count` times is next looked at.
    pub fn next_look(&self, count: u64) -> u64 {
        count + (count / 2).max(u64::from(self.exit_threshold).div_ceil(2)).min(1 << 16)
    }
}

impl Default for Tuning {
    fn default() -> Tuning {
        Tuning::new(&Options::default(), false)
    }
}
