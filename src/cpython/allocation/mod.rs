//! Short cuts for making and freeing the commonest objects.
//!
//! As with CPython's own free lists, an object that is used again does not count toward the next collection.

pub mod boxes;
mod collector;
mod dicts;
mod free_list;
pub mod functions;
pub mod lists;
mod patterns;
mod spares;
mod texts;
pub mod tuples;

use std::ops::Deref;

pub use boxes::ImmortalCell;
pub use dicts::DictMaker;
pub(super) use free_list::find_free_lists;
pub use free_list::free_lists_address;
pub use spares::SpareObjects;
pub use texts::SpareTexts;

use super::memory::structs::PyTypeObject;
use super::{Obj, Owned, imports};

/// An object whose last reference has gone, and which has yet to be freed.
#[repr(transparent)]
#[must_use]
pub struct Dead(Obj);

impl Dead {
    /// # Safety
    ///
    /// Its count is zero, and nothing else will free it.
    #[inline(always)]
    pub unsafe fn new(object: Obj) -> Dead {
        Dead(object)
    }

    /// As the interpreter does, so it may run any code.
    #[inline(always)]
    pub fn free(self) {
        // SAFETY: the type's invariant.
        unsafe { imports::_Py_Dealloc(self.0) }
    }

    /// The same, but unheard by a reference tracer, and with no guard against deep recursion.
    #[inline(always)]
    pub fn free_by_slot(self) {
        // SAFETY: the type's invariant. Every class has the slot.
        unsafe { self.class().0.get(PyTypeObject::tp_dealloc).unwrap_unchecked()(self.0) }
    }

    /// Gives it one reference again, so that it can die later.
    #[inline(always)]
    pub fn revive(self) -> Owned {
        self.set_refcount(1);
        // SAFETY: that is this one.
        unsafe { self.0.assume_owned() }
    }
}

impl Deref for Dead {
    type Target = Obj;

    #[inline(always)]
    fn deref(&self) -> &Obj {
        &self.0
    }
}
