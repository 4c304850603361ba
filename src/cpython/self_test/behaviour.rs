//! The constants that say how the interpreter behaves, by having it do each thing once.

use std::ffi::c_int;

use super::{Table, Verdict, call, expect, made, two_three_seven, with_function};
use crate::cpython::comparison::tuple_hash;
use crate::cpython::{Builtin, Dict, Float, Gil, List, Name, Obj, Owned, Thread, Tuple, imports};
use crate::layout::Key::{self, *};
use crate::uops::Known;

/// See [`super::observe_behaviour`].
pub(super) fn observe(gil: Gil, table: Table, is_own_table: bool) -> Verdict<Vec<(Key, bool)>> {
    // Patch releases have changed this. The DSL reads the table, and only leaves more to CPython if that says yes.
    let trims = trims_short_lists(gil)?;
    expect("when a list shrinks", !trims || table.of(TRIMS_EVERY_LIST) != 0)?;
    if is_own_table {
        return Ok(vec![(TRIMS_EVERY_LIST, trims)]);
    }
    let checks = [loops, dicts, sums, stops, async_yields, type_watchers, modules, tuple_hashes];
    checks.into_iter().try_for_each(|check| check(gil, table))?;
    let tracks_every_tuple = is_tracked(*releases(gil, table)?);
    Ok(vec![(TRIMS_EVERY_LIST, trims), (TRACKS_EVERY_TUPLE, tracks_every_tuple)])
}

fn agrees(what: &'static str, table: Table, key: Key, observed: bool) -> Verdict {
    expect(what, observed == (table.of(key) != 0))
}

fn is_tracked(object: Obj) -> bool {
    imports::PyObject_GC_IsTracked(object) != 0
}

fn list(gil: Gil, items: &[Obj]) -> Verdict<Owned<List>> {
    made(gil, Tuple::new(gil, items).and_then(|items| imports::PySequence_List(**items)))
}

fn trims_short_lists(gil: Gil) -> Verdict<bool> {
    const LENGTH: usize = 8;
    let sample = list(gil, &[gil.none(); LENGTH])?;
    made(gil, (imports::PyList_SetSlice(*sample, 1, LENGTH, None) == 0).then(|| sample.capacity() < LENGTH as i64))
}

fn loops(gil: Gil, table: Table) -> Verdict {
    let added = imports::PyCompile_OpcodeStackEffect(gil, table.of(op_GET_ITER) as c_int, 0);
    expect("what a loop keeps on the stack", i64::from(added) == table.of(LOOP_POSITIONS))
}

/// Runs `a = take(); b = take(); return (take() is take(),)` on objects that report their deaths, and gives that tuple.
fn releases(gil: Gil, table: Table) -> Verdict<Owned> {
    let (supply, deaths) = (list(gil, &[])?, list(gil, &[])?);
    let (take, report) = (made(gil, supply.attribute(c"pop"))?, made(gil, deaths.attribute(c"append"))?);
    let mut references = Vec::new();
    for _ in 0..4 {
        let mortal = made(gil, imports::PySet_New(gil, None))?;
        references.push(made(gil, imports::PyWeakref_NewRef(**mortal, Some(*report)))?);
        made(gil, (imports::PyList_Insert(**supply, 0, **mortal) == 0).then_some(()))?;
    }
    let next = &[(op_LOAD_CONST, 0), (op_PUSH_NULL, 0), (op_CALL, 0)][..];
    let end = &[(op_IS_OP, 0), (op_BUILD_TUPLE, 1), (op_RETURN_VALUE, 0)];
    let program = [next, &[(op_STORE_FAST, 0)], next, &[(op_STORE_FAST, 1)], next, next, end].concat();
    let variables = [Name::Credit, Name::Extra].map(|name| *gil.name(name));
    let result = with_function(gil, &program, [&[*take], &variables], 0, |function, _| call(*function, &[]))?;
    let order = if table.of(RELEASES_DEEPEST_FIRST) != 0 { [2, 3, 0, 1] } else { [3, 2, 1, 0] };
    let deaths = made(gil, imports::PySequence_Tuple(**deaths))?;
    expect("the order in which values are released", deaths.items() == order.map(|index| *references[index]))?;
    Ok(result)
}

fn dicts(gil: Gil, table: Table) -> Verdict {
    let sample = made(gil, imports::PyDict_New(gil))?;
    let version_after_storing = |value| {
        made(gil, (imports::PyDict_SetItem(**sample, gil.none(), value) == 0).then_some(()))?;
        Ok(table.read::<i64>(**sample, PyDictObject__ma_watcher_tag))
    };
    let [two, three, _] = two_three_seven(gil);
    let (first, second) = (version_after_storing(two)?, version_after_storing(three)?);
    expect("the versions of dicts", second.wrapping_sub(first) == table.of(DICT_VERSION_INCREMENT))?;
    agrees("which dicts the collector tracks", table, TRACKS_DICTS_LAZILY, !is_tracked(**sample))
}

fn sums(gil: Gil, table: Table) -> Verdict {
    /// Adding a small int to it loses all of that int.
    const HUGE: f64 = (1_u128 << 100) as f64;
    let builtins = imports::PyEval_GetBuiltins(gil).and_then(Obj::exactly::<Dict>);
    let sum = builtins.and_then(|builtins| {
        builtins
            .entries()
            .find_map(|(_, value)| value.exactly::<Builtin>().filter(|builtin| builtin.definition().name() == c"sum"))
    });
    // A program that has replaced the builtin has left nothing to observe.
    let Some(sum) = sum else { return Ok(()) };
    let [high, low] = [HUGE, -HUGE].map(|value| made(gil, imports::PyFloat_FromDouble(gil, value)));
    let total = call(*sum, &[**list(gil, &[*high?, two_three_seven(gil)[0], *low?])?])?;
    agrees("how `sum` rounds", table, COMPENSATES_EVERY_SUM, total.exactly().map(Float::value) == Some(2.0))
}

fn stops(gil: Gil, table: Table) -> Verdict {
    let (context, handled) = (call(*imports::PyExc_KeyError(gil), &[])?, Thread::current(gil).handled());
    let outer = handled.value().replace(Some(context.new_ref()));
    imports::_PyGen_SetStopIterationValue(two_three_seven(gil)[0]);
    drop(handled.value().replace(outer));
    let stop = made(gil, imports::PyErr_GetRaisedException(gil))?;
    let has_context = *made(gil, stop.attribute(c"__context__"))? == *context;
    agrees("the context of a `StopIteration`", table, EVERY_STOP_HAS_CONTEXT, has_context)
}

/// Without this slot, an awaitable can give its value only by raising. To see the event itself would take a tool, for which
/// CPython would instrument all code anew.
fn async_yields(gil: Gil, table: Table) -> Verdict {
    /// The number is part of the stable ABI.
    const AM_SEND: c_int = 81;
    let must_raise = imports::PyType_GetSlot(gil.class(Known::AsyncSend), AM_SEND) == 0;
    agrees("how an async generator yields", table, REPORTS_ASYNC_YIELDS, must_raise)
}

/// CPython gives out the lowest id that is neither taken nor its own.
fn type_watchers(gil: Gil, table: Table) -> Verdict {
    let id = imports::PyType_AddWatcher(gil, super::tools::ignore_class);
    if id < 0 {
        // The JIT will not start either.
        imports::PyErr_Clear(gil);
        return Ok(());
    }
    imports::PyType_ClearWatcher(gil, id);
    let is_free = |id: &c_int| gil.interpreter().type_watchers().all(|taken| taken != *id);
    expect("the ids of type watchers", (table.of(FIRST_FREE_TYPE_WATCHER) as c_int..=id).find(is_free) == Some(id))
}

fn modules(gil: Gil, table: Table) -> Verdict {
    let module = made(gil, imports::PyModule_NewObject(*gil.name(Name::Empty)))?;
    let watchers = module.exactly().map(|module| i64::from(imports::PyModule_GetDict(module).watchers()));
    expect("how modules are watched", watchers == Some(table.of(MODULE_WATCHER_BIT)))
}

fn tuple_hashes(gil: Gil, _: Table) -> Verdict {
    let hash = imports::PyObject_Hash(**made(gil, Tuple::new(gil, &two_three_seven(gil)))?);
    expect("the hashes of tuples", tuple_hash([2, 3, 7].map(Ok).into_iter()).is_ok_and(|own| own == hash))
}
