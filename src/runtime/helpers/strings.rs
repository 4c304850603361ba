//! Strings and formatting.

use super::formatting::{format_plain, new_ascii, shared_ascii, written};
use crate::cpython::imports::*;
use crate::cpython::{Class, Float, Gil, Name, Obj, Owned, Str, operations};
use crate::runtime::Runtime;
use crate::runtime::formatting::Spec;
use crate::uops::rounding::{is_moderate, rounds_to_nearest};

/// The widest field that `padded_int_text` fills, and the longest number that is parsed here.
const MAX_WIDTH: usize = 40;

pub fn code_point(_: Gil, text: Str, index: i64) -> u32 {
    PyUnicode_ReadChar(text, index)
}

pub fn character(gil: Gil, point: i32) -> Option<Owned> {
    PyUnicode_FromOrdinal(gil, point)
}

pub fn hash_text(_: Gil, text: Str) -> i64 {
    text.hash_value()
}

pub fn texts_equal(_: Gil, left: Str, right: Str) -> bool {
    left.has_same_text(right)
}

pub fn text_contains(_: Gil, text: Str, part: Str) -> i64 {
    match (text.ascii(), part.ascii()) {
        (Some(text), Some([single])) => text.contains(single).into(),
        _ => PyUnicode_Contains(text, part).into(),
    }
}

pub fn append_text(_: Gil, left: Owned<Str>, right: Str) -> Option<Owned<Str>> {
    // Growing a string may move it, so it must not be the one that is read.
    let _held = (*left == right).then(|| right.new_ref());
    let mut text = Some(left);
    PyUnicode_Append(&mut text, right);
    text
}

pub fn join_texts(gil: Gil, pieces: &[Obj]) -> Option<Owned> {
    let ascii = |piece: &Obj| piece.exactly().and_then(Str::ascii);
    match pieces.iter().try_fold(0, |length, piece| Some(length + ascii(piece)?.len())) {
        Some(length) if pieces.len() > 1 && length > 1 => {
            Runtime::get(gil).spares.texts.join(gil, length, pieces.iter().filter_map(ascii)).map(Owned::upcast)
        }
        _ => Str::join(gil, pieces),
    }
}

pub fn int_text(gil: Gil, value: i64) -> Option<Owned<Str>> {
    let (mut text, mut rest) = ([b'-'; 20], value.unsigned_abs());
    let digits = rest.checked_ilog10().unwrap_or(0) as usize + 1;
    let text = &mut text[..digits + usize::from(value < 0)];
    for place in text.iter_mut().rev().take(digits) {
        (*place, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    new_ascii(gil, text)
}

pub fn decimal_width(_: Gil, spec: Str) -> i64 {
    // An empty spec means `str`.
    let Some(spec) = spec.ascii().filter(|spec| !spec.is_empty()) else { return 0 };
    let digits = spec.strip_suffix(b"d").unwrap_or(spec);
    let sign = if digits.starts_with(b"0") { -1 } else { 1 };
    decimal(digits).filter(|&width| width <= MAX_WIDTH as i64).map_or(digits.is_empty().into(), |width| sign * width)
}

pub fn padded_int_text(gil: Gil, value: i64, width: i64) -> Option<Owned> {
    // Unlike `str`, formatting with a spec gives CPython's own copy of a single character.
    if (0..10).contains(&value) && width.abs() <= 1 {
        return shared_ascii(gil, &[b'0' + value as u8]);
    }
    let spec = Spec::decimal(width.unsigned_abs() as usize, width < 0);
    written(gil, |writer| writer.int(value, &spec)).or_else(|| PyErr_NoMemory(gil))
}

pub fn float_text(gil: Gil, value: f64) -> Option<Owned> {
    operations::repr_by_slot(*PyFloat_FromDouble(gil, value)?)
}

pub fn format_float(gil: Gil, value: Float, spec: Str) -> Option<Owned> {
    // An empty spec would go through `PyObject_Str`, which looks for signals.
    if spec.len() == 0 {
        return float_text(gil, value.value());
    }
    format_plain(gil, *value, spec).or_else(|| PyObject_Format(*value, Some(*spec)))
}

/// The value of up to 18 digits.
fn decimal(digits: &[u8]) -> Option<i64> {
    let append = |sum: i64, digit: &u8| digit.is_ascii_digit().then(|| 10 * sum + i64::from(digit - b'0'));
    (1..=18).contains(&digits.len()).then(|| digits.iter().try_fold(0, append))?
}

pub fn parse_int(_: Gil, text: Str) -> i64 {
    let value = text.ascii().and_then(|text| match text.trim_ascii() {
        [b'-', digits @ ..] => Some(-decimal(digits)?),
        [b'+', digits @ ..] | digits => decimal(digits),
    });
    value.unwrap_or(i64::MIN)
}

/// Rust accepts nothing that CPython does not. It rounds alike in the usual direction, and far from underflow.
pub fn parse_float(_: Gil, text: Str) -> f64 {
    match text.ascii() {
        Some(b"inf" | b"+inf" | b"Inf" | b"infinity" | b"Infinity") => return f64::INFINITY,
        Some(b"-inf" | b"-Inf" | b"-infinity" | b"-Infinity") => return f64::NEG_INFINITY,
        _ => {}
    }
    let text =
        text.ascii().filter(|text| text.len() <= MAX_WIDTH).and_then(|text| str::from_utf8(text.trim_ascii()).ok());
    let value = text.filter(|_| rounds_to_nearest()).and_then(|text| text.parse::<f64>().ok());
    value.filter(|value| is_moderate(value.to_bits())).unwrap_or(f64::NAN)
}

pub fn format_simple(_: Gil, value: Obj) -> Option<Owned> {
    PyObject_Format(value, None)
}

/// # Safety
///
/// As for [`operations::convert`].
pub unsafe fn convert_value(_: Gil, value: Obj, conversion: i64) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { operations::convert(value, conversion) }
}

pub fn build_interpolation(gil: Gil, value: Obj, source: Obj, conversion: i32, spec: Option<Obj>) -> Option<Owned> {
    _PyInterpolation_Build(value, source, conversion, spec.unwrap_or(*gil.name(Name::Empty)))
}

/// # Safety
///
/// A probe has accepted the class.
pub unsafe fn text_of_class(_: Gil, class: Class, text: Str) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { Str::from_ascii_as(class, text.ascii().expect("the uop has guarded that")) }
}
