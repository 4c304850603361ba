//! The enums, and the tables of facts about their variants.

use super::{commas, key, option, path, rustdoc};
use crate::ast::{CallableKind, Name};
use crate::builder::Definitions;
use crate::defs::{Callable, Field, Known, Linkage, Opcode, Param};
use crate::names;
use crate::types::{Effects, Ty};

/// A variant of a generated enum.
pub struct Entry<'a> {
    pub name: &'a Name,
    pub doc: &'a [String],
    /// The fields of its info struct, after `name`.
    pub info: String,
}

pub fn generate(defs: &Definitions) -> String {
    let mut out = String::new();
    let of = |kind| defs.callables_of(kind);
    let probes = of(CallableKind::Probe).map(|probe| Entry { name: &probe.name, doc: &probe.doc, info: String::new() });
    enumeration(&mut out, "Opcode", "A uop.", defs.opcodes.iter().map(|entry| opcode(defs, entry)));
    enumeration(&mut out, "Op", "A pure operation on unboxed values.", of(CallableKind::Op).map(op));
    enumeration(&mut out, "Field", "A class of memory locations.", defs.fields.iter().map(field));
    enumeration(&mut out, "Helper", "A C function.", of(CallableKind::Helper).map(helper));
    enumeration(&mut out, "Probe", "A question that the recorder asks about live objects.", probes);
    enumeration(&mut out, "Known", "An object that exists in every interpreter.", defs.knowns.iter().map(known));
    emit!(out, "/// The DSL's string literals. A literal's value is its index here.");
    emit!(out, "pub const STRINGS: &[&str] = &{:?};\n", defs.strings);
    emit!(out, "/// The DSL's constants that are one number, for the probes and helpers whose answers they name.");
    emit!(out, "#[allow(non_upper_case_globals)]\npub mod numbers {{");
    for (name, value) in defs.numbers() {
        emit!(out, "    pub const {}: i64 = {value};", names::identifier(&name.text));
    }
    emit!(out, "}}\n");
    out
}

pub fn enumeration<'a>(out: &mut String, name: &str, doc: &str, entries: impl Iterator<Item = Entry<'a>>) {
    let entries: Vec<_> = entries.collect();
    let table = format!("{}_INFO", name.to_uppercase());
    emit!(out, "/// {doc}\n#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]\npub enum {name} {{");
    for entry in &entries {
        rustdoc(out, entry.doc);
        emit!(out, "    {},", names::variant(&entry.name.text));
    }
    emit!(out, "}}\n\nimpl {name} {{");
    emit!(out, "    pub const ALL: &[Self] = &[{}];\n", commas(entries.iter().map(|entry| path("Self", entry.name))));
    emit!(
        out,
        "    #[inline]\n    pub fn info(self) -> &'static {name}Info {{\n        &{table}[self as usize]\n    }}\n"
    );
    emit!(out, "    pub fn name(self) -> &'static str {{\n        self.info().name\n    }}\n");
    emit!(out, "    pub fn from_name(name: &str) -> Option<Self> {{\n        match name {{");
    for entry in &entries {
        emit!(out, "            {:?} => Some({}),", entry.name.text, path("Self", entry.name));
    }
    emit!(out, "            _ => None,\n        }}\n    }}\n}}\n");
    emit!(out, "static {table}: [{name}Info; {}] = [", entries.len());
    for entry in &entries {
        emit!(out, "    {name}Info {{ name: {:?}, {} }},", entry.name.text, entry.info);
    }
    emit!(out, "];\n");
}

fn effects(effects: Effects) -> String {
    let flags = Effects::WORDS.map(|word| format!("{word}: {}", effects.words().any(|present| present == word)));
    format!("Effects {{ {} }}", commas(flags))
}

fn machine_type(ty: Ty) -> String {
    let variant = match ty {
        Ty::Ref(_) | Ty::Seq(_) => "Object",
        Ty::Float => "Float",
        Ty::Bool => "Bool",
        Ty::Int | Ty::Static | Ty::Text | Ty::Enum(_) | Ty::DynamicEnum(_) | Ty::Nothing => "Int",
    };
    format!("Ty::{variant}")
}

fn opcode<'a>(defs: &'a Definitions, opcode: &'a Opcode) -> Entry<'a> {
    let uop = &defs.uops[opcode.uop];
    let info = format!(
        "stack_effect: {:?}, effects: {}, uses_oparg: {}, variant_of: {}",
        uop.stack_effect(),
        effects(uop.effects),
        uop.uses_oparg && opcode.fixed_oparg.is_none(),
        option(opcode.fixed_oparg.map(|oparg| format!("({}, {oparg})", path("Opcode", &uop.name)))),
    );
    Entry { name: &opcode.name, doc: &uop.doc, info }
}

fn op(op: &Callable) -> Entry<'_> {
    let params = commas(op.params.iter().map(|param| machine_type(param.ty)));
    let (result, exits) = (machine_type(op.result), op.effects.has(Effects::EXITS));
    Entry { name: &op.name, doc: &op.doc, info: format!("params: &[{params}], result: {result}, exits: {exits}") }
}

fn field(field: &Field) -> Entry<'_> {
    let info = format!(
        "storage: Storage::{}, nullable: {}, offset: {}, stride: {:?}, via: {}, immutable: {}, exported: {}, volatile: {}",
        field.storage,
        field.ty == Ty::NULLABLE,
        option(field.offset.as_ref().map(key)),
        field.stride,
        option(field.via.as_ref().map(|via| path("Field", via))),
        field.immutable,
        field.exported,
        field.volatile,
    );
    Entry { name: &field.name, doc: &field.doc, info }
}

fn helper(helper: &Callable) -> Entry<'_> {
    let Linkage { external, pure, borrowed, returns_i32, class, writes } = &helper.linkage;
    let returns = match helper.result {
        Ty::Ref(_) => format!(
            "Object {{ nullable: {}, borrowed: {borrowed}, class: {} }}",
            helper.result == Ty::NULLABLE,
            option(class.as_ref().map(|class| path("Known", class))),
        ),
        Ty::Int if *returns_i32 => "I32".to_owned(),
        Ty::Enum(_) => "Int".to_owned(),
        other => names::variant(&other.to_string()),
    };
    let info = format!(
        "external: {external}, params: &[{}], returns: Returns::{returns}, has_second_result: {}, \
         effects: {}, pure: {pure}, writes: &[{}]",
        commas(helper.params.iter().map(param)),
        helper.second_result.is_some(),
        effects(helper.effects),
        commas(writes.iter().map(|field| path("Field", field))),
    );
    Entry { name: &helper.name, doc: &helper.doc, info }
}

fn param(Param { ty, stolen, field, .. }: &Param) -> String {
    let field = option(field.as_ref().map(|field| path("Field", field)));
    format!("Param {{ ty: {}, stolen: {stolen}, sequence: {}, field: {field} }}", machine_type(*ty), ty.is_sequence())
}

fn known(known: &Known) -> Entry<'_> {
    let info = format!("symbol: {:?}, class: {}", known.symbol, path("Known", &known.class));
    Entry { name: &known.name, doc: &known.doc, info }
}
