//! The growing graph of everything recorded from one code object, from which traces are cut.

use rustc_hash::FxHashMap;

use super::{Constants, Link, Step, StepId, Trace};
use crate::layout::Layout;

/// Builds [`Trace`]s. All the entries of a code object share it, so what was recorded for an inner
/// loop need not be recorded again for the loop around it.
#[derive(Debug)]
pub struct Recording {
    layout: &'static Layout,
    pub constants: Constants,
    steps: Vec<Step>,
    /// For each step that closes a loop of the outermost frame, the offset of the loop's head.
    outer_loops: FxHashMap<StepId, u32>,
}

impl Recording {
    pub fn new(layout: &'static Layout, constants: Constants) -> Recording {
        Recording { layout, constants, steps: Vec::new(), outer_loops: FxHashMap::default() }
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn add(&mut self, step: Step, inlined: bool) -> StepId {
        let id = StepId(self.steps.len() as u32);
        if !inlined && step.closes_loop() {
            self.outer_loops.insert(id, step.position.end - step.uops[1].oparg);
        }
        self.steps.push(step);
        id
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }

    pub fn step_mut(&mut self, id: StepId) -> &mut Step {
        &mut self.steps[id.index()]
    }

    /// Follows a link within the scope of a trace that starts at the loop head `head`. The loops
    /// around that one are out of scope: entered in the middle they would compile badly, and they
    /// get regions of their own.
    pub fn follow(&self, from: StepId, link: Link, head: u32) -> Option<StepId> {
        self.step(from).link(link).filter(|to| self.outer_loops.get(to).is_none_or(|&other| other >= head))
    }

    /// The steps in scope from `entry`, which comes first.
    pub fn reachable(&self, entry: StepId, head: u32) -> Vec<StepId> {
        let mut seen = vec![false; self.steps.len()];
        let (mut found, mut pending) = (Vec::new(), vec![entry]);
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut seen[id.index()], true) {
                found.push(id);
                pending.extend(Link::ALL.into_iter().rev().filter_map(|link| self.follow(id, link, head)));
            }
        }
        found
    }

    /// The trace made of `steps`, as [`Recording::reachable`] returned them.
    pub fn cut(&self, steps: &[StepId], stack_depth: u32) -> Trace {
        let mut renamed = vec![None; self.steps.len()];
        for (new, old) in steps.iter().enumerate() {
            renamed[old.index()] = Some(StepId(new as u32));
        }
        let copy = |&id: &StepId| {
            let step = self.step(id);
            Step { links: step.links.map(|link| renamed[link?.index()]), ..step.clone() }
        };
        let steps = steps.iter().map(copy).collect();
        Trace { layout: self.layout, constants: self.constants.clone(), stack_depth, steps }
    }
}
