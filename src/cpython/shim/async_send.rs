//! What the awaitable of `async for` does once its generator has yielded or ended.

use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::imports;
use crate::layout::Key;
use crate::uops::enums::SendState;

imports! {
    static PyExc_StopAsyncIteration;
    static PyExc_GeneratorExit;
    fn PyErr_SetNone(class: Obj);
    fn PyErr_SetRaisedException(exception: Obj);
    fn PyErr_ExceptionMatches(class: Obj) -> i32;
}

/// Returns the generator.
fn close(awaitable: Obj) -> Obj {
    awaitable.set(Key::AsyncSend_state, SendState::Closed as i32);
    let generator: Obj = awaitable.get(Key::AsyncSend_generator);
    generator.set(Key::PyAsyncGenObject_ag_running_async, 0_u8);
    generator
}

pub fn unwrap(awaitable: Obj, yielded: Obj) -> Owned {
    close(awaitable);
    Owned(yielded.get::<Obj>(Key::AsyncYield_value).incref())
}

/// Raises the generator's exception, or `StopAsyncIteration` if it has returned.
pub fn fail(awaitable: Obj, exception: Option<Owned>) -> Option<Owned> {
    match exception {
        Some(exception) => PyErr_SetRaisedException(exception.release()),
        None => PyErr_SetNone(PyExc_StopAsyncIteration().read()),
    }
    let generator = close(awaitable);
    if [PyExc_StopAsyncIteration(), PyExc_GeneratorExit()].into_iter().any(|it| PyErr_ExceptionMatches(it.read()) != 0)
    {
        generator.set(Key::PyAsyncGenObject_ag_closed, 1_u8);
    }
    None
}
