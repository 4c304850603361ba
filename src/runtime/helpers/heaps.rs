//! `heapq`, for items that compare without foreign code. The list ends up exactly as CPython's would.

use super::sequences::list_pop;
use crate::cpython::comparison::{Undecided, order_of_items};
use crate::cpython::{Gil, List, Obj, Owned};

fn less(left: Obj, right: Obj) -> Result<bool, Undecided> {
    Ok(order_of_items(left, right)?.is_lt())
}

fn parent(place: usize) -> usize {
    (place - 1) / 2
}

fn reported(place: Result<usize, Undecided>) -> i64 {
    place.map_or(-1, |place| place as i64)
}

pub fn heap_push_place(_: Gil, heap: List, item: Obj) -> i64 {
    let items = heap.items();
    let rise = || {
        let mut place = items.len();
        while place > 0 && less(item, items[parent(place)])? {
            place = parent(place);
        }
        Ok(place)
    };
    reported(rise())
}

pub fn heap_push(_: Gil, heap: List, item: Owned, place: usize) -> i64 {
    let mut at = heap.len();
    if heap.append(item) < 0 {
        return -1;
    }
    let cells = heap.cells();
    while at != place {
        cells[at].swap(&cells[parent(at)]);
        at = parent(at);
    }
    0
}

/// Where an item that replaces the first ends up: it follows the lesser children down to a leaf, and then rises
/// above those of them that are greater.
#[inline(always)]
fn sink(items: &[Obj], item: Obj) -> Result<usize, Undecided> {
    let mut place = 0;
    while 2 * place + 1 < items.len() {
        place = 2 * place + 1;
        if place + 1 < items.len() {
            place += usize::from(!less(items[place], items[place + 1])?);
        }
    }
    while place > 0 && less(item, items[place])? {
        place = parent(place);
    }
    Ok(place)
}

pub fn heap_pop_place(_: Gil, heap: List) -> i64 {
    heap.items().split_last().map_or(-1, |(&last, items)| reported(sink(items, last)))
}

pub fn heap_replace_place(_: Gil, heap: List, item: Obj) -> i64 {
    reported(sink(heap.items(), item))
}

pub fn heap_pop(gil: Gil, heap: List, place: usize) -> Option<Owned> {
    Some(heap_replace(gil, heap, list_pop(gil, heap, heap.len() - 1)?, place))
}

pub fn heap_replace(_: Gil, heap: List, mut carried: Owned, mut place: usize) -> Owned {
    let cells = heap.cells();
    while let Some(cell) = cells.get(place) {
        carried = cell.replace(Some(carried)).expect("a list that the program has is filled");
        place = if place == 0 { usize::MAX } else { parent(place) };
    }
    carried
}
