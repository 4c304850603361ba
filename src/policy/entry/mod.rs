//! The life of an entry point, as a function from events to actions.
//!
//! ```text
//! Exploring ──▶ Queued ──▶ Compiled ──▶ Final         Any of them goes back to Exploring when an assumption
//!     │  ▲         ▲───────────┘│                     fails, and to Dropped when compiling does not pay.
//!     ▼  │                      │
//!   Dropped ◀───────────────────┘
//! ```
//!
//! Every repeated decision backs off, and the number of versions of a region is capped, so no program is compiled for
//! ever.

#[cfg(test)]
mod tests;

use std::time::Duration;

use arrayvec::ArrayVec;

use super::cost_model::{self, Account, RegionCounts, Search};
use super::inlining;
use super::options::Generator;
use super::tuning::Tuning;
use crate::reasons::Reason;

/// Versions of one region, not counting those that follow an invalidation.
const MAX_VERSIONS: u32 = 24;
/// A region that was measured to lose counts as having been dropped this many times more.
const DROPS_FOR_LOSING: u32 = 2;
/// The samples for which an entry point that has much to gain, or is nearly due, is counted without a pause.
const SAMPLES_IF_PROMISING: u64 = 8;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Arrivals are counted. When the countdown ends, the recorder follows the program for a while, which is a visit.
    Exploring,
    /// Its first or next version is waiting for the compiler.
    Queued,
    Compiled,
    /// It keeps the region that it has.
    Final,
    /// It is detached, until its function has run for this long in all.
    Dropped(Duration),
}

/// What holds around an entry point at the time of an event.
#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub tuning: &'a Tuning,
    /// By a clock that never stops.
    pub now: Duration,
    /// How long samples have seen the program run.
    pub age: Duration,
    /// How long they have found the entry point's function running.
    pub own_time: Duration,
    /// How often that function's compiled code has been discarded.
    pub setbacks: u32,
    /// How often [`super::backoff`] has the thresholds doubled.
    pub doublings: u32,
    /// Compiled code calls the function.
    pub is_called_natively: bool,
    pub has_region: bool,
    /// How many entry points are busy, and functions recorded, in the whole program.
    pub working_set: usize,
}

impl Situation<'_> {
    /// A factor on the thresholds and the prices. A program with little warm code comes back to that all the time, and
    /// has little to lose by compiling all of it.
    fn caution_by_size(&self) -> f64 {
        const LARGE: f64 = 150.0;
        let least = 1.0 / f64::from(self.tuning.boldness.min(3));
        if self.doublings > 0 { 1.0 } else { (self.working_set as f64 / LARGE).clamp(least, 1.0) }
    }
}

/// What compiling the entry point now would involve.
#[derive(Clone, Copy, Debug, Default)]
pub struct Candidate {
    /// The size of its trace.
    pub steps: usize,
    /// For a loop: the arrivals at the entry point around it, if that could be compiled in its place.
    pub outer_arrivals: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    CountdownEnded {
        arrivals: u32,
        is_compiler_busy: bool,
        has_recording_budget: bool,
        /// No tool stands in the way.
        can_record: bool,
    },
    /// The visit after this many arrivals is over. Compiled code would have saved `saving` on the run that it saw.
    Visited {
        arrivals: u32,
        saving: f64,
        search: Search,
        candidate: Candidate,
    },
    /// Another entry point's trace runs through this one.
    Covered,
    /// A loop inside it has passed on what it has forgone.
    Inherited(f64),
    Installed,
    /// An exit for want of a path has been taken this many more times.
    ExitTaken(u64),
    /// A guard that was moved out of a loop keeps failing.
    HoistingFailed,
    /// The region's exits have been counted. Those since the last time have `forgone` what a new version would save.
    ExitsReviewed {
        forgone: f64,
        counts: RegionCounts,
        candidate: Candidate,
    },
    /// Of the region's runs, so many were unwound to give the C stack back.
    StackUnwound {
        runs: u64,
        unwound: u64,
    },
    LostTrial,
    /// Its region is from the single pass, and [deserves better](cost_model::deserves_cranelift).
    Dominant,
    /// It cannot be recorded or compiled now.
    Failed(Reason),
    /// The compiler finds its trace too complex.
    Declined,
    /// What was recorded for it no longer holds.
    Invalidated(Reason),
    /// A sample has found its function running.
    Sampled,
    /// Compiled code is going to call its function for the first time.
    CalledNatively,
    /// The user keeps its function interpreted.
    Excluded,
    /// The program asks for all that is warm to be compiled now.
    Summoned {
        /// It has a region, some of whose exits a new version would not have.
        has_new_paths: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Starts the countdown anew from `left`. Its end is to stand for `counted` earlier arrivals too.
    CountDown {
        left: u32,
        counted: u32,
    },
    /// Ends the countdown at the next arrival.
    VisitSoon,
    /// Counts every arrival for this many samples, and after that in bursts.
    CountInFull(u64),
    /// Runs the recorder from here, and reports [`Event::Visited`].
    Visit,
    /// Reports [`Event::Inherited`] to the entry point around this one.
    PassOn(f64),
    /// Credits the recording budget with the cost of compiling, and has [`super::backoff`] watch whether that pays.
    Invest(Duration),
    Compile,
    DiscardRegion(Reason),
    /// Leaves this place to the interpreter, at no cost to it.
    Detach(Reason),
    /// Attaches what is detached of its function.
    Attach,
    /// The same, when its function is next sampled or called.
    AttachLater,
}

pub type Actions = ArrayVec<Action, 4>;

fn actions<const N: usize>(list: [Action; N]) -> Actions {
    list.into_iter().collect()
}

fn count_down(left: u32) -> Action {
    Action::CountDown { left, counted: 0 }
}

fn is_rare(arrivals: u32, running: Duration, caution: f64, tuning: &Tuning) -> bool {
    const LONG_ENOUGH: Duration = Duration::from_millis(500);
    running > LONG_ENOUGH
        && f64::from(arrivals) < running.as_secs_f64() * f64::from(tuning.least_arrivals_per_second) * caution
}

/// Whether the function has used much of the program's time, which few arrivals can do if each runs much code.
fn is_dominant(at: &Situation) -> bool {
    const LONG_ENOUGH: Duration = Duration::from_millis(4);
    at.own_time >= LONG_ENOUGH.max(at.age / 4)
}

#[derive(Clone, Debug)]
pub struct EntryState {
    kind: EntryKind,
    phase: Phase,
    /// The arrivals before the first visit, in a young program. It is zero once they are over.
    threshold: u32,
    account: Account,
    /// When its price was first asked for, since the account was last settled.
    forgoing_since: Option<Duration>,
    /// Regions compiled since the last invalidation.
    versions: u32,
    /// Arrivals and exits since it was queued.
    heat: u64,
    is_covered: bool,
    /// All its further versions are Cranelift's.
    is_dominant: bool,
    may_hoist: bool,
    /// The program's age at the last visit, and whether the arrivals before that were rare.
    last_visit: (Duration, bool),
    /// It has been [hot](inlining::is_hot) at some visit.
    has_been_hot: bool,
    drops: u32,
}

impl EntryState {
    pub fn new(kind: EntryKind, age: Duration) -> EntryState {
        EntryState {
            kind,
            phase: Phase::Exploring,
            threshold: 0,
            account: Account::default(),
            forgoing_since: None,
            versions: 0,
            heat: 0,
            is_covered: false,
            is_dominant: false,
            may_hoist: true,
            last_visit: (age, false),
            has_been_hot: false,
            drops: 0,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    /// Of those that are queued, the one with the most goes first.
    pub fn heat(&self) -> u64 {
        self.heat
    }

    pub fn has_been_hot(&self) -> bool {
        self.has_been_hot
    }

    /// Whether its next version may check before a loop what only some paths in the loop need.
    pub fn may_hoist(&self) -> bool {
        self.may_hoist
    }

    /// Whether its next version is to be made by the single pass.
    pub fn uses_single_pass(&self, tuning: &Tuning) -> bool {
        match tuning.generator {
            Generator::Auto if tuning.alternates_generators => self.versions.is_multiple_of(2),
            Generator::Auto => !self.is_dominant,
            chosen => chosen == Generator::SinglePass,
        }
    }

    /// The same, once its trace is known. A [tight](cost_model::is_tight) one around a loop that is compiled already can
    /// wait for Cranelift, and would be compiled by it soon anyway.
    pub fn chooses_single_pass(&self, is_tight_nest: bool, tuning: &Tuning) -> bool {
        let has_choice = tuning.generator == Generator::Auto && !tuning.alternates_generators;
        self.uses_single_pass(tuning) && !(is_tight_nest && has_choice)
    }

    fn cost(&self, steps: usize, at: &Situation) -> Duration {
        cost_model::cost(steps, self.uses_single_pass(at.tuning))
    }

    /// Begins to count towards the first visit, whose threshold has been doubled so many times. Gives the countdown.
    pub fn start_counting(&mut self, tuning: &Tuning, doublings: u32) -> u32 {
        let base = if self.kind == EntryKind::Loop { tuning.loop_threshold } else { tuning.call_threshold };
        self.threshold = u32::try_from(u64::from(base) << doublings.min(u32::BITS)).unwrap_or(u32::MAX);
        self.threshold.div_ceil(tuning.boldness)
    }

    /// The recorder's patience on the next visit, and what that visit counts as if it finds nothing new.
    pub fn plan_search(&mut self, steps: usize, at: &Situation) -> (u32, Search) {
        let price = self.price(steps, at);
        if self.account.is_nearly_due(price) {
            (at.tuning.patience.max(at.tuning.final_patience_per_step * steps.min(500) as u32), Search::Thorough)
        } else {
            (at.tuning.patience, Search::Brief)
        }
    }

    /// What must have been forgone for it to be compiled.
    pub fn price(&mut self, steps: usize, at: &Situation) -> f64 {
        let is_called = self.kind != EntryKind::Loop && at.is_called_natively;
        let markup = cost_model::markup(at.setbacks, self.is_covered && !is_called && !at.has_region);
        let elapsed = at.now.saturating_sub(*self.forgoing_since.get_or_insert(at.now));
        self.cost(steps, at).as_nanos() as f64
            * at.tuning.payback
            * markup
            * at.caution_by_size()
            * cost_model::discount(self.account.forgone, elapsed).min(at.tuning.caution(at.age))
    }

    pub fn handle(&mut self, event: Event, at: &Situation) -> Actions {
        let is_dropped = matches!(self.phase, Phase::Dropped(_));
        match event {
            Event::CountdownEnded { arrivals, .. } if self.phase != Phase::Exploring => {
                self.heat += u64::from(arrivals)
            }
            Event::CountdownEnded { arrivals, .. } if self.is_undecided(arrivals, at) => {
                let left = self.threshold.div_ceil(at.tuning.boldness).min(self.threshold - arrivals);
                return actions([Action::CountDown { left, counted: arrivals }]);
            }
            // What reaches it now may soon be running in the region that includes it.
            Event::CountdownEnded { arrivals, is_compiler_busy: true, .. } if self.is_covered => {
                return actions([count_down(arrivals.max(at.tuning.recount(arrivals)))]);
            }
            Event::CountdownEnded { arrivals, has_recording_budget: false, .. } if at.tuning.records_on_budget => {
                let interval = arrivals.saturating_mul(2).max(at.tuning.recount(arrivals));
                return actions([
                    Action::CountDown { left: interval / 2, counted: interval.div_ceil(2) },
                    Action::CountInFull(0),
                ]);
            }
            Event::CountdownEnded { can_record: false, .. } => {}
            Event::CountdownEnded { arrivals, .. } => return self.visit_unless_rare(arrivals, at),
            Event::Visited { arrivals, saving, search, candidate } if self.phase == Phase::Exploring => {
                self.account.note_visit(arrivals.into(), saving - self.entry_overhead(at), search);
                return self.after_visit(candidate, at);
            }
            // Only what still reaches the interpreter counts for it.
            Event::Covered => (self.is_covered, self.account.forgone) = (true, 0.0),
            Event::Inherited(forgone) => {
                self.account.forgone += forgone;
                self.threshold = 0;
                return actions([Action::VisitSoon, Action::CountInFull(SAMPLES_IF_PROMISING)]);
            }
            Event::Installed => {
                (self.phase, self.account.forgone, self.forgoing_since) = (Phase::Compiled, 0.0, None);
                self.versions += 1;
            }
            Event::ExitTaken(times) => self.heat += times,
            Event::HoistingFailed => self.may_hoist = false,
            Event::ExitsReviewed { forgone, counts, candidate } => {
                self.account.forgone += forgone;
                return self.after_review(counts, candidate, at);
            }
            Event::StackUnwound { runs, unwound } if cost_model::recurses_too_deeply(runs, unwound, at.tuning) => {
                return self.drop_out(Reason::NativeStack, at);
            }
            Event::Dominant
                if self.phase == Phase::Compiled && at.tuning.generator == Generator::Auto && !self.is_dominant =>
            {
                self.is_dominant = true;
                return actions([self.queue()]);
            }
            Event::LostTrial => {
                self.drops += DROPS_FOR_LOSING;
                return self.drop_out(Reason::MeasuredSlower, at);
            }
            Event::Failed(_) | Event::Declined if at.has_region => self.phase = Phase::Final,
            Event::Failed(reason) => return self.drop_out(reason, at),
            // Recording it again would give the same trace.
            Event::Declined => return self.drop_out_for_good(Reason::TooComplex),
            Event::Excluded => return self.drop_out_for_good(Reason::Excluded),
            Event::Summoned { has_new_paths } => {
                let is_worth_it = match self.phase {
                    // What another region includes counts only if it has reached the interpreter since.
                    Phase::Exploring => self.account.would_gain() && (!self.is_covered || self.account.forgone > 0.0),
                    Phase::Compiled => has_new_paths && self.versions < MAX_VERSIONS,
                    _ => false,
                };
                return is_worth_it.then(|| self.queue()).into_iter().collect();
            }
            Event::Invalidated(reason) => {
                self.versions = 0;
                let countdown = (!is_dropped).then(|| self.explore_anew(at));
                return [Action::DiscardRegion(reason)].into_iter().chain(countdown).collect();
            }
            Event::Sampled if matches!(self.phase, Phase::Dropped(until) if until <= at.own_time) => {
                return self.revive(at);
            }
            Event::CalledNatively if is_dropped && self.kind != EntryKind::Loop => return self.revive(at),
            Event::Visited { .. }
            | Event::StackUnwound { .. }
            | Event::Sampled
            | Event::CalledNatively
            | Event::Dominant => {}
        }
        Actions::new()
    }

    /// The countdown goes to the threshold in stages, since that falls with time. And what is plainly hot need not wait
    /// for it, nor need what is plainly rare go on paying for its sites.
    fn is_undecided(&self, arrivals: u32, at: &Situation) -> bool {
        let running = at.age.saturating_sub(self.last_visit.0);
        let is_ripe = f64::from(arrivals)
            >= f64::from(self.threshold) * at.tuning.caution(at.age).min(at.caution_by_size())
            || at.setbacks == 0 && (inlining::is_hot(arrivals / 2, running, at.tuning) || is_dominant(at));
        // Backing off means that early signs have been misleading.
        arrivals < self.threshold
            && !(is_ripe && at.doublings == 0)
            && !is_rare(arrivals, running, at.tuning.caution(Duration::MAX), at.tuning)
    }

    fn visit_unless_rare(&mut self, arrivals: u32, at: &Situation) -> Actions {
        let (running, was_rare) = (at.age.saturating_sub(self.last_visit.0), self.last_visit.1);
        let [is_rare_now, is_rare] =
            [at.age, Duration::MAX].map(|age| is_rare(arrivals, running, at.tuning.caution(age), at.tuning));
        (self.threshold, self.last_visit) = (0, (at.age, is_rare));
        self.has_been_hot |= inlining::is_hot(arrivals, running, at.tuning);
        match (is_rare, was_rare) {
            // It will be frequent enough if the program goes on for long.
            (false, _) if is_rare_now => actions([count_down(arrivals), Action::CountInFull(0)]),
            (false, _) => actions([Action::Visit]),
            // It may only just have become hot, which a second count will show.
            (true, false) => actions([count_down(arrivals / 4 + 1)]),
            (true, true) => self.drop_out(Reason::TooRare, at),
        }
    }

    /// What it costs to get into a region here, less what it costs not to have one.
    fn entry_overhead(&self, at: &Situation) -> f64 {
        match self.kind {
            EntryKind::Loop => 0.0,
            // A native caller has to start a nested interpreter for want of a region.
            _ if at.is_called_natively => -cost_model::NESTING,
            _ => cost_model::ENTRY * cost_model::crossing_factor(at.working_set),
        }
    }

    fn after_visit(&mut self, candidate: Candidate, at: &Situation) -> Actions {
        let (price, account) = (self.price(candidate.steps, at), self.account);
        let mut list = Actions::new();
        if account.is_due(price, at.tuning) {
            match self.pass_on(candidate, cost_model::short_loop_starts(account.arrivals), price) {
                Some(action) => list.push(action),
                None => return actions([Action::Invest(self.cost(candidate.steps, at)), self.queue()]),
            }
        }
        if account.is_hopeless() {
            list.extend(self.drop_out(Reason::NothingToGain, at));
        } else {
            let samples = if account.is_promising() || account.is_nearly_due(price) { SAMPLES_IF_PROMISING } else { 0 };
            list.extend([count_down(self.account.gap(price)), Action::CountInFull(samples), Action::Attach]);
        }
        list
    }

    /// Decides whether to compile a new version, keep this one, or give up.
    fn after_review(&mut self, mut counts: RegionCounts, candidate: Candidate, at: &Situation) -> Actions {
        if self.phase == Phase::Queued {
            return Actions::new();
        }
        if self.phase != Phase::Compiled || self.versions >= MAX_VERSIONS {
            counts.lasting_exits += std::mem::take(&mut counts.curable_exits);
        }
        let exits = counts.curable_exits >> self.versions.min(at.tuning.exit_doublings);
        let price = (exits > (counts.size / at.tuning.steps_per_exit) as u64).then(|| self.price(candidate.steps, at));
        let is_due = price.is_some_and(|price| self.account.forgone >= price);
        if !is_due && !counts.pays(at.tuning) {
            return self.drop_out(Reason::DoesNotPay, at);
        }
        // Exits that mostly lead on to the entry point around this one are better cured by that one's region. It hears of
        // them early, since it is reached too seldom to be visited soon otherwise.
        let price = price.filter(|_| is_due || self.account.forgone > 0.0 && counts.has_crossed_enough(at.tuning));
        let passed = price.and_then(|price| self.pass_on(candidate, counts.curable_exits / 2, price));
        passed.or_else(|| is_due.then(|| self.queue())).into_iter().collect()
    }

    /// Has the entry point around this one compiled in its place, if that has been reached `enough` times.
    fn pass_on(&mut self, candidate: Candidate, enough: u64, price: f64) -> Option<Action> {
        candidate.outer_arrivals.filter(|&arrivals| arrivals >= enough)?;
        self.account.pass_on(price).map(Action::PassOn)
    }

    fn queue(&mut self) -> Action {
        (self.phase, self.heat) = (Phase::Queued, 0);
        Action::Compile
    }

    /// The time until it gets another chance grows with each drop.
    fn drop_out(&mut self, reason: Reason, at: &Situation) -> Actions {
        self.phase = Phase::Dropped(at.own_time + Duration::from_millis(50) * 4_u32.saturating_pow(self.drops));
        self.drops += 1;
        actions([Action::Detach(reason)])
    }

    fn drop_out_for_good(&mut self, reason: Reason) -> Actions {
        self.phase = Phase::Dropped(Duration::MAX);
        self.drops += 1;
        actions([Action::Detach(reason)])
    }

    fn revive(&mut self, at: &Situation) -> Actions {
        actions([self.explore_anew(at), Action::AttachLater])
    }

    fn explore_anew(&mut self, at: &Situation) -> Action {
        (self.phase, self.account, self.forgoing_since) = (Phase::Exploring, Account::default(), None);
        self.last_visit = (at.age, false);
        count_down(self.start_counting(at.tuning, at.setbacks.saturating_add(at.doublings)))
    }
}
