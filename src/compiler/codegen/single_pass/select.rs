//! The machine instructions for each of Cranelift's.
//!
//! A value narrower than a register says nothing of the bits above it. A float is kept as its bits, and can only be moved.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Type, Value};
use cranelift_codegen::isa::CallConv;

use super::Pass;
use super::assembler::*;
use super::liveness::Source;
use super::registers::Moves;

const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, Register(8), Register(9)];
/// A function this close to the runtime is called directly, since the code's pages are likely to be near both. An indirect
/// call is mispredicted wherever the processor has forgotten it, which in a large program is nearly everywhere.
const NEAR: usize = 1 << 30;

pub(super) fn width_of(ty: Type) -> Width {
    match ty.bytes() {
        1 => Width::Byte,
        2 => Width::Word,
        4 => Width::Long,
        _ => Width::Quad,
    }
}

fn condition_of(code: IntCC) -> Condition {
    match code {
        IntCC::Equal => Condition::EQUAL,
        IntCC::SignedLessThan => Condition::LESS,
        IntCC::SignedLessThanOrEqual => Condition::LESS_OR_EQUAL,
        IntCC::UnsignedLessThan => Condition::BELOW,
        IntCC::UnsignedLessThanOrEqual => Condition::BELOW_OR_EQUAL,
        _ => condition_of(cranelift_codegen::ir::condcodes::CondCode::complement(code)).negated(),
    }
}

impl Pass<'_> {
    fn width(&self, value: Value) -> Width {
        width_of(self.function.dfg.value_type(value))
    }

    /// A constant that fits in an instruction which works at the value's width or more.
    fn immediate(&self, value: Value) -> Option<i32> {
        let Source::Constant(bits) = self.liveness.source(value) else { return None };
        let unused = 64 - (8 << self.width(value) as u32);
        (bits << unused >> unused).try_into().ok()
    }

    /// A register with the value. For a constant it is the scratch register, so an instruction can have only one such.
    fn register(&mut self, value: Value) -> Register {
        if self.liveness.source(value) == Source::Computed {
            return self.fetch(value);
        }
        self.move_to(SCRATCH, value);
        SCRATCH
    }

    fn memory(&mut self, base: Value, offset: i32) -> Operand {
        match self.liveness.source(base) {
            Source::StackAddress(start) => Operand::Memory(RSP, start + offset),
            _ => Operand::Memory(self.fetch(base), offset),
        }
    }

    /// The same, for an instruction that has no other use for the scratch register.
    pub(super) fn memory_by_scratch(&mut self, base: Value, offset: i32) -> Operand {
        match self.liveness.source(base) {
            Source::Constant(address) => self.asm.absolute(address.wrapping_add(offset.into())),
            _ => self.memory(base, offset),
        }
    }

    /// The same, for an instruction whose only other operand is this value.
    fn memory_beside(&mut self, base: Value, offset: i32, other: Option<Value>) -> Operand {
        let needs_scratch = |other| self.liveness.source(other) != Source::Computed && self.immediate(other).is_none();
        if other.is_some_and(needs_scratch) { self.memory(base, offset) } else { self.memory_by_scratch(base, offset) }
    }

    fn folded(&self, value: Value) -> Option<InstructionData> {
        if let Source::Folded(inst) = self.liveness.source(value) { Some(self.function.dfg.insts[inst]) } else { None }
    }

    /// For a value that is compared, with zero or with another.
    fn operand(&mut self, value: Value, other: Option<Value>) -> Operand {
        match self.folded(value) {
            Some(InstructionData::Load { arg, offset, .. }) => self.memory_beside(arg, offset.into(), other),
            _ => self.fetch(value).into(),
        }
    }

    fn compare(&mut self, code: IntCC, [a, b]: [Value; 2]) -> Condition {
        let (width, bits) = (self.width(a), self.immediate(b));
        if bits == Some(0) && matches!(code, IntCC::Equal | IntCC::NotEqual) {
            let is_nonzero = self.condition(a);
            return if code == IntCC::Equal { is_nonzero.negated() } else { is_nonzero };
        }
        let left = self.operand(a, Some(b));
        match bits {
            Some(bits) => self.asm.alu_constant(Alu::Compare, width, left, bits),
            None => {
                let right = self.register(b);
                self.asm.alu(Alu::Compare, width, left, right);
            }
        }
        condition_of(code)
    }

    /// Sets the flags, and gives what holds if the value is not zero.
    pub(super) fn condition(&mut self, value: Value) -> Condition {
        let width = self.width(value);
        match self.folded(value) {
            Some(InstructionData::IntCompare { cond, args, .. }) => return self.compare(cond, args),
            Some(InstructionData::Binary { args: [bits, mask], .. }) => {
                match (self.operand(bits, Some(mask)), self.immediate(mask)) {
                    (bits, Some(mask @ 0..256)) => self.asm.test_constant(Width::Byte, bits, mask),
                    (bits, Some(mask)) => self.asm.test_constant(width, bits, mask),
                    (bits, None) => {
                        let mask = self.register(mask);
                        self.asm.test(width, bits, mask);
                    }
                }
            }
            // The intrinsic has just set them.
            Some(InstructionData::Call { .. }) => {}
            _ => match self.operand(value, None) {
                Operand::Register(register) => self.asm.test(width, register.into(), register),
                memory => self.asm.alu_constant(Alu::Compare, width, memory, 0),
            },
        }
        Condition::EQUAL.negated()
    }

    /// The width is at least 32 bits, which gives the same low bits and a shorter instruction.
    fn alu(&mut self, operation: Alu, result: Value, [a, b]: [Value; 2], needs_flags: bool) {
        let width = self.width(result).max(Width::Long);
        match (self.immediate(b), self.register_of(a)) {
            (Some(bits), Some(base)) if operation == Alu::Add && !needs_flags && !self.dies_here(a) => {
                let (base, to) = (self.pin(base), self.define(result, None));
                self.asm.lea(to, base, bits);
            }
            (Some(bits), _) => {
                let to = self.overwrite(result, a);
                self.asm.alu_constant(operation, width, to.into(), bits);
            }
            (None, _) => {
                let (from, to) = (self.register(b), self.overwrite(result, a));
                self.asm.alu(operation, width, to.into(), from);
            }
        }
    }

    fn multiply(&mut self, result: Value, [a, b]: [Value; 2]) {
        let (by, to) = (self.register(b), self.overwrite(result, a));
        self.asm.multiply(self.width(result).max(Width::Long), to, by);
    }

    fn shift(&mut self, shift: Shift, result: Value, [value, count]: [Value; 2]) -> Option<()> {
        let width = Some(self.width(result)).filter(|&width| width >= Width::Long)?;
        let fixed = self.immediate(count).map(|count| count as u8 & ((8 << width as u8) - 1));
        if fixed.is_none() {
            self.claim(RCX);
            self.move_to(RCX, count);
        }
        let to = self.overwrite(result, value);
        self.asm.shift(shift, width, to, fixed);
        Some(())
    }

    /// For an operation on `rax` and `rdx`, of which `register` then has the result.
    fn widening(&mut self, operation: Unary, register: Register, result: Value, [a, b]: [Value; 2]) -> Option<()> {
        (self.width(result) == Width::Quad).then_some(())?;
        [RAX, RDX].into_iter().for_each(|register| _ = self.claim(register));
        self.move_to(RAX, a);
        let by = self.register(b);
        match operation {
            Unary::Divide => self.asm.constant(RDX, 0),
            Unary::SignedDivide => {
                self.asm.mov(RDX, RAX);
                self.asm.shift(Shift::SignedRight, Width::Quad, RDX, Some(63));
            }
            _ => {}
        }
        self.asm.unary(operation, Width::Quad, by);
        self.holders.set(register, result);
        Some(())
    }

    /// The result is `a` if the flags say so, and otherwise `b`.
    fn choose(&mut self, condition: Condition, result: Value, [a, b]: [Value; 2]) {
        let (chosen, to) = (self.register(a), self.overwrite(result, b));
        self.asm.move_if(condition, to, chosen);
    }

    fn load(&mut self, result: Value, base: Value, offset: i32, width: Width, is_signed: bool) {
        let from = self.memory_by_scratch(base, offset);
        let to = self.define(result, Some(base));
        self.asm.extend(to, from, width, is_signed);
    }

    fn store(&mut self, [value, base]: [Value; 2], offset: i32, width: Width) {
        let to = self.memory_beside(base, offset, Some(value));
        match self.immediate(value) {
            Some(bits) => self.asm.store_constant(width, to, bits),
            None => {
                let from = self.register(value);
                self.asm.store(width, to, from);
            }
        }
    }

    fn call(&mut self, inst: Inst) -> Option<()> {
        let graph = &self.function.dfg;
        let ((&callee, args), results) = (graph.inst_args(inst).split_first()?, graph.inst_results(inst));
        let near = match self.liveness.source(callee) {
            Source::Constant(target) => Some(target as usize).filter(|target| target.abs_diff(self.runtime) < NEAR),
            _ => None,
        };
        if graph.signatures[graph.call_signature(inst)?].call_conv == CallConv::PreserveAll {
            match near {
                Some(target) => self.asm.call_directly(target),
                None => {
                    let callee = self.register(callee);
                    self.asm.call(callee);
                }
            }
            return (args.is_empty() && results.is_empty()).then_some(());
        }
        let are_integers = args.iter().chain(results).all(|&value| graph.value_type(value).is_int());
        (are_integers && args.len() <= ARGUMENTS.len()).then_some(())?;
        let places = ARGUMENTS.into_iter().zip(args.iter().copied()).chain(near.is_none().then_some((RAX, callee)));
        self.prepare_call(places.map(|(register, value)| (register.into(), value)).collect::<Moves>());
        for (register, &arg) in ARGUMENTS.into_iter().zip(args) {
            // C expects a bool to be extended.
            if self.width(arg) < Width::Long {
                self.asm.extend(register, register.into(), self.width(arg), false);
            }
        }
        match near {
            Some(target) => self.asm.call_directly(target),
            None => self.asm.call(RAX),
        }
        [RAX, RDX].into_iter().zip(results).for_each(|(register, &result)| self.holders.set(register, result));
        Some(())
    }

    /// Emits anything but a terminator. `None` means that it is beyond the single pass.
    pub(super) fn instruction(&mut self, inst: Inst) -> Option<()> {
        use Opcode::*;
        let (data, results) = (self.function.dfg.insts[inst], self.function.dfg.inst_results(inst));
        let result = results.first().copied();
        match data {
            InstructionData::Load { opcode, arg, offset, .. } => {
                let width = match opcode {
                    Uload8 | Sload8 => Width::Byte,
                    Uload16 | Sload16 => Width::Word,
                    Uload32 | Sload32 => Width::Long,
                    _ => self.width(result.filter(|_| opcode == Load)?),
                };
                self.load(result?, arg, offset.into(), width, matches!(opcode, Sload8 | Sload16 | Sload32));
            }
            InstructionData::Store { opcode, args, offset, .. } => {
                let width = match opcode {
                    Istore8 => Width::Byte,
                    Istore16 => Width::Word,
                    Istore32 => Width::Long,
                    _ => self.width(args[0]),
                };
                self.store(args, offset.into(), width);
            }
            InstructionData::IntCompare { cond, args, .. } => {
                let (condition, to) = (self.compare(cond, args), self.define(result?, None));
                self.asm.set(condition, to);
            }
            InstructionData::Ternary { opcode: Select, args: [condition, a, b] } => {
                let condition = self.condition(condition);
                self.choose(condition, result?, [a, b]);
            }
            InstructionData::Unary { opcode: opcode @ (Uextend | Sextend), arg } => {
                let (from, to) = (self.register(arg), self.define(result?, Some(arg)));
                self.asm.extend(to, from.into(), self.width(arg), opcode == Sextend);
            }
            InstructionData::Unary { opcode: Ireduce, arg } => _ = self.overwrite(result?, arg),
            InstructionData::Unary { opcode: Bnot, arg } => {
                let to = self.overwrite(result?, arg);
                self.asm.unary(Unary::Not, Width::Quad, to);
            }
            InstructionData::Unary { opcode: Iabs, arg } if self.width(arg) == Width::Quad => {
                let (value, to) = (self.register(arg), self.define(result?, None));
                self.asm.mov(to, value);
                self.asm.unary(Unary::Negate, Width::Quad, to);
                self.asm.move_if(Condition::LESS, to, value);
            }
            InstructionData::NullAry { opcode: GetStackPointer } => {
                let to = self.define(result?, None);
                self.asm.mov(to, RSP);
            }
            InstructionData::Binary { opcode, args } => {
                let (result, is_quad) = (result?, self.width(args[0]) == Width::Quad);
                match opcode {
                    Iadd => self.alu(Alu::Add, result, args, false),
                    Isub => self.alu(Alu::Subtract, result, args, false),
                    Band => self.alu(Alu::And, result, args, false),
                    Bor => self.alu(Alu::Or, result, args, false),
                    Bxor => self.alu(Alu::Xor, result, args, false),
                    Imul => self.multiply(result, args),
                    SaddOverflow if is_quad => self.alu(Alu::Add, result, args, true),
                    SsubOverflow if is_quad => self.alu(Alu::Subtract, result, args, true),
                    SmulOverflow if is_quad => self.multiply(result, args),
                    Ishl => self.shift(Shift::Left, result, args)?,
                    Ushr => self.shift(Shift::Right, result, args)?,
                    Sshr => self.shift(Shift::SignedRight, result, args)?,
                    Umulhi => self.widening(Unary::Multiply, RDX, result, args)?,
                    Udiv => self.widening(Unary::Divide, RAX, result, args)?,
                    Urem => self.widening(Unary::Divide, RDX, result, args)?,
                    Sdiv => self.widening(Unary::SignedDivide, RAX, result, args)?,
                    Umin | Umax => {
                        let code = if opcode == Umin { IntCC::UnsignedLessThan } else { IntCC::UnsignedGreaterThan };
                        let condition = self.compare(code, args);
                        self.choose(condition, result, args);
                    }
                    _ => return None,
                }
                if let [_, overflows] = *results {
                    let to = self.define(overflows, None);
                    self.asm.set(Condition::OVERFLOW, to);
                }
            }
            InstructionData::Call { func_ref, .. } => {
                self.intrinsic(inst, func_ref, *self.function.dfg.inst_args(inst).first()?)?
            }
            InstructionData::CallIndirect { opcode: CallIndirect, .. } => self.call(inst)?,
            _ => return None,
        }
        Some(())
    }
}
