//! Structs of extension modules, which are checked when the recorder first meets one. If a check fails, the JIT does
//! without its special cases for that class.

use super::{Table, Verdict, call, call_method, expect, two_three_seven};
use crate::cpython::{Array, Builtin, Class, Int, List, Module, Name, Obj, Tuple, imports, layout, operations};
use crate::layout::Key::{self, *};
use crate::os::exports;
use crate::uops::Known;

/// Whether an instance made from `args`, one of which is 7, has that number in `member`.
fn keeps_seven(class: Class, args: [Obj; 2], member: Key) -> bool {
    call(*class, &args).is_ok_and(|sample| Table(layout()).has(*sample, member, 7_i64))
}

pub fn deque_agrees(class: Class) -> bool {
    let gil = class.gil();
    call(gil.known(Known::Tuple), &[])
        .is_ok_and(|empty| keeps_seven(class, [*empty, two_three_seven(gil)[2]], Deque_maxlen))
}

pub fn tuple_getter_agrees(class: Class) -> bool {
    keeps_seven(class, [two_three_seven(class.gil())[2], class.gil().none()], TupleGetter_index)
}

pub fn cache_agrees(class: Class) -> bool {
    check_cache(Table(layout()), class).is_ok()
}

/// Makes a typed cache of `int` with room for seven, and has it hit twice and miss three times.
fn check_cache(table: Table, class: Class) -> Verdict {
    let gil = class.gil();
    let ([two, three, seven], function) = (two_three_seven(gil), gil.known(Known::Int));
    let cache = call(*class, &[function, seven, gil.boolean(true), gil.known(Known::Tuple)])?;
    [two, three, two, two, seven].into_iter().try_for_each(|argument| call(*cache, &[argument]).map(drop))?;
    let numbers = [(Cache_hits, 2_i64), (Cache_limit, 7), (Cache_misses, 3)];
    let agrees = numbers.into_iter().all(|(member, value)| table.has(*cache, member, value))
        && table.has(*cache, Cache_typed, 1_i32)
        && table.holds(*cache, &[(Cache_function, function)]);
    // The entries are in the word between two that have been found.
    expect("caches", agrees && table.of(Cache_entries) + 8 == table.of(Cache_hits))?;
    let links = call(
        gil.known(Known::List),
        &[*call_method(table.object(*cache, Cache_entries).ok_or("caches")?, c"values")?],
    )?;
    let Some(&[first, _, last]) = links.exactly().map(List::items) else { return Err("caches") };
    expect(
        "caches",
        table.holds(last, &[(CacheLink_previous, first), (CacheLink_next, *cache), (CacheLink_result, seven)]),
    )
}

/// It takes one of the program's arrays, since an audit hook would hear of a new one.
pub fn array_agrees(array: Array) -> bool {
    let table = Table(layout());
    let info = call_method(*array, c"buffer_info").ok();
    let address = info.and_then(|info| info.exactly::<Tuple>()?.items().first()?.exactly::<Int>()?.value());
    // The descriptor of the type code is the only static data that an array points to, besides its class.
    address.is_some_and(|address| address != 0 && table.has(*array, Array_items, address))
        && exports::is_in_a_library(table.read(*array, Array_descr))
}

/// It takes one of the program's abstract classes, since a new one would show among the subclasses of its base.
pub fn abc_agrees(module: Module, class: Class) -> bool {
    check_abc(Table(layout()), module, class).is_ok()
}

fn check_abc(table: Table, module: Module, class: Class) -> Verdict {
    const WHAT: &str = "abstract classes";
    let ask = |name: &std::ffi::CStr, args: &[Obj]| {
        // SAFETY: the name is a C string.
        let found = unsafe { imports::PyDict_GetItemString(*imports::PyModule_GetDict(module), name.as_ptr()) };
        let function = found.and_then(Obj::exactly::<Builtin>).filter(|it| it.definition().name() == name);
        call(*function.ok_or(WHAT)?, args)
    };
    let number = |value: Obj| value.exactly().and_then(Int::value).ok_or(WHAT);
    let data = class.lookup_name(Name::AbcImpl).ok_or(WHAT)?;
    // SAFETY: it is a module.
    let state = unsafe { imports::PyModule_GetState(module) }.address();
    expect(WHAT, state != 0 && table.has(state, AbcState_data_class, data.class().address()))?;
    expect(WHAT, table.has(state, AbcState_version, number(*ask(c"get_cache_token", &[])?)?))?;
    expect(WHAT, data.class().instance_size() == table.of(sizeof_AbcData))?;

    // The dump has copies of the registry and of both caches, and the version.
    let dump = ask(c"_get_dump", &[*class])?;
    let Some(&[_, accepted, refused, version]) = dump.exactly().map(Tuple::items) else { return Err(WHAT) };
    let mut sets = Vec::new();
    operations::traverse(data, |referent| sets.push(referent));
    let has_size_of = |member, copy| match table.object(data, member) {
        Some(cache) => sets.contains(&cache) && imports::PyObject_Size(cache) == imports::PyObject_Size(copy),
        None => imports::PyObject_Size(copy) == 0,
    };
    let is_in_order = table.of(AbcData_accepted) + 8 == table.of(AbcData_refused)
        && table.of(AbcData_refused) + 8 == table.of(AbcData_refused_version);
    expect(WHAT, is_in_order && table.has(data, AbcData_refused_version, number(version)?))?;
    expect(WHAT, has_size_of(AbcData_accepted, accepted) && has_size_of(AbcData_refused, refused))
}
