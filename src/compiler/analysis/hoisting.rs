//! Moving what does not change out of loops, where peeling cannot.
//!
//! A peeled round vouches only for what every path through it has done. So it leaves the checks under an `if` in the loop,
//! and a loop around other loops is not peeled at all. Once the walk is over, the loads, int operations and guards of a loop
//! whose operands come from outside it are therefore moved to a new block before it, its *preheader*.
//!
//! A guard that is moved leaves from the loop's head, by an exit of its own kind. It may fail there although the loop would
//! never have reached it. If that happens often, the region is compiled again without hoisting.
//!
//! A load that is moved must not read what the tests before it were there to rule out. The IR does not say which those
//! are, so each value has *sources*, the objects and other unknowns that it was computed from. A test that stays in the
//! loop keeps there all the later loads that have a source in common with it. Besides, an object's class must be known
//! before anything is loaded from it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Rule;
use super::facts::{Effect, Expression, Facts};
use super::walker::Walker;
use crate::compiler::ir::graph::{Dominators, Loop, loops};
use crate::compiler::ir::{BlockId, Def, Edge, Exit, ExitId, ExitKind, Inst, Kind, Renaming, Terminator, Value};
use crate::compiler::lattice::Symbol;
use crate::compiler::settings::Switch;
use crate::compiler::trace::Link;
use crate::uops::{Field, Op, Storage, Ty};

/// A preheader runs whichever paths the loop then takes, so it must stay short.
const MOST_HOISTED: usize = 160;
/// A value whose sources lie more operations away than this is taken to have them all.
const SOURCE_DEPTH: usize = 32;

/// The state at the head of a loop that runs no foreign code.
#[derive(Debug)]
pub struct LoopStart {
    pub block: BlockId,
    exit: ExitId,
    facts: Facts,
}

/// A set of sources. Two may share a bit, which only keeps more in the loop.
type Sources = u128;

/// What is known while one loop is gone through.
#[derive(Default)]
struct Preheader {
    insts: Vec<Inst>,
    /// The values that the loop still defines.
    varying: FxHashSet<Value>,
    computed: FxHashMap<Expression, Value>,
    checked: FxHashSet<(Value, bool)>,
    /// What the preheader's guards show of objects.
    symbols: FxHashMap<Value, Symbol>,
    sources: FxHashMap<Value, Sources>,
    source_count: u32,
    /// The sources of the tests that have stayed in the loop so far.
    tested: Sources,
    /// Those of the tests that are expected to go either way. A guard on one of these may well fail before the loop.
    branched_on: Sources,
}

struct Hoister<'a, 'b> {
    walker: &'a mut Walker<'b>,
    /// The instructions of few operands, by their results.
    definitions: FxHashMap<Value, (Expression, usize)>,
    renaming: Renaming,
    preheader: Preheader,
}

/// Whether testing what the field holds says nothing about the rest of its owner.
fn is_content(field: Field) -> bool {
    use Field::*;
    field.info().volatile || matches!(field, Attribute | TupleItem | ListItem | DictValue | AxisExtent | AxisStride)
}

/// An operation on floats may raise a flag, or trap.
fn is_on_ints(op: Op) -> bool {
    let is_on_singles = matches!(op, Op::SingleAdd | Op::SingleSubtract | Op::SingleMultiply | Op::SingleDivide)
        || matches!(op, Op::IsQuietSingleSum | Op::IsQuietSingleProduct);
    !is_on_singles && op.info().result != Ty::Float && !op.info().params.contains(&Ty::Float)
}

impl Walker<'_> {
    /// Call this at the start of each step.
    pub fn note_loop_start(&mut self) {
        let node = &self.nodes[self.node];
        // The exit may name only what the block starts with.
        let is_candidate = node.loop_end.is_some() && !node.irreducible && self.region[self.block].insts.is_empty();
        if is_candidate && self.node > 0 && self.is_on(Switch::Hoist) && !self.joins[self.node].runs_other_code() {
            let (exit, facts) = (self.exit_before_step(ExitKind::Hoisted), self.state.facts.clone());
            self.joins[self.node].loop_start = Some(Box::new(LoopStart { block: self.block, exit, facts }));
        }
    }

    /// Call this once the walk is over.
    pub fn hoist_invariants(&mut self) {
        let head = |node: usize| Some((self.joins[node].loop_start.as_ref()?.block.index(), node));
        let heads: FxHashMap<usize, usize> = (0..self.joins.len()).filter_map(head).collect();
        if heads.is_empty() {
            return;
        }
        let region = &self.region;
        let order: Vec<usize> = region.block_order().into_iter().map(BlockId::index).collect();
        let dominators = Dominators::new(region.blocks.len(), &order, |block| region.successors(block));
        let found = loops(&order, &dominators, |block| region.successors(block));
        let found: Vec<Loop> = found.filter(|found| heads.contains_key(&found.head)).collect();
        let (mut rank, mut entering) = (vec![0; region.blocks.len()], FxHashMap::<_, Vec<_>>::default());
        for (position, &block) in order.iter().enumerate() {
            rank[block] = position;
            for head in region.successors(block).filter(|next| heads.contains_key(next)) {
                entering.entry(head).or_default().extend((!dominators.dominates(head, block)).then_some(block));
            }
        }
        let insts = order.iter().flat_map(|&block| &region.blocks[block].insts);
        let (definitions, renaming) = (insts.filter_map(definition).collect(), Renaming::new(region));
        let mut hoister = Hoister { walker: self, definitions, renaming, preheader: Preheader::default() };

        // What has left an inner loop may leave the one around it too.
        let mut preheaders = FxHashMap::default();
        for Loop { head, mut members } in found.into_iter().rev() {
            members.sort_unstable_by_key(|&block| rank[block]);
            let with_preheader = |block| preheaders.get(&block).copied().into_iter().chain([BlockId(block as u32)]);
            let blocks: Vec<BlockId> = members.into_iter().flat_map(with_preheader).collect();
            preheaders.extend(hoister.hoist(heads[&head], &blocks, &entering[&head]).map(|block| (head, block)));
        }
        hoister.renaming.apply(&mut hoister.walker.region);
    }
}

fn definition(inst: &Inst) -> Option<(Value, (Expression, usize))> {
    let result = inst.result.filter(|_| inst.args.len() <= Expression::MOST_ARGS)?;
    Some((result, (Expression::new(inst.kind, &inst.args), inst.args.len())))
}

impl Hoister<'_, '_> {
    /// `blocks` are those of the loop at `node`, in reverse postorder. Gives its preheader, if it needs one.
    fn hoist(&mut self, node: usize, blocks: &[BlockId], entering: &[usize]) -> Option<BlockId> {
        let start = self.walker.joins[node].loop_start.take()?;
        let region = &self.walker.region;
        let defined = |&id: &BlockId| {
            region[id].params.iter().copied().chain(region[id].insts.iter().filter_map(|inst| inst.result))
        };
        self.preheader = Preheader { varying: blocks.iter().flat_map(defined).collect(), ..Preheader::default() };
        for &block in blocks {
            let mut insts = std::mem::take(&mut self.walker.region[block].insts);
            let is_warm = !self.walker.region[block].cold;
            insts.retain(|inst| {
                let mut renamed = inst.clone();
                renamed.args.iter_mut().for_each(|arg| *arg = self.renaming.of(*arg));
                let moves = is_warm && self.can_move(&renamed, node, &start.facts);
                if moves && matches!(inst.kind, Kind::Guard(_)) {
                    self.walker.count(Rule::HoistGuard);
                    self.walker.note_hoisted(inst.origin, inst.args[0]);
                }
                if moves {
                    self.move_out(renamed, &start.facts)
                } else {
                    self.note_staying(&renamed)
                }
                !moves
            });
            self.walker.region[block].insts = insts;
            if let Terminator::Branch(condition, _) = self.walker.region[block].end {
                let sources = self.sources(self.renaming.of(condition), SOURCE_DEPTH);
                self.preheader.tested |= sources;
                self.preheader.branched_on |= sources;
            }
        }
        (!self.preheader.insts.is_empty()).then(|| self.insert_preheader(&start, entering))
    }

    fn sources(&mut self, value: Value, depth: usize) -> Sources {
        if let Some(&sources) = self.preheader.sources.get(&value) {
            return sources;
        } else if self.preheader.varying.contains(&value) || !self.walker.region.is_computed(value) {
            return 0;
        } else if depth == 0 {
            return Sources::MAX;
        }
        let operands = self.definitions.get(&value).copied();
        let inherited = operands.map_or(0, |(it, count)| self.inherited_sources(it.kind, &it.args[..count], depth - 1));
        self.preheader.source_count += u32::from(inherited == 0);
        let sources = if inherited == 0 { 1 << (self.preheader.source_count % Sources::BITS) } else { inherited };
        self.preheader.sources.insert(value, sources);
        sources
    }

    fn inherited_sources(&mut self, kind: Kind, args: &[Value], depth: usize) -> Sources {
        match kind {
            Kind::Load(field) if is_content(field) => 0,
            Kind::LoadSlot(_) => 0,
            _ => args.iter().fold(0, |sources, &arg| sources | self.sources(self.renaming.of(arg), depth)),
        }
    }

    fn operand_sources(&mut self, inst: &Inst) -> Sources {
        inst.args.iter().fold(0, |sources, &arg| sources | self.sources(arg, SOURCE_DEPTH))
    }

    fn note_staying(&mut self, inst: &Inst) {
        if let Some(result) = inst.result {
            let sources = self.inherited_sources(inst.kind, &inst.args, SOURCE_DEPTH);
            self.preheader.sources.insert(result, sources);
        }
        // A helper may test its arguments too.
        if matches!(inst.kind, Kind::Guard(_) | Kind::Call(_)) {
            let sources = self.operand_sources(inst);
            self.preheader.tested |= sources;
            if inst.exit.is_some_and(|exit| self.walker.region[exit].kind == ExitKind::Unrecorded(Link::Taken)) {
                self.preheader.branched_on |= sources;
            }
        }
    }

    /// What is known of an object at the end of the preheader so far.
    fn symbol(&self, value: Value, facts: &Facts) -> Symbol {
        let learned = self.preheader.symbols.get(&value).copied();
        learned.or_else(|| facts.symbol(value)).unwrap_or(self.walker.symbols[value.index()])
    }

    fn has_known_class(&self, object: Value, facts: &Facts) -> bool {
        let symbol = self.symbol(object, facts);
        symbol.is_not_null() && symbol.class().is_some() || self.kind_of(object) == Some(Kind::ClassOf)
    }

    fn kind_of(&self, value: Value) -> Option<Kind> {
        self.definitions.get(&value).map(|definition| definition.0.kind)
    }

    /// Whether an int is a pointer that was found in an object, or lies a fixed distance from one.
    fn is_loaded_pointer(&self, mut value: Value) -> bool {
        for _ in 0..SOURCE_DEPTH {
            match self.definitions.get(&value).map(|definition| definition.0) {
                Some(Expression { kind: Kind::Op(Op::Add), args }) if self.walker.region.bits(args[1]).is_some() => {
                    value = args[0];
                }
                _ => break,
            }
        }
        self.walker.areas[value.index()].is_some()
    }

    fn can_move(&mut self, inst: &Inst, node: usize, facts: &Facts) -> bool {
        if self.preheader.insts.len() >= MOST_HOISTED || inst.args.iter().any(|it| self.preheader.varying.contains(it))
        {
            return false;
        }
        let sources = self.operand_sources(inst);
        let (walker, preheader) = (&*self.walker, &self.preheader);
        // The program of a hidden frame knows things about its values that it never tests.
        let code = walker.constants.code(walker.trace.step(inst.origin.step).code);
        let may_read = sources & preheader.tested == 0 && !code.is_some_and(|code| code.is_hidden);
        match inst.kind {
            Kind::Constant(_) | Kind::Same | Kind::Address => true,
            Kind::Choose => walker.region[inst.args[1]].ty != Ty::Object,
            Kind::Op(op) if op.info().exits => {
                let succeeds = preheader.computed.get(&Expression::new(Kind::Succeeds(op), &inst.args));
                succeeds.is_some_and(|&condition| preheader.checked.contains(&(condition, true)))
            }
            Kind::Op(op) | Kind::Succeeds(op) => is_on_ints(op),
            Kind::Guard(expected) => {
                let kind = inst.exit.map(|exit| walker.region[exit].kind);
                let is_expected_to_pass = matches!(kind, Some(ExitKind::Unrecorded(Link::Retry) | ExitKind::Hoisted))
                    && walker.region.is_computed(inst.args[0])
                    && sources & preheader.branched_on == 0;
                is_expected_to_pass || preheader.checked.contains(&(inst.args[0], expected))
            }
            // The frame's namespaces.
            Kind::LoadSlot(index) => index < 0 && walker.region[inst.args[0]].def == Def::Frame && inst.args.len() == 1,
            Kind::HasClass(_) | Kind::ClassOf => may_read,
            Kind::IsCompact | Kind::Unbox(_) | Kind::UnboxWide => may_read && self.has_known_class(inst.args[0], facts),
            // Compiled code changes counts wherever it likes, and loading a single converts it.
            Kind::Load(field) if field != Field::ReferenceCount && field.info().storage != Storage::F32 => {
                let (owner, effects) = (inst.args[0], walker.joins[node].effects());
                let area = inst.result.and_then(|result| walker.areas[result.index()]);
                let overwrites =
                    |area, effect: &Effect| matches!(*effect, Effect::Write(other) if other.overlaps(area));
                may_read
                    && area.is_some_and(|area| !effects.iter().any(|effect| overwrites(area, effect)))
                    && match walker.region[owner].ty {
                        Ty::Object => self.has_known_class(owner, facts),
                        _ => self.is_loaded_pointer(owner),
                    }
            }
            _ => false,
        }
    }

    fn move_out(&mut self, inst: Inst, facts: &Facts) {
        if let Kind::Guard(expected) = inst.kind {
            return self.add_guard(inst, expected, facts);
        }
        if matches!(inst.kind, Kind::HasClass(_) | Kind::ClassOf) && !self.symbol(inst.args[0], facts).is_not_null() {
            // In its old place, the bytecode vouched for that.
            let (null, symbol) = (self.walker.null_value(), Symbol::new_not_null());
            let result = Some(self.walker.new_value(Ty::Bool, Def::Computed, symbol));
            let is_null = self.add(Inst { result, ..Inst::new(Kind::Same, &[inst.args[0], null], inst.origin) });
            self.add_guard(Inst::new(Kind::Guard(false), &[is_null], inst.origin), false, facts);
        }
        self.add(inst);
    }

    /// Gives the result, which may be that of an equal instruction.
    fn add(&mut self, inst: Inst) -> Value {
        let (result, definition) = definition(&inst).expect("only such instructions move");
        self.preheader.varying.remove(&result);
        let first = *self.preheader.computed.entry(definition.0).or_insert(result);
        if !self.renaming.replace(result, first) {
            self.definitions.insert(result, definition);
            self.preheader.insts.push(inst);
        }
        first
    }

    fn add_guard(&mut self, guard: Inst, expected: bool, facts: &Facts) {
        if !self.preheader.checked.insert((guard.args[0], expected)) {
            return;
        }
        if let Some(&(Expression { kind, args }, _)) = self.definitions.get(&guard.args[0]) {
            let [a, b] = [args[0], args[1]].map(|arg| self.renaming.of(arg));
            let learned = match (kind, expected) {
                (Kind::HasClass(class), true) => Some(self.walker.of_class(class)),
                (Kind::Same, true) => Some(self.symbol(b, facts)),
                (Kind::Same, false) if self.walker.region[b].def == Def::Null => Some(Symbol::new_not_null()),
                _ => None,
            };
            let both = learned.map(|learned| self.symbol(a, facts).meet(learned));
            self.preheader.symbols.extend(both.filter(|both| !both.is_bottom()).map(|both| (a, both)));
        }
        self.preheader.insts.push(guard);
    }

    /// The preheader has parameters like the head's, and takes over the edges from outside the loop.
    fn insert_preheader(&mut self, start: &LoopStart, entering: &[usize]) -> BlockId {
        let (walker, head) = (&mut *self.walker, start.block);
        let originals = walker.region[head].params.clone();
        let mut copy = |&param: &Value| walker.new_value(walker.region[param].ty, Def::Computed, Symbol::new_unknown());
        let params: Vec<Value> = originals.iter().map(&mut copy).collect();
        let region = &mut walker.region;
        originals.iter().zip(&params).for_each(|(&original, &param)| region[param] = region[original]);

        let copies: FxHashMap<Value, Value> = originals.into_iter().zip(params.iter().copied()).collect();
        let mut snapshot = region[region[start.exit].snapshot].clone();
        snapshot.for_each_value_mut(|value| *value = copies.get(value).copied().unwrap_or(*value));
        let snapshot = region.add_snapshot(snapshot);
        let exit = region.add_exit(Exit { snapshot, ..region[start.exit].clone() });
        let mut insts = std::mem::take(&mut self.preheader.insts);
        insts.iter_mut().filter(|inst| matches!(inst.kind, Kind::Guard(_))).for_each(|guard| guard.exit = Some(exit));

        let block = region.add_block();
        region[block].end = Terminator::Jump(Edge { target: head, args: params.iter().copied().collect() });
        region[block].cold = entering.iter().all(|&from| region.blocks[from].cold);
        (region[block].params, region[block].insts) = (params, insts);
        for &from in entering {
            let edges = region.blocks[from].end.edges_mut().iter_mut();
            edges.filter(|edge| edge.target == head).for_each(|edge| edge.target = block);
        }
        block
    }
}
