//! What is known on one path: refined symbols, computed expressions and the contents of memory.

use rustc_hash::{FxHashMap, FxHashSet};

use super::untracked::Contents;
use crate::compiler::ir::{Kind, Value};
use crate::compiler::lattice::Symbol;
use crate::compiler::trace::ConstId;
use crate::uops::Field;

/// Facts are copied at every branch, so the oldest go when there are more than this.
const MOST_FACTS: usize = 192;
const MOST_LOCATIONS: usize = 96;

/// An instruction whose result depends on its arguments alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expression {
    pub kind: Kind,
    pub args: [Value; Expression::MOST_ARGS],
}

impl Expression {
    pub const MOST_ARGS: usize = 5;

    pub fn new(kind: Kind, args: &[Value]) -> Expression {
        let mut padded = [Value(0); Expression::MOST_ARGS];
        padded[..args.len()].copy_from_slice(args);
        Expression { kind, args: padded }
    }

    fn age(&self, result: Value) -> Value {
        self.args.into_iter().fold(result, Value::max)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub field: Field,
    pub owner: Value,
    pub index: Value,
}

/// A set of locations, as far as aliasing can tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Area {
    pub field: Field,
    pub index: Option<i64>,
    pub class: Option<ConstId>,
}

impl Area {
    pub fn whole(field: Field) -> Area {
        Area { field, index: None, class: None }
    }

    pub fn overlaps(self, other: Area) -> bool {
        fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.zip(b).is_some_and(|(a, b)| a != b)
        }
        if self.field != other.field {
            let is_view_of = |view: Field, buffer: Field| view.info().volatile && buffer.info().exported;
            return is_view_of(self.field, other.field) || is_view_of(other.field, self.field);
        }
        !differ(self.index, other.index) && !differ(self.class, other.class)
    }
}

/// Something that makes facts untrue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Write(Area),
    /// A helper changed an object, so what pure helpers found in objects may be out of date.
    Helper,
    /// The region has called itself, which can change the contents of objects but not classes or functions.
    Recursion,
    Foreign,
}

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// What this path knows beyond the symbol that a value was defined with.
    symbols: FxHashMap<Value, Symbol>,
    expressions: FxHashMap<Expression, Value>,
    memory: Vec<(Location, Area, Value)>,
    pub untracked: Contents,
    /// The number of frames that is known to be within the recursion limit.
    pub checked_depth: usize,
    pub has_stack_room: bool,
    /// The eval breaker has been looked at since the region was entered.
    pub has_polled: bool,
}

impl Facts {
    pub fn symbol(&self, value: Value) -> Option<Symbol> {
        self.symbols.get(&value).copied()
    }

    pub fn set_symbol(&mut self, value: Value, symbol: Symbol) {
        self.symbols.insert(value, symbol);
    }

    pub fn result_of(&self, expression: &Expression) -> Option<Value> {
        self.expressions.get(expression).copied()
    }

    pub fn set_result(&mut self, expression: Expression, result: Value) {
        self.expressions.insert(expression, result);
    }

    pub fn content_of(&self, location: Location) -> Option<Value> {
        self.memory.iter().rev().find(|entry| entry.0 == location).map(|entry| entry.2)
    }

    /// The objects that are known to have a reference to the value.
    pub fn holders_of(&self, value: Value) -> impl Iterator<Item = Value> {
        self.memory.iter().filter(move |entry| entry.2 == value).map(|entry| entry.0.owner)
    }

    /// The location must have no content yet.
    pub fn set_content(&mut self, location: Location, area: Area, content: Value) {
        if self.memory.len() == MOST_LOCATIONS {
            self.memory.drain(..MOST_LOCATIONS / 4);
        }
        self.memory.push((location, area, content));
    }

    /// Forgets the contents of an area, except at the locations that `is_apart` vouches for.
    pub fn overwrite(&mut self, area: Area, is_apart: impl Fn(Location) -> bool) {
        self.memory.retain(|&(location, known, _)| !known.overlaps(area) || is_apart(location));
    }

    pub fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Write(area) => self.overwrite(area, |_| false),
            Effect::Helper => self.expressions.retain(|expression, _| !matches!(expression.kind, Kind::Call(_))),
            Effect::Recursion => {
                self.expressions
                    .retain(|it, _| matches!(it.kind, Kind::Unbox(_) | Kind::LoadSlot(_) | Kind::Constant(_)));
                self.memory.retain(|(location, ..)| location.field == Field::FunctionVersion);
            }
            Effect::Foreign => {
                // Even what cannot change is cheaper to compute again than to keep across a call.
                self.expressions.retain(|it, _| matches!(it.kind, Kind::Unbox(_) | Kind::LoadSlot(_) | Kind::Choose));
                self.memory.clear();
                self.symbols.values_mut().for_each(Symbol::forget_version);
                self.untracked.forget_loaded();
                self.checked_depth = 0;
            }
        }
    }

    /// Keeps what `other` knows too.
    pub fn intersect(&mut self, other: &Facts) {
        self.symbols.retain(|value, symbol| other.symbols.get(value).map(|&too| *symbol = symbol.join(too)).is_some());
        self.expressions.retain(|expression, result| other.result_of(expression) == Some(*result));
        self.memory.retain_mut(|(location, area, content)| {
            let twin = other.memory.iter().find(|entry| (entry.0, entry.2) == (*location, *content));
            twin.map(|twin| *area = if twin.1 == *area { *area } else { Area::whole(area.field) }).is_some()
        });
        self.untracked.intersect(&other.untracked);
        self.checked_depth = self.checked_depth.min(other.checked_depth);
        self.has_stack_room &= other.has_stack_room;
        self.has_polled &= other.has_polled;
    }

    /// Forgets all but what these values are, and gives back the memory.
    pub fn keep_only(&mut self, values: &FxHashSet<Value>) {
        self.symbols.retain(|value, _| values.contains(value));
        self.expressions.retain(|it, _| matches!(it.kind, Kind::Unbox(_)) && values.contains(&it.args[0]));
        self.symbols.shrink_to_fit();
        self.expressions.shrink_to_fit();
        self.memory = Vec::new();
    }

    pub fn count(&self) -> usize {
        self.symbols.len() + self.expressions.len() + self.memory.len()
    }

    /// Bounds the number of facts, sparing those about the first values that are `in_use`.
    pub fn trim(&mut self, in_use: impl Iterator<Item = Value>) {
        fn cutoff(mut ages: Vec<Value>) -> Value {
            let surplus = ages.len() - MOST_FACTS;
            *ages.select_nth_unstable(surplus).1
        }
        if self.expressions.len() > 2 * MOST_FACTS {
            let oldest = cutoff(self.expressions.iter().map(|(expression, &result)| expression.age(result)).collect());
            self.expressions.retain(|expression, result| expression.age(*result) >= oldest);
        }
        if self.symbols.len() > 2 * MOST_FACTS {
            let oldest = cutoff(self.symbols.keys().copied().collect());
            let spared = in_use.filter_map(|value| Some((value, self.symbol(value)?)));
            let spared: Vec<_> = spared.take(MOST_FACTS * 3 / 4).collect();
            self.symbols.retain(|&value, _| value >= oldest);
            self.symbols.extend(spared);
        }
    }
}
