//! The order of a region's blocks, and the stretches of it within which values stay in registers.
//!
//! Most of a register allocator's time goes into splitting long live ranges around calls. So no value is left live
//! across a call, or for long without a use: it is stored where it is defined and loaded again where it is needed.
//! Most such values have a word in the spill buffer anyway, for the exits.

use super::parts::Parts;
use crate::compiler::ir::graph::{Dominators, Loop, loops, reverse_postorder};
use crate::compiler::ir::{Block, BlockId, Edge, Kind, Region, Terminator};
use crate::uops::Helper;

/// How many instructions a value stays in a register for without being used.
const REACH: u32 = 40;
/// A loop of at most this many instructions keeps its invariants in registers.
const SMALL_LOOP: usize = 120;

/// A position in the scheduled code.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    /// The number of instructions and terminators before it.
    position: u32,
    /// The position just after the last call, or of the last block that paths with different calls meet in.
    span: u32,
    block: u32,
    /// How many loops it is in.
    pub depth: u16,
    in_small_loop: bool,
}

impl Point {
    /// Nothing is near it.
    pub const NOWHERE: Point = Point { position: 0, span: u32::MAX, block: 0, depth: 0, in_small_loop: false };

    /// Moves past an instruction, to where its result is defined and its exit is taken.
    pub fn pass(&mut self, kind: Kind) {
        self.position += 1;
        if calls(kind) {
            self.span = self.position;
        }
    }

    /// Whether a value that was in a register at `earlier` is worth keeping there until here.
    pub fn is_near(self, earlier: Point) -> bool {
        self.span == earlier.span && (self.in_small_loop || self.position.abs_diff(earlier.position) <= REACH)
    }

    /// Whether few values can be in registers here, since they all left them a moment ago.
    pub fn is_early_in_span(self) -> bool {
        !self.in_small_loop && self.span > 0 && self.position - self.span <= REACH / 3
    }

    /// Counts a use at `later` as the last one.
    pub fn touch(&mut self, later: Point) {
        self.position = later.position;
    }
}

/// Whether the instruction always calls a C function.
pub fn calls(kind: Kind) -> bool {
    matches!(kind, Kind::Call(_) | Kind::RunFrame(_) | Kind::Recurse(_) | Kind::CallInFrame | Kind::Resume)
        && kind != Kind::Call(Helper::SquareAsPower)
}

pub struct Schedule {
    /// The blocks in the order of their code, each with its start. Cranelift moves the cold ones to the end.
    pub blocks: Vec<(BlockId, Point)>,
    /// For each block, which of its edges it would rather fall through to.
    preferred_edges: Vec<usize>,
    dominators: Dominators,
    pub parts: Parts,
}

/// What the loops of a region mean for one block.
#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: u16,
    in_small_loop: bool,
    heads_large_loop: bool,
}

pub fn is_cold(region: &Region, id: BlockId) -> bool {
    id != BlockId::ENTRY && (region[id].cold || matches!(region[id].end, Terminator::Exit(_)))
}

impl Schedule {
    pub fn new(region: &Region, part_size: usize) -> Schedule {
        let count = region.blocks.len();
        let any_order = reverse_postorder(count, |block| region.successors(block));
        let dominators = Dominators::new(count, &any_order, |block| region.successors(block));
        let mut nesting = find_nesting(region, &any_order, &dominators, |_| 0);

        // Staying in a loop comes before leaving it, which keeps each loop in one piece.
        let merit = |edge: &Edge| {
            (nesting[edge.target.index()].depth, !is_cold(region, edge.target), !region[edge.target].unlikely)
        };
        let prefers_second =
            |block: &Block| matches!(block.end.edges(), [first, second] if merit(second) > merit(first));
        let preferred_edges: Vec<_> = region.blocks.iter().map(|block| usize::from(prefers_second(block))).collect();
        let order = reverse_postorder(count, |block| {
            let edges = region.blocks[block].end.edges();
            let first = preferred_edges[block];
            (0..edges.len()).map(move |index| edges[index ^ first].target.index())
        });

        let parts = Parts::new(region, &order, part_size);
        if !parts.is_whole() {
            nesting = find_nesting(region, &order, &dominators, |block| parts.part_of(block));
        }

        let mut positions = vec![0; count];
        let mut position = 0;
        for &block in &order {
            positions[block] = position;
            position += region.blocks[block].insts.len() as u32 + 1;
        }
        // No register survives the way from another part. Nor may one be counted on where a path that has been through
        // another part may come back.
        let mut starts_span: Vec<bool> = nesting.iter().map(|nesting| nesting.heads_large_loop).collect();
        for &block in order.iter().filter(|_| !parts.is_whole()) {
            starts_span[block] |= parts.entrance(BlockId(block as u32)).is_some();
            for next in region.successors(block).filter(|&next| positions[next] <= positions[block]) {
                starts_span[next] |= !dominators.dominates(next, block);
            }
        }
        let mut spans = vec![None; count];
        let mut start_of = |block: usize| {
            let Nesting { depth, in_small_loop, .. } = nesting[block];
            let span = spans[block].filter(|_| !starts_span[block]).unwrap_or(positions[block]);
            let start = Point { position: positions[block], span, block: block as u32, depth, in_small_loop };
            let mut end = start;
            region.blocks[block].insts.iter().for_each(|inst| end.pass(inst.kind));
            for next in region.successors(block) {
                let agrees = spans[next].is_none_or(|span| span == end.span);
                spans[next] = Some(if agrees { end.span } else { positions[next] });
            }
            start
        };
        let blocks = order.into_iter().map(|block| (BlockId(block as u32), start_of(block))).collect();
        Schedule { blocks, preferred_edges, dominators, parts }
    }

    pub fn preferred_edge(&self, block: BlockId) -> usize {
        self.preferred_edges[block.index()]
    }

    /// Whether every path to `later` passes `earlier`, which comes before it in the schedule.
    pub fn dominates(&self, earlier: Point, later: Point) -> bool {
        self.dominators.dominates(earlier.block as usize, later.block as usize)
    }
}

/// `order` is a reverse postorder.
fn find_nesting(
    region: &Region,
    order: &[usize],
    dominators: &Dominators,
    part_of: impl Fn(usize) -> u32,
) -> Vec<Nesting> {
    let mut nesting = vec![Nesting::default(); region.blocks.len()];
    for Loop { head, members } in loops(order, dominators, |block| region.successors(block)) {
        let mut insts = members.iter().flat_map(|&block| &region.blocks[block].insts);
        let is_small = insts.by_ref().take(SMALL_LOOP).all(|inst| !calls(inst.kind)) && insts.next().is_none();
        let is_small = is_small && members.iter().all(|&block| part_of(block) == part_of(head));
        nesting[head].heads_large_loop = !is_small;
        for block in members {
            nesting[block].depth += 1;
            nesting[block].in_small_loop |= is_small;
        }
    }
    nesting
}
