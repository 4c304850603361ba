//! The reference of uops and instructions, in Markdown.

use super::commas;
use crate::ast::Rank;
use crate::builder::Definitions;
use crate::defs::Case;

const INTRODUCTION: &str = "\
# Uop reference

This page is generated from `dsl/*.uops`. `docs/dsl.md` explains the notation.";

pub fn generate(defs: &Definitions) -> String {
    let mut out = String::new();
    emit!(out, "{INTRODUCTION}");
    uops(&mut out, defs);
    emit!(
        out,
        "\n## Instructions\n\nThe cases of each bytecode instruction are listed in the order in which they are tried."
    );
    let mut instructions: Vec<_> = defs.instructions.iter().collect();
    instructions.sort_by_key(|instruction| &instruction.name.text);
    for instruction in instructions {
        emit!(out, "\n### `{}`\n", instruction.name.text);
        if !instruction.doc.is_empty() {
            emit!(out, "{}\n", instruction.doc.join("\n"));
        }
        emit!(out, "| Rank | When | Uops |\n|---|---|---|");
        instruction.cases.iter().for_each(|entry| case(&mut out, defs, entry));
    }
    out
}

fn uops(out: &mut String, defs: &Definitions) {
    let mut variants = vec![Vec::new(); defs.uops.len()];
    for opcode in defs.opcodes.iter().filter(|opcode| opcode.fixed_oparg.is_some()) {
        variants[opcode.uop].push(code(&opcode.name.text));
    }
    let mut file = None;
    for (uop, variants) in defs.uops.iter().zip(variants) {
        if file.replace(&uop.name.pos.file) != Some(&uop.name.pos.file) {
            emit!(out, "\n## `{}`\n\n| Uop | Stack effect | Effects | Notes |\n|---|---|---|---|", uop.name.pos.file);
        }
        let mut notes = uop.doc.clone();
        match &variants[..] {
            [] => {}
            [only] => notes.push(format!("Variant: {only}.")),
            [first, .., last] => notes.push(format!("Variants: {first} to {last}.")),
        }
        let effects = commas(uop.effects.words().map(str::to_owned));
        row(out, &[code(&uop.name.text), code(&uop.stack_effect()), effects, notes.join(" ")]);
    }
}

fn case(out: &mut String, defs: &Definitions, case: &Case) {
    let rank = match case.rank {
        Rank::Special => "special",
        Rank::Late => "late",
        Rank::Fallback => "fallback",
    };
    let steps = case.steps.iter().map(|step| {
        let oparg = step.oparg.as_ref().map(|oparg| format!("({})", oparg.text)).unwrap_or_default();
        code(&format!("{}{oparg}", defs.opcodes[step.opcode].name.text))
    });
    let when = case.when.as_ref().map(|when| code(&when.text)).unwrap_or_default();
    row(out, &[rank.to_owned(), when, steps.collect::<Vec<_>>().join(" ")]);
}

fn code(text: &str) -> String {
    format!("`{text}`")
}

fn row(out: &mut String, cells: &[String]) {
    emit!(out, "| {} |", cells.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "));
}
