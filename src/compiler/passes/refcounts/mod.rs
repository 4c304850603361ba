//! Inserts the reference counts, from liveness and ownership.
//!
//! # Why counts come last
//!
//! The interpreter counts nearly every value that it pushes and pops. Copying those counts into the IR and cancelling
//! them in pairs would work badly: nearly every pair has a guard between its halves, whose exit needs the count to be
//! right, and every other pass would have to step around them. So the analysis emits none. It only leaves a `Drop`
//! where the interpreter lets go of a value whose end could be observed. This pass runs when the code is otherwise
//! final, and adds the counts that it cannot do without.
//!
//! # Borrowing
//!
//! A value that is loaded from a slot or a field is kept alive by that slot or field, and needs no reference of its own
//! while that stays as it is. The pass goes forward through each block and knows of each live value whether it is
//! owned, or else what it is borrowed from: its `Lenders`. Just before an instruction that may change a lender, the
//! value gets a reference, provided that it is still needed.
//!
//! ```text
//! v1 = load.attribute p       borrowed from the field, and from whatever keeps p alive
//! guard ...                   the exit counts v1 if it writes it to a frame
//! incref v1                   only because v1 is used below,
//! store.attribute p, v2       and this store may drop its last reference
//! ...
//! ```
//!
//! Without the store, or a call of foreign code, which may change any field, `v1` is never counted. An owned reference
//! moves into an instruction that steals it, and otherwise goes at the value's `Drop` or after its last use. An exit
//! needs no code for any of this. It lists the references that are owned there, and the runtime gives them up once the
//! frames have their own.
//!
//! # Joins
//!
//! Each block has one ownership for each value that is live at its start. A value is borrowed there only if it can be
//! on every edge, and then it has the lenders of all of them. Otherwise it is owned, and the edges that borrowed it
//! take a reference. A block is counted again whenever its start changes. Lenders and counts only grow, so loops reach
//! a fixed point.
//!
//! # Foreign code
//!
//! Keeping objects alive is not enough, because foreign code reads counts: NumPy resizes only an array that nothing
//! else refers to. So before a call of it, a `Holds` lists the references that the interpreter's frames would have, and
//! each value in the list gets exactly that many. A value that the frames only borrow has none for the length of the
//! call.
//!
//! A mistake here frees an object too early, and may not show for a long time. `ir::verify` therefore checks the result
//! with code that shares nothing with this pass.

mod block;
mod lenders;
mod liveness;

use block::{BlockCounter, LiveValues, references};
use lenders::Ownership;
use liveness::Liveness;
use rustc_hash::FxHashMap;

use crate::compiler::ir::{
    BlockId, Edge, Exit, ExitId, Inst, Kind, Number, Origin, Region, Release, Terminator, Value,
};
use crate::compiler::trace::StepId;
use crate::layout::Layout;
use crate::uops::Field;

/// A block with its counts.
struct Counted {
    insts: Vec<Inst>,
    exits: Vec<(ExitId, Exit)>,
    end: Terminator,
    /// What each edge must do on its way.
    adjustments: Vec<Vec<Inst>>,
}

struct RegionCounter<'a> {
    region: &'a Region,
    liveness: Liveness,
    may_borrow: bool,
    may_lend: bool,
    /// For each condition that is a class check: the object, and which number it then is.
    class_checks: Vec<Option<(Value, Option<Number>)>>,
    /// For each block that has been reached: its live values, then its counted parameters.
    block_starts: Vec<Option<LiveValues>>,
    outdated: Vec<bool>,
}

pub fn count_references(region: &mut Region, layout: &Layout, may_borrow: bool) {
    let may_lend = may_borrow && layout.has_tags();
    let order = region.block_order();
    let stores_scalars = region.contains(Kind::Store(Field::BoxClass));
    let mut class_checks = vec![None; region.values.len()];
    for inst in order.iter().flat_map(|&block| &region[block].insts) {
        if let (Kind::HasClass(class), Some(result)) = (inst.kind, inst.result) {
            class_checks[result.index()] = Some((inst.args[0], Number::box_of_class(class, stores_scalars)));
        }
    }
    let (block_starts, outdated) = (vec![None; region.blocks.len()], vec![true; region.blocks.len()]);
    let mut counter = RegionCounter {
        liveness: Liveness::new(region, &order),
        region,
        may_borrow,
        may_lend,
        class_checks,
        block_starts,
        outdated,
    };
    counter.block_starts[BlockId::ENTRY.index()] = Some(LiveValues::new());

    let mut counted: Vec<Option<Counted>> = region.blocks.iter().map(|_| None).collect();
    let mut ends: Vec<LiveValues> = vec![LiveValues::new(); region.blocks.len()];
    while order.iter().any(|block| counter.outdated[block.index()]) {
        for &block in &order {
            if std::mem::take(&mut counter.outdated[block.index()]) {
                let (result, held) = counter.count_block(block);
                region[block].end.edges().iter().for_each(|edge| counter.propagate(&held, edge));
                (counted[block.index()], ends[block.index()]) = (Some(result), held);
            }
        }
    }
    for (result, held) in counted.iter_mut().zip(&ends) {
        if let Some(result) = result {
            let origin = result.insts.last().map_or(Origin { step: StepId(0), uop: 0 }, |inst| inst.origin);
            result.adjustments = result.end.edges().iter().map(|edge| counter.adjust(held, edge, origin)).collect();
        }
    }
    let block_starts = counter.block_starts;
    install(region, counted, &block_starts);
}

impl RegionCounter<'_> {
    fn block_counter(&self, held: LiveValues, origin: Origin) -> BlockCounter<'_> {
        let (region, liveness, may_borrow, may_lend) = (self.region, &self.liveness, self.may_borrow, self.may_lend);
        BlockCounter { region, liveness, may_borrow, may_lend, held, insts: Vec::new(), exits: Vec::new(), origin }
    }

    fn count_block(&self, id: BlockId) -> (Counted, LiveValues) {
        let block = &self.region[id];
        let held = self.block_starts[id.index()].clone().expect("a predecessor comes first");
        let origin = block.insts.first().map_or(Origin { step: StepId(0), uop: 0 }, |inst| inst.origin);
        let mut counter = self.block_counter(held, origin);
        counter.release_dead(&self.liveness.unused_params[id.index()]);
        let mut listed_last = None;
        for (inst, last) in block.insts.iter().zip(&self.liveness.last_uses[id.index()]) {
            if let Kind::Holds(strong) = inst.kind {
                counter.match_interpreter(inst, strong as usize);
                listed_last = Some(last);
                continue;
            }
            let passes = inst.args.first().filter(|_| inst.kind == Kind::Guard(true));
            counter.count_inst(inst, last, passes.and_then(|condition| self.class_checks[condition.index()]));
            match listed_last.take() {
                Some(listed) => counter.leave_interpreter(&listed.iter().chain(last).copied().collect()),
                None => counter.release_dead(last),
            }
        }
        let mut end = block.end.clone();
        match &mut end {
            Terminator::Exit(exit) => *exit = counter.exit(*exit),
            Terminator::Return(value) if let Some(ownership) = counter.ownership(*value) => {
                counter.recount(*value, ownership.references(), 1);
            }
            _ => {}
        }
        (Counted { insts: counter.insts, exits: counter.exits, end, adjustments: Vec::new() }, counter.held)
    }

    /// Each value that is held at the edge's target, with the value that the edge supplies for it.
    fn sources(&self, edge: &Edge) -> impl Iterator<Item = (Value, Value)> {
        let params = self.region[edge.target].params.iter().copied().zip(edge.args.iter().copied());
        let live = self.liveness.live_in[edge.target.index()].iter().map(|&value| (value, value));
        live.chain(params.filter(|&(param, _)| self.liveness.is_counted(param)))
    }

    fn propagate(&mut self, held: &LiveValues, edge: &Edge) {
        let counter = self.block_counter(held.clone(), Origin { step: StepId(0), uop: 0 });
        let stays = |value: Value| self.liveness.live_in[edge.target.index()].binary_search(&value).is_ok();
        let arriving = |(value, source): (Value, Value)| {
            let lenders = counter.lenders_of(source);
            let lasts = counter.may_borrow_value(value) && lenders.root.is_none_or(|root| root != value && stays(root));
            // A parameter takes one reference.
            let count =
                counter.ownership(source).filter(|_| stays(value)).map_or(1, |ownership| ownership.references().max(1));
            (value, if lasts { Ownership::Borrowed(lenders) } else { Ownership::Owned(count) })
        };
        let mut arriving: LiveValues = self.sources(edge).map(arriving).collect();
        let entry = &mut self.block_starts[edge.target.index()];
        for (new, old) in arriving.iter_mut().zip(entry.iter().flatten()) {
            new.1 = new.1.union(old.1);
        }
        if entry.as_ref() != Some(&arriving) {
            *entry = Some(arriving);
            self.outdated[edge.target.index()] = true;
        }
    }

    fn adjust(&self, held: &LiveValues, edge: &Edge, origin: Origin) -> Vec<Inst> {
        let mut spare = references(held);
        let mut insts = Vec::new();
        for ((_, source), (_, ownership)) in
            self.sources(edge).zip(self.block_starts[edge.target.index()].iter().flatten())
        {
            for _ in (0..ownership.references()).filter(|_| self.liveness.is_counted(source)) {
                match spare.iter().position(|&value| value == source) {
                    Some(position) => _ = spare.remove(position),
                    None => insts.push(Inst::new(Kind::Incref, &[source], origin)),
                }
            }
        }
        insts.extend(spare.iter().map(|&value| Inst::new(Kind::Decref(Release::Quiet), &[value], origin)));
        insts
    }
}

/// Puts the counted blocks into the region, with only the exits and snapshots that they use.
fn install(region: &mut Region, counted: Vec<Option<Counted>>, block_starts: &[Option<LiveValues>]) {
    region.exits.clear();
    let mut snapshots: Vec<_> = std::mem::take(&mut region.snapshots).into_iter().map(Err).collect();
    let mut edge_blocks = EdgeBlocks::default();
    for (index, counted) in counted.into_iter().enumerate() {
        let Some(Counted { mut insts, exits, mut end, adjustments }) = counted else { continue };
        let first = region.exits.len() as u32;
        for (_, mut exit) in exits {
            let slot = &mut snapshots[exit.snapshot.0 as usize];
            exit.snapshot = match slot {
                Ok(id) => *id,
                Err(snapshot) => region.add_snapshot(std::mem::take(snapshot)),
            };
            *slot = Ok(exit.snapshot);
            region.add_exit(exit);
        }
        insts.iter_mut().filter_map(|inst| inst.exit.as_mut()).for_each(|exit| exit.0 += first);
        if let Terminator::Exit(exit) = &mut end {
            exit.0 += first;
        }
        let is_jump = matches!(end, Terminator::Jump(_));
        for (edge, counts) in end.edges_mut().iter_mut().zip(adjustments) {
            if is_jump {
                insts.extend(counts);
            } else if !counts.is_empty() {
                *edge = Edge::to(edge_block(region, &mut edge_blocks, edge, counts));
            }
        }
        for &(value, ownership) in block_starts[index].iter().flatten() {
            region.values[value.index()].borrowed |=
                !ownership.is_owned() && region.blocks[index].params.contains(&value);
        }
        (region.blocks[index].insts, region.blocks[index].end) = (insts, end);
    }
    region.counted = true;
}

/// By their edge and their counts.
type EdgeBlocks = FxHashMap<(Edge, Vec<(Kind, Value)>), BlockId>;

/// A block that makes these counts and then follows the edge. Identical ones are shared.
fn edge_block(region: &mut Region, known: &mut EdgeBlocks, edge: &Edge, counts: Vec<Inst>) -> BlockId {
    let key = (edge.clone(), counts.iter().map(|count| (count.kind, count.args[0])).collect());
    *known.entry(key).or_insert_with(|| {
        let (block, end) = (region.add_block(), Terminator::Jump(edge.clone()));
        (region[block].cold, region[block].insts, region[block].end) = (region[edge.target].cold, counts, end);
        block
    })
}
