//! Probes of the instructions around the one being recorded.

use rustc_hash::FxHashSet;

use super::{Context, require};
use crate::cpython::bytecode::Decoded;
use crate::cpython::{Code, c};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::LoadOrigin;

pub(super) fn preceding(cx: &Context) -> Option<Decoded> {
    let offset = cx.frame.offset();
    cx.frame.code().instructions().find(|it| it.position.end >= offset).filter(|it| it.position.end == offset)
}

fn following(cx: &Context) -> impl Iterator<Item = Decoded> {
    cx.frame.code().instructions_from(cx.frame.offset()).skip(1)
}

pub(super) fn next_store(cx: &Context) -> Option<i64> {
    let next = following(cx).next()?;
    if next.is(Key::op_STORE_FAST_LOAD_FAST) {
        return Some((next.oparg >> 4).into());
    }
    next.is(Key::op_STORE_FAST).then_some(next.oparg.into())
}

/// A variable, by whether it is one of the frame's slots, and its index among those or the names.
type Variable = (bool, u32);

/// The variables that an instruction assigns or deletes.
pub(super) fn rebound(instruction: Decoded) -> impl Iterator<Item = Variable> {
    use Key::*;
    let (is_any, oparg) = (|opcodes: &[Key]| instruction.is_any(opcodes), instruction.oparg);
    let variables = match () {
        () if is_any(&[op_STORE_FAST, op_DELETE_FAST, op_STORE_DEREF, op_DELETE_DEREF]) => [Some((true, oparg)), None],
        () if is_any(&[op_STORE_NAME, op_DELETE_NAME, op_STORE_GLOBAL, op_DELETE_GLOBAL]) => {
            [Some((false, oparg)), None]
        }
        () if is_any(&[op_STORE_FAST_LOAD_FAST]) => [Some((true, oparg >> 4)), None],
        () if is_any(&[op_STORE_FAST_STORE_FAST]) => [Some((true, oparg >> 4)), Some((true, oparg & 15))],
        () => [None; 2],
    };
    variables.into_iter().flatten()
}

pub(super) fn strong_locals(cx: &Context) -> i64 {
    let (code, in_generator) = (cx.frame.code(), cx.frame.is_generator());
    *cx.facts.strong_locals[usize::from(in_generator)].get_or_init(|| find_strong_locals(code, in_generator))
}

/// A borrowed reference comes into a frame as an argument, and gets into other locals only by being copied.
fn find_strong_locals(code: Code, in_generator: bool) -> i64 {
    use Key::*;
    const COPIES: [Key; 8] = [
        op_LOAD_FAST,
        op_LOAD_FAST_CHECK,
        op_LOAD_FAST_LOAD_FAST,
        op_LOAD_FAST_AND_CLEAR,
        op_STORE_FAST_LOAD_FAST,
        op_COPY,
        op_SWAP,
        op_LOAD_CONST,
    ];
    const JUMPS: [Key; 3] = [op_JUMP_FORWARD, op_POP_JUMP_IF_FALSE, op_POP_JUMP_IF_TRUE];
    let parameters = if in_generator { 0 } else { code.positional_count() + code.keyword_only_count() };
    let (mut strong, mut jump_targets) = (i64::MAX << parameters.min(63) & i64::MAX, FxHashSet::default());
    // How many values on top of the stack an instruction has just made.
    let mut made = 0;
    for instruction in code.instructions() {
        if jump_targets.contains(&instruction.position.start) {
            made = 0;
        }
        let stores = rebound(instruction).filter(|variable| variable.0).map(|variable| variable.1);
        let stored = stores.fold(0, |count, local| {
            strong &= !(i64::from(count >= made) << local.min(63));
            count + 1
        });
        let is_scalar =
            instruction.is(op_LOAD_CONST) && !code.constants().items()[instruction.oparg as usize].is_a(Known::Tuple);
        made = match () {
            () if instruction.is_any(&COPIES) => u32::from(is_scalar),
            () if instruction.is(op_UNPACK_SEQUENCE) => instruction.oparg + made.saturating_sub(1),
            () if stored > 0 => made.saturating_sub(stored),
            () => 1,
        };
        if instruction.is_any(&JUMPS) {
            jump_targets.insert(instruction.position.end + instruction.oparg);
        }
    }
    strong
}

/// Where a load gets its value, in the form that `dsl/modular.uops` takes apart.
fn origin(load: Decoded) -> Option<i64> {
    let (sort, index) = match () {
        () if load.is(Key::op_LOAD_SMALL_INT) => (LoadOrigin::SmallInt, load.oparg),
        () if load.is(Key::op_LOAD_CONST) => (LoadOrigin::Constant, load.oparg),
        () if load.is(Key::op_LOAD_FAST) || load.is(Key::op_LOAD_FAST_BORROW) => (LoadOrigin::Local, load.oparg),
        () if load.is(Key::op_LOAD_GLOBAL) && load.oparg & 1 == 0 => (LoadOrigin::Global, load.oparg >> 1),
        () if load.is(Key::op_LOAD_NAME) => (LoadOrigin::TopLevelName, load.oparg),
        () => return None,
    };
    Some(i64::from(index) << 3 | sort as i64)
}

struct Reduction {
    addend: Option<i64>,
    limit: i64,
    length: u32,
}

fn find_reduction(cx: &Context, operator: i64) -> Option<Reduction> {
    let mut instructions = following(cx).peekable();
    let start = instructions.peek()?.position.start;
    let mut operation = || {
        let (operand, operation) = (origin(instructions.next()?)?, instructions.next()?);
        operation.is(Key::op_BINARY_OP).then_some((operand, i64::from(operation.oparg), operation.position.end))
    };
    let first = operation()?;
    let adds = first.1 == c(Key::NB_ADD);
    let (limit, last, end) = if adds { operation()? } else { first };
    require(last == operator)?;
    Some(Reduction { addend: adds.then_some(first.0), limit, length: end - start })
}

pub(super) fn reduction(cx: &Context, operator: i64) -> Option<i64> {
    find_reduction(cx, operator).map(|found| i64::from(found.length) << 1 | i64::from(found.addend.is_some()))
}

pub(super) fn reduction_operand(cx: &Context, operator: i64, wants_limit: i64) -> Option<i64> {
    let found = find_reduction(cx, operator)?;
    if wants_limit != 0 { Some(found.limit) } else { found.addend }
}
