//! Attributes of objects whose class the trace does not know.

use std::cell::Cell;

use super::decisions::answer;
use crate::cpython::comparison::Undecided;
use crate::cpython::{Class, Gil, Obj, ObjCell, Owned, Str, c, imports};
use crate::layout::Key;
use crate::runtime::Runtime;
use crate::uops::Known;
use crate::uops::enums::Decision;

pub fn load_method(_: Gil, owner: Obj, name: Str) -> (Option<Owned>, i32) {
    let mut method = None;
    let is_unbound = imports::_PyObject_GetMethod(owner, name, &mut method);
    (method, is_unbound)
}

pub fn load_super_attribute(
    _: Gil,
    callable: Obj,
    start: Obj,
    receiver: Obj,
    name: Obj,
    count: usize,
) -> Option<Owned> {
    imports::PyObject_GetAttr(*callable.call(&[start, receiver][..count], None)?, name)
}

/// What one version of a class says about one name.
#[derive(Clone, Copy)]
struct Lookup {
    version: u32,
    /// In the cache it is a strong reference, so that the address cannot come to mean another name.
    name: Option<Str>,
    /// What the class holds under the name. The version vouches for it.
    entry: Option<Obj>,
    /// Where an instance keeps its own value, or 0.
    offset: i32,
    /// How many keys the instances shared when the name was found not to be one.
    shared_keys: u8,
    is_slot: bool,
    can_load: bool,
    can_store: bool,
}

pub struct AttributeCache([Cell<Lookup>; 2048]);

impl AttributeCache {
    pub const fn empty() -> AttributeCache {
        const NONE: Lookup = Lookup {
            version: 0,
            name: None,
            entry: None,
            offset: 0,
            shared_keys: 0,
            is_slot: false,
            can_load: false,
            can_store: false,
        };
        AttributeCache([const { Cell::new(NONE) }; _])
    }
}

#[inline(always)]
fn cached(class: Class, name: Str) -> &'static Cell<Lookup> {
    let lookups = &Runtime::get(class.gil()).attributes.0;
    &lookups[((class.version() as usize * 31) ^ (name.address() >> 4)) % lookups.len()]
}

#[inline(always)]
fn look_up(class: Class, name: Str) -> Lookup {
    let lookup = cached(class, name).get();
    let may_be_shared_by_now =
        || class.shared_keys().is_some_and(|keys| keys.entry_count() as u8 != lookup.shared_keys);
    let is_current = lookup.version == class.version()
        && lookup.name == Some(name)
        && (lookup.offset != 0 || !may_be_shared_by_now());
    if is_current { lookup } else { look_up_anew(class, name) }
}

#[cold]
fn look_up_anew(class: Class, name: Str) -> Lookup {
    // Looking a name up gives the class a version, if it can still have one.
    let entry = class.lookup(name);
    let slot = entry.and_then(|entry| class.member_offset(entry, false));
    let lookup = Lookup {
        version: class.version(),
        name: Some(name),
        entry,
        offset: slot.or_else(|| class.inline_offset(name)).unwrap_or(0) as i32,
        shared_keys: class.shared_keys().map_or(0, |keys| keys.entry_count() as u8),
        is_slot: slot.is_some(),
        can_load: class.starts_with_plain_getattr(),
        can_store: class.has_plain_setattr() && slot == entry.and_then(|entry| class.member_offset(entry, true)),
    };
    if lookup.version != 0 {
        name.new_ref().leak();
        // SAFETY: the cache had a reference to it.
        drop(cached(class, name).replace(lookup).name.map(|evicted| unsafe { evicted.assume_owned() }));
    }
    lookup
}

enum Found {
    Own(Obj),
    Inherited(Obj),
    Nothing,
}

#[inline(always)]
fn find(owner: Obj, name: Str) -> Result<Found, Undecided> {
    let lookup = look_up(owner.class(), name);
    // SAFETY: it is used only where the owner's class has given the offset.
    let at_offset = || unsafe { owner.cell_at(lookup.offset.into()) }.get();
    if !lookup.can_load {
        return Err(Undecided);
    }
    if lookup.is_slot {
        return at_offset().map(Found::Own).ok_or(Undecided);
    }
    if lookup.entry.is_some_and(Obj::has_set) {
        return Err(Undecided);
    }
    let own = if owner.has_valid_inline_values() {
        if lookup.offset == 0 { None } else { at_offset() }
    } else {
        match owner.own_dict().ok_or(Undecided)? {
            Some(dict) => dict.find(*name)?.and_then(ObjCell::get),
            None => None,
        }
    };
    Ok(own.map(Found::Own).or(lookup.entry.map(Found::Inherited)).unwrap_or(Found::Nothing))
}

pub fn peek_attribute(_: Gil, owner: Obj, name: Str) -> Option<Owned> {
    match find(owner, name) {
        Ok(Found::Own(value)) => Some(value.new_ref()),
        Ok(Found::Inherited(value)) if !value.has_get() => Some(value.new_ref()),
        _ => None,
    }
}

pub fn peek_method(_: Gil, owner: Obj, name: Str) -> Option<Owned> {
    match find(owner, name) {
        Ok(Found::Inherited(method)) if method.is_method() => Some(method.new_ref()),
        _ => None,
    }
}

pub fn has_attribute(_: Gil, owner: Obj, name: Str) -> Decision {
    answer(find(owner, name).and_then(|found| match found {
        Found::Inherited(value) if value.has_get() && !value.is_a(Known::Function) => Err(Undecided),
        Found::Nothing if !owner.class().has_plain_getattr() => Err(Undecided),
        Found::Nothing => Ok(false),
        _ => Ok(true),
    }))
}

pub fn attribute_place(_: Gil, owner: Obj, name: Str) -> i32 {
    let lookup = look_up(owner.class(), name);
    let is_inline =
        || !lookup.entry.is_some_and(Obj::has_set) && owner.has_valid_inline_values() && owner.own_dict() == Some(None);
    if lookup.can_store && (lookup.is_slot || is_inline()) { lookup.offset } else { 0 }
}

pub fn note_attribute(_: Gil, owner: Obj, offset: i64) {
    // Slots lie before the inline values, and have no order.
    let index = (offset - owner.class().instance_size() - c(Key::PyDictValues_values)) >> 3;
    if let (Some(values), Ok(index)) = (owner.inline_values(), usize::try_from(index)) {
        values.note_inserted(index);
    }
}

pub fn type_version(_: Gil, class: Class) -> u32 {
    class.version()
}
