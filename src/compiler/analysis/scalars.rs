//! The numbers of libraries, which are unboxed like ints and floats but keep their own classes.
//!
//! A scalar's box is a float's with another class in it. So the later stages need not know of scalars: one is boxed as a
//! float and then relabelled, and it is read as a float even if its bits are an integer's.

use super::Rule;
use super::facts::{Expression, Location};
use super::state::{NumberClass, Pending, Unboxed};
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Number, Value};
use crate::compiler::lattice::Symbol;
use crate::uops::{Field, Flow, Helper, Op, Stop, Ty};

impl Walker<'_> {
    pub fn scalar_class(&mut self, marker: Value, ty: Ty) -> Flow<NumberClass> {
        let marker = self.symbol(marker).constant().filter(|&marker| self.constants[marker].immortal);
        let class = marker.and_then(|marker| self.constants[marker].class).filter(|class| class.known().is_none());
        let (marker, class) =
            marker.zip(class).ok_or(Stop::Malformed("a scalar needs an immortal marker of its class"))?;
        if !self.scalar_classes.contains(&class) {
            self.scalar_classes.push(class);
        }
        Ok(NumberClass::Scalar { class, marker, ty })
    }

    /// The raw value of a real scalar.
    pub fn content_of_scalar(&mut self, number: NumberClass, object: Value) -> Value {
        let content = self.pure(Kind::Unbox(Number::Float), &[object], Ty::Float, Symbol::new_not_null());
        if number.ty() == Ty::Int { self.calculate(Op::FloatBits, &[content]) } else { content }
    }

    /// The kind of box that a number goes in, and what it holds there.
    pub fn box_content(&mut self, Unboxed { number, raw, .. }: Unboxed) -> (Number, Value) {
        match number {
            NumberClass::Builtin(number) => (number, raw),
            NumberClass::Scalar { ty: Ty::Int, .. } => (Number::Float, self.calculate(Op::FloatFromBits, &[raw])),
            NumberClass::Scalar { .. } => (Number::Float, raw),
        }
    }

    /// Gives a box that has just been filled the number's class, if it may not have that.
    pub fn label_box(&mut self, number: NumberClass, boxed: Value) {
        if let NumberClass::Scalar { class, .. } = number {
            let (zero, class) = (self.int_value(0), self.int_value(self.constants[class].address as i64));
            self.emit(Kind::Store(Field::BoxClass), &[boxed, boxed, zero, class], None);
        }
    }

    pub fn make_scalar_box(&mut self, unboxed: Unboxed) -> Value {
        let (number, class) = (unboxed.number, self.of_class(unboxed.number.class()));
        let marker = self.constant(number.marker());
        if let Some(object) = unboxed.object.filter(|_| unboxed.unchecked) {
            let symbol = self.symbol(object).without_constant();
            // What has another class cannot be the marker.
            if symbol.class().is_some_and(|class| class != number.class()) {
                return object;
            }
            return self.compute(Kind::Call(scalar_maker(number)), &[marker, object, unboxed.raw], Ty::Object, symbol);
        }
        let (kind, content) = self.box_content(unboxed);
        let boxed = match unboxed.object {
            Some(object) => self.compute(Kind::Box(kind), &[content, object, marker], Ty::Object, class),
            None => self.compute(Kind::Box(kind), &[content], Ty::Object, class),
        };
        self.label_box(number, boxed);
        self.remember(Expression::new(Kind::Unbox(kind), &[boxed]), content);
        boxed
    }

    /// One of two new scalars that nothing else refers to, so that nobody can ask which of them it is.
    pub fn pick_scalar(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        let temporary = |value: Value| match self.pending(value) {
            Some(&Pending::Number(unboxed)) if unboxed.number.builtin().is_none() && unboxed.object.is_none() => {
                (!self.state.holds(value)).then_some(unboxed)
            }
            _ => None,
        };
        let (a, b) = temporary(a).zip(temporary(b)).filter(|(a, b)| a.number == b.number)?;
        let select = if a.number.ty() == Ty::Int { Op::Select } else { Op::FloatSelect };
        let raw = self.calculate(select, &[condition, a.raw, b.raw]);
        Some(self.box_number(a.number, raw))
    }

    /// Whether these are like `True` and `False`, but a library's.
    pub fn are_two_singletons(&self, a: Value, b: Value) -> bool {
        let is_singleton = |value: Value| matches!(self.region[value].def, Def::Immortal(id) if id.known().is_none());
        a != b && is_singleton(a) && is_singleton(b)
    }

    /// The condition that chose between two singletons, and those.
    pub fn choice_of_singletons(&self, value: Value) -> Option<[Value; 3]> {
        let [condition, a, b, ..] = self.definition(value).filter(|it| it.kind == Kind::Choose)?.args;
        self.are_two_singletons(a, b).then_some([condition, a, b])
    }

    /// The flags stay clear until foreign code runs, or a helper that says that it raises them.
    pub fn reset_flags(&mut self) -> Flow<()> {
        let zero = self.int_value(0);
        let (field, owner, index) = (Field::FloatStatus, zero, zero);
        if self.state.facts.content_of(Location { field, owner, index }).is_some() {
            self.count(Rule::ForwardLoad);
            return Ok(());
        }
        let is_default_mode = self.test(Kind::ResetFloatStatus, &[]);
        self.require(is_default_mode)?;
        self.learn_content(field, owner, index, zero);
        Ok(())
    }
}

/// The helper that takes a marker, an object or the marker again, and a raw value.
pub fn scalar_maker(number: NumberClass) -> Helper {
    if number.ty() == Ty::Int { Helper::WordScalarOrHeld } else { Helper::DoubleScalarOrHeld }
}
