//! Making generators, and sending to whatever else is awaited.

use super::built;
use crate::cpython::frame::{StackRef, Thread};
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;
use crate::cpython::runtime;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::enums::SendState;
use crate::uops::{Known, Pair};

imports! {
    static PyExc_TypeError;
    fn _Py_MakeCoro(function: Obj) -> Obj;
    fn PyIter_Send(receiver: Obj, sent: Obj, result: &mut Obj) -> i32;
    fn PyErr_SetString(class: Obj, message: *const libc::c_char);
}

/// Runs `work` while a member has another value.
fn with_member<T: Copy, R>(member: Ptr, value: T, work: impl FnOnce() -> R) -> R {
    let usual: T = member.read();
    member.write(value);
    let result = work();
    member.write(usual);
    result
}

#[inline]
fn reuse(function: Obj, code: Obj) -> Option<Obj> {
    let class = Some(Generator::class_for(code)).filter(|&class| class != Known::AsyncGenerator)?;
    let generator = runtime::reuse_generator(class.into(), code)?;
    generator.set(Key::PyGenObject_gi_name, function.get::<Obj>(Key::PyFunctionObject_func_name).incref());
    generator.set(Key::PyGenObject_gi_qualname, function.get::<Obj>(Key::PyFunctionObject_func_qualname).incref());
    generator.set(Key::PyGenObject_gi_origin_or_finalizer, Obj::NULL);
    Some(generator)
}

#[inline(never)]
fn allocate(function: Obj, code: Obj) -> Obj {
    // The program may have changed both since the call that this stands for.
    let tracking = Thread::current().at(Key::PyThreadState_coroutine_origin_tracking_depth);
    let make = || with_member(tracking, 0_i32, || _Py_MakeCoro(function));
    built(|| with_member(function.at(Key::PyFunctionObject_func_code), code, make))
}

pub(super) extern "C" fn new_generator(
    function: Obj,
    code: Obj,
    position: Ptr,
    state: i64,
    slots: Ptr,
    count: usize,
) -> Obj {
    let generator = Generator(reuse(function, code).unwrap_or_else(|| allocate(function, code)));
    let frame = generator.frame();
    frame.set(Key::_PyInterpreterFrame_f_executable, StackRef::stolen(code.incref()));
    frame.set(Key::_PyInterpreterFrame_previous, Ptr::NULL);
    frame.set(Key::_PyInterpreterFrame_f_globals, function.get::<Obj>(Key::PyFunctionObject_func_globals));
    frame.set(Key::_PyInterpreterFrame_f_builtins, function.get::<Obj>(Key::PyFunctionObject_func_builtins));
    frame.set(Key::_PyInterpreterFrame_f_locals, Obj::NULL);
    frame.set(Key::_PyInterpreterFrame_frame_obj, Obj::NULL);
    frame.set(Key::_PyInterpreterFrame_instr_ptr, position);
    frame.set(Key::_PyInterpreterFrame_return_offset, 0_u16);
    frame.set(Key::_PyInterpreterFrame_owner, c(Key::FRAME_OWNED_BY_GENERATOR) as u8);
    frame.set(Key::_PyInterpreterFrame_visited, 0_u8);
    let (own_function, rest) =
        slots.slice::<Obj>(count).split_first().map_or((Known::None.into(), &[][..]), |it| (*it.0, it.1));
    frame.set(Key::_PyInterpreterFrame_f_funcobj, StackRef::stolen(own_function));
    (0..).zip(rest).for_each(|(index, &value)| frame.slot(index).write(StackRef::stolen(value)));
    frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot(rest.len() as i64));
    generator.set_state(state);
    generator.0
}

pub extern "C" fn send_to_iterator(receiver: Obj, sent: Obj) -> Pair<Obj, i64> {
    let mut result = Obj::NULL;
    let outcome = PyIter_Send(receiver, sent, &mut result);
    Pair(result, (i64::from(outcome) == c(Key::PYGEN_RETURN)).into())
}

fn async_slot(class: Obj, slot: Key) -> Option<Ptr> {
    class.type_slot(Key::PyTypeObject_tp_as_async).non_null()?.get::<Ptr>(slot).non_null()
}

fn await_next(generator: Obj) -> Obj {
    let slot = async_slot(generator.class(), Key::PyAsyncMethods_am_anext).expect("an async generator has it");
    slot.function::<extern "C" fn(Obj) -> Obj>()(generator)
}

pub(super) extern "C" fn new_async_send(generator: Obj) -> Obj {
    built(|| await_next(generator))
}

/// CPython runs them as it makes the first awaitable, which is closed so that it goes without a warning.
pub(super) extern "C" fn run_async_hooks(generator: Obj) -> i64 {
    let Some(awaitable) = await_next(generator).present() else { return -1 };
    awaitable.set(Key::AsyncSend_state, SendState::Closed as i32);
    awaitable.decref();
    0
}

pub(super) extern "C" fn new_async_yield(value: Obj) -> Obj {
    built(|| Generator::wrap_yield(value))
}

fn type_error(problem: &str, class: Obj) -> Obj {
    const LONGEST_NAME: usize = 100;
    let name = class.get::<Ptr>(Key::PyTypeObject_tp_name).c_string().to_bytes();
    let name = String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME)]);
    PyErr_SetString(PyExc_TypeError().read(), format!("'async for' {problem}{name}\0").as_ptr().cast());
    Obj::NULL
}

pub(super) extern "C" fn get_async_iterator(iterable: Obj) -> Obj {
    let Some(getter) = async_slot(iterable.class(), Key::PyAsyncMethods_am_aiter) else {
        return type_error("requires an object with __aiter__ method, got ", iterable.class());
    };
    let iterator = getter.function::<extern "C" fn(Obj) -> Obj>()(iterable);
    if iterator.is_null() || async_slot(iterator.class(), Key::PyAsyncMethods_am_anext).is_some() {
        return iterator;
    }
    type_error("received an object from __aiter__ that does not implement __anext__: ", iterator.class());
    iterator.decref();
    Obj::NULL
}
