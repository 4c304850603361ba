//! Telling from its operands and its result that an operation on floats has raised no error flag.
//!
//! Compiled code cannot afford to read the flags. It first makes one test of the result's exponent, which nearly all
//! results pass, and looks at the operands only for a zero, an infinity or a NaN.

use super::Op;

/// What one of the `is_quiet_` ops tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuietTest {
    pub is_single: bool,
    /// A sum is exact where it is tiny, but a product or a quotient is not.
    pub may_underflow: bool,
}

impl QuietTest {
    pub fn of(op: Op) -> Option<QuietTest> {
        let (is_single, may_underflow) = match op {
            Op::IsQuietSum => (false, false),
            Op::IsQuietProduct => (false, true),
            Op::IsQuietSingleSum => (true, false),
            Op::IsQuietSingleProduct => (true, true),
            _ => return None,
        };
        Some(QuietTest { is_single, may_underflow })
    }

    pub fn fraction_bits(self) -> u32 {
        (if self.is_single { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }) - 1
    }

    /// Shifting left by this leaves the magnitude alone at the top of a word.
    pub fn magnitude_shift(self) -> u32 {
        if self.is_single { 33 } else { 1 }
    }

    fn largest_exponent(self) -> u64 {
        if self.is_single { 0xff } else { 0x7ff }
    }

    /// A result is ordinary if its exponent plus one has any of these bits. That leaves out the largest exponent, and for a
    /// product the three smallest, since an underflow may round up to a normal number.
    pub fn ordinary_mask(self) -> u64 {
        self.largest_exponent() & if self.may_underflow { !3 } else { !0 }
    }

    /// The magnitude of an infinity. Those of NaNs are larger.
    pub fn infinity(self) -> u64 {
        self.largest_exponent() << (self.fraction_bits() + self.magnitude_shift())
    }

    pub fn is_ordinary(self, result: u64) -> bool {
        ((result >> self.fraction_bits()) + 1) & self.ordinary_mask() != 0
    }

    pub fn holds(self, a: u64, b: u64, result: u64) -> bool {
        let [x, y, magnitude] = [a, b, result].map(|bits| bits << self.magnitude_shift());
        let (small, large) = (x.min(y), x.max(y));
        // Which of two different NaNs is passed on depends on the order that a compiler has chosen.
        let is_passed_on = magnitude == large && large >= self.infinity() && (small <= self.infinity() || a == b);
        self.is_ordinary(result) || is_passed_on || self.may_underflow && magnitude | small == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_raises_no_flag_is_quiet() {
        let holds =
            |op, [a, b, result]: [f64; 3]| QuietTest::of(op).unwrap().holds(a.to_bits(), b.to_bits(), result.to_bits());
        let (sum, product) =
            (|a, b| holds(Op::IsQuietSum, [a, b, a + b]), |a, b| holds(Op::IsQuietProduct, [a, b, a * b]));
        let quotient = |a, b| holds(Op::IsQuietProduct, [a, b, a / b]);
        let (infinity, signalling) = (f64::INFINITY, f64::from_bits(f64::INFINITY.to_bits() + 1));
        assert!(
            sum(1.0, -1.0) && sum(5e-324, 0.0) && sum(infinity, 1.0) && sum(f64::NAN, 1.0) && sum(f64::NAN, f64::NAN)
        );
        assert!(!sum(1e308, 1e308) && !sum(infinity, -infinity) && !sum(signalling, 1.0) && !sum(f64::NAN, -f64::NAN));
        assert!(product(0.0, 1e300) && product(-2.0, infinity) && !product(0.0, infinity));
        assert!(!product(1e-200, 1e-200) && !product(1e-160, 1e-160) && !product(1e200, 1e200));
        assert!(quotient(0.0, 3.0) && !quotient(3.0, 0.0) && !quotient(0.0, 0.0) && !quotient(1e-200, 1e200));
        let single = |a: f32, b: f32| {
            let [a, b, result] = [a, b, a * b].map(|value| value.to_bits().into());
            QuietTest::of(Op::IsQuietSingleProduct).unwrap().holds(a, b, result)
        };
        assert!(single(-1.5, 0.0) && single(-1e10, 1e10) && !single(-1e30, 1e30) && !single(1e-30, 1e-30));
    }
}
