//! Cheaper equivalents of ops on ints and booleans. `scripts/prove` checks each for all operands.

use super::{Integer, Interval};
use crate::uops::Op;

/// What the rules can ask about values, and how they make new ones.
pub trait Values {
    type Value: Copy + PartialEq;
    type Integer: Integer;

    fn constant(&mut self, value: Self::Value) -> Option<Self::Integer>;
    fn interval(&mut self, value: Self::Value) -> Interval<Self::Integer>;
    /// The first two operands, if the value is a result of this op.
    fn operands(&mut self, value: Self::Value, op: Op) -> Option<[Self::Value; 2]>;
    fn int(&mut self, value: i64) -> Self::Value;
    fn bool(&mut self, value: bool) -> Self::Value;
    /// The op cannot exit.
    fn compute(&mut self, op: Op, args: &[Self::Value]) -> Self::Value;
}

pub fn is_commutative(op: Op) -> bool {
    use Op::*;
    matches!(op, Add | Multiply | And | Or | Xor | IntAdd | IntMultiply | Equal | Both | Either)
}

/// The op that does the same where this one cannot overflow.
pub fn unchecked(op: Op) -> Option<Op> {
    match op {
        Op::IntAdd => Some(Op::Add),
        Op::IntSubtract => Some(Op::Subtract),
        Op::IntMultiply => Some(Op::Multiply),
        Op::IntLshift => Some(Op::ShiftLeft),
        _ => None,
    }
}

/// The op's result in a simpler form. If there is one, the op does not exit.
pub fn simplify<V: Values>(values: &mut V, op: Op, args: &[V::Value]) -> Option<V::Value> {
    use Op::*;
    let (a, n) = (args[0], V::Integer::from);
    match (op, args) {
        (Not, _) => Some(values.operands(a, Not)?[0]),
        (Select, &[_, yes, no]) => Some(if values.constant(a)?.is(0) { no } else { yes }),
        (Equal | LessEqual, &[_, b]) if a == b => Some(values.bool(true)),
        (Less | Below, &[_, b]) if a == b => Some(values.bool(false)),
        (Subtract | IntSubtract | Xor, &[_, b]) if a == b => Some(values.int(0)),
        (_, &[_, b]) => {
            let constant = values.constant(b)?;
            let mut is_between = |value, low, high| values.interval(value).is_within(Interval::new(low, high));
            match op {
                Add | Subtract | IntAdd | IntSubtract | Or | Xor | ShiftLeft | ShiftRight | IntLshift | Either
                    if constant.is(0) =>
                {
                    Some(a)
                }
                Multiply | IntMultiply | IntFloorDivide | Quotient | Both if constant.is(1) => Some(a),
                And if constant.is(-1) => Some(a),
                And if (constant & (constant + n(1))).is(0) && is_between(a, n(0), constant) => Some(a),
                IntRemainder if constant > n(0) && is_between(a, n(0), constant - n(1)) => Some(a),
                ShiftRight if constant > n(0) && constant < n(64) => {
                    let [narrow, _] = values.operands(a, ShiftLeft).filter(|operands| operands[1] == b)?;
                    let lossless = Interval::new(n(i64::MIN) >> constant, n(i64::MAX) >> constant);
                    values.interval(narrow).is_within(lossless).then_some(narrow)
                }
                Equal if constant.is(1) => Some(values.operands(a, BoolToInt)?[0]),
                Equal if constant.is(0) => {
                    let [flag, _] = values.operands(a, BoolToInt)?;
                    Some(values.compute(Not, &[flag]))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// `IntFloorDivide` or `IntRemainder` for a positive `b`, without their tests.
pub fn divide_by_positive<V: Values>(values: &mut V, op: Op, a: V::Value, b: V::Value) -> V::Value {
    let divides = op == Op::IntFloorDivide;
    let with = |values: &mut V, op, constant| {
        let constant = values.int(constant);
        values.compute(op, &[a, constant])
    };
    match values.interval(b).single().and_then(Integer::exact_log2) {
        Some(exponent) if divides => with(values, Op::ShiftRight, exponent),
        Some(exponent) => with(values, Op::And, (1 << exponent) - 1),
        None if values.interval(a).low() >= 0.into() => {
            values.compute(if divides { Op::Quotient } else { Op::Modulo }, &[a, b])
        }
        None => {
            // For a negative dividend, floor(a / b) is ~(~a / b).
            let sign = with(values, Op::ShiftRight, 63);
            let magnitude = values.compute(Op::Xor, &[a, sign]);
            let quotient = values.compute(Op::Quotient, &[magnitude, b]);
            let quotient = values.compute(Op::Xor, &[quotient, sign]);
            if divides {
                return quotient;
            }
            let multiple = values.compute(Op::Multiply, &[quotient, b]);
            values.compute(Op::Subtract, &[a, multiple])
        }
    }
}
