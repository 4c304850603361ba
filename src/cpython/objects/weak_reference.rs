//! Weak references.

use super::{Obj, object_view};
use crate::cpython::memory::members;
use crate::cpython::memory::structs::PyWeakReference;
use crate::uops::Known;

object_view! {
    pub struct WeakReference(PyWeakReference) of WeakReference;
}

impl WeakReference {
    members! {
        fn target: Obj = PyWeakReference::wr_object;
        pub fn callback: Option<Obj> = PyWeakReference::wr_callback;
        /// It is -1 until something has asked for it.
        pub(super) fn remembered_hash: i64 = PyWeakReference::hash;
    }

    /// An object that is being freed counts as gone, even before its weak references have been cleared.
    #[inline(always)]
    pub fn referent(self) -> Option<Obj> {
        Some(self.target()).filter(|target| !target.is(Known::None) && target.refcount() != 0)
    }
}
