//! Checks that the cases of an instruction agree on its stack effect.

use crate::defs::{Case, Formula, Slot, Tables};
use crate::error::Result;
use crate::ir::{Expr, Op};
use crate::layout::{ABSENT, Release};
use crate::types::Effects;

/// Every oparg that needs no `EXTENDED_ARG`.
const SAMPLE_OPARGS: std::ops::Range<i64> = 0..256;

pub fn check_net_effects(defs: &Tables, const_order: &[usize]) -> Result<()> {
    defs.layouts.series().try_for_each(|release| check_release(defs, release, const_order))
}

fn check_release(defs: &Tables, release: &Release, const_order: &[usize]) -> Result<()> {
    let mut evaluator = Evaluator { defs, release, consts: vec![None; defs.consts.len()] };
    for &index in const_order {
        let constant = &defs.consts[index];
        let value = evaluator.expr(&constant.value, 0);
        evaluator.consts[index] = Some(value.ok_or_else(|| constant.name.pos.error("this constant divides by zero"))?);
    }
    for instruction in defs.instructions.iter().filter(|it| release.values[it.number] != ABSENT) {
        for oparg in SAMPLE_OPARGS {
            let mut effects = instruction.cases.iter().filter_map(|case| Some((case, evaluator.effect(case, oparg)?)));
            let Some((first, expected)) = effects.next() else { continue };
            for (case, effect) in effects {
                if effect.net != expected.net {
                    return Err(case.pos.error(format!(
                        "wrong stack effect: with oparg {oparg}, this case of {} changes the depth by {:+}, \
                         but the one at {} by {:+}",
                        instruction.name.text, effect.net, first.pos, expected.net
                    )));
                }
                if effect.has_result() != expected.has_result() {
                    let (keeping, other) = if effect.has_result() { (first, case) } else { (case, first) };
                    return Err(keeping.pos.error(format!(
                        "this case of {} leaves an operand in place, which may be a borrowed reference, \
                         where the one at {} pushes a result",
                        instruction.name.text, other.pos
                    )));
                }
            }
        }
    }
    Ok(())
}

/// Depths, counted from the one at which the instruction starts.
#[derive(Clone, Copy, Default)]
struct StackEffect {
    net: i64,
    /// Nothing below this is touched.
    floor: i64,
}

impl StackEffect {
    fn has_result(self) -> bool {
        self.net > self.floor
    }
}

/// Evaluates formulas as the generated code would for one release.
struct Evaluator<'a> {
    defs: &'a Tables,
    release: &'a Release,
    consts: Vec<Option<i64>>,
}

impl Evaluator<'_> {
    /// None if the case does not apply, is malformed for this oparg, or ends on another frame's stack.
    fn effect(&self, case: &Case, oparg: i64) -> Option<StackEffect> {
        if self.formula(&case.when, oparg, 1)? == 0 {
            return None;
        }
        case.steps.iter().try_fold(StackEffect::default(), |StackEffect { net, floor }, step| {
            let opcode = &self.defs.opcodes[step.opcode];
            let uop = &self.defs.uops[opcode.uop];
            if uop.effects.has(Effects::SWITCHES_FRAME) {
                return None;
            }
            let oparg = opcode.fixed_oparg.map(i64::from).or_else(|| self.formula(&step.oparg, oparg, oparg))?;
            let bottom = net.checked_sub(self.depth(&uop.inputs[uop.kept..], oparg)?)?;
            let net = bottom.checked_add(self.depth(&uop.outputs[uop.kept..], oparg)?)?;
            Some(StackEffect { net, floor: floor.min(bottom) })
        })
    }

    fn depth(&self, slots: &[Slot], oparg: i64) -> Option<i64> {
        let size = |slot: &Slot| self.formula(&slot.size, oparg, 1).filter(|size| *size >= 0);
        slots.iter().try_fold(0_i64, |depth, slot| depth.checked_add(size(slot)?))
    }

    fn formula(&self, formula: &Option<Formula>, oparg: i64, default: i64) -> Option<i64> {
        formula.as_ref().map_or(Some(default), |formula| self.expr(&formula.expr, oparg))
    }

    fn expr(&self, expr: &Expr, oparg: i64) -> Option<i64> {
        match (expr.op, &expr.args[..]) {
            (Op::Static(value), _) => Some(value),
            (Op::Oparg, _) => Some(oparg),
            (Op::Layout(key), _) => Some(self.release.values[key]),
            (Op::Const(index), _) => self.consts[index],
            (Op::Arithmetic("-"), [operand]) => Some(self.expr(operand, oparg)?.wrapping_neg()),
            (Op::Arithmetic("!"), [operand]) => Some(i64::from(self.expr(operand, oparg)? == 0)),
            (Op::Arithmetic(operator), [left, right]) => match (operator, self.expr(left, oparg)?) {
                ("&&", 0) => Some(0),
                ("||", left) if left != 0 => Some(1),
                (_, left) => infix(operator, left, self.expr(right, oparg)?),
            },
            _ => None,
        }
    }
}

fn infix(operator: &str, a: i64, b: i64) -> Option<i64> {
    Some(match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" if b != 0 => a.wrapping_div(b),
        "%" if b != 0 => a.wrapping_rem(b),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" => a.wrapping_shl(b as u32),
        ">>" => a.wrapping_shr(b as u32),
        "==" => i64::from(a == b),
        "!=" => i64::from(a != b),
        "<" => i64::from(a < b),
        "<=" => i64::from(a <= b),
        ">" => i64::from(a > b),
        ">=" => i64::from(a >= b),
        "&&" | "||" => i64::from(b != 0),
        _ => return None,
    })
}
