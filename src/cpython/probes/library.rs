//! Probes that recognize the functions, methods and classes of the standard library.

use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use super::{Args, Context, require};
use crate::cpython::class::{interned, try_intern};
use crate::cpython::helpers::takes;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::self_test::extensions::{array_agrees, cache_agrees, deque_agrees, tuple_getter_agrees};
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::ArrayElement;

imports! {
    static PyType_GenericAlloc;
    fn PyModule_GetDef(module: Obj) -> Ptr;
    fn PyObject_GetAttr(owner: Obj, name: Obj) -> Owned;
    fn PyErr_Clear();
}

/// Keeps a part of the standard library alive for good, which no program can tell.
fn pin(object: Obj) -> Obj {
    static PINNED: LazyLock<Mutex<FxHashSet<Obj>>> = LazyLock::new(Mutex::default);
    if PINNED.lock().unwrap_or_else(PoisonError::into_inner).insert(object) {
        object.incref();
    }
    object
}

fn text_at<'a>(owner: Ptr, member: Key) -> &'a str {
    owner.get::<Ptr>(member).non_null().and_then(|text| text.c_string().to_str().ok()).unwrap_or("")
}

/// The name of `module`, which may be anything or null, if it is an extension module.
fn extension_name<'a>(module: Obj) -> Option<&'a str> {
    let module = module.present().filter(|module| module.is_a(Known::Module))?;
    Some(text_at(PyModule_GetDef(module).non_null()?, Key::PyModuleDef_m_name))
}

/// The class, if it is the one of this qualified name that the extension module defines.
fn extension_class(class: Obj, module: &str, name: &str) -> Option<Obj> {
    require(class.has_flag(Key::Py_TPFLAGS_HEAPTYPE) && text_at(class.0, Key::PyTypeObject_tp_name) == name)?;
    (extension_name(class.get(Key::PyHeapTypeObject_ht_module))? == module).then(|| pin(class))
}

/// The definition of a builtin function that has one of these qualified names.
fn named_function(callable: Obj, names: &str) -> Option<Ptr> {
    require(callable.is_a(Known::BuiltinFunction))?;
    let definition = callable.get(Key::PyCFunctionObject_m_ml);
    let own =
        (extension_name(callable.get(Key::PyCFunctionObject_m_self))?, text_at(definition, Key::PyMethodDef_ml_name));
    names.split_whitespace().any(|name| name.rsplit_once('.') == Some(own)).then_some(definition)
}

pub(super) fn builtin(_: &Context, args: Args) -> Option<Obj> {
    named_function(args.object(0), args.text(1)).map(|_| pin(args.object(0)))
}

pub(super) fn function_definition(_: &Context, args: Args) -> Option<Ptr> {
    named_function(args.object(0), args.text(1)).filter(|&definition| takes(definition, args.int(2) as usize))
}

pub(super) fn method_definition(_: &Context, args: Args) -> Option<Ptr> {
    let (callable, class) = (args.object(0), args.object(1));
    let definition: Ptr = if callable.is_a(Known::MethodDescriptor) {
        callable.get(Key::PyMethodDescrObject_d_method)
    } else {
        callable.is_a(Known::BuiltinFunction).then(|| callable.get(Key::PyCFunctionObject_m_ml))?
    };
    let name = text_at(definition, Key::PyMethodDef_ml_name);
    require(args.text(2).split_whitespace().any(|listed| listed == name) && takes(definition, args.int(3) as usize))?;
    let descriptor = class.lookup(try_intern(name)?.0).filter(|found| found.is_a(Known::MethodDescriptor))?;
    let is_own = descriptor.get::<Obj>(Key::PyDescrObject_d_type) == class;
    (is_own && descriptor.get::<Ptr>(Key::PyMethodDescrObject_d_method) == definition).then_some(definition)
}

pub(super) fn builtin_method(_: &Context, args: Args) -> Obj {
    pin(args.object(0))
}

pub(super) fn bindable_definition(_: &Context, args: Args) -> Option<Ptr> {
    let descriptor = args.object(0);
    require(descriptor.is_a(Known::MethodDescriptor))?;
    require(args.object(1).is_subclass_of(descriptor.get(Key::PyDescrObject_d_type)))?;
    let definition: Ptr = descriptor.get(Key::PyMethodDescrObject_d_method);
    (i64::from(definition.get::<i32>(Key::PyMethodDef_ml_flags)) & c(Key::METH_METHOD) == 0).then_some(definition)
}

/// What a built-in class holds under a name, unless C code has replaced it with something of another sort.
fn built_in_member(cx: &Context, class: Known, name: Obj, sort: Known) -> Option<Obj> {
    cx.watch(class.into())?.lookup(name).filter(|found| found.is_a(sort))
}

pub(super) fn list_method(cx: &Context, args: Args) -> Option<Obj> {
    built_in_member(cx, Known::List, args.name(0)?, Known::MethodDescriptor)
}

pub(super) fn object_method(cx: &Context, args: Args) -> Option<Obj> {
    built_in_member(cx, Known::Object, args.name(1)?, Known::WrapperDescriptor)
        .filter(|&method| method == args.object(0))
}

/// The class that `value` is a method of, bound or not, or else an instance of.
fn owner_class(value: Obj) -> Option<Obj> {
    if value.is_a(Known::MethodDescriptor) {
        Some(value.get(Key::PyDescrObject_d_type))
    } else if value.is_a(Known::BuiltinFunction) {
        Some(value.get::<Obj>(Key::PyCFunctionObject_m_self).present()?.class())
    } else {
        Some(value.class())
    }
}

pub(super) fn random_class(_: &Context, args: Args) -> Option<Obj> {
    owner_class(args.object(0))?.lineage().find_map(|class| extension_class(class, "_random", "_random.Random"))
}

/// A class of `collections`, if its instances are the struct that we know of and one more pointer.
fn collection(class: Obj, name: &str, known_part: Key) -> Option<Obj> {
    require(class.get::<i64>(Key::PyTypeObject_tp_basicsize) == c(known_part) + 8)?;
    extension_class(class, "_collections", name)
}

pub(super) fn deque_class(_: &Context, args: Args) -> Option<Obj> {
    collection(owner_class(args.object(0))?, "collections.deque", Key::sizeof_Deque)
        .filter(|&class| deque_agrees(class))
}

pub(super) fn plain_iterator_class(_: &Context, args: Args) -> Option<Obj> {
    let class = args.object(0).class();
    let combinatoric = ["product", "permutations", "combinations", "combinations_with_replacement"];
    extension_class(class, "_collections", "collections._deque_iterator").or_else(|| {
        combinatoric.into_iter().find_map(|name| extension_class(class, "itertools", &format!("itertools.{name}")))
    })
}

pub(super) fn cache_class(_: &Context, args: Args) -> Option<Obj> {
    let cache = args.object(0);
    require(cache.class().get::<i64>(Key::PyTypeObject_tp_basicsize) == c(Key::sizeof_Cache))?;
    let class = extension_class(cache.class(), "_functools", "functools._lru_cache_wrapper")?;
    cache_agrees(class).then_some(class)
}

pub(super) fn defaultdict_class(_: &Context, args: Args) -> Option<Obj> {
    collection(args.object(0).class(), "collections.defaultdict", Key::sizeof_PyDictObject)
}

pub(super) fn tuple_field(_: &Context, args: Args) -> Option<i64> {
    let class = args.object(0);
    require(class.has_flag(Key::Py_TPFLAGS_TUPLE_SUBCLASS) && class.starts_with_plain_getattr())?;
    let getter = class.lookup(args.object(1))?;
    collection(getter.class(), "collections._tuplegetter", Key::sizeof_TupleGetter)
        .filter(|&class| tuple_getter_agrees(class))?;
    Some(getter.get(Key::TupleGetter_index)).filter(|&index| index >= 0)
}

pub(super) fn tuple_constructor(_: &Context, args: Args) -> Option<Obj> {
    let (callable, class) = (args.object(0), args.object(1));
    require(Obj::from(Known::Tuple).lookup(interned!("__new__")) == Some(callable))?;
    require(class.is_class() && class.has_flag(Key::Py_TPFLAGS_TUPLE_SUBCLASS) && class.holds_only_items())?;
    // A built-in class in between, such as a struct sequence, would need its own `__new__`.
    require(!class.is(Known::Tuple) && class.built_in_base().is(Known::Tuple))?;
    (class.type_slot(Key::PyTypeObject_tp_alloc) == PyType_GenericAlloc()).then_some(callable)
}

pub(super) fn array_class(_: &Context, args: Args) -> Option<Obj> {
    extension_class(args.object(0).class(), "array", "array.array")
}

pub(super) fn array_format(_: &Context, args: Args) -> Option<Ptr> {
    let array = args.object(0);
    let code = PyObject_GetAttr(array, interned!("typecode"));
    if code.0.is_null() {
        PyErr_Clear();
        return None;
    }
    let element = match code.0.text(2).as_str() {
        "d" => ArrayElement::F64,
        "f" => ArrayElement::F32,
        "q" | "l" => ArrayElement::I64,
        "i" => ArrayElement::I32,
        "I" => ArrayElement::U32,
        "h" => ArrayElement::I16,
        "H" => ArrayElement::U16,
        "b" => ArrayElement::I8,
        "B" => ArrayElement::U8,
        _ => return None,
    };
    (element as i64 == args.int(1) && array_agrees(array)).then(|| array.get(Key::Array_descr))
}

pub(super) fn interned_name(_: &Context, args: Args) -> Option<Obj> {
    let name = args.object(0);
    require(name.is_a(Known::Unicode))?;
    let text = Some(name.text(usize::MAX)).filter(|text| !text.contains('\0'))?;
    (try_intern(&text)?.0 == name).then(|| pin(name))
}
