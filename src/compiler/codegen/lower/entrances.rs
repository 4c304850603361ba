//! How control passes between the parts of a large region.
//!
//! The region's own function owns the spill buffer, and calls one part after another with it. A part returns the
//! region's completion, or else zero, having said in the buffer where to go on and with which arguments.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, JumpTableData};
use smallvec::SmallVec;

use super::{Lowering, machine_type};
use crate::compiler::codegen::Spills;
use crate::compiler::codegen::emit::Address;
use crate::compiler::codegen::parts::Entrance;
use crate::compiler::ir::{BlockId, Edge, Value};

/// The halves of [`Spills::ENTRANCE`].
const NUMBER: i32 = 0;
const PART: i32 = 4;

impl Lowering<'_, '_> {
    fn half(&self, half: i32) -> Address {
        Address(self.spill_base, 8 * Spills::ENTRANCE as i32 + half)
    }

    fn aim_at(&mut self, Entrance { part, number }: Entrance) {
        for (half, index) in [(NUMBER, number), (PART, part)] {
            let index = self.emit.ins().iconst(I32, i64::from(index));
            self.emit.store(self.half(half), index);
        }
    }

    /// Goes to the one of `targets` that a half of the word names.
    fn choose_by(&mut self, half: i32, targets: &[clif::Block]) {
        let (&last, others) = targets.split_last().expect("there is somewhere to go");
        if others.is_empty() {
            return self.emit.jump(last);
        }
        let index = self.emit.load(I32, self.half(half));
        let mut call = |block| self.emit.builder.func.dfg.block_call(block, &[]);
        let table = JumpTableData::new(call(last), &others.iter().map(|&block| call(block)).collect::<Vec<_>>());
        let table = self.emit.builder.create_jump_table(table);
        self.emit.ins().br_table(index, table);
    }

    /// The body of the region's own function.
    pub(super) fn call_parts(&mut self) {
        let parts = &self.schedule.parts;
        let calls: Vec<_> = parts.ranges.iter().map(|_| self.emit.block()).collect();
        let (onward, (done, result)) = (self.emit.block(), self.emit.join());
        self.aim_at(parts.entrance(BlockId::ENTRY).expect("the region starts there"));
        self.emit.jump(calls[0]);
        for (part, &block) in (0..).zip(&calls) {
            self.emit.switch(block);
            let buffer = self.spill_address();
            let word = self.emit.call_part(part, buffer);
            self.emit.ins().brif(word, done, &[word.into()], onward, &[]);
        }
        self.emit.switch(onward);
        self.choose_by(PART, &calls);
        self.emit.switch(done);
        self.emit.ins().return_(&[result]);
    }

    /// The start of a part that has these blocks.
    pub(super) fn enter_part(&mut self, blocks: impl Iterator<Item = BlockId>) {
        let entered = blocks.filter(|&block| self.schedule.parts.entrance(block).is_some());
        let (entered, landings): (Vec<_>, Vec<_>) = entered.map(|block| (block, self.emit.block())).unzip();
        self.choose_by(NUMBER, &landings);
        for (block, landing) in entered.into_iter().zip(landings) {
            self.emit.switch(landing);
            let load = |(word, &param): (u32, &Value)| {
                let address = Address(self.spill_base, 8 * word as i32);
                self.emit.load(machine_type(self.region[param].ty), address).into()
            };
            let args: SmallVec<[BlockArg; 8]> =
                self.spills.scratch().zip(&self.region[block].params).map(load).collect();
            let target = self.blocks[block.index()].expect("it is in this part");
            self.emit.ins().jump(target, &args);
        }
    }

    /// Follows an edge into another part.
    pub(super) fn leave_part(&mut self, edge: &Edge) {
        for (word, &arg) in self.spills.scratch().zip(&edge.args) {
            let value = self.get_in_passing(arg);
            self.spill(word, value);
        }
        self.aim_at(self.schedule.parts.entrance(edge.target).expect("this edge makes it one"));
        let zero = self.emit.ins().iconst(I64, 0);
        self.emit.ins().return_(&[zero]);
    }
}
