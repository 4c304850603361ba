//! The code of the hidden frames of `dsl/algorithms.uops`.
//!
//! A frame lets go of its locals from the last to the first. So they begin with the caller's operands, and go on with
//! what the C code holds, in the opposite order to that in which it gives them up after an error.

use super::assembler::Label::{self, *};
use super::assembler::Line::{self, *};
use super::programs::{COVER, END_LOOP, POP, RETURN, copy, each, leave_with_top, swap};
use super::{searches, substitution};
use crate::cpython::c;
use crate::layout::Key::{self, *};
use crate::uops::enums::{AlgorithmStep as Step, HiddenProgram};
use crate::uops::numbers::WANTS_BOOL;

/// Joins lines and lists of them.
macro_rules! code {
    ($($part:expr),* $(,)?) => { [$(Lines::from($part).0),*].concat() };
}

pub(super) use code;

pub(super) struct Lines(pub Vec<Line>);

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

pub(super) fn get(local: i64) -> Line {
    Do(op_LOAD_FAST_BORROW, local)
}

/// With a reference of its own.
pub(super) fn take(local: i64) -> Line {
    Do(op_LOAD_FAST, local)
}

pub(super) fn set(local: i64) -> Line {
    Do(op_STORE_FAST, local)
}

pub(super) fn clear(local: i64) -> Line {
    Do(op_DELETE_FAST, local)
}

pub(super) fn int(value: i64) -> Line {
    Do(op_LOAD_SMALL_INT, value)
}

pub(super) fn operator(which: Key) -> Line {
    Do(op_BINARY_OP, c(which))
}

fn compare(which: Key, outcome: Key) -> Line {
    Do(op_COMPARE_OP, c(which) << 5 | WANTS_BOOL | c(outcome))
}

pub(super) fn less() -> Line {
    compare(Py_LT, COMPARISON_LESS_THAN)
}

pub(super) fn equal() -> Line {
    compare(Py_EQ, COMPARISON_EQUALS)
}

pub(super) fn unless(label: Label) -> Line {
    Jump(op_POP_JUMP_IF_FALSE, label)
}

/// C code would not look for events here, and the loop is short.
pub(super) fn repeat(label: Label) -> Line {
    Jump(op_JUMP_BACKWARD_NO_INTERRUPT, label)
}

/// Calls the step function, with the value that each of `args` pushes.
pub(super) fn step(step: Step, args: &[Line]) -> Vec<Line> {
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

/// A strong reference to what a local holds, even if the local borrows that.
pub(super) fn hold(local: i64) -> Vec<Line> {
    step(Step::Hold, &[get(local)])
}

fn heap(program: HiddenProgram) -> Vec<Line> {
    let [heap, new, result, size, place, other, later, sooner, root] = [1, 2, 3, 4, 5, 6, 7, 8, 9];
    let (sinks, heapifies) = (program != HiddenProgram::HeapRise, program == HiddenProgram::Heapify);
    let item = |index: Vec<Line>| code![get(heap), index, operator(NB_SUBSCR)];
    let at = |local| item(vec![get(local)]);
    let plus_one = |local| code![get(local), int(1), operator(NB_ADD)];
    let length = code![get(heap), Do(op_GET_LEN, 0), swap(2), POP];
    let check_size = code![length.clone(), get(size), equal(), unless(Empty)];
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
    let top = if heapifies { get(root) } else { int(0) };
    let rise = code![top, get(place), less(), unless(End), parent, is_above, unless(End), exchange, repeat(Loop)];
    let fail = code![At(Empty), POP, step(Step::FailResized, &[]), RETURN];
    let (sift, end) = (code![sink, At(Loop), rise, At(End)], code![take(result), RETURN, fail]);
    if heapifies {
        let next_root = code![get(root), int(1), operator(NB_SUBTRACT), copy(1), set(root), set(place)];
        let has_more = code![int(0), get(root), less()];
        return code![At(Again), next_root, sift, has_more, unless(Found), repeat(Again), At(Found), end];
    } else if program != HiddenProgram::HeapPushPop {
        return code![sift, end];
    }
    let first = || item(vec![int(0)]);
    let stays_out = code![first(), set(sooner), get(sooner), get(new), less(), clear(sooner), Do(op_UNARY_NOT, 0)];
    let give_back = code![stays_out, unless(Found), hold(new), RETURN, At(Found)];
    let is_emptied = code![length, set(size), get(size), int(0), equal()];
    let refuse = code![is_emptied, unless(Again), step(Step::FailIndex, &[]), RETURN, At(Again)];
    let replace = code![first(), set(result), get(new), get(heap), int(0), Do(op_STORE_SUBSCR, 0)];
    code![give_back, refuse, replace, sift, end]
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

pub(super) fn lines(program: HiddenProgram) -> Vec<Line> {
    use HiddenProgram::*;
    match program {
        SortedByKey | SortByKey => sort(program == SortByKey),
        HeapRise | HeapSink | Heapify | HeapPushPop => heap(program),
        Reduce | ReduceFrom => reduce(program == ReduceFrom),
        AnyTrue | AllTrue => find_truth(program == AnyTrue),
        Extend => extend(),
        Substitute => substitution::lines(),
        _ => searches::lines(program),
    }
}

/// With the credit, if the program is one of these.
pub(super) fn local_count(program: HiddenProgram) -> Option<usize> {
    use HiddenProgram::*;
    match program {
        Extend => Some(3),
        SortedByKey | SortByKey => Some(7),
        Reduce | ReduceFrom => Some(8),
        HeapRise | HeapSink | HeapPushPop => Some(9),
        Heapify => Some(10),
        Substitute => Some(substitution::LOCAL_COUNT),
        _ => searches::local_count(program),
    }
}
