//! Raising, unwinding and handling exceptions.

use std::ffi::CStr;

use super::objects::tuple_of;
use crate::cpython::imports::*;
use crate::cpython::{Class, Exception, Frame, Gil, Obj, Owned, Part, Thread, Tuple, raise};
use crate::layout::Key;
use crate::runtime::Runtime;
use crate::uops::Known;

pub fn take_exception(gil: Gil) -> Owned<Exception> {
    Thread::current(gil).take_exception()
}

pub fn add_traceback(gil: Gil, exception: Exception) {
    exception.add_traceback(Thread::current(gil).frame());
}

pub fn end_frame(gil: Gil) {
    let (thread, pins) = (Thread::current(gil), &Runtime::get(gil).pinned_locals);
    if !pins.is_empty() {
        pins.abandon(thread.frame());
    }
    Frame::with_stale_counts(|| thread.frame().caller(), || thread.end_frame());
}

pub fn end_frame_with(gil: Gil, result: Owned) -> Owned {
    end_frame(gil);
    result
}

/// An exception, given one or its class. `complaint` is for anything else.
fn instantiate(given: Obj, complaint: &CStr) -> Option<Owned<Exception>> {
    if let Some(exception) = given.downcast() {
        return Some(Owned::new(exception));
    }
    if !given.downcast::<Class>().is_some_and(|class| class.has_flag(Key::Py_TPFLAGS_BASE_EXC_SUBCLASS)) {
        raise(PyExc_TypeError(given.gil()), complaint, &[]);
        return None;
    }
    let complain = |made: Owned| {
        let format = c"calling %R should have returned an instance of BaseException, not %R";
        raise(PyExc_TypeError(given.gil()), format, &[given, *made.class()].map(Part::Object));
    };
    PyObject_CallNoArgs(given)?.narrow().map_err(complain).ok()
}

pub fn raise_exception(_: Gil, given: Obj, cause: Option<Obj>) -> i64 {
    let Some(exception) = instantiate(given, c"exceptions must derive from BaseException") else { return -1 };
    match cause {
        Some(none) if none.is(Known::None) => PyException_SetCause(*exception, None),
        Some(cause) => match instantiate(cause, c"exception causes must derive from BaseException") {
            Some(cause) => PyException_SetCause(*exception, Some(cause.upcast())),
            None => return -1,
        },
        None => {}
    }
    PyErr_SetObject(if given == **exception { *given.class() } else { given }, **exception);
    -1
}

pub fn active_exception(gil: Gil) -> Option<Owned> {
    PyErr_GetHandledException(gil)
        .or_else(|| (raise(PyExc_RuntimeError(gil), c"No active exception to reraise", &[]), None).1)
}

pub fn swap_handled(gil: Gil, exception: Option<Owned>) -> Owned {
    Thread::current(gil).handled().value().replace(exception).unwrap_or_else(|| gil.none().new_ref())
}

pub fn exception_matches(gil: Gil, exception: Obj, classes: Obj) -> i32 {
    let is_valid = _PyEval_CheckExceptTypeValid(Thread::current(gil), classes) >= 0;
    if is_valid { PyErr_GivenExceptionMatches(exception, classes) } else { -1 }
}

pub fn ends_iteration(gil: Gil, exception: Obj) -> i32 {
    PyErr_GivenExceptionMatches(exception, *PyExc_StopIteration(gil))
}

pub fn ends_async_iteration(gil: Gil, exception: Obj) -> i32 {
    PyErr_GivenExceptionMatches(exception, *PyExc_StopAsyncIteration(gil))
}

pub fn split_exception(gil: Gil, exception: Obj, classes: Obj) -> Option<Owned<Tuple>> {
    let (thread, mut matched, mut rest) = (Thread::current(gil), None, None);
    if _PyEval_CheckExceptStarTypeValid(thread, classes) < 0
        || _PyEval_ExceptionGroupMatch(thread.frame(), exception, classes, &mut matched, &mut rest) < 0
    {
        return None;
    }
    let (matched, rest) = matched.zip(rest)?;
    if !matched.is(Known::None) {
        PyErr_SetHandledException(*matched);
    }
    Some(tuple_of(gil, [rest, matched]))
}
