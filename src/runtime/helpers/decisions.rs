//! Questions about objects of any class, which are left open where foreign code would have to answer.

use std::cmp::Ordering;

use crate::cpython::comparison::{self, Undecided};
use crate::cpython::{Gil, Obj, Protocol, c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::Decision;

#[inline(always)]
pub(super) fn answer(decision: Result<bool, Undecided>) -> Decision {
    decision.map_or(Decision::Unsure, |holds| if holds { Decision::Yes } else { Decision::No })
}

pub fn plain_truth(_: Gil, value: Obj) -> Decision {
    use Known::{Bool, Bytes, Dict, Float, Int, List, NoneType, Set, Unicode};
    if !value.class().supports(Protocol::Truth) {
        return Decision::Yes;
    }
    let is_plain = [Bool, NoneType, Int, Unicode, List, Known::Tuple, Dict, Float, Set, Bytes]
        .into_iter()
        .any(|it| value.is_a(it));
    answer(is_plain.then(|| imports::PyObject_IsTrue(value) != 0).ok_or(Undecided))
}

pub fn plain_compare(_: Gil, left: Obj, right: Obj, operator: i64) -> Decision {
    let is = |key| operator == c(key);
    answer(if is(Key::Py_EQ) || is(Key::Py_NE) {
        comparison::equal_operands(left, right).map(|equal| equal == is(Key::Py_EQ))
    } else {
        comparison::order(left, right).map(|order| match order {
            Ordering::Less => is(Key::Py_LT) || is(Key::Py_LE),
            Ordering::Equal => is(Key::Py_LE) || is(Key::Py_GE),
            Ordering::Greater => is(Key::Py_GT) || is(Key::Py_GE),
        })
    })
}
