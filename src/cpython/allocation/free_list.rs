//! Lists of dead objects that wait to be used again.

use std::cell::Cell;

use super::Dead;
use crate::cpython::memory::structs::{_Py_freelist, _Py_freelists, PyInterpreterState, PyObject};
use crate::cpython::memory::{Live, Member, Presents, Ptr};
use crate::cpython::{Gil, GilCell, Obj, Owned, binding, c, imports};
use crate::layout::Key;

/// Stands in for the interpreter's lists, in a series where those have another form.
static SUBSTITUTES: GilCell<[OwnList; 32]> = GilCell::new([const { OwnList::new() }; _]);

pub(in crate::cpython) fn find_free_lists(gil: Gil) -> usize {
    if PyInterpreterState::object_state_freelists.exists() {
        return gil.interpreter().0.address_of(PyInterpreterState::object_state_freelists).address();
    }
    let lists = SUBSTITUTES.get(gil);
    assert!(
        _Py_freelists::tuples.offset() + c(Key::PyTuple_MAXSAVESIZE) * c(Key::sizeof__Py_freelist)
            <= size_of_val(lists) as i64
    );
    lists.as_ptr() as usize
}

/// It needs no GIL, and is zero until the interpreter is bound.
#[inline(always)]
pub fn free_lists_address() -> usize {
    binding::free_lists()
}

#[inline(always)]
pub(super) fn all_lists(_: Gil) -> Live<_Py_freelists> {
    // SAFETY: the token shows that they have been found.
    unsafe { Ptr::at(free_lists_address()).live() }
}

/// Gives back the memory of all that wait in the substitutes. CPython empties its own lists.
pub(super) fn release_substitutes(gil: Gil) {
    let (lists, start) = (SUBSTITUTES.get(gil), SUBSTITUTES.get(gil).as_ptr() as usize);
    let position = |member: Member<_Py_freelists, _Py_freelist>| start + member.offset() as usize;
    for list in lists {
        let at = list.0.as_ptr() as usize;
        while let Some(spare) = list.get().pop().map(|spare| spare.leak().0.ptr()) {
            // SAFETY: the list says which allocator the memory is from, and whether there is a header before it.
            unsafe {
                if at == position(_Py_freelists::dictkeys) {
                    imports::PyMem_Free(spare.cast());
                } else if at == position(_Py_freelists::floats) || at == position(_Py_freelists::ints) {
                    imports::PyObject_Free(spare);
                } else {
                    imports::PyObject_Free(spare.byte_offset(-c(Key::sizeof_PyGC_Head)));
                }
            }
        }
    }
}

/// It is linked through the objects' reference counts, and leaves the rest of them as it was.
#[derive(Clone, Copy)]
pub(super) struct FreeList(pub Live<_Py_freelist>);

/// The memory of a list of ours.
#[repr(transparent)]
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
    /// One of the interpreter's.
    #[inline(always)]
    pub fn of(gil: Gil, member: Member<_Py_freelists, _Py_freelist>) -> FreeList {
        FreeList(all_lists(gil).embedded(member))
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
