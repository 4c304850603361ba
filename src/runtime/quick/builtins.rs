//! Calls of the built-in functions that ask about classes and attributes, which the shared cache can mostly answer.

use std::cell::Cell;

use super::lookup::{Peeked, peek};
use super::{ANY_COUNT, Operands, State, c_calls, calls};
use crate::cpython::{Builtin, Class, Dict, Gil, List, Name, Obj, Str, Thread, Tuple, imports};
use crate::runtime::attribute_cache::{Rules, look_up};
use crate::runtime::{CompletionWord, boxing};
use crate::uops::Known;

/// The addresses of the functions' definitions, or 0 for one that the program had replaced.
pub(super) struct Builtins {
    isinstance: usize,
    len: usize,
    getattr: usize,
    hasattr: usize,
    /// What `list` and `object` hold, which never dies.
    append: Option<Obj>,
    class_getter: Option<Obj>,
    instance_check: Option<Obj>,
}

impl Builtins {
    pub(super) fn find(gil: Gil) -> Builtins {
        let [isinstance, len, getattr, hasattr] = [c"isinstance", c"len", c"getattr", c"hasattr"].map(|name| {
            let definition = Builtin::of_module(gil, c"builtins", name).map(Builtin::definition);
            definition.filter(|definition| definition.name() == name).map_or(0, |definition| definition.address())
        });
        let [append, class_getter, instance_check] =
            [(Known::List, Name::Append), (Known::Object, Name::Class), (Known::Type, Name::InstanceCheck)]
                .map(|(class, name)| gil.class(class).lookup_name(name).map(|found| found.new_ref().leak()));
        Builtins { isinstance, len, getattr, hasattr, append, class_getter, instance_check }
    }

    #[inline(always)]
    fn get(gil: Gil) -> &'static Builtins {
        // SAFETY: they are found before any quick code runs.
        unsafe { State::get(gil).builtins.get().unwrap_unchecked() }
    }
}

/// The definition of the callable, if that is a built-in function and there is no receiver.
#[inline(always)]
fn definition(operands: Operands) -> Option<usize> {
    Some(operands.object(0).exactly::<Builtin>().filter(|_| operands.is_null(1))?.definition().address())
}

/// What `isinstance` says, if no foreign code has a say.
fn belongs_to(class: Class, expected: Obj) -> Option<bool> {
    let (gil, meta, builtins) = (class.gil(), expected.class(), Builtins::get(class.gil()));
    if *class == expected {
        return Some(true);
    }
    let inherits = |class: Class, name, held| class.version() != 0 && look_up(class, gil.name(name)).held == held;
    let is_ordinary = meta.is(Known::Type)
        || expected.downcast::<Class>().is_some() && inherits(meta, Name::InstanceCheck, builtins.instance_check);
    (is_ordinary && class.version() != 0).then_some(())?;
    if class.ancestors().iter().any(|&ancestor| *ancestor == expected) {
        return Some(true);
    }
    // Before it says no, `isinstance` asks the instance for its `__class__`.
    let lookup = look_up(class, gil.name(Name::Class));
    (lookup.held == builtins.class_getter && lookup.rules != Rules::Other).then_some(false)
}

/// The answers of [`belongs_to`], by the versions of the class, the expected class and its metaclass.
pub(super) struct InstanceCache([Cell<([u32; 3], bool)>; 2048]);

impl InstanceCache {
    pub(super) const fn empty() -> InstanceCache {
        InstanceCache([const { Cell::new(([0; 3], false)) }; _])
    }

    #[inline(always)]
    fn place(class: Class, expected: Obj) -> Option<(&'static Cell<([u32; 3], bool)>, [u32; 3])> {
        let versions = [class.version(), expected.downcast::<Class>()?.version(), expected.class().version()];
        let places = &State::get(class.gil()).instances.0;
        Some((&places[(versions[0] as usize * 61 + versions[1] as usize) % places.len()], versions))
    }

    #[inline(always)]
    fn get(class: Class, expected: Obj) -> Option<bool> {
        if *class == expected {
            return Some(true);
        }
        let (place, [a, b, c]) = InstanceCache::place(class, expected)?;
        let (known, answer) = place.get();
        (a != 0 && known[0] == a && known[1] == b && known[2] == c).then_some(answer)
    }

    #[cold]
    fn learn(class: Class, expected: Obj) -> Option<bool> {
        // A lookup gives a class a version, if it can have one.
        let classes = [Some(class), expected.downcast(), Some(expected.class())];
        classes.into_iter().flatten().filter(|it| it.version() == 0).for_each(|it| _ = it.lookup_name(Name::Class));
        let answer = belongs_to(class, expected)?;
        let place = InstanceCache::place(class, expected).filter(|(_, versions)| !versions.contains(&0));
        place.inspect(|&(place, versions)| place.set((versions, answer)));
        Some(answer)
    }
}

#[inline(always)]
fn give_bool(operands: Operands, count: usize, answer: bool, thread: Thread) -> CompletionWord {
    // SAFETY: it is immortal.
    operands.replace(count, Some(unsafe { thread.gil().boolean(answer).assume_owned() }))
}

pub(super) extern "C" fn call_isinstance(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    if count != 2 || definition(operands) != Some(Builtins::get(thread.gil()).isinstance) {
        return calls::call::<ANY_COUNT>(operands, count, thread);
    }
    match InstanceCache::get(operands.object(2).class(), operands.object(3)) {
        Some(answer) => give_bool(operands, 4, answer, thread),
        None => search_classes(operands, count, thread),
    }
}

#[inline(never)]
extern "C" fn search_classes(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    let (class, classes) = (operands.object(2).class(), operands.object(3));
    let tuple = classes.exactly().map(Tuple::items);
    for index in 0..tuple.map_or(1, <[Obj]>::len) {
        let expected = tuple.map_or(classes, |items| items[index]);
        match InstanceCache::get(class, expected).or_else(|| InstanceCache::learn(class, expected)) {
            Some(true) => return give_bool(operands, 4, true, thread),
            Some(false) => {}
            None => return c_calls::call_builtin::<2>(operands, count, thread),
        }
    }
    give_bool(operands, 4, false, thread)
}

pub(super) extern "C" fn call_len(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    if count != 1 || definition(operands) != Some(Builtins::get(thread.gil()).len) {
        return calls::call::<ANY_COUNT>(operands, count, thread);
    }
    let value = operands.object(2);
    let known = (value.exactly().map(List::len).or_else(|| value.exactly().map(Tuple::len)))
        .or_else(|| value.exactly().map(Str::len).or_else(|| value.exactly().map(Dict::len)));
    let length = known.map_or_else(|| imports::PyObject_Size(value), |length| length as i64);
    operands.replace(3, (length >= 0).then(|| boxing::box_int(thread.gil(), length)))
}

pub(super) extern "C" fn call_append(operands: Operands, count: usize, thread: Thread) -> CompletionWord {
    let is_append =
        count == 1 && Some(operands.object(0)) == Builtins::get(thread.gil()).append && !operands.is_null(1);
    let Some(list) = is_append.then(|| operands.object(1).exactly::<List>()).flatten() else {
        return calls::call::<ANY_COUNT>(operands, count, thread);
    };
    let status = list.append(operands.take_object(2));
    operands.replace(2, (status >= 0).then(|| thread.gil().none().new_ref()))
}

/// Whether the call is one of `hasattr`, if it is one of that or of `getattr`.
#[inline(always)]
pub(super) fn asks_for_attribute(callable: Builtin, count: usize) -> Option<bool> {
    let (builtins, definition) = (Builtins::get(callable.gil()), callable.definition().address());
    let is_test = count == 2 && definition == builtins.hasattr;
    (is_test || matches!(count, 2 | 3) && definition == builtins.getattr).then_some(is_test)
}

#[inline(never)]
pub(super) extern "C" fn ask_for_attribute(
    operands: Operands,
    count: usize,
    thread: Thread,
    is_test: bool,
) -> CompletionWord {
    let (gil, owner) = (thread.gil(), operands.object(2));
    // A name that was put together for this one call would only crowd the cache.
    let name = operands.object(3).exactly::<Str>().filter(|name| name.is_interned());
    let result = match name.map_or(Peeked::Unknown, |name| peek(owner, name)) {
        Peeked::Value(_) | Peeked::Method(_) if is_test => Some(gil.boolean(true).new_ref()),
        Peeked::Absent if is_test => Some(gil.boolean(false).new_ref()),
        Peeked::Absent if count == 3 => Some(operands.object(4).new_ref()),
        Peeked::Value(value) => Some(value.new_ref()),
        Peeked::Method(method) if method.is_a(Known::Function) => imports::PyMethod_New(method, owner),
        _ => return c_calls::call(operands, count, thread, None),
    };
    operands.replace(count + 2, result)
}
