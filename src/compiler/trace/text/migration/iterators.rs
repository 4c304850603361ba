//! The operands with which version 1 describes a built-in iterator, which are those of `look` in `dsl/iterators.uops`.

use rustc_hash::FxHashSet;

use crate::compiler::trace::{Constants, Operand, Step, StepId, Uop};
use crate::uops::Opcode;

const OVER_RANGE: i64 = 4;
const OVER_KEYS: i64 = 5;
const OVER_ITEMS: i64 = 7;

fn take(operands: &mut &[Operand]) -> Option<i64> {
    match operands.split_off_first()? {
        Operand::Int(answer) => Some(*answer),
        Operand::Const(_) => None,
    }
}

/// Skips an iterator over one container, and gives whether it is at its end.
fn skip_simple(operands: &mut &[Operand]) -> Option<bool> {
    let sort = take(operands)?;
    let is_done = (take(operands)? != 0) == (sort >= OVER_RANGE);
    let of_entry = if sort >= OVER_KEYS && !is_done { 2 } else { 0 };
    *operands = operands.get(of_entry + usize::from(sort == OVER_ITEMS)..)?;
    Some(is_done)
}

/// The operands that follow those of an iterator.
pub fn after_iterator(mut operands: &[Operand]) -> Option<&[Operand]> {
    let rest = &mut operands;
    let is_enumerated = take(rest)? != 0;
    if is_enumerated {
        take(rest)?;
    }
    let is_zipped = take(rest)? != 0;
    let mut width = 1;
    if is_zipped {
        width = take(rest)?;
        take(rest)?;
    }
    while width > 0 && !skip_simple(rest)? {
        width -= 1;
    }
    Some(operands)
}

/// Whether the iterator is an `enumerate`, a `zip` or one over a dict's items.
fn gives_tuples(operands: &[Operand]) -> bool {
    use Operand::Int;
    matches!(operands, [Int(1), ..] | [_, Int(1), ..] | [_, _, Int(OVER_ITEMS), ..])
}

/// Whether a uop follows a `map` over such an iterator, as only version 1 did. No uop does that now, so its guard fails.
pub fn maps_tuples(uop: &Uop) -> bool {
    matches!(uop.opcode, Opcode::ForIterMapFrame | Opcode::ForIterMapBuiltinFrame) && gives_tuples(&uop.operands)
}

/// `_CALL_NEXT` no longer steps an iterator that gives tuples, so such a step now calls the builtin.
#[expect(clippy::ptr_arg, reason = "every rewrite has this signature")]
pub fn call_next_for_tuples(
    sites: &FxHashSet<StepId>,
    steps: &mut Vec<Step>,
    _: &mut Constants,
) -> Result<(), &'static str> {
    for site in sites {
        let step = &mut steps[site.index()];
        if let [Uop { oparg, ref operands, .. }] = *step.uops
            && operands.get(1..).is_some_and(gives_tuples)
        {
            // The operand says that the call has no receiver.
            step.uops =
                [Uop { opcode: Opcode::CallNonPyGeneral, oparg, operands: [Operand::Int(1)][..].into() }].into();
        }
    }
    Ok(())
}
