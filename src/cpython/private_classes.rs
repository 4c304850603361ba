//! Objects and classes of our own, which the program never meets.

use super::memory::Ptr;
use super::memory::structs::{PyMappingMethods, PyObject, PyTypeObject};
use super::{Class, Gil, Obj, Thread, c, imports};
use crate::layout::Key;
use crate::uops::Known;

fn leak<S>(words: Vec<usize>) -> super::memory::Live<S> {
    // SAFETY: each caller gives the words of an `S`.
    unsafe { Ptr::at(words.leak().as_mut_ptr() as usize).live() }
}

/// An immortal, zeroed instance that only its address distinguishes.
pub(super) fn new_marker(class: Class) -> Obj {
    let marker = Obj(leak(vec![0; 4]));
    marker.0.set(PyObject::ob_refcnt_full, c(Key::IMMORTAL_REFCOUNT));
    marker.set_class(class);
    marker
}

/// A copy of `object` that no list of subclasses mentions. Only its slots are ever used.
pub(super) fn private_class(gil: Gil) -> Class {
    // SAFETY: the class has this size.
    let words = unsafe { gil.class(Known::Object).0.ptr().cast().slice(c(Key::sizeof_PyTypeObject) as usize / 8) };
    Class(leak(words.to_vec()))
}

/// The class of the object that ignores every store of an item or attribute, whatever the value is.
pub(super) fn sink_class(gil: Gil) -> Class {
    extern "C" fn ignore(_: Obj, _: Obj, _: Option<Obj>) -> i32 {
        0
    }
    let (class, mapping) =
        (private_class(gil), leak::<PyMappingMethods>(vec![0; c(Key::sizeof_PyMappingMethods) as usize / 8]));
    mapping.set(PyMappingMethods::mp_ass_subscript, Some(ignore));
    class.0.set(PyTypeObject::tp_as_mapping, mapping.ptr());
    class.0.set(PyTypeObject::tp_setattro, Some(ignore));
    class
}

pub(super) fn allow_recursion(gil: Gil, change: i32) {
    let thread = Thread::current(gil);
    thread.set_recursion_remaining(thread.recursion_remaining() + change);
}

/// The class of the object that raises the recursion limit by one for as long as it lives. A hidden frame holds one,
/// since the C code that it stands for would not count as a call.
pub(super) fn credit_class(gil: Gil) -> Class {
    extern "C" fn deallocate(credit: Obj) {
        allow_recursion(credit.gil(), -1);
        // SAFETY: it is dead, and came from `_PyObject_New`.
        unsafe { imports::PyObject_Free(credit.0.ptr()) }
    }
    let class = private_class(gil);
    class.0.set(PyTypeObject::tp_dealloc, Some(deallocate));
    class
}
