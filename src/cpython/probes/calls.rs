//! Probes of callables.

use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use super::{Args, Context, require};
use crate::cpython::class::interned;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c, imports};
use crate::cpython::watchers;
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static _PyFunction_Vectorcall;
    static PyType_GenericAlloc;
    fn PyModule_GetDef(module: Obj) -> Ptr;
}

/// Keeps a part of the standard library alive for good, which no program can tell.
pub(super) fn pin(object: Obj) -> Obj {
    static PINNED: LazyLock<Mutex<FxHashSet<Obj>>> = LazyLock::new(Mutex::default);
    if PINNED.lock().unwrap_or_else(PoisonError::into_inner).insert(object) {
        object.incref();
    }
    object
}

/// Whether `module`, which may be anything or null, is the extension module of this name.
pub(super) fn is_from_module(module: Obj, name: &str) -> bool {
    let definition = module.present().filter(|module| module.is_a(Known::Module)).map(PyModule_GetDef);
    definition.and_then(Ptr::non_null).is_some_and(|definition| is_text(definition.get(Key::PyModuleDef_m_name), name))
}

fn is_text(string: Ptr, expected: &str) -> bool {
    !string.is_null() && string.c_string().to_bytes() == expected.as_bytes()
}

pub(super) fn builtin(_: &Context, args: Args) -> Option<Obj> {
    let callable = args.object(0);
    require(callable.is_a(Known::BuiltinFunction))?;
    let (module, name) = args.text(1).split_once('.')?;
    require(is_text(callable.get::<Ptr>(Key::PyCFunctionObject_m_ml).get(Key::PyMethodDef_ml_name), name))?;
    is_from_module(callable.get(Key::PyCFunctionObject_m_self), module).then(|| pin(callable))
}

pub(super) fn builtin_method(_: &Context, args: Args) -> Option<Obj> {
    let callable = args.object(0);
    require(callable.is_a(Known::MethodDescriptor))?;
    (args.object(1).lookup(args.name(2)) == Some(callable)).then_some(callable)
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
