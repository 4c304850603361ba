//! What the graph of a trace says about the work that one run of it does.

use std::collections::VecDeque;

use crate::compiler::analysis::{counts_passes, runs_foreign_code};
use crate::compiler::trace::{Link, StepId, Trace};
use crate::uops::Opcode;

/// The uops by which a frame gives a value to its caller.
const LEAVING: [Opcode; 5] = [
    Opcode::ReturnValue,
    Opcode::ReturnValueSeen,
    Opcode::YieldValue,
    Opcode::ReturnFromGenerator,
    Opcode::ReturnFromSeenGenerator,
];

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// For each step, the fewest steps that run before it.
    distances: Vec<u32>,
    /// For each step, which of its links lead somewhere.
    links: Vec<[bool; Link::COUNT]>,
    pub loops: bool,
    pub foreign_steps: usize,
    pub counts_passes: bool,
    /// The longest of the shortest ways to each return, if the outermost frame is seen to return.
    pub steps_to_return: Option<u32>,
}

impl Shape {
    pub fn of(trace: &Trace) -> Shape {
        let mut shape = Shape { distances: vec![u32::MAX; trace.steps().len()], ..Shape::default() };
        shape.counts_passes = counts_passes(trace);
        shape.foreign_steps = trace.steps().iter().filter(|step| runs_foreign_code(step)).count();
        shape.links = trace.steps().iter().map(|step| step.links.map(|link| link.is_some())).collect();
        let mut pending = VecDeque::from([(StepId(0), 0)]);
        while let Some((id, distance)) = pending.pop_front() {
            if shape.distances[id.index()] != u32::MAX {
                continue;
            }
            shape.distances[id.index()] = distance;
            let step = trace.step(id);
            let goes_on = step.link(Link::Next).is_some();
            shape.loops |= goes_on && step.closes_loop();
            if !goes_on && step.uops.last().is_some_and(|uop| LEAVING.contains(&uop.opcode)) {
                shape.steps_to_return = Some(distance);
            }
            pending.extend(step.successors().map(|next| (next, distance + 1)));
        }
        shape
    }

    pub fn has_link(&self, step: StepId, link: Link) -> bool {
        self.links[step.index()][link as usize]
    }

    pub fn steps_before(&self, step: StepId) -> u32 {
        self.distances[step.index()]
    }
}
