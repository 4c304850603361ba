//! Finding any attribute of any object by way of the shared cache.

use crate::cpython::{Class, Obj, Owned, Str, imports};
use crate::runtime::attribute_cache::{Entry, Found, Lookup, Rules, look_up};
use crate::uops::Known;

/// What can be told of an attribute without running any code.
pub(super) enum Peeked {
    Value(Obj),
    /// A method of the owner's class.
    Method(Obj),
    /// Asking this descriptor of the owner's class is all that is left to do.
    Descriptor(Obj),
    /// The same for one that the owner, a class, holds itself.
    OwnDescriptor(Obj),
    Absent,
    Unknown,
}

#[inline(always)]
pub(super) fn peek(owner: Obj, name: Str) -> Peeked {
    let class = owner.class();
    // Without a version there is no caching, and CPython's own lookup gives a class one if it can.
    if class.version() == 0 {
        return Peeked::Unknown;
    }
    let lookup = look_up(class, name);
    match lookup.rules {
        Rules::Usual | Rules::WithGetattr => peek_in_instance(owner, name, lookup),
        Rules::OfClasses if lookup.entry == Entry::Slot => Peeked::Unknown,
        Rules::OfClasses if lookup.is_overridden() => described(lookup.held),
        Rules::OfClasses => owner.downcast().map_or(Peeked::Unknown, |owner| peek_in_class(owner, name, lookup)),
        Rules::OfModules if lookup.entry == Entry::Absent => {
            let value = owner.own_dict().flatten().and_then(|dict| dict.find_name(name)).flatten();
            value.filter(|value| !value.is_a(Known::LazyImport)).map_or(Peeked::Unknown, Peeked::Value)
        }
        _ => Peeked::Unknown,
    }
}

#[inline(always)]
fn described(held: Option<Obj>) -> Peeked {
    held.filter(|held| held.has_get()).map_or(Peeked::Unknown, Peeked::Descriptor)
}

#[inline(always)]
fn peek_in_instance(owner: Obj, name: Str, lookup: Lookup) -> Peeked {
    let is_final = lookup.rules == Rules::Usual;
    match lookup.find(owner, name) {
        Ok(Found::Own(value)) => Peeked::Value(value),
        Ok(Found::Inherited(held)) if lookup.entry == Entry::Method => Peeked::Method(held),
        Ok(Found::Inherited(held)) if lookup.entry == Entry::Value || !held.has_get() => Peeked::Value(held),
        Ok(Found::Inherited(held)) if is_final => Peeked::Descriptor(held),
        Ok(Found::Nothing) if is_final => Peeked::Absent,
        Err(_) if is_final && lookup.is_overridden() => described(lookup.held),
        _ => Peeked::Unknown,
    }
}

#[inline(always)]
fn peek_in_class(owner: Class, name: Str, of_meta: Lookup) -> Peeked {
    if owner.version() == 0 {
        return Peeked::Unknown;
    }
    let lookup = look_up(owner, name);
    match lookup.held {
        Some(held) if lookup.entry == Entry::Value || held.is_a(Known::Function) || !held.has_get() => {
            Peeked::Value(held)
        }
        Some(held) => Peeked::OwnDescriptor(held),
        None if of_meta.entry == Entry::Absent => Peeked::Absent,
        None => Peeked::Unknown,
    }
}

/// The attribute as an object. Asking a descriptor may run any code.
#[inline(always)]
pub(super) fn complete(peeked: Peeked, owner: Obj, name: Str) -> Option<Owned> {
    let result = match peeked {
        Peeked::Value(value) => return Some(value.new_ref()),
        Peeked::Method(held) | Peeked::Descriptor(held) => held.bind(Some(owner), owner.class()),
        // SAFETY: only a class has one.
        Peeked::OwnDescriptor(held) => held.bind(None, unsafe { owner.cast() }),
        Peeked::Absent | Peeked::Unknown => return imports::PyObject_GetAttr(owner, *name),
    };
    result.or_else(|| (imports::_PyObject_SetAttributeErrorContext(owner, *name), None).1)
}
