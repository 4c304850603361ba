//! The order of a region's blocks, and the stretches of it within which values stay in registers.
//!
//! Most of a register allocator's time goes into splitting long live ranges around calls. So no value is left live
//! across a call, or for long without a use: it is stored where it is defined and loaded again where it is needed.
//! Most such values have a word in the spill buffer anyway, for the exits.

use crate::ir::graph::Dominators;
use crate::ir::{BlockId, Kind, Region};

/// How many instructions a value stays in a register for without being used.
const REACH: u32 = 40;
/// A loop of at most this many instructions keeps its invariants in registers.
const SMALL_LOOP: u32 = 120;

/// A place in the code.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    /// The number of instructions and terminators before it.
    position: u32,
    /// The position just after the last call, or of the last block that paths with different calls meet in.
    span: u32,
    block: u32,
    /// About how many loops it is in.
    pub depth: u16,
    in_small_loop: bool,
}

impl Point {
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

    /// Counts a use at `later` as the last one.
    pub fn touch(&mut self, later: Point) {
        self.position = later.position;
    }
}

/// Whether the instruction always calls a C function.
pub fn calls(kind: Kind) -> bool {
    matches!(kind, Kind::Call(_) | Kind::RunFrame(_) | Kind::CallInFrame | Kind::Resume)
}

pub struct Schedule {
    /// The blocks in reverse postorder, each with its start.
    pub blocks: Vec<(BlockId, Point)>,
    dominators: Dominators,
}

impl Schedule {
    pub fn new(region: &Region) -> Schedule {
        let order = region.block_order();
        let mut rank = vec![0; region.blocks.len()];
        let mut starts = Vec::with_capacity(order.len());
        let mut position = 0;
        for (place, &id) in order.iter().enumerate() {
            rank[id.index()] = place;
            starts.push(Point { position, block: id.0, ..Point::default() });
            position += region[id].insts.len() as u32 + 1;
        }
        let successors = |place: usize| region[order[place]].end.edges().iter().map(|edge| rank[edge.target.index()]);

        // A loop is taken to stretch from its head to its last jump back.
        let mut loop_ends = vec![None; order.len()];
        for place in 0..order.len() {
            successors(place).filter(|&head| head <= place).for_each(|head| loop_ends[head] = Some(place));
        }
        let mut spans = vec![None; order.len()];
        spans[0] = Some(0);
        for (head, end) in loop_ends.into_iter().enumerate().filter_map(|(head, end)| Some((head, end?))) {
            let size = starts.get(end + 1).map_or(position, |next| next.position) - starts[head].position;
            let has_call = |&id: &BlockId| region[id].insts.iter().any(|inst| calls(inst.kind));
            let is_small = size <= SMALL_LOOP && !order[head..=end].iter().any(has_call);
            for start in &mut starts[head..=end] {
                start.depth += 1;
                start.in_small_loop |= is_small;
            }
            if !is_small {
                spans[head] = Some(starts[head].position);
            }
        }

        for (place, &id) in order.iter().enumerate() {
            starts[place].span = spans[place].expect("a predecessor comes before it");
            let mut end = starts[place];
            region[id].insts.iter().for_each(|inst| end.pass(inst.kind));
            for next in successors(place).filter(|&next| next > place) {
                let agrees = spans[next].is_none_or(|span| span == end.span);
                spans[next] = Some(if agrees { end.span } else { starts[next].position });
            }
        }

        let nodes: Vec<_> = order.iter().map(|id| id.index()).collect();
        let targets = |block: usize| region.blocks[block].end.edges().iter().map(|edge| edge.target.index());
        let dominators = Dominators::new(region.blocks.len(), &nodes, targets);
        Schedule { blocks: order.into_iter().zip(starts).collect(), dominators }
    }

    /// Whether every path to `later` passes `earlier`, which comes before it in the schedule.
    pub fn dominates(&self, earlier: Point, later: Point) -> bool {
        self.dominators.dominates(earlier.block as usize, later.block as usize)
    }
}
