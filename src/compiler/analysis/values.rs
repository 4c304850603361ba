//! Making values, and asking what is known of them.

use super::Rule;
use super::budget::RECORD;
use super::facts::Expression;
use super::state::Pending;
use super::walker::Walker;
use crate::compiler::ir::{Def, ExitId, Inst, Kind, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::compiler::settings::Switch;
use crate::compiler::trace::{ConstId, Content};
use crate::uops::{Known, Op, Ty};

impl Walker<'_> {
    fn register(&mut self, value: Value, symbol: Symbol) -> Value {
        if value.index() == self.symbols.len() {
            // What foreign code can undo is kept with the path, which forgets it then.
            let mut lasting = symbol;
            lasting.forget_version();
            self.symbols.push(lasting);
            self.definitions.push(None);
            self.areas.push(None);
            if lasting != symbol {
                self.state.facts.set_symbol(value, symbol);
            }
        }
        value
    }

    pub fn new_value(&mut self, ty: Ty, def: Def, symbol: Symbol) -> Value {
        let value = self.region.add_value(ty, def, ty == Ty::Object && !symbol.is_not_null());
        self.register(value, symbol)
    }

    pub fn fixed(&mut self, ty: Ty, def: Def) -> Value {
        let value = self.region.fixed(ty, def);
        if value.index() < self.symbols.len() {
            return value;
        }
        let symbol = match def {
            Def::Bits(bits) if ty != Ty::Float => Symbol::new_range(Range::exactly(bits as i64)),
            Def::Null => Symbol::new_null(),
            Def::Immortal(id) => Symbol::new_const(id, self.constants),
            _ => Symbol::new_not_null(),
        };
        self.register(value, symbol)
    }

    pub fn int_value(&mut self, value: i64) -> Value {
        self.fixed(Ty::Int, Def::Bits(value as u64))
    }

    pub fn bool_value(&mut self, value: bool) -> Value {
        self.fixed(Ty::Bool, Def::Bits(value.into()))
    }

    pub fn null_value(&mut self) -> Value {
        self.fixed(Ty::Object, Def::Null)
    }

    pub fn constant(&mut self, id: impl Into<ConstId>) -> Value {
        let id = id.into();
        if self.constants[id].immortal {
            return self.fixed(Ty::Object, Def::Immortal(id));
        }
        self.pure(Kind::Constant(id), &[], Ty::Object, Symbol::new_const(id, self.constants))
    }

    pub fn of_class(&self, class: impl Into<ConstId>) -> Symbol {
        Symbol::new_type(class.into(), self.constants)
    }

    /// Appends an instruction to the current block.
    pub fn emit(&mut self, kind: Kind, args: &[Value], exit: Option<ExitId>) -> &mut Inst {
        self.budget.grow(RECORD + args.len() + exit.map_or(0, |exit| self.exit_size(exit)));
        let insts = &mut self.region[self.block].insts;
        insts.push(Inst { exit, ..Inst::new(kind, args, self.origin) });
        insts.last_mut().expect("just pushed")
    }

    pub fn compute(&mut self, kind: Kind, args: &[Value], ty: Ty, symbol: Symbol) -> Value {
        let result = self.new_value(ty, Def::Computed, symbol);
        self.emit(kind, args, None).result = Some(result);
        result
    }

    /// Computes a condition whose outcome can change.
    pub fn test(&mut self, kind: Kind, args: &[Value]) -> Value {
        self.compute(kind, args, Ty::Bool, Symbol::new_range(Range::BOOL))
    }

    /// Computes something unless this path already has.
    pub fn pure(&mut self, kind: Kind, args: &[Value], ty: Ty, symbol: Symbol) -> Value {
        let expression = Expression::new(kind, args);
        if let Some(result) = self.state.facts.result_of(&expression) {
            self.count(Rule::ReuseValue);
            self.note_reason(|_| "the same check came earlier".to_owned());
            return self.canonical(result);
        }
        let result = self.compute(kind, args, ty, symbol);
        self.definitions[result.index()] = Some(expression);
        self.remember(expression, result);
        result
    }

    pub fn condition(&mut self, kind: Kind, args: &[Value]) -> Value {
        self.pure(kind, args, Ty::Bool, Symbol::new_range(Range::BOOL))
    }

    pub fn remember(&mut self, expression: Expression, result: Value) {
        if self.is_on(Switch::Forward) {
            self.state.facts.set_result(expression, result);
        }
    }

    pub fn definition(&self, value: Value) -> Option<Expression> {
        self.definitions[value.index()]
    }

    pub fn pending(&self, value: Value) -> Option<&Pending> {
        if self.region[value].def == Def::Virtual { self.state.pending.get(&value) } else { None }
    }

    /// The real object, if a virtual one has been made since a uop got hold of it.
    pub fn resolve(&self, value: Value) -> Value {
        match self.pending(value) {
            Some(&Pending::Made(real)) => real,
            _ => value,
        }
    }

    /// As [`Walker::resolve`], but a value that this path has pinned down becomes that constant.
    pub fn canonical(&mut self, value: Value) -> Value {
        let value = self.resolve(value);
        let info = self.region[value];
        if info.def != Def::Computed || !self.is_on(Switch::Fold) {
            return value;
        }
        let symbol = self.symbol(value);
        match (info.ty, symbol.constant(), symbol.range().single()) {
            (Ty::Object, ..) if symbol.is_null() => self.null_value(),
            (Ty::Object, Some(id), _) if self.constants[id].immortal => self.constant(id),
            (Ty::Int | Ty::Bool, _, Some(only)) => self.fixed(info.ty, Def::Bits(only as u64)),
            _ => value,
        }
    }

    pub fn symbol(&self, value: Value) -> Symbol {
        match self.pending(value) {
            None => self.state.facts.symbol(value).unwrap_or(self.symbols[value.index()]),
            Some(&Pending::Made(real)) => self.symbol(real),
            Some(Pending::Object(object)) => self.of_class(object.class),
            Some(Pending::Number(unboxed)) => match unboxed.object {
                // The marker has the class of the number that it stands for.
                Some(object) if unboxed.unchecked => self.symbol(object).without_constant(),
                _ => self.of_class(unboxed.number.class()),
            },
        }
    }

    pub fn range(&self, value: Value) -> Range {
        self.symbol(value).range()
    }

    pub fn known_int(&self, value: Value) -> Option<i64> {
        self.range(value).single()
    }

    /// Learns something about a real value on this path.
    pub fn refine(&mut self, value: Value, learned: Symbol) {
        let known = self.symbol(value);
        let both = known.meet(learned);
        if both != known && !both.is_bottom() && self.region[value].def != Def::Virtual {
            self.state.facts.set_symbol(value, both);
        }
    }

    /// A value is *inert* if the moment at which a reference to it goes cannot be observed.
    pub fn is_inert(&self, value: Value) -> bool {
        let symbol = self.symbol(value);
        self.region[value].ty != Ty::Object
            || symbol.is_inert()
            || symbol.class().is_some_and(|class| self.scalar_classes.contains(&class))
            || self.is_uncounted(value)
    }

    pub fn is_uncounted(&self, value: Value) -> bool {
        let symbol = self.symbol(value);
        symbol.is_null()
            || symbol.constant().is_some_and(|id| self.constants[id].immortal)
            || symbol.class() == Some(Known::Bool.into())
            || self.definition(value).is_some_and(|definition| definition.kind == Kind::Immortal)
            || self.choice_of_singletons(value).is_some()
    }

    /// Learns what follows from the outcome of a condition.
    pub fn assume(&mut self, condition: Value, outcome: bool) {
        self.refine(condition, Symbol::new_range(Range::exactly(outcome.into())));
        let Some(definition) = self.definition(condition) else { return };
        let known = self.bool_value(outcome);
        self.remember(definition, known);
        let [a, b, ..] = definition.args;
        match (definition.kind, outcome) {
            (Kind::Op(Op::Not), _) => self.assume(a, !outcome),
            (Kind::Op(Op::Both), true) | (Kind::Op(Op::Either), false) => {
                self.assume(a, outcome);
                self.assume(b, outcome);
            }
            (Kind::Op(op @ (Op::Less | Op::LessEqual | Op::Equal | Op::Below)), _) if self.is_on(Switch::Ranges) => {
                let (first, second) = Range::assuming(op, outcome, self.range(a), self.range(b));
                self.refine(a, Symbol::new_range(first));
                self.refine(b, Symbol::new_range(second));
            }
            (Kind::Same, true) => {
                self.refine(a, self.symbol(b));
                self.refine(b, self.symbol(a));
            }
            (Kind::Same, false) if self.symbol(b).is_null() => self.refine(a, Symbol::new_not_null()),
            (Kind::HasClass(class), true) => self.refine(a, self.of_class(class)),
            _ => {}
        }
    }

    /// Notes why a condition was decided, if anyone will ask.
    pub fn note_reason(&mut self, fact: impl FnOnce(&Self) -> String) {
        if self.settings.explain {
            self.deciding_fact = Some(fact(self));
        }
    }

    /// What is known of a value, for people to read.
    pub fn describe(&self, value: Value) -> String {
        let name = |id: ConstId| match &self.constants[id].content {
            Content::Int(int) => int.to_string(),
            Content::Float(float) => format!("{float:?}"),
            Content::Text(text) => format!("{text:?}"),
            Content::Class { name, .. } | Content::Other(name) => name.clone(),
            Content::Code(code) => format!("code of {}", code.name),
        };
        let symbol = self.symbol(value);
        match (self.pending(value), self.region[value].ty) {
            (Some(&Pending::Made(real)), _) => self.describe(real),
            (Some(Pending::Number(unboxed)), _) if !unboxed.unchecked => {
                format!("unboxed {} ({})", name(unboxed.number.class()), self.describe(unboxed.raw))
            }
            (Some(Pending::Object(object)), _) => format!("virtual {}", name(object.class)),
            (_, Ty::Float) => {
                self.region.bits(value).map_or("any value".to_owned(), |bits| f64::from_bits(bits).to_string())
            }
            (_, Ty::Int | Ty::Bool) => symbol.range().to_string(),
            _ => match (symbol.constant(), symbol.class(), symbol.is_not_null()) {
                _ if symbol.is_null() => "null".to_owned(),
                (Some(id), ..) => format!("constant {}", name(id)),
                (_, Some(class), true) => name(class),
                (_, Some(class), false) => format!("{} or null", name(class)),
                (.., true) => "not null".to_owned(),
                _ => "unknown".to_owned(),
            },
        }
    }
}
