//! The `Primitives` trait and `execute`. The machine decides whether that evaluates a uop or interprets it abstractly.

use super::expr::{Writer, rust_type};
use super::{path, rustdoc};
use crate::ast::CallableKind;
use crate::builder::Definitions;
use crate::defs::{Callable, Slot, Uop};
use crate::names::identifier;
use crate::types::{Ref, Ty};

pub fn generate(defs: &Definitions) -> String {
    let mut out = String::new();
    primitives(&mut out, defs);
    dispatch(&mut out, defs);
    for constant in defs.consts.iter() {
        let value = Writer { defs, locals: &[] }.expr(&constant.value);
        emit!(out, "#[allow(non_snake_case)]\n#[inline]");
        emit!(out, "fn const_{}(layout: &Layout) -> Flow<i64> {{\n    Ok({value})\n}}\n", constant.name.text);
    }
    defs.callables_of(CallableKind::Fn).for_each(|callable| function(&mut out, defs, callable));
    defs.uops.iter().for_each(|definition| uop(&mut out, defs, definition));
    out + include_str!("runtime.rs.in")
}

fn parameter_type(ty: Ty, machine: &str) -> String {
    if ty.is_sequence() { format!("&[{machine}::Value]") } else { rust_type(ty, machine) }
}

fn primitives(out: &mut String, defs: &Definitions) {
    emit!(out, "/// The operations that the DSL declares with `primitive`.\npub trait Primitives: Machine {{");
    for primitive in defs.callables_of(CallableKind::Primitive) {
        let params = primitive.params.iter();
        let params: String = params
            .map(|param| format!(", {}: {}", identifier(&param.name.text), parameter_type(param.ty, "Self")))
            .collect();
        let (name, result) = (identifier(&primitive.name.text), rust_type(primitive.result, "Self"));
        rustdoc(out, &primitive.doc);
        emit!(out, "    fn {name}(&mut self{params}) -> Flow<{result}>;");
    }
    emit!(out, "}}\n");
}

fn dispatch(out: &mut String, defs: &Definitions) {
    emit!(out, "/// Runs one uop on `m`. An immediate variant ignores `oparg`.");
    emit!(out, "pub fn execute<M: Primitives>(m: &mut M, opcode: Opcode, oparg: i64) -> Flow<()> {{");
    emit!(out, "    match opcode {{");
    for opcode in defs.opcodes.iter() {
        let oparg = opcode.fixed_oparg.map_or("oparg".to_owned(), |oparg| oparg.to_string());
        emit!(out, "        {} => uop_{}(m, {oparg}),", path("Opcode", &opcode.name), defs.uops[opcode.uop].name.text);
    }
    emit!(out, "    }}\n}}\n");
}

fn function(out: &mut String, defs: &Definitions, function: &Callable) {
    let writer = Writer { defs, locals: &function.body.locals };
    let (mut params, mut copies) = (String::new(), String::new());
    for (index, param) in function.params.iter().enumerate() {
        params += &format!(", mut {}: {}", writer.local(index), parameter_type(param.ty, "M"));
        if param.ty.is_sequence() {
            emit!(copies, "    let {} = rt::list::<M>({});", writer.binding(index), writer.local(index));
        }
    }
    let (name, result) = (&function.name.text, rust_type(function.result, "M"));
    emit!(out, "#[allow(non_snake_case, unreachable_code)]");
    emit!(out, "fn fn_{name}<M: Primitives>(m: &mut M{params}) -> Flow<{result}> {{");
    emit!(out, "{copies}    let layout = m.layout();");
    writer.block(out, &function.body.stmts, 1, "return Ok(())");
    if function.result == Ty::Nothing {
        emit!(out, "    Ok(())");
    }
    emit!(out, "}}\n");
}

fn slot_kind(slot: &Slot) -> &'static str {
    match slot.ty {
        Ty::Ref(Ref::Object) | Ty::Seq(Ref::Object) => "SlotKind::Object",
        Ty::Ref(Ref::Nullable) | Ty::Seq(Ref::Nullable) => "SlotKind::Nullable",
        Ty::Int => "SlotKind::Index",
        _ => "SlotKind::Any",
    }
}

fn uop(out: &mut String, defs: &Definitions, uop: &Uop) {
    let writer = Writer { defs, locals: &uop.body.locals };
    emit!(out, "#[allow(non_snake_case, unreachable_code)]\n#[inline(never)]");
    emit!(out, "fn uop_{}<M: Primitives>(m: &mut M, oparg: i64) -> Flow<()> {{", uop.name.text);
    emit!(out, "    let layout = m.layout();");
    read_inputs(out, &writer, uop);
    let pushed = || uop.outputs[uop.kept..].iter().filter_map(|slot| Some((slot, uop.local(slot)?)));
    for (slot, local) in pushed() {
        if uop.inputs.iter().all(|input| input.name.text != slot.name.text) {
            emit!(out, "    let {};", writer.binding(local));
        }
    }
    emit!(out, "    'body: {{");
    writer.block(out, &uop.body.stmts, 2, "break 'body");
    emit!(out, "    }}");
    for (slot, local) in pushed() {
        let value = writer.local(local);
        let input = uop.inputs.iter().position(|input| input.name.text == slot.name.text);
        let carried = input.filter(|_| !uop.body.locals[local].assigned).map(|index| depth_of(uop, index));
        match (&slot.size, carried) {
            (Some(size), None) => emit!(out, "    rt::push_many(m, &{value}, {})?;", writer.expr(&size.expr)),
            (Some(size), Some(depth)) => {
                emit!(out, "    rt::push_inputs(m, &{value}, {}, {depth})?;", writer.expr(&size.expr));
            }
            (None, None) => emit!(out, "    m.push({value})?;"),
            (None, Some(depth)) => emit!(out, "    m.push_input({value}, {depth})?;"),
        }
    }
    emit!(out, "    Ok(())\n}}\n");
}

/// An expression for the number of slots above an input.
fn depth_of(uop: &Uop, index: usize) -> String {
    let size = |above: usize| if uop.inputs[above].size.is_some() { format!("size{above}") } else { "1".to_owned() };
    let sizes: Vec<_> = (index + 1..uop.inputs.len()).map(size).collect();
    if sizes.is_empty() { "0".to_owned() } else { sizes.join(" + ") }
}

/// Peeks at the kept inputs that the body reads, then pops the rest.
fn read_inputs(out: &mut String, writer: &Writer, uop: &Uop) {
    for (index, slot) in uop.inputs.iter().enumerate() {
        if let Some(size) = &slot.size {
            emit!(out, "    let size{index} = rt::size({})?;", writer.expr(&size.expr));
        }
    }
    let named = uop.inputs.iter().enumerate().filter_map(|(index, slot)| Some((index, slot, uop.local(slot)?)));
    let (kept, popped): (Vec<_>, Vec<_>) = named.partition(|(index, ..)| *index < uop.kept);
    for (index, slot, local) in kept.into_iter().filter(|(.., local)| uop.body.locals[*local].read) {
        let (binding, kind, depth) = (writer.binding(local), slot_kind(slot), depth_of(uop, index));
        match slot.size {
            Some(_) => emit!(out, "    let {binding} = rt::peek_many(m, {depth}, size{index}, {kind})?;"),
            None => emit!(out, "    let {binding} = m.peek({depth}, {kind})?;"),
        }
    }
    for (index, slot, local) in popped.into_iter().rev() {
        let (binding, kind) = (writer.binding(local), slot_kind(slot));
        match slot.size {
            Some(_) => emit!(out, "    let {binding} = rt::pop_many(m, size{index}, {kind})?;"),
            None => emit!(out, "    let {binding} = m.pop({kind})?;"),
        }
    }
}
