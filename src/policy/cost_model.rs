//! When compiling pays.
//!
//! Compiling an instruction costs about what running it ten thousand times saves, so a count of
//! calls or rounds is a poor guide. Instead the recorder's visits double as a profiler: each tells
//! what compiled code would have saved on one run, and stands for all the runs since the last. A
//! region is compiled, or compiled again, once the savings forgone reach a share of its price. That
//! is the answer to the ski rental problem, and it bounds the loss on code that then goes cold.
//!
//! Amounts are nanoseconds on a typical machine. Only their ratios matter.

use std::fmt;
use std::time::Duration;

use super::tuning::Tuning;
use crate::uops::Opcode;

/// For each region and for each of its steps.
const SINGLE_PASS_PRICE: [f64; 2] = [250_000.0, 20_000.0];
const CRANELIFT_PRICE: [f64; 2] = [500_000.0, 40_000.0];

/// What the interpreter spends on decoding and on the stack.
const PLAIN_STEP: f64 = 1.25;
/// An object that compiled code will probably not make.
const ALLOCATION: f64 = 6.0;
/// Indexing an array or adding two of its items, in NumPy.
const LIBRARY_CALL: f64 = 30.0;
const INLINED_CALL: f64 = 20.0;
/// Compiled code has to bring the frames up to date, and check its assumptions afterwards.
const FOREIGN_STEP: f64 = -3.0;
/// A callee that is not inlined gets its frame after all.
const REAL_CALL: f64 = -INLINED_CALL + 4.0;
/// A region takes over a generator's stack when it is entered, and has to write the frame back.
const OUTERMOST_YIELD: f64 = -10.0;
/// A generator in the middle of a chain of `yield from`, which is linked but not run.
pub const SKIPPED_LINK: f64 = 10.0;
/// An exception that is raised and caught, with a traceback that compiled code will probably not make.
pub const VIRTUAL_EXCEPTION: f64 = 60.0;
/// Going from the interpreter into a region.
pub const ENTRY: f64 = 8.0;
/// What that takes more by a callback of `sys.monitoring`.
pub const CALLBACK: f64 = 30.0;
/// Going from a region into a nested interpreter.
pub const NESTING: f64 = 20.0;
/// Rebuilding the frames for the interpreter.
pub const EXIT: f64 = 80.0;

/// A factor on [`ENTRY`] and [`EXIT`], by the program's [working set](super::entry::Situation). Each crossing reads
/// several records, one after the other. In a small program they stay in the cache, and in a large one they do not.
pub fn crossing_factor(working_set: usize) -> f64 {
    (working_set as f64 / 50.0).clamp(1.0, 5.0)
}

/// The same for [`CALLBACK`], much of which is CPython's own code. It takes 90 ns in a large program.
pub fn callback_factor(working_set: usize) -> f64 {
    crossing_factor(working_set).min(3.0)
}

/// What compiled code saves on one instruction, which changed the number of frames by `depth_change`.
pub fn saving(mut uops: impl Iterator<Item = Opcode> + Clone, depth_change: i32) -> f64 {
    if uops.clone().any(|opcode| opcode == Opcode::ResumeCheck) {
        if depth_change < 0 { REAL_CALL } else { PLAIN_STEP }
    } else if depth_change == 0 && uops.clone().any(|opcode| opcode == Opcode::YieldValue) {
        OUTERMOST_YIELD
    } else if depth_change > 0 {
        INLINED_CALL
    } else if uops.clone().any(|opcode| opcode.info().effects.foreign) {
        FOREIGN_STEP
    } else if uops.clone().any(Opcode::replaces_library_call) {
        LIBRARY_CALL
    } else if uops.any(|opcode| opcode.info().effects.allocates && opcode != Opcode::LoadSmallInt) {
        ALLOCATION
    } else {
        PLAIN_STEP
    }
}

/// What compiling a trace of this many steps takes.
pub fn cost(steps: usize, is_single_pass: bool) -> Duration {
    let [per_region, per_step] = if is_single_pass { SINGLE_PASS_PRICE } else { CRANELIFT_PRICE };
    Duration::from_nanos((per_region + per_step * steps as f64) as u64)
}

/// Whether a trace spends all its time in a little code of its own, where Cranelift's registers gain a third or more.
pub fn is_tight(steps: usize, foreign_steps: usize) -> bool {
    foreign_steps == 0 && steps <= 200
}

/// Whether a region from the single pass is worth compiling again with Cranelift. Of the time that has `elapsed` since
/// it was installed, its function has been `running`. Better registers gain a little unless it is tight, so they need
/// much time to pay. They gain nothing where many steps run foreign code, which is also where that time mostly goes.
pub fn deserves_cranelift(steps: usize, foreign_steps: usize, running: Duration, elapsed: Duration) -> bool {
    let factor = if is_tight(steps, foreign_steps) { 2 } else { 8 };
    foreign_steps <= steps / 12 && running >= cost(steps, false) * factor && running >= elapsed / 4
}

/// A factor on the price. Code that keeps being discarded has less time in which to pay. And code that another region
/// includes is mostly reached through that one's exits, which are about to be cured.
pub fn markup(setbacks: u32, is_duplicate: bool) -> f64 {
    (f64::from(setbacks) + 1.0) * if is_duplicate { 4.0 } else { 1.0 }
}

/// Another factor on the price. Code that forgoes a large part of the time that passes is what the program does, not a
/// phase of it, and needs less proof. A burst counts as if it had taken a while.
pub fn discount(forgone: f64, elapsed: Duration) -> f64 {
    const ORDINARY_RATE: f64 = 0.03;
    const SHORTEST: Duration = Duration::from_millis(15);
    let rate = forgone / (elapsed + SHORTEST).as_nanos() as f64;
    (ORDINARY_RATE / rate).clamp(0.25, 1.0)
}

/// How often a loop that has made this many rounds must have been started, to count as short.
pub fn short_loop_starts(rounds: u64) -> u64 {
    rounds / SHORT_LOOP
}

/// Visits after which a recording that is still growing is compiled as it stands, if it is overdue.
const ENOUGH_VISITS: u32 = 12;
/// Visits that must agree that there is nothing to gain.
const HOPELESS_VISITS: u32 = 4;
/// A loop that makes fewer rounds than this is better compiled as part of what surrounds it.
const SHORT_LOOP: u64 = 32;

/// How a visit's search for paths went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    FoundNewPath,
    Brief,
    /// It found nothing in many rounds.
    Thorough,
}

/// What leaving an entry point to the interpreter has cost so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    pub forgone: f64,
    pub arrivals: u64,
    visits: u32,
    quiet_visits: u32,
    /// The sum of what each visit saw.
    savings_seen: f64,
    /// What it has passed on to the entry point around it.
    passed_on: f64,
}

impl Account {
    /// A visit that came after `arrivals` more found that compiled code would have saved `saving`.
    pub fn note_visit(&mut self, arrivals: u64, saving: f64, search: Search) {
        self.forgone = (self.forgone + arrivals as f64 * saving).max(0.0);
        self.arrivals += arrivals;
        self.visits += 1;
        self.quiet_visits = match search {
            Search::FoundNewPath => 0,
            Search::Brief => self.quiet_visits + 1,
            Search::Thorough => self.quiet_visits + 2,
        };
        self.savings_seen += saving;
    }

    pub fn is_due(&self, price: f64, tuning: &Tuning) -> bool {
        let is_overdue = self.visits >= ENOUGH_VISITS && self.forgone >= 1.5 * price;
        self.forgone >= price && (self.quiet_visits >= tuning.quiet_visits || is_overdue)
    }

    pub fn is_nearly_due(&self, price: f64) -> bool {
        self.forgone >= 0.6 * price
    }

    pub fn is_hopeless(&self) -> bool {
        self.visits >= HOPELESS_VISITS
            && self.mean_saving() < ENTRY / 2.0
            && self.forgone < ENTRY * self.arrivals as f64
    }

    /// Whether the visits so far have found anything to save.
    pub fn would_gain(&self) -> bool {
        self.mean_saving() > 0.0
    }

    /// Whether counting each arrival costs little, against what is to be gained.
    pub fn is_promising(&self) -> bool {
        self.mean_saving() > 10.0 * ENTRY
    }

    fn mean_saving(&self) -> f64 {
        self.savings_seen / f64::from(self.visits.max(1))
    }

    /// Arrivals until the next visit. Visits thin out geometrically, less so while they find new paths, and close
    /// in on the moment at which the entry falls due.
    pub fn gap(&self, price: f64) -> u32 {
        let spread = self.arrivals as f64 / if self.quiet_visits == 0 { 2.0 } else { 1.0 };
        let until_due = (0.7 * (price - self.forgone) / self.mean_saving().max(1.0)).max(self.arrivals as f64 / 48.0);
        // The varying term keeps visits from falling in step with a pattern in the data.
        (spread.min(until_due) as u32).saturating_add(1 + self.visits % 7)
    }

    /// For a loop that is due: gives up its savings for the entry point around it, so that one region serves both. The
    /// loop takes its own turn if the other is long in coming.
    pub fn pass_on(&mut self, price: f64) -> Option<f64> {
        let forgone = (self.passed_on < 2.0 * price).then(|| std::mem::take(&mut self.forgone))?;
        self.passed_on += forgone;
        Some(forgone)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Account { arrivals, visits, quiet_visits, forgone, .. } = self;
        write!(formatter, "{arrivals} arrivals, {visits} visits ({quiet_visits} quiet), ")?;
        write!(formatter, "{:.0} ns to save on each, {:.0} us forgone", self.mean_saving(), forgone / 1e3)
    }
}

/// What a region has done since it was installed.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegionCounts {
    /// The steps of its trace.
    pub size: usize,
    pub code_bytes: usize,
    pub runs: u64,
    /// Exits that a new version would not have.
    pub curable_exits: u64,
    /// Exits that it would have too.
    pub lasting_exits: u64,
    /// Instructions that are known to have run as compiled code, loops aside.
    pub steps: u64,
    /// The time that samples have found it spending in its loops.
    pub loop_nanoseconds: f64,
}

/// The part of its time that a loop is taken to save.
const LOOP_SAVING: f64 = 0.5;

/// Leaving a loop at its end, starting it again in the interpreter, and checking all that its region takes for granted.
const CROSSING: f64 = 900.0;
/// Once there is code, its length says more about the price of compiling it than its steps do.
const PRICE_PER_BYTE: f64 = 800.0;

impl RegionCounts {
    /// Whether its curable exits, if they are ends of its loop, have paid for compiling it again inside another.
    pub fn has_crossed_enough(&self, tuning: &Tuning) -> bool {
        self.curable_exits as f64 * CROSSING >= self.code_bytes as f64 * PRICE_PER_BYTE * tuning.payback
    }

    pub fn pays(&self, tuning: &Tuning) -> bool {
        let gain = self.steps as f64 * PLAIN_STEP + self.loop_nanoseconds * LOOP_SAVING;
        self.lasting_exits < tuning.exit_evidence || gain >= self.runs as f64 * ENTRY + self.lasting_exits as f64 * EXIT
    }
}

/// Whether a region loses, of whose `runs` so many were `unwound` to give the C stack back. Unwinding a call costs about
/// what three save that return.
pub fn recurses_too_deeply(runs: u64, unwound: u64, tuning: &Tuning) -> bool {
    unwound >= tuning.exit_evidence && unwound > runs / 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_savings_that_mount_quickly_earn_a_discount() {
        assert_eq!(discount(5e6, Duration::from_millis(10)), 0.25);
        assert_eq!(discount(5e6, Duration::from_secs(1)), 1.0);
        assert_eq!(discount(1e5, Duration::ZERO), 1.0);
        assert_eq!(discount(0.0, Duration::ZERO), 1.0);
    }

    #[test]
    fn a_region_that_always_leaves_early_does_not_pay_unless_it_loops() {
        let brief = RegionCounts { runs: 100_000, lasting_exits: 100_000, steps: 500_000, ..RegionCounts::default() };
        assert!(!brief.pays(&Tuning::default()));
        assert!(RegionCounts { loop_nanoseconds: 5e7, ..brief }.pays(&Tuning::default()));
        assert!(RegionCounts { steps: 20_000_000, ..brief }.pays(&Tuning::default()));
    }
}
