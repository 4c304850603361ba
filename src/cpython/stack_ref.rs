//! The tagged words in a frame's slots.

use std::cell::Cell;

use super::memory::Presents;
use super::{Obj, Owned, c};
use crate::layout::Key;

/// A `_PyStackRef`: a strong or borrowed reference, null, or a tagged integer. A copy of one owns nothing.
///
/// Where slots have no tags, it is a plain pointer, and every word counts as strong.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackRef(u64, std::marker::PhantomData<*mut ()>);

/// A local or a place on a frame's stack.
pub type Slot = Cell<StackRef>;

impl StackRef {
    #[inline(always)]
    fn new(bits: u64) -> StackRef {
        StackRef(bits, std::marker::PhantomData)
    }

    /// # Safety
    ///
    /// The bits are those of a slot.
    #[inline(always)]
    pub unsafe fn from_bits(bits: u64) -> StackRef {
        StackRef::new(bits)
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub fn null() -> StackRef {
        StackRef::borrowed(None)
    }

    #[inline(always)]
    pub fn borrowed(object: Option<Obj>) -> StackRef {
        StackRef::new(Obj::bits(object) | c(Key::Py_TAG_REFCNT) as u64)
    }

    /// Takes over a reference. It then belongs to the slot that the word is put in.
    #[inline(always)]
    pub fn stolen(object: Owned) -> StackRef {
        let object = object.leak();
        if object.is_immortal() { StackRef::borrowed(Some(object)) } else { StackRef::new(object.address() as u64) }
    }

    #[inline(always)]
    pub fn stolen_or_null(object: Option<Owned>) -> StackRef {
        object.map_or(StackRef::null(), StackRef::stolen)
    }

    /// A word with a new reference, or null.
    #[inline(always)]
    pub fn strong(object: Option<Obj>) -> StackRef {
        StackRef::stolen_or_null(object.map(Obj::new_ref))
    }

    #[inline(always)]
    pub fn tagged(value: i64) -> StackRef {
        StackRef::new((value << c(Key::Py_TAGGED_SHIFT) | c(Key::Py_INT_TAG)) as u64)
    }

    #[inline(always)]
    pub fn as_int(self) -> Option<i64> {
        let (bits, tag) = (self.0 as i64, c(Key::Py_INT_TAG));
        (bits & tag == tag).then(|| bits >> c(Key::Py_TAGGED_SHIFT))
    }

    /// `None` for null and for a tagged integer.
    #[inline(always)]
    pub fn object(self) -> Option<Obj> {
        // SAFETY: it is no integer.
        if self.as_int().is_some() { None } else { unsafe { self.reference() } }
    }

    /// # Safety
    ///
    /// It is no tagged integer.
    #[inline(always)]
    pub unsafe fn reference(self) -> Option<Obj> {
        // SAFETY: without its tag, such a word is null or an object's address.
        unsafe { Obj::from_bits(self.0 & !(c(Key::Py_TAG_REFCNT) as u64)) }
    }

    #[inline(always)]
    pub fn is_strong(self) -> bool {
        self.0 & c(Key::Py_TAG_REFCNT) as u64 == 0
    }

    /// The same word, with a reference of its own if this one is strong.
    #[inline(always)]
    pub fn duplicate(self) -> StackRef {
        if self.is_strong() { StackRef::strong(self.object()) } else { self }
    }

    /// For a word that compiled code has shown without owning it: the same with a new reference. If it has a tag to say
    /// so, it may have been replaced with a strong one since.
    #[inline(always)]
    pub fn strengthened(self) -> StackRef {
        if self.is_strong() && c(Key::Py_TAG_REFCNT) != 0 || self.as_int().is_some() {
            self
        } else {
            StackRef::strong(self.object())
        }
    }

    /// # Safety
    ///
    /// The caller owns the word's reference, if it is strong: no slot that is still in use has it.
    #[inline(always)]
    pub unsafe fn assume_owned(self) -> OwnedRef {
        OwnedRef(self)
    }
}

impl Presents<StackRef> for StackRef {
    #[inline(always)]
    unsafe fn from_c(value: StackRef) -> StackRef {
        value
    }

    #[inline(always)]
    fn to_c(self) -> StackRef {
        self
    }
}

/// A word that has been taken out of its slot. Dropping it gives up its reference, which may run any code.
#[repr(transparent)]
#[derive(Debug)]
pub struct OwnedRef(StackRef);

impl OwnedRef {
    /// The interpreter's slots must be able to borrow.
    #[inline(always)]
    pub fn borrowing(object: Obj) -> OwnedRef {
        debug_assert!(c(Key::Py_TAG_REFCNT) != 0);
        OwnedRef(StackRef::borrowed(Some(object)))
    }

    #[inline(always)]
    pub fn strong(object: Owned) -> OwnedRef {
        OwnedRef(StackRef::stolen(object))
    }

    /// A new reference, or null.
    #[inline(always)]
    pub fn new_strong(object: Option<Obj>) -> OwnedRef {
        OwnedRef(StackRef::strong(object))
    }

    /// As [`StackRef::duplicate`].
    #[inline(always)]
    pub fn copy_of(word: StackRef) -> OwnedRef {
        OwnedRef(word.duplicate())
    }

    /// Puts `new` in a slot that is in use, and gives what that held.
    #[inline(always)]
    pub fn replace(slot: &Slot, new: StackRef) -> OwnedRef {
        OwnedRef(slot.replace(new))
    }

    #[inline(always)]
    pub fn get(&self) -> StackRef {
        self.0
    }

    /// Hands the word over to a slot.
    #[inline(always)]
    pub fn leak(self) -> StackRef {
        std::mem::ManuallyDrop::new(self).0
    }

    /// Its reference, if it is strong.
    #[inline(always)]
    pub fn into_strong(self) -> Option<Owned> {
        let word = self.leak();
        // SAFETY: a strong word is no integer, and its reference is ours.
        if word.is_strong() { unsafe { word.reference().map(|object| object.assume_owned()) } } else { None }
    }

    /// A reference to its object: its own, or a new one if it borrows.
    #[inline(always)]
    pub fn into_owned(self) -> Option<Owned> {
        if self.0.is_strong() { self.into_strong() } else { self.0.object().map(Obj::new_ref) }
    }
}

impl Drop for OwnedRef {
    #[inline(always)]
    fn drop(&mut self) {
        drop(OwnedRef(self.0).into_strong());
    }
}
