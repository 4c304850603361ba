//! Making functions, and calling them.

use super::built;
use crate::cpython::bytecode::has_flag;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static _PyFunction_Vectorcall;
    fn PyFunction_New(code: Obj, globals: Obj) -> Obj;
    fn _PyFunction_SetVersion(function: Obj, version: u32);
    fn _Py_Check_ArgsIterable(thread: Thread, callable: Obj, args: Obj) -> i32;
    fn PySequence_Tuple(iterable: Obj) -> Owned;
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
    let function = built(make_function(code, globals));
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
