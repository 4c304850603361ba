//! Telling when `x ** 2` is `x * x`.
//!
//! Python and NumPy square a float with the C library's `pow`, which does not always round correctly. In the range that is
//! accepted here, glibc's and musl's are off by less than 0.52 of a unit in the last place. So they give the product unless
//! the exact square is nearly halfway between two floats, which one in twenty is.

/// The bits of a float after its sign lie this far above [`LEAST_MAGNITUDE`], if it is between 2^-100 and 2^100.
pub const MAGNITUDES: u64 = 200 << f64::MANTISSA_DIGITS;
pub const LEAST_MAGNITUDE: u64 = (1023 - 100) << f64::MANTISSA_DIGITS;
/// How near to halfway a square must not be, where 2^64 is a unit in the last place.
pub const MARGIN: u64 = u64::MAX / 40;
/// Shifting left by this leaves the 53 bits that a square with an even biased exponent loses. Any other loses one fewer.
pub const KEPT_BITS: u32 = u64::BITS - f64::MANTISSA_DIGITS;

/// `x * x`, if an accurate `pow` must give the same. The default rounding is assumed.
#[inline]
pub fn clear_square(x: f64) -> Option<f64> {
    let (bits, square) = (x.to_bits(), x * x);
    // The low 53 bits of this product are those of the squared significand.
    let is_odd = square.to_bits() >> (f64::MANTISSA_DIGITS - 1) & 1;
    let lost = bits.wrapping_mul(bits) << (u64::from(KEPT_BITS) + is_odd);
    let is_moderate = (bits << 1).wrapping_sub(LEAST_MAGNITUDE) < MAGNITUDES;
    (is_moderate && lost.wrapping_sub((1 << 63) - MARGIN) >= 2 * MARGIN || x == 0.0).then_some(square)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_square_is_clear_unless_it_is_nearly_halfway() {
        let root = std::f64::consts::SQRT_2;
        let edges = [1.0, root, 2.0].into_iter().flat_map(|x: f64| [x.next_down(), x, x.next_up()]);
        let spread = (1..20_000).map(|step| f64::from(step - 10_000).mul_add(0.371, 0.001).powi(3));
        let mut unclear = 0;
        for x in edges.chain(spread) {
            let square = x * x;
            let distance = 0.5 - (x.mul_add(x, -square) / (square.next_up() - square)).abs();
            assert_eq!(clear_square(x), (distance > 0.025).then_some(square), "{x}");
            unclear += u32::from(clear_square(x).is_none());
        }
        assert!((800..1200).contains(&unclear), "{unclear}");
        assert_eq!([0.0, -0.0, 1e31, 1e-31, f64::NAN].map(clear_square), [Some(0.0), Some(0.0), None, None, None]);
    }
}
