//! Probes of how an attribute is found. The classes that they are given are already watched.

use super::{Args, Context, require};
use crate::cpython::class::interned;
use crate::cpython::dict::Keys;
use crate::cpython::helpers::special_method_entry;
use crate::cpython::object::Obj;
use crate::cpython::plain::text_equal;
use crate::cpython::sys::{Ptr, imports};
use crate::cpython::watchers;
use crate::layout::Key;
use crate::uops::enums::{Access, AttributeSort, Shadowing, StorageSort};
use crate::uops::{Known, numbers};

imports! {
    fn PyType_Modified(class: Obj);
}

/// Whether the value could yet become a descriptor. The interpreter's special forms do not expect that of a module.
fn is_mutable_kind(value: Obj) -> bool {
    !value.class().has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE)
}

/// Whether a metaclass leaves it to its classes to answer for a name, for as long as it does not change.
pub(super) fn is_left_to_class(meta: Obj, name: Obj) -> bool {
    meta.shares_slot(Key::PyTypeObject_tp_getattro, Known::Type)
        && meta.lookup(name).is_none_or(|rival| !rival.has_set() && !is_mutable_kind(rival))
}

/// Whether a class that holds this gives the very same when asked for it.
pub(super) fn gives_itself(found: Obj) -> bool {
    [Known::Function, Known::MethodDescriptor, Known::WrapperDescriptor].iter().any(|&it| found.is_a(it))
}

fn follows_usual_rules(class: Obj, access: Access) -> bool {
    match access {
        Access::Load => class.starts_with_plain_getattr(),
        Access::Store => class.has_plain_setattr(),
        Access::DirectStore => class.built_in_base().is(Known::Object),
    }
}

/// Declines if the class would keep an instance from answering for the name itself.
fn left_to_instance(args: Args) -> Option<()> {
    let (class, name, access) = (args.object(0), args.object(1), Access::from_number(args.int(2))?);
    let plain = follows_usual_rules(class, access) || class.is(Known::Module);
    require(plain && !class.lookup(name).is_some_and(Obj::has_set))
}

pub(super) fn values_offset(_: &Context, args: Args) -> Option<i64> {
    args.object(0).values_offset()
}

pub(super) fn inline_offset(_: &Context, args: Args) -> Option<i64> {
    left_to_instance(args)?;
    args.object(0).inline_offset(args.object(1))
}

pub(super) fn slot_offset(_: &Context, args: Args) -> Option<i64> {
    let (class, access) = (args.object(0), Access::from_number(args.int(2))?);
    require(follows_usual_rules(class, access))?;
    class.member_offset(class.lookup(args.object(1))?, access != Access::Load)
}

pub(super) fn dict_attribute(cx: &Context, args: Args) -> Option<i64> {
    left_to_instance(args)?;
    cx.watch(args.object(0))?;
    dict_offset(cx, args)
}

pub(super) fn dict_offset(_: &Context, args: Args) -> Option<i64> {
    args.object(0).dict_offset().filter(|&offset| offset != 0)
}

pub(super) fn has_mutable_default(_: &Context, args: Args) -> bool {
    args.object(0).lookup(args.object(1)).is_some_and(is_mutable_kind)
}

pub(super) fn class_entry(_: &Context, args: Args) -> Option<Obj> {
    args.object(0).lookup(args.object(1))
}

pub(super) fn shadowing(_: &Context, args: Args) -> Option<i64> {
    let (owner, class) = (args.object(0), args.object(0).class());
    let dict_offset = class.dict_offset()?;
    Some(match class.values_offset() {
        Some(values) if owner.offset(values).get::<u8>(Key::PyDictValues_valid) != 0 => {
            class.inline_offset(args.object(1)).unwrap_or(Shadowing::UnsharedKey as i64)
        }
        None if dict_offset == 0 => Shadowing::NoDict as i64,
        None if owner.offset(dict_offset).read::<Obj>().is_null() => Shadowing::LazyDict as i64,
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
fn settle(cx: &Context, args: Args, found: Obj) -> Option<Obj> {
    let (class, name) = (args.object(0), args.object(1));
    if AttributeSort::from_number(args.int(2))? == AttributeSort::Variable {
        return watchers::loose_member(cx.dependent, class, name)
            .inspect(|&it| watchers::watch_namespace(cx.dependent, it));
    }
    watchers::watch_member(cx.dependent, class, name).map(|()| found)
}

pub(super) fn inherited(cx: &Context, args: Args) -> Option<Obj> {
    let (class, sort) = (args.object(0), AttributeSort::from_number(args.int(2))?);
    // A property can raise AttributeError, which would call for the class's `__getattr__`.
    require(if sort == AttributeSort::Property {
        class.has_plain_getattr()
    } else {
        class.starts_with_plain_getattr()
    })?;
    settle(cx, args, class.lookup(args.object(1)).filter(|&found| is_of_sort(found, sort))?)
}

pub(super) fn class_attribute(cx: &Context, args: Args) -> Option<Obj> {
    let (class, name, sort) = (args.object(0), args.object(1), AttributeSort::from_number(args.int(2))?);
    require(is_left_to_class(class.class(), name))?;
    settle(
        cx,
        args,
        class
            .lookup(name)
            .filter(|&found| is_of_sort(found, sort) || sort == AttributeSort::Value && gives_itself(found))?,
    )
}

pub(super) fn assigned_member(cx: &Context, args: Args) -> Option<Obj> {
    let (class, name) = (args.object(0), args.object(1));
    require(!class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE))?;
    require(class.class().shares_slot(Key::PyTypeObject_tp_setattro, Known::Type))?;
    require(class.class().lookup(name).is_none() && args.object(2).is_plain_value())?;
    require(!watchers::others_watch_classes())?;
    let members = watchers::loose_member(cx.dependent, class, name).filter(|&found| found == class.members())?;
    watchers::watch_namespace(cx.dependent, members);
    // The assignment would do this anyway.
    PyType_Modified(class);
    Some(members)
}

pub(super) fn super_method(_: &Context, args: Args) -> Option<Obj> {
    let (start, class, name) = (args.object(0), args.object(1), args.object(2));
    // A receiver that is a class is searched in its own order, not in its metaclass's.
    require(!class.has_flag(Key::Py_TPFLAGS_TYPE_SUBCLASS) && name != interned!("__class__"))?;
    for &base in class.ancestors().iter().skip_while(|&&base| base != start).skip(1) {
        let keys = Keys::of(base.members());
        require(keys.is(Key::DICT_KEYS_UNICODE))?;
        if let Some(place) = keys.value_of_name(name) {
            return Some(place.read::<Obj>()).filter(|&found| found.is_method());
        }
    }
    None
}

pub(super) fn special_method(_: &Context, args: Args) -> Option<Obj> {
    let class = args.object(0);
    require(!class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE))?;
    class.lookup(args.name(1)?).filter(|found| found.is_a(Known::Function))
}

pub(super) fn inline_capacity(cx: &Context, args: Args) -> i64 {
    let class = args.object(0);
    // The size of a class is the number of slots that it adds.
    if class.lineage().filter(|it| it.has_flag(Key::Py_TPFLAGS_HEAPTYPE) && it.size() > 0).count() > 1 {
        return numbers::LAYERED;
    }
    if class.values_offset().is_none() {
        return -1;
    }
    let keys: Ptr = class.get(Key::PyHeapTypeObject_ht_cached_keys);
    let spare: i64 = keys.get(Key::PyDictKeysObject_dk_usable);
    if spare > 1 {
        watchers::watch_shrinking(cx.dependent, class);
        return numbers::SHRINKING;
    }
    watchers::has_stopped_shrinking(class);
    keys.get::<i64>(Key::PyDictKeysObject_dk_nentries) + spare
}

pub(super) fn names_own_class(_: &Context, args: Args) -> Option<()> {
    require(args.object(1) == interned!("__class__") && args.object(0).tells_own_class())
}

pub(super) fn stored_property(_: &Context, args: Args) -> Option<Obj> {
    require(args.object(0).has_plain_setattr())?;
    args.object(0).lookup(args.object(1)).filter(|found| found.is_a(Known::Property))
}

pub(super) fn custom_descriptor(_: &Context, args: Args) -> Option<Obj> {
    require(args.object(0).has_plain_getattr())?;
    args.object(0).lookup(args.object(1)).filter(|&found| is_mutable_kind(found))
}

pub(super) fn context_method(_: &Context, args: Args) -> Option<Obj> {
    let name = special_method_entry(args.int(1)).get(Key::_Py_SpecialMethod_name);
    args.object(0).lookup(name).filter(|found| found.is_method())
}

/// The `__match_args__` of a class, unless its metaclass could have a say.
fn match_args(class: Obj) -> Option<Option<Obj>> {
    let (meta, name) = (class.class(), interned!("__match_args__"));
    require(meta.shares_slot(Key::PyTypeObject_tp_getattro, Known::Type) && meta.lookup(name).is_none())?;
    Some(class.lookup(name))
}

pub(super) fn matches_self(_: &Context, args: Args) -> Option<bool> {
    Some(match_args(args.object(0))?.is_none() && args.object(0).has_flag(Key::_Py_TPFLAGS_MATCH_SELF))
}

pub(super) fn matched_name(_: &Context, args: Args) -> Option<Obj> {
    let positional = match args.int(1) as usize {
        0 => &[],
        count => match_args(args.object(0))?.filter(|it| it.is_a(Known::Tuple))?.tuple_items().get(..count)?,
    };
    let names = [positional, args.object(2).tuple_items()].concat();
    require(names.iter().all(|name| name.is_a(Known::Unicode)))?;
    let name = *names.get(args.int(3) as usize)?;
    (names.iter().filter(|&&other| text_equal(other, name)).count() == 1).then_some(name)
}

pub(super) fn storage_sort(_: &Context, args: Args) -> i64 {
    match args.object(0).lookup(args.object(1)) {
        Some(entry) if entry.is_a(Known::MemberDescriptor) => StorageSort::Slot as i64,
        Some(entry) if entry.has_set() => StorageSort::TupleField as i64,
        _ => StorageSort::Inline as i64,
    }
}
