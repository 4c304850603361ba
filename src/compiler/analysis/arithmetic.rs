//! Ops on unboxed values: folding, ranges, and cheaper equivalents.

use smallvec::SmallVec;

use super::Rule;
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::compiler::settings::Switch;
use crate::uops::rounding::{EXACT, exact_reciprocal, is_same_in_every_mode};
use crate::uops::{Flow, Op, Ty, ops};

fn is_commutative(op: Op) -> bool {
    use Op::*;
    matches!(op, Add | Multiply | And | Or | Xor | IntAdd | IntMultiply | Equal | Both | Either)
}

/// The op that does the same where this one cannot overflow.
fn unchecked(op: Op) -> Option<Op> {
    match op {
        Op::IntAdd => Some(Op::Add),
        Op::IntSubtract => Some(Op::Subtract),
        Op::IntMultiply => Some(Op::Multiply),
        Op::IntLshift => Some(Op::ShiftLeft),
        _ => None,
    }
}

impl Walker<'_> {
    pub fn apply(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        let mut args: SmallVec<[Value; 3]> = args.iter().map(|&arg| self.canonical(arg)).collect();
        if is_commutative(op) && self.region.bits(args[0]).is_some() {
            args.swap(0, 1);
        }
        let ty = op.info().result;
        if self.is_on(Switch::Fold) {
            let bits: Option<SmallVec<[u64; 3]>> = args.iter().map(|&arg| self.region.bits(arg)).collect();
            if let Some(bits) = bits.filter(|bits| is_same_in_every_mode(op, bits)) {
                self.count(Rule::FoldConstant);
                self.note_reason(|_| "its operands are constants".to_owned());
                let result = ops::evaluate(op, &bits);
                if op.info().exits {
                    let succeeds = self.bool_value(result.is_some());
                    self.require(succeeds)?;
                }
                return Ok(self.fixed(ty, Def::Bits(result.expect("the op did not exit"))));
            }
            if let Some(simpler) = self.simplify(op, &args) {
                self.count(Rule::FoldIdentity);
                return Ok(simpler);
            }
        }

        let (range, may_exit) = self.range_of(op, &args);
        if op.info().exits {
            let succeeds = if may_exit { self.condition(Kind::Succeeds(op), &args) } else { self.bool_value(true) };
            if !may_exit {
                self.count(Rule::DropOverflowCheck);
                self.note_reason(|walker| walker.describe_operands(&args));
            }
            self.require(succeeds)?;
        }
        if let Some(only) = range.single().filter(|_| ty != Ty::Float) {
            self.count(Rule::DecideByRange);
            self.note_reason(|walker| walker.describe_operands(&args));
            return Ok(self.fixed(ty, Def::Bits(only as u64)));
        }
        if matches!(op, Op::IntFloorDivide | Op::IntRemainder) && !may_exit && self.range(args[1]).low() > 0 {
            let result = self.divide_by_positive(op, args[0], args[1]);
            self.refine(result, Symbol::new_range(range));
            return Ok(result);
        }
        let op = unchecked(op).filter(|_| !may_exit).unwrap_or(op);
        let symbol = if range.is_empty() { Symbol::new_not_null() } else { Symbol::new_range(range) };
        let result = self.pure(Kind::Op(op), &args, ty, symbol);
        self.refine(result, symbol);
        Ok(result)
    }

    /// Applies an op that cannot exit.
    pub fn calculate(&mut self, op: Op, args: &[Value]) -> Value {
        self.apply(op, args).expect("the op cannot exit")
    }

    pub fn calculate_with(&mut self, op: Op, value: Value, constant: i64) -> Value {
        let constant = self.int_value(constant);
        self.calculate(op, &[value, constant])
    }

    fn range_of(&self, op: Op, args: &[Value]) -> (Range, bool) {
        if !self.is_on(Switch::Ranges) {
            return (if op.info().result == Ty::Bool { Range::BOOL } else { Range::ALL }, op.info().exits);
        }
        let ranges: SmallVec<[Range; 3]> = args.iter().map(|&arg| self.range(arg)).collect();
        Range::of_op(op, &ranges)
    }

    fn describe_operands(&self, args: &[Value]) -> String {
        let ranges: Vec<String> = args.iter().map(|&arg| self.describe(arg)).collect();
        format!("its operands are {}", ranges.join(" and "))
    }

    fn simplify(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        use Op::*;
        let (a, b) = (args[0], args.get(1).copied());
        let constant = b.and_then(|b| self.region.bits(b)).map(|bits| bits as i64);
        let inner = self.definition(a).map(|definition| (definition.kind, definition.args[0]));
        Some(match (op, constant, inner) {
            (Add | Subtract | IntAdd | IntSubtract | Or | Xor | ShiftLeft | ShiftRight | IntLshift, Some(0), _)
            | (Multiply | IntMultiply | IntFloorDivide | Quotient | Both, Some(1), _)
            | (Either, Some(0), _)
            | (And, Some(-1), _) => a,
            (And, Some(mask), _) if mask & mask.wrapping_add(1) == 0 && self.is_between(a, 0, mask) => a,
            (IntRemainder, Some(divisor @ 1..), _) if self.is_between(a, 0, divisor - 1) => a,
            (Not, _, Some((Kind::Op(Not), negated))) => negated,
            (Equal, Some(1), Some((Kind::Op(BoolToInt), flag))) => self.canonical(flag),
            (Equal, Some(0), Some((Kind::Op(BoolToInt), flag))) => self.calculate(Not, &[flag]),
            (Equal | LessEqual, ..) if b == Some(a) => self.bool_value(true),
            (Less | Below, ..) if b == Some(a) => self.bool_value(false),
            (Subtract | IntSubtract | Xor, ..) if b == Some(a) => self.int_value(0),
            (Select | FloatSelect, ..) => args[if self.region.bits(a)? != 0 { 1 } else { 2 }],
            (FloatDivide, Some(bits), _) => {
                let reciprocal = self.fixed(Ty::Float, Def::Bits(exact_reciprocal(bits)?.to_bits()));
                self.calculate(FloatMultiply, &[a, reciprocal])
            }
            (IntToNearestFloat, ..) if self.is_between(a, -EXACT, EXACT) => self.calculate(IntToFloat, &[a]),
            (FloatEqual, Some(0), Some((Kind::Op(IntToFloat | IntToNearestFloat), int))) => {
                self.calculate_with(Equal, int, 0)
            }
            _ => return None,
        })
    }

    pub fn is_between(&self, value: Value, low: i64, high: i64) -> bool {
        self.is_on(Switch::Ranges) && self.range(value).is_within(Range::new(low, high))
    }

    fn divide_by_positive(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.count(Rule::ReduceDivision);
        let divides = op == Op::IntFloorDivide;
        match self.known_int(b) {
            Some(power) if power.count_ones() == 1 && divides => {
                self.calculate_with(Op::ShiftRight, a, power.trailing_zeros().into())
            }
            Some(power) if power.count_ones() == 1 => self.calculate_with(Op::And, a, power - 1),
            _ if self.range(a).low() >= 0 => self.calculate(if divides { Op::Quotient } else { Op::Modulo }, &[a, b]),
            _ => {
                // For a negative dividend, floor(a / b) is ~(~a / b).
                let sign = self.calculate_with(Op::ShiftRight, a, 63);
                let magnitude = self.calculate(Op::Xor, &[a, sign]);
                let quotient = self.calculate(Op::Quotient, &[magnitude, b]);
                let quotient = self.calculate(Op::Xor, &[quotient, sign]);
                if divides {
                    return quotient;
                }
                let multiple = self.calculate(Op::Multiply, &[quotient, b]);
                self.calculate(Op::Subtract, &[a, multiple])
            }
        }
    }
}
