//! What each class says about each name, for sites that meet many classes. All of them share one cache.

use std::cell::Cell;

use super::Runtime;
use crate::cpython::comparison::Undecided;
use crate::cpython::{Class, ClassSlot, InlineValues, Name, Obj, ObjCell, Str, c};
use crate::layout::Key;
use crate::uops::Known;

/// How a class finds the attributes of its instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    Usual,
    /// The usual rules, and then `__getattr__`.
    WithGetattr,
    /// As `type` does.
    OfClasses,
    OfModules,
    Other,
}

/// What a class holds under a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Absent,
    /// No descriptor, now or later.
    Value,
    /// See [`Obj::is_method`].
    Method,
    /// One of `__slots__`.
    Slot,
    /// It has to be asked what it is.
    Other,
}

/// Where the usual case has an attribute. Those up to `InDict` say where an instance would keep a value of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Slot,
    Inline,
    /// Instances have inline values, but the name is not among their keys.
    Unshared,
    NoDict,
    InDict,
    /// It is `__class__`, and means what it usually does.
    OwnClass,
    Property,
    /// The instance is a class or a module, and its own class has no say.
    Class,
    Module,
    Other,
}

impl Shape {
    pub const ALL: [Shape; 10] = {
        use Shape::*;
        [Slot, Inline, Unshared, NoDict, InDict, OwnClass, Property, Class, Module, Other]
    };

    fn of(lookup: &Lookup, class: Class, name: Str) -> Shape {
        match (lookup.rules, lookup.entry) {
            (Rules::Other, _) => Shape::Other,
            _ if name == class.gil().name(Name::Class) && class.tells_own_class() => Shape::OwnClass,
            (Rules::Usual, Entry::Other) if lookup.held.is_some_and(|held| held.is_a(Known::Property)) => {
                Shape::Property
            }
            (Rules::OfClasses, Entry::Absent | Entry::Value | Entry::Method) => Shape::Class,
            (Rules::OfModules, Entry::Absent) => Shape::Module,
            (Rules::OfClasses | Rules::OfModules, _) => Shape::Other,
            (_, Entry::Slot) => Shape::Slot,
            _ if lookup.offset != 0 => Shape::Inline,
            _ if lookup.validity != 0 => Shape::Unshared,
            _ if lookup.has_dict => Shape::InDict,
            _ => Shape::NoDict,
        }
    }
}

/// What one version of a class says about one name.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Lookup {
    version: u32,
    /// Where an instance keeps its own value, or 0.
    offset: u16,
    /// In the cache it is a strong reference, so that the address cannot come to mean another name.
    name: Option<Str>,
    /// What the class holds under the name. The version vouches for it.
    pub held: Option<Obj>,
    /// Where an instance says whether its inline values are valid, or 0 if it has none.
    validity: u16,
    /// How many keys the instances shared when the name was found not to be one.
    shared_keys: u8,
    has_dict: bool,
    pub entry: Entry,
    pub rules: Rules,
    pub shape: Shape,
    can_store: bool,
}

pub enum Found {
    Own(Obj),
    Inherited(Obj),
    Nothing,
}

pub struct AttributeCache([Cell<Lookup>; 8192]);

impl AttributeCache {
    /// It is all zeros, so it takes no room until it is used.
    pub const fn empty() -> AttributeCache {
        const NONE: Lookup = Lookup {
            version: 0,
            offset: 0,
            name: None,
            held: None,
            validity: 0,
            shared_keys: 0,
            has_dict: false,
            entry: Entry::Absent,
            rules: Rules::Usual,
            shape: Shape::Slot,
            can_store: false,
        };
        AttributeCache([const { Cell::new(NONE) }; _])
    }
}

#[inline(always)]
fn place(class: Class, name: Str) -> &'static Cell<Lookup> {
    let lookups = &Runtime::get(class.gil()).attributes.0;
    &lookups[((class.version() as usize * 31) ^ (name.address() >> 4)) % lookups.len()]
}

/// What the cache has for the class and the name. It is only good until the next lookup, and an instance may have come
/// by an inline value that it does not know of.
#[inline(always)]
pub fn listed<'a>(class: Class, name: Str) -> Option<&'a Lookup> {
    // SAFETY: see above.
    let lookup = unsafe { &*place(class, name).as_ptr() };
    (lookup.version == class.version() && lookup.name == Some(name)).then_some(lookup)
}

#[inline(always)]
pub fn look_up(class: Class, name: Str) -> Lookup {
    let is_current = |lookup: &&Lookup| lookup.offset != 0 || lookup.validity == 0 || lookup.knows_keys(class);
    listed(class, name).filter(is_current).copied().unwrap_or_else(|| look_up_anew(class, name))
}

fn rules_of(class: Class) -> Rules {
    match () {
        () if class.has_plain_getattr() => Rules::Usual,
        () if class.shares_slot(ClassSlot::GetAttr, Known::Type) => Rules::OfClasses,
        () if class.shares_slot(ClassSlot::GetAttr, Known::Module) => Rules::OfModules,
        () if class.starts_with_plain_getattr() => Rules::WithGetattr,
        () => Rules::Other,
    }
}

#[cold]
pub fn look_up_anew(class: Class, name: Str) -> Lookup {
    // Looking a name up gives the class a version, if it can still have one.
    let held = class.lookup(name);
    let slot = held.and_then(|held| class.member_offset(held, false));
    let validity = class.values_offset().map_or(Ok(0), |offset| u16::try_from(offset + c(Key::PyDictValues_valid)));
    let offset = u16::try_from(slot.or_else(|| class.inline_offset(name)).unwrap_or(0));
    let mut lookup = Lookup {
        version: class.version(),
        offset: offset.unwrap_or(0),
        name: Some(name),
        held,
        validity: validity.unwrap_or(0),
        shared_keys: class.shared_keys().map_or(0, |keys| keys.entry_count() as u8),
        has_dict: class.dict_offset() != Some(0),
        entry: match held {
            None => Entry::Absent,
            Some(_) if slot.is_some() => Entry::Slot,
            Some(held) if held.is_method() => Entry::Method,
            Some(held) if held.is_plain_value() => Entry::Value,
            Some(_) => Entry::Other,
        },
        rules: if validity.and(offset).is_ok() { rules_of(class) } else { Rules::Other },
        shape: Shape::Other,
        can_store: class.has_plain_setattr()
            && offset.is_ok()
            && slot == held.and_then(|held| class.member_offset(held, true)),
    };
    lookup.shape = Shape::of(&lookup, class, name);
    if lookup.version != 0 {
        name.new_ref().leak();
        // SAFETY: the cache had a reference to it.
        drop(place(class, name).replace(lookup).name.map(|evicted| unsafe { evicted.assume_owned() }));
    }
    lookup
}

// Each owner here is an instance of the lookup's class.
impl Lookup {
    /// Whether the class has a descriptor that comes before an instance's own value, other than a slot.
    #[inline(always)]
    pub fn is_overridden(&self) -> bool {
        self.entry == Entry::Other && self.held.is_some_and(Obj::has_set)
    }

    #[inline(always)]
    fn knows_keys(&self, class: Class) -> bool {
        class.shared_keys().is_some_and(|keys| keys.entry_count() as u8 == self.shared_keys)
    }

    #[inline(always)]
    fn values(&self, owner: Obj) -> Option<InlineValues> {
        // SAFETY: the owner's class has given the offset.
        (self.validity != 0).then(|| unsafe { owner.values_at(i64::from(self.validity) - c(Key::PyDictValues_valid)) })
    }

    #[inline(always)]
    pub fn has_values(&self, owner: Obj) -> bool {
        self.values(owner).is_some_and(InlineValues::are_valid)
    }

    /// For [`Shape::Unshared`]: whether the instance is sure to have no value of its own.
    #[inline(always)]
    pub fn is_unshared(&self, owner: Obj) -> bool {
        self.has_values(owner) && self.knows_keys(owner.class())
    }

    /// The slot or the inline value, unless a descriptor comes first. The latter must be valid.
    #[inline(always)]
    pub fn at_offset(&self, owner: Obj) -> Option<Obj> {
        // SAFETY: the owner's class has given the offset.
        (self.offset != 0 && !self.is_overridden()).then(|| unsafe { owner.cell_at(self.offset.into()) }.get())?
    }

    /// The value in the dict of an instance without valid inline values, or that there is none, if that is quick to see.
    #[inline(always)]
    pub fn in_dict(&self, owner: Obj, name: Str) -> Option<Option<Obj>> {
        owner.own_dict().filter(|_| !self.is_overridden())?.map_or(Some(None), |dict| dict.find_name(name))
    }

    /// What the usual rules find, short of asking a descriptor. The lookup must have come from [`look_up`].
    #[inline(always)]
    pub fn find(&self, owner: Obj, name: Str) -> Result<Found, Undecided> {
        let own = match () {
            () if self.is_overridden() => return Err(Undecided),
            () if self.entry == Entry::Slot => Some(self.at_offset(owner).ok_or(Undecided)?),
            () if self.has_values(owner) => self.at_offset(owner),
            () if !self.has_dict => None,
            () => self.in_dict(owner, name).map_or_else(|| search_dict(owner, name), Ok)?,
        };
        Ok(own.map(Found::Own).or(self.held.map(Found::Inherited)).unwrap_or(Found::Nothing))
    }

    /// The offset at which a value can simply be stored.
    #[inline(always)]
    pub fn place_to_store(&self, owner: Obj) -> Option<i32> {
        // SAFETY: an instance with inline values has a managed dict.
        let has_dict = || unsafe { owner.cell_at(c(Key::MANAGED_DICT_OFFSET)) }.get().is_some();
        let is_inline = || !self.is_overridden() && self.has_values(owner) && !has_dict();
        (self.can_store && self.offset != 0 && (self.entry == Entry::Slot || is_inline())).then_some(self.offset.into())
    }

    /// That place was empty until now.
    #[inline(always)]
    pub fn note_filled(&self, owner: Obj) {
        if let Some(values) = self.values(owner).filter(|_| self.entry != Entry::Slot) {
            let first = i64::from(self.validity) - c(Key::PyDictValues_valid) + c(Key::PyDictValues_values);
            values.note_inserted((i64::from(self.offset) - first) as usize / 8);
        }
    }

    /// Whether storing comes down to that in the instance's dict, if it has one.
    pub fn stores_in_dict(&self) -> bool {
        self.can_store && self.entry != Entry::Slot && !self.is_overridden()
    }
}

#[cold]
fn search_dict(owner: Obj, name: Str) -> Result<Option<Obj>, Undecided> {
    Ok(owner.own_dict().flatten().ok_or(Undecided)?.find(*name)?.and_then(ObjCell::get))
}
