//! What can be read off a class without running any code.

use std::ffi::CStr;

use rustc_hash::FxHashSet;

use super::descriptors::{MemberDef, MemberDescriptor, WrapperDescriptor};
use super::{Dict, Keys, Obj, Owned, Str, Tuple, WeakReference, object_view};
use crate::cpython::imports::{self, Import};
use crate::cpython::memory::structs::{PyHeapTypeObject, PyTypeObject, PyVarObject};
use crate::cpython::memory::{Extends, Live, Presents, members};
use crate::cpython::{Name, binding, c};
use crate::layout::Key;
use crate::uops::Known;

object_view! {
    pub struct Class(PyTypeObject) of Type if |object| object.class().has_flag(Key::Py_TPFLAGS_TYPE_SUBCLASS);
}

// SAFETY: it begins with `PyObject_VAR_HEAD`.
unsafe impl Extends<PyVarObject> for PyTypeObject {}

macro_rules! class_slots {
    ($($slot:ident = $member:ident,)*) => {
        /// A member of a class that holds a C function, or null.
        #[derive(Clone, Copy, Debug)]
        pub enum ClassSlot { $($slot,)* }

        impl Class {
            /// The address of the function, for comparing.
            #[inline(always)]
            pub fn slot(self, slot: ClassSlot) -> usize {
                let member = match slot { $(ClassSlot::$slot => self.0.address_of(PyTypeObject::$member).cast(),)* };
                // SAFETY: each of these members is a pointer.
                unsafe { member.cell() }.get()
            }
        }
    };
}

class_slots! {
    Alloc = tp_alloc,
    Call = tp_call,
    Dealloc = tp_dealloc,
    Del = tp_del,
    DescrGet = tp_descr_get,
    DescrSet = tp_descr_set,
    Finalize = tp_finalize,
    GetAttr = tp_getattro,
    Hash = tp_hash,
    Init = tp_init,
    Iter = tp_iter,
    IterItem = _tp_iteritem,
    IterNext = tp_iternext,
    New = tp_new,
    RichCompare = tp_richcompare,
    SetAttr = tp_setattro,
    Vectorcall = tp_vectorcall,
}

/// Something that a class can do by one of several slots in its tables.
#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    /// `__bool__` or `__len__`.
    Truth,
    /// `+` and `*` as a sequence has them.
    Concatenation,
}

impl Class {
    members! {
        pub fn name: &'static CStr = PyTypeObject::tp_name;
        /// Zero unless a lookup has given it one since it last changed.
        pub fn version: u32 = PyTypeObject::tp_version_tag;
        /// A bit for each type watcher.
        pub fn watchers: u8 = PyTypeObject::tp_watched;
        pub fn instance_size: i64 = PyTypeObject::tp_basicsize;
        /// The base that decides the layout of instances.
        pub fn base: Option<Class> = PyTypeObject::tp_base;
        pub(in crate::cpython) fn item_size: usize = PyTypeObject::tp_itemsize;
        pub(in crate::cpython) fn weak_list_offset: i64 = PyTypeObject::tp_weaklistoffset;
        pub(super) fn vectorcall_offset: i64 = PyTypeObject::tp_vectorcall_offset;
        fn flags: i64 = PyTypeObject::tp_flags;
        fn order: Option<Tuple> = PyTypeObject::tp_mro;
        fn bases: Tuple = PyTypeObject::tp_bases;
    }

    #[inline(always)]
    pub fn has_flag(self, flag: Key) -> bool {
        self.flags() & c(flag) != 0
    }

    #[inline(always)]
    pub fn is_mutable(self) -> bool {
        !self.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE)
    }

    #[inline(always)]
    pub fn has_slot(self, slot: ClassSlot) -> bool {
        self.slot(slot) != 0
    }

    #[inline(always)]
    pub fn shares_slot(self, slot: ClassSlot, with: Known) -> bool {
        self.slot(slot) == self.gil().class(with).slot(slot)
    }

    #[inline]
    pub fn supports(self, protocol: Protocol) -> bool {
        use crate::cpython::memory::structs::{PyMappingMethods as M, PyNumberMethods as N, PySequenceMethods as S};
        // SAFETY: each table is null, or lives as long as the class.
        let (number, mapping, sequence) = unsafe {
            let class = self.0;
            let (number, mapping) = (class.get(PyTypeObject::tp_as_number), class.get(PyTypeObject::tp_as_mapping));
            (number.optional(), mapping.optional(), class.get(PyTypeObject::tp_as_sequence).optional())
        };
        match protocol {
            Protocol::Truth => {
                number.is_some_and(|table| !table.get(N::nb_bool).is_null())
                    || mapping.is_some_and(|table| !table.get(M::mp_length).is_null())
                    || sequence.is_some_and(|table| !table.get(S::sq_length).is_null())
            }
            Protocol::Concatenation => sequence.is_some_and(|table| {
                table.get(S::sq_concat).or(table.get(S::sq_inplace_concat)).is_some()
                    || !table.get(S::sq_repeat).is_null()
                    || !table.get(S::sq_inplace_repeat).is_null()
            }),
        }
    }

    #[inline(always)]
    fn heap_part(self) -> Option<Live<PyHeapTypeObject>> {
        // SAFETY: the flag says which struct it has.
        self.has_flag(Key::Py_TPFLAGS_HEAPTYPE).then(|| unsafe { self.0.ptr().cast().live() })
    }

    /// The extension module that has defined it, if it says so.
    pub fn defining_module(self) -> Option<Obj> {
        // SAFETY: it is null or an object.
        unsafe { Presents::from_c(self.heap_part()?.get(PyHeapTypeObject::ht_module)) }
    }

    /// Whether CPython frees its instances as it does those of any `class` statement.
    #[inline(always)]
    pub fn is_written_in_python(self) -> bool {
        self.slot(ClassSlot::Dealloc) == binding::subtype_dealloc()
    }

    /// The `__slots__` that the class adds to its base's.
    #[inline(always)]
    pub fn own_slots(self) -> impl ExactSizeIterator<Item = MemberDef> {
        let count = self.heap_part().map_or(0, |_| self.0.get(PyVarObject::ob_size) as usize);
        let members = self.0.get(PyTypeObject::tp_members);
        // SAFETY: the size of a heap class is the number of its members.
        (0..count).map(move |index| MemberDef(unsafe { members.nth(index as i64).live() }))
    }

    /// The method resolution order, which starts with the class itself. An unfinished or dying class has none.
    pub fn ancestors<'a>(self) -> &'a [Class] {
        // SAFETY: CPython checks that the order holds only classes.
        self.order().map_or(&[], |order| unsafe { order.items_as() })
    }

    /// Whether the method resolution order starts with the class and holds just its direct and indirect bases. A custom
    /// `mro()` may return any classes, but CPython keeps a class's slots up to date only with those.
    pub fn descends_from_its_mro(self) -> bool {
        let order = self.ancestors();
        let inherited: FxHashSet<Obj> = order.iter().flat_map(|class| class.bases().items()).copied().collect();
        order.first() == Some(&self) && inherited == order[1..].iter().map(|&class| *class).collect()
    }

    /// Whether an instance's `__class__` can be assigned.
    pub fn can_be_replaced(self) -> bool {
        self.is_mutable() || self.is_subclass_of(self.gil().class(Known::Module))
    }

    /// The class's own dict. The class must be ready.
    pub fn members(self) -> Dict {
        imports::PyType_GetDict(self).expect("a class that is ready has a dict").get()
    }

    /// The class and the bases that decide the layout of its instances, nearest first.
    pub fn lineage(self) -> impl Iterator<Item = Class> {
        std::iter::successors(Some(self), |class| class.base())
    }

    /// The nearest of those that is surely not written in Python.
    pub fn built_in_base(self) -> Class {
        self.lineage().find(|class| !class.is_mutable() || class.defining_module().is_some()).unwrap_or(self)
    }

    pub fn has_finalizer(self) -> bool {
        self.has_slot(ClassSlot::Finalize) || self.has_slot(ClassSlot::Del)
    }

    /// For a subclass of `tuple`: whether instances have no finalizer, no dict, no slots and no weak references.
    pub fn holds_only_items(self) -> bool {
        self.instance_size() == self.gil().class(Known::Tuple).instance_size()
            && self.dict_offset() == Some(0)
            && !self.has_finalizer()
            && self.weak_list_offset() == 0
    }

    /// What `isinstance` says of any instance and `expected`, if the classes alone decide it.
    pub fn instances_belong_to(self, expected: Obj) -> Option<bool> {
        if *self == expected {
            return Some(true);
        }
        let is_ordinary =
            |class: &Class| class.is_a(Known::Type) || class.class().inherits(Name::InstanceCheck, Known::Type);
        if self.is_subclass_of(expected.downcast().filter(is_ordinary)?) {
            return Some(true);
        }
        // Before it says no, `isinstance` asks the instance for its `__class__`.
        self.tells_own_class().then_some(false)
    }

    /// Whether the `__class__` of an instance is this class.
    pub fn tells_own_class(self) -> bool {
        let is_like = |other| self.shares_slot(ClassSlot::GetAttr, other);
        (self.starts_with_plain_getattr() || is_like(Known::Type) || is_like(Known::Module))
            && self.inherits(Name::Class, Known::Object)
    }

    pub fn is_subclass_of(self, base: Class) -> bool {
        imports::PyType_IsSubtype(self, base) != 0
    }

    /// What the class or its nearest base holds under a name.
    #[inline]
    pub fn lookup(self, name: Str) -> Option<Obj> {
        imports::_PyType_Lookup(self, *name)
    }

    /// What `super(start, instance)` finds under a name, among the classes that follow `start` in this one's order.
    pub fn lookup_after(self, start: Obj, name: Str) -> Option<Obj> {
        (name != self.gil().name(Name::Class)).then_some(())?;
        for &base in self.ancestors().iter().skip_while(|&&base| *base != start).skip(1) {
            let keys = Some(base.members().keys()).filter(|keys| keys.is_of_strings())?;
            if let Some(place) = keys.value_of_name(name) {
                return place.get();
            }
        }
        None
    }

    /// The classes that name it as a base. Only a heap class has any here.
    pub fn subclasses(self) -> impl Iterator<Item = Class> {
        // SAFETY: that of a heap class is null, or a dict of weak references.
        let table =
            self.heap_part().and_then(|_| unsafe { Option::<Dict>::from_c(self.0.get(PyTypeObject::tp_subclasses)) });
        let references = table.into_iter().flat_map(|table| table.keys().entries_from(0));
        references.filter_map(|entry| entry.2.get()?.exactly::<WeakReference>()?.referent()?.downcast())
    }

    /// What the `__new__` of its native base makes without arguments.
    ///
    /// # Safety
    ///
    /// That is the `__new__` that its instances need.
    pub unsafe fn new_by_native_base(self) -> Option<Owned> {
        type New = unsafe extern "C" fn(Class, Tuple, Option<Dict>) -> Option<Owned>;
        let no_arguments = Tuple::new(self.gil(), &[])?;
        // SAFETY: by the contract. That is the type of the slot.
        unsafe { std::mem::transmute::<usize, New>(self.native_base().slot(ClassSlot::New))(self, *no_arguments, None) }
    }

    pub fn lookup_name(self, name: Name) -> Option<Obj> {
        self.lookup(self.gil().name(name))
    }

    /// Whether the class finds the same thing under a name as `base` does.
    pub fn inherits(self, name: Name, base: Known) -> bool {
        self.lookup_name(name) == self.gil().class(base).lookup_name(name)
    }

    /// Whether the attributes of instances are found by the usual rules and by nothing else.
    #[inline]
    pub fn has_plain_getattr(self) -> bool {
        self.slot(ClassSlot::GetAttr) == Import::PyObject_GenericGetAttr.address()
    }

    /// Whether the usual rules are tried first. There may be a `__getattr__` for when they fail.
    pub fn starts_with_plain_getattr(self) -> bool {
        let is_plain = |method: WrapperDescriptor| {
            method.wrapped() == Import::PyObject_GenericGetAttr.address() && self.is_subclass_of(method.owner())
        };
        self.has_plain_getattr()
            || self.is_mutable()
                && self.lookup_name(Name::GetAttr).is_some()
                && self.lookup_name(Name::GetAttribute).and_then(Obj::exactly).is_some_and(is_plain)
    }

    #[inline]
    pub fn has_plain_setattr(self) -> bool {
        self.slot(ClassSlot::SetAttr) == Import::PyObject_GenericSetAttr.address()
    }

    pub fn has_plain_alloc(self) -> bool {
        self.slot(ClassSlot::Alloc) == Import::PyType_GenericAlloc.address()
    }

    /// Where instances keep the pointer to their dict: `Some(0)` if they have none, and `None` if the place depends on
    /// the instance.
    #[inline]
    pub fn dict_offset(self) -> Option<i64> {
        if self.has_flag(Key::Py_TPFLAGS_MANAGED_DICT) {
            return Some(c(Key::MANAGED_DICT_OFFSET));
        }
        Some(self.0.get(PyTypeObject::tp_dictoffset)).filter(|&offset| offset >= 0)
    }

    /// Where the inline values of instances begin, if they have any.
    #[inline(always)]
    pub fn values_offset(self) -> Option<i64> {
        self.has_flag(Key::Py_TPFLAGS_INLINE_VALUES).then(|| self.instance_size())
    }

    /// The names of the inline values, if instances have any.
    #[inline(always)]
    pub fn shared_keys(self) -> Option<Keys> {
        // SAFETY: only a heap class has this flag, and then it has the keys.
        self.has_flag(Key::Py_TPFLAGS_INLINE_VALUES).then(|| unsafe {
            Keys::from_c(self.0.ptr().cast::<PyHeapTypeObject>().live().get(PyHeapTypeObject::ht_cached_keys))
        })
    }

    /// Where an instance keeps the inline value of this name.
    pub fn inline_offset(self, name: Str) -> Option<i64> {
        let index = self.shared_keys()?.find(*name).ok()??;
        Some(self.instance_size() + c(Key::PyDictValues_values) + 8 * index)
    }

    /// Where instances keep the object that a member descriptor stands for, if reading it, or storing it, involves
    /// nothing else.
    pub fn member_offset(self, descriptor: Obj, storing: bool) -> Option<i64> {
        let descriptor = descriptor.exactly::<MemberDescriptor>().filter(|it| self.is_subclass_of(it.owner()))?;
        let member = descriptor.member();
        // Other flags ask for an audit event, or count the offset from the end of a tuple's items.
        let refused = if storing { -1 } else { !c(Key::Py_READONLY) };
        // The members of built-in classes are also reached through fields of their own.
        (descriptor.owner().is_mutable() && member.holds_object() && member.flags() & refused == 0)
            .then(|| member.offset())
    }
}
