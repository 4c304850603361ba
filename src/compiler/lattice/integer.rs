//! The numbers that the rules for ints compute with.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Shl, Shr, Sub};

/// The end of an interval.
pub trait Bound: Copy + Ord + From<i64> + Add<Output = Self> + Sub<Output = Self> {}

impl<N: Copy + Ord + From<i64> + Add<Output = N> + Sub<Output = N>> Bound for N {}

/// An integer that is wide enough for the exact result of any operation on two words.
///
/// The compiler uses `i128`. `scripts/prove` runs the same rules on a solver's terms, and so checks them for all values.
pub trait Integer:
    Bound
    + Mul<Output = Self>
    + Shl<Output = Self>
    + Shr<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    /// Rounds down. The divisor is positive.
    fn floor_divide(self, divisor: Self) -> Self;

    fn is(self, value: i64) -> bool {
        self == value.into()
    }

    /// Its logarithm, if it is a word and a power of two.
    fn exact_log2(self) -> Option<i64> {
        (0..63).find(|&exponent| self.is(1 << exponent))
    }
}

impl Integer for i128 {
    fn floor_divide(self, divisor: i128) -> i128 {
        self.div_euclid(divisor)
    }
}
