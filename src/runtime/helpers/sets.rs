//! Operations on whole sets.

use std::cmp::Ordering;

use super::decisions::answer;
use crate::cpython::comparison::order;
use crate::cpython::{Gil, Obj, Owned, Set, c};
use crate::layout::Key;
use crate::uops::enums::{Decision, SetOperation};

pub fn compare_sets(_: Gil, left: Set, right: Set, comparison: i64) -> Decision {
    let is = |key| comparison == c(key);
    let (lesser, greater) = if is(Key::Py_GE) || is(Key::Py_GT) { (right, left) } else { (left, right) };
    let sizes_allow = match lesser.len().cmp(&greater.len()) {
        Ordering::Less => !is(Key::Py_EQ) && !is(Key::Py_NE),
        Ordering::Equal => !is(Key::Py_LT) && !is(Key::Py_GT),
        Ordering::Greater => false,
    };
    answer(if sizes_allow { lesser.is_subset(greater) } else { Ok(false) }.map(|holds| holds != is(Key::Py_NE)))
}

pub fn combine_sets(_: Gil, left: Set, right: Set, operation: SetOperation) -> Option<Owned<Set>> {
    match operation {
        SetOperation::Intersection => left.intersection(right).ok(),
        SetOperation::Difference => left.difference(right).ok(),
    }
}

pub fn extreme_member(_: Gil, set: Set, is_max: i64) -> Option<Owned> {
    let (mut members, wanted) = (set.members(), if is_max != 0 { Ordering::Greater } else { Ordering::Less });
    let first = members.next()?;
    let better = |best, member| Some(if order(member, best).ok()? == wanted { member } else { best });
    members.try_fold(first, better).map(Obj::new_ref)
}
