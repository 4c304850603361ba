//! `sum`, an item at a time.
//!
//! The builtin adds machine ints, then floats and then complex numbers with compensation, then anything,
//! and never goes back a stage. To match, the total is an int, or a tuple of two floats, four floats or one value.

use arrayvec::ArrayVec;

use crate::cpython::imports::*;
use crate::cpython::{Float, Gil, Int, Obj, Owned, Tuple, holds};
use crate::layout::Key;
use crate::uops::Known;

fn tuple(gil: Gil, items: &[Obj]) -> Option<Owned> {
    Tuple::new(gil, items).map(Owned::upcast)
}

fn floats<const N: usize>(gil: Gil, values: [f64; N]) -> Option<Owned> {
    let boxes: ArrayVec<Owned, N> =
        values.into_iter().map(|value| PyFloat_FromDouble(gil, value)).collect::<Option<_>>()?;
    tuple(gil, &boxes.iter().map(Owned::get).collect::<ArrayVec<_, N>>())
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
        let real = |value: Obj| value.exactly::<Float>().expect("the total was made here").value();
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

/// The value of an int or a float, unless it is too large for a float.
fn addend(item: Obj) -> Option<f64> {
    let value = item.downcast().map_or_else(|| PyLong_AsDouble(item), Float::value);
    PyErr_Occurred(item.gil()).is_none().then_some(value)
}

fn parts<'a>(total: Obj) -> &'a [Obj] {
    total.exactly().map_or(&[], Tuple::items)
}

/// The value of a total.
pub fn end(total: Obj) -> Option<Owned> {
    match *parts(total) {
        [high, low] => PyFloat_FromDouble(total.gil(), Compensated::of(high, low).value()),
        [a, b, c, d] => {
            PyComplex_FromDoubles(total.gil(), Compensated::of(a, b).value(), Compensated::of(c, d).value())
        }
        [value, ..] => Some(value.new_ref()),
        [] => Some(total.new_ref()),
    }
}

/// Adds with the counts that the builtin gives its operands. The hidden frame has two references to the item, one on its
/// stack and one in the call, where the builtin has one.
fn add_objects(total: Obj, item: Obj) -> Option<Owned> {
    // Compiled code may do without references to these.
    if [Known::Int, Known::Float, Known::Unicode].into_iter().any(|class| item.is_a(class)) || item.refcount() < 2 {
        return PyNumber_Add(total, item);
    }
    // SAFETY: the call's reference is restored below, and the one on the stack outlasts this function.
    drop(unsafe { item.assume_owned() });
    let sum = PyNumber_Add(total, item);
    item.new_ref().leak();
    sum
}

/// The total after `item`, for the hidden frame.
pub fn add(total: Obj, item: Obj) -> Option<Owned> {
    let (gil, parts, is_complex) = (total.gil(), parts(total), item.is_a(Known::Complex));
    let is_int = || item.downcast::<Int>().is_some();
    let compensates_all = holds(Key::COMPENSATES_EVERY_SUM);
    match *parts {
        [high, low] if !compensates_all && let Some(value) = item.downcast().and_then(Int::value) => {
            let Compensated(high, low) = Compensated::of(high, low);
            // Unlike `PyLong_AsDouble`, a cast follows the rounding mode.
            return floats(gil, [high + value as f64, low]);
        }
        [high, low] if item.is_a(Known::Float) || is_int() && compensates_all => {
            let Compensated(high, low) = Compensated::of(high, low).add(addend(item)?);
            return floats(gil, [high, low]);
        }
        [a, b, c, d] if is_complex || is_int() || item.downcast::<Float>().is_some() => {
            let (x, y) = (Compensated::of(a, b), Compensated::of(c, d));
            let (x, y) = match is_complex {
                true => (x.add(PyComplex_RealAsDouble(item)), y.add(PyComplex_ImagAsDouble(item))),
                false => (x.add(addend(item)?), y),
            };
            return floats(gil, [x.0, x.1, y.0, y.1]);
        }
        _ => {}
    }
    let sum = if let [value] = *parts { add_objects(value, item) } else { add_objects(*end(total)?, item) }?;
    if parts.is_empty() && is_word(item) && is_word(*sum) {
        Some(sum)
    } else if parts.is_empty() && sum.is_a(Known::Float) {
        tuple(gil, &[*sum, *PyFloat_FromDouble(gil, 0.0)?])
    } else if compensates_all && matches!(parts.len(), 0 | 2) && sum.is_a(Known::Complex) {
        floats(gil, [PyComplex_RealAsDouble(*sum), 0.0, PyComplex_ImagAsDouble(*sum), 0.0])
    } else {
        tuple(gil, &[*sum])
    }
}
