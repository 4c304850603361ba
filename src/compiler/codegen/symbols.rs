//! What compiled code needs from a runtime, by name.

use crate::compiler::trace::{ConstId, Constants};
use crate::uops::{Helper, Known};

/// A region or a call of Python code returns a *completion*. That is the frame's result, or else a word with its low bit
/// set, which says where the interpreter resumes. This one says that an exception is set.
pub const CALLEE_RAISED: i64 = 3;
/// In the `lent` of [`Routine::Call`]: some values are tagged words, which say for themselves whether they are lent.
pub const HAS_STACK_REFS: u64 = 1 << 63;

/// A C function of the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// `(context, spill buffer) -> completion`: rebuilds the frames for the interpreter.
    Exit,
    /// `(thread, values, count, keywords, lent) -> completion`: calls `values[0]`.
    Call,
    /// `(thread, generator, sent) -> completion`: resumes the generator.
    Resume,
    /// `(object)`: frees an object whose count has reached zero. That may run foreign code.
    Free,
    /// `(object) -> flag`: the same, but sets aside what would run foreign code, and says if there was any.
    FreePlain,
    /// `(int) -> object`
    BoxInt,
    /// `(bits of a float) -> object`
    BoxFloat,
    /// `(slots) -> frame`: makes room for a frame that does not fit in the thread's current chunk.
    PushFrame,
    /// `(frame)`: gives back the room of a frame that begins a chunk, or that a profiler remembers.
    PopFrame,
    /// `(thread) -> flag`: attends to the eval breaker, and says if that raised.
    HandleEvents,
    /// `(anything) -> flag`, mostly set.
    StressCheck,
    /// `(anything) -> flag`: does what `Kind::ResetFloatStatus` says, and puts the flag in [`Symbol::FloatStatus`] too.
    ResetFloatStatus,
    /// `(bits of a float) -> bits`: what [`Helper::SquareAsPower`] gives.
    Square,
}

/// Generated code that preserves every register, and replaces the argument in [`Symbol::StubWord`] with its result.
/// A call of one on a cold path costs the hot path nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stub {
    /// Calls the routine.
    Saving(Routine),
    /// Puts a number on its free list, saving few registers. Anything else goes to the routine.
    Recycling(Routine),
    /// Gives the value of an int of three or more digits, or `i64::MIN` if its magnitude needs more than 63 bits.
    UnboxLong,
}

impl Stub {
    /// Each calls only those before it.
    pub const ALL: [Stub; 13] = [
        Stub::Saving(Routine::Free),
        Stub::Saving(Routine::FreePlain),
        Stub::Saving(Routine::BoxInt),
        Stub::Saving(Routine::BoxFloat),
        Stub::UnboxLong,
        Stub::Saving(Routine::PushFrame),
        Stub::Saving(Routine::PopFrame),
        Stub::Saving(Routine::HandleEvents),
        Stub::Saving(Routine::StressCheck),
        Stub::Saving(Routine::ResetFloatStatus),
        Stub::Recycling(Routine::Free),
        Stub::Recycling(Routine::FreePlain),
        Stub::Saving(Routine::Square),
    ];

    pub fn index(self) -> usize {
        Stub::ALL.iter().position(|&stub| stub == self).expect("only these stubs are called")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Helper(Helper),
    Routine(Routine),
    Stub(Stub),
    Known(Known),
    /// A word that the GIL guards.
    StubWord,
    /// Another, which is set while the floating-point status needs no resetting. A region that reads it clears it first, and
    /// after all foreign code.
    FloatStatus,
    /// The `PyInterpreterState`.
    Interpreter,
    /// Its `_Py_freelists`.
    FreeLists,
    /// The byte that is set while the region's assumptions hold.
    Validity,
    /// Five words: how often the region has been entered, how often it has been left, its own address, how often it has
    /// come back to its start, and the instructions that it has counted. The sign bit of the fourth makes it leave there.
    Counters,
    /// What [`Routine::Exit`] knows the region by.
    Context,
}

pub trait Addresses {
    fn address(&self, symbol: Symbol) -> usize;
}

/// Distinct addresses for code that will not run.
pub struct StandIns;

impl Addresses for StandIns {
    fn address(&self, symbol: Symbol) -> usize {
        let (area, index) = match symbol {
            Symbol::Known(known) => return Constants::stand_in_address(ConstId::from(known)),
            Symbol::Helper(helper) => (0, helper as usize),
            Symbol::Routine(routine) => (1, routine as usize),
            Symbol::Stub(stub) => (2, stub.index()),
            Symbol::StubWord => (3, 0),
            Symbol::Validity => (3, 1),
            Symbol::Counters => (3, 2),
            Symbol::Context => (3, 3),
            Symbol::FloatStatus => (3, 4),
            Symbol::Interpreter => (4, 0),
            Symbol::FreeLists => (5, 0),
        };
        0x7d00_0000_0000 + (area << 24) + (index << 8)
    }
}
