//! Putting off full collections of cyclic garbage. Each sample asks [`crate::policy::pacing`] whether to go on with it.

use std::cell::{Cell, OnceCell, RefCell};

use super::Jit;
use crate::cpython::Thread;
use crate::cpython::generations::{Collector, Hold};
use crate::os::resources;
use crate::policy::options::Topic;
use crate::policy::pacing::{HOLD_LASTS, Pace, Pacer};

#[derive(Default)]
pub struct State {
    pacer: RefCell<Pacer>,
    hold: Cell<Option<Hold>>,
    /// The id of the process in which a collection was last put off.
    process: Cell<u32>,
    physical_memory: OnceCell<u64>,
}

impl State {
    /// Leaves the collector as the interpreter would have it.
    pub fn clear(&self) {
        self.release();
        self.pacer.take();
    }

    fn release(&self) {
        if let Some(hold) = self.hold.take() {
            hold.release();
        }
    }
}

impl Jit {
    pub(super) fn pace_collector(&self, thread: Thread) {
        let state = &self.pacing;
        let Some(collector) = Collector::at_rest(self.gil).filter(|_| self.tuning().paces_collector) else { return };
        state.release();
        let mut pacer = state.pacer.borrow_mut();
        // The interpreter would have collected before the fork. Doing so now would copy every page that is shared.
        if pacer.is_waiting() && state.process.get() != std::process::id() && collector.heap().is_due {
            collector.skip_full_collection();
        }
        let measure = || resources::usage(*state.physical_memory.get_or_init(resources::physical_memory));
        match pacer.decide(&collector.heap(), self.age(), measure) {
            Pace::Usual => return,
            Pace::Collect(reason) => {
                self.log(Topic::Events, || format!("a full collection waits no longer: {reason}"));
                return collector.catch_up(thread);
            }
            Pace::Postpone => {
                self.log(Topic::Events, || "a full collection is put off".to_owned());
                self.count(|stats| stats.collections_postponed += 1);
                state.process.set(std::process::id());
            }
            Pace::Hold => {}
        }
        state.hold.set(Some(collector.hold(HOLD_LASTS)));
    }
}
