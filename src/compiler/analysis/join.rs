//! Where paths meet: one block with parameters, and an edge to it from each path.
//!
//! A trace that never joined its paths would know the most on each, but a row of `n` branches would be compiled `2^n`
//! times. A join that only kept symbols would need every value to be real, so it would box each number and allocate
//! each object at the end of every `if`. This join keeps values virtual wherever the paths allow it:
//!
//! ```text
//! if c: p = (a, 1.5)          b1: jump b3(a)
//! else: p = (b, 1.5)          b2: jump b3(b)
//!                             b3(v):            p is the virtual tuple (v, 1.5)
//! ```
//!
//! It takes four steps.
//!
//! - The paths agree on which frames are real. One that has linked more frames than the others unlinks them, so that a
//!   rare call of foreign code does not make the common path pay for a frame.
//! - They find a `Shape` that all their states fit. It says what is the same on every path, what stays virtual and what
//!   becomes a parameter. `shape` explains how it is found.
//! - Each path jumps to the new block, passing its own values for the parameters. Its block has been left open until
//!   now, so whatever it has to materialize is emitted there and costs the other paths nothing.
//! - The new state is built from the shape, with the facts that all paths share.
//!
//! The head of a loop is joined in the same way, from its forward paths alone, and then forgets the facts that the
//! body's effects would undo. It keeps its shape, and each back edge is fitted to that when it arrives. One that does
//! not fit has left hints for a more general shape, and asks the walker for another walk. So the hints and the effects
//! in a `JoinPoint` outlive the code of a discarded walk.
//!
//! Joining can also lose too much. If paths know different classes for a value and the code just ahead tests for them,
//! `grouping` keeps them apart, and each group gets its own copy of the step.

use super::Rule;
use super::budget::{Declined, RECORD};
use super::facts::{Area, Effect, Facts};
use super::hoisting::LoopStart;
use super::shape::{Bindings, Borrowing, Fit, Form, Hints, Shape, SlotPath};
use super::state::{InFrame, Pending, Slot, State, Unboxed};
use super::walker::Walker;
use crate::compiler::ir::{BlockId, Def, Edge, ExitKind, Terminator, Value};
use crate::compiler::trace::Link;
use crate::uops::Ty;

/// A change that moves on by one local in each round would take a walk for each local. So after this many walks, all
/// that the loop assigns is taken to be any object, and after twice as many so is all else that varies.
const MOST_EXACT_WALKS: usize = 8;
/// Each path that waits at a step has a copy of the facts. Those that come after this many keep few.
const MOST_FULL_ARRIVALS: usize = 64;
/// Beyond this many, a loop's stores are told apart only by their fields.
const MOST_EXACT_EFFECTS: usize = 64;

/// A path that has reached a step. Its block is still open.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub block: BlockId,
    pub state: State,
    /// It comes from a guard that failed after the classes of the step's operands had been found right.
    pub classes_matched: bool,
}

/// What the walker keeps for each step.
#[derive(Debug, Default)]
pub struct JoinPoint {
    pub arrivals: Vec<Arrival>,
    hints: Hints,
    /// For a head that has been walked: its block, and the shape that back edges must fit.
    head: Option<(BlockId, Shape)>,
    /// What the loop's body does, and how many frames are real when it ends.
    effects: Vec<Effect>,
    linked_frames: usize,
    /// The loop has turned out to be more general than its head assumed.
    pub needs_another_walk: bool,
    is_widened: bool,
    /// The nodes that have given a local a virtual object, which the loop's head then needed to be real.
    pub virtual_assignments: Vec<usize>,
    pub loop_start: Option<Box<LoopStart>>,
}

impl JoinPoint {
    pub fn add_effect(&mut self, effect: Effect) {
        let coarse = match effect {
            Effect::Write(area) if self.effects.len() >= MOST_EXACT_EFFECTS => Effect::Write(Area::whole(area.field)),
            _ => effect,
        };
        if !self.is_foreign() && !self.effects.iter().any(|&known| known == effect || known == coarse) {
            self.effects.push(coarse);
            self.needs_another_walk = true;
        }
    }

    fn is_foreign(&self) -> bool {
        self.effects.last() == Some(&Effect::Foreign)
    }

    pub fn effects(&self) -> &[Effect] {
        &self.effects
    }

    /// Whether the loop may write to more than its effects list.
    pub fn runs_other_code(&self) -> bool {
        self.is_foreign() || self.effects.contains(&Effect::Recursion)
    }

    /// Forgets what belongs to code that has been discarded.
    pub fn forget_blocks_from(&mut self, first: BlockId) {
        while self.arrivals.pop_if(|arrival| arrival.block >= first).is_some() {}
        self.head.take_if(|head| head.0 >= first);
        self.loop_start.take_if(|start| start.block >= first);
    }
}

impl Walker<'_> {
    /// Ends the current path at the start of another step.
    pub fn arrive(&mut self, target: usize, link: Link) {
        if self.nodes[target].is_head() {
            self.settle_exceptions();
        }
        if target > self.node {
            let mut state = std::mem::take(&mut self.state);
            if self.joins[target].arrivals.len() >= MOST_FULL_ARRIVALS {
                state.shrink();
            }
            let classes_matched = link == Link::Retry && self.progress.classes_matched;
            self.arrived.push(target);
            return self.joins[target].arrivals.push(Arrival { block: self.block, state, classes_matched });
        }
        let Some((block, shape)) = self.joins[target].head.take() else {
            return self.leave(ExitKind::Unrecorded(link));
        };
        let mut hints = std::mem::take(&mut self.joins[target].hints);
        let linked = shape.frames.iter().filter(|frame| frame.1.is_some()).count();
        let mut fit = Fit::Changed;
        if !self.has_frames_like(&shape) {
            self.refuse_arrival();
        } else if self.state.linked_frames() > linked {
            self.joins[target].linked_frames = self.state.linked_frames();
            fit = Fit::Poor;
        } else {
            self.link_frames(linked);
            self.note_virtual_assignments(target, &shape);
            while matches!(fit, Fit::Changed) {
                fit = self.fit_shape(&shape, &mut hints, true);
            }
        }
        match fit {
            Fit::Exact(values) => self.jump_to(block, &shape, &values),
            Fit::Poor if self.open_loops.contains(&target) => self.joins[target].needs_another_walk = true,
            Fit::Poor => self.needs_another_walk = true,
            Fit::Changed => {}
        }
        self.joins[target].hints = hints;
        self.joins[target].head = Some((block, shape));
    }

    fn note_virtual_assignments(&mut self, head: usize, shape: &Shape) {
        for ((slot, &(node, _)), &assignment) in self.state.slots.iter().zip(&shape.slots).zip(&self.assigned_by) {
            let is_lost = matches!(shape.nodes[node].form, Form::Param(..))
                && matches!(self.state.pending.get(&slot.value), Some(Pending::Object(_)));
            let known = &mut self.joins[head].virtual_assignments;
            if let Some(assignment) = assignment.filter(|assignment| is_lost && !known.contains(assignment)) {
                known.push(assignment);
            }
        }
    }

    /// Has a loop that has been walked this often without reaching a fixed point give up on precision.
    pub fn widen(&mut self, head: usize, walks: usize) {
        let (Some((_, shape)), Some(end)) = (&self.joins[head].head, self.nodes[head].loop_end) else { return };
        if walks < MOST_EXACT_WALKS {
            return;
        }
        let is_assigned =
            |position| matches!(self.assigned_by.get(position), Some(Some(node)) if (head..end).contains(node));
        let is_kept = |position: usize| matches!(shape.nodes[shape.slots[position].0].form, Form::Keep);
        let is_widened =
            |&position: &usize| is_assigned(position) || walks >= 2 * MOST_EXACT_WALKS && !is_kept(position);
        let positions: Vec<usize> = (0..shape.slots.len()).filter(is_widened).collect();
        let join = &mut self.joins[head];
        positions
            .into_iter()
            .for_each(|position| join.hints.entry(SlotPath::slot(position)).or_default().widen(position));
        join.is_widened = true;
    }

    fn has_frames_like(&self, shape: &Shape) -> bool {
        let (frames, slots) = (&self.state.frames, &self.state.slots);
        let same_frame = |(index, (ours, (theirs, _))): (usize, (&super::state::Frame, &(super::state::Frame, _)))| {
            (ours.code, ours.base, ours.in_generator) == (theirs.code, theirs.base, theirs.in_generator)
                && (index + 1 == frames.len() || (ours.offset, ours.resume) == (theirs.offset, theirs.resume))
        };
        let same_type = |(slot, &(node, _)): (&Slot, &(usize, InFrame))| {
            self.region[slot.value].ty == self.region[shape.nodes[node].sample].ty
        };
        (frames.len(), slots.len()) == (shape.frames.len(), shape.slots.len())
            && frames.iter().zip(&shape.frames).enumerate().all(same_frame)
            && slots.iter().zip(&shape.slots).all(same_type)
    }

    fn refuse_arrival(&mut self) {
        self.report.malformed.push((self.origin, "paths meet with different frames or stacks"));
        self.leave(ExitKind::Unrecorded(Link::Next));
    }

    /// Runs `work` on an arrival's path.
    fn on_path<T>(&mut self, arrival: &mut Arrival, work: impl FnOnce(&mut Self) -> T) -> T {
        self.block = arrival.block;
        std::mem::swap(&mut self.state, &mut arrival.state);
        let result = work(self);
        std::mem::swap(&mut self.state, &mut arrival.state);
        result
    }

    /// Makes the current step's state and block from the paths that have reached it.
    pub fn join_paths(&mut self, mut arrivals: Vec<Arrival>) -> Result<(), Declined> {
        let node = self.nodes[self.node].clone();
        if arrivals.len() == 1 && !node.is_head() {
            Arrival { block: self.block, state: self.state, .. } = arrivals.swap_remove(0);
            return Ok(());
        }
        arrivals.iter_mut().for_each(|arrival| self.on_path(arrival, Self::settle_exceptions));
        let mut hints = std::mem::take(&mut self.joins[self.node].hints);
        self.agree_on_frames(&mut arrivals, &hints);
        let (shape, values) = self.find_shape(&mut arrivals, &mut hints, !node.irreducible)?;
        self.joins[self.node].hints = hints;

        let block = self.region.add_block();
        self.region[block].cold = !node.is_head() && arrivals.iter().all(|arrival| self.region[arrival.block].cold);
        for (arrival, values) in arrivals.iter_mut().zip(&values) {
            self.on_path(arrival, |walker| walker.jump_to(block, &shape, values));
        }
        let mut facts = if node.irreducible { Facts::default() } else { std::mem::take(&mut arrivals[0].state.facts) };
        arrivals[1..].iter().for_each(|arrival| facts.intersect(&arrival.state.facts));
        self.joins[self.node].effects.iter().for_each(|&effect| facts.apply(effect));
        self.budget.work += arrivals.len() * facts.count();
        self.block = block;
        self.instantiate(&shape, facts);
        if self.joins[self.node].is_widened {
            self.count(Rule::WidenLoop);
        }
        if node.is_head() {
            self.state.facts.untracked = Default::default();
            self.joins[self.node].head = Some((block, shape));
        }
        Ok(())
    }

    /// Leaves the same frames real on every path: the fewest, unless a loop or a traceback needs more anyway.
    fn agree_on_frames(&mut self, arrivals: &mut Vec<Arrival>, hints: &Hints) {
        if arrivals.len() > 1 {
            let first = self.on_path(&mut arrivals[0], |walker| walker.draw_shape(&Hints::default(), true));
            arrivals.retain_mut(|arrival| {
                self.on_path(arrival, |walker| walker.has_frames_like(&first) || (walker.refuse_arrival(), false).1)
            });
        }
        let join = &self.joins[self.node];
        let fewest = arrivals.iter().map(|arrival| arrival.state.linked_frames()).min().unwrap_or(0);
        let seen =
            arrivals.iter().filter_map(|arrival| arrival.state.frames.iter().rposition(|frame| frame.is_seen)).max();
        let linked =
            fewest.max(join.linked_frames).max(seen.map_or(0, |last| last + 1)).min(arrivals[0].state.frames.len());
        let is_foreign = join.is_foreign();
        for arrival in arrivals {
            self.on_path(arrival, |walker| {
                walker.unlink_frames(linked);
                walker.link_frames(linked);
                seen.inspect(|&last| walker.state.frames[last].is_seen = true);
                if is_foreign {
                    walker.show_invariants(linked, hints);
                }
            });
        }
    }

    /// Before a loop that runs foreign code, writes what would otherwise be written in every round.
    fn show_invariants(&mut self, linked: usize, hints: &Hints) {
        self.prepare_counts(|position| hints.get(&SlotPath::slot(position)).is_none_or(|hint| !hint.varies));
        for index in 0..linked {
            self.show_locals(index, |_, position| hints.get(&SlotPath::slot(position)).is_none_or(|hint| !hint.stale));
            if index + 1 < self.state.frames.len() {
                self.show_position(index);
            }
        }
    }

    fn find_shape(
        &mut self,
        arrivals: &mut [Arrival],
        hints: &mut Hints,
        may_keep: bool,
    ) -> Result<(Shape, Vec<Bindings>), Declined> {
        // Each attempt makes the shape more general.
        'attempt: loop {
            self.budget.check()?;
            let shape = self.on_path(&mut arrivals[0], |walker| walker.draw_shape(hints, may_keep));
            let mut all = Vec::with_capacity(arrivals.len());
            for arrival in arrivals.iter_mut() {
                match self.on_path(arrival, |walker| walker.fit_shape(&shape, hints, false)) {
                    Fit::Exact(values) => all.push(values),
                    // The shape was drawn from the first state, so it is out of date if that changed.
                    _ if all.is_empty() => continue 'attempt,
                    _ => {}
                }
            }
            if all.len() == arrivals.len() {
                return Ok((shape, all));
            }
        }
    }

    fn jump_to(&mut self, target: BlockId, shape: &Shape, values: &[Option<Value>]) {
        for index in 0..self.state.frames.len() {
            let frame = self.state.frames[index];
            for position in self.state.window(index).filter(|&position| shape.slots[position].1 != InFrame::Original) {
                self.take_over(self.state.slots[position], &frame, position);
            }
        }
        let params = shape.nodes.iter().zip(values).filter(|(node, _)| matches!(node.form, Form::Param(..)));
        let args = params.map(|(_, value)| self.canonical(value.expect("every node is bound"))).collect();
        let edge = Edge { target, args };
        self.budget.grow(RECORD * edge.args.len());
        self.budget.moves += edge.args.len();
        self.region[self.block].end = Terminator::Jump(edge);
    }

    /// A virtual value keeps its name if it can, or each join would add a value for every one of them.
    fn carry_over(&mut self, name: Value, pending: Pending) -> Value {
        if self.region[name].def != Def::Virtual || self.state.pending.contains_key(&name) {
            return self.new_pending(pending);
        }
        self.state.pending.insert(name, pending);
        name
    }

    /// Makes the state at the start of the current block, which gets the shape's parameters.
    fn instantiate(&mut self, shape: &Shape, facts: Facts) {
        self.state = State { facts, ..State::default() };
        let mut values: Vec<Value> = Vec::with_capacity(shape.nodes.len());
        for node in &shape.nodes {
            let value = match &node.form {
                Form::Keep => node.sample,
                &Form::Param(ty, symbol) => {
                    let symbol =
                        if ty == Ty::Float { crate::compiler::lattice::Symbol::new_not_null() } else { symbol };
                    let param = self.new_value(ty, Def::Computed, symbol);
                    self.region[self.block].params.push(param);
                    param
                }
                &Form::Number { number, raw, object, unchecked } => {
                    self.count(Rule::JoinNumber);
                    let object = Some(values[object]).filter(|&object| object != self.constant(number.marker()));
                    let unchecked = unchecked && object.is_some();
                    self.carry_over(
                        node.sample,
                        Pending::Number(Unboxed { number, raw: values[raw], object, unchecked }),
                    )
                }
                Form::Object(object, parts) => {
                    self.count(Rule::JoinObject);
                    let mut object = (**object).clone();
                    let operands = object.args.iter_mut().chain(object.stores.iter_mut().map(|store| &mut store.2));
                    operands.zip(parts).for_each(|(operand, &part)| *operand = values[part]);
                    self.carry_over(node.sample, Pending::Object(object))
                }
            };
            values.push(value);
        }
        for (&(node, in_frame), &borrowing) in shape.slots.iter().zip(&shape.borrowing) {
            let borrowed = match borrowing {
                Borrowing::Ignored => None,
                Borrowing::Same(borrowed) => borrowed,
                Borrowing::Varies(node) => Some(values[node]),
            };
            self.state.slots.push(Slot { value: values[node], in_frame, borrowed });
        }
        for &(mut frame, pointer) in &shape.frames {
            frame.pointer = pointer.map(|node| values[node]);
            self.state.frames.push(frame);
        }
        self.state.forget_unreachable();
    }
}
