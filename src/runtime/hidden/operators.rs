//! What CPython does once an operator's method has given `NotImplemented`.

use std::ffi::CString;

use crate::cpython::{Name, Obj, Owned, Part, Str, c, imports, operations, raise};
use crate::layout::Key;
use crate::uops::Known;

/// In the detail of a binary operator's epilogue, above the operator: the method was the in-place one.
pub const AFTER_IN_PLACE: i64 = 1 << 5;

/// A binary operator that has a method, a reflected method and an in-place method.
#[derive(Clone, Copy)]
pub struct Operator {
    stem: &'static str,
    symbol: &'static str,
    pub in_place: bool,
}

impl Operator {
    /// From the oparg of `BINARY_OP`. The power operator, which has a third operand, is left out.
    pub fn from_oparg(oparg: i64) -> Option<Operator> {
        const OPERATORS: [(Key, Key, &str, &str); 12] = [
            (Key::NB_ADD, Key::NB_INPLACE_ADD, "add", "+"),
            (Key::NB_SUBTRACT, Key::NB_INPLACE_SUBTRACT, "sub", "-"),
            (Key::NB_MULTIPLY, Key::NB_INPLACE_MULTIPLY, "mul", "*"),
            (Key::NB_MATRIX_MULTIPLY, Key::NB_INPLACE_MATRIX_MULTIPLY, "matmul", "@"),
            (Key::NB_TRUE_DIVIDE, Key::NB_INPLACE_TRUE_DIVIDE, "truediv", "/"),
            (Key::NB_FLOOR_DIVIDE, Key::NB_INPLACE_FLOOR_DIVIDE, "floordiv", "//"),
            (Key::NB_REMAINDER, Key::NB_INPLACE_REMAINDER, "mod", "%"),
            (Key::NB_LSHIFT, Key::NB_INPLACE_LSHIFT, "lshift", "<<"),
            (Key::NB_RSHIFT, Key::NB_INPLACE_RSHIFT, "rshift", ">>"),
            (Key::NB_AND, Key::NB_INPLACE_AND, "and", "&"),
            (Key::NB_OR, Key::NB_INPLACE_OR, "or", "|"),
            (Key::NB_XOR, Key::NB_INPLACE_XOR, "xor", "^"),
        ];
        let &(plain, _, stem, symbol) = OPERATORS.iter().find(|entry| c(entry.0) == oparg || c(entry.1) == oparg)?;
        Some(Operator { stem, symbol, in_place: c(plain) != oparg })
    }

    /// The name of a method. The prefix is empty, `r` or `i`.
    pub fn method(self, prefix: &str) -> String {
        format!("__{prefix}{}__", self.stem)
    }
}

/// From the oparg of `COMPARE_OP`: the name of the method, and the operator's symbol.
pub fn comparison(oparg: i64) -> (Name, &'static std::ffi::CStr) {
    const COMPARISONS: [(Key, Name, &std::ffi::CStr); 6] = [
        (Key::Py_LT, Name::Lt, c"<"),
        (Key::Py_LE, Name::Le, c"<="),
        (Key::Py_EQ, Name::Eq, c"=="),
        (Key::Py_NE, Name::Ne, c"!="),
        (Key::Py_GT, Name::Gt, c">"),
        (Key::Py_GE, Name::Ge, c">="),
    ];
    let found = COMPARISONS.into_iter().find(|entry| c(entry.0) == oparg >> 5).expect("there are six comparisons");
    (found.1, found.2)
}

/// Tries the methods with the `remaining` prefixes for as long as the result is `NotImplemented`.
pub(super) fn finish_binary(
    detail: i64,
    remaining: &[&str],
    left: Obj,
    right: Obj,
    mut result: Owned,
) -> Option<Owned> {
    let (gil, operator) = (left.gil(), Operator::from_oparg(detail & !AFTER_IN_PLACE)?);
    for &prefix in remaining {
        let (receiver, argument) = if prefix.is_empty() { (left, right) } else { (right, left) };
        if !result.is(Known::NotImplemented) || !prefix.is_empty() && left.class() == right.class() {
            break;
        }
        match imports::_PyObject_LookupSpecial(receiver, *Str::intern(gil, &operator.method(prefix))?) {
            Some(method) => result = imports::PyObject_CallOneArg(*method, argument)?,
            None if imports::PyErr_Occurred(gil).is_none() => {}
            None => return None,
        }
    }
    if !result.is(Known::NotImplemented) {
        return Some(result);
    }
    let symbol = CString::new([operator.symbol, if operator.in_place { "=" } else { "" }].concat()).ok()?;
    let parts = [&symbol, left.class().name(), right.class().name()].map(Part::Text);
    raise(imports::PyExc_TypeError(gil), c"unsupported operand type(s) for %.100s: '%.100s' and '%.100s'", &parts);
    None
}

pub(super) fn finish_comparison(oparg: i64, left: Obj, right: Obj, mut result: Owned) -> Option<Owned> {
    let (gil, operator) = (left.gil(), oparg >> 5);
    if result.is(Known::NotImplemented)
        && let Some(reflected) = operations::compare_reflected(left, right, operator)
    {
        result = reflected?;
    }
    if !result.is(Known::NotImplemented) {
        return Some(result);
    }
    if operator == c(Key::Py_EQ) || operator == c(Key::Py_NE) {
        return Some(gil.boolean((left == right) == (operator == c(Key::Py_EQ))).new_ref());
    }
    let parts = [comparison(oparg).1, left.class().name(), right.class().name()].map(Part::Text);
    raise(imports::PyExc_TypeError(gil), c"'%s' not supported between instances of '%.100s' and '%.100s'", &parts);
    None
}
