//! Putting off full collections of cyclic garbage. Each sample asks [`crate::policy::pacing`] whether to go on with it.

use std::cell::{Cell, OnceCell, RefCell};

use super::Jit;
use crate::cpython::Thread;
use crate::cpython::collector::{Collector, Hold, takeover};
use crate::os::resources;
use crate::policy::options::Topic;
use crate::policy::pacing::{HOLD_LASTS, Pace, Pacer};

/// A collection that is due comes with the next few thousand allocations. Should they not come, the old objects are not
/// kept aside for it any longer than this.
const MOST_SAMPLES_ASIDE: u32 = 8;

#[derive(Default)]
pub struct State {
    /// Samples in a row at which a full collection has been due.
    samples_due: Cell<u32>,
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
        if collector.is_enabled() {
            takeover::put_back(self.gil);
        }
        state.release();
        let mut pacer = state.pacer.borrow_mut();
        // The interpreter would have collected before the fork. Doing so now would copy every page that is shared.
        if pacer.is_waiting() && state.process.get() != std::process::id() && collector.heap().is_due {
            collector.skip_full_collection();
        }
        let measure = || resources::usage(*state.physical_memory.get_or_init(resources::physical_memory));
        let heap = collector.heap();
        let samples_due =
            state.samples_due.replace(if heap.is_due { state.samples_due.get().saturating_add(1) } else { 0 });
        match pacer.decide(&heap, self.age(), measure) {
            Pace::Usual if collector.is_enabled() && heap.is_due && samples_due < MOST_SAMPLES_ASIDE => {
                return takeover::set_aside(self.gil);
            }
            Pace::Usual => return,
            Pace::Collect(reason) => {
                self.log(Topic::Events, || format!("a full collection waits no longer: {reason}"));
                takeover::set_aside(self.gil);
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
