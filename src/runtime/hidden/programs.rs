//! The code of the hidden frames. Each comment shows the stack, with `it` for an iterator and its index.

use super::assembler::Label::*;
use super::assembler::Line::{self, *};
use super::{algorithms, assembler};
use crate::cpython::{Code, Gil, Owned, c, holds};
use crate::layout::Key::{self, *};
use crate::uops::enums::{Absence, AlgorithmStep, Epilogue, HiddenProgram};
use crate::uops::numbers::WANTS_BOOL;

const EXTRA: i64 = 1;
pub(super) const POP: Line = Do(op_POP_TOP, 0);
pub(super) const RETURN: Line = Do(op_RETURN_VALUE, 0);
pub(super) const END_LOOP: [Line; 2] = [Do(op_END_FOR, 0), Do(op_POP_ITER, 0)];

pub(super) fn copy(depth: i64) -> Line {
    Do(op_COPY, depth)
}

pub(super) fn swap(depth: i64) -> Line {
    Do(op_SWAP, depth)
}

/// Calls the epilogue function on the three values at these depths.
pub(super) fn finish(epilogue: Epilogue, [first, second, third]: [i64; 3]) -> Vec<Line> {
    let start = [Do(op_LOAD_CONST, 0), Do(op_LOAD_SMALL_INT, epilogue.with(0))];
    [&start[..], &[copy(first + 2), copy(second + 3), copy(third + 4), Do(op_CALL, 3)]].concat()
}

/// Runs `body` with each item on top of the iterator.
pub(super) fn each(body: &[Line]) -> Vec<Line> {
    [&[At(Loop), Jump(op_FOR_ITER, End)], body, &[Jump(op_JUMP_BACKWARD, Loop), At(End)], &END_LOOP].concat()
}

/// Puts a second reference to the top under the `depth` values that are there. The stack of a builtin's caller holds
/// the arguments until all else has gone.
fn hold_argument(depth: i64) -> Vec<Line> {
    [copy(1)].into_iter().chain((3..=depth + 1).rev().map(swap)).chain((depth > 1).then(|| swap(2))).collect()
}

/// Lets go of `count` values under the top, and returns that.
pub(super) fn leave_with_top(count: usize) -> Vec<Line> {
    [&[swap(2), POP].repeat(count)[..], &[RETURN]].concat()
}

fn extreme(is_max: bool, has_key: bool) -> Vec<Line> {
    let (operator, outcome) = if is_max { (Py_GT, COMPARISON_GREATER_THAN) } else { (Py_LT, COMPARISON_LESS_THAN) };
    let skip_unless_better = |best: i64| {
        let compare = Do(op_COMPARE_OP, c(operator) << 5 | WANTS_BOOL | c(outcome));
        [copy(1), copy(best + 1), compare, Jump(op_POP_JUMP_IF_FALSE, Skip)]
    };
    // The builtin words the error.
    let call_on_nothing = [Do(op_PUSH_NULL, 0), Do(op_BUILD_TUPLE, 0), Do(op_CALL, 1), RETURN];
    if !has_key {
        let first = [copy(1), Do(op_GET_ITER, 0), Jump(op_FOR_ITER, Empty), swap(3), swap(2)];
        // The builtin holds the best as its own key too. While it is compared, the operand stands for that reference.
        let next = [At(Loop), copy(3), swap(3), swap(2), Jump(op_FOR_ITER, End), swap(4), POP, swap(2), swap(3)];
        // iterable best it item
        let choose = [swap(4), At(Skip), POP, Jump(op_JUMP_BACKWARD, Loop), At(End)];
        let rest = [&next[..], &skip_unless_better(4), &choose, &END_LOOP, &[POP]].concat();
        let empty = [&[At(Empty)], &END_LOOP[..], &[Do(op_LOAD_FAST, EXTRA)], &call_on_nothing].concat();
        return [&first[..], &rest, &leave_with_top(1), &empty].concat();
    }
    // builtin iterable function iterator it
    let start = [Do(op_LOAD_FAST, EXTRA), Do(op_DELETE_FAST, EXTRA), copy(2), Do(op_GET_ITER, 0)];
    let first = [copy(1 + c(LOOP_POSITIONS)), swap(3), swap(2), Jump(op_FOR_ITER, Empty)];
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

/// For a new list on top of the stack.
fn trim() -> Vec<Line> {
    let call = [Do(op_LOAD_CONST, 1), Do(op_LOAD_SMALL_INT, AlgorithmStep::Trim as i64), copy(3), Do(op_CALL, 1), POP];
    if holds(TRIMS_EVERY_LIST) { call.into() } else { Vec::new() }
}

/// The handler of an instruction is looked up by the offset before it.
pub(super) const COVER: Line = Do(op_NOP, 0);

/// Runs `call`, and ends the caller's loop at a `StopIteration`.
fn step(call: &[Line]) -> Vec<Line> {
    [&[COVER], call, &[Handler(0)], &finish(Epilogue::EndLoop, [1, 1, 1]), &leave_with_top(1)].concat()
}

fn async_send() -> Vec<Line> {
    // awaitable value
    let conclude = |epilogue| [&finish(epilogue, [2, 1, 1])[..], &[swap(3), POP, POP, RETURN]].concat();
    let send = [COVER, Jump(op_SEND, End), Jump(op_JUMP_FORWARD, Yielded), Handler(1)];
    let sort = [&[At(Yielded), Do(op_END_SEND, 0)][..], &finish(Epilogue::IsYielded, [2, 1, 1])].concat();
    let yielded = [&[Jump(op_POP_JUMP_IF_FALSE, Skip)][..], &conclude(Epilogue::Unwrap), &[At(Skip)]].concat();
    let ended = [&[At(End), Do(op_END_SEND, 0)][..], &conclude(Epilogue::EndAsync)].concat();
    [&send[..], &conclude(Epilogue::FailAsync), &sort, &yielded, &conclude(Epilogue::Suspend), &ended].concat()
}

/// Starts with `owner name`, any default, and then a call of a getter that has this oparg. Its local may hold the
/// descriptor. `with_hook`, it holds the `__getattr__` that is called if the getter finds nothing.
fn lookup(arguments: i64, with_hook: bool, absence: Absence) -> Vec<Line> {
    let operands = if absence == Absence::Default { 3 } else { 2 };
    let truth = |holds: i64| [Do(op_LOAD_SMALL_INT, holds), Do(op_TO_BOOL, 0)];
    let answer = if absence == Absence::Falsehood { [&[POP][..], &truth(1)].concat() } else { Vec::new() };
    let found = [answer, leave_operands(operands as usize), vec![Handler(operands as u8)]].concat();
    // It leaves a new reference to the owner in place of the exception.
    let forgive = [finish(Epilogue::ForgiveLookup, [operands + 1, 1, 1]), vec![swap(2), POP]].concat();
    let call_hook = [Do(op_LOAD_FAST, EXTRA), swap(2), copy(operands + 1), Do(op_CALL, 1)];
    let hook = if with_hook { [&forgive[..], &call_hook, &found].concat() } else { Vec::new() };
    let absent = match absence {
        Absence::Error => [finish(Epilogue::FailLookup, [3, 2, 1]), vec![RETURN]].concat(),
        Absence::Default => [&forgive[..], &[POP], &leave_operands(2)].concat(),
        Absence::Falsehood => [&forgive[..], &[POP], &truth(0), &leave_operands(2)].concat(),
    };
    [vec![COVER, Do(op_CALL, arguments)], found, hook, absent].concat()
}

/// Starts with `generator null sent`. Its local holds the default, if there is one, or else what is sent.
fn next(has_default: bool) -> Vec<Line> {
    // An unused default goes before the generator does, or else with the frame.
    let forget = if has_default && !holds(RELEASES_DEEPEST_FIRST) { vec![Do(op_DELETE_FAST, EXTRA)] } else { vec![] };
    let ends = [Do(op_END_SEND, 0), RETURN, At(End), Do(op_END_SEND, 0)];
    let instead = if has_default { vec![Do(op_LOAD_FAST, EXTRA)] } else { finish(Epilogue::Stop, [1, 1, 1]) };
    [&[Jump(op_SEND, End)], &forget[..], &ends, &instead, &leave_with_top(1)].concat()
}

/// Calls the epilogue function. The method's result goes first, and then the operands from the top down.
fn conclude(then: &[Line]) -> Vec<Line> {
    if !holds(RELEASES_DEEPEST_FIRST) {
        return [&[Do(op_CALL, 3)], then].concat();
    }
    // The operands lie the other way round, and the call would let go of them before the result.
    let copies = [5, 5, 4, 6].map(|depth| [copy(depth), swap(2)]);
    [copies.as_flattened(), &[Do(op_CALL, 3)], &[swap(2), POP].repeat(4), then].concat()
}

/// As [`leave_with_top`], for two or three operands of the caller's instruction.
fn leave_operands(count: usize) -> Vec<Line> {
    match count {
        _ if !holds(RELEASES_DEEPEST_FIRST) => leave_with_top(count),
        2 => vec![swap(3), POP, POP, RETURN],
        _ => vec![swap(4), POP, swap(2), POP, POP, RETURN],
    }
}

fn lines(program: HiddenProgram) -> Vec<Line> {
    match program {
        // epilogue_function epilogue first second, and a method's result once that has returned
        HiddenProgram::Operator => conclude(&[RETURN]),
        HiddenProgram::Condition => conclude(&[Do(op_TO_BOOL, 0), RETURN]),
        HiddenProgram::LeftFirst => vec![copy(2), Do(op_STORE_FAST, EXTRA), Do(op_CALL, 3), RETURN],
        HiddenProgram::Property => lookup(0, false, Absence::Error),
        HiddenProgram::Hook => lookup(1, false, Absence::Error),
        HiddenProgram::Descriptor => lookup(2, false, Absence::Error),
        HiddenProgram::Hooks => lookup(1, true, Absence::Error),
        HiddenProgram::PropertyOr => lookup(0, false, Absence::Default),
        HiddenProgram::HookOr => lookup(1, false, Absence::Default),
        HiddenProgram::DescriptorOr => lookup(2, false, Absence::Default),
        HiddenProgram::HooksOr => lookup(1, true, Absence::Default),
        HiddenProgram::HasProperty => lookup(0, false, Absence::Falsehood),
        HiddenProgram::HasHook => lookup(1, false, Absence::Falsehood),
        HiddenProgram::HasDescriptor => lookup(2, false, Absence::Falsehood),
        HiddenProgram::HasHooks => lookup(1, true, Absence::Falsehood),
        // callable receiver list iterable
        HiddenProgram::Collect => fill(4, op_LIST_APPEND, &[Do(op_CALL, 1)]),
        // container iterable. For sorting, `list.sort` is in the local.
        HiddenProgram::List => fill(2, op_LIST_APPEND, &trim()),
        HiddenProgram::Sorted => {
            fill(2, op_LIST_APPEND, &[&trim()[..], &[Do(op_LOAD_FAST, EXTRA), copy(2), Do(op_CALL, 0), POP]].concat())
        }
        HiddenProgram::Set => fill(2, op_SET_ADD, &[]),
        // total iterable
        HiddenProgram::Sum => sum(),
        // iterable, with the builtin in the local
        HiddenProgram::Min | HiddenProgram::Max => extreme(program == HiddenProgram::Max, false),
        // builtin iterable, with the key in the local
        HiddenProgram::MinByKey | HiddenProgram::MaxByKey => extreme(program == HiddenProgram::MaxByKey, true),
        HiddenProgram::Next | HiddenProgram::NextOr => next(program == HiddenProgram::NextOr),
        // __next__ iterator, called from `FOR_ITER`
        HiddenProgram::Step => step(&[Do(op_CALL, 0), RETURN]),
        // item function null item, called from `FOR_ITER`
        HiddenProgram::Map => step(&[&[Do(op_CALL, 1)], &leave_with_top(1)[..]].concat()),
        // awaitable generator null None, called from `SEND`
        HiddenProgram::AsyncSend => async_send(),
        // method receiver, and the other arguments
        HiddenProgram::Call0 | HiddenProgram::Call1 | HiddenProgram::Call2 => {
            vec![Do(op_CALL, program as i64 - HiddenProgram::Call0 as i64), RETURN]
        }
        algorithm => algorithms::lines(algorithm),
    }
}

pub fn has_loop(program: HiddenProgram) -> bool {
    use HiddenProgram::*;
    matches!(program, Collect | List | Sorted | Set | Sum | Min | Max | MinByKey | MaxByKey)
        || matches!(program, SortedByKey | SortByKey | Reduce | ReduceFrom | AnyTrue | AllTrue | Extend | Substitute)
}

/// A new code object for the program, with the `__future__` flags of the code that calls it. It raises nothing.
pub fn assemble(gil: Gil, program: HiddenProgram, future_flags: i64) -> Option<Owned<Code>> {
    assembler::assemble(gil, &lines(program), algorithms::local_count(program).unwrap_or(2), future_flags)
}
