//! `heapq`, for items that compare without foreign code. The list ends up exactly as CPython's would.

use super::sequences::{item_place, list_append, list_pop};
use crate::cpython::object::Obj;
use crate::cpython::plain::{Undecided, order};

fn less(left: Obj, right: Obj) -> Result<bool, Undecided> {
    Ok(order(left, right)?.is_lt())
}

fn parent(place: usize) -> usize {
    (place - 1) / 2
}

fn reported(place: Result<usize, Undecided>) -> i64 {
    place.map_or(-1, |place| place as i64)
}

pub(super) extern "C" fn heap_push_place(heap: Obj, item: Obj) -> i64 {
    let items = heap.list_items();
    let rise = || {
        let mut place = items.len();
        while place > 0 && less(item, items[parent(place)])? {
            place = parent(place);
        }
        Ok(place)
    };
    reported(rise())
}

pub(super) extern "C" fn heap_push(heap: Obj, item: Obj, place: usize) -> i64 {
    let mut hole = heap.size();
    if list_append(heap, item) < 0 {
        return -1;
    }
    while hole != place {
        item_place(heap, hole).write(item_place(heap, parent(hole)).read::<Obj>());
        hole = parent(hole);
    }
    item_place(heap, place).write(item);
    0
}

/// The last item replaces the first: it follows the lesser children down to a leaf, and then rises
/// above those of them that are greater.
pub(super) extern "C" fn heap_pop_place(heap: Obj) -> i64 {
    let Some((&last, items)) = heap.list_items().split_last() else { return -1 };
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

pub(super) extern "C" fn heap_pop(heap: Obj, mut place: usize) -> Obj {
    let mut carried = list_pop(heap, heap.size() - 1);
    if carried.is_null() || heap.size() == 0 {
        return carried;
    }
    loop {
        let displaced = item_place(heap, place).read();
        item_place(heap, place).write(carried);
        if place == 0 {
            return displaced;
        }
        (carried, place) = (displaced, parent(place));
    }
}
