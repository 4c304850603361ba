//! Dicts and sets.

use super::Stolen;
use super::decisions::answer;
use super::objects::new_dict;
use crate::cpython::comparison::{PlainKey, Undecided, tuple_hash};
use crate::cpython::{self, Cache, Dict, DictMaker, Gil, Obj, ObjCell, Owned, Sequence, Set, Str, Thread, imports};
use crate::runtime::reserve::insist;
use crate::uops::Known;
use crate::uops::enums::Decision;
use crate::uops::numbers::{MISSING, SMALL_DICT_ENTRIES, UNDECIDED};

#[inline(always)]
fn find(dict: Dict, key: impl PlainKey) -> i64 {
    match dict.find(key) {
        Ok(Some(place)) => dict.keys().distance_to(place),
        Ok(None) => MISSING,
        Err(Undecided) => UNDECIDED,
    }
}

/// A first attempt that calls nothing needs to save no registers.
#[inline(always)]
fn find_after<K: PlainKey>(attempt: Option<Option<&ObjCell>>, dict: Dict, key: K) -> i64 {
    #[inline(never)]
    extern "C" fn search<K: PlainKey>(dict: Dict, key: K) -> i64 {
        find(dict, key)
    }
    match attempt {
        Some(Some(place)) => dict.keys().distance_to(place),
        Some(None) => MISSING,
        None => search(dict, key),
    }
}

// The last two parameters of these only tell the optimizer when two searches give the same result.
#[inline(always)]
pub fn dict_find(_: Gil, dict: Dict, key: Obj, _keys: i64, _size: i64) -> i64 {
    find_after(dict.keys().find_identical(key), dict, key)
}

#[inline(always)]
pub fn dict_find_int(_: Gil, dict: Dict, key: i64, _keys: i64, _size: i64) -> i64 {
    find_after(dict.keys().find_small_int(key), dict, key)
}

pub fn dict_find_pair(_: Gil, dict: Dict, first: i64, second: i64, _keys: i64, _size: i64) -> i64 {
    find(dict, [first, second])
}

pub fn dict_find_triple(_: Gil, dict: Dict, first: i64, second: i64, third: i64, _keys: i64, _size: i64) -> i64 {
    find(dict, [first, second, third])
}

pub fn dict_insert(_: Gil, dict: Dict, key: Owned, value: Owned) -> i32 {
    if key.is_a(Known::Unicode) {
        DictMaker::give_table(dict);
    }
    let left = match key.hash() {
        // SAFETY: the uop has looked for the key, and has checked that the dict is private.
        Ok(hash) => unsafe { dict.append(key, hash, value) }.err(),
        Err(Undecided) => Some([key, value]),
    };
    left.map_or(0, |[key, value]| imports::_PyDict_SetItem_Take2(dict, key, value))
}

/// # Safety
///
/// There are few enough keys for the smallest table, and they are exact strings that all differ.
pub unsafe fn new_small_dict(gil: Gil, items: Stolen<Obj>) -> Owned<Dict> {
    let (dict, mut items) = (new_dict(gil), items.take().flatten());
    insist(gil, || DictMaker::give_table(*dict));
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        // SAFETY: by the contract.
        let added = unsafe {
            let hash = key.cast::<Str>().hash_value();
            dict.append(key, hash, value)
        };
        assert!(added.is_ok());
    }
    dict
}

/// The key that the dict lets go of is the caller's, or equal to it and so plain.
pub fn dict_remove(_: Gil, dict: Dict, key: Obj) -> Option<Owned> {
    let mut value = None;
    imports::PyDict_Pop(*dict, key, Some(&mut value));
    value
}

pub fn build_dict(gil: Gil, items: &[Obj]) -> Option<Owned<Dict>> {
    Dict::from_pairs(gil, items)
}

pub fn plain_dict(gil: Gil, items: &[Obj]) -> Option<Owned<Dict>> {
    let hash = |index: usize| items[2 * index].exactly().map(Str::hash_value);
    let is_new_text = |index| hash(index).is_some() && (0..index).all(|other| hash(other) != hash(index));
    if !(1..=SMALL_DICT_ENTRIES as usize).contains(&(items.len() / 2)) || !(0..items.len() / 2).all(is_new_text) {
        return build_dict(gil, items);
    }
    items.iter().for_each(|item| _ = item.new_ref().leak());
    // SAFETY: the keys have just been checked, and the references made.
    Some(unsafe { new_small_dict(gil, Stolen::new(items)) })
}

/// The sequences keep alive whatever the dict lets go of.
pub fn zipped_dict(
    gil: Gil,
    keys: Sequence,
    first_key: usize,
    values: Sequence,
    first_value: usize,
) -> Option<Owned<Dict>> {
    let keys = keys.items().get(first_key..)?;
    let (values, dict) = (values.items().get(first_value..first_value + keys.len())?, new_dict(gil));
    for (&key, &value) in keys.iter().zip(values) {
        let status = match dict.find(key).ok()? {
            Some(_) => imports::PyDict_SetItem(**dict, key, value),
            None => dict_insert(gil, *dict, key.new_ref(), value.new_ref()),
        };
        if status < 0 {
            return (imports::PyErr_Clear(gil), None).1;
        }
    }
    Some(dict)
}

pub fn track_dict(_: Gil, target: Dict, value: Obj) {
    target.track_for(value);
}

pub fn update_dict(gil: Gil, dict: Obj, update: Obj) -> i32 {
    let status = imports::PyDict_Update(dict, update);
    if status < 0 && imports::PyErr_ExceptionMatches(imports::PyExc_AttributeError(gil)) != 0 {
        (cpython::errors().bad_mapping)(update);
    }
    status
}

pub fn merge_keywords(gil: Gil, callable: Obj, dict: Dict, update: Obj) -> i32 {
    let mut duplicate = None;
    let status = imports::_PyDict_MergeUniq(dict, update, &mut duplicate);
    if status < 0 {
        imports::_PyEval_FormatKwargsError(Thread::current(gil), callable, update, duplicate.as_deref().copied());
    }
    status
}

/// `target` is empty, and the keys of `update` are exact strings.
pub fn copy_keywords(_: Gil, target: Obj, update: Obj) -> i32 {
    imports::PyDict_Update(target, update)
}

#[inline(always)]
fn find_member(set: Set, key: impl PlainKey) -> i64 {
    set.holds(key).map_or(UNDECIDED, presence)
}

fn presence(holds: bool) -> i64 {
    if holds { UNDECIDED + 1 } else { MISSING }
}

#[inline(always)]
pub fn set_find(_: Gil, set: Set, key: Obj) -> i64 {
    #[inline(never)]
    extern "C" fn search(set: Set, key: Obj) -> i64 {
        find_member(set, key)
    }
    set.holds_identical(key).map_or_else(|| search(set, key), presence)
}

pub fn set_find_int(_: Gil, set: Set, key: i64) -> i64 {
    find_member(set, key)
}

pub fn set_find_pair(_: Gil, set: Set, first: i64, second: i64) -> i64 {
    find_member(set, [first, second])
}

pub fn set_insert(_: Gil, set: Set, key: Owned) -> i32 {
    imports::_PySet_AddTakeRef(set, key)
}

pub fn foreign_set_insert(gil: Gil, set: Set, key: Owned) -> i32 {
    Thread::run_foreign(gil, || set_insert(gil, set, key))
}

/// After an error, the remaining items go before the set does.
pub fn build_set(gil: Gil, items: Stolen<Obj>) -> Option<Owned<Set>> {
    let (set, mut has_failed) = (imports::PySet_New(gil, None), false);
    for item in items.take().flatten() {
        has_failed = has_failed || set.as_ref().is_none_or(|set| set_insert(gil, **set, item) < 0);
    }
    set.filter(|_| !has_failed)
}

pub fn plain_set(gil: Gil, items: &[Obj]) -> Option<Owned<Set>> {
    imports::PySet_New(gil, None).filter(|set| items.iter().all(|item| set_insert(gil, **set, item.new_ref()) == 0))
}

pub fn empty_frozenset(gil: Gil) -> Option<Owned> {
    imports::PyFrozenSet_New(gil, None)
}

/// CPython goes through the smaller of two sets, and stops at the first item that both have.
pub fn are_disjoint(_: Gil, set: Set, other: Obj) -> Decision {
    fn lacks_all(set: Set, items: impl Iterator<Item = Obj>) -> Decision {
        answer(items.map(|item| set.holds(item).map(|holds| !holds)).find(|&it| it != Ok(true)).unwrap_or(Ok(true)))
    }
    if let Some(sequence) = other.downcast::<Sequence>() {
        return lacks_all(set, sequence.items().iter().copied());
    }
    // SAFETY: the uop lets only these, sets and frozen sets through.
    let other = unsafe { other.cast::<Set>() };
    let (larger, smaller) = if other.len() > set.len() { (other, set) } else { (set, other) };
    lacks_all(larger, smaller.members())
}

pub fn hash_items(_: Gil, items: &[Obj]) -> i64 {
    tuple_hash(items.iter().map(|item| item.hash())).unwrap_or(-1)
}

/// # Safety
///
/// As for [`Cache::touch`].
pub unsafe fn use_cache_entry(_: Gil, cache: Cache, entry: Obj) -> Owned {
    // SAFETY: by the contract.
    unsafe { cache.touch(entry) }
}
