//! What can be read off a class without running any code.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use super::object::{Obj, Owned};
use super::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static PyObject_GenericGetAttr;
    static PyObject_GenericSetAttr;
    fn PyUnicode_InternFromString(text: *const libc::c_char) -> Owned;
    fn PyErr_Clear();
    fn PyType_IsSubtype(class: Obj, base: Obj) -> i32;
    fn PyType_GetDict(class: Obj) -> Owned;
    fn _PyType_Lookup(class: Obj, name: Obj) -> Obj;
    fn _PyDictKeys_StringLookupSplit(keys: Ptr, name: Obj) -> isize;
}

/// A name in the source, with the string that stands for it.
pub struct Name(pub &'static str, pub OnceLock<Obj>);

#[linkme::distributed_slice]
pub static NAMES: [Name];

/// An interned string that lives for ever.
macro_rules! interned {
    ($text:literal) => {{
        use $crate::cpython::class::{NAMES, Name};
        #[linkme::distributed_slice(NAMES)]
        static NAME: Name = Name($text, std::sync::OnceLock::new());
        *NAME.1.get().expect("the names have been interned")
    }};
}
pub(crate) use interned;

/// Makes every string that [`interned!`] names, so that no later use can run out of memory.
pub fn intern_names() -> Option<()> {
    NAMES.iter().try_for_each(|name| name.1.set(try_intern(name.0)?.release()).ok())
}

/// Null, with an exception set, if there is no memory for it.
pub fn intern_text(text: &str) -> Owned {
    let text = std::ffi::CString::new(text).expect("a name has no null character");
    PyUnicode_InternFromString(text.as_ptr())
}

/// The same for a probe, which must raise nothing.
pub fn try_intern(text: &str) -> Option<Owned> {
    let name = intern_text(text).present();
    if name.is_none() {
        PyErr_Clear();
    }
    name
}

/// What an object is to the lookup of attributes.
impl Obj {
    #[inline]
    pub fn has_get(self) -> bool {
        !self.class().type_slot(Key::PyTypeObject_tp_descr_get).is_null()
    }

    #[inline]
    pub fn has_set(self) -> bool {
        !self.class().type_slot(Key::PyTypeObject_tp_descr_set).is_null()
    }

    /// Whether it is no descriptor, and can never become one.
    pub fn is_plain_value(self) -> bool {
        !self.class().can_be_replaced() && !self.has_get() && !self.has_set()
    }

    /// Whether calling it with the instance first is the same as binding it and calling that.
    #[inline]
    pub fn is_method(self) -> bool {
        let class = self.class();
        class.has_flag(Key::Py_TPFLAGS_METHOD_DESCRIPTOR)
            && class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE)
            && !self.has_set()
    }

    #[inline]
    pub fn is_class(self) -> bool {
        self.class().has_flag(Key::Py_TPFLAGS_TYPE_SUBCLASS)
    }
}

/// These are for objects that are classes.
impl Obj {
    /// Whether a slot is filled in one of the tables of slots, such as `tp_as_number`.
    #[inline]
    pub fn has_slot(self, table: Key, slot: Key) -> bool {
        self.type_slot(table).non_null().is_some_and(|table| !table.get::<Ptr>(slot).is_null())
    }

    /// The method resolution order, which starts with the class itself. An unfinished or dying class has none.
    pub fn ancestors<'a>(self) -> &'a [Obj] {
        self.get::<Obj>(Key::PyTypeObject_tp_mro).present().map_or(&[], Obj::tuple_items)
    }

    /// Whether the method resolution order starts with the class and holds just its direct and indirect bases. A custom
    /// `mro()` may return any classes, but CPython keeps a class's slots up to date only with those.
    pub fn descends_from_its_mro(self) -> bool {
        let bases = |class: &Obj| class.get::<Obj>(Key::PyTypeObject_tp_bases).tuple_items();
        let order = self.ancestors();
        let inherited: FxHashSet<Obj> = order.iter().flat_map(bases).copied().collect();
        order.first() == Some(&self) && inherited == order[1..].iter().copied().collect()
    }

    /// Whether an instance's `__class__` can be assigned.
    pub fn can_be_replaced(self) -> bool {
        !self.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE) || self.is_subclass_of(Known::Module.into())
    }

    /// The class's own dict, borrowed.
    pub fn members(self) -> Obj {
        PyType_GetDict(self).0
    }

    /// The class and the bases that decide the layout of its instances, nearest first.
    pub fn lineage(self) -> impl Iterator<Item = Obj> {
        std::iter::successors(Some(self), |class| class.get::<Obj>(Key::PyTypeObject_tp_base).present())
    }

    /// The nearest of those that is surely not written in Python.
    pub fn built_in_base(self) -> Obj {
        let is_from_c = |class: &Obj| {
            class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE)
                || !class.get::<Obj>(Key::PyHeapTypeObject_ht_module).is_null()
        };
        self.lineage().find(is_from_c).unwrap_or(self)
    }

    /// For a subclass of `tuple`: whether instances have no finalizer, no dict, no slots and no weak references.
    pub fn holds_only_items(self) -> bool {
        let absent = [Key::PyTypeObject_tp_finalize, Key::PyTypeObject_tp_del, Key::PyTypeObject_tp_weaklistoffset];
        self.shares_slot(Key::PyTypeObject_tp_basicsize, Known::Tuple)
            && self.dict_offset() == Some(0)
            && absent.into_iter().all(|member| self.type_slot(member).is_null())
    }

    /// What `isinstance` says of any instance and `expected`, if the classes alone decide it.
    pub fn instances_belong_to(self, expected: Obj) -> Option<bool> {
        if self == expected {
            return Some(true);
        }
        let is_ordinary = expected.is_a(Known::Type)
            || expected.is_class() && expected.class().inherits(interned!("__instancecheck__"), Known::Type);
        if !is_ordinary || self.is_subclass_of(expected) {
            return is_ordinary.then_some(true);
        }
        // Before it says no, `isinstance` asks the instance for its `__class__`.
        self.tells_own_class().then_some(false)
    }

    /// Whether the `__class__` of an instance is this class.
    pub fn tells_own_class(self) -> bool {
        let is_like = |other| self.shares_slot(Key::PyTypeObject_tp_getattro, other);
        (self.starts_with_plain_getattr() || is_like(Known::Type) || is_like(Known::Module))
            && self.inherits(interned!("__class__"), Known::Object)
    }

    pub fn is_subclass_of(self, base: Obj) -> bool {
        PyType_IsSubtype(self, base) != 0
    }

    /// The C function in one of the class's slots, or null.
    #[inline]
    pub fn type_slot(self, slot: Key) -> Ptr {
        self.get(slot)
    }

    #[inline]
    pub fn shares_slot(self, slot: Key, with: Known) -> bool {
        self.type_slot(slot) == Obj::from(with).type_slot(slot)
    }

    /// What the class or its nearest base holds under a name, borrowed.
    #[inline]
    pub fn lookup(self, name: Obj) -> Option<Obj> {
        _PyType_Lookup(self, name).present()
    }

    /// Whether the class finds the same thing under a name as `base` does.
    pub fn inherits(self, name: Obj, base: Known) -> bool {
        self.lookup(name) == Obj::from(base).lookup(name)
    }

    /// Whether the attributes of instances are found by the usual rules and by nothing else.
    #[inline]
    pub fn has_plain_getattr(self) -> bool {
        self.type_slot(Key::PyTypeObject_tp_getattro) == PyObject_GenericGetAttr()
    }

    /// Whether the usual rules are tried first. There may be a `__getattr__` for when they fail.
    pub fn starts_with_plain_getattr(self) -> bool {
        let is_plain = |method: Obj| {
            method.is_a(Known::WrapperDescriptor)
                && method.get::<Ptr>(Key::PyWrapperDescrObject_d_wrapped) == PyObject_GenericGetAttr()
                && self.is_subclass_of(method.get(Key::PyDescrObject_d_type))
        };
        self.has_plain_getattr()
            || !self.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE)
                && self.lookup(interned!("__getattr__")).is_some()
                && self.lookup(interned!("__getattribute__")).is_some_and(is_plain)
    }

    #[inline]
    pub fn has_plain_setattr(self) -> bool {
        self.type_slot(Key::PyTypeObject_tp_setattro) == PyObject_GenericSetAttr()
    }

    /// Where instances keep the pointer to their dict: `Some(0)` if they have none, and `None` if
    /// the place depends on the instance.
    #[inline]
    pub fn dict_offset(self) -> Option<i64> {
        if self.has_flag(Key::Py_TPFLAGS_MANAGED_DICT) {
            return Some(c(Key::MANAGED_DICT_OFFSET));
        }
        Some(self.get(Key::PyTypeObject_tp_dictoffset)).filter(|&offset| offset >= 0)
    }

    /// Where the inline values of instances begin, if they have any.
    #[inline]
    pub fn values_offset(self) -> Option<i64> {
        self.has_flag(Key::Py_TPFLAGS_INLINE_VALUES).then(|| self.get(Key::PyTypeObject_tp_basicsize))
    }

    /// For a class with inline values: where an instance keeps the named one.
    pub fn inline_offset(self, name: Obj) -> Option<i64> {
        let values = self.values_offset()?;
        let index = _PyDictKeys_StringLookupSplit(self.get(Key::PyHeapTypeObject_ht_cached_keys), name);
        (index >= 0).then(|| values + c(Key::PyDictValues_values) + 8 * index as i64)
    }

    /// Where instances keep the object that a member descriptor stands for, if reading it, or
    /// storing it, involves nothing else.
    pub fn member_offset(self, descriptor: Obj, storing: bool) -> Option<i64> {
        if !descriptor.is_a(Known::MemberDescriptor) || !self.is_subclass_of(descriptor.get(Key::PyDescrObject_d_type))
        {
            return None;
        }
        let member: Ptr = descriptor.get(Key::PyMemberDescrObject_d_member);
        // Other flags ask for an audit event, or count the offset from the end of a tuple's items.
        let refused = if storing { -1 } else { !c(Key::Py_READONLY) };
        // The members of built-in classes are also reached through fields of their own.
        let is_slot = !descriptor.get::<Obj>(Key::PyDescrObject_d_type).has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE);
        (is_slot
            && i64::from(member.get::<i32>(Key::PyMemberDef_type)) == c(Key::Py_T_OBJECT_EX)
            && i64::from(member.get::<i32>(Key::PyMemberDef_flags)) & refused == 0)
            .then(|| member.get(Key::PyMemberDef_offset))
    }
}
