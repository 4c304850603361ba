//! `sum`, an item at a time.
//!
//! The builtin adds machine ints, then floats with compensation, then anything, and never goes back a
//! stage. Here the total is an int, a pair of floats, or a tuple of one value, to match.

use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::imports;
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static PyComplex_Type;
    fn PyNumber_Add(left: Obj, right: Obj) -> Owned;
    fn PyFloat_FromDouble(value: f64) -> Owned;
    fn PyLong_AsDouble(value: Obj) -> f64;
    fn PyLong_AsLongAndOverflow(value: Obj, overflow: &mut i32) -> i64;
    fn PyTuple_FromArray(items: *const Obj, count: usize) -> Owned;
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Owned;
    fn PyErr_Occurred() -> Obj;
}

fn tuple<const N: usize>(items: [Owned; N]) -> Option<Owned> {
    let items = items.each_ref().map(|item| item.0);
    items.iter().all(|item| !item.is_null()).then(|| PyTuple_FromArray(items.as_ptr(), N))?.present()
}

fn real(value: Obj) -> f64 {
    value.get(Key::PyFloatObject_ob_fval)
}

fn is_word(value: Obj) -> bool {
    let mut overflow = 0;
    (value.is_a(Known::Int) || value.is_a(Known::Bool)) && {
        PyLong_AsLongAndOverflow(value, &mut overflow);
        overflow == 0
    }
}

/// The value of a total.
pub fn end(total: Obj) -> Option<Owned> {
    if !total.is_a(Known::Tuple) {
        return Some(Owned(total.incref()));
    }
    match *total.tuple_items() {
        [high, low] if real(low) != 0.0 && real(low).is_finite() => {
            PyFloat_FromDouble(real(high) + real(low)).present()
        }
        _ => Some(Owned(total.tuple_items()[0].incref())),
    }
}

/// The total after `item`. If that is a complex number, `builtin` adds what is left in the iterator.
pub fn add(total: Obj, iterator: Obj, item: Obj, builtin: Obj) -> Option<Owned> {
    let stage = if total.is_a(Known::Tuple) { total.size() } else { 0 };
    if stage == 2 && (item.is_a(Known::Float) || item.class().is_subclass_of(Known::Int.into())) {
        let addend = if item.is_a(Known::Float) { real(item) } else { PyLong_AsDouble(item) };
        if !PyErr_Occurred().is_null() {
            return None;
        }
        let (high, low) = (real(total.tuple_items()[0]), real(total.tuple_items()[1]));
        let (large, small) = if high.abs() >= addend.abs() { (high, addend) } else { (addend, high) };
        let sum = high + addend;
        return tuple([PyFloat_FromDouble(sum), PyFloat_FromDouble(low + (large - sum + small))]);
    }
    let sum = PyNumber_Add(end(total)?.0, item).present()?;
    if stage == 0 && is_word(item) && is_word(sum.0) {
        Some(sum)
    } else if stage == 0 && sum.0.is_a(Known::Float) {
        tuple([sum, PyFloat_FromDouble(0.0)])
    } else if stage != 1 && sum.0.class().0 == PyComplex_Type() {
        tuple([PyObject_Vectorcall(builtin, [iterator, sum.0].as_ptr(), 2, Obj::NULL)])
    } else {
        tuple([sum])
    }
}
