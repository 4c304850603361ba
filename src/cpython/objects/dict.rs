//! Dicts, and searching their tables without running any code.

use super::comparison::{PlainKey, Undecided};
use super::{InlineValues, Int, Obj, ObjCell, Owned, Str, Tuple, object_view};
use crate::cpython::memory::structs::*;
use crate::cpython::memory::{Live, Presents, Ptr, members, view};
use crate::cpython::{Gil, c, holds, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::numbers::{DICT_VERSION_STRIDE, SMALL_DICT_LOG_SIZE};

/// Dicts and sets fold this many more bits of the hash into each step.
pub(super) const PERTURB_SHIFT: u32 = 5;
/// The index of a slot that has never been used, and that of a deleted one.
const EMPTY: i64 = -1;
const DELETED: i64 = -2;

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

    /// Whether it shares its keys with a class.
    #[inline(always)]
    pub fn is_split(self) -> bool {
        self.split_values().is_some()
    }

    /// Its keys and values, in order. They are valid until the dict changes.
    pub(in crate::cpython) fn entries(self) -> impl Iterator<Item = (Obj, Obj)> {
        let (mut position, mut key, mut value) = (0, None, None);
        std::iter::from_fn(move || {
            (imports::PyDict_Next(self, &mut position, &mut key, &mut value) != 0).then_some(key.zip(value)?)
        })
    }

    /// Has the collector track the dict, if this part of it could be in a cycle.
    pub fn track_for(self, part: Obj) {
        let is_tracked = |object: Obj| imports::PyObject_GC_IsTracked(object) != 0;
        let may_be_in_cycle = || part.class().has_flag(Key::Py_TPFLAGS_HAVE_GC) && imports::PyObject_IS_GC(part) != 0;
        if may_be_in_cycle() && !is_tracked(*self) && (!part.is_a(Known::Tuple) || is_tracked(part)) {
            // SAFETY: the dict is whole, and is not tracked.
            unsafe { imports::PyObject_GC_Track(*self) }
        }
    }

    /// Adds an entry, or gives back the key and the value if the table would have to change its size or its kind.
    ///
    /// # Safety
    ///
    /// The key has this hash, and the dict lacks it. The dict is not split, and has no watcher.
    #[inline(always)]
    pub unsafe fn append(self, key: Owned, hash: i64, value: Owned) -> Result<(), [Owned; 2]> {
        let (keys, index) = (self.keys(), self.keys().entry_count());
        if keys.usable() <= 0 || !keys.is_general() && key.exactly::<Str>().is_none() {
            return Err([key, value]);
        }
        if holds(Key::TRACKS_DICTS_LAZILY) {
            [*key, *value].into_iter().for_each(|part| self.track_for(part));
        }
        if holds(Key::DICT_VERSION_INCREMENT) {
            let step = (DICT_VERSION_STRIDE * c(Key::DICT_VERSION_INCREMENT)) as u64;
            self.0.cell(PyDictObject::_ma_watcher_tag).update(|version| version.wrapping_add(step));
        }
        keys.point_to(index, hash);
        if keys.is_general() {
            keys.general_entry(index).set(PyDictKeyEntry::me_hash, hash);
        }
        let entry = keys.used_entry(index);
        entry.0.init(Some(key));
        entry.1.init(Some(value));
        keys.0.set(PyDictKeysObject::dk_version, 0);
        keys.0.set(PyDictKeysObject::dk_usable, keys.usable() - 1);
        keys.0.set(PyDictKeysObject::dk_nentries, index + 1);
        self.0.set(PyDictObject::ma_used, self.len() as i64 + 1);
        Ok(())
    }

    /// Gives it the table that adding a key other than a string would, if [`Dict::append`] has refused that key. It adds an
    /// int that collides with nothing, so that CPython builds the table, and takes that out again without a trace.
    ///
    /// # Safety
    ///
    /// The dict is not split, has no watcher, and has a table that is full or is for strings.
    #[cold]
    pub unsafe fn make_room(self) -> Option<()> {
        let hash = (0..).find(|&hash| self.keys().next_with_hash(hash, 0).is_none())?;
        let stand_in = imports::PyLong_FromLong(self.gil(), hash)?;
        (imports::PyDict_SetItem(*self, *stand_in, self.gil().none()) == 0).then_some(())?;
        let (keys, index) = (self.keys(), self.keys().entry_count() - 1);
        // The table is new, so the slot had never been used.
        keys.set_index(keys.slot_of(index, hash), EMPTY);
        let (key, value) = keys.used_entry(index);
        drop((key.replace(None), value.replace(None)));
        keys.0.set(PyDictKeysObject::dk_usable, keys.usable() + 1);
        keys.0.set(PyDictKeysObject::dk_nentries, index);
        self.0.set(PyDictObject::ma_used, self.len() as i64 - 1);
        Some(())
    }

    /// Takes out the key and the value of the entry that [`Keys::entry_at`] gives. It refuses a dict that is split or has a
    /// watcher, and any in a series where changes are counted.
    #[inline]
    pub fn take_entry(self, distance: i64) -> Option<[Owned; 2]> {
        (!self.is_split() && self.watchers() == 0 && !holds(Key::DICT_VERSION_INCREMENT)).then_some(())?;
        let (keys, index) = (self.keys(), self.keys().index_of_value(distance)?);
        let (key, value) = keys.used_entry(index);
        key.get()?;
        let hash = match keys.is_general() {
            true => keys.general_entry(index).cell(PyDictKeyEntry::me_hash).replace(0),
            false => keys.string_key(index).remembered_hash(),
        };
        keys.set_index(keys.slot_of(index, hash), DELETED);
        keys.0.set(PyDictKeysObject::dk_version, 0);
        self.0.set(PyDictObject::ma_used, self.len() as i64 - 1);
        Some([key.replace(None)?, value.replace(None)?])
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

    /// For a dict that shares its keys with a class: the value of an exact string, wherever that lies.
    #[inline]
    pub fn shared_value(self, name: Str) -> Result<Option<Obj>, Undecided> {
        let values = self.split_values().ok_or(Undecided)?;
        Ok(self.keys().find(*name)?.and_then(|index| values.cells().get(index as usize)?.get()))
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

    /// Whether it is the one that stands in for the table of every new dict.
    #[inline(always)]
    pub fn is_placeholder(self) -> bool {
        self.0.get(PyDictKeysObject::dk_log2_size) == 0
    }

    /// Whether it is of the size and kind that a dict gets with its first string.
    #[inline(always)]
    pub fn is_smallest(self) -> bool {
        self.is_of_strings() && i64::from(self.0.get(PyDictKeysObject::dk_log2_size)) == SMALL_DICT_LOG_SIZE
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

    /// The places of the key and the value of each entry.
    #[inline(always)]
    pub fn cells<'a>(self) -> impl Iterator<Item = (&'a ObjCell, &'a ObjCell)> {
        (0..self.entry_count()).map(move |index| self.used_entry(index))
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

    /// The slots of the hash table, in the order in which CPython tries them for this hash. There is no end to them.
    #[inline(always)]
    fn slots(self, hash: i64) -> impl FnMut() -> i64 {
        self.slots_from(hash, hash)
    }

    #[inline(always)]
    fn slots_from(self, first: i64, perturb: i64) -> impl FnMut() -> i64 {
        let mask = (1_u64 << self.0.get(PyDictKeysObject::dk_log2_size)) - 1;
        let (mut slot, mut perturb) = (first as u64 & mask, perturb as u64);
        move || {
            perturb >>= PERTURB_SHIFT;
            let following = slot.wrapping_mul(5).wrapping_add(perturb + 1) & mask;
            std::mem::replace(&mut slot, following) as i64
        }
    }

    /// The slots for this hash, without the first `tried`. That takes little time however many they are.
    #[inline(always)]
    fn slots_after(self, hash: i64, tried: i64) -> impl FnMut() -> i64 {
        const PERTURBED_STEPS: i64 = (u64::BITS / PERTURB_SHIFT) as i64;
        let mut next_slot = self.slots_from(hash, hash);
        (0..tried.min(PERTURBED_STEPS)).for_each(|_| _ = next_slot());
        if tried <= PERTURBED_STEPS {
            return next_slot;
        }
        // With the hash used up, each step is the same linear map, which is raised to a power by squaring.
        let (mut slot, mut steps) = (next_slot(), tried - PERTURBED_STEPS);
        let (mut factor, mut addend) = (5_i64, 1_i64);
        while steps > 0 {
            if steps & 1 != 0 {
                slot = slot.wrapping_mul(factor).wrapping_add(addend);
            }
            (factor, addend) = (factor.wrapping_mul(factor), addend.wrapping_mul(factor.wrapping_add(1)));
            steps >>= 1;
        }
        self.slots_from(slot, 0)
    }

    /// The index of the entry that one of those slots leads to.
    #[inline(always)]
    fn index_at(self, slot: i64) -> i64 {
        let table = self.0.items(PyDictKeysObject::dk_indices);
        // SAFETY: the table has the slot, whose width follows from the number of slots.
        unsafe {
            match self.0.get(PyDictKeysObject::dk_log2_size) {
                0..8 => table.cast::<i8>().offset(slot).cell().get().into(),
                8..16 => table.cast::<i16>().offset(slot).cell().get().into(),
                16..32 => table.cast::<i32>().offset(slot).cell().get().into(),
                _ => table.cast::<i64>().offset(slot).cell().get(),
            }
        }
    }

    /// The slot that leads to an entry which is in use and has this hash.
    #[inline(always)]
    fn slot_of(self, index: i64, hash: i64) -> i64 {
        std::iter::repeat_with(self.slots(hash))
            .find(|&slot| self.index_at(slot) == index)
            .expect("there is no end to them")
    }

    /// Has the first slot for this hash that is not in use lead to an entry.
    #[inline(always)]
    fn point_to(self, index: i64, hash: i64) {
        let mut next_slot = self.slots(hash);
        let mut slot = next_slot();
        while self.index_at(slot) >= 0 {
            slot = next_slot();
        }
        self.set_index(slot, index);
    }

    #[inline(always)]
    fn set_index(self, slot: i64, index: i64) {
        let table = self.0.items(PyDictKeysObject::dk_indices);
        // SAFETY: as in `index_at`.
        unsafe {
            match self.0.get(PyDictKeysObject::dk_log2_size) {
                0..8 => table.cast().offset(slot).cell().set(index as i8),
                8..16 => table.cast().offset(slot).cell().set(index as i16),
                16..32 => table.cast().offset(slot).cell().set(index as i32),
                _ => table.cast().offset(slot).cell().set(index),
            }
        }
    }

    /// The entries that may hold a key of this hash, in the order in which CPython tries them. Each has a key.
    #[inline(always)]
    fn indices(self, hash: i64) -> impl Iterator<Item = i64> {
        let mut next_slot = self.slots(hash);
        std::iter::from_fn(move || {
            loop {
                let index = self.index_at(next_slot());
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
    pub(super) fn find(self, key: impl PlainKey) -> Result<Option<i64>, Undecided> {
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

    /// The same for an int of up to two digits that is not negative, which is its own hash.
    #[inline(always)]
    pub fn find_small_int<'a>(self, key: i64) -> Option<Option<&'a ObjCell>> {
        if !self.is_general() || key >> (2 * c(Key::PyLong_SHIFT)) != 0 {
            return None;
        }
        for index in self.indices(key) {
            let (held, hash) = self.general_key(index);
            if hash == key {
                let is_that_int = held.exactly::<Int>().is_some_and(|held| matches!(held.digit_count(), 0..=2));
                return is_that_int.then(|| Some(self.used_entry(index).1));
            }
        }
        Some(None)
    }

    /// The first entry that has this hash, after `tried` slots: the place of its value, and the slots tried by then.
    #[inline(always)]
    pub fn next_with_hash<'a>(self, hash: i64, mut tried: i64) -> Option<(&'a ObjCell, i64)> {
        let mut next_slot = self.slots_after(hash, tried);
        loop {
            let index = Some(self.index_at(next_slot())).filter(|&index| index != EMPTY)?;
            let held_hash =
                || if self.is_general() { self.general_key(index).1 } else { self.string_key(index).remembered_hash() };
            tried += 1;
            if index >= 0 && held_hash() == hash {
                return Some((self.used_entry(index).1, tried));
            }
        }
    }

    /// The places of the key and the value of the entry whose value lies at this distance, if there is one.
    #[inline(always)]
    pub fn entry_at<'a>(self, distance: i64) -> Option<(&'a ObjCell, &'a ObjCell)> {
        self.index_of_value(distance).map(|index| self.used_entry(index))
    }

    #[inline(always)]
    fn index_of_value(self, distance: i64) -> Option<i64> {
        let size = c(if self.is_general() { Key::sizeof_PyDictKeyEntry } else { Key::sizeof_PyDictUnicodeEntry });
        let index = (distance - (self.entries::<u8>().address() - self.address()) as i64) / size;
        let is_entry = (0..self.entry_count()).contains(&index);
        (is_entry && self.distance_to(self.used_entry(index).1) == distance).then_some(index)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.ptr().address()
    }

    /// For a table of strings: the place of the value under an exact string.
    pub fn value_of_name<'a>(self, name: Str) -> Option<&'a ObjCell> {
        Some(self.used_entry(self.find(*name).ok()??).1)
    }
}
