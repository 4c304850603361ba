//! Arithmetic, comparison and truth.

use super::Operands;
use crate::cpython::{Dict, List, Obj, OwnedRef, Protocol, StackRef, Str, Thread, Tuple, c, imports, operations};
use crate::layout::Key;
use crate::runtime::helpers::functions as helpers;
use crate::runtime::{Completion, CompletionWord};
use crate::uops::Known;

pub(super) extern "C" fn binary_op(operands: Operands, operator: usize, _: Thread) -> CompletionWord {
    let (left, right) = (operands.object(0), operands.object(1));
    let result = match left.exactly::<Str>().zip(right.exactly::<Str>()) {
        Some((left, right)) if operator as i64 == c(Key::NB_ADD) => imports::PyUnicode_Concat(*left, *right),
        _ => operations::binary(operator, left, right),
    };
    operands.replace(2, result)
}

/// An addition whose result is stored in a local. The argument has that local above the operator's byte.
///
/// If the local holds the left string, it is emptied first, as the interpreter does, so that the string can grow in place.
pub(super) extern "C" fn append_text(operands: Operands, argument: usize, thread: Thread) -> CompletionWord {
    // SAFETY: the next instruction stores to it.
    let local = unsafe { thread.frame().slot((argument >> 8) as i64) };
    let texts = operands.object(0).exactly::<Str>().zip(operands.object(1).exactly::<Str>());
    let Some((left, right)) = texts.filter(|(left, _)| local.get().object() == Some(**left)) else {
        return binary_op(operands, argument & 0xff, thread);
    };
    let held = left.new_ref();
    drop((operands.take(0), OwnedRef::replace(local, StackRef::null())));
    // A right operand that borrows from the local is the same string, which must then not move.
    let _right = (left == right).then(|| right.new_ref());
    // SAFETY: it is an exact string.
    let result = helpers::append_text(thread.gil(), unsafe { held.cast_owned() }, right);
    operands.offset(1).replace(1, result.map(|text| text.upcast()))
}

pub(super) extern "C" fn compare(operands: Operands, operator: i32, _: Thread) -> CompletionWord {
    operands.replace(2, imports::PyObject_RichCompare(operands.object(0), operands.object(1), operator))
}

pub(super) extern "C" fn compare_to_bool(operands: Operands, operator: i32, _: Thread) -> CompletionWord {
    let (left, right, is_equality) = (operands.object(0), operands.object(1), i64::from(operator) == c(Key::Py_EQ));
    if let Some((left, right)) = left.exactly::<Str>().zip(right.exactly::<Str>())
        && (is_equality || i64::from(operator) == c(Key::Py_NE))
    {
        let are_equal = left == right || left.len() == right.len() && left.has_same_text(right);
        return operands.answer(2, (are_equal == is_equality).into());
    }
    match operands.replace(2, imports::PyObject_RichCompare(left, right, operator)).decode() {
        Completion::Returned(result) => {
            operands.answer(0, plain_truth(*result).map_or_else(|| imports::PyObject_IsTrue(*result), i32::from))
        }
        other => other.encode(),
    }
}

#[inline(always)]
fn plain_truth(value: Obj) -> Option<bool> {
    let length = || {
        (value.exactly().map(Str::len).or_else(|| value.exactly().map(List::len)))
            .or_else(|| value.exactly().map(Dict::len).or_else(|| value.exactly().map(Tuple::len)))
    };
    if value.is_a(Known::Bool) || value.is(Known::None) {
        return Some(value.is(Known::TrueObject));
    }
    length().map(|length| length != 0).or_else(|| (!value.class().supports(Protocol::Truth)).then_some(true))
}

pub(super) extern "C" fn truth(operands: Operands, _: usize, _: Thread) -> CompletionWord {
    #[inline(never)]
    extern "C" fn ask(operands: Operands) -> CompletionWord {
        operands.answer(1, imports::PyObject_IsTrue(operands.object(0)))
    }
    plain_truth(operands.object(0)).map_or_else(|| ask(operands), |truth| operands.answer(1, truth.into()))
}
