//! Lists, by way of CPython's own free list.

use super::free_list::FreeList;
use super::{Dead, collector};
use crate::cpython::memory::Ptr;
use crate::cpython::memory::structs::{PyInterpreterState, PyListObject};
use crate::cpython::{Gil, List, Owned, c, imports};
use crate::layout::Key;
use crate::uops::Known;

#[inline(always)]
fn free_list(gil: Gil) -> FreeList {
    FreeList::of(gil, PyInterpreterState::object_state_freelists_lists)
}

/// An empty list with room for so many items, which is no more than some other sequence has.
#[inline(always)]
pub fn with_capacity(gil: Gil, capacity: usize) -> Option<Owned<List>> {
    // SAFETY: every member of the list is set before the collector hears of it.
    unsafe {
        let items = if capacity == 0 { Ptr::NULL } else { imports::PyMem_Malloc(capacity * size_of::<usize>()) };
        if capacity > 0 && items.is_null() {
            return (imports::PyErr_NoMemory(gil), None).1;
        }
        let Some(list) = free_list(gil).pop().or_else(|| imports::_PyObject_GC_New(gil.class(Known::List))) else {
            return (imports::PyMem_Free(items), None).1;
        };
        let list = list.cast_owned::<List>();
        list.forget_items();
        list.get().0.set(PyListObject::ob_item, items.cast());
        list.get().0.set(PyListObject::allocated, capacity as i64);
        collector::track(**list);
        Some(list)
    }
}

/// # Safety
///
/// It is an exact list whose items have been let go.
#[inline(always)]
pub unsafe fn free_emptied(list: Dead) {
    // SAFETY: by the contract.
    unsafe {
        list.untrack();
        let items = list.cast::<List>().0.get(PyListObject::ob_item);
        if !items.is_null() {
            imports::PyMem_Free(items.cast());
        }
        free_list(list.gil()).keep_or_free(list, c(Key::Py_lists_MAXFREELIST) as usize);
    }
}

/// Gives a list the room that CPython would for this many items, unless it has enough.
pub fn grow_for(list: List, wanted: usize) -> Option<()> {
    if wanted <= list.capacity() as usize {
        return Some(());
    }
    let generous = (wanted + wanted / 8 + 6) & !3;
    let capacity = if wanted - list.len() > generous - wanted { wanted.next_multiple_of(4) } else { generous };
    // SAFETY: the list owns the block, and the new one has room for its items.
    let items =
        unsafe { imports::PyMem_Realloc(list.0.get(PyListObject::ob_item).cast(), capacity * size_of::<usize>()) };
    if items.is_null() {
        return (imports::PyErr_NoMemory(list.gil()), None).1;
    }
    list.0.set(PyListObject::ob_item, items.cast());
    list.0.set(PyListObject::allocated, capacity as i64);
    Some(())
}
