//! The code of the hidden frames. Each comment shows the stack, with `it` for an iterator and its index.

use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::assembler::Label::*;
use super::assembler::Line::{self, *};
use super::assembler::assemble;
use crate::cpython::object::Obj;
use crate::cpython::sys::c;
use crate::layout::Key::{self, *};
use crate::uops::enums::Epilogue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    /// Starts with `finisher duty first second`, and with a method's result once that has returned.
    Operator,
    /// The same, and it then takes the truth of the result.
    Condition,
    /// Starts with `owner name` and then a call of a descriptor's getter that has this oparg. Its local may hold the
    /// descriptor.
    Lookup { arguments: u8 },
    /// Starts with `callable receiver list iterable`, fills the list and passes it to the callable.
    Collect,
    /// Starts with `list iterable`, and fills and returns the list. If it sorts, `list.sort` is in its local.
    List { sorts: bool },
    /// Starts with `set iterable`, and fills and returns the set.
    Set,
    /// Starts with `total iterable`.
    Sum,
    /// Starts with `iterable`, and has the builtin in its local. With a key, `iterable` lies on the builtin and the
    /// key is in the local.
    Extreme { is_max: bool, has_key: bool },
    /// Starts with `generator null sent`. Its local holds the default, if there is one, or else what is sent.
    Next { has_default: bool },
    /// Starts with `__next__ iterator`, and is called from `FOR_ITER`.
    Step,
    /// Starts with `item function null item`, and is called from `FOR_ITER`.
    Map,
    /// Starts with `awaitable generator null None`, and is called from `SEND`.
    AsyncSend,
}

const EXTRA: i64 = 1;
const POP: Line = Do(op_POP_TOP, 0);
const RETURN: Line = Do(op_RETURN_VALUE, 0);
const END_LOOP: [Line; 2] = [Do(op_END_FOR, 0), Do(op_POP_ITER, 0)];

fn copy(depth: i64) -> Line {
    Do(op_COPY, depth)
}

fn swap(depth: i64) -> Line {
    Do(op_SWAP, depth)
}

/// Calls the finisher on the three values at these depths.
fn finish(duty: Epilogue, [first, second, third]: [i64; 3]) -> Vec<Line> {
    let start = [Do(op_LOAD_CONST, 0), Do(op_LOAD_SMALL_INT, duty.with(0))];
    [&start[..], &[copy(first + 2), copy(second + 3), copy(third + 4), Do(op_CALL, 3)]].concat()
}

/// Runs `body` with each item on top of the iterator.
fn each(body: &[Line]) -> Vec<Line> {
    [&[At(Loop), Jump(op_FOR_ITER, End)], body, &[Jump(op_JUMP_BACKWARD, Loop), At(End)], &END_LOOP].concat()
}

/// Puts a second reference to the top under the `depth` values that are there. The stack of a builtin's caller holds
/// the arguments until all else has gone.
fn hold_argument(depth: i64) -> Vec<Line> {
    [copy(1)].into_iter().chain((3..=depth + 1).rev().map(swap)).chain((depth > 1).then(|| swap(2))).collect()
}

/// Lets go of `count` values under the top, and returns that.
fn leave_with_top(count: usize) -> Vec<Line> {
    [&[swap(2), POP].repeat(count)[..], &[RETURN]].concat()
}

fn extreme(is_max: bool, has_key: bool) -> Vec<Line> {
    let (operator, outcome) = if is_max { (Py_GT, COMPARISON_GREATER_THAN) } else { (Py_LT, COMPARISON_LESS_THAN) };
    let skip_unless_better = |best: i64| {
        let compare = Do(op_COMPARE_OP, c(operator) << 5 | super::finish::WANTS_BOOL | c(outcome));
        [copy(1), copy(best + 1), compare, Jump(op_POP_JUMP_IF_FALSE, Skip)]
    };
    // The builtin words the error.
    let call_on_nothing = [Do(op_PUSH_NULL, 0), Do(op_BUILD_TUPLE, 0), Do(op_CALL, 1), RETURN];
    if !has_key {
        let first = [copy(1), Do(op_GET_ITER, 0), Jump(op_FOR_ITER, Empty), swap(3), swap(2)];
        // iterable best it item
        let body = [&skip_unless_better(4)[..], &[swap(4), At(Skip), POP]].concat();
        let empty = [&[At(Empty)], &END_LOOP[..], &[Do(op_LOAD_FAST, EXTRA)], &call_on_nothing].concat();
        return [&first[..], &each(&body), &leave_with_top(1), &empty].concat();
    }
    // builtin iterable function iterator it
    let start = [Do(op_LOAD_FAST, EXTRA), Do(op_DELETE_FAST, EXTRA), copy(2), Do(op_GET_ITER, 0)];
    let first = [copy(2), swap(3), swap(2), Jump(op_FOR_ITER, Empty)];
    let key = |function: i64| [copy(function), Do(op_PUSH_NULL, 0), copy(3), Do(op_CALL, 1)];
    let keep_first = [swap(3), swap(2), swap(4), swap(2)];
    // builtin iterable function iterator best best_key it item key. A former best goes after its key, any other before.
    let choose = [swap(5), swap(2), swap(6), At(Skip), swap(2), POP, POP];
    let body = [&key(7)[..], &skip_unless_better(5), &choose].concat();
    let empty = [&[At(Empty)], &END_LOOP[..], &[POP; 3], &call_on_nothing].concat();
    [&start[..], &first, &key(5), &keep_first, &each(&body), &[POP], &leave_with_top(4), &empty].concat()
}

fn sum() -> Vec<Line> {
    // iterable total it item. The total is moved to the top, since it goes first even if the addition fails.
    let lift = [Do(op_LOAD_SMALL_INT, 0), swap(5)];
    let add = [&lift[..], &finish(Epilogue::AddToSum, [1, 1, 2]), &[swap(6), POP, POP, POP]].concat();
    // Ints have a loop of their own, so that the total has one form in each.
    let while_int = [Jump(op_POP_JUMP_IF_FALSE, Loop), Jump(op_JUMP_BACKWARD, FirstLoop)];
    let first = [Do(op_GET_ITER, 0), At(FirstLoop), Jump(op_FOR_ITER, Empty)];
    let ints = [&first[..], &add, &finish(Epilogue::IsInt, [3, 3, 3]), &while_int].concat();
    let end = [finish(Epilogue::EndSum, [1, 1, 1]), leave_with_top(2)].concat();
    [&hold_argument(2)[..], &ints, &each(&add), &end, &[At(Empty)], &END_LOOP, &end].concat()
}

/// Starts with `depth` values, of which the last two are a container and an iterable, and ends with `then`.
fn fill(depth: i64, add: Key, then: &[Line]) -> Vec<Line> {
    [&hold_argument(depth)[..], &[Do(op_GET_ITER, 0)], &each(&[Do(add, 3)]), then, &leave_with_top(1)].concat()
}

/// The handler of an instruction is looked up by the offset before it.
const COVER: Line = Do(op_NOP, 0);

/// Runs `call`, and ends the caller's loop at a `StopIteration`.
fn step(call: &[Line]) -> Vec<Line> {
    [&[COVER], call, &[Handler(0)], &finish(Epilogue::EndLoop, [1, 1, 1]), &leave_with_top(1)].concat()
}

fn async_send() -> Vec<Line> {
    // awaitable value
    let conclude = |duty| [&finish(duty, [2, 1, 1])[..], &[swap(3), POP, POP, RETURN]].concat();
    let send = [COVER, Jump(op_SEND, End), Jump(op_JUMP_FORWARD, Yielded), Handler(1)];
    let sort = [&[At(Yielded), Do(op_END_SEND, 0)][..], &finish(Epilogue::IsYielded, [2, 1, 1])].concat();
    let yielded = [&[Jump(op_POP_JUMP_IF_FALSE, Skip)][..], &conclude(Epilogue::Unwrap), &[At(Skip)]].concat();
    let ended = [&[At(End), Do(op_END_SEND, 0)][..], &conclude(Epilogue::EndAsync)].concat();
    [&send[..], &conclude(Epilogue::FailAsync), &sort, &yielded, &conclude(Epilogue::Suspend), &ended].concat()
}

impl Program {
    fn lines(self) -> Vec<Line> {
        match self {
            Program::Operator => vec![Do(op_CALL, 3), RETURN],
            Program::Condition => vec![Do(op_CALL, 3), Do(op_TO_BOOL, 0), RETURN],
            Program::Collect => fill(4, op_LIST_APPEND, &[Do(op_CALL, 1)]),
            Program::List { sorts: false } => fill(2, op_LIST_APPEND, &[]),
            Program::List { sorts: true } => {
                let sort = [Do(op_LOAD_FAST, EXTRA), copy(2), Do(op_CALL, 0), POP];
                fill(2, op_LIST_APPEND, &sort)
            }
            Program::Set => fill(2, op_SET_ADD, &[]),
            Program::Sum => sum(),
            Program::Extreme { is_max, has_key } => extreme(is_max, has_key),
            Program::Step => step(&[Do(op_CALL, 0), RETURN]),
            Program::Map => step(&[&[Do(op_CALL, 1)], &leave_with_top(1)[..]].concat()),
            Program::Lookup { arguments } => {
                let fail = finish(Epilogue::FailLookup, [3, 2, 1]);
                [&[COVER, Do(op_CALL, arguments.into())][..], &leave_with_top(2), &[Handler(2)], &fail, &[RETURN]]
                    .concat()
            }
            Program::AsyncSend => async_send(),
            Program::Next { has_default } => {
                // An unused default goes before the generator does.
                let forget = if has_default { vec![Do(op_DELETE_FAST, EXTRA)] } else { vec![] };
                let ends = [Do(op_END_SEND, 0), RETURN, At(End), Do(op_END_SEND, 0)];
                let send = [&[Jump(op_SEND, End)], &forget[..], &ends].concat();
                let instead =
                    if has_default { vec![Do(op_LOAD_FAST, EXTRA)] } else { finish(Epilogue::Stop, [1, 1, 1]) };
                [&send[..], &instead, &leave_with_top(1)].concat()
            }
        }
    }

    fn has_loop(self) -> bool {
        matches!(self, Program::Collect | Program::List { .. } | Program::Set | Program::Sum | Program::Extreme { .. })
    }
}

/// A program, the `__future__` flags of the calling code, and its version with the offset in it.
type Use = (Program, i64, Option<(u32, u32)>);

/// The code objects are kept for good, so there must be an end to them.
const MOST_CODES: usize = 4096;

/// The code for a call from `offset` in `caller`. A loop can get a region of its own, and so is not shared.
pub fn code(program: Program, caller: Obj, offset: u32) -> Option<Obj> {
    static CODES: LazyLock<Mutex<FxHashMap<Use, Obj>>> = LazyLock::new(Mutex::default);
    let codes = || CODES.lock().unwrap_or_else(PoisonError::into_inner);
    let future_flags = i64::from(caller.get::<i32>(Key::PyCodeObject_co_flags)) & c(PyCF_MASK);
    let key = (program, future_flags, program.has_loop().then(|| (caller.get(Key::PyCodeObject_co_version), offset)));
    if let Some(&code) = codes().get(&key) {
        return Some(code);
    }
    let has_room = codes().len() < MOST_CODES;
    let code = has_room.then(|| assemble(&program.lines(), future_flags))??;
    codes().insert(key, code);
    Some(code)
}
