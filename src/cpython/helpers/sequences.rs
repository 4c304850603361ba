//! Lists and tuples.

use smallvec::SmallVec;

use super::objects::new_tuple;
use crate::cpython::frame::{StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;

imports! {
    fn _PyEval_UnpackIterableStackRef(thread: Thread, iterable: Obj, before: i32, after: i32, top: *mut StackRef) -> i32;
    fn _PyList_AppendTakeRefListResize(list: Obj, item: Obj) -> i32;
}

pub(super) extern "C" fn unpack(iterable: Obj, before: i64, after: i64) -> Obj {
    let mut stack = SmallVec::<[_; 8]>::from_elem(StackRef::borrowed(Obj::NULL), (before + 1 + after) as usize);
    let top = stack.as_mut_ptr_range().end;
    if _PyEval_UnpackIterableStackRef(Thread::current(), iterable, before as i32, after as i32, top) == 0 {
        return Obj::NULL;
    }
    let items: SmallVec<[Obj; 8]> = stack.iter().rev().map(|item| item.into_owned()).collect();
    new_tuple(Ptr(items.as_ptr() as usize), items.len())
}

pub(super) extern "C" fn list_append(list: Obj, item: Obj) -> i64 {
    let size = list.size();
    if size >= list.get(Key::PyListObject_allocated) {
        return _PyList_AppendTakeRefListResize(list, item).into();
    }
    list.get::<Ptr>(Key::PyListObject_ob_item).offset(8 * size as i64).write(item);
    list.set(Key::PyVarObject_ob_size, size + 1);
    0
}
