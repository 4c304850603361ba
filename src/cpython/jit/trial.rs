//! Has a region and the interpreter take turns, for [`crate::engine::trial`]. Each sample ends a turn.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::entry::{Entry, Phase};
use super::region::Region;
use super::{Unit, compile, hosted, jit, observer, sampler};
use crate::cpython::worker::process_cpu_time;
use crate::engine::trial::{Progress, Trial, Verdict};
use crate::reasons::Reason;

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
    Interpreted(Progress, u64),
}

/// Ends the turn, or else starts a trial if one is due. A sample has just found these units on the stack.
pub fn advance(running: impl Iterator<Item = Rc<Unit>>) {
    let state = &jit().trial.0;
    let is_due = |region: &Rc<Region>| region.takes_trial() && region.passes().is_some();
    let start = || {
        let mut running = running.take_while(|_| is_quiet());
        let region = running.find_map(|unit| unit.entries().iter().filter_map(|entry| entry.region()).find(is_due))?;
        Running::compiled_turn(&region, Trial::default())
    };
    state.replace(state.take().map_or_else(start, Running::next_turn));
}

/// Whether the process's time is all the program's own.
fn is_quiet() -> bool {
    !compile::is_at_work() && !observer::is_on() && !hosted::is_hosted() && !jit().options.borrow().eager
}

/// An entry's countdown has run out after this many `arrivals`. Says whether the interpreter has its turn, in which
/// nothing is recorded.
pub fn count_arrivals(entry: &Entry, arrivals: u32) -> bool {
    let mut state = jit().trial.0.borrow_mut();
    let Some(Running { region, turn: Turn::Interpreted(compiled, counted), since, .. }) = &mut *state else {
        return false;
    };
    let Some(region) = region.upgrade().filter(|region| entry.region().is_some_and(|own| Rc::ptr_eq(&own, region)))
    else {
        return true;
    };
    *counted += u64::from(arrivals);
    if compiled.clearly_beats(Progress { passes: *counted, time: process_cpu_time().saturating_sub(*since) }) {
        *state = None;
        region.set_suspended(false);
    } else {
        entry.count_down_from(arrivals.saturating_mul(2));
    }
    true
}

impl Running {
    fn compiled_turn(region: &Rc<Region>, trial: Trial) -> Option<Running> {
        sampler::hurry(2);
        let turn = Turn::Compiled(region.passes()?);
        Some(Running { region: Rc::downgrade(region), trial, turn, since: process_cpu_time() })
    }

    fn next_turn(mut self) -> Option<Running> {
        let (region, time) = (self.region.upgrade()?, process_cpu_time().saturating_sub(self.since));
        region.set_suspended(false);
        let is_settled = |entry: &Rc<Entry>| matches!(entry.phase.get(), Phase::Compiled | Phase::Final);
        let entry = region.installed_at().filter(|entry| is_settled(entry) && is_quiet())?;
        match self.turn {
            Turn::Compiled(before) => {
                let compiled =
                    Some(Progress { passes: region.passes()? - before, time }).filter(|it| it.gives_a_rate())?;
                // The interpreter is not to pay for counting at the function's other entries. The next sample arms them.
                let unit = entry.unit.upgrade()?;
                unit.entries().iter().filter(|other| other.phase.get() == Phase::Exploring).for_each(|it| it.detach());
                unit.armed.set(false);
                entry.stride.set(1);
                entry.count_down_from(1);
                region.set_suspended(true);
                Some(Running { turn: Turn::Interpreted(compiled, 0), since: process_cpu_time(), ..self })
            }
            Turn::Interpreted(compiled, counted) => {
                let interpreted = Progress { passes: counted + u64::from(entry.uncounted_arrivals()), time };
                match self.trial.note_pair(compiled, interpreted) {
                    Verdict::Undecided => return Running::compiled_turn(&region, self.trial),
                    Verdict::Keep => jit().log_visit(|| format!("kept {} after a trial", region.location)),
                    Verdict::Drop(speed) => {
                        jit().log(|| {
                            format!("measured {} at {speed:.2} times the interpreter's speed", region.location)
                        });
                        entry.drop_out_for_long(Reason::MeasuredSlower);
                    }
                }
                None
            }
        }
    }
}
