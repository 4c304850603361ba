//! Everything recorded from one code object under one set of assumptions.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::rc::{Rc, Weak};

use rustc_hash::FxHashSet;

use super::region::Region;
use super::unit::{self, Unit};
use super::{jit, sampler};
use crate::compiler::trace::{ConstId, Constants, Recording, StepId};
use crate::cpython::constants::{Interner, known_table};
use crate::cpython::executors::Sentinel;
use crate::cpython::object::Obj;
use crate::cpython::watchers::{self, Dependent};
use crate::cpython::{runtime, sys};
use crate::reasons::Reason;

pub struct Generation {
    dependent: Dependent,
    pub(super) unit: Weak<Unit>,
    /// The byte that compiled code tests after foreign code has run.
    valid: Cell<bool>,
    recording: RefCell<Recording>,
    interner: RefCell<Interner>,
    /// The code objects that have steps in the recording.
    codes: RefCell<FxHashSet<Obj>>,
    sentinels: RefCell<Vec<Sentinel>>,
    stubborn: RefCell<FxHashSet<StepId>>,
    /// Its activity when memory last ran short.
    pub(super) last_activity: Cell<u64>,
}

fn known_constants() -> Constants {
    static KNOWN: std::sync::LazyLock<Constants> = std::sync::LazyLock::new(known_table);
    KNOWN.clone()
}

impl Generation {
    pub(super) fn begin(unit: &Rc<Unit>) -> Option<Rc<Generation>> {
        runtime::hold_ballast().then_some(())?;
        let dependent = Dependent(jit().fresh_number());
        let generation = Rc::new(Generation {
            dependent,
            unit: Rc::downgrade(unit),
            valid: Cell::new(true),
            recording: RefCell::new(Recording::new(sys::layout(), known_constants())),
            interner: RefCell::new(Interner::new(dependent, unit::entry_cell)),
            codes: RefCell::default(),
            sentinels: RefCell::default(),
            stubborn: RefCell::default(),
            last_activity: Cell::new(0),
        });
        generation.depend_on(unit.code)?;
        jit().generations.borrow_mut().insert(dependent, generation.clone());
        unit.generation.replace(Some(generation.clone()));
        Some(generation)
    }

    pub fn dependent(&self) -> Dependent {
        self.dependent
    }

    pub fn is_valid(&self) -> bool {
        self.valid.get()
    }

    pub(super) fn validity_byte(&self) -> usize {
        self.valid.as_ptr() as usize
    }

    pub fn recording(&self) -> Ref<'_, Recording> {
        self.recording.borrow()
    }

    pub fn recording_mut(&self) -> RefMut<'_, Recording> {
        self.recording.borrow_mut()
    }

    /// The generation must be valid.
    pub fn intern(&self, object: Obj) -> ConstId {
        self.interner.borrow_mut().intern(&mut self.recording.borrow_mut().constants, object)
    }

    /// Makes a tool that watches `code`, or a write to the locals of one of its frames, invalidate this.
    pub fn depend_on(&self, code: Obj) -> Option<()> {
        if !self.codes.borrow().contains(&code) {
            let last = self.sentinels.borrow_mut().pop_if(|sentinel| sentinel.has_room());
            let mut sentinel = last.or_else(|| Sentinel::new(self.dependent.0 as usize))?;
            sentinel.depend_on(code);
            self.sentinels.borrow_mut().push(sentinel);
            self.codes.borrow_mut().insert(code);
        }
        Some(())
    }

    pub(super) fn has_steps_of(&self, code: Obj) -> bool {
        self.codes.borrow().contains(&code)
    }

    /// Whether the step after this one is to be the general form of the instruction.
    pub fn is_stubborn(&self, step: StepId) -> bool {
        self.stubborn.borrow().contains(&step)
    }

    pub fn set_stubborn(&self, step: StepId) {
        self.stubborn.borrow_mut().insert(step);
    }

    /// The regions that are installed.
    pub(super) fn regions(&self) -> Vec<Rc<Region>> {
        let unit = self.unit.upgrade().filter(|_| self.is_valid());
        unit.iter().flat_map(|unit| unit.entries()).filter_map(|entry| entry.region()).collect()
    }

    /// Keeps its code from being entered again, and makes running code leave. This calls nothing of CPython's.
    pub(super) fn invalidate(self: &Rc<Generation>, reason: Reason) {
        if !self.valid.replace(false) {
            return;
        }
        let jit = jit();
        jit.generations.borrow_mut().remove(&self.dependent);
        jit.dead_generations.borrow_mut().push(self.clone());
        watchers::forget(self.dependent);
        if let Some(unit) = self.unit.upgrade() {
            unit.generation.take();
            unit.setbacks.update(|count| count.saturating_add(1));
            unit.entries().iter().for_each(|entry| entry.start_over(reason));
        }
    }

    /// Frees what an invalid generation no longer needs, though some region of it may still be running.
    pub(super) fn release(&self) {
        self.sentinels.take();
    }
}

fn invalidate(dependent: Dependent, reason: Reason) -> bool {
    let generation = jit().generations.borrow().get(&dependent).cloned();
    generation.inspect(|generation| generation.invalidate(reason)).is_some()
}

/// Discards everything that has been recorded or compiled.
pub fn discard_all(reason: Reason) {
    let generations: Vec<_> = jit().generations.borrow().values().cloned().collect();
    generations.iter().for_each(|generation| generation.invalidate(reason));
}

pub(super) fn assumption_failed(dependent: Dependent) {
    invalidate(dependent, Reason::AssumptionChanged);
}

pub(super) fn tripped(word: usize) {
    if word == unit::ALL_SITES {
        unit::disarm_all();
    } else if invalidate(Dependent(word as u64), Reason::InvalidatedByCpython) {
        sampler::notice_disarming();
    }
}
