//! The cycle collector's list of the objects that it tracks.

use super::Dead;
use crate::cpython::memory::structs::{PyGC_Head, PyInterpreterState};
use crate::cpython::memory::{Live, Ptr};
use crate::cpython::{Obj, c, imports};
use crate::layout::Key;

/// # Safety
///
/// The object's class has `Py_TPFLAGS_HAVE_GC`, and the object is not static.
#[inline(always)]
unsafe fn header(object: Obj) -> Live<PyGC_Head> {
    // SAFETY: by the contract.
    unsafe { object.0.ptr().cast::<PyGC_Head>().nth(-1).live() }
}

#[inline(always)]
fn count_tracked(object: Obj, change: i64) {
    if PyInterpreterState::gc_heap_size.exists() {
        object.gil().interpreter().0.cell(PyInterpreterState::gc_heap_size).update(|count| count + change);
    }
}

/// The first releases of 3.14 have an incremental collector, which keeps flags in the links of its lists.
#[inline(always)]
fn has_plain_lists() -> bool {
    PyInterpreterState::gc_generation0.exists()
}

/// Puts a new object last in the youngest generation.
///
/// # Safety
///
/// It has a header, and is not tracked.
#[inline(always)]
pub(super) unsafe fn track(object: Obj) {
    if !has_plain_lists() {
        // SAFETY: by the contract.
        return unsafe { imports::PyObject_GC_Track(object) };
    }
    let address = |header: Live<PyGC_Head>| header.ptr().address() as u64;
    // SAFETY: by the contract. A generation is a ring of headers.
    unsafe {
        let (header, young) =
            (header(object), object.gil().interpreter().0.get(PyInterpreterState::gc_generation0).live());
        let last = Ptr::<PyGC_Head>::at(young.get(PyGC_Head::_gc_prev) as usize).live();
        last.set(PyGC_Head::_gc_next, address(header));
        header.set(PyGC_Head::_gc_prev, address(last));
        header.set(PyGC_Head::_gc_next, address(young));
        young.set(PyGC_Head::_gc_prev, address(header));
    }
    count_tracked(object, 1);
}

impl Dead {
    /// It may be untracked already.
    ///
    /// # Safety
    ///
    /// Its class has `Py_TPFLAGS_HAVE_GC`.
    #[inline(always)]
    pub unsafe fn untrack(&self) {
        if !has_plain_lists() {
            // SAFETY: by the contract.
            return unsafe { imports::PyObject_GC_UnTrack(**self) };
        }
        let address_bits = c(Key::_PyGC_PREV_MASK) as u64;
        // SAFETY: by the contract. A generation is a ring of headers.
        unsafe {
            let header = header(**self);
            let Some(next) = Ptr::<PyGC_Head>::at(header.get(PyGC_Head::_gc_next) as usize).optional() else { return };
            let previous = header.get(PyGC_Head::_gc_prev) & address_bits;
            Ptr::<PyGC_Head>::at(previous as usize).live().set(PyGC_Head::_gc_next, next.ptr().address() as u64);
            next.cell(PyGC_Head::_gc_prev).update(|word| word & !address_bits | previous);
            header.set(PyGC_Head::_gc_next, 0);
            header.set(PyGC_Head::_gc_prev, 0);
        }
        count_tracked(**self, -1);
    }
}

impl Obj {
    /// For an instance that the program never saw: keeps its `__del__` from running.
    pub fn skip_finalizer(self) {
        if self.class().has_flag(Key::Py_TPFLAGS_HAVE_GC) && !self.is_immortal() {
            // SAFETY: it has just been checked.
            let flags = unsafe { header(self) }.cell(PyGC_Head::_gc_prev);
            flags.update(|word| word | c(Key::_PyGC_PREV_MASK_FINALIZED) as u64);
        }
    }
}
