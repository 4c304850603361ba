//! Iteration over anything.

use super::built;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::imports;
use crate::layout::Key;
use crate::uops::{Known, Pair};

imports! {
    static PyExc_StopIteration;
    fn _PyEval_GetIter(iterable: StackRef, index: &mut StackRef, mode: i32) -> StackRef;
    fn _PyEval_MonitorRaise(thread: Thread, frame: Frame, instruction: usize);
    fn PyErr_Occurred() -> Obj;
    fn PyErr_ExceptionMatches(class: Obj) -> i32;
    fn PyErr_Clear();
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Obj;
}

pub(super) extern "C" fn get_iterator(iterable: Obj, mode: i64) -> Obj {
    let mut index = StackRef::borrowed(Obj::NULL);
    let iterator = _PyEval_GetIter(StackRef::borrowed(iterable), &mut index, mode as i32);
    // Failure is a tagged word of its own, below any object's address.
    if iterator.0 < 8 { Obj::NULL } else { iterator.into_owned() }
}

pub(super) extern "C" fn next_item(thread: Thread, iterator: Obj) -> Obj {
    thread.without_hidden_frames(|| next_plain_item(iterator))
}

#[inline]
pub extern "C" fn next_plain_item(iterator: Obj) -> Obj {
    let item =
        iterator.class().type_slot(Key::PyTypeObject_tp_iternext).function::<extern "C" fn(Obj) -> Obj>()(iterator);
    if !item.is_null() {
        return item;
    }
    if !PyErr_Occurred().is_null() {
        if PyErr_ExceptionMatches(PyExc_StopIteration().read()) == 0 {
            return Obj::NULL;
        }
        // The iterator may have turned monitoring on.
        let thread = Thread::current();
        _PyEval_MonitorRaise(thread, thread.frame(), thread.frame().get(Key::_PyInterpreterFrame_instr_ptr));
        PyErr_Clear();
    }
    Known::Exhausted.into()
}

/// `inner` holds one iterator, which is its own.
pub(super) extern "C" fn new_map(inner: Obj, function: Obj) -> Obj {
    let args = [function, inner.tuple_items()[0]];
    built(|| PyObject_Vectorcall(Known::Map.into(), args.as_ptr(), args.len(), Obj::NULL))
}

/// A `_PyObjectIndexPair`. Without an item, a negative position means an exception.
#[repr(C)]
struct ItemAndPosition(Obj, i64);

pub extern "C" fn item_at(sequence: Obj, index: i64) -> Pair<Obj, i64> {
    let slot = sequence.class().type_slot(Key::PyTypeObject__tp_iteritem);
    let ItemAndPosition(item, following) =
        slot.function::<extern "C" fn(Obj, i64) -> ItemAndPosition>()(sequence, index);
    Pair(if item.is_null() && following >= 0 { Known::Exhausted.into() } else { item }, following)
}
