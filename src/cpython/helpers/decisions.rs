//! Questions about objects of any class, which are left open where foreign code would have to answer.

use super::answer;
use crate::cpython::object::Obj;
use crate::cpython::plain::{self, Undecided};
use crate::cpython::sys::{c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::Decision;

imports! {
    fn PyObject_IsTrue(value: Obj) -> i32;
}

pub(super) extern "C" fn plain_truth(value: Obj) -> Decision {
    use Known::*;
    let class = value.class();
    let has_own_truth = class.has_slot(Key::PyTypeObject_tp_as_number, Key::PyNumberMethods_nb_bool)
        || class.has_slot(Key::PyTypeObject_tp_as_mapping, Key::PyMappingMethods_mp_length)
        || class.has_slot(Key::PyTypeObject_tp_as_sequence, Key::PySequenceMethods_sq_length);
    let is_plain =
        || [Bool, NoneType, Int, Unicode, List, Tuple, Dict, Float, Set, Bytes].into_iter().any(|it| class.is(it));
    answer(if !has_own_truth { Ok(true) } else { is_plain().then(|| PyObject_IsTrue(value) != 0).ok_or(Undecided) })
}

pub(super) extern "C" fn plain_compare(left: Obj, right: Obj, operator: i64) -> Decision {
    let is = |key| operator == c(key);
    answer(if is(Key::Py_EQ) || is(Key::Py_NE) {
        plain::equal_operands(left, right).map(|equal| equal == is(Key::Py_EQ))
    } else {
        plain::order(left, right).map(|order| match order {
            std::cmp::Ordering::Less => is(Key::Py_LT) || is(Key::Py_LE),
            std::cmp::Ordering::Equal => is(Key::Py_LE) || is(Key::Py_GE),
            std::cmp::Ordering::Greater => is(Key::Py_GT) || is(Key::Py_GE),
        })
    })
}

/// Whether `test` holds for `classes`, or for one of them if that is a tuple.
fn any_class(classes: Obj, test: impl Fn(Obj) -> Option<bool>) -> Decision {
    let alone = [classes];
    let candidates = if classes.is_a(Known::Tuple) { classes.tuple_items() } else { &alone };
    let mut decisions = candidates.iter().map(|&expected| test(expected).ok_or(Undecided));
    answer(decisions.find(|&decision| decision != Ok(false)).unwrap_or(Ok(false)))
}

pub(super) extern "C" fn plain_isinstance(value: Obj, classes: Obj) -> Decision {
    any_class(classes, |expected| value.class().instances_belong_to(expected))
}

pub(super) extern "C" fn plain_issubclass(class: Obj, classes: Obj) -> Decision {
    any_class(classes, |base| (class.is_class() && base.is_a(Known::Type)).then(|| class.is_subclass_of(base)))
}
