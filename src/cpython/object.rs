//! Python objects, and the ones that the DSL knows by name.

use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::generator::Generator;
use super::shim;
use super::sys::{Ptr, c, find_symbol, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    pub static _PyRuntime;
    fn PyObject_GetIter(iterable: Obj) -> Obj;
    fn _Py_Dealloc(object: Obj);
    fn PyUnicode_ReadChar(text: Obj, index: isize) -> u32;
}

/// A reference that is borrowed, or whose ownership the context states. It may be null.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Obj(pub Ptr);

impl Deref for Obj {
    type Target = Ptr;

    #[inline]
    fn deref(&self) -> &Ptr {
        &self.0
    }
}

static KNOWN: [AtomicUsize; Known::ALL.len()] = [const { AtomicUsize::new(0) }; Known::ALL.len()];

/// Finds or makes the known objects. The error is the name of a missing symbol.
pub fn bind_known() -> Result<(), &'static str> {
    let (own, theirs): (Vec<Known>, _) =
        Known::ALL.iter().partition(|known| known.info().symbol.starts_with("uoplift_"));
    for known in theirs {
        let symbol = known.info().symbol;
        KNOWN[known as usize].store(find_symbol(symbol).ok_or(symbol)?.0, Relaxed);
    }
    for known in own {
        let address = match known {
            Known::FirstCharacter => _PyRuntime().at(Key::runtime_ascii),
            Known::FirstSmallInt => _PyRuntime().at(Key::runtime_small_ints),
            Known::AsciiIterator => Owned(PyObject_GetIter(Obj(_PyRuntime().at(Key::runtime_ascii)))).0.class().0,
            Known::AsyncYield => Owned(Generator::wrap_yield(Known::None.into())).0.class().0,
            Known::SinkClass => shim::sink_class(),
            Known::Credit => shim::credit_class(),
            _ => new_marker(known.info().class.into()),
        };
        KNOWN[known as usize].store(address.0, Relaxed);
    }
    Ok(())
}

/// An immortal, zeroed instance that only its address distinguishes.
fn new_marker(class: Obj) -> Ptr {
    let marker = Ptr(Box::into_raw(Box::new([0_u64; 4])) as usize);
    marker.set(Key::PyObject_ob_refcnt, c(Key::IMMORTAL_REFCOUNT));
    marker.set(Key::PyObject_ob_type, class);
    marker
}

impl From<Known> for Obj {
    #[inline]
    fn from(known: Known) -> Obj {
        Obj(Ptr(KNOWN[known as usize].load(Relaxed)))
    }
}

impl Obj {
    pub const NULL: Obj = Obj(Ptr::NULL);

    #[inline]
    pub fn from_bits(bits: u64) -> Obj {
        Obj(Ptr(bits as usize))
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.0.0 as u64
    }

    #[inline]
    pub fn present(self) -> Option<Obj> {
        self.non_null().map(Obj)
    }

    #[inline]
    pub fn class(self) -> Obj {
        self.get(Key::PyObject_ob_type)
    }

    #[inline]
    pub fn is(self, known: Known) -> bool {
        self == known.into()
    }

    /// Whether the object's class is exactly this one.
    #[inline]
    pub fn is_a(self, class: Known) -> bool {
        self.class().is(class)
    }

    /// For a class: whether `tp_flags` has this bit.
    #[inline]
    pub fn has_flag(self, flag: Key) -> bool {
        self.get::<i64>(Key::PyTypeObject_tp_flags) & c(flag) != 0
    }

    /// Negative for an immortal object.
    #[inline]
    pub fn refcount(self) -> i32 {
        self.read()
    }

    #[inline]
    pub fn is_immortal(self) -> bool {
        self.refcount() < 0
    }

    /// Takes a reference, if this is not null, and returns it.
    #[inline]
    pub fn incref(self) -> Obj {
        if !self.is_null() && !self.is_immortal() {
            self.write(self.refcount() + 1);
        }
        self
    }

    /// Gives up a reference, if this is not null. That may run any code.
    #[inline]
    pub fn decref(self) {
        if !self.is_null() && !self.is_immortal() {
            self.write(self.refcount() - 1);
            if self.refcount() == 0 {
                _Py_Dealloc(self);
            }
        }
    }

    #[inline]
    pub fn size(self) -> usize {
        self.get(Key::PyVarObject_ob_size)
    }

    #[inline]
    pub fn tuple_items<'a>(self) -> &'a [Obj] {
        self.at(Key::PyTupleObject_ob_item).slice(self.size())
    }

    #[inline]
    pub fn list_items<'a>(self) -> &'a [Obj] {
        self.get::<Ptr>(Key::PyListObject_ob_item).slice(self.size())
    }

    /// For an int: its signed number of digits.
    #[inline]
    pub fn digit_count(self) -> i64 {
        let tag: i64 = self.get(Key::PyLongObject_long_value_lv_tag);
        (1 - (tag & 3)) * (tag >> c(Key::_PyLong_NON_SIZE_BITS))
    }

    /// For an int: its value, if its magnitude fits in 63 bits.
    #[inline]
    pub fn int_value(self) -> Option<i64> {
        let count = self.digit_count();
        if count.abs() > 3 {
            return None;
        }
        let digits = self.at(Key::PyLongObject_long_value_ob_digit).slice::<u32>(count.unsigned_abs() as usize);
        let magnitude = digits.iter().rfold(0_i128, |sum, &digit| sum << c(Key::PyLong_SHIFT) | i128::from(digit));
        Some(i64::try_from(magnitude).ok()? * count.signum())
    }

    /// For a string: at most `limit` characters of it. This raises nothing and changes nothing.
    pub fn text(self, limit: usize) -> String {
        let length = self.get::<usize>(Key::PyASCIIObject_length).min(limit);
        let character = |index| char::from_u32(PyUnicode_ReadChar(self, index as isize));
        (0..length).map(|index| character(index).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

/// A reference that is given up when dropped. It may be null.
#[repr(transparent)]
#[derive(Debug)]
pub struct Owned(pub Obj);

impl Owned {
    pub fn present(self) -> Option<Owned> {
        (!self.0.is_null()).then_some(self)
    }

    /// Hands the reference over to the caller.
    pub fn release(self) -> Obj {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.decref();
    }
}
