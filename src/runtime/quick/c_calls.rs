//! Calls of anything but a Python function.

use std::mem::MaybeUninit;

use super::calls::{arguments, call_other};
use super::{Operands, builtins, count_of, look_for_tracing};
use crate::compiler::quick::MAX_STACK_SIZE;
use crate::cpython::monitoring::objects_are_traced;
use crate::cpython::{Builtin, MethodDef, MethodDescriptor, Obj, Owned, Thread, Tuple};
use crate::runtime::{Completion, CompletionWord};

/// Gives `action` the bare objects of the arguments, with a spare word before them.
#[inline(always)]
fn with_objects<R>(args: Operands, count: usize, action: impl FnOnce(*mut [Obj]) -> R) -> R {
    let mut buffer = MaybeUninit::<[Obj; MAX_STACK_SIZE]>::uninit();
    let first = buffer.as_mut_ptr().cast::<Obj>().wrapping_add(1);
    // SAFETY: they fit, since the stack also held the callable.
    (0..count).for_each(|index| unsafe { first.add(index).write_volatile(args.object(index)) });
    action(std::ptr::slice_from_raw_parts_mut(first, count))
}

#[inline(always)]
pub(super) fn attend_to_events(completion: CompletionWord, thread: Thread) -> CompletionWord {
    #[cold]
    extern "C" fn attend(completion: CompletionWord, thread: Thread) -> CompletionWord {
        let Completion::Returned(result) = completion.decode() else { return Completion::Unwound.encode() };
        Completion::of_call((!thread.events_after_call_raise()).then_some(result)).encode()
    }
    if thread.has_events() { attend(completion, thread) } else { completion }
}

#[inline(always)]
fn conclude(operands: Operands, count: usize, thread: Thread, result: Option<Owned>) -> CompletionWord {
    #[cold]
    extern "C" fn conclude_fully(
        operands: Operands,
        count: usize,
        thread: Thread,
        result: Option<Owned>,
    ) -> CompletionWord {
        let result = thread.check_result(operands.object(0), result);
        look_for_tracing(thread);
        attend_to_events(operands.replace(count + 2, result), thread)
    }
    let is_quiet = thread.raised().get().is_none() & !thread.has_events() & !objects_are_traced(thread.gil());
    if is_quiet && result.is_some() {
        operands.replace(count + 2, result)
    } else {
        conclude_fully(operands, count, thread, result)
    }
}

/// # Safety
///
/// The function takes `count` arguments, and the receiver is one that it could be bound to.
#[inline(always)]
unsafe fn call_definition(
    definition: MethodDef,
    receiver: Option<Obj>,
    operands: Operands,
    count: usize,
    thread: Thread,
) -> CompletionWord {
    // SAFETY: by the contract.
    let result = with_objects(operands.offset(2), count, |args| unsafe { definition.call(receiver, &*args, None) });
    conclude(operands, count, thread, result)
}

#[inline(never)]
pub(super) extern "C" fn call_builtin<const COUNT: usize>(
    operands: Operands,
    count: usize,
    thread: Thread,
) -> CompletionWord {
    let count = count_of::<COUNT>(count);
    let builtin =
        operands.object(0).exactly::<Builtin>().filter(|it| operands.is_null(1) && it.definition().takes(count));
    let Some(builtin) = builtin else { return call_other(operands, count, thread) };
    if let Some(is_test) = builtins::asks_for_attribute(builtin, count) {
        return builtins::ask_for_attribute(operands, count, thread, is_test);
    }
    // SAFETY: it has just been checked.
    unsafe { call_definition(builtin.definition(), builtin.receiver(), operands, count, thread) }
}

#[inline(never)]
pub(super) extern "C" fn call_method_descriptor<const COUNT: usize>(
    operands: Operands,
    count: usize,
    thread: Thread,
) -> CompletionWord {
    let count = count_of::<COUNT>(count);
    let fits = |it: &MethodDescriptor| {
        !operands.is_null(1) && operands.object(1).class() == it.owner() && it.definition().takes(count)
    };
    match operands.object(0).exactly().filter(fits) {
        // SAFETY: it has just been checked.
        Some(descriptor) => unsafe {
            call_definition(descriptor.definition(), Some(operands.object(1)), operands, count, thread)
        },
        None => call_other(operands, count, thread),
    }
}

#[inline(never)]
pub(super) extern "C" fn call(
    operands: Operands,
    count: usize,
    thread: Thread,
    keywords: Option<Tuple>,
) -> CompletionWord {
    let (args, total) = arguments(operands, count);
    // SAFETY: a spare word lies before the arguments.
    let result = with_objects(args, total, |args| unsafe { operands.object(0).call_in_buffer(thread, args, keywords) });
    conclude(operands, count, thread, result)
}
