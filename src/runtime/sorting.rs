//! Sorting by keys that compare without foreign code.
//!
//! Such keys are in a total order, so any stable sort gives what CPython's does.

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::cpython::comparison::{machine_int, order};
use crate::cpython::{Float, List, Obj, Tuple, imports};
use crate::uops::Known;

/// An int that orders as a float does. Whether a subnormal number differs from zero depends on the processor's mode.
#[inline(always)]
fn float_rank(key: Obj) -> Option<i64> {
    let value = key.exactly::<Float>()?.value();
    let magnitude = value.abs().to_bits();
    let is_ordered = magnitude == 0 || (f64::MIN_POSITIVE.to_bits()..=f64::INFINITY.to_bits()).contains(&magnitude);
    is_ordered.then(|| if value.is_sign_negative() { -(magnitude as i64) } else { magnitude as i64 })
}

/// Whether `key` can be compared with `first` and with all others for which this holds, and is freed unseen.
#[inline(always)]
fn is_like(key: Obj, first: Obj) -> bool {
    if first.is_a(Known::Float) {
        float_rank(key).is_some()
    } else if first.is_a(Known::Unicode) {
        key.is_a(Known::Unicode)
    } else {
        machine_int(key).is_some()
    }
}

pub fn are_numbers(keys: &[Obj]) -> bool {
    keys.iter().all(|&key| !keys[0].is_a(Known::Unicode) && is_like(key, keys[0]))
}

/// Whether the keys are all ints, all floats, all strings, or tuples that are alike item for item.
pub fn are_plain(keys: &[Obj]) -> bool {
    let Some(first) = keys.first().and_then(|first| first.exactly::<Tuple>()) else {
        return keys.iter().all(|&key| is_like(key, keys[0]));
    };
    let has_like_items = |key: Tuple| {
        key.len() == first.len() && key.items().iter().zip(first.items()).all(|(&item, &first)| is_like(item, first))
    };
    keys.iter().all(|key| key.exactly().is_some_and(has_like_items))
}

/// There is a plain key for each item. The two lists may be the same. `None` means that there was no memory.
pub fn sort(items: List, keys: List, reverse: bool) -> Option<()> {
    let Some(&first) = keys.items().first() else { return Some(()) };
    if first.is_a(Known::Unicode) || first.is_a(Known::Tuple) {
        let compare = |a: &Obj, b: &Obj| order(*a, *b).unwrap_or(Ordering::Equal);
        return sort_by(items, keys, |key| key, |a, b| if reverse { compare(b, a) } else { compare(a, b) });
    }
    let rank = |key| machine_int(key).or_else(|| float_rank(key)).unwrap_or(0) ^ -i64::from(reverse);
    sort_by(items, keys, rank, i64::cmp)
}

#[inline(always)]
fn sort_by<K>(items: List, keys: List, rank: impl Fn(Obj) -> K, compare: impl Fn(&K, &K) -> Ordering) -> Option<()> {
    /// The sort takes up to this many entries from the stack, and would abort if it did not get more.
    const ON_STACK: usize = 256;
    let mut entries = SmallVec::<[(K, Obj); 64]>::new();
    let has_room = || keys.len() <= ON_STACK || Vec::<(K, Obj)>::new().try_reserve_exact(keys.len()).is_ok();
    if entries.try_reserve_exact(keys.len()).is_err() || !has_room() {
        return (imports::PyErr_NoMemory(items.gil()), None).1;
    }
    entries.extend(keys.items().iter().zip(items.items()).map(|(&key, &item)| (rank(key), item)));
    entries.sort_by(|a, b| compare(&a.0, &b.0));
    for (place, entry) in items.cells().iter().zip(&entries) {
        // SAFETY: the list's references only change places.
        place.init(Some(unsafe { entry.1.assume_owned() }));
    }
    Some(())
}
