//! Attaching by objects that CPython takes for its own JIT's executors. See [`crate::cpython::executor`].

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::{Attachment, EntryHandler, Subscription};
use crate::assumptions::Listener;
use crate::cpython::bytecode::{Decoded, InstrPtr};
use crate::cpython::executor::{ExecutorClasses, Sentinel, SiteOwner};
use crate::cpython::{Code, Frame, Gil, Owned, StackTop, Thread};
use crate::reasons::Reason;

pub struct Executors<H> {
    classes: Rc<ExecutorClasses<H>>,
    /// CPython removes all its executors before it installs a frame evaluator, which may be a copy of the interpreter
    /// that cannot run them. It does not know of our sites, so one sentinel listens on their behalf.
    guard: RefCell<Option<Sentinel>>,
}

impl<H: EntryHandler> SiteOwner for H {
    #[inline(always)]
    fn reached(&self, frame: Frame, top: StackTop, thread: Thread) -> Option<InstrPtr> {
        EntryHandler::reached(self, frame, top, thread)
    }

    fn site_removed(self: Rc<Self>, gil: Gil) {
        self.detached(gil);
    }
}

impl<H: EntryHandler> Executors<H> {
    /// It fails only for lack of memory. The process must be allowed to make code.
    pub fn new(gil: Gil) -> Option<Executors<H>> {
        let classes = ExecutorClasses::new(gil)?;
        classes.rehearse_invalidation()?;
        Some(Executors { classes: Rc::new(classes), guard: RefCell::new(None) })
    }

    /// An executor for a host to install.
    pub fn new_executor(&self, handler: &Rc<H>) -> Option<Owned> {
        self.classes.new_site(handler)
    }
}

impl<H: EntryHandler> Attachment<H> for Executors<H> {
    fn prepare(&self, remove_all: Box<dyn FnOnce(Gil)>) -> Result<(), &'static str> {
        if !self.guard.borrow().as_ref().is_some_and(Sentinel::is_valid) {
            drop(self.guard.replace(self.classes.new_sentinel(remove_all)));
        }
        self.guard.borrow().as_ref().map(drop).ok_or("there is not enough memory")
    }

    fn attach(&self, code: Code, instruction: &Decoded, handler: &Rc<H>) {
        self.classes.install(code, instruction, handler);
    }

    fn handler_at(&self, code: Code, offset: u32) -> Option<Rc<H>> {
        self.classes.site_at(code, offset).map(|site| site.owner())
    }

    fn detach(&self, code: Code, offset: u32) {
        self.classes.site_at(code, offset).into_iter().for_each(|site| site.detach());
    }

    fn detach_all(&self, code: Code) {
        self.classes.detach_all(code);
    }

    fn subscribe(&self, listener: Weak<dyn Listener>) -> Box<dyn Subscription> {
        Box::new(Sentinels { classes: self.classes.clone(), listener, sentinels: Vec::new() })
    }
}

struct Sentinels<H> {
    classes: Rc<ExecutorClasses<H>>,
    listener: Weak<dyn Listener>,
    sentinels: Vec<Sentinel>,
}

impl<H: EntryHandler> Subscription for Sentinels<H> {
    fn add(&mut self, code: Code) -> Option<()> {
        if !self.sentinels.last().is_some_and(Sentinel::has_room) {
            let listener = self.listener.clone();
            let notify = move |gil| {
                listener.upgrade().into_iter().for_each(|it| it.invalidated(gil, Reason::InvalidatedByCpython))
            };
            self.sentinels.push(self.classes.new_sentinel(notify)?);
        }
        self.sentinels.last_mut().map(|sentinel| sentinel.depend_on(*code))
    }
}
