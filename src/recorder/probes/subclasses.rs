//! Probes of `super()`, and of subclasses of built-in classes.

use super::{Context, require};
use crate::cpython::{Class, ClassSlot, Name, Obj, Str};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::AttributeSort;

pub(super) fn super_sort(cx: &Context, start: Obj, class: Class, name: Str) -> Option<AttributeSort> {
    let found = class.lookup_after(start, name)?;
    Some(match () {
        () if found.is_a(Known::Classmethod) => AttributeSort::Classmethod,
        () if found.is_a(Known::Staticmethod) => AttributeSort::Staticmethod,
        () if found.is_a(Known::Property) => AttributeSort::Property,
        () if found.is_a(Known::BuiltinFunction) && name == cx.gil().name(Name::New) => AttributeSort::Value,
        () => return None,
    })
}

pub(super) fn super_entry(cx: &Context, start: Obj, class: Class, name: Str, sort: AttributeSort) -> Option<Obj> {
    require(super_sort(cx, start, class, name)? == sort)?;
    class.lookup_after(start, name)
}

/// Whether an instance can be made and dropped again unseen.
pub(super) fn has_plain_instances(class: Class) -> bool {
    class.has_flag(Key::Py_TPFLAGS_READY)
        && !class.has_flag(Key::Py_TPFLAGS_IS_ABSTRACT)
        && class.has_plain_alloc()
        && !class.has_finalizer()
}

/// `callable`, if it is the `__new__` of `base`, and would accept this subclass.
fn constructor_of(cx: &Context, base: Known, callable: Obj, class: Obj) -> Option<Obj> {
    require(cx.gil().class(base).lookup_name(Name::New) == Some(callable))?;
    cx.watch(cx.gil().class(base))?;
    let class = class.downcast::<Class>().filter(|&class| class.is_mutable() && has_plain_instances(class))?;
    // CPython refuses if the nearest `__new__` that is written in C is another.
    let has_own = |class: &Class| class.lookup_name(Name::New).is_some_and(|new| new.is_a(Known::Staticmethod));
    let nearest = class.lineage().find(|class| !has_own(class))?;
    (nearest.shares_slot(ClassSlot::New, base) && class.native_base().is(base)).then_some(callable)
}

pub(super) fn object_constructor(cx: &Context, callable: Obj, class: Obj) -> Option<Obj> {
    constructor_of(cx, Known::Object, callable, class)
}

pub(super) fn text_constructor(cx: &Context, callable: Obj, class: Obj) -> Option<Obj> {
    constructor_of(cx, Known::Unicode, callable, class)
}

/// Whether calling the class only runs the `__new__` of `base`, and then its own `__init__`.
fn is_made_by(class: Class, base: Known) -> bool {
    class.is_mutable()
        && has_plain_instances(class)
        && class.native_base().is(base)
        && class.shares_slot(ClassSlot::New, base)
        && class.class().shares_slot(ClassSlot::Call, Known::Type)
        && !class.has_slot(ClassSlot::Vectorcall)
}

pub(super) fn plain_text_class(_: &Context, callable: Obj) -> Option<Obj> {
    let class = callable.downcast::<Class>()?;
    (is_made_by(class, Known::Unicode) && class.shares_slot(ClassSlot::Init, Known::Object)).then_some(callable)
}

pub(super) fn container_initializer(_: &Context, class: Class) -> Option<Obj> {
    require([Known::Dict, Known::List, Known::Set].into_iter().any(|base| is_made_by(class, base)))?;
    class.lookup_name(Name::Init).filter(|found| found.is_a(Known::Function))
}

pub(super) fn is_plain_container_class(_: &Context, class: Class) -> Option<()> {
    let is_plain = |base| is_made_by(class, base) && class.shares_slot(ClassSlot::Init, base);
    require([Known::Dict, Known::List, Known::Set].into_iter().any(is_plain))
}
