//! Follows the references through one block, and writes the counts that they need.

use super::lenders::{Fields, Lenders, Ownership};
use super::liveness::{Liveness, Values};
use crate::compiler::ir::{
    BlockId, Dying, Exit, ExitId, Inst, Kind, Number, Origin, Region, Release, ResultOwnership, Value,
};
use crate::uops::Field;

/// Each live value, and how it is held.
pub type LiveValues = Vec<(Value, Ownership)>;

/// Each value once for every reference that is held to it.
pub fn references(held: &LiveValues) -> Vec<Value> {
    held.iter().flat_map(|&(value, ownership)| std::iter::repeat_n(value, ownership.references() as usize)).collect()
}

pub struct BlockCounter<'a> {
    pub region: &'a Region,
    pub liveness: &'a Liveness,
    pub may_borrow: bool,
    /// Whether a callee's slot may borrow too.
    pub may_lend: bool,
    pub held: LiveValues,
    pub insts: Vec<Inst>,
    /// The block's exits, numbered from 0, each with the exit that it is a version of.
    pub exits: Vec<(ExitId, Exit)>,
    pub origin: Origin,
}

impl BlockCounter<'_> {
    pub fn ownership(&self, value: Value) -> Option<Ownership> {
        self.held.iter().find(|entry| entry.0 == value).map(|entry| entry.1)
    }

    /// What the region finds in its frame is always borrowed at first, since a stack slot may hold a tagged integer.
    pub fn may_borrow_value(&self, value: Value) -> bool {
        let loads_it = |inst: &Inst| matches!(inst.kind, Kind::LoadSlot(_)) && inst.result == Some(value);
        self.may_borrow || self.region[BlockId::ENTRY].insts.iter().any(loads_it)
    }

    /// What would keep a value alive that was borrowed from this one.
    pub fn lenders_of(&self, value: Value) -> Lenders {
        match self.ownership(value) {
            None => Lenders::default(),
            Some(Ownership::Owned(_)) => Lenders::root(value),
            Some(Ownership::Borrowed(lenders)) => lenders,
        }
    }

    fn count(&mut self, kind: Kind, value: Value) {
        self.insts.push(Inst::new(kind, &[value], self.origin));
    }

    /// Takes a reference to each borrowed value that is about to lose a lender.
    fn own_where(&mut self, endangered: impl Fn(Value, Lenders) -> bool) {
        for index in 0..self.held.len() {
            if let (value, Ownership::Borrowed(lenders)) = self.held[index]
                && endangered(value, lenders)
            {
                self.held[index].1 = Ownership::Owned(1);
                self.count(Kind::Incref, value);
            }
        }
    }

    fn references_to(&self, value: Value) -> u32 {
        self.ownership(value).map_or(0, Ownership::references)
    }

    /// Takes or gives up references until `wanted` are held in place of `held`. Something else keeps the value alive.
    pub fn recount(&mut self, value: Value, held: u32, wanted: u32) {
        let kind = if wanted > held { Kind::Incref } else { Kind::Decref(Release::Quiet) };
        (0..held.abs_diff(wanted)).for_each(|_| self.count(kind, value));
    }

    /// Prepares for all the references to an owned value to be released or to move, and leaves `wanted` for that.
    fn give_up(&mut self, value: Value, wanted: u32) {
        self.own_where(|_, lenders| lenders.root == Some(value));
        self.recount(value, self.references_to(value), wanted);
        self.held.retain(|entry| entry.0 != value);
    }

    /// Lets go of values that are no longer needed.
    pub fn release_dead(&mut self, values: &[Value]) {
        if values.is_empty() {
            return;
        }
        self.held.retain(|(value, ownership)| ownership.is_owned() || !values.contains(value));
        for &value in values {
            if self.ownership(value).is_some() {
                self.give_up(value, 0);
            }
        }
    }

    /// Holds the references that the interpreter would, as a [`Kind::Holds`] lists them.
    pub fn match_interpreter(&mut self, holds: &Inst, strong: usize) {
        self.origin = holds.origin;
        let mut listed = holds.args.clone();
        let (strong, borrowed) = listed.split_at_mut(strong);
        strong.sort_unstable();
        borrowed.sort_unstable();
        let wanted = |value: Value| {
            let count =
                strong[strong.partition_point(|&it| it < value)..].iter().take_while(|&&it| it == value).count();
            (count > 0 || borrowed.binary_search(&value).is_ok()).then_some(count as u32)
        };
        let is_let_go = |value: Value| wanted(value) == Some(0);
        self.own_where(|value, lenders| lenders.root.is_some_and(is_let_go) && !is_let_go(value));
        // Every reference is taken before any is given up, since two values may be the same object.
        let mut surplus = Vec::new();
        for index in 0..self.held.len() {
            let (value, ownership) = self.held[index];
            let Some(count) = wanted(value) else { continue };
            let outlasts = |lenders: Lenders| lenders.root.is_none() && !lenders.fields.meets(Fields::FOREIGN);
            self.held[index].1 = match ownership {
                _ if count > 0 => Ownership::Owned(count),
                Ownership::Borrowed(lenders) if outlasts(lenders) => ownership,
                _ => Ownership::Borrowed(Lenders::frames()),
            };
            if count > ownership.references() {
                self.recount(value, ownership.references(), count);
            } else {
                surplus.push((value, ownership.references(), count));
            }
        }
        surplus.into_iter().for_each(|(value, held, wanted)| self.recount(value, held, wanted));
        self.insts.push(holds.clone());
    }

    /// Ends what [`BlockCounter::match_interpreter`] began, after the instruction that it was for. `last` are the values that
    /// nothing later needs.
    pub fn leave_interpreter(&mut self, last: &Values) {
        self.held.retain(|(value, ownership)| ownership.is_owned() || !last.contains(value));
        self.own_where(|_, lenders| lenders.fields.meets(Fields::FRAMES));
        self.release_dead(last);
    }

    /// The exit as it is with the references that are held now.
    pub fn exit(&mut self, id: ExitId) -> ExitId {
        let owned = references(&self.held);
        if !self.exits.last().is_some_and(|(same, exit)| *same == id && exit.owned == owned) {
            let mut exit = self.region[id].clone();
            exit.dying.retain(|dying| !matches!(dying, Dying::Object(value) if self.region.is_computed(*value) && !owned.contains(value)));
            self.exits.push((id, Exit { owned, ..exit }));
        }
        ExitId(self.exits.len() as u32 - 1)
    }

    /// `last` are the values that nothing after the instruction needs, which the caller releases.
    pub fn count_inst(&mut self, inst: &Inst, last: &Values, class_checked: Option<(Value, Option<Number>)>) {
        self.origin = inst.origin;
        let (region, liveness) = (self.region, self.liveness);
        let is_over =
            |value: Value| last.contains(&value) && !liveness.exit_uses(region, inst.exit).any(|other| other == value);
        let mut inst = inst.clone();
        if let Kind::Drop(release) = inst.kind {
            let value = inst.args[0];
            if !is_over(value) || self.references_to(value) == 0 {
                return;
            }
            inst.kind = Kind::Decref(release);
        }

        self.own_endangered_by(&inst, &is_over);
        if let Kind::Recurse(_) = inst.kind {
            // An exit makes the function's reference strong, so it can be lent if it outlasts the call.
            let outlasts = self.references_to(inst.args[0]) == 0 || !is_over(inst.args[0]);
            inst.lent |= u32::from(outlasts && self.may_lend);
        }
        let is_stolen = |index: usize| inst.kind.steals(index) && !inst.is_lent(index);
        let mut moved = Values::new();
        for (index, &arg) in inst.args.iter().enumerate() {
            if is_stolen(index) && liveness.is_counted(arg) {
                let is_only_stolen = inst.args.iter().enumerate().all(|(at, &other)| other != arg || is_stolen(at));
                if is_over(arg) && self.references_to(arg) > 0 && is_only_stolen {
                    moved.push(arg);
                } else {
                    self.count(Kind::Incref, arg);
                }
            }
        }
        moved.sort_unstable();
        moved.chunk_by(Value::eq).for_each(|uses| self.give_up(uses[0], uses.len() as u32));
        inst.exit = inst.exit.map(|exit| self.exit(exit));
        let result = inst.result.filter(|&result| liveness.is_counted(result));
        let lenders = result
            .filter(|_| inst.kind.result_ownership() == ResultOwnership::Borrowed)
            .map(|_| self.lenders_from(&inst));
        let owner = inst.kind.has_owner().then(|| inst.args[0]);
        self.insts.push(inst);

        for (value, number) in class_checked.into_iter().chain(owner.map(|owner| (owner, None))) {
            if let Some((_, Ownership::Borrowed(lenders))) = self.held.iter_mut().find(|entry| entry.0 == value) {
                lenders.narrow(number);
            }
        }
        if let Some(result) = result {
            let borrowed = lenders.flatten().filter(|_| self.may_borrow_value(result));
            if lenders.is_some() && borrowed.is_none() {
                self.count(Kind::Incref, result);
            }
            self.held.push((result, borrowed.map_or(Ownership::Owned(1), Ownership::Borrowed)));
        }
    }

    fn fields(&self, field: Field, inst: &Inst) -> Fields {
        Fields::of(field, self.region.bits(inst.args[2]))
    }

    fn own_endangered_by(&mut self, inst: &Inst, is_over: &impl Fn(Value) -> bool) {
        match inst.kind {
            Kind::Decref(_) => self.give_up(inst.args[0], 1),
            Kind::CloseSlot(index, _) | Kind::StoreSlotNumber(index, _) => {
                self.own_where(|_, lenders| lenders.needs_slot(index))
            }
            Kind::Store(field) if inst.result.is_some() => {
                let field = self.fields(field, inst);
                self.own_where(|value, lenders| lenders.fields.meets(field) && !is_over(value));
            }
            Kind::StoreNumber(field, number) => {
                // A second reference also keeps the old box from being overwritten.
                let field = self.fields(field, inst);
                self.own_where(|value, lenders| lenders.may_be_box_in(field, number) && !is_over(value));
            }
            Kind::Recurse(_) => self.own_where(|_, lenders| lenders.fields.meets(Fields::CONTENTS)),
            Kind::Call(helper) => {
                let written = helper.info().writes.iter().map(|&field| Fields::of(field, None));
                let written = written.fold(Fields::default(), Fields::union);
                self.own_where(|_, lenders| lenders.fields.meets(written));
            }
            _ => {}
        }
        if inst.kind.is_foreign() {
            self.own_where(|_, lenders| lenders.fields.meets(Fields::FOREIGN));
        }
    }

    /// What keeps an instruction's borrowed result alive, if that can be said.
    fn lenders_from(&self, inst: &Inst) -> Option<Lenders> {
        let of_arg = |index: usize| self.lenders_of(inst.args[index]);
        match inst.kind {
            Kind::Constant(_) => Some(Lenders::default().until_foreign_code()),
            Kind::LoadSlot(index) if inst.args.len() > 1 => {
                of_arg(1).part().until_foreign_code().union(Lenders::slot(index))
            }
            Kind::LoadSlot(index) => Some(Lenders::slot(index)),
            Kind::ClassOf => Some(of_arg(0).part().until_foreign_code()),
            Kind::Choose => of_arg(1).union(of_arg(2)),
            Kind::Load(field) if field.info().immutable => Some(of_arg(0).part()),
            Kind::Load(field) | Kind::StoreNumber(field, _) => Some(of_arg(0).content(self.fields(field, inst))),
            _ => None,
        }
    }
}
