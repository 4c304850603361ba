//! Probes of descriptors and hooks. The classes that they are given, and those of the owners, are already watched.

use super::attributes::is_left_to_class;
use super::{Context, Text, require};
use crate::cpython::{Class, ClassSlot, Name, Obj, Str, c};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::Route;

/// Whether the instance has a value of its own under the name, if that can be told.
fn hides(owner: Obj, name: Str) -> Option<bool> {
    if owner.has_valid_inline_values() {
        // SAFETY: the owner's class has given the offset.
        return Some(owner.class().inline_offset(name).is_some_and(|at| unsafe { owner.cell_at(at) }.get().is_some()));
    }
    owner.own_dict()?.map_or(Some(false), |dict| Some(dict.find(*name).ok()?.is_some()))
}

pub(super) fn route(_: &Context, owner: Obj, name: Str) -> Option<Route> {
    let class = owner.class();
    if !class.starts_with_plain_getattr() {
        require(class.is_mutable() && class.lookup_name(Name::GetAttribute)?.is_a(Known::Function))?;
        return Some(class.lookup_name(Name::GetAttr).map_or(Route::GetattributeHook, |_| Route::BothHooks));
    }
    require(owner.downcast::<Class>().is_none())?;
    Some(match class.lookup(name) {
        Some(entry) if entry.is_a(Known::Property) => Route::Property,
        Some(entry) if entry.has_set() && entry.class().is_mutable() => Route::DataDescriptor,
        Some(entry) if entry.has_set() => Route::Own,
        _ if hides(owner, name)? => Route::Own,
        Some(entry) if entry.is_a(Known::Function) => Route::Function,
        Some(entry) if entry.has_get() => Route::Descriptor,
        Some(_) => Route::Value,
        None if class.has_plain_getattr() => Route::Absent,
        None => Route::GetattrHook,
    })
}

pub(super) fn first_name(cx: &Context, value: Obj) -> Option<Obj> {
    value.exactly::<Str>().filter(|name| !cx.wide && name.is_interned()).map(|_| cx.retained.pin(value))
}

pub(super) fn is_class(_: &Context, value: Obj) -> bool {
    value.downcast::<Class>().is_some()
}

pub(super) fn class_descriptor(_: &Context, class: Class, name: Str) -> Option<Obj> {
    require(is_left_to_class(class.class(), name))?;
    class.lookup(name).filter(|found| found.class().is_mutable())
}

pub(super) fn stored_descriptor(_: &Context, class: Class, name: Str) -> Option<Obj> {
    require(class.has_plain_setattr())?;
    class.lookup(name).filter(|found| found.class().is_mutable())
}

pub(super) fn insertion_rank(_: &Context, owner: Obj, offset: i64) -> Option<i64> {
    let index = (offset - owner.class().instance_size() - c(Key::PyDictValues_values)) / 8;
    owner.inline_values()?.order().iter().position(|&set| i64::from(set) == index).map(|rank| rank as i64)
}

pub(super) fn built_in_descriptor(_: &Context, class: Class, base: Class, name: Str, names: Text) -> Option<i64> {
    let spelling = name.ascii()?;
    let position = names.as_str().split_whitespace().position(|listed| listed.as_bytes() == spelling)?;
    require(class.is_subclass_of(base) && class.slot(ClassSlot::GetAttr) == base.slot(ClassSlot::GetAttr))?;
    let found = class.lookup(name).filter(|&found| Some(found) == base.lookup(name))?;
    // C code may have put something else into the built-in class.
    (found.is_a(Known::MemberDescriptor) || found.as_getset().is_some()).then_some(position as i64)
}
