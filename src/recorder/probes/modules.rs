//! Probes of `import` statements.

use super::{Context, require};
use crate::cpython::{Dict, Function, Module, Obj, Str, imports};

pub(super) fn import_machinery(cx: &Context) -> Option<Obj> {
    require(!cx.thread.interpreter().times_imports())?;
    let modules = imports::PyImport_GetModuleDict(cx.gil()).exactly::<Dict>()?;
    let machinery = modules.find(**Str::try_intern(cx.gil(), "_frozen_importlib")?).ok()??.get()?;
    Some(cx.retained.pin(*imports::PyModule_GetDict(machinery.exactly::<Module>()?)))
}

pub(super) fn is_defined_in(_: &Context, callable: Option<Obj>, namespace: Obj) -> Option<()> {
    require(*callable?.exactly::<Function>()?.globals() == namespace)
}

fn spelling<'a>(name: Str) -> Option<&'a str> {
    str::from_utf8(name.ascii()?).ok().filter(|text| !text.contains('\0'))
}

/// A name that is kept alive from now on. CPython refuses an empty one.
fn module_name(cx: &Context, text: &str) -> Option<Obj> {
    require(!text.is_empty())?;
    Some(cx.retained.pin(**Str::try_intern(cx.gil(), text)?))
}

pub(super) fn absolute_name(cx: &Context, package: Str, name: Str, level: i64) -> Option<Obj> {
    require(level > 0)?;
    let base = (1..level).try_fold(spelling(package)?, |package, _| Some(package.rsplit_once('.')?.0))?;
    require(!base.is_empty())?;
    match spelling(name)? {
        "" => module_name(cx, base),
        name => module_name(cx, &format!("{base}.{name}")),
    }
}

pub(super) fn root_name(cx: &Context, name: Str) -> Option<Obj> {
    module_name(cx, spelling(name)?.split('.').next()?)
}

pub(super) fn parent_name(cx: &Context, name: Str) -> Option<Obj> {
    require(name.len() > 0)?;
    spelling(name)?.rsplit_once('.').map_or(Some(cx.gil().none()), |(parent, _)| module_name(cx, parent))
}
