//! Dividing a large region into parts, each of which Cranelift compiles as a function.
//!
//! Cranelift's memory grows with a function's code, and its time faster still. Given one part after another, it needs the
//! memory of one and linear time.

use std::ops::Range;

use crate::compiler::ir::{Block, BlockId, Edge, Inst, Kind, Region, Terminator};

/// Going from part to part costs several nanoseconds, so a region stays whole unless it would fill more than this many.
const MOST_IN_ONE_PIECE: usize = 3;

/// About how much code it becomes, if a load or an addition is one.
fn weight_of(inst: &Inst) -> usize {
    let own = match inst.kind {
        Kind::StoreSlotNumber(..) | Kind::StoreNumber(..) => 8,
        Kind::Box(_) | Kind::PushFrame(_) | Kind::PopFrame(_) => 5,
        Kind::CloseSlot(..) | Kind::Decref(_) | Kind::UnboxWide => 3,
        _ => 1 + inst.args.len() / 4,
    };
    own + usize::from(inst.exit.is_some())
}

fn weight(block: &Block) -> usize {
    1 + block.insts.iter().map(weight_of).sum::<usize>()
        + block.end.edges().iter().map(|edge| edge.args.len()).sum::<usize>()
}

fn is_large<'a>(blocks: impl Iterator<Item = &'a Block>, part_size: usize) -> bool {
    blocks.map(weight).sum::<usize>() > MOST_IN_ONE_PIECE * part_size
}

/// A part is made of whole blocks, so those of a large region must be short.
pub fn cut_long_blocks(region: &mut Region, part_size: usize) {
    let order = region.block_order();
    if !is_large(order.iter().map(|&block| &region[block]), part_size) {
        return;
    }
    let longest = part_size.div_ceil(8);
    for block in order {
        while let Some(kept) = place_to_cut(&region[block], longest) {
            let tail = region.add_block();
            let insts = region[block].insts.split_off(kept);
            let end = std::mem::replace(&mut region[block].end, Terminator::Jump(Edge::to(tail)));
            region[tail] = Block { params: Vec::new(), insts, end, cold: region[block].cold, unlikely: false };
        }
    }
}

/// About `longest` instructions before the end, but never between a call and its second result.
fn place_to_cut(block: &Block, longest: usize) -> Option<usize> {
    let place = block.insts.len().checked_sub(longest)?;
    let mut before_next_call = block.insts[place..].iter().take_while(|inst| !matches!(inst.kind, Kind::Call(_)));
    let divides_call = before_next_call.any(|inst| inst.kind == Kind::SecondResult);
    if divides_call { block.call_before(place) } else { Some(place) }.filter(|&place| place > 0)
}

/// Where an edge from another part comes in.
#[derive(Clone, Copy, Debug)]
pub struct Entrance {
    pub part: u32,
    /// Among the part's entrances, in the order of their blocks.
    pub number: u32,
}

pub struct Parts {
    /// Positions in the order of the blocks.
    pub ranges: Vec<Range<usize>>,
    part_of: Vec<u32>,
    entrances: Vec<Option<Entrance>>,
}

impl Parts {
    /// Each part weighs between a half and the whole of `part_size`, as far as its blocks allow.
    pub fn new(region: &Region, order: &[usize], part_size: usize) -> Parts {
        let count = region.blocks.len();
        let mut parts = Parts { ranges: Vec::new(), part_of: vec![0; count], entrances: vec![None; count] };
        if !is_large(order.iter().map(|&block| &region.blocks[block]), part_size) {
            parts.ranges.push(0..order.len());
            return parts;
        }
        let crossings = crossings(region, order);
        let mut start = 0;
        while start < order.len() {
            let (mut size, mut end) = (0, None);
            for position in start + 1..=order.len() {
                size += weight(&region.blocks[order[position - 1]]);
                let is_better = end.is_none_or(|end| crossings[position] <= crossings[end]);
                if is_better && (2 * size >= part_size || position == order.len()) {
                    end = Some(position);
                }
                if size >= part_size {
                    break;
                }
            }
            let end = end.expect("the last block that was weighed can end the part");
            order[start..end].iter().for_each(|&block| parts.part_of[block] = parts.ranges.len() as u32);
            parts.ranges.push(start..end);
            start = end;
        }
        parts.find_entrances(region, order);
        parts
    }

    fn find_entrances(&mut self, region: &Region, order: &[usize]) {
        let mut is_entered = vec![false; region.blocks.len()];
        is_entered[BlockId::ENTRY.index()] = true;
        for &block in order {
            for target in region.successors(block) {
                is_entered[target] |= self.part_of[target] != self.part_of[block];
            }
        }
        for (part, range) in (0..).zip(&self.ranges) {
            for (number, &block) in (0..).zip(order[range.clone()].iter().filter(|&&block| is_entered[block])) {
                self.entrances[block] = Some(Entrance { part, number });
            }
        }
    }

    pub fn is_whole(&self) -> bool {
        self.ranges.len() == 1
    }

    pub fn part_of(&self, block: usize) -> u32 {
        self.part_of[block]
    }

    pub fn entrance(&self, block: BlockId) -> Option<Entrance> {
        self.entrances[block.index()]
    }
}

/// For each position in the order, how bad it would be to end a part before it: the edges that pass over it.
fn crossings(region: &Region, order: &[usize]) -> Vec<i64> {
    /// A loop crosses twice in every round.
    const BACKWARDS: i64 = 1000;
    let mut positions = vec![0; region.blocks.len()];
    order.iter().enumerate().for_each(|(position, &block)| positions[block] = position);
    let mut changes = vec![0; order.len() + 1];
    for (from, &block) in order.iter().enumerate() {
        for to in region.successors(block).map(|target| positions[target]) {
            let cost = if to <= from { BACKWARDS } else { 1 };
            changes[from.min(to) + 1] += cost;
            changes[from.max(to) + 1] -= cost;
        }
    }
    (1..changes.len()).for_each(|position| changes[position] += changes[position - 1]);
    changes
}
