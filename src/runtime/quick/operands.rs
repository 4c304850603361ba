//! The stack slots that a shared path is given.

use crate::cpython::{Dead, Gil, Obj, Owned, OwnedRef, Slot, StackRef, tuples};
use crate::runtime::reserve::insist;
use crate::runtime::{Completion, CompletionWord, free};

/// The slots of an instruction's inputs, deepest first, in which its outputs go too.
///
/// The DSL says which slots each path has, and the path takes each of them at most once.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Operands(pub(super) *const Slot);

impl Operands {
    #[inline(always)]
    pub(super) fn word(self, index: usize) -> StackRef {
        // SAFETY: the type's invariant.
        unsafe { &*self.0.add(index) }.get()
    }

    /// The loops that call this are short, and a volatile write keeps them from being unrolled.
    #[inline(always)]
    pub(super) fn set(self, index: usize, word: StackRef) {
        // SAFETY: the type's invariant.
        unsafe { (*self.0.add(index)).as_ptr().write_volatile(word) }
    }

    #[inline(always)]
    pub(super) fn copy_from(self, other: Operands, count: usize) {
        let mut index = count;
        while index > 0 {
            index -= 1;
            self.set(index, other.word(index));
            std::hint::black_box(());
        }
    }

    /// Those that begin this many slots further on.
    #[inline(always)]
    pub(super) fn offset(self, count: isize) -> Operands {
        Operands(self.0.wrapping_offset(count))
    }

    /// For a slot that the DSL declares as `obj`.
    #[inline(always)]
    pub(super) fn object(self, index: usize) -> Obj {
        // SAFETY: such a slot is neither null nor an integer.
        unsafe { self.word(index).reference().unwrap_unchecked() }
    }

    #[inline(always)]
    pub(super) fn is_null(self, index: usize) -> bool {
        self.word(index) == StackRef::null()
    }

    #[inline(always)]
    pub(super) fn take(self, index: usize) -> OwnedRef {
        // SAFETY: the type's invariant.
        unsafe { self.word(index).assume_owned() }
    }

    /// For a slot that the DSL declares as `obj`.
    #[inline(always)]
    pub(super) fn take_object(self, index: usize) -> Owned {
        let object = self.object(index);
        // SAFETY: a strong word has a reference, and the type's invariant makes that ours.
        if self.word(index).is_strong() { unsafe { object.assume_owned() } } else { object.new_ref() }
    }

    /// Takes the first `count`. Their slots are used for the bare references on the way.
    #[inline(always)]
    pub(super) fn take_as_tuple(self, count: usize, gil: Gil) -> Owned {
        // SAFETY: an untagged word is an object's address, and the references are ours until an attempt succeeds.
        unsafe {
            (0..count).for_each(|index| {
                self.set(index, StackRef::from_bits(self.take_object(index).leak().address() as u64))
            });
            let items = std::slice::from_raw_parts(self.0.cast(), count);
            tuples::new(gil, items).unwrap_or_else(|| insist(gil, || tuples::new(gil, items))).upcast()
        }
    }

    /// Lets go of the first `count`, top first, and then gives the completion.
    ///
    /// Where nothing dies it calls nothing, so a path that ends in this need not save any register.
    #[inline(always)]
    pub(super) fn finish(self, count: usize, completion: CompletionWord) -> CompletionWord {
        #[inline(never)]
        extern "C" fn free_first(
            operands: Operands,
            count: usize,
            completion: CompletionWord,
            dead: Dead,
        ) -> CompletionWord {
            free::free(dead);
            operands.finish(count, completion)
        }
        for index in (0..count).rev() {
            if let Some(dead) = self.take(index).release() {
                return free_first(self, index, completion, dead);
            }
        }
        completion
    }

    #[inline(always)]
    pub(super) fn release(self, count: usize) {
        _ = self.finish(count, CompletionWord::flag(false));
    }

    /// Lets go of the inputs and gives the result, or else passes its exception on.
    #[inline(always)]
    pub(super) fn replace(self, count: usize, result: Option<Owned>) -> CompletionWord {
        self.finish(count, Completion::of_call(result).encode())
    }

    /// The same for a C function's answer: negative, zero or positive.
    #[inline(always)]
    pub(super) fn answer(self, count: usize, status: i32) -> CompletionWord {
        self.finish(count, if status < 0 { Completion::Unwound.encode() } else { CompletionWord::flag(status > 0) })
    }
}
