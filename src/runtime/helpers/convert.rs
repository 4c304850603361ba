//! From the words that compiled code passes to the types that a helper's function takes, and back.
//!
//! | In the DSL | As a parameter | As a result |
//! |---|---|---|
//! | `obj` | [`Obj`], or the view of a class that the uop has guarded | [`Owned`], in an `Option` if it `raises` |
//! | `obj?` | an `Option` of that | an `Option` of [`Owned`] |
//! | `stolen` | [`Owned`] in place of the view | |
//! | `borrowed` | | the view in place of [`Owned`] |
//! | `obj[]` | `&[Obj]`, or [`Stolen`] | |
//! | `int` | an [`IntParam`] | an [`IntResult`]; `i64` or `i32` if it `raises` |
//! | `float`, `bool`, an enum | `f64`, `bool`, the generated enum | the same |
//!
//! Only generated code calls these. The `unsafe` ones ask that the word be what the DSL says, and that an object be of
//! the view's class.

#![allow(dead_code, clippy::missing_safety_doc)]

use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{Frame, Gil, MethodDef, Obj, Object, Owned, Thread};

#[inline(always)]
pub unsafe fn gil() -> Gil {
    // SAFETY: helpers are called with it.
    unsafe { Gil::assume() }
}

#[inline(always)]
pub unsafe fn object<T: Object>(word: u64) -> T {
    // SAFETY: by the module's contract.
    unsafe { Obj::at(word as usize).cast() }
}

#[inline(always)]
pub unsafe fn nullable<T: Object>(word: u64) -> Option<T> {
    // SAFETY: by the module's contract.
    unsafe { Obj::from_bits(word).map(|object| object.cast()) }
}

#[inline(always)]
pub unsafe fn stolen_object<T: Object>(word: u64) -> Owned<T> {
    // SAFETY: by the module's contract.
    unsafe { Obj::at(word as usize).assume_owned().cast_owned() }
}

#[inline(always)]
pub unsafe fn stolen_nullable<T: Object>(word: u64) -> Option<Owned<T>> {
    // SAFETY: by the module's contract.
    (word != 0).then(|| unsafe { stolen_object(word) })
}

#[inline(always)]
unsafe fn slice<'a, T>(words: *const u64, count: usize) -> &'a [T] {
    // SAFETY: by the module's contract. An empty array may have no address.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(words.cast(), count) } }
}

#[inline(always)]
pub unsafe fn objects<'a>(words: *const u64, count: usize) -> &'a [Obj] {
    // SAFETY: by the module's contract.
    unsafe { slice(words, count) }
}

/// References that the helper has to put somewhere. Each is an [`Obj`], or an `Option` of one.
#[must_use]
pub struct Stolen<'a, T>(&'a [T]);

impl<'a, T> Stolen<'a, T> {
    /// # Safety
    ///
    /// The caller gives up a reference to each.
    #[inline(always)]
    pub unsafe fn new(items: &'a [T]) -> Stolen<'a, T> {
        Stolen(items)
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The caller now has the references.
    #[inline(always)]
    pub fn leak(self) -> &'a [T] {
        self.0
    }
}

impl<T: Copy + Into<Option<Obj>>> Stolen<'_, T> {
    #[inline(always)]
    pub fn take(self) -> impl Iterator<Item = Option<Owned>> {
        // SAFETY: the type's invariant.
        self.0.iter().map(|&item| item.into().map(|object| unsafe { object.assume_owned() }))
    }
}

#[inline(always)]
pub unsafe fn stolen_objects<'a>(words: *const u64, count: usize) -> Stolen<'a, Obj> {
    // SAFETY: by the module's contract.
    unsafe { Stolen::new(slice(words, count)) }
}

#[inline(always)]
pub unsafe fn stolen_nullables<'a>(words: *const u64, count: usize) -> Stolen<'a, Option<Obj>> {
    // SAFETY: by the module's contract.
    unsafe { Stolen::new(slice(words, count)) }
}

/// A number, or the address of something that is no object.
#[diagnostic::on_unimplemented(message = "the DSL declares this parameter as `int`, which cannot be `{Self}`")]
pub trait IntParam {
    unsafe fn from_word(word: u64) -> Self;
}

macro_rules! int_params {
    ($($ty:ty: |$word:ident| $value:expr;)*) => {$(
        impl IntParam for $ty {
            #[inline(always)]
            #[allow(unused_unsafe)]
            unsafe fn from_word($word: u64) -> $ty {
                // SAFETY: by the module's contract.
                unsafe { $value }
            }
        }
    )*};
}

int_params! {
    i64: |word| word as i64;
    u64: |word| word;
    usize: |word| word as usize;
    i32: |word| word as i32;
    Thread: |word| Thread::at(word as usize);
    Frame: |word| Frame::at(word as usize);
    MethodDef: |word| MethodDef::at(word as usize);
    InstrPtr: |word| InstrPtr::at(word as usize).unwrap_unchecked();
}

#[inline(always)]
pub unsafe fn int<T: IntParam>(word: u64) -> T {
    // SAFETY: by the module's contract.
    unsafe { T::from_word(word) }
}

#[diagnostic::on_unimplemented(message = "the DSL declares this result as `int`, which cannot be `{Self}`")]
pub trait IntResult {
    fn to_word(self) -> u64;
}

/// A result that is negative if an exception is set.
#[diagnostic::on_unimplemented(
    message = "the DSL declares this result as an `int` that `raises`, which cannot be `{Self}`"
)]
pub trait Status: IntResult {}
impl Status for i64 {}
impl Status for i32 {}

macro_rules! int_results {
    ($($ty:ty),*) => {$(
        impl IntResult for $ty {
            #[inline(always)]
            fn to_word(self) -> u64 {
                self as u64
            }
        }
    )*};
}
int_results!(i64, u64, i32, u32, bool);

#[inline(always)]
pub fn int_result(result: impl IntResult) -> u64 {
    result.to_word()
}

#[inline(always)]
pub fn status_result(result: impl Status) -> u64 {
    result.to_word()
}

#[inline(always)]
pub fn owned_result<T: Object>(result: Owned<T>) -> u64 {
    borrowed_result(result.leak())
}

#[inline(always)]
pub fn optional_owned_result<T: Object>(result: Option<Owned<T>>) -> u64 {
    result.map_or(0, owned_result)
}

#[inline(always)]
pub fn borrowed_result<T: Object>(result: T) -> u64 {
    result.as_obj().address() as u64
}

#[inline(always)]
pub fn optional_borrowed_result<T: Object>(result: Option<T>) -> u64 {
    result.map_or(0, borrowed_result)
}
