//! Everything recorded and compiled from one code object under one set of assumptions.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use super::memory::Charge;
use super::{CodeState, Jit, Region};
use crate::assumptions::{Dependent, Listener};
use crate::cpython::Gil;
use crate::policy::entry::Event;
use crate::reasons::Reason;
use crate::recorder::LiveRecording;

pub struct Speculation {
    jit: &'static Jit,
    pub code: Weak<CodeState>,
    pub live: LiveRecording,
    /// Its activity when memory last ran short.
    pub last_activity: Cell<u64>,
    /// For its recording, while it is valid.
    pub(super) charge: Charge,
}

impl Speculation {
    /// It fails only for lack of memory.
    pub fn begin(code: &Rc<CodeState>) -> Option<Rc<Speculation>> {
        let jit = code.jit;
        jit.hold_reserve().then_some(())?;
        let speculation = Rc::new_cyclic(|this: &Weak<Speculation>| {
            let dependent = Dependent::new(jit.watchers(), this.clone());
            let live = LiveRecording::new(jit.gil, dependent, jit.attachment().subscribe(this.clone()));
            Speculation { jit, code: Rc::downgrade(code), live, last_activity: Cell::new(0), charge: Charge::new(jit) }
        });
        speculation.live.depend_on(code.code)?;
        jit.speculations.borrow_mut().insert(speculation.live.dependent().number(), speculation.clone());
        code.speculation.replace(Some(speculation.clone()));
        Some(speculation)
    }

    /// The regions that are installed.
    pub fn regions(&self) -> Vec<Rc<Region>> {
        let code = self.code.upgrade().filter(|_| self.live.is_valid());
        code.iter().flat_map(|code| code.entry_points()).filter_map(|entry| entry.region()).collect()
    }

    /// Keeps its code from being entered again, makes running code leave, and says whether it was valid. This calls
    /// nothing of CPython's.
    pub fn invalidate(self: &Rc<Speculation>, reason: Reason) -> bool {
        if !self.live.invalidate() {
            return false;
        }
        self.jit.speculations.borrow_mut().remove(&self.live.dependent().number());
        self.charge.set(0);
        self.jit.retire_speculation(self.clone());
        if let Some(code) = self.code.upgrade() {
            code.speculation.take();
            code.setbacks.update(|count| count.saturating_add(1));
            code.report(Event::Invalidated(reason));
        }
        true
    }
}

impl Listener for Speculation {
    fn invalidated(self: Rc<Self>, _: Gil, reason: Reason) {
        if self.invalidate(reason) && reason == Reason::InvalidatedByCpython {
            self.jit.notice_disarming();
        }
    }
}

impl Jit {
    /// The valid ones, oldest first.
    pub(super) fn speculations(&self) -> Vec<Rc<Speculation>> {
        self.speculations.borrow().values().cloned().collect()
    }
}
