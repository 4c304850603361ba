//! Boxes for numbers. Making one cannot fail: if there is no memory, `rescue` gives room for an immortal one.

use std::cell::Cell;

use arrayvec::ArrayVec;

use super::free_list::FreeList;
use super::{Dead, SpareObjects};
use crate::compiler::ir::Number;
use crate::cpython::memory::Ptr;
use crate::cpython::memory::structs::{_Py_freelists, PyLongObject, PyObject};
use crate::cpython::{Float, Gil, Int, Obj, Owned, c, imports};
use crate::layout::Key;
use crate::uops::Known;

/// How many boxes are allocated ahead when compiled code finds a free list empty, since getting here is slow.
const REFILL: usize = 16;

/// Room for a float, or for an int of 64 bits.
#[repr(align(16))]
pub struct ImmortalCell([Cell<u64>; 6]);

impl ImmortalCell {
    pub const fn empty() -> ImmortalCell {
        ImmortalCell([const { Cell::new(0) }; 6])
    }
}

/// It gives a cell that has not been used.
pub trait Rescue: FnOnce(Gil) -> &'static ImmortalCell {}
impl<F: FnOnce(Gil) -> &'static ImmortalCell> Rescue for F {}

#[inline(always)]
fn free_list(gil: Gil, number: Number) -> FreeList {
    FreeList::of(
        gil,
        match number {
            Number::Int => _Py_freelists::ints,
            Number::Float => _Py_freelists::floats,
        },
    )
}

/// Of a float, or of an int of one digit. The free list has ints that were allocated with room for no more.
#[inline(always)]
fn usual_size(number: Number) -> usize {
    c(if number == Number::Int { Key::sizeof_PyLongObject } else { Key::sizeof_PyFloatObject }) as usize
}

/// Memory in which the caller sets the count and the value.
#[inline(always)]
fn malloc(gil: Gil, number: Number, size: usize) -> Option<Obj> {
    // SAFETY: every size here covers an object's header.
    unsafe { imports::PyObject_Malloc(size).optional() }.map(Obj).inspect(|it| it.set_class(gil.class(number.class())))
}

#[inline(always)]
fn allocate(gil: Gil, number: Number, size: usize, rescue: impl Rescue) -> Owned {
    let (object, count) = malloc(gil, number, size).map(|object| (object, 1)).unwrap_or_else(|| {
        // SAFETY: the cell has room for any of these numbers.
        let object = unsafe { Obj::at(rescue(gil).0.as_ptr() as usize) };
        object.set_class(gil.class(number.class()));
        (object, c(Key::IMMORTAL_REFCOUNT))
    });
    object.0.set(PyObject::ob_refcnt_full, count);
    // SAFETY: that is this reference.
    unsafe { object.assume_owned() }
}

#[inline(always)]
pub fn float(gil: Gil, value: f64, rescue: impl Rescue) -> Owned {
    let number = Number::Float;
    let object = free_list(gil, number).pop().unwrap_or_else(|| allocate(gil, number, usual_size(number), rescue));
    // SAFETY: it has that class.
    unsafe { object.cast::<Float>() }.set_value(value);
    object
}

#[inline(always)]
pub fn int(gil: Gil, value: i64, spares: &SpareObjects, rescue: impl Rescue) -> Owned {
    if (-c(Key::_PY_NSMALLNEGINTS)..c(Key::_PY_NSMALLPOSINTS)).contains(&value) {
        let first = Ptr::<PyLongObject>::at(gil.known(Known::FirstSmallInt).address());
        // SAFETY: these ints are an array, and are immortal.
        return unsafe { Obj::at(first.nth(value + c(Key::_PY_NSMALLNEGINTS)).address()).assume_owned() };
    }
    let (magnitude, shift) = (value.unsigned_abs(), c(Key::PyLong_SHIFT));
    let count = 1 + i64::from(magnitude >> shift != 0) + i64::from(magnitude >> (2 * shift) != 0);
    let size = usual_size(Number::Int).max((PyLongObject::long_value_ob_digit.offset() + 4 * count) as usize);
    let reused = match count {
        1 => free_list(gil, Number::Int).pop(),
        2 => spares.reuse_wide_int(),
        _ => None,
    };
    let object = reused.unwrap_or_else(|| allocate(gil, Number::Int, size, rescue));
    // SAFETY: it has that class, and room for the digits.
    unsafe {
        let int = object.cast::<Int>().0;
        int.set(
            PyLongObject::long_value_lv_tag,
            (count << c(Key::_PyLong_NON_SIZE_BITS) | (2 * i64::from(value < 0))) as u64,
        );
        for index in 0..count {
            let digit = (magnitude >> (shift * index) & ((1 << shift) - 1)) as u32;
            int.items(PyLongObject::long_value_ob_digit).offset(index).cell().set(digit);
        }
    }
    object
}

/// Puts a number on its free list if there is room. Anything else is given back.
#[inline(always)]
pub fn recycle(object: Dead) -> Option<Dead> {
    let (number, limit) = if object.is_a(Known::Float) {
        (Number::Float, c(Key::Py_floats_MAXFREELIST))
    } else if object.exactly().is_some_and(Int::is_compact) {
        (Number::Int, c(Key::Py_ints_MAXFREELIST))
    } else {
        return Some(object);
    };
    let list = free_list(object.gil(), number);
    if list.has_room(limit as usize) { (list.push(object), None).1 } else { Some(object) }
}

/// Fills a free list that is empty.
#[inline]
pub fn refill(gil: Gil, number: Number) {
    let list = free_list(gil, number);
    if list.has_room(1) {
        let objects = std::iter::from_fn(|| malloc(gil, number, usual_size(number)));
        // They will be handed out in the order of their allocation, which tends to be that of their addresses.
        for object in objects.take(REFILL).collect::<ArrayVec<_, REFILL>>().into_iter().rev() {
            list.push(Dead(object));
        }
    }
}
