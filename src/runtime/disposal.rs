//! How the instances of the less common built-in classes are freed. [`super::free`] knows the others.

use std::cell::Cell;

use crate::cpython::{Class, Gil, imports};
use crate::layout::Key;
use crate::uops::Known;

/// What the class's `tp_dealloc` lets go of, other than strings, numbers and the class itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Nothing,
    /// What this member holds, if it is not null.
    Member(Key),
    /// The same for two, in this order.
    Members(Key, Key),
    /// What its `tp_traverse` visits.
    Traversed,
    /// The same, in the opposite order.
    Reversed,
}

const SLOTS: usize = 128;

/// A hash table by the class's address, which is never more than half full.
pub struct Disposals {
    slots: [Cell<Option<(Class, Disposal)>>; SLOTS],
    count: Cell<usize>,
}

impl Disposals {
    pub(super) const fn empty() -> Disposals {
        Disposals { slots: [const { Cell::new(None) }; _], count: Cell::new(0) }
    }

    /// The slot that holds the class, or else is to.
    #[inline(always)]
    fn slot(&self, class: Class) -> &Cell<Option<(Class, Disposal)>> {
        let mut index = class.address().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOTS.ilog2());
        while self.slots[index].get().is_some_and(|entry| entry.0 != class) {
            index = (index + 1) % SLOTS;
        }
        &self.slots[index]
    }

    /// `None` if freeing an instance may run foreign code, for all that is known.
    #[inline(always)]
    pub(super) fn of(&self, class: Class) -> Option<Disposal> {
        if self.count.get() == 0 {
            self.add_built_in(class.gil());
        }
        self.slot(class).get().map(|entry| entry.1)
    }

    /// For a class that is never freed.
    pub fn add(&self, class: Class, disposal: Disposal) {
        if self.of(class).is_none() && self.count.get() < SLOTS / 2 {
            self.insert(class, disposal);
        }
    }

    fn insert(&self, class: Class, disposal: Disposal) {
        self.slot(class).set(Some((class, disposal)));
        self.count.update(|count| count + 1);
    }

    #[cold]
    fn add_built_in(&self, gil: Gil) {
        use Disposal::{Member, Members, Nothing, Traversed};
        use Known::*;
        let groups: [(&[Known], Disposal); 11] = [
            (&[RangeIterator, Range, Bytes, Bytearray, Object, Int, Float, Unicode, Complex], Nothing),
            (
                &[ListIterator, TupleIterator, ReversedListIterator, AsciiIterator, BytesIterator, SequenceIterator],
                Member(Key::_PyListIterObject_it_seq),
            ),
            (&[DictKeys, DictValues, DictItems], Member(Key::_PyDictViewObject_dv_dict)),
            (&[SetIterator], Member(Key::SetIterator_set)),
            (
                &[DictKeysIterator, DictValuesIterator, DictItemsIterator],
                Members(Key::DictIterator_dict, Key::DictIterator_result),
            ),
            (&[Enumerate], Members(Key::Enumerate_iterator, Key::Enumerate_result)),
            (&[Zip], Members(Key::Zip_iterators, Key::Zip_result)),
            (&[Map], Members(Key::Map_iterators, Key::Map_function)),
            (&[Filter], Members(Key::Filter_function, Key::Filter_iterator)),
            (&[CallIterator], Traversed),
            (
                &[BuiltinFunction, Function, Slice, Reversed, Super, Classmethod, Staticmethod, TracebackClass],
                Traversed,
            ),
        ];
        for (classes, disposal) in groups {
            classes.iter().for_each(|&class| self.insert(gil.class(class), disposal));
        }
        self.insert(imports::PyUnicodeIter_Type(gil), Traversed);
    }
}
