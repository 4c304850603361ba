//! What keeps a borrowed value alive.

use crate::compiler::ir::{Number, SlotIndex, Value};
use crate::uops::Field;

/// A set of object fields. Two fields may share a bit, which only costs a needless count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u128);

impl Fields {
    /// Stands for all that only foreign code can change.
    pub const FOREIGN: Fields = Fields(1);
    /// Stands for the references that the frames hold during the next instruction, and no longer.
    pub const FRAMES: Fields = Fields(2);
    /// All the others.
    pub const CONTENTS: Fields = Fields(!3);

    /// The field at this index, if that is a constant.
    pub fn of(field: Field, index: Option<u64>) -> Fields {
        match (field, index) {
            (Field::Attribute, Some(offset)) => Fields(1 << (96 + offset / 8 % 32)),
            (Field::Attribute, None) => Fields(u128::MAX << 96),
            _ => Fields(1 << (2 + field as u32 % 94)),
        }
    }

    pub fn union(self, other: Fields) -> Fields {
        Fields(self.0 | other.0)
    }

    pub fn meets(self, other: Fields) -> bool {
        self.0 & other.0 != 0
    }
}

/// The fields, slots and owned reference that a value is borrowed from. It lives as long as none of them changes or is
/// given up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lenders {
    pub fields: Fields,
    slots: u64,
    /// A reference that compiled code owns.
    pub root: Option<Value>,
    /// If the value may be an int or a float: the field that it was loaded from.
    boxes: [Fields; 2],
}

impl Lenders {
    pub fn slot(index: SlotIndex) -> Lenders {
        // The frame's own members share a bit, since the function owns the globals.
        Lenders { slots: 1 << (index.max(-1) & 63), ..Lenders::default() }
    }

    pub fn root(owned: Value) -> Lenders {
        Lenders { root: Some(owned), ..Lenders::default() }
    }

    pub fn frames() -> Lenders {
        Lenders { fields: Fields::FRAMES, ..Lenders::default() }
    }

    pub fn until_foreign_code(self) -> Lenders {
        Lenders { fields: self.fields.union(Fields::FOREIGN), ..self }
    }

    /// The lenders of a value that one with these lenders holds for as long as it lives.
    pub fn part(self) -> Lenders {
        Lenders { boxes: Default::default(), ..self }
    }

    /// The same for a value in a field that can change.
    pub fn content(self, field: Fields) -> Lenders {
        Lenders { fields: self.fields.union(field), boxes: [field; 2], ..self }.until_foreign_code()
    }

    /// `None` if that would take two roots.
    pub fn union(self, other: Lenders) -> Option<Lenders> {
        (self.root.is_none() || other.root.is_none() || self.root == other.root).then(|| Lenders {
            fields: self.fields.union(other.fields),
            slots: self.slots | other.slots,
            root: self.root.or(other.root),
            boxes: [0, 1].map(|number| self.boxes[number].union(other.boxes[number])),
        })
    }

    pub fn needs_slot(self, index: SlotIndex) -> bool {
        self.slots & Lenders::slot(index).slots != 0
    }

    pub fn may_be_box_in(self, field: Fields, number: Number) -> bool {
        self.boxes[number as usize].meets(field)
    }

    /// Notes that the value is this kind of number, or none.
    pub fn narrow(&mut self, kind: Option<Number>) {
        for number in [Number::Int, Number::Float].into_iter().filter(|&number| Some(number) != kind) {
            self.boxes[number as usize] = Fields::default();
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// By this many references, at least one.
    Owned(u32),
    Borrowed(Lenders),
}

impl Ownership {
    pub fn references(self) -> u32 {
        if let Ownership::Owned(count) = self { count } else { 0 }
    }

    pub fn is_owned(self) -> bool {
        self.references() > 0
    }

    /// What serves for both.
    pub fn union(self, other: Ownership) -> Ownership {
        match (self, other) {
            (Ownership::Borrowed(one), Ownership::Borrowed(other)) => {
                one.union(other).map_or(Ownership::Owned(1), Ownership::Borrowed)
            }
            _ => Ownership::Owned(self.references().max(other.references())),
        }
    }
}
