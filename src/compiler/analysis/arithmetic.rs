//! Ops on unboxed values: folding, ranges, and cheaper equivalents.

use smallvec::SmallVec;

use super::Rule;
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Value};
use crate::compiler::lattice::identities::{self, Values, is_commutative, unchecked};
use crate::compiler::lattice::{Interval, Range, Symbol};
use crate::compiler::settings::Switch;
use crate::uops::rounding::{EXACT, exact_reciprocal, is_same_in_every_mode};
use crate::uops::{Flow, Op, Ty, ops};

impl Walker<'_> {
    pub fn apply(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        let mut args: SmallVec<[Value; 3]> = args.iter().map(|&arg| self.canonical(arg)).collect();
        if is_commutative(op) && self.region.bits(args[0]).is_some() {
            args.swap(0, 1);
        }
        let ty = op.info().result;
        if self.is_on(Switch::Fold) {
            let bits: Option<SmallVec<[u64; 3]>> = args.iter().map(|&arg| self.region.bits(arg)).collect();
            if let Some(bits) = bits.filter(|bits| is_same_in_every_mode(op, bits)) {
                self.count(Rule::FoldConstant);
                self.note_reason(|_| "its operands are constants".to_owned());
                let result = ops::evaluate(op, &bits);
                if op.info().exits {
                    let succeeds = self.bool_value(result.is_some());
                    self.require(succeeds)?;
                }
                return Ok(self.fixed(ty, Def::Bits(result.expect("the op did not exit"))));
            }
            if let Some(simpler) = self.simplify(op, &args) {
                self.count(Rule::FoldIdentity);
                return Ok(simpler);
            }
        }

        let (range, may_exit) = self.range_of(op, &args);
        if op.info().exits {
            let succeeds = if may_exit { self.condition(Kind::Succeeds(op), &args) } else { self.bool_value(true) };
            if !may_exit {
                self.count(Rule::DropOverflowCheck);
                self.note_reason(|walker| walker.describe_operands(&args));
            }
            self.require(succeeds)?;
        }
        if let Some(only) = range.single().filter(|_| ty != Ty::Float) {
            self.count(Rule::DecideByRange);
            self.note_reason(|walker| walker.describe_operands(&args));
            return Ok(self.fixed(ty, Def::Bits(only as u64)));
        }
        if matches!(op, Op::IntFloorDivide | Op::IntRemainder) && !may_exit && self.range(args[1]).low() > 0 {
            self.count(Rule::ReduceDivision);
            let result = identities::divide_by_positive(self, op, args[0], args[1]);
            self.refine(result, Symbol::new_range(range));
            return Ok(result);
        }
        let op = unchecked(op).filter(|_| !may_exit).unwrap_or(op);
        let symbol = if range.is_empty() { Symbol::new_not_null() } else { Symbol::new_range(range) };
        let result = self.pure(Kind::Op(op), &args, ty, symbol);
        self.refine(result, symbol);
        Ok(result)
    }

    /// Applies an op that cannot exit.
    pub fn calculate(&mut self, op: Op, args: &[Value]) -> Value {
        self.apply(op, args).expect("the op cannot exit")
    }

    pub fn calculate_with(&mut self, op: Op, value: Value, constant: i64) -> Value {
        let constant = self.int_value(constant);
        self.calculate(op, &[value, constant])
    }

    fn range_of(&self, op: Op, args: &[Value]) -> (Range, bool) {
        if !self.is_on(Switch::Ranges) {
            return (if op.info().result == Ty::Bool { Range::BOOL } else { Range::ALL }, op.info().exits);
        }
        let ranges: SmallVec<[Range; 3]> = args.iter().map(|&arg| self.range(arg)).collect();
        Range::of_op(op, &ranges)
    }

    fn describe_operands(&self, args: &[Value]) -> String {
        let ranges: Vec<String> = args.iter().map(|&arg| self.describe(arg)).collect();
        format!("its operands are {}", ranges.join(" and "))
    }

    fn simplify(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        use Op::*;
        let constant = args.get(1).and_then(|&b| self.region.bits(b)).map(|bits| bits as i64);
        let (a, inner) = (args[0], self.definition(args[0]).map(|definition| (definition.kind, definition.args[0])));
        Some(match (op, constant, inner) {
            (FloatSelect, ..) => identities::simplify(self, Select, args)?,
            (FloatBits, _, Some((Kind::Op(FloatFromBits), same)))
            | (FloatFromBits, _, Some((Kind::Op(FloatBits), same))) => self.canonical(same),
            (FloatDivide, Some(bits), _) => {
                let reciprocal = self.fixed(Ty::Float, Def::Bits(exact_reciprocal(bits)?.to_bits()));
                self.calculate(FloatMultiply, &[a, reciprocal])
            }
            (IntToNearestFloat, ..) if self.is_between(a, -EXACT, EXACT) => self.calculate(IntToFloat, &[a]),
            (FloatEqual, Some(0), Some((Kind::Op(IntToFloat | IntToNearestFloat), int))) => {
                self.calculate_with(Equal, int, 0)
            }
            _ => identities::simplify(self, op, args)?,
        })
    }

    pub fn is_between(&self, value: Value, low: i64, high: i64) -> bool {
        self.is_on(Switch::Ranges) && self.range(value).is_within(Range::new(low, high))
    }
}

impl Values for Walker<'_> {
    type Value = Value;
    type Integer = i128;

    fn constant(&mut self, value: Value) -> Option<i128> {
        self.region.bits(value).map(|bits| (bits as i64).into())
    }

    fn interval(&mut self, value: Value) -> Interval<i128> {
        if self.is_on(Switch::Ranges) { self.range(value) } else { Range::ALL }.convert()
    }

    fn operands(&mut self, value: Value, op: Op) -> Option<[Value; 2]> {
        let [a, b, ..] = self.definition(value).filter(|definition| definition.kind == Kind::Op(op))?.args;
        Some([self.canonical(a), b])
    }

    fn int(&mut self, value: i64) -> Value {
        self.int_value(value)
    }

    fn bool(&mut self, value: bool) -> Value {
        self.bool_value(value)
    }

    fn compute(&mut self, op: Op, args: &[Value]) -> Value {
        self.calculate(op, args)
    }
}
