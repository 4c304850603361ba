//! Strings.

use std::ffi::CString;

use super::{Class, Obj, Owned, object_view};
use crate::cpython::memory::structs::{PyASCIIObject, PyCompactUnicodeObject, PyUnicodeObject};
use crate::cpython::memory::{Ptr, members};
use crate::cpython::{Gil, Name, c, imports};
use crate::layout::Key;

object_view! {
    pub struct Str(PyASCIIObject) of Unicode;
}

impl Str {
    members! {
        pub fn len: usize = PyASCIIObject::length;
        /// It is -1 until something has asked for it.
        pub(super) fn remembered_hash: i64 = PyASCIIObject::hash;
    }

    /// `None`, with an exception set, if there is no memory for it.
    pub fn intern(_: Gil, text: &str) -> Option<Owned<Str>> {
        let text = CString::new(text).expect("a name has no null character");
        // SAFETY: it is a C string.
        unsafe { imports::PyUnicode_InternFromString(text.as_ptr()) }
    }

    /// The same, but it raises nothing.
    pub fn try_intern(gil: Gil, text: &str) -> Option<Owned<Str>> {
        Str::intern(gil, text).or_else(|| (imports::PyErr_Clear(gil), None).1)
    }

    /// An instance of a subclass with these characters, which are ASCII. It keeps them in a block of their own.
    ///
    /// # Safety
    ///
    /// The class is a subclass of `str` with the usual allocator, and no finalizer.
    pub unsafe fn from_ascii_as(class: Class, text: &[u8]) -> Option<Owned> {
        // SAFETY: by the contract. The block has room for the characters and their end, and the instance is zeroed.
        unsafe {
            let block = imports::PyMem_Realloc(Ptr::NULL, text.len() + 1);
            if block.is_null() {
                return imports::PyErr_NoMemory(class.gil());
            }
            let characters = block.cast::<u8>();
            text.iter().chain(&[0]).zip(0..).for_each(|(&byte, index)| characters.offset(index).cell().set(byte));
            let made = imports::PyType_GenericAlloc(class, 0).or_else(|| (imports::PyMem_Free(block), None).1)?;
            let start = made.get().0.ptr();
            let (header, encoded) =
                (start.cast::<PyASCIIObject>().live(), start.cast::<PyCompactUnicodeObject>().live());
            header.set(PyASCIIObject::length, text.len() as i64);
            header.set(PyASCIIObject::hash, -1);
            header.address_of(PyASCIIObject::state).cast().cell().set(c(Key::UNICODE_SEPARATE_ASCII) as u32);
            encoded.set(PyCompactUnicodeObject::utf8_length, text.len() as i64);
            encoded.set(PyCompactUnicodeObject::utf8, characters);
            start.cast::<PyUnicodeObject>().live().set(PyUnicodeObject::data_any, block);
            Some(made)
        }
    }

    /// It raises if one of the pieces is no string.
    pub fn join(gil: Gil, pieces: &[Obj]) -> Option<Owned> {
        // SAFETY: the array has this length.
        unsafe { imports::_PyUnicode_JoinArray(gil.name(Name::Empty), pieces.as_ptr(), pieces.len()) }
    }

    /// The word of bit-fields that says how it is stored.
    #[inline(always)]
    pub(in crate::cpython) fn state(self) -> i64 {
        // SAFETY: the member has this size.
        unsafe { self.0.address_of(PyASCIIObject::state).cast::<u32>().cell() }.get().into()
    }

    pub fn is_interned(self) -> bool {
        self.state() & c(Key::UNICODE_INTERNED) != 0
    }

    /// Its characters, if they are ASCII and stored inline.
    #[inline(always)]
    pub fn ascii<'a>(self) -> Option<&'a [u8]> {
        let wanted = c(Key::UNICODE_COMPACT_ASCII);
        // SAFETY: the state says that the characters follow the header.
        (self.state() & wanted == wanted).then(|| unsafe { self.0.ptr().nth(1).cast().slice(self.len()) })
    }

    /// This raises nothing, allocates nothing and changes nothing.
    pub fn code_points(self) -> impl Iterator<Item = u32> {
        (0..self.len() as i64).map(move |index| imports::PyUnicode_ReadChar(self, index))
    }

    /// At most `limit` characters of it.
    pub fn text(self, limit: usize) -> String {
        self.code_points()
            .take(limit)
            .map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    }

    /// For an exact string.
    #[inline(always)]
    pub fn hash_value(self) -> i64 {
        match self.remembered_hash() {
            -1 => imports::PyObject_Hash(*self),
            hash => hash,
        }
    }

    #[inline(always)]
    pub fn has_same_text(self, other: Str) -> bool {
        // Most strings are too short to be worth a call of `memcmp`.
        let same_bytes = |left: &[u8], right: &[u8]| {
            if left.len() > 16 { left == right } else { left.iter().zip(right).all(|(left, right)| left == right) }
        };
        self == other
            || self.len() == other.len()
                && match (self.ascii(), other.ascii()) {
                    (Some(left), Some(right)) => same_bytes(left, right),
                    _ => imports::_PyUnicode_Equal(self, other) != 0,
                }
    }
}
