//! The cache that all sites share for what a class says about a name. It is keyed by the class's version.

use std::cell::Cell;

use crate::cpython::{Class, ClassSlot, Obj, Str, c, imports};
use crate::layout::Key;
use crate::runtime::Runtime;
use crate::uops::Known;

/// How the instances of a class look for their attributes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rules {
    Usual,
    /// There is a `__getattr__` for when the usual rules fail.
    UsualThenHook,
    OfClasses,
    OfModules,
    Custom,
}

/// What a class holds under a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Nothing,
    /// It is no descriptor, and cannot become one.
    Value,
    /// See [`Obj::is_method`].
    Method,
    /// One of `__slots__`.
    Slot,
    /// The `__class__` of `object`.
    OwnClass,
    /// The `__dict__` of classes written in Python.
    OwnDict,
    /// The `__doc__` of `type`, which may call the `__get__` of a docstring.
    TypeDoc,
    /// A descriptor that comes before the instance, and whose `__get__` runs no foreign code and changes nothing.
    Quiet,
    /// It has to be looked at each time.
    Other,
}

/// Where an instance would keep a value of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Nowhere,
    Slot,
    Inline,
    Dict,
}

/// What one version of a class says about one name.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Lookup {
    version: u32,
    /// In the cache it is a strong reference, so that the address cannot come to mean another name.
    name: Option<Str>,
    /// What the class holds under the name. The version vouches for it.
    pub entry: Option<Obj>,
    /// Of the slot or the inline value, or 0.
    pub offset: i32,
    /// How many keys the instances shared when the name was found not to be one.
    shared_keys: u8,
    pub rules: Rules,
    pub sort: Sort,
    pub storage: Storage,
    /// Whether an assignment, and whether `object.__setattr__`, would get as far as the usual rules.
    pub can_store: [bool; 2],
}

/// What `super()` finds for one version of a class.
#[derive(Clone, Copy)]
struct SuperLookup {
    version: u32,
    /// It is among the ancestors of the class, so the version vouches for it.
    start: Option<Obj>,
    /// A strong reference.
    name: Option<Str>,
    entry: Option<Obj>,
}

pub struct AttributeCache {
    lookups: [Cell<Lookup>; 4096],
    super_lookups: [Cell<SuperLookup>; 512],
    /// Strong references to names that the program has computed, by their hashes.
    spellings: [Cell<Option<Str>>; 512],
}

impl AttributeCache {
    pub const fn empty() -> AttributeCache {
        const NONE: Lookup = Lookup {
            version: 0,
            name: None,
            entry: None,
            offset: 0,
            shared_keys: 0,
            rules: Rules::Usual,
            sort: Sort::Nothing,
            storage: Storage::Nowhere,
            can_store: [false; 2],
        };
        AttributeCache {
            lookups: [const { Cell::new(NONE) }; _],
            super_lookups: [const { Cell::new(SuperLookup { version: 0, start: None, name: None, entry: None }) }; _],
            spellings: [const { Cell::new(None) }; _],
        }
    }

    /// Lets go of the names. It writes to no page that is still untouched.
    pub fn clear(&self) {
        // SAFETY: each table has a reference to its names.
        let release = |name: Option<Str>| drop(name.map(|name| unsafe { name.assume_owned() }));
        for cell in self.lookups.iter().filter(|cell| cell.get().name.is_some()) {
            release(cell.replace(Lookup { name: None, ..cell.get() }).name);
        }
        for cell in self.super_lookups.iter().filter(|cell| cell.get().name.is_some()) {
            release(cell.replace(SuperLookup { name: None, ..cell.get() }).name);
        }
        self.spellings.iter().filter(|cell| cell.get().is_some()).for_each(|cell| release(cell.take()));
    }
}

#[inline(always)]
fn place<T>(table: &[T], class: Class, key: usize) -> &T {
    &table[((class.version() as usize * 31) ^ (key >> 4)) % table.len()]
}

#[inline(always)]
fn cache(name: Str) -> &'static AttributeCache {
    &Runtime::get(name.gil()).attributes
}

/// A table has taken `name` in the place of `evicted`.
fn exchange_names(name: Str, evicted: Option<Str>) {
    name.new_ref().leak();
    // SAFETY: the table had a reference to it.
    drop(evicted.map(|evicted| unsafe { evicted.assume_owned() }));
}

/// The lookup, if the cache has it. This calls nothing.
#[inline(always)]
pub(super) fn recall(class: Class, name: Str) -> Option<Lookup> {
    let lookup = place(&cache(name).lookups, class, name.address()).get();
    let may_be_shared_by_now = || {
        lookup.storage == Storage::Inline
            && lookup.offset == 0
            && class.shared_keys().is_some_and(|keys| keys.entry_count() as u8 != lookup.shared_keys)
    };
    (lookup.version == class.version() && lookup.name == Some(name) && !may_be_shared_by_now()).then_some(lookup)
}

#[inline(always)]
pub(super) fn look_up(class: Class, name: Str) -> Lookup {
    match recall(class, name) {
        Some(lookup) => lookup,
        None => look_up_anew(class, name),
    }
}

/// An equal string that is likely to be in the cache. A name that the program computes is a new object each time.
#[inline(always)]
pub(super) fn usual_spelling(name: Str) -> Str {
    const LONGEST: usize = 128;
    if name.is_interned() || name.len() > LONGEST { name } else { remembered_spelling(name) }
}

#[inline(never)]
fn remembered_spelling(name: Str) -> Str {
    let spellings = &cache(name).spellings;
    let spelling = &spellings[name.hash_value() as usize % spellings.len()];
    spelling.get().filter(|usual| usual.has_same_text(name)).unwrap_or_else(|| {
        exchange_names(name, spelling.replace(Some(name)));
        name
    })
}

#[cold]
fn look_up_anew(class: Class, name: Str) -> Lookup {
    // Looking a name up gives the class a version, if it can still have one.
    let entry = class.lookup(name);
    let slot = entry.and_then(|entry| class.member_offset(entry, false));
    let is_writable = slot == entry.and_then(|entry| class.member_offset(entry, true));
    let storage = match () {
        () if slot.is_some() => Storage::Slot,
        () if class.values_offset().is_some() => Storage::Inline,
        () if class.dict_offset() == Some(0) => Storage::Nowhere,
        () => Storage::Dict,
    };
    let lookup = Lookup {
        version: class.version(),
        name: Some(name),
        entry,
        offset: slot.or_else(|| class.inline_offset(name)).unwrap_or(0) as i32,
        shared_keys: class.shared_keys().map_or(0, |keys| keys.entry_count() as u8),
        rules: rules_of(class),
        sort: if slot.is_some() { Sort::Slot } else { entry.map_or(Sort::Nothing, |entry| sort_of(class, entry)) },
        storage,
        can_store: [class.has_plain_setattr(), class.built_in_base().is(Known::Object)].map(|can| can && is_writable),
    };
    if lookup.version != 0 {
        exchange_names(name, place(&cache(name).lookups, class, name.address()).replace(lookup).name);
    }
    lookup
}

fn rules_of(class: Class) -> Rules {
    match () {
        () if class.has_plain_getattr() => Rules::Usual,
        () if class.shares_slot(ClassSlot::GetAttr, Known::Type) => Rules::OfClasses,
        () if class.shares_slot(ClassSlot::GetAttr, Known::Module) => Rules::OfModules,
        () if class.starts_with_plain_getattr() => Rules::UsualThenHook,
        () => Rules::Custom,
    }
}

fn sort_of(class: Class, entry: Obj) -> Sort {
    let Some((owner, name)) = entry.as_getset().filter(|getset| class.is_subclass_of(getset.0)) else {
        return match () {
            () if entry.is_plain_value() => Sort::Value,
            () if entry.is_method() => Sort::Method,
            () if entry.only_reads() => Sort::Quiet,
            () => Sort::Other,
        };
    };
    let has_managed_dict = class.dict_offset() == Some(c(Key::MANAGED_DICT_OFFSET));
    match name.ascii().unwrap_or_default() {
        b"__class__" if owner.is(Known::Object) => Sort::OwnClass,
        b"__dict__" if owner.is(Known::Object) && has_managed_dict => Sort::OwnDict,
        b"__doc__" if owner.is(Known::Type) => Sort::TypeDoc,
        b"__name__" | b"__qualname__" | b"__module__" | b"__mro__" | b"__bases__" | b"__dict__"
            if owner.is(Known::Type) =>
        {
            Sort::Quiet
        }
        b"__name__" | b"__qualname__" | b"__module__" | b"__doc__" if owner.is(Known::Function) => Sort::Quiet,
        b"args" | b"__traceback__" | b"__context__" | b"__cause__"
            if owner == imports::PyExc_BaseException(owner.gil()) =>
        {
            Sort::Quiet
        }
        _ => Sort::Other,
    }
}

/// As [`Class::lookup_after`].
#[inline]
pub(super) fn look_up_after(class: Class, start: Obj, name: Str) -> Option<Obj> {
    let slot = || place(&cache(name).super_lookups, class, name.address() ^ start.address());
    let known = slot().get();
    if known.version == class.version() && known.start == Some(start) && known.name == Some(name) {
        return known.entry;
    }
    let entry = class.lookup_after(start, name)?;
    // That gives the class a version, if it can still have one.
    class.lookup(name);
    if class.version() != 0 {
        let lookup = SuperLookup { version: class.version(), start: Some(start), name: Some(name), entry: Some(entry) };
        exchange_names(name, slot().replace(lookup).name);
    }
    Some(entry)
}
