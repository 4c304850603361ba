//! The routine behind every exit: it makes the frames what the interpreter would have them be.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::calls::RAISED;
use super::compiled::Compiled;
use super::virtuals::Values;
use super::{frames, free};
use crate::codegen::Spills;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c};
use crate::ir::{Dying, Exit, ExitId, FrameSnapshot, Reason, SlotSource};
use crate::layout::Key;

/// Runs when the frames are whole, and says where the interpreter goes on. Null stands for an exception. It must
/// leave the region's root frame in place, since that frame's caller may be compiled code.
pub type ExitHook = fn(&Compiled, ExitId, Thread, Ptr) -> Ptr;

static HOOK: OnceLock<ExitHook> = OnceLock::new();

/// The hook is not called for [`Reason::Unwound`].
pub fn set_exit_hook(hook: ExitHook) {
    HOOK.get_or_init(|| hook);
}

/// [`crate::codegen::Routine::Exit`]
pub(super) extern "C" fn leave(compiled: &Compiled, number: usize, buffer: Ptr) -> usize {
    let id = ExitId(number as u32);
    let exit = &compiled.region[id];
    let buffer = buffer.slice::<u64>(compiled.loaded.spills.size());
    let thread = Thread(Ptr(buffer[Spills::THREAD as usize] as usize));
    compiled.exit_counts[number].bump();

    let set_aside = free::take_set_aside();
    let mut values = Values::new(compiled, id, buffer);
    let mut next = Ptr::NULL;
    let mut frame = Frame(Ptr::NULL);
    let snapshots = &compiled.region[exit.snapshot].frames;
    for (depth, snapshot) in (1..).zip(snapshots) {
        let code = Obj(Ptr(compiled.constants[snapshot.code].address));
        frame = match snapshot.pointer {
            Some(pointer) => Frame(Ptr(values.bits(pointer) as usize)),
            None if snapshot.in_generator => {
                let [.., generator, _] = frame.stack() else { unreachable!("the caller's stack holds the generator") };
                let generator = Generator(generator.object());
                generator.attach(thread, frame);
                frames::link(thread, generator.frame());
                generator.frame()
            }
            None => frames::push(thread, code, function_of(snapshot, &mut values), frame),
        };
        fill(frame, snapshot, &mut values);
        let instruction = |offset: u32| code.at(Key::PyCodeObject_co_code_adaptive).offset(2 * i64::from(offset));
        frame.set(Key::_PyInterpreterFrame_instr_ptr, instruction(snapshot.offset));
        if depth < snapshots.len() || exit.reason == Reason::Unwound {
            frame.set(Key::_PyInterpreterFrame_return_offset, snapshot.resume.wrapping_sub(snapshot.offset) as u16);
        } else if exit.reason != Reason::Raised {
            next = instruction(snapshot.resume);
        }
    }
    let_go(exit, values, set_aside);

    let word = match (exit.reason, HOOK.get()) {
        (Reason::Unwound, _) => buffer[Spills::CALLEE_WORD as usize] as usize,
        (_, Some(hook)) => hook(compiled, id, thread, next).0 | RAISED,
        (_, None) => next.0 | RAISED,
    };
    compiled.counters.left.bump();
    word
}

fn function_of(snapshot: &FrameSnapshot, values: &mut Values) -> Obj {
    match snapshot.slots[0] {
        SlotSource::Write(function) => values.object(function),
        _ => unreachable!("a frame that does not exist has nothing in its slots"),
    }
}

#[inline]
fn fill(frame: Frame, snapshot: &FrameSnapshot, values: &mut Values) {
    let mut place = frame.at(Key::_PyInterpreterFrame_f_funcobj);
    let mut following = frame.slot(0);
    for &source in &snapshot.slots {
        match source {
            SlotSource::Write(value) => place.write(values.new_stack_ref(value)),
            // What is borrowed even at home may have been lent by compiled code, which is about to leave as well.
            SlotSource::Home | SlotSource::Shadowed(_) => make_strong(place),
        }
        (place, following) = (following, following.offset(8));
    }
    frame.set(Key::_PyInterpreterFrame_stackpointer, place);
}

#[inline]
fn make_strong(slot: Ptr) {
    let word: StackRef = slot.read();
    if word.0 as i64 & c(Key::Py_INT_TAG) == c(Key::Py_TAG_REFCNT) {
        slot.write(StackRef::stolen(word.object().incref()));
    }
}

/// Gives up the references of compiled code. Those that may be the last ones go in the interpreter's order.
fn let_go(exit: &Exit, values: Values, set_aside: Vec<Obj>) {
    let mut held = values.built_references();
    held.extend(exit.owned.iter().map(|&value| (value, Obj::from_bits(values.bits(value)))));
    let mut dying = SmallVec::<[StackRef; 8]>::new();
    // A value dies at its last mention.
    for &entry in exit.dying.iter().rev() {
        match entry {
            Dying::Slot { bits, .. } => dying.push(StackRef(values.bits(bits))),
            Dying::Object(value) => {
                let position = held.iter().position(|&(held, _)| held == value);
                dying.extend(position.map(|position| StackRef::stolen(held.remove(position).1)));
            }
        }
    }
    held.into_iter().for_each(|(_, object)| object.decref());
    set_aside.into_iter().for_each(Obj::decref);
    dying.into_iter().rev().for_each(StackRef::close);
}
