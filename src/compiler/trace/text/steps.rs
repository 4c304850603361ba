//! Reads steps, their uops and the links between them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::constants::Declarations;
use super::lexer::{Lexer, Parsed, Sort, Token};
use super::limits;
use super::migration::Migrator;
use crate::compiler::trace::{Catch, ConstId, Link, Position, Step, StepId, Uop};
use crate::uops::Opcode;

pub fn link_keyword(link: Link) -> &'static str {
    match link {
        Link::Next => "next",
        Link::Taken => "taken",
        Link::Retry => "retry",
        Link::Raised => "raised",
    }
}

/// The oparg of a uop that is written without one.
pub(super) fn implied_oparg(opcode: Opcode) -> u32 {
    opcode.info().variant_of.map_or(0, |(_, oparg)| oparg)
}

#[derive(Default)]
pub(super) struct Steps<'a> {
    list: Vec<Step>,
    labels: FxHashMap<&'a str, StepId>,
    jumps: Vec<(StepId, Link, Token<'a>)>,
    /// Where the latest step of each code object ended.
    ends: FxHashMap<ConstId, u32>,
    /// Whether the latest step goes on to the one after it.
    falls_through: bool,
    pub exits: BTreeMap<StepId, BTreeMap<String, u64>>,
}

fn uop(lexer: &mut Lexer, constants: &Declarations, migrator: &mut Migrator, step: StepId) -> Parsed<Uop> {
    let name = lexer.advance()?;
    let names = Opcode::ALL.iter().map(|opcode| opcode.name());
    let opcode = migrator.opcode(name.text, step).ok_or_else(|| lexer.unknown("uop", name, names))?;
    let mut oparg = implied_oparg(opcode);
    if lexer.accept("(")? {
        oparg = lexer.count(limits::OFFSET)?;
        lexer.expect(")")?;
    }
    let operands = if lexer.accept("[")? { lexer.list("]", |lexer| constants.operand(lexer))? } else { Vec::new() };
    Ok(Uop { opcode, oparg, operands: operands.into() })
}

/// `OFFSET..END` or `START..OFFSET..END`.
fn position(lexer: &mut Lexer, line: u32) -> Parsed<Position> {
    let first = lexer.current;
    let start = lexer.count(limits::OFFSET)?;
    lexer.expect("..")?;
    let (mut offset, mut end) = (start, lexer.count(limits::OFFSET)?);
    if lexer.accept("..")? {
        (offset, end) = (end, lexer.count(limits::OFFSET)?);
    }
    if start > offset || offset > end {
        return Err(lexer.error(first, "an instruction cannot end before it starts"));
    }
    Ok(Position { start, offset, end, line })
}

impl<'a> Steps<'a> {
    /// Reads a step, from its label or dash.
    pub fn read(
        &mut self,
        lexer: &mut Lexer<'a>,
        constants: &Declarations,
        migrator: &mut Migrator,
        code: ConstId,
        line: u32,
    ) -> Parsed<()> {
        let id = StepId(self.list.len() as u32);
        let label = lexer.advance()?;
        if self.list.len() == limits::STEPS {
            return Err(lexer.error(label, format!("a trace may have at most {} steps", limits::STEPS)));
        }
        if label.sort == Sort::Word {
            if label.text == "exit" || self.labels.insert(label.text, id).is_some() {
                return Err(lexer.error(label, "this label is taken"));
            }
            lexer.expect(":")?;
        }
        if let Some(previous) = self.list.last_mut().filter(|_| self.falls_through) {
            previous.links[Link::Next as usize] = Some(id);
        }
        let previous_end = self.ends.entry(code).or_default();
        let position = match lexer.current.sort {
            Sort::Number => position(lexer, line)?,
            _ => Position { start: *previous_end, offset: *previous_end, end: *previous_end + 1, line },
        };
        *previous_end = position.end;
        let mut uops = Vec::new();
        while lexer.current.text.starts_with('_') && !lexer.at_label() {
            if uops.len() == limits::UOPS_IN_STEP {
                return Err(lexer.error(lexer.current, format!("a step may have at most {} uops", uops.len())));
            }
            uops.push(uop(lexer, constants, migrator, id)?);
        }
        let mut step = Step::new(uops.into(), code, position);
        self.falls_through = true;
        while self.clause(lexer, id, &mut step)? {}
        self.list.push(step);
        Ok(())
    }

    /// Reads one of the clauses that follow the uops, if there is one.
    fn clause(&mut self, lexer: &mut Lexer<'a>, id: StepId, step: &mut Step) -> Parsed<bool> {
        if lexer.accept("finalizes")? {
            step.finalizes = true;
            return Ok(true);
        }
        if lexer.accept("catch")? {
            let (frame, depth) = (lexer.count(limits::OFFSET)?, lexer.count(limits::OFFSET)?);
            step.catch = Some(Catch { frame, depth, with_offset: lexer.accept("offset")? });
            return Ok(true);
        }
        if lexer.accept("left")? {
            let reason = lexer.take(Sort::Word, "the reason for an exit")?;
            self.exits.entry(id).or_default().insert(reason.text.to_owned(), lexer.total()?);
            return Ok(true);
        }
        for link in Link::ALL {
            if !lexer.accept(link_keyword(link))? {
                continue;
            }
            if link != Link::Next || lexer.current.sort != Sort::Number {
                let target = lexer.take(Sort::Word, "a step's label or `exit`")?;
                self.falls_through &= link != Link::Next;
                self.jumps.extend((target.text != "exit").then_some((id, link, target)));
            }
            if lexer.current.sort == Sort::Number {
                step.counts[link as usize] = lexer.count(u32::MAX)?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    pub fn finish(&mut self, lexer: &Lexer) -> Parsed<Vec<Step>> {
        for &(from, link, label) in &self.jumps {
            let unknown = || lexer.unknown("step", label, self.labels.keys().copied().chain(["exit"]));
            self.list[from.index()].links[link as usize] = Some(*self.labels.get(label.text).ok_or_else(unknown)?);
        }
        Ok(std::mem::take(&mut self.list))
    }
}
