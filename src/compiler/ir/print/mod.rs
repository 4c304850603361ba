//! Regions as text, for people. Nothing parses it.
//!
//! ```text
//! b1(v4: int):
//!   ; loop.py:3 in count
//!   v5: bool = less v4, 100
//!   guard v5                                    else e0
//!
//! e0: guard_failed at s2, count@7 in frame [_ | v9, _ | ] with v9 = int(v4)
//! ```
//!
//! A frame's slots are its function, locals and stack. `_` is a slot that still holds its own
//! reference, and `~v` one that shows `v` already. The interpreter only borrows `&v`.
//! If only some locals are tracked, each has its number before it.

mod names;

use std::fmt::Write;

pub use names::{constant, kind};
use rustc_hash::FxHashMap;

use super::{BlockId, Def, Dying, Edge, ExitId, FrameSnapshot, Inst, Origin, Region, SlotSource, Terminator, Value};
use super::{Kind, Virtual};
use crate::compiler::trace::text::Source;
use crate::compiler::trace::{ConstId, Trace};
use crate::uops::Ty;
use crate::wording::printable;

/// The column at which an instruction's exit is shown.
const EXIT_COLUMN: usize = 40;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style<'a> {
    /// Numbers values, blocks and exits in order of appearance, so that like regions read alike.
    /// The verifiers' messages use the region's own numbers.
    pub renumber: bool,
    /// Leaves out the list of exits and their snapshots.
    pub hide_exits: bool,
    pub source: Option<&'a Source>,
}

pub fn region(region: &Region, trace: &Trace) -> String {
    styled(region, trace, Style::default())
}

pub fn styled(region: &Region, trace: &Trace, style: Style) -> String {
    let mut printer = Printer::new(region, trace, style);
    let order = if region.blocks.is_empty() { Vec::new() } else { region.block_order() };
    for block in &order {
        printer.number('b', block.0);
    }
    order.into_iter().for_each(|block| printer.block(block));
    if !style.hide_exits && !printer.exits.is_empty() {
        printer.out.push('\n');
        std::mem::take(&mut printer.exits).into_iter().for_each(|exit| printer.exit(exit));
    }
    printer.out
}

/// One instruction, without its exit.
pub fn inst(inst: &Inst, region: &Region, trace: &Trace) -> String {
    Printer::new(region, trace, Style::default()).inst(inst)
}

pub fn value(value: Value, region: &Region, trace: &Trace) -> String {
    Printer::new(region, trace, Style::default()).value(value)
}

struct Printer<'a> {
    region: &'a Region,
    trace: &'a Trace,
    style: Style<'a>,
    out: String,
    numbers: FxHashMap<char, FxHashMap<u32, usize>>,
    exits: Vec<ExitId>,
    line: Option<(ConstId, u32)>,
}

impl<'a> Printer<'a> {
    fn new(region: &'a Region, trace: &'a Trace, style: Style<'a>) -> Self {
        Printer { region, trace, style, out: String::new(), numbers: FxHashMap::default(), exits: vec![], line: None }
    }

    fn number(&mut self, prefix: char, id: u32) -> String {
        let numbers = self.numbers.entry(prefix).or_default();
        let next = if self.style.renumber { numbers.len() } else { id as usize };
        format!("{prefix}{}", numbers.entry(id).or_insert(next))
    }

    fn value(&mut self, value: Value) -> String {
        let Some(info) = self.region.values.get(value.index()) else { return format!("v{}", value.0) };
        match (info.def, info.ty) {
            (Def::Bits(bits), Ty::Float) => format!("{:?}", f64::from_bits(bits)),
            (Def::Bits(bits), Ty::Bool) => (bits != 0).to_string(),
            (Def::Bits(bits), _) => (bits as i64).to_string(),
            (Def::Null, _) => "null".to_owned(),
            (Def::Immortal(id), _) => constant(id, self.trace.constants()),
            (Def::Frame, _) => "frame".to_owned(),
            (Def::Thread, _) => "thread".to_owned(),
            (Def::Computed | Def::Virtual, _) => self.number('v', value.0),
        }
    }

    fn values(&mut self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn definition(&mut self, value: Value) -> String {
        let info = self.region[value];
        let ty = match info.ty {
            Ty::Object if info.nullable => "obj?",
            Ty::Object => "obj",
            Ty::Int => "int",
            Ty::Float => "float",
            Ty::Bool => "bool",
        };
        format!("{}: {}{ty}", self.value(value), if info.borrowed { "&" } else { "" })
    }

    fn edge(&mut self, edge: &Edge) -> String {
        let target = self.number('b', edge.target.0);
        if edge.args.is_empty() { target } else { format!("{target}({})", self.values(&edge.args)) }
    }

    fn exit_name(&mut self, exit: ExitId) -> String {
        if !self.numbers.get(&'e').is_some_and(|seen| seen.contains_key(&exit.0)) {
            self.exits.push(exit);
        }
        self.number('e', exit.0)
    }

    fn block(&mut self, id: BlockId) {
        let block = &self.region[id];
        let name = self.number('b', id.0);
        let params: Vec<_> = block.params.iter().map(|&param| self.definition(param)).collect();
        let params = if params.is_empty() { String::new() } else { format!("({})", params.join(", ")) };
        let _ = writeln!(self.out, "{name}{params}:");
        self.line = None;
        for inst in block.insts.iter().filter(|inst| inst.kind != Kind::Nop) {
            self.source_line(inst.origin);
            let text = self.inst(inst);
            let _ = match inst.exit.map(|exit| self.exit_name(exit)) {
                Some(exit) => writeln!(self.out, "  {text:EXIT_COLUMN$} else {exit}"),
                None => writeln!(self.out, "  {text}"),
            };
        }
        let end = match &block.end {
            Terminator::Unreachable => "unreachable".to_owned(),
            Terminator::Jump(edge) => format!("jump {}", self.edge(edge)),
            Terminator::Branch(condition, [yes, no]) => {
                format!("if {} then {} else {}", self.value(*condition), self.edge(yes), self.edge(no))
            }
            Terminator::Exit(exit) => format!("exit {}", self.exit_name(*exit)),
            Terminator::Return(value) => format!("return {}", self.value(*value)),
        };
        let _ = writeln!(self.out, "  {end}");
    }

    fn source_line(&mut self, origin: Origin) {
        let Some(step) = self.trace.steps().get(origin.step.index()) else { return };
        let Some(code) = self.trace.constants().code(step.code) else { return };
        let line = step.position.line;
        if self.line.replace((step.code, line)) != Some((step.code, line)) {
            let file = printable(code.file.rsplit('/').next().unwrap_or_default());
            let _ = write!(self.out, "  ; {file}:{line} in {}", printable(&code.name));
            let _ = match self.style.source.and_then(|source| source.line(&code.file, line)) {
                Some(text) => writeln!(self.out, " | {text}"),
                None => writeln!(self.out),
            };
        }
    }

    fn inst(&mut self, inst: &Inst) -> String {
        let mut text = inst.result.map_or_else(String::new, |result| self.definition(result) + " = ");
        text += &kind(inst.kind, self.trace);
        for (index, &arg) in inst.args.iter().enumerate() {
            text += if index == 0 { " " } else { ", " };
            text += if inst.is_lent(index) { "&" } else { "" };
            text += &self.value(arg);
        }
        text
    }

    fn exit(&mut self, id: ExitId) {
        let name = self.number('e', id.0);
        let Some(exit) = self.region.exits.get(id.0 as usize) else { return };
        let mut text = format!("{name}: {} at s{}", exit.kind.reason().name(), exit.step.0);
        if let Some(snapshot) = self.region.snapshots.get(exit.snapshot.0 as usize) {
            for (depth, frame) in snapshot.frames.iter().enumerate() {
                text = text + ", " + &self.frame(frame, depth == 0 && !self.region.tracked.is_all());
            }
            if let Some(result) = snapshot.result {
                text = text + ", returning " + &self.value(result);
            }
            for (index, (value, object)) in snapshot.virtuals.iter().enumerate() {
                let lead = if index == 0 { " with" } else { "," };
                let _ = write!(text, "{lead} {} = {}", self.value(*value), self.virtual_object(object));
            }
        }
        for (index, dying) in exit.dying.iter().enumerate() {
            text += if index == 0 { "; dying " } else { ", " };
            text += &match *dying {
                Dying::Object(value) => self.value(value),
                Dying::Slot { frame, index, bits } => format!("{}[{index}]={}", self.value(frame), self.value(bits)),
            };
        }
        if !exit.owned.is_empty() {
            text = text + "; owns " + &self.values(&exit.owned);
        }
        let _ = writeln!(self.out, "{text}");
    }

    fn frame(&mut self, frame: &FrameSnapshot, is_wide: bool) -> String {
        let code = self.trace.constants().code(frame.code);
        let mut text = format!("{}@{}", code.map_or("?".into(), |code| printable(&code.name)), frame.offset);
        if frame.resume != frame.offset {
            let _ = write!(text, "->{}", frame.resume);
        }
        if let Some(pointer) = frame.pointer {
            text = text + " in " + &self.value(pointer);
        }
        let slots: Vec<_> = (frame.slots.iter())
            .map(|slot| match *slot {
                SlotSource::Original => "_".to_owned(),
                SlotSource::Shadowed(value) => format!("~{}", self.value(value)),
                SlotSource::Write(value) => self.value(value),
                SlotSource::ShadowedBorrowed(value, condition) => format!("~{}", self.borrowed(value, condition)),
                SlotSource::WriteBorrowed(value, condition) => self.borrowed(value, condition),
            })
            .collect();
        let (function, rest) = slots.split_at(slots.len().min(1));
        let tracked = &self.region.tracked;
        let count = code.map_or(0, |code| code.locals as usize) - if is_wide { tracked.untracked() } else { 0 };
        let (locals, stack) = rest.split_at(rest.len().min(count));
        let label = |(rank, text): (usize, &String)| match is_wide {
            true => format!("{}:{text}", tracked.slot(rank)),
            false => text.clone(),
        };
        let locals: Vec<_> = locals.iter().enumerate().map(label).collect();
        format!("{text} [{} | {} | {}]", function.concat(), locals.join(", "), stack.join(", "))
    }

    fn borrowed(&mut self, value: Value, condition: Value) -> String {
        match self.region.bits(condition) {
            Some(0) => self.value(value),
            Some(_) => format!("&{}", self.value(value)),
            None => format!("&{} if {}", self.value(value), self.value(condition)),
        }
    }

    fn virtual_object(&mut self, object: &Virtual) -> String {
        match object {
            Virtual::Number { number, .. } => format!("{}({})", number.class().name(), self.values(&object.parts())),
            Virtual::Object { helper, args, stores } => {
                let mut text = format!("{}({})", helper.name(), self.values(args));
                for &(field, index, value) in stores {
                    let _ = write!(text, " .{}[{index}]={}", field.name(), self.value(value));
                }
                text
            }
        }
    }
}
