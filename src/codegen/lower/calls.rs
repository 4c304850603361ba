//! Calls of helpers, of other regions, and of anything else.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};
use smallvec::SmallVec;

use super::{Lowered, Lowering, machine_type};
use crate::codegen::emit::Address;
use crate::codegen::{Routine, Spills, Symbol};
use crate::ir::{Inst, SlotIndex, Value};
use crate::layout::Key;
use crate::trace::ConstId;
use crate::uops::{Helper, Returns};

impl Lowering<'_, '_> {
    /// Writes values to the native stack, and gives their address and count.
    fn sequence(&mut self, values: &[Value]) -> [clif::Value; 2] {
        let size = &mut self.emit.builder.func.sized_stack_slots[self.argument_buffer].size;
        *size = (*size).max(8 * values.len() as u32);
        let buffer = self.emit.ins().stack_addr(I64, self.argument_buffer, 0);
        for (index, &value) in (0..).zip(values) {
            let value = self.get(value);
            self.emit.store(Address(buffer, 8 * index), value);
        }
        [buffer, self.emit.word(values.len() as i64)]
    }

    pub(super) fn call_helper(&mut self, helper: Helper, inst: &Inst) -> Lowered {
        let info = helper.info();
        let (single, rest) = inst.args.split_at(helper.sequence_start().unwrap_or(inst.args.len()));
        let sequence = helper.sequence_start().map(|_| self.sequence(rest));
        let mut args: SmallVec<[clif::Value; 8]> = single.iter().map(|&arg| self.get(arg)).collect();
        args.extend(sequence.into_iter().flatten());
        let returns = if info.returns == Returns::I32 { Some(I32) } else { info.returns.ty().map(machine_type) };
        let callee = self.emit.symbol(Symbol::Helper(helper));
        let Some(mut result) = self.emit.call(callee, &args, returns) else { return Lowered::Nothing };
        if info.returns == Returns::I32 {
            result = self.emit.ins().sextend(I64, result);
        }
        if info.effects.raises && inst.exit.is_some() {
            let succeeded = match info.returns {
                Returns::Object { .. } => result,
                _ => self.emit.compare(IntCC::SignedGreaterThanOrEqual, result, 0),
            };
            let exit = self.exit_of(inst);
            self.emit.require(succeeded, true, exit);
        }
        result.into()
    }

    /// `[frame, function, locals...]`
    pub(super) fn run_frame(&mut self, code: ConstId, inst: &Inst) -> clif::Value {
        let [frame] = self.args(inst);
        let function_slot = self.emit.layout.frame_slot(Key::_PyInterpreterFrame_f_funcobj);
        for (position, &value) in inst.args.iter().enumerate().skip(1) {
            let word = if inst.is_lent(position) { self.borrowed_word(value) } else { self.stolen_word(value) };
            let index = if position == 1 { function_slot } else { position as SlotIndex - 2 };
            self.emit.store(self.slot(frame, index), word);
        }
        let cell = self.emit.word(self.code(code).entry_cell as i64);
        let entry = self.emit.load(I64, Address(cell, 0));
        let word = self.emit.call_for_word(entry, &[frame, self.thread()]);
        self.result_of_callee(word, inst)
    }

    /// `[keywords, callable, receiver, args...]`
    pub(super) fn call_in_frame(&mut self, inst: &Inst) -> clif::Value {
        let [values, count] = self.sequence(&inst.args[1..]);
        let ([keywords], lent) = (self.args(inst), self.emit.word((inst.lent >> 1).into()));
        let callee = self.emit.symbol(Symbol::Routine(Routine::Call));
        let word = self.emit.call_for_word(callee, &[self.thread(), values, count, keywords, lent]);
        self.result_of_callee(word, inst)
    }

    /// `[generator, sent]`
    pub(super) fn resume(&mut self, inst: &Inst) -> clif::Value {
        let ([generator], sent) = (self.args(inst), self.stolen_word(inst.args[1]));
        let callee = self.emit.symbol(Symbol::Routine(Routine::Resume));
        let word = self.emit.call_for_word(callee, &[self.thread(), generator, sent]);
        self.result_of_callee(word, inst)
    }

    /// An odd word is no result: it says where the interpreter goes on, and the exit passes it up.
    fn result_of_callee(&mut self, word: clif::Value, inst: &Inst) -> clif::Value {
        self.spill(Spills::CALLEE_WORD, word);
        let (is_odd, exit) = (self.emit.ins().band_imm_u(word, 1), self.exit_of(inst));
        self.emit.require(is_odd, false, exit);
        word
    }
}
