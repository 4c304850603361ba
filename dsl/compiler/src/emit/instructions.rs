//! The `Instruction` enum, with each bytecode instruction's expansions into uops.

use super::expr::Writer;
use super::metadata::{Entry, enumeration};
use super::{commas, key, path};
use crate::builder::Definitions;
use crate::defs::{Case, Formula};

pub fn generate(defs: &Definitions) -> String {
    let mut out = String::new();
    let mut formulas = Formulas { defs, distinct: Vec::new() };
    let entries = defs.instructions.iter().map(|instruction| {
        let cases: String = instruction.cases.iter().map(|case| formulas.expansion(case)).collect();
        let info = format!("number: {}, expansions: &[\n{cases}    ]", key(&defs.layouts.keys[instruction.number]));
        Entry { name: &instruction.name, doc: &instruction.doc, info }
    });
    enumeration(&mut out, "Instruction", "An unspecialized bytecode instruction.", entries);
    for (index, formula) in formulas.distinct.iter().enumerate() {
        emit!(out, "fn formula_{index}(layout: &Layout, oparg: i64) -> i64 {{");
        emit!(out, "    (|| -> Flow<i64> {{ Ok({formula}) }})().unwrap_or(0)\n}}\n");
    }
    out
}

/// The Rust expressions that cases compute, each of which becomes one function.
struct Formulas<'a> {
    defs: &'a Definitions,
    distinct: Vec<String>,
}

impl Formulas<'_> {
    fn function(&mut self, formula: &Option<Formula>, default: &str) -> String {
        let writer = Writer { defs: self.defs, locals: &[] };
        let code = formula.as_ref().map_or(default.to_owned(), |formula| writer.expr(&formula.expr));
        let index = self.distinct.iter().position(|other| *other == code).unwrap_or_else(|| {
            self.distinct.push(code);
            self.distinct.len() - 1
        });
        format!("formula_{index}")
    }

    fn expansion(&mut self, case: &Case) -> String {
        let applies = format!("|layout, oparg| {}(layout, oparg) != 0", self.function(&case.when, "1"));
        let uops = commas(case.steps.iter().map(|step| {
            let opcode = path("Opcode", &self.defs.opcodes[step.opcode].name);
            format!("({opcode}, {} as OpargFn)", self.function(&step.oparg, "oparg"))
        }));
        format!("        Expansion {{ rank: Rank::{:?}, applies: {applies}, uops: &[{uops}] }},\n", case.rank)
    }
}
