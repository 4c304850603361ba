//! Lists of dead objects that wait to be used again.

use crate::cpython::object::Obj;
use crate::cpython::sys::Ptr;
use crate::layout::Key;

/// A `_Py_freelist`. It is linked through the objects' reference counts, and leaves the rest of them as it was.
#[derive(Clone, Copy)]
pub(super) struct FreeList(pub Ptr);

impl FreeList {
    #[inline]
    fn size(self) -> isize {
        self.0.get(Key::_Py_freelist_size)
    }

    /// The size of a list that has been shut down is negative.
    #[inline]
    pub fn has_room(self, limit: usize) -> bool {
        (self.size() as usize) < limit
    }

    #[inline]
    pub fn push(self, object: Obj) {
        object.write(self.0.get::<Obj>(Key::_Py_freelist_freelist));
        self.0.set(Key::_Py_freelist_freelist, object);
        self.0.set(Key::_Py_freelist_size, self.size() + 1);
    }

    /// A new reference.
    #[inline]
    pub fn pop(self) -> Option<Obj> {
        let object = self.0.get::<Obj>(Key::_Py_freelist_freelist).present()?;
        self.0.set(Key::_Py_freelist_freelist, object.read::<Obj>());
        self.0.set(Key::_Py_freelist_size, self.size() - 1);
        object.write(1_i64);
        Some(object)
    }
}
