//! Probes of values and their classes.

use super::calls::{is_from_module, pin};
use super::{Args, Context, require};
use crate::cpython::class::interned;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn PyObject_GetAttr(owner: Obj, name: Obj) -> Owned;
    fn PyErr_Clear();
}

pub(super) fn class(cx: &Context, args: Args) -> Option<Obj> {
    cx.watch(args.object(0).class())
}

pub(super) fn plain_class(cx: &Context, args: Args) -> Option<Obj> {
    require(!args.object(0).is_a(Known::LazyImport))?;
    class(cx, args)
}

pub(super) fn watched_class(cx: &Context, args: Args) -> Option<Obj> {
    require(args.object(0).is_class())?;
    cx.watch(args.object(0))
}

pub(super) fn is_a(_: &Context, args: Args) -> bool {
    args.object(0).present().is_some_and(|value| value.class() == args.object(1))
}

pub(super) fn is_present(_: &Context, args: Args) -> bool {
    !args.object(0).is_null()
}

pub(super) fn holds(_: &Context, args: Args) -> bool {
    args.flag(0)
}

pub(super) fn observed(_: &Context, args: Args) -> i64 {
    args.int(0)
}

pub(super) fn is_wide(cx: &Context, args: Args) -> bool {
    cx.wide || args.object(0).digit_count().abs() > 1
}

pub(super) fn is_machine_int(_: &Context, args: Args) -> bool {
    args.object(0).is_a(Known::Int) && args.object(0).int_value().is_some()
}

pub(super) fn shared_number_kind(cx: &Context, args: Args) -> i64 {
    // In a retry the classes have been seen to vary, and the guard would cost more than it saves.
    let both =
        |class| !cx.wide && !args.object(0).is_null() && args.object(0).is_a(class) && args.object(1).is_a(class);
    if both(Known::Int) { 1 } else { 2 * i64::from(both(Known::Float)) }
}

pub(super) fn always_true(_: &Context, args: Args) -> Option<()> {
    let class = args.object(0);
    require(class.lookup(interned!("__bool__")).is_none() && class.lookup(interned!("__len__")).is_none())
}

pub(super) fn subclass_of(_: &Context, args: Args) -> Option<bool> {
    let (class, expected) = (args.object(0), args.object(1));
    if class == expected {
        return Some(true);
    }
    require(expected.class().inherits(interned!("__instancecheck__"), Known::Type))?;
    if class.is_subclass_of(expected) {
        return Some(true);
    }
    // Before it says no, `isinstance` asks the instance for its `__class__`.
    let plain = class.starts_with_plain_getattr()
        || [Known::Type, Known::Module].into_iter().any(|like| class.shares_slot(Key::PyTypeObject_tp_getattro, like));
    require(plain && class.inherits(interned!("__class__"), Known::Object)).map(|()| false)
}

pub(super) fn dict_class(cx: &Context, args: Args) -> Option<Obj> {
    let class = args.object(0).class();
    require(class.has_flag(Key::Py_TPFLAGS_DICT_SUBCLASS) && class.inherits(args.name(1), Known::Dict))?;
    cx.watch(class)
}

/// The class, if it is the one of this qualified name that an extension module defines.
pub(super) fn extension_class(class: Obj, module: &str, name: &str) -> Option<Obj> {
    require(class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE) && class.has_flag(Key::Py_TPFLAGS_HEAPTYPE))?;
    require(class.get::<Ptr>(Key::PyTypeObject_tp_name).c_string().to_bytes() == name.as_bytes())?;
    require(is_from_module(class.get(Key::PyHeapTypeObject_ht_module), module))?;
    Some(pin(class))
}

pub(super) fn array_class(_: &Context, args: Args) -> Option<Obj> {
    extension_class(args.object(0).class(), "array", "array.array")
}

pub(super) fn array_format(_: &Context, args: Args) -> Option<i64> {
    let array = args.object(0);
    let code = PyObject_GetAttr(array, interned!("typecode"));
    if code.0.is_null() {
        PyErr_Clear();
        return None;
    }
    let element = match code.0.text(2).as_str() {
        "d" => "f64",
        "f" => "f32",
        "q" | "l" => "i64",
        "i" => "i32",
        "I" => "u32",
        "h" => "i16",
        "H" => "u16",
        "b" => "i8",
        "B" => "u8",
        _ => return None,
    };
    (element == args.text(1)).then(|| array.get(Key::Array_descr))
}
