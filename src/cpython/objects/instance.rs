//! Where any object keeps its attributes.

use super::descriptors::MemberDef;
use super::{Dict, Obj, ObjCell};
use crate::cpython::c;
use crate::cpython::memory::structs::PyDictValues;
use crate::cpython::memory::{Ptr, members, view};
use crate::layout::Key;

view! {
    /// The values of a split dict. They may lie inside an instance.
    pub struct InlineValues(PyDictValues);
}

impl InlineValues {
    members! {
        /// They stop being valid when the instance's dict takes them over.
        pub fn are_valid, pub(in crate::cpython) fn set_valid: bool = PyDictValues::valid;
        pub(in crate::cpython) fn capacity, pub(in crate::cpython) fn set_capacity: usize = PyDictValues::capacity;
        pub(super) fn are_embedded, pub(in crate::cpython) fn set_embedded: bool = PyDictValues::embedded;
        fn count, fn set_count: usize = PyDictValues::size;
    }

    #[inline(always)]
    pub fn cells<'a>(self) -> &'a [ObjCell] {
        // SAFETY: the array has this length.
        unsafe { self.0.items(PyDictValues::values).cast().slice(self.capacity()) }
    }

    /// The indices of the values that are set, in the order of their insertion.
    pub fn order<'a>(self) -> &'a [u8] {
        // SAFETY: after the values comes a byte for each.
        unsafe { self.0.items(PyDictValues::values).offset(self.capacity() as i64).cast().slice(self.count()) }
    }

    /// Puts a value that has just been set last in the order of insertion.
    #[inline]
    pub fn note_inserted(self, index: usize) {
        assert!(self.count() < self.capacity());
        let order = self.0.items(PyDictValues::values).offset(self.capacity() as i64).cast::<u8>();
        // SAFETY: after the values comes a byte for each.
        unsafe { order.offset(self.count() as i64).cell() }.set(index as u8);
        self.set_count(self.count() + 1);
    }
}

impl Obj {
    /// # Safety
    ///
    /// The object's class has given this offset for a slot or an inline value.
    #[inline(always)]
    pub unsafe fn cell_at<'a>(self, offset: i64) -> &'a ObjCell {
        // SAFETY: by the contract.
        unsafe { ObjCell::of(self.0.ptr().byte_offset(offset).cast::<Ptr<u8>>().cell()) }
    }

    /// The room for them, even if they are no longer valid.
    #[inline(always)]
    pub fn inline_values(self) -> Option<InlineValues> {
        // SAFETY: the class says where they are.
        self.class()
            .values_offset()
            .map(|offset| InlineValues(unsafe { self.0.ptr().byte_offset(offset).cast().live() }))
    }

    #[inline(always)]
    pub fn has_valid_inline_values(self) -> bool {
        self.inline_values().is_some_and(InlineValues::are_valid)
    }

    /// Its dict, or that it has none so far. `None` if the place of that depends on the instance.
    #[inline(always)]
    pub fn own_dict(self) -> Option<Option<Dict>> {
        // SAFETY: the class says where it is, and CPython keeps only a dict there.
        let at = |offset| unsafe { self.cell_at(offset).get().map(|dict| dict.cast()) };
        self.class().dict_offset().map(|offset| if offset == 0 { None } else { at(offset) })
    }

    #[inline(always)]
    pub fn has_weak_references(self) -> bool {
        let offset = self.class().weak_list_offset();
        // SAFETY: the class says where the head of the list is.
        offset != 0 && unsafe { self.cell_at(offset) }.get().is_some()
    }

    /// The place of a member, if it is an ordinary one of `__slots__`.
    ///
    /// # Safety
    ///
    /// The member belongs to the object's class or to a base of that.
    #[inline(always)]
    pub unsafe fn slot_for<'a>(self, member: MemberDef) -> Option<&'a ObjCell> {
        // SAFETY: by the contract.
        (member.holds_object() && member.flags() & c(Key::Py_READONLY) == 0)
            .then(|| unsafe { self.cell_at(member.offset()) })
    }
}
