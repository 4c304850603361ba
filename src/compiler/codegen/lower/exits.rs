//! Exits: each stores its number and what else the spill buffer lacks, and goes to the one call of the exit routine.

use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::Lowering;
use crate::compiler::codegen::emit::Address;
use crate::compiler::codegen::{Routine, Spills, Symbol};
use crate::compiler::ir::ExitId;

impl Lowering<'_, '_> {
    pub(super) fn spill(&mut self, word: u32, mut value: clif::Value) {
        if self.emit.type_of(value) == I8 {
            value = self.emit.ins().uextend(I64, value);
        }
        self.emit.store(Address(self.spill_base, 8 * word as i32), value);
    }

    pub(super) fn exits(&mut self) {
        let taken = std::mem::take(&mut self.exit_blocks).into_iter().map(|(exit, block)| (ExitId(exit), block));
        let mut taken: Vec<_> = taken.map(|(exit, block)| (self.spills.list_number(exit), exit, block)).collect();
        if taken.is_empty() {
            return;
        }
        taken.sort_by_key(|&(list, ..)| list);
        let leave = self.emit.cold_block();
        for group in taken.chunk_by(|a, b| a.0 == b.0) {
            let list = group[0].0;
            let shared = (group.len() > 1 && list != 0).then(|| self.emit.cold_block());
            for &(_, exit, block) in group {
                self.emit.switch(block);
                if shared.is_none() {
                    self.store_list(list);
                }
                // As a block parameter it would be one live range through all exits, which is slow to allocate.
                let number = self.emit.ins().iconst(I32, i64::from(exit.0));
                self.spill(Spills::EXIT, number);
                self.emit.jump(shared.unwrap_or(leave));
            }
            if let Some(block) = shared {
                self.emit.switch(block);
                self.store_list(list);
                self.emit.jump(leave);
            }
        }
        self.emit.switch(leave);
        let context = self.emit.symbol(Symbol::Context);
        let buffer = self.spill_address();
        let routine = self.emit.symbol(Symbol::Routine(Routine::Exit));
        let word = self.emit.call_for_word(routine, &[context, buffer]);
        self.emit.ins().return_(&[word]);
    }

    fn store_list(&mut self, list: usize) {
        for (word, value) in self.spills.stores(list) {
            let value = self.get(value);
            self.spill(word, value);
        }
    }
}
