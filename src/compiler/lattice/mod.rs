//! What the optimizer knows of a value.
//!
//! ```text
//! unknown ─┬─ null ────────────────────────────────────────────────────┬─ bottom
//!          └─ not-null ─ versioned class ─ exact class ─ range ─ constant ─┘
//! ```
//!
//! A symbol describes a set of values. The abstract interpreter keeps one for each SSA value, so
//! slots that hold the same value share whatever a guard teaches.

pub mod identities;
mod integer;
mod range;

pub use integer::{Bound, Integer};
pub use range::{Interval, Range};

use crate::compiler::trace::{ConstId, Constants};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Unknown,
    /// A class under a watcher. It holds until foreign code runs, which may assign `__class__`.
    Versioned(ConstId),
    /// A class that the object has for life.
    Exact(ConstId),
}

/// What is known of the value if it is not null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Present {
    class: Class,
    constant: Option<ConstId>,
    /// For an unboxed int or boolean.
    range: Range,
}

const ANY_PRESENT: Present = Present { class: Class::Unknown, constant: None, range: Range::ALL };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    may_be_null: bool,
    present: Option<Present>,
}

impl Symbol {
    pub fn new_unknown() -> Symbol {
        Symbol { may_be_null: true, present: Some(ANY_PRESENT) }
    }

    /// No value at all: the path is dead.
    pub fn new_bottom() -> Symbol {
        Symbol { may_be_null: false, present: None }
    }

    pub fn new_null() -> Symbol {
        Symbol { may_be_null: true, present: None }
    }

    pub fn new_not_null() -> Symbol {
        Symbol::of(ANY_PRESENT)
    }

    pub fn new_type(class: ConstId, constants: &Constants) -> Symbol {
        let class = if constants.is_mutable_class(class) { Class::Versioned(class) } else { Class::Exact(class) };
        Symbol::of(Present { class, ..ANY_PRESENT })
    }

    pub fn new_const(id: ConstId, constants: &Constants) -> Symbol {
        let class = constants[id].class.map_or(Class::Unknown, Class::Exact);
        Symbol::of(Present { class, constant: Some(id), range: Range::ALL })
    }

    pub fn new_range(range: Range) -> Symbol {
        if range.is_empty() { Symbol::new_bottom() } else { Symbol::of(Present { range, ..ANY_PRESENT }) }
    }

    fn of(present: Present) -> Symbol {
        Symbol { may_be_null: false, present: Some(present) }
    }

    pub fn set_null(&mut self) {
        *self = self.meet(Symbol::new_null());
    }

    pub fn set_not_null(&mut self) {
        self.may_be_null = false;
    }

    pub fn set_type(&mut self, class: ConstId, constants: &Constants) {
        *self = self.meet(Symbol::new_type(class, constants));
    }

    pub fn set_const(&mut self, id: ConstId, constants: &Constants) {
        *self = self.meet(Symbol::new_const(id, constants));
    }

    /// Drops what foreign code can make untrue.
    pub fn forget_version(&mut self) {
        if let Some(present @ Present { class: Class::Versioned(_), .. }) = &mut self.present {
            present.class = Class::Unknown;
        }
    }

    pub fn without_constant(self) -> Symbol {
        Symbol { present: self.present.map(|present| Present { constant: None, ..present }), ..self }
    }

    pub fn is_bottom(self) -> bool {
        !self.may_be_null && self.present.is_none()
    }

    pub fn is_null(self) -> bool {
        self.may_be_null && self.present.is_none()
    }

    pub fn is_not_null(self) -> bool {
        !self.may_be_null
    }

    /// The class that the value has if it is not null.
    pub fn class(self) -> Option<ConstId> {
        match self.present?.class {
            Class::Unknown => None,
            Class::Versioned(class) | Class::Exact(class) => Some(class),
        }
    }

    pub fn constant(self) -> Option<ConstId> {
        self.present.filter(|_| !self.may_be_null)?.constant
    }

    pub fn range(self) -> Range {
        self.present.map_or(Range::EMPTY, |present| present.range)
    }

    /// Whether the moment at which the value is freed cannot be observed.
    pub fn is_inert(self) -> bool {
        self.present.is_none() || self.class().and_then(ConstId::known).is_some_and(|class| class.is_inert_class())
    }

    pub fn is_within(self, other: Symbol) -> bool {
        self.join(other) == other
    }

    pub fn overlaps(self, other: Symbol) -> bool {
        !self.meet(other).is_bottom()
    }

    /// What holds if both do.
    pub fn meet(self, other: Symbol) -> Symbol {
        let both = |(a, b): (Present, Present)| {
            let class = match (a.class, b.class) {
                (class, Class::Unknown) | (Class::Unknown, class) => class,
                (one, other) if one == other => one,
                _ => return None,
            };
            let constant = match (a.constant, b.constant) {
                (Some(one), Some(other)) if one != other => return None,
                (one, other) => one.or(other),
            };
            let range = a.range.meet(b.range);
            (!range.is_empty()).then_some(Present { class, constant, range })
        };
        Symbol {
            may_be_null: self.may_be_null && other.may_be_null,
            present: self.present.zip(other.present).and_then(both),
        }
    }

    /// What holds if either does.
    pub fn join(self, other: Symbol) -> Symbol {
        self.combine(other, Range::join)
    }

    /// A join that can only be repeated a few times before it stops changing.
    pub fn widen(self, other: Symbol) -> Symbol {
        self.combine(other, Range::widen)
    }

    fn combine(self, other: Symbol, ranges: fn(Range, Range) -> Range) -> Symbol {
        let present = match (self.present, other.present) {
            (Some(a), Some(b)) => Some(Present {
                class: if a.class == b.class { a.class } else { Class::Unknown },
                constant: a.constant.filter(|_| a.constant == b.constant),
                range: ranges(a.range, b.range),
            }),
            (one, other) => one.or(other),
        };
        Symbol { may_be_null: self.may_be_null || other.may_be_null, present }
    }
}
