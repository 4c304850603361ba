//! The assumptions of one listener.

use std::rc::Weak;

use super::registry::{DependentId, Subject};
use super::watchers::holds_plain_value;
use super::{Listener, Watchers};
use crate::cpython::{Class, Code, Dict, Str, imports};
use crate::layout::Key;

/// Makes assumptions on behalf of a listener, which is told when the first of them fails. Dropping it forgets them.
pub struct Dependent {
    watchers: &'static Watchers,
    id: DependentId,
}

impl Dependent {
    pub fn new(watchers: &'static Watchers, listener: Weak<dyn Listener>) -> Dependent {
        Dependent { watchers, id: watchers.registry().new_dependent(listener) }
    }

    pub fn watchers(&self) -> &'static Watchers {
        self.watchers
    }

    /// Later ones have higher numbers.
    pub fn number(&self) -> u64 {
        self.id.0
    }

    /// An estimate of the memory that its assumptions take.
    pub fn bytes(&self) -> usize {
        self.watchers.registry().bytes_for(self.id)
    }

    pub fn forget(&self) {
        self.watchers.registry().forget(self.id);
    }

    fn add(&self, subject: Subject) {
        self.watchers.registry().add(self.id, subject);
    }

    fn has(&self, subject: Subject) -> bool {
        self.watchers.registry().has(self.id, subject)
    }

    /// Depends on what `class` and its bases hold, though a plain value needs [`Dependent::watch_member`] too. Declines
    /// if they keep changing, or if the class is still being made, as when its metaclass's `mro` sees it.
    ///
    /// Built-in classes are watched too: C code may change one, provided that it calls `PyType_Modified`.
    pub fn watch_class(&self, class: Class) -> Option<()> {
        class.has_flag(Key::Py_TPFLAGS_READY).then_some(())?;
        if self.has(Subject::Class(class.address())) || self.has(Subject::Members(class.members().address())) {
            return Some(());
        }
        if self.watchers.changing_bases.get() != 0 && class.is_mutable() {
            return None;
        }
        let id = self.watchers.type_watcher;
        if class.watchers() >> id & 1 == 0 {
            self.watchers.registry().reset_class(class.address());
        }
        // Watching assigns a version if the class can have one. Without it no change is reported.
        let is_new = !self.watchers.registry().has_changed(class.address());
        if is_new && imports::PyType_Watch(id, class) == 0 && class.version() != 0 {
            self.add(Subject::Class(class.address()));
            return Some(());
        }
        self.watch_by_members(class)
    }

    /// A type watcher does not say what has changed, so a class that counts its instances could never be relied on. One
    /// that has changed before is watched through its dicts instead, which are emptied when it dies.
    fn watch_by_members(&self, class: Class) -> Option<()> {
        let dicts: Vec<_> = class.ancestors().iter().map(|ancestor| ancestor.members()).collect();
        let is_fit =
            |dict: &Dict| dict.keys().is_of_strings() && self.watchers.registry().has_stable_members(dict.address());
        if self.watchers.others_watch_classes() || !class.descends_from_its_mro() || !dicts.iter().all(is_fit) {
            return None;
        }
        for members in dicts {
            imports::PyDict_Watch(self.watchers.dict_watcher, members);
            self.add(Subject::Members(members.address()));
        }
        Some(())
    }

    /// For a watched class: the dict in which what it holds under the name may be replaced unreported.
    pub fn loose_member(&self, class: Class, name: Str) -> Option<Dict> {
        (!self.has(Subject::Class(class.address()))).then_some(())?;
        let mut dicts = class.ancestors().iter().map(|ancestor| ancestor.members());
        dicts
            .find(|members| members.keys().value_of_name(name).is_some())
            .filter(|&holder| holds_plain_value(holder, name))
    }

    /// Depends on the very object that a watched class holds under a name.
    pub fn watch_member(&self, class: Class, name: Str) -> Option<()> {
        self.loose_member(class, name).map_or(Some(()), |members| self.watch_name(members, name))
    }

    /// What is recorded while each instance of a class is smaller than the last is best recorded again afterwards.
    pub fn watch_shrinking(&self, class: Class) {
        self.add(Subject::Shrinking(class.address()));
    }

    /// Depends on the life of a code object.
    pub fn watch_code(&self, code: Code) {
        self.add(Subject::Code(code.address()));
    }

    /// Depends on the life of a dict, and starts counting the changes to its names.
    pub fn watch_namespace(&self, namespace: Dict) {
        imports::PyDict_Watch(self.watchers.dict_watcher, namespace);
        self.add(Subject::Namespace(namespace.address()));
    }

    /// Depends on the value or absence of a name. Declines if that keeps changing.
    pub fn watch_name(&self, namespace: Dict, name: Str) -> Option<()> {
        self.watch_namespace(namespace);
        let (namespace, name) = (namespace.address(), name.hash_value());
        let is_stable = self.watchers.registry().is_stable_name(namespace, name);
        is_stable.then(|| self.add(Subject::Name(namespace, name)))
    }
}

impl Drop for Dependent {
    fn drop(&mut self) {
        self.watchers.registry().remove_dependent(self.id);
    }
}
