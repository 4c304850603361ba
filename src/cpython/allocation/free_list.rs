//! Lists of dead objects that wait to be used again.

use std::cell::Cell;

use super::Dead;
use crate::cpython::memory::structs::{_Py_freelist, PyInterpreterState, PyObject};
use crate::cpython::memory::{Live, Member, Presents, Ptr};
use crate::cpython::{Gil, Obj, Owned, imports};

/// It is linked through the objects' reference counts, and leaves the rest of them as it was.
#[derive(Clone, Copy)]
pub(super) struct FreeList(pub Live<_Py_freelist>);

/// The memory of a list of ours.
pub(super) struct OwnList([Cell<usize>; 2]);

impl OwnList {
    pub const fn new() -> OwnList {
        OwnList([const { Cell::new(0) }; 2])
    }

    #[inline(always)]
    pub fn get(&self) -> FreeList {
        // SAFETY: the struct is a pointer and a size, and zeros make it empty.
        FreeList(unsafe { Ptr::at(self.0.as_ptr() as usize).live() })
    }
}

impl FreeList {
    /// One of CPython's own.
    #[inline(always)]
    pub fn of(gil: Gil, member: Member<PyInterpreterState, _Py_freelist>) -> FreeList {
        FreeList(gil.interpreter().0.embedded(member))
    }

    /// Keeps the object if the list is shorter than `limit`, and else frees its memory.
    ///
    /// # Safety
    ///
    /// The object has a header for the collector, is untracked and holds nothing. The list is for its kind.
    #[inline(always)]
    pub unsafe fn keep_or_free(self, object: Dead, limit: usize) {
        // SAFETY: by the contract.
        if self.has_room(limit) { self.push(object) } else { unsafe { imports::PyObject_GC_Del(*object) } }
    }

    /// The size of a list that has been shut down is negative.
    #[inline(always)]
    pub fn has_room(self, limit: usize) -> bool {
        (self.0.get(_Py_freelist::size) as usize) < limit
    }

    #[inline(always)]
    pub fn push(self, object: Dead) {
        object.0.0.set(PyObject::ob_refcnt_full, self.0.get(_Py_freelist::freelist).address() as i64);
        self.0.set(_Py_freelist::freelist, object.0.to_c());
        self.0.cell(_Py_freelist::size).update(|size| size + 1);
    }

    /// The caller fills it in.
    #[inline(always)]
    pub fn pop(self) -> Option<Owned> {
        // SAFETY: the list holds objects.
        let object = unsafe { Option::<Obj>::from_c(self.0.get(_Py_freelist::freelist)) }?;
        self.0.set(_Py_freelist::freelist, Ptr::at(object.0.get(PyObject::ob_refcnt_full) as usize));
        self.0.cell(_Py_freelist::size).update(|size| size - 1);
        object.0.set(PyObject::ob_refcnt_full, 1);
        // SAFETY: that is this reference.
        Some(unsafe { object.assume_owned() })
    }
}
