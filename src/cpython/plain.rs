//! Hashing and comparing values whose classes are built in, which runs no one else's code.

use std::cmp::Ordering;

use super::object::Obj;
use super::sys::{c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn PyObject_Hash(object: Obj) -> i64;
    fn PyObject_RichCompareBool(left: Obj, right: Obj, operator: i32) -> i32;
    fn PyUnicode_Compare(left: Obj, right: Obj) -> i32;
    fn _PyUnicode_Equal(left: Obj, right: Obj) -> i32;
}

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
        if self.is_a(Known::Unicode) { Ok(text_hash(self)) } else { hash(self, MAX_DEPTH) }
    }

    #[inline(always)]
    fn equals(self, held: Obj) -> Result<bool, Undecided> {
        if self == held {
            Ok(true)
        } else if self.is_a(Known::Unicode) && held.is_a(Known::Unicode) {
            Ok(text_equal(self, held))
        } else {
            equal(self, held, MAX_DEPTH)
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
            None => Err(Undecided),
        }
    }
}

/// A tuple of ints.
impl<const N: usize> PlainKey for [i64; N] {
    #[inline(always)]
    fn hash(self) -> Result<i64, Undecided> {
        tuple_hash(self.into_iter().map(PlainKey::hash))
    }

    #[inline(always)]
    fn equals(self, held: Obj) -> Result<bool, Undecided> {
        if !held.is_a(Known::Tuple) || held.size() != N {
            return Err(Undecided);
        }
        for (mine, &theirs) in self.into_iter().zip(held.tuple_items()) {
            if !mine.equals(theirs)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The value of an exact int or a bool, if it fits.
#[inline(always)]
fn machine_int(value: Obj) -> Option<i64> {
    if !value.is_a(Known::Int) && !value.is_a(Known::Bool) {
        return None;
    }
    match value.digit_count() {
        sign @ -1..=1 => Some(sign * i64::from(value.get::<u32>(Key::PyLongObject_long_value_ob_digit))),
        _ => value.int_value(),
    }
}

/// The hash of an exact string, which the string remembers.
#[inline(always)]
pub fn text_hash(text: Obj) -> i64 {
    match text.get(Key::PyASCIIObject_hash) {
        -1 => PyObject_Hash(text),
        hash => hash,
    }
}

/// The characters of an exact string, if they are ASCII and stored inline.
#[inline(always)]
pub fn ascii<'a>(text: Obj) -> Option<&'a [u8]> {
    let wanted = c(Key::UNICODE_COMPACT_ASCII) as u32;
    (text.get::<u32>(Key::PyASCIIObject_state) & wanted == wanted)
        .then(|| text.at(Key::sizeof_PyASCIIObject).slice(text.get(Key::PyASCIIObject_length)))
}

/// For slices of one length. Most strings are too short to be worth a call of `memcmp`.
#[inline(always)]
fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    if left.len() > 16 { left == right } else { left.iter().zip(right).all(|(left, right)| left == right) }
}

#[inline(always)]
pub fn text_equal(left: Obj, right: Obj) -> bool {
    let length = |text: Obj| text.get::<usize>(Key::PyASCIIObject_length);
    left == right
        || length(left) == length(right)
            && match (ascii(left), ascii(right)) {
                (Some(left), Some(right)) => same_bytes(left, right),
                _ => _PyUnicode_Equal(left, right) != 0,
            }
}

#[inline(always)]
fn tuple_hash(items: impl ExactSizeIterator<Item = Result<i64, Undecided>>) -> Result<i64, Undecided> {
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

fn is_number(value: Obj) -> bool {
    value.is_a(Known::Int) || value.is_a(Known::Float) || value.is_a(Known::Bool)
}

/// A tuple, or an instance of a subclass such as a named tuple that has the slot of one.
#[inline]
fn acts_as_tuple(value: Obj, slot: Key) -> bool {
    let class = value.class();
    class.is(Known::Tuple)
        || class.has_flag(Key::Py_TPFLAGS_TUPLE_SUBCLASS)
            && class.shares_slot(slot, Known::Tuple)
            && class.holds_only_items()
}

fn hash(value: Obj, depth: u32) -> Result<i64, Undecided> {
    let class = value.class();
    if let Some(number) = machine_int(value) {
        number.hash()
    } else if class.is(Known::Unicode) {
        Ok(text_hash(value))
    } else if acts_as_tuple(value, Key::PyTypeObject_tp_hash) && depth > 0 {
        match value.get(Key::PyTupleObject_ob_hash) {
            -1 => tuple_hash(value.tuple_items().iter().map(|&item| hash(item, depth - 1))),
            remembered => Ok(remembered),
        }
    } else if class.shares_slot(Key::PyTypeObject_tp_hash, Known::Object)
        || is_number(value)
        || [Known::NoneType, Known::Bytes, Known::Frozenset].into_iter().any(|plain| class.is(plain))
    {
        Ok(PyObject_Hash(value))
    } else {
        Err(Undecided)
    }
}

/// Whether an instance only ever equals itself, as far as this class is concerned.
pub fn compares_by_identity(class: Obj) -> bool {
    class.is(Known::NoneType) || class.shares_slot(Key::PyTypeObject_tp_richcompare, Known::Object)
}

fn has_plain_equality(value: Obj) -> bool {
    value.is_a(Known::Unicode)
        || is_number(value)
        || acts_as_tuple(value, Key::PyTypeObject_tp_richcompare)
        || compares_by_identity(value.class())
}

/// The result of `left == right`.
pub fn equal_operands(left: Obj, right: Obj) -> Result<bool, Undecided> {
    let may_differ_from_itself = || left.is_a(Known::Float) || !has_plain_equality(left);
    if left == right && may_differ_from_itself() { Err(Undecided) } else { equal(left, right, MAX_DEPTH) }
}

/// Equality as containers see it, where an object always equals itself.
fn equal(left: Obj, right: Obj, depth: u32) -> Result<bool, Undecided> {
    let is_tuple = |value| acts_as_tuple(value, Key::PyTypeObject_tp_richcompare);
    if left == right {
        Ok(true)
    } else if left.is_a(Known::Unicode) && right.is_a(Known::Unicode) {
        Ok(text_equal(left, right))
    } else if let (Some(left), Some(right)) = (machine_int(left), machine_int(right)) {
        Ok(left == right)
    } else if is_tuple(left) && is_tuple(right) {
        let difference = first_difference(left.tuple_items(), right.tuple_items(), depth)?;
        Ok(difference.is_none() && left.size() == right.size())
    } else if is_number(left) && is_number(right) || left.is_a(Known::Bytes) && right.is_a(Known::Bytes) {
        Ok(PyObject_RichCompareBool(left, right, c(Key::Py_EQ) as i32) == 1)
    } else if has_plain_equality(left) && has_plain_equality(right) {
        Ok(false)
    } else {
        Err(Undecided)
    }
}

fn first_difference(left: &[Obj], right: &[Obj], depth: u32) -> Result<Option<(Obj, Obj)>, Undecided> {
    let depth = depth.checked_sub(1).ok_or(Undecided)?;
    for (&left, &right) in left.iter().zip(right) {
        if !equal(left, right, depth)? {
            return Ok(Some((left, right)));
        }
    }
    Ok(None)
}

/// The order of two numbers, strings or tuples of those. A NaN has none.
#[inline(always)]
pub fn order(left: Obj, right: Obj) -> Result<Ordering, Undecided> {
    // Most are told apart by a number, which may come first in a tuple.
    let are_tuples = left.is_a(Known::Tuple) && right.is_a(Known::Tuple) && left.size() > 0 && right.size() > 0;
    let (first, second) = if are_tuples { (left.tuple_items()[0], right.tuple_items()[0]) } else { (left, right) };
    let leading = if first.is_a(Known::Float) && second.is_a(Known::Float) {
        first.get::<f64>(Key::PyFloatObject_ob_fval).partial_cmp(&second.get(Key::PyFloatObject_ob_fval))
    } else {
        machine_int(first).zip(machine_int(second)).map(|(first, second)| first.cmp(&second))
    };
    leading.filter(|order| order.is_ne()).map_or_else(|| order_to_depth(left, right, MAX_DEPTH), Ok)
}

fn order_to_depth(left: Obj, right: Obj, depth: u32) -> Result<Ordering, Undecided> {
    let real = |value: Obj| match machine_int(value) {
        Some(number) => (number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(number as f64),
        None => value.is_a(Known::Float).then(|| value.get(Key::PyFloatObject_ob_fval)),
    };
    let is_tuple = |value| acts_as_tuple(value, Key::PyTypeObject_tp_richcompare);
    if let (Some(left), Some(right)) = (machine_int(left), machine_int(right)) {
        Ok(left.cmp(&right))
    } else if is_tuple(left) && is_tuple(right) {
        match first_difference(left.tuple_items(), right.tuple_items(), depth)? {
            Some((left, right)) => order_to_depth(left, right, depth - 1),
            None => Ok(left.size().cmp(&right.size())),
        }
    } else if left.is_a(Known::Unicode) && right.is_a(Known::Unicode) {
        Ok(PyUnicode_Compare(left, right).cmp(&0))
    } else {
        real(left).zip(real(right)).and_then(|(left, right)| left.partial_cmp(&right)).ok_or(Undecided)
    }
}
