//! Attributes of objects of any class, and globals.
//!
//! A path finds the owner's class in the shared cache, and jumps to a short function for the [`Shape`] that it has there.
//! Whatever that does not expect goes to the general function for the instruction.

use super::lookup::{Peeked, complete, peek};
use super::starts::exact_call;
use super::{Operands, State, binding, calls};
use crate::cpython::{Class, Dict, MethodWrapper, Obj, Owned, Property, StackRef, Str, Thread, imports};
use crate::runtime::attribute_cache::{Entry, Lookup, Shape, listed, look_up};
use crate::runtime::helpers::functions as helpers;
use crate::runtime::{Completion, CompletionWord};
use crate::uops::Known;

type Path = extern "C" fn(Operands, Str, Thread, &Lookup) -> CompletionWord;

/// The value that needs no binding, if an owner of this shape has one and no code has to run to find it.
#[inline(always)]
fn plain_value(shape: Shape, owner: Obj, name: Str, lookup: &Lookup) -> Option<Obj> {
    let inherited = || lookup.held.filter(|_| lookup.entry == Entry::Value);
    match shape {
        Shape::Slot => lookup.at_offset(owner),
        Shape::Inline => lookup.has_values(owner).then(|| lookup.at_offset(owner).or_else(inherited))?,
        Shape::Unshared => lookup.is_unshared(owner).then(inherited)?,
        Shape::NoDict => inherited(),
        Shape::InDict => lookup.in_dict(owner, name)?.or_else(inherited),
        Shape::OwnClass => Some(*owner.class()),
        Shape::Module => owner.own_dict()??.find_name(name)?.filter(|value| !value.is_a(Known::LazyImport)),
        Shape::Class => {
            let own = listed(owner.downcast()?, name)?;
            own.held.filter(|held| own.entry == Entry::Value || !held.has_get() || held.is_a(Known::Function))
        }
        Shape::Property | Shape::Other => None,
    }
}

macro_rules! for_each_shape {
    ($function:ident) => {{
        const PATHS: [Path; Shape::ALL.len()] = [
            $function::<0>,
            $function::<1>,
            $function::<2>,
            $function::<3>,
            $function::<4>,
            $function::<5>,
            $function::<6>,
            $function::<7>,
            $function::<8>,
            $function::<9>,
        ];
        &PATHS
    }};
}

pub(super) extern "C" fn load_attribute(operands: Operands, name: Str, thread: Thread) -> CompletionWord {
    match listed(operands.object(0).class(), name) {
        Some(lookup) => for_each_shape!(load_shaped)[lookup.shape as usize](operands, name, thread, lookup),
        None => load_any_attribute(operands, name, thread),
    }
}

#[inline(never)]
extern "C" fn load_shaped<const SHAPE: usize>(
    operands: Operands,
    name: Str,
    thread: Thread,
    lookup: &Lookup,
) -> CompletionWord {
    let (shape, owner) = (Shape::ALL[SHAPE], operands.object(0));
    if let Some(value) = plain_value(shape, owner, name, lookup) {
        return operands.replace(1, Some(value.new_ref()));
    }
    match shape {
        Shape::Inline | Shape::Unshared if !lookup.has_values(owner) => {
            load_shaped::<{ Shape::InDict as usize }>(operands, name, thread, lookup)
        }
        Shape::Property
            if let Some(getter) = lookup.held.and_then(|held| held.exactly::<Property>()?.getter()?.exactly())
                && let Some(call) = exact_call(getter, 1) =>
        // SAFETY: the owner's word is for the one parameter.
        unsafe { call(operands, StackRef::strong(Some(*getter)), thread) },
        _ => load_any_attribute(operands, name, thread),
    }
}

#[inline(never)]
extern "C" fn load_any_attribute(operands: Operands, name: Str, thread: Thread) -> CompletionWord {
    let owner = operands.object(0);
    let peeked = peek(owner, name);
    if let Peeked::Descriptor(held) = peeked
        && let Some(getter) = held.exactly().and_then(Property::getter).and_then(calls::ordinary)
        && owner.class().has_plain_getattr()
        && binding::takes_exactly(getter.code(), 1)
    {
        return binding::run(operands, StackRef::strong(Some(*getter)), thread, 1);
    }
    operands.replace(1, complete(peeked, owner, name))
}

/// Leaves the method and its receiver, in place of the receiver.
#[inline(always)]
fn leave_unbound(operands: Operands, method: StackRef) -> CompletionWord {
    operands.set(1, operands.word(0));
    operands.set(0, method);
    CompletionWord::flag(false)
}

/// Leaves a callable and its receiver or null, in place of `count` inputs.
#[inline(always)]
fn leave_callable(operands: Operands, count: usize, callable: Option<Owned>, receiver: Option<Obj>) -> CompletionWord {
    let receiver = StackRef::strong(receiver);
    operands.release(count);
    let Some(callable) = callable else { return Completion::Unwound.encode() };
    operands.set(0, StackRef::stolen(callable));
    operands.set(1, receiver);
    CompletionWord::flag(false)
}

pub(super) extern "C" fn load_method(operands: Operands, name: Str, thread: Thread) -> CompletionWord {
    match listed(operands.object(0).class(), name) {
        Some(lookup) => for_each_shape!(load_shaped_method)[lookup.shape as usize](operands, name, thread, lookup),
        None => load_any_method(operands, name, thread),
    }
}

#[inline(never)]
extern "C" fn load_shaped_method<const SHAPE: usize>(
    operands: Operands,
    name: Str,
    thread: Thread,
    lookup: &Lookup,
) -> CompletionWord {
    let (shape, owner) = (Shape::ALL[SHAPE], operands.object(0));
    let is_unshadowed = || match shape {
        Shape::Inline => lookup.has_values(owner) && lookup.at_offset(owner).is_none(),
        Shape::Unshared => lookup.is_unshared(owner),
        Shape::InDict => lookup.in_dict(owner, name) == Some(None),
        _ => shape == Shape::NoDict,
    };
    if lookup.entry == Entry::Method && is_unshadowed() {
        return leave_unbound(operands, StackRef::strong(lookup.held));
    }
    match plain_value(shape, owner, name, lookup) {
        Some(callable) => leave_callable(operands, 1, Some(callable.new_ref()), None),
        None if matches!(shape, Shape::Inline | Shape::Unshared) && !lookup.has_values(owner) => {
            load_shaped_method::<{ Shape::InDict as usize }>(operands, name, thread, lookup)
        }
        None => load_any_method(operands, name, thread),
    }
}

#[inline(never)]
extern "C" fn load_any_method(operands: Operands, name: Str, _: Thread) -> CompletionWord {
    let owner = operands.object(0);
    let peeked = peek(owner, name);
    let wrapped = |held: Obj| held.downcast().and_then(MethodWrapper::function).filter(|it| it.is_a(Known::Function));
    match peeked {
        Peeked::Method(method) => leave_unbound(operands, StackRef::strong(Some(method))),
        Peeked::Descriptor(held) | Peeked::OwnDescriptor(held) if let Some(function) = wrapped(held) => {
            let class = if matches!(peeked, Peeked::Descriptor(_)) { *owner.class() } else { owner };
            leave_callable(operands, 1, Some(function.new_ref()), held.is_a(Known::Classmethod).then_some(class))
        }
        Peeked::Unknown => match helpers::load_method(owner.gil(), owner, name) {
            (Some(method), 1) => leave_unbound(operands, StackRef::stolen(method)),
            (callable, _) => leave_callable(operands, 1, callable, None),
        },
        _ => leave_callable(operands, 1, complete(peeked, owner, name), None),
    }
}

pub(super) extern "C" fn load_special(operands: Operands, which: i64, thread: Thread) -> CompletionWord {
    match helpers::load_special(thread.gil(), operands.object(0), which) {
        (Some(method), true) => leave_unbound(operands, StackRef::stolen(method)),
        (callable, _) => leave_callable(operands, 1, callable, None),
    }
}

/// The argument is the address of the name, with the two low bits of the oparg.
pub(super) extern "C" fn load_super_attribute(operands: Operands, argument: usize, thread: Thread) -> CompletionWord {
    // SAFETY: see above.
    let name: Str = unsafe { Obj::at(argument & !3).cast() };
    let ([callable, start, receiver], wants_method) =
        ([0, 1, 2].map(|index| operands.object(index)), argument & 1 != 0);
    let mut is_method = 0;
    let found = match start.downcast::<Class>().filter(|_| callable.is(Known::Super)) {
        Some(start) => {
            let may_leave_unbound = wants_method && receiver.class().has_plain_getattr();
            imports::_PySuper_Lookup(start, receiver, name, may_leave_unbound.then_some(&mut is_method))
        }
        None => helpers::load_super_attribute(thread.gil(), callable, start, receiver, *name, argument & 2),
    };
    match found {
        Some(method) if is_method != 0 => {
            operands.release(2);
            operands.set(0, operands.word(2));
            leave_unbound(operands, StackRef::stolen(method))
        }
        // Without the bit, the second slot is above the stack.
        _ => leave_callable(operands, 3, found, None),
    }
}

/// The operands are the value and the owner.
pub(super) extern "C" fn store_attribute(operands: Operands, name: Str, thread: Thread) -> CompletionWord {
    let owner = operands.object(1);
    let place = listed(owner.class(), name).and_then(|lookup| Some((lookup, lookup.place_to_store(owner)?)));
    let Some((lookup, offset)) = place else { return store_any_attribute(operands, name, thread) };
    // SAFETY: the owner's class has given the offset.
    let old = unsafe { owner.cell_at(offset.into()) }.replace(Some(operands.take_object(0)));
    let Some(old) = old else {
        lookup.note_filled(owner);
        return operands.offset(1).answer(1, 0);
    };
    // The old value is let go first.
    operands.set(0, operands.word(1));
    operands.set(1, StackRef::stolen(old));
    operands.answer(2, 0)
}

#[inline(never)]
extern "C" fn store_any_attribute(operands: Operands, name: Str, _: Thread) -> CompletionWord {
    let (value, owner) = (operands.object(0), operands.object(1));
    let lookup = (owner.class().version() != 0).then(|| look_up(owner.class(), name));
    let status = match lookup.filter(|lookup| lookup.stores_in_dict()).and_then(|_| owner.own_dict()?) {
        Some(dict) => imports::PyDict_SetItem(*dict.new_ref(), *name, value),
        None => imports::PyObject_SetAttr(owner, *name, Some(value)),
    };
    operands.answer(2, status)
}

pub(super) extern "C" fn load_global(_: Operands, name: Str, thread: Thread) -> CompletionWord {
    /// The driver hears of one in so many of these loads.
    const SAMPLING: u32 = 1021;
    let (frame, state) = (thread.frame(), State::get(thread.gil()));
    let (globals, builtins) = frame.globals().zip(frame.builtins()).expect("a function has both");
    if state.stale_loads.replace(state.stale_loads.get().wrapping_add(1)) % SAMPLING == SAMPLING - 1 {
        state.driver().notice_stale_globals(frame.code());
    }
    let search = |namespace: Obj| namespace.exactly::<Dict>()?.find_name(name);
    let found = search(globals).and_then(|value| value.or_else(|| search(builtins)?));
    Completion::of_call(match found.filter(|value| !value.is_a(Known::LazyImport)) {
        Some(value) => Some(value.new_ref()),
        None => helpers::load_global(thread.gil(), globals, builtins, name),
    })
    .encode()
}
