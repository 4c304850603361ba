//! The code of the hidden frames of `dsl/algorithms.uops`.
//!
//! A frame lets go of its locals from the last to the first. So they begin with the caller's operands, and go on with
//! what the C code holds, in the opposite order to that in which it gives them up after an error.

use super::assembler::Label::{self, *};
use super::assembler::Line::{self, *};
use super::programs::{COVER, END_LOOP, POP, RETURN, copy, each, leave_with_top, swap};
use crate::cpython::c;
use crate::layout::Key::{self, *};
use crate::uops::enums::{AlgorithmStep as Step, HiddenProgram};
use crate::uops::numbers::WANTS_BOOL;

/// Joins lines and lists of them.
macro_rules! code {
    ($($part:expr),* $(,)?) => { [$(Lines::from($part).0),*].concat() };
}

struct Lines(Vec<Line>);

impl From<Line> for Lines {
    fn from(line: Line) -> Lines {
        Lines(vec![line])
    }
}

impl From<Vec<Line>> for Lines {
    fn from(lines: Vec<Line>) -> Lines {
        Lines(lines)
    }
}

fn get(local: i64) -> Line {
    Do(op_LOAD_FAST_BORROW, local)
}

/// With a reference of its own.
fn take(local: i64) -> Line {
    Do(op_LOAD_FAST, local)
}

fn set(local: i64) -> Line {
    Do(op_STORE_FAST, local)
}

fn clear(local: i64) -> Line {
    Do(op_DELETE_FAST, local)
}

fn int(value: i64) -> Line {
    Do(op_LOAD_SMALL_INT, value)
}

fn operator(which: Key) -> Line {
    Do(op_BINARY_OP, c(which))
}

fn compare(which: Key, outcome: Key) -> Line {
    Do(op_COMPARE_OP, c(which) << 5 | WANTS_BOOL | c(outcome))
}

fn less() -> Line {
    compare(Py_LT, COMPARISON_LESS_THAN)
}

fn equal() -> Line {
    compare(Py_EQ, COMPARISON_EQUALS)
}

fn unless(label: Label) -> Line {
    Jump(op_POP_JUMP_IF_FALSE, label)
}

/// C code would not look for events here, and the loop is short.
fn repeat(label: Label) -> Line {
    Jump(op_JUMP_BACKWARD_NO_INTERRUPT, label)
}

/// Calls the step function, with the value that each of `args` pushes.
fn step(step: Step, args: &[Line]) -> Vec<Line> {
    code![Do(op_LOAD_CONST, 1), int(step as i64), args.to_vec(), Do(op_CALL, args.len() as i64)]
}

fn sort(in_place: bool) -> Vec<Line> {
    let [source, _, function, reverse, items, keys] = [1, 2, 3, 4, 5, 6];
    // keys it item
    let add_key = code![get(function), swap(2), Do(op_PUSH_NULL, 0), swap(2), Do(op_CALL, 1), Do(op_LIST_APPEND, 3)];
    let find_keys = code![step(Step::RoomFor, &[get(items)]), set(keys), get(keys), get(items), Do(op_GET_ITER, 0)];
    let sort = code![find_keys, each(&add_key), POP, step(Step::Sort, &[get(items), get(keys), get(reverse)])];
    if in_place {
        // None, or the exception
        let put_back = step(Step::PutBack, &[get(source), get(items), copy(5)]);
        code![COVER, sort, Handler(0), clear(keys), put_back, leave_with_top(1)]
    } else {
        // list null
        code![get(source), Do(op_CALL, 1), set(items), sort, POP, take(items), RETURN]
    }
}

fn heap(sinks: bool) -> Vec<Line> {
    let [heap, _, result, size, place, other, later, sooner] = [1, 2, 3, 4, 5, 6, 7, 8];
    let item = |index: Vec<Line>| code![get(heap), index, operator(NB_SUBSCR)];
    let at = |local| item(vec![get(local)]);
    let plus_one = |local| code![get(local), int(1), operator(NB_ADD)];
    let check_size = code![get(heap), Do(op_GET_LEN, 0), swap(2), POP, get(size), equal(), unless(Empty)];
    let is_less = |left, right| code![get(left), get(right), less(), clear(sooner), clear(later), check_size.clone()];
    let store = |local| code![get(heap), get(local), Do(op_STORE_SUBSCR, 0)];
    let exchange = code![at(other), at(place), store(other), store(place), take(other), set(place)];

    // The item follows the lesser children down to a leaf.
    let first_child = code![get(place), get(place), operator(NB_ADD), int(1), operator(NB_ADD), set(other)];
    let children = code![at(other), set(sooner), item(plus_one(other)), set(later)];
    let choose = code![is_less(sooner, later), Do(op_UNARY_NOT, 0), get(other), operator(NB_ADD), set(other)];
    let lesser_child = code![plus_one(other), get(size), less(), unless(Skip), children, choose, At(Skip)];
    let descend = code![get(other), get(size), less(), unless(Loop), lesser_child, exchange.clone()];
    let sink = if sinks { code![At(FirstLoop), first_child, descend, repeat(FirstLoop)] } else { vec![] };

    let parent = code![get(place), int(1), operator(NB_SUBTRACT), int(1), operator(NB_RSHIFT), set(other)];
    let is_above = code![at(place), set(later), at(other), set(sooner), is_less(later, sooner)];
    let rise = code![int(0), get(place), less(), unless(End), parent, is_above, unless(End), exchange, repeat(Loop)];
    let fail = code![At(Empty), POP, step(Step::FailResized, &[]), RETURN];
    code![sink, At(Loop), rise, At(End), take(result), RETURN, fail]
}

fn reduce(has_initial: bool) -> Vec<Line> {
    // CPython keeps the last arguments in a tuple until the next replace them.
    let [_, function, items, _, result, left, right] = [1, 2, 3, 4, 5, 6, 7];
    let call = code![get(function), Do(op_PUSH_NULL, 0), take(left), take(right), Do(op_CALL, 2), set(result)];
    let body = code![take(result), clear(result), set(left), set(right), call];
    let rest = code![each(&body), take(result), RETURN];
    if has_initial {
        return code![get(items), Do(op_GET_ITER, 0), rest];
    }
    let fail = code![At(Empty), END_LOOP.to_vec(), step(Step::FailEmpty, &[]), RETURN];
    code![get(items), Do(op_GET_ITER, 0), Jump(op_FOR_ITER, Empty), set(result), rest, fail]
}

/// Stops at the first item whose truth is `wanted`.
fn find_truth(wanted: bool) -> Vec<Line> {
    let answer = |answer: bool| code![int(answer.into()), Do(op_TO_BOOL, 0), RETURN];
    let test = code![Do(op_TO_BOOL, 0), if wanted { vec![Do(op_UNARY_NOT, 0)] } else { vec![] }, unless(Found)];
    code![take(1), Do(op_GET_ITER, 0), each(&test), answer(!wanted), At(Found), Do(op_POP_ITER, 0), answer(wanted)]
}

fn extend() -> Vec<Line> {
    let [target, items] = [1, 2];
    let fill = code![get(target), take(items), Do(op_GET_ITER, 0), each(&[Do(op_LIST_APPEND, 3)]), POP];
    code![fill, step(Step::Trim, &[get(target)]), RETURN]
}

/// Starts with `__hash__ key`. If comparing two keys changes the dict, the search begins again.
fn search(program: HiddenProgram) -> Vec<Line> {
    let [target, key] = if program == HiddenProgram::DictContains { [2, 1] } else { [1, 2] };
    let [otherwise, hash, cursor, table, candidate] = [3, 4, 5, 6, 7];
    let find_hash =
        code![Do(op_CALL, 0), step(Step::HashValue, &[copy(3)]), set(hash), POP, Jump(op_JUMP_FORWARD, Loop)];
    let fail = code![Handler(0), step(Step::FailHash, &[get(key), copy(4)]), leave_with_top(1)];
    let next = step(Step::NextCandidate, &[get(target), get(hash), get(cursor)]);
    let at_cursor = |which| step(which, &[get(target), get(cursor)]);
    let pick = code![next, set(cursor), get(cursor), Do(op_TO_BOOL, 0), unless(Empty), at_cursor(Step::CandidateKey)];
    let is_other = code![set(candidate), get(candidate), get(key), Do(op_IS_OP, 1), unless(Found)];
    let is_unchanged = step(Step::IsUnchanged, &[get(target), get(cursor), get(table), get(candidate)]);
    let is_equal = code![step(Step::Table, &[get(target)]), set(table), get(candidate), get(key), equal()];
    let judge = code![is_unchanged, clear(candidate), unless(Skip), Do(op_UNARY_NOT, 0), unless(Found), repeat(Loop)];
    let restart = code![At(Skip), POP, int(0), set(cursor), repeat(Loop)];
    let (found, missing) = match program {
        HiddenProgram::DictItem => (at_cursor(Step::CandidateValue), step(Step::FailMissing, &[get(key)])),
        HiddenProgram::DictGet => (at_cursor(Step::CandidateValue), vec![take(otherwise)]),
        _ => (vec![take(otherwise), Do(op_UNARY_NOT, 0)], vec![take(otherwise)]),
    };
    let ends = code![At(Found), found, RETURN, At(Empty), missing, RETURN];
    code![COVER, find_hash, fail, At(Loop), pick, is_other, is_equal, judge, restart, ends]
}

pub(super) fn lines(program: HiddenProgram) -> Vec<Line> {
    use HiddenProgram::*;
    match program {
        SortedByKey | SortByKey => sort(program == SortByKey),
        HeapRise | HeapSink => heap(program == HeapSink),
        Reduce | ReduceFrom => reduce(program == ReduceFrom),
        AnyTrue | AllTrue => find_truth(program == AnyTrue),
        Extend => extend(),
        DictItem | DictGet | DictContains => search(program),
        _ => unreachable!("{program:?} is no algorithm"),
    }
}

/// With the credit, if the program is one of these.
pub(super) fn local_count(program: HiddenProgram) -> Option<usize> {
    use HiddenProgram::*;
    match program {
        Extend => Some(3),
        SortedByKey | SortByKey => Some(7),
        Reduce | ReduceFrom | DictItem | DictGet | DictContains => Some(8),
        HeapRise | HeapSink => Some(9),
        _ => None,
    }
}
