//! Booleans stay symbolic until they are used, so that a guard is one comparison and one branch.

use std::ops::Not;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::floats::FloatOperation;
use super::{Lowered, Lowering};
use crate::compiler::ir::{Inst, Value};

/// An integer, and whether the test passes if it is nonzero. One of type `I8` is 0 or 1.
type Test = (clif::Value, bool);

#[derive(Clone, Copy)]
pub enum Condition {
    One(Test),
    Both(Test, Test),
    NotBoth(Test, Test),
    /// Whether an operation on floats was quiet, or with `false` whether it was not.
    Quiet(FloatOperation, bool),
}

impl Condition {
    pub fn nonzero(value: clif::Value) -> Condition {
        Condition::One((value, true))
    }

    pub fn both(a: clif::Value, b: clif::Value) -> Condition {
        Condition::Both((a, true), (b, true))
    }
}

impl Not for Condition {
    type Output = Condition;

    fn not(self) -> Condition {
        match self {
            Condition::One((value, sense)) => Condition::One((value, !sense)),
            Condition::Both(a, b) => Condition::NotBoth(a, b),
            Condition::NotBoth(a, b) => Condition::Both(a, b),
            Condition::Quiet(operation, sense) => Condition::Quiet(operation, !sense),
        }
    }
}

impl Lowering<'_, '_> {
    pub(super) fn condition(&mut self, value: Value) -> Condition {
        match self.values[value.index()] {
            Lowered::Condition(condition) => condition,
            _ => Condition::nonzero(self.get(value)),
        }
    }

    /// The condition as a single test.
    pub(super) fn test(&mut self, condition: Condition) -> Test {
        match condition {
            Condition::One(test) => test,
            Condition::Quiet(operation, sense) => (self.is_quiet(operation), sense),
            Condition::Both(a, b) | Condition::NotBoth(a, b) => {
                let [a, b] = [a, b].map(|test| self.flag(Condition::One(test)));
                (self.emit.ins().band(a, b), matches!(condition, Condition::Both(..)))
            }
        }
    }

    /// The condition as a byte that is 0 or 1.
    pub(super) fn flag(&mut self, condition: Condition) -> clif::Value {
        match self.test(condition) {
            (value, true) if self.emit.type_of(value) == I8 => value,
            (value, false) if self.emit.type_of(value) == I8 => self.emit.ins().bxor_imm_u(value, 1),
            (value, sense) => self.emit.compare(if sense { IntCC::NotEqual } else { IntCC::Equal }, value, 0),
        }
    }

    pub(super) fn conjunction(&mut self, a: Condition, b: Condition) -> Condition {
        Condition::Both(self.test(a), self.test(b))
    }

    /// Goes to `otherwise` unless the condition holds.
    pub(super) fn require(&mut self, condition: Condition, otherwise: clif::Block) {
        if let Condition::Both(a, b) = condition {
            self.emit.require(a.0, a.1, otherwise);
            self.emit.require(b.0, b.1, otherwise);
        } else if let Condition::Quiet(operation, sense) = condition {
            let next = self.emit.block();
            self.branch_on_quiet(operation, if sense { [next, otherwise] } else { [otherwise, next] });
            self.emit.switch(next);
        } else {
            let (value, sense) = self.test(condition);
            self.emit.require(value, sense, otherwise);
        }
    }

    pub(super) fn select(&mut self, condition: Value, yes: clif::Value, no: clif::Value) -> clif::Value {
        let condition = self.condition(condition);
        let (value, sense) = self.test(condition);
        if sense { self.emit.ins().select(value, yes, no) } else { self.emit.ins().select(value, no, yes) }
    }

    /// `[condition, a, b]`
    pub(super) fn choose(&mut self, inst: &Inst) -> clif::Value {
        let (yes, no) = (self.get(inst.args[1]), self.get(inst.args[2]));
        self.select(inst.args[0], yes, no)
    }

    /// Compares an instruction's two arguments.
    pub(super) fn compare(&mut self, comparison: IntCC, inst: &Inst) -> Condition {
        let (a, b) = (inst.args[0], inst.args[1]);
        match (comparison, self.constant(a), self.constant(b)) {
            (IntCC::Equal, _, Some(0)) => !Condition::nonzero(self.get(a)),
            (IntCC::Equal, Some(0), _) => !Condition::nonzero(self.get(b)),
            _ => {
                let [a, b] = self.args(inst);
                Condition::nonzero(self.emit.ins().icmp(comparison, a, b))
            }
        }
    }
}
