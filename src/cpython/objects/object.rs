//! Any object, and references to one.

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use super::Class;
use crate::cpython::memory::structs::PyObject;
use crate::cpython::memory::{Ptr, View, members, view};
use crate::cpython::{Dead, Gil, binding, imports};
use crate::uops::Known;

view! {
    /// A borrowed reference to an object of any class.
    pub struct Obj(PyObject);
}

/// A view of the objects of some classes.
///
/// # Safety
///
/// Every object that it describes begins with the view's struct.
pub unsafe trait Object: View {
    fn describes(object: Obj) -> bool;

    #[inline(always)]
    fn as_obj(self) -> Obj {
        // SAFETY: every object begins with a `PyObject`.
        Obj(unsafe { self.live().ptr().cast().live() })
    }
}

/// A view that is named for one built-in class.
pub trait Exact: Object {
    const CLASS: Known;
}

// SAFETY: every object begins with a `PyObject`.
unsafe impl Object for Obj {
    #[inline(always)]
    fn describes(_: Obj) -> bool {
        true
    }
}

/// Declares a view of objects. It describes those for which the condition holds, or else the instances of the known
/// class and of its subclasses. The declaration asserts that they have the struct.
macro_rules! object_view {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident($structure:ty) of $class:ident;) => {
        object_view! {
            $(#[$attribute])*
            $visibility struct $name($structure) of $class if |object| {
                let class = $crate::uops::Known::$class;
                object.is_a(class) || object.class().is_subclass_of(object.gil().class(class))
            };
        }
    };
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident($structure:ty) $(of $class:ident)? if |$object:ident| $test:expr;) => {
        $crate::cpython::memory::view! { $(#[$attribute])* $visibility struct $name($structure); }

        // SAFETY: see the declaration.
        unsafe impl $crate::cpython::Object for $name {
            #[inline(always)]
            fn describes($object: $crate::cpython::Obj) -> bool {
                $test
            }
        }

        $(impl $crate::cpython::Exact for $name {
            const CLASS: $crate::uops::Known = $crate::uops::Known::$class;
        })?

        impl std::ops::Deref for $name {
            type Target = $crate::cpython::Obj;

            #[inline(always)]
            fn deref(&self) -> &$crate::cpython::Obj {
                // SAFETY: both are transparent wrappers of the object's address.
                unsafe { &*std::ptr::from_ref(self).cast() }
            }
        }
    };
}
pub(in crate::cpython) use object_view;

impl Obj {
    members! {
        pub fn class, pub(in crate::cpython) fn set_class: Class = PyObject::ob_type;
        /// Negative for an immortal object.
        pub fn refcount, pub(in crate::cpython) fn set_refcount: i32 = PyObject::ob_refcnt;
    }

    /// # Safety
    ///
    /// The bits are zero or the address of a live object, and the thread holds the GIL.
    #[inline(always)]
    pub unsafe fn from_bits(bits: u64) -> Option<Obj> {
        // SAFETY: by the contract.
        unsafe { Ptr::at(bits as usize).optional() }.map(Obj)
    }

    /// # Safety
    ///
    /// It is the address of a live object, and the thread holds the GIL.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Obj {
        // SAFETY: by the contract.
        Obj(unsafe { Ptr::at(address).live() })
    }

    #[inline(always)]
    pub fn bits(object: Option<Obj>) -> u64 {
        object.map_or(0, |object| object.address() as u64)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.ptr().address()
    }

    #[inline(always)]
    pub fn gil(self) -> Gil {
        // SAFETY: a view proves it.
        unsafe { Gil::assume() }
    }

    #[inline(always)]
    pub fn is(self, known: Known) -> bool {
        self.address() == binding::known_address(known)
    }

    /// Whether the object's class is exactly this one.
    #[inline(always)]
    pub fn is_a(self, class: Known) -> bool {
        self.class().is(class)
    }

    /// The view, if the object's class is exactly the one that it is named for.
    #[inline(always)]
    pub fn exactly<T: Exact>(self) -> Option<T> {
        // SAFETY: a view describes the instances of its own class.
        self.is_a(T::CLASS).then(|| unsafe { self.cast() })
    }

    #[inline(always)]
    pub fn downcast<T: Object>(self) -> Option<T> {
        // SAFETY: it has just been checked.
        T::describes(self).then(|| unsafe { self.cast() })
    }

    /// # Safety
    ///
    /// The view describes the object.
    #[inline(always)]
    pub unsafe fn cast<T: Object>(self) -> T {
        // SAFETY: by the contract.
        T::wrap(unsafe { self.0.ptr().cast().live() })
    }

    #[inline(always)]
    pub fn is_immortal(self) -> bool {
        self.refcount() < 0
    }

    #[inline(always)]
    pub fn new_ref(self) -> Owned {
        Owned::new(self)
    }

    /// # Safety
    ///
    /// The caller has a reference that nothing else will give up.
    #[inline(always)]
    pub unsafe fn assume_owned(self) -> Owned {
        Owned(self)
    }

    /// As `getattr`, so it may run any code.
    pub fn attribute(self, name: &CStr) -> Option<Owned> {
        // SAFETY: the name is a C string.
        unsafe { imports::PyObject_GetAttrString(self, name.as_ptr()) }
    }
}

/// A strong reference. Dropping it may run any code.
#[repr(transparent)]
#[derive(Debug)]
pub struct Owned<T: Object = Obj>(T);

impl<T: Object> Owned<T> {
    #[inline(always)]
    pub fn new(view: T) -> Owned<T> {
        let object = view.as_obj();
        if !object.is_immortal() {
            object.set_refcount(object.refcount() + 1);
        }
        Owned(view)
    }

    /// It is borrowed from this.
    #[inline(always)]
    pub fn get(&self) -> T {
        self.0
    }

    /// Hands the reference over to something that is not an `Owned`.
    #[inline(always)]
    pub fn leak(self) -> T {
        ManuallyDrop::new(self).0
    }

    #[inline(always)]
    pub fn upcast(self) -> Owned {
        Owned(self.leak().as_obj())
    }

    /// Gives up the reference. If that was the last, freeing the object is left to the caller.
    #[inline(always)]
    pub fn release(self) -> Option<Dead> {
        let object = self.leak().as_obj();
        if object.is_immortal() {
            return None;
        }
        let count = object.refcount() - 1;
        object.set_refcount(count);
        // SAFETY: nothing refers to it any more.
        (count == 0).then(|| unsafe { Dead::new(object) })
    }
}

impl Owned {
    /// Gives the reference back if the view does not describe the object.
    #[inline(always)]
    pub fn narrow<T: Object>(self) -> Result<Owned<T>, Owned> {
        // SAFETY: it has just been checked.
        if T::describes(self.0) { Ok(unsafe { self.cast_owned() }) } else { Err(self) }
    }

    /// # Safety
    ///
    /// The view describes the object.
    #[inline(always)]
    pub unsafe fn cast_owned<T: Object>(self) -> Owned<T> {
        // SAFETY: by the contract.
        Owned(unsafe { self.leak().cast() })
    }
}

impl<T: Object> Deref for Owned<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Object> Drop for Owned<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(dead) = Owned(self.0).release() {
            dead.free();
        }
    }
}

/// A place in CPython's memory that is null or holds a strong reference.
#[repr(transparent)]
pub struct ObjCell<T: Object = Obj>(Cell<Option<T>>);

impl<T: Object> ObjCell<T> {
    /// # Safety
    ///
    /// The member is such a place, for objects that the view describes.
    #[inline(always)]
    pub(in crate::cpython) unsafe fn of<S>(member: &Cell<Ptr<S>>) -> &ObjCell<T> {
        // SAFETY: by the contract. Both are a pointer that may be null.
        unsafe { &*std::ptr::from_ref(member).cast() }
    }

    #[inline(always)]
    pub fn get(&self) -> Option<T> {
        self.0.get()
    }

    #[inline(always)]
    pub fn replace(&self, new: Option<Owned<T>>) -> Option<Owned<T>> {
        self.0.replace(new.map(Owned::leak)).map(Owned)
    }

    #[inline(always)]
    pub fn swap(&self, other: &ObjCell<T>) {
        other.0.set(self.0.replace(other.0.get()));
    }

    /// For a place that holds nothing yet. Whatever is there is not read.
    #[inline(always)]
    pub fn init(&self, new: Option<Owned<T>>) {
        self.0.set(new.map(Owned::leak));
    }

    /// Takes the reference, and leaves the address behind.
    ///
    /// # Safety
    ///
    /// The place is overwritten or abandoned before anything else reads it.
    #[inline(always)]
    pub unsafe fn steal(&self) -> Option<Owned<T>> {
        self.0.get().map(Owned)
    }

    #[inline(always)]
    pub(in crate::cpython) fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}
