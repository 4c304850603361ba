//! Inserts the reference counts, from liveness and ownership.
//!
//! A value stays borrowed until what supports it is about to change, and only then gets a
//! reference of its own. That reference moves where it is stolen, and otherwise goes at the
//! value's `Drop` or after its last use. Where paths meet, a value that one of them owns is owned.
//!
//! Foreign code reads counts, so before a call of it a `Holds` lists the references that the
//! interpreter's frames would have, and each value in it gets exactly that many. A value that the
//! frames only borrow has none for the length of the call.

mod ledger;
mod liveness;
mod support;

use ledger::{Holdings, Ledger, references};
use liveness::Liveness;
use rustc_hash::FxHashMap;
use support::Hold;

use crate::compiler::ir::{
    BlockId, Edge, Exit, ExitId, Inst, Kind, Number, Origin, Region, Release, Terminator, Value,
};
use crate::compiler::trace::StepId;

/// A block with its counts.
struct Counted {
    insts: Vec<Inst>,
    exits: Vec<(ExitId, Exit)>,
    end: Terminator,
    /// What each edge must do on its way.
    adjustments: Vec<Vec<Inst>>,
}

struct Counter<'a> {
    region: &'a Region,
    liveness: Liveness,
    may_borrow: bool,
    /// For each condition that is a class check: the object, and which number it then is.
    class_checks: Vec<Option<(Value, Option<Number>)>>,
    /// For each block that has been reached: its live values, then its counted parameters.
    entries: Vec<Option<Holdings>>,
    outdated: Vec<bool>,
}

pub fn count_references(region: &mut Region, may_borrow: bool) {
    let order = region.block_order();
    let mut class_checks = vec![None; region.values.len()];
    for inst in order.iter().flat_map(|&block| &region[block].insts) {
        if let (Kind::HasClass(class), Some(result)) = (inst.kind, inst.result) {
            class_checks[result.index()] = Some((inst.args[0], Number::of_class(class)));
        }
    }
    let (entries, outdated) = (vec![None; region.blocks.len()], vec![true; region.blocks.len()]);
    let mut counter =
        Counter { liveness: Liveness::new(region, &order), region, may_borrow, class_checks, entries, outdated };
    counter.entries[BlockId::ENTRY.index()] = Some(Holdings::new());

    let mut counted: Vec<Option<Counted>> = region.blocks.iter().map(|_| None).collect();
    let mut ends: Vec<Holdings> = vec![Holdings::new(); region.blocks.len()];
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
    let entries = counter.entries;
    install(region, counted, &entries);
}

impl Counter<'_> {
    fn ledger(&self, held: Holdings, origin: Origin) -> Ledger<'_> {
        let (region, liveness, may_borrow) = (self.region, &self.liveness, self.may_borrow);
        Ledger { region, liveness, may_borrow, held, insts: Vec::new(), exits: Vec::new(), origin }
    }

    fn count_block(&self, id: BlockId) -> (Counted, Holdings) {
        let block = &self.region[id];
        let held = self.entries[id.index()].clone().expect("a predecessor comes first");
        let origin = block.insts.first().map_or(Origin { step: StepId(0), uop: 0 }, |inst| inst.origin);
        let mut ledger = self.ledger(held, origin);
        ledger.retire(&self.liveness.unused_params[id.index()]);
        let mut listed_last = None;
        for (inst, last) in block.insts.iter().zip(&self.liveness.last_uses[id.index()]) {
            if let Kind::Holds(strong) = inst.kind {
                ledger.match_interpreter(inst, strong as usize);
                listed_last = Some(last);
                continue;
            }
            let passes = inst.args.first().filter(|_| inst.kind == Kind::Guard(true));
            ledger.enter(inst, last, passes.and_then(|condition| self.class_checks[condition.index()]));
            match listed_last.take() {
                Some(listed) => ledger.leave_interpreter(&listed.iter().chain(last).copied().collect()),
                None => ledger.retire(last),
            }
        }
        let mut end = block.end.clone();
        match &mut end {
            Terminator::Exit(exit) => *exit = ledger.exit(*exit),
            Terminator::Return(value) if let Some(hold) = ledger.hold(*value) => {
                ledger.recount(*value, hold.references(), 1);
            }
            _ => {}
        }
        (Counted { insts: ledger.insts, exits: ledger.exits, end, adjustments: Vec::new() }, ledger.held)
    }

    /// Each value that is held at the edge's target, with the value that the edge supplies for it.
    fn sources(&self, edge: &Edge) -> impl Iterator<Item = (Value, Value)> {
        let params = self.region[edge.target].params.iter().copied().zip(edge.args.iter().copied());
        let live = self.liveness.live_in[edge.target.index()].iter().map(|&value| (value, value));
        live.chain(params.filter(|&(param, _)| self.liveness.is_counted(param)))
    }

    fn propagate(&mut self, held: &Holdings, edge: &Edge) {
        let ledger = self.ledger(held.clone(), Origin { step: StepId(0), uop: 0 });
        let stays = |value: Value| self.liveness.live_in[edge.target.index()].binary_search(&value).is_ok();
        let arriving = |(value, source): (Value, Value)| {
            let support = ledger.support_of(source);
            let lasts = ledger.may_borrow_value(value) && support.root.is_none_or(|root| root != value && stays(root));
            // A parameter takes one reference.
            let count = ledger.hold(source).filter(|_| stays(value)).map_or(1, |hold| hold.references().max(1));
            (value, if lasts { Hold::Borrowed(support) } else { Hold::Owned(count) })
        };
        let mut arriving: Holdings = self.sources(edge).map(arriving).collect();
        let entry = &mut self.entries[edge.target.index()];
        for (new, old) in arriving.iter_mut().zip(entry.iter().flatten()) {
            new.1 = new.1.union(old.1);
        }
        if entry.as_ref() != Some(&arriving) {
            *entry = Some(arriving);
            self.outdated[edge.target.index()] = true;
        }
    }

    fn adjust(&self, held: &Holdings, edge: &Edge, origin: Origin) -> Vec<Inst> {
        let mut spare = references(held);
        let mut insts = Vec::new();
        for ((_, source), (_, hold)) in self.sources(edge).zip(self.entries[edge.target.index()].iter().flatten()) {
            for _ in (0..hold.references()).filter(|_| self.liveness.is_counted(source)) {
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
fn install(region: &mut Region, counted: Vec<Option<Counted>>, entries: &[Option<Holdings>]) {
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
        for &(value, hold) in entries[index].iter().flatten() {
            region.values[value.index()].borrowed |= !hold.is_owned() && region.blocks[index].params.contains(&value);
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
