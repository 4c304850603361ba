//! Attaching as a tool of `sys.monitoring`, which every build of CPython has. See [`crate::cpython::instrumentation`].

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::{Attachment, EntryHandler, Subscription};
use crate::assumptions::Listener;
use crate::cpython::bytecode::{Decoded, InstrPtr};
use crate::cpython::instrumentation::{Client, Reply, Tool};
use crate::cpython::{Code, Gil, Thread, monitoring};
use crate::policy::cost_model;
use crate::reasons::Reason;

/// It lives for good. No `RefCell` is borrowed while a handler or a listener runs.
pub struct Monitoring<H> {
    gil: Gil,
    tool: &'static Tool,
    handlers: RefCell<FxHashMap<InstrPtr, Rc<H>>>,
    /// The code that has been attached to, with the offsets that have had a handler. Hidden code gets no events.
    codes: RefCell<FxHashMap<Code, Vec<u32>>>,
    listeners: RefCell<FxHashMap<Code, Vec<Weak<dyn Listener>>>>,
    /// The interpreter's, when it was last looked at. CPython does not say when a tool starts.
    tool_version: Cell<u64>,
    agrees_with_layout: OnceCell<bool>,
}

impl<H: EntryHandler> Monitoring<H> {
    pub fn new(gil: Gil) -> Option<&'static Monitoring<H>> {
        let (handlers, codes, listeners, agrees_with_layout) = Default::default();
        let (tool, tool_version) = (Tool::get(gil)?, Cell::new(gil.interpreter().tool_version()));
        Some(Box::leak(Box::new(Monitoring {
            gil,
            tool,
            handlers,
            codes,
            listeners,
            tool_version,
            agrees_with_layout,
        })))
    }

    /// Tells the listeners that depend on the code.
    pub fn invalidate(&self, code: Code) {
        let listeners = self.listeners.borrow_mut().remove(&code).unwrap_or_default();
        listeners
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|it| it.invalidated(self.gil, Reason::InvalidatedByCpython));
    }

    fn remove_handler(&self, site: InstrPtr) {
        let handler = self.handlers.borrow_mut().remove(&site);
        handler.into_iter().for_each(|handler| handler.detached(self.gil));
    }

    fn remove_handlers(&self, code: Code) {
        let offsets = self.codes.borrow_mut().get_mut(&code).map(std::mem::take).unwrap_or_default();
        offsets.into_iter().for_each(|offset| self.remove_handler(code.instruction(offset)));
    }

    /// Leaves all code to the interpreter, until it is armed again.
    #[cold]
    fn stop(&self) {
        self.tool_version.set(self.gil.interpreter().tool_version());
        let depended_on: Vec<Code> = self.listeners.borrow().keys().copied().collect();
        depended_on.into_iter().for_each(|code| self.invalidate(code));
        self.attached_code().into_iter().for_each(|code| self.remove_handlers(code));
    }

    fn attached_code(&self) -> Vec<Code> {
        self.codes.borrow().keys().copied().collect()
    }

    #[inline(always)]
    fn check_tool_version(&self) {
        if self.gil.interpreter().tool_version() != self.tool_version.get() {
            self.stop();
        }
    }

    fn remove_events(&self, code: Code) {
        self.remove_handlers(code);
        if self.codes.borrow_mut().remove(&code).is_some() && !code.is_hidden() {
            self.tool.leave(code);
        }
    }
}

impl<H: EntryHandler> Client for Monitoring<H> {
    fn reached(&self, thread: Thread) -> Reply {
        self.check_tool_version();
        let frame = thread.frame();
        // Its count lies in a cache line of its own, which a large program would miss on each arrival.
        let Some(handler) = self.handlers.borrow().get(&frame.instruction()).map(Rc::as_ptr) else {
            return Reply::Disable;
        };
        // SAFETY: the table has a reference to it until other code runs, after which a handler does not look at itself.
        let handler = unsafe { &*handler };
        // Not every series attends to them before the event.
        if thread.has_events() || handler.reached_in_callback(frame, thread) { Reply::Continue } else { Reply::Raised }
    }

    fn displaced(&self) {
        self.all_code_watched();
        self.tool.release();
    }

    fn all_code_watched(&self) {
        self.stop();
        self.attached_code().into_iter().for_each(|code| self.remove_events(code));
    }

    fn code_watched(&self, code: Code) {
        self.invalidate(code);
        self.remove_events(code);
    }
}

impl<H: EntryHandler> Attachment<H> for &'static Monitoring<H> {
    fn prepare(&self, _: Box<dyn FnOnce(Gil)>) -> Result<(), &'static str> {
        self.check_tool_version();
        self.tool.claim(*self).then_some(()).ok_or("no tool id of sys.monitoring is free")?;
        let agrees = self.agrees_with_layout.get_or_init(|| self.tool.agrees_with_layout());
        agrees.then_some(()).ok_or("this build of CPython differs from our layout table in its instrumentation")
    }

    fn attach(&self, code: Code, instruction: &Decoded, handler: &Rc<H>) {
        if !code.is_hidden() {
            let has_events = || self.codes.borrow().contains_key(&code) || self.tool.set_events(code, true);
            if monitoring::is_monitored(Thread::current(self.gil), code) || !has_events() {
                return handler.clone().detached(self.gil);
            }
            self.tool.enable(code, instruction);
        }
        let (offset, mut codes) = (instruction.position.offset, self.codes.borrow_mut());
        let offsets = codes.entry(code).or_default();
        if let Err(position) = offsets.binary_search(&offset) {
            offsets.insert(position, offset);
        }
        self.handlers.borrow_mut().entry(code.instruction(offset)).or_insert_with(|| handler.clone());
    }

    fn handler_at(&self, code: Code, offset: u32) -> Option<Rc<H>> {
        self.handlers.borrow().get(&code.instruction(offset)).cloned()
    }

    fn detach(&self, code: Code, offset: u32) {
        self.remove_handler(code.instruction(offset));
    }

    fn detach_all(&self, code: Code) {
        self.remove_events(code);
    }

    fn forget(&self, code: Code) {
        self.remove_handlers(code);
        self.codes.borrow_mut().remove(&code);
        self.listeners.borrow_mut().remove(&code);
    }

    /// The id is kept, since giving it up would have CPython instrument all code anew.
    fn withdraw(&self) {
        self.stop();
    }

    fn subscribe(&self, listener: Weak<dyn Listener>) -> Box<dyn Subscription> {
        self.check_tool_version();
        Box::new(Subscriber { monitoring: *self, listener })
    }

    fn tool_version(&self) -> Option<u64> {
        Some(self.tool_version.get())
    }

    fn notice_tools(&self) {
        self.check_tool_version();
    }

    fn entry_cost(&self) -> f64 {
        cost_model::CALLBACK
    }
}

struct Subscriber<H: 'static> {
    monitoring: &'static Monitoring<H>,
    listener: Weak<dyn Listener>,
}

impl<H> Subscription for Subscriber<H> {
    fn add(&mut self, code: Code) -> Option<()> {
        let mut listeners = self.monitoring.listeners.borrow_mut();
        let listeners = listeners.entry(code).or_default();
        // Those that have gone are left out whenever the list would grow.
        if listeners.len() == listeners.capacity() {
            listeners.retain(|listener| listener.strong_count() > 0);
        }
        listeners.push(self.listener.clone());
        Some(())
    }
}
