//! Attributes of objects whose class the trace does not know.

use std::cell::Cell;

use super::answer;
use crate::cpython::dict::find_value;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::plain::Undecided;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::enums::Decision;
use crate::uops::{Known, Pair};

imports! {
    fn _PyObject_GetMethod(owner: Obj, name: Obj, method: &mut Obj) -> i32;
    fn PyObject_GetAttr(owner: Obj, name: Obj) -> Obj;
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Owned;
}

pub(super) extern "C" fn load_method(owner: Obj, name: Obj) -> Pair<Obj, i64> {
    let mut method = Obj::NULL;
    let is_unbound = _PyObject_GetMethod(owner, name, &mut method);
    Pair(method, is_unbound.into())
}

pub(super) extern "C" fn load_super_attribute(
    callable: Obj,
    start: Obj,
    receiver: Obj,
    name: Obj,
    count: usize,
) -> Obj {
    let proxy = PyObject_Vectorcall(callable, [start, receiver].as_ptr(), count, Obj::NULL);
    proxy.0.present().map_or(Obj::NULL, |proxy| PyObject_GetAttr(proxy, name))
}

/// What one version of a class says about one name.
#[derive(Clone, Copy)]
struct Plan {
    version: u32,
    /// A strong reference, so that the address cannot come to mean another name.
    name: Obj,
    /// What the class holds under the name, or null. The version vouches for it.
    entry: Obj,
    /// Where an instance keeps its own value, or 0.
    place: i32,
    /// How many keys the instances shared when the name was found not to be one.
    shared_keys: u8,
    is_slot: bool,
    can_load: bool,
    can_store: bool,
}

const PLANS: usize = 2048;

struct Cache([Cell<Plan>; PLANS]);

// SAFETY: only the holder of the GIL uses the cache.
unsafe impl Sync for Cache {}

const NO_PLAN: Plan = Plan {
    version: 0,
    name: Obj::NULL,
    entry: Obj::NULL,
    place: 0,
    shared_keys: 0,
    is_slot: false,
    can_load: false,
    can_store: false,
};

static CACHE: Cache = Cache([const { Cell::new(NO_PLAN) }; PLANS]);

fn shared_key_count(class: Obj) -> u8 {
    class.get::<Ptr>(Key::PyHeapTypeObject_ht_cached_keys).get::<i64>(Key::PyDictKeysObject_dk_nentries) as u8
}

#[inline(always)]
fn cached(class: Obj, name: Obj) -> (u32, &'static Cell<Plan>) {
    let version: u32 = class.get(Key::PyTypeObject_tp_version_tag);
    (version, &CACHE.0[((version as usize * 31) ^ (name.0.0 >> 4)) % PLANS])
}

#[inline(always)]
fn plan(class: Obj, name: Obj) -> Plan {
    let (version, place) = cached(class, name);
    let plan = place.get();
    let may_be_shared_by_now =
        || class.has_flag(Key::Py_TPFLAGS_INLINE_VALUES) && shared_key_count(class) != plan.shared_keys;
    let is_current = plan.version == version && plan.name == name && (plan.place != 0 || !may_be_shared_by_now());
    if is_current { plan } else { make_plan(class, name) }
}

#[cold]
fn make_plan(class: Obj, name: Obj) -> Plan {
    // Looking a name up gives the class a version, if it can still have one.
    let entry = class.lookup(name);
    let slot = entry.and_then(|entry| class.member_offset(entry, false));
    let (version, place) = cached(class, name);
    let plan = Plan {
        version,
        name,
        entry: entry.unwrap_or_default(),
        place: slot.or_else(|| class.inline_offset(name)).unwrap_or(0) as i32,
        shared_keys: class.values_offset().map_or(0, |_| shared_key_count(class)),
        is_slot: slot.is_some(),
        can_load: class.starts_with_plain_getattr(),
        can_store: class.has_plain_setattr() && slot == entry.and_then(|entry| class.member_offset(entry, true)),
    };
    if version != 0 {
        name.incref();
        place.replace(plan).name.decref();
    }
    plan
}

fn has_inline_values(owner: Obj) -> bool {
    owner.class().values_offset().is_some_and(|values| owner.offset(values).get::<u8>(Key::PyDictValues_valid) != 0)
}

enum Found {
    Own(Obj),
    Inherited(Obj),
    Nothing,
}

#[inline(always)]
fn find(owner: Obj, name: Obj) -> Result<Found, Undecided> {
    let plan = plan(owner.class(), name);
    let at_place = || owner.offset(plan.place.into()).read::<Obj>().present();
    if !plan.can_load {
        return Err(Undecided);
    }
    if plan.is_slot {
        return at_place().map(Found::Own).ok_or(Undecided);
    }
    let entry = plan.entry.present();
    if entry.is_some_and(Obj::has_set) {
        return Err(Undecided);
    }
    let own = if has_inline_values(owner) {
        if plan.place == 0 { None } else { at_place() }
    } else {
        match owner.class().dict_offset().ok_or(Undecided)? {
            0 => None,
            offset => match owner.offset(offset).read::<Obj>().present() {
                Some(dict) => find_value(dict, name)?.map(Ptr::read),
                None => None,
            },
        }
    };
    Ok(own.map(Found::Own).or(entry.map(Found::Inherited)).unwrap_or(Found::Nothing))
}

pub(super) extern "C" fn peek_attribute(owner: Obj, name: Obj) -> Obj {
    match find(owner, name) {
        Ok(Found::Own(value)) => value.incref(),
        Ok(Found::Inherited(value)) if !value.has_get() => value.incref(),
        _ => Obj::NULL,
    }
}

pub(super) extern "C" fn peek_method(owner: Obj, name: Obj) -> Obj {
    match find(owner, name) {
        Ok(Found::Inherited(method)) if method.is_method() => method.incref(),
        _ => Obj::NULL,
    }
}

pub(super) extern "C" fn has_attribute(owner: Obj, name: Obj) -> Decision {
    answer(find(owner, name).and_then(|found| match found {
        Found::Inherited(value) if value.has_get() && !value.is_a(Known::Function) => Err(Undecided),
        Found::Nothing if !owner.class().has_plain_getattr() => Err(Undecided),
        Found::Nothing => Ok(false),
        _ => Ok(true),
    }))
}

pub(super) extern "C" fn attribute_place(owner: Obj, name: Obj) -> i64 {
    let plan = plan(owner.class(), name);
    let is_inline = || {
        !plan.entry.present().is_some_and(Obj::has_set)
            && has_inline_values(owner)
            && owner.get::<Obj>(Key::MANAGED_DICT_OFFSET).is_null()
    };
    if plan.can_store && (plan.is_slot || is_inline()) { plan.place.into() } else { 0 }
}

pub(super) extern "C" fn note_attribute(owner: Obj, place: i64) {
    // Slots lie before the inline values, and have no order.
    let Some(offset) = owner.class().values_offset().filter(|&offset| offset < place) else { return };
    let values = owner.offset(offset);
    let (size, capacity): (u8, u8) = (values.get(Key::PyDictValues_size), values.get(Key::PyDictValues_capacity));
    let order = values.at(Key::PyDictValues_values).offset(8 * i64::from(capacity));
    order.offset(size.into()).write(((place - offset - c(Key::PyDictValues_values)) / 8) as u8);
    values.set(Key::PyDictValues_size, size + 1);
}

pub(super) extern "C" fn type_version(class: Obj) -> i64 {
    class.get::<u32>(Key::PyTypeObject_tp_version_tag).into()
}
