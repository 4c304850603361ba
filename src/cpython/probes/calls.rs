//! Probes of callables.

use super::{Args, Context, require};
use crate::cpython::bytecode::has_flag;
use crate::cpython::class::interned;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c, imports};
use crate::cpython::watchers;
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static _PyFunction_Vectorcall;
    static PyType_GenericAlloc;
}

pub(super) fn enterable_code(cx: &Context, args: Args) -> Option<Obj> {
    let function = args.object(0);
    require(function.get::<Ptr>(Key::PyFunctionObject_vectorcall) == _PyFunction_Vectorcall())?;
    let code: Obj = function.get(Key::PyFunctionObject_func_code);
    let flags = i64::from(code.get::<i32>(Key::PyCodeObject_co_flags));
    require(flags & c(Key::CO_OPTIMIZED) != 0)?;
    watchers::watch_code(cx.dependent, code);
    Some(code)
}

pub(super) fn version_of(_: &Context, args: Args) -> i64 {
    let version = i64::from(args.object(0).get::<u32>(Key::PyFunctionObject_func_version));
    if version >= c(Key::FUNC_VERSION_FIRST_VALID) { version } else { 0 }
}

/// Whether calling the class makes an instance that can be put off, and then calls `__init__`.
fn allocates_plainly(class: Obj) -> bool {
    let absent = [Key::PyTypeObject_tp_vectorcall, Key::PyTypeObject_tp_finalize, Key::PyTypeObject_tp_del];
    !class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE)
        && !class.has_flag(Key::Py_TPFLAGS_IS_ABSTRACT)
        && class.class().shares_slot(Key::PyTypeObject_tp_call, Known::Type)
        && class.shares_slot(Key::PyTypeObject_tp_new, Known::Object)
        && class.type_slot(Key::PyTypeObject_tp_alloc) == PyType_GenericAlloc()
        && absent.into_iter().all(|slot| class.type_slot(slot).is_null())
}

pub(super) fn initializer(_: &Context, args: Args) -> Option<Obj> {
    require(allocates_plainly(args.object(0)))?;
    args.object(0).lookup(interned!("__init__")).filter(|found| found.is_a(Known::Function))
}

/// Whether the function has only positional parameters, and how many.
fn simple_arity(function: Obj) -> Option<i64> {
    let code: Obj = function.get(Key::PyFunctionObject_func_code);
    require(!has_flag(code, Key::CO_VARARGS) && !has_flag(code, Key::CO_VARKEYWORDS))?;
    (code.get::<i32>(Key::PyCodeObject_co_kwonlyargcount) == 0)
        .then(|| code.get::<i32>(Key::PyCodeObject_co_argcount).into())
}

pub(super) fn has_spare_parameters(_: &Context, args: Args) -> Option<()> {
    require(simple_arity(args.object(0)) != Some(args.int(1)))
}

pub(super) fn initializes_through_c(cx: &Context, args: Args) -> Option<()> {
    require(args.object(0).is_class() && args.object(0).has_flag(Key::Py_TPFLAGS_READY))?;
    let init = initializer(cx, args)?;
    require(!args.object(0).is_a(Known::Type) || simple_arity(init).is_none())
}

pub(super) fn needs_no_initializer(_: &Context, args: Args) -> Option<()> {
    require(allocates_plainly(args.object(0)) && args.object(0).shares_slot(Key::PyTypeObject_tp_init, Known::Object))
}
