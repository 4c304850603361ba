//! What x86-64 does in one or two instructions, and Cranelift's IR can say only in several.
//!
//! For the single pass, the lowering writes each of these as a direct call, which is then expanded in line.

use cranelift_codegen::ir::{FuncRef, Inst, Type, Value};

use super::Pass;
use super::assembler::*;
use super::liveness::Source;
use super::select::width_of;

/// `(base) -> sum`: adds to a counter in memory. The sum can only be branched on, by the very next instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bump {
    pub ty: Type,
    pub offset: i32,
    pub amount: i32,
    /// It leaves a negative counter as it is. The amount must be 1 or -1.
    pub spares_negative: bool,
}

impl Pass<'_> {
    pub(super) fn intrinsic(&mut self, inst: Inst, callee: FuncRef, base: Value) -> Option<()> {
        let Bump { ty, offset, amount, spares_negative } = *self.intrinsics.get(callee.as_u32() as usize)?;
        let (function, sum) = (self.function, self.function.dfg.first_result(inst));
        let is_tested_next =
            function.layout.next_inst(inst).is_some_and(|next| function.dfg.insts[next].opcode().is_branch());
        match self.liveness.source(sum) {
            Source::Unused => {}
            Source::Folded(_) if is_tested_next => {}
            _ => return None,
        }
        let counter = self.memory_by_scratch(base, offset);
        if spares_negative && let Operand::Memory(register, start) = counter {
            // The carry is set if the sign bit is not.
            let sign = Operand::Memory(register, start.checked_add(ty.bytes() as i32 - 1)?);
            self.asm.alu_constant(Alu::Compare, Width::Byte, sign, 0x80);
            let operation = if amount > 0 { Alu::AddWithCarry } else { Alu::SubtractWithBorrow };
            self.asm.alu_constant(operation, width_of(ty), counter, 0);
        } else {
            self.asm.alu_constant(Alu::Add, width_of(ty), counter, amount);
        }
        Some(())
    }
}
