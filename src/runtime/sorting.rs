//! Sorting by keys that compare without foreign code.
//!
//! Such keys are in a total order, so any stable sort gives what CPython's does.

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::cpython::comparison::machine_int;
use crate::cpython::{Float, List, Obj, Str, Tuple, imports};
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

#[inline(always)]
fn number_rank(key: Obj) -> i64 {
    machine_int(key).or_else(|| float_rank(key)).unwrap_or(0)
}

/// Whether some pairs of neighbours suggest long runs. CPython sorts those in place in less time than ranking them takes.
#[inline(always)]
pub fn seem_ordered(items: &[Obj], order: impl Fn(Obj, Obj) -> Option<Ordering>) -> bool {
    const PAIRS: usize = 8;
    let stride = items.len().saturating_sub(1) / PAIRS;
    if stride == 0 {
        return false;
    }
    let places: [usize; PAIRS] = std::array::from_fn(|pair| pair * stride + stride / 2);
    let orders = places.map(|at| order(items[at], items[at + 1]));
    let is_rare = |against| orders.iter().filter(|order| order.is_none_or(|order| order == against)).count() <= 1;
    is_rare(Ordering::Greater) || is_rare(Ordering::Less)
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

/// The key itself, or the first item of a tuple.
#[inline(always)]
fn leading(key: Obj) -> Obj {
    key.exactly::<Tuple>().and_then(|tuple| tuple.items().first().copied()).unwrap_or(key)
}

/// An int that orders as the first eight characters of an ASCII string do.
#[inline(always)]
fn text_rank(text: &[u8]) -> i64 {
    let short = || text.iter().zip((0..8).rev()).fold(0, |rank, (&byte, place)| rank | i64::from(byte) << (8 * place));
    text.first_chunk().map_or_else(short, |&start| i64::from_be_bytes(start))
}

/// The order of two strings or two numbers that are alike.
#[inline(always)]
fn compare_items(a: Obj, b: Obj) -> Ordering {
    match (a.exactly::<Str>(), b.exactly::<Str>()) {
        _ if a == b => Ordering::Equal,
        (Some(a), Some(b)) => {
            a.ascii().zip(b.ascii()).map_or_else(|| imports::PyUnicode_Compare(a, b).cmp(&0), |(a, b)| a.cmp(b))
        }
        _ => number_rank(a).cmp(&number_rank(b)),
    }
}

fn compare_keys(a: Obj, b: Obj) -> Ordering {
    let (Some(a), Some(b)) = (a.exactly::<Tuple>(), b.exactly::<Tuple>()) else { return compare_items(a, b) };
    let mut orders = a.items().iter().zip(b.items()).map(|(&a, &b)| compare_items(a, b));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// There is a plain key for each item. The two lists may be the same. `None` means that there was no memory.
pub fn sort(items: List, keys: List, reverse: bool) -> Option<()> {
    let Some(&first) = keys.items().first() else { return Some(()) };
    let flip = -i64::from(reverse);
    if !first.is_a(Known::Unicode) && !first.is_a(Known::Tuple) {
        return sort_by(items, keys, |key| number_rank(key) ^ flip, i64::cmp);
    }
    // Most keys are told apart by a rank, which spares a look at the objects. Strings have one only if all are ASCII.
    let text = |key| leading(key).exactly().and_then(Str::ascii);
    let are_ascii = keys.items().iter().all(|&key| text(key).is_some());
    let rank = |key| if are_ascii { text(key).map_or(0, text_rank) } else { number_rank(leading(key)) };
    let break_tie = |a, b| if reverse { compare_keys(b, a) } else { compare_keys(a, b) };
    sort_by(items, keys, |key| (rank(key) ^ flip, key), |a, b| a.0.cmp(&b.0).then_with(|| break_tie(a.1, b.1)))
}

#[inline(always)]
fn sort_by<K>(items: List, keys: List, rank: impl Fn(Obj) -> K, compare: impl Fn(&K, &K) -> Ordering) -> Option<()> {
    /// The sort takes up to this many entries from the stack, and would abort if it did not get more.
    const ON_STACK: usize = 128;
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
