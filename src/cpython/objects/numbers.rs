//! Ints and floats.

use super::object_view;
use crate::cpython::c;
use crate::cpython::memory::members;
use crate::cpython::memory::structs::{PyFloatObject, PyLongObject};
use crate::layout::Key;

object_view! {
    pub struct Int(PyLongObject) of Int;
}

impl Int {
    members! {
        fn tag: i64 = PyLongObject::long_value_lv_tag;
    }

    /// Its number of digits, with its sign.
    #[inline(always)]
    pub fn digit_count(self) -> i64 {
        (1 - (self.tag() & 3)) * (self.tag() >> c(Key::_PyLong_NON_SIZE_BITS))
    }

    /// Whether it has at most one digit.
    #[inline(always)]
    pub fn is_compact(self) -> bool {
        (self.tag() as u64) >> c(Key::_PyLong_NON_SIZE_BITS) < 2
    }

    /// Its lowest digit. Even zero has room for one.
    #[inline(always)]
    pub fn first_digit(self) -> u32 {
        // SAFETY: see above.
        unsafe { self.0.items(PyLongObject::long_value_ob_digit).cell() }.get()
    }

    /// Its magnitude, least significant digit first.
    #[inline(always)]
    pub fn digits<'a>(self) -> &'a [u32] {
        // SAFETY: the tag counts them, and an int does not change.
        unsafe { self.0.items(PyLongObject::long_value_ob_digit).slice(self.digit_count().unsigned_abs() as usize) }
    }

    /// Its value, if its magnitude fits in 63 bits.
    #[inline]
    pub fn value(self) -> Option<i64> {
        if self.digit_count().abs() > 3 {
            return None;
        }
        let magnitude =
            self.digits().iter().rfold(0_i128, |sum, &digit| sum << c(Key::PyLong_SHIFT) | i128::from(digit));
        Some(i64::try_from(magnitude).ok()? * self.digit_count().signum())
    }
}

object_view! {
    pub struct Float(PyFloatObject) of Float;
}

impl Float {
    members! {
        pub fn value, pub(in crate::cpython) fn set_value: f64 = PyFloatObject::ob_fval;
    }
}
