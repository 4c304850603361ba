//! Overlays: files such as `overlays/3.14.uops`, which say what differs in that series of CPython and all before it.
//!
//! They are folded into the other items as static tests of `c.PY_SERIES`, so no later stage knows of them.

use std::mem::take;

use crate::ast::{CallableKind, Case, CaseItem, Expr, ExprKind, Formula, Instr, Item, ItemKind, Name, Rank, Stmt};
use crate::error::{Pos, Result};
use crate::{Source, layout};

/// The layout constant that is tested, and the operator that an overlay's bodies are chosen by.
pub const SERIES_KEY: &str = "PY_SERIES";
pub const APPLIES: &str = "<=";

/// The value of `c.PY_SERIES` that a file is the overlay for, if it is one.
pub fn series_of(source: &Source) -> Option<i64> {
    let (major, minor) = layout::stem(source).split_once('.')?;
    Some(i64::from(major.parse::<u8>().ok()?) << 8 | i64::from(minor.parse::<u8>().ok()?))
}

/// Folds an overlay into `items`, which have those of all later series. The families of both have been expanded.
pub fn apply(items: &mut Vec<Item>, series: i64, overlay: Vec<Item>) -> Result<()> {
    let mut added = Vec::new();
    for mut item in overlay {
        if let ItemKind::Without(uops) = &item.kind {
            uops.iter().try_for_each(|uop| remove_cases(items, uop, series))?;
        } else if let ItemKind::Before { instruction, uops } = &item.kind {
            prefix_cases(items, instruction, uops, series)?;
        } else if !replace_body(items, &mut item, series) {
            cases(&mut item).for_each(|case| restrict(case, APPLIES, series));
            added.push(item);
        }
    }
    // An overlay's special forms are tried before the others of their rank, and its fallbacks after them.
    let last: Vec<_> = added.extract_if(.., |item| cases(item).any(|case| case.rank == Rank::Fallback)).collect();
    items.splice(..0, added);
    items.extend(last);
    Ok(())
}

/// Says whether `items` have a function or a uop of the same name.
fn replace_body(items: &mut [Item], replacement: &mut Item, series: i64) -> bool {
    let Some((name, then)) = body(replacement) else { return false };
    let Some((_, usual)) = items.iter_mut().filter_map(body).find(|other| other.0.text == name.text) else {
        return false;
    };
    *usual =
        vec![Stmt::If { condition: test(&name.pos, APPLIES, series).expr, then: take(then), otherwise: take(usual) }];
    true
}

fn prefix_cases(items: &mut [Item], instruction: &Name, uops: &[(Name, Option<Formula>)], series: i64) -> Result<()> {
    let is_its = |instr: &&mut Instr| matches!(&instr.names[..], [name] if name.text == instruction.text);
    let prefix = |instr: &mut Instr| {
        for at in 0..instr.cases.len() {
            let CaseItem::Case(case) = &mut instr.cases[at] else { continue };
            let mut copy = Case { uops: [uops, &case.uops].concat(), ..case.clone() };
            restrict(case, ">", series);
            restrict(&mut copy, APPLIES, series);
            instr.cases.push(CaseItem::Case(copy));
        }
    };
    let count = items.iter_mut().filter_map(instr).filter(is_its).map(prefix).count();
    if count == 0 { Err(instruction.pos.error(format!("`{}` has no cases", instruction.text))) } else { Ok(()) }
}

fn remove_cases(items: &mut [Item], uop: &Name, series: i64) -> Result<()> {
    let uses_it = |case: &&mut Case| case.uops.iter().any(|step| step.0.text == uop.text);
    let count = items.iter_mut().flat_map(cases).filter(uses_it).map(|case| restrict(case, ">", series)).count();
    if count == 0 { Err(uop.pos.error(format!("no case has the uop `{}`", uop.text))) } else { Ok(()) }
}

fn body(item: &mut Item) -> Option<(&Name, &mut Vec<Stmt>)> {
    match &mut item.kind {
        ItemKind::Uop(uop) => Some((&uop.name, &mut uop.body)),
        ItemKind::Callable(function) if function.kind == CallableKind::Fn => Some((&function.name, &mut function.body)),
        _ => None,
    }
}

fn instr(item: &mut Item) -> Option<&mut Instr> {
    match &mut item.kind {
        ItemKind::Instr(instr) => Some(instr),
        ItemKind::Uop(uop) => uop.instr.as_mut(),
        _ => None,
    }
}

fn cases(item: &mut Item) -> impl Iterator<Item = &mut Case> {
    instr(item).into_iter().flat_map(|instr| &mut instr.cases).filter_map(|case| match case {
        CaseItem::Case(case) => Some(case),
        CaseItem::Family(_) => None,
    })
}

fn restrict(case: &mut Case, comparison: &'static str, series: i64) {
    let test = test(&case.pos, comparison, series);
    case.when = Some(match case.when.take() {
        Some(Formula { expr, text }) => {
            Formula { text: format!("{} && ({text})", test.text), expr: operation(&case.pos, "&&", [test.expr, expr]) }
        }
        None => test,
    });
}

fn test(pos: &Pos, comparison: &'static str, series: i64) -> Formula {
    let leaf = |kind| Expr { pos: pos.clone(), kind, height: 1 };
    let name = |text: &str| Name { text: text.to_owned(), pos: pos.clone() };
    let key = leaf(ExprKind::Member(Box::new(leaf(ExprKind::Name(name("c")))), name(SERIES_KEY)));
    let text = format!("python {comparison} {}.{}", series >> 8, series & 255);
    Formula { expr: operation(pos, comparison, [key, leaf(ExprKind::Int(series))]), text }
}

fn operation(pos: &Pos, operator: &'static str, operands: [Expr; 2]) -> Expr {
    let height = 1 + operands[0].height.max(operands[1].height);
    Expr { pos: pos.clone(), kind: ExprKind::Operator(operator, operands.into()), height }
}
