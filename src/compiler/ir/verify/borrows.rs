//! Every object is alive wherever it is used.
//!
//! An object to which compiled code holds a reference is alive. Any other was found somewhere: in a slot, in a field
//! or among the constants. It has a set of *threats*, the events that could free it, and is taken for dead once one of
//! them has happened. What is loaded from an object inherits that object's threats. Where paths meet, a value has the
//! threats of all of them, and is dead if it is dead on one.

use std::collections::{BTreeMap, BTreeSet};

use super::references::{Counter, Held};
use super::{Checked, Subject, require};
use crate::compiler::ir::{
    self, BlockId, Edge, ExitId, Inst, Kind, Number, ResultOwnership, SlotIndex, Terminator, Value,
};
use crate::uops::Field;

/// A field, and the index in it if that is a constant.
type Location = (u32, Option<u64>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Threat {
    ForeignCode,
    /// A slot gives up its reference. The function stands for all the frame's own members.
    Close(SlotIndex),
    Store(Location),
    /// A number is stored over this very one, which is a float or else an int.
    Overwrite(Location, bool),
    /// Compiled code gives up its last reference to this holder.
    Release(Value),
}

type Threats = BTreeSet<Threat>;
type Borrowed = BTreeMap<Value, Threats>;

struct Path<'a> {
    checker: &'a Checker<'a>,
    held: Held,
    borrowed: Borrowed,
    /// What the frames vouch for during the next call.
    in_frames: Vec<Value>,
    /// What is known to be alive only until something other than an `Incref` happens.
    just_seen: Vec<Value>,
}

struct Checker<'a> {
    subject: &'a Subject<'a>,
    counter: &'a Counter<'a>,
    /// For each condition that checks a class: the object, and which number it is then.
    class_checks: BTreeMap<Value, (Value, Option<Number>)>,
    /// The last block in the subject's order that may need each value.
    needed_until: Vec<usize>,
}

/// `held` is what compiled code owns at the start of each block.
pub(super) fn check(subject: &Subject, counter: &Counter, held: &[Option<Held>]) -> Checked {
    let region = subject.region;
    let stores_scalars = region.contains(Kind::Store(Field::BoxClass));
    let class_check = |inst: &Inst| match inst.kind {
        Kind::HasClass(class) => Some((inst.result?, (inst.args[0], Number::box_of_class(class, stores_scalars)))),
        _ => None,
    };
    let insts = subject.order.iter().flat_map(|&block| &region[block].insts);
    let class_checks = insts.filter_map(class_check).collect();
    let mut ranks = vec![0; region.blocks.len()];
    subject.order.iter().enumerate().for_each(|(rank, block)| ranks[block.index()] = rank);
    let checker = Checker { subject, counter, class_checks, needed_until: needed_until(subject, &ranks) };

    let mut entries: Vec<Option<Borrowed>> = vec![None; region.blocks.len()];
    entries[BlockId::ENTRY.index()] = Some(Borrowed::new());
    let mut outdated = BTreeSet::from([0]);
    while let Some(block) = outdated.pop_first().map(|rank| subject.order[rank]) {
        let (held_here, borrowed) = (held[block.index()].clone(), entries[block.index()].clone());
        let (held_here, borrowed) = (held_here.unwrap_or_default(), borrowed.unwrap_or_default());
        let mut path = Path { checker: &checker, held: held_here, borrowed, in_frames: vec![], just_seen: vec![] };
        for inst in &region[block].insts {
            path.inst(inst).map_err(|problem| subject.at_inst(block, inst, problem))?;
        }
        path.just_seen.clear();
        path.terminator(&region[block].end).map_err(|problem| subject.at_end(block, problem))?;
        for edge in region[block].end.edges() {
            let (target, rank) = (edge.target.index(), ranks[edge.target.index()]);
            let mut arriving = path.follow(edge, held[target].as_ref().expect("the references have been followed"));
            arriving.retain(|value, _| checker.needed_until[value.index()] >= rank);
            if let Some(known) = &entries[target] {
                arriving.retain(|value, threats| known.get(value).map(|more| threats.extend(more)).is_some());
            }
            if entries[target].as_ref() != Some(&arriving) {
                entries[target] = Some(arriving);
                outdated.insert(rank);
            }
        }
    }
    Ok(())
}

/// A value that is used in a loop, and defined before it, is needed to the loop's end.
fn needed_until(subject: &Subject, ranks: &[usize]) -> Vec<usize> {
    let region = subject.region;
    let (mut defined, mut needed) = (vec![0; region.values.len()], vec![0; region.values.len()]);
    let mut loops = Vec::new();
    for (rank, block) in subject.order.iter().map(|&block| &region[block]).enumerate() {
        let results = block.insts.iter().filter_map(|inst| inst.result);
        block.params.iter().copied().chain(results).for_each(|value| defined[value.index()] = rank);
        let mut note = |value: Value| needed[value.index()] = rank;
        let edges = block.end.edges().iter().flat_map(|edge| &edge.args);
        block.insts.iter().flat_map(|inst| &inst.args).chain(edges).copied().for_each(&mut note);
        block.end.operand().into_iter().for_each(&mut note);
        let exits = block.insts.iter().filter_map(|inst| inst.exit).chain(block.end.exit());
        exits.for_each(|exit| region.for_each_exit_use(exit, &mut note));
        let heads = block.end.edges().iter().map(|edge| ranks[edge.target.index()]);
        loops.extend(heads.filter(|&head| head <= rank).map(|head| (head, rank)));
    }
    loops.sort_unstable();
    for (first, last) in defined.into_iter().zip(&mut needed) {
        for &(head, end) in &loops[loops.partition_point(|&(head, _)| head <= first)..] {
            if head > *last {
                break;
            }
            *last = end.max(*last);
        }
    }
    needed
}

fn overlap((field, index): Location, (other_field, other_index): Location) -> bool {
    field == other_field && index.zip(other_index).is_none_or(|(a, b)| a == b)
}

impl Path<'_> {
    fn require_alive(&self, value: Value) -> Checked {
        let is_alive = !self.checker.counter.is_counted(value)
            || self.held.contains_key(&value)
            || self.borrowed.contains_key(&value)
            || self.in_frames.contains(&value)
            || self.just_seen.contains(&value);
        require(is_alive, || format!("v{} may have been freed", value.0))
    }

    fn require_exit(&self, exit: Option<ExitId>) -> Checked {
        let mut used = Vec::new();
        exit.inspect(|&exit| self.checker.subject.region.for_each_exit_use(exit, |value| used.push(value)));
        used.into_iter().try_for_each(|value| self.require_alive(value))
    }

    fn terminator(&self, end: &Terminator) -> Checked {
        let passed = end.edges().iter().flat_map(|edge| edge.args.iter().copied());
        passed.chain(end.operand()).try_for_each(|value| self.require_alive(value))?;
        self.require_exit(end.exit())
    }

    fn happen(&mut self, is_it: impl Fn(Threat) -> bool) {
        self.borrowed.retain(|_, threats| !threats.iter().copied().any(&is_it));
    }

    /// The threats to a value that is alive.
    fn threats(&self, value: Value) -> Threats {
        let by_release = || self.checker.counter.is_counted(value).then_some(Threat::Release(value));
        self.borrowed.get(&value).cloned().unwrap_or_else(|| by_release().into_iter().collect())
    }

    /// The threats to what `holder` keeps alive, with some `more`. A holder is no number, so nothing overwrites it.
    fn threats_within(&self, holder: Value, more: &[Threat]) -> Threats {
        let own = match self.held.contains_key(&holder) {
            true => [Threat::Release(holder)].into(),
            false => self.threats(holder),
        };
        own.into_iter().filter(|threat| !matches!(threat, Threat::Overwrite(..))).chain(more.iter().copied()).collect()
    }

    fn location(&self, field: Field, inst: &Inst) -> Location {
        (field as u32, self.checker.subject.region.bits(inst.args[2]))
    }

    fn inst(&mut self, inst: &Inst) -> Checked {
        match inst.kind {
            Kind::Incref => {}
            Kind::Holds(strong) => self.in_frames = inst.args[strong as usize..].to_vec(),
            _ => self.just_seen.clear(),
        }
        inst.args.iter().try_for_each(|&arg| self.require_alive(arg))?;
        let owned: Vec<Value> = inst.args.iter().copied().filter(|arg| self.held.contains_key(arg)).collect();
        self.checker.counter.count(inst, &mut self.held)?;
        for released in owned.into_iter().filter(|arg| !self.held.contains_key(arg)).collect::<Vec<_>>() {
            self.happen(|threat| threat == Threat::Release(released));
        }
        if matches!(inst.kind, Kind::Incref | Kind::Decref(ir::Release::Quiet) | Kind::Holds(_)) {
            return Ok(());
        }

        let threats = inst
            .result
            .filter(|_| inst.kind.result_ownership() == ResultOwnership::Borrowed)
            .map(|_| self.origin_of(inst));
        self.apply_effects(inst);
        if matches!(inst.kind, Kind::Call(_) | Kind::RunFrame(_) | Kind::Recurse(_) | Kind::CallInFrame | Kind::Resume)
        {
            let kept =
                inst.args.iter().enumerate().filter(|&(index, _)| !inst.kind.steals(index) || inst.is_lent(index));
            kept.map(|(_, &arg)| arg).try_for_each(|arg| self.require_alive(arg))?;
        }
        self.require_exit(inst.exit)?;
        self.just_seen = std::mem::take(&mut self.in_frames);
        // From here on an owned value is kept by its references alone.
        self.held.keys().for_each(|value| _ = self.borrowed.remove(value));
        match (inst.result.filter(|&result| self.checker.counter.is_counted(result)), threats) {
            (Some(result), Some(Some(threats))) => _ = self.borrowed.insert(result, threats),
            (Some(result), Some(None)) => self.just_seen.push(result),
            _ => {}
        }
        Ok(())
    }

    /// The threats to a borrowed result, or `None` if anything may free it.
    fn origin_of(&self, inst: &Inst) -> Option<Threats> {
        use Threat::*;
        Some(match inst.kind {
            Kind::Constant(_) => [ForeignCode].into(),
            Kind::ClassOf => self.threats_within(inst.args[0], &[ForeignCode]),
            Kind::LoadSlot(index) => match inst.args.get(1) {
                Some(&generator) => self.threats_within(generator, &[ForeignCode, Close(index.max(-1))]),
                None => [Close(index.max(-1))].into(),
            },
            Kind::Choose => {
                let of =
                    |value| if self.held.contains_key(&value) { [Release(value)].into() } else { self.threats(value) };
                &of(inst.args[1]) | &of(inst.args[2])
            }
            Kind::Load(field) if field.info().immutable => self.threats_within(inst.args[0], &[]),
            Kind::Load(field) | Kind::StoreNumber(field, _) => {
                let at = self.location(field, inst);
                self.threats_within(inst.args[0], &[ForeignCode, Store(at), Overwrite(at, false), Overwrite(at, true)])
            }
            _ => return None,
        })
    }

    fn apply_effects(&mut self, inst: &Inst) {
        use Threat::*;
        match inst.kind {
            Kind::CloseSlot(index, _) | Kind::StoreSlotNumber(index, _) => {
                self.happen(|threat| threat == Close(index.max(-1)));
            }
            Kind::Store(field) if inst.result.is_some() => {
                let at = self.location(field, inst);
                self.happen(|threat| matches!(threat, Store(other) if overlap(at, other)));
            }
            Kind::StoreNumber(field, number) => {
                let (at, is_float) = (self.location(field, inst), number == Number::Float);
                self.happen(
                    |threat| matches!(threat, Overwrite(other, kind) if kind == is_float && overlap(at, other)),
                );
            }
            Kind::Call(helper) if !helper.info().writes.is_empty() => {
                let writes = |field: u32| helper.info().writes.iter().any(|&written| written as u32 == field);
                self.happen(|threat| matches!(threat, Store((field, _)) if writes(field)));
            }
            Kind::Recurse(_) => self.happen(|threat| matches!(threat, Store(_))),
            _ => {}
        }
        if inst.kind.is_foreign() {
            self.happen(|threat| threat == ForeignCode);
        }

        let learnt = match inst.kind {
            Kind::Guard(true) => self.checker.class_checks.get(&inst.args[0]).copied(),
            kind if kind.has_owner() => Some((inst.args[0], None)),
            _ => None,
        };
        if let Some((threats, number)) =
            learnt.and_then(|(value, number)| Some((self.borrowed.get_mut(&value)?, number)))
        {
            let is_float = number.map(|number| number == Number::Float);
            threats.retain(|threat| !matches!(*threat, Overwrite(_, kind) if Some(kind) != is_float));
        }
    }

    /// What is borrowed at the edge's target, where `held` is owned.
    fn follow(&self, edge: &Edge, held: &Held) -> Borrowed {
        let region = self.checker.subject.region;
        let params = &region[edge.target].params;
        let mut arriving = self.borrowed.clone();
        for (&param, &arg) in params.iter().zip(&edge.args) {
            arriving.insert(param, self.threats(arg));
        }
        let stays = |holder: Value| held.contains_key(&holder) && !params.contains(&holder);
        arriving.retain(|value, threats| {
            !held.contains_key(value)
                && threats.iter().all(|threat| !matches!(*threat, Threat::Release(holder) if !stays(holder)))
        });
        arriving
    }
}
