//! Attributes of objects whose class the trace does not know.

use super::decisions::answer;
use crate::cpython::comparison::Undecided;
use crate::cpython::{Class, Gil, Obj, Owned, Str, c, imports};
use crate::layout::Key;
use crate::runtime::attribute_cache::{Found, Rules, look_up};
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

#[inline(always)]
fn find(owner: Obj, name: Str) -> Result<Found, Undecided> {
    let lookup = look_up(owner.class(), name);
    if matches!(lookup.rules, Rules::Usual | Rules::WithGetattr) { lookup.find(owner, name) } else { Err(Undecided) }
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
    look_up(owner.class(), name).place_to_store(owner).unwrap_or(0)
}

#[inline(always)]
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
