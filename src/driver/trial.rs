//! Has a region and the interpreter take turns, for [`crate::policy::trial`]. Each sample ends a turn.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::{CodeState, EntryPoint, Jit, Region};
use crate::os::clock::process_cpu_time;
use crate::policy::entry::{Event, Phase};
use crate::policy::options::Topic;
use crate::policy::trial::{Progress, Trial, Verdict};

/// There is one trial at a time, or each would disturb the other.
#[derive(Default)]
pub struct State(RefCell<Option<Running>>);

struct Running {
    region: Weak<Region>,
    trial: Trial,
    turn: Turn,
    /// The process's CPU time when the turn began.
    since: Duration,
}

enum Turn {
    /// With the passes that the region had made before.
    Compiled(u64),
    /// With what the region's turn gave, and the arrivals that have been counted since.
    Interpreted(Progress, u64, Sidelined),
}

/// The other entry points of a generator that have regions, which sit out the interpreter's turn too. Each run of a
/// generator is short, and its regions resume each other. So taking one away may be a loss where taking all is a gain.
struct Sidelined(Vec<Weak<EntryPoint>>);

impl Sidelined {
    fn beside(entry: &Rc<EntryPoint>, code: &CodeState) -> Sidelined {
        let is_fellow = |other: &&Rc<EntryPoint>| {
            code.code.suspends() && !Rc::ptr_eq(other, entry) && other.machine_code().is_some()
        };
        let sideline = |other: &Rc<EntryPoint>| {
            other.run_region(false);
            other.detach();
            Rc::downgrade(other)
        };
        Sidelined(code.entry_points().iter().filter(is_fellow).map(sideline).collect())
    }

    fn entry_points(&self) -> Vec<Rc<EntryPoint>> {
        self.0.iter().filter_map(Weak::upgrade).collect()
    }
}

impl Drop for Sidelined {
    fn drop(&mut self) {
        for entry in self.entry_points() {
            entry.run_region(true);
            entry.code.upgrade().inspect(|code| code.is_armed.set(false));
        }
    }
}

impl Jit {
    /// Ends the turn, or else starts a trial if one is due. A sample has just found this code on the stack.
    pub(super) fn advance_trial(&self, running: impl Iterator<Item = Rc<CodeState>>) {
        let is_due = |region: &Rc<Region>| region.takes_trial() && region.passes().is_some();
        let start = || {
            let mut running = running.take_while(|_| self.can_measure());
            let region =
                running.find_map(|code| code.entry_points().iter().filter_map(|entry| entry.region()).find(is_due))?;
            self.compiled_turn(&region, Trial::default())
        };
        self.trial.0.replace(self.trial.0.take().map_or_else(start, |running| self.next_turn(running)));
    }

    /// Whether trials are held, and the process's time is all the program's own.
    fn can_measure(&self) -> bool {
        self.tuning().holds_trials && !self.is_compiling() && self.observer().is_none()
    }

    /// An entry point's countdown has ended after this many `arrivals`. Says whether the interpreter has its turn, in
    /// which nothing is recorded.
    pub(super) fn counts_for_trial(&self, entry: &EntryPoint, arrivals: u32) -> bool {
        let mut state = self.trial.0.borrow_mut();
        let Some(Running { region, turn: Turn::Interpreted(compiled, counted, _), since, .. }) = &mut *state else {
            return false;
        };
        let Some(region) = region.upgrade().filter(|region| entry.region().is_some_and(|own| Rc::ptr_eq(&own, region)))
        else {
            return true;
        };
        *counted += u64::from(arrivals);
        if compiled.clearly_beats(self.interpreted_turn(*counted, process_cpu_time().saturating_sub(*since))) {
            *state = None;
            drop(state);
            region.set_suspended(false);
            entry.code.upgrade().inspect(|code| _ = code.arm());
        } else {
            entry.countdown.restart(arrivals.saturating_mul(2), 0);
        }
        true
    }

    fn interpreted_turn(&self, passes: u64, time: Duration) -> Progress {
        Progress { passes, time, entry_cost: self.attachment().entry_cost() }
    }

    fn compiled_turn(&self, region: &Rc<Region>, trial: Trial) -> Option<Running> {
        self.hurry_samples(2);
        let turn = Turn::Compiled(region.passes()?);
        Some(Running { region: Rc::downgrade(region), trial, turn, since: process_cpu_time() })
    }

    fn next_turn(&self, mut running: Running) -> Option<Running> {
        let (region, time) = (running.region.upgrade()?, process_cpu_time().saturating_sub(running.since));
        region.set_suspended(false);
        let entry = region
            .installed_at()
            .filter(|entry| matches!(entry.phase(), Phase::Compiled | Phase::Final) && self.can_measure())?;
        match running.turn {
            Turn::Compiled(before) => {
                let compiled = Some(Progress { passes: region.passes()? - before, time, entry_cost: 0.0 })
                    .filter(|it| it.gives_a_rate())?;
                // The interpreter is not to pay for counting at the function's other entry points. The next sample arms them.
                let code = entry.code.upgrade()?;
                code.entry_points()
                    .iter()
                    .filter(|other| other.phase() == Phase::Exploring)
                    .for_each(|other| other.detach());
                let sidelined = Sidelined::beside(&entry, &code);
                code.is_armed.set(false);
                entry.countdown.set_weight(1);
                entry.countdown.restart(1, 0);
                region.set_suspended(true);
                Some(Running { turn: Turn::Interpreted(compiled, 0, sidelined), since: process_cpu_time(), ..running })
            }
            Turn::Interpreted(compiled, counted, sidelined) => {
                let others = sidelined.entry_points();
                drop(sidelined);
                entry.code.upgrade()?.arm();
                let interpreted = self.interpreted_turn(counted + u64::from(entry.countdown.counted()), time);
                match running.trial.note_pair(compiled, interpreted) {
                    Verdict::Undecided => return self.compiled_turn(&region, running.trial),
                    Verdict::Keep => self.log(Topic::Visits, || format!("kept {} after a trial", region.location)),
                    Verdict::Drop(speed) => {
                        self.log(Topic::Events, || {
                            format!("measured {} at {speed:.2} times the interpreter's speed", region.location)
                        });
                        others.iter().chain([&entry]).for_each(|entry| _ = entry.report(Event::LostTrial));
                    }
                }
                None
            }
        }
    }
}
