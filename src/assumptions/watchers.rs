//! CPython's dict, type and code watchers. Their callbacks get no context, so what they report to is a static.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::ffi::c_int;

use super::registry::{Notified, Registry, Subject};
use crate::cpython::imports::*;
use crate::cpython::{BasesSetter, Class, Code, Dict, Gil, GilCell, Obj, ObjCell, Str, c};
use crate::layout::Key;
use crate::reasons::Reason;

pub struct Watchers {
    pub(super) gil: Gil,
    pub(super) dict_watcher: c_int,
    pub(super) type_watcher: c_int,
    /// Nothing of CPython's is called while this is borrowed.
    registry: RefCell<Registry>,
    /// Assignments to `__bases__` that are under way. An `mro()` or an audit hook can run while classes are half changed.
    pub(super) changing_bases: Cell<u32>,
}

static WATCHERS: GilCell<(OnceCell<Watchers>, OnceCell<BasesSetter>)> =
    GilCell::new((OnceCell::new(), OnceCell::new()));

fn installed(gil: Gil) -> Option<&'static Watchers> {
    WATCHERS.get(gil).0.get()
}

impl Watchers {
    /// Takes one of CPython's dict, type and code watchers for the life of the process, unless that has been done.
    pub fn install(gil: Gil) -> Result<&'static Watchers, &'static str> {
        let (watchers, original_setter) = WATCHERS.get(gil);
        if let Some(watchers) = watchers.get() {
            return Ok(watchers);
        }
        if original_setter.get().is_none() {
            let original = Class::replace_bases_setter(gil, set_bases).ok_or("`type.__bases__` has been replaced")?;
            original_setter.get_or_init(|| original);
        }
        let dict_watcher = take_id(gil, || PyDict_AddWatcher(gil, dict_event), PyDict_ClearWatcher);
        let type_watcher = take_id(gil, || PyType_AddWatcher(gil, type_event), PyType_ClearWatcher);
        let take_all = || {
            let dict_watcher = dict_watcher.ok_or("no dict watcher is free")?;
            let type_watcher = type_watcher.ok_or("no type watcher is free")?;
            add_code_watcher(gil, code_event)?;
            let (registry, changing_bases) = Default::default();
            Ok(watchers.get_or_init(|| Watchers { gil, dict_watcher, type_watcher, registry, changing_bases }))
        };
        take_all().inspect_err(|_| {
            dict_watcher.map(|id| PyDict_ClearWatcher(gil, id));
            type_watcher.map(|id| PyType_ClearWatcher(gil, id));
        })
    }

    pub(super) fn registry(&self) -> RefMut<'_, Registry> {
        self.registry.borrow_mut()
    }

    /// Runs `change` on the registry, and tells the listeners that it returns.
    pub(super) fn report(&self, change: impl FnOnce(&mut Registry) -> Notified) {
        let listeners = change(&mut self.registry());
        listeners
            .iter()
            .filter_map(|it| it.upgrade())
            .for_each(|it| it.invalidated(self.gil, Reason::AssumptionChanged));
    }

    /// Such a watcher hears of a change only if a lookup has given the class a version since the last. So no lookup may
    /// be left out for a class that keeps changing.
    pub fn others_watch_classes(&self) -> bool {
        let is_anothers = |id| i64::from(id) >= c(Key::FIRST_FREE_TYPE_WATCHER) && id != self.type_watcher;
        self.gil.interpreter().type_watchers().any(is_anothers)
    }

    /// The bit that we set in the tag of a watched dict.
    pub fn dict_watcher_bit(&self) -> u8 {
        1 << self.dict_watcher
    }

    /// Lets compiled code assign a name of a watched dict without telling the watcher.
    pub fn make_variable(&self, namespace: Dict, name: Str) {
        let name = name.hash_value();
        self.report(|registry| registry.make_variable(namespace.address(), name));
    }

    pub fn has_stopped_shrinking(&self, class: Class) {
        self.report(|registry| registry.take(Subject::Shrinking(class.address())));
    }

    /// Whether this is the first time of asking about the code running in this watched dict.
    pub fn is_first_meeting(&self, namespace: Dict, code: Code) -> bool {
        self.registry().is_first_visit(namespace.address(), code.version())
    }
}

/// Takes a code watcher for the life of the process.
pub fn add_code_watcher(gil: Gil, callback: extern "C" fn(c_int, Code) -> c_int) -> Result<(), &'static str> {
    take_id(gil, || PyCode_AddWatcher(gil, callback), PyCode_ClearWatcher).map(drop).ok_or("no code watcher is free")
}

/// Takes the last free id but one, which a program is least likely to miss. It may count on getting the first ones or
/// the last, or clear one that it believes to be unused.
fn take_id(gil: Gil, add: impl Fn() -> c_int, clear: fn(Gil, c_int) -> c_int) -> Option<c_int> {
    let mut ids: Vec<_> = std::iter::repeat_with(add).take_while(|&id| id >= 0).collect();
    PyErr_Clear(gil);
    let taken = (!ids.is_empty()).then(|| ids.remove(ids.len().saturating_sub(2)));
    ids.into_iter().for_each(|id| _ = clear(gil, id));
    taken
}

/// Whether the dict of a class has a plain value under a name that means nothing to the class itself.
pub(super) fn holds_plain_value(members: Dict, name: Str) -> bool {
    let is_special = name.ascii().is_some_and(|name| name.starts_with(b"__") && name.ends_with(b"__"));
    let keys = Some(members.keys()).filter(|keys| keys.is_of_strings() && !is_special);
    keys.and_then(|keys| keys.value_of_name(name)).and_then(ObjCell::get).is_some_and(Obj::is_plain_value)
}

extern "C" fn dict_event(event: c_int, dict: Dict, key: Option<Obj>, value: Option<Obj>) -> c_int {
    let Some(watchers) = installed(dict.gil()) else { return 0 };
    let (is, address) = (|kind| i64::from(event) == c(kind), dict.address());
    let (added, modified, deleted) =
        (is(Key::PyDict_EVENT_ADDED), is(Key::PyDict_EVENT_MODIFIED), is(Key::PyDict_EVENT_DELETED));
    let Some(key) = key.filter(|_| added || modified || deleted).and_then(Obj::exactly::<Str>) else {
        // A key that is no string could claim to equal any name.
        watchers.report(|registry| registry.namespace_lost(address));
        return 0;
    };
    let name = key.hash_value();
    watchers.report(
        |registry| if added { registry.name_added(address, name) } else { registry.name_changed(address, name) },
    );
    let is_needed = watchers.registry().is_needed(Subject::Members(address));
    let is_loose = || modified && value.is_some_and(Obj::is_plain_value) && holds_plain_value(dict, key);
    if is_needed && (!is_loose() || watchers.others_watch_classes()) {
        watchers.report(|registry| registry.members_changed(address));
    }
    0
}

/// A dying class is cleared first, which counts as a change.
extern "C" fn type_event(class: Class) -> c_int {
    installed(class.gil()).inspect(|watchers| watchers.report(|registry| registry.class_changed(class.address())));
    0
}

extern "C" fn code_event(event: c_int, code: Code) -> c_int {
    if let Some(watchers) = installed(code.gil()).filter(|_| i64::from(event) == c(Key::PY_CODE_EVENT_DESTROY)) {
        watchers.report(|registry| registry.take(Subject::Code(code.address())));
    }
    0
}

/// CPython's own report of an assignment to `__bases__` comes too late. If the new bases involve a custom `mro()`, it
/// first takes away the versions of the class and its subclasses, and a class without a version is never reported
/// again, even if the assignment fails and is undone. So the descriptor gets this setter, which reports first.
extern "C" fn set_bases(class: Class, bases: Option<Obj>, closure: usize) -> c_int {
    let (watchers, original) = WATCHERS.get(class.gil());
    let set = || original.get().map_or(-1, |set| set(class, bases, closure));
    let Some(watchers) = watchers.get() else { return set() };
    watchers.changing_bases.update(|count| count + 1);
    if class.is_mutable() {
        // Each of these reaches those who rely on a subclass too.
        PyType_Modified(class);
        let members = class.members().address();
        watchers.report(|registry| registry.members_changed(members));
    }
    let status = set();
    watchers.changing_bases.update(|count| count - 1);
    status
}
