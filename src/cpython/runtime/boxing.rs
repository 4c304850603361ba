//! Boxes for numbers. Making one cannot fail, since it may have been put off to where nothing can be raised.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use arrayvec::ArrayVec;

use super::ballast::raise_memory_error_soon;
use super::free_list::FreeList;
use super::interpreter;
use crate::compiler::ir::Number;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn PyObject_Malloc(size: usize) -> Obj;
}

/// How many boxes are allocated ahead when compiled code finds a free list empty, since getting here is slow.
const REFILL: usize = 16;

#[inline]
fn free_list(number: Number) -> FreeList {
    FreeList(interpreter().at(match number {
        Number::Int => Key::PyInterpreterState_object_state_freelists_ints,
        Number::Float => Key::PyInterpreterState_object_state_freelists_floats,
    }))
}

#[inline]
fn usual_size(number: Number) -> usize {
    c(if number == Number::Int { Key::sizeof_PyLongObject } else { Key::sizeof_PyFloatObject }) as usize
}

/// A float, or an int of one digit. The free list has ints that were allocated with room for no more.
#[inline]
fn new_box(number: Number) -> Obj {
    free_list(number).pop().unwrap_or_else(|| allocate(number, usual_size(number)))
}

#[inline]
fn allocate(number: Number, size: usize) -> Obj {
    let (object, count) = match PyObject_Malloc(size).present() {
        Some(object) => (object, 1),
        None => (from_reserve(), c(Key::IMMORTAL_REFCOUNT)),
    };
    object.set(Key::PyObject_ob_refcnt, count);
    object.set(Key::PyObject_ob_type, Obj::from(number.class()));
    object
}

/// Room for a number that will never be freed. It tides compiled code over until it polls and raises.
#[cold]
fn from_reserve() -> Obj {
    #[repr(align(16))]
    struct Cell([AtomicU64; 6]);
    static RESERVE: [Cell; 1 << 14] = [const { Cell([const { AtomicU64::new(0) }; 6]) }; _];
    static USED: AtomicUsize = AtomicUsize::new(0);

    raise_memory_error_soon();
    let Some(cell) = RESERVE.get(USED.fetch_add(1, Relaxed)) else {
        crate::cpython::errors::abort_for_memory();
    };
    Obj(Ptr(cell.0.as_ptr() as usize))
}

/// Puts a dead object on its free list, if it is a number and there is room.
#[inline(always)]
pub(super) fn recycle(object: Obj) -> bool {
    let is_compact = || object.get::<u64>(Key::PyLongObject_long_value_lv_tag) >> c(Key::_PyLong_NON_SIZE_BITS) < 2;
    let (list, limit) = if object.is_a(Known::Float) {
        (free_list(Number::Float), c(Key::Py_floats_MAXFREELIST))
    } else if object.is_a(Known::Int) && is_compact() {
        (free_list(Number::Int), c(Key::Py_ints_MAXFREELIST))
    } else {
        return false;
    };
    let has_room = list.has_room(limit as usize);
    if has_room {
        list.push(object);
    }
    has_room
}

fn refill(number: Number) {
    let list = free_list(number);
    if !list.has_room(1) {
        return;
    }
    let objects = std::iter::from_fn(|| PyObject_Malloc(usual_size(number)).present());
    // They will be handed out in the order of their allocation, which tends to be that of their addresses.
    for object in objects.take(REFILL).collect::<ArrayVec<_, REFILL>>().into_iter().rev() {
        object.set(Key::PyObject_ob_type, Obj::from(number.class()));
        list.push(object);
    }
}

#[inline]
pub fn box_float(value: f64) -> Obj {
    let object = new_box(Number::Float);
    object.set(Key::PyFloatObject_ob_fval, value);
    object
}

#[inline]
pub fn box_int(value: i64) -> Obj {
    if (-c(Key::_PY_NSMALLNEGINTS)..c(Key::_PY_NSMALLPOSINTS)).contains(&value) {
        let index = value + c(Key::_PY_NSMALLNEGINTS);
        return Obj(Obj::from(Known::FirstSmallInt).offset(index * c(Key::sizeof_PyLongObject)));
    }
    let (magnitude, shift) = (value.unsigned_abs(), c(Key::PyLong_SHIFT));
    let count = 1 + i64::from(magnitude >> shift != 0) + i64::from(magnitude >> (2 * shift) != 0);
    let digits = c(Key::PyLongObject_long_value_ob_digit);
    let object = if count == 1 { new_box(Number::Int) } else { allocate(Number::Int, (digits + 4 * count) as usize) };
    object
        .set(Key::PyLongObject_long_value_lv_tag, count << c(Key::_PyLong_NON_SIZE_BITS) | (2 * i64::from(value < 0)));
    for index in 0..count {
        object.offset(digits + 4 * index).write((magnitude >> (shift * index) & ((1 << shift) - 1)) as u32);
    }
    object
}

/// [`crate::compiler::codegen::Routine::BoxFloat`]
pub(super) extern "C" fn box_float_and_refill(bits: u64) -> Obj {
    refill(Number::Float);
    box_float(f64::from_bits(bits))
}

/// [`crate::compiler::codegen::Routine::BoxInt`]
pub(super) extern "C" fn box_int_and_refill(value: i64) -> Obj {
    refill(Number::Int);
    box_int(value)
}
