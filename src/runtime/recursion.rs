//! Leaving a region that has called itself without frames.
//!
//! Such a call runs on a stand-in: a frame on the C stack that holds only the function and the locals, and is linked to
//! nothing. Real frames have to be pushed outermost first. So each exit from a stand-in is put off, its caller exits in
//! turn, and the outermost call carries them all out. No other code runs in between.
//!
//! For each exit that has been put off, innermost first, the runtime keeps its spill buffer, and then its stand-in's
//! function and locals.

use super::exit::SpillBuffer;
use super::{Compiled, Completion, Runtime, push_frame};
use crate::compiler::codegen::Spills;
use crate::compiler::ir::ExitId;
use crate::cpython::StackRef;
use crate::cpython::bytecode::InstrPtr;

/// The exit that began the unwinding, if one is under way.
pub(super) fn innermost_exit(runtime: &Runtime) -> Option<ExitId> {
    runtime.put_off_exits.borrow().get(Spills::EXIT as usize).map(|&id| ExitId(id as u32))
}

/// Gives the completion that makes the caller exit too.
pub(super) fn put_off(runtime: &Runtime, compiled: &Compiled, buffer: &SpillBuffer) -> Completion {
    let (stand_in, mut words) = (buffer.root(), runtime.put_off_exits.borrow_mut());
    words.extend_from_slice(buffer.words());
    words.push(stand_in.function_slot().get().bits());
    // SAFETY: a stand-in has the locals, though it does not name its code.
    words.extend(
        (0..compiled.root_code().local_count() as i64).map(|index| unsafe { stand_in.slot(index) }.get().bits()),
    );
    Completion::Resume(None)
}

/// Carries out the outermost call's exit and all those that were put off. Gives the innermost, which caused the
/// others, and where the interpreter goes on.
pub(super) fn rebuild(runtime: &Runtime, compiled: &Compiled, outermost: SpillBuffer) -> (ExitId, Option<InstrPtr>) {
    let (mut words, mut set_aside) = (runtime.put_off_exits.take(), runtime.set_aside.take());
    let (thread, code, size) = (outermost.thread(), compiled.root_code(), outermost.words().len());
    let build = |buffer: &mut SpillBuffer| {
        let plan = buffer.plan(compiled).1;
        buffer.carry_out(&plan.actions[..plan.first_release], &mut Vec::new());
    };
    let mut buffers = vec![outermost];
    build(&mut buffers[0]);
    for record in words.rchunks_exact_mut(size + 1 + code.local_count()) {
        let (spilled, slots) = record.split_at_mut(size);
        // SAFETY: `put_off` has copied these from a run of this region.
        let (mut buffer, mut slots) =
            unsafe { (SpillBuffer::new(spilled), slots.iter().map(|&bits| StackRef::from_bits(bits))) };
        if buffer.plan(compiled).1.result.is_none() {
            let function = slots.next().expect("a record has the function");
            let frame = push_frame(thread, code, function.object().expect("a stand-in has a function"), thread.frame());
            frame.function_slot().set(function);
            frame.locals().iter().zip(slots).for_each(|(slot, word)| slot.set(word));
            buffer.set_root(frame);
        }
        build(&mut buffer);
        buffers.push(buffer);
    }

    // What a caller has lent to its callee can go only now. A finalizer may be waiting in the innermost call alone.
    let mut innermost = buffers.pop().expect("an exit was put off");
    let release = |buffer: &mut SpillBuffer, set_aside: &mut Vec<_>| {
        let plan = buffer.plan(compiled).1;
        buffer.carry_out(&plan.actions[plan.first_release..], set_aside);
    };
    buffers.iter_mut().for_each(|buffer| release(buffer, &mut Vec::new()));
    release(&mut innermost, &mut set_aside);
    let (id, plan) = innermost.plan(compiled);
    let Some(result) = innermost.result(plan) else { return (id, plan.next) };
    thread.frame().push(StackRef::stolen(result));
    (id, Some(thread.frame().resume_point()))
}
