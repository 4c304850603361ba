//! Makes the frames that a file's entry state describes.

use crate::cpython::frame::{Frame, StackRef};
use crate::cpython::generator::Generator;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{Ptr, c};
use crate::cpython::{bytecode, helpers};
use crate::layout::Key;
use crate::uops::{Helper, Known};

pub fn fits(code: Obj, locals: &[StackRef], stack: &[StackRef]) -> bool {
    let size = |member| code.get::<i32>(member) as usize;
    locals.len() == size(Key::PyCodeObject_co_nlocalsplus)
        && locals.iter().all(|slot| slot.as_int().is_none())
        && stack.len() < size(Key::PyCodeObject_co_stacksize)
}

/// Gives an empty frame references of its own.
pub fn fill(frame: Frame, locals: &[StackRef], stack: &[StackRef]) {
    for (index, &slot) in (0..).zip(locals.iter().chain(stack)) {
        frame.slot(index).write(if slot.as_int().is_some() { slot } else { StackRef::stolen(slot.object().incref()) });
    }
    frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot((locals.len() + stack.len()) as i64));
}

/// A generator of a stand-in function that goes on at `offset`.
pub fn new_generator(
    function: Obj,
    offset: u32,
    has_started: bool,
    locals: &[StackRef],
    stack: &[StackRef],
) -> Result<Owned, &'static str> {
    let code = Some(function).filter(|it| it.is_a(Known::Function)).map(|it| it.get(Key::PyFunctionObject_func_code));
    let code =
        code.filter(|&code| bytecode::has_flag(code, Key::CO_GENERATOR)).ok_or("a generator needs its function")?;
    let is_harmless = |at: bytecode::Decoded| at.is(Key::op_NOP) || at.is(Key::op_POP_TOP);
    let is_in_place = (offset as usize) < code.size() && is_harmless(bytecode::decode(code, offset));
    if !is_in_place || !fits(code, locals, stack) {
        return Err("a generator's offset, locals or stack do not fit its code");
    }
    let make = Ptr(helpers::address(Helper::NewGenerator));
    let make = make.function::<extern "C" fn(Obj, Obj, Ptr, i64, *const Obj, usize) -> Owned>();
    let state = c(if has_started { Key::FRAME_SUSPENDED } else { Key::FRAME_CREATED });
    let generator = make(function, code, bytecode::address(code, offset), state, &function.incref(), 1);
    fill(Generator(generator.0).frame(), locals, stack);
    Ok(generator)
}
