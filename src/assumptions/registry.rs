//! Who depends on what, and how often each thing has changed. This is plain data.

use std::rc::Weak;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Listener;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DependentId(pub u64);

/// Of an object, which may have died.
type Address = usize;

/// Those who are to be told, oldest first.
pub type Notified = Vec<Weak<dyn Listener>>;

/// A name, by its hash. A collision only makes a change look wider than it is.
pub type NameHash = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The class lives, and neither it nor a base changes.
    Class(Address),
    /// The class that has this dict lives and keeps its bases. Nothing changes in the dict, except that a plain value
    /// may replace another.
    Members(Address),
    /// No recorder has found that the class's instances have reached their final size.
    Shrinking(Address),
    /// The code object lives.
    Code(Address),
    /// The dict lives and is not changed wholesale.
    Namespace(Address),
    /// The name keeps its value in the dict, or stays absent.
    Name(Address, NameHash),
}

/// After this many changes a name is read from its dict.
const NAME_CHANGES: u8 = 2;
/// After this many changes to its members nothing more is assumed about a class.
const MEMBER_CHANGES: u8 = 6;

#[derive(Default)]
pub struct Registry {
    listeners: FxHashMap<DependentId, Weak<dyn Listener>>,
    last_id: u64,
    dependents: FxHashMap<Subject, FxHashSet<DependentId>>,
    subjects: FxHashMap<DependentId, Vec<Subject>>,
    changed_classes: FxHashSet<Address>,
    member_changes: FxHashMap<Address, u8>,
    name_changes: FxHashMap<Address, FxHashMap<NameHash, u8>>,
    /// For each dict, the versions of the code objects that have been seen to run in it.
    visitors: FxHashMap<Address, FxHashSet<u32>>,
}

impl Registry {
    pub fn new_dependent(&mut self, listener: Weak<dyn Listener>) -> DependentId {
        self.last_id += 1;
        self.listeners.insert(DependentId(self.last_id), listener);
        DependentId(self.last_id)
    }

    pub fn remove_dependent(&mut self, dependent: DependentId) {
        self.forget(dependent);
        self.listeners.remove(&dependent);
    }

    pub fn add(&mut self, dependent: DependentId, subject: Subject) {
        if self.dependents.entry(subject).or_default().insert(dependent) {
            self.subjects.entry(dependent).or_default().push(subject);
        }
    }

    pub fn bytes_for(&self, dependent: DependentId) -> usize {
        /// Its entries in both tables, if about two dependents share it.
        const PER_SUBJECT: usize = 128;
        self.subjects.get(&dependent).map_or(0, |subjects| PER_SUBJECT * subjects.len())
    }

    pub fn has(&self, dependent: DependentId, subject: Subject) -> bool {
        self.dependents.get(&subject).is_some_and(|dependents| dependents.contains(&dependent))
    }

    pub fn forget(&mut self, dependent: DependentId) {
        for subject in self.subjects.remove(&dependent).unwrap_or_default() {
            if let Some(others) = self.dependents.get_mut(&subject) {
                others.remove(&dependent);
                if others.is_empty() {
                    self.dependents.remove(&subject);
                }
            }
        }
    }

    /// Returns those who depended on `subject`, and forgets them.
    pub fn take(&mut self, subject: Subject) -> Notified {
        let Some(dependents) = self.dependents.remove(&subject) else { return Vec::new() };
        let mut dependents: Vec<_> = dependents.into_iter().collect();
        dependents.sort_unstable();
        dependents.iter().for_each(|&dependent| self.forget(dependent));
        dependents.iter().filter_map(|dependent| self.listeners.get(dependent).cloned()).collect()
    }

    pub fn class_changed(&mut self, class: Address) -> Notified {
        let dependents = self.take(Subject::Class(class));
        if !dependents.is_empty() {
            self.changed_classes.insert(class);
        }
        dependents
    }

    /// The address now belongs to another class.
    pub fn reset_class(&mut self, class: Address) {
        self.changed_classes.remove(&class);
    }

    pub fn has_changed(&self, class: Address) -> bool {
        self.changed_classes.contains(&class)
    }

    pub fn members_changed(&mut self, members: Address) -> Notified {
        let dependents = self.take(Subject::Members(members));
        if !dependents.is_empty() {
            *self.member_changes.entry(members).or_default() += 1;
        }
        dependents
    }

    pub fn has_stable_members(&self, members: Address) -> bool {
        self.member_changes.get(&members).is_none_or(|&changes| changes < MEMBER_CHANGES)
    }

    pub fn is_needed(&self, subject: Subject) -> bool {
        self.dependents.contains_key(&subject)
    }

    fn changes_mut(&mut self, namespace: Address, name: NameHash) -> &mut u8 {
        self.name_changes.entry(namespace).or_default().entry(name).or_default()
    }

    /// A name's first definition is no change, unless someone relied on its absence.
    pub fn name_added(&mut self, namespace: Address, name: NameHash) -> Notified {
        if self.is_needed(Subject::Name(namespace, name)) { self.name_changed(namespace, name) } else { Vec::new() }
    }

    pub fn name_changed(&mut self, namespace: Address, name: NameHash) -> Notified {
        let changes = self.changes_mut(namespace, name);
        if *changes >= NAME_CHANGES {
            return Vec::new();
        }
        *changes += 1;
        self.take(Subject::Name(namespace, name))
    }

    pub fn make_variable(&mut self, namespace: Address, name: NameHash) -> Notified {
        *self.changes_mut(namespace, name) = NAME_CHANGES;
        self.take(Subject::Name(namespace, name))
    }

    pub fn is_stable_name(&self, namespace: Address, name: NameHash) -> bool {
        self.name_changes.get(&namespace).and_then(|names| names.get(&name)).is_none_or(|&count| count < NAME_CHANGES)
    }

    pub fn is_first_visit(&mut self, namespace: Address, code_version: u32) -> bool {
        self.visitors.entry(namespace).or_default().insert(code_version)
    }

    /// The dict is dying or being emptied. Nothing that assigns its variables survives this.
    pub fn namespace_lost(&mut self, namespace: Address) -> Notified {
        self.name_changes.remove(&namespace);
        self.visitors.remove(&namespace);
        self.member_changes.remove(&namespace);
        [self.take(Subject::Namespace(namespace)), self.take(Subject::Members(namespace))].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Deaf;

    impl Listener for Deaf {
        fn invalidated(self: std::rc::Rc<Self>, _: crate::cpython::Gil, _: crate::reasons::Reason) {}
    }

    fn object(number: usize) -> Address {
        number * 16
    }

    #[test]
    fn a_dependent_is_reported_once() {
        let (mut registry, listeners) =
            (Registry::default(), [0; 2].map(|_| std::rc::Rc::new(Deaf) as std::rc::Rc<dyn Listener>));
        let [first, second] =
            listeners.each_ref().map(|listener| registry.new_dependent(std::rc::Rc::downgrade(listener)));
        let is_only = |told: Notified, index: usize| {
            told.len() == 1 && told[0].ptr_eq(&std::rc::Rc::downgrade(&listeners[index]))
        };
        registry.add(first, Subject::Class(object(1)));
        registry.add(first, Subject::Code(object(2)));
        registry.add(second, Subject::Code(object(2)));
        assert!(is_only(registry.class_changed(object(1)), 0));
        assert!(is_only(registry.take(Subject::Code(object(2))), 1));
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
        for _ in 0..MEMBER_CHANGES {
            registry.members_changed(object(1));
            assert!(registry.has_stable_members(object(1)));
            let dependent = registry.new_dependent(Weak::<Deaf>::new());
            registry.add(dependent, Subject::Members(object(1)));
            registry.members_changed(object(1));
        }
        assert!(!registry.has_stable_members(object(1)));
    }
}
