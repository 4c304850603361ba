//! The growing graph of everything recorded from one code object, from which traces are cut.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::num::NonZeroU32;
use std::sync::Arc;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Catch, ConstId, Constants, Link, Operand, Position, Step, StepId, Trace, Uop, closes_loop, table_bytes};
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

/// A [`Step`] and its [`StepContext`], in less room. The recording keeps apart what few steps have.
#[derive(Debug)]
pub struct RecordedStep {
    pub uops: Arc<[Uop]>,
    pub code: ConstId,
    pub position: Position,
    /// One more than the number of each step.
    links: [Option<NonZeroU32>; Link::COUNT],
    counts: [u32; Link::COUNT],
    point: ProgramPoint,
    depth: u16,
    depth_after: u16,
}

const _: () = assert!(size_of::<RecordedStep>() <= 96);

impl RecordedStep {
    pub fn link(&self, link: Link) -> Option<StepId> {
        self.links[link as usize].map(|target| StepId(target.get() - 1))
    }

    fn set_link(&mut self, link: Link, to: StepId) {
        self.links[link as usize] = NonZeroU32::new(to.0 + 1);
    }

    pub fn closes_loop(&self) -> bool {
        closes_loop(&self.uops)
    }
}

/// Builds [`Trace`]s. All the entries of a code object share it, so what was recorded for an inner
/// loop need not be recorded again for the loop around it.
#[derive(Debug)]
pub struct Recording {
    layout: &'static Layout,
    pub constants: Constants,
    /// How many of the constants have been measured, and their bytes.
    measured: Cell<(usize, usize)>,
    steps: Vec<RecordedStep>,
    catches: FxHashMap<StepId, Catch>,
    finalizing: FxHashSet<StepId>,
    /// The first step of each point, by the hash of that point. The others follow by [`Link::Retry`].
    points: HashTable<StepId>,
    /// Likewise for the steps that begin a trace.
    starts: FxHashMap<ProgramPoint, StepId>,
    /// By the point of the call and the code called.
    paths: FxHashMap<(ProgramPoint, ConstId), CallPath>,
    outlined: Vec<CallPath>,
}

impl Recording {
    pub fn new(layout: &'static Layout, constants: Constants) -> Recording {
        Recording {
            layout,
            constants,
            steps: Vec::new(),
            measured: Cell::default(),
            catches: FxHashMap::default(),
            finalizing: FxHashSet::default(),
            points: HashTable::new(),
            starts: FxHashMap::default(),
            paths: FxHashMap::default(),
            outlined: Vec::new(),
        }
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// An estimate of the memory in use, without the uops, which recordings share.
    pub fn bytes(&self) -> usize {
        self.measured.update(|(count, bytes)| (self.constants.count(), bytes + self.constants.bytes_from(count)));
        self.measured.get().1
            + self.steps.capacity() * size_of::<RecordedStep>()
            + table_bytes::<(StepId, Catch)>(self.catches.capacity())
            + table_bytes::<StepId>(self.finalizing.capacity())
            + table_bytes::<StepId>(self.points.capacity())
            + table_bytes::<(ProgramPoint, StepId)>(self.starts.capacity())
            + table_bytes::<((ProgramPoint, ConstId), CallPath)>(self.paths.capacity())
    }

    /// The path of the frame that runs `code` for a call at `call`.
    pub fn path(&mut self, call: ProgramPoint, code: ConstId) -> CallPath {
        let unused = CallPath(self.paths.len() as u32 + 1);
        *self.paths.entry((call, code)).or_insert(unused)
    }

    /// The reverse of [`Recording::path`], for every path.
    pub fn calls(&self) -> impl Iterator<Item = (CallPath, (ProgramPoint, ConstId))> {
        self.paths.iter().map(|(&call, &path)| (path, call))
    }

    pub fn at(&self, point: ProgramPoint) -> Option<StepId> {
        self.points.find(FxBuildHasher.hash_one(point), |&id| self.step(id).point == point).copied()
    }

    /// Makes a step the first of its point.
    fn put_first(&mut self, first: StepId) {
        let point = |id: &StepId| self.steps[id.index()].point;
        let hash = |id: &StepId| FxBuildHasher.hash_one(point(id));
        self.points.entry(hash(&first), |id| point(id) == point(&first), hash).insert(first);
    }

    /// The first step of the trace that begins at a [`ProgramPoint::start`].
    pub fn start(&self, point: ProgramPoint) -> Option<StepId> {
        self.starts.get(&point).copied()
    }

    /// `first` and the steps that are tried after it.
    pub fn alternatives(&self, first: Option<StepId>) -> impl Iterator<Item = StepId> {
        std::iter::successors(first, |&id| self.step(id).link(Link::Retry))
    }

    /// Adds a step that has no links yet as the last alternative of its point, unless the point has the same uops already.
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
            None => self.put_first(id),
        }
        id
    }

    fn push(&mut self, step: Step, context: StepContext) -> StepId {
        let id = StepId(self.steps.len() as u32);
        let Step { uops, code, position, links: _, counts, catch, finalizes } = step;
        let narrow = |depth| u16::try_from(depth).expect("few calls are inlined within each other");
        let (point, depth, depth_after) = (context.point, narrow(context.depth), narrow(context.depth_after));
        // Doubling would leave a third of the room unused.
        if self.steps.len() == self.steps.capacity() {
            self.steps.reserve_exact(8 + self.steps.len() / 8);
        }
        self.steps.push(RecordedStep { uops, code, position, links: [None; _], counts, point, depth, depth_after });
        self.catches.extend(catch.map(|catch| (id, catch)));
        self.finalizing.extend(finalizes.then_some(id));
        id
    }

    /// Notes that control went from one step to another.
    pub fn connect(&mut self, from: StepId, link: Link, to: StepId) {
        let step = &mut self.steps[from.index()];
        if step.link(link).is_none() {
            step.set_link(link, to);
        }
        step.counts[link as usize] = step.counts[link as usize].saturating_add(1);
    }

    /// Gives a step uops that accept all that its own do, and lead to the same steps.
    pub fn replace_uops(&mut self, id: StepId, uops: Arc<[Uop]>) {
        self.steps[id.index()].uops = uops;
    }

    pub fn set_catch(&mut self, id: StepId, catch: Catch) {
        self.catches.insert(id, catch);
    }

    /// See [`Step::finalizes`].
    pub fn finalizes(&self, id: StepId) -> bool {
        self.finalizing.contains(&id)
    }

    pub fn note_finalizes(&mut self, id: StepId) {
        self.finalizing.insert(id);
    }

    /// Whether the frame on `path` has been followed to its end.
    pub fn has_returned(&self, path: CallPath) -> bool {
        self.steps.iter().any(|step| step.point.path == path && step.depth_after < step.depth)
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
        let Some(old) = self.points.iter().copied().filter(|&id| inlines(id)).min() else { return false };
        let (step, context) = (self.step(old), self.context(old));
        let call = Uop { operands: [Operand::Int(1)].into_iter().collect(), ..step.uops[0].clone() };
        let step = Step::new([call].into(), step.code, step.position);
        let new = self.push(step, StepContext { depth_after: context.depth - 1, ..context });
        self.put_first(new);
        self.outlined.push(path);
        for step in &mut self.steps {
            for link in Link::ALL {
                if step.link(link) == Some(old) {
                    step.set_link(link, new);
                }
            }
        }
        true
    }

    /// Whether the step belongs to a call that is no longer inlined.
    pub fn is_outlined(&self, id: StepId) -> bool {
        self.outlined.contains(&self.context(id).point.path)
    }

    pub fn context(&self, id: StepId) -> StepContext {
        let &RecordedStep { point, depth, depth_after, .. } = self.step(id);
        StepContext { point, depth: depth.into(), depth_after: depth_after.into() }
    }

    /// Whether the step belongs in a trace that starts at the loop head `head`. The loops around that one are out of
    /// scope: entered in the middle they would compile badly, and they get regions of their own.
    pub fn is_in_scope(&self, id: StepId, head: u32) -> bool {
        let step = self.step(id);
        step.depth > 0 || !step.closes_loop() || step.position.end - step.uops[1].oparg >= head
    }

    pub fn step(&self, id: StepId) -> &RecordedStep {
        &self.steps[id.index()]
    }

    /// The steps in scope from `entry`, which comes first.
    pub fn reachable(&self, entry: StepId, head: u32) -> Vec<StepId> {
        let mut seen = vec![false; self.steps.len()];
        let (mut found, mut pending) = (Vec::new(), vec![entry]);
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut seen[id.index()], true) {
                found.push(id);
                let successors = Link::ALL.into_iter().filter_map(|link| self.step(id).link(link));
                pending.extend(successors.rev().filter(|&to| self.is_in_scope(to, head)));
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
            Step {
                uops: step.uops.clone(),
                code: step.code,
                position: step.position,
                links: Link::ALL.map(|link| renamed[step.link(link)?.index()]),
                counts: step.counts,
                catch: self.catches.get(&id).copied(),
                finalizes: self.finalizes(id),
            }
        };
        let steps = steps.iter().map(copy).collect();
        Trace { layout: self.layout, constants: self.constants.clone(), stack_depth, steps }
    }
}
