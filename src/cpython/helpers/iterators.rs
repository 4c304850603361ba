//! Building the iterators of `dsl/iterators.uops`, where one of them is needed after all.

use super::built;
use crate::cpython::dict::Keys;
use crate::cpython::object::Obj;
use crate::cpython::sys::imports;
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn _PyObject_GC_New(class: Obj) -> Obj;
    fn PyObject_GC_Track(object: Obj);
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Obj;
}

/// A new object, of which `fill` sets every member.
fn tracked(class: Known, fill: impl FnOnce(Obj)) -> Obj {
    let object = built(|| _PyObject_GC_New(class.into()));
    fill(object);
    PyObject_GC_Track(object);
    object
}

macro_rules! sequence_iterators {
    ($($name:ident: $class:ident),*) => {$(
        pub(super) extern "C" fn $name(sequence: Obj, index: i64) -> Obj {
            tracked(Known::$class, |iterator| {
                iterator.set(Key::_PyListIterObject_it_seq, sequence.incref());
                iterator.set(Key::_PyListIterObject_it_index, index);
            })
        }
    )*};
}

sequence_iterators! {
    new_list_iterator: ListIterator,
    new_tuple_iterator: TupleIterator,
    new_ascii_iterator: AsciiIterator,
    new_reversed_list_iterator: ReversedListIterator
}

macro_rules! dict_views {
    ($($view:ident: $view_class:ident, $iterator:ident: $iterator_class:ident;)*) => {$(
        pub(super) extern "C" fn $view(dict: Obj) -> Obj {
            tracked(Known::$view_class, |view| view.set(Key::_PyDictViewObject_dv_dict, dict.incref()))
        }

        pub(super) extern "C" fn $iterator(dict: Obj, size: i64, left: i64, pair: Obj) -> Obj {
            tracked(Known::$iterator_class, |iterator| {
                iterator.set(Key::DictIterator_dict, dict.incref());
                iterator.set(Key::DictIterator_used, size);
                iterator.set(Key::DictIterator_position, 0_i64);
                iterator.set(Key::DictIterator_result, pair.incref());
                iterator.set(Key::DictIterator_left, left);
            })
        }
    )*};
}

dict_views! {
    new_dict_keys: DictKeys, new_dict_keys_iterator: DictKeysIterator;
    new_dict_values: DictValues, new_dict_values_iterator: DictValuesIterator;
    new_dict_items: DictItems, new_dict_items_iterator: DictItemsIterator;
}

/// Replaces a tuple that the object was born with, and whose items have other owners.
fn replace_tuple(object: Obj, member: Key, tuple: Obj) {
    let old: Obj = object.get(member);
    object.set(member, tuple.incref());
    old.decref();
}

/// `inner` is a built-in iterator, so asking it for an iterator runs nothing.
pub(super) extern "C" fn new_enumerate(inner: Obj, index: i64, pair: Obj) -> Obj {
    let made = built(|| PyObject_Vectorcall(Known::Enumerate.into(), &inner, 1, Obj::NULL));
    made.set(Key::Enumerate_index, index);
    replace_tuple(made, Key::Enumerate_result, pair);
    made
}

pub(super) extern "C" fn new_zip(inner: Obj, items: Obj) -> Obj {
    tracked(Known::Zip, |zip| {
        zip.set(Key::Zip_count, inner.size());
        zip.set(Key::Zip_iterators, inner.incref());
        zip.set(Key::Zip_result, items.incref());
        zip.set(Key::Zip_strict, 0_i32);
    })
}

pub(super) extern "C" fn next_entry(dict: Obj, position: i64) -> i64 {
    let keys = Keys::of(dict);
    (position..keys.entry_count()).find(|&index| !keys.entry(index).1.read::<Obj>().is_null()).unwrap_or(-1)
}
