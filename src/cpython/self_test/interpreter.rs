//! The state of the runtime, the interpreter and the thread, as making and freeing objects changes it.

use super::{PyLong_FromLong, Table, Verdict, expect, made};
use crate::cpython::frame::{StackRef, Thread};
use crate::cpython::object::{_PyRuntime, Obj};
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key::*;
use crate::uops::Known;

imports! {
    fn PyUnicode_FromOrdinal(ordinal: i32) -> Obj;
    fn PyFloat_FromDouble(value: f64) -> Obj;
    fn PyTuple_New(size: isize) -> Obj;
    fn PyCell_New(content: Obj) -> Obj;
    fn PyGC_IsEnabled() -> i32;
    fn PyEval_GetGlobals() -> Obj;
    fn PyEval_GetBuiltins() -> Obj;
}

pub(super) fn check(table: Table) -> Verdict {
    [singletons, free_lists, collector, thread].into_iter().try_for_each(|check| check(table))
}

fn singletons(table: Table) -> Verdict {
    let (ints, characters) = (table.at(_PyRuntime(), runtime_small_ints), table.at(_PyRuntime(), runtime_ascii));
    let (negative, positive) = (table.of(_PY_NSMALLNEGINTS), table.of(_PY_NSMALLPOSINTS));
    let is_shared = |value| made(PyLong_FromLong(value)).is_ok_and(|number| number.0.is_immortal());
    expect(
        "its shared objects",
        *made(PyLong_FromLong(-negative))?.0 == ints
            && is_shared(positive - 1)
            && !is_shared(positive)
            && *PyUnicode_FromOrdinal(3) == characters.offset(3 * table.of(sizeof_ascii_character))
            && *PyTuple_New(0) == table.at(_PyRuntime(), runtime_empty_tuple),
    )?;
    let constants = table.at(Thread::current().interpreter(), PyInterpreterState_common_consts);
    expect("its shared objects", constants.slice::<Obj>(3)[2].is(Known::Tuple))
}

/// An object that is freed straight after it was made goes to the head of its list.
fn free_lists(table: Table) -> Verdict {
    let samples = [
        (PyInterpreterState_object_state_freelists_floats, PyFloat_FromDouble(0.5)),
        (PyInterpreterState_object_state_freelists_ints, PyLong_FromLong(1 << 20)),
        (PyInterpreterState_object_state_freelists_tuples, PyTuple_New(1)),
    ];
    let agrees = samples.map(|(list, object)| {
        let list = table.at(Thread::current().interpreter(), list);
        let before: i64 = table.read(list, _Py_freelist_size);
        made(object).map(drop).is_ok()
            && table.has(list, _Py_freelist_freelist, object)
            && table.has(list, _Py_freelist_size, before + 1)
    });
    expect("its free lists", agrees == [true; 3])
}

/// A new cell is counted, and goes to the end of the youngest generation.
fn collector(table: Table) -> Verdict {
    let interpreter = Thread::current().interpreter();
    let youngest = table.at(interpreter, PyInterpreterState_gc_generations);
    let counts = || {
        (
            table.read::<i32>(youngest, gc_generation_count),
            table.read::<i64>(interpreter, PyInterpreterState_gc_heap_size),
        )
    };
    let (before, cell) = (counts(), made(PyCell_New(Obj::NULL))?);
    let head = cell.0.offset(-table.of(sizeof_PyGC_Head));
    expect(
        "the collector",
        counts() == (before.0.wrapping_add(1), before.1.wrapping_add(1))
            && table.has(interpreter, PyInterpreterState_gc_enabled, PyGC_IsEnabled())
            && table.has(interpreter, PyInterpreterState_gc_generation0, youngest)
            && table.has(youngest, PyGC_Head__gc_prev, head)
            && table.has(head, PyGC_Head__gc_next, youngest),
    )
}

fn thread(table: Table) -> Verdict {
    let thread = Thread::current();
    let limits = [_PyThreadStateImpl_c_stack_soft_limit, _PyThreadStateImpl_c_stack_top];
    let [lowest, top] = limits.map(|member| table.read::<Ptr>(*thread, member));
    expect("the thread state", !lowest.is_null() && lowest < top)?;

    // A host may start uoplift before any Python code runs.
    let (frame, globals) = (thread.frame(), PyEval_GetGlobals());
    if globals.is_null()
        || i64::from(table.read::<u8>(*frame, _PyInterpreterFrame_owner)) != table.of(FRAME_OWNED_BY_THREAD)
    {
        return Ok(());
    }
    expect(
        "frames",
        table.has(*frame, _PyInterpreterFrame_f_globals, globals)
            && table.has(*frame, _PyInterpreterFrame_f_builtins, PyEval_GetBuiltins()),
    )?;
    // It is the only word that is left before those two.
    let is_in_place = table.of(_PyInterpreterFrame_f_funcobj) + 8 == table.of(_PyInterpreterFrame_f_globals);
    let function = || table.read::<StackRef>(*frame, _PyInterpreterFrame_f_funcobj).object();
    expect("frames", is_in_place && function().present().is_some_and(|function| function.is_a(Known::Function)))
}
