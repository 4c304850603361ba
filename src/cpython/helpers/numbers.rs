//! Arithmetic and comparison.

use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;

imports! {
    static _PyEval_BinaryOps;
    fn PyObject_RichCompare(left: Obj, right: Obj, operator: i32) -> Owned;
    fn PyObject_IsTrue(value: Obj) -> i32;
}

pub(super) extern "C" fn binary_op(operator: i64, left: Obj, right: Obj) -> Obj {
    _PyEval_BinaryOps().offset(8 * operator).read::<Ptr>().function::<extern "C" fn(Obj, Obj) -> Obj>()(left, right)
}

// These differ from `binary_op` only in what the DSL says of them.
pub(super) use {binary_op as long_binary_op, binary_op as plain_binary_op};

/// The magnitude of an int, least significant digit first.
#[inline]
fn digits<'a>(value: Obj) -> &'a [u32] {
    value.at(Key::PyLongObject_long_value_ob_digit).slice(value.digit_count().unsigned_abs() as usize)
}

pub(super) extern "C" fn long_compare(left: Obj, right: Obj) -> i64 {
    let count = left.digit_count();
    if count != right.digit_count() {
        return (count - right.digit_count()).signum();
    }
    digits(left).iter().rev().cmp(digits(right).iter().rev()) as i64 * count.signum()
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

pub(super) extern "C" fn compare_to_bool(
    left: Obj,
    borrowed_left: Obj,
    right: Obj,
    borrowed_right: Obj,
    operator: i64,
) -> i64 {
    let operands = (left.present().unwrap_or(borrowed_left), right.present().unwrap_or(borrowed_right));
    let result = PyObject_RichCompare(operands.0, operands.1, operator as i32);
    right.decref();
    left.decref();
    result.0.present().map_or(-1, |result| PyObject_IsTrue(result).into())
}

pub(super) extern "C" fn long_low_bits(value: Obj) -> u64 {
    let (shift, digits) = (c(Key::PyLong_SHIFT) as usize, digits(value));
    let low = digits.iter().take(64_usize.div_ceil(shift)).rfold(0_u64, |sum, &digit| sum << shift | u64::from(digit));
    if value.digit_count() < 0 { low.wrapping_neg() } else { low }
}

pub(super) extern "C" fn long_is_unsigned(value: Obj) -> i64 {
    let length = |(top, rest): (&u32, &[u32])| rest.len() as i64 * c(Key::PyLong_SHIFT) + i64::from(top.ilog2()) + 1;
    (value.digit_count() >= 0 && digits(value).split_last().map_or(0, length) <= u64::BITS.into()).into()
}

pub(super) extern "C" fn multiply_modulo(a: i64, b: i64, addend: i64, modulus: i64) -> i64 {
    (i128::from(a) * i128::from(b) + i128::from(addend)).rem_euclid(modulus.into()) as i64
}

pub(super) extern "C" fn power_modulo(base: i64, exponent: i64, modulus: i64) -> i64 {
    let times = |a: u64, b: u64| match a.checked_mul(b) {
        Some(product) => product % modulus as u64,
        None => (u128::from(a) * u128::from(b) % modulus as u128) as u64,
    };
    let base = base.rem_euclid(modulus) as u64;
    let step =
        |power, bit: u32| if exponent >> bit & 1 == 1 { times(times(power, power), base) } else { times(power, power) };
    (0..i64::BITS - exponent.leading_zeros()).rev().fold(times(1, 1), step) as i64
}

pub(super) extern "C" fn int_gcd(mut a: i64, mut b: i64) -> i64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

pub(super) extern "C" fn int_sqrt(a: i64) -> i64 {
    a.unsigned_abs().isqrt() as i64
}

/// Rust's own ways of rounding depend on the thread's rounding direction. Every step here is exact.
pub(super) extern "C" fn round_half_even(x: f64) -> f64 {
    let below = x.abs().floor();
    let fraction = x.abs() - below;
    let goes_up = fraction > 0.5 || fraction == 0.5 && below as i64 & 1 == 1;
    (below + f64::from(goes_up)).copysign(x)
}

pub(super) extern "C" fn unsigned_remainder(bits: u64, modulus: u64) -> u64 {
    bits % modulus
}
