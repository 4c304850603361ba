//! The helpers that only build an object, which the optimizer may put off or leave out.

use super::built;
use crate::cpython::object::Obj;
use crate::cpython::runtime;
use crate::cpython::shim;
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn PyList_New(count: usize) -> Obj;
    fn PyCell_New(value: Obj) -> Obj;
    fn PyMethod_New(callable: Obj, receiver: Obj) -> Obj;
    fn PySlice_New(start: Obj, stop: Obj, step: Obj) -> Obj;
    fn PyType_GenericAlloc(class: Obj, items: usize) -> Obj;
    fn PyComplex_FromDoubles(real: f64, imaginary: f64) -> Obj;
    fn PyDict_New() -> Obj;
    fn PySet_New(iterable: Obj) -> Obj;
    fn PyCMethod_New(definition: Ptr, receiver: Obj, module: Obj, class: Obj) -> Obj;
    fn _PyObject_New(class: Obj) -> Obj;
    fn PyLong_AsLongLong(value: Obj) -> i64;
    fn PyLong_FromUnsignedLongLong(value: u64) -> Obj;
}

pub(super) extern "C" fn new_tuple(items: Ptr, count: usize) -> Obj {
    built(|| runtime::new_tuple(items.slice(count)))
}

pub(super) extern "C" fn new_list(items: Ptr, count: usize) -> Obj {
    let list = built(|| PyList_New(count));
    let places: Ptr = list.get(Key::PyListObject_ob_item);
    for (index, &item) in items.slice::<Obj>(count).iter().enumerate() {
        places.offset(8 * index as i64).write(item);
    }
    list
}

pub(super) extern "C" fn new_cell(value: Obj) -> Obj {
    let cell = built(|| PyCell_New(Obj::NULL));
    cell.set(Key::PyCellObject_ob_ref, value);
    cell
}

pub(super) extern "C" fn new_method(callable: Obj, receiver: Obj) -> Obj {
    built(|| PyMethod_New(callable, receiver))
}

pub(super) extern "C" fn new_slice(start: Obj, stop: Obj, step: Obj) -> Obj {
    built(|| PySlice_New(start, stop, step))
}

pub(super) extern "C" fn new_instance(class: Obj) -> Obj {
    built(|| runtime::new_instance(class))
}

pub(super) extern "C" fn spare_values(class: Obj) -> i64 {
    class.get::<Ptr>(Key::PyHeapTypeObject_ht_cached_keys).get(Key::PyDictKeysObject_dk_usable)
}

pub(super) extern "C" fn real_instance(class: Obj) -> Obj {
    runtime::new_instance(class)
}

pub(super) extern "C" fn new_range(start: Obj, stop: Obj, step: Obj) -> Obj {
    let [first, end, stride] = [start, stop, step].map(PyLong_AsLongLong);
    let is_empty = if stride > 0 { first >= end } else { first <= end };
    let length = if is_empty { 0 } else { first.abs_diff(end).div_ceil(stride.unsigned_abs()) };
    let range = built(|| _PyObject_New(Known::Range.into()));
    range.set(Key::Range_start, start.incref());
    range.set(Key::Range_stop, stop.incref());
    range.set(Key::Range_step, step.incref());
    range.set(Key::Range_length, built(|| PyLong_FromUnsignedLongLong(length)));
    range
}

pub(super) extern "C" fn new_range_iterator(first: i64, step: i64, left: i64) -> Obj {
    let iterator = built(|| _PyObject_New(Known::RangeIterator.into()));
    iterator.set(Key::_PyRangeIterObject_start, first);
    iterator.set(Key::_PyRangeIterObject_step, step);
    iterator.set(Key::_PyRangeIterObject_len, left);
    iterator
}

/// A tuple that takes over these references.
pub(super) fn tuple_of(items: &[Obj]) -> Obj {
    new_tuple(Ptr(items.as_ptr() as usize), items.len())
}

pub(super) extern "C" fn new_named_tuple(class: Obj, items: Ptr, count: usize) -> Obj {
    let tuple = built(|| PyType_GenericAlloc(class, count));
    tuple.set(Key::PyTupleObject_ob_hash, -1_i64);
    for (index, &item) in items.slice::<Obj>(count).iter().enumerate() {
        tuple.at(Key::PyTupleObject_ob_item).offset(8 * index as i64).write(item);
    }
    tuple
}

pub(super) extern "C" fn new_builtin_method(definition: Ptr, receiver: Obj) -> Obj {
    built(|| PyCMethod_New(definition, receiver, Obj::NULL, Obj::NULL))
}

pub(super) extern "C" fn new_dict() -> Obj {
    built(PyDict_New)
}

pub(super) extern "C" fn new_set() -> Obj {
    built(|| PySet_New(Obj::NULL))
}

pub(super) extern "C" fn new_credit() -> Obj {
    built(shim::new_credit)
}

pub(super) extern "C" fn new_unsigned(bits: u64) -> Obj {
    built(|| PyLong_FromUnsignedLongLong(bits))
}

pub(super) extern "C" fn new_complex(real: f64, imaginary: f64) -> Obj {
    built(|| PyComplex_FromDoubles(real, imaginary))
}
