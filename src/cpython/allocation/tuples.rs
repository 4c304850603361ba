//! Tuples, by way of CPython's own free lists.

use super::free_list::{FreeList, all_lists};
use super::{Dead, collector};
use crate::cpython::memory::structs::_Py_freelists;
use crate::cpython::{Gil, Obj, Owned, Tuple, c, holds, imports};
use crate::layout::Key;
use crate::uops::Known;

#[inline(always)]
fn free_list(gil: Gil, length: usize) -> Option<FreeList> {
    let (lists, index) = (all_lists(gil).items(_Py_freelists::tuples), length as i64 - 1);
    // SAFETY: there are this many lists.
    (0..c(Key::PyTuple_MAXSAVESIZE)).contains(&index).then(|| FreeList(unsafe { lists.nth(index).live() }))
}

/// Takes over the references, unless there is no memory.
///
/// # Safety
///
/// The caller owns them.
#[inline(always)]
pub unsafe fn new(gil: Gil, items: &[Obj]) -> Option<Owned<Tuple>> {
    // SAFETY: the tuple has room for exactly these items, and is filled before the collector hears of it.
    unsafe {
        if items.is_empty() {
            return imports::PyTuple_New(0);
        }
        let allocate = || imports::_PyObject_GC_NewVar(gil.class(Known::Tuple), items.len());
        let tuple = free_list(gil, items.len()).and_then(FreeList::pop).or_else(allocate)?.cast_owned::<Tuple>();
        tuple.fill(items);
        if holds(Key::TRACKS_EVERY_TUPLE) || items.iter().any(|item| item.class().has_flag(Key::Py_TPFLAGS_HAVE_GC)) {
            collector::track(**tuple);
        }
        Some(tuple)
    }
}

/// # Safety
///
/// It is an exact tuple whose items have been let go.
#[inline(always)]
pub unsafe fn free_emptied(tuple: Dead) {
    // SAFETY: by the contract.
    unsafe {
        tuple.untrack();
        let list = free_list(tuple.gil(), tuple.cast::<Tuple>().len());
        match list.filter(|list| list.has_room(c(Key::Py_tuple_MAXFREELIST) as usize)) {
            Some(list) => list.push(tuple),
            None => imports::PyObject_GC_Del(*tuple),
        }
    }
}
