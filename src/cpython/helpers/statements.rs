//! `with`, `match`, imports and the intrinsics.

use crate::cpython::errors::raise;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::Pair;

imports! {
    static PyExc_TypeError;
    static _Py_SpecialMethods;
    static _PyIntrinsics_UnaryFunctions;
    static _PyIntrinsics_BinaryFunctions;
    fn PyErr_Occurred() -> Obj;
    fn PyException_GetTraceback(exception: Obj) -> Owned;
    fn _PyObject_LookupSpecialMethod(name: Obj, method_and_owner: &mut [StackRef; 2]) -> i32;
    fn _PyEval_SpecialMethodCanSuggest(owner: Obj, which: i32) -> bool;
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Obj;
    fn _PyEval_MatchKeys(thread: Thread, subject: Obj, keys: Obj) -> Obj;
    fn _PyEval_MatchClass(thread: Thread, subject: Obj, class: Obj, positional: i64, names: Obj) -> Obj;
    fn _PyEval_ImportName(
        thread: Thread, builtins: Obj, globals: Obj, locals: Obj, name: Obj, names: Obj, level: Obj,
    ) -> Obj;
    fn _PyEval_LazyImportName(
        thread: Thread, builtins: Obj, globals: Obj, locals: Obj, name: Obj, names: Obj, level: Obj, lazy: i32,
    ) -> Obj;
    fn _PyEval_ImportFrom(thread: Thread, source: Obj, name: Obj) -> Obj;
    fn _PyEval_LazyImportFrom(thread: Thread, frame: Frame, source: Obj, name: Obj) -> Obj;
}

/// The `_Py_SpecialMethod` for an oparg of `LOAD_SPECIAL`.
pub fn special_method_entry(which: i64) -> Ptr {
    _Py_SpecialMethods().offset(which * c(Key::sizeof__Py_SpecialMethod))
}

pub(super) extern "C" fn load_special(owner: Obj, which: i64) -> Pair<Obj, i64> {
    let entry = special_method_entry(which);
    let mut found = [StackRef::borrowed(Obj::NULL), StackRef::borrowed(owner)];
    let status = _PyObject_LookupSpecialMethod(entry.get(Key::_Py_SpecialMethod_name), &mut found);
    if status == 0 {
        let suggests = _PyEval_SpecialMethodCanSuggest(owner, which as i32);
        let message = if suggests { Key::_Py_SpecialMethod_error_suggestion } else { Key::_Py_SpecialMethod_error };
        raise(PyExc_TypeError(), entry.get::<Ptr>(message).c_string(), [owner.0]);
    }
    let is_unbound = !found[1].object().is_null();
    Pair(if status > 0 { found[0].into_owned() } else { Obj::NULL }, is_unbound.into())
}

pub(super) extern "C" fn exit_context(callable: Obj, receiver: Obj, exception: Obj) -> Obj {
    let traceback = PyException_GetTraceback(exception);
    let args = [receiver, exception.class(), exception, traceback.0.present().unwrap_or(Known::None.into())];
    let args = &args[usize::from(receiver.is_null())..];
    PyObject_Vectorcall(callable, args.as_ptr(), args.len(), Obj::NULL)
}

pub(super) extern "C" fn match_keys(subject: Obj, keys: Obj) -> Obj {
    _PyEval_MatchKeys(Thread::current(), subject, keys)
}

pub(super) extern "C" fn match_class(subject: Obj, class: Obj, positional: i64, names: Obj) -> Obj {
    let values = _PyEval_MatchClass(Thread::current(), subject, class, positional, names);
    if values.is_null() && PyErr_Occurred().is_null() { Known::None.into() } else { values }
}

pub(super) extern "C" fn import_name(name: Obj, names: Obj, level: Obj, flags: i64) -> Obj {
    const LAZY: i64 = 1;
    const EAGER: i64 = 2;
    let thread = Thread::current();
    let [builtins, globals, locals] =
        [Key::_PyInterpreterFrame_f_builtins, Key::_PyInterpreterFrame_f_globals, Key::_PyInterpreterFrame_f_locals]
            .map(|member| thread.frame().get(member));
    if flags & EAGER != 0 {
        _PyEval_ImportName(thread, builtins, globals, locals, name, names, level)
    } else {
        _PyEval_LazyImportName(thread, builtins, globals, locals, name, names, level, (flags & LAZY) as i32)
    }
}

pub(super) extern "C" fn import_from(source: Obj, name: Obj) -> Obj {
    let thread = Thread::current();
    if source.is_a(Known::LazyImport) {
        _PyEval_LazyImportFrom(thread, thread.frame(), source, name)
    } else {
        _PyEval_ImportFrom(thread, source, name)
    }
}

pub(super) extern "C" fn intrinsic_1(which: i64, value: Obj) -> Obj {
    let entry = _PyIntrinsics_UnaryFunctions().offset(which * c(Key::sizeof_intrinsic_func1_info));
    entry.get::<Ptr>(Key::intrinsic_func1_info_func).function::<extern "C" fn(Thread, Obj) -> Obj>()(
        Thread::current(),
        value,
    )
}

pub(super) extern "C" fn intrinsic_2(which: i64, first: Obj, second: Obj) -> Obj {
    let entry = _PyIntrinsics_BinaryFunctions().offset(which * c(Key::sizeof_intrinsic_func2_info));
    let function =
        entry.get::<Ptr>(Key::intrinsic_func2_info_func).function::<extern "C" fn(Thread, Obj, Obj) -> Obj>();
    function(Thread::current(), first, second)
}
