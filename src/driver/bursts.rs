//! Detaches and attaches entry points for [`crate::policy::bursts`].

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{EntryPoint, Jit};
use crate::policy::bursts::{Counting, Schedule, Turn};
use crate::policy::entry::Phase;

#[derive(Default)]
pub struct State {
    schedule: Cell<Schedule>,
    /// The entry points that are being counted, which are in one list or the other.
    members: RefCell<Vec<Rc<EntryPoint>>>,
    idle: RefCell<Vec<Rc<EntryPoint>>>,
}

#[derive(Default)]
pub struct Membership {
    is_listed: Cell<bool>,
    is_paused: Cell<bool>,
    counting: RefCell<Counting>,
}

impl Membership {
    pub fn is_paused(&self) -> bool {
        self.is_paused.get()
    }
}

impl EntryPoint {
    /// Has each arrival count for one, from when its code is next armed.
    pub fn end_pause(&self) {
        self.countdown.set_weight(1);
        self.attach_later();
    }

    fn attach_later(&self) {
        if self.bursts.is_paused.replace(false) {
            self.code.upgrade().inspect(|code| code.is_armed.set(false));
        }
    }
}

impl Jit {
    /// As in [`crate::policy::entry::Situation`].
    pub(super) fn working_set(&self) -> usize {
        self.bursts.members.borrow().len() + self.speculations.borrow().len()
    }

    /// Has every arrival counted for this many samples, and after that in bursts. The code may need arming afterwards.
    pub(super) fn count_in_full(&self, entry: &Rc<EntryPoint>, samples: u64) {
        if entry.phase() != Phase::Exploring || !self.tuning().counts_in_bursts {
            return;
        }
        if samples > 0 {
            entry.bursts.counting.borrow_mut().count_in_full_until(self.bursts.schedule.get().samples + samples);
            entry.end_pause();
        }
        if !entry.bursts.is_listed.replace(true) {
            entry.bursts.counting.borrow_mut().begin(self.bursts.schedule.get().samples, entry.countdown.left());
            self.bursts.members.borrow_mut().push(entry.clone());
        }
    }
}

impl State {
    /// Call this for each sample.
    pub fn advance(&self) {
        let mut schedule = self.schedule.get();
        let turn = schedule.advance(self.members.borrow().len());
        self.schedule.set(schedule);
        match turn {
            Some(Turn::BurstBegins) => self.begin_burst(),
            Some(Turn::Review { includes_idle, .. }) => self.review(&schedule, includes_idle),
            None => {}
        }
    }

    /// Its countdown has ended, which shows it to be busy. One that was taken to be idle need not wait for a review.
    pub fn notice_busy(&self, entry: &Rc<EntryPoint>) {
        let (schedule, membership) = (self.schedule.get(), &entry.bursts);
        let is_counted = membership.is_listed.get() && entry.phase() == Phase::Exploring;
        if is_counted && membership.counting.borrow_mut().pauses_at_once(&schedule, entry.countdown.left()) {
            self.members.borrow_mut().extend(self.idle.borrow_mut().extract_if(.., |idle| Rc::ptr_eq(idle, entry)));
            membership.is_paused.set(true);
            entry.countdown.set_weight(schedule.cycle);
            entry.detach();
        }
    }

    fn begin_burst(&self) {
        let paused: Vec<_> = self.members.borrow().iter().filter(|entry| entry.bursts.is_paused()).cloned().collect();
        paused.iter().for_each(|entry| entry.attach_later());
        paused.iter().filter_map(|entry| entry.code.upgrade()).for_each(|code| _ = code.arm());
    }

    fn review(&self, schedule: &Schedule, includes_idle: bool) {
        let mut members = self.members.take();
        if includes_idle {
            members.append(&mut self.idle.borrow_mut());
        }
        members.retain(|entry| {
            if entry.bursts.is_paused() {
                return true;
            }
            let is_counted = entry.phase() == Phase::Exploring && entry.code.strong_count() > 0;
            let pauses = entry.bursts.counting.borrow_mut().pauses(schedule, entry.countdown.left()) && is_counted;
            entry.bursts.is_listed.set(is_counted);
            entry.bursts.is_paused.set(pauses);
            entry.countdown.set_weight(if pauses { schedule.cycle } else { 1 });
            if pauses {
                entry.detach();
            }
            is_counted
        });
        self.idle.borrow_mut().extend(members.extract_if(.., |entry| entry.bursts.counting.borrow().is_idle()));
        self.members.borrow_mut().append(&mut members);
    }

    pub fn clear(&self) {
        self.members.take();
        self.idle.take();
    }
}
