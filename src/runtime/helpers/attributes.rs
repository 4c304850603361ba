//! Attributes of objects whose class the trace does not know.

use super::attribute_cache::{Lookup, Rules, Sort, Storage, look_up, look_up_after, recall, usual_spelling};
use super::decisions::answer;
use crate::cpython::comparison::Undecided;
use crate::cpython::{Class, Dict, Gil, MethodWrapper, Obj, ObjCell, Owned, Property, Str, WeakReference, c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::{Access, Decision};
use crate::uops::numbers::IN_DICT;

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

/// Where a search for an attribute ends.
#[derive(Clone, Copy)]
enum Found {
    Own(Obj),
    /// The owner's class holds this, and the owner does not hide it.
    Inherited(Obj),
    /// The owner is a class, and it or a base holds this.
    OfClass(Obj),
    /// A descriptor that is [`Sort::Quiet`].
    Computed(Obj),
    EmptySlot,
    Nothing,
}

#[inline(always)]
fn cell_of<'a>(owner: Obj, lookup: &Lookup) -> &'a ObjCell {
    debug_assert_ne!(lookup.offset, 0);
    // SAFETY: the owner's class has given the offset.
    unsafe { owner.cell_at(lookup.offset.into()) }
}

/// The instance's own value, or that it has none, unless that would be in a dict.
#[inline(always)]
fn value_in_place(owner: Obj, lookup: &Lookup) -> Option<Option<Obj>> {
    match lookup.storage {
        Storage::Inline if owner.has_valid_inline_values() => {
            Some(if lookup.offset == 0 { None } else { cell_of(owner, lookup).get() })
        }
        Storage::Slot => Some(cell_of(owner, lookup).get()),
        Storage::Nowhere => Some(None),
        Storage::Inline | Storage::Dict => None,
    }
}

#[inline(always)]
fn own_value(owner: Obj, name: Str, lookup: &Lookup) -> Result<Option<Obj>, Undecided> {
    if let Some(value) = value_in_place(owner, lookup) {
        return Ok(value);
    }
    let Some(dict) = owner.own_dict().ok_or(Undecided)? else { return Ok(None) };
    Ok(dict.find(*name)?.and_then(ObjCell::get))
}

/// The common cases of [`find`], which call nothing and so need to save no registers.
#[inline(always)]
fn recall_value(owner: Obj, name: Str) -> Option<(Lookup, Option<Obj>)> {
    let lookup = recall(owner.class(), name)?;
    let is_simple = matches!(lookup.rules, Rules::Usual | Rules::UsualThenHook)
        && matches!(lookup.sort, Sort::Nothing | Sort::Value | Sort::Method | Sort::Slot);
    is_simple.then_some(())?;
    Some((lookup, value_in_place(owner, &lookup)?))
}

/// What a descriptor gives that comes before the owner. There is no answer if the class has none under the name.
#[inline(always)]
fn find_ahead(owner: Obj, lookup: &Lookup) -> Option<Result<Found, Undecided>> {
    let entry = lookup.entry?;
    Some(match lookup.sort {
        Sort::Slot => Ok(cell_of(owner, lookup).get().map_or(Found::EmptySlot, Found::Own)),
        Sort::OwnClass => Ok(Found::Own(*owner.class())),
        Sort::Quiet => Ok(Found::Computed(entry)),
        _ if entry.has_set() && entry.has_get() => Err(Undecided),
        _ => return None,
    })
}

#[inline(always)]
fn find_by_usual_rules(owner: Obj, name: Str, lookup: &Lookup) -> Result<Found, Undecided> {
    if let Some(found) = find_ahead(owner, lookup) {
        return found;
    }
    let own = own_value(owner, name, lookup)?;
    Ok(own.map(Found::Own).or(lookup.entry.map(Found::Inherited)).unwrap_or(Found::Nothing))
}

/// `of_metaclass` is what that says about the name.
fn find_in_class(owner: Obj, name: Str, of_metaclass: &Lookup) -> Result<Found, Undecided> {
    let class = owner.downcast::<Class>().filter(|class| class.has_flag(Key::Py_TPFLAGS_READY)).ok_or(Undecided)?;
    let own = || look_up(class, name).entry;
    if let Some(entry) = of_metaclass.entry.filter(|_| of_metaclass.sort == Sort::TypeDoc) {
        let is_quiet = !class.is_mutable() || !own().is_some_and(Obj::has_get);
        return if is_quiet && class.members().keys().is_of_strings() {
            Ok(Found::Computed(entry))
        } else {
            Err(Undecided)
        };
    }
    find_ahead(owner, of_metaclass).unwrap_or_else(|| {
        Ok(own().map(Found::OfClass).or(of_metaclass.entry.map(Found::Inherited)).unwrap_or(Found::Nothing))
    })
}

/// It is undecided where a hook would be called.
#[inline(always)]
fn find(owner: Obj, name: Str) -> Result<Found, Undecided> {
    let name = usual_spelling(name);
    let lookup = look_up(owner.class(), name);
    match lookup.rules {
        Rules::OfClasses => find_in_class(owner, name, &lookup),
        Rules::Custom => Err(Undecided),
        rules => match find_by_usual_rules(owner, name, &lookup)? {
            Found::Nothing | Found::EmptySlot if rules != Rules::Usual => Err(Undecided),
            // A module resolves a lazy import that it holds.
            Found::Own(value) if rules == Rules::OfModules && value.is_a(Known::LazyImport) => Err(Undecided),
            found => Ok(found),
        },
    }
}

/// What `object.__getattribute__` finds.
fn find_past_hooks(owner: Obj, name: Str) -> Result<Found, Undecided> {
    if owner.downcast::<Class>().is_some() {
        return Err(Undecided);
    }
    let name = usual_spelling(name);
    find_by_usual_rules(owner, name, &look_up(owner.class(), name))
}

/// Calls a `__get__` that runs no foreign code. If that fails, the general form will run into the same error.
fn get_quietly(descriptor: Obj, instance: Option<Obj>, class: Class) -> Option<Owned> {
    descriptor.bound_to(instance, class).or_else(|| (imports::PyErr_Clear(class.gil()), None).1)
}

/// What a class's entry gives for an instance, or for the class itself.
fn bind(entry: Obj, instance: Option<Obj>, class: Class) -> Option<Owned> {
    if !entry.has_get() || instance.is_none() && entry.is_a(Known::Property) {
        return Some(entry.new_ref());
    }
    entry.only_binds().then(|| get_quietly(entry, instance, class))?
}

#[inline(always)]
fn value_of(owner: Obj, found: Found) -> Option<Owned> {
    match found {
        Found::Own(value) => Some(value.new_ref()),
        Found::Inherited(entry) => bind(entry, Some(owner), owner.class()),
        Found::OfClass(entry) => bind(entry, None, owner.downcast()?),
        Found::Computed(descriptor) => get_quietly(descriptor, Some(owner), owner.class()),
        Found::EmptySlot | Found::Nothing => None,
    }
}

#[inline(always)]
pub fn peek_attribute(_: Gil, owner: Obj, name: Str) -> Option<Owned> {
    #[inline(never)]
    extern "C" fn search(owner: Obj, name: Str) -> Option<Owned> {
        value_of(owner, find(owner, name).ok()?)
    }
    match recall_value(owner, name) {
        Some((_, Some(value))) => Some(value.new_ref()),
        Some((lookup, None)) if matches!(lookup.sort, Sort::Value | Sort::Nothing) => lookup.entry.map(Obj::new_ref),
        _ => search(owner, name),
    }
}

pub fn optional_attribute(gil: Gil, owner: Obj, name: Str) -> Option<Owned> {
    match find(owner, name).ok()? {
        Found::EmptySlot | Found::Nothing => Some(gil.known(Known::Exhausted).new_ref()),
        found => value_of(owner, found),
    }
}

pub fn peek_past_hooks(_: Gil, owner: Obj, name: Str) -> Option<Owned> {
    value_of(owner, find_past_hooks(owner, name).ok()?)
}

#[inline(always)]
pub fn peek_method(_: Gil, owner: Obj, name: Str) -> Option<Owned> {
    #[inline(never)]
    extern "C" fn search(owner: Obj, name: Str) -> Option<Owned> {
        match find(owner, name) {
            Ok(Found::Inherited(method)) if method.is_method() => Some(method.new_ref()),
            _ => None,
        }
    }
    match recall_value(owner, name) {
        Some((lookup, own)) => lookup.entry.filter(|_| own.is_none() && lookup.sort == Sort::Method).map(Obj::new_ref),
        None => search(owner, name),
    }
}

fn python_function(found: Option<Obj>) -> Option<Owned> {
    found.filter(|found| found.is_a(Known::Function)).map(Obj::new_ref)
}

pub fn peek_class_method(_: Gil, owner: Obj, name: Str) -> Option<Owned> {
    let entry = match find(owner, name).ok()? {
        Found::Inherited(entry) if owner.downcast::<Class>().is_none() => entry,
        Found::OfClass(entry) => entry,
        _ => return None,
    };
    python_function(entry.downcast::<MethodWrapper>().filter(|it| it.is_a(Known::Classmethod))?.function())
}

pub fn peek_getter(_: Gil, owner: Obj, name: Str) -> Option<Owned> {
    let lookup = look_up(owner.class(), usual_spelling(name));
    let has_no_hooks = matches!(lookup.rules, Rules::Usual | Rules::OfClasses);
    python_function(lookup.entry.filter(|_| has_no_hooks)?.exactly::<Property>()?.getter())
}

#[inline(always)]
pub fn has_attribute(_: Gil, owner: Obj, name: Str) -> Decision {
    #[inline(never)]
    extern "C" fn search(owner: Obj, name: Str) -> Decision {
        answer(find(owner, name).and_then(|found| match found {
            Found::EmptySlot | Found::Nothing => Ok(false),
            Found::Inherited(entry) if entry.is_a(Known::Function) => Ok(true),
            _ => value_of(owner, found).map(|_| true).ok_or(Undecided),
        }))
    }
    match recall_value(owner, name) {
        Some((_, Some(_))) => Decision::Yes,
        Some((lookup, None)) if lookup.sort == Sort::Nothing && lookup.rules == Rules::Usual => Decision::No,
        _ => search(owner, name),
    }
}

pub fn lacks_attribute(_: Gil, owner: Obj, name: Str) -> bool {
    matches!(find_past_hooks(owner, name), Ok(Found::Nothing))
}

pub fn names_own_dict(_: Gil, owner: Obj, name: Str) -> bool {
    let lookup = look_up(owner.class(), name);
    lookup.sort == Sort::OwnDict && matches!(lookup.rules, Rules::Usual | Rules::UsualThenHook)
}

pub fn materialized_dict(_: Gil, owner: Obj) -> Option<Owned> {
    imports::PyObject_GenericGetDict(owner, 0)
}

/// The class that `super(start, receiver)` searches, and the instance to which it binds what it finds.
#[inline(always)]
fn super_subject(start: Obj, receiver: Obj) -> Option<(Class, Option<Obj>)> {
    Some(match receiver.downcast::<Class>() {
        Some(class) if class.is_subclass_of(start.downcast()?) => (class, None),
        _ => (receiver.class(), Some(receiver)),
    })
}

pub fn peek_super_method(_: Gil, start: Obj, receiver: Obj, name: Str) -> Option<Owned> {
    let (class, instance) = super_subject(start, receiver)?;
    look_up_after(class, start, name).filter(|entry| instance.is_some() && entry.is_method()).map(Obj::new_ref)
}

pub fn peek_super_attribute(_: Gil, start: Obj, receiver: Obj, name: Str) -> Option<Owned> {
    let (class, instance) = super_subject(start, receiver)?;
    bind(look_up_after(class, start, name)?, instance, class)
}

pub fn attribute_place(_: Gil, owner: Obj, name: Str, access: Access) -> i64 {
    let lookup = look_up(owner.class(), usual_spelling(name));
    if !lookup.can_store[usize::from(access == Access::DirectStore)] {
        return 0;
    }
    match (lookup.storage, owner.own_dict()) {
        (Storage::Slot, _) => lookup.offset.into(),
        (Storage::Nowhere, _) | (_, None) => 0,
        _ if lookup.entry.is_some_and(Obj::has_set) => 0,
        (_, Some(None)) if lookup.offset != 0 && owner.has_valid_inline_values() => lookup.offset.into(),
        (_, Some(Some(dict))) if dict.watchers() != 0 || dict.keys().is_general() => 0,
        // The dict's values may lie inside another instance.
        _ if own_value(owner, name, &lookup).is_err() => 0,
        _ => IN_DICT,
    }
}

pub fn note_attribute(_: Gil, owner: Obj, offset: i64) {
    // Slots lie before the inline values, and have no order.
    let index = (offset - owner.class().instance_size() - c(Key::PyDictValues_values)) >> 3;
    if let (Some(values), Ok(index)) = (owner.inline_values(), usize::try_from(index)) {
        values.note_inserted(index);
    }
}

/// # Safety
///
/// [`attribute_place`] has just given the place.
pub unsafe fn swap_attribute(gil: Gil, owner: Obj, name: Str, access: Access, place: i64, value: Obj) -> Option<Owned> {
    let old = if place == IN_DICT {
        let old =
            own_value(owner, name, &look_up(owner.class(), usual_spelling(name))).ok().flatten().map(Obj::new_ref);
        // These differ in that only the first interns the name.
        let store = if access == Access::Store { imports::PyObject_SetAttr } else { imports::PyObject_GenericSetAttr };
        (store(owner, *name, Some(value)) == 0).then_some(old)?
    } else {
        // SAFETY: by the contract.
        let old = unsafe { owner.cell_at(place) }.replace(Some(value.new_ref()));
        old.or_else(|| (note_attribute(gil, owner, place), None).1)
    };
    Some(old.unwrap_or_else(|| gil.none().new_ref()))
}

pub fn shared_entry(gil: Gil, dict: Dict, key: Obj) -> Option<Owned> {
    Some(dict.shared_value(key.exactly()?).ok()?.unwrap_or(gil.known(Known::Exhausted)).new_ref())
}

pub fn swap_shared_entry(gil: Gil, dict: Dict, key: Str, value: Obj) -> Option<Owned> {
    let old = dict.shared_value(key).ok().flatten().unwrap_or(gil.none()).new_ref();
    (imports::PyDict_SetItem(*dict, *key, value) == 0).then_some(old)
}

pub fn shared_weak_reference(_: Gil, target: Obj) -> Option<Owned> {
    imports::PyWeakref_NewRef(target, None)
}

pub fn referent(gil: Gil, reference: WeakReference) -> Owned {
    reference.referent().unwrap_or(gil.none()).new_ref()
}

pub fn type_version(_: Gil, class: Class) -> u32 {
    class.version()
}
