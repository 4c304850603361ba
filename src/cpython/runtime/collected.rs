//! Short cuts for making and freeing tuples, instances and generators, which the cycle collector tracks.
//!
//! As with CPython's own free lists, an object that is used again does not count toward the next collection.

use std::sync::atomic::AtomicUsize;

use super::free_list::FreeList;
use super::interpreter;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn PyTuple_New(count: usize) -> Obj;
    fn _PyObject_GC_NewVar(class: Obj, items: usize) -> Obj;
    fn PyType_GenericAlloc(class: Obj, items: usize) -> Obj;
    fn PyObject_GC_Del(object: Obj);
    fn PyObject_Free(block: Ptr);
}

/// CPython has no free lists for instances. Ours are for temporaries, so they are short.
const SPARE_INSTANCES: usize = 8;
const MAX_INSTANCE_WORDS: usize = 48;

/// Free lists by the instance's size in words, for instances without and with the managed words before them.
static INSTANCES: [[[AtomicUsize; 2]; MAX_INSTANCE_WORDS]; 2] =
    [const { [const { [const { AtomicUsize::new(0) }; 2] }; _] }; 2];

/// Free lists by the size of the generator's frame in words.
static GENERATORS: [[AtomicUsize; 2]; MAX_INSTANCE_WORDS] = [const { [const { AtomicUsize::new(0) }; 2] }; _];

#[inline]
fn header(object: Obj) -> Ptr {
    object.offset(-c(Key::sizeof_PyGC_Head))
}

#[inline]
fn count_tracked(change: isize) {
    let count = interpreter().at(Key::PyInterpreterState_gc_heap_size);
    count.write(count.read::<isize>() + change);
}

/// Puts a new object last in the youngest generation.
#[inline]
fn track(object: Obj) {
    let (header, young) = (header(object), interpreter().get::<Ptr>(Key::PyInterpreterState_gc_generation0));
    let last: Ptr = young.get(Key::PyGC_Head__gc_prev);
    last.set(Key::PyGC_Head__gc_next, header);
    header.set(Key::PyGC_Head__gc_prev, last);
    header.set(Key::PyGC_Head__gc_next, young);
    young.set(Key::PyGC_Head__gc_prev, header);
    count_tracked(1);
}

/// For a dead object, which may be untracked already.
#[inline]
pub(super) fn untrack(object: Obj) {
    let (header, address_bits) = (header(object), c(Key::_PyGC_PREV_MASK) as usize);
    let Some(next) = header.get::<Ptr>(Key::PyGC_Head__gc_next).non_null() else { return };
    let previous = header.get::<usize>(Key::PyGC_Head__gc_prev) & address_bits;
    Ptr(previous).set(Key::PyGC_Head__gc_next, next);
    next.set(Key::PyGC_Head__gc_prev, next.get::<usize>(Key::PyGC_Head__gc_prev) & !address_bits | previous);
    header.set(Key::PyGC_Head__gc_next, Ptr::NULL);
    header.set(Key::PyGC_Head__gc_prev, Ptr::NULL);
    count_tracked(-1);
}

#[inline]
fn tuples(size: usize) -> Option<FreeList> {
    let first = interpreter().at(Key::PyInterpreterState_object_state_freelists_tuples);
    let index = size as i64 - 1;
    (0..c(Key::PyTuple_MAXSAVESIZE))
        .contains(&index)
        .then(|| FreeList(first.offset(index * c(Key::sizeof__Py_freelist))))
}

/// Takes over the references, unless there is no memory and it gives null.
#[inline]
pub fn new_tuple(items: &[Obj]) -> Obj {
    if items.is_empty() {
        return PyTuple_New(0);
    }
    let allocate = || _PyObject_GC_NewVar(Known::Tuple.into(), items.len()).present();
    let Some(tuple) = tuples(items.len()).and_then(FreeList::pop).or_else(allocate) else { return Obj::NULL };
    tuple.set(Key::PyTupleObject_ob_hash, -1_i64);
    for (index, &item) in (0..).zip(items) {
        // Reading the offset anew keeps this short loop from becoming a call of `memcpy`.
        tuple.at(Key::PyTupleObject_ob_item).offset(8 * index).write(item);
    }
    if items.iter().any(|item| item.class().has_flag(Key::Py_TPFLAGS_HAVE_GC)) {
        track(tuple);
    }
    tuple
}

/// For a dead, exact tuple whose items have been let go.
#[inline]
pub(super) fn free_empty_tuple(tuple: Obj) {
    untrack(tuple);
    match tuples(tuple.size()).filter(|list| list.has_room(c(Key::Py_tuple_MAXFREELIST) as usize)) {
        Some(list) => list.push(tuple),
        None => PyObject_GC_Del(tuple),
    }
}

/// The list for instances of a class that have room for `capacity` inline values.
#[inline]
fn instances(class: Obj, capacity: Option<usize>) -> Option<FreeList> {
    // A header, the values, and a byte for each that keeps their order.
    let values = capacity.map_or(0, |capacity| 1 + capacity + capacity.div_ceil(8));
    let words = class.get::<usize>(Key::PyTypeObject_tp_basicsize) / 8 + values;
    Some(FreeList(Ptr(INSTANCES[usize::from(is_managed(class))].get(words)?.as_ptr() as usize)))
}

#[inline]
fn is_managed(class: Obj) -> bool {
    class.has_flag(Key::Py_TPFLAGS_MANAGED_DICT) || class.has_flag(Key::Py_TPFLAGS_MANAGED_WEAKREF)
}

/// What `PyType_GenericAlloc` gives, for a class written in Python.
#[inline]
pub fn new_instance(class: Obj) -> Obj {
    reuse_instance(class).unwrap_or_else(|| PyType_GenericAlloc(class, 0))
}

#[inline]
fn reuse_instance(class: Obj) -> Option<Obj> {
    if !class.has_flag(Key::Py_TPFLAGS_HAVE_GC) || class.get::<usize>(Key::PyTypeObject_tp_itemsize) != 0 {
        return None;
    }
    let mut capacity = None;
    if class.has_flag(Key::Py_TPFLAGS_INLINE_VALUES) {
        let keys: Ptr = class.get(Key::PyHeapTypeObject_ht_cached_keys);
        // Until this is down to one, each new instance shrinks the next.
        let usable = Some(keys.get::<usize>(Key::PyDictKeysObject_dk_usable)).filter(|&usable| usable <= 1)?;
        capacity = Some(keys.get::<usize>(Key::PyDictKeysObject_dk_nentries) + usable);
    }
    // The managed words are null, or the instance would not have been freed here.
    let instance = instances(class, capacity)?.pop()?;
    instance.set(Key::PyObject_ob_type, class.incref());
    let size: i64 = class.get(Key::PyTypeObject_tp_basicsize);
    let words = (size - c(Key::sizeof_PyObject)) / 8 + capacity.map_or(0, |capacity| 1 + capacity as i64);
    (0..words).for_each(|index| instance.at(Key::sizeof_PyObject).offset(8 * index).write(0_u64));
    if let Some(capacity) = capacity {
        let values = instance.offset(size);
        values.set(Key::PyDictValues_capacity, capacity as u8);
        values.set(Key::PyDictValues_embedded, 1_u8);
        values.set(Key::PyDictValues_valid, 1_u8);
    }
    track(instance);
    Some(instance)
}

/// For a dead, untracked instance that has neither a dict nor weak references, and whose values have been let go.
#[inline]
pub(super) fn free_empty_instance(instance: Obj, class: Obj) {
    let capacity = class.values_offset().map(|at| instance.offset(at).get::<u8>(Key::PyDictValues_capacity).into());
    match instances(class, capacity).filter(|list| list.has_room(SPARE_INSTANCES)) {
        Some(list) => list.push(instance),
        None => PyObject_GC_Del(instance),
    }
}

#[inline]
fn generators(code: Obj) -> Option<FreeList> {
    let words = code.get::<i32>(Key::PyCodeObject_co_framesize) as usize;
    Some(FreeList(Ptr(GENERATORS.get(words)?.as_ptr() as usize)))
}

/// A generator of this class for `code`, if a spare one fits. Only its names and its frame are left to be set.
#[inline]
pub fn reuse_generator(class: Obj, code: Obj) -> Option<Obj> {
    let generator = generators(code)?.pop()?;
    generator.set(Key::PyObject_ob_type, class);
    track(generator);
    Some(generator)
}

/// For a dead, finished generator with no weak references, origin or exception.
#[inline]
pub(super) fn free_empty_generator(generator: Obj, code: Obj) {
    untrack(generator);
    match generators(code).filter(|list| list.has_room(SPARE_INSTANCES)) {
        Some(list) => list.push(generator),
        None => PyObject_GC_Del(generator),
    }
}

/// Gives back the memory of the instances that wait to be used again. Their classes may be gone.
pub fn free_spare_instances() {
    for list in GENERATORS.iter().map(|list| FreeList(Ptr(list.as_ptr() as usize))) {
        std::iter::from_fn(|| list.pop()).for_each(|spare| PyObject_Free(spare.offset(-c(Key::sizeof_PyGC_Head))));
    }
    for (lists, start) in INSTANCES.iter().zip([-c(Key::sizeof_PyGC_Head), c(Key::MANAGED_WEAKREF_OFFSET)]) {
        for list in lists.iter().map(|list| FreeList(Ptr(list.as_ptr() as usize))) {
            std::iter::from_fn(|| list.pop()).for_each(|instance| PyObject_Free(instance.offset(start)));
        }
    }
}
