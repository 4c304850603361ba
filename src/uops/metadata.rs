//! The shapes of the tables that the DSL compiler fills in.

use super::{Field, Known, Opcode};
use crate::layout::{Key, Layout};

/// The machine type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// A reference, possibly null.
    Object,
    /// A 64-bit integer or raw pointer.
    Int,
    Float,
    Bool,
}

impl Ty {
    pub const ALL: &[Ty] = &[Ty::Object, Ty::Int, Ty::Float, Ty::Bool];
}

/// What a uop, helper or primitive may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// May leave for the interpreter before the instruction has had an effect.
    pub exits: bool,
    pub raises: bool,
    pub allocates: bool,
    /// Changes the heap or a frame.
    pub writes: bool,
    /// May run any code at all.
    pub foreign: bool,
    /// May jump.
    pub branches: bool,
}

#[derive(Debug)]
pub struct OpcodeInfo {
    /// CPython's name, such as `_LOAD_FAST`.
    pub name: &'static str,
    /// The stack effect as the DSL spells it, such as `left, right -- res`.
    pub stack_effect: &'static str,
    pub effects: Effects,
    pub uses_oparg: bool,
    /// For an immediate variant: the general uop, and the oparg that this one fixes.
    pub variant_of: Option<(Opcode, u32)>,
}

/// A pure operation on unboxed values.
#[derive(Debug)]
pub struct OpInfo {
    pub name: &'static str,
    pub params: &'static [Ty],
    pub result: Ty,
    /// Whether it can fail (overflow), which counts as a failed guard.
    pub exits: bool,
}

/// How a field is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Object,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    /// An `i64` that counts things in memory, so it is far from overflowing and not negative.
    Size,
    F32,
    F64,
}

/// A class of memory locations. Two different fields never overlap, unless one is volatile.
#[derive(Debug)]
pub struct FieldInfo {
    pub name: &'static str,
    pub storage: Storage,
    pub nullable: bool,
    /// The byte offset from the base; none means zero.
    pub offset: Option<Key>,
    /// For an indexed field, the bytes between neighbours.
    pub stride: Option<u8>,
    /// The field holding the pointer that `offset` is relative to, if not the base itself.
    pub via: Option<Field>,
    pub immutable: bool,
    /// It is in a buffer that other objects can have views of.
    pub exported: bool,
    /// It is reached through such a view. It may be any exported field, and another process may write to it.
    pub volatile: bool,
}

#[derive(Debug)]
pub struct Param {
    pub ty: Ty,
    /// The helper takes over the caller's reference.
    pub stolen: bool,
    /// Passed as a pointer to the values and their count. Only a last parameter can be one.
    pub sequence: bool,
    /// For an allocating helper, the field of the new object that holds this argument.
    pub field: Option<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Nothing,
    Object {
        nullable: bool,
        borrowed: bool,
        class: Option<Known>,
    },
    Int,
    /// A C `int`.
    I32,
    Float,
    Bool,
}

/// The two results of a helper. Each is one word, so C returns them in two registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Pair<A, B>(pub A, pub B);

/// A C function that compiled code and the evaluator both call.
#[derive(Debug)]
pub struct HelperInfo {
    pub name: &'static str,
    /// Found by name in the process, as opposed to written in this crate.
    pub external: bool,
    pub params: &'static [Param],
    pub returns: Returns,
    /// It returns a [`Pair`], of which `returns` describes the first half. The second is an int.
    pub has_second_result: bool,
    /// `raises` means that null or a negative number reports an exception. `allocates` means that
    /// the call only builds an object from its arguments, so it can be put off or left out.
    pub effects: Effects,
    /// The result depends on the arguments alone.
    pub pure: bool,
    /// The fields that it may change.
    pub writes: &'static [Field],
}

/// An object that exists in every interpreter.
#[derive(Debug)]
pub struct KnownInfo {
    pub name: &'static str,
    /// The C symbol whose address it is.
    pub symbol: &'static str,
    pub class: Known,
}

#[derive(Debug)]
pub struct ProbeInfo {
    pub name: &'static str,
}

/// The order in which an instruction's expansions are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Special,
    Late,
    /// Assumes as little as it can. A site that has seen too many shapes uses only these.
    Fallback,
}

/// One way to run a bytecode instruction.
#[derive(Debug)]
pub struct Expansion {
    pub rank: Rank,
    /// Whether it applies to an instruction with this oparg.
    pub applies: fn(&Layout, i64) -> bool,
    /// Each uop, with its oparg as a function of the instruction's.
    pub uops: &'static [(Opcode, OpargFn)],
}

pub type OpargFn = fn(&Layout, i64) -> i64;

#[derive(Debug)]
pub struct InstructionInfo {
    /// The name of the unspecialized bytecode instruction, such as `BINARY_OP`.
    pub name: &'static str,
    /// The layout entry that holds its opcode number.
    pub number: Key,
    /// Sorted by rank, then by file name and position.
    pub expansions: &'static [Expansion],
}
