//! Tells the JIT when something that it took for constant changes or dies.
//!
//! Compiled code keeps no user object alive. Every mortal constant is held by a watched class, dict
//! entry or code object, and CPython calls a watcher before that holder lets go.

mod bases;
mod registry;

use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

pub use registry::Dependent;
use registry::{NameHash, Registry, Subject};

use super::dict::Keys;
use super::frame::Thread;
use super::object::Obj;
use super::plain::ascii;
use super::sys::{c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn PyDict_AddWatcher(callback: extern "C" fn(i32, Obj, Obj, Obj) -> i32) -> i32;
    fn PyDict_ClearWatcher(id: i32) -> i32;
    fn PyDict_Watch(id: i32, dict: Obj) -> i32;
    fn PyType_AddWatcher(callback: extern "C" fn(Obj) -> i32) -> i32;
    fn PyType_ClearWatcher(id: i32) -> i32;
    fn PyType_Watch(id: i32, class: Obj) -> i32;
    fn PyCode_AddWatcher(callback: extern "C" fn(i32, Obj) -> i32) -> i32;
    fn PyCode_ClearWatcher(id: i32) -> i32;
    fn PyObject_Hash(object: Obj) -> i64;
    fn PyErr_Clear();
}

struct Installed {
    dict_watcher: i32,
    type_watcher: i32,
    on_change: fn(Dependent),
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();
/// Only the holder of the GIL locks this, and it calls nothing meanwhile.
static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn installed() -> &'static Installed {
    INSTALLED.get().expect("the watchers have been installed")
}

/// Takes one of CPython's dict, type and code watchers for the life of the process.
///
/// `on_change` is called once for a dependent, from inside CPython, and must run no Python code.
pub fn install(on_change: fn(Dependent)) -> Result<(), &'static str> {
    if INSTALLED.get().is_some() {
        return Ok(());
    }
    bases::intercept().ok_or("`type.__bases__` has been replaced")?;
    let dict_watcher = take_id(|| PyDict_AddWatcher(dict_event), PyDict_ClearWatcher);
    let type_watcher = take_id(|| PyType_AddWatcher(type_event), PyType_ClearWatcher);
    let refusal = match (dict_watcher, type_watcher) {
        (None, _) => "no dict watcher is free",
        (_, None) => "no type watcher is free",
        (Some(dict_watcher), Some(type_watcher)) => match add_code_watcher(code_event) {
            Ok(()) => {
                INSTALLED.get_or_init(|| Installed { dict_watcher, type_watcher, on_change });
                return Ok(());
            }
            Err(reason) => reason,
        },
    };
    dict_watcher.map(PyDict_ClearWatcher);
    type_watcher.map(PyType_ClearWatcher);
    Err(refusal)
}

/// Takes a code watcher for the life of the process.
pub fn add_code_watcher(callback: extern "C" fn(i32, Obj) -> i32) -> Result<(), &'static str> {
    take_id(|| PyCode_AddWatcher(callback), PyCode_ClearWatcher).map(drop).ok_or("no code watcher is free")
}

/// Takes the last free id but one, which a program is least likely to miss. It may count on getting the first ones or
/// the last, or clear one that it believes to be unused.
fn take_id(add: impl Fn() -> i32, clear: fn(i32) -> i32) -> Option<i32> {
    let mut ids: Vec<_> = std::iter::repeat_with(add).take_while(|&id| id >= 0).collect();
    PyErr_Clear();
    let taken = (!ids.is_empty()).then(|| ids.remove(ids.len().saturating_sub(2)));
    ids.into_iter().for_each(|id| _ = clear(id));
    taken
}

/// Forgets every dependent, so that nothing is reported until there are new ones.
pub fn uninstall() {
    registry().forget_all();
}

pub fn forget(dependent: Dependent) {
    registry().forget(dependent);
}

/// Runs `change` on the registry and reports the dependents that it returns.
fn report(change: impl FnOnce(&mut Registry) -> Vec<Dependent>) {
    let dependents = change(&mut registry());
    dependents.into_iter().for_each(|dependent| (installed().on_change)(dependent));
}

fn hash(name: Obj) -> NameHash {
    PyObject_Hash(name)
}

extern "C" fn dict_event(event: i32, dict: Obj, key: Obj, value: Obj) -> i32 {
    let is = |kind| i64::from(event) == c(kind);
    let added = is(Key::PyDict_EVENT_ADDED);
    let (modified, deleted) = (is(Key::PyDict_EVENT_MODIFIED), is(Key::PyDict_EVENT_DELETED));
    if (added || modified || deleted) && key.is_a(Known::Unicode) {
        let name = hash(key);
        report(|registry| if added { registry.name_added(dict, name) } else { registry.name_changed(dict, name) });
        let is_needed = registry().is_needed(Subject::Members(dict));
        let is_loose = || modified && value.is_plain_value() && holds_plain_value(dict, key);
        if is_needed && (!is_loose() || others_watch_classes()) {
            report(|registry| registry.members_changed(dict));
        }
        return 0;
    }
    // A key that is no string could claim to equal any name.
    report(|registry| registry.namespace_lost(dict));
    0
}

/// A dying class is cleared first, which counts as a change.
extern "C" fn type_event(class: Obj) -> i32 {
    report(|registry| registry.class_changed(class));
    0
}

extern "C" fn code_event(event: i32, code: Obj) -> i32 {
    if i64::from(event) == c(Key::PY_CODE_EVENT_DESTROY) {
        report(|registry| registry.take(Subject::Code(code)));
    }
    0
}

/// Depends on what `class` and its bases hold, though a plain value needs [`watch_member`] too. Declines if
/// they keep changing, or if the class is still being made, as when its metaclass's `mro` sees it.
///
/// Built-in classes are watched too: C code may change one, provided that it calls `PyType_Modified`.
pub fn watch_class(dependent: Dependent, class: Obj) -> Option<()> {
    if !class.has_flag(Key::Py_TPFLAGS_READY) {
        return None;
    }
    let members = Subject::Members(class.members());
    if is_watched_whole(dependent, class) || registry().has(dependent, members) {
        return Some(());
    }
    if bases::are_changing() && !class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE) {
        return None;
    }
    let id = installed().type_watcher;
    if class.get::<u8>(Key::PyTypeObject_tp_watched) >> id & 1 == 0 {
        registry().reset_class(class);
    }
    // Watching assigns a version if the class can have one. Without it no change is reported.
    let is_new = !registry().has_changed(class);
    if is_new && PyType_Watch(id, class) == 0 && class.get::<u32>(Key::PyTypeObject_tp_version_tag) != 0 {
        registry().add(dependent, Subject::Class(class));
        return Some(());
    }
    watch_by_members(dependent, class)
}

fn is_watched_whole(dependent: Dependent, class: Obj) -> bool {
    registry().has(dependent, Subject::Class(class))
}

/// A type watcher does not say what has changed, so a class that counts its instances could never be
/// relied on. One that has changed before is watched through its dicts instead, which are emptied when it dies.
fn watch_by_members(dependent: Dependent, class: Obj) -> Option<()> {
    let dicts: Vec<_> = class.ancestors().iter().map(|ancestor| ancestor.members()).collect();
    let is_fit = |&dict: &Obj| Keys::of(dict).is(Key::DICT_KEYS_UNICODE) && registry().has_stable_members(dict);
    if others_watch_classes() || !class.descends_from_its_mro() || !dicts.iter().all(is_fit) {
        return None;
    }
    for members in dicts {
        PyDict_Watch(installed().dict_watcher, members);
        registry().add(dependent, Subject::Members(members));
    }
    Some(())
}

/// Such a watcher hears of a change only if a lookup has given the class a version since the last. So no lookup may be
/// left out for a class that keeps changing.
pub fn others_watch_classes() -> bool {
    let callbacks = Thread::current().interpreter().at(Key::PyInterpreterState_type_watchers);
    // The first is for CPython's own optimizer.
    let mut watchers = (0..).zip(callbacks.slice::<usize>(c(Key::TYPE_MAX_WATCHERS) as usize)).skip(1);
    watchers.any(|(id, &callback)| callback != 0 && id != installed().type_watcher)
}

/// Whether the dict of a class has a plain value under a name that means nothing to the class itself.
fn holds_plain_value(members: Obj, name: Obj) -> bool {
    let is_special = ascii(name).is_some_and(|name| name.starts_with(b"__") && name.ends_with(b"__"));
    let keys = Some(Keys::of(members)).filter(|keys| keys.is(Key::DICT_KEYS_UNICODE) && !is_special);
    keys.and_then(|keys| keys.value_of_name(name)).is_some_and(|place| place.read::<Obj>().is_plain_value())
}

/// For a watched class: the dict in which what it holds under the name may be replaced unreported.
pub fn loose_member(dependent: Dependent, class: Obj, name: Obj) -> Option<Obj> {
    if is_watched_whole(dependent, class) {
        return None;
    }
    let holder = class.ancestors().iter().find(|it| Keys::of(it.members()).value_of_name(name).is_some())?;
    holds_plain_value(holder.members(), name).then(|| holder.members())
}

/// Depends on the very object that a watched class holds under a name.
pub fn watch_member(dependent: Dependent, class: Obj, name: Obj) -> Option<()> {
    loose_member(dependent, class, name).map_or(Some(()), |members| watch_name(dependent, members, name))
}

/// What is recorded while each instance of a class is smaller than the last is best recorded again afterwards.
pub fn watch_shrinking(dependent: Dependent, class: Obj) {
    registry().add(dependent, Subject::Shrinking(class));
}

pub fn has_stopped_shrinking(class: Obj) {
    report(|registry| registry.take(Subject::Shrinking(class)));
}

pub fn watch_code(dependent: Dependent, code: Obj) {
    registry().add(dependent, Subject::Code(code));
}

/// Depends on the life of a dict, and starts counting the changes to its names.
pub fn watch_namespace(dependent: Dependent, namespace: Obj) {
    PyDict_Watch(installed().dict_watcher, namespace);
    registry().add(dependent, Subject::Namespace(namespace));
}

/// Depends on the value or absence of a name. Declines if that keeps changing.
pub fn watch_name(dependent: Dependent, namespace: Obj, name: Obj) -> Option<()> {
    watch_namespace(dependent, namespace);
    let name = hash(name);
    let mut registry = registry();
    registry.is_stable_name(namespace, name).then(|| registry.add(dependent, Subject::Name(namespace, name)))
}

/// Lets compiled code assign a name of a watched dict without telling the watcher.
pub fn make_variable(namespace: Obj, name: Obj) {
    let name = hash(name);
    report(|registry| registry.make_variable(namespace, name));
}

/// Whether this is the first time of asking about the code running in this watched dict.
pub fn is_first_meeting(namespace: Obj, code: Obj) -> bool {
    registry().is_first_visit(namespace, code.get(Key::PyCodeObject_co_version))
}

/// The bit that we set in the tag of a watched dict.
pub fn dict_watcher_bit() -> u8 {
    1 << installed().dict_watcher
}
