//! Iteration over anything.

use crate::cpython::{Gil, Obj, Owned, OwnedRef, Thread, Tuple, imports, operations};
use crate::runtime::reserve::insist;
use crate::uops::Known;

pub fn get_iterator(gil: Gil, iterable: Obj, mode: i32) -> Option<Owned> {
    Thread::run_foreign(gil, || operations::get_iterator(OwnedRef::strong(iterable.new_ref()), mode))?.0.into_owned()
}

/// # Safety
///
/// As for [`operations::next`].
pub unsafe fn next_item(gil: Gil, thread: Thread, iterator: Obj) -> Option<Owned> {
    // SAFETY: by the contract.
    thread.without_hidden_frames(|| unsafe { next_plain_item(gil, iterator) })
}

/// # Safety
///
/// As for [`operations::next`].
#[inline]
pub unsafe fn next_plain_item(gil: Gil, iterator: Obj) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { operations::next(iterator) }.or_else(|| {
        if imports::PyErr_Occurred(gil).is_some() {
            (imports::PyErr_ExceptionMatches(imports::PyExc_StopIteration(gil)) != 0).then_some(())?;
            // The iterator may have turned monitoring on.
            Thread::current(gil).report_raise();
            imports::PyErr_Clear(gil);
        }
        Some(gil.known(Known::Exhausted).new_ref())
    })
}

/// `inner` holds one iterator, which is its own.
pub fn new_map(gil: Gil, inner: Tuple, function: Obj) -> Owned {
    insist(gil, || gil.known(Known::Map).call(&[function, inner.items()[0]], None))
}

/// `inner` is its own iterator.
pub fn new_filter(gil: Gil, function: Obj, inner: Obj) -> Owned {
    insist(gil, || gil.known(Known::Filter).call(&[function, inner], None))
}

/// # Safety
///
/// As for [`operations::item_at`].
pub unsafe fn item_at(gil: Gil, sequence: Obj, position: i64) -> (Option<Owned>, i64) {
    // SAFETY: by the contract.
    let (item, following) = unsafe { operations::item_at(sequence, position) };
    (item.or_else(|| (following >= 0).then(|| gil.known(Known::Exhausted).new_ref())), following)
}
