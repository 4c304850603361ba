//! Imports of modules that have been loaded. Each helper says no wherever CPython would do more than look something up.

use super::attributes::{optional_attribute, peek_attribute};
use crate::cpython::{Dict, Gil, Module, Name, Obj, Owned, Str, Tuple, imports};
use crate::uops::Known;

/// What a dict holds under a name, or that it holds nothing, if that can be told.
fn entry(dict: Dict, name: Obj) -> Option<Option<Obj>> {
    Some(dict.find(name).ok()?.and_then(|place| place.get()))
}

/// Importing a submodule also settles a lazy import of it.
fn has_no_lazy_import(name: Str, parent: Obj) -> Option<bool> {
    let Some(pending) = parent.gil().interpreter().pending_submodules().filter(|_| !parent.is(Known::None)) else {
        return Some(true);
    };
    let Some(children) = entry(pending.exactly()?, parent)? else { return Some(true) };
    let own = name.ascii()?.get(parent.exactly::<Str>()?.len() + 1..)?;
    let mut names = children.exactly::<Dict>()?.keys().entries_from(0).filter_map(|child| child.1);
    Some(names.all(|child| child.exactly().and_then(Str::ascii).is_some_and(|child| child != own)))
}

pub fn loaded_module(gil: Gil, name: Str, parent: Obj) -> Option<Owned> {
    let module = entry(imports::PyImport_GetModuleDict(gil).exactly()?, *name)??.exactly::<Module>()?;
    let spec = entry(imports::PyModule_GetDict(module), *gil.name(Name::Spec))??;
    let is_running = optional_attribute(gil, spec, gil.name(Name::Initializing))?;
    let is_ready =
        !spec.is_a(Known::LazyImport) && (is_running.is(Known::FalseObject) || is_running.is(Known::Exhausted));
    (is_ready && has_no_lazy_import(name, parent)?).then(|| module.new_ref())
}

pub fn has_all_names(gil: Gil, module: Module, names: Tuple) -> bool {
    let members = imports::PyModule_GetDict(module);
    let has = |name: Obj| entry(members, name).flatten().is_some_and(|value| !value.is_a(Known::LazyImport));
    let lacks = |name: Name| entry(members, *gil.name(name)) == Some(None);
    let is_present = |name: &Obj| name.exactly::<Str>().is_some_and(|it| it.ascii() != Some(b"*")) && has(*name);
    // Only a package has anything to load, and a module's `__getattr__` may say that it is one.
    names.len() > 0
        && (lacks(Name::Path) && lacks(Name::GetAttr)
            || has(*gil.name(Name::Path)) && names.items().iter().all(is_present))
}

pub fn is_spec_in(gil: Gil, spec: Obj, package: Str) -> bool {
    let agrees = || {
        let name = peek_attribute(gil, spec, gil.name(Name::Identifier))?;
        let name = name.exactly::<Str>()?.ascii()?;
        let is_package = !peek_attribute(gil, spec, gil.name(Name::SearchLocations))?.is(Known::None);
        let end = if is_package { name.len() } else { name.iter().rposition(|&byte| byte == b'.')? };
        Some(package.ascii()? == &name[..end])
    };
    agrees().unwrap_or(false)
}
