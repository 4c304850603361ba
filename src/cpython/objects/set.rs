//! Sets, and searching their tables without running any code.

use super::comparison::{PlainKey, Undecided};
use super::dict::PERTURB_SHIFT;
use super::{Obj, ObjCell, Str, object_view};
use crate::cpython::memory::structs::{PySetObject, setentry};
use crate::cpython::memory::{Live, members};
use crate::uops::Known;

/// How many neighbours a set looks at before it steps.
const LINEAR_PROBES: usize = 9;

object_view! {
    /// A set or a frozenset.
    pub struct Set(PySetObject) of Set if |object| {
        [Known::Set, Known::Frozenset].into_iter().any(|class| object.class().is_subclass_of(object.gil().class(class)))
    };
}

#[inline(always)]
fn key_of<'a>(entry: Live<setentry>) -> &'a ObjCell {
    // SAFETY: it is null, a strong reference, or the immortal mark of a deleted entry.
    unsafe { ObjCell::of(entry.cell(setentry::key)) }
}

impl Set {
    members! {
        pub fn len: usize = PySetObject::used;
        fn mask: usize = PySetObject::mask;
    }

    /// The index is at most the mask.
    #[inline(always)]
    fn entry(self, index: usize) -> Live<setentry> {
        // SAFETY: see above.
        unsafe { self.0.get(PySetObject::table).nth(index as i64).live() }
    }

    /// The place of the key of every entry.
    #[inline(always)]
    pub fn cells<'a>(self) -> impl Iterator<Item = &'a ObjCell> {
        (0..self.mask() + 1).map(move |index| key_of(self.entry(index)))
    }

    /// In the order of iteration.
    #[inline(always)]
    pub fn members(self) -> impl Iterator<Item = Obj> {
        let entries = (0..self.mask() + 1).map(move |index| self.entry(index));
        entries.filter(|entry| entry.get(setentry::hash) != -1).filter_map(|entry| key_of(entry).get())
    }

    /// For a dead set: keeps CPython from letting go of its keys.
    pub fn forget_keys(self) {
        self.0.set(PySetObject::used, 0);
    }

    #[inline(always)]
    pub fn holds(self, key: impl PlainKey) -> Result<bool, Undecided> {
        self.search(key.hash()?, |held| key.equals(held))
    }

    /// The same for a string, unless that would take more than comparing addresses.
    #[inline(always)]
    pub fn holds_identical(self, key: Obj) -> Option<bool> {
        let hash = key.exactly().map(Str::remembered_hash).filter(|&hash| hash != -1)?;
        self.search(hash, |held| if held == key { Ok(true) } else { Err(Undecided) }).ok()
    }

    #[inline(always)]
    fn search(self, hash: i64, equals: impl Fn(Obj) -> Result<bool, Undecided>) -> Result<bool, Undecided> {
        let mask = self.mask();
        let (mut slot, mut perturb) = (hash as usize & mask, hash as usize);
        loop {
            let neighbours = if slot + LINEAR_PROBES <= mask { LINEAR_PROBES } else { 0 };
            for index in slot..=slot + neighbours {
                let entry = self.entry(index);
                let Some(held) = key_of(entry).get() else { return Ok(false) };
                // A deleted entry has the hash -1, which no key has.
                if entry.get(setentry::hash) == hash && equals(held)? {
                    return Ok(true);
                }
            }
            perturb >>= PERTURB_SHIFT;
            slot = slot.wrapping_mul(5).wrapping_add(perturb + 1) & mask;
        }
    }
}
