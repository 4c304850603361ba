//! Follows the references through one block, and writes the counts that they need.

use super::liveness::{Liveness, Values};
use super::support::{Fields, Hold, Support};
use crate::ir::{BlockId, Dying, Exit, ExitId, Holding, Inst, Kind, Number, Origin, Region, Release, Value};
use crate::uops::Field;

/// Each live value, and how it is held.
pub type Holdings = Vec<(Value, Hold)>;

pub struct Ledger<'a> {
    pub region: &'a Region,
    pub liveness: &'a Liveness,
    pub may_borrow: bool,
    pub held: Holdings,
    pub insts: Vec<Inst>,
    /// The block's exits, numbered from 0, each with the exit that it is a version of.
    pub exits: Vec<(ExitId, Exit)>,
    pub origin: Origin,
}

impl Ledger<'_> {
    pub fn hold(&self, value: Value) -> Option<Hold> {
        self.held.iter().find(|entry| entry.0 == value).map(|entry| entry.1)
    }

    /// What the region finds in its frame is always borrowed at first, since a stack slot may hold a tagged integer.
    pub fn may_borrow_value(&self, value: Value) -> bool {
        let loads_it = |inst: &Inst| matches!(inst.kind, Kind::LoadSlot(_)) && inst.result == Some(value);
        self.may_borrow || self.region[BlockId::ENTRY].insts.iter().any(loads_it)
    }

    /// What would keep a value alive that was borrowed from this one.
    pub fn support_of(&self, value: Value) -> Support {
        match self.hold(value) {
            None => Support::default(),
            Some(Hold::Owned) => Support::root(value),
            Some(Hold::Borrowed(support)) => support,
        }
    }

    pub fn count(&mut self, kind: Kind, value: Value) {
        self.insts.push(Inst::new(kind, &[value], self.origin));
    }

    /// Takes a reference to each borrowed value that is about to lose its support.
    fn secure(&mut self, endangered: impl Fn(Value, Support) -> bool) {
        for index in 0..self.held.len() {
            if let (value, Hold::Borrowed(support)) = self.held[index]
                && endangered(value, support)
            {
                self.held[index].1 = Hold::Owned;
                self.count(Kind::Incref, value);
            }
        }
    }

    fn forget(&mut self, value: Value) {
        self.held.retain(|entry| entry.0 != value);
    }

    /// Prepares for an owned reference to be released or to move.
    fn part_with(&mut self, value: Value) {
        self.secure(|_, support| support.root == Some(value));
        self.forget(value);
    }

    /// Lets go of values that are no longer needed.
    pub fn retire(&mut self, values: &[Value]) {
        self.held.retain(|(value, hold)| *hold == Hold::Owned || !values.contains(value));
        for &value in values {
            if self.hold(value).is_some() {
                self.part_with(value);
                self.count(Kind::Decref(Release::Quiet), value);
            }
        }
    }

    /// The exit as it is with the references that are held now.
    pub fn exit(&mut self, id: ExitId) -> ExitId {
        let owned: Vec<Value> = self.held.iter().filter(|entry| entry.1 == Hold::Owned).map(|entry| entry.0).collect();
        if !self.exits.last().is_some_and(|(same, exit)| *same == id && exit.owned == owned) {
            let mut exit = self.region[id].clone();
            exit.dying.retain(|dying| !matches!(dying, Dying::Object(value) if self.region.is_computed(*value) && !owned.contains(value)));
            self.exits.push((id, Exit { owned, ..exit }));
        }
        ExitId(self.exits.len() as u32 - 1)
    }

    /// `last` are the values that nothing after the instruction needs.
    pub fn enter(&mut self, inst: &Inst, last: &Values, class_checked: Option<(Value, Option<Number>)>) {
        self.origin = inst.origin;
        let (region, liveness) = (self.region, self.liveness);
        let is_over =
            |value: Value| last.contains(&value) && !liveness.exit_uses(region, inst.exit).any(|other| other == value);
        let mut inst = inst.clone();
        if let Kind::Drop(release) = inst.kind {
            let value = inst.args[0];
            if !is_over(value) || self.hold(value) != Some(Hold::Owned) {
                return self.retire(last);
            }
            inst.kind = Kind::Decref(release);
        }

        self.secure_against(&inst, &is_over);
        for (index, &arg) in inst.args.iter().enumerate() {
            // An exit makes a frame's borrowed references strong, so whatever outlasts the call can be lent.
            let outlasts = self.hold(arg).is_some_and(|hold| hold != Hold::Owned || !is_over(arg));
            if inst.kind.steals(index) && inst.kind.can_borrow(index) && outlasts && self.may_borrow {
                inst.lent |= 1 << index;
            }
        }
        for (index, &arg) in inst.args.iter().enumerate() {
            if inst.kind.steals(index) && !inst.is_lent(index) && liveness.is_counted(arg) {
                let is_only_use = inst.args.iter().filter(|&&other| other == arg).count() == 1;
                if is_only_use && is_over(arg) && self.hold(arg) == Some(Hold::Owned) {
                    self.part_with(arg);
                } else {
                    self.count(Kind::Incref, arg);
                }
            }
        }
        inst.exit = inst.exit.map(|exit| self.exit(exit));
        let result = inst.result.filter(|&result| liveness.is_counted(result));
        let support = result.filter(|_| inst.kind.holding() == Holding::Borrowed).map(|_| self.support_from(&inst));
        let owner = matches!(inst.kind, Kind::Load(_) | Kind::Store(_) | Kind::StoreNumber(..)).then(|| inst.args[0]);
        self.insts.push(inst);

        for (value, number) in class_checked.into_iter().chain(owner.map(|owner| (owner, None))) {
            if let Some((_, Hold::Borrowed(support))) = self.held.iter_mut().find(|entry| entry.0 == value) {
                support.narrow(number);
            }
        }
        if let Some(result) = result {
            let borrowed = support.flatten().filter(|_| self.may_borrow_value(result));
            if support.is_some() && borrowed.is_none() {
                self.count(Kind::Incref, result);
            }
            self.held.push((result, borrowed.map_or(Hold::Owned, Hold::Borrowed)));
        }
        self.retire(last);
    }

    fn fields(&self, field: Field, inst: &Inst) -> Fields {
        Fields::of(field, self.region.bits(inst.args[2]))
    }

    fn secure_against(&mut self, inst: &Inst, is_over: &impl Fn(Value) -> bool) {
        match inst.kind {
            Kind::Decref(_) => self.part_with(inst.args[0]),
            Kind::CloseSlot(index, _) | Kind::StoreSlotNumber(index, _) => {
                self.secure(|_, support| support.needs_slot(index))
            }
            Kind::Store(field) if inst.result.is_some() => {
                let field = self.fields(field, inst);
                self.secure(|value, support| support.fields.meets(field) && !is_over(value));
            }
            Kind::StoreNumber(field, number) => {
                // A second reference also keeps the old box from being overwritten.
                let field = self.fields(field, inst);
                self.secure(|value, support| support.may_be_box_in(field, number) && !is_over(value));
            }
            Kind::Recurse(_) => self.secure(|_, support| support.fields.meets(Fields::CONTENTS)),
            Kind::Call(helper) => {
                let written = helper.info().writes.iter().map(|&field| Fields::of(field, None));
                let written = written.fold(Fields::default(), Fields::union);
                self.secure(|_, support| support.fields.meets(written));
            }
            _ => {}
        }
        if inst.kind.is_foreign() {
            self.secure(|_, support| support.fields.meets(Fields::FOREIGN));
        }
    }

    /// What keeps an instruction's borrowed result alive, if that can be said.
    fn support_from(&self, inst: &Inst) -> Option<Support> {
        let of_arg = |index: usize| self.support_of(inst.args[index]);
        match inst.kind {
            Kind::Constant(_) => Some(Support::default().until_foreign_code()),
            Kind::LoadSlot(index) if inst.args.len() > 1 => {
                of_arg(1).part().until_foreign_code().union(Support::slot(index))
            }
            Kind::LoadSlot(index) => Some(Support::slot(index)),
            Kind::ClassOf => Some(of_arg(0).part().until_foreign_code()),
            Kind::Choose => of_arg(1).union(of_arg(2)),
            Kind::Load(field) if field.info().immutable => Some(of_arg(0).part()),
            Kind::Load(field) | Kind::StoreNumber(field, _) => Some(of_arg(0).content(self.fields(field, inst))),
            _ => None,
        }
    }
}
