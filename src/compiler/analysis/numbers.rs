//! Boxing and unboxing.

use super::Rule;
use super::facts::Expression;
use super::state::{NumberClass, Pending, Unboxed};
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Number, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::compiler::settings::Switch;
use crate::compiler::trace::Content;
use crate::layout::Key;
use crate::uops::{Flow, Helper, Known, Op, Ty};

impl Walker<'_> {
    pub fn new_pending(&mut self, pending: Pending) -> Value {
        let value = self.new_value(Ty::Object, Def::Virtual, Symbol::new_not_null());
        self.state.pending.insert(value, pending);
        value
    }

    pub fn box_number(&mut self, number: NumberClass, raw: Value) -> Value {
        let unboxed = Unboxed { number, raw: self.canonical(raw), object: None, unchecked: false };
        if self.is_on(Switch::Unbox) { self.new_pending(Pending::Number(unboxed)) } else { self.make_box(unboxed) }
    }

    pub fn box_condition(&mut self, condition: Value) -> Value {
        let condition = self.canonical(condition);
        match self.region.bits(condition) {
            Some(0) => self.constant(Known::FalseObject),
            Some(_) => self.constant(Known::TrueObject),
            None => self.pure(Kind::BoxBool, &[condition], Ty::Object, self.of_class(Known::Bool)),
        }
    }

    /// Whether the number's box is one of CPython's own, so that making it twice does no harm.
    pub fn is_small_int(&self, unboxed: Unboxed) -> bool {
        let small = self.trace.layout().small_ints();
        unboxed.number == NumberClass::INT
            && !unboxed.unchecked
            && self.range(unboxed.raw).is_within(Range::new(small.start, small.end - 1))
    }

    pub fn make_box(&mut self, unboxed: Unboxed) -> Value {
        let Unboxed { number, raw, object, unchecked } = unboxed;
        let Some(number) = number.builtin() else { return self.make_scalar_box(unboxed) };
        let class = self.of_class(number.class());
        let boxed = match object {
            Some(object) => {
                let symbol = if unchecked { self.symbol(object).without_constant() } else { class };
                self.compute(Kind::Box(number), &[raw, object], Ty::Object, symbol)
            }
            None if self.is_small_int(unboxed) => {
                let layout = self.trace.layout();
                let size = layout.get(Key::sizeof_PyLongObject);
                let zero =
                    self.constants[Known::FirstSmallInt.into()].address as i64 - layout.small_ints().start * size;
                let offset = self.calculate_with(Op::Multiply, raw, size);
                let address = self.calculate_with(Op::Add, offset, zero);
                self.pure(Kind::Immortal, &[address], Ty::Object, class)
            }
            None => self.compute(Kind::Box(number), &[raw], Ty::Object, class),
        };
        if !unchecked {
            self.remember(Expression::new(Kind::Unbox(number), &[boxed]), raw);
        }
        boxed
    }

    /// The value of a real number, if it can be had without a guard.
    pub fn known_raw(&mut self, number: NumberClass, object: Value) -> Option<Value> {
        let symbol = self.symbol(object);
        if symbol.class() != Some(number.class()) || !symbol.is_not_null() {
            return None;
        }
        let Some(number) = number.builtin() else { return Some(self.content_of_scalar(number, object)) };
        match symbol.constant().map(|id| &self.constants[id].content) {
            Some(&Content::Int(int)) => Some(self.int_value(int)),
            Some(&Content::Float(float)) => Some(self.fixed(Ty::Float, Def::Bits(float.to_bits()))),
            _ if number == Number::Float => {
                Some(self.pure(Kind::Unbox(number), &[object], Ty::Float, Symbol::new_not_null()))
            }
            _ => self.state.facts.result_of(&Expression::new(Kind::Unbox(number), &[object])),
        }
    }

    pub fn unbox(&mut self, number: NumberClass, value: Value, wide: bool) -> Flow<Value> {
        let value = self.resolve(value);
        let unboxed = match self.pending(value) {
            Some(&Pending::Number(unboxed)) if unboxed.number == number => unboxed,
            Some(Pending::Object(object)) if object.helper == Helper::NewUnsigned && number == NumberClass::INT => {
                let bits = object.args[0];
                let fits = self.is_not_negative(bits);
                return self.require(fits).map(|()| bits);
            }
            _ => {
                let object = self.materialize(value);
                return self.unbox_real(number, object, wide);
            }
        };
        let Some(object) = unboxed.object.filter(|_| unboxed.unchecked) else { return Ok(unboxed.raw) };
        // The marker unboxes as zero, so both cases can take the same path.
        let inside = self.unbox_real(number, object, wide)?;
        let marker = self.constant(number.marker());
        let is_marker = self.identical(object, marker);
        let raw = self.pick(is_marker, unboxed.raw, inside);
        self.state.pending.insert(value, Pending::Number(Unboxed { raw, unchecked: false, ..unboxed }));
        Ok(raw)
    }

    fn is_not_negative(&mut self, raw: Value) -> Value {
        let zero = self.int_value(0);
        self.calculate(Op::LessEqual, &[zero, raw])
    }

    /// What one of the two helpers that read an int as 64 bits would return, if that needs no call.
    pub fn unbuilt_int_answer(&mut self, helper: Helper, args: &[Value]) -> Option<Value> {
        let (Helper::LongLowBits | Helper::LongIsUnsigned, &[value]) = (helper, args) else { return None };
        let value = self.canonical(value);
        let (bits, is_unsigned) = match self.pending(value) {
            Some(Pending::Object(object)) if object.helper == Helper::NewUnsigned => (object.args[0], true),
            Some(&Pending::Number(Unboxed { number: NumberClass::INT, raw, unchecked: false, .. })) => (raw, false),
            Some(_) => return None,
            None => (self.known_raw(NumberClass::INT, value)?, false),
        };
        Some(match helper {
            Helper::LongLowBits => bits,
            _ if is_unsigned => self.int_value(1),
            _ => {
                let fits = self.is_not_negative(bits);
                self.calculate(Op::BoolToInt, &[fits])
            }
        })
    }

    fn unbox_real(&mut self, number: NumberClass, object: Value, wide: bool) -> Flow<Value> {
        if let Some(raw) = self.known_raw(number, object) {
            return Ok(raw);
        }
        let Some(number) = number.builtin() else { return Ok(self.content_of_scalar(number, object)) };
        let raw = if number == Number::Float {
            self.compute(Kind::Unbox(number), &[object], Ty::Float, Symbol::new_not_null())
        } else if wide {
            let raw = self.pure(Kind::UnboxWide, &[object], Ty::Int, Symbol::new_not_null());
            let too_large = self.calculate_with(Op::Equal, raw, i64::MIN);
            let fits = self.calculate(Op::Not, &[too_large]);
            self.require(fits)?;
            raw
        } else {
            let compact = self.condition(Kind::IsCompact, &[object]);
            self.require(compact)?;
            let largest = (1 << self.trace.layout().get(Key::PyLong_SHIFT)) - 1;
            self.compute(Kind::Unbox(number), &[object], Ty::Int, Symbol::new_range(Range::new(-largest, largest)))
        };
        self.remember(Expression::new(Kind::Unbox(number), &[object]), raw);
        Ok(raw)
    }

    /// `a` if the condition holds, and otherwise `b`.
    pub fn pick(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let condition = self.canonical(condition);
        if let Some(bits) = self.region.bits(condition) {
            self.count(Rule::FoldConstant);
            return if bits != 0 { a } else { b };
        }
        if let Some(scalar) = self.pick_scalar(condition, a, b) {
            return scalar;
        }
        let (a, b) = (self.materialize(a), self.materialize(b));
        let (args, symbol) = ([condition, a, b], self.symbol(a).join(self.symbol(b)));
        if self.are_two_singletons(a, b) {
            return self.pure(Kind::Choose, &args, Ty::Object, symbol);
        }
        self.compute(Kind::Choose, &args, self.region[a].ty, symbol)
    }
}
