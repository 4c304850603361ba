//! The types of DSL values, and the effects of running code.

use std::fmt;

use crate::ast;
use crate::defs::Enum;
use crate::error::Result;
use crate::table::Table;

/// What a stack slot or a sequence holds. Each converts to those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ref {
    Object,
    Nullable,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ty {
    Ref(Ref),
    Seq(Ref),
    Int,
    Float,
    Bool,
    Static,
    /// A string literal, held as its index in the generated `STRINGS`.
    Text,
    /// A static member of the enum with this index.
    Enum(usize),
    /// A member of that enum which is known only at run time.
    DynamicEnum(usize),
    /// The result of a callable that has none.
    Nothing,
}

impl Ty {
    pub const OBJECT: Ty = Ty::Ref(Ref::Object);
    pub const NULLABLE: Ty = Ty::Ref(Ref::Nullable);
    pub const ANY: Ty = Ty::Ref(Ref::Any);

    pub fn resolve(ty: &ast::Type, enums: &Table<Enum>) -> Result<Ty> {
        let ast::Name { text, pos } = &ty.name;
        let scalar = match text.as_str() {
            _ if ty.dynamic && !ty.nullable => Ty::DynamicEnum(enums.find(&ty.name)?),
            "obj" if ty.nullable && !ty.dynamic => Ty::NULLABLE,
            _ if ty.nullable => return Err(pos.error("only `obj` can be nullable")),
            "obj" => Ty::OBJECT,
            "any" => Ty::ANY,
            "int" => Ty::Int,
            "float" => Ty::Float,
            "bool" => Ty::Bool,
            "static" => Ty::Static,
            "text" => Ty::Text,
            _ => {
                let names = ["obj", "any", "int", "float", "bool", "static", "text"].into_iter().chain(enums.names());
                Ty::Enum(enums.position(text).ok_or_else(|| pos.unknown("type", text, names))?)
            }
        };
        match scalar {
            _ if !ty.sequence => Ok(scalar),
            Ty::Ref(element) => Ok(Ty::Seq(element)),
            _ => Err(pos.error("a sequence holds `obj`, `obj?` or `any`")),
        }
    }

    /// How far a coercion to `target` goes: zero for an exact fit, none if there is no coercion.
    pub fn distance(self, target: Ty) -> Option<u32> {
        match (self, target) {
            _ if self == target => Some(0),
            (Ty::Ref(from), Ty::Ref(to)) | (Ty::Seq(from), Ty::Seq(to)) => (to as u32).checked_sub(from as u32),
            (Ty::Static, Ty::Int | Ty::Bool) => Some(1),
            (Ty::Enum(from), Ty::DynamicEnum(to)) if from == to => Some(1),
            (Ty::Int, Ty::ANY) => Some(2),
            (Ty::Static, Ty::ANY) => Some(3),
            _ => None,
        }
    }

    pub fn fits(self, target: Ty) -> bool {
        self.distance(target).is_some()
    }

    /// Whether a value is known while the trace is walked. Generated code holds it as an `i64`.
    pub fn is_static(self) -> bool {
        matches!(self, Ty::Static | Ty::Text | Ty::Enum(_))
    }

    /// The enum that a value is a member of.
    pub fn enumeration(self) -> Option<usize> {
        if let Ty::Enum(index) | Ty::DynamicEnum(index) = self { Some(index) } else { None }
    }

    pub fn is_sequence(self) -> bool {
        matches!(self, Ty::Seq(_))
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Ty::Seq(element) => return write!(f, "{}[]", Ty::Ref(*element)),
            Ty::Ref(Ref::Object) => "obj",
            Ty::Ref(Ref::Nullable) => "obj?",
            Ty::Ref(Ref::Any) => "any",
            Ty::Int => "int",
            Ty::Float => "float",
            Ty::Bool => "bool",
            Ty::Static => "static",
            Ty::Text => "text",
            Ty::Enum(_) => "enum",
            Ty::DynamicEnum(_) => "dynamic enum",
            Ty::Nothing => "nothing",
        })
    }
}

/// A set of effects. Bit `n` is `WORDS[n]`, except for [`Effects::SWITCHES_FRAME`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects(u8);

impl Effects {
    pub const WORDS: [&str; 6] = ["exits", "raises", "allocates", "writes", "foreign", "branches"];
    pub const EXITS: Effects = Effects(1);
    pub const RAISES: Effects = Effects(1 << 1);
    pub const WRITES: Effects = Effects(1 << 3);
    pub const FOREIGN: Effects = Effects(1 << 4);
    /// Calls a primitive named `*_frame`, after which the stack may be another frame's.
    pub const SWITCHES_FRAME: Effects = Effects(1 << 6);

    pub fn from_word(word: &str) -> Option<Effects> {
        Self::WORDS.iter().position(|known| *known == word).map(|bit| Effects(1 << bit))
    }

    pub fn words(self) -> impl Iterator<Item = &'static str> {
        Self::WORDS.into_iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, word)| word)
    }

    pub fn has(self, other: Effects) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether running the instruction again from its start would repeat something visible.
    pub fn commits(self) -> bool {
        self.has(Self::WRITES) || self.has(Self::FOREIGN)
    }
}

impl std::ops::BitOrAssign for Effects {
    fn bitor_assign(&mut self, other: Effects) {
        self.0 |= other.0;
    }
}
