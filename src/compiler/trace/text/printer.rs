//! Writes a trace file.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::constants::implied_class;
use super::steps::{implied_oparg, link_keyword};
use super::{MAGIC, TraceFile, VERSION};
use crate::compiler::trace::{Catch, ConstId, Constant, Constants, Content, Link, Operand, Position, StepId, Uop};
use crate::uops::Known;

const UOP_COLUMN: usize = 18;
const CLAUSE_COLUMN: usize = 64;

/// The names that constants have in a file: readable, and each different.
pub struct Names(Vec<String>);

/// Letters, digits and single underscores between them.
fn stem(content: &Content) -> String {
    let text = match content {
        Content::Int(value) => value.to_string().replace('-', "minus "),
        Content::Float(value) => format!("{value:?}").replace('-', "minus "),
        Content::Text(text) | Content::Other(text) | Content::Class { name: text, .. } => text.clone(),
        Content::Code(code) => code.name.clone(),
    };
    let words = text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    let stem: String = words.collect::<Vec<_>>().join("_").chars().take(32).collect();
    if stem.is_empty() { "text".to_owned() } else { stem.trim_end_matches('_').to_owned() }
}

impl Names {
    pub fn new(constants: &Constants) -> Names {
        let mut names: Vec<_> = Known::ALL.iter().map(|known| known.name().to_owned()).collect();
        let mut uses = FxHashMap::<String, u32>::default();
        for (_, constant) in constants.own() {
            let stem = stem(&constant.content);
            let count = uses.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
            names.push(if *count == 1 { format!("${stem}") } else { format!("${stem}__{count}") });
        }
        Names(names)
    }

    pub fn get(&self, id: ConstId) -> &str {
        &self.0[id.0 as usize]
    }

    fn operand(&self, operand: Operand) -> String {
        match operand {
            Operand::Int(value) => value.to_string(),
            Operand::Const(id) => self.get(id).to_owned(),
        }
    }

    /// A uop as a file spells it.
    pub fn uop(&self, uop: &Uop) -> String {
        let mut text = uop.opcode.name().to_owned();
        if uop.opcode.info().uses_oparg || uop.oparg != implied_oparg(uop.opcode) {
            let _ = write!(text, "({})", uop.oparg);
        }
        if !uop.operands.is_empty() {
            let operands: Vec<_> = uop.operands.iter().map(|&operand| self.operand(operand)).collect();
            let _ = write!(text, "[{}]", operands.join(", "));
        }
        text
    }
}

pub(super) fn print(file: &TraceFile) -> String {
    let trace = &file.trace;
    let names = Names::new(trace.constants());
    let mut out = format!("{MAGIC} {VERSION}\npython {}\nstack {}\n", trace.layout().version(), trace.stack_depth());
    if let Some(runs) = file.runs {
        let _ = writeln!(out, "runs {runs}");
    }
    out.push('\n');
    for (id, constant) in trace.constants().own() {
        let _ = writeln!(out, "const {} = {}", names.get(id), declaration(constant, &names));
    }
    let (mut code, mut line) = (None, None);
    for (id, step) in (0..).map(StepId).zip(trace.steps()) {
        if code.replace(step.code) != Some(step.code) {
            let _ = writeln!(out, "\nin {}", names.get(step.code));
            line = None;
        }
        let number = step.position.line;
        if line.replace(number) != Some(number) {
            let text = trace.constants().code(step.code).and_then(|code| file.source.line(&code.file, number));
            let _ = writeln!(out, "line {number}{}", text.map_or_else(String::new, |text| format!(" | {text}")));
        }
        write_step(&mut out, file, id, &names);
    }
    if let Some(state) = &file.state {
        out.push('\n');
        state.write(&mut out);
    }
    out
}

fn declaration(constant: &Constant, names: &Names) -> String {
    let mut text = match &constant.content {
        Content::Int(value) => format!("int {value}"),
        Content::Float(value) if value.is_nan() => format!("float bits {}", value.to_bits()),
        Content::Float(value) => format!("float {value:?}"),
        Content::Text(text) => format!("str {text:?}"),
        Content::Class { name, mutable } => format!("class {name:?}{}", if *mutable { " mutable" } else { "" }),
        Content::Code(code) => format!(
            "code {:?} from {:?}:{} locals {} frame {}",
            code.name, code.file, code.first_line, code.locals, code.frame_size
        ),
        Content::Other(description) => format!("other {description:?}"),
    };
    if constant.class != implied_class(&constant.content) {
        text = text + " of " + constant.class.map_or("any", |class| names.get(class));
    }
    if constant.immortal {
        text += " immortal";
    }
    let fields: Vec<_> = (constant.fields.iter())
        .map(|&(field, index, value)| match field.info().stride.is_some() || index != 0 {
            true => format!("{}[{index}] = {}", field.name(), names.operand(value)),
            false => format!("{} = {}", field.name(), names.operand(value)),
        })
        .collect();
    if fields.is_empty() { text } else { format!("{text} {{ {} }}", fields.join(", ")) }
}

fn write_step(out: &mut String, file: &TraceFile, id: StepId, names: &Names) {
    let step = file.trace.step(id);
    let Position { start, offset, end, .. } = step.position;
    let prefix = if start == offset { String::new() } else { format!("{start}..") };
    let mut line = format!("  s{}: {prefix}{offset}..{end}", id.0);
    for (index, uop) in step.uops.iter().enumerate() {
        if index > 0 {
            let _ = writeln!(out, "{}", std::mem::take(&mut line));
        }
        line = format!("{line:UOP_COLUMN$} {}", names.uop(uop));
    }
    let _ = writeln!(out, "{}", format!("{line:CLAUSE_COLUMN$} {}", clauses(file, id).join("  ")).trim_end());
}

fn clauses(file: &TraceFile, id: StepId) -> Vec<String> {
    let step = file.trace.step(id);
    let mut clauses = Vec::new();
    for link in Link::ALL {
        let (target, count) = (step.link(link), step.counts[link as usize]);
        let implied = if link == Link::Next { Some(StepId(id.0 + 1)) } else { None };
        let mut clause = link_keyword(link).to_owned();
        match target {
            _ if target == implied && count == 0 => continue,
            Some(_) if target == implied => {}
            Some(target) => clause += &format!(" s{}", target.0),
            None => clause += " exit",
        }
        clauses.push(if count == 0 { clause } else { format!("{clause} {count}") });
    }
    if let Some(Catch { frame, depth, with_offset }) = step.catch {
        clauses.push(format!("catch {frame} {depth}{}", if with_offset { " offset" } else { "" }));
    }
    clauses.extend(step.finalizes.then(|| "finalizes".to_owned()));
    let exits = file.exits.get(&id).into_iter().flatten();
    clauses.extend(exits.map(|(reason, count)| format!("left {reason} {count}")));
    clauses
}
