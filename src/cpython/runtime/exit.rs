//! The routine behind every exit: it makes the frames what the interpreter would have them be.

use std::sync::OnceLock;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::boxing::{box_float, box_int};
use super::calls::{GONE, RAISED};
use super::compiled::Compiled;
use super::plan::{Action, Plan};
use super::{frames, free, recursion};
use crate::compiler::codegen::{Source, Spills};
use crate::compiler::ir::{ExitId, ExitKind, Number};
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::generator::Generator;
use crate::cpython::helpers;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::{Field, Helper, Known, Storage, Ty};

imports! {
    fn PyException_SetContext(exception: Obj, context: Obj);
}

/// Runs when the frames are whole, given the frame that the region was entered in and where the interpreter goes on.
/// Null stands for an exception. It returns the word that the region is to return.
pub type ExitHook = fn(&Compiled, ExitId, Thread, Frame, Ptr) -> usize;

static HOOK: OnceLock<ExitHook> = OnceLock::new();

/// For [`ExitKind::Unwound`] the hook is called only if the callee has ended with an exception.
pub fn set_exit_hook(hook: ExitHook) {
    HOOK.get_or_init(|| hook);
}

/// [`crate::compiler::codegen::Routine::Exit`]
pub(super) extern "C" fn leave(compiled: &Compiled, buffer: *mut u64) -> usize {
    // SAFETY: the region passes its own buffer, and does not touch it again.
    let buffer = unsafe { std::slice::from_raw_parts_mut(buffer, compiled.loaded.spills.size()) };
    let (thread, root) = (Thread(Ptr(buffer[Spills::THREAD as usize] as usize)), root_of(buffer));
    let (id, plan) = plan_of(compiled, buffer);
    // The callers in a recursion without frames leave only because the innermost call did, and count for its exit.
    let is_unwinding = compiled.region.recurses && recursion::is_unwinding();
    let cause = if is_unwinding { recursion::innermost_exit() } else { id };
    compiled.exit_states[cause.0 as usize].count.bump();
    let word = match compiled.region[id].kind {
        _ if compiled.region.recurses && recursion::is_stand_in(buffer) => recursion::put_off(compiled, buffer),
        _ if is_unwinding => {
            let (innermost, next) = recursion::rebuild(compiled, thread, buffer);
            hand_over(compiled, innermost, thread, root, next)
        }
        kind => {
            let mut set_aside = free::take_set_aside();
            carry_out(&plan.actions, thread, buffer, &mut set_aside);
            match (plan.result, buffer[Spills::CALLEE_WORD as usize] as usize) {
                (Some(result), _) => result.read(buffer) as usize,
                (_, word) if kind == ExitKind::Unwound && word != GONE => word,
                _ => hand_over(compiled, id, thread, root, plan.next),
            }
        }
    };
    compiled.counters.left.bump();
    word
}

#[inline(always)]
pub(super) fn root_of(buffer: &[u64]) -> Frame {
    Frame(Ptr(buffer[Spills::FRAME as usize] as usize))
}

#[inline(always)]
pub(super) fn plan_of<'a>(compiled: &'a Compiled, buffer: &[u64]) -> (ExitId, &'a Plan) {
    let id = ExitId(buffer[Spills::EXIT as usize] as u32);
    (id, compiled.exit_states[id.0 as usize].plan.get_or_init(|| Box::new(Plan::new(compiled, id))))
}

#[inline(always)]
fn hand_over(compiled: &Compiled, id: ExitId, thread: Thread, root: Frame, next: Ptr) -> usize {
    HOOK.get().map_or(next.0 | RAISED, |hook| hook(compiled, id, thread, root, next))
}

pub(super) fn carry_out(actions: &[Action], thread: Thread, buffer: &mut [u64], set_aside: &mut Vec<Obj>) {
    let mut frame = Frame(Ptr::NULL);
    for action in actions {
        let object_at = |source: Source| Obj::from_bits(source.read(buffer));
        match *action {
            Action::Box { into, number, raw, object } => {
                let made = match object.map(object_at) {
                    Some(object) if !object.is(number.marker()) => object.incref(),
                    _ if number == Number::Int => box_int(raw.read(buffer) as i64),
                    _ => box_float(f64::from_bits(raw.read(buffer))),
                };
                buffer[into as usize] = made.bits();
            }
            Action::Build { into, helper, ref args } => buffer[into as usize] = build(helper, args, buffer).bits(),
            Action::Store { target, field, index, value } => store(object_at(target), field, index, value.read(buffer)),
            Action::Incref(object) => _ = object_at(object).incref(),

            Action::SelectFrame(pointer) => frame = Frame(object_at(pointer).0),
            Action::PushFrame { code, function } => frame = frames::push(thread, code, object_at(function), frame),
            Action::EnterGenerator => frame = enter_generator(thread, frame),
            Action::Write { slot, object, moves } => {
                let object = if moves { object_at(object) } else { object_at(object).incref() };
                frame.slot(slot.into()).write(StackRef::stolen(object));
            }
            Action::WriteTagged { slot, int } => {
                frame.slot(slot.into()).write(StackRef::tagged(int.read(buffer) as i64))
            }
            Action::WriteBorrowed { slot, object, condition } => {
                let (object, is_borrowed) = (object_at(object), condition.read(buffer) != 0);
                let word = if is_borrowed { StackRef::borrowed(object) } else { StackRef::stolen(object.incref()) };
                frame.slot(slot.into()).write(word);
            }
            Action::Strengthen { slot, unless } if unless.read(buffer) == 0 => strengthen(frame.slot(slot.into())),
            Action::Strengthen { .. } => {}
            Action::Position { instruction, stack_end, return_offset } => {
                frame.set(Key::_PyInterpreterFrame_instr_ptr, instruction);
                frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot(stack_end.into()));
                if let Some(return_offset) = return_offset {
                    frame.set(Key::_PyInterpreterFrame_return_offset, return_offset);
                }
            }

            Action::Decref(object) => object_at(object).decref(),
            Action::ReleaseSetAside if set_aside.is_empty() => {}
            Action::ReleaseSetAside => set_aside.drain(..).for_each(Obj::decref),
            Action::Close(word) => StackRef(word.read(buffer)).close(),
        }
    }
}

fn enter_generator(thread: Thread, caller: Frame) -> Frame {
    let [.., generator, _] = caller.stack() else { unreachable!("the caller's stack holds the generator") };
    let generator = Generator(generator.object());
    generator.attach(thread, caller);
    // A helper has raised while the thread did not know what this generator was handling.
    let raised = thread.get::<Obj>(Key::PyThreadState_current_exception).present();
    let handled = generator.0.at(Key::PyGenObject_gi_exc_state).get::<Obj>(Key::_PyErr_StackItem_exc_value).present();
    if let Some((raised, handled)) = raised.zip(handled.filter(|handled| !handled.is(Known::None))) {
        PyException_SetContext(raised, handled.incref());
    }
    frames::link(thread, generator.frame());
    generator.frame()
}

#[inline(always)]
fn strengthen(slot: Ptr) {
    let word: StackRef = slot.read();
    if word.0 as i64 & c(Key::Py_INT_TAG) == c(Key::Py_TAG_REFCNT) {
        slot.write(StackRef::stolen(word.object().incref()));
    }
}

/// Both architectures pass this many words, and apart from them this many floats, in registers. So a helper with no
/// more of either can be called as if it took them all.
const WORDS: usize = 6;
const FLOATS: usize = 4;
type AnyHelper = extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, f64, f64) -> Obj;

#[inline(never)]
fn build(helper: Helper, args: &[Source], buffer: &[u64]) -> Obj {
    let (mut words, mut floats) = (ArrayVec::<u64, WORDS>::new(), ArrayVec::<f64, FLOATS>::new());
    let mut sequence = SmallVec::<[u64; 8]>::new();
    for (index, arg) in args.iter().enumerate() {
        let (param, bits) = (helper.param(index), arg.read(buffer));
        match param.ty {
            _ if param.sequence => sequence.push(bits),
            Ty::Float => floats.push(f64::from_bits(bits)),
            _ => words.push(bits),
        }
    }
    if helper.sequence_start().is_some() {
        words.push(sequence.as_ptr() as u64);
        words.push(sequence.len() as u64);
    }
    let [a, b, c, d, e, f] = std::array::from_fn(|index| words.get(index).copied().unwrap_or_default());
    let [w, x, y, z] = std::array::from_fn(|index| floats.get(index).copied().unwrap_or_default());
    // The exit may be for an exception, and CPython takes a call that returns while one is set to have failed.
    let raised = Thread::current().at(Key::PyThreadState_current_exception);
    let exception: Obj = raised.read();
    raised.write(Obj::NULL);
    let object = Ptr(helpers::address(helper)).function::<AnyHelper>()(a, b, c, d, e, f, w, x, y, z);
    raised.write(exception);
    object
}

fn store(target: Obj, field: Field, index: i32, bits: u64) {
    let place = place_of(target, field, index.into());
    match field.info().storage {
        Storage::Object => {
            // Whatever the helper put there is held by the exit as well.
            let old: Obj = place.read();
            place.write(bits);
            old.decref();
        }
        Storage::I8 | Storage::U8 => place.write(bits as u8),
        Storage::I16 | Storage::U16 => place.write(bits as u16),
        Storage::I32 | Storage::U32 => place.write(bits as u32),
        Storage::F32 => place.write(f64::from_bits(bits) as f32),
        Storage::I64 | Storage::Size | Storage::F64 => place.write(bits),
    }
}

fn place_of(owner: Obj, field: Field, index: i64) -> Ptr {
    let info = field.info();
    let base = info.via.map_or(owner.0, |via| place_of(owner, via, 0).read());
    base.offset(info.offset.map_or(0, c) + index * info.stride.map_or(0, i64::from))
}
