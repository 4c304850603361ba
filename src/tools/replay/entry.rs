//! Makes the frames that a file's entry state describes.

use crate::cpython::{Code, Frame, Function, Generator, Obj, Owned, StackRef, c};
use crate::layout::Key;
use crate::runtime::helpers::{self, Stolen};

pub fn fits(code: Code, locals: &[StackRef], stack: &[StackRef]) -> bool {
    locals.len() == code.local_count()
        && locals.iter().all(|slot| slot.as_int().is_none())
        && stack.len() < code.stack_size()
}

/// Gives an empty frame references of its own.
pub fn fill(frame: Frame, locals: &[StackRef], stack: &[StackRef]) {
    for (slot, &value) in frame.slots().iter().zip(locals.iter().chain(stack)) {
        slot.set(if value.as_int().is_some() { value } else { StackRef::strong(value.object()) });
    }
    frame.set_slots_in_use(locals.len() + stack.len());
}

/// A generator of a stand-in function that goes on at `offset`.
pub fn new_generator(
    function: Obj,
    offset: u32,
    has_started: bool,
    locals: &[StackRef],
    stack: &[StackRef],
) -> Result<Owned<Generator>, &'static str> {
    let function = function
        .exactly::<Function>()
        .filter(|it| it.code().has_flag(Key::CO_GENERATOR))
        .ok_or("a generator needs its function")?;
    let code = function.code();
    let is_in_place =
        (offset as usize) < code.unit_count() && code.decode(offset).is_any(&[Key::op_NOP, Key::op_POP_TOP]);
    if !is_in_place || !fits(code, locals, stack) {
        return Err("a generator's offset, locals or stack do not fit its code");
    }
    let (state, slots) =
        (c(if has_started { Key::FRAME_SUSPENDED } else { Key::FRAME_CREATED }), [Some(function.new_ref().leak())]);
    // SAFETY: the code is a generator's, the one reference is given up, and the frame is filled next.
    let generator = unsafe {
        helpers::new_generator(code.gil(), function, code, code.instruction(offset), state, Stolen::new(&slots))
    };
    fill(generator.frame(), locals, stack);
    Ok(generator)
}
