//! Dicts and their smallest tables, by way of CPython's own free lists.

use std::cell::Cell;

use super::free_list::FreeList;
use super::{Dead, collector};
use crate::cpython::memory::structs::{_Py_freelists, PyDictKeysObject, PyDictObject};
use crate::cpython::memory::{Presents, Ptr};
use crate::cpython::{Dict, Gil, Keys, Obj, Owned, c, holds, imports};
use crate::layout::Key;
use crate::uops::numbers::{SMALL_DICT_ENTRIES, SMALL_DICT_LOG_SIZE};

pub struct DictMaker {
    /// The address of the table that all empty dicts share, once a new dict has shown it.
    empty_keys: Cell<usize>,
}

#[inline(always)]
fn spare_dicts(gil: Gil) -> FreeList {
    FreeList::of(gil, _Py_freelists::dicts)
}

/// It is for the smallest tables of strings. They are linked through their counts, as objects are.
#[inline(always)]
fn spare_tables(gil: Gil) -> FreeList {
    FreeList::of(gil, _Py_freelists::dictkeys)
}

impl DictMaker {
    pub const fn empty() -> DictMaker {
        DictMaker { empty_keys: Cell::new(0) }
    }

    /// What `PyDict_New` gives.
    #[inline(always)]
    pub fn new_dict(&self, gil: Gil) -> Option<Owned<Dict>> {
        let keys = Ptr::at(self.empty_keys.get());
        let Some(spare) = (!keys.is_null()).then(|| spare_dicts(gil).pop()).flatten() else {
            return imports::PyDict_New(gil).inspect(|dict| self.empty_keys.set(dict.keys().0.ptr().address()));
        };
        // SAFETY: the list holds untracked dicts, and these are all their members.
        unsafe {
            let dict = spare.cast_owned::<Dict>();
            dict.get().0.set(PyDictObject::ma_used, 0);
            dict.get().0.set(PyDictObject::_ma_watcher_tag, 0);
            dict.get().0.set(PyDictObject::ma_keys, keys);
            dict.get().0.set(PyDictObject::ma_values, Ptr::NULL);
            if !holds(Key::TRACKS_DICTS_LAZILY) {
                collector::track(**dict);
            }
            Some(dict)
        }
    }

    /// Gives a dict that has no table yet the one that its first string would get it. It raises nothing.
    #[inline(always)]
    pub fn give_table(dict: Dict) -> Option<()> {
        dict.keys().is_placeholder().then_some(())?;
        let (slots, entries) = (1 << SMALL_DICT_LOG_SIZE, SMALL_DICT_ENTRIES * c(Key::sizeof_PyDictUnicodeEntry));
        let size = PyDictKeysObject::dk_indices.offset() + slots + entries;
        // SAFETY: the memory has this size, and all of it is set. The table that it replaces is immortal.
        unsafe {
            let keys = match spare_tables(dict.gil()).pop() {
                Some(spare) => spare.leak().0.ptr().cast::<PyDictKeysObject>().live(),
                None => imports::PyMem_Malloc(size as usize).cast().optional()?,
            };
            keys.set(PyDictKeysObject::dk_refcnt, 1);
            keys.set(PyDictKeysObject::dk_log2_size, SMALL_DICT_LOG_SIZE as u8);
            keys.set(PyDictKeysObject::dk_log2_index_bytes, SMALL_DICT_LOG_SIZE as u8);
            keys.set(PyDictKeysObject::dk_kind, c(Key::DICT_KEYS_UNICODE) as u8);
            keys.set(PyDictKeysObject::dk_version, 0);
            keys.set(PyDictKeysObject::dk_usable, SMALL_DICT_ENTRIES);
            keys.set(PyDictKeysObject::dk_nentries, 0);
            let words = keys.items(PyDictKeysObject::dk_indices).cast::<i64>();
            (0..(slots + entries) / 8).for_each(|index| words.offset(index).cell().set(-i64::from(index < slots / 8)));
            dict.0.set(PyDictObject::ma_keys, keys.ptr());
        }
        Some(())
    }

    /// # Safety
    ///
    /// It is an exact dict that is not split and has no watcher, and whose keys and values have been let go.
    #[inline(always)]
    pub unsafe fn free_emptied(dict: Dead) {
        // SAFETY: by the contract. Such a dict is the only owner of its table.
        unsafe {
            dict.untrack();
            let (gil, keys): (_, Keys) = (dict.gil(), dict.cast::<Dict>().keys());
            if keys.is_smallest() && spare_tables(gil).has_room(c(Key::Py_dictkeys_MAXFREELIST) as usize) {
                spare_tables(gil).push(Dead(Obj::from_c(keys.0.ptr())));
            } else if !keys.is_placeholder() {
                imports::PyMem_Free(keys.0.ptr().cast());
            }
            spare_dicts(gil).keep_or_free(dict, c(Key::Py_dicts_MAXFREELIST) as usize);
        }
    }
}
