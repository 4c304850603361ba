//! Dicts, and searching their tables without running any code.

use super::comparison::{PlainKey, Undecided};
use super::{InlineValues, Int, Obj, ObjCell, Owned, Str, Tuple, object_view};
use crate::cpython::memory::structs::*;
use crate::cpython::memory::{Live, Presents, Ptr, members, view};
use crate::cpython::{Gil, c, imports};
use crate::layout::Key;

/// Dicts and sets fold this many more bits of the hash into each step.
pub(super) const PERTURB_SHIFT: u32 = 5;
/// The index of a slot that has never been used. That of a deleted one is less.
const EMPTY: i64 = -1;

object_view! {
    pub struct Dict(PyDictObject) of Dict if |object| object.class().has_flag(Key::Py_TPFLAGS_DICT_SUBCLASS);
}

impl Dict {
    members! {
        pub fn len: usize = PyDictObject::ma_used;
        pub fn keys: Keys = PyDictObject::ma_keys;
        fn split_values: Option<InlineValues> = PyDictObject::ma_values;
        fn watcher_tag: i64 = PyDictObject::_ma_watcher_tag;
    }

    /// `items` holds each key before its value.
    pub fn from_pairs(_: Gil, items: &[Obj]) -> Option<Owned<Dict>> {
        // SAFETY: the array has this many pairs.
        unsafe { imports::_PyDict_FromItems(items.as_ptr(), 2, items.as_ptr().wrapping_add(1), 2, items.len() / 2) }
    }

    pub fn from_keywords(names: Tuple, values: &[Obj]) -> Option<Owned<Dict>> {
        assert_eq!(names.len(), values.len());
        // SAFETY: there is a value for each name.
        unsafe { imports::_PyStack_AsDict(values.as_ptr(), names) }
    }

    /// A bit for each dict watcher.
    #[inline]
    pub fn watchers(self) -> u8 {
        (self.watcher_tag() & c(Key::DICT_WATCHER_MASK)) as u8
    }

    /// The place of a key's value. Values that lie inside an instance are its attributes, and are not reached through
    /// its dict.
    #[inline(always)]
    pub fn find<'a>(self, key: impl PlainKey) -> Result<Option<&'a ObjCell>, Undecided> {
        let keys = self.keys();
        let Some(index) = keys.find(key)? else { return Ok(None) };
        let Some(values) = self.split_values() else { return Ok(Some(keys.used_entry(index).1)) };
        if values.are_embedded() {
            return Err(Undecided);
        }
        Ok(values.cells().get(index as usize).filter(|place| place.get().is_some()))
    }
}

view! {
    /// The table of a dict.
    pub struct Keys(PyDictKeysObject);
}

impl Keys {
    members! {
        /// With the deleted ones.
        pub fn entry_count: i64 = PyDictKeysObject::dk_nentries;
        /// How many more it has room for.
        pub fn usable: i64 = PyDictKeysObject::dk_usable;
        fn kind: i64 = PyDictKeysObject::dk_kind;
    }

    /// Whether its keys may be of any class.
    #[inline(always)]
    pub fn is_general(self) -> bool {
        self.kind() == c(Key::DICT_KEYS_GENERAL)
    }

    /// Whether its keys are exact strings, and it holds the values itself.
    #[inline(always)]
    pub fn is_of_strings(self) -> bool {
        self.kind() == c(Key::DICT_KEYS_UNICODE)
    }

    /// In bytes.
    #[inline(always)]
    pub fn distance_to(self, place: &ObjCell) -> i64 {
        place.address().wrapping_sub(self.0.ptr().address()) as i64
    }

    #[inline(always)]
    fn entries<E>(self) -> Ptr<E> {
        self.0.items(PyDictKeysObject::dk_indices).offset(1 << self.0.get(PyDictKeysObject::dk_log2_index_bytes)).cast()
    }

    /// For a general table, and an index that the table has given.
    #[inline(always)]
    fn general_entry(self, index: i64) -> Live<PyDictKeyEntry> {
        // SAFETY: see above.
        unsafe { self.entries::<PyDictKeyEntry>().nth(index).live() }
    }

    /// For any other.
    #[inline(always)]
    fn string_entry(self, index: i64) -> Live<PyDictUnicodeEntry> {
        // SAFETY: see above.
        unsafe { self.entries::<PyDictUnicodeEntry>().nth(index).live() }
    }

    #[inline(always)]
    fn used_entry<'a>(self, index: i64) -> (&'a ObjCell, &'a ObjCell) {
        let (key, value) = if self.is_general() {
            let entry = self.general_entry(index);
            (entry.cell(PyDictKeyEntry::me_key), entry.cell(PyDictKeyEntry::me_value))
        } else {
            let entry = self.string_entry(index);
            (entry.cell(PyDictUnicodeEntry::me_key), entry.cell(PyDictUnicodeEntry::me_value))
        };
        // SAFETY: each is null or a strong reference.
        unsafe { (ObjCell::of(key), ObjCell::of(value)) }
    }

    /// The index, the key and the place of the value of each entry from `start` on. A deleted one has no value, nor has
    /// any of a split dict's.
    #[inline(always)]
    pub fn entries_from<'a>(self, start: usize) -> impl Iterator<Item = (usize, Option<Obj>, &'a ObjCell)> {
        (start..self.entry_count() as usize).map(move |index| {
            let (key, value) = self.used_entry(index as i64);
            (index, key.get(), value)
        })
    }

    /// The entries that may hold a key of this hash, in the order in which CPython tries them. Each has a key.
    #[inline(always)]
    fn indices(self, hash: i64) -> impl Iterator<Item = i64> {
        let log2_size = self.0.get(PyDictKeysObject::dk_log2_size);
        let (table, mask) = (self.0.items(PyDictKeysObject::dk_indices), (1_u64 << log2_size) - 1);
        let (mut slot, mut perturb) = (hash as u64 & mask, hash as u64);
        std::iter::from_fn(move || {
            loop {
                // SAFETY: the table has `mask + 1` indices, whose width follows from that number.
                let index: i64 = unsafe {
                    match log2_size {
                        0..8 => table.cast::<i8>().offset(slot as i64).cell().get().into(),
                        8..16 => table.cast::<i16>().offset(slot as i64).cell().get().into(),
                        16..32 => table.cast::<i32>().offset(slot as i64).cell().get().into(),
                        _ => table.cast::<i64>().offset(slot as i64).cell().get(),
                    }
                };
                perturb >>= PERTURB_SHIFT;
                slot = slot.wrapping_mul(5).wrapping_add(perturb + 1) & mask;
                if index >= EMPTY {
                    return (index != EMPTY).then_some(index);
                }
            }
        })
    }

    #[inline(always)]
    fn general_key(self, index: i64) -> (Obj, i64) {
        let entry = self.general_entry(index);
        // SAFETY: an entry that `indices` gives has a key.
        (unsafe { Obj::from_c(entry.get(PyDictKeyEntry::me_key)) }, entry.get(PyDictKeyEntry::me_hash))
    }

    #[inline(always)]
    fn string_key(self, index: i64) -> Str {
        // SAFETY: an entry that `indices` gives has a key, and this kind of table has only strings.
        unsafe { Str::from_c(self.string_entry(index).get(PyDictUnicodeEntry::me_key)) }
    }

    /// The index of the entry that holds `key`.
    #[inline(always)]
    fn find(self, key: impl PlainKey) -> Result<Option<i64>, Undecided> {
        let (hash, is_general) = (key.hash()?, self.is_general());
        for index in self.indices(hash) {
            let (held, held_hash) = match is_general {
                true => self.general_key(index),
                false => (*self.string_key(index), self.string_key(index).remembered_hash()),
            };
            if held_hash == hash && key.equals(held)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The place of a string's value, or that it has none, if that can be seen without comparing characters.
    #[inline(always)]
    pub fn find_identical<'a>(self, key: Obj) -> Option<Option<&'a ObjCell>> {
        let key = self.is_of_strings().then(|| key.exactly::<Str>())??;
        let hash = Some(key.remembered_hash()).filter(|&hash| hash != -1)?;
        for index in self.indices(hash) {
            let held = self.string_key(index);
            if held == key {
                return Some(Some(self.used_entry(index).1));
            } else if held.remembered_hash() == hash {
                return None;
            }
        }
        Some(None)
    }

    /// The same for an int of one digit that is not negative, which is its own hash.
    #[inline(always)]
    pub fn find_small_int<'a>(self, key: i64) -> Option<Option<&'a ObjCell>> {
        if !self.is_general() || key >> c(Key::PyLong_SHIFT) != 0 {
            return None;
        }
        for index in self.indices(key) {
            let (held, hash) = self.general_key(index);
            if hash == key {
                let is_that_int = held.exactly::<Int>().is_some_and(|held| matches!(held.digit_count(), 0 | 1));
                return is_that_int.then(|| Some(self.used_entry(index).1));
            }
        }
        Some(None)
    }

    /// For a table of strings: the place of the value under an exact string.
    pub fn value_of_name<'a>(self, name: Str) -> Option<&'a ObjCell> {
        Some(self.used_entry(self.find(*name).ok()??).1)
    }
}
