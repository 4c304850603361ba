//! What a trace file can rely on, one fact to a line, so that a change which would break older files can be noticed.

use super::commas;
use crate::ast::CallableKind;
use crate::builder::Definitions;
use crate::defs::{Case, Enum, Opcode, Slot};
use crate::ir::{Expr, Op, Stmt};
use crate::layout::Release;
use crate::overlay;
use crate::types::Ty;

pub fn generate(defs: &Definitions) -> String {
    let uops_of = |release| defs.opcodes.iter().map(move |opcode| uop(defs, release, opcode));
    let mut lines: Vec<_> = defs.layouts.series().flat_map(uops_of).collect();
    for instruction in defs.instructions.iter() {
        let cases = instruction.cases.iter();
        lines.extend(cases.map(|case| format!("case {} = {}", instruction.name.text, uops(defs, case))));
    }
    lines.extend(defs.numbers().map(|(name, value)| format!("const {} = {value}", name.text)));
    for Enum { name, members, .. } in defs.enums.iter() {
        lines.extend(
            members.iter().map(|member| format!("enum {}::{} = {}", name.text, member.name.text, member.number)),
        );
    }
    lines.extend(defs.fields.iter().filter(|field| field.immutable).map(|field| format!("field {}", field.name.text)));
    lines.extend(defs.knowns.iter().map(|known| format!("known {}", known.name.text)));
    lines.extend(defs.layouts.releases.iter().map(|release| format!("python {}", release.version)));
    lines.sort();
    lines.dedup();
    lines.join("\n") + "\n"
}

/// The names of stack items are left out, since no file holds them.
fn uop(defs: &Definitions, release: &Release, opcode: &Opcode) -> String {
    let uop = &defs.uops[opcode.uop];
    if let Some(oparg) = opcode.fixed_oparg {
        return format!("uop {} = {}({oparg})", opcode.name.text, uop.name.text);
    }
    let slot = |slot: &Slot| match (slot.ty, &slot.size) {
        (Ty::Seq(element), Some(size)) => match size.expr.op {
            Op::Layout(key) => vec![Ty::Ref(element).to_string(); release.values[key].clamp(0, 8) as usize],
            _ => vec![format!("{}[{}]", Ty::Ref(element), size.text)],
        },
        (ty, _) => vec![ty.to_string()],
    };
    let [inputs, outputs] = [&uop.inputs, &uop.outputs].map(|slots| commas(slots.iter().flat_map(slot)));
    let stack = format!("{inputs} -- {outputs}");
    format!("uop {}({}) [{}]", uop.name.text, stack.trim(), operands(defs, release, &uop.body.stmts))
}

/// For the condition that chooses an overlay's body: whether it holds.
fn is_overlaid(defs: &Definitions, release: &Release, condition: &Expr) -> Option<bool> {
    let (Op::Arithmetic(overlay::APPLIES), [key, series]) = (condition.op, &condition.args[..]) else { return None };
    let (Op::Layout(key), Op::Static(series)) = (key.op, series.op) else { return None };
    (defs.layouts.keys[key].text == overlay::SERIES_KEY).then(|| release.values[key] <= series)
}

fn uops(defs: &Definitions, case: &Case) -> String {
    let steps = case.steps.iter().map(|step| {
        let oparg = step.oparg.as_ref().map(|oparg| format!("({})", oparg.text)).unwrap_or_default();
        format!("{}{oparg}", defs.opcodes[step.opcode].name.text)
    });
    words(steps)
}

fn words(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The probes whose answers are the operands, in order, with `(a | b)` for a choice and `(a)*` for a loop.
fn operands(defs: &Definitions, release: &Release, stmts: &[Stmt]) -> String {
    let unless_empty = |inner: &str, text: String| if inner.is_empty() { String::new() } else { text };
    words(stmts.iter().map(|stmt| match stmt {
        Stmt::Let(_, expr)
        | Stmt::LetPair(_, expr)
        | Stmt::Assign(_, expr)
        | Stmt::Return(Some(expr))
        | Stmt::Expr(expr) => probes(defs, release, expr),
        Stmt::Return(None) => String::new(),
        Stmt::If(condition, then, otherwise) if let Some(holds) = is_overlaid(defs, release, condition) => {
            operands(defs, release, if holds { then } else { otherwise })
        }
        Stmt::If(condition, then, otherwise) => {
            let (then, otherwise) = (operands(defs, release, then), operands(defs, release, otherwise));
            let choice = unless_empty(&format!("{then}{otherwise}"), format!("({then}|{otherwise})"));
            words([probes(defs, release, condition), choice])
        }
        Stmt::For { start, end, body, .. } => {
            let body = operands(defs, release, body);
            words([probes(defs, release, start), probes(defs, release, end), unless_empty(&body, format!("({body})*"))])
        }
    }))
}

fn probes(defs: &Definitions, release: &Release, expr: &Expr) -> String {
    let mut found = Vec::new();
    expr.walk(&mut |node| {
        let Op::Call(callee) = node.op else { return };
        let callee = &defs.callables[callee];
        let is_probe = callee.kind == CallableKind::Probe;
        found.push(if is_probe { callee.name.text.clone() } else { operands(defs, release, &callee.body.stmts) });
    });
    words(found)
}
