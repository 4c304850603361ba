//! The hidden frame of `dsl/substitutions.uops`, which calls a function for each match of a pattern.

use super::algorithms::{Lines, clear, code, get, set, step, take, unless};
use super::assembler::Label::*;
use super::assembler::Line::{self, *};
use super::programs::{POP, RETURN, copy};
use crate::cpython::{Class, Match, Obj, Owned, Pattern, Str, imports, operations};
use crate::layout::Key::*;
use crate::runtime::boxing::box_int;
use crate::runtime::helpers;
use crate::uops::enums::{AlgorithmStep as Step, LibraryClass};

/// With the credit.
pub(super) const LOCAL_COUNT: usize = 11;

pub(super) fn lines() -> Vec<Line> {
    let [_, _, text, function, pattern, class, none, pieces, progress, found] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
    let is_something = vec![get(none), Do(op_IS_OP, 1)];
    let find = code![step(Step::NextMatch, &[get(class), get(pattern), get(text), get(progress)]), set(found)];
    let pass = code![step(Step::PassMatch, &[get(pieces), get(text), get(progress), get(found)]), set(progress)];
    let call = code![take(function), Do(op_PUSH_NULL, 0), take(found), Do(op_CALL, 1), clear(found)];
    // pieces result
    let keep = code![copy(1), is_something.clone(), unless(Skip), Do(op_LIST_APPEND, 1), copy(1), At(Skip), POP, POP];
    let body = code![find, get(found), is_something, unless(End), pass, get(pieces), call, keep];
    let join = step(Step::JoinPieces, &[get(pieces), get(text), get(progress)]);
    code![At(Loop), body, Jump(op_JUMP_BACKWARD, Loop), At(End), join, RETURN]
}

/// The next match or Python's `None`. CPython finds it if our matcher has given up.
pub(super) fn next_match(class: Class, pattern: Pattern, text: Str, progress: i64) -> Option<Owned> {
    let gil = class.gil();
    (class.library_sort() == Some(LibraryClass::ReMatch)).then_some(())?;
    // SAFETY: the class has just been checked.
    if let Some(found) = unsafe { helpers::match_after(gil, class, pattern, text, progress) } {
        return Some(found);
    }
    let iterator = pattern.attribute(c"finditer")?.call(&[*text, *box_int(gil, progress >> 1)], None)?;
    // SAFETY: it is an iterator.
    let next = || unsafe { operations::next(*iterator) };
    // A search from the end of an empty match finds that one again.
    let found = if progress & 1 == 1 { next().and_then(|_| next()) } else { next() };
    found.as_deref().copied().and_then(Obj::downcast).into_iter().for_each(Match::set_searched_from_start);
    found.or_else(|| imports::PyErr_Occurred(gil).is_none().then(|| gil.none().new_ref()))
}
