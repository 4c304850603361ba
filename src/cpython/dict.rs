//! Searching the tables of dicts and sets without running any code.

use super::object::Obj;
use super::plain::{PlainKey, Undecided};
use super::sys::{Ptr, c};
use crate::layout::Key;
use crate::uops::Known;

/// Both kinds of table fold this many more bits of the hash into each step.
const PERTURB_SHIFT: u32 = 5;
/// How many neighbours a set looks at before it steps.
const LINEAR_PROBES: usize = 9;
/// The index of a slot that has never been used. That of a deleted one is less.
const EMPTY: i64 = -1;

/// A `PyDictKeysObject`.
#[derive(Clone, Copy)]
pub struct Keys(Ptr);

impl Keys {
    #[inline]
    pub fn of(dict: Obj) -> Keys {
        Keys(dict.get(Key::PyDictObject_ma_keys))
    }

    #[inline]
    pub fn is(self, kind: Key) -> bool {
        i64::from(self.0.get::<u8>(Key::PyDictKeysObject_dk_kind)) == c(kind)
    }

    #[inline]
    pub fn distance_to(self, place: Ptr) -> i64 {
        place.0.wrapping_sub(self.0.0) as i64
    }

    #[inline]
    pub fn entry_count(self) -> i64 {
        self.0.get(Key::PyDictKeysObject_dk_nentries)
    }

    #[inline]
    fn entries(self) -> Ptr {
        self.0
            .at(Key::PyDictKeysObject_dk_indices)
            .offset(1 << self.0.get::<u8>(Key::PyDictKeysObject_dk_log2_index_bytes))
    }

    /// The places of an entry's key and value, unless the dict is split.
    #[inline]
    pub fn entry(self, index: i64) -> (Ptr, Ptr) {
        if self.is(Key::DICT_KEYS_GENERAL) {
            let entry = self.entries().offset(index * c(Key::sizeof_PyDictKeyEntry));
            (entry.at(Key::PyDictKeyEntry_me_key), entry.at(Key::PyDictKeyEntry_me_value))
        } else {
            let entry = self.entries().offset(index * c(Key::sizeof_PyDictUnicodeEntry));
            (entry.at(Key::PyDictUnicodeEntry_me_key), entry.at(Key::PyDictUnicodeEntry_me_value))
        }
    }

    /// The entries that may hold a key of this hash, in the order in which CPython tries them.
    #[inline(always)]
    fn indices(self, hash: i64) -> impl Iterator<Item = i64> {
        let log2_size: u8 = self.0.get(Key::PyDictKeysObject_dk_log2_size);
        let (table, mask) = (self.0.at(Key::PyDictKeysObject_dk_indices), (1_u64 << log2_size) - 1);
        let (mut slot, mut perturb) = (hash as u64 & mask, hash as u64);
        std::iter::from_fn(move || {
            loop {
                let index: i64 = match log2_size {
                    0..8 => table.offset(slot as i64).read::<i8>().into(),
                    8..16 => table.offset(2 * slot as i64).read::<i16>().into(),
                    16..32 => table.offset(4 * slot as i64).read::<i32>().into(),
                    _ => table.offset(8 * slot as i64).read(),
                };
                perturb >>= PERTURB_SHIFT;
                slot = slot.wrapping_mul(5).wrapping_add(perturb + 1) & mask;
                if index >= EMPTY {
                    return (index != EMPTY).then_some(index);
                }
            }
        })
    }

    /// The index of the entry that holds `key`.
    #[inline(always)]
    pub fn find(self, key: impl PlainKey) -> Result<Option<i64>, Undecided> {
        let hash = key.hash()?;
        let (entries, is_general) = (self.entries(), self.is(Key::DICT_KEYS_GENERAL));
        for index in self.indices(hash) {
            let (held, held_hash): (Obj, i64) = if is_general {
                let entry = entries.offset(index * c(Key::sizeof_PyDictKeyEntry));
                (entry.get(Key::PyDictKeyEntry_me_key), entry.get(Key::PyDictKeyEntry_me_hash))
            } else {
                let held: Obj =
                    entries.offset(index * c(Key::sizeof_PyDictUnicodeEntry)).get(Key::PyDictUnicodeEntry_me_key);
                (held, held.get(Key::PyASCIIObject_hash))
            };
            if held_hash == hash && key.equals(held)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The place of a string's value, or that it has none, if that can be seen without comparing characters.
    #[inline(always)]
    pub fn find_identical(self, key: Obj) -> Option<Option<Ptr>> {
        if !self.is(Key::DICT_KEYS_UNICODE) || !key.is_a(Known::Unicode) {
            return None;
        }
        let hash = Some(key.get::<i64>(Key::PyASCIIObject_hash)).filter(|&hash| hash != -1)?;
        for index in self.indices(hash) {
            let entry = self.entries().offset(index * c(Key::sizeof_PyDictUnicodeEntry));
            let held: Obj = entry.get(Key::PyDictUnicodeEntry_me_key);
            if held == key {
                return Some(Some(entry.at(Key::PyDictUnicodeEntry_me_value)));
            } else if held.get::<i64>(Key::PyASCIIObject_hash) == hash {
                return None;
            }
        }
        Some(None)
    }

    /// The same for an int of one digit that is not negative, which is its own hash.
    #[inline(always)]
    pub fn find_small_int(self, key: i64) -> Option<Option<Ptr>> {
        if !self.is(Key::DICT_KEYS_GENERAL) || key >> c(Key::PyLong_SHIFT) != 0 {
            return None;
        }
        for index in self.indices(key) {
            let entry = self.entries().offset(index * c(Key::sizeof_PyDictKeyEntry));
            if entry.get::<i64>(Key::PyDictKeyEntry_me_hash) == key {
                let value = entry.at(Key::PyDictKeyEntry_me_value);
                return is_own_hash(entry.get(Key::PyDictKeyEntry_me_key)).then_some(Some(value));
            }
        }
        Some(None)
    }

    /// For a combined table of strings: the place of the value under an exact string.
    pub fn value_of_name(self, name: Obj) -> Option<Ptr> {
        Some(self.entry(self.find(name).ok()??).1)
    }
}

/// For a key whose hash is not negative: whether it is that very int.
#[inline(always)]
fn is_own_hash(key: Obj) -> bool {
    key.is_a(Known::Int) && matches!(key.digit_count(), 0 | 1)
}

/// The place of a key's value. Values that lie inside an instance are its attributes, and are not
/// reached through its dict.
#[inline(always)]
pub fn find_value(dict: Obj, key: impl PlainKey) -> Result<Option<Ptr>, Undecided> {
    let keys = Keys::of(dict);
    let Some(index) = keys.find(key)? else { return Ok(None) };
    let Some(values) = dict.get::<Ptr>(Key::PyDictObject_ma_values).non_null() else {
        return Ok(Some(keys.entry(index).1));
    };
    if values.get::<u8>(Key::PyDictValues_embedded) != 0 {
        return Err(Undecided);
    }
    let place = values.at(Key::PyDictValues_values).offset(8 * index);
    Ok((index < values.get::<u8>(Key::PyDictValues_capacity).into() && !place.read::<Obj>().is_null()).then_some(place))
}

/// Whether a set or frozenset holds `key`.
#[inline(always)]
pub fn set_holds(set: Obj, key: impl PlainKey) -> Result<bool, Undecided> {
    search_set(set, key.hash()?, |held| key.equals(held))
}

/// The same, unless that would take more than comparing addresses, for a string.
#[inline(always)]
pub fn set_holds_identical(set: Obj, key: Obj) -> Option<bool> {
    let hash = key.is_a(Known::Unicode).then(|| key.get(Key::PyASCIIObject_hash)).filter(|&hash| hash != -1)?;
    search_set(set, hash, |held| if held == key { Ok(true) } else { Err(Undecided) }).ok()
}

#[inline(always)]
fn search_set(set: Obj, hash: i64, equals: impl Fn(Obj) -> Result<bool, Undecided>) -> Result<bool, Undecided> {
    let (table, mask): (Ptr, usize) = (set.get(Key::PySetObject_table), set.get(Key::PySetObject_mask));
    let (mut slot, mut perturb) = (hash as usize & mask, hash as usize);
    loop {
        let neighbours = if slot + LINEAR_PROBES <= mask { LINEAR_PROBES } else { 0 };
        for index in slot..=slot + neighbours {
            let entry = table.offset(index as i64 * c(Key::sizeof_setentry));
            let Some(held) = entry.get::<Obj>(Key::setentry_key).present() else { return Ok(false) };
            // A deleted entry has the hash -1, which no key has.
            if entry.get::<i64>(Key::setentry_hash) == hash && equals(held)? {
                return Ok(true);
            }
        }
        perturb >>= PERTURB_SHIFT;
        slot = slot.wrapping_mul(5).wrapping_add(perturb + 1) & mask;
    }
}
