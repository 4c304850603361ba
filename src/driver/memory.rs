//! Freeing what is out of use, and keeping within `max_memory`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Jit, Region, Speculation};
use crate::arena::Limits;
use crate::compiler::trace::{Trace, UopTable};
use crate::cpython::{Gil, Pending, PendingCall};
use crate::os::limits;
use crate::reasons::Reason;
use crate::runtime::reserve;

#[derive(Default)]
pub struct State {
    /// Whatever is out of use but not yet freed.
    dead_speculations: RefCell<Vec<Rc<Speculation>>>,
    dead_regions: RefCell<Vec<Rc<Region>>>,
    /// The uops of every recording.
    pub(super) uops: RefCell<UopTable>,
    /// The sum of all charges.
    charged: Cell<usize>,
}

/// The bytes that one thing counts for in the memory in use, until it is dropped.
pub struct Charge {
    total: &'static Cell<usize>,
    bytes: Cell<usize>,
}

impl Charge {
    pub fn new(jit: &'static Jit) -> Charge {
        Charge { total: &jit.memory.charged, bytes: Cell::new(0) }
    }

    pub fn set(&self, bytes: usize) {
        let before = self.bytes.replace(bytes);
        self.total.update(|total| total - before + bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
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
    speculation.charge.bytes.get() + speculation.regions().iter().map(|region| region.charge.bytes.get()).sum::<usize>()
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
        for region in unused {
            self.count(|stats| region.report(stats));
            // An observer may keep it.
            region.charge.set(0);
        }
        self.memory.dead_speculations.take().iter().for_each(|speculation| speculation.live.unsubscribe());
        if self.memory.charged.get() == 0 {
            self.memory.uops.borrow_mut().drop_unused();
        }
    }

    /// Those that are not yet freed, the retired ones first.
    pub(super) fn regions(&self) -> Vec<Rc<Region>> {
        let mut regions = self.memory.dead_regions.borrow().clone();
        regions.extend(self.speculations.borrow().values().flat_map(|speculation| speculation.regions()));
        regions
    }

    pub(super) fn memory_in_use(&self) -> usize {
        self.memory.charged.get() + self.memory.uops.borrow().bytes()
    }

    /// The compiler gets a third of `max_memory` if that is left, and little of a limit that the program has to live within.
    pub(super) fn working_limits(&self, trace: &Trace) -> Limits {
        /// The analysis recurses over objects that hold each other.
        const STACK_PER_STEP: usize = 512;
        let cap = self.options().max_memory;
        let heap = cap.saturating_sub(self.memory_in_use()).min(cap / 3).min(limits::memory() / 64);
        Limits { heap: heap.max(Limits::SMALL.heap), stack: STACK_PER_STEP * trace.steps().len() }
    }

    /// The recorder has run, and may have added to the speculation.
    pub(super) fn note_recorded(&self, speculation: &Speculation) {
        if speculation.live.is_valid() {
            speculation.charge.set(size_of::<Speculation>() + speculation.live.bytes());
        }
        if self.is_short_of_memory() {
            self.limit_memory();
        }
    }

    fn is_short_of_memory(&self) -> bool {
        self.memory_in_use() > self.options().max_memory - self.headroom()
    }

    fn headroom(&self) -> usize {
        self.options().max_memory / 8
    }

    /// If memory has run short, evicts the code that has been least active since that last happened.
    pub(super) fn limit_memory(&self) {
        self.sweep();
        if !self.is_short_of_memory() {
            return;
        }
        self.memory.uops.borrow_mut().drop_unused();
        let (cap, mut in_use) = (self.options().max_memory, self.memory_in_use());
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
        self.memory.uops.borrow_mut().drop_unused();
    }
}
