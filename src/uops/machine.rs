//! What a uop's body runs on.
//!
//! The DSL compiler turns each uop into one function that is generic over [`Machine`] and the
//! generated `Primitives` trait. Instantiated with live objects it is the recorder's evaluator;
//! instantiated with symbols it is the uop's abstract case. The two therefore cannot drift apart.

use smallvec::SmallVec;

use super::{Field, Helper, Known, Op, Probe};
use crate::layout::Layout;
use crate::reasons::Reason;

/// Why a uop's body did not run to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A guard failed or a probe declined. The instruction has had no effect.
    Guard,
    /// The instruction jumped, so its remaining uops are skipped.
    Branched,
    /// A Python exception is set.
    Raised,
    /// The evaluator leaves the instruction to the interpreter, whichever expansion is tried. It has had no effect.
    Abandoned(Reason),
    /// The trace asks for something impossible, such as popping an empty stack.
    Malformed(&'static str),
}

/// The result of running part of a uop.
pub type Flow<T> = Result<T, Stop>;

/// A DSL sequence (`obj[]`).
pub type Seq<V> = SmallVec<[V; 4]>;

/// What a uop expects to find in a stack slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    /// `obj`: a reference that is not null.
    Object,
    /// `obj?`: a reference or null.
    Nullable,
    /// `int`: a tagged integer, such as the position of a loop over a list.
    Index,
    /// `any`: the uop only moves or discards it.
    Any,
}

/// The operations that the DSL's own syntax needs. The rest are declared in `dsl/primitives.uops`.
pub trait Machine {
    /// An object, integer, float or boolean, as this machine represents it.
    type Value: Copy;

    /// The constants of the CPython release that the trace belongs to.
    fn layout(&self) -> &'static Layout;

    fn int(&mut self, value: i64) -> Self::Value;
    fn float(&mut self, value: f64) -> Self::Value;
    fn boolean(&mut self, value: bool) -> Self::Value;
    fn null(&mut self) -> Self::Value;
    fn known(&mut self, known: Known) -> Self::Value;

    /// Reads the slot `depth` below the top (0 is the top) and leaves it in place.
    fn peek(&mut self, depth: usize, kind: SlotKind) -> Flow<Self::Value>;
    /// Removes the top slot. Unless it is pushed or stored again, the value is let go when the
    /// instruction ends, in the order of the pops.
    fn pop(&mut self, kind: SlotKind) -> Flow<Self::Value>;
    /// The slot gets a strong reference, unless the uop has said that it borrows the value.
    fn push(&mut self, value: Self::Value) -> Flow<()>;
    /// Pushes the input that the uop has popped from `depth` below the top, as strong or as borrowed as it was.
    fn push_input(&mut self, value: Self::Value, depth: usize) -> Flow<()>;

    /// Leaves for the interpreter, at the start of the instruction, unless `condition` holds.
    fn guard(&mut self, condition: Self::Value) -> Flow<()>;
    fn op(&mut self, op: Op, args: &[Self::Value]) -> Flow<Self::Value>;
    fn load(&mut self, field: Field, base: Self::Value, index: Option<Self::Value>) -> Flow<Self::Value>;
    /// Storing into an object field also lets go of what it held.
    fn store(&mut self, field: Field, base: Self::Value, index: Option<Self::Value>, value: Self::Value) -> Flow<()>;
    /// A sequence argument is always the last, and is spread at the end of `args`. A helper
    /// without a result returns an arbitrary value.
    fn call(&mut self, helper: Helper, args: &[Self::Value]) -> Flow<Self::Value>;
    /// The same for a helper that has two results.
    fn call_for_pair(&mut self, helper: Helper, args: &[Self::Value]) -> Flow<(Self::Value, Self::Value)>;

    /// The uop's next operand, a number. The recorder asks `probe`; others read the trace.
    fn observe_static(&mut self, probe: Probe, args: &[Self::Value]) -> Flow<i64>;
    /// The uop's next operand, a constant object.
    fn observe_object(&mut self, probe: Probe, args: &[Self::Value]) -> Flow<Self::Value>;
}
