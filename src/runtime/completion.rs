//! How a run of a frame ends.

use crate::compiler::codegen::CALLEE_RAISED;
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{Frame, Obj, Owned, Thread};

/// Runs the thread's current frame: a region's machine code, or the interpreter in its place.
///
/// A region must be given a frame that is at its entry point, whose stack it takes over.
pub type RegionFn = unsafe extern "C" fn(Frame, Thread) -> CompletionWord;

#[derive(Debug)]
#[must_use]
pub enum Completion {
    /// The frame has returned or yielded this, and is no longer linked.
    Returned(Owned),
    /// The frame has ended with the exception that is set.
    Unwound,
    /// The interpreter is to go on in whichever frame is current now: at this instruction, or else by handling the
    /// exception that is set.
    Resume(Option<InstrPtr>),
}

/// A [`Completion`] as machine code passes it. A result is its address, which is even. The others have the low bit set.
#[repr(transparent)]
#[must_use]
pub struct CompletionWord(usize);

impl CompletionWord {
    /// # Safety
    ///
    /// The bits come from a word that is not used again.
    pub(super) unsafe fn from_bits(bits: u64) -> CompletionWord {
        CompletionWord(bits as usize)
    }

    #[inline(always)]
    pub fn decode(self) -> Completion {
        match self.0 {
            // SAFETY: an even word is a strong reference.
            word if word & 1 == 0 => Completion::Returned(unsafe { Obj::at(word).assume_owned() }),
            word if word == CALLEE_RAISED as usize => Completion::Unwound,
            word => Completion::Resume(InstrPtr::at(word - 1)),
        }
    }
}

impl Completion {
    /// Of a call that gives `None` if it has raised.
    #[inline(always)]
    pub fn of_call(result: Option<Owned>) -> Completion {
        result.map_or(Completion::Unwound, Completion::Returned)
    }

    #[inline(always)]
    pub fn encode(self) -> CompletionWord {
        CompletionWord(match self {
            Completion::Returned(result) => result.leak().address(),
            Completion::Unwound => CALLEE_RAISED as usize,
            Completion::Resume(next) => next.map_or(0, InstrPtr::address) | 1,
        })
    }
}
