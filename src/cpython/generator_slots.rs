//! Hearing when C code resumes a generator or a coroutine, so that no interpreter has to be started for it.
//!
//! Iterators and tasks use the two slots that are replaced here. The methods, such as `send`, are left as they are.

use std::ffi::c_int;
use std::sync::OnceLock;

use super::imports::function_types::{sendfunc, unaryfunc};
use super::interception::copy_with;
use super::memory::structs::{PyAsyncMethods, PyTypeObject};
use super::{Generator, Gil, Obj, Owned, Thread, c, imports, interpreter_address};
use crate::layout::Key;
use crate::uops::Known;

pub trait Resumer {
    /// Sends a value to the generator, unless that is left to CPython. Within the result, `None` means an exception.
    fn resume(thread: Thread, generator: Generator, sent: Obj) -> Option<Option<Owned>>;
}

/// CPython's own functions. Every interpreter of the process shares the classes.
static ORIGINALS: OnceLock<(unaryfunc, sendfunc)> = OnceLock::new();

/// Has `R` asked first, for the life of the process.
pub fn intercept<R: Resumer>(gil: Gil) {
    let (generator, coroutine) = (gil.class(Known::Generator).0, gil.class(Known::Coroutine).0);
    let table = coroutine.get(PyTypeObject::tp_as_async);
    // SAFETY: the table lives as long as the class.
    let send = unsafe { table.optional() }.and_then(|table| table.get(PyAsyncMethods::am_send));
    if generator.get(PyTypeObject::tp_iternext).zip(send).is_some_and(|slots| ORIGINALS.set(slots).is_ok()) {
        generator.set(PyTypeObject::tp_iternext, Some(next::<R> as unaryfunc));
        let (words, offset) = (c(Key::sizeof_PyAsyncMethods) as usize / 8, PyAsyncMethods::am_send.offset());
        // SAFETY: the table has this size.
        let table = unsafe { copy_with(table, words, offset, send_to::<R> as sendfunc as usize) };
        coroutine.set(PyTypeObject::tp_as_async, table);
    }
}

#[inline(always)]
fn originals() -> (unaryfunc, sendfunc) {
    *ORIGINALS.get().expect("they are kept before they are replaced")
}

/// The result, and whether the generator has yielded it.
#[inline(always)]
fn ask<R: Resumer>(generator: Obj, sent: Obj) -> Option<(Option<Owned>, bool)> {
    let thread = Thread::current(generator.gil());
    let generator = Generator::of(generator).filter(|_| thread.interpreter().address() == interpreter_address())?;
    Some((R::resume(thread, generator, sent)?, generator.can_resume()))
}

unsafe extern "C" fn next<R: Resumer>(generator: Obj) -> Option<Owned> {
    match ask::<R>(generator, generator.gil().none()) {
        // SAFETY: the caller's argument is passed on.
        None => unsafe { originals().0(generator) },
        Some((Some(result), false)) => {
            if !result.is(Known::None) {
                imports::_PyGen_SetStopIterationValue(*result);
            }
            None
        }
        Some((result, _)) => result,
    }
}

unsafe extern "C" fn send_to<R: Resumer>(coroutine: Obj, sent: Option<Obj>, place: *mut Option<Owned>) -> c_int {
    let Some((result, has_yielded)) = sent.and_then(|sent| ask::<R>(coroutine, sent)) else {
        // SAFETY: the caller's arguments are passed on.
        return unsafe { originals().1(coroutine, sent, place) };
    };
    let outcome = match result {
        None => Key::PYGEN_ERROR,
        Some(_) if has_yielded => Key::PYGEN_NEXT,
        Some(_) => Key::PYGEN_RETURN,
    };
    // SAFETY: the caller has room there for the result.
    unsafe { place.write(result) };
    c(outcome) as c_int
}
