//! Counting arrivals only part of the time.
//!
//! A site slows the interpreter by as much as a few instructions, and most entries take long to fall
//! due or never do. So entries that are being counted share a rota: for most samples their sites
//! are off, and in the rest each arrival counts for several. An entry stays off the rota while it
//! is new, dominates the samples, or has much to gain.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::entry::{Entry, Phase};
use super::{hosted, jit};
use crate::cpython::frame::Thread;

/// Samples in one turn of the rota, and how many of them have the sites on.
const TURN: u64 = 8;
const SHIFT: u64 = 1;
/// Sites that are reached less often than this in a turn cost less than taking them off would.
const BUSY: u32 = 64;
/// Programs work in phases, so a busy entry is expected to be busy again.
const MEMORY: u8 = 8;

#[derive(Default)]
pub struct Rota {
    samples: Cell<u64>,
    entries: RefCell<Vec<Rc<Entry>>>,
}

/// An entry's part in the rota.
#[derive(Debug, Default)]
pub struct Duty {
    listed: Cell<bool>,
    /// Its sites are off.
    resting: Cell<bool>,
    /// The sample until which it is counted in full.
    excused_until: Cell<u64>,
    /// Its countdown a turn ago.
    countdown: Cell<u32>,
    /// Turns for which it stays on the rota even if nothing reaches it.
    turns_left: Cell<u8>,
}

impl Duty {
    pub fn is_resting(&self) -> bool {
        self.resting.get()
    }
}

/// Has the entry counted in full for this many samples, and then by the rota. Its unit may need arming afterwards.
pub fn excuse(entry: &Rc<Entry>, samples: u64) {
    let (rota, duty) = (&jit().rota, &entry.duty);
    if entry.phase.get() != Phase::Exploring || jit().options.borrow().eager || hosted::is_hosted() {
        return;
    }
    if samples > 0 {
        duty.excused_until.update(|until| until.max(rota.samples.get() + samples));
        entry.stride.set(1);
        wake(entry);
    }
    if !duty.listed.replace(true) {
        duty.countdown.set(entry.countdown());
        rota.entries.borrow_mut().push(entry.clone());
    }
}

fn wake(entry: &Entry) {
    if entry.duty.resting.replace(false) {
        entry.unit.upgrade().inspect(|unit| unit.armed.set(false));
    }
}

impl Rota {
    /// Call this for each sample.
    pub fn advance(&self, thread: Thread) {
        self.samples.update(|count| count + 1);
        match self.samples.get() % TURN {
            0 => self.begin_shift(thread),
            SHIFT => self.end_shift(),
            _ => {}
        }
    }

    fn begin_shift(&self, thread: Thread) {
        let entries: Vec<_> = self.entries.borrow().iter().filter(|entry| entry.duty.is_resting()).cloned().collect();
        entries.iter().for_each(|entry| wake(entry));
        entries.iter().filter_map(|entry| entry.unit.upgrade()).for_each(|unit| _ = unit.arm(thread));
    }

    fn end_shift(&self) {
        let mut entries = self.entries.take();
        entries.retain(|entry| {
            let duty = &entry.duty;
            let is_counted = entry.phase.get() == Phase::Exploring && entry.unit.strong_count() > 0;
            let is_excused = duty.excused_until.get() > self.samples.get();
            let is_busy = duty.countdown.replace(entry.countdown()).abs_diff(entry.countdown()) >= BUSY;
            duty.turns_left.update(|turns| if is_busy { MEMORY } else { turns.saturating_sub(1) });
            duty.listed.set(is_counted);
            duty.resting.set(is_counted && !is_excused && duty.turns_left.get() > 0);
            entry.stride.set(if duty.resting.get() { (TURN / SHIFT) as u32 } else { 1 });
            if duty.resting.get() {
                entry.detach();
            }
            is_counted
        });
        self.entries.borrow_mut().append(&mut entries);
    }

    pub fn clear(&self) {
        self.entries.take();
    }
}
