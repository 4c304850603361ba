//! The meaning of each op. The evaluator runs this, and constant folding reuses it where [`rounding`] allows.

use std::hint::black_box;

use super::quiet::QuietTest;
use super::{Op, rounding};

/// Applies `op` to raw bits: two's complement ints, IEEE doubles, and 0 or 1 for booleans.
/// `None` means that the op exits.
pub fn evaluate(op: Op, args: &[u64]) -> Option<u64> {
    let int = |index: usize| args[index] as i64;
    // Otherwise both operands may go into one vector, whose spare lane raises flags of its own.
    let float = |index: usize| black_box(f64::from_bits(args[index]));
    let single = |index: usize| black_box(f32::from_bits(args[index] as u32));
    Some(match op {
        Op::Add => args[0].wrapping_add(args[1]),
        Op::Subtract => args[0].wrapping_sub(args[1]),
        Op::Multiply => args[0].wrapping_mul(args[1]),
        Op::And | Op::Both => args[0] & args[1],
        Op::Or | Op::Either => args[0] | args[1],
        Op::Xor => args[0] ^ args[1],
        Op::ShiftLeft => args[0] << (args[1] & 63),
        Op::ShiftRight => (int(0) >> (args[1] & 63)) as u64,
        Op::IntAdd => int(0).checked_add(int(1))? as u64,
        Op::IntSubtract => int(0).checked_sub(int(1))? as u64,
        Op::IntMultiply => int(0).checked_mul(int(1))? as u64,
        Op::IntFloorDivide => floor_divide(int(0), int(1))? as u64,
        Op::IntRemainder => int(0).wrapping_sub(floor_divide(int(0), int(1))?.wrapping_mul(int(1))) as u64,
        Op::IntLshift if args[1] < 64 => i64::try_from(i128::from(int(0)) << args[1]).ok()? as u64,
        Op::IntLshift => return None,
        Op::Quotient => args[0].checked_div(args[1]).unwrap_or(0),
        Op::Modulo => args[0].checked_rem(args[1]).unwrap_or(0),
        Op::Less => u64::from(int(0) < int(1)),
        Op::LessEqual => u64::from(int(0) <= int(1)),
        Op::Equal => u64::from(args[0] == args[1]),
        Op::Below => u64::from(args[0] < args[1]),
        Op::Select | Op::FloatSelect => args[if args[0] != 0 { 1 } else { 2 }],
        Op::Not => args[0] ^ 1,
        Op::BoolToInt => args[0],
        Op::FloatAdd => (float(0) + float(1)).to_bits(),
        Op::FloatSubtract => (float(0) - float(1)).to_bits(),
        Op::FloatMultiply => (float(0) * float(1)).to_bits(),
        Op::FloatDivide => (float(0) / float(1)).to_bits(),
        Op::FloatNegate => (-float(0)).to_bits(),
        Op::FloatAbs => float(0).abs().to_bits(),
        Op::FloatSqrt => float(0).sqrt().to_bits(),
        // Rust's functions look at the bits, whereas the processor may take a subnormal number for zero.
        Op::FloatFloor | Op::FloatCeil if float(0) == 0.0 => args[0] >> 63 << 63,
        Op::FloatFloor => float(0).floor().to_bits(),
        Op::FloatCeil => float(0).ceil().to_bits(),
        Op::RoundHalfEven => rounding::round_half_even(float(0)).to_bits(),
        Op::FloatLess => u64::from(float(0) < float(1)),
        Op::FloatLessEqual => u64::from(float(0) <= float(1)),
        Op::FloatEqual => u64::from(float(0) == float(1)),
        Op::IntToFloat => (int(0) as f64).to_bits(),
        Op::IntToNearestFloat => rounding::nearest_float(int(0)).to_bits(),
        Op::FloatToInt if float(0).abs() < INT_LIMIT => float(0) as i64 as u64,
        Op::FloatToInt => return None,
        Op::FloatBits | Op::FloatFromBits => args[0],
        Op::FloatOrdered => u64::from(!float(0).is_nan() && !float(1).is_nan()),
        Op::SingleToFloat => f64::from(single(0)).to_bits(),
        Op::FloatToSingle => (float(0) as f32).to_bits().into(),
        Op::SingleAdd => (single(0) + single(1)).to_bits().into(),
        Op::SingleSubtract => (single(0) - single(1)).to_bits().into(),
        Op::SingleMultiply => (single(0) * single(1)).to_bits().into(),
        Op::SingleDivide => (single(0) / single(1)).to_bits().into(),
        Op::IsQuietSum | Op::IsQuietProduct | Op::IsQuietSingleSum | Op::IsQuietSingleProduct => {
            QuietTest::of(op)?.holds(args[0], args[1], args[2]).into()
        }
    })
}

/// 2^63, the smallest magnitude at which `float_to_int` exits.
pub const INT_LIMIT: f64 = 9_223_372_036_854_775_808.0;

fn floor_divide(a: i64, b: i64) -> Option<i64> {
    let quotient = a.checked_div(b)?;
    Some(quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}
