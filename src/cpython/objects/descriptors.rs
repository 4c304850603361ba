//! What classes hold: descriptors, and what any object is to the lookup of attributes.

use std::ffi::c_int;

use super::{Class, ClassSlot, MethodDef, Obj, object_view};
use crate::cpython::memory::structs::{self, *};
use crate::cpython::memory::{Extends, Ptr, members, view};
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
    pub(super) struct WrapperDescriptor(PyWrapperDescrObject) of WrapperDescriptor;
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
