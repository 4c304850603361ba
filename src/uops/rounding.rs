//! Arithmetic that does not depend on the processor's floating-point mode.
//!
//! Any C call may change its thread's rounding direction, or have it flush subnormal numbers to zero, and nothing
//! reports that. All threads share compiled code. So only what comes out the same in every mode is computed early.

use std::hint::black_box;

use super::Op;

/// Whether `op` gives the same result for these operands in every mode.
pub fn is_same_in_every_mode(op: Op, args: &[u64]) -> bool {
    let float = |index: usize| f64::from_bits(args[index]);
    let are_moderate = || args.iter().all(|&bits| is_moderate(bits));
    // A fused multiply-add rounds only once, so it finds any error in a product.
    let is_product = |product: f64, a: f64, b: f64| a.mul_add(b, -product) == 0.0;
    match op {
        Op::FloatAdd => are_moderate() && is_exact_sum(float(0), float(1)),
        Op::FloatSubtract => are_moderate() && is_exact_sum(float(0), -float(1)),
        Op::FloatMultiply => are_moderate() && is_product(float(0) * float(1), float(0), float(1)),
        Op::FloatDivide => are_moderate() && float(1) != 0.0 && is_product(float(0), float(0) / float(1), float(1)),
        Op::FloatSqrt => are_moderate() && float(0) >= 0.0 && is_product(float(0), float(0).sqrt(), float(0).sqrt()),
        Op::FloatFloor | Op::FloatCeil | Op::FloatLess | Op::FloatLessEqual | Op::FloatEqual => {
            !args.iter().any(|&bits| exponent(bits) == 0 && !is_zero(bits))
        }
        Op::IntToFloat => (-EXACT..=EXACT).contains(&(args[0] as i64)),
        Op::SingleToFloat => args[0] << 33 == 0 || f32::from_bits(args[0] as u32).is_normal(),
        Op::FloatToSingle => is_exactly_a_single(args[0]),
        Op::SingleAdd | Op::SingleSubtract | Op::SingleMultiply | Op::SingleDivide => false,
        _ => true,
    }
}

/// Every int up to this magnitude is exactly a float.
pub const EXACT: i64 = 1 << f64::MANTISSA_DIGITS;

/// The biased exponent. Floats are classified by their bits, since a comparison may take a subnormal one for zero.
fn exponent(bits: u64) -> u64 {
    bits << 1 >> f64::MANTISSA_DIGITS
}

fn is_zero(bits: u64) -> bool {
    // LLVM would turn this back into a comparison of floats.
    black_box(bits) << 1 == 0
}

/// Whether a float is zero, or so near to one that no operation on two such, nor its error, can leave the normal range.
pub fn is_moderate(bits: u64) -> bool {
    is_zero(bits) || exponent(bits).abs_diff(exponent(1.0_f64.to_bits())) <= 400
}

fn is_exactly_a_single(bits: u64) -> bool {
    let has_few_digits = bits.trailing_zeros() >= f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
    is_zero(bits) || has_few_digits && exponent(bits).abs_diff(exponent(1.0_f64.to_bits())) < 126
}

fn is_exact_sum(a: f64, b: f64) -> bool {
    let sum = a + b;
    // Taking away the larger operand is always exact. Opposites add up to a zero whose sign depends on the direction.
    if sum == 0.0 { a.to_bits() == b.to_bits() } else { sum - a == b && sum - b == a }
}

/// The float that is nearest to `value`, or else the even one of two. CPython finds it by integer arithmetic too.
pub fn nearest_float(value: i64) -> f64 {
    let Some(shift) = (u64::BITS - f64::MANTISSA_DIGITS - 1).checked_sub(value.unsigned_abs().leading_zeros()) else {
        return value as f64;
    };
    // One bit more than fits is kept. If it is set, the value is halfway or beyond.
    let halves = value >> shift;
    let goes_up = (halves >> 1 | i64::from(halves << shift != value)) & 1;
    ((halves + goes_up) >> 1) as f64 * (2_i64 << shift) as f64
}

/// Rust's own ways of rounding depend on the thread's rounding direction. Every step here is exact.
pub fn round_half_even(x: f64) -> f64 {
    let below = x.abs().floor();
    let fraction = x.abs() - below;
    let goes_up = fraction > 0.5 || fraction == 0.5 && below as i64 & 1 == 1;
    (below + f64::from(goes_up)).copysign(x)
}

/// Whether this thread now rounds to the nearest float.
pub fn rounds_to_nearest() -> bool {
    let tiny = black_box(f64::MIN_POSITIVE);
    1.0 + tiny == 1.0 - tiny
}

/// The reciprocal of a power of two, by which multiplying rounds as dividing would.
pub fn exact_reciprocal(bits: i64) -> Option<f64> {
    let divisor = f64::from_bits(bits as u64);
    let has_no_fraction = bits.trailing_zeros() >= f64::MANTISSA_DIGITS - 1;
    (has_no_fraction && divisor.is_normal() && divisor.recip().is_normal()).then(|| divisor.recip())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_results_are_the_same_in_every_mode() {
        let holds = |op, a: f64, b: f64| is_same_in_every_mode(op, &[a.to_bits(), b.to_bits()]);
        assert!(holds(Op::FloatAdd, 1.5, 0.25) && !holds(Op::FloatAdd, 0.1, 0.2) && !holds(Op::FloatAdd, 1.0, 1e-30));
        assert!(holds(Op::FloatAdd, -0.0, -0.0) && !holds(Op::FloatSubtract, 2.0, 2.0));
        assert!(holds(Op::FloatMultiply, 0.1, 4.0) && !holds(Op::FloatMultiply, 0.1, 3.0));
        assert!(!holds(Op::FloatMultiply, 3e-308, 0.5) && !holds(Op::FloatMultiply, 1e308, 4.0));
        assert!(holds(Op::FloatDivide, 6.0, 3.0) && !holds(Op::FloatDivide, 1.0, 3.0));
        assert!(holds(Op::FloatLess, 0.0, f64::INFINITY) && !holds(Op::FloatLess, 0.0, 5e-324));
    }

    #[test]
    fn ints_round_as_the_processor_does_by_default() {
        for power in 50..=63 {
            for distance in -4100..=4100 {
                let value = (1_i64 << power).wrapping_add(distance);
                assert_eq!(nearest_float(value), value as f64);
                assert_eq!(nearest_float(value.wrapping_neg()), value.wrapping_neg() as f64);
            }
        }
    }
}
