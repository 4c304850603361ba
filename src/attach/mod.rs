//! How the interpreter comes to call us, and how we hear that compiled code has to stop.
//!
//! The driver knows only the traits here. [`Executors`] is the way that CPython's own JIT support offers, and
//! [`Monitoring`] is a slower one that every build has.

mod executors;
mod monitoring;

use std::rc::{Rc, Weak};

pub use executors::Executors;
pub use monitoring::Monitoring;

use crate::assumptions::Listener;
use crate::cpython::bytecode::{Decoded, InstrPtr};
use crate::cpython::{Code, Frame, Gil, StackTop, Thread};

/// What is attached to instructions.
pub trait EntryHandler: 'static {
    /// Runs in place of the instruction. Gives the one that the thread's current frame goes on at, or `None` with an
    /// exception set. The handler may have been detached and freed once other code has run.
    fn reached(&self, frame: Frame, top: StackTop, thread: Thread) -> Option<InstrPtr>;

    /// The same from a callback, after which the interpreter goes on with the frame at that address, wherever that has been
    /// put. False means that an exception is set, for which that frame has no handler.
    fn reached_in_callback(&self, frame: Frame, thread: Thread) -> bool;

    /// It is no longer attached to one of its instructions, whether by our doing or by CPython's.
    fn detached(self: Rc<Self>, gil: Gil);
}

pub trait Attachment<H: EntryHandler> {
    /// To be called before attaching. `remove_all` is called once if every handler has to be detached at once. The
    /// error says why nothing can be attached.
    fn prepare(&self, remove_all: Box<dyn FnOnce(Gil)>) -> Result<(), &'static str>;

    /// Has the interpreter call the handler at a `RESUME` or a `JUMP_BACKWARD`, unless something is attached there
    /// already or there is no room.
    fn attach(&self, code: Code, instruction: &Decoded, handler: &Rc<H>);

    fn handler_at(&self, code: Code, offset: u32) -> Option<Rc<H>>;

    fn detach(&self, code: Code, offset: u32);

    /// Leaves the code as if nothing had ever been attached to it.
    fn detach_all(&self, code: Code);

    fn subscribe(&self, listener: Weak<dyn Listener>) -> Box<dyn Subscription>;

    /// The code is being freed.
    fn forget(&self, _: Code) {}

    /// The JIT has been switched off, and has detached from all code.
    fn withdraw(&self) {}

    /// If subscribers do not hear at once that a tool has started: the version of instrumentation that they count on.
    fn tool_version(&self) -> Option<u64> {
        None
    }

    /// Tells them if that has changed.
    fn notice_tools(&self) {}

    /// What the interpreter spends on reaching a handler, beyond [`crate::policy::cost_model::ENTRY`].
    fn entry_cost(&self) -> f64 {
        0.0
    }
}

/// Tells a listener when a tool starts watching some code, or something writes to the locals of one of its frames.
/// Dropping it may do so too.
pub trait Subscription {
    /// It fails only for lack of memory.
    fn add(&mut self, code: Code) -> Option<()>;
}
