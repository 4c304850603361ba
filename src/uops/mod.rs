//! The uops: what `build.rs` generates from `dsl/`, and the types that the generated code uses.

#![forbid(unsafe_code)]

mod machine;
mod metadata;
pub mod ops;
pub mod quiet;
pub mod rounding;
pub mod squares;

#[allow(clippy::all, unused, non_snake_case)]
mod generated {
    use super::machine::*;
    use super::metadata::*;
    use crate::layout::{Key, Layout};
    include!(concat!(env!("OUT_DIR"), "/uops.rs"));
}

pub use generated::*;
pub use machine::*;
pub use metadata::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Serializes the entries of a table as their indexes, which mean the same only within one build.
macro_rules! serialize_by_index {
    ($($name:ident),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                (*self as usize).serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<$name, D::Error> {
                let entry = $name::ALL.get(usize::deserialize(deserializer)?);
                entry.copied().ok_or_else(|| de::Error::custom("no such entry"))
            }
        }
    )*};
}

serialize_by_index!(Field, Helper, Ty);

impl Opcode {
    /// Whether it does in line what the interpreter needs a call into a library for.
    pub fn replaces_library_call(self) -> bool {
        self.name().starts_with("_NUMPY_")
    }
}

impl Storage {
    pub fn ty(self) -> Ty {
        match self {
            Storage::Object => Ty::Object,
            Storage::F32 | Storage::F64 => Ty::Float,
            _ => Ty::Int,
        }
    }
}

impl Returns {
    pub fn ty(self) -> Option<Ty> {
        match self {
            Returns::Nothing => None,
            Returns::Object { .. } => Some(Ty::Object),
            Returns::Int | Returns::I32 => Some(Ty::Int),
            Returns::Float => Some(Ty::Float),
            Returns::Bool => Some(Ty::Bool),
        }
    }
}

impl Helper {
    /// The parameter that receives argument `index`.
    pub fn param(self, index: usize) -> &'static Param {
        let params = self.info().params;
        &params[index.min(params.len() - 1)]
    }

    /// How many arguments come before the sequence, if the helper takes one.
    pub fn sequence_start(self) -> Option<usize> {
        self.info().params.iter().position(|param| param.sequence)
    }

    /// Whether it changes its first argument in place, if it is given the only reference to that.
    pub fn works_in_place(self) -> bool {
        self == Helper::AppendText
    }

    /// Whether it can leave a floating-point error's flag raised on a library's behalf.
    pub fn raises_float_flags(self) -> bool {
        matches!(self, Helper::RunUfuncLoop | Helper::ScalarPower | Helper::NoteUnorderedComparison)
    }

    /// Whether the object that it allocates depends on what foreign code can change, so it cannot be put off past any.
    pub fn copies_mutable_state(self) -> bool {
        self == Helper::NewRow
    }

    /// Whether it lets the program see when an array dies, which a virtual row would put off.
    pub fn exposes_lifetime(self) -> bool {
        self.info().writes.contains(&Field::NdarrayWeakReferences)
    }

    /// Whether what it does can depend on the counts of its arguments.
    pub fn reads_counts(self) -> bool {
        self.info().effects.foreign || self.works_in_place()
    }
}

impl Field {
    /// The field that counts the items of this one.
    pub fn size_field(self) -> Option<Field> {
        match self {
            Field::TupleItem => Some(Field::TupleSize),
            Field::ListItem => Some(Field::ListSize),
            _ => None,
        }
    }
}

impl Known {
    /// Whether freeing an instance of this class is invisible to the program.
    pub fn is_inert_class(self) -> bool {
        use Known::*;
        matches!(self, Int | Float | Unicode | Bytes | Bool | NoneType | Range | RangeIterator)
    }
}
