//! Exits: each stores what the spill buffer lacks and passes its number to the one call of the exit routine.

use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::Lowering;
use crate::codegen::{Place, Routine, Symbol};
use crate::ir::{ExitId, Value};

impl Lowering<'_, '_> {
    pub(super) fn spill(&mut self, word: u32, mut value: clif::Value) {
        if self.emit.type_of(value) == I8 {
            value = self.emit.ins().uextend(I64, value);
        }
        self.emit.ins().stack_store(I64, value, self.spill_buffer, 8 * word as i32);
    }

    /// Stores a value that has just been defined, if it has a word of its own.
    pub(super) fn spill_if_wanted(&mut self, value: Value) {
        if let Place::Word(word) = self.spills.place(value) {
            let value = self.get(value);
            self.spill(word, value);
        }
    }

    pub(super) fn exits(&mut self) {
        let blocks = std::mem::take(&mut self.exit_blocks);
        let taken = (0..).map(ExitId).zip(blocks).filter_map(|(exit, block)| Some((exit, block?)));
        let mut taken: Vec<_> = taken.map(|(exit, block)| (self.spills.list_number(exit), exit, block)).collect();
        if taken.is_empty() {
            return;
        }
        taken.sort_by_key(|&(list, ..)| list);
        let (leave, number) = self.cold_join();
        for group in taken.chunk_by(|a, b| a.0 == b.0) {
            let list = group[0].0;
            let shared = (group.len() > 1 && list != 0).then(|| self.cold_join());
            for &(_, exit, block) in group {
                self.emit.switch(block);
                if shared.is_none() {
                    self.store_list(list);
                }
                let number = self.emit.word(exit.0.into());
                self.emit.jump_with(shared.map_or(leave, |shared| shared.0), number);
            }
            if let Some((block, number)) = shared {
                self.emit.switch(block);
                self.store_list(list);
                self.emit.jump_with(leave, number);
            }
        }
        self.emit.switch(leave);
        let context = self.emit.symbol(Symbol::Context);
        let buffer = self.emit.ins().stack_addr(I64, self.spill_buffer, 0);
        let routine = self.emit.symbol(Symbol::Routine(Routine::Exit));
        let word = self.emit.call_for_word(routine, &[context, number, buffer]);
        self.emit.ins().return_(&[word]);
    }

    fn cold_join(&mut self) -> (clif::Block, clif::Value) {
        let (block, value) = self.emit.join();
        self.emit.builder.set_cold_block(block);
        (block, value)
    }

    fn store_list(&mut self, list: usize) {
        for (word, value) in self.spills.stores(list) {
            let value = self.get(value);
            self.spill(word, value);
        }
    }
}
