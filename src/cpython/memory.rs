//! Pointers into CPython's memory, and the members of its structs. Views are made of these.

use std::cell::Cell;
use std::ffi::CStr;
use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::binding;
use crate::layout::{ABSENT, Key, SHARED};

/// The structs of the layout tables. Each has a constant for each of its members, with that member's C type.
#[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
pub mod structs {
    pub use std::ffi::c_void as void;

    use super::super::bytecode::CodeUnit as _Py_CODEUNIT;
    use super::super::imports::function_types::*;
    use super::super::stack_ref::StackRef as _PyStackRef;
    use super::{CSized, Items, Member, Ptr};
    use crate::layout::Key;

    include!(concat!(env!("OUT_DIR"), "/structs.rs"));
}

/// An offset or constant of the running CPython. One that is the same in all releases costs no load.
#[inline(always)]
pub fn c(key: Key) -> i64 {
    match const { &SHARED }[key as usize] {
        Some(value) => value,
        None => binding::value(key),
    }
}

/// Whether the running CPython has the member or the constant.
#[inline(always)]
pub fn has(key: Key) -> bool {
    c(key) != ABSENT
}

/// For one of the constants that say how the running CPython behaves.
#[inline(always)]
pub fn holds(key: Key) -> bool {
    c(key) != 0
}

/// A member of type `T` in the struct `S`.
pub struct Member<S, T>(Key, PhantomData<fn(S) -> T>);

impl<S, T> Clone for Member<S, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S, T> Copy for Member<S, T> {}

impl<S, T> Member<S, T> {
    const fn new(key: Key) -> Member<S, T> {
        Member(key, PhantomData)
    }

    #[inline(always)]
    pub(super) fn offset(self) -> i64 {
        debug_assert!(self.exists());
        c(self.0)
    }

    #[inline(always)]
    pub(super) fn exists(self) -> bool {
        has(self.0)
    }
}

/// The type of a member that is an array of no fixed length.
pub struct Items<T>(PhantomData<T>);

/// A struct whose size is in the layout tables.
pub trait CSized {
    const SIZE: Key;
}

/// # Safety
///
/// The struct begins with a `Base`.
pub unsafe trait Extends<Base> {}

// SAFETY: trivially.
unsafe impl<S> Extends<S> for S {}

/// A C pointer, which may be null or dangle.
#[repr(transparent)]
pub struct Ptr<T>(*mut u8, PhantomData<*mut T>);

impl<T> Ptr<T> {
    pub(super) const NULL: Ptr<T> = Ptr(std::ptr::null_mut(), PhantomData);

    #[inline(always)]
    pub(super) fn at(address: usize) -> Ptr<T> {
        Ptr(address as *mut u8, PhantomData)
    }

    #[inline(always)]
    pub(super) fn address(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub(super) fn is_null(self) -> bool {
        self.0.is_null()
    }

    #[inline(always)]
    pub(super) fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0, PhantomData)
    }

    #[inline(always)]
    pub(super) fn byte_offset(self, bytes: i64) -> Ptr<T> {
        Ptr(self.0.wrapping_offset(bytes as isize), PhantomData)
    }

    /// For an array of numbers or pointers.
    #[inline(always)]
    pub(super) fn offset(self, count: i64) -> Ptr<T>
    where
        T: Copy,
    {
        self.byte_offset(count * size_of::<T>() as i64)
    }

    /// For an array of structs.
    #[inline(always)]
    pub(super) fn nth(self, index: i64) -> Ptr<T>
    where
        T: CSized,
    {
        self.byte_offset(index * c(T::SIZE))
    }

    /// # Safety
    ///
    /// It points at a `T` that lasts for `'a`, and that no other thread touches without the GIL.
    #[inline(always)]
    pub(super) unsafe fn cell<'a>(self) -> &'a Cell<T> {
        // SAFETY: by the contract.
        unsafe { &*self.0.cast() }
    }

    /// # Safety
    ///
    /// It points at `count` items that last for `'a`. Unless they are cells, they do not change meanwhile.
    #[inline(always)]
    pub(super) unsafe fn slice<'a>(self, count: usize) -> &'a [T] {
        // SAFETY: by the contract. An empty array may have no address.
        if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0.cast(), count) } }
    }

    /// # Safety
    ///
    /// It points at a `T`.
    #[inline(always)]
    pub(super) unsafe fn live(self) -> Live<T> {
        debug_assert!(!self.is_null());
        // SAFETY: by the contract.
        Live(unsafe { NonNull::new_unchecked(self.0) }, PhantomData)
    }

    /// # Safety
    ///
    /// It is null, or points at a `T`.
    #[inline(always)]
    pub(super) unsafe fn optional(self) -> Option<Live<T>> {
        NonNull::new(self.0).map(|pointer| Live(pointer, PhantomData))
    }
}

/// Points at a struct `S`.
#[repr(transparent)]
pub struct Live<S>(NonNull<u8>, PhantomData<*mut S>);

impl<S> Live<S> {
    #[inline(always)]
    pub(super) fn ptr(self) -> Ptr<S> {
        Ptr(self.0.as_ptr(), PhantomData)
    }

    #[inline(always)]
    pub(super) fn address_of<B, T>(self, member: Member<B, T>) -> Ptr<T>
    where
        S: Extends<B>,
    {
        self.ptr().byte_offset(member.offset()).cast()
    }

    #[inline(always)]
    pub(super) fn cell<'a, B, T: Copy>(self, member: Member<B, T>) -> &'a Cell<T>
    where
        S: Extends<B>,
    {
        // SAFETY: the struct has this member, with this type.
        unsafe { self.address_of(member).cell() }
    }

    #[inline(always)]
    pub(super) fn get<B, T: Copy>(self, member: Member<B, T>) -> T
    where
        S: Extends<B>,
    {
        self.cell(member).get()
    }

    #[inline(always)]
    pub(super) fn set<B, T: Copy>(self, member: Member<B, T>, value: T)
    where
        S: Extends<B>,
    {
        self.cell(member).set(value);
    }

    /// A member that is itself a struct.
    #[inline(always)]
    pub(super) fn embedded<B, T>(self, member: Member<B, T>) -> Live<T>
    where
        S: Extends<B>,
    {
        // SAFETY: the struct has this member, with this type.
        unsafe { self.address_of(member).live() }
    }

    /// The start of a member that is an array.
    #[inline(always)]
    pub(super) fn items<B, T>(self, member: Member<B, Items<T>>) -> Ptr<T>
    where
        S: Extends<B>,
    {
        self.address_of(member).cast()
    }
}

/// Deriving these would ask the same of the struct that is pointed at.
macro_rules! pointer_traits {
    ($($pointer:ident),*) => {$(
        impl<T> Clone for $pointer<T> {
            fn clone(&self) -> Self {
                *self
            }
        }
        impl<T> Copy for $pointer<T> {}
        impl<T> PartialEq for $pointer<T> {
            #[inline(always)]
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }
        impl<T> Eq for $pointer<T> {}
        impl<T> std::hash::Hash for $pointer<T> {
            fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
                self.0.hash(hasher);
            }
        }
        impl<T> fmt::Debug for $pointer<T> {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}
pointer_traits!(Ptr, Live);

/// # Safety
///
/// It is a transparent wrapper of a `Live<Self::Struct>`.
pub unsafe trait View: Copy {
    type Struct;

    fn wrap(live: Live<Self::Struct>) -> Self;
    fn live(self) -> Live<Self::Struct>;
}

/// How an accessor presents a member of the C type `C`.
pub(super) trait Presents<C> {
    /// # Safety
    ///
    /// The value is one that `Self` can stand for.
    unsafe fn from_c(value: C) -> Self;
    fn to_c(self) -> C;
}

impl<S, V: View> Presents<Ptr<S>> for V {
    #[inline(always)]
    unsafe fn from_c(value: Ptr<S>) -> V {
        // SAFETY: by the contract.
        V::wrap(unsafe { value.cast().live() })
    }

    #[inline(always)]
    fn to_c(self) -> Ptr<S> {
        self.live().ptr().cast()
    }
}

impl<S, V: View> Presents<Ptr<S>> for Option<V> {
    #[inline(always)]
    unsafe fn from_c(value: Ptr<S>) -> Option<V> {
        // SAFETY: by the contract.
        unsafe { value.cast().optional() }.map(V::wrap)
    }

    #[inline(always)]
    fn to_c(self) -> Ptr<S> {
        self.map_or(Ptr::NULL, V::to_c)
    }
}

impl Presents<Ptr<u8>> for &CStr {
    unsafe fn from_c(value: Ptr<u8>) -> Self {
        // SAFETY: by the contract.
        if value.is_null() { c"" } else { unsafe { CStr::from_ptr(value.0.cast()) } }
    }

    fn to_c(self) -> Ptr<u8> {
        Ptr::at(self.as_ptr() as usize)
    }
}

/// A number may be presented as a wider one, a count as a `usize`, and a flag as a `bool`.
macro_rules! numbers {
    ($($c:ty => $($ours:ty),*;)*) => {$($(
        impl Presents<$c> for $ours {
            #[inline(always)]
            unsafe fn from_c(value: $c) -> $ours {
                value as $ours
            }

            #[inline(always)]
            fn to_c(self) -> $c {
                self as $c
            }
        }
    )*)*};
}
numbers! {
    u8 => u8, i64, usize;
    i8 => i64;
    u16 => u16;
    i32 => i32, u32, i64, usize;
    u32 => u32, i32;
    i64 => i64, usize;
    u64 => u64, i64, usize;
    f64 => f64;
}

impl Presents<u8> for bool {
    #[inline(always)]
    unsafe fn from_c(value: u8) -> bool {
        value != 0
    }

    #[inline(always)]
    fn to_c(self) -> u8 {
        self.into()
    }
}

/// Declares a view of a struct.
macro_rules! view {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident($structure:ty);) => {
        $(#[$attribute])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $visibility struct $name(pub(in $crate::cpython) $crate::cpython::memory::Live<$structure>);

        // SAFETY: see the declaration.
        unsafe impl $crate::cpython::memory::View for $name {
            type Struct = $structure;

            #[inline(always)]
            fn wrap(live: $crate::cpython::memory::Live<$structure>) -> $name {
                $name(live)
            }

            #[inline(always)]
            fn live(self) -> $crate::cpython::memory::Live<$structure> {
                self.0
            }
        }
    };
}
pub(super) use view;

/// Defines a view's accessors. A line gives a getter, perhaps a setter, the type that they present, and the member.
/// It asserts that CPython keeps only such values there: a member presented as a view is never null.
macro_rules! members {
    ($($(#[$attribute:meta])* $visibility:vis fn $get:ident $(, $set_visibility:vis fn $set:ident)?: $ty:ty = $member:path;)*) => {$(
        $(#[$attribute])*
        #[inline(always)]
        $visibility fn $get(self) -> $ty {
            // SAFETY: the line that declares this accessor vouches for the type.
            unsafe { $crate::cpython::memory::Presents::from_c(self.0.get($member)) }
        }

        $crate::cpython::memory::members!(@setter $ty, $member $(, $set_visibility fn $set)?);
    )*};
    (@setter $ty:ty, $member:path) => {};
    (@setter $ty:ty, $member:path, $visibility:vis fn $set:ident) => {
        #[inline(always)]
        $visibility fn $set(self, value: $ty) {
            self.0.set($member, $crate::cpython::memory::Presents::to_c(value));
        }
    };
}
pub(super) use members;
