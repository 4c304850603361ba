//! Probes of callables.

use super::{Context, require};
use crate::cpython::{Class, ClassSlot, Function, Name, Obj};
use crate::layout::Key;
use crate::uops::Known;

pub(super) fn enterable_code(cx: &Context, function: Function) -> Option<Obj> {
    require(function.has_default_vectorcall() && function.code().has_flag(Key::CO_OPTIMIZED))?;
    cx.dependent.watch_code(function.code());
    Some(*function.code())
}

pub(super) fn version_of(_: &Context, function: Function) -> i64 {
    function.version().map_or(0, i64::from)
}

/// Whether calling the class makes an instance that can be put off, and then calls `__init__`.
fn allocates_plainly(class: Class) -> bool {
    class.is_mutable()
        && !class.has_flag(Key::Py_TPFLAGS_IS_ABSTRACT)
        && class.class().shares_slot(ClassSlot::Call, Known::Type)
        && class.shares_slot(ClassSlot::New, Known::Object)
        && class.has_plain_alloc()
        && !class.has_slot(ClassSlot::Vectorcall)
        && !class.has_finalizer()
}

pub(super) fn initializer(_: &Context, class: Class) -> Option<Obj> {
    require(allocates_plainly(class))?;
    class.lookup_name(Name::Init).filter(|found| found.is_a(Known::Function))
}

/// Whether the function has only positional parameters, and how many.
fn simple_arity(function: Function) -> Option<i64> {
    let code = function.code();
    require(!code.has_flag(Key::CO_VARARGS) && !code.has_flag(Key::CO_VARKEYWORDS) && code.keyword_only_count() == 0)?;
    Some(code.positional_count() as i64)
}

pub(super) fn has_spare_parameters(_: &Context, function: Function, arguments: i64) -> Option<()> {
    require(simple_arity(function) != Some(arguments))
}

pub(super) fn is_hook_called_in_line(cx: &Context, callable: Obj) -> bool {
    let is_specializable = |hook: Function| simple_arity(hook) == Some(2) && hook.version().is_some();
    !cx.wide && callable.exactly().is_some_and(is_specializable)
}

pub(super) fn initializes_through_c(cx: &Context, callable: Obj) -> Option<()> {
    let class = callable.downcast::<Class>().filter(|class| class.has_flag(Key::Py_TPFLAGS_READY))?;
    let init = initializer(cx, class)?.exactly()?;
    require(!class.is_a(Known::Type) || simple_arity(init).is_none())
}

pub(super) fn initializes_in_line(_: &Context, callable: Obj) -> Option<()> {
    let class = callable.downcast::<Class>().filter(|class| class.has_flag(Key::Py_TPFLAGS_READY))?;
    require(class.is_a(Known::Type) && class.shares_slot(ClassSlot::New, Known::Object))?;
    simple_arity(class.lookup_name(Name::Init)?.exactly()?).map(drop)
}

pub(super) fn needs_no_initializer(_: &Context, class: Class) -> Option<()> {
    require(allocates_plainly(class) && class.shares_slot(ClassSlot::Init, Known::Object))
}
