//! Building the iterators of `dsl/iterators.uops`, where one of them is needed after all.

use crate::cpython::{Bytes, Class, Dict, Enumerate, Gil, List, Obj, Object, Owned, Str, Tuple, new_iterators};
use crate::runtime::Runtime;
use crate::runtime::reserve::insist;
use crate::uops::Known;

macro_rules! sequence_iterators {
    ($($name:ident: $class:ident of $sequence:ty),*) => {$(
        pub fn $name(gil: Gil, sequence: Option<$sequence>, index: i64) -> Owned {
            let (spares, sequence) = (&Runtime::get(gil).spares, sequence.map(Object::as_obj));
            // SAFETY: this is the class for such a sequence.
            insist(gil, || unsafe { spares.new_sequence_iterator(gil, Known::$class, sequence, index) })
        }
    )*};
}

sequence_iterators! {
    new_list_iterator: ListIterator of List,
    new_tuple_iterator: TupleIterator of Tuple,
    new_ascii_iterator: AsciiIterator of Str,
    new_bytes_iterator: BytesIterator of Bytes,
    new_sequence_iterator: SequenceIterator of Obj,
    new_reversed_list_iterator: ReversedListIterator of List
}

macro_rules! dict_views {
    ($($view:ident: $view_class:ident, $iterator:ident: $iterator_class:ident;)*) => {$(
        pub fn $view(gil: Gil, dict: Dict) -> Owned {
            insist(gil, || new_iterators::dict_view(Known::$view_class, dict))
        }

        pub fn $iterator(gil: Gil, dict: Option<Dict>, size: i64, left: i64, pair: Option<Tuple>) -> Owned {
            insist(gil, || new_iterators::dict_iterator(gil, Known::$iterator_class, dict, size, left, pair))
        }
    )*};
}

dict_views! {
    new_dict_keys: DictKeys, new_dict_keys_iterator: DictKeysIterator;
    new_dict_values: DictValues, new_dict_values_iterator: DictValuesIterator;
    new_dict_items: DictItems, new_dict_items_iterator: DictItemsIterator;
}

/// `inner` is a built-in iterator, so asking it for an iterator runs nothing.
pub fn new_enumerate(gil: Gil, inner: Obj, index: i64, pair: Tuple) -> Owned {
    let made = insist(gil, || gil.known(Known::Enumerate).call(&[inner], None));
    made.exactly::<Enumerate>().expect("the class makes its own instances").restore(index, pair);
    made
}

pub fn new_zip(gil: Gil, inner: Tuple, items: Tuple, strict: i32) -> Owned {
    insist(gil, || new_iterators::zip(inner, items, strict))
}

/// # Safety
///
/// As for [`new_iterators::chain`].
pub unsafe fn new_chain(gil: Gil, class: Class, active: Option<Obj>, source: Option<Obj>) -> Owned {
    // SAFETY: by the contract.
    insist(gil, || unsafe { new_iterators::chain(class, active, source) })
}

pub fn next_entry(_: Gil, dict: Dict, position: usize) -> i64 {
    dict.keys().entries_from(position).find(|entry| entry.2.get().is_some()).map_or(-1, |entry| entry.0 as i64)
}
