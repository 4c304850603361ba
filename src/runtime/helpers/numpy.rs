//! What the uops of `dsl/numpy/` call. They run only once NumPy is bound.

use std::hint::black_box;

use crate::cpython::numpy::{self, NdArray, Numpy, Ufunc};
use crate::cpython::{Class, Gil, Obj, Owned, imports};
use crate::os::float_flags;
use crate::runtime::boxing::box_float;
use crate::runtime::float_status;
use crate::runtime::reserve::insist;
use crate::uops::numbers::LOOP_FAILED;
use crate::uops::quiet::QuietTest;

fn bound(gil: Gil) -> &'static Numpy {
    Numpy::bound(gil).expect("a probe has bound it")
}

#[inline]
pub fn word_scalar_or_held(gil: Gil, marker: Obj, held: Option<Obj>, value: u64) -> Option<Owned> {
    if held != Some(marker) {
        return held.map(Obj::new_ref);
    }
    // SAFETY: the float is new, and a probe has given the marker.
    Some(unsafe { numpy::relabel_as_scalar(box_float(gil, f64::from_bits(value)), marker) })
}

pub fn double_scalar_or_held(gil: Gil, marker: Obj, held: Option<Obj>, value: f64) -> Option<Owned> {
    word_scalar_or_held(gil, marker, held, value.to_bits())
}

pub fn new_complex_scalar(gil: Gil, class: Class, real: f64, imaginary: f64) -> Owned {
    // SAFETY: the uops pass no other class.
    insist(gil, || unsafe { numpy::new_complex_scalar(class, real, imaginary) })
}

/// NumPy works out the rest for itself.
#[expect(clippy::too_many_arguments, reason = "they are the fields of the virtual row")]
pub fn new_row(gil: Gil, _: Obj, parent: NdArray, data: usize, _: i64, _: i64, _: i64, _: i64, _: i64) -> Owned {
    // SAFETY: the uop has checked the rank and the index, and no foreign code has run since.
    insist(gil, || unsafe { parent.row_at(data) })
}

pub fn ignores_overflow(gil: Gil) -> bool {
    bound(gil).error_state.ignores(float_flags::ERRORS[1])
}

pub fn wrapping_power(_: Gil, base: u64, exponent: u64) -> u64 {
    let bits = (0..u64::BITS - exponent.leading_zeros()).rev().map(|bit| exponent >> bit & 1 == 1);
    bits.fold(1, |power: u64, is_set| power.wrapping_mul(power).wrapping_mul(if is_set { base } else { 1 }))
}

/// Runs an operation as NumPy does: with the flags clear before it, and a look at them afterwards.
#[inline(always)]
fn checked(gil: Gil, operation: impl Fn() -> [u64; 2]) -> (u64, u64) {
    // Flags are rare, so they are read only once unless there are any.
    let mut result = operation();
    if float_flags::errors() != 0 {
        float_flags::clear_errors();
        result = black_box(operation());
        let errors = float_flags::errors();
        float_status::note_raised();
        if errors != 0 && !bound(gil).error_state.ignores(errors) {
            result[1] = LOOP_FAILED as u64;
        }
    }
    result.into()
}

pub fn scalar_power(gil: Gil, is_single: i64, base: u64, exponent: u64) -> (u64, u64) {
    let single = |bits: u64| f32::from_bits(bits as u32);
    // SAFETY: the token shows that the imports are bound.
    let power = || unsafe {
        match is_single {
            0 => imports::pow(f64::from_bits(base), f64::from_bits(exponent)).to_bits(),
            _ => imports::powf(single(base), single(exponent)).to_bits().into(),
        }
    };
    // The C library reports no error with an ordinary result, and reading the flags takes as long as the power.
    let (result, test) = (power(), QuietTest { is_single: is_single != 0, may_underflow: true });
    if test.is_ordinary(result) { (result, 0) } else { checked(gil, || [power(), 0]) }
}

pub fn run_ufunc_loop(gil: Gil, ufunc: Ufunc, index: usize, result_stride: i64, a: u64, b: u64) -> (u64, u64) {
    // SAFETY: probes have given the ufunc and the index, and the uops pass two complex operands to no loop.
    checked(gil, || unsafe { ufunc.run(index, result_stride as isize, [a, b]) })
}

pub fn note_unordered_comparison(gil: Gil) {
    if bound(gil).habits.flags_unordered_comparisons {
        float_flags::raise_invalid();
    }
    // Any comparison raises it for a signalling NaN.
    float_status::note_raised();
}
