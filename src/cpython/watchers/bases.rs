//! Hears of assignments to `__bases__`.
//!
//! CPython's own report comes too late. If the new bases involve a custom `mro()`, it first takes away the versions of
//! the class and its subclasses, and a class without a version is never reported again, even if the assignment fails
//! and is undone. So this interpreter's descriptor for `__bases__` gets a setter that reports first.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::report;
use crate::cpython::class::interned;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static PyGetSetDescr_Type;
    fn PyType_Modified(class: Obj);
}

type Setter = extern "C" fn(Obj, Obj, Ptr) -> c_int;

/// A `PyGetSetDef`, which is part of the stable ABI.
#[repr(C)]
#[derive(Clone, Copy)]
struct GetSetDef {
    name: Ptr,
    get: Ptr,
    set: Option<Setter>,
    doc: Ptr,
    closure: Ptr,
}

static ORIGINAL: OnceLock<Setter> = OnceLock::new();
static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// Puts our setter in place, for the life of the process.
pub fn intercept() -> Option<()> {
    if ORIGINAL.get().is_none() {
        let found = Obj::from(Known::Type).lookup(interned!("__bases__"));
        let descriptor = found.filter(|found| found.class().0 == PyGetSetDescr_Type())?;
        let definition: GetSetDef = descriptor.get::<Ptr>(Key::PyGetSetDescrObject_d_getset).read();
        ORIGINAL.set(definition.set?).ok()?;
        let ours = Box::into_raw(Box::new(GetSetDef { set: Some(set_bases), ..definition }));
        descriptor.set(Key::PyGetSetDescrObject_d_getset, ours);
    }
    Some(())
}

/// An `mro()` or an audit hook can run while classes are half changed.
pub fn are_changing() -> bool {
    UNDER_WAY.load(Relaxed) != 0
}

extern "C" fn set_bases(class: Obj, bases: Obj, closure: Ptr) -> c_int {
    UNDER_WAY.fetch_add(1, Relaxed);
    if !class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE) {
        // Each of these reaches those who rely on a subclass too.
        PyType_Modified(class);
        report(|registry| registry.members_changed(class.members()));
    }
    let status = ORIGINAL.get().map_or(-1, |set| set(class, bases, closure));
    UNDER_WAY.fetch_sub(1, Relaxed);
    status
}
