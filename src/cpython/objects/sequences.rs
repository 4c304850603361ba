//! Tuples, lists and bytes.

use super::{Class, Obj, ObjCell, Object, Owned, object_view};
use crate::cpython::memory::structs::*;
use crate::cpython::memory::{Extends, members};
use crate::cpython::{Gil, imports};
use crate::layout::Key;

// SAFETY: each begins with `PyObject_VAR_HEAD`.
unsafe impl Extends<PyVarObject> for PyTupleObject {}
// SAFETY: as above.
unsafe impl Extends<PyVarObject> for PyListObject {}
// SAFETY: as above.
unsafe impl Extends<PyVarObject> for PyBytesObject {}
// SAFETY: as above.
unsafe impl Extends<PyVarObject> for PyByteArrayObject {}

object_view! {
    pub struct Tuple(PyTupleObject) of Tuple if |object| object.class().has_flag(Key::Py_TPFLAGS_TUPLE_SUBCLASS);
}

impl Tuple {
    members! {
        pub fn len: usize = PyVarObject::ob_size;
    }

    /// It is -1 until something has asked for it, and always where tuples do not remember theirs.
    #[inline(always)]
    pub(super) fn remembered_hash(self) -> i64 {
        if PyTupleObject::ob_hash.exists() { self.0.get(PyTupleObject::ob_hash) } else { -1 }
    }

    /// A tuple with new references to these.
    pub fn new(_: Gil, items: &[Obj]) -> Option<Owned<Tuple>> {
        // SAFETY: the array has this length.
        unsafe { imports::PyTuple_FromArray(items.as_ptr(), items.len()) }
    }

    /// An instance of a subclass, which takes over the references.
    ///
    /// # Safety
    ///
    /// The class is a subclass of `tuple`. The caller owns the references, unless there is no memory.
    pub unsafe fn new_of_class(class: Class, items: &[Obj]) -> Option<Owned<Tuple>> {
        // SAFETY: by the contract.
        unsafe {
            let tuple = imports::PyType_GenericAlloc(class, items.len())?.cast_owned::<Tuple>();
            tuple.fill(items);
            Some(tuple)
        }
    }

    /// # Safety
    ///
    /// The tuple is new and has room for exactly these, whose references the caller owns.
    #[inline(always)]
    pub(in crate::cpython) unsafe fn fill(self, items: &[Obj]) {
        if PyTupleObject::ob_hash.exists() {
            self.0.set(PyTupleObject::ob_hash, -1);
        }
        for (index, &item) in (0..).zip(items) {
            // SAFETY: by the contract. Finding the place anew keeps this short loop from becoming a call of `memcpy`.
            unsafe { self.0.items(PyTupleObject::ob_item).offset(index).cast().cell() }.set(item);
        }
    }

    #[inline(always)]
    pub fn items<'a>(self) -> &'a [Obj] {
        // SAFETY: any view describes any object.
        unsafe { self.items_as() }
    }

    /// # Safety
    ///
    /// The view describes every item.
    #[inline(always)]
    pub(super) unsafe fn items_as<'a, T: Object>(self) -> &'a [T] {
        // SAFETY: its size counts them, and a tuple that the program has is filled.
        unsafe { self.0.items(PyTupleObject::ob_item).cast().slice(self.len()) }
    }

    #[inline(always)]
    pub fn cells<'a>(self) -> &'a [ObjCell] {
        // SAFETY: its size counts them.
        unsafe { self.0.items(PyTupleObject::ob_item).cast().slice(self.len()) }
    }

    /// Has the collector track it, as CPython does with every tuple that `t[a:b]` makes.
    pub fn ensure_tracked(self) {
        if self.len() > 0 && imports::PyObject_GC_IsTracked(*self) == 0 {
            // SAFETY: it is whole and untracked. Only the empty tuple has no header for the collector.
            unsafe { imports::PyObject_GC_Track(*self) }
        }
    }
}

object_view! {
    pub struct List(PyListObject) of List;
}

impl List {
    members! {
        pub fn len, fn set_len: usize = PyVarObject::ob_size;
        /// It is -1 while the list is being sorted.
        pub fn capacity: i64 = PyListObject::allocated;
    }

    /// Appends as many of the items as there is room for.
    #[inline(always)]
    pub fn fill(self, items: impl Iterator<Item = Owned>) {
        let (places, mut length) = (self.0.get(PyListObject::ob_item), self.len() as i64);
        for (index, item) in (length..self.capacity()).zip(items) {
            // SAFETY: the index is below the capacity.
            unsafe { ObjCell::of(places.offset(index).cell()) }.init(Some(item));
            length += 1;
        }
        self.set_len(length as usize);
    }

    /// The list must not change while they are in use.
    #[inline(always)]
    pub fn items<'a>(self) -> &'a [Obj] {
        // SAFETY: its size counts them, and a list that the program has is filled.
        unsafe { self.0.get(PyListObject::ob_item).cast().slice(self.len()) }
    }

    /// The list must not be resized while they are in use.
    #[inline(always)]
    pub fn cells<'a>(self) -> &'a [ObjCell] {
        // SAFETY: its size counts them.
        unsafe { self.0.get(PyListObject::ob_item).cast().slice(self.len()) }
    }

    /// Negative if there is no memory.
    #[inline(always)]
    pub fn append(self, item: Owned) -> i32 {
        let length = self.len();
        if length as i64 >= self.capacity() {
            // SAFETY: the list is full.
            return unsafe { imports::_PyList_AppendTakeRefListResize(self, item) };
        }
        // SAFETY: the index is below the capacity.
        unsafe { ObjCell::of(self.0.get(PyListObject::ob_item).offset(length as i64).cell()) }.init(Some(item));
        self.set_len(length + 1);
        0
    }

    /// Takes the last item, and gives back no memory.
    #[inline(always)]
    pub fn take_last(self) -> Option<Owned> {
        // SAFETY: the place is no longer counted.
        let item = unsafe { self.cells().last()?.steal() };
        self.set_len(self.len() - 1);
        item
    }

    /// The same for any item.
    #[inline(always)]
    pub fn take_at(self, index: usize) -> Option<Owned> {
        let from_item = self.cells().get(index..)?;
        // SAFETY: the item's place is overwritten or no longer counted, and the others move within the list.
        unsafe {
            let (item, place) = (from_item.first()?.steal(), self.0.get(PyListObject::ob_item).offset(index as i64));
            if from_item.len() > 1 {
                let place = place.address() as *mut usize;
                place.copy_from(place.add(1), from_item.len() - 1);
            }
            self.set_len(self.len() - 1);
            item
        }
    }

    /// Exchanges the items of two lists, with their room.
    pub fn swap_items(self, other: List) {
        self.0.cell(PyListObject::ob_item).swap(other.0.cell(PyListObject::ob_item));
        self.0.cell(PyListObject::allocated).swap(other.0.cell(PyListObject::allocated));
        self.0.cell(PyVarObject::ob_size).swap(other.0.cell(PyVarObject::ob_size));
    }

    /// For a list that has no room: says whether it is being sorted.
    pub fn mark_as_sorted(self, is_being_sorted: bool) {
        assert!(self.capacity() <= 0);
        self.0.set(PyListObject::allocated, -i64::from(is_being_sorted));
    }

    /// Empties it without letting go of its items.
    #[inline(always)]
    pub fn forget_items(self) {
        self.set_len(0);
    }
}

object_view! {
    /// A list or a tuple.
    pub struct Sequence(PyVarObject) if |object| Tuple::describes(object) || List::describes(object);
}

impl Sequence {
    members! {
        pub fn len: usize = PyVarObject::ob_size;
    }

    #[inline(always)]
    pub fn items<'a>(self) -> &'a [Obj] {
        match self.downcast::<Tuple>() {
            Some(tuple) => tuple.items(),
            // SAFETY: it is one or the other.
            None => unsafe { self.cast::<List>() }.items(),
        }
    }
}

object_view! {
    pub struct Bytes(PyBytesObject) of Bytes;
}

impl Bytes {
    pub fn from_slice(_: Gil, bytes: &[u8]) -> Option<Owned> {
        // SAFETY: the array has this length.
        unsafe { imports::PyBytes_FromStringAndSize(bytes.as_ptr(), bytes.len()) }
    }

    /// Neither part is empty.
    #[inline]
    pub fn concatenate(_: Gil, first: &[u8], second: &[u8]) -> Option<Owned> {
        assert!(!first.is_empty() && !second.is_empty());
        // SAFETY: CPython shares no object of this size, and leaves its bytes to be filled in.
        unsafe {
            let made = imports::PyBytes_FromStringAndSize(std::ptr::null(), first.len() + second.len())?;
            let start = made.cast::<Bytes>().0.items(PyBytesObject::ob_sval).address() as *mut u8;
            start.copy_from_nonoverlapping(first.as_ptr(), first.len());
            start.add(first.len()).copy_from_nonoverlapping(second.as_ptr(), second.len());
            Some(made)
        }
    }

    pub fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: its size counts them, and they do not change.
        unsafe { self.0.items(PyBytesObject::ob_sval).slice(self.0.get(PyVarObject::ob_size) as usize) }
    }
}

object_view! {
    pub struct Bytearray(PyByteArrayObject) of Bytearray;
}

impl Bytearray {
    /// It must not change while they are in use.
    pub fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: its size counts them.
        unsafe { self.0.get(PyByteArrayObject::ob_start).slice(self.0.get(PyVarObject::ob_size) as usize) }
    }

    /// Negative if it cannot be resized.
    #[inline]
    pub fn append(self, byte: u8) -> i32 {
        let length = self.0.get(PyVarObject::ob_size);
        if imports::PyByteArray_Resize(self, length as usize + 1) < 0 {
            return -1;
        }
        // SAFETY: it now has this byte.
        unsafe { self.0.get(PyByteArrayObject::ob_start).offset(length).cell() }.set(byte);
        0
    }
}
