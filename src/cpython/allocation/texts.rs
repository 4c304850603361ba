//! Free lists for short ASCII strings, of which CPython has none.

use super::Dead;
use super::free_list::OwnList;
use crate::cpython::memory::structs::PyASCIIObject;
use crate::cpython::{Gil, Owned, Str, c, imports};
use crate::layout::Key;

const MOST_SPARES: usize = 4;

/// By the strings' exact length, since a debugging allocator checks the byte after the last.
pub struct SpareTexts([OwnList; 32]);

impl SpareTexts {
    pub const fn empty() -> SpareTexts {
        SpareTexts([const { OwnList::new() }; _])
    }

    /// A new string of these parts, which are ASCII and have this length together.
    #[inline(always)]
    pub fn join<'a>(&self, _: Gil, length: usize, parts: impl IntoIterator<Item = &'a [u8]>) -> Option<Owned<Str>> {
        // SAFETY: a spare is a string of this length. Either has room for the characters after its header.
        unsafe {
            let text = match self.0.get(length).and_then(|list| list.get().pop()) {
                Some(spare) => spare.cast_owned::<Str>(),
                None => imports::PyUnicode_New(length, 127)?,
            };
            let (characters, mut filled) = (text.get().0.ptr().nth(1).address() as *mut u8, 0);
            for part in parts {
                debug_assert!(part.is_ascii());
                assert!(part.len() <= length - filled);
                characters.add(filled).copy_from_nonoverlapping(part.as_ptr(), part.len());
                filled += part.len();
            }
            assert_eq!(filled, length);
            Some(text)
        }
    }

    /// # Safety
    ///
    /// It is an exact string.
    #[inline(always)]
    pub unsafe fn free(&self, object: Dead) {
        // SAFETY: by the contract.
        let text = unsafe { object.cast::<Str>() };
        // Such a string is one block, to which nothing else leads.
        let is_simple =
            text.state() & (c(Key::UNICODE_COMPACT_ASCII) | c(Key::UNICODE_INTERNED)) == c(Key::UNICODE_COMPACT_ASCII);
        if !is_simple {
            return object.free_by_slot();
        }
        match self.0.get(text.len()).map(OwnList::get).filter(|list| list.has_room(MOST_SPARES)) {
            Some(list) => (text.0.set(PyASCIIObject::hash, -1), list.push(object)).1,
            // SAFETY: see above.
            None => unsafe { imports::PyObject_Free(object.0.0.ptr()) },
        }
    }

    /// Gives back the memory of all that wait to be used again.
    pub(super) fn release(&self) {
        for spare in self.0.iter().flat_map(|list| std::iter::from_fn(|| list.get().pop())) {
            // SAFETY: it is one block.
            unsafe { imports::PyObject_Free(spare.leak().0.ptr()) }
        }
    }
}
