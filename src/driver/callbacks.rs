//! Noticing C code that keeps calling Python code, as `sum` does a generator and `sorted` its key.
//!
//! A trace can follow many such calls, but only from the start of the C function. Its caller may be called too seldom to
//! get hot by itself, so it is credited with the time that goes by.

use std::cell::Cell;
use std::time::Duration;

use super::Jit;
use crate::cpython::Thread;
use crate::cpython::bytecode::InstrPtr;
use crate::policy::entry::{EntryKind, Event, Phase};

/// The part of that time which following the calls is taken to save.
const SAVING: f64 = 0.5;

/// The call of C code under which the last sample found the running frame.
#[derive(Default)]
pub(super) struct LastCall(Cell<Option<InstrPtr>>);

impl Jit {
    pub(super) fn credit_caller_of_c(&'static self, last: &LastCall, thread: Thread, elapsed: Duration) {
        let is_called_from_c = thread.frames().nth(1).is_some_and(|frame| frame.is_entry());
        let caller = thread.frames().nth(2).filter(|frame| is_called_from_c && frame.any_code().is_some());
        let call = caller.map(|frame| frame.instruction());
        let (Some(caller), true) = (caller, last.0.replace(call) == call) else { return };
        let (code, offset) = (caller.code(), caller.offset());
        if code.is_hidden() || !code.decode(offset).is_call() {
            return;
        }
        let state = self.code_state(code);
        let around = state.entry_points().iter().rfind(|entry| {
            let ends_later = entry.position.sites.iter().any(|site| site.position.offset > offset);
            entry.position.kind == EntryKind::Function || entry.position.head <= offset && ends_later
        });
        if let Some(entry) = around.filter(|entry| entry.phase() == Phase::Exploring) {
            entry.report(Event::Inherited(elapsed.as_nanos() as f64 * SAVING));
        }
    }
}
