//! Binding the arguments of a call to the parameters of a Python function.
//!
//! The words are put where the callee's frame is going to have them. That memory is nobody's until the frame is pushed,
//! and no code runs in between.

use super::Operands;
use super::starts::{bound_call, enter, exact_call};
use crate::cpython::{Code, Function, Obj, StackRef, Thread, Tuple, c, imports};
use crate::layout::Key;
use crate::runtime::reserve::insist;
use crate::runtime::{Completion, CompletionWord, push_frame};

/// A function with more parameters than this has its arguments bound by CPython.
const MAX_PARAMETERS: usize = 63;

/// Whether the function has just this many parameters, all of them positional.
#[inline(always)]
pub fn takes_exactly(code: Code, count: usize) -> bool {
    let shape = code.flags() & (c(Key::CO_VARARGS) | c(Key::CO_VARKEYWORDS) | c(Key::CO_OPTIMIZED));
    shape == c(Key::CO_OPTIMIZED) && code.positional_count() == count && code.keyword_only_count() == 0
}

#[inline(always)]
fn function_in(word: StackRef) -> Function {
    // SAFETY: the callers in this file are given a function's word.
    unsafe { word.reference().unwrap_unchecked().cast() }
}

/// The [`super::starts::CallFn`] that works for any function.
pub(super) extern "C" fn push_and_enter(parameters: Operands, callable: StackRef, thread: Thread) -> CompletionWord {
    let function = function_in(callable);
    let code = function.code();
    let (frame, count) = (push_frame(thread, code, *function, thread.frame()), code.parameter_count());
    frame.function_slot().set(callable);
    for (index, slot) in frame.locals().iter().enumerate() {
        slot.set(if index < count { parameters.word(index) } else { StackRef::null() });
    }
    frame.set_slots_in_use(code.local_count());
    enter(frame, code, thread)
}

/// Runs a function that has the default vectorcall, and takes over its word and those of the arguments.
#[inline(always)]
pub(super) fn run(args: Operands, callable: StackRef, thread: Thread, count: usize) -> CompletionWord {
    match exact_call(function_in(callable), count) {
        // SAFETY: there is a word for each parameter.
        Some(call) => unsafe { call(args, callable, thread) },
        None => run_with_defaults(args, callable, thread, count),
    }
}

#[inline(never)]
pub(super) extern "C" fn run_with_defaults(
    args: Operands,
    callable: StackRef,
    thread: Thread,
    count: usize,
) -> CompletionWord {
    let function = function_in(callable);
    let (code, defaults) = (function.code(), function.defaults().map_or(&[][..], Tuple::items));
    let missing = code.positional_count().wrapping_sub(count);
    let room = thread.slots_of_next_frame(code.frame_size()).map(Operands);
    let Some(locals) = room.filter(|_| missing <= defaults.len() && takes_exactly(code, code.positional_count()))
    else {
        return run_with_keywords(args, callable, thread, count, None);
    };
    locals.copy_from(args, count);
    for (index, &default) in (count..).zip(&defaults[defaults.len() - missing..]) {
        locals.set(index, StackRef::strong(Some(default)));
    }
    // SAFETY: there is a word for each parameter.
    unsafe { bound_call(code)(locals, callable, thread) }
}

/// The last of the arguments have the `keywords`.
#[inline(never)]
pub(super) extern "C" fn run_with_keywords(
    args: Operands,
    callable: StackRef,
    thread: Thread,
    count: usize,
    keywords: Option<Tuple>,
) -> CompletionWord {
    let function = function_in(callable);
    match bind(function, args, count, keywords.map_or(&[], Tuple::items), thread) {
        // SAFETY: there is a word for each parameter.
        Some(parameters) => unsafe { bound_call(function.code())(parameters, callable, thread) },
        None => run_by_cpython(args, callable, thread, count, keywords),
    }
}

#[inline(never)]
extern "C" fn run_by_cpython(
    args: Operands,
    callable: StackRef,
    thread: Thread,
    count: usize,
    keywords: Option<Tuple>,
) -> CompletionWord {
    let function = function_in(callable);
    let (count, locals) = (count - keywords.map_or(0, Tuple::len), function.new_namespace(function.code()));
    // SAFETY: there is a word for each argument, and the call takes them all over.
    let frame = unsafe {
        imports::_PyEvalFramePushAndInit(thread, callable, locals, args.0.cast(), count, keywords, thread.frame())
    };
    let Some(frame) = frame else { return Completion::Unwound.encode() };
    thread.link(frame);
    // Binding can run foreign code, so the frame's code is not always the one that the function had.
    enter(frame, frame.code(), thread)
}

/// Binds the arguments if that can neither fail nor run any code. Otherwise nothing has changed.
#[inline(always)]
pub(super) fn bind(
    function: Function,
    args: Operands,
    count: usize,
    names: &[Obj],
    thread: Thread,
) -> Option<Operands> {
    let (code, gil) = (function.code(), thread.gil());
    let (positional, given) = (code.positional_count(), count - names.len());
    let (total, has_rest) = (positional + code.keyword_only_count(), code.has_flag(Key::CO_VARARGS));
    if !code.has_flag(Key::CO_OPTIMIZED) || total > MAX_PARAMETERS || given > positional && !has_rest {
        return None;
    }
    let (locals, placed) = (Operands(thread.slots_of_next_frame(code.frame_size())?), given.min(positional));
    let (parameters, mut missing) = (code.local_names(), (1_u64 << total) - (1 << placed));
    for (source, &name) in (given..).zip(names) {
        let index =
            bits(missing).find(|&index| *parameters[index] == name).filter(|&it| it >= code.positional_only_count())?;
        missing &= !(1 << index);
        locals.set(index, args.word(source));
    }
    let defaults = function.defaults().map_or(&[][..], Tuple::items);
    for index in bits(missing) {
        let default = match index < positional {
            true => *defaults.get((defaults.len() + index).checked_sub(positional)?)?,
            false => function.keyword_defaults()?.find_name(parameters[index])??,
        };
        locals.set(index, StackRef::borrowed(Some(default)));
    }

    bits(missing).for_each(|index| locals.set(index, StackRef::strong(Some(locals.object(index)))));
    locals.copy_from(args, placed);
    if has_rest {
        locals.set(total, StackRef::stolen(args.offset(placed as isize).take_as_tuple(given - placed, gil)));
    }
    if code.has_flag(Key::CO_VARKEYWORDS) {
        locals.set(total + usize::from(has_rest), StackRef::stolen(insist(gil, || imports::PyDict_New(gil)).upcast()));
    }
    Some(locals)
}

#[inline(always)]
fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        index
    })
}
