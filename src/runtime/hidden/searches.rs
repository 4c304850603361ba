//! The code of the hidden frames that search for something: a key in a dict or a set, a place in a sorted list, or the
//! next item of a `filter`. Their locals are ordered as those of [`super::algorithms`] are.

use super::algorithms::{Lines, clear, code, equal, get, hold, int, less, operator, repeat, set, step, take, unless};
use super::assembler::Label::*;
use super::assembler::Line::{self, *};
use super::programs::{COVER, END_LOOP, POP, RETURN, copy, finish, leave_with_top};
use crate::layout::Key::*;
use crate::uops::enums::{AlgorithmStep as Step, Epilogue, HiddenProgram};

const NOT: Line = Do(op_UNARY_NOT, 0);
const TRUTH: Line = Do(op_TO_BOOL, 0);

/// Starts with `__hash__ key`. If comparing two keys changes the table, the search begins again.
fn search(program: HiddenProgram) -> Vec<Line> {
    use HiddenProgram::{
        DictContains, DictGet, DictItem, DictPop, DictPopOr, DictSetdefault, DictStore, FrozensetContains, SetAdd,
        SetContains, SetDiscard, SetRemove,
    };
    // The third is the result for a missing key, the value to store, or the reference that a set takes to its new key.
    let [target, key, extra] = match program {
        DictContains | SetContains | FrozensetContains => [2, 1, 3],
        DictStore => [1, 3, 2],
        _ => [1, 2, 3],
    };
    let [hash, cursor, table, candidate] = [4, 5, 6, 7];
    let [fail_hash, next, key_at, table_of, is_unchanged] = match program {
        SetContains | FrozensetContains | SetAdd | SetDiscard | SetRemove => {
            [Step::FailMemberHash, Step::NextMember, Step::Member, Step::MemberTable, Step::IsSameMember]
        }
        _ => [Step::FailHash, Step::NextCandidate, Step::CandidateKey, Step::Table, Step::IsUnchanged],
    };
    let keep_key = if program == SetAdd { code![hold(key), set(extra)] } else { vec![] };
    let find_hash = code![Do(op_CALL, 0), step(Step::HashValue, &[copy(3)]), set(hash), POP, keep_key];
    let fail = code![Handler(0), step(fail_hash, &[get(key), copy(4)]), leave_with_top(1)];

    let at_cursor = |which| step(which, &[get(target), get(cursor)]);
    let advance = code![step(next, &[get(target), get(hash), get(cursor)]), set(cursor)];
    let pick = code![advance, get(cursor), TRUTH, unless(Empty), at_cursor(key_at), set(candidate)];
    let is_other = code![get(candidate), get(key), Do(op_IS_OP, 1), unless(Found)];
    let is_equal = code![step(table_of, &[get(target)]), set(table), get(candidate), get(key), equal()];
    let is_unchanged = step(is_unchanged, &[get(target), get(cursor), get(table), get(candidate)]);
    let go_on = code![is_unchanged, clear(candidate), unless(Skip), NOT, unless(Found), repeat(Loop)];
    let restart = code![At(Skip), POP, int(0), set(cursor), repeat(Loop)];
    let compare = match program {
        FrozensetContains => {
            let is_equal = step(Step::EqualsMember, &[get(target), get(cursor), get(key)]);
            code![clear(candidate), is_equal, NOT, unless(Found), repeat(Loop)]
        }
        // An equal member ends this search even if it has been removed meanwhile.
        SetAdd => code![is_equal, NOT, unless(Found), int(0), TRUTH, go_on, restart],
        _ => code![is_equal, go_on, restart],
    };

    let value = at_cursor(Step::CandidateValue);
    let (default, fail_missing) = (vec![take(extra)], step(Step::FailMissing, &[get(key)]));
    let add = step(Step::AddEntry, &[get(target), get(key), get(hash), get(extra)]);
    // The key that the table had goes once the table is whole again.
    let remove = |which| code![at_cursor(key_at), set(candidate), at_cursor(which), clear(candidate)];
    let (found, missing) = match program {
        DictItem => (value, fail_missing),
        DictGet => (value, default),
        DictSetdefault => (value, code![add, POP, default]),
        DictPop => (code![value, remove(Step::RemoveEntry), POP], fail_missing),
        DictPopOr => (code![value, remove(Step::RemoveEntry), POP], default),
        SetDiscard => (remove(Step::RemoveMember), default),
        SetRemove => (remove(Step::RemoveMember), fail_missing),
        DictStore => {
            let swap = step(Step::SwapValue, &[get(target), get(cursor), get(extra)]);
            (code![int(0), set(candidate), swap, clear(extra), POP, int(0)], add)
        }
        // Either step gives `None`.
        SetAdd => (step(Step::Attend, &[]), step(Step::AddMember, &[get(target), get(key), get(hash)])),
        _ => (vec![take(extra), NOT], default),
    };
    let ends = code![At(Found), found, RETURN, At(Empty), missing, RETURN];
    code![COVER, find_hash, Jump(op_JUMP_FORWARD, Loop), fail, At(Loop), pick, is_other, compare, ends]
}

/// `form` has the bits that `HiddenProgram` describes.
fn bisect(form: i64) -> Vec<Line> {
    let [goes_right, inserts, has_key] = [1, 2, 4].map(|bit| form & bit != 0);
    let [items, item, key, own_key, is_direct, declined, low, high, middle, probe] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
    let key_of = |from, to| code![hold(key), Do(op_PUSH_NULL, 0), hold(from), Do(op_CALL, 1), set(to)];
    let measure = code![get(items), Do(op_GET_LEN, 0), set(high), POP];
    let begin = code![key_of(item, own_key), get(high), int(0), less(), unless(FirstLoop), measure, At(FirstLoop)];
    let (wanted, start) = if inserts && has_key { (own_key, begin) } else { (item, vec![]) };
    let halve = code![get(low), get(high), operator(NB_ADD), int(1), operator(NB_RSHIFT), set(middle)];
    let keyed = if has_key { key_of(probe, probe) } else { vec![] };
    let pick = code![halve, get(items), get(middle), operator(NB_SUBSCR), set(probe), keyed];

    // For two objects of one class, CPython calls the class's slot until that first gives `NotImplemented`.
    let [left, right] = if goes_right { [wanted, probe] } else { [probe, wanted] };
    let method = code![step(Step::DirectLess, &[get(left), get(right), get(is_direct)]), copy(1), TRUTH, unless(Skip)];
    let call = code![hold(left), hold(right), Do(op_CALL, 1), copy(1), get(declined), Do(op_IS_OP, 1), unless(Empty)];
    let directly = code![method, call, TRUTH, Jump(op_JUMP_FORWARD, Found), At(Empty), int(0), set(is_direct)];
    let is_less = code![directly, At(Skip), POP, get(left), get(right), less(), At(Found), clear(probe)];

    let below = code![take(middle), set(high), repeat(Loop)];
    let above = code![get(middle), int(1), operator(NB_ADD), set(low), repeat(Loop)];
    let (if_less, otherwise) = if goes_right { (below, above) } else { (above, below) };
    let forget = if wanted == own_key { vec![clear(own_key)] } else { vec![] };
    let end = if inserts { step(Step::Insert, &[get(items), get(low), get(item)]) } else { vec![take(low)] };
    let body = code![pick, is_less, unless(Again), if_less, At(Again), otherwise];
    code![start, At(Loop), get(low), get(high), less(), unless(End), body, At(End), forget, end, RETURN]
}

/// Starts with the iterator and its index, and is called from `FOR_ITER`. Its loop gets no region of its own, since that
/// could not end the caller's loop.
fn filter(has_function: bool) -> Vec<Line> {
    let [stop_iteration, function, item] = [1, 2, 3];
    // The local's reference to the function stands for the callee's.
    let call = code![get(function), Do(op_PUSH_NULL, 0), take(item), Do(op_CALL, 1)];
    let test = code![set(item), if has_function { call } else { vec![get(item)] }, TRUTH, unless(Skip)];
    let give = code![Do(op_POP_ITER, 0), take(item), RETURN];
    let skip = code![At(Skip), clear(item), step(Step::Attend, &[]), POP, repeat(Loop)];
    let end_loop = code![finish(Epilogue::EndLoop, [1, 1, 1]), leave_with_top(1)];
    let exhausted = code![At(End), END_LOOP.to_vec(), take(stop_iteration), end_loop.clone()];
    code![COVER, At(Loop), Jump(op_FOR_ITER, End), test, give, skip, exhausted, Handler(0), end_loop]
}

fn bisect_form(program: HiddenProgram) -> Option<i64> {
    Some(program as i64 - HiddenProgram::BisectLeft as i64).filter(|form| (0..8).contains(form))
}

pub(super) fn lines(program: HiddenProgram) -> Vec<Line> {
    match program {
        HiddenProgram::Filter | HiddenProgram::FilterTrue => filter(program == HiddenProgram::Filter),
        _ => bisect_form(program).map_or_else(|| search(program), bisect),
    }
}

/// With the credit, if the program is one of these.
pub(super) fn local_count(program: HiddenProgram) -> Option<usize> {
    use HiddenProgram::*;
    match program {
        Filter | FilterTrue => Some(4),
        DictItem | DictGet | DictContains | DictStore | SetContains | FrozensetContains | SetAdd => Some(8),
        DictSetdefault | DictPop | DictPopOr | SetDiscard | SetRemove => Some(8),
        _ => bisect_form(program).map(|_| 11),
    }
}
