//! Operations on two exact sets or frozen sets. They add and remove members in CPython's order, since the order of
//! iteration shows that. Each gives up where it would have to run someone else's `__eq__`.

use super::comparison::{PlainKey, Undecided};
use super::set::Place;
use super::{Obj, Owned, Set};
use crate::cpython::imports;

/// If there is no memory, CPython will find that out for itself.
fn given_memory<T>(set: Set, made: Option<T>) -> Result<T, Undecided> {
    made.ok_or_else(|| (imports::PyErr_Clear(set.gil()), Undecided).1)
}

impl Set {
    #[inline(always)]
    fn place_of(self, (key, hash): (Obj, i64)) -> Result<Option<usize>, Undecided> {
        Ok(if let Place::Member(index) = self.locate(hash, |held| key.equals(held))? { Some(index) } else { None })
    }

    #[inline(always)]
    fn add(self, (key, hash): (Obj, i64)) -> Result<(), Undecided> {
        given_memory(self, self.include(key, hash)?)
    }

    /// A new one of the same class. It starts as a set, since CPython may leave a frozen set that it makes untracked.
    fn alike(self, members: Option<Set>) -> Result<Owned<Set>, Undecided> {
        let made = given_memory(self, imports::PySet_New(self.gil(), members.map(|members| *members)))?;
        made.set_class(self.class());
        Ok(made)
    }

    /// A new one with the members of `source` that are in `other`, or else with those that are not.
    #[inline(always)]
    fn selection(self, source: Set, other: Set, are_in: bool) -> Result<Owned<Set>, Undecided> {
        let made = self.alike(None)?;
        for member in source.hashed_members::<32>() {
            if other.place_of(member)?.is_some() == are_in {
                made.add(member)?;
            }
        }
        Ok(made)
    }

    #[inline]
    pub fn is_subset(self, other: Set) -> Result<bool, Undecided> {
        if self.len() > other.len() {
            return Ok(false);
        }
        // The first few members tend to decide.
        for member in self.hashed_members::<8>() {
            if other.place_of(member)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn intersection(self, other: Set) -> Result<Owned<Set>, Undecided> {
        if self == other {
            return self.alike(Some(self));
        }
        let (smaller, larger) = if other.len() > self.len() { (self, other) } else { (other, self) };
        self.selection(smaller, larger, true)
    }

    pub fn difference(self, other: Set) -> Result<Owned<Set>, Undecided> {
        if self.len() / 4 <= other.len() {
            return self.selection(self, other, false);
        }
        let made = self.alike(Some(self))?;
        for member in other.hashed_members::<32>() {
            // The original keeps the member alive.
            drop(made.place_of(member)?.and_then(|index| made.take_at(index)));
        }
        given_memory(self, made.purge()).map(|()| made)
    }
}
