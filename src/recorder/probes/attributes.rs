//! Probes of how an attribute is found. The classes that they are given are already watched.

use super::{Context, Text, require};
use crate::cpython::operations::SpecialMethod;
use crate::cpython::{Class, ClassSlot, Name, Obj, Str, Tuple, imports};
use crate::layout::Key;
use crate::uops::enums::{Access, AttributeSort, Shadowing, StorageSort};
use crate::uops::{Known, numbers};

/// Whether the value could yet become a descriptor. The interpreter's special forms do not expect that of a module.
fn is_mutable_kind(value: Obj) -> bool {
    value.class().is_mutable()
}

/// Whether a metaclass leaves it to its classes to answer for a name, for as long as it does not change.
pub(super) fn is_left_to_class(meta: Class, name: Str) -> bool {
    meta.shares_slot(ClassSlot::GetAttr, Known::Type)
        && meta.lookup(name).is_none_or(|rival| !rival.has_set() && !is_mutable_kind(rival))
}

/// Whether a class that holds this gives the very same when asked for it.
pub(super) fn gives_itself(found: Obj) -> bool {
    [Known::Function, Known::MethodDescriptor, Known::WrapperDescriptor].iter().any(|&it| found.is_a(it))
}

fn follows_usual_rules(class: Class, access: Access) -> bool {
    match access {
        Access::Load => class.starts_with_plain_getattr(),
        Access::Store => class.has_plain_setattr(),
        Access::DirectStore => class.built_in_base().is(Known::Object),
    }
}

/// Declines if the class would keep an instance from answering for the name itself.
fn left_to_instance(class: Class, name: Str, access: Access) -> Option<()> {
    require(
        (follows_usual_rules(class, access) || class.is(Known::Module))
            && !class.lookup(name).is_some_and(Obj::has_set),
    )
}

pub(super) fn values_offset(_: &Context, class: Class) -> Option<i64> {
    class.values_offset()
}

pub(super) fn inline_offset(_: &Context, class: Class, name: Str, access: Access) -> Option<i64> {
    left_to_instance(class, name, access)?;
    class.inline_offset(name)
}

pub(super) fn slot_offset(_: &Context, class: Class, name: Str, access: Access) -> Option<i64> {
    require(follows_usual_rules(class, access))?;
    class.member_offset(class.lookup(name)?, access != Access::Load)
}

pub(super) fn dict_attribute(cx: &Context, class: Class, name: Str, access: Access) -> Option<i64> {
    left_to_instance(class, name, access)?;
    dict_offset(cx, cx.watch(class)?)
}

pub(super) fn dict_offset(_: &Context, class: Class) -> Option<i64> {
    class.dict_offset().filter(|&offset| offset != 0)
}

pub(super) fn has_mutable_default(_: &Context, class: Class, name: Str) -> bool {
    class.lookup(name).is_some_and(is_mutable_kind)
}

pub(super) fn class_entry(_: &Context, class: Class, name: Str) -> Option<Obj> {
    class.lookup(name)
}

pub(super) fn shadowing(_: &Context, owner: Obj, name: Str) -> Option<i64> {
    let (class, dict) = (owner.class(), owner.own_dict()?);
    Some(match owner.inline_values() {
        Some(values) if values.are_valid() => class.inline_offset(name).unwrap_or(Shadowing::UnsharedKey as i64),
        None if class.dict_offset() == Some(0) => Shadowing::NoDict as i64,
        None if dict.is_none() => Shadowing::LazyDict as i64,
        _ => Shadowing::OwnDict as i64,
    })
}

fn is_of_sort(value: Obj, sort: AttributeSort) -> bool {
    match sort {
        AttributeSort::Value | AttributeSort::Variable => !value.has_get(),
        AttributeSort::Method => value.is_method(),
        AttributeSort::Function => value.is_a(Known::Function),
        AttributeSort::Property => value.is_a(Known::Property),
        AttributeSort::Classmethod => value.is_a(Known::Classmethod),
        AttributeSort::Staticmethod => value.is_a(Known::Staticmethod),
    }
}

/// The answer for what a class was `found` to hold: that, or for a variable the dict that it is in.
fn settle(cx: &Context, class: Class, name: Str, sort: AttributeSort, found: Obj) -> Option<Obj> {
    if sort == AttributeSort::Variable {
        return cx.dependent.loose_member(class, name).inspect(|&it| cx.dependent.watch_namespace(it)).map(|it| *it);
    }
    cx.dependent.watch_member(class, name).map(|()| found)
}

pub(super) fn inherited(cx: &Context, class: Class, name: Str, sort: AttributeSort) -> Option<Obj> {
    // A property can raise AttributeError, which would call for the class's `__getattr__`.
    require(if sort == AttributeSort::Property {
        class.has_plain_getattr()
    } else {
        class.starts_with_plain_getattr()
    })?;
    settle(cx, class, name, sort, class.lookup(name).filter(|&found| is_of_sort(found, sort))?)
}

pub(super) fn class_attribute(cx: &Context, class: Class, name: Str, sort: AttributeSort) -> Option<Obj> {
    require(is_left_to_class(class.class(), name))?;
    let fits = |&found: &Obj| is_of_sort(found, sort) || sort == AttributeSort::Value && gives_itself(found);
    settle(cx, class, name, sort, class.lookup(name).filter(fits)?)
}

pub(super) fn assigned_member(cx: &Context, class: Class, name: Str, value: Obj) -> Option<Obj> {
    require(class.is_mutable() && class.class().shares_slot(ClassSlot::SetAttr, Known::Type))?;
    require(class.class().lookup(name).is_none() && value.is_plain_value())?;
    require(!cx.dependent.watchers().others_watch_classes())?;
    let members = cx.dependent.loose_member(class, name).filter(|&found| found == class.members())?;
    cx.dependent.watch_namespace(members);
    // The assignment would do this anyway.
    imports::PyType_Modified(class);
    Some(*members)
}

pub(super) fn super_method(_: &Context, start: Obj, class: Class, name: Str) -> Option<Obj> {
    // A receiver that is a class is searched in its own order, not in its metaclass's.
    require(!class.has_flag(Key::Py_TPFLAGS_TYPE_SUBCLASS))?;
    class.lookup_after(start, name).filter(|found| found.is_method())
}

pub(super) fn special_method(cx: &Context, class: Class, name: Text) -> Option<Obj> {
    require(class.is_mutable())?;
    class.lookup(cx.name(name)?).filter(|found| found.is_a(Known::Function))
}

pub(super) fn inline_capacity(cx: &Context, class: Class) -> i64 {
    if class.lineage().filter(|class| class.own_slots().len() > 0).count() > 1 {
        return numbers::LAYERED;
    }
    let Some(keys) = class.shared_keys() else { return -1 };
    if keys.usable() > 1 {
        cx.dependent.watch_shrinking(class);
        return numbers::SHRINKING;
    }
    cx.dependent.watchers().has_stopped_shrinking(class);
    keys.entry_count() + keys.usable()
}

pub(super) fn names_own_class(cx: &Context, class: Class, name: Str) -> Option<()> {
    require(name == cx.gil().name(Name::Class) && class.tells_own_class())
}

pub(super) fn stored_property(_: &Context, class: Class, name: Str) -> Option<Obj> {
    require(class.has_plain_setattr())?;
    class.lookup(name).filter(|found| found.is_a(Known::Property))
}

pub(super) fn custom_descriptor(_: &Context, class: Class, name: Str) -> Option<Obj> {
    require(class.has_plain_getattr())?;
    class.lookup(name).filter(|&found| is_mutable_kind(found))
}

pub(super) fn context_method(cx: &Context, class: Class, which: i64) -> Option<Obj> {
    class.lookup(SpecialMethod::new(cx.gil(), which).name()).filter(|found| found.is_method())
}

/// The `__match_args__` of a class, unless its metaclass could have a say.
fn match_args(class: Class) -> Option<Option<Obj>> {
    let meta = class.class();
    require(meta.shares_slot(ClassSlot::GetAttr, Known::Type) && meta.lookup_name(Name::MatchArgs).is_none())?;
    Some(class.lookup_name(Name::MatchArgs))
}

pub(super) fn matches_self(_: &Context, class: Class) -> Option<bool> {
    Some(match_args(class)?.is_none() && class.has_flag(Key::_Py_TPFLAGS_MATCH_SELF))
}

pub(super) fn matched_name(_: &Context, class: Class, positional: i64, keywords: Tuple, index: i64) -> Option<Obj> {
    let positional = match positional as usize {
        0 => &[],
        count => match_args(class)??.exactly::<Tuple>()?.items().get(..count)?,
    };
    let names: Vec<Str> =
        positional.iter().chain(keywords.items()).map(|name| name.exactly()).collect::<Option<_>>()?;
    let name = *names.get(index as usize)?;
    (names.iter().filter(|other| other.has_same_text(name)).count() == 1).then_some(*name)
}

pub(super) fn storage_sort(_: &Context, class: Class, name: Str) -> StorageSort {
    match class.lookup(name) {
        Some(entry) if entry.is_a(Known::MemberDescriptor) => StorageSort::Slot,
        Some(entry) if entry.has_set() => StorageSort::TupleField,
        _ => StorageSort::Inline,
    }
}
