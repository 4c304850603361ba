//! Where paths meet: one block with parameters, and an edge to it from each path.

use super::Rule;
use super::facts::{Effect, Facts};
use super::shape::{Fit, Form, Hints, Path, Shape};
use super::state::{Pending, Place, Slot, State, Unboxed};
use super::walker::Walker;
use crate::ir::{BlockId, Def, Edge, Reason, Terminator, Value};
use crate::trace::Link;
use crate::uops::Ty;

/// Each attempt makes a shape more general, so only a fault could need this many.
const MOST_ATTEMPTS: usize = 200;

/// A path that has reached a step. Its block is still open.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub block: BlockId,
    pub state: State,
    /// It comes from a guard that failed after the classes of the step's operands had been found right.
    pub is_near_miss: bool,
}

/// What the walker keeps for each step.
#[derive(Debug, Default)]
pub struct Meeting {
    pub arrivals: Vec<Arrival>,
    hints: Hints,
    /// For a head that has been walked: its block, and the shape that back edges must fit.
    head: Option<(BlockId, Shape)>,
    /// What the loop's body does, and how many frames are real when it ends.
    effects: Vec<Effect>,
    linked_frames: usize,
    /// The loop has turned out to be more general than its head assumed.
    pub unsettled: bool,
}

impl Meeting {
    pub fn add_effect(&mut self, effect: Effect) {
        if !self.is_foreign() && !self.effects.contains(&effect) {
            self.effects.push(effect);
            self.unsettled = true;
        }
    }

    fn is_foreign(&self) -> bool {
        self.effects.last() == Some(&Effect::Foreign)
    }

    /// Forgets what belongs to code that has been discarded.
    pub fn forget_blocks_from(&mut self, first: BlockId) {
        self.arrivals.retain(|arrival| arrival.block < first);
        self.head.take_if(|head| head.0 >= first);
    }
}

impl Walker<'_> {
    /// Ends the current path at the start of another step.
    pub fn arrive(&mut self, target: usize, link: Link) {
        if target > self.node {
            let state = std::mem::take(&mut self.state);
            let is_near_miss = link == Link::Retry && self.progress.is_near_miss;
            return self.meetings[target].arrivals.push(Arrival { block: self.block, state, is_near_miss });
        }
        let Some((block, shape)) = self.meetings[target].head.take() else {
            return self.leave(Reason::Unrecorded(link));
        };
        let mut hints = std::mem::take(&mut self.meetings[target].hints);
        let linked = shape.frames.iter().filter(|frame| frame.1.is_some()).count();
        let mut fit = Fit::Changed;
        if !self.has_frames_like(&shape) {
            self.refuse_arrival();
        } else if self.state.linked_frames() > linked {
            self.meetings[target].linked_frames = self.state.linked_frames();
            fit = Fit::Poor;
        } else {
            self.link_frames(linked);
            while matches!(fit, Fit::Changed) {
                fit = self.fit_shape(&shape, &mut hints, true);
            }
        }
        match fit {
            Fit::Exact(values) => self.jump_to(block, &shape, &values),
            Fit::Poor if self.open_loops.contains(&target) => self.meetings[target].unsettled = true,
            Fit::Poor => self.unsettled = true,
            Fit::Changed => {}
        }
        self.meetings[target].hints = hints;
        self.meetings[target].head = Some((block, shape));
    }

    fn has_frames_like(&self, shape: &Shape) -> bool {
        let (frames, slots) = (&self.state.frames, &self.state.slots);
        let same_frame = |(index, (ours, (theirs, _))): (usize, (&super::state::Frame, &(super::state::Frame, _)))| {
            (ours.code, ours.base, ours.in_generator) == (theirs.code, theirs.base, theirs.in_generator)
                && (index + 1 == frames.len() || (ours.offset, ours.resume) == (theirs.offset, theirs.resume))
        };
        let same_type = |(slot, &(node, _)): (&Slot, &(usize, Place))| {
            self.region[slot.value].ty == self.region[shape.nodes[node].sample].ty
        };
        (frames.len(), slots.len()) == (shape.frames.len(), shape.slots.len())
            && frames.iter().zip(&shape.frames).enumerate().all(same_frame)
            && slots.iter().zip(&shape.slots).all(same_type)
    }

    fn refuse_arrival(&mut self) {
        self.report.malformed.push((self.origin, "paths meet with different frames or stacks"));
        self.leave(Reason::Unrecorded(Link::Next));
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
    pub fn meet(&mut self, mut arrivals: Vec<Arrival>) -> Option<()> {
        let node = self.nodes[self.node].clone();
        if arrivals.len() == 1 && !node.is_head() {
            Arrival { block: self.block, state: self.state, .. } = arrivals.pop()?;
            return Some(());
        }
        let mut hints = std::mem::take(&mut self.meetings[self.node].hints);
        self.agree_on_frames(&mut arrivals, &hints);
        let (shape, values) = self.find_shape(&mut arrivals, &mut hints, !node.irreducible)?;
        self.meetings[self.node].hints = hints;

        let block = self.region.add_block();
        self.region[block].cold = !node.is_head() && arrivals.iter().all(|arrival| self.region[arrival.block].cold);
        for (arrival, values) in arrivals.iter_mut().zip(&values) {
            self.on_path(arrival, |walker| walker.jump_to(block, &shape, values));
        }
        let mut facts = if node.irreducible { Facts::default() } else { std::mem::take(&mut arrivals[0].state.facts) };
        arrivals[1..].iter().for_each(|arrival| facts.intersect(&arrival.state.facts));
        self.meetings[self.node].effects.iter().for_each(|&effect| facts.apply(effect));
        self.block = block;
        self.instantiate(&shape, facts);
        if node.is_head() {
            self.meetings[self.node].head = Some((block, shape));
        }
        Some(())
    }

    /// Leaves the same frames real on every path: the fewest, unless a loop would link more anyway.
    fn agree_on_frames(&mut self, arrivals: &mut Vec<Arrival>, hints: &Hints) {
        if arrivals.len() > 1 {
            let first = self.on_path(&mut arrivals[0], |walker| walker.draw_shape(&Hints::default(), true));
            arrivals.retain_mut(|arrival| {
                self.on_path(arrival, |walker| walker.has_frames_like(&first) || (walker.refuse_arrival(), false).1)
            });
        }
        let meeting = &self.meetings[self.node];
        let fewest = arrivals.iter().map(|arrival| arrival.state.linked_frames()).min().unwrap_or(0);
        let linked = fewest.max(meeting.linked_frames).min(arrivals[0].state.frames.len());
        let is_foreign = meeting.is_foreign();
        for arrival in arrivals {
            self.on_path(arrival, |walker| {
                walker.unlink_frames(linked);
                walker.link_frames(linked);
                if is_foreign {
                    walker.show_invariants(linked, hints);
                }
            });
        }
    }

    /// Before a loop that runs foreign code, writes what would otherwise be written in every round.
    fn show_invariants(&mut self, linked: usize, hints: &Hints) {
        for index in 0..linked {
            self.show_locals(index, |_, position| hints.get(&Path::slot(position)).is_none_or(|hint| !hint.stale));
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
    ) -> Option<(Shape, Vec<Vec<Option<Value>>>)> {
        (0..MOST_ATTEMPTS).find_map(|_| {
            let shape = self.on_path(&mut arrivals[0], |walker| walker.draw_shape(hints, may_keep));
            let mut all = Vec::with_capacity(arrivals.len());
            for arrival in arrivals.iter_mut() {
                match self.on_path(arrival, |walker| walker.fit_shape(&shape, hints, false)) {
                    Fit::Exact(values) => all.push(values),
                    // The shape was drawn from the first state, so it is out of date if that changed.
                    _ if all.is_empty() => return None,
                    _ => {}
                }
            }
            (all.len() == arrivals.len()).then_some((shape, all))
        })
    }

    fn jump_to(&mut self, target: BlockId, shape: &Shape, values: &[Option<Value>]) {
        for index in 0..self.state.frames.len() {
            let frame = self.state.frames[index];
            for position in self.state.window(index).filter(|&position| shape.slots[position].1 != Place::Home) {
                self.take_over(self.state.slots[position], &frame, position);
            }
        }
        let params = shape.nodes.iter().zip(values).filter(|(node, _)| matches!(node.form, Form::Param(..)));
        let args = params.map(|(_, value)| self.settle(value.expect("every node is bound"))).collect();
        self.region[self.block].end = Terminator::Jump(Edge { target, args });
    }

    /// Makes the state at the start of the current block, which gets the shape's parameters.
    fn instantiate(&mut self, shape: &Shape, facts: Facts) {
        self.state = State { facts, ..State::default() };
        let mut values: Vec<Value> = Vec::with_capacity(shape.nodes.len());
        for node in &shape.nodes {
            let value = match &node.form {
                Form::Keep => node.sample,
                &Form::Param(ty, symbol) => {
                    let symbol = if ty == Ty::Float { crate::lattice::Symbol::new_not_null() } else { symbol };
                    let param = self.new_value(ty, Def::Computed, symbol);
                    self.region[self.block].params.push(param);
                    param
                }
                &Form::Number { number, raw, object, unchecked } => {
                    self.count(Rule::JoinNumber);
                    let object = Some(values[object]).filter(|&object| object != self.constant(number.marker()));
                    let unchecked = unchecked && object.is_some();
                    self.new_pending(Pending::Number(Unboxed { number, raw: values[raw], object, unchecked }))
                }
                Form::Object(object, parts) => {
                    self.count(Rule::JoinObject);
                    let mut object = (**object).clone();
                    let places = object.args.iter_mut().chain(object.stores.iter_mut().map(|store| &mut store.2));
                    places.zip(parts).for_each(|(place, &part)| *place = values[part]);
                    self.new_pending(Pending::Object(object))
                }
            };
            values.push(value);
        }
        self.state.slots.extend(shape.slots.iter().map(|&(node, place)| Slot { value: values[node], place }));
        for &(mut frame, pointer) in &shape.frames {
            frame.pointer = pointer.map(|node| values[node]);
            self.state.frames.push(frame);
        }
        self.state.tidy();
    }
}
