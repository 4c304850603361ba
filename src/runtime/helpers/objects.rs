//! The helpers that only build an object, which the optimizer may put off or leave out. That can be to a point where
//! nothing can be raised any more, so they insist on their memory.

use smallvec::SmallVec;

use super::Stolen;
use super::sequences::list_with_room;
use crate::cpython::imports::*;
use crate::cpython::{
    Cell, Class, Dict, Gil, List, MethodDef, Obj, Owned, RangeIterator, Set, Tuple, functions, new_iterators, tuples,
};
use crate::runtime::Runtime;
use crate::runtime::reserve::insist;

#[inline(always)]
pub fn new_tuple(gil: Gil, items: Stolen<Obj>) -> Owned<Tuple> {
    let items = items.leak();
    // SAFETY: the references are ours until an attempt succeeds.
    insist(gil, || unsafe { tuples::new(gil, items) })
}

pub fn new_tracked_tuple(gil: Gil, items: Stolen<Obj>) -> Owned<Tuple> {
    let tuple = new_tuple(gil, items);
    tuple.ensure_tracked();
    tuple
}

pub(super) fn tuple_of(gil: Gil, items: impl IntoIterator<Item = Owned>) -> Owned<Tuple> {
    let items: SmallVec<[Obj; 8]> = items.into_iter().map(Owned::leak).collect();
    // SAFETY: they have just been leaked.
    new_tuple(gil, unsafe { Stolen::new(&items) })
}

/// # Safety
///
/// The class is a subclass of `tuple`.
pub unsafe fn new_named_tuple(gil: Gil, class: Class, items: Stolen<Obj>) -> Owned<Tuple> {
    let items = items.leak();
    // SAFETY: by the contract. The references are ours until an attempt succeeds.
    insist(gil, || unsafe { Tuple::new_of_class(class, items) })
}

pub fn new_list(gil: Gil, items: Stolen<Obj>) -> Owned<List> {
    let list = insist(gil, || list_with_room(gil, items.count()));
    list.fill(items.take().flatten());
    list
}

pub fn new_cell(gil: Gil, value: Option<Owned>) -> Owned<Cell> {
    let cell = insist(gil, || Runtime::get(gil).spares.new_cell(gil));
    cell.content().init(value);
    cell
}

pub fn new_method(gil: Gil, callable: Obj, receiver: Obj) -> Owned {
    insist(gil, || functions::new_method(callable, receiver))
}

pub fn new_slice(gil: Gil, start: Obj, stop: Obj, step: Obj) -> Owned {
    insist(gil, || PySlice_New(start, stop, step))
}

/// # Safety
///
/// A probe has found that the class gets its instances from `object.__new__`.
pub unsafe fn new_instance(gil: Gil, class: Class) -> Owned {
    // SAFETY: by the contract.
    insist(gil, || unsafe { real_instance(gil, class) })
}

/// # Safety
///
/// As for [`new_instance`].
#[inline(always)]
pub unsafe fn real_instance(gil: Gil, class: Class) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { Runtime::get(gil).spares.new_instance(class) }
}

pub fn spare_values(_: Gil, class: Class) -> i64 {
    class.shared_keys().map_or(0, |keys| keys.usable())
}

pub fn new_range(gil: Gil, start: Obj, stop: Obj, step: Obj) -> Owned {
    let [first, end, stride] = [start, stop, step].map(PyLong_AsLongLong);
    let is_empty = if stride > 0 { first >= end } else { first <= end };
    let length = new_unsigned(gil, if is_empty { 0 } else { first.abs_diff(end).div_ceil(stride.unsigned_abs()) });
    insist(gil, || new_iterators::range([start, stop, step, *length]))
}

pub fn new_range_iterator(gil: Gil, first: i64, step: i64, left: i64) -> Owned<RangeIterator> {
    insist(gil, || new_iterators::range_iterator(gil, first, step, left))
}

pub fn new_builtin_method(gil: Gil, definition: MethodDef, receiver: Obj) -> Owned {
    insist(gil, || PyCMethod_New(definition, Some(receiver), None, None))
}

pub fn new_dict(gil: Gil) -> Owned<Dict> {
    insist(gil, || Runtime::get(gil).dicts.new_dict(gil))
}

pub fn new_set(gil: Gil) -> Owned<Set> {
    insist(gil, || PySet_New(gil, None))
}

pub fn new_credit(gil: Gil) -> Owned {
    insist(gil, || Runtime::get(gil).spares.new_credit(gil))
}

pub fn new_unsigned(gil: Gil, bits: u64) -> Owned {
    insist(gil, || PyLong_FromUnsignedLongLong(gil, bits))
}

pub fn new_complex(gil: Gil, real: f64, imaginary: f64) -> Owned {
    insist(gil, || PyComplex_FromDoubles(gil, real, imaginary))
}

/// # Safety
///
/// A probe has found that the class gets its instances from `dict`, `list` or `set`.
pub unsafe fn empty_container(_: Gil, class: Class) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { class.new_by_native_base() }
}
