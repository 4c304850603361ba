//! Hashing and comparing values whose classes are built in, which runs no one else's code.

use std::cmp::Ordering;

use super::{Class, ClassSlot, Float, Int, Obj, Str, Tuple, WeakReference};
use crate::cpython::c;
use crate::cpython::imports::{PyLong_AsLongAndOverflow, PyObject_Hash, PyObject_RichCompareBool, PyUnicode_Compare};
use crate::cpython::numpy::Numpy;
use crate::layout::Key;
use crate::uops::Known;

/// The answer may depend on a `__hash__`, `__eq__` or `__lt__` that is not ours to call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Undecided;

/// Tuples nested deeper than this are left to CPython, which guards its stack.
const MAX_DEPTH: u32 = 8;

/// A key of a dict or set, which need not exist as an object.
pub trait PlainKey: Copy {
    fn hash(self) -> Result<i64, Undecided>;
    /// Whether a container would take `held` for this key.
    fn equals(self, held: Obj) -> Result<bool, Undecided>;
}

impl PlainKey for Obj {
    #[inline(always)]
    fn hash(self) -> Result<i64, Undecided> {
        match self.exactly::<Str>() {
            Some(text) => Ok(text.hash_value()),
            None if self.class().shares_slot(ClassSlot::Hash, Known::Object) => Ok(identity_hash(self)),
            None => hash(self, MAX_DEPTH),
        }
    }

    #[inline(always)]
    fn equals(self, held: Obj) -> Result<bool, Undecided> {
        if self == held {
            Ok(true)
        } else if let (Some(text), Some(held)) = (self.exactly::<Str>(), held.exactly()) {
            Ok(text.has_same_text(held))
        } else {
            equal_items(self, held, MAX_DEPTH)
        }
    }
}

impl PlainKey for i64 {
    #[inline(always)]
    fn hash(self) -> Result<i64, Undecided> {
        let modulus = (1 << c(Key::_PyHASH_BITS)) - 1;
        let hash = if self.unsigned_abs() < modulus as u64 { self } else { self % modulus };
        Ok(if hash == -1 { -2 } else { hash })
    }

    #[inline(always)]
    fn equals(self, held: Obj) -> Result<bool, Undecided> {
        match machine_int(held) {
            Some(value) => Ok(value == self),
            None if held.is_a(Known::Unicode) || held.is(Known::None) => Ok(false),
            None => equals_scalar(self, held),
        }
    }
}

#[cold]
fn equals_scalar(key: i64, held: Obj) -> Result<bool, Undecided> {
    Numpy::bound(held.gil())
        .and_then(|numpy| numpy.integer(held))
        .filter(|&it| it == key)
        .map(|_| true)
        .ok_or(Undecided)
}

/// A tuple of ints.
impl<const N: usize> PlainKey for [i64; N] {
    #[inline(always)]
    fn hash(self) -> Result<i64, Undecided> {
        tuple_hash(self.into_iter().map(PlainKey::hash))
    }

    #[inline(always)]
    fn equals(self, held: Obj) -> Result<bool, Undecided> {
        let held = held.exactly::<Tuple>().filter(|held| held.len() == N).ok_or(Undecided)?;
        for (mine, &theirs) in self.into_iter().zip(held.items()) {
            if !mine.equals(theirs)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The value of an exact int or a bool, if it fits.
#[inline(always)]
pub fn machine_int(value: Obj) -> Option<i64> {
    if !value.is_a(Known::Int) && !value.is_a(Known::Bool) {
        return None;
    }
    // SAFETY: a bool is an int.
    let value = unsafe { value.cast::<Int>() };
    match value.digit_count() {
        sign @ -1..=1 => Some(sign * i64::from(value.first_digit())),
        2 => Some(i64::from(value.digits()[1]) << c(Key::PyLong_SHIFT) | i64::from(value.first_digit())),
        _ => value.value(),
    }
}

#[inline(always)]
pub fn tuple_hash(items: impl ExactSizeIterator<Item = Result<i64, Undecided>>) -> Result<i64, Undecided> {
    let [prime_1, prime_2, prime_5] =
        [Key::_PyTuple_HASH_XXPRIME_1, Key::_PyTuple_HASH_XXPRIME_2, Key::_PyTuple_HASH_XXPRIME_5].map(c);
    let length = items.len() as i64;
    let mut sum = prime_5;
    for item in items {
        sum = sum.wrapping_add(item?.wrapping_mul(prime_2)).rotate_left(31).wrapping_mul(prime_1);
    }
    // The last term makes the empty tuple hash as `_PyTuple_HASH_EMPTY`.
    let hash = sum.wrapping_add(length ^ c(Key::_PyTuple_HASH_EMPTY).wrapping_sub(prime_5));
    if hash == -1 { Err(Undecided) } else { Ok(hash) }
}

/// As `object.__hash__`. An address is aligned, so this is never -1.
#[inline(always)]
fn identity_hash(value: Obj) -> i64 {
    value.address().rotate_right(4) as i64
}

/// Whether it is an instance of a subclass of `int` or `str` that is hashed as one of those is. Only the hash is plain: a
/// container that finds an equal instance may let go of it, which can run a finalizer.
fn inherits_hash(value: Obj) -> bool {
    let (class, gil) = (value.class(), value.gil());
    let inherits = |base| class.shares_slot(ClassSlot::Hash, base) && class.is_subclass_of(gil.class(base));
    inherits(Known::Int) || inherits(Known::Unicode)
}

fn is_number(value: Obj) -> bool {
    value.is_a(Known::Int) || value.is_a(Known::Float) || value.is_a(Known::Bool)
}

/// A tuple, or an instance of a subclass such as a named tuple that has the slot of one.
#[inline]
fn as_tuple(value: Obj, slot: ClassSlot) -> Option<Tuple> {
    let acts_as_one = |class: Class| class.shares_slot(slot, Known::Tuple) && class.holds_only_items();
    value.exactly().or_else(|| value.downcast().filter(|_| acts_as_one(value.class())))
}

/// The items of both, if both compare as tuples do.
#[inline]
fn as_tuples<'a>(left: Obj, right: Obj) -> Option<(&'a [Obj], &'a [Obj])> {
    Some((as_tuple(left, ClassSlot::RichCompare)?.items(), as_tuple(right, ClassSlot::RichCompare)?.items()))
}

fn hash(value: Obj, depth: u32) -> Result<i64, Undecided> {
    let class = value.class();
    if let Some(number) = machine_int(value) {
        number.hash()
    } else if let Some(text) = value.exactly::<Str>() {
        Ok(text.hash_value())
    } else if let Some(tuple) = as_tuple(value, ClassSlot::Hash).filter(|_| depth > 0) {
        match tuple.remembered_hash() {
            -1 => tuple_hash(tuple.items().iter().map(|&item| hash(item, depth - 1))),
            remembered => Ok(remembered),
        }
    } else if class.shares_slot(ClassSlot::Hash, Known::Object) {
        Ok(identity_hash(value))
    } else if is_number(value)
        || [Known::NoneType, Known::Bytes, Known::Frozenset].into_iter().any(|plain| class.is(plain))
        || inherits_hash(value)
    {
        Ok(PyObject_Hash(value))
    } else if let Some(reference) = value.exactly::<WeakReference>() {
        // It must get to remember its hash, which it needs once its referent has gone.
        let is_plain = |referent: Obj| referent.class().shares_slot(ClassSlot::Hash, Known::Object);
        let has_hash = reference.remembered_hash() != -1 || reference.referent().is_some_and(is_plain);
        has_hash.then(|| PyObject_Hash(value)).ok_or(Undecided)
    } else {
        Numpy::bound(value.gil()).and_then(|numpy| numpy.integer(value)).ok_or(Undecided)?.hash()
    }
}

/// Whether an instance only ever equals itself, as far as this class is concerned.
pub fn compares_by_identity(class: Class) -> bool {
    class.is(Known::NoneType) || class.shares_slot(ClassSlot::RichCompare, Known::Object)
}

fn has_plain_equality(value: Obj) -> bool {
    value.is_a(Known::Unicode)
        || is_number(value)
        || as_tuple(value, ClassSlot::RichCompare).is_some()
        || compares_by_identity(value.class())
}

/// The result of `left == right`.
pub fn equal_operands(left: Obj, right: Obj) -> Result<bool, Undecided> {
    let may_differ_from_itself = || left.is_a(Known::Float) || !has_plain_equality(left);
    if left == right && may_differ_from_itself() { Err(Undecided) } else { equal(left, right, MAX_DEPTH) }
}

/// Equality as containers see it, where an object always equals itself.
fn equal(left: Obj, right: Obj, depth: u32) -> Result<bool, Undecided> {
    if left == right {
        Ok(true)
    } else if let (Some(left), Some(right)) = (left.exactly::<Str>(), right.exactly()) {
        Ok(left.has_same_text(right))
    } else if let (Some(left), Some(right)) = (machine_int(left), machine_int(right)) {
        Ok(left == right)
    } else if let Some((left, right)) = as_tuples(left, right) {
        let difference = first_difference(left, right, depth)?;
        Ok(difference.is_none() && left.len() == right.len())
    } else if is_number(left) && is_number(right) || left.is_a(Known::Bytes) && right.is_a(Known::Bytes) {
        Ok(PyObject_RichCompareBool(left, right, c(Key::Py_EQ) as i32) == 1)
    } else if let (Some(left), Some(right)) = (left.exactly::<WeakReference>(), right.exactly::<WeakReference>()) {
        let (left, right) = left.referent().zip(right.referent()).ok_or(Undecided)?;
        (compares_by_identity(left.class()) && compares_by_identity(right.class()))
            .then_some(left == right)
            .ok_or(Undecided)
    } else if has_plain_equality(left) && has_plain_equality(right) {
        Ok(false)
    } else {
        Err(Undecided)
    }
}

/// As [`equal`], where only the truth of the result is used. NumPy's scalars give bools of their own.
#[inline]
fn equal_items(left: Obj, right: Obj, depth: u32) -> Result<bool, Undecided> {
    equal(left, right, depth).or_else(|_| order_of_scalars(left, right).map(Ordering::is_eq))
}

#[cold]
fn order_of_scalars(left: Obj, right: Obj) -> Result<Ordering, Undecided> {
    Numpy::bound(left.gil()).and_then(|numpy| numpy.order(left, right)).ok_or(Undecided)
}

/// As [`order`], where only the truth of the comparison is used.
#[inline(always)]
pub fn order_of_items(left: Obj, right: Obj) -> Result<Ordering, Undecided> {
    order(left, right).or_else(|_| {
        let Some((left, right)) = as_tuples(left, right) else { return order_of_scalars(left, right) };
        let (left, right) = first_difference(left, right, MAX_DEPTH)?.ok_or(Undecided)?;
        order_of_scalars(left, right)
    })
}

fn first_difference(left: &[Obj], right: &[Obj], depth: u32) -> Result<Option<(Obj, Obj)>, Undecided> {
    let depth = depth.checked_sub(1).ok_or(Undecided)?;
    for (&left, &right) in left.iter().zip(right) {
        if !equal_items(left, right, depth)? {
            return Ok(Some((left, right)));
        }
    }
    Ok(None)
}

/// The order of two numbers, strings or tuples of those. A NaN has none.
#[inline(always)]
pub fn order(left: Obj, right: Obj) -> Result<Ordering, Undecided> {
    // Most are told apart by a number, which may come first in a tuple.
    let first_item = |value: Obj| value.exactly::<Tuple>()?.items().first().copied();
    let (first, second) = first_item(left).and_then(|first| Some((first, first_item(right)?))).unwrap_or((left, right));
    let leading = if let (Some(first), Some(second)) = (first.exactly::<Float>(), second.exactly::<Float>()) {
        first.value().partial_cmp(&second.value())
    } else {
        machine_int(first).zip(machine_int(second)).map(|(first, second)| first.cmp(&second))
    };
    leading.filter(|order| order.is_ne()).map_or_else(|| order_to_depth(left, right, MAX_DEPTH), Ok)
}

fn order_to_depth(left: Obj, right: Obj, depth: u32) -> Result<Ordering, Undecided> {
    let real = |value: Obj| match machine_int(value) {
        Some(number) => (number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(number as f64),
        None => value.exactly().map(Float::value),
    };
    if let (Some(left), Some(right)) = (machine_int(left), machine_int(right)) {
        Ok(left.cmp(&right))
    } else if let Some((left, right)) = as_tuples(left, right) {
        match first_difference(left, right, depth)? {
            Some((left, right)) => order_to_depth(left, right, depth - 1),
            None => Ok(left.len().cmp(&right.len())),
        }
    } else if let (Some(left), Some(right)) = (left.exactly(), right.exactly()) {
        Ok(PyUnicode_Compare(left, right).cmp(&0))
    } else {
        real(left).zip(real(right)).and_then(|(left, right)| left.partial_cmp(&right)).ok_or(Undecided)
    }
}

impl Int {
    /// The hash of an object whose `__hash__` has returned this.
    pub fn as_hash(self) -> i64 {
        let (mut overflow, modulus) = (0, (1_i128 << c(Key::_PyHASH_BITS)) - 1);
        let mut hash = PyLong_AsLongAndOverflow(*self, &mut overflow);
        if overflow != 0 {
            let append = |sum: i128, &digit: &u32| ((sum << c(Key::PyLong_SHIFT)) + i128::from(digit)) % modulus;
            hash = self.digits().iter().rev().fold(0, append) as i64 * i64::from(overflow);
        }
        if hash == -1 { -2 } else { hash }
    }
}
