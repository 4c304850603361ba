//! Structs of extension modules, which are checked when the recorder first meets one. If a check fails, the JIT does
//! without its special cases for that class.

use std::cell::Cell;
use std::mem::MaybeUninit;

use super::{Table, Verdict, call, call_method, expect, two_three_seven};
use crate::cpython::object::Obj;
use crate::cpython::sys::{self, Ptr};
use crate::layout::Key::{self, *};
use crate::uops::Known;

/// Runs a check until it passes once on this thread.
macro_rules! remembered {
    ($check:expr) => {{
        thread_local!(static HAS_PASSED: Cell<bool> = const { Cell::new(false) });
        HAS_PASSED.set(HAS_PASSED.get() || $check);
        HAS_PASSED.get()
    }};
}

/// Whether an instance made from `args`, one of which is 7, has that number in `member`.
fn keeps_seven(class: Obj, args: [Obj; 2], member: Key) -> bool {
    call(class, &args).is_ok_and(|sample| Table(sys::layout()).has(*sample.0, member, 7_i64))
}

pub fn deque_agrees(class: Obj) -> bool {
    remembered!(call(Known::Tuple, &[]).is_ok_and(|empty| keeps_seven(
        class,
        [empty.0, two_three_seven()[2]],
        Deque_maxlen
    )))
}

pub fn tuple_getter_agrees(class: Obj) -> bool {
    remembered!(keeps_seven(class, [two_three_seven()[2], Known::None.into()], TupleGetter_index))
}

pub fn cache_agrees(class: Obj) -> bool {
    remembered!(check_cache(Table(sys::layout()), class).is_ok())
}

/// Makes a typed cache of `int` with room for seven, and has it hit twice and miss three times.
fn check_cache(table: Table, class: Obj) -> Verdict {
    let [two, three, seven] = two_three_seven();
    let function = Obj::from(Known::Int);
    let cache = call(class, &[function, seven, Known::TrueObject.into(), Known::Tuple.into()])?;
    [two, three, two, two, seven].into_iter().try_for_each(|argument| call(cache.0, &[argument]).map(drop))?;
    let numbers = [(Cache_hits, 2_i64), (Cache_limit, 7), (Cache_misses, 3)];
    let agrees = numbers.into_iter().all(|(member, value)| table.has(*cache.0, member, value))
        && table.has(*cache.0, Cache_typed, 1_i32)
        && table.has(*cache.0, Cache_function, function);
    // The entries are in the word between two that have been found.
    expect("caches", agrees && table.of(Cache_entries) + 8 == table.of(Cache_hits))?;
    let links = call(Known::List, &[call_method(table.read(*cache.0, Cache_entries), c"values")?.0])?;
    let &[first, _, last] = links.0.list_items() else { return Err("caches") };
    let members = [(CacheLink_previous, first), (CacheLink_next, cache.0), (CacheLink_result, seven)];
    expect("caches", members.into_iter().all(|(member, value)| table.has(*last, member, value)))
}

/// It takes one of the program's arrays, since an audit hook would hear of a new one.
pub fn array_agrees(array: Obj) -> bool {
    let table = Table(sys::layout());
    let has_items = || {
        let address = call_method(array, c"buffer_info").ok().and_then(|info| info.0.tuple_items()[0].int_value());
        address.is_some_and(|address| address != 0 && table.has(*array, Array_items, address))
    };
    // The descriptor of the type code is the only static data that an array points to, besides its class.
    remembered!(has_items() && is_static(table.read(*array, Array_descr)))
}

fn is_static(address: Ptr) -> bool {
    // SAFETY: `dladdr` only compares the address, and fills in the struct.
    unsafe { libc::dladdr(address.0 as _, MaybeUninit::uninit().as_mut_ptr()) != 0 }
}
