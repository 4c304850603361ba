//! Who depends on what, and how often each thing has changed. This is plain data.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cpython::object::Obj;

/// Something recorded, which is thrown away as a whole when one of its assumptions fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dependent(pub u64);

/// A name, by its hash. A collision only makes a change look wider than it is.
pub type NameHash = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The class lives, and neither it nor a base changes.
    Class(Obj),
    /// The class that has this dict lives and keeps its bases. Nothing changes in the dict, except that a plain value
    /// may replace another.
    Members(Obj),
    /// No recorder has found that the class's instances have reached their final size.
    Shrinking(Obj),
    /// The code object lives.
    Code(Obj),
    /// The dict lives and is not changed wholesale.
    Namespace(Obj),
    /// The name keeps its value in the dict, or stays absent.
    Name(Obj, NameHash),
}

/// After this many changes a name is read from its dict.
const NAME_CHANGES: u8 = 2;
/// After this many changes to its members nothing more is assumed about a class.
const MEMBER_CHANGES: u8 = 6;

#[derive(Debug, Default)]
pub struct Registry {
    dependents: FxHashMap<Subject, FxHashSet<Dependent>>,
    subjects: FxHashMap<Dependent, Vec<Subject>>,
    changed_classes: FxHashSet<Obj>,
    member_changes: FxHashMap<Obj, u8>,
    name_changes: FxHashMap<Obj, FxHashMap<NameHash, u8>>,
    /// For each dict, the versions of the code objects that have been seen to run in it.
    visitors: FxHashMap<Obj, FxHashSet<u32>>,
}

impl Registry {
    pub fn add(&mut self, dependent: Dependent, subject: Subject) {
        if self.dependents.entry(subject).or_default().insert(dependent) {
            self.subjects.entry(dependent).or_default().push(subject);
        }
    }

    pub fn has(&self, dependent: Dependent, subject: Subject) -> bool {
        self.dependents.get(&subject).is_some_and(|dependents| dependents.contains(&dependent))
    }

    pub fn forget(&mut self, dependent: Dependent) {
        for subject in self.subjects.remove(&dependent).unwrap_or_default() {
            if let Some(others) = self.dependents.get_mut(&subject) {
                others.remove(&dependent);
                if others.is_empty() {
                    self.dependents.remove(&subject);
                }
            }
        }
    }

    pub fn forget_all(&mut self) {
        self.dependents.clear();
        self.subjects.clear();
    }

    /// Returns those who depended on `subject`, oldest first, and forgets them.
    pub fn take(&mut self, subject: Subject) -> Vec<Dependent> {
        let Some(dependents) = self.dependents.remove(&subject) else { return Vec::new() };
        let mut dependents: Vec<_> = dependents.into_iter().collect();
        dependents.sort_unstable();
        dependents.iter().for_each(|&dependent| self.forget(dependent));
        dependents
    }

    pub fn class_changed(&mut self, class: Obj) -> Vec<Dependent> {
        let dependents = self.take(Subject::Class(class));
        if !dependents.is_empty() {
            self.changed_classes.insert(class);
        }
        dependents
    }

    /// The address now belongs to another class.
    pub fn reset_class(&mut self, class: Obj) {
        self.changed_classes.remove(&class);
    }

    pub fn has_changed(&self, class: Obj) -> bool {
        self.changed_classes.contains(&class)
    }

    pub fn members_changed(&mut self, members: Obj) -> Vec<Dependent> {
        let dependents = self.take(Subject::Members(members));
        if !dependents.is_empty() {
            *self.member_changes.entry(members).or_default() += 1;
        }
        dependents
    }

    pub fn has_stable_members(&self, members: Obj) -> bool {
        self.member_changes.get(&members).is_none_or(|&changes| changes < MEMBER_CHANGES)
    }

    pub fn is_needed(&self, subject: Subject) -> bool {
        self.dependents.contains_key(&subject)
    }

    fn changes_mut(&mut self, namespace: Obj, name: NameHash) -> &mut u8 {
        self.name_changes.entry(namespace).or_default().entry(name).or_default()
    }

    /// A name's first definition is no change, unless someone relied on its absence.
    pub fn name_added(&mut self, namespace: Obj, name: NameHash) -> Vec<Dependent> {
        if self.is_needed(Subject::Name(namespace, name)) { self.name_changed(namespace, name) } else { Vec::new() }
    }

    pub fn name_changed(&mut self, namespace: Obj, name: NameHash) -> Vec<Dependent> {
        let changes = self.changes_mut(namespace, name);
        if *changes >= NAME_CHANGES {
            return Vec::new();
        }
        *changes += 1;
        self.take(Subject::Name(namespace, name))
    }

    pub fn make_variable(&mut self, namespace: Obj, name: NameHash) -> Vec<Dependent> {
        *self.changes_mut(namespace, name) = NAME_CHANGES;
        self.take(Subject::Name(namespace, name))
    }

    pub fn is_stable_name(&self, namespace: Obj, name: NameHash) -> bool {
        self.name_changes.get(&namespace).and_then(|names| names.get(&name)).is_none_or(|&count| count < NAME_CHANGES)
    }

    pub fn is_first_visit(&mut self, namespace: Obj, code_version: u32) -> bool {
        self.visitors.entry(namespace).or_default().insert(code_version)
    }

    /// The dict is dying or being emptied. Nothing that assigns its variables survives this.
    pub fn namespace_lost(&mut self, namespace: Obj) -> Vec<Dependent> {
        self.name_changes.remove(&namespace);
        self.visitors.remove(&namespace);
        self.member_changes.remove(&namespace);
        [self.take(Subject::Namespace(namespace)), self.take(Subject::Members(namespace))].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(number: u64) -> Obj {
        Obj::from_bits(number * 16)
    }

    #[test]
    fn a_dependent_is_reported_once() {
        let mut registry = Registry::default();
        registry.add(Dependent(1), Subject::Class(object(1)));
        registry.add(Dependent(1), Subject::Code(object(2)));
        registry.add(Dependent(2), Subject::Code(object(2)));
        assert_eq!(registry.class_changed(object(1)), [Dependent(1)]);
        assert_eq!(registry.take(Subject::Code(object(2))), [Dependent(2)]);
        assert!(registry.dependents.is_empty() && registry.subjects.is_empty());
    }

    #[test]
    fn a_name_that_keeps_changing_becomes_a_variable_until_its_dict_dies() {
        let mut registry = Registry::default();
        registry.name_added(object(1), 7);
        for _ in 0..NAME_CHANGES {
            assert!(registry.is_stable_name(object(1), 7));
            registry.name_changed(object(1), 7);
        }
        assert!(!registry.is_stable_name(object(1), 7));
        assert!(registry.is_stable_name(object(1), 8));
        registry.namespace_lost(object(1));
        assert!(registry.is_stable_name(object(1), 7));
    }

    #[test]
    fn only_changes_that_cost_something_count_against_a_class() {
        let mut registry = Registry::default();
        for round in 0..MEMBER_CHANGES {
            registry.members_changed(object(1));
            assert!(registry.has_stable_members(object(1)));
            registry.add(Dependent(round.into()), Subject::Members(object(1)));
            registry.members_changed(object(1));
        }
        assert!(!registry.has_stable_members(object(1)));
    }
}
