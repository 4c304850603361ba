//! What CPython 3.13 lacks of 3.14. `dsl/overlays/3.13.uops` has the instructions that differ.

use std::ffi::{c_char, c_int};

use super::{Maker, Series, Substitute, exported, needing, own};
use crate::cpython::binding::find_symbol;
use crate::cpython::bytecode::Decoded;
use crate::cpython::imports::{self, Import};
use crate::cpython::memory::structs::PyObject;
use crate::cpython::{
    Class, ClassSlot, Code, Frame, Generator, Gil, Name, Obj, Owned, Part, Set, StackRef, Str, Thread, Tuple, c,
    operations, raise,
};
use crate::layout::Key;
use crate::uops::Known;

pub(super) static SERIES: Series = Series {
    number: 0x30d,
    newer: Some(&super::v3_14::SERIES),
    opcodes: include_str!("../../../layouts/opcodes/3.13.txt"),
    substitute,
    maker,
    translate,
    errors: super::v3_14::ERRORS,
};

fn substitute(import: Import) -> Option<Substitute> {
    use Import::*;
    const AWAITING: &[&str] = &["_PyCoro_GetAwaitableIter", "_PyEval_FormatAwaitableError", "_PyErr_FormatFromCause"];
    Some(match import {
        _PyEvalFramePushAndInit => needing(&["_PyEvalFramePushAndInit"], own!(push_frame)),
        _PyEval_GetANext => needing(AWAITING, own!(next_awaitable)),
        _PyEval_GetAwaitable => needing(AWAITING, own!(awaitable)),
        _PyEval_ImportName => own!(import_name),
        _PyEval_LoadGlobalStackRef => own!(load_global),
        _PyEval_LoadName => own!(load_name),
        _PyEval_UnpackIterableStackRef => Substitute::Symbol("_PyEval_UnpackIterable"),
        _PySet_AddTakeRef => own!(add_to_set),
        _Py_Check_ArgsIterable => needing(&["_PyObject_FunctionStr"], own!(check_iterable)),
        _PyEval_ExceptionGroupMatch | _PyEval_ImportFrom | _PyEval_SpecialMethodCanSuggest => Substitute::Unused,
        _PyInterpolation_Build | _PyTemplate_Build | _PyObject_LookupSpecialMethod | _Py_SpecialMethods => {
            Substitute::Unused
        }
        _ => return None,
    })
}

fn maker(known: Known) -> Option<Maker> {
    (known == Known::InitCleanup).then_some(init_cleanup)
}

fn translate(instruction: &mut Decoded) {
    if instruction.is(Key::op_BINARY_SUBSCR) {
        instruction.replace(Key::op_BINARY_OP, c(Key::NB_SUBSCR) as u32);
    }
}

exported! {
    fn push_unlinked_frame(
        thread: Thread, function: StackRef, locals: Option<Owned>, args: *const StackRef, count: usize, names: Option<Tuple>
    ) -> Option<Frame> = "_PyEvalFramePushAndInit";
    fn awaitable_iterator(value: Obj) -> Option<Owned> = "_PyCoro_GetAwaitableIter";
    fn word_awaitable_error(thread: Thread, class: Class, place: c_int) -> () = "_PyEval_FormatAwaitableError";
    fn function_name(callable: Obj) -> Option<Owned> = "_PyObject_FunctionStr";
}

/// One like CPython's own, which is immortal too.
fn init_cleanup(gil: Gil) -> Option<usize> {
    let code = Code::assemble_glue(gil)?.leak();
    (*code).0.set(PyObject::ob_refcnt_full, c(Key::IMMORTAL_REFCOUNT));
    Some(code.address())
}

unsafe extern "C" fn push_frame(
    thread: Thread,
    function: StackRef,
    locals: Option<Owned>,
    args: *const StackRef,
    count: usize,
    names: Option<Tuple>,
    previous: Frame,
) -> Option<Frame> {
    // SAFETY: the caller's promises are the same.
    unsafe { push_unlinked_frame(thread, function, locals, args, count, names) }
        .inspect(|it| it.set_previous(Some(previous)))
}

extern "C" fn awaitable(value: Obj, place: c_int) -> Option<Owned> {
    // SAFETY: any object will do, and the place is the argument of a `GET_AWAITABLE`.
    let iterator = unsafe {
        awaitable_iterator(value)
            .or_else(|| (word_awaitable_error(Thread::current(value.gil()), value.class(), place), None).1)?
    };
    if iterator.is_a(Known::Coroutine)
        && Generator::of(*iterator).is_some_and(|it| it.is_in(Key::FRAME_SUSPENDED_YIELD_FROM))
    {
        return (raise(imports::PyExc_RuntimeError(value.gil()), c"coroutine is being awaited already", &[]), None).1;
    }
    Some(iterator)
}

extern "C" fn next_awaitable(iterator: Obj) -> Option<Owned> {
    type FormatFromCause = unsafe extern "C" fn(Class, *const c_char, ...) -> Option<Owned>;
    let class = imports::PyExc_TypeError(iterator.gil());
    let next = operations::async_next(iterator).unwrap_or_else(|| {
        let format = c"'async for' requires an iterator with __anext__ method, got %.100s";
        (raise(class, format, &[Part::Text(iterator.class().name())]), None).1
    })?;
    if iterator.is_a(Known::AsyncGenerator) {
        return Some(next);
    }
    // SAFETY: any object will do. The other function takes a format, which has one string in it.
    unsafe {
        awaitable_iterator(*next).or_else(|| {
            let format = c"'async for' received an invalid object from __anext__: %.100s";
            let raise = std::mem::transmute::<usize, FormatFromCause>(find_symbol("_PyErr_FormatFromCause")?);
            raise(class, format.as_ptr(), next.class().name().as_ptr())
        })
    }
}

/// `None` if there is no such key. Otherwise its value, or else an exception is set.
fn item(mapping: Obj, name: Str) -> Option<Option<Owned>> {
    let mut value = None;
    (imports::PyMapping_GetOptionalItem(mapping, *name, &mut value) != 0).then_some(value)
}

fn undefined(name: Str) -> Option<Owned> {
    (Thread::current(name.gil()).raise_undefined(*name), None).1
}

extern "C" fn import_name(
    thread: Thread,
    builtins: Obj,
    globals: Obj,
    locals: Option<Obj>,
    name: Obj,
    names: Obj,
    level: Obj,
) -> Option<Owned> {
    let gil = thread.gil();
    let import = item(builtins, gil.name(Name::Import))
        .unwrap_or_else(|| (raise(imports::PyExc_ImportError(gil), c"__import__ not found", &[]), None).1)?;
    import.call(&[name, globals, locals.unwrap_or(gil.none()), names, level], None)
}

extern "C" fn load_global(globals: Obj, builtins: Obj, name: Str, result: &mut StackRef) {
    let value = item(globals, name).or_else(|| item(builtins, name)).unwrap_or_else(|| undefined(name));
    *result = StackRef::stolen_or_null(value);
}

extern "C" fn load_name(thread: Thread, frame: Frame, name: Str) -> Option<Owned> {
    let Some(locals) = frame.namespace().get() else {
        return (raise(imports::PyExc_SystemError(thread.gil()), c"no locals found", &[]), None).1;
    };
    let global = || {
        let mut value = None;
        (imports::PyDict_GetItemRef(frame.globals()?, *name, &mut value) != 0).then_some(value)
    };
    item(locals, name).or_else(global).or_else(|| item(frame.builtins()?, name)).unwrap_or_else(|| undefined(name))
}

extern "C" fn add_to_set(set: Set, key: Owned) -> c_int {
    imports::PySet_Add(set, *key)
}

extern "C" fn check_iterable(thread: Thread, callable: Obj, args: Obj) -> c_int {
    if args.class().has_slot(ClassSlot::Iter) || imports::PySequence_Check(args) != 0 {
        return 0;
    }
    // SAFETY: any object will do.
    if let Some(name) = unsafe { function_name(callable) } {
        let parts = [Part::Object(*name), Part::Text(args.class().name())];
        raise(imports::PyExc_TypeError(thread.gil()), c"%S argument after * must be an iterable, not %.200s", &parts);
    }
    -1
}
