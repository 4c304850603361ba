//! The running CPython, as typed views of its memory and one table of its functions.
//!
//! Raw access stays in this folder. What the layers above get, and what is left to them:
//!
//! - **The GIL.** A [`Gil`] stands for holding the main interpreter's. Views cannot leave their thread, and come only
//!   from a token, from another view or from CPython's call, so a view proves as much as a token does.
//! - **Structs and widths.** A view such as [`Code`] is never null and points at the struct of its name. It reads
//!   members with the types that CPython's headers give them. Making one from an [`Obj`] checks the class, or else is
//!   `unsafe`.
//! - **Ownership.** A strong reference is an [`Owned`] or an [`OwnedRef`], which gives it up when dropped. Giving up a
//!   reference that is not held in one of those is `unsafe`.
//! - **Not checked:** a view is a borrowed reference with no lifetime. As in C, its user must know what keeps the object
//!   alive, and must leave frames as the interpreter expects to find them.

mod allocation;
pub mod arena_allocator;
mod binding;
pub mod bytecode;
pub mod collector;
mod exceptions;
pub mod executor;
pub mod field;
mod frame;
pub mod function_watcher;
pub mod generator_slots;
mod gil;
pub mod imports;
pub mod instrumentation;
mod interception;
mod interpreter;
pub mod locals_proxy;
mod memory;
pub mod monitoring;
pub mod numpy;
mod objects;
mod opcodes;
mod private_classes;
pub mod restart;
pub mod retirement;
pub mod self_test;
mod series;
mod stack_ref;
mod thread;
mod traceback;
pub mod uop_trace;

pub use allocation::{
    Dead, DictMaker, ImmortalCell, SpareObjects, boxes, free_lists_address, functions, lists, tuples,
};
pub use binding::{Name, bind, interpreter_address, is_bound, known_address, layout};
pub use exceptions::{Exception, HandledException, Part, raise};
pub use frame::{Frame, FrameMemory, StackTop, in_release_order};
pub use gil::{Gil, GilCell};
pub use interpreter::{Interpreter, Pending, PendingCall};
pub use memory::{c, has, holds};
pub use objects::*;
pub use series::errors;
pub use stack_ref::{OwnedRef, Slot, StackRef};
pub use thread::Thread;
pub use traceback::{FrameObject, Traceback};
