//! Calls. The operands are the callable, the receiver or null, and the arguments.

use smallvec::SmallVec;

use super::c_calls::{self, attend_to_events};
use super::starts::{bound_call, enter, exact_call};
use super::{Operands, binding, count_of, frames, look_for_tracing};
use crate::cpython::{
    Class, ClassSlot, Dict, Function, Method, Name, Obj, Owned, Part, Slot, StackRef, Thread, Tuple, imports, raise,
};
use crate::layout::Key;
use crate::runtime::attribute_cache::look_up;
use crate::runtime::{Completion, CompletionWord, Runtime, push_frame};
use crate::uops::Known;

/// The function, if calling it runs its code.
#[inline(always)]
pub(super) fn ordinary(callable: Obj) -> Option<Function> {
    callable.exactly::<Function>().filter(|function| function.has_default_vectorcall())
}

/// With the receiver, if there is one.
#[inline(always)]
pub(super) fn arguments(operands: Operands, count: usize) -> (Operands, usize) {
    let skipped = usize::from(operands.is_null(1));
    (operands.offset(1 + skipped as isize), count + 1 - skipped)
}

#[inline(never)]
pub(super) extern "C" fn call<const COUNT: usize>(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    let (callable, count) = (operands.object(0), count_of::<COUNT>(count));
    if let Some(function) = callable.exactly::<Function>() {
        let (args, total) = arguments(operands, count);
        if let Some(call) = exact_call(function, total) {
            // SAFETY: there is a word for each parameter.
            return unsafe { call(args, operands.word(0), thread) };
        }
        if function.has_default_vectorcall() {
            return binding::run_with_defaults(args, operands.word(0), thread, total);
        }
    } else if callable.is_a(Known::MethodDescriptor) {
        return c_calls::call_method_descriptor::<COUNT>(operands, count, thread);
    } else if callable.is_a(Known::BuiltinFunction) {
        return c_calls::call_builtin::<COUNT>(operands, count, thread);
    }
    call_other(operands, count, thread)
}

/// Puts the parts of a bound method in the places of the callable and the receiver.
#[inline(always)]
fn unbind(operands: Operands) {
    if let Some(method) = operands.object(0).exactly::<Method>().filter(|_| operands.is_null(1)) {
        let _bound = operands.take(0);
        operands.set(1, StackRef::strong(Some(method.receiver())));
        operands.set(0, StackRef::strong(Some(method.function())));
    }
}

#[inline(never)]
pub(super) extern "C" fn call_other(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    if let Some(class) = operands.object(0).exactly::<Class>().filter(|_| operands.is_null(1)) {
        return match () {
            () if class.is_mutable() => construct(operands, count, thread, class),
            () if class.is(Known::Type) && count == 1 => {
                operands.replace(3, Some(operands.object(2).class().new_ref()))
            }
            () => c_calls::call(operands, count, thread, None),
        };
    }
    unbind(operands);
    let (args, total) = arguments(operands, count);
    match ordinary(operands.object(0)) {
        Some(_) => binding::run(args, operands.word(0), thread, total),
        None => c_calls::call(operands, count, thread, None),
    }
}

/// The names of the keywords come after the arguments.
pub(super) extern "C" fn call_with_keywords(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    // SAFETY: the bytecode compiler puts a tuple there.
    let (_held, names) = (operands.take(count + 2), Some(unsafe { operands.object(count + 2).cast() }));
    unbind(operands);
    let (args, total) = arguments(operands, count);
    match ordinary(operands.object(0)) {
        Some(_) => binding::run_with_keywords(args, operands.word(0), thread, total, names),
        None => c_calls::call(operands, count, thread, names),
    }
}

/// The `__init__` of a class that the interpreter would call without going through C.
#[inline(always)]
fn simple_initializer(class: Class) -> Option<Function> {
    let allocates_plainly = class.shares_slot(ClassSlot::New, Known::Object)
        && class.has_plain_alloc()
        && !class.has_flag(Key::Py_TPFLAGS_IS_ABSTRACT)
        && !class.has_slot(ClassSlot::Vectorcall)
        && class.version() != 0;
    let init = ordinary(allocates_plainly.then(|| look_up(class, class.gil().name(Name::Init)).held)??)?;
    binding::takes_exactly(init.code(), init.code().positional_count()).then_some(init)
}

/// Makes an instance and runs its `__init__` above a glue frame, as the interpreter does.
#[inline(never)]
extern "C" fn construct(operands: Operands, count: usize, thread: Thread, class: Class) -> CompletionWord {
    let Some(init) = simple_initializer(class).filter(|_| thread.recursion_remaining() > 2) else {
        return c_calls::call(operands, count, thread, None);
    };
    let gil = thread.gil();
    // SAFETY: the class gets its instances from `object.__new__`.
    let Some(instance) = (unsafe { Runtime::get(gil).spares.new_instance(class) }) else {
        return operands.replace(count + 2, None);
    };
    let function = StackRef::strong(Some(*init));
    drop(operands.take(0));
    operands.set(1, StackRef::strong(Some(instance.get())));
    // SAFETY: it is a code object.
    let glue = push_frame(thread, unsafe { gil.known(Known::InitCleanup).cast() }, gil.none(), thread.frame());
    glue.function_slot().set(StackRef::borrowed(Some(gil.none())));
    glue.set_slots_in_use(0);
    glue.push(StackRef::stolen(instance));
    let result = match binding::run(operands.offset(1), function, thread, count + 1).decode() {
        Completion::Returned(result) => Some(result),
        Completion::Unwound => None,
        resume => return resume.encode(),
    };
    if let Some(result) = result.as_deref().filter(|result| !result.is(Known::None)) {
        raise(
            imports::PyExc_TypeError(gil),
            c"__init__() should return None, not '%.200s'",
            &[Part::Text(result.class().name())],
        );
    }
    let is_made = result.is_some_and(|result| result.is(Known::None));
    Completion::of_call(frames::pop_glue(glue, thread).into_owned().filter(|_| is_made)).encode()
}

/// The operands are the callable, null, the positional arguments, and a dict of the others or null.
pub(super) extern "C" fn call_unpacked(operands: Operands, _: usize, thread: Thread) -> CompletionWord {
    // SAFETY: the bytecode compiler puts a dict there, if anything.
    let keywords: Option<Owned<Dict>> = operands.take(3).into_owned().map(|dict| unsafe { dict.cast_owned() });
    let (callable, positional) = (operands.object(0), operands.object(2));
    let Some((function, items)) = ordinary(callable).zip(positional.exactly::<Tuple>()) else {
        let (callable, positional) = (operands.take_object(0), operands.take_object(2));
        let result = crate::runtime::helpers::functions::call_unpacked(thread.gil(), callable, positional, keywords);
        look_for_tracing(thread);
        return attend_to_events(Completion::of_call(result).encode(), thread);
    };
    let word = operands.word(0);
    // Letting go of the tuple and such a dict runs no code, once each argument has a reference of its own.
    if keywords.as_ref().is_none_or(|keywords| keywords.len() == 0 && keywords.watchers() == 0) {
        let args: SmallVec<[Slot; 8]> =
            items.items().iter().map(|&item| Slot::new(StackRef::borrowed(Some(item)))).collect();
        if let Some(parameters) = binding::bind(function, Operands(args.as_ptr()), args.len(), &[], thread) {
            let named = args.len().min(function.code().positional_count());
            (0..named).for_each(|index| parameters.set(index, parameters.word(index).strengthened()));
            drop((operands.take(2), keywords));
            // SAFETY: there is a word for each parameter.
            return unsafe { bound_call(function.code())(parameters, word, thread) };
        }
    }
    // SAFETY: these are a function and a tuple of this length.
    let frame = unsafe {
        let (locals, tuple) = (function.new_namespace(function.code()), operands.take_object(2).cast_owned());
        imports::_PyEvalFramePushAndInit_Ex(thread, word, locals, items.len(), tuple, keywords, thread.frame())
    };
    frame
        .inspect(|&frame| thread.link(frame))
        .map_or(Completion::Unwound.encode(), |frame| enter(frame, frame.code(), thread))
}
