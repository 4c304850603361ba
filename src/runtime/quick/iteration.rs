//! Loops, `yield from` and `await`. A generator is resumed by a native call.

use super::{Operands, look_for_tracing};
use crate::cpython::{ClassSlot, Generator, Obj, Owned, StackRef, Thread, operations};
use crate::layout::Key;
use crate::runtime::helpers::functions as helpers;
use crate::runtime::{Completion, CompletionWord, generators, has_stack_room};
use crate::uops::Known;

pub(super) extern "C" fn get_iterator(operands: Operands, mode: i32, _: Thread) -> CompletionWord {
    let class = operands.object(0).class();
    let position = if class.has_slot(ClassSlot::IterItem) {
        StackRef::tagged(0)
    } else {
        let Some((iterator, position)) = operations::get_iterator(operands.take(0), mode) else {
            return Completion::Unwound.encode();
        };
        operands.set(0, iterator.leak());
        position
    };
    operands.set(1, position);
    CompletionWord::flag(false)
}

#[inline(always)]
fn resumable(receiver: Obj, thread: Thread) -> Option<Generator> {
    let is_calm = || !thread.has_events() && thread.recursion_remaining() > 1 && has_stack_room(thread);
    Generator::of(receiver).filter(|generator| generator.can_resume() && is_calm())
}

#[inline(always)]
fn item_or_end(item: Option<Owned>) -> CompletionWord {
    match item {
        Some(item) if item.is(Known::Exhausted) => CompletionWord::flag(false),
        item => Completion::of_call(item).encode(),
    }
}

/// The iterator and the position lie under the operands, and stay there.
pub(super) extern "C" fn next_item(operands: Operands, _: usize, thread: Thread) -> CompletionWord {
    let (gil, iterator, position) = (thread.gil(), operands.offset(-2).object(0), operands.offset(-1));
    if let Some(index) = position.word(0).as_int() {
        // SAFETY: `GET_ITER` has left a position, so it is such a sequence.
        let (item, following) = unsafe { helpers::item_at(gil, iterator, index) };
        position.set(0, StackRef::tagged(following));
        return item_or_end(item);
    }
    let Some(generator) = resumable(iterator, thread).filter(|_| iterator.is_a(Known::Generator)) else {
        // SAFETY: `GET_ITER` has made sure that it is an iterator.
        return item_or_end(unsafe { helpers::next_plain_item(gil, iterator) });
    };
    // SAFETY: it can be resumed.
    match unsafe { generators::resume(thread, generator, StackRef::borrowed(Some(gil.none()))) }.decode() {
        Completion::Returned(_) if generator.is_in(Key::FRAME_CLEARED) => CompletionWord::flag(false),
        other => other.encode(),
    }
}

/// Replaces what is sent with what the receiver gives, and says whether that has returned.
pub(super) extern "C" fn send(operands: Operands, _: usize, thread: Thread) -> CompletionWord {
    let (receiver, sent) = (operands.offset(-2).object(0), operands.object(0));
    // Sending a value to a new generator is an error, which C code words.
    let generator = resumable(receiver, thread).filter(|it| sent.is(Known::None) || !it.is_in(Key::FRAME_CREATED));
    let (result, has_returned) = match generator {
        // SAFETY: it can be resumed.
        Some(generator) => {
            match unsafe { generators::resume(thread, generator, operands.word(0).strengthened()) }.decode() {
                Completion::Returned(result) => (result, generator.is_in(Key::FRAME_CLEARED)),
                other => return other.encode(),
            }
        }
        None => {
            let (result, has_returned) = helpers::send_to_iterator(thread.gil(), receiver, sent);
            operands.release(1);
            look_for_tracing(thread);
            let Some(result) = result else { return Completion::Unwound.encode() };
            (result, has_returned)
        }
    };
    operands.set(0, StackRef::stolen(result));
    CompletionWord::flag(has_returned)
}
