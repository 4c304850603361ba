//! The pass over a function's instructions, which chooses the forms of each and lays them out.
//!
//! The first form that is not declined is in line. Each further one is cold code that a failed guard of the one before
//! jumps to, and that rejoins it with the stack in the same state. Where paths of the bytecode meet, the whole stack is
//! in the frame, and nothing is known of it.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::machine::Form;
use super::node::{Node, Target};
use super::stack::{Home, Operand};
use super::x86_64::{Emitter, Label};
use super::{Bytecode, Departure, Function, Generated, Host};
use crate::uops::{Flow, Instruction, Rank, Stop};

/// An error says what about the function is beyond the quick tier.
pub fn compile(function: &Function, host: &dyn Host) -> Result<Generated, &'static str> {
    let mut walk = Walk {
        function,
        host,
        emitter: Emitter::new(function, host),
        blocks: BTreeMap::new(),
        pending: BTreeSet::new(),
        stack: Vec::new(),
        entrances: Vec::new(),
    };
    let start = walk
        .run()
        .map_err(|stop| if let Stop::Malformed(problem) = stop { problem } else { "a form cannot be finished" })?;
    let handlers: Vec<_> = function.handlers.iter().map(|&(offset, _)| (offset, walk.blocks[&offset].label)).collect();
    Ok(walk.emitter.finish(start, &walk.entrances, &handlers))
}

struct Block {
    label: Label,
    /// Of the stack, once some path is known to lead here.
    depth: Option<u32>,
    is_emitted: bool,
}

struct Walk<'a> {
    function: &'a Function,
    host: &'a dyn Host,
    emitter: Emitter<'a>,
    blocks: BTreeMap<u32, Block>,
    /// The blocks that can be reached and have no code yet.
    pending: BTreeSet<u32>,
    stack: Vec<Operand>,
    entrances: Vec<(u32, Label)>,
}

impl<'a> Walk<'a> {
    /// Gives the way in for a frame at offset 0.
    fn run(&mut self) -> Flow<Label> {
        let function = self.function;
        // The target of a forward jump is known by the time that the walk comes to it.
        let is_backward = |it: &&Bytecode| it.instruction == Some(Instruction::JumpBackwardNoInterrupt);
        let targets =
            function.instructions.iter().filter(is_backward).map(|it| it.position.end.saturating_sub(it.oparg));
        targets
            .chain(function.entrances.iter().map(|entrance| entrance.offset))
            .for_each(|offset| _ = self.block(offset));
        function.handlers.iter().try_for_each(|&(offset, depth)| self.reach(offset, depth).map(drop))?;

        self.emitter.call_entrance();
        let first = self.emitter.label();
        let start = self.emitter.entrance(first, true);
        self.emitter.bind(first);
        self.follow(0, true)?;
        while let Some(offset) = self.pending.first().copied() {
            self.stack = vec![Operand::UNKNOWN; self.blocks[&offset].depth.unwrap_or(0) as usize];
            self.follow(offset, false)?;
        }
        Ok(start)
    }

    fn block(&mut self, offset: u32) -> &mut Block {
        self.blocks.entry(offset).or_insert_with(|| Block {
            label: self.emitter.label(),
            depth: None,
            is_emitted: false,
        })
    }

    fn reach(&mut self, offset: u32, depth: u32) -> Flow<Label> {
        let block = self.block(offset);
        if block.depth.replace(depth).is_some_and(|known| known != depth) {
            return Err(Stop::Malformed("paths meet with stacks of different depths"));
        }
        let (label, is_emitted) = (block.label, block.is_emitted);
        if !is_emitted {
            self.pending.insert(offset);
        }
        Ok(label)
    }

    /// Emits the instructions from `offset` on, for as long as each leads to the next.
    fn follow(&mut self, offset: u32, mut falls_through: bool) -> Flow<()> {
        let instructions = &self.function.instructions;
        let first = instructions.binary_search_by_key(&offset, |it| it.position.start);
        let first = first.or(Err(Stop::Malformed("a jump goes into an instruction")))?;
        for (index, bytecode) in instructions.iter().enumerate().skip(first) {
            if self.blocks.contains_key(&bytecode.position.start) && !self.enter_block(bytecode, falls_through)? {
                return Ok(());
            }
            falls_through = true;
            let depth = self.stack.len() as u32;
            if !self.instruction(bytecode)? {
                // The generator comes back after its next `RESUME`.
                if matches!(bytecode.instruction, Some(Instruction::YieldValue | Instruction::ReturnGenerator))
                    && let Some(resume) =
                        instructions[index..].iter().find(|it| it.instruction == Some(Instruction::Resume))
                {
                    self.reach(resume.position.end, depth)?;
                }
                return Ok(());
            }
        }
        Err(Stop::Malformed("the code runs off its end"))
    }

    /// Says whether the block's code is still to come.
    fn enter_block(&mut self, bytecode: &'a Bytecode, falls_through: bool) -> Flow<bool> {
        let (offset, depth) = (bytecode.position.start, self.stack.len());
        self.write_stack(bytecode, depth, false)?;
        self.stack.fill(Operand::UNKNOWN);
        let label = self.reach(offset, depth as u32)?;
        if std::mem::replace(&mut self.block(offset).is_emitted, true) {
            self.emitter.jump(label);
            return Ok(false);
        }
        self.pending.remove(&offset);
        let entrance = self.function.entrances.binary_search_by_key(&offset, |entrance| entrance.offset).ok();
        if entrance.is_some() {
            self.entrances.push((offset, self.emitter.entrance(label, falls_through)));
        }
        self.emitter.patch_point(Departure::Exit, offset, depth);
        self.emitter.bind(label);
        if let Some(index) = entrance {
            self.emitter.count_down(self.function.entrances[index].counter, offset, depth);
        }
        Ok(true)
    }

    /// Puts the deepest `count` values in their slots.
    fn write_stack(&mut self, bytecode: &'a Bytecode, count: usize, keeps_accumulator: bool) -> Flow<()> {
        if self.stack[..count].iter().all(|operand| operand.home == Home::Slot) {
            return Ok(());
        }
        let mut form = Form::new(self.function, self.host, bytecode, &self.stack);
        (0..count).for_each(|index| form.write_input(index));
        if keeps_accumulator && form.has_accumulator {
            form.emit(Node::SetAccumulator(Form::ACCUMULATOR));
        }
        self.stack[..count].iter_mut().for_each(|operand| operand.home = Home::Slot);
        self.emit(&form, None)
    }

    fn emit(&mut self, form: &Form, next_form: Option<Label>) -> Flow<()> {
        let mut targets = SmallVec::<[(Target, Label); 4]>::from_iter(next_form.map(|label| (Target::NextForm, label)));
        for node in &form.nodes {
            if let Node::Jump(target @ Target::Block(offset, depth)) = *node {
                targets.push((target, self.reach(offset, depth)?));
            }
        }
        self.emitter.emit(&form.nodes, &targets, form.bytecode.position.offset);
        Ok(())
    }

    /// The forms to try in turn, each with whether it comes to its end. The last one cannot fail.
    fn forms(&self, bytecode: &'a Bytecode) -> Flow<SmallVec<[(Form<'a>, bool); 2]>> {
        let (layout, oparg, mut forms) = (self.function.layout, i64::from(bytecode.oparg), SmallVec::new());
        let expansions = bytecode.instruction.map_or(&[][..], |instruction| instruction.info().expansions);
        let ranked = |rank| expansions.iter().filter(move |it| it.rank == rank && (it.applies)(layout, oparg));
        for expansion in ranked(Rank::Quick).chain(ranked(Rank::Fallback)) {
            let mut form = Form::new(self.function, self.host, bytecode, &self.stack);
            let ends = match form.run(expansion.uops.iter().map(|&(opcode, own)| (opcode, own(layout, oparg)))) {
                Ok(()) => true,
                Err(Stop::Branched) => false,
                Err(Stop::Guard) => continue,
                Err(stop) => return Err(stop),
            };
            form.slots_needed = form.slots_needed.max(form.lowest_popped);
            let can_fail = form.can_fail;
            forms.push((form, ends));
            if !can_fail {
                return Ok(forms);
            }
        }
        let (mut exit, depth) = (Form::new(self.function, self.host, bytecode, &self.stack), self.stack.len());
        let first = forms.iter().map(|(form, _)| form.lowest_popped).min().unwrap_or(depth);
        (first..depth).for_each(|index| exit.write_input(index));
        exit.slots_needed = first;
        exit.emit(Node::departure(Departure::Exit, bytecode.position.start, depth, 0));
        forms.push((exit, false));
        Ok(forms)
    }

    /// Says whether the next instruction can follow.
    fn instruction(&mut self, bytecode: &'a Bytecode) -> Flow<bool> {
        let mut forms = self.forms(bytecode)?;
        if let [(form, true)] = &forms[..]
            && let Some(outputs) = form.lazy_outputs().filter(|_| form.distance == 0)
        {
            self.stack.truncate(form.lowest_popped);
            self.stack.extend(outputs);
            return Ok(true);
        }

        // What lies under the inputs is in its slots by the time that anything can look.
        self.write_stack(bytecode, forms.iter().map(|(form, _)| form.slots_needed).max().unwrap_or(0), true)?;
        let kept = forms.iter().map(|(form, _)| form.lowest_popped).min().unwrap_or(0);
        let mut top = None;
        for (form, ends) in &mut forms {
            if *ends {
                form.reopen(kept);
            }
            if *ends && form.distance != 0 {
                form.commit_and_jump(form.distance)?;
                *ends = false;
            }
            top = match (top, ends.then(|| form.preferred_top())) {
                (Some(Home::Flag), Some(other)) if other != Home::Flag => Some(Home::Accumulator),
                (first, other) => first.or(other),
            };
        }

        let (join, mut outputs, mut is_foreign) = (self.emitter.label(), None::<SmallVec<[Operand; 4]>>, false);
        let mut start = None;
        for (form, ends) in &mut forms {
            if let Some(top) = top.filter(|_| *ends) {
                let own = form.commit(top)?;
                outputs = Some(match outputs {
                    Some(others) if others.len() != own.len() => {
                        return Err(Stop::Malformed("forms disagree on the stack"));
                    }
                    Some(others) => others.into_iter().zip(own).map(|(a, b)| a.join(b)).collect(),
                    None => own,
                });
                is_foreign |= form.may_run_foreign_code;
            }
            let next = form.can_fail.then(|| self.emitter.label());
            start.inspect(|&label| self.emitter.begin_cold(label));
            self.emit(form, next)?;
            if std::mem::replace(&mut start, next).is_some() {
                self.emitter.end_cold(ends.then_some(join));
            }
        }
        let Some(outputs) = outputs else { return Ok(false) };
        self.stack.truncate(kept);
        self.stack.extend(outputs);
        if is_foreign {
            let (departure, in_register) = match top {
                Some(Home::Accumulator) => (Departure::ExitWithWord, 1),
                Some(Home::Flag) => (Departure::ExitWithFlag, 1),
                _ => (Departure::Exit, 0),
            };
            self.emitter.patch_point(departure, bytecode.position.end, self.stack.len() - in_register);
        }
        self.emitter.bind(join);
        Ok(true)
    }
}
