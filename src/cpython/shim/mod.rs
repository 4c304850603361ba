//! Hidden frames, which stand in for C code that calls back into Python, so that a trace can follow
//! the call. `dsl/operators.uops` and `dsl/consumers.uops` explain how they are used.

mod assembler;
mod async_send;
mod finish;
mod frames;
pub mod interpreter;
mod programs;
mod sum;

pub use finish::{AFTER_IN_PLACE, Operator, comparison, finisher, loop_length};
pub use programs::{Program, code};

use super::bytecode::has_flag;
use super::frame::Thread;
use super::object::Obj;
use super::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn _PyObject_New(class: Obj) -> Obj;
    fn PyObject_Free(object: Obj);
}

impl Obj {
    /// For a code object: whether it belongs to a frame that the program never sees, ours or CPython's.
    pub fn is_hidden_code(self) -> bool {
        has_flag(self, Key::CO_NO_MONITORING_EVENTS)
    }
}

/// A copy of `object` that no list of subclasses mentions. Only its slots are ever used.
fn private_class() -> Ptr {
    let words = Obj::from(Known::Object).slice::<usize>(c(Key::sizeof_PyTypeObject) as usize / 8);
    Ptr(words.to_vec().leak().as_mut_ptr() as usize)
}

/// The class of the object that ignores every store of an item or attribute, whatever the value is.
pub fn sink_class() -> Ptr {
    extern "C" fn ignore(_: Obj, _: Obj, _: Obj) -> i32 {
        0
    }
    let class = private_class();
    let mapping = Ptr(vec![0_usize; c(Key::sizeof_PyMappingMethods) as usize / 8].leak().as_mut_ptr() as usize);
    mapping.set(Key::PyMappingMethods_mp_ass_subscript, ignore as extern "C" fn(_, _, _) -> _);
    class.set(Key::PyTypeObject_tp_as_mapping, mapping);
    class.set(Key::PyTypeObject_tp_setattro, ignore as extern "C" fn(_, _, _) -> _);
    class
}

fn allow_recursion(change: i32) {
    let remaining = Thread::current().at(Key::PyThreadState_py_recursion_remaining);
    remaining.write(remaining.read::<i32>() + change);
}

/// The class of the object that raises the recursion limit by one for as long as it lives.
pub fn credit_class() -> Ptr {
    extern "C" fn deallocate(credit: Obj) {
        allow_recursion(-1);
        PyObject_Free(credit);
    }
    let class = private_class();
    class.set(Key::PyTypeObject_tp_dealloc, deallocate as extern "C" fn(_));
    class
}

/// Null if there is no memory.
pub fn new_credit() -> Obj {
    _PyObject_New(Known::Credit.into()).present().inspect(|_| allow_recursion(1)).unwrap_or_default()
}
