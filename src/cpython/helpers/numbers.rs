//! Arithmetic and comparison.

use super::c_function;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;

imports! {
    static _PyEval_BinaryOps;
    fn PyObject_RichCompare(left: Obj, right: Obj, operator: i32) -> Owned;
    fn PyObject_IsTrue(value: Obj) -> i32;
}

pub(super) extern "C" fn binary_op(operator: i64, left: Obj, right: Obj) -> Obj {
    c_function::<extern "C" fn(Obj, Obj) -> Obj>(_PyEval_BinaryOps().offset(8 * operator).read::<Ptr>())(left, right)
}

pub(super) extern "C" fn long_binary_op(operator: i64, left: Obj, right: Obj) -> Obj {
    binary_op(operator, left, right)
}

pub(super) extern "C" fn long_compare(left: Obj, right: Obj) -> i64 {
    let count = left.digit_count();
    if count != right.digit_count() {
        return (count - right.digit_count()).signum();
    }
    let digits = |value: Obj| {
        value.at(Key::PyLongObject_long_value_ob_digit).slice::<u32>(count.unsigned_abs() as usize).iter().rev()
    };
    digits(left).cmp(digits(right)) as i64 * count.signum()
}

pub(super) extern "C" fn int_power(base: i64, exponent: i64) -> i64 {
    u32::try_from(exponent).ok().and_then(|exponent| base.checked_pow(exponent)).unwrap_or(-1)
}

/// The remainder has the sign of the divisor.
pub(super) extern "C" fn float_remainder(a: f64, b: f64) -> f64 {
    match a % b {
        0.0 => 0.0_f64.copysign(b),
        truncated if (truncated < 0.0) != (b < 0.0) => truncated + b,
        truncated => truncated,
    }
}

/// Dividing what is left after the remainder gives nearly an integer, and the nearest one is meant.
pub(super) extern "C" fn float_floor_divide(a: f64, b: f64) -> f64 {
    let truncated = a % b;
    let borrows = truncated != 0.0 && (truncated < 0.0) != (b < 0.0);
    let quotient = (a - truncated) / b - f64::from(borrows);
    match quotient.floor() {
        _ if quotient == 0.0 => 0.0_f64.copysign(a / b),
        below if quotient - below > 0.5 => below + 1.0,
        below => below,
    }
}

pub(super) extern "C" fn compare_to_bool(left: Obj, right: Obj, operator: i64) -> i64 {
    let result = PyObject_RichCompare(left, right, operator as i32);
    right.decref();
    left.decref();
    result.0.present().map_or(-1, |result| PyObject_IsTrue(result).into())
}
