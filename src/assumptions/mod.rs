//! What recorded code takes for constant, and hearing when that changes or dies.
//!
//! Compiled code keeps no user object alive. Every mortal constant is held by a watched class, dict entry or code
//! object, and CPython calls a watcher before that holder lets go.

mod dependent;
mod registry;
mod watchers;

use std::rc::Rc;

pub use dependent::Dependent;
pub use watchers::{Watchers, add_code_watcher};

use crate::cpython::Gil;
use crate::reasons::Reason;

/// What is thrown away, as a whole, when something that it relies on no longer holds.
pub trait Listener {
    /// It is called from inside CPython, and must run no Python code.
    fn invalidated(self: Rc<Self>, gil: Gil, reason: Reason);
}
