//! Dicts and sets.

use crate::cpython::dict::{Keys, find_value};
use crate::cpython::object::Obj;
use crate::cpython::plain::{PlainKey, Undecided};
use crate::cpython::sys::imports;

imports! {
    fn _PyDict_SetItem_Take2(dict: Obj, key: Obj, value: Obj) -> i32;
}

/// As `dsl/dicts.uops` names them.
const MISSING: i64 = 0;
const UNDECIDED: i64 = 1;

#[inline(always)]
fn find(dict: Obj, key: impl PlainKey) -> i64 {
    match find_value(dict, key) {
        Ok(Some(place)) => Keys::of(dict).distance_to(place),
        Ok(None) => MISSING,
        Err(Undecided) => UNDECIDED,
    }
}

pub(super) extern "C" fn dict_find(dict: Obj, key: Obj) -> i64 {
    find(dict, key)
}

pub(super) extern "C" fn dict_find_int(dict: Obj, key: i64) -> i64 {
    find(dict, key)
}

pub(super) extern "C" fn dict_insert(dict: Obj, key: Obj, value: Obj) -> i64 {
    _PyDict_SetItem_Take2(dict, key, value).into()
}
