//! Choosing the way in which the interpreter calls us.

use std::cell::{Cell, OnceCell};

use super::{EntryPoint, Jit};
use crate::attach::{Attachment, Executors, Monitoring};
use crate::cpython::Frame;
use crate::cpython::locals_proxy::{self, OnWrite};
use crate::policy::options::Attach;
use crate::runtime::Runtime;
use crate::wording::say;

/// Each is set up when it is first chosen, and stays.
#[derive(Default)]
pub struct State {
    executors: OnceCell<Executors<EntryPoint>>,
    monitoring: OnceCell<&'static Monitoring<EntryPoint>>,
    chosen: Cell<Option<&'static dyn Attachment<EntryPoint>>>,
    has_complained: Cell<bool>,
}

impl Jit {
    pub(super) fn choose_attachment(&'static self, wanted: Attach) -> Result<(), &'static str> {
        let (state, has_executors) = (&self.attaching, self.gil.interpreter().has_executors());
        let attachment: &dyn Attachment<EntryPoint> = match wanted {
            Attach::Executors if !has_executors => {
                return Err("executors need CPython 3.15 with --enable-experimental-jit");
            }
            Attach::Executors | Attach::Auto if has_executors => {
                get_or_make(&state.executors, || Executors::new(self.gil)).ok_or("there is not enough memory")?
            }
            _ => {
                let on_write = OnWrite { before: before_write_to_locals, after: after_write_to_locals };
                let make = || locals_proxy::watch_writes(self.gil, on_write).and(Monitoring::new(self.gil));
                get_or_make(&state.monitoring, make).ok_or("sys.monitoring has been replaced")?
            }
        };
        state.chosen.set(Some(attachment));
        state.has_complained.set(false);
        self.prepare_attachment()
    }

    pub(super) fn attachment(&self) -> &'static dyn Attachment<EntryPoint> {
        self.attaching.chosen.get().expect("the JIT has been enabled")
    }

    pub(super) fn executors(&self) -> &Executors<EntryPoint> {
        self.attaching.executors.get().expect("a host has started the JIT")
    }

    fn prepare_attachment(&'static self) -> Result<(), &'static str> {
        self.attachment().prepare(Box::new(|_| self.detach_everything()))
    }

    /// Whether code can be attached to now. It says once why not.
    pub(super) fn can_attach(&'static self) -> bool {
        let problem = self.prepare_attachment().err();
        if let Some(problem) = problem.filter(|_| !self.attaching.has_complained.replace(true)) {
            say(&format!("running without the JIT: {problem}"));
        }
        problem.is_none()
    }
}

fn get_or_make<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Option<T>) -> Option<&T> {
    cell.get().or_else(|| make().map(|made| cell.get_or_init(|| made)))
}

fn before_write_to_locals(frame: Frame) {
    Runtime::get(frame.gil()).pinned_locals.pin(frame);
    Jit::of(frame.gil()).attaching.monitoring.get().inspect(|monitoring| monitoring.invalidate(frame.code()));
}

fn after_write_to_locals(frame: Frame) {
    Runtime::get(frame.gil()).pinned_locals.unpin(frame);
}
