//! Calls of helpers, of other regions, and of anything else.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};
use smallvec::SmallVec;

use super::headers::Member;
use super::{Lowered, Lowering, machine_type};
use crate::compiler::codegen::emit::Address;
use crate::compiler::codegen::{CALLEE_RAISED, HAS_STACK_REFS, Routine, Spills, Symbol};
use crate::compiler::ir::{Inst, Value};
use crate::compiler::trace::ConstId;
use crate::layout::Key;
use crate::uops::{Helper, Returns, Ty};

impl Lowering<'_, '_> {
    /// Room on the native stack, until the next call has returned.
    fn buffer_of(&mut self, bytes: usize) -> clif::Value {
        let size = &mut self.emit.builder.func.sized_stack_slots[self.argument_buffer].size;
        *size = (*size).max(bytes as u32);
        self.emit.ins().stack_addr(I64, self.argument_buffer, 0)
    }

    /// Writes values to the native stack, and gives their address and count.
    fn sequence(&mut self, values: &[Value]) -> [clif::Value; 2] {
        let buffer = self.buffer_of(8 * values.len());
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
        let result;
        [result, self.second_result] = match info.has_second_result {
            true => self.emit.call_for_pair(callee, &args).map(Some),
            false => [self.emit.call(callee, &args, returns), None],
        };
        let Some(mut result) = result else { return Lowered::Nothing };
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

    /// `[condition, object]`
    pub(super) fn stack_ref(&mut self, inst: &Inst) -> clif::Value {
        let (object, (lent, (done, word))) = (inst.args[1], (self.emit.block(), self.emit.join()));
        let condition = self.condition(inst.args[0]);
        self.require(!condition, lent);
        self.incref_value(object);
        let strong = self.stolen_word(object);
        self.emit.jump_with(done, strong);
        self.emit.switch(lent);
        let borrowed = self.borrowed_word(object);
        self.emit.jump_with(done, borrowed);
        self.emit.switch(done);
        word
    }

    /// Writes a call's arguments from `first` on, which are a function and its locals, to a frame.
    fn fill_frame(&mut self, frame: clif::Value, inst: &Inst, first: usize) {
        let slots = [self.emit.layout.frame_slot(Key::_PyInterpreterFrame_f_funcobj)].into_iter().chain(0..);
        for ((position, &value), index) in inst.args.iter().enumerate().skip(first).zip(slots) {
            let word = match self.region[value].ty {
                Ty::Int => self.get(value),
                _ if inst.is_lent(position) => self.borrowed_word(value),
                _ => self.stolen_word(value),
            };
            self.emit.store(self.slot(frame, index), word);
        }
    }

    /// `[frame, function, locals...]`
    pub(super) fn run_frame(&mut self, code: ConstId, inst: &Inst) -> clif::Value {
        let [frame] = self.args(inst);
        self.fill_frame(frame, inst, 1);
        let cell = self.emit.word(self.code(code).entry_cell as i64);
        let entry = self.emit.load(I64, Address(cell, 0));
        let word = self.emit.call_for_word(entry, &[frame, self.thread()]);
        self.result_of_callee(word, inst)
    }

    /// `[function, locals...]`: calls the region itself on a stand-in.
    pub(super) fn recurse(&mut self, frames: u32, inst: &Inst) -> clif::Value {
        let size = self.emit.c(Key::_PyInterpreterFrame_localsplus) as usize + 8 * (inst.args.len() - 1);
        let (frame, [function]) = (self.buffer_of(size), self.args(inst));
        self.fill_frame(frame, inst, 0);
        let members = [
            (Key::_PyInterpreterFrame_f_globals, Member::CopyOf(function, Key::PyFunctionObject_func_globals)),
            (Key::_PyInterpreterFrame_f_builtins, Member::CopyOf(function, Key::PyFunctionObject_func_builtins)),
            (Key::_PyInterpreterFrame_previous, Member::Word(0)),
            (Key::_PyInterpreterFrame_f_executable, Member::Word(self.emit.c(Key::Py_TAG_REFCNT))),
        ];
        self.write_header(frame, members);

        self.charge_recursion(self.thread(), frames.into());
        let counters = self.emit.symbol(Symbol::Counters);
        let entry = self.emit.load(I64, Address(counters, 16));
        let word = self.emit.call_for_word(entry, &[frame, self.thread()]);
        let thread = self.emit.load(I64, Address(self.spill_base, 8 * Spills::THREAD as i32));
        self.charge_recursion(thread, -i64::from(frames));
        let (has_no_result, exit) = (self.emit.ins().band_imm_u(word, 1), self.exit_of(inst));
        self.emit.require(has_no_result, false, exit);
        word
    }

    /// `[keywords, callable, receiver, args...]`
    pub(super) fn call_in_frame(&mut self, inst: &Inst) -> clif::Value {
        let [values, count] = self.sequence(&inst.args[1..]);
        let has_words = inst.args.iter().any(|&arg| self.region[arg].ty == Ty::Int);
        let lent = u64::from(inst.lent >> 1) | if has_words { HAS_STACK_REFS } else { 0 };
        let ([keywords], lent) = (self.args(inst), self.emit.word(lent as i64));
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

    /// Takes the result out of a callee's completion. The exit passes any other completion up, except that an exception
    /// becomes null where the result may be null.
    fn result_of_callee(&mut self, word: clif::Value, inst: &Inst) -> clif::Value {
        self.spill(Spills::CALLEE_WORD, word);
        let (has_no_result, exit) = (self.emit.ins().band_imm_u(word, 1), self.exit_of(inst));
        if !inst.result.is_some_and(|result| self.region[result].nullable) {
            self.emit.require(has_no_result, false, exit);
            return word;
        }
        let (no_result, (done, result)) = (self.emit.cold_block(), self.emit.join());
        self.emit.require(has_no_result, false, no_result);
        self.emit.jump_with(done, word);
        self.emit.switch(no_result);
        let has_raised = self.emit.compare(IntCC::Equal, word, CALLEE_RAISED);
        self.emit.require(has_raised, true, exit);
        let null = self.emit.word(0);
        self.emit.jump_with(done, null);
        self.emit.switch(done);
        result
    }
}
