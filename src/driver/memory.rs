//! Freeing what is out of use, and keeping within `max_memory`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Jit, Region, Speculation};
use crate::arena::Limits;
use crate::compiler::trace::Trace;
use crate::cpython::{Gil, Pending, PendingCall};
use crate::os::limits;
use crate::reasons::Reason;
use crate::runtime::reserve;

/// With its constants.
const MAX_BYTES_PER_STEP: usize = 2048;

#[derive(Default)]
pub struct State {
    /// Whatever is out of use but not yet freed.
    dead_speculations: RefCell<Vec<Rc<Speculation>>>,
    dead_regions: RefCell<Vec<Rc<Region>>>,
    /// Steps recorded since memory was last added up.
    steps_unchecked: Cell<usize>,
}

struct ReserveSpent;

impl Pending for ReserveSpent {
    type Argument = Jit;

    fn run(gil: Gil, jit: &'static Jit) -> bool {
        jit.speculations().iter().for_each(|speculation| _ = speculation.invalidate(Reason::OutOfMemory));
        reserve::settle(gil)
    }
}

fn bytes_of(speculation: &Speculation) -> usize {
    speculation.live.recording().bytes() + speculation.regions().iter().map(|region| region.bytes()).sum::<usize>()
}

impl Jit {
    /// See [`reserve`].
    pub(super) fn hold_reserve(&'static self) -> bool {
        reserve::hold(self.gil, PendingCall::new::<ReserveSpent>(self.gil, self))
    }

    pub(super) fn retire_region(&self, region: Rc<Region>) {
        self.memory.dead_regions.borrow_mut().push(region);
    }

    pub(super) fn retire_speculation(&self, speculation: Rc<Speculation>) {
        self.memory.dead_speculations.borrow_mut().push(speculation);
    }

    /// Frees what is out of use. It must not be called from a watcher's or a subscription's callback.
    pub(super) fn sweep(&self) {
        let unused: Vec<_> =
            self.memory.dead_regions.borrow_mut().extract_if(.., |region| !region.is_running()).collect();
        unused.iter().for_each(|region| self.count(|stats| region.report(stats)));
        self.memory.dead_speculations.take().iter().for_each(|speculation| speculation.live.unsubscribe());
    }

    /// Those that are not yet freed, the retired ones first.
    pub(super) fn regions(&self) -> Vec<Rc<Region>> {
        let mut regions = self.memory.dead_regions.borrow().clone();
        regions.extend(self.speculations.borrow().values().flat_map(|speculation| speculation.regions()));
        regions
    }

    pub(super) fn memory_in_use(&self) -> usize {
        let dead: usize = self.memory.dead_regions.borrow().iter().map(|region| region.bytes()).sum();
        dead + self.speculations.borrow().values().map(|speculation| bytes_of(speculation)).sum::<usize>()
    }

    /// The compiler gets a third of `max_memory` if that is left, and little of a limit that the program has to live within.
    pub(super) fn working_limits(&self, trace: &Trace) -> Limits {
        /// The analysis recurses over objects that hold each other.
        const STACK_PER_STEP: usize = 512;
        let cap = self.options().max_memory;
        let heap = cap.saturating_sub(self.memory_in_use()).min(cap / 3).min(limits::memory() / 64);
        Limits { heap: heap.max(Limits::SMALL.heap), stack: STACK_PER_STEP * trace.steps().len() }
    }

    /// Recordings take memory too. Adding it all up is slow, so that waits until they may have used up the headroom.
    pub(super) fn note_recorded(&self, steps: u32) {
        self.memory.steps_unchecked.update(|unchecked| unchecked + steps as usize);
        if self.memory.steps_unchecked.get() * MAX_BYTES_PER_STEP > self.headroom() {
            self.limit_memory();
        }
    }

    fn headroom(&self) -> usize {
        self.options().max_memory / 8
    }

    /// If memory has run short, evicts the code that has been least active since that last happened.
    pub(super) fn limit_memory(&self) {
        self.sweep();
        self.memory.steps_unchecked.set(0);
        let (cap, mut in_use) = (self.options().max_memory, self.memory_in_use());
        if in_use <= cap - self.headroom() {
            return;
        }
        let mut speculations = self.speculations();
        speculations.sort_by_cached_key(|speculation| {
            let runs: u64 = speculation.regions().iter().map(|region| region.runs()).sum();
            let activity = runs + speculation.code.upgrade().map_or(0, |code| code.total_time.get().as_micros() as u64);
            activity.saturating_sub(speculation.last_activity.replace(activity))
        });
        for speculation in speculations {
            // Going well below the cap keeps this rare.
            if in_use <= cap - 3 * self.headroom() {
                break;
            }
            in_use -= bytes_of(&speculation);
            speculation.invalidate(Reason::Evicted);
        }
        self.sweep();
    }
}
