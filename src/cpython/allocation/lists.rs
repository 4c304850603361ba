//! Lists, by way of CPython's own free list, and free lists for their blocks of items.

use super::free_list::{FreeList, OwnList};
use super::{Dead, collector};
use crate::cpython::memory::Ptr;
use crate::cpython::memory::structs::{_Py_freelists, PyListObject, PyVarObject, void};
use crate::cpython::{Gil, List, Obj, Owned, c, imports};
use crate::layout::Key;
use crate::uops::Known;

#[inline(always)]
fn free_list(gil: Gil) -> FreeList {
    FreeList::of(gil, _Py_freelists::lists)
}

/// The room that CPython gives a list which grows to this many items.
#[inline(always)]
fn generous(length: usize) -> usize {
    (length + length / 8 + 6) & !3
}

const MOST_SPARES: usize = 3;

/// Blocks for the items of short lists, by their capacity less one. They are linked through their first word.
pub struct SpareLists([OwnList; 16]);

impl SpareLists {
    pub const fn empty() -> SpareLists {
        SpareLists([const { OwnList::new() }; _])
    }

    #[inline(always)]
    fn blocks(&self, capacity: usize) -> Option<FreeList> {
        self.0.get(capacity.wrapping_sub(1)).map(OwnList::get)
    }

    #[inline(always)]
    fn spare_block(&self, capacity: usize) -> Option<Ptr<void>> {
        Some(self.blocks(capacity)?.pop()?.leak().0.ptr().cast())
    }

    /// An empty list with room for so many items, which is no more than some other sequence has.
    #[inline(always)]
    pub fn with_capacity(&self, gil: Gil, capacity: usize) -> Option<Owned<List>> {
        // SAFETY: every member of the list is set before the collector hears of it.
        unsafe {
            let allocate = || imports::PyMem_Malloc(capacity * size_of::<usize>());
            let items = if capacity == 0 { Ptr::NULL } else { self.spare_block(capacity).unwrap_or_else(allocate) };
            if capacity > 0 && items.is_null() {
                return (imports::PyErr_NoMemory(gil), None).1;
            }
            let Some(list) = free_list(gil).pop().or_else(|| imports::_PyObject_GC_New(gil.class(Known::List))) else {
                return (imports::PyMem_Free(items), None).1;
            };
            let list = list.cast_owned::<List>();
            list.forget_items();
            set_room(*list, items, capacity);
            collector::track(**list);
            Some(list)
        }
    }

    /// Gives a full list the room that `append` would, if there is a spare block of that size.
    #[inline(never)]
    pub fn try_to_grow(&self, list: List) {
        let (length, capacity) = (list.len(), generous(list.len() + 1));
        let Some(block) = self.spare_block(capacity) else { return };
        for (index, item) in (0..).zip(list.items()) {
            // SAFETY: the block has room for more than these.
            unsafe { block.cast::<Obj>().offset(index).cell() }.set(*item);
        }
        self.take_room(list);
        set_room(list, block, capacity);
        list.0.set(PyVarObject::ob_size, length as i64);
    }

    /// Takes the block of a list whose items have been let go or moved, and leaves the list empty.
    #[inline(always)]
    pub fn take_room(&self, list: List) {
        let (block, spares) = (list.0.get(PyListObject::ob_item), self.blocks(list.capacity() as usize));
        list.forget_items();
        set_room(list, Ptr::NULL, 0);
        // SAFETY: nothing else has the block, which has room for at least the list's capacity.
        unsafe {
            match spares.filter(|spares| spares.has_room(MOST_SPARES)) {
                _ if block.is_null() => {}
                Some(spares) => spares.push(Dead(Obj::at(block.address()))),
                None => imports::PyMem_Free(block.cast()),
            }
        }
    }

    /// # Safety
    ///
    /// It is an exact list whose items have been let go.
    #[inline(always)]
    pub unsafe fn free_emptied(&self, list: Dead) {
        // SAFETY: by the contract.
        unsafe {
            list.untrack();
            self.take_room(list.cast());
            free_list(list.gil()).keep_or_free(list, c(Key::Py_lists_MAXFREELIST) as usize);
        }
    }

    /// Gives back the memory of all that wait to be used again.
    pub(super) fn release(&self) {
        for block in (1..=self.0.len()).flat_map(|capacity| std::iter::from_fn(move || self.spare_block(capacity))) {
            // SAFETY: nothing else has it.
            unsafe { imports::PyMem_Free(block) }
        }
    }
}

#[inline(always)]
fn set_room(list: List, block: Ptr<void>, capacity: usize) {
    list.0.set(PyListObject::ob_item, block.cast());
    list.0.set(PyListObject::allocated, capacity as i64);
}

/// Gives a list the room that CPython would for this many items, unless it has enough.
pub fn grow_for(list: List, wanted: usize) -> Option<()> {
    if wanted <= list.capacity() as usize {
        return Some(());
    }
    let generous = generous(wanted);
    let capacity = if wanted - list.len() > generous - wanted { wanted.next_multiple_of(4) } else { generous };
    // SAFETY: the list owns the block, and the new one has room for its items.
    let items =
        unsafe { imports::PyMem_Realloc(list.0.get(PyListObject::ob_item).cast(), capacity * size_of::<usize>()) };
    if items.is_null() {
        return (imports::PyErr_NoMemory(list.gil()), None).1;
    }
    set_room(list, items, capacity);
    Some(())
}
