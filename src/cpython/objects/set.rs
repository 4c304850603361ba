//! Sets, and searching their tables without running any code.

use arrayvec::ArrayVec;

use super::comparison::{PlainKey, Undecided};
use super::dict::PERTURB_SHIFT;
use super::{Obj, ObjCell, Owned, Str, object_view};
use crate::cpython::memory::structs::{PySetObject, setentry};
use crate::cpython::memory::{Live, Presents, Ptr, members};
use crate::cpython::{c, imports};
use crate::layout::Key;
use crate::uops::Known;

/// How many neighbours a set looks at before it steps.
const LINEAR_PROBES: usize = 9;
/// The size of the table that lies inside the set.
const SMALL_TABLE: usize = 8;
/// The hash of a deleted entry, which no key has.
const DELETED: i64 = -1;

/// A place in the order in which a set tries its entries for a hash.
#[derive(Clone, Copy)]
struct Probe {
    /// Where the run of neighbours begins, and how far into it this is.
    start: usize,
    offset: usize,
    /// How many runs have come before, up to the number that uses the hash up.
    steps: u32,
}

impl Probe {
    #[inline(always)]
    fn first(hash: i64, mask: usize) -> Probe {
        Probe { start: hash as usize & mask, offset: 0, steps: 0 }
    }

    #[inline(always)]
    fn next(self, hash: i64, mask: usize) -> Probe {
        if self.offset < LINEAR_PROBES && self.start + LINEAR_PROBES <= mask {
            return Probe { offset: self.offset + 1, ..self };
        }
        let steps = (self.steps + 1).min(usize::BITS.div_ceil(PERTURB_SHIFT));
        let perturb = (hash as usize).unbounded_shr(steps * PERTURB_SHIFT);
        Probe { start: self.start.wrapping_mul(5).wrapping_add(perturb + 1) & mask, offset: 0, steps }
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.start + self.offset
    }

    /// A *cursor* is a probe as a number that is not zero.
    #[inline(always)]
    fn cursor(self) -> i64 {
        (self.start << 9 | self.offset << 5 | (self.steps as usize) << 1 | 1) as i64
    }

    #[inline(always)]
    fn of(cursor: i64) -> Probe {
        Probe { start: cursor as usize >> 9, offset: cursor as usize >> 5 & 15, steps: cursor as u32 >> 1 & 15 }
    }
}

/// The index of the entry at which a search has ended.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Member(usize),
    Unused(usize),
}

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

#[inline(always)]
fn is_in_use(entry: Live<setentry>) -> bool {
    key_of(entry).get().is_some() & (entry.get(setentry::hash) != DELETED)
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

    /// In the order of iteration.
    #[inline(always)]
    pub fn members(self) -> impl Iterator<Item = Obj> {
        self.hashed_members::<32>().map(|member| member.0)
    }

    /// The same, with their hashes. Which entries are in use cannot be predicted, so those of a group of up to 32 are first
    /// gathered into bits.
    #[inline(always)]
    pub(super) fn hashed_members<const GROUP: usize>(self) -> impl Iterator<Item = (Obj, i64)> {
        let group = (self.mask() + 1).min(GROUP);
        let (mut end, mut in_use) = (0, 0_u32);
        std::iter::from_fn(move || {
            while in_use == 0 && end <= self.mask() {
                for start in (0..group).step_by(SMALL_TABLE) {
                    let bit = |index| u32::from(is_in_use(self.entry(end + start + index))) << index;
                    in_use |= (0..SMALL_TABLE).map(bit).sum::<u32>() << start;
                }
                end += group;
            }
            let entry = (in_use != 0).then(|| self.entry(end - group + in_use.trailing_zeros() as usize))?;
            in_use &= in_use - 1;
            Some((key_of(entry).get()?, entry.get(setentry::hash)))
        })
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

    pub fn table_address(self) -> usize {
        self.0.get(PySetObject::table).address()
    }

    /// The cursor of the first entry after `cursor` that has this hash, or 0 if there is none. A search starts at 0.
    #[inline]
    pub fn next_with_hash(self, hash: i64, cursor: i64) -> i64 {
        let mask = self.mask();
        let mut probe = if cursor == 0 { Probe::first(hash, mask) } else { Probe::of(cursor).next(hash, mask) };
        while key_of(self.entry(probe.index())).get().is_some() {
            if self.entry(probe.index()).get(setentry::hash) == hash {
                return probe.cursor();
            }
            probe = probe.next(hash, mask);
        }
        0
    }

    /// The set may have changed since the cursor was given.
    #[inline]
    pub fn member_at(self, cursor: i64) -> Option<Obj> {
        let entry = Some(Probe::of(cursor).index()).filter(|&index| index <= self.mask()).map(|it| self.entry(it))?;
        key_of(entry).get().filter(|_| entry.get(setentry::hash) != DELETED)
    }

    /// Where CPython puts a new key: in the last deleted entry on the way to an unused one, or else in that.
    fn vacancy(self, hash: i64) -> Live<setentry> {
        let (mut probe, mut deleted) = (Probe::first(hash, self.mask()), None);
        loop {
            let entry = self.entry(probe.index());
            if key_of(entry).get().is_none() {
                return deleted.unwrap_or(entry);
            } else if entry.get(setentry::hash) == DELETED {
                deleted = Some(entry);
            }
            probe = probe.next(hash, self.mask());
        }
    }

    /// Adds a key that has this hash and that the set lacks, in the place that CPython gives it. CPython has no function
    /// for that which would not hash and compare the key again.
    pub fn insert_new(self, key: Obj, hash: i64) -> Option<()> {
        self.occupy(self.vacancy(hash), key, hash)
    }

    /// Adds a member unless it is there, to a set that has no deleted entries. `None` means that there is no memory.
    #[inline(always)]
    pub(super) fn include(self, key: Obj, hash: i64) -> Result<Option<()>, Undecided> {
        Ok(match self.locate(hash, |held| key.equals(held))? {
            Place::Member(_) => Some(()),
            Place::Unused(index) => self.occupy(self.entry(index), key, hash),
        })
    }

    #[inline(always)]
    fn occupy(self, entry: Live<setentry>, key: Obj, hash: i64) -> Option<()> {
        let is_unused = key_of(entry).get().is_none();
        key_of(entry).init(Some(key.new_ref()));
        entry.set(setentry::hash, hash);
        self.0.cell(PySetObject::used).update(|used| used + 1);
        self.0.cell(PySetObject::fill).update(|fill| fill + i64::from(is_unused));
        let is_crowded = is_unused && self.0.get(PySetObject::fill) as usize * 5 >= self.mask() * 3;
        if is_crowded { self.grow() } else { Some(()) }
    }

    fn grow(self) -> Option<()> {
        self.rebuild(self.len() * if self.len() > 50_000 { 2 } else { 4 })
    }

    /// What CPython does after it has removed the members of another set.
    pub(super) fn purge(self) -> Option<()> {
        if self.0.get(PySetObject::fill) as usize - self.len() > self.mask() / 4 { self.grow() } else { Some(()) }
    }

    /// Removes the member that [`Set::member_at`] gives.
    #[inline]
    pub fn take_member(self, cursor: i64) -> Option<Owned> {
        self.take_at(Probe::of(cursor).index())
    }

    #[inline]
    pub(super) fn take_at(self, index: usize) -> Option<Owned> {
        let entry = (index <= self.mask()).then(|| self.entry(index)).filter(|&entry| is_in_use(entry))?;
        // SAFETY: the place is overwritten at once, with the mark that this variable holds.
        let (member, mark) = unsafe { (key_of(entry).steal(), imports::_PySet_Dummy().cell().get()) };
        entry.set(setentry::key, mark);
        entry.set(setentry::hash, DELETED);
        self.0.cell(PySetObject::used).update(|used| used - 1);
        member
    }

    /// Moves the members to the smallest table that has more than this many entries.
    #[inline(never)]
    fn rebuild(self, least: usize) -> Option<()> {
        let size = (least + 1).next_power_of_two().max(SMALL_TABLE);
        let (old, small) = (self.0.get(PySetObject::table), self.0.items(PySetObject::smalltable));
        let members = |count: usize| {
            // SAFETY: the old table has this many entries, and is not written or freed before they have been read.
            let entries = (0..count as i64).map(move |index| unsafe { old.nth(index).live() });
            entries
                .filter_map(|entry| Some((key_of(entry).get()?, entry.get(setentry::hash))))
                .filter(|it| it.1 != DELETED)
        };
        let in_place: ArrayVec<_, SMALL_TABLE> = members(if old == small { SMALL_TABLE } else { 0 }).collect();
        let elsewhere = members(if old == small { 0 } else { self.mask() + 1 });
        // SAFETY: the new table has this size, and is emptied before it is searched. Nothing else has the old one.
        unsafe {
            let bytes = size * c(Key::sizeof_setentry) as usize;
            let table: Ptr<setentry> = if size == SMALL_TABLE { small } else { imports::PyMem_Malloc(bytes).cast() };
            if table.is_null() {
                return (imports::PyErr_NoMemory(self.gil()), None).1;
            }
            (table.address() as *mut u8).write_bytes(0, bytes);
            self.0.set(PySetObject::table, table);
            self.0.set(PySetObject::mask, size as i64 - 1);
            self.0.set(PySetObject::fill, self.len() as i64);
            for (key, hash) in in_place.into_iter().chain(elsewhere) {
                let Ok(Place::Unused(index)) = self.locate(hash, |_| Ok(false)) else {
                    unreachable!("nothing is equal")
                };
                let entry = self.entry(index);
                entry.set(setentry::key, key.to_c());
                entry.set(setentry::hash, hash);
            }
            if old != small {
                imports::PyMem_Free(old.cast());
            }
        }
        Some(())
    }

    #[inline(always)]
    fn search(self, hash: i64, equals: impl Fn(Obj) -> Result<bool, Undecided>) -> Result<bool, Undecided> {
        self.locate(hash, equals).map(|place| matches!(place, Place::Member(_)))
    }

    /// Where the first member is that has this hash and that `equals` accepts.
    #[inline(always)]
    pub(super) fn locate(self, hash: i64, equals: impl Fn(Obj) -> Result<bool, Undecided>) -> Result<Place, Undecided> {
        let mask = self.mask();
        let (mut slot, mut perturb) = (hash as usize & mask, hash as usize);
        loop {
            let neighbours = if slot + LINEAR_PROBES <= mask { LINEAR_PROBES } else { 0 };
            for index in slot..=slot + neighbours {
                let entry = self.entry(index);
                let Some(held) = key_of(entry).get() else { return Ok(Place::Unused(index)) };
                if entry.get(setentry::hash) == hash && equals(held)? {
                    return Ok(Place::Member(index));
                }
            }
            perturb >>= PERTURB_SHIFT;
            slot = slot.wrapping_mul(5).wrapping_add(perturb + 1) & mask;
        }
    }
}
