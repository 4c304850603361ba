//! Pairs of instructions that move a reference between a frame's slot and the region. Their counts mostly cancel.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;

use super::{Lowered, Lowering};
use crate::compiler::ir::{Inst, Kind, Release};

fn takes_from_slot(first: &Inst, second: &Inst) -> bool {
    first.kind == Kind::Incref && matches!(second.kind, Kind::CloseSlot(_, Release::Quiet))
}

fn gives_to_slot(first: &Inst, second: &Inst) -> bool {
    first.kind == Kind::StackRef && second.kind == Kind::Decref(Release::Quiet) && first.args[1] == second.args[0]
}

impl Lowering<'_, '_> {
    /// Lowers an instruction if it is half of such a pair. The half that has all the operands at hand does the work.
    pub(super) fn transfer(&mut self, insts: &[Inst], index: usize) -> Option<Lowered> {
        let (previous, inst, next) = (insts[..index].last(), &insts[index], insts.get(index + 1));
        if let Some(incref) = previous.filter(|previous| takes_from_slot(previous, inst)) {
            return Some(self.take_from_slot(incref, inst));
        }
        if let Some(decref) = next.filter(|next| gives_to_slot(inst, next)) {
            return Some(self.give_to_slot(inst, decref));
        }
        let is_other_half = next.is_some_and(|next| takes_from_slot(inst, next))
            || previous.is_some_and(|previous| gives_to_slot(previous, inst));
        is_other_half.then_some(Lowered::Nothing)
    }

    /// A slot that holds a strong reference to the object has its bare address.
    fn take_from_slot(&mut self, incref: &Inst, close: &Inst) -> Lowered {
        let (object, bits, done) = (self.get(incref.args[0]), self.get(close.args[1]), self.emit.block());
        let is_strong = self.emit.ins().icmp(IntCC::Equal, object, bits);
        self.emit.require(is_strong, false, done);
        self.incref_value(incref.args[0]);
        self.close_slot(Release::Quiet, close);
        self.emit.jump(done);
        self.emit.switch(done);
        Lowered::Nothing
    }

    fn give_to_slot(&mut self, stack_ref: &Inst, decref: &Inst) -> Lowered {
        let (object, (lent, (done, word))) = (stack_ref.args[1], (self.emit.block(), self.emit.join()));
        let condition = self.condition(stack_ref.args[0]);
        self.require(!condition, lent);
        let strong = self.stolen_word(object);
        self.emit.jump_with(done, strong);
        self.emit.switch(lent);
        let borrowed = self.borrowed_word(object);
        self.decref_value(Release::Quiet, decref);
        self.emit.jump_with(done, borrowed);
        self.emit.switch(done);
        word.into()
    }
}
