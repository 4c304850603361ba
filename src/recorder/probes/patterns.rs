//! Probes of the methods of regular expressions.

use super::{Context, Text, require};
use crate::cpython::{Builtin, Class, MethodDef, MethodDescriptor, Obj, Str};
use crate::runtime::patterns::Anchoring;
use crate::uops::enums::LibraryClass;

/// The class `re.Pattern` and the definition, if this is one of its methods. A bound one is of a subclass of the usual class.
fn method(cx: &Context, callable: Obj) -> Option<(Class, MethodDef)> {
    let (class, definition) = match callable.exactly::<MethodDescriptor>() {
        Some(descriptor) => (descriptor.owner(), descriptor.definition()),
        None => {
            callable.downcast::<Builtin>().and_then(|bound| Some((bound.receiver()?.class(), bound.definition())))?
        }
    };
    require(class.library_sort() == Some(LibraryClass::RePattern))?;
    let own = class.lookup(*Str::try_intern(cx.gil(), definition.name().to_str().ok()?)?)?;
    (own.exactly::<MethodDescriptor>()?.definition() == definition).then_some((class, definition))
}

pub(super) fn anchoring_of(cx: &Context, callable: Obj) -> Option<i64> {
    match method(cx, callable)?.1.name().to_bytes() {
        b"match" | b"prefixmatch" => Some(Anchoring::Start as i64),
        b"fullmatch" => Some(Anchoring::Whole as i64),
        b"search" => Some(Anchoring::Anywhere as i64),
        _ => None,
    }
}

pub(super) fn matcher_among(cx: &Context, callable: Obj, names: Text) -> Option<i64> {
    let name = method(cx, callable)?.1.name().to_str().ok()?;
    names.position(|listed| listed == name)
}

pub(super) fn matcher_definition(cx: &Context, callable: Obj) -> Option<i64> {
    Some(method(cx, callable)?.1.address() as i64)
}

pub(super) fn matcher_class(cx: &Context, callable: Obj) -> Obj {
    cx.retained.pin(*callable.class())
}

pub(super) fn pattern_class(cx: &Context, callable: Obj) -> Option<Obj> {
    Some(cx.retained.pin(*cx.watch(method(cx, callable)?.0)?))
}

pub(super) fn is_bound_matcher(_: &Context, callable: Obj) -> bool {
    callable.downcast::<Builtin>().is_some()
}

pub(super) fn class_of_matches(cx: &Context, class: Class) -> Option<Obj> {
    let matches = class.sibling(LibraryClass::ReMatch)?;
    let pinned = cx.retained.pin(*matches);
    super::library_classes::allow_freeing(cx, matches, LibraryClass::ReMatch);
    Some(pinned)
}
