//! Sample objects of built-in classes.

use super::{Table, Verdict, call, call_method, expect, made, two_three_seven};
use crate::cpython::imports::{self, PyDict_SetItem, PyModule_GetDict, PyModule_NewObject, PyObject_GetIter};
use crate::cpython::{Gil, Obj, Owned, Tuple};
use crate::layout::Key::{self, *};
use crate::uops::Known;

pub(super) fn check(gil: Gil, table: Table) -> Verdict {
    // Some are built by hand, so no member may be missed.
    let sizes = [
        (Known::Range, sizeof_Range),
        (Known::RangeIterator, sizeof__PyRangeIterObject),
        (Known::Zip, sizeof_Zip),
        (Known::Map, sizeof_Map),
        (Known::Filter, sizeof_Filter),
        (Known::SetIterator, sizeof_SetIterator),
        (Known::AsyncSend, sizeof_AsyncSend),
        (Known::AsyncYield, sizeof_AsyncYield),
        (Known::DictItems, sizeof__PyDictViewObject),
        (Known::DictItemsIterator, sizeof_DictIterator),
        (Known::ListIterator, sizeof__PyListIterObject),
        (Known::TupleIterator, sizeof__PyTupleIterObject),
        (Known::AsciiIterator, sizeof__PyListIterObject),
        (Known::BytesIterator, sizeof__PyListIterObject),
        (Known::ReversedListIterator, sizeof__PyListIterObject),
    ];
    let has_size = |(class, size): (Known, Key)| table.has(gil.known(class), PyTypeObject_tp_basicsize, table.of(size));
    expect("iterators", sizes.into_iter().all(has_size))?;
    let generator = gil.known(Known::Generator);
    expect("generators", table.has(generator, PyTypeObject_tp_weaklistoffset, table.of(PyGenObject_gi_weakreflist)))?;
    [ranges, sequence_iterators, combined_iterators, dicts, wrappers]
        .into_iter()
        .try_for_each(|check| check(gil, table))
}

fn iterate(iterable: Obj) -> Verdict<Owned> {
    made(iterable.gil(), PyObject_GetIter(iterable))
}

/// For what `iterate` has given.
fn advance(iterator: Obj) -> Verdict<Owned> {
    // SAFETY: it is an iterator.
    made(iterator.gil(), unsafe { imports::PyIter_Next(iterator) })
}

fn has_items(tuple: Option<Obj>, items: &[Obj]) -> bool {
    tuple.and_then(Obj::exactly).map(Tuple::items) == Some(items)
}

fn ranges(gil: Gil, table: Table) -> Verdict {
    let [two, three, seven] = two_three_seven(gil);
    let (range, longer) =
        (call(gil.known(Known::Range), &[two, seven, three])?, call(gil.known(Known::Range), &[seven])?);
    let members = [(Range_start, two), (Range_stop, seven), (Range_step, three), (Range_length, two)];
    expect("ranges", table.holds(*range, &members) && table.holds(*longer, &[(Range_length, seven)]))?;
    let numbers = iterate(*range)?;
    advance(*numbers)?;
    let progress = [(_PyRangeIterObject_start, 5), (_PyRangeIterObject_step, 3), (_PyRangeIterObject_len, 1)];
    expect("range iterators", table.counts(*numbers, &progress))
}

fn sequence_iterators(gil: Gil, table: Table) -> Verdict {
    let set = call(gil.known(Known::Set), &[])?;
    expect("set iterators", table.has(*iterate(*set)?, SetIterator_set, set.address()))?;
    let range = call(gil.known(Known::Range), &two_three_seven(gil)[..1])?;
    let kinds = [
        (Known::List, _PyListIterObject_it_index, _PyListIterObject_it_seq),
        (Known::Tuple, _PyTupleIterObject_it_index, _PyTupleIterObject_it_seq),
    ];
    kinds.into_iter().try_for_each(|(class, index, sequence)| {
        let items = call(gil.known(class), &[*range])?;
        let iterator = iterate(*items)?;
        advance(*iterator)?;
        expect("iterators", table.counts(*iterator, &[(index, 1)]) && table.holds(*iterator, &[(sequence, *items)]))
    })
}

fn combined_iterators(gil: Gil, table: Table) -> Verdict {
    let seven = two_three_seven(gil)[2];
    let numbers = iterate(*call(gil.known(Known::Range), &[seven])?)?;
    // Each hands out the tuple that it keeps, while nothing else has it.
    let enumerate = call(gil.known(Known::Enumerate), &[*numbers, seven])?;
    let pair = advance(*enumerate)?;
    let members = [(Enumerate_iterator, *numbers), (Enumerate_result, *pair)];
    expect(
        "enumerate",
        table.counts(*enumerate, &[(Enumerate_index, 8), (Enumerate_long_index, 0)])
            && table.holds(*enumerate, &members),
    )?;

    // The word before the function is the only other pointer.
    let map = call(gil.known(Known::Map), &[seven, *numbers])?;
    let is_in_place =
        table.of(Map_iterators) + 8 == table.of(Map_function) && table.holds(*map, &[(Map_function, seven)]);
    expect("map", is_in_place && has_items(table.object(*map, Map_iterators), &[*numbers]))?;

    let filter = call(gil.known(Known::Filter), &[seven, *numbers])?;
    expect("filter", table.holds(*filter, &[(Filter_function, seven), (Filter_iterator, *numbers)]))?;

    let zip = call(gil.known(Known::Zip), &[*numbers; 3])?;
    let triple = advance(*zip)?;
    expect("zip", table.counts(*zip, &[(Zip_count, 3)]) && table.holds(*zip, &[(Zip_result, *triple)]))?;
    // Only two words are left in a struct of this size, and `strict` is the one that is zero.
    let is_lax = table.has(*zip, Zip_strict, 0_i32) && table.of(Zip_strict) < table.of(sizeof_Zip);
    expect("zip", is_lax && has_items(table.object(*zip, Zip_iterators), &[*numbers; 3]))
}

fn dicts(gil: Gil, table: Table) -> Verdict {
    let [two, three, seven] = two_three_seven(gil);
    let dict = call(gil.known(Known::Dict), &[])?;
    expect("dicts", [two, three, seven].into_iter().all(|key| PyDict_SetItem(*dict, key, seven) == 0))?;
    // The smallest table has eight indices of one byte, and room for five entries.
    let keys: usize = table.read(*dict, PyDictObject_ma_keys);
    let bytes = [
        (PyDictKeysObject_dk_log2_size, 3),
        (PyDictKeysObject_dk_log2_index_bytes, 3),
        (PyDictKeysObject_dk_kind, table.of(DICT_KEYS_GENERAL) as u8),
    ];
    let second = table.at(keys, PyDictKeysObject_dk_indices) + 8 + table.of(sizeof_PyDictKeyEntry) as usize;
    expect(
        "dicts",
        bytes.into_iter().all(|(member, value)| table.has(keys, member, value))
            && table.counts(keys, &[(PyDictKeysObject_dk_usable, 2), (PyDictKeysObject_dk_nentries, 3)])
            && table.counts(second, &[(PyDictKeyEntry_me_hash, 3)])
            && table.holds(second, &[(PyDictKeyEntry_me_key, three), (PyDictKeyEntry_me_value, seven)]),
    )?;

    let (named, name) = (call(gil.known(Known::Dict), &[])?, call(gil.known(Known::Unicode), &[])?);
    expect("dicts", PyDict_SetItem(*named, *name, seven) == 0)?;
    let keys: usize = table.read(*named, PyDictObject_ma_keys);
    let first = table.at(keys, PyDictKeysObject_dk_indices) + 8;
    expect(
        "dicts",
        table.has(keys, PyDictKeysObject_dk_kind, table.of(DICT_KEYS_UNICODE) as u8)
            && table.holds(first, &[(PyDictUnicodeEntry_me_key, *name), (PyDictUnicodeEntry_me_value, seven)]),
    )?;

    let view = call_method(*dict, c"items")?;
    let items = iterate(*view)?;
    let pair = advance(*items)?;
    expect(
        "dict iterators",
        table.holds(*view, &[(_PyDictViewObject_dv_dict, *dict)])
            && table.holds(*items, &[(DictIterator_dict, *dict), (DictIterator_result, *pair)])
            && table.counts(*items, &[(DictIterator_used, 3), (DictIterator_position, 1), (DictIterator_left, 2)]),
    )
}

fn wrappers(gil: Gil, table: Table) -> Verdict {
    let [two, three, seven] = two_three_seven(gil);
    let property = call(gil.known(Known::Property), &[two, three, gil.none(), seven])?;
    expect("properties", table.holds(*property, &[(Property_getter, two), (Property_setter, three)]))?;
    for class in [Known::Staticmethod, Known::Classmethod] {
        expect("method wrappers", table.holds(*call(gil.known(class), &[two])?, &[(MethodWrapper_function, two)]))?;
    }
    let module = made(gil, PyModule_NewObject(*call(gil.known(Known::Unicode), &[])?))?;
    expect(
        "modules",
        table.holds(*module, &[(PyModuleObject_md_dict, *PyModule_GetDict(module.exactly().ok_or("modules")?))]),
    )
}
