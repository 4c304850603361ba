//! Ending an object's life as far as the program can tell, while something still needs its memory.
//!
//! This is what the collector does to the members of a cycle: it calls the finalizer, clears the weak references and empties
//! the object. Freeing it later repeats none of that.

use std::ffi::c_int;

use rustc_hash::FxHashMap;

use super::{Class, Gil, Obj, Owned, Thread, imports, operations};
use crate::uops::Known;

/// Retires what would be freed, in that order, if a reference were given up for each of `surplus`.
pub fn retire_if_unreferenced(gil: Gil, surplus: &[Obj]) {
    let raised = Thread::current(gil).raised().replace(None);
    let mut releases = Releases::default();
    releases.add(surplus);
    while let Some(object) = releases.waiting.pop() {
        let discounted = releases.discount(object);
        // A finalizer may store its object somewhere.
        if object.refcount() == discounted && (finalize(object), object.refcount() == discounted).1 {
            clear_weak_references(object);
            releases.add(&empty(object));
        }
    }
    drop(releases);
    Thread::current(gil).raised().init(raised);
}

/// References that are taken to have been given up.
#[derive(Default)]
struct Releases {
    /// The next is the last.
    waiting: Vec<Obj>,
    /// It keeps all the objects alive, whatever finalizers do.
    held: Vec<Owned>,
    discounted: FxHashMap<Obj, i32>,
}

impl Releases {
    fn add(&mut self, objects: &[Obj]) {
        for &object in objects.iter().rev() {
            self.waiting.push(object);
            self.held.push(object.new_ref());
            self.discount(object);
        }
    }

    /// Gives how many of the object's references do not count.
    fn discount(&mut self, object: Obj) -> i32 {
        *self.discounted.entry(object).and_modify(|count| *count += 1).or_insert(1)
    }
}

fn is_collectable(object: Obj) -> bool {
    imports::PyObject_IS_GC(object) != 0
}

/// Only an object that the collector knows can remember that it has been finalized.
fn finalize(object: Obj) {
    if is_collectable(object) {
        // SAFETY: nothing that counts refers to it.
        unsafe { imports::PyObject_CallFinalizer(object) }
    }
}

fn clear_weak_references(object: Obj) {
    if !object.has_weak_references() {
        return;
    }
    let (count, is_tracked) = (object.refcount(), imports::PyObject_GC_IsTracked(object) != 0);
    // SAFETY: CPython wants to see a dead object. The callbacks cannot reach it, even through the collector.
    unsafe {
        is_tracked.then(|| imports::PyObject_GC_UnTrack(object));
        object.set_refcount(0);
        imports::PyObject_ClearWeakRefs(object);
        object.set_refcount(count);
        is_tracked.then(|| imports::PyObject_GC_Track(object));
    }
}

/// Takes from the object what any code could have taken, and gives the rest, from which compiled code may have borrowed.
fn empty(object: Obj) -> Vec<Obj> {
    /// The number is part of the stable ABI.
    const TP_CLEAR: c_int = 51;
    type Clear = unsafe extern "C" fn(Obj) -> c_int;
    let (class, mut referents): (Class, _) = (object.class(), Vec::new());
    if !is_collectable(object) {
        return referents;
    }
    let is_container = [Known::List, Known::Dict, Known::Set, Known::Cell].into_iter().any(|it| class.is(it));
    let gil = object.gil();
    let weak = [
        gil.class(Known::WeakReference),
        imports::_PyWeakref_ProxyType(gil),
        imports::_PyWeakref_CallableProxyType(gil),
    ];
    if is_container || weak.contains(&class) || class.is_written_in_python() {
        // SAFETY: the slot is null or has this type, and any object survives it until it is freed.
        unsafe {
            std::mem::transmute::<usize, Option<Clear>>(imports::PyType_GetSlot(class, TP_CLEAR)).map(|it| it(object))
        };
    }
    operations::traverse(object, |referent| referents.push(referent));
    referents
}
