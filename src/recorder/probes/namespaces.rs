//! Probes of globals, builtins and the dicts of modules.

use super::{Context, require};
use crate::cpython::{Code, Dict, Obj, ObjCell, Str, c};
use crate::layout::Key;
use crate::uops::Known;

pub(super) fn watched_dict(cx: &Context, namespace: Obj) -> Option<Obj> {
    let dict = namespace.exactly::<Dict>().filter(|dict| dict.keys().is_of_strings())?;
    let (code, watchers) = (cx.frame.code(), cx.dependent.watchers());
    cx.dependent.watch_namespace(dict);
    if cx.frame.globals() == Some(namespace) && watchers.is_first_meeting(dict, code) {
        let is_top_level = cx.frame.namespace().get() == Some(namespace);
        assigned_names(code, is_top_level).for_each(|name| watchers.make_variable(dict, name));
    }
    Some(namespace)
}

/// The globals that running code will go on assigning. Finding out by watching would cost a
/// recording for each of them.
fn assigned_names(code: Code, is_top_level: bool) -> impl Iterator<Item = Str> {
    let loops: Vec<_> = code.instructions().filter_map(|jump| Some(jump.loop_head()?..jump.position.end)).collect();
    code.instructions()
        .filter(move |store| store.is(Key::op_STORE_GLOBAL) || is_top_level && store.is(Key::op_STORE_NAME))
        .filter(move |store| !is_top_level || loops.iter().any(|body| body.contains(&store.position.offset)))
        .map(move |store| code.names()[store.oparg as usize])
}

/// The place of a name's value, unless that is a lazy import, in a dict that `watched_dict` has accepted.
fn place_of<'a>(namespace: Dict, name: Str) -> Option<&'a ObjCell> {
    namespace.keys().value_of_name(name).filter(|place| place.get().is_some_and(|value| !value.is_a(Known::LazyImport)))
}

pub(super) fn stable_value(cx: &Context, namespace: Dict, name: Str) -> Option<Obj> {
    let value = place_of(namespace, name)?.get();
    cx.dependent.watch_name(namespace, name).and(value)
}

pub(super) fn stable_absence(cx: &Context, namespace: Dict, name: Str) -> Option<()> {
    require(namespace.keys().value_of_name(name).is_none())?;
    cx.dependent.watch_name(namespace, name)
}

pub(super) fn variable_offset(cx: &Context, namespace: Dict, name: Str) -> Option<i64> {
    let place = place_of(namespace, name)?;
    cx.dependent.watchers().make_variable(namespace, name);
    Some(namespace.keys().distance_to(place))
}

pub(super) fn own_watchers(cx: &Context, namespace: Dict, value: Obj) -> Option<i64> {
    // CPython watches the dicts of modules, but only for the arrival of lazy imports.
    let harmless = cx.dependent.watchers().dict_watcher_bit() | c(Key::MODULE_WATCHER_BIT) as u8;
    (namespace.watchers() & !harmless == 0 && !value.is_a(Known::LazyImport)).then(|| namespace.watchers().into())
}
