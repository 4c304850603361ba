//! The abstract interpreter.
//!
//! It runs a trace's uops on symbols, and emits SSA for whatever it cannot decide. Start with `walker`, which explains
//! the walk, and go on to `join` and `shape`, which explain what happens where paths meet. The other files add the
//! walker's methods for one topic each. They share these terms:
//!
//! - *Foreign code* is whatever may run code that the trace does not contain: most of CPython's C API, a Python
//!   function that is not inlined, or a finalizer. It may look at the frames and change any object.
//! - A *virtual* number, object or frame exists only in the abstract state. To *materialize* it is to emit the code
//!   that makes the *real* one. An exit carries a recipe for each virtual value instead.
//! - The slots of all abstract frames lie in one vector, the *pool*, and each frame is a window on it.
//! - A frame is *linked* when it is real and in the thread's chain of frames. To *show* a frame is to link it and write
//!   its locals and its position, so that foreign code finds what the interpreter would have there.
//! - A *fact* is something that is known on one path only, such as the outcome of a guard or the content of a field.
//! - A *loss* is a reference that the interpreter gives up during the current step.

mod arithmetic;
mod branches;
mod budget;
mod calls;
mod dicts;
mod exceptions;
mod facts;
mod flow;
mod frames;
mod generators;
mod grouping;
mod helpers;
mod hoisting;
mod join;
mod machine;
mod memory;
mod numbers;
mod objects;
mod pass_counter;
mod references;
mod releases;
mod report;
mod scalars;
mod shape;
mod snapshots;
mod state;
mod untracked;
mod values;
mod virtual_exceptions;
mod walker;

pub use budget::Declined;
pub use flow::runs_foreign_code;
pub use pass_counter::counts_passes;
pub use report::{GuardNote, Report, Rule};
pub use walker::analyze;
