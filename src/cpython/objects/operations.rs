//! The operations that the interpreter reaches through a class's slots, a table, or words of its own stack.
//!
//! Each may run any code. `None` means that an exception is set.

use std::ffi::{CStr, c_void};

use smallvec::SmallVec;

use super::{Dict, Obj, Owned, Str, Tuple};
use crate::cpython::imports::function_types::{_PyObjectIndexPair, unaryfunc};
use crate::cpython::memory::structs::*;
use crate::cpython::memory::{Live, Presents, members, view};
use crate::cpython::{Gil, OwnedRef, StackRef, Thread, c, imports};
use crate::layout::Key;

/// `operator` is the oparg of `BINARY_OP`.
#[inline(always)]
pub fn binary(operator: usize, left: Obj, right: Obj) -> Option<Owned> {
    // Not every series has subscripts in its table.
    if operator == c(Key::NB_SUBSCR) as usize {
        return imports::PyObject_GetItem(left, right);
    }
    assert!(operator < c(Key::NB_SUBSCR) as usize);
    // SAFETY: the table has a function for each operator.
    unsafe { imports::_PyEval_BinaryOps().offset(operator as i64).cell().get()(Some(left), Some(right)) }
}

/// # Safety
///
/// `conversion` is the oparg of a `CONVERT_VALUE`.
pub unsafe fn convert(value: Obj, conversion: i64) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { imports::_PyEval_ConversionFuncs().offset(conversion).cell().get()(value) }
}

/// # Safety
///
/// `which` is the oparg of a `CALL_INTRINSIC_1`, and the value its operand.
pub unsafe fn unary_intrinsic(thread: Thread, which: i64, value: Obj) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { imports::_PyIntrinsics_UnaryFunctions().nth(which).live().get(intrinsic_func1_info::func)?(thread, value) }
}

/// # Safety
///
/// As for [`unary_intrinsic`].
pub unsafe fn binary_intrinsic(thread: Thread, which: i64, first: Obj, second: Obj) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe {
        imports::_PyIntrinsics_BinaryFunctions().nth(which).live().get(intrinsic_func2_info::func)?(
            thread, first, second,
        )
    }
}

/// The comparison as the right operand's class makes it, if it makes any. `operator` is one of the six.
pub fn compare_reflected(left: Obj, right: Obj, operator: i64) -> Option<Option<Owned>> {
    assert!((0..=c(Key::Py_GE)).contains(&operator));
    let compare = right.class().0.get(PyTypeObject::tp_richcompare)?;
    // SAFETY: the table has an entry for each operator, and the slot is the object's own.
    Some(unsafe { compare(right, left, imports::_Py_SwappedOp().offset(operator).cell().get()) })
}

/// Calls the instance's `__init__`, and says whether that raised.
pub fn initialization_raises(instance: Obj, args: Tuple, keywords: Option<Dict>) -> bool {
    let init = instance.class().0.get(PyTypeObject::tp_init);
    // SAFETY: the slot is the object's own.
    init.is_some_and(|init| unsafe { init(instance, *args, keywords.map(|keywords| *keywords)) } < 0)
}

/// `repr` without the look for signals that `PyObject_Repr` takes.
pub fn repr_by_slot(value: Obj) -> Option<Owned> {
    // SAFETY: the slot is the object's own.
    unsafe { value.class().0.get(PyTypeObject::tp_repr).expect("every class inherits one")(value) }
}

/// `None` is also the end, with `StopIteration` set or nothing.
///
/// # Safety
///
/// The object is an iterator.
#[inline(always)]
pub unsafe fn next(iterator: Obj) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { iterator.class().0.get(PyTypeObject::tp_iternext).unwrap_unchecked()(iterator) }
}

/// The item at a position, and the next position. Without an item, a negative one means an exception.
///
/// # Safety
///
/// `GET_ITER` has left the sequence with a position in place of an iterator.
#[inline(always)]
pub unsafe fn item_at(sequence: Obj, position: i64) -> (Option<Owned>, i64) {
    // SAFETY: by the contract.
    let _PyObjectIndexPair(item, following) =
        unsafe { sequence.class().0.get(PyTypeObject::_tp_iteritem).unwrap_unchecked()(sequence, position) };
    (item, following)
}

/// What `GET_ITER` leaves on the stack: an iterator and null, or a sequence and a position.
#[inline]
pub fn get_iterator(iterable: OwnedRef, mode: i32) -> Option<(OwnedRef, StackRef)> {
    let mut position = StackRef::null();
    // SAFETY: the result has a reference of its own. Failure is a tagged word, below any object's address.
    unsafe {
        let iterator = imports::_PyEval_GetIter(iterable, &mut position, mode);
        (iterator.bits() >= 8).then(|| (iterator.assume_owned(), position))
    }
}

/// As `UNPACK_EX`, or as `UNPACK_SEQUENCE` if `after` is -1. The items are in order.
pub fn unpack(thread: Thread, iterable: Obj, before: usize, after: i64) -> Option<SmallVec<[Owned; 8]>> {
    let mut stack = SmallVec::<[_; 8]>::from_elem(StackRef::null(), before + usize::try_from(after + 1).ok()?);
    let top = stack.as_mut_ptr_range().end;
    // SAFETY: the array has room for all that is pushed below its end, and those words then have references.
    unsafe {
        (imports::_PyEval_UnpackIterableStackRef(thread, iterable, before as i32, after as i32, top) != 0)
            .then(|| stack.iter().rev().filter_map(|item| item.assume_owned().into_owned()).collect())
    }
}

/// The slots of `async for`. Each gives `None` if the object's class lacks it.
pub fn async_iterator(iterable: Obj) -> Option<Option<Owned>> {
    // SAFETY: the slot is the object's own.
    async_methods(iterable)?.get(PyAsyncMethods::am_aiter).map(|slot| unsafe { slot(iterable) })
}

pub fn async_next(iterator: Obj) -> Option<Option<Owned>> {
    // SAFETY: the slot is the object's own.
    async_next_slot(iterator).map(|slot| unsafe { slot(iterator) })
}

pub fn is_async_iterator(object: Obj) -> bool {
    async_next_slot(object).is_some()
}

fn async_next_slot(object: Obj) -> Option<unaryfunc> {
    async_methods(object)?.get(PyAsyncMethods::am_anext)
}

fn async_methods(object: Obj) -> Option<Live<PyAsyncMethods>> {
    // SAFETY: the table is null, or lives as long as the class.
    unsafe { object.class().0.get(PyTypeObject::tp_as_async).optional() }
}

/// Calls `visit` with each object that the collector would reach from this one. It runs no other code.
#[inline]
pub fn traverse<F: FnMut(Obj)>(object: Obj, mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(Obj)>(referent: Obj, visit: *mut c_void) -> i32 {
        // SAFETY: it is the pointer given below.
        unsafe { (*visit.cast::<F>())(referent) };
        0
    }
    if let Some(traverse) = object.class().0.get(PyTypeObject::tp_traverse) {
        // SAFETY: the slot is the object's own, and `visit` outlives the call.
        unsafe { traverse(object, call::<F>, (&raw mut visit).cast()) };
    }
}

view! {
    /// One of the methods that `with` calls.
    pub struct SpecialMethod(_Py_SpecialMethod);
}

impl SpecialMethod {
    members! {
        pub fn name: Str = _Py_SpecialMethod::name;
        /// The formats of the error for an object that lacks it. Each takes that object.
        pub fn error: &'static CStr = _Py_SpecialMethod::error;
        pub fn error_with_suggestion: &'static CStr = _Py_SpecialMethod::error_suggestion;
    }

    /// From the oparg of `LOAD_SPECIAL`.
    pub fn new(_: Gil, which: i64) -> SpecialMethod {
        assert!((0..=c(Key::SPECIAL_MAX)).contains(&which));
        // SAFETY: the table has this entry.
        unsafe { SpecialMethod::from_c(imports::_Py_SpecialMethods().nth(which)) }
    }

    /// The method, and whether it is unbound. The inner `None` means that the owner has none.
    pub fn look_up(self, owner: Obj) -> Option<Option<(Owned, bool)>> {
        let mut found = [StackRef::null(), StackRef::borrowed(Some(owner))];
        // SAFETY: the second word is the owner. If there is a method, the first then has a reference to it.
        unsafe {
            let status = imports::_PyObject_LookupSpecialMethod(self.name(), &mut found);
            let method = || found[0].assume_owned().into_owned().map(|method| (method, found[1].object().is_some()));
            (status >= 0).then(|| if status > 0 { method() } else { None })
        }
    }
}
