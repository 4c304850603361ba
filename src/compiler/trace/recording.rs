//! The growing graph of everything recorded from one code object, from which traces are cut.

use rustc_hash::FxHashMap;

use super::{ConstId, Constants, Link, Operand, Step, StepId, Trace, Uop};
use crate::layout::Layout;
use crate::uops::Opcode;

/// The inlined calls that lead to a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallPath(u32);

impl CallPath {
    /// The outermost frame.
    pub const ROOT: CallPath = CallPath(0);
}

/// Where a step starts. Paths that reach the same point join there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProgramPoint {
    pub path: CallPath,
    pub offset: u32,
    /// Which of the stack's slots hold tagged integers. Bit 0 is the deepest.
    pub tags: u64,
    /// Keeps apart steps that are better not joined.
    pub variant: u64,
}

impl ProgramPoint {
    /// Where a trace begins. A function's start may be the head of a loop too, but knows more.
    pub fn start(offset: u32, of_function: bool) -> ProgramPoint {
        ProgramPoint { path: CallPath::ROOT, offset, tags: 0, variant: of_function.into() }
    }
}

/// What the recorder needs to know of a step in order to go on from it.
#[derive(Clone, Copy, Debug)]
pub struct StepContext {
    pub point: ProgramPoint,
    /// How many frames are inlined at its start.
    pub depth: u32,
    /// The same at its end.
    pub depth_after: u32,
}

/// Builds [`Trace`]s. All the entries of a code object share it, so what was recorded for an inner
/// loop need not be recorded again for the loop around it.
#[derive(Debug)]
pub struct Recording {
    layout: &'static Layout,
    pub constants: Constants,
    steps: Vec<Step>,
    contexts: Vec<StepContext>,
    /// The first step of each point. The others follow by [`Link::Retry`].
    points: FxHashMap<ProgramPoint, StepId>,
    /// Likewise for the steps that begin a trace.
    starts: FxHashMap<ProgramPoint, StepId>,
    /// By the point of the call and the code called.
    paths: FxHashMap<(ProgramPoint, ConstId), CallPath>,
    outlined: Vec<CallPath>,
    /// For each step: if it closes a loop of the outermost frame, the offset of the loop's head.
    outer_loops: Vec<Option<u32>>,
}

impl Recording {
    pub fn new(layout: &'static Layout, constants: Constants) -> Recording {
        Recording {
            layout,
            constants,
            steps: Vec::new(),
            contexts: Vec::new(),
            points: FxHashMap::default(),
            starts: FxHashMap::default(),
            paths: FxHashMap::default(),
            outlined: Vec::new(),
            outer_loops: Vec::new(),
        }
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// An estimate of the memory in use.
    pub fn bytes(&self) -> usize {
        // Generous, for the spare room of the tables and what the watchers keep for each constant.
        const STEP: usize = 640;
        const CONSTANT: usize = 640;
        self.steps.len() * STEP + self.constants.own().count() * CONSTANT
    }

    /// The path of the frame that runs `code` for a call at `call`.
    pub fn path(&mut self, call: ProgramPoint, code: ConstId) -> CallPath {
        let unused = CallPath(self.paths.len() as u32 + 1);
        *self.paths.entry((call, code)).or_insert(unused)
    }

    pub fn at(&self, point: ProgramPoint) -> Option<StepId> {
        self.points.get(&point).copied()
    }

    /// The first step of the trace that begins at a [`ProgramPoint::start`].
    pub fn start(&self, point: ProgramPoint) -> Option<StepId> {
        self.starts.get(&point).copied()
    }

    /// `first` and the steps that are tried after it.
    pub fn alternatives(&self, first: Option<StepId>) -> impl Iterator<Item = StepId> {
        std::iter::successors(first, |&id| self.step(id).link(Link::Retry))
    }

    /// Adds a step as the last alternative of its point, unless the point has the same uops already.
    pub fn add(&mut self, step: Step, context: StepContext) -> StepId {
        let starts = step.uops.first().is_some_and(|uop| uop.opcode == Opcode::StartExecutor);
        let first = if starts { self.start(context.point) } else { self.at(context.point) };
        if let Some(same) = self.alternatives(first).find(|&id| self.step(id).uops == step.uops) {
            return same;
        }
        let last = self.alternatives(first).last();
        let id = self.push(step, context);
        match last {
            Some(last) => self.connect(last, Link::Retry, id),
            None if starts => _ = self.starts.insert(context.point, id),
            None => _ = self.points.insert(context.point, id),
        }
        id
    }

    fn push(&mut self, step: Step, context: StepContext) -> StepId {
        let id = StepId(self.steps.len() as u32);
        let closes_outer_loop = context.depth == 0 && step.closes_loop();
        self.outer_loops.push(closes_outer_loop.then(|| step.position.end - step.uops[1].oparg));
        self.steps.push(step);
        self.contexts.push(context);
        id
    }

    /// Notes that control went from one step to another.
    pub fn connect(&mut self, from: StepId, link: Link, to: StepId) {
        let step = self.step_mut(from);
        step.links[link as usize].get_or_insert(to);
        step.counts[link as usize] = step.counts[link as usize].saturating_add(1);
    }

    /// Whether the frame on `path` has been followed to its end.
    pub fn has_returned(&self, path: CallPath) -> bool {
        self.contexts.iter().any(|context| context.point.path == path && context.depth_after < context.depth)
    }

    /// Turns the inlined call on `path` into a real one, and says whether there was one. The steps of the callee stay
    /// as they are, out of reach, because compiled code may still name them.
    pub fn outline(&mut self, path: CallPath) -> bool {
        let inlines = |id: StepId| {
            let context = self.context(id);
            context.point.path == path
                && context.depth > 0
                && context.depth_after == context.depth
                && matches!(&*self.step(id).uops, [uop] if uop.opcode == Opcode::ResumeCheck)
        };
        let Some(old) = self.points.values().copied().filter(|&id| inlines(id)).min() else { return false };
        let (step, context) = (self.step(old), self.context(old));
        let call = Uop { operands: [Operand::Int(1)].into_iter().collect(), ..step.uops[0].clone() };
        let step = Step::new([call].into(), step.code, step.position);
        let new = self.push(step, StepContext { depth_after: context.depth - 1, ..context });
        self.points.insert(context.point, new);
        self.outlined.push(path);
        let links = self.steps.iter_mut().flat_map(|step| &mut step.links);
        links.filter(|link| **link == Some(old)).for_each(|link| *link = Some(new));
        true
    }

    /// Whether the step belongs to a call that is no longer inlined.
    pub fn is_outlined(&self, id: StepId) -> bool {
        self.outlined.contains(&self.context(id).point.path)
    }

    pub fn context(&self, id: StepId) -> StepContext {
        self.contexts[id.index()]
    }

    /// Whether the step belongs in a trace that starts at the loop head `head`. The loops around that one are out of
    /// scope: entered in the middle they would compile badly, and they get regions of their own.
    pub fn is_in_scope(&self, id: StepId, head: u32) -> bool {
        self.outer_loops[id.index()].is_none_or(|other| other >= head)
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }

    pub fn step_mut(&mut self, id: StepId) -> &mut Step {
        &mut self.steps[id.index()]
    }

    /// The steps in scope from `entry`, which comes first.
    pub fn reachable(&self, entry: StepId, head: u32) -> Vec<StepId> {
        let mut seen = vec![false; self.steps.len()];
        let (mut found, mut pending) = (Vec::new(), vec![entry]);
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut seen[id.index()], true) {
                found.push(id);
                pending.extend(self.step(id).successors().rev().filter(|&to| self.is_in_scope(to, head)));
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
