//! Raising, unwinding and handling exceptions.

use std::ffi::CStr;

use super::objects::tuple_of;
use crate::cpython::errors::raise;
use crate::cpython::frame::{Frame, Thread};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::runtime::unwinding;
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static PyExc_TypeError;
    static PyExc_RuntimeError;
    static PyExc_StopIteration;
    static PyExc_StopAsyncIteration;
    fn PyErr_GivenExceptionMatches(exception: Obj, classes: Obj) -> i32;
    fn PyErr_SetHandledException(exception: Obj);
    fn _PyEval_CheckExceptTypeValid(thread: Thread, classes: Obj) -> i32;
    fn _PyEval_CheckExceptStarTypeValid(thread: Thread, classes: Obj) -> i32;
    fn _PyEval_ExceptionGroupMatch(
        frame: Frame, exception: Obj, classes: Obj, matched: &mut Obj, rest: &mut Obj,
    ) -> i32;
    fn PyErr_GetHandledException() -> Obj;
    fn PyErr_SetObject(class: Obj, exception: Obj);
    fn PyException_SetCause(exception: Obj, cause: Obj);
    fn PyObject_CallNoArgs(callable: Obj) -> Owned;
}

pub(super) extern "C" fn take_exception() -> Obj {
    unwinding::take_exception(Thread::current())
}

pub(super) extern "C" fn add_traceback(exception: Obj) {
    unwinding::add_traceback(Thread::current().frame(), exception);
}

pub(super) extern "C" fn end_frame() {
    unwinding::end_frame(Thread::current());
}

pub(super) extern "C" fn end_frame_with(result: Obj) -> Obj {
    end_frame();
    result
}

/// An exception, given one or its class. `complaint` is for anything else.
fn instantiate(given: Obj, complaint: &CStr) -> Option<Owned> {
    let is_exception = |object: Obj| object.class().has_flag(Key::Py_TPFLAGS_BASE_EXC_SUBCLASS);
    if is_exception(given) {
        return Some(Owned(given.incref()));
    }
    if !given.is_class() || !given.has_flag(Key::Py_TPFLAGS_BASE_EXC_SUBCLASS) {
        raise(PyExc_TypeError(), complaint, []);
        return None;
    }
    let made = PyObject_CallNoArgs(given).present()?;
    if !is_exception(made.0) {
        let format = c"calling %R should have returned an instance of BaseException, not %R";
        raise(PyExc_TypeError(), format, [given.0, made.0.class().0]);
        return None;
    }
    Some(made)
}

pub(super) extern "C" fn raise_exception(given: Obj, cause: Obj) -> i64 {
    let Some(exception) = instantiate(given, c"exceptions must derive from BaseException") else { return -1 };
    if cause.is(Known::None) {
        PyException_SetCause(exception.0, Obj::NULL);
    } else if !cause.is_null() {
        let Some(cause) = instantiate(cause, c"exception causes must derive from BaseException") else { return -1 };
        PyException_SetCause(exception.0, cause.release());
    }
    PyErr_SetObject(if given == exception.0 { given.class() } else { given }, exception.0);
    -1
}

pub(super) extern "C" fn active_exception() -> Obj {
    let exception = PyErr_GetHandledException();
    if exception.is_null() {
        raise(PyExc_RuntimeError(), c"No active exception to reraise", []);
    }
    exception
}

pub(super) extern "C" fn swap_handled(exception: Obj) -> Obj {
    let place = Thread::current().get::<Ptr>(Key::PyThreadState_exc_info).at(Key::_PyErr_StackItem_exc_value);
    let previous: Obj = place.read();
    place.write(exception);
    previous.present().unwrap_or(Known::None.into())
}

pub(super) extern "C" fn exception_matches(exception: Obj, classes: Obj) -> i64 {
    let is_valid = _PyEval_CheckExceptTypeValid(Thread::current(), classes) >= 0;
    if is_valid { PyErr_GivenExceptionMatches(exception, classes).into() } else { -1 }
}

pub(super) extern "C" fn ends_iteration(exception: Obj) -> i64 {
    PyErr_GivenExceptionMatches(exception, PyExc_StopIteration().read()).into()
}

pub(super) extern "C" fn ends_async_iteration(exception: Obj) -> i64 {
    PyErr_GivenExceptionMatches(exception, PyExc_StopAsyncIteration().read()).into()
}

pub(super) extern "C" fn split_exception(exception: Obj, classes: Obj) -> Obj {
    let (thread, mut matched, mut rest) = (Thread::current(), Obj::NULL, Obj::NULL);
    if _PyEval_CheckExceptStarTypeValid(thread, classes) < 0
        || _PyEval_ExceptionGroupMatch(thread.frame(), exception, classes, &mut matched, &mut rest) < 0
        || matched.is_null()
    {
        return Obj::NULL;
    }
    if !matched.is(Known::None) {
        PyErr_SetHandledException(matched);
    }
    tuple_of(&[rest, matched])
}
