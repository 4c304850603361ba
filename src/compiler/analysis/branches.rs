//! Guards and jumps: where a path splits, and how a step ends.

use super::facts::Effect;
use super::walker::Walker;
use super::{GuardNote, Rule};
use crate::compiler::ir::{BlockId, Edge, ExitId, ExitKind, Kind, Origin, Terminator, Value};
use crate::compiler::trace::Link;
use crate::uops::{Flow, Op, Stop};

/// A way out of a step is cold if another was taken this many times as often.
const COLD_RATIO: u32 = 16;

impl Walker<'_> {
    fn outcome(&self, condition: Value) -> Option<bool> {
        self.region.bits(condition).map(|bits| bits != 0)
    }

    /// A guard of the trace. If it fails, the instruction is tried in its next way.
    pub fn require(&mut self, condition: Value) -> Flow<()> {
        let condition = self.canonical(condition);
        let outcome = self.outcome(condition);
        self.note_guard(condition, outcome.is_some());
        let retry = self.nodes[self.node].link(Link::Retry);
        match (outcome, retry) {
            (Some(true), _) => {}
            (Some(false), _) => {
                self.count(Rule::DeadPath);
                self.rewind();
                self.follow(Link::Retry);
                return Err(Stop::Guard);
            }
            (None, None) => self.exit_unless(condition, ExitKind::Unrecorded(Link::Retry)),
            (None, Some(_)) => self.split(condition, false, Link::Retry, |walker| {
                walker.progress.classes_matched = !walker.tells_classes_apart(condition);
                walker.rewind();
                walker.follow(Link::Retry);
            }),
        }
        Ok(())
    }

    fn tells_classes_apart(&self, condition: Value) -> bool {
        self.definition(condition).is_some_and(|definition| match definition.kind {
            Kind::Same => !self.symbol(definition.args[1]).is_null(),
            kind => matches!(kind, Kind::HasClass(_)),
        })
    }

    fn note_guard(&mut self, condition: Value, removed: bool) {
        let first_round = self.nodes[self.node].first_round;
        if !first_round {
            self.report.guards_recorded += 1;
            self.report.guards_kept += u32::from(!removed);
        }
        if self.settings.explain {
            let fact = self.deciding_fact.take().unwrap_or_else(|| "its condition is a constant".to_owned());
            let in_loop = !self.open_loops.is_empty();
            let removed_by = removed.then_some(fact);
            let (origin, (condition, _)) = (self.origin, self.without_negation(condition, true));
            self.report.guards.push(GuardNote { origin, condition, first_round, in_loop, removed_by });
        }
    }

    pub fn note_hoisted(&mut self, origin: Origin, condition: Value) {
        let is_it = |note: &&mut GuardNote| note.origin == origin && note.condition == condition;
        if let Some(note) = self.report.guards.iter_mut().filter(|note| !note.first_round).find(is_it) {
            note.removed_by.get_or_insert_with(|| "it is checked before the loop".to_owned());
        }
    }

    /// Leaves for the interpreter, at the start of the instruction, unless the condition holds.
    pub fn exit_unless(&mut self, condition: Value, kind: ExitKind) {
        if self.outcome(condition) != Some(true) {
            let exit = self.exit_before_step(kind);
            self.check(condition, true, exit);
        }
    }

    pub fn check(&mut self, condition: Value, expected: bool, exit: ExitId) {
        let (condition, expected) = self.without_negation(condition, expected);
        self.emit(Kind::Guard(expected), &[condition], Some(exit));
        self.assume(condition, expected);
    }

    fn without_negation(&self, condition: Value, outcome: bool) -> (Value, bool) {
        match self.definition(condition) {
            Some(definition) if definition.kind == Kind::Op(Op::Not) => (definition.args[0], !outcome),
            _ => (condition, outcome),
        }
    }

    /// Walks `side`, which leaves the step by `link`, where the condition has this outcome. Then
    /// goes on where it has the other.
    pub fn split(&mut self, condition: Value, outcome: bool, link: Link, side: impl FnOnce(&mut Self)) {
        let (condition, outcome) = self.without_negation(condition, outcome);
        let counts = self.step().counts;
        let (aside, onward) = (counts[link as usize], counts[Link::Next as usize]);
        let onward = if link == Link::Retry { onward.saturating_add(counts[Link::Taken as usize]) } else { onward };
        // Compiled code counts only its exits, so a high count says nothing against the way onward.
        let blocks = [self.add_block(aside < onward / COLD_RATIO), self.add_block(false)];
        self.region[blocks[usize::from(aside > onward)]].unlikely = true;
        let edges = if outcome { blocks } else { [blocks[1], blocks[0]] }.map(Edge::to);
        self.region[self.block].end = Terminator::Branch(condition, edges);

        self.budget.work += self.state.size();
        let saved = (self.state.clone(), self.progress.clone());
        self.block = blocks[0];
        self.assume(condition, outcome);
        side(self);
        (self.state, self.progress) = saved;
        self.block = blocks[1];
        self.assume(condition, !outcome);
    }

    fn add_block(&mut self, rare: bool) -> BlockId {
        let block = self.region.add_block();
        self.region[block].cold = rare || self.region[self.block].cold;
        block
    }

    pub fn jump_by(&mut self, distance: i64) {
        self.state.top_mut().resume = (i64::from(self.step().position.end) + distance) as u32;
    }

    pub fn branch(&mut self, condition: Value, distance: i64) -> Flow<()> {
        let condition = self.canonical(condition);
        match self.outcome(condition) {
            Some(taken) => {
                self.count(Rule::DeadPath);
                if taken {
                    self.jump_by(distance);
                    return Err(Stop::Branched);
                }
            }
            None if self.nodes[self.node].link(Link::Taken).is_none() => {
                let resume = self.state.top().resume;
                self.jump_by(distance);
                let exit = self.exit_here(ExitKind::Unrecorded(Link::Taken), &self.losses_for_finalizers());
                self.state.top_mut().resume = resume;
                self.check(condition, false, exit);
            }
            None => self.split(condition, true, Link::Taken, |walker| {
                walker.jump_by(distance);
                walker.finish_step(Link::Taken);
            }),
        }
        Ok(())
    }

    /// Puts the top frame back as it was before the step, which has had no effect yet.
    pub fn rewind(&mut self) {
        let start = self.step().position.start;
        let top = self.state.top_mut();
        (top.offset, top.resume) = (start, start);
        self.state.slots.truncate(self.untouched_end());
        for mut slot in self.progress.taken.clone().into_iter().rev() {
            slot.value = self.resolve(slot.value);
            self.state.slots.push(slot);
        }
    }

    /// The position after the slots that the step has not popped.
    pub fn untouched_end(&self) -> usize {
        self.state.slots.len().min(self.state.top().stack_base() + self.progress.untouched)
    }

    /// Ends a path on which the trace makes no sense.
    pub fn give_up(&mut self, problem: &'static str) {
        self.report.malformed.push((self.origin, problem));
        if !self.progress.changed_frames {
            self.rewind();
        }
        self.leave(ExitKind::Unrecorded(Link::Retry));
    }

    pub fn leave(&mut self, kind: ExitKind) {
        let exit = self.exit_here(kind, &[]);
        self.budget.grow(self.exit_size(exit));
        self.region[self.block].end = Terminator::Exit(exit);
    }

    pub fn finish_step(&mut self, link: Link) {
        self.release_losses();
        if self.progress.handles_events {
            self.show_frames();
            let exit = self.exit_here(ExitKind::Raised, &[]);
            self.emit(Kind::HandleEvents, &[], Some(exit));
            self.after_foreign_code();
        }
        if self.progress.ran_foreign_code && self.nodes[self.node].link(link).is_some() {
            let valid = self.test(Kind::IsValid, &[]);
            let exit = self.exit_here(ExitKind::Invalidated, &[]);
            self.check(valid, true, exit);
        }
        self.count_instruction();
        self.count_pass(link);
        self.follow(link);
    }

    pub fn after_foreign_code(&mut self) {
        self.need_frames();
        self.progress.ran_foreign_code = true;
        self.apply_effect(Effect::Foreign);
    }

    fn follow(&mut self, link: Link) {
        match self.nodes[self.node].link(link) {
            Some(target) => self.arrive(target, link),
            None => self.leave(ExitKind::Unrecorded(link)),
        }
    }
}
