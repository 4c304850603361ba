//! Lists and tuples.

use super::objects::tuple_of;
use crate::cpython::comparison::{PlainKey, Undecided};
use crate::cpython::imports::*;
use crate::cpython::{
    Bytearray, ClassSlot, Gil, Int, List, Obj, Owned, Part, Sequence, Thread, Tuple, c, operations, raise,
};
use crate::layout::Key;
use crate::runtime::Runtime;
use crate::uops::Known;
use crate::uops::numbers::{MISSING, UNDECIDED};

pub fn unpack(gil: Gil, iterable: Obj, before: usize, after: i64) -> Option<Owned<Tuple>> {
    Some(tuple_of(gil, operations::unpack(Thread::current(gil), iterable, before, after)?))
}

#[inline(always)]
pub fn list_with_room(gil: Gil, capacity: usize) -> Option<Owned<List>> {
    Runtime::get(gil).spares.lists.with_capacity(gil, capacity)
}

#[inline(always)]
pub fn list_append(gil: Gil, list: List, item: Owned) -> i32 {
    if list.capacity() == list.len() as i64 {
        Runtime::get(gil).spares.lists.try_to_grow(list);
    }
    list.append(item)
}

pub fn list_extend(_: Gil, list: List, items: Obj) -> i32 {
    -i32::from(_PyList_Extend(list, items).is_none())
}

pub fn extend_starred(gil: Gil, list: List, iterable: Obj) -> i32 {
    let status = list_extend(gil, list, iterable);
    if status < 0
        && PyErr_ExceptionMatches(PyExc_TypeError(gil)) != 0
        && !iterable.class().has_slot(ClassSlot::Iter)
        && PySequence_Check(iterable) == 0
    {
        PyErr_Clear(gil);
        let format = c"Value after * must be an iterable, not %.200s";
        raise(PyExc_TypeError(gil), format, &[Part::Text(iterable.class().name())]);
    }
    status
}

pub fn list_of(_: Gil, items: Obj) -> Option<Owned<List>> {
    PySequence_List(items)
}

#[inline]
pub fn list_pop(gil: Gil, list: List, index: usize) -> Option<Owned> {
    let left = list.len() - 1;
    // CPython gives memory back when none or less than half is in use.
    if left == 0 {
        return list.take_last().inspect(|_| Runtime::get(gil).spares.lists.take_room(list));
    } else if left >= list.capacity() as usize / 2 {
        return list.take_at(index);
    }
    Some(list.items()[index].new_ref()).filter(|_| PyList_SetSlice(list, index, index + 1, None) >= 0)
}

pub fn are_inert(_: Gil, list: List, low: usize, high: usize) -> bool {
    let is_inert =
        |item: &Obj| item.is_immortal() || [Known::Int, Known::Float, Known::Unicode].iter().any(|&it| item.is_a(it));
    list.items()[low..high.max(low)].iter().all(is_inert)
}

pub fn replace_items(_: Gil, list: List, low: usize, high: usize, items: Option<Sequence>) -> i32 {
    let Some(items) = items.filter(|items| **items != *list && list.len() > 0 && high == low + items.len()) else {
        return PyList_SetSlice(list, low, high, items.map(|items| *items));
    };
    list.cells()[low..].iter().zip(items.items()).for_each(|(cell, item)| drop(cell.replace(Some(item.new_ref()))));
    0
}

/// `sequence[start::-1]`, if that is a list and `start` is left out or is in range.
fn reversed_part(sequence: Obj, start: Obj, stop: Obj, step: Obj) -> Option<Option<Owned>> {
    let number = |bound: Obj| bound.downcast::<Int>()?.value();
    let all = sequence
        .exactly::<List>()
        .filter(|_| stop.is(Known::None) && !step.is(Known::None) && number(step) == Some(-1))?
        .items();
    let items = if start.is(Known::None) { all } else { all.get(..=usize::try_from(number(start)?).ok()?)? };
    Some(list_from(sequence.gil(), items.iter().rev(), items.len()).map(Owned::upcast))
}

#[inline(always)]
pub(super) fn list_from<'a>(gil: Gil, items: impl Iterator<Item = &'a Obj>, room: usize) -> Option<Owned<List>> {
    list_with_room(gil, room).inspect(|list| list.fill(items.map(|item| item.new_ref())))
}

pub fn list_slice(gil: Gil, list: List, low: usize, high: usize) -> Option<Owned<List>> {
    let part = &list.items()[low..high.max(low)];
    list_from(gil, part.iter(), part.len())
}

pub fn list_of_part(gil: Gil, sequence: Sequence, low: usize, high: usize) -> Option<Owned<List>> {
    // CPython first puts all the remaining items in it, and allocates for an even number.
    list_from(gil, sequence.items()[low..high].iter(), (sequence.len() - low).next_multiple_of(2))
}

pub fn list_to_fill(gil: Gil) -> Option<Owned<List>> {
    const GUESSED_LENGTH: usize = 8;
    list_with_room(gil, GUESSED_LENGTH)
}

pub fn plain_slice(_: Gil, sequence: Obj, start: Obj, stop: Obj, step: Obj) -> Option<Owned> {
    reversed_part(sequence, start, stop, step)
        .unwrap_or_else(|| PyObject_GetItem(sequence, *PySlice_New(start, stop, step)?))
}

fn slice_between(gil: Gil, start: Owned, stop: Owned) -> Option<Owned> {
    PySlice_New(*start, *stop, gil.none())
}

pub fn load_slice(gil: Gil, container: Obj, start: Owned, stop: Owned) -> Option<Owned> {
    PyObject_GetItem(container, *slice_between(gil, start, stop)?)
}

pub fn store_slice(gil: Gil, container: Obj, start: Owned, stop: Owned, value: Obj) -> i32 {
    slice_between(gil, start, stop).map_or(-1, |slice| PyObject_SetItem(container, *slice, value))
}

pub fn subscript_tuple(_: Gil, tuple: Tuple, low: usize, high: usize) -> Option<Owned<Tuple>> {
    let part = PyTuple_GetSlice(tuple, low, high)?;
    if *part != tuple {
        part.ensure_tracked();
    }
    Some(part)
}

#[inline(never)]
fn find(sequence: Sequence, item: impl PlainKey) -> i64 {
    for (index, &held) in sequence.items().iter().enumerate() {
        match item.equals(held) {
            Ok(false) => {}
            Ok(true) => return UNDECIDED + 1 + index as i64,
            Err(Undecided) => return UNDECIDED,
        }
    }
    MISSING
}

pub fn sequence_find(_: Gil, sequence: Sequence, item: Obj) -> i64 {
    find(sequence, item)
}

pub fn sequence_find_int(_: Gil, sequence: Sequence, item: i64) -> i64 {
    if item.unsigned_abs() >> c(Key::PyLong_SHIFT) != 0 {
        return find(sequence, item);
    }
    // Ints of at most one digit are equal if their sign and that digit are.
    let wanted = (item.signum(), item.unsigned_abs() as u32);
    for (index, held) in sequence.items().iter().enumerate() {
        let Some(held) = held.exactly::<Int>() else { return find(sequence, item) };
        if (held.digit_count(), held.first_digit()) == wanted {
            return UNDECIDED + 1 + index as i64;
        }
    }
    MISSING
}

pub fn deque_item(_: Gil, deque: Obj, index: i64) -> Option<Owned> {
    PySequence_GetItem(deque, index)
}

pub fn append_byte(_: Gil, bytes: Bytearray, byte: i64) -> i32 {
    bytes.append(byte as u8)
}
