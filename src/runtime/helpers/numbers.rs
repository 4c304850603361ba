//! Arithmetic and comparison.

use std::hint::black_box;

use super::sequences::list_from;
use crate::cpython::{Bytes, Gil, Int, List, Obj, Owned, Thread, Tuple, c, imports, operations};
use crate::layout::Key;
use crate::uops::rounding::rounds_to_nearest;
use crate::uops::squares::clear_square;

#[inline(always)]
pub fn binary_op(_: Gil, operator: usize, left: Obj, right: Obj) -> Option<Owned> {
    operations::binary(operator, left, right)
}

// These differ from `binary_op` only in what the DSL says of them.
pub use {binary_op as decimal_binary_op, binary_op as long_binary_op};

#[inline(always)]
/// Only `+` is given two sequences.
pub fn plain_binary_op(gil: Gil, operator: usize, left: Obj, right: Obj) -> Option<Owned> {
    if let (Some(left), Some(right)) = (left.exactly::<List>(), right.exactly::<List>()) {
        return list_from(gil, left.items().iter().chain(right.items()), left.len() + right.len()).map(Owned::upcast);
    }
    let bytes = |operand: Obj| operand.exactly().map(Bytes::bytes).filter(|bytes| !bytes.is_empty());
    // CPython takes the long way through their buffers.
    match (bytes(left), bytes(right)) {
        (Some(left), Some(right)) => Bytes::concatenate(gil, left, right),
        _ => binary_op(gil, operator, left, right),
    }
}

pub fn decimal_compare(_: Gil, left: Obj, right: Obj, operator: i32) -> Option<Owned> {
    imports::PyObject_RichCompare(left, right, operator)
}

pub fn call_decimal(_: Gil, callable: Obj, keywords: Option<Tuple>, args: &[Obj]) -> Option<Owned> {
    callable.call(args, keywords)
}

pub fn bit_length(_: Gil, value: i64) -> u32 {
    u64::BITS - value.unsigned_abs().leading_zeros()
}

pub fn long_compare(_: Gil, left: Int, right: Int) -> i64 {
    let count = left.digit_count();
    if count != right.digit_count() {
        return (count - right.digit_count()).signum();
    }
    left.digits().iter().rev().cmp(right.digits().iter().rev()) as i64 * count.signum()
}

pub fn int_power(_: Gil, base: i64, exponent: i64) -> i64 {
    u32::try_from(exponent).ok().and_then(|exponent| base.checked_pow(exponent)).unwrap_or(-1)
}

pub fn square_as_power(_: Gil, x: f64) -> f64 {
    // SAFETY: the token shows that the imports are bound.
    clear_square(x).unwrap_or_else(|| unsafe { imports::pow(x, black_box(2.0)) })
}

/// Like CPython, it gives the C library only a positive base. The result would otherwise differ when the processor rounds
/// up or down, or takes subnormal numbers for zero.
pub fn float_power(_: Gil, base: f64, exponent: f64) -> f64 {
    // SAFETY: the token shows that the imports are bound.
    let power_of = |base| unsafe { imports::pow(base, exponent) };
    if base > 0.0 && exponent != 0.0 {
        return power_of(base);
    }
    let is_odd = || exponent.abs() % 2.0 == 1.0;
    match base {
        _ if exponent == 0.0 => 1.0,
        0.0 if exponent > 0.0 => {
            if is_odd() {
                base
            } else {
                0.0
            }
        }
        ..0.0 if exponent == exponent.floor() => {
            let magnitude = power_of(-base);
            if is_odd() { -magnitude } else { magnitude }
        }
        _ => f64::NAN,
    }
}

/// The remainder has the sign of the divisor.
pub fn float_remainder(_: Gil, a: f64, b: f64) -> f64 {
    match a % b {
        0.0 => 0.0_f64.copysign(b),
        truncated if (truncated < 0.0) != (b < 0.0) => truncated + b,
        truncated => truncated,
    }
}

/// Dividing what is left after the remainder gives nearly an integer, and the nearest one is meant.
pub fn float_floor_divide(_: Gil, a: f64, b: f64) -> f64 {
    let truncated = a % b;
    let borrows = truncated != 0.0 && (truncated < 0.0) != (b < 0.0);
    let quotient = (a - truncated) / b - f64::from(borrows);
    match quotient.floor() {
        _ if quotient == 0.0 => 0.0_f64.copysign(a / b),
        below if quotient - below > 0.5 => below + 1.0,
        below => below,
    }
}

pub fn compare_to_bool(
    gil: Gil,
    left: Option<Owned>,
    borrowed_left: Option<Obj>,
    right: Option<Owned>,
    borrowed_right: Option<Obj>,
    operator: i32,
) -> i32 {
    let either =
        |owned: &Option<Owned>, borrowed| owned.as_deref().copied().or(borrowed).expect("it is given in one way");
    Thread::run_foreign(gil, || {
        let operands = (either(&left, borrowed_left), either(&right, borrowed_right));
        let result = imports::PyObject_RichCompare(operands.0, operands.1, operator);
        drop((right, left));
        result.map_or(-1, |result| imports::PyObject_IsTrue(*result))
    })
}

pub fn foreign_truth(gil: Gil, value: Obj) -> i32 {
    Thread::run_foreign(gil, || imports::PyObject_IsTrue(value))
}

pub fn long_low_bits(_: Gil, value: Int) -> u64 {
    let (shift, digits) = (c(Key::PyLong_SHIFT) as usize, value.digits());
    let low = digits.iter().take(64_usize.div_ceil(shift)).rfold(0_u64, |sum, &digit| sum << shift | u64::from(digit));
    if value.digit_count() < 0 { low.wrapping_neg() } else { low }
}

pub fn long_is_unsigned(_: Gil, value: Int) -> bool {
    let length = |(top, rest): (&u32, &[u32])| rest.len() as i64 * c(Key::PyLong_SHIFT) + i64::from(top.ilog2()) + 1;
    value.digit_count() >= 0 && value.digits().split_last().map_or(0, length) <= u64::BITS.into()
}

pub fn multiply_modulo(_: Gil, a: i64, b: i64, addend: i64, modulus: i64) -> i64 {
    (i128::from(a) * i128::from(b) + i128::from(addend)).rem_euclid(modulus.into()) as i64
}

pub fn power_modulo(_: Gil, base: i64, exponent: i64, modulus: i64) -> i64 {
    let times = |a: u64, b: u64| match a.checked_mul(b) {
        Some(product) => product % modulus as u64,
        None => (u128::from(a) * u128::from(b) % modulus as u128) as u64,
    };
    let base = base.rem_euclid(modulus) as u64;
    let step =
        |power, bit: u32| if exponent >> bit & 1 == 1 { times(times(power, power), base) } else { times(power, power) };
    (0..i64::BITS - exponent.leading_zeros()).rev().fold(times(1, 1), step) as i64
}

pub fn int_gcd(_: Gil, mut a: i64, mut b: i64) -> i64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

pub fn int_sqrt(_: Gil, a: i64) -> i64 {
    a.unsigned_abs().isqrt() as i64
}

/// CPython rounds the exact decimal value, ties to even, and takes the nearest float to that. So does this, by dividing
/// two floats that are exact.
pub fn round_to_places(_: Gil, x: f64, places: i64) -> f64 {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    // The magnitude is the mantissa over two to the power of the shift.
    let mantissa = x.to_bits() & ((1 << FRACTION_BITS) - 1) | 1 << FRACTION_BITS;
    let shift = i64::from(f64::MAX_EXP) - 1 + i64::from(FRACTION_BITS) - (x.abs().to_bits() >> FRACTION_BITS) as i64;
    if !(0..=15).contains(&places) || !rounds_to_nearest() {
        return f64::NAN;
    } else if !(1..128).contains(&shift) {
        return if x.abs().to_bits() == 0 { x } else { f64::NAN };
    }
    let scale = 10_u64.pow(places as u32);
    let scaled = u128::from(mantissa) * u128::from(scale);
    let (below, rest, half) = (scaled >> shift, scaled & ((1 << shift) - 1), 1 << (shift - 1));
    let rounded = below + u128::from(rest > half || rest == half && below & 1 == 1);
    if rounded >> f64::MANTISSA_DIGITS == 0 {
        (rounded as i64 as f64 / scale as i64 as f64).copysign(x)
    } else {
        f64::NAN
    }
}

pub fn unsigned_remainder(_: Gil, bits: u64, modulus: u64) -> u64 {
    bits % modulus
}
