//! `sum`, an item at a time.
//!
//! The builtin adds machine ints, then floats and then complex numbers with compensation, then anything,
//! and never goes back a stage. To match, the total is an int, or a tuple of two floats, four floats or one value.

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
    fn PyComplex_FromDoubles(real: f64, imaginary: f64) -> Owned;
    fn PyComplex_RealAsDouble(value: Obj) -> f64;
    fn PyComplex_ImagAsDouble(value: Obj) -> f64;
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

/// A sum of floats, and what rounding has lost of it.
#[derive(Clone, Copy)]
struct Compensated(f64, f64);

impl Compensated {
    fn of(high: Obj, low: Obj) -> Compensated {
        Compensated(real(high), real(low))
    }

    fn add(self, addend: f64) -> Compensated {
        let Compensated(high, low) = self;
        let (large, small) = if high.abs() >= addend.abs() { (high, addend) } else { (addend, high) };
        let sum = high + addend;
        Compensated(sum, low + (large - sum + small))
    }

    fn value(self) -> f64 {
        if self.1 != 0.0 && self.1.is_finite() { self.0 + self.1 } else { self.0 }
    }
}

fn floats<const N: usize>(values: [f64; N]) -> Option<Owned> {
    tuple(values.map(PyFloat_FromDouble))
}

fn is_complex(value: Obj) -> bool {
    value.class().0 == PyComplex_Type()
}

fn is_an(value: Obj, class: Known) -> bool {
    value.class().is_subclass_of(class.into())
}

/// The value of an int or a float, unless it is too large for a float.
fn addend(item: Obj) -> Option<f64> {
    let value = if is_an(item, Known::Float) { real(item) } else { PyLong_AsDouble(item) };
    PyErr_Occurred().is_null().then_some(value)
}

/// The value of a total.
pub fn end(total: Obj) -> Option<Owned> {
    if !total.is_a(Known::Tuple) {
        return Some(Owned(total.incref()));
    }
    match *total.tuple_items() {
        [high, low] => PyFloat_FromDouble(Compensated::of(high, low).value()).present(),
        [a, b, c, d] => PyComplex_FromDoubles(Compensated::of(a, b).value(), Compensated::of(c, d).value()).present(),
        _ => Some(Owned(total.tuple_items()[0].incref())),
    }
}

/// The total after `item`.
pub fn add(total: Obj, item: Obj) -> Option<Owned> {
    let parts = if total.is_a(Known::Tuple) { total.tuple_items() } else { &[] };
    match *parts {
        [high, low] if item.is_a(Known::Float) || is_an(item, Known::Int) => {
            let Compensated(high, low) = Compensated::of(high, low).add(addend(item)?);
            return floats([high, low]);
        }
        [a, b, c, d] if is_complex(item) || is_an(item, Known::Int) || is_an(item, Known::Float) => {
            let (x, y) = (Compensated::of(a, b), Compensated::of(c, d));
            let (x, y) = match is_complex(item) {
                true => (x.add(PyComplex_RealAsDouble(item)), y.add(PyComplex_ImagAsDouble(item))),
                false => (x.add(addend(item)?), y),
            };
            return floats([x.0, x.1, y.0, y.1]);
        }
        _ => {}
    }
    let sum = PyNumber_Add(end(total)?.0, item).present()?;
    if parts.is_empty() && is_word(item) && is_word(sum.0) {
        Some(sum)
    } else if parts.is_empty() && sum.0.is_a(Known::Float) {
        tuple([sum, PyFloat_FromDouble(0.0)])
    } else if matches!(parts.len(), 0 | 2) && is_complex(sum.0) {
        floats([PyComplex_RealAsDouble(sum.0), 0.0, PyComplex_ImagAsDouble(sum.0), 0.0])
    } else {
        tuple([sum])
    }
}
