//! `with`, `match`, imports and the intrinsics.

use crate::cpython::imports::*;
use crate::cpython::operations::{self, SpecialMethod};
use crate::cpython::{Exception, Gil, Name, Obj, Owned, Part, Thread, Tuple, raise};

pub fn load_special(gil: Gil, owner: Obj, which: i64) -> (Option<Owned>, bool) {
    let special = SpecialMethod::new(gil, which);
    match special.look_up(owner) {
        Some(Some((method, is_unbound))) => return (Some(method), is_unbound),
        Some(None) => {
            let suggests = _PyEval_SpecialMethodCanSuggest(owner, which as i32);
            let format = if suggests { special.error_with_suggestion() } else { special.error() };
            raise(PyExc_TypeError(gil), format, &[Part::Object(owner)]);
        }
        None => {}
    }
    (None, false)
}

pub fn enter_context(gil: Gil, manager: Obj, is_async: i64) -> Option<Owned> {
    let ([enter, exit], kind) = match is_async {
        0 => ([Name::Enter, Name::Exit], [c"", c"__exit__"]),
        _ => ([Name::AsyncEnter, Name::AsyncExit], [c"asynchronous ", c"__aexit__"]),
    };
    let find = |name, format| {
        let method = _PyObject_LookupSpecial(manager, gil.name(name));
        if method.is_none() && PyErr_Occurred(gil).is_none() {
            raise(PyExc_TypeError(gil), format, &[manager.class().name(), kind[0], kind[1]].map(Part::Text));
        }
        method
    };
    let enter = find(enter, c"'%.200s' object does not support the %scontext manager protocol")?;
    let exit = find(exit, c"'%.200s' object does not support the %scontext manager protocol (missed %s method)")?;
    let result = PyObject_CallNoArgs(*enter)?;
    Tuple::new(gil, &[*exit, *result]).map(Owned::upcast)
}

pub fn exit_context(gil: Gil, callable: Obj, receiver: Option<Obj>, exception: Exception) -> Option<Owned> {
    let traceback = PyException_GetTraceback(exception);
    let args = [
        receiver.unwrap_or(callable),
        *exception.class(),
        *exception,
        traceback.as_deref().map_or(gil.none(), |it| *it),
    ];
    callable.call(&args[usize::from(receiver.is_none())..], None)
}

pub fn match_keys(gil: Gil, subject: Obj, keys: Tuple) -> Option<Owned> {
    _PyEval_MatchKeys(Thread::current(gil), subject, keys)
}

pub fn match_class(gil: Gil, subject: Obj, class: Obj, positional: i64, names: Tuple) -> Option<Owned> {
    let values = _PyEval_MatchClass(Thread::current(gil), subject, class, positional, names);
    values.or_else(|| PyErr_Occurred(gil).is_none().then(|| gil.none().new_ref()))
}

pub fn import_name(gil: Gil, name: Obj, names: Obj, level: Obj, flags: i32) -> Option<Owned> {
    const LAZY: i32 = 1;
    const EAGER: i32 = 2;
    let thread = Thread::current(gil);
    let (builtins, globals, locals) =
        (thread.frame().builtins(), thread.frame().globals(), thread.frame().namespace().get());
    if flags & EAGER != 0 {
        _PyEval_ImportName(thread, builtins, globals, locals, name, names, level)
    } else {
        _PyEval_LazyImportName(thread, builtins, globals, locals, name, names, level, flags & LAZY)
    }
}

pub fn import_from(gil: Gil, source: Obj, name: Obj) -> Option<Owned> {
    let thread = Thread::current(gil);
    match source.exactly() {
        Some(lazy) => _PyEval_LazyImportFrom(thread, thread.frame(), lazy, name),
        None => _PyEval_ImportFrom(thread, source, name),
    }
}

/// # Safety
///
/// As for [`operations::unary_intrinsic`].
pub unsafe fn intrinsic_1(gil: Gil, which: i64, value: Obj) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { operations::unary_intrinsic(Thread::current(gil), which, value) }
}

/// # Safety
///
/// As for [`operations::binary_intrinsic`].
pub unsafe fn intrinsic_2(gil: Gil, which: i64, first: Obj, second: Obj) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { operations::binary_intrinsic(Thread::current(gil), which, first, second) }
}
