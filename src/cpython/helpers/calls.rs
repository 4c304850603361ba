//! Making functions, and calling them.

use super::built;
use crate::cpython::bytecode::has_flag;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::{_PyRuntime, Obj, Owned};
use crate::cpython::shim;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static _PyFunction_Vectorcall;
    fn PyFunction_New(code: Obj, globals: Obj) -> Obj;
    fn _PyFunction_SetVersion(function: Obj, version: u32);
    fn _Py_Check_ArgsIterable(thread: Thread, callable: Obj, args: Obj) -> i32;
    fn _Py_CheckFunctionResult(thread: Thread, callable: Obj, result: Obj, place: Ptr) -> Obj;
    fn PySequence_Tuple(iterable: Obj) -> Owned;
    fn PyObject_Vectorcall(callable: Obj, args: Ptr, positional: usize, keywords: Obj) -> Obj;
    fn PyObject_Call(callable: Obj, args: Obj, keywords: Obj) -> Obj;
    fn _PyEvalFramePushAndInit_Ex(
        thread: Thread, function: StackRef, locals: Obj, count: usize, args: Obj, keywords: Obj, previous: Frame,
    ) -> Frame;
    fn _PyEval_EvalFrameDefault(thread: Thread, frame: Frame, throw: i32) -> Obj;
}

pub(super) extern "C" fn make_function(code: Obj, globals: Obj) -> Obj {
    let function = PyFunction_New(code, globals);
    if !function.is_null() {
        _PyFunction_SetVersion(function, code.get(Key::PyCodeObject_co_version));
    }
    function
}

pub(super) extern "C" fn new_function(code: Obj, globals: Obj, builtins: Obj, module: Obj) -> Obj {
    let function = built(|| make_function(code, globals));
    // The globals may have changed since the function was due. They still hold what is replaced.
    for (member, value) in
        [(Key::PyFunctionObject_func_builtins, builtins), (Key::PyFunctionObject_func_module, module)]
    {
        let found: Obj = function.get(member);
        function.set(member, value.incref());
        found.decref();
    }
    function
}

#[inline]
pub(super) extern "C" fn call_plain(definition: Ptr, receiver: Obj, args: Ptr, count: usize) -> Obj {
    let function: Ptr = definition.get(Key::PyMethodDef_ml_meth);
    let has = |flag| i64::from(definition.get::<i32>(Key::PyMethodDef_ml_flags)) & c(flag) != 0;
    if !has(Key::METH_FASTCALL) {
        function.function::<extern "C" fn(Obj, Obj) -> Obj>()(
            receiver,
            if count == 0 { Obj::NULL } else { args.read() },
        )
    } else if has(Key::METH_KEYWORDS) {
        function.function::<extern "C" fn(Obj, Ptr, usize, Obj) -> Obj>()(receiver, args, count, Obj::NULL)
    } else {
        function.function::<extern "C" fn(Obj, Ptr, usize) -> Obj>()(receiver, args, count)
    }
}

// These differ from `call_plain` only in what the DSL says of them.
pub(super) use {call_plain as call_deque, call_plain as next_random};

pub(super) extern "C" fn random_float(definition: Ptr, generator: Obj) -> Obj {
    call_plain(definition, generator, Ptr::NULL, 0)
}

pub(super) extern "C" fn call_unpacked(callable: Obj, args: Obj, keywords: Obj) -> Obj {
    // They are let go in the opposite order.
    let (callable, mut args, keywords) = (Owned(callable), Owned(args), Owned(keywords));
    let thread = Thread::current();
    if !args.0.is_a(Known::Tuple) {
        if _Py_Check_ArgsIterable(thread, callable.0, args.0) < 0 {
            return Obj::NULL;
        }
        let tuple = PySequence_Tuple(args.0);
        if tuple.0.is_null() {
            return Obj::NULL;
        }
        args = tuple;
    }
    let is_ordinary = callable.0.is_a(Known::Function)
        && callable.0.get::<Ptr>(Key::PyFunctionObject_vectorcall) == _PyFunction_Vectorcall()
        && has_flag(callable.0.get(Key::PyFunctionObject_func_code), Key::CO_OPTIMIZED)
        && thread.interpreter().get::<Ptr>(Key::PyInterpreterState_eval_frame).is_null();
    if !is_ordinary {
        return PyObject_Call(callable.0, args.0, keywords.0);
    }
    let (function, count) = (StackRef::stolen(callable.release()), args.0.size());
    let frame = _PyEvalFramePushAndInit_Ex(
        thread,
        function,
        Obj::NULL,
        count,
        args.release(),
        keywords.release(),
        thread.frame(),
    );
    if frame.is_null() { Obj::NULL } else { _PyEval_EvalFrameDefault(thread, frame, 0) }
}

/// Whether [`call_plain`] can call the function with this many arguments.
#[inline]
pub fn takes(definition: Ptr, count: usize) -> bool {
    let flags = i64::from(definition.get::<i32>(Key::PyMethodDef_ml_flags)) & !c(Key::METH_COEXIST);
    flags == c(Key::METH_NOARGS) && count == 0
        || flags == c(Key::METH_O) && count == 1
        || flags & !c(Key::METH_KEYWORDS) == c(Key::METH_FASTCALL)
}

pub(super) extern "C" fn call_foreign(thread: Thread, callable: Obj, keywords: Obj, args: Ptr, count: usize) -> Obj {
    // The finisher looks for the hidden frame that calls it.
    if thread.frame().is_hidden() && Some(callable) != shim::finisher() {
        return call_from_hidden_frame(thread, callable, keywords, args, count);
    }
    // A C function must either return something or set an exception.
    let checked = |result: Obj| {
        let is_in_order = !result.is_null() && thread.get::<Obj>(Key::PyThreadState_current_exception).is_null();
        if is_in_order { result } else { _Py_CheckFunctionResult(thread, callable, result, Ptr::NULL) }
    };
    if !keywords.is_null() {
        return PyObject_Vectorcall(callable, args, count - keywords.size(), keywords);
    }
    if callable.is_a(Known::BuiltinFunction) {
        let definition = callable.get(Key::PyCFunctionObject_m_ml);
        if takes(definition, count) {
            return checked(call_plain(definition, callable.get(Key::PyCFunctionObject_m_self), args, count));
        }
    } else if callable.is_a(Known::MethodDescriptor) && count > 0 {
        let (definition, receiver): (Ptr, Obj) = (callable.get(Key::PyMethodDescrObject_d_method), args.read());
        if receiver.class() == callable.get(Key::PyDescrObject_d_type) && takes(definition, count - 1) {
            return checked(call_plain(definition, receiver, args.offset(8), count - 1));
        }
    }
    PyObject_Vectorcall(callable, args, count, Obj::NULL)
}

#[cold]
fn call_from_hidden_frame(thread: Thread, callable: Obj, keywords: Obj, args: Ptr, count: usize) -> Obj {
    thread.without_hidden_frames(|| call_foreign(thread, callable, keywords, args, count))
}

pub(super) extern "C" fn has_audit_hooks() -> i64 {
    let lists = [
        _PyRuntime().at(Key::runtime_audit_hooks),
        Thread::current().interpreter().at(Key::PyInterpreterState_audit_hooks),
    ];
    lists.iter().any(|list| !list.read::<Ptr>().is_null()).into()
}
