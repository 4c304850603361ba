//! Probes that recognize the functions, methods and classes of the standard library.

use std::ffi::CStr;

use super::{Context, Text, require};
use crate::cpython::self_test::extensions::{array_agrees, cache_agrees, deque_agrees, tuple_getter_agrees};
use crate::cpython::{
    Array, Builtin, Cache, Class, MethodDef, MethodDescriptor, Module, Name, Obj, Str, TupleGetter, imports,
};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::ArrayElement;

/// The class, if it is the one of this qualified name that the extension module defines.
fn extension_class(cx: &Context, class: Class, module: &CStr, name: &CStr) -> Option<Obj> {
    class.is_extension_class(module, name).then(|| cx.retained.pin(*class))
}

/// The definition of a builtin function that has one of these qualified names.
fn named_function(callable: Obj, names: Text) -> Option<MethodDef> {
    let builtin = callable.exactly::<Builtin>()?;
    let own = (Module::extension_name(builtin.receiver())?.to_str().ok()?, builtin.definition().name().to_str().ok()?);
    names.as_str().split_whitespace().any(|name| name.rsplit_once('.') == Some(own)).then(|| builtin.definition())
}

pub(super) fn builtin(cx: &Context, callable: Obj, names: Text) -> Option<Obj> {
    named_function(callable, names).map(|_| cx.retained.pin(callable))
}

pub(super) fn function_among(_: &Context, callable: Obj, names: Text) -> Option<i64> {
    let own = named_function(callable, names)?.name().to_str().ok()?;
    names.position(|name| name.rsplit('.').next() == Some(own))
}

pub(super) fn is_builtin(_: &Context, callable: Obj, names: Text) -> bool {
    named_function(callable, names).is_some()
}

pub(super) fn function_definition(_: &Context, callable: Obj, names: Text, arguments: i64) -> Option<i64> {
    named_function(callable, names)
        .filter(|definition| definition.takes(arguments as usize))
        .map(|it| it.address() as i64)
}

/// The definition of a method that is written in C, bound or not.
fn definition(callable: Obj) -> Option<MethodDef> {
    callable.exactly().map(MethodDescriptor::definition).or_else(|| callable.exactly().map(Builtin::definition))
}

pub(super) fn definition_of(_: &Context, callable: Obj) -> Option<i64> {
    definition(callable).map(|definition| definition.address() as i64)
}

pub(super) fn method_among(cx: &Context, callable: Obj, class: Class, names: Text) -> Option<i64> {
    let definition = definition(callable)?;
    let name = definition.name().to_str().ok()?;
    let position = names.position(|listed| listed == name)?;
    let descriptor = class.lookup(*Str::try_intern(cx.gil(), name)?)?.exactly::<MethodDescriptor>()?;
    (descriptor.owner() == class && descriptor.definition() == definition).then_some(position)
}

pub(super) fn method_definition(cx: &Context, callable: Obj, class: Class, names: Text, arguments: i64) -> Option<i64> {
    method_among(cx, callable, class, names)?;
    require(definition(callable)?.takes(arguments as usize))?;
    definition_of(cx, callable)
}

pub(super) fn builtin_method(cx: &Context, callable: Obj) -> Obj {
    cx.retained.pin(callable)
}

pub(super) fn bindable_definition(_: &Context, descriptor: Obj, class: Class) -> Option<i64> {
    let descriptor = descriptor.exactly::<MethodDescriptor>().filter(|it| class.is_subclass_of(it.owner()))?;
    (!descriptor.definition().takes_class()).then(|| descriptor.definition().address() as i64)
}

/// What a built-in class holds under a name, unless C code has replaced it with something of another sort.
fn built_in_member(cx: &Context, class: Known, name: Text, sort: Known) -> Option<Obj> {
    let name = cx.name(name)?;
    cx.watch(cx.gil().class(class))?.lookup(name).filter(|found| found.is_a(sort))
}

pub(super) fn list_method(cx: &Context, name: Text) -> Option<Obj> {
    built_in_member(cx, Known::List, name, Known::MethodDescriptor)
}

pub(super) fn object_method(cx: &Context, callable: Obj, name: Text) -> Option<Obj> {
    built_in_member(cx, Known::Object, name, Known::WrapperDescriptor).filter(|&method| method == callable)
}

pub(super) fn dict_method(cx: &Context, callable: Obj, name: Text) -> Option<Obj> {
    let sort = [Known::MethodDescriptor, Known::WrapperDescriptor].into_iter().find(|&sort| callable.is_a(sort))?;
    built_in_member(cx, Known::Dict, name, sort).filter(|&method| method == callable)
}

/// The class that `value` is a method of, bound or not, or else an instance of.
pub(super) fn owner_class(value: Obj) -> Option<Class> {
    match (value.exactly::<MethodDescriptor>(), value.exactly::<Builtin>()) {
        (Some(descriptor), _) => Some(descriptor.owner()),
        (_, Some(builtin)) => builtin.receiver().map(Obj::class),
        _ => Some(value.class()),
    }
}

pub(super) fn random_class(cx: &Context, callable: Obj) -> Option<Obj> {
    owner_class(callable)?.lineage().find_map(|class| extension_class(cx, class, c"_random", c"_random.Random"))
}

pub(super) fn deque_class(cx: &Context, value: Obj) -> Option<Obj> {
    let class = owner_class(value).filter(|class| class.is_collection(c"collections.deque", Key::sizeof_Deque))?;
    cx.retained.agrees(Key::sizeof_Deque, || deque_agrees(class)).then(|| cx.retained.pin(*class))
}

pub(super) fn plain_iterator_class(cx: &Context, value: Obj) -> Option<Obj> {
    const CLASSES: [(&CStr, &CStr); 5] = [
        (c"_collections", c"collections._deque_iterator"),
        (c"itertools", c"itertools.product"),
        (c"itertools", c"itertools.permutations"),
        (c"itertools", c"itertools.combinations"),
        (c"itertools", c"itertools.combinations_with_replacement"),
    ];
    CLASSES.into_iter().find_map(|(module, name)| extension_class(cx, value.class(), module, name))
}

pub(super) fn cache_class(cx: &Context, callable: Obj) -> Option<Obj> {
    let class = callable.downcast::<Cache>()?.class();
    cx.retained.agrees(Key::sizeof_Cache, || cache_agrees(class)).then(|| cx.retained.pin(*class))
}

pub(super) fn defaultdict_class(cx: &Context, value: Obj) -> Option<Obj> {
    let class = value.class();
    class.is_collection(c"collections.defaultdict", Key::sizeof_PyDictObject).then(|| cx.retained.pin(*class))
}

pub(super) fn tuple_field(cx: &Context, class: Class, name: Str) -> Option<i64> {
    require(class.has_flag(Key::Py_TPFLAGS_TUPLE_SUBCLASS) && class.starts_with_plain_getattr())?;
    let getter = class.lookup(name)?.downcast::<TupleGetter>()?;
    require(cx.retained.agrees(Key::sizeof_TupleGetter, || tuple_getter_agrees(getter.class())))?;
    Some(getter.index()).filter(|&index| index >= 0)
}

pub(super) fn tuple_constructor(cx: &Context, callable: Obj, class: Obj) -> Option<Obj> {
    require(cx.gil().class(Known::Tuple).lookup_name(Name::New) == Some(callable))?;
    let class =
        class.downcast::<Class>().filter(|it| it.has_flag(Key::Py_TPFLAGS_TUPLE_SUBCLASS) && it.holds_only_items())?;
    // A built-in class in between, such as a struct sequence, would need its own `__new__`.
    (!class.is(Known::Tuple) && class.built_in_base().is(Known::Tuple) && class.has_plain_alloc()).then_some(callable)
}

pub(super) fn array_class(cx: &Context, value: Obj) -> Option<Obj> {
    value.downcast::<Array>().map(|array| cx.retained.pin(*array.class()))
}

pub(super) fn array_format(cx: &Context, array: Array, element: ArrayElement) -> Option<i64> {
    let code = imports::PyObject_GetAttr(*array, *cx.gil().name(Name::Typecode))
        .or_else(|| (imports::PyErr_Clear(cx.gil()), None).1)?;
    let own = match code.exactly::<Str>()?.ascii()? {
        b"d" => ArrayElement::F64,
        b"f" => ArrayElement::F32,
        b"q" | b"l" => ArrayElement::I64,
        b"i" => ArrayElement::I32,
        b"I" => ArrayElement::U32,
        b"h" => ArrayElement::I16,
        b"H" => ArrayElement::U16,
        b"b" => ArrayElement::I8,
        b"B" => ArrayElement::U8,
        _ => return None,
    };
    (own == element && cx.retained.agrees(Key::Array_descr, || array_agrees(array))).then(|| array.format() as i64)
}

pub(super) fn interned_name(cx: &Context, value: Obj) -> Option<Obj> {
    let name = value.exactly::<Str>()?;
    let text = Some(name.text(usize::MAX)).filter(|text| !text.contains('\0'))?;
    (*Str::try_intern(cx.gil(), &text)? == name).then(|| cx.retained.pin(value))
}
