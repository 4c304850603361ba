//! A recording whose constants are live objects, with the assumptions that keep them so.

use std::cell::{Cell, Ref, RefCell, RefMut};

use rustc_hash::FxHashSet;

use super::constants::{Interner, known_table};
use crate::assumptions::Dependent;
use crate::attach::Subscription;
use crate::compiler::trace::{ConstId, Recording, StepId};
use crate::cpython::{self, Code, Gil, Obj};
use crate::runtime::{Record, Runtime};

pub struct LiveRecording {
    dependent: Dependent,
    /// The byte that compiled code tests after foreign code has run.
    validity: Record<Cell<bool>>,
    recording: RefCell<Recording>,
    interner: RefCell<Interner>,
    /// The code objects that have steps in the recording.
    codes: RefCell<FxHashSet<Code>>,
    subscription: RefCell<Option<Box<dyn Subscription>>>,
    /// The steps after which the next alternative is to be the general form of the instruction.
    last_special_forms: RefCell<FxHashSet<StepId>>,
}

impl LiveRecording {
    /// Whoever listens to the two must call [`LiveRecording::invalidate`].
    pub fn new(gil: Gil, dependent: Dependent, subscription: Box<dyn Subscription>) -> LiveRecording {
        let validity = Runtime::get(gil).validity_bytes.take(Cell::default);
        validity.set(true);
        LiveRecording {
            dependent,
            validity,
            recording: RefCell::new(Recording::new(cpython::layout(), known_table(gil))),
            interner: RefCell::new(Interner::new(gil)),
            codes: RefCell::default(),
            subscription: RefCell::new(Some(subscription)),
            last_special_forms: RefCell::default(),
        }
    }

    /// An estimate of the memory in use, without the uops, which recordings share.
    pub fn bytes(&self) -> usize {
        /// The subscription and the listener.
        const FIXED: usize = 512;
        /// In `codes` and the subscription.
        const PER_CODE: usize = 128;
        let tables = self.recording().bytes() + self.interner.borrow().bytes() + self.dependent.bytes();
        FIXED + tables + PER_CODE * self.codes.borrow().len()
    }

    pub fn dependent(&self) -> &Dependent {
        &self.dependent
    }

    pub fn validity(&self) -> &Cell<bool> {
        &self.validity
    }

    pub fn is_valid(&self) -> bool {
        self.validity.get()
    }

    /// Makes running code leave, and says whether it was valid. This calls nothing of CPython's.
    pub fn invalidate(&self) -> bool {
        self.dependent.forget();
        self.validity.replace(false)
    }

    /// Frees what an invalid one no longer needs, though some region of it may still be running.
    pub fn unsubscribe(&self) {
        self.subscription.take();
    }

    pub fn recording(&self) -> Ref<'_, Recording> {
        self.recording.borrow()
    }

    pub fn recording_mut(&self) -> RefMut<'_, Recording> {
        self.recording.borrow_mut()
    }

    /// It must be valid.
    pub(super) fn intern(&self, object: Obj) -> ConstId {
        self.interner.borrow_mut().intern(&self.dependent, &mut self.recording.borrow_mut().constants, object)
    }

    /// The code that a step is in. It must be valid, which shows that the code is alive.
    pub fn code(&self, id: ConstId) -> Code {
        self.interner.borrow().code(id).filter(|_| self.is_valid()).expect("a valid recording has its code")
    }

    /// Makes a tool that watches `code`, or a write to the locals of one of its frames, invalidate this.
    pub fn depend_on(&self, code: Code) -> Option<()> {
        if !self.has_steps_of(code) {
            // CPython may call back while the subscription grows.
            let mut subscription = self.subscription.take()?;
            let added = subscription.add(code);
            self.subscription.replace(Some(subscription));
            added?;
            self.codes.borrow_mut().insert(code);
        }
        Some(())
    }

    pub fn has_steps_of(&self, code: Code) -> bool {
        self.codes.borrow().contains(&code)
    }

    pub(super) fn is_last_special_form(&self, step: StepId) -> bool {
        self.last_special_forms.borrow().contains(&step)
    }

    pub(super) fn set_last_special_form(&self, step: StepId) {
        self.last_special_forms.borrow_mut().insert(step);
    }
}
