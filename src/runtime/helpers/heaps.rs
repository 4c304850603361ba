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

/// The last item replaces the first: it follows the lesser children down to a leaf, and then rises
/// above those of them that are greater.
pub fn heap_pop_place(_: Gil, heap: List) -> i64 {
    let Some((&last, items)) = heap.items().split_last() else { return -1 };
    let sink = || {
        let mut place = 0;
        while 2 * place + 1 < items.len() {
            place = 2 * place + 1;
            if place + 1 < items.len() {
                place += usize::from(!less(items[place], items[place + 1])?);
            }
        }
        while place > 0 && less(last, items[place])? {
            place = parent(place);
        }
        Ok(place)
    };
    reported(sink())
}

pub fn heap_pop(gil: Gil, heap: List, mut place: usize) -> Option<Owned> {
    let mut carried = Some(list_pop(gil, heap, heap.len() - 1)?);
    let cells = heap.cells();
    while let Some(cell) = cells.get(place) {
        carried = cell.replace(carried);
        place = if place == 0 { usize::MAX } else { parent(place) };
    }
    carried
}
