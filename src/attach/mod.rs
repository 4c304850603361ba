//! How the interpreter comes to call us, and how we hear that compiled code has to stop.
//!
//! The driver knows only the traits here. [`Executors`] is the way that CPython's own JIT support offers.

mod executors;

use std::rc::{Rc, Weak};

pub use executors::Executors;

use crate::assumptions::Listener;
use crate::cpython::bytecode::{Decoded, InstrPtr};
use crate::cpython::{Code, Frame, Gil, StackTop, Thread};

/// What is attached to instructions.
pub trait EntryHandler: 'static {
    /// Runs in place of the instruction. Gives the one that the thread's current frame goes on at, or `None` with an
    /// exception set. The handler may have been detached and freed once other code has run.
    fn reached(&self, frame: Frame, top: StackTop, thread: Thread) -> Option<InstrPtr>;

    /// It is no longer attached to one of its instructions, whether by our doing or by CPython's.
    fn detached(self: Rc<Self>, gil: Gil);
}

pub trait Attachment<H: EntryHandler> {
    /// To be called before attaching. `remove_all` is called once if every handler has to be detached at once. Says
    /// whether attaching is safe.
    fn prepare(&self, remove_all: Box<dyn FnOnce(Gil)>) -> bool;

    /// Has the interpreter call the handler at a `RESUME` or a `JUMP_BACKWARD`, unless something is attached there
    /// already or there is no room.
    fn attach(&self, code: Code, instruction: &Decoded, handler: &Rc<H>);

    fn handler_at(&self, code: Code, offset: u32) -> Option<Rc<H>>;

    fn detach(&self, code: Code, offset: u32);

    /// Leaves the code as if nothing had ever been attached to it.
    fn detach_all(&self, code: Code);

    fn subscribe(&self, listener: Weak<dyn Listener>) -> Box<dyn Subscription>;
}

/// Tells a listener when a tool starts watching some code, or something writes to the locals of one of its frames.
/// Dropping it may do so too.
pub trait Subscription {
    /// It fails only for lack of memory.
    fn add(&mut self, code: Code) -> Option<()>;
}
