//! Dicts and sets.

use crate::cpython::class::interned;
use crate::cpython::dict::{Keys, find_value, set_holds, set_holds_identical};
use crate::cpython::errors::raise;
use crate::cpython::frame::Thread;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::plain::{PlainKey, Undecided};
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::numbers::{MISSING, UNDECIDED};

imports! {
    static PyExc_AttributeError;
    static PyExc_TypeError;
    fn PyDict_Pop(dict: Obj, key: Obj, value: &mut Obj) -> i32;
    fn PyDict_Update(dict: Obj, update: Obj) -> i32;
    fn _PyDict_FromItems(keys: Ptr, key_stride: usize, values: Ptr, value_stride: usize, count: usize) -> Obj;
    fn _PyDict_MergeUniq(dict: Obj, update: Obj, duplicate: &mut Owned) -> i32;
    fn _PyEval_FormatKwargsError(thread: Thread, callable: Obj, update: Obj, duplicate: Obj);
    fn PyObject_HasAttrWithError(owner: Obj, name: Obj) -> i32;
    fn PyErr_ExceptionMatches(class: Obj) -> i32;
    fn PyErr_GetRaisedException() -> Owned;
    fn _PyErr_ChainExceptions1(exception: Obj);
    fn PySet_New(iterable: Obj) -> Owned;
    fn _PySet_AddTakeRef(set: Obj, key: Obj) -> i32;
    fn _PyDict_SetItem_Take2(dict: Obj, key: Obj, value: Obj) -> i32;
}

#[inline(always)]
fn find(dict: Obj, key: impl PlainKey) -> i64 {
    match find_value(dict, key) {
        Ok(Some(place)) => Keys::of(dict).distance_to(place),
        Ok(None) => MISSING,
        Err(Undecided) => UNDECIDED,
    }
}

/// A first attempt that calls nothing needs to save no registers.
#[inline(always)]
fn find_after<K: PlainKey>(attempt: Option<Option<Ptr>>, dict: Obj, key: K) -> i64 {
    #[inline(never)]
    extern "C" fn search<K: PlainKey>(dict: Obj, key: K) -> i64 {
        find(dict, key)
    }
    match attempt {
        Some(Some(place)) => Keys::of(dict).distance_to(place),
        Some(None) => MISSING,
        None => search(dict, key),
    }
}

pub(super) extern "C" fn dict_find(dict: Obj, key: Obj) -> i64 {
    find_after(Keys::of(dict).find_identical(key), dict, key)
}

pub(super) extern "C" fn dict_find_int(dict: Obj, key: i64) -> i64 {
    find_after(Keys::of(dict).find_small_int(key), dict, key)
}

pub(super) extern "C" fn dict_insert(dict: Obj, key: Obj, value: Obj) -> i64 {
    _PyDict_SetItem_Take2(dict, key, value).into()
}

pub(super) extern "C" fn dict_find_pair(dict: Obj, first: i64, second: i64) -> i64 {
    find(dict, [first, second])
}

/// The key that the dict lets go of is the caller's, or equal to it and so plain.
pub(super) extern "C" fn dict_remove(dict: Obj, key: Obj) -> Obj {
    let mut value = Obj::NULL;
    PyDict_Pop(dict, key, &mut value);
    value
}

pub(super) extern "C" fn build_dict(items: Ptr, count: usize) -> Obj {
    _PyDict_FromItems(items, 2, items.offset(8), 2, count / 2)
}

// This differs from `build_dict` only in what the DSL says of it.
pub(super) use build_dict as plain_dict;

pub(super) extern "C" fn update_dict(dict: Obj, update: Obj) -> i64 {
    let status = PyDict_Update(dict, update);
    if status < 0 && PyErr_ExceptionMatches(PyExc_AttributeError().read()) != 0 {
        let error = PyErr_GetRaisedException();
        if PyObject_HasAttrWithError(update, interned!("keys")) == 0 {
            raise(PyExc_TypeError(), c"'%T' object is not a mapping", [update.0]);
        } else {
            _PyErr_ChainExceptions1(error.release());
        }
    }
    status.into()
}

pub(super) extern "C" fn merge_keywords(callable: Obj, dict: Obj, update: Obj) -> i64 {
    let mut duplicate = Owned(Obj::NULL);
    let status = _PyDict_MergeUniq(dict, update, &mut duplicate);
    if status < 0 {
        _PyEval_FormatKwargsError(Thread::current(), callable, update, duplicate.0);
    }
    status.into()
}

#[inline(always)]
fn find_member(set: Obj, key: impl PlainKey) -> i64 {
    set_holds(set, key).map_or(UNDECIDED, presence)
}

fn presence(holds: bool) -> i64 {
    if holds { UNDECIDED + 1 } else { MISSING }
}

pub(super) extern "C" fn set_find(set: Obj, key: Obj) -> i64 {
    #[inline(never)]
    extern "C" fn search(set: Obj, key: Obj) -> i64 {
        find_member(set, key)
    }
    set_holds_identical(set, key).map_or_else(|| search(set, key), presence)
}

pub(super) extern "C" fn set_find_int(set: Obj, key: i64) -> i64 {
    find_member(set, key)
}

pub(super) extern "C" fn set_find_pair(set: Obj, first: i64, second: i64) -> i64 {
    find_member(set, [first, second])
}

pub extern "C" fn set_insert(set: Obj, key: Obj) -> i64 {
    _PySet_AddTakeRef(set, key).into()
}

pub(super) extern "C" fn build_set(items: Ptr, count: usize) -> Obj {
    let set = PySet_New(Obj::NULL);
    let is_filled =
        !set.0.is_null() && items.slice::<Obj>(count).iter().all(|item| set_insert(set.0, item.incref()) == 0);
    if is_filled { set.release() } else { Obj::NULL }
}

pub(super) extern "C" fn dict_find_triple(dict: Obj, first: i64, second: i64, third: i64) -> i64 {
    find(dict, [first, second, third])
}

/// `target` is empty, and the keys of `update` are exact strings.
pub(super) extern "C" fn copy_keywords(target: Obj, update: Obj) -> i64 {
    PyDict_Update(target, update).into()
}

pub(super) extern "C" fn use_cache_entry(cache: Obj, entry: Obj) -> Obj {
    let link = |before: Obj, after: Obj| {
        before.set(Key::CacheLink_next, after);
        after.set(Key::CacheLink_previous, before);
    };
    // The cache is itself the link that closes the ring.
    link(entry.get(Key::CacheLink_previous), entry.get(Key::CacheLink_next));
    link(cache.get(Key::CacheLink_previous), entry);
    link(entry, cache);
    entry.get::<Obj>(Key::CacheLink_result).incref()
}
