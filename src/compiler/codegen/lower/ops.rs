//! Arithmetic. Each op means what [`crate::uops::ops::evaluate`] says.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I8, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::{Condition, Lowered, Lowering};
use crate::compiler::ir::{Inst, Value};
use crate::uops::Op;
use crate::uops::ops::INT_LIMIT;
use crate::uops::rounding::exact_reciprocal;

const MOST_CHECKED: usize = 8;

impl Lowering<'_, '_> {
    pub(super) fn op(&mut self, op: Op, inst: &Inst) -> Lowered {
        if op.info().exits
            && let Some(checked) = self.checked.iter().rev().find(|(done, args, _)| *done == op && *args == *inst.args)
        {
            return checked.2.into();
        }
        macro_rules! apply {
            ($method:ident($($fixed:expr,)* ; $($arg:ident),+)) => {{
                let [$($arg),+] = self.args(inst);
                self.emit.ins().$method($($fixed,)* $($arg),+).into()
            }};
        }
        match op {
            Op::Add | Op::IntAdd => apply!(iadd(; a, b)),
            Op::Subtract | Op::IntSubtract => apply!(isub(; a, b)),
            Op::Multiply | Op::IntMultiply => self.multiply(inst).into(),
            Op::And => apply!(band(; a, b)),
            Op::Or => apply!(bor(; a, b)),
            Op::Xor => apply!(bxor(; a, b)),
            Op::ShiftLeft | Op::IntLshift => apply!(ishl(; a, b)),
            Op::ShiftRight => apply!(sshr(; a, b)),
            Op::IntFloorDivide | Op::IntRemainder | Op::Quotient | Op::Modulo => self.divide(op, inst).into(),
            Op::Less => self.compare(IntCC::SignedLessThan, inst).into(),
            Op::LessEqual => self.compare(IntCC::SignedLessThanOrEqual, inst).into(),
            Op::Equal => self.compare(IntCC::Equal, inst).into(),
            Op::Below => self.compare(IntCC::UnsignedLessThan, inst).into(),
            Op::Select | Op::FloatSelect => self.choose(inst).into(),
            Op::Not => (!self.condition(inst.args[0])).into(),
            Op::Both | Op::Either => {
                let (a, b) = (self.condition(inst.args[0]), self.condition(inst.args[1]));
                if op == Op::Both { self.conjunction(a, b) } else { !self.conjunction(!a, !b) }.into()
            }
            Op::BoolToInt => apply!(uextend(I64,; a)),
            Op::FloatAdd => apply!(fadd(; a, b)),
            Op::FloatSubtract => apply!(fsub(; a, b)),
            Op::FloatMultiply => apply!(fmul(; a, b)),
            Op::FloatDivide => match self.constant(inst.args[1]).and_then(exact_reciprocal) {
                Some(reciprocal) => {
                    let ([a], b) = (self.args(inst), self.emit.float(reciprocal));
                    self.emit.ins().fmul(a, b).into()
                }
                None => apply!(fdiv(; a, b)),
            },
            Op::FloatNegate => apply!(fneg(; a)),
            Op::FloatAbs => apply!(fabs(; a)),
            Op::FloatSqrt => apply!(sqrt(; a)),
            Op::FloatFloor => apply!(floor(; a)),
            Op::FloatCeil => apply!(ceil(; a)),
            Op::RoundHalfEven => apply!(nearest(; a)),
            Op::FloatLess => apply!(fcmp(FloatCC::LessThan,; a, b)),
            Op::FloatLessEqual => apply!(fcmp(FloatCC::LessThanOrEqual,; a, b)),
            Op::FloatEqual => apply!(fcmp(FloatCC::Equal,; a, b)),
            Op::IntToFloat => apply!(fcvt_from_sint(F64,; a)),
            Op::IntToNearestFloat => self.nearest_float(inst).into(),
            Op::FloatToInt => apply!(fcvt_to_sint_sat(I64,; a)),
            Op::FloatOrdered => apply!(fcmp(FloatCC::Ordered,; a, b)),
            Op::FloatBits | Op::FloatFromBits => self.reinterpret(op, inst).into(),
            Op::SingleToFloat
            | Op::FloatToSingle
            | Op::SingleAdd
            | Op::SingleSubtract
            | Op::SingleMultiply
            | Op::SingleDivide => self.single_op(op, inst).into(),
            Op::IsQuietSum | Op::IsQuietProduct | Op::IsQuietSingleSum | Op::IsQuietSingleProduct => {
                self.quiet_condition(op, inst).into()
            }
        }
    }

    /// Whether the op would not exit. Where that takes computing the result, the op itself reuses it.
    pub(super) fn succeeds(&mut self, op: Op, inst: &Inst) -> Condition {
        let (result, condition) = match op {
            Op::IntAdd | Op::IntSubtract => self.checked_sum(op, inst),
            Op::IntMultiply if let Some((other, shift)) = self.as_shift(inst) => {
                let (a, count) = (self.get(other), self.emit.word(shift));
                let (shifted, lossless) = self.checked_shift(a, count);
                (shifted, Condition::nonzero(lossless))
            }
            Op::IntMultiply => {
                let [a, b] = self.args(inst);
                let (product, overflow) = self.emit.ins().smul_overflow(a, b);
                (product, !Condition::nonzero(overflow))
            }
            Op::IntLshift => {
                let [a, count] = self.args(inst);
                let (shifted, lossless) = self.checked_shift(a, count);
                if self.constant(inst.args[1]).is_some_and(|count| (0..64).contains(&count)) {
                    (shifted, Condition::nonzero(lossless))
                } else {
                    (shifted, Condition::both(self.emit.compare(IntCC::UnsignedLessThan, count, 64), lossless))
                }
            }
            Op::IntFloorDivide | Op::IntRemainder => return self.can_divide(inst),
            Op::FloatToInt => {
                let [value] = self.args(inst);
                let (magnitude, limit) = (self.emit.ins().fabs(value), self.emit.float(INT_LIMIT));
                return Condition::nonzero(self.emit.ins().fcmp(FloatCC::LessThan, magnitude, limit));
            }
            _ => return Condition::nonzero(self.emit.ins().iconst(I8, 1)),
        };
        // Only the latest are worth looking through.
        self.checked.drain(..self.checked.len().saturating_sub(MOST_CHECKED));
        self.checked.push((op, [inst.args[0], inst.args[1]], result));
        condition
    }

    /// The steps of [`crate::uops::rounding::nearest_float`].
    fn nearest_float(&mut self, inst: &Inst) -> clif::Value {
        let ([value], digits) = (self.args(inst), i64::from(f64::MANTISSA_DIGITS));
        let (wide, done) = (self.emit.cold_block(), self.emit.block());
        let result = self.emit.builder.append_block_param(done, F64);
        let top = self.emit.ins().sshr_imm_u(value, digits);
        let top = self.emit.ins().iadd_imm_s(top, 1);
        let is_exact = self.emit.compare(IntCC::UnsignedLessThan, top, 2);
        self.emit.require(is_exact, true, wide);
        let exact = self.emit.ins().fcvt_from_sint(F64, value);
        self.emit.jump_with(done, exact);

        self.emit.switch(wide);
        let magnitude = self.emit.ins().iabs(value);
        let (most, zeros) = (self.emit.word(63 - digits), self.emit.ins().clz(magnitude));
        let shift = self.emit.ins().isub(most, zeros);
        let halves = self.emit.ins().sshr(value, shift);
        let restored = self.emit.ins().ishl(halves, shift);
        let has_more = self.emit.ins().icmp(IntCC::NotEqual, restored, value);
        let (has_more, below) = (self.emit.ins().uextend(I64, has_more), self.emit.ins().sshr_imm_u(halves, 1));
        let goes_up = self.emit.ins().bor(below, has_more);
        let goes_up = self.emit.ins().band_imm_u(goes_up, 1);
        let rounded = self.emit.ins().iadd(halves, goes_up);
        let (rounded, two) = (self.emit.ins().sshr_imm_u(rounded, 1), self.emit.word(2));
        let scale = self.emit.ins().ishl(two, shift);
        let [rounded, scale] = [rounded, scale].map(|int| self.emit.ins().fcvt_from_sint(F64, int));
        let nearest = self.emit.ins().fmul(rounded, scale);
        self.emit.jump_with(done, nearest);
        self.emit.switch(done);
        result
    }

    fn checked_sum(&mut self, op: Op, inst: &Inst) -> (clif::Value, Condition) {
        let [a, b] = self.args(inst);
        // Cranelift fuses a comparison with its branch, but not an overflow flag. Adding a constant has overflowed
        // if the sum has moved the wrong way.
        let (variable, grows) = match (self.constant(inst.args[0]), self.constant(inst.args[1]), op) {
            (_, Some(constant), _) => (a, (constant >= 0) == (op == Op::IntAdd)),
            (Some(constant), _, Op::IntAdd) => (b, constant >= 0),
            _ => {
                let ins = self.emit.ins();
                let (sum, overflow) = if op == Op::IntAdd { ins.sadd_overflow(a, b) } else { ins.ssub_overflow(a, b) };
                return (sum, !Condition::nonzero(overflow));
            }
        };
        let sum = if op == Op::IntAdd { self.emit.ins().iadd(a, b) } else { self.emit.ins().isub(a, b) };
        let order = if grows { IntCC::SignedGreaterThanOrEqual } else { IntCC::SignedLessThanOrEqual };
        (sum, Condition::nonzero(self.emit.ins().icmp(order, sum, variable)))
    }

    /// The shifted value, and whether it has lost no bits.
    fn checked_shift(&mut self, value: clif::Value, count: clif::Value) -> (clif::Value, clif::Value) {
        let shifted = self.emit.ins().ishl(value, count);
        let restored = self.emit.ins().sshr(shifted, count);
        (shifted, self.emit.ins().icmp(IntCC::Equal, restored, value))
    }

    /// For a product with a positive power of two: the other factor, and the exponent.
    fn as_shift(&self, inst: &Inst) -> Option<(Value, i64)> {
        [(1, 0), (0, 1)].into_iter().find_map(|(factor, other)| {
            let factor = self.constant(inst.args[factor]).filter(|&factor| factor > 0 && factor.count_ones() == 1)?;
            Some((inst.args[other], factor.trailing_zeros().into()))
        })
    }

    fn multiply(&mut self, inst: &Inst) -> clif::Value {
        if let Some((other, shift)) = self.as_shift(inst) {
            let other = self.get(other);
            return self.emit.ins().ishl_imm_u(other, shift);
        }
        let [a, b] = self.args(inst);
        self.emit.ins().imul(a, b)
    }

    fn can_divide(&mut self, inst: &Inst) -> Condition {
        if self.constant(inst.args[1]).is_some_and(|divisor| !matches!(divisor, -1 | 0)) {
            return Condition::nonzero(self.emit.ins().iconst(I8, 1));
        }
        let [a, b] = self.args(inst);
        // Both are zero only for the one quotient that overflows.
        let (from_minimum, from_minus_one) = (self.emit.ins().bxor_imm_s(a, i64::MIN), self.emit.ins().bnot(b));
        Condition::both(b, self.emit.ins().bor(from_minimum, from_minus_one))
    }

    fn divide(&mut self, op: Op, inst: &Inst) -> clif::Value {
        let signed = matches!(op, Op::IntFloorDivide | Op::IntRemainder);
        let wants_quotient = matches!(op, Op::IntFloorDivide | Op::Quotient);
        let [a] = self.args(inst);
        let Some(divisor) = self.constant(inst.args[1]).filter(|&divisor| divisor > 0) else {
            let b = self.get(inst.args[1]);
            return self.divide_by_variable(a, b, signed, wants_quotient);
        };
        if (divisor as u64).is_power_of_two() {
            let (ins, shift) = (self.emit.ins(), i64::from(divisor.trailing_zeros()));
            return if wants_quotient { ins.sshr_imm_u(a, shift) } else { ins.band_imm_s(a, divisor - 1) };
        }
        // For a negative `a`, `a // d == !(!a // d)`.
        let sign = signed.then(|| self.emit.ins().sshr_imm_u(a, 63));
        let dividend = sign.map_or(a, |sign| self.emit.ins().bxor(a, sign));
        let (multiplier, shift) = reciprocal(divisor as u64);
        let multiplier = self.emit.word(multiplier as i64);
        let high = self.emit.ins().umulhi(dividend, multiplier);
        let quotient = self.emit.ins().ushr_imm_u(high, i64::from(shift));
        let quotient = sign.map_or(quotient, |sign| self.emit.ins().bxor(quotient, sign));
        if wants_quotient {
            return quotient;
        }
        let product = self.emit.ins().imul_imm_s(quotient, divisor);
        self.emit.ins().isub(a, product)
    }

    fn divide_by_variable(
        &mut self,
        a: clif::Value,
        b: clif::Value,
        signed: bool,
        wants_quotient: bool,
    ) -> clif::Value {
        if !signed {
            // These ops do not exit, so they may run ahead of the guard that rules out zero, and must not trap.
            let one = self.emit.word(1);
            let b = self.emit.ins().umax(b, one);
            return if wants_quotient { self.emit.ins().udiv(a, b) } else { self.emit.ins().urem(a, b) };
        }
        let truncated = self.emit.ins().sdiv(a, b);
        let product = self.emit.ins().imul(truncated, b);
        let remainder = self.emit.ins().isub(a, product);
        // All ones if there is a remainder whose sign is not the divisor's.
        let signs = self.emit.ins().bxor(remainder, b);
        let differ = self.emit.ins().sshr_imm_u(signs, 63);
        let adjust = self.emit.ins().select(remainder, differ, remainder);
        if wants_quotient {
            return self.emit.ins().iadd(truncated, adjust);
        }
        let correction = self.emit.ins().band(adjust, b);
        self.emit.ins().iadd(remainder, correction)
    }
}

/// `(m, s)` such that `n / divisor == (n * m) >> 64 >> s` for all `n < 2^63`, after Granlund and Montgomery.
/// The divisor is no power of two.
fn reciprocal(divisor: u64) -> (u64, u32) {
    let shift = divisor.ilog2();
    (((1_u128 << (64 + shift)) / u128::from(divisor) + 1) as u64, shift)
}
