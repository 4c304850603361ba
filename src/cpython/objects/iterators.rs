//! The built-in iterators that compiled code keeps virtual.

use super::{Obj, ObjCell, Tuple, object_view};
use crate::cpython::memory::members;
use crate::cpython::memory::structs::{self, _PyRangeIterObject};

object_view! {
    pub struct RangeIterator(_PyRangeIterObject) of RangeIterator;
}

impl RangeIterator {
    pub fn set_items_left(self, count: i64) {
        self.0.set(_PyRangeIterObject::len, count);
    }
}

object_view! {
    pub struct Enumerate(structs::Enumerate) of Enumerate;
}

impl Enumerate {
    members! {
        pub fn inner: Obj = structs::Enumerate::iterator;
    }

    /// For a new one: sets its next index, and replaces the tuple that it was born with.
    pub fn restore(self, index: i64, pair: Tuple) {
        self.0.set(structs::Enumerate::index, index);
        // SAFETY: it is a strong reference to a tuple.
        drop(unsafe { ObjCell::of(self.0.cell(structs::Enumerate::result)) }.replace(Some(pair.new_ref())));
    }
}

object_view! {
    pub struct Zip(structs::Zip) of Zip;
}

impl Zip {
    members! {
        pub fn inner: Tuple = structs::Zip::iterators;
    }
}

/// Makes them in any state, which CPython has no functions for. Each gives `None` if there is no memory.
pub mod new_iterators {
    use super::super::{Class, Dict, Obj, Owned, RangeIterator, Tuple};
    use crate::cpython::memory::structs::*;
    use crate::cpython::memory::{Live, Presents, Ptr};
    use crate::cpython::{Gil, imports};
    use crate::uops::Known;

    /// # Safety
    ///
    /// The class has the struct `S`, and `fill` sets every member of it.
    #[inline(always)]
    unsafe fn new<S>(gil: Gil, class: Known, fill: impl FnOnce(Live<S>)) -> Option<Owned> {
        let is_tracked = !matches!(class, Known::Range | Known::RangeIterator);
        // SAFETY: by the contract.
        unsafe {
            let allocate = if is_tracked { imports::_PyObject_GC_New } else { imports::_PyObject_New };
            let object = allocate(gil.class(class))?;
            fill(object.get().0.ptr().cast().live());
            if is_tracked {
                imports::PyObject_GC_Track(*object);
            }
            Some(object)
        }
    }

    fn held<S>(object: Obj) -> Ptr<S> {
        object.new_ref().leak().to_c()
    }

    pub fn range([start, stop, step, length]: [Obj; 4]) -> Option<Owned> {
        let fill = |range: Live<Range>| {
            range.set(Range::start, held(start));
            range.set(Range::stop, held(stop));
            range.set(Range::step, held(step));
            range.set(Range::length, held(length));
        };
        // SAFETY: the self-test has checked the size, so these are all the members.
        unsafe { new(start.gil(), Known::Range, fill) }
    }

    pub fn range_iterator(gil: Gil, next: i64, step: i64, left: i64) -> Option<Owned<RangeIterator>> {
        let fill = |iterator: Live<_PyRangeIterObject>| {
            iterator.set(_PyRangeIterObject::start, next);
            iterator.set(_PyRangeIterObject::step, step);
            iterator.set(_PyRangeIterObject::len, left);
        };
        // SAFETY: as in `range`.
        unsafe { new(gil, Known::RangeIterator, fill).map(|iterator| iterator.cast_owned()) }
    }

    /// # Safety
    ///
    /// The class is that of an iterator over a list, a tuple, an ASCII string, bytes or any sequence, and the sequence is of
    /// that kind. An iterator that is exhausted has none.
    #[inline(always)]
    pub unsafe fn sequence_iterator(gil: Gil, class: Known, sequence: Option<Obj>, index: i64) -> Option<Owned> {
        let fill = |iterator: Live<_PyListIterObject>| {
            iterator.set(_PyListIterObject::it_seq, sequence.map_or(Ptr::NULL, held));
            iterator.set(_PyListIterObject::it_index, index);
        };
        // SAFETY: the self-test has checked that these classes share the struct.
        unsafe { new(gil, class, fill) }
    }

    #[inline(always)]
    pub fn dict_view(class: Known, dict: Dict) -> Option<Owned> {
        assert!(matches!(class, Known::DictKeys | Known::DictValues | Known::DictItems));
        // SAFETY: as in `range`.
        unsafe {
            new(dict.gil(), class, |view: Live<_PyDictViewObject>| view.set(_PyDictViewObject::dv_dict, held(*dict)))
        }
    }

    /// It is at the start of the dict, or is exhausted and has none. Only an iterator over items has a `pair`.
    #[inline(always)]
    pub fn dict_iterator(
        gil: Gil,
        class: Known,
        dict: Option<Dict>,
        size: i64,
        left: i64,
        pair: Option<Tuple>,
    ) -> Option<Owned> {
        assert!(matches!(class, Known::DictKeysIterator | Known::DictValuesIterator | Known::DictItemsIterator));
        let fill = |iterator: Live<DictIterator>| {
            iterator.set(DictIterator::dict, dict.map_or(Ptr::NULL, |dict| held(*dict)));
            iterator.set(DictIterator::used, size);
            iterator.set(DictIterator::position, 0);
            iterator.set(DictIterator::result, pair.map_or(Ptr::NULL, |pair| held(*pair)));
            iterator.set(DictIterator::left, left);
        };
        // SAFETY: as in `range`.
        unsafe { new(gil, class, fill) }
    }

    /// # Safety
    ///
    /// The class is `itertools.chain`, and the others are iterators.
    pub unsafe fn chain(class: Class, active: Option<Obj>, source: Option<Obj>) -> Option<Owned> {
        // SAFETY: by the contract. A chain whose members are null is whole.
        unsafe {
            let made = imports::PyType_GenericAlloc(class, 0)?;
            let chain = made.get().0.ptr().cast::<Chain>().live();
            chain.set(Chain::active, active.map_or(Ptr::NULL, held));
            chain.set(Chain::source, source.map_or(Ptr::NULL, held));
            Some(made)
        }
    }

    /// `items` has one for each of the iterators in `inner`.
    pub fn zip(inner: Tuple, items: Tuple, strict: i32) -> Option<Owned> {
        let fill = |zip: Live<Zip>| {
            zip.set(Zip::count, inner.len() as i64);
            zip.set(Zip::iterators, held(*inner));
            zip.set(Zip::result, held(*items));
            zip.set(Zip::strict, strict);
        };
        // SAFETY: as in `range`.
        unsafe { new(inner.gil(), Known::Zip, fill) }
    }
}
