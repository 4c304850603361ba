//! The parts of C's algorithms that run no foreign code.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use smallvec::SmallVec;

use super::attributes::peek_attribute;
use super::sequences::list_with_room;
use crate::cpython::comparison::{machine_int, order};
use crate::cpython::{
    AttrGetter, Class, Dict, Gil, Int, ItemGetter, List, Name, Obj, Owned, Sequence, Set, Tuple, holds, imports, lists,
};
use crate::layout::Key;
use crate::runtime::hidden::comparison;
use crate::runtime::sorting;
use crate::uops::Known;
use crate::uops::numbers::CURSOR_BITS;

fn status(outcome: Option<()>) -> i32 {
    outcome.map_or(-1, |()| 0)
}

pub fn are_plain_keys(_: Gil, keys: List) -> bool {
    sorting::are_plain(keys.items())
}

pub fn are_plain_numbers(_: Gil, items: List) -> bool {
    !sorting::seem_ordered(items.items(), |a, b| order(a, b).ok()) && sorting::are_numbers(items.items())
}

pub fn sort_plainly(_: Gil, items: List, keys: List, reverse: i64) -> i32 {
    status(sorting::sort(items, keys, reverse != 0))
}

pub fn detach_items(gil: Gil, target: List) -> Option<Owned<List>> {
    let items = list_with_room(gil, 0)?;
    items.swap_items(target);
    target.mark_as_sorted(true);
    Some(items)
}

/// `items` is left with whatever was put into the list meanwhile.
pub fn attach_items(_: Gil, target: List, items: List) {
    if target.capacity() < 0 {
        target.mark_as_sorted(false);
    }
    items.swap_items(target);
}

pub fn expect_items(_: Gil, target: List) -> i32 {
    const GUESSED_LENGTH: usize = 8;
    status(lists::grow_for(target, target.len() + GUESSED_LENGTH))
}

/// Deleting an item has CPython decide how much room is to stay.
pub fn trim_list(gil: Gil, target: List) -> i32 {
    let length = target.len();
    if length == 0 && !holds(Key::TRIMS_EVERY_LIST) || length as i64 >= target.capacity() / 2 {
        return 0;
    }
    target.fill([gil.none().new_ref()].into_iter());
    imports::PyList_SetSlice(target, length, length + 1, None)
}

/// For each item, the one key that `get` finds for these operands, or a tuple if there are several. It raises nothing,
/// and gives `None` if the sort is left to CPython.
#[inline(always)]
fn keys_of(items: List, operands: &[Obj], get: impl Fn(Obj, Obj) -> Option<Owned>) -> Option<Owned<List>> {
    const SHORT_LIST: usize = 128;
    let gil = items.gil();
    let key = |item| match *operands {
        [operand] => get(item, operand),
        _ => {
            // A part may have just been made, as that of a complex number is.
            let parts: SmallVec<[Owned; 4]> = operands.iter().map(|&it| get(item, it)).collect::<Option<_>>()?;
            Tuple::new(gil, &parts.iter().map(|part| part.get()).collect::<SmallVec<[Obj; 4]>>()).map(Owned::upcast)
        }
    };
    // Numbers are ranked quickly enough to gain in any case, and so are the keys of a short list.
    let order_of_keys = |a, b| {
        let first = key(a).filter(|first| first.is_a(Known::Unicode) || first.is_a(Known::Tuple))?;
        order(*first, *key(b)?).ok()
    };
    if items.len() > SHORT_LIST {
        let is_declined = sorting::seem_ordered(items.items(), order_of_keys);
        imports::PyErr_Clear(gil);
        (!is_declined).then_some(())?;
    }
    let keys =
        list_with_room(gil, items.len()).inspect(|keys| keys.fill(items.items().iter().map_while(|&it| key(it))));
    keys.filter(|keys| keys.len() == items.len()).or_else(|| (imports::PyErr_Clear(gil), None).1)
}

pub fn keys_by_attribute(gil: Gil, getter: AttrGetter, items: List) -> Option<Owned<List>> {
    keys_of(items, getter.names().items(), |item, name| peek_attribute(gil, item, name.exactly()?))
}

pub fn keys_by_item(_: Gil, getter: ItemGetter, items: List) -> Option<Owned<List>> {
    let single = [getter.keys()];
    let operands = if getter.count() == 1 { &single } else { getter.keys().exactly::<Tuple>()?.items() };
    keys_of(items, operands, |item, key| {
        if let Some(dict) = item.exactly::<Dict>() {
            return dict.find(key).ok()??.get().map(Obj::new_ref);
        }
        let sequence = item.downcast::<Sequence>().filter(|_| item.is_a(Known::Tuple) || item.is_a(Known::List))?;
        let index = key.exactly::<Int>()?.value()?;
        sequence
            .items()
            .get((if index < 0 { index + sequence.len() as i64 } else { index }) as usize)
            .map(|it| it.new_ref())
    })
}

/// `compare` gives the order of the item that is sought and another.
#[inline(always)]
fn bisect(
    items: Sequence,
    [mut low, mut high]: [usize; 2],
    after_equal: i64,
    compare: impl Fn(Obj) -> Option<Ordering>,
) -> i64 {
    let items = items.items();
    while low < high {
        let middle = (low + high) / 2;
        let Some(order) = compare(items[middle]) else { return -1 };
        (low, high) = select_unpredictable(order as i64 + after_equal > 0, (middle + 1, high), (low, middle));
    }
    low as i64
}

pub fn bisect_place(_: Gil, items: Sequence, item: Obj, low: usize, high: usize, after_equal: i64) -> i64 {
    bisect(items, [low, high], after_equal, |other| order(item, other).ok())
}

pub fn bisect_int_place(_: Gil, items: Sequence, item: i64, low: usize, high: usize, after_equal: i64) -> i64 {
    bisect(items, [low, high], after_equal, |other| {
        // Each round waits for the one before, so the usual case does without a multiplication by the sign.
        let usual = other.exactly::<Int>().filter(|other| other.digit_count() == 1);
        Some(item.cmp(&usual.map(|other| other.first_digit().into()).or_else(|| machine_int(other))?))
    })
}

pub fn comparison_method(_: Gil, left: Obj, right: Obj, oparg: i64) -> Option<Owned> {
    let (class, other) = (left.class(), right.class());
    (class == other || !other.ancestors().is_empty() && !other.ancestors().contains(&class)).then_some(())?;
    class.lookup_name(comparison(oparg).0).map(Obj::new_ref)
}

pub fn next_candidate(_: Gil, dict: Dict, hash: i64, cursor: i64) -> i64 {
    let found = dict.keys().next_with_hash(hash, cursor & ((1 << CURSOR_BITS) - 1));
    found.map_or(0, |(place, tried)| dict.keys().distance_to(place) << CURSOR_BITS | tried)
}

pub fn is_entry(_: Gil, dict: Dict, cursor: i64) -> bool {
    dict.keys().entry_at(cursor >> CURSOR_BITS).is_some()
}

pub fn less_method(_: Gil, class: Class) -> Option<Owned> {
    class.lookup_name(Name::Lt).filter(|method| method.is_a(Known::Function)).map(Obj::new_ref)
}

/// The dict is not split, and has no watcher.
pub fn add_hashed_entry(_: Gil, dict: Dict, key: Obj, hash: i64, value: Obj) -> i32 {
    // SAFETY: the search has not found the key.
    let append = || unsafe { dict.append(key.new_ref(), hash, value.new_ref()) }.ok();
    // SAFETY: a key that is no exact string is refused for no other reason.
    status(append().or_else(|| unsafe { dict.make_room() }.and_then(|()| append())))
}

pub fn add_hashed_member(_: Gil, set: Set, key: Obj, hash: i64) -> i32 {
    status(set.insert_new(key, hash))
}

pub fn next_member(_: Gil, set: Set, hash: i64, cursor: i64) -> i64 {
    set.next_with_hash(hash, cursor)
}

pub fn member_at(_: Gil, set: Set, cursor: i64) -> Option<Owned> {
    set.member_at(cursor).map(Obj::new_ref)
}

pub fn member_table(_: Gil, set: Set) -> i64 {
    set.table_address() as i64
}

pub fn remove_entry(_: Gil, dict: Dict, cursor: i64) {
    drop(dict.take_entry(cursor >> CURSOR_BITS));
}

pub fn remove_member(_: Gil, set: Set, cursor: i64) {
    drop(set.take_member(cursor));
}
