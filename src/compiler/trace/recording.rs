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

/// Where a step starts. Paths that reach the same place join there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub path: CallPath,
    pub offset: u32,
    /// Which of the stack's slots hold tagged integers. Bit 0 is the deepest.
    pub tags: u64,
    /// Keeps apart steps that are better not joined.
    pub variant: u64,
}

impl Place {
    /// Where a trace begins. A function's start may be the head of a loop too, but knows more.
    pub fn start(offset: u32, of_function: bool) -> Place {
        Place { path: CallPath::ROOT, offset, tags: 0, variant: of_function.into() }
    }
}

/// What the recorder needs to know of a step in order to go on from it.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub place: Place,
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
    settings: Vec<Setting>,
    /// The first step of each place. The others follow by [`Link::Retry`].
    places: FxHashMap<Place, StepId>,
    /// Likewise for the steps that begin a trace.
    starts: FxHashMap<Place, StepId>,
    /// By the place of the call and the code called.
    paths: FxHashMap<(Place, ConstId), CallPath>,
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
            settings: Vec::new(),
            places: FxHashMap::default(),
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
    pub fn path(&mut self, call: Place, code: ConstId) -> CallPath {
        let unused = CallPath(self.paths.len() as u32 + 1);
        *self.paths.entry((call, code)).or_insert(unused)
    }

    pub fn at(&self, place: Place) -> Option<StepId> {
        self.places.get(&place).copied()
    }

    /// The first step of the trace that begins at a [`Place::start`].
    pub fn start(&self, place: Place) -> Option<StepId> {
        self.starts.get(&place).copied()
    }

    /// `first` and the steps that are tried after it.
    pub fn alternatives(&self, first: Option<StepId>) -> impl Iterator<Item = StepId> {
        std::iter::successors(first, |&id| self.step(id).link(Link::Retry))
    }

    /// Adds a step as the last alternative of its place, unless the place has the same uops already.
    pub fn add(&mut self, step: Step, setting: Setting) -> StepId {
        let starts = step.uops.first().is_some_and(|uop| uop.opcode == Opcode::StartExecutor);
        let first = if starts { self.start(setting.place) } else { self.at(setting.place) };
        if let Some(same) = self.alternatives(first).find(|&id| self.step(id).uops == step.uops) {
            return same;
        }
        let last = self.alternatives(first).last();
        let id = self.push(step, setting);
        match last {
            Some(last) => self.connect(last, Link::Retry, id),
            None if starts => _ = self.starts.insert(setting.place, id),
            None => _ = self.places.insert(setting.place, id),
        }
        id
    }

    fn push(&mut self, step: Step, setting: Setting) -> StepId {
        let id = StepId(self.steps.len() as u32);
        let closes_outer_loop = setting.depth == 0 && step.closes_loop();
        self.outer_loops.push(closes_outer_loop.then(|| step.position.end - step.uops[1].oparg));
        self.steps.push(step);
        self.settings.push(setting);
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
        self.settings.iter().any(|setting| setting.place.path == path && setting.depth_after < setting.depth)
    }

    /// Turns the inlined call on `path` into a real one, and says whether there was one. The steps of the callee stay
    /// as they are, out of reach, because compiled code may still name them.
    pub fn outline(&mut self, path: CallPath) -> bool {
        let inlines = |id: StepId| {
            let setting = self.setting(id);
            setting.place.path == path
                && setting.depth > 0
                && setting.depth_after == setting.depth
                && matches!(&*self.step(id).uops, [uop] if uop.opcode == Opcode::ResumeCheck)
        };
        let Some(old) = self.places.values().copied().filter(|&id| inlines(id)).min() else { return false };
        let (step, setting) = (self.step(old), self.setting(old));
        let call = Uop { operands: [Operand::Int(1)].into_iter().collect(), ..step.uops[0].clone() };
        let step = Step::new([call].into(), step.code, step.position);
        let new = self.push(step, Setting { depth_after: setting.depth - 1, ..setting });
        self.places.insert(setting.place, new);
        self.outlined.push(path);
        let links = self.steps.iter_mut().flat_map(|step| &mut step.links);
        links.filter(|link| **link == Some(old)).for_each(|link| *link = Some(new));
        true
    }

    /// Whether the step belongs to a call that is no longer inlined.
    pub fn is_outlined(&self, id: StepId) -> bool {
        self.outlined.contains(&self.setting(id).place.path)
    }

    pub fn setting(&self, id: StepId) -> Setting {
        self.settings[id.index()]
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
