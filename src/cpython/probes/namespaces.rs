//! Probes of globals, builtins and the dicts of modules.

use super::{Args, Context, require};
use crate::cpython::bytecode::instructions;
use crate::cpython::dict::Keys;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c};
use crate::cpython::watchers;
use crate::layout::Key;
use crate::uops::Known;

/// The place of a name's value, in a dict that `watched_dict` has accepted.
fn place_of(namespace: Obj, name: Obj) -> Option<Ptr> {
    Keys::of(namespace).value_of_name(name)
}

pub(super) fn watched_dict(cx: &Context, args: Args) -> Option<Obj> {
    let namespace = args.object(0);
    require(namespace.is_a(Known::Dict) && Keys::of(namespace).is(Key::DICT_KEYS_UNICODE))?;
    watchers::watch_namespace(cx.dependent, namespace);
    if namespace == cx.frame.get(Key::_PyInterpreterFrame_f_globals) {
        let code = cx.frame.code();
        let is_top_level = namespace == cx.frame.get(Key::_PyInterpreterFrame_f_locals);
        if watchers::is_first_meeting(namespace, code) {
            assigned_names(code, is_top_level).for_each(|name| watchers::make_variable(namespace, name));
        }
    }
    Some(namespace)
}

/// The globals that running code will go on assigning. Finding out by watching would cost a
/// recording for each of them.
fn assigned_names(code: Obj, is_top_level: bool) -> impl Iterator<Item = Obj> {
    let loops: Vec<_> = instructions(code)
        .filter(|jump| jump.is(Key::op_JUMP_BACKWARD))
        .map(|jump| jump.position.end.saturating_sub(jump.oparg)..jump.position.end)
        .collect();
    let names = code.get::<Obj>(Key::PyCodeObject_co_names).tuple_items();
    instructions(code)
        .filter(move |store| store.is(Key::op_STORE_GLOBAL) || is_top_level && store.is(Key::op_STORE_NAME))
        .filter(move |store| !is_top_level || loops.iter().any(|body| body.contains(&store.position.offset)))
        .map(|store| names[store.oparg as usize])
}

pub(super) fn stable_value(cx: &Context, args: Args) -> Option<Obj> {
    let (namespace, name) = (args.object(0), args.object(1));
    let value: Obj = place_of(namespace, name)?.read();
    require(!value.is_a(Known::LazyImport))?;
    watchers::watch_name(cx.dependent, namespace, name).map(|()| value)
}

pub(super) fn stable_absence(cx: &Context, args: Args) -> Option<()> {
    require(place_of(args.object(0), args.object(1)).is_none())?;
    watchers::watch_name(cx.dependent, args.object(0), args.object(1))
}

pub(super) fn variable_offset(_: &Context, args: Args) -> Option<i64> {
    let (namespace, name) = (args.object(0), args.object(1));
    let place = place_of(namespace, name)?;
    require(!place.read::<Obj>().is_a(Known::LazyImport))?;
    watchers::make_variable(namespace, name);
    Some(Keys::of(namespace).distance_to(place))
}

pub(super) fn own_watchers(_: &Context, args: Args) -> Option<i64> {
    // CPython watches the dicts of modules, but only for the arrival of lazy imports.
    let harmless = watchers::dict_watcher_bit() | 1 << c(Key::MODULE_WATCHER_ID);
    let bits: u8 = args.object(0).get(Key::PyDictObject__ma_watcher_tag);
    (bits & !harmless == 0 && !args.object(1).is_a(Known::LazyImport)).then_some(bits.into())
}
