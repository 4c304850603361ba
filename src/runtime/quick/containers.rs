//! Building containers, and getting at their items.

use super::{Operands, binding, calls};
use crate::cpython::{Dict, Int, List, Name, Obj, Set, StackRef, Thread, Tuple, imports, operations};
use crate::runtime::attribute_cache::look_up;
use crate::runtime::{Completion, CompletionWord};

pub(super) extern "C" fn build_tuple(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    Completion::Returned(operands.take_as_tuple(count, thread.gil())).encode()
}

pub(super) extern "C" fn build_list(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    let Some(list) = List::with_capacity(thread.gil(), count) else { return operands.replace(count, None) };
    list.fill((0..count).map(|index| operands.take_object(index)));
    Completion::Returned(list.upcast()).encode()
}

#[inline(always)]
fn items_of<'a>(sequence: Obj) -> Option<&'a [Obj]> {
    sequence.exactly().map(Tuple::items).or_else(|| sequence.exactly().map(List::items))
}

/// Leaves the items in the slots, last first.
pub(super) extern "C" fn unpack(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    let (sequence, _held) = (operands.object(0), operands.take(0));
    let slots = (0..count).rev();
    if let Some(items) = items_of(sequence).filter(|items| items.len() == count) {
        slots.zip(items).for_each(|(slot, &item)| operands.set(slot, StackRef::strong(Some(item))));
    } else {
        let Some(items) = operations::unpack(thread, sequence, count, -1) else { return Completion::Unwound.encode() };
        slots.zip(items).for_each(|(slot, item)| operands.set(slot, StackRef::stolen(item)));
    }
    CompletionWord::flag(false)
}

/// The position that an exact int means in a sequence of this length.
#[inline(always)]
fn position(key: Obj, length: usize) -> Option<usize> {
    let index = key.exactly::<Int>().filter(|int| int.is_compact())?.value()?;
    Some((index + (index >> 63 & length as i64)) as usize).filter(|&index| index < length)
}

/// The value under a key, or that there is none, if that is quick to see.
#[inline(always)]
fn entry(dict: Dict, key: Obj) -> Option<Option<Obj>> {
    dict.find_name(key.exactly()?)
}

pub(super) extern "C" fn subscript(operands: Operands, _: usize, thread: Thread) -> CompletionWord {
    let (container, key) = (operands.object(0), operands.object(1));
    let found = match container.exactly::<Dict>() {
        Some(dict) => entry(dict, key).flatten(),
        None => items_of(container).and_then(|items| Some(items[position(key, items.len())?])),
    };
    found.map_or_else(|| subscript_any(operands, thread), |value| operands.replace(2, Some(value.new_ref())))
}

#[inline(never)]
extern "C" fn subscript_any(operands: Operands, thread: Thread) -> CompletionWord {
    let (container, class) = (operands.object(0), operands.object(0).class());
    if class.is_mutable()
        && class.version() != 0
        && let Some(getter) = look_up(class, thread.gil().name(Name::GetItem)).held.and_then(calls::ordinary)
        && binding::takes_exactly(getter.code(), 2)
    {
        return binding::run(operands, StackRef::strong(Some(*getter)), thread, 2);
    }
    operands.replace(2, imports::PyObject_GetItem(container, operands.object(1)))
}

/// The operands are the value, the container and the key.
pub(super) extern "C" fn store_subscript(operands: Operands, _: usize, _: Thread) -> CompletionWord {
    let (container, key) = (operands.object(1), operands.object(2));
    if let Some(dict) = container.exactly::<Dict>() {
        let status = imports::_PyDict_SetItem_Take2(dict, operands.take_object(2), operands.take_object(0));
        return operands.offset(1).answer(1, status);
    }
    if let Some(list) = container.exactly::<List>()
        && let Some(index) = position(key, list.len())
    {
        drop(list.cells()[index].replace(Some(operands.take_object(0))));
        return operands.offset(1).answer(2, 0);
    }
    operands.answer(3, imports::PyObject_SetItem(container, key, operands.object(0)))
}

/// The operands are the item and the container.
pub(super) extern "C" fn contains(operands: Operands, _: usize, _: Thread) -> CompletionWord {
    let (item, container) = (operands.object(0), operands.object(1));
    let known = match container.exactly::<Dict>() {
        Some(dict) => entry(dict, item).map(|place| place.is_some()),
        None => container.exactly::<Set>().and_then(|set| set.holds_identical(item)),
    };
    operands.answer(2, known.map_or_else(|| imports::PySequence_Contains(container, item), i32::from))
}
