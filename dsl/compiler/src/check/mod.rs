//! Resolves and checks items, and feeds them to the builders.

mod body;
mod declarations;
mod effects;
mod expr;
mod order;
mod stack;

use crate::ast::{self, CallableKind, CaseItem, Item, ItemKind};
use crate::builder::{Definitions, DefinitionsBuilder, UopBuilder};
use crate::defs::{Case, Formula, Slot, Step};
use crate::error::Result;
use crate::ir::{self, Op};
use crate::layout::Layouts;
use crate::table::Table;
use crate::types::Ty;
use body::Context;

const OVERLAYS_ONLY: &str = "only an overlay can change the cases of other files";

/// Checks `items`, whose families have been expanded. Each stage needs only what earlier ones have finished.
pub fn check(items: &[Item], layouts: Layouts) -> Result<Definitions> {
    let mut defs = DefinitionsBuilder::new(layouts);
    declarations::declare(&mut defs, items)?;
    let const_order = constants(&mut defs, items)?;
    functions(&mut defs, items)?;
    for item in items {
        if let ItemKind::Uop(source) = &item.kind {
            uop(&mut defs, source, &item.doc)?;
        }
    }
    for item in items {
        match &item.kind {
            ItemKind::Instr(source) => instr(&mut defs, source, &item.doc)?,
            ItemKind::Uop(ast::Uop { instr: Some(source), .. }) => instr(&mut defs, source, &[])?,
            ItemKind::Without(names) if let Some(name) = names.first() => return Err(name.pos.error(OVERLAYS_ONLY)),
            ItemKind::Before { instruction, .. } => return Err(instruction.pos.error(OVERLAYS_ONLY)),
            _ => {}
        }
    }
    stack::check_net_effects(&defs, &const_order)?;
    defs.build()
}

/// Returns the constants in an order in which they can be evaluated.
fn constants(defs: &mut DefinitionsBuilder, items: &[Item]) -> Result<Vec<usize>> {
    for item in items {
        if let ItemKind::Const { name, value } = &item.kind {
            let value = body::constant(defs, value, Context::Const)?;
            defs.define_const(defs.consts.find(name)?, value);
        }
    }
    let graph = defs.consts.iter().map(|constant| {
        let mut uses = Vec::new();
        constant.value.walk(&mut |expr| {
            if let Op::Const(index) = expr.op {
                uses.push((index, &expr.pos));
            }
        });
        (&constant.name, uses)
    });
    order::dependencies_first(graph.collect())
}

fn functions(defs: &mut DefinitionsBuilder, items: &[Item]) -> Result<()> {
    for item in items {
        if let ItemKind::Callable(source @ ast::Callable { kind: CallableKind::Fn, .. }) = &item.kind {
            let index = defs.callables.find(&source.name)?;
            let body = body::function(defs, index, source)?;
            defs.define_body(index, body);
        }
    }
    let graph = defs.callables.iter().map(|callable| {
        let mut calls = Vec::new();
        ir::walk(&callable.body.stmts, &mut |expr| match expr.op {
            Op::Call(index) => calls.push((index, &expr.pos)),
            Op::NotNull { is_null, not } => calls.extend([(is_null, &expr.pos), (not, &expr.pos)]),
            _ => {}
        });
        (&callable.name, calls)
    });
    for index in order::dependencies_first(graph.collect())? {
        if defs.callables[index].kind == CallableKind::Fn {
            defs.define_effects(index, effects::of_body(defs, &defs.callables[index].body)?);
        }
    }
    Ok(())
}

fn uop(defs: &mut DefinitionsBuilder, source: &ast::Uop, doc: &[String]) -> Result<()> {
    let (inputs, outputs) = (slots(defs, &source.inputs)?, slots(defs, &source.outputs)?);
    let body = body::uop(defs, &inputs, &outputs, &source.body)?;
    let effects = effects::of_body(defs, &body)?;
    let uop = UopBuilder::new(&source.name).doc(doc).stack(inputs, outputs).body(body, effects).build()?;
    defs.add_uop(uop, source.variants.clone())
}

fn slots(defs: &mut DefinitionsBuilder, items: &[ast::StackItem]) -> Result<Vec<Slot>> {
    let mut seen = Table::new("stack item");
    let slot = |item: &ast::StackItem| {
        let ty = match (item.ty.as_ref().map_or(Ok(Ty::OBJECT), |ty| Ty::resolve(ty, &defs.enums))?, &item.size) {
            (ty @ (Ty::Ref(_) | Ty::Int), None) => ty,
            (Ty::Ref(element) | Ty::Seq(element), Some(_)) => Ty::Seq(element),
            (ty, size) => {
                let what = if size.is_some() { "stack array" } else { "stack slot" };
                return Err(item.name.pos.error(format!("a {what} cannot hold `{ty}`")));
            }
        };
        let slot = Slot { name: item.name.clone(), ty, size: formula(defs, &item.size)? };
        if !slot.is_anonymous() {
            seen.insert(&item.name, ())?;
        }
        Ok(slot)
    };
    items.iter().map(slot).collect()
}

fn instr(defs: &mut DefinitionsBuilder, source: &ast::Instr, doc: &[String]) -> Result<()> {
    let mut cases = Vec::new();
    for case in &source.cases {
        let CaseItem::Case(case) = case else { continue };
        let when = formula(defs, &case.when)?;
        let mut steps = Vec::new();
        for (name, oparg) in &case.uops {
            steps.push(Step { pos: name.pos.clone(), opcode: defs.opcodes.find(name)?, oparg: formula(defs, oparg)? });
        }
        effects::check_steps(defs, &steps)?;
        cases.push(Case { pos: case.pos.clone(), rank: case.rank, when, steps });
    }
    source.names.iter().try_for_each(|name| defs.add_cases(name, doc, &cases))
}

fn formula(defs: &mut DefinitionsBuilder, source: &Option<ast::Formula>) -> Result<Option<Formula>> {
    let Some(ast::Formula { expr, text }) = source else { return Ok(None) };
    Ok(Some(Formula { expr: body::constant(defs, expr, Context::Formula)?, text: text.clone() }))
}
