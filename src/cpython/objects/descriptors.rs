//! What classes hold: descriptors, and what any object is to the lookup of attributes.

use std::ffi::c_int;

use super::{Class, ClassSlot, MethodDef, Obj, Owned, Str, TupleGetter, object_view};
use crate::cpython::memory::structs::{self, *};
use crate::cpython::memory::{Extends, Presents, Ptr, members, view};
use crate::cpython::{Gil, Name, c, imports};
use crate::layout::Key;
use crate::uops::Known;

impl Obj {
    #[inline]
    pub fn has_get(self) -> bool {
        self.class().has_slot(ClassSlot::DescrGet)
    }

    #[inline]
    pub fn has_set(self) -> bool {
        self.class().has_slot(ClassSlot::DescrSet)
    }

    /// Whether it is no descriptor, and can never become one.
    pub fn is_plain_value(self) -> bool {
        !self.class().can_be_replaced() && !self.has_get() && !self.has_set()
    }

    /// Calls its `__get__`, which it must have.
    #[inline]
    pub fn bound_to(self, instance: Option<Obj>, class: Class) -> Option<Owned> {
        type Get = unsafe extern "C" fn(Obj, Option<Obj>, Class) -> Option<Owned>;
        assert!(self.has_get());
        // SAFETY: that is the type of the slot, which is the object's own.
        unsafe { std::mem::transmute::<usize, Get>(self.class().slot(ClassSlot::DescrGet))(self, instance, class) }
    }

    /// Whether its `__get__` only binds it, or gives what it wraps.
    pub fn only_binds(self) -> bool {
        use Known::{Classmethod, Function, MethodDescriptor, Staticmethod, WrapperDescriptor};
        [Function, Classmethod, Staticmethod, MethodDescriptor, WrapperDescriptor].into_iter().any(|it| self.is_a(it))
            || self.class() == imports::PyClassMethodDescr_Type(self.gil())
    }

    /// Whether it is a member or a field of a named tuple, whose `__get__` only reads the instance and audits nothing.
    pub fn only_reads(self) -> bool {
        let is_unaudited = |it: MemberDescriptor| it.member().flags() & !c(Key::Py_READONLY) == 0;
        self.exactly().is_some_and(is_unaudited) || self.downcast::<TupleGetter>().is_some()
    }

    /// The class that defines it and its name there, if it is a descriptor with a getter written in C.
    pub fn as_getset(self) -> Option<(Class, Str)> {
        // SAFETY: the class says which struct it has, and these two members are never null.
        (self.class() == imports::PyGetSetDescr_Type(self.gil())).then(|| unsafe {
            let common = self.0.ptr().cast::<PyDescrObject>().live();
            (Class::from_c(common.get(PyDescrObject::d_type)), Str::from_c(common.get(PyDescrObject::d_name)))
        })
    }

    /// Whether calling it with the instance first is the same as binding it and calling that.
    #[inline]
    pub fn is_method(self) -> bool {
        self.class().has_flag(Key::Py_TPFLAGS_METHOD_DESCRIPTOR) && !self.class().is_mutable() && !self.has_set()
    }
}

// SAFETY: each begins with `PyDescr_COMMON`.
unsafe impl Extends<PyDescrObject> for PyMethodDescrObject {}
// SAFETY: as above.
unsafe impl Extends<PyDescrObject> for PyMemberDescrObject {}
// SAFETY: as above.
unsafe impl Extends<PyDescrObject> for PyWrapperDescrObject {}

object_view! {
    /// A method of a built-in class.
    pub struct MethodDescriptor(PyMethodDescrObject) of MethodDescriptor;
}

impl MethodDescriptor {
    members! {
        pub fn owner: Class = PyDescrObject::d_type;
        pub fn definition: MethodDef = PyMethodDescrObject::d_method;
    }
}

object_view! {
    /// A slot of a built-in class, as a method.
    pub struct WrapperDescriptor(PyWrapperDescrObject) of WrapperDescriptor;
}

impl WrapperDescriptor {
    members! {
        pub fn owner: Class = PyDescrObject::d_type;
    }

    pub fn wrapped(self) -> usize {
        self.0.get(PyWrapperDescrObject::d_wrapped).address()
    }
}

object_view! {
    /// One of `__slots__`, or a member of a built-in class.
    pub(super) struct MemberDescriptor(PyMemberDescrObject) of MemberDescriptor;
}

impl MemberDescriptor {
    members! {
        pub fn owner: Class = PyDescrObject::d_type;
        pub fn member: MemberDef = PyMemberDescrObject::d_member;
    }
}

view! {
    pub struct MemberDef(PyMemberDef);
}

impl MemberDef {
    members! {
        pub(super) fn offset: i64 = PyMemberDef::offset;
        pub(super) fn flags: i64 = PyMemberDef::flags;
        fn kind: i64 = PyMemberDef::r#type;
    }

    #[inline(always)]
    pub(super) fn holds_object(self) -> bool {
        self.kind() == c(Key::Py_T_OBJECT_EX)
    }
}

object_view! {
    /// A `staticmethod` or a `classmethod`.
    pub struct MethodWrapper(structs::MethodWrapper) if |object| {
        object.is_a(Known::Staticmethod) || object.is_a(Known::Classmethod)
    };
}

impl MethodWrapper {
    members! {
        pub fn function: Option<Obj> = structs::MethodWrapper::function;
    }
}

object_view! {
    pub struct Property(structs::Property) of Property;
}

impl Property {
    members! {
        pub fn getter: Option<Obj> = structs::Property::getter;
    }
}

/// The setter of a `PyGetSetDef`.
pub type BasesSetter = extern "C" fn(Class, Option<Obj>, usize) -> c_int;

impl Class {
    /// Gives this interpreter's descriptor for `type.__bases__` another setter, for good. Returns the one that it had.
    pub fn replace_bases_setter(gil: Gil, setter: BasesSetter) -> Option<BasesSetter> {
        /// It is part of the stable ABI.
        #[repr(C)]
        #[derive(Clone, Copy)]
        struct GetSetDef {
            name_and_getter: [usize; 2],
            setter: Option<BasesSetter>,
            doc_and_closure: [usize; 2],
        }
        let found = gil.class(Known::Type).lookup_name(Name::Bases);
        let descriptor = found.filter(|found| found.class() == imports::PyGetSetDescr_Type(gil))?;
        // SAFETY: the class says which struct it has, and that points at its definition.
        let (member, definition) = unsafe {
            let member = descriptor.0.ptr().cast::<PyGetSetDescrObject>().live().cell(PyGetSetDescrObject::d_getset);
            (member, member.get().cast::<GetSetDef>().cell().get())
        };
        let original = definition.setter?;
        member.set(Ptr::at(Box::into_raw(Box::new(GetSetDef { setter: Some(setter), ..definition })) as usize));
        Some(original)
    }
}
