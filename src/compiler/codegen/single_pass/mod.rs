//! A code generator for x86-64 that makes one pass over Cranelift's IR, in a small part of the time that Cranelift takes.
//!
//! Most regions of a real program are long, branch often and call much, and their values live briefly. Such code waits
//! for memory whatever its registers are, so thorough allocation gains it little. A function that needs anything which
//! the pass lacks, such as arithmetic on floats, is left to Cranelift.

mod assembler;
mod intrinsics;
mod liveness;
mod registers;
mod select;

use std::ops::Range;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Block, BlockCall, Function, Inst, InstructionData, Opcode, SourceLoc};

use self::assembler::*;
pub use self::intrinsics::Bump;
use self::liveness::{Liveness, Source, edges, has_effect};
use self::registers::{CALLEE_SAVED, Holders, Moves};
use super::blob::DirectCall;

/// The values that may be live at the start of an average block. The time for each edge grows with their square.
const LIVE_VALUES_PER_BLOCK: usize = 24;

pub struct Code {
    pub bytes: Vec<u8>,
    pub direct_calls: Vec<DirectCall>,
    pub prologue: Prologue,
    /// Empty unless they were asked for.
    pub locations: Vec<(Range<u32>, SourceLoc)>,
}

/// The code pushes `rbp`, makes that point at it, and then pushes the registers that it must preserve.
#[derive(Clone, Debug)]
pub struct Prologue {
    /// The offsets after the first two of those instructions.
    pub after_push: u32,
    pub after_move: u32,
    /// The DWARF number of each register, and the offset after it has been pushed.
    pub saved: Vec<(u16, u32)>,
}

struct Pass<'a> {
    function: &'a Function,
    /// What each direct call stands for, by the number of its callee.
    intrinsics: &'a [Bump],
    /// The address of some routine.
    runtime: usize,
    liveness: Liveness,
    asm: Assembler,
    holders: Holders,
    /// Where each block finds its values, once an edge to it has been emitted.
    entries: Vec<Option<Holders>>,
    is_emitted: Vec<bool>,
    /// The block that the last one has run on into, without a jump.
    falls_into: Option<Block>,
    /// Of the instruction being emitted. It grows from block to block.
    position: u32,
    /// For each value, the position of its last use in this block, or one past the block if it is needed later.
    last_uses: Vec<u32>,
    /// A bit for each register that this instruction needs, and for each that any has used.
    pinned: u16,
    written: u16,
    /// The spill slots lie above the function's own.
    spill_base: i32,
    spill_count: usize,
    epilogue: Label,
    locations: Option<Vec<(Spot, Spot, SourceLoc)>>,
}

/// The function follows the C convention, and has two words as its parameters.
pub fn compile(function: &Function, intrinsics: &[Bump], runtime: usize, wants_locations: bool) -> Option<Code> {
    let graph = &function.dfg;
    let mut spill_base = 0;
    let sizes = function.sized_stack_slots.values().map(|slot| slot.size.next_multiple_of(8) as i32);
    let mut offsets = Vec::new();
    for size in sizes {
        offsets.push(spill_base);
        spill_base += size;
    }
    let mut asm = Assembler::with_labels(graph.num_blocks());
    let mut pass = Pass {
        function,
        intrinsics,
        runtime,
        falls_into: None,
        liveness: Liveness::new(function, &offsets, LIVE_VALUES_PER_BLOCK * graph.num_blocks())?,
        epilogue: asm.label(),
        asm,
        holders: Holders::default(),
        entries: vec![None; graph.num_blocks()],
        is_emitted: vec![false; graph.num_blocks()],
        position: 0,
        last_uses: vec![0; graph.num_values()],
        pinned: 0,
        written: 0,
        spill_base,
        spill_count: 0,
        locations: wants_locations.then(Vec::new),
    };
    pass.body()?;
    Some(pass.finish())
}

fn label_of(block: Block) -> Label {
    Label(block.as_u32())
}

impl Pass<'_> {
    /// The hot blocks come first, in the order of the layout. A block has to wait until an edge to it has been emitted.
    fn body(&mut self) -> Option<()> {
        let (layout, mut arguments) = (&self.function.layout, Holders::default());
        let entry = layout.entry_block()?;
        [RDI, RSI]
            .into_iter()
            .zip(self.function.dfg.block_params(entry))
            .for_each(|(register, &it)| arguments.set(register, it));
        self.entries[entry.index()] = Some(arguments);
        let reachable = layout.blocks().filter(|&block| block == entry || self.liveness.edge_counts[block.index()] > 0);
        let (hot, cold): (Vec<_>, Vec<_>) = reachable.partition(|&block| !layout.is_cold(block));

        let mut late = Vec::new();
        for (section, blocks) in [(Section::Hot, hot), (Section::Cold, cold)] {
            self.asm.section = section;
            for (index, &block) in blocks.iter().enumerate() {
                if self.entries[block.index()].is_some() {
                    self.block(block, blocks.get(index + 1).copied())?;
                } else {
                    late.push(block);
                }
            }
        }
        late.retain(|block| self.entries[block.index()].is_some());
        while let Some(block) = late.pop() {
            if !self.is_emitted[block.index()] {
                self.block(block, None)?;
                late.extend(edges(self.function, block).iter().map(|&edge| self.target(edge)));
            }
        }
        Some(())
    }

    fn target(&self, edge: BlockCall) -> Block {
        edge.block(&self.function.dfg.value_lists)
    }

    fn needs_code(&self, inst: Inst) -> bool {
        let is_computed = |&result| self.liveness.source(result) == Source::Computed;
        self.function.dfg.inst_results(inst).iter().any(is_computed)
            || has_effect(self.function.dfg.insts[inst].opcode())
    }

    fn note_uses(&mut self, inst: Inst, position: u32) {
        for value in self.function.dfg.inst_values(inst) {
            match self.liveness.source(value) {
                Source::Folded(inner) => self.note_uses(inner, position),
                _ => self.last_uses[value.index()] = position,
            }
        }
    }

    /// `next` is the block that is going to follow in the same section, if an edge leads there.
    fn block(&mut self, block: Block, next: Option<Block>) -> Option<()> {
        let function = self.function;
        self.is_emitted[block.index()] = true;
        self.asm.bind(label_of(block));
        if self.falls_into.take() != Some(block) || self.liveness.edge_counts[block.index()] > 1 {
            self.asm.scratch = None;
        }
        self.holders.copy_from(self.entries[block.index()].as_ref()?);
        let insts: smallvec::SmallVec<[Inst; 16]> =
            function.layout.block_insts(block).filter(|&it| self.needs_code(it)).collect();
        let first = self.position + 2;
        insts.iter().zip(first..).for_each(|(&inst, position)| self.note_uses(inst, position));
        for &edge in edges(function, block) {
            let live = self.liveness.live_in(self.target(edge));
            live.iter().for_each(|value| self.last_uses[value.index()] = first + insts.len() as u32);
        }
        for (&inst, position) in insts.iter().zip(first..) {
            let (start, data) = (self.asm.here(), function.dfg.insts[inst]);
            (self.position, self.pinned) = (position, 0);
            if data.opcode().is_terminator() {
                self.terminator(inst, next)?
            } else {
                self.instruction(inst)?
            }
            if let Some(locations) = &mut self.locations {
                locations.push((start, self.asm.here(), function.srcloc(inst)));
            }
        }
        Some(())
    }

    fn terminator(&mut self, inst: Inst, next: Option<Block>) -> Option<()> {
        match self.function.dfg.insts[inst] {
            InstructionData::Jump { destination, .. } => self.jump(destination, next),
            InstructionData::Brif { arg, blocks: [nonzero, zero], .. } => {
                let condition = self.condition(arg);
                let is_cold = |edge| self.function.layout.is_cold(self.target(edge));
                let prefers_nonzero =
                    Some(self.target(nonzero)) == next || Some(self.target(zero)) != next && is_cold(zero);
                let (condition, taken, other) =
                    if prefers_nonzero { (condition.negated(), zero, nonzero) } else { (condition, nonzero, zero) };
                self.branch(condition, taken);
                self.jump(other, next);
            }
            InstructionData::MultiAry { opcode: Opcode::Return, .. } => {
                let &[result] = self.function.dfg.inst_args(inst) else { return None };
                self.move_to(RAX, result);
                if next.is_some() || self.asm.section != Section::Hot {
                    self.asm.jump(None, self.epilogue);
                }
            }
            InstructionData::Trap { .. } => self.asm.trap(),
            _ => return None,
        }
        Some(())
    }

    fn branch(&mut self, condition: Condition, edge: BlockCall) {
        let (moves, target): (Moves, _) = (self.moves_for(edge), label_of(self.target(edge)));
        if moves.is_empty() {
            return self.asm.jump(Some(condition), target);
        }
        let detour = self.asm.label();
        self.asm.jump(Some(condition), detour);
        let before = (std::mem::replace(&mut self.asm.section, Section::Edges), self.asm.scratch);
        self.asm.bind(detour);
        self.emit_moves(moves);
        self.asm.jump(None, target);
        (self.asm.section, self.asm.scratch) = before;
    }

    fn jump(&mut self, edge: BlockCall, next: Option<Block>) {
        let moves = self.moves_for(edge);
        self.emit_moves(moves);
        self.falls_into = next.filter(|&next| next == self.target(edge));
        if self.falls_into.is_none() {
            self.asm.jump(None, label_of(self.target(edge)));
        }
    }

    fn finish(mut self) -> Code {
        let (asm, written) = (&mut self.asm, self.written);
        let saved = || CALLEE_SAVED.into_iter().filter(|register| written >> register.0 & 1 == 1);
        let pushed = 8 * saved().count();
        let room = ((pushed + self.spill_base as usize + 8 * self.spill_count).next_multiple_of(16) - pushed) as i32;
        asm.section = Section::Prologue;
        let mut after = |emit: &dyn Fn(&mut Assembler)| (emit(asm), asm.position(asm.here())).1;
        let (after_push, after_move) = (after(&|asm| asm.push(RBP)), after(&|asm| asm.mov(RBP, RSP)));
        // DWARF numbers these registers as the processor does.
        let pushes = saved().map(|register| (register.0.into(), after(&|asm| asm.push(register)))).collect();
        asm.alu_constant(Alu::Subtract, Width::Quad, RSP.into(), room);

        asm.section = Section::Epilogue;
        asm.bind(self.epilogue);
        asm.alu_constant(Alu::Add, Width::Quad, RSP.into(), room);
        saved().rev().chain([RBP]).for_each(|register| asm.pop(register));
        asm.ret();

        let spans = self.locations.into_iter().flatten().filter(|(start, end, _)| start != end);
        let mut locations: Vec<_> =
            spans.map(|(start, end, it)| (asm.position(start)..asm.position(end), it)).collect();
        locations.sort_by_key(|location| location.0.start);
        let (bytes, direct_calls) = self.asm.finish();
        Code { bytes, direct_calls, prologue: Prologue { after_push, after_move, saved: pushes }, locations }
    }
}
