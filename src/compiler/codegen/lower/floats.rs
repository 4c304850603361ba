//! Floats as C libraries have them: singles, their bits, and the status flags.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I32, I64, Type};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, Opcode};

use super::{Condition, Lowering};
use crate::compiler::codegen::emit::Address;
use crate::compiler::codegen::{Routine, Stub, Symbol};
use crate::compiler::ir::Inst;
use crate::uops::quiet::QuietTest;
use crate::uops::{Op, squares};

/// The operands and the result that a [`QuietTest`] is about.
#[derive(Clone, Copy)]
pub struct FloatOperation(QuietTest, [clif::Value; 3]);

impl Lowering<'_, '_> {
    fn bitcast(&mut self, ty: Type, value: clif::Value) -> clif::Value {
        if self.emit.type_of(value) == ty { value } else { self.emit.ins().bitcast(ty, MemFlagsData::new(), value) }
    }

    pub(super) fn reinterpret(&mut self, op: Op, inst: &Inst) -> clif::Value {
        let [value] = self.args(inst);
        self.bitcast(if op == Op::FloatBits { I64 } else { F64 }, value)
    }

    /// The single with these bits. One that has just been computed is still in its register.
    fn single(&mut self, bits: clif::Value) -> clif::Value {
        let graph = &self.emit.builder.func.dfg;
        let operand = |value: clif::Value, opcode: Opcode| {
            let inst = graph.value_def(value).inst().filter(|&inst| graph.insts[inst].opcode() == opcode)?;
            Some(graph.inst_args(inst)[0])
        };
        operand(bits, Opcode::Uextend).and_then(|low| operand(low, Opcode::Bitcast)).unwrap_or_else(|| {
            let low = self.emit.ins().ireduce(I32, bits);
            self.bitcast(F32, low)
        })
    }

    pub(super) fn single_op(&mut self, op: Op, inst: &Inst) -> clif::Value {
        let [a] = self.args(inst);
        let result = if op == Op::FloatToSingle {
            self.emit.ins().fdemote(F32, a)
        } else if op == Op::SingleToFloat {
            let a = self.single(a);
            return self.emit.ins().fpromote(F64, a);
        } else {
            let [a, b] = [a, self.get(inst.args[1])].map(|bits| self.single(bits));
            match op {
                Op::SingleAdd => self.emit.ins().fadd(a, b),
                Op::SingleSubtract => self.emit.ins().fsub(a, b),
                Op::SingleMultiply => self.emit.ins().fmul(a, b),
                _ => self.emit.ins().fdiv(a, b),
            }
        };
        let bits = self.bitcast(I32, result);
        self.emit.ins().uextend(I64, bits)
    }

    pub(super) fn quiet_condition(&mut self, op: Op, inst: &Inst) -> Condition {
        Condition::Quiet(FloatOperation(QuietTest::of(op).expect("it is one of those ops"), self.args(inst)), true)
    }

    /// Not zero if the result's exponent alone shows that the operation was quiet.
    fn is_ordinary(&mut self, FloatOperation(test, [.., result]): FloatOperation) -> clif::Value {
        let bits = self.bitcast(I64, result);
        if !test.may_underflow {
            let magnitude = self.emit.ins().ishl_imm_u(bits, i64::from(test.magnitude_shift()));
            return self.emit.compare(IntCC::UnsignedLessThan, magnitude, test.infinity() as i64);
        }
        let exponent = self.emit.ins().ushr_imm_u(bits, i64::from(test.fraction_bits()));
        let exponent = self.emit.ins().iadd_imm_s(exponent, 1);
        self.emit.ins().band_imm_u(exponent, test.ordinary_mask() as i64)
    }

    /// The rest of [`QuietTest::holds`].
    fn is_quiet_after_all(&mut self, FloatOperation(test, values): FloatOperation) -> clif::Value {
        let bits = values.map(|value| self.bitcast(I64, value));
        let [x, y, magnitude] = bits.map(|bits| self.emit.ins().ishl_imm_u(bits, i64::from(test.magnitude_shift())));
        let (small, large) = (self.emit.ins().umin(x, y), self.emit.ins().umax(x, y));
        let infinity = self.emit.word(test.infinity() as i64);
        let has_one_nan = self.emit.ins().icmp(IntCC::UnsignedLessThanOrEqual, small, infinity);
        let are_same = self.emit.ins().icmp(IntCC::Equal, bits[0], bits[1]);
        let has_no_choice = self.emit.ins().bor(has_one_nan, are_same);
        let is_operand = self.emit.ins().icmp(IntCC::Equal, magnitude, large);
        let is_passed_on = self.emit.ins().band(is_operand, has_no_choice);
        if !test.may_underflow {
            return is_passed_on;
        }
        let is_special = self.emit.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, large, infinity);
        let (is_passed_on, either) =
            (self.emit.ins().band(is_passed_on, is_special), self.emit.ins().bor(magnitude, small));
        let is_zero = self.emit.compare(IntCC::Equal, either, 0);
        self.emit.ins().bor(is_passed_on, is_zero)
    }

    pub(super) fn is_quiet(&mut self, operation: FloatOperation) -> clif::Value {
        let ordinary = self.is_ordinary(operation);
        let (is_ordinary, is_harmless) =
            (self.emit.compare(IntCC::NotEqual, ordinary, 0), self.is_quiet_after_all(operation));
        self.emit.ins().bor(is_ordinary, is_harmless)
    }

    pub(super) fn branch_on_quiet(&mut self, operation: FloatOperation, [quiet, loud]: [clif::Block; 2]) {
        let (ordinary, unusual) = (self.is_ordinary(operation), self.emit.cold_block());
        self.emit.ins().brif(ordinary, quiet, &[], unusual, &[]);
        self.emit.switch(unusual);
        let is_harmless = self.is_quiet_after_all(operation);
        self.emit.ins().brif(is_harmless, quiet, &[], loud, &[]);
    }

    /// The steps of [`squares::clear_square`], with the helper for the rest.
    pub(super) fn square(&mut self, inst: &Inst) -> clif::Value {
        let ([x], [extreme, unclear]) = (self.args(inst), [(); 2].map(|()| self.emit.cold_block()));
        let done = self.emit.block();
        let result = self.emit.builder.append_block_param(done, F64);
        let (bits, square) = (self.bitcast(I64, x), self.emit.ins().fmul(x, x));
        let magnitude = self.emit.ins().iadd(bits, bits);
        let excess = self.emit.ins().iadd_imm_s(magnitude, squares::LEAST_MAGNITUDE.wrapping_neg() as i64);
        let is_moderate = self.emit.compare(IntCC::UnsignedLessThan, excess, squares::MAGNITUDES as i64);
        self.emit.require(is_moderate, true, extreme);
        let square_bits = self.bitcast(I64, square);
        let exponent = self.emit.ins().ushr_imm_u(square_bits, i64::from(f64::MANTISSA_DIGITS - 1));
        let (is_odd, low) = (self.emit.ins().band_imm_u(exponent, 1), self.emit.ins().imul(bits, bits));
        let shift = self.emit.ins().iadd_imm_s(is_odd, i64::from(squares::KEPT_BITS));
        let lost = self.emit.ins().ishl(low, shift);
        let distance = self.emit.ins().iadd_imm_s(lost, i64::MIN.wrapping_add(squares::MARGIN as i64));
        let is_unclear = self.emit.compare(IntCC::UnsignedLessThan, distance, 2 * squares::MARGIN as i64);
        self.emit.require(is_unclear, false, unclear);
        self.emit.jump_with(done, square);

        self.emit.switch(extreme);
        self.emit.ins().brif(magnitude, unclear, &[], done, &[square.into()]);
        self.emit.switch(unclear);
        let power = self.emit.ask_stub(Stub::Saving(Routine::Square), bits);
        let power = self.bitcast(F64, power);
        self.emit.jump_with(done, power);
        self.emit.switch(done);
        result
    }

    pub(super) fn reset_float_status(&mut self) -> Condition {
        let ((done, result), reset) = (self.emit.join(), self.emit.cold_block());
        let status = Address(self.emit.symbol(Symbol::FloatStatus), 0);
        let is_reset = self.emit.load(I64, status);
        self.emit.ins().brif(is_reset, done, &[is_reset.into()], reset, &[]);
        self.emit.switch(reset);
        let is_reset = if self.point.is_early_in_span() {
            let callee = self.emit.symbol(Symbol::Routine(Routine::ResetFloatStatus));
            self.emit.call_for_word(callee, &[is_reset])
        } else {
            self.emit.ask_stub(Stub::Saving(Routine::ResetFloatStatus), is_reset)
        };
        self.emit.jump_with(done, is_reset);
        self.emit.switch(done);
        Condition::nonzero(result)
    }

    pub(super) fn forget_float_status(&mut self) {
        if self.reads_float_status {
            let (status, zero) = (Address(self.emit.symbol(Symbol::FloatStatus), 0), self.emit.word(0));
            self.emit.store(status, zero);
        }
    }
}
