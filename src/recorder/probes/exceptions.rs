//! Probes of exceptions and their classes.

use super::subclasses::has_plain_instances;
use super::{Context, require};
use crate::cpython::{Class, ClassSlot, Name, Obj, Tuple, WrapperDescriptor, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::BuiltinError;

pub(super) fn base_exception(cx: &Context) -> Obj {
    *imports::PyExc_BaseException(cx.gil())
}

pub(super) fn builtin_error(cx: &Context, which: BuiltinError) -> Obj {
    *match which {
        BuiltinError::Attribute => imports::PyExc_AttributeError(cx.gil()),
        BuiltinError::Index => imports::PyExc_IndexError(cx.gil()),
        BuiltinError::Key => imports::PyExc_KeyError(cx.gil()),
        BuiltinError::StopIteration => imports::PyExc_StopIteration(cx.gil()),
    }
}

pub(super) fn empty_tuple(cx: &Context) -> Obj {
    *Tuple::new(cx.gil(), &[]).expect("it needs no memory").get()
}

pub(super) fn exception_class(cx: &Context, callable: Obj) -> Option<Obj> {
    // Raising an instance asks a metaclass whether it belongs to its class.
    let class = callable.exactly::<Class>().filter(|class| class.has_flag(Key::Py_TPFLAGS_BASE_EXC_SUBCLASS))?;
    let base = imports::PyExc_BaseException(cx.gil());
    require(has_plain_instances(class) && class.slot(ClassSlot::New) == base.slot(ClassSlot::New))?;
    require([ClassSlot::Init, ClassSlot::Dealloc].into_iter().all(|slot| class.has_plain_exception_slot(slot)))?;
    require(class.lineage().all(|class| class.own_slots().len() == 0))?;
    // Only CPython's own classes are known to do the same when they are called by that slot.
    require(
        !class.has_slot(ClassSlot::Vectorcall) || class.slot(ClassSlot::Vectorcall) == base.slot(ClassSlot::Vectorcall),
    )?;
    cx.watch(class).map(|class| *class)
}

pub(super) fn has_builtin_initializer(_: &Context, class: Class) -> bool {
    class.slot(ClassSlot::Init) == class.native_base().slot(ClassSlot::Init)
}

pub(super) fn exception_initializer(_: &Context, class: Class) -> Option<Obj> {
    require(class.is_mutable() && !class.keeps_stop_value())?;
    class.lookup_name(Name::Init).filter(|found| found.is_a(Known::Function))
}

pub(super) fn base_initializer(cx: &Context, method: WrapperDescriptor, instance: Obj) -> Option<Obj> {
    let class = instance.class();
    require(method.wrapped() == imports::PyExc_BaseException(cx.gil()).slot(ClassSlot::Init))?;
    require(!method.owner().is_mutable() && class.is_subclass_of(method.owner()) && !class.keeps_stop_value())?;
    Some(cx.retained.pin(*method))
}

pub(super) fn catches(_: &Context, expected: Class, class: Class) -> Option<bool> {
    let is_exception = |class: Class| class.has_flag(Key::Py_TPFLAGS_BASE_EXC_SUBCLASS);
    (is_exception(expected) && is_exception(class)).then(|| class.is_subclass_of(expected))
}

pub(super) fn assertion_error(cx: &Context) -> Obj {
    *imports::PyExc_AssertionError(cx.gil())
}
