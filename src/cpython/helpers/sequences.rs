//! Lists and tuples.

use smallvec::SmallVec;

use super::objects::tuple_of;
use crate::cpython::errors::raise;
use crate::cpython::frame::{StackRef, Thread};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::plain::{PlainKey, Undecided};
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::numbers::{MISSING, UNDECIDED};

imports! {
    fn _PyEval_UnpackIterableStackRef(
        thread: Thread, iterable: Obj, before: i32, after: i32, top: *mut StackRef,
    ) -> i32;
    static PyExc_TypeError;
    fn _PyList_Extend(list: Obj, iterable: Obj) -> Owned;
    fn PyList_SetSlice(list: Obj, low: usize, high: usize, items: Obj) -> i32;
    fn PyList_New(count: usize) -> Obj;
    fn PySequence_List(items: Obj) -> Obj;
    fn PySequence_Check(value: Obj) -> i32;
    fn PySequence_GetItem(sequence: Obj, index: i64) -> Obj;
    fn PySlice_New(start: Obj, stop: Obj, step: Obj) -> Owned;
    fn PyObject_GetItem(container: Obj, key: Obj) -> Obj;
    fn PyByteArray_Resize(bytes: Obj, size: usize) -> i32;
    fn PyErr_ExceptionMatches(class: Obj) -> i32;
    fn PyErr_Clear();
    fn PyTuple_GetSlice(tuple: Obj, low: usize, high: usize) -> Obj;
    fn PyObject_GC_IsTracked(object: Obj) -> i32;
    fn PyObject_GC_Track(object: Obj);
    fn _PyList_AppendTakeRefListResize(list: Obj, item: Obj) -> i32;
}

pub(super) extern "C" fn unpack(iterable: Obj, before: i64, after: i64) -> Obj {
    let mut stack = SmallVec::<[_; 8]>::from_elem(StackRef::borrowed(Obj::NULL), (before + 1 + after) as usize);
    let top = stack.as_mut_ptr_range().end;
    if _PyEval_UnpackIterableStackRef(Thread::current(), iterable, before as i32, after as i32, top) == 0 {
        return Obj::NULL;
    }
    let items: SmallVec<[Obj; 8]> = stack.iter().rev().map(|item| item.into_owned()).collect();
    tuple_of(&items)
}

pub extern "C" fn list_append(list: Obj, item: Obj) -> i64 {
    let size = list.size();
    // A list that is being sorted has a capacity of -1.
    if size as isize >= list.get(Key::PyListObject_allocated) {
        return _PyList_AppendTakeRefListResize(list, item).into();
    }
    item_place(list, size).write(item);
    list.set(Key::PyVarObject_ob_size, size + 1);
    0
}

#[inline]
pub(super) fn item_place(list: Obj, index: usize) -> Ptr {
    list.get::<Ptr>(Key::PyListObject_ob_item).offset(8 * index as i64)
}

pub(super) extern "C" fn list_extend(list: Obj, items: Obj) -> i64 {
    -i64::from(_PyList_Extend(list, items).0.is_null())
}

pub(super) extern "C" fn extend_starred(list: Obj, iterable: Obj) -> i64 {
    let status = list_extend(list, iterable);
    let class = iterable.class();
    if status < 0
        && PyErr_ExceptionMatches(PyExc_TypeError().read()) != 0
        && class.type_slot(Key::PyTypeObject_tp_iter).is_null()
        && PySequence_Check(iterable) == 0
    {
        PyErr_Clear();
        raise(
            PyExc_TypeError(),
            c"Value after * must be an iterable, not %.200s",
            [class.get(Key::PyTypeObject_tp_name)],
        );
    }
    status
}

pub(super) extern "C" fn list_of(items: Obj) -> Obj {
    PySequence_List(items)
}

pub(super) extern "C" fn list_pop(list: Obj, index: usize) -> Obj {
    let (item, left) = (item_place(list, index).read::<Obj>(), list.size() - 1);
    // CPython gives memory back when none or less than half is in use.
    if index == left && left >= (list.get::<usize>(Key::PyListObject_allocated) / 2).max(1) {
        list.set(Key::PyVarObject_ob_size, left);
        return item;
    }
    let item = Owned(item.incref());
    if PyList_SetSlice(list, index, index + 1, Obj::NULL) < 0 { Obj::NULL } else { item.release() }
}

pub(super) extern "C" fn are_inert(list: Obj, low: usize, high: usize) -> i64 {
    let is_inert =
        |item: &Obj| item.is_immortal() || [Known::Int, Known::Float, Known::Unicode].iter().any(|&it| item.is_a(it));
    list.list_items()[low..high.max(low)].iter().all(is_inert).into()
}

pub(super) extern "C" fn replace_items(list: Obj, low: usize, high: usize, items: Obj) -> i64 {
    if items.is_null() || items == list || list.size() == 0 || high != low + items.size() {
        return PyList_SetSlice(list, low, high, items).into();
    }
    for (index, item) in (low..).zip(items_of(items)) {
        let old: Obj = item_place(list, index).read();
        item_place(list, index).write(item.incref());
        old.decref();
    }
    0
}

/// `sequence[start::-1]`, if that is a list and `start` is left out or is in range.
fn reversed_part(sequence: Obj, start: Obj, stop: Obj, step: Obj) -> Option<Obj> {
    if !sequence.is_a(Known::List) || !stop.is(Known::None) || step.is(Known::None) || step.int_value() != Some(-1) {
        return None;
    }
    let all = sequence.list_items();
    let items = if start.is(Known::None) { all } else { all.get(..=usize::try_from(start.int_value()?).ok()?)? };
    Some(list_from(items.iter().rev(), items.len()))
}

fn list_from<'a>(items: impl ExactSizeIterator<Item = &'a Obj>, room: usize) -> Obj {
    let list = PyList_New(room);
    if !list.is_null() {
        list.set(Key::PyVarObject_ob_size, items.len());
        items.enumerate().for_each(|(index, item)| item_place(list, index).write(item.incref()));
    }
    list
}

pub(super) extern "C" fn list_of_part(sequence: Obj, low: usize, high: usize) -> Obj {
    // CPython first puts all the remaining items in it, and allocates for an even number.
    list_from(items_of(sequence)[low..high].iter(), (sequence.size() - low).next_multiple_of(2))
}

pub(super) extern "C" fn list_to_fill() -> Obj {
    const GUESSED_LENGTH: usize = 8;
    list_from([].iter(), GUESSED_LENGTH)
}

pub(super) extern "C" fn plain_slice(sequence: Obj, start: Obj, stop: Obj, step: Obj) -> Obj {
    if let Some(reversed) = reversed_part(sequence, start, stop, step) {
        return reversed;
    }
    let slice = PySlice_New(start, stop, step);
    slice.0.present().map_or(Obj::NULL, |slice| PyObject_GetItem(sequence, slice))
}

pub(super) extern "C" fn subscript_tuple(tuple: Obj, low: usize, high: usize) -> Obj {
    let part = PyTuple_GetSlice(tuple, low, high);
    if !part.is_null() && part != tuple && part.size() > 0 && PyObject_GC_IsTracked(part) == 0 {
        PyObject_GC_Track(part);
    }
    part
}

/// The items of a list or a tuple.
#[inline]
fn items_of<'a>(sequence: Obj) -> &'a [Obj] {
    if sequence.is_a(Known::Tuple) { sequence.tuple_items() } else { sequence.list_items() }
}

#[inline(never)]
fn find(sequence: Obj, item: impl PlainKey) -> i64 {
    for (index, &held) in items_of(sequence).iter().enumerate() {
        match item.equals(held) {
            Ok(false) => {}
            Ok(true) => return UNDECIDED + 1 + index as i64,
            Err(Undecided) => return UNDECIDED,
        }
    }
    MISSING
}

pub(super) extern "C" fn sequence_find(sequence: Obj, item: Obj) -> i64 {
    find(sequence, item)
}

pub(super) extern "C" fn sequence_find_int(sequence: Obj, item: i64) -> i64 {
    // Ints of at most one digit are equal if their sign and that digit are.
    let words = |held: Obj| (held.digit_count(), held.get::<u32>(Key::PyLongObject_long_value_ob_digit));
    if item.unsigned_abs() >> c(Key::PyLong_SHIFT) != 0 {
        return find(sequence, item);
    }
    let (int, wanted) = (Obj::from(Known::Int), (item.signum(), item.unsigned_abs() as u32));
    for (index, &held) in items_of(sequence).iter().enumerate() {
        if held.class() != int {
            return find(sequence, item);
        } else if words(held) == wanted {
            return UNDECIDED + 1 + index as i64;
        }
    }
    MISSING
}

pub(super) extern "C" fn deque_item(deque: Obj, index: i64) -> Obj {
    PySequence_GetItem(deque, index)
}

pub(super) extern "C" fn append_byte(bytes: Obj, byte: i64) -> i64 {
    let size = bytes.size();
    if PyByteArray_Resize(bytes, size + 1) < 0 {
        return -1;
    }
    bytes.get::<Ptr>(Key::PyByteArrayObject_ob_start).offset(size as i64).write(byte as u8);
    0
}
