//! Strings and formatting.

use std::fmt::Write;

use arrayvec::ArrayString;

use crate::cpython::class::interned;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::plain::{ascii, text_equal};
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::rounding::{is_moderate, rounds_to_nearest};

imports! {
    static _PyEval_ConversionFuncs;
    fn PyUnicode_ReadChar(text: Obj, index: i64) -> u32;
    fn PyUnicode_FromOrdinal(point: i32) -> Obj;
    fn PyUnicode_New(length: usize, widest: u32) -> Obj;
    fn PyUnicode_Contains(text: Obj, part: Obj) -> i32;
    fn PyUnicode_Append(left: &mut Obj, right: Obj);
    fn _PyUnicode_JoinArray(separator: Obj, pieces: Ptr, count: usize) -> Obj;
    fn PyFloat_FromDouble(value: f64) -> Owned;
    fn PyObject_Format(value: Obj, spec: Obj) -> Obj;
    fn _PyInterpolation_Build(value: Obj, source: Obj, conversion: i32, spec: Obj) -> Obj;
}

/// The widest field that `padded_int_text` fills, and the longest number that is parsed here.
const MAX_WIDTH: usize = 40;

/// A new string of these ASCII characters.
fn new_text(text: &[u8]) -> Obj {
    let made = PyUnicode_New(text.len(), 127);
    if !made.is_null() {
        let characters = made.at(Key::sizeof_PyASCIIObject);
        text.iter().enumerate().for_each(|(index, &byte)| characters.offset(index as i64).write(byte));
    }
    made
}

pub(super) extern "C" fn code_point(text: Obj, index: i64) -> i64 {
    PyUnicode_ReadChar(text, index).into()
}

pub(super) extern "C" fn character(point: i64) -> Obj {
    PyUnicode_FromOrdinal(point as i32)
}

pub(super) extern "C" fn texts_equal(left: Obj, right: Obj) -> i64 {
    text_equal(left, right).into()
}

pub(super) extern "C" fn text_contains(text: Obj, part: Obj) -> i64 {
    match (ascii(text), ascii(part)) {
        (Some(text), Some([single])) => text.contains(single).into(),
        _ => PyUnicode_Contains(text, part).into(),
    }
}

pub(super) extern "C" fn append_text(mut left: Obj, right: Obj) -> Obj {
    // Growing a string may move it, so it must not be the one that is read.
    let _held = (left == right).then(|| Owned(right.incref()));
    PyUnicode_Append(&mut left, right);
    left
}

pub(super) extern "C" fn join_texts(pieces: Ptr, count: usize) -> Obj {
    _PyUnicode_JoinArray(interned!(""), pieces, count)
}

pub(super) extern "C" fn int_text(value: i64) -> Obj {
    let (mut text, mut rest) = ([b'-'; 20], value.unsigned_abs());
    let digits = rest.checked_ilog10().unwrap_or(0) as usize + 1;
    let text = &mut text[..digits + usize::from(value < 0)];
    for place in text.iter_mut().rev().take(digits) {
        (*place, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    new_text(text)
}

pub(super) extern "C" fn decimal_width(spec: Obj) -> i64 {
    // An empty spec means `str`.
    let Some(spec) = ascii(spec).filter(|spec| !spec.is_empty()) else { return 0 };
    let digits = spec.strip_suffix(b"d").unwrap_or(spec);
    let sign = if digits.starts_with(b"0") { -1 } else { 1 };
    decimal(digits).filter(|&width| width <= MAX_WIDTH as i64).map_or(digits.is_empty().into(), |width| sign * width)
}

pub(super) extern "C" fn padded_int_text(value: i64, width: i64) -> Obj {
    let (mut text, size) = (ArrayString::<MAX_WIDTH>::new(), width.unsigned_abs() as usize);
    let written = if width < 0 { write!(text, "{value:0size$}") } else { write!(text, "{value:size$}") };
    written.expect("the width is limited");
    // Unlike `str`, formatting with a spec gives CPython's own copy of a single character.
    if let &[single] = text.as_bytes() { character(single.into()) } else { new_text(text.as_bytes()) }
}

pub(super) extern "C" fn float_text(value: f64) -> Obj {
    let boxed = PyFloat_FromDouble(value);
    let repr = Obj::from(Known::Float).type_slot(Key::PyTypeObject_tp_repr).function::<extern "C" fn(Obj) -> Obj>();
    boxed.0.present().map_or(Obj::NULL, |boxed| repr(boxed))
}

pub(super) extern "C" fn format_float(value: Obj, spec: Obj) -> Obj {
    // An empty spec would go through `PyObject_Str`, which looks for signals.
    let is_empty = spec.get::<usize>(Key::PyASCIIObject_length) == 0;
    if is_empty { float_text(value.get(Key::PyFloatObject_ob_fval)) } else { PyObject_Format(value, spec) }
}

/// The value of up to 18 digits.
fn decimal(digits: &[u8]) -> Option<i64> {
    let append = |sum: i64, digit: &u8| digit.is_ascii_digit().then(|| 10 * sum + i64::from(digit - b'0'));
    (1..=18).contains(&digits.len()).then(|| digits.iter().try_fold(0, append))?
}

pub(super) extern "C" fn parse_int(text: Obj) -> i64 {
    let value = ascii(text).and_then(|text| match text.trim_ascii() {
        [b'-', digits @ ..] => Some(-decimal(digits)?),
        [b'+', digits @ ..] | digits => decimal(digits),
    });
    value.unwrap_or(i64::MIN)
}

/// Rust accepts nothing that CPython does not. It rounds alike in the usual direction, and far from underflow.
pub(super) extern "C" fn parse_float(text: Obj) -> f64 {
    let text =
        ascii(text).filter(|text| text.len() <= MAX_WIDTH).and_then(|text| str::from_utf8(text.trim_ascii()).ok());
    let value = text.filter(|_| rounds_to_nearest()).and_then(|text| text.parse::<f64>().ok());
    value.filter(|value| is_moderate(value.to_bits())).unwrap_or(f64::NAN)
}

pub(super) extern "C" fn format_simple(value: Obj) -> Obj {
    PyObject_Format(value, Obj::NULL)
}

pub(super) extern "C" fn convert_value(value: Obj, conversion: i64) -> Obj {
    _PyEval_ConversionFuncs().offset(8 * conversion).read::<Ptr>().function::<extern "C" fn(Obj) -> Obj>()(value)
}

pub(super) extern "C" fn build_interpolation(value: Obj, source: Obj, conversion: i64, spec: Obj) -> Obj {
    _PyInterpolation_Build(value, source, conversion as i32, spec.present().unwrap_or_else(|| interned!("")))
}
