//! Sample objects of built-in classes.

use super::{Table, Verdict, call, call_method, expect, made, two_three_seven};
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key::{self, *};
use crate::uops::Known;

imports! {
    fn PyObject_GetIter(object: Obj) -> Obj;
    fn PyIter_Next(iterator: Obj) -> Obj;
    fn PyDict_SetItem(dict: Obj, key: Obj, value: Obj) -> i32;
    fn PyModule_NewObject(name: Obj) -> Obj;
    fn PyModule_GetDict(module: Obj) -> Obj;
}

pub(super) fn check(table: Table) -> Verdict {
    // Some are built by hand, so no member may be missed.
    let sizes = [
        (Known::Range, sizeof_Range),
        (Known::RangeIterator, sizeof__PyRangeIterObject),
        (Known::Zip, sizeof_Zip),
        (Known::Map, sizeof_Map),
        (Known::SetIterator, sizeof_SetIterator),
        (Known::AsyncSend, sizeof_AsyncSend),
        (Known::AsyncYield, sizeof_AsyncYield),
        (Known::DictItems, sizeof__PyDictViewObject),
        (Known::DictItemsIterator, sizeof_DictIterator),
        (Known::ListIterator, sizeof__PyListIterObject),
        (Known::TupleIterator, sizeof__PyTupleIterObject),
        (Known::AsciiIterator, sizeof__PyListIterObject),
        (Known::ReversedListIterator, sizeof__PyListIterObject),
    ];
    let has_size =
        |(class, size): (Known, Key)| table.has(*Obj::from(class), PyTypeObject_tp_basicsize, table.of(size));
    expect("iterators", sizes.into_iter().all(has_size))?;
    let generator = *Obj::from(Known::Generator);
    expect("generators", table.has(generator, PyTypeObject_tp_weaklistoffset, table.of(PyGenObject_gi_weakreflist)))?;
    [ranges, sequence_iterators, combined_iterators, dicts, wrappers].into_iter().try_for_each(|check| check(table))
}

fn holds(table: Table, object: Obj, members: &[(Key, Obj)]) -> bool {
    members.iter().all(|&(member, value)| table.has(*object, member, value))
}

fn counts(table: Table, object: Obj, members: &[(Key, i64)]) -> bool {
    members.iter().all(|&(member, value)| table.has(*object, member, value))
}

fn ranges(table: Table) -> Verdict {
    let [two, three, seven] = two_three_seven();
    let (range, longer) = (call(Known::Range, &[two, seven, three])?, call(Known::Range, &[seven])?);
    let members = [(Range_start, two), (Range_stop, seven), (Range_step, three), (Range_length, two)];
    expect("ranges", holds(table, range.0, &members) && holds(table, longer.0, &[(Range_length, seven)]))?;
    let numbers = made(PyObject_GetIter(range.0))?;
    made(PyIter_Next(numbers.0))?;
    let progress = [(_PyRangeIterObject_start, 5), (_PyRangeIterObject_step, 3), (_PyRangeIterObject_len, 1)];
    expect("range iterators", counts(table, numbers.0, &progress))
}

fn sequence_iterators(table: Table) -> Verdict {
    let set = call(Known::Set, &[])?;
    expect("set iterators", table.has(*made(PyObject_GetIter(set.0))?.0, SetIterator_set, set.0))?;
    let range = call(Known::Range, &two_three_seven()[..1])?;
    let kinds = [
        (Known::List, _PyListIterObject_it_index, _PyListIterObject_it_seq),
        (Known::Tuple, _PyTupleIterObject_it_index, _PyTupleIterObject_it_seq),
    ];
    kinds.into_iter().try_for_each(|(class, index, sequence)| {
        let items = call(class, &[range.0])?;
        let iterator = made(PyObject_GetIter(items.0))?;
        made(PyIter_Next(iterator.0))?;
        expect("iterators", counts(table, iterator.0, &[(index, 1)]) && table.has(*iterator.0, sequence, items.0))
    })
}

fn combined_iterators(table: Table) -> Verdict {
    let seven = two_three_seven()[2];
    let numbers = made(PyObject_GetIter(call(Known::Range, &[seven])?.0))?;
    // Each hands out the tuple that it keeps, while nothing else has it.
    let enumerate = call(Known::Enumerate, &[numbers.0, seven])?;
    let pair = made(PyIter_Next(enumerate.0))?;
    let members = [(Enumerate_iterator, numbers.0), (Enumerate_result, pair.0), (Enumerate_long_index, Obj::NULL)];
    expect("enumerate", counts(table, enumerate.0, &[(Enumerate_index, 8)]) && holds(table, enumerate.0, &members))?;

    // The word before the function is the only other pointer.
    let map = call(Known::Map, &[seven, numbers.0])?;
    let is_in_place = table.of(Map_iterators) + 8 == table.of(Map_function) && table.has(*map.0, Map_function, seven);
    expect("map", is_in_place && table.read::<Obj>(*map.0, Map_iterators).tuple_items() == [numbers.0])?;

    let zip = call(Known::Zip, &[numbers.0; 3])?;
    let triple = made(PyIter_Next(zip.0))?;
    expect("zip", counts(table, zip.0, &[(Zip_count, 3)]) && holds(table, zip.0, &[(Zip_result, triple.0)]))?;
    // Only two words are left in a struct of this size, and `strict` is the one that is zero.
    let iterators: Obj = table.read(*zip.0, Zip_iterators);
    let is_lax = table.has(*zip.0, Zip_strict, 0_i32) && table.of(Zip_strict) < table.of(sizeof_Zip);
    expect("zip", is_lax && !iterators.is_null() && iterators.tuple_items() == [numbers.0; 3])
}

fn dicts(table: Table) -> Verdict {
    let [two, three, seven] = two_three_seven();
    let dict = call(Known::Dict, &[])?;
    expect("dicts", [two, three, seven].into_iter().all(|key| PyDict_SetItem(dict.0, key, seven) == 0))?;
    // The smallest table has eight indices of one byte, and room for five entries.
    let keys: Ptr = table.read(*dict.0, PyDictObject_ma_keys);
    let bytes = [
        (PyDictKeysObject_dk_log2_size, 3),
        (PyDictKeysObject_dk_log2_index_bytes, 3),
        (PyDictKeysObject_dk_kind, table.of(DICT_KEYS_GENERAL) as u8),
    ];
    let second = Obj(table.at(keys, PyDictKeysObject_dk_indices).offset(8 + table.of(sizeof_PyDictKeyEntry)));
    expect(
        "dicts",
        bytes.into_iter().all(|(member, value)| table.has(keys, member, value))
            && counts(table, Obj(keys), &[(PyDictKeysObject_dk_usable, 2), (PyDictKeysObject_dk_nentries, 3)])
            && counts(table, second, &[(PyDictKeyEntry_me_hash, 3)])
            && holds(table, second, &[(PyDictKeyEntry_me_key, three), (PyDictKeyEntry_me_value, seven)]),
    )?;

    let (named, name) = (call(Known::Dict, &[])?, call(Known::Unicode, &[])?);
    expect("dicts", PyDict_SetItem(named.0, name.0, seven) == 0)?;
    let keys: Ptr = table.read(*named.0, PyDictObject_ma_keys);
    let first = Obj(table.at(keys, PyDictKeysObject_dk_indices).offset(8));
    expect(
        "dicts",
        table.has(keys, PyDictKeysObject_dk_kind, table.of(DICT_KEYS_UNICODE) as u8)
            && holds(table, first, &[(PyDictUnicodeEntry_me_key, name.0), (PyDictUnicodeEntry_me_value, seven)]),
    )?;

    let view = call_method(dict.0, c"items")?;
    let items = made(PyObject_GetIter(view.0))?;
    let pair = made(PyIter_Next(items.0))?;
    expect(
        "dict iterators",
        holds(table, view.0, &[(_PyDictViewObject_dv_dict, dict.0)])
            && holds(table, items.0, &[(DictIterator_dict, dict.0), (DictIterator_result, pair.0)])
            && counts(table, items.0, &[(DictIterator_used, 3), (DictIterator_position, 1), (DictIterator_left, 2)]),
    )
}

fn wrappers(table: Table) -> Verdict {
    let [two, three, seven] = two_three_seven();
    let property = call(Known::Property, &[two, three, Known::None.into(), seven])?;
    expect("properties", holds(table, property.0, &[(Property_getter, two), (Property_setter, three)]))?;
    for class in [Known::Staticmethod, Known::Classmethod] {
        expect("method wrappers", holds(table, call(class, &[two])?.0, &[(MethodWrapper_function, two)]))?;
    }
    let module = made(PyModule_NewObject(call(Known::Unicode, &[])?.0))?;
    expect("modules", holds(table, module.0, &[(PyModuleObject_md_dict, PyModule_GetDict(module.0))]))
}
