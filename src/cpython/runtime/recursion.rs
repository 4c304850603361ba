//! Leaving a region that has called itself without frames.
//!
//! Such a call runs on a stand-in: a frame on the C stack that holds only the function and the locals, and is linked to
//! nothing. Real frames have to be pushed outermost first. So each exit from a stand-in is put off, its caller exits in
//! turn, and the outermost call carries them all out. No other code runs in between.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::calls::RAISED;
use super::compiled::Compiled;
use super::exit::{carry_out, plan_of, root_of};
use super::{frames, free};
use crate::compiler::codegen::Spills;
use crate::compiler::ir::ExitId;
use crate::cpython::frame::{StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::Ptr;
use crate::layout::Key;

/// For each exit that has been put off, innermost first: its spill buffer, and then its stand-in's function and locals.
static PUT_OFF: Mutex<Vec<u64>> = Mutex::new(Vec::new());

fn put_off_exits() -> MutexGuard<'static, Vec<u64>> {
    PUT_OFF.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn is_stand_in(buffer: &[u64]) -> bool {
    // A real frame may have been popped by now, so the region notes this on entry.
    buffer[Spills::CALLER as usize] == 0
}

pub(super) fn is_unwinding() -> bool {
    !put_off_exits().is_empty()
}

/// The exit that began the unwinding.
pub(super) fn innermost_exit() -> ExitId {
    ExitId(put_off_exits()[Spills::EXIT as usize] as u32)
}

fn root_code(compiled: &Compiled) -> (Obj, usize) {
    let code = Obj(Ptr(compiled.constants[compiled.root].address));
    (code, code.get::<i32>(Key::PyCodeObject_co_nlocalsplus) as usize)
}

/// Gives the word that makes the caller exit too.
pub(super) fn put_off(compiled: &Compiled, buffer: &[u64]) -> usize {
    let (stand_in, mut words) = (root_of(buffer), put_off_exits());
    words.extend_from_slice(buffer);
    words.push(stand_in.get(Key::_PyInterpreterFrame_f_funcobj));
    words.extend_from_slice(stand_in.slot(0).slice(root_code(compiled).1));
    RAISED
}

/// Carries out the outermost call's exit, which `outermost` describes, and all those that were put off. Gives the
/// innermost, which caused the others, and where the interpreter goes on.
pub(super) fn rebuild(compiled: &Compiled, thread: Thread, outermost: &mut [u64]) -> (ExitId, Ptr) {
    let (mut words, mut set_aside) = (std::mem::take(&mut *put_off_exits()), free::take_set_aside());
    let ((code, locals), size) = (root_code(compiled), outermost.len());
    let build = |buffer: &mut [u64]| {
        let plan = plan_of(compiled, buffer).1;
        carry_out(&plan.actions[..plan.first_release], thread, buffer, &mut Vec::new());
    };
    build(outermost);
    let mut buffers = vec![outermost];
    for record in words.rchunks_exact_mut(size + 1 + locals) {
        let (buffer, slots) = record.split_at_mut(size);
        if plan_of(compiled, buffer).1.result.is_none() {
            let frame = frames::push(thread, code, StackRef(slots[0]).object(), thread.frame());
            frame.set(Key::_PyInterpreterFrame_f_funcobj, slots[0]);
            (0..).zip(&slots[1..]).for_each(|(index, &word)| frame.slot(index).write(word));
            buffer[Spills::FRAME as usize] = frame.0.0 as u64;
        }
        build(buffer);
        buffers.push(buffer);
    }

    // What a caller has lent to its callee can go only now. A finalizer may be waiting in the innermost call alone.
    let innermost = buffers.pop().expect("an exit was put off");
    let release = |buffer: &mut [u64], set_aside: &mut Vec<Obj>| {
        let plan = plan_of(compiled, buffer).1;
        carry_out(&plan.actions[plan.first_release..], thread, buffer, set_aside);
    };
    buffers.into_iter().for_each(|buffer| release(buffer, &mut Vec::new()));
    release(innermost, &mut set_aside);
    let (id, plan) = plan_of(compiled, innermost);
    let Some(result) = plan.result else { return (id, plan.next) };
    thread.frame().push(StackRef::stolen(Obj::from_bits(result.read(innermost))));
    (id, thread.frame().resume_point())
}
