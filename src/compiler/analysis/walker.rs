//! The walk over a trace's steps, and the search for each loop's fixed point.
//!
//! # Why there is one walk
//!
//! In Python code, each optimization waits for another. A call can be inlined once its function is known, the function
//! is known once a load has been forwarded, and the load can be forwarded once no foreign code comes before it.
//! Separate passes would have to be repeated until none of them found anything. They would also start from a huge
//! graph, in which every number has a box, every call has a frame and every guard has a snapshot.
//!
//! So that graph is never built. The walker runs the same generated code as the evaluator, but its values are SSA
//! values, each with a symbol that says what is known of it. A primitive whose answer follows from the symbols returns
//! that answer and emits nothing. Any other emits an instruction, and a guard then refines the symbols for the rest of
//! its path. Boxes, new objects and inlined frames are only noted in the state, and get code when something needs the
//! real thing. Each decision thus sees all the earlier ones, and a new uop is optimized without a rule of its own.
//!
//! # The order
//!
//! `flow` numbers the steps so that each comes after those that lead to it, except for the heads of loops, and so that
//! each loop is one run of numbers. A path that ends a step leaves its state at the next one as an `Arrival`. When the
//! walker comes to that step, all its forward paths are waiting there, and `join` makes one state of them. A step at
//! which nothing has arrived is dead and gets no code.
//!
//! # Loops
//!
//! The state at a loop's head depends on the back edges, which have not been walked yet. Assuming the worst there would
//! box every number and repeat every guard, just where that costs most. So the walker assumes the best: that the state
//! on entry holds in every round. It walks the body and checks. If a back edge does not fit the head, or the body has
//! an effect that the head did not allow for, the head remembers why. The attempt's code is then discarded and the loop
//! is walked again. Take this loop:
//!
//! ```text
//! total = 0.0
//! while ...:
//!     total += step
//! ```
//!
//! The first walk takes `total` for the constant 0.0, and its back edge brings an unboxed sum, which does not fit. The
//! next walk makes `total` a parameter of the head that holds a raw float. Now the back edge fits, and the loop
//! allocates nothing.
//!
//! Discarding is simpler than repairing, since any instruction of the body may rest on the wrong assumption. It is also
//! cheap, because a region only grows at its end: a `Checkpoint` is a few lengths. The search ends because what a head
//! remembers only grows more general. Ranges are widened so that they do not follow a counter, and after a few walks
//! whole slots are. Nested loops multiply the walks, so a `Budget` declines a trace that would take too long.
//!
//! The guard on the class of `step` cannot simply be moved, since its exit describes a state in the middle of the
//! loop. Instead, `flow` peels the first round. That copy keeps the guard, what it has learned holds at the head, and
//! the walk of the loop itself finds the guard decided. What that leaves in the loop, `hoisting` moves afterwards.
//!
//! A loop that is not peeled may assign a virtual object to a local, which on entry holds a real one. To fit the head, the
//! object would have to be made in every round. So the trace is then walked once more with the loop *rotated*: its first
//! round is peeled as far as the assignment, after which the new head finds a virtual object on both its edges.
//!
//! Two assumptions are checked in the same way, but for the whole trace: that the edges of an irreducible cycle fit its
//! head, and that a recursive function needs no real frames. If either fails, the walk starts again from the first
//! step.

use std::ops::Range;

use smallvec::SmallVec;

use super::budget::{self, Budget, Declined};
use super::calls::calls_root;
use super::facts::{Area, Effect, Expression};
use super::flow::{self, Node};
use super::join::{Arrival, JoinPoint};
use super::references::Borrowed;
use super::releases::Loss;
use super::report::Mark;
use super::state::{Slot, State};
use super::untracked::{FEW_TRACKED, Tracking, choose_tracked};
use super::{Report, Rule};
use crate::compiler::ir::{BlockId, ExitId, ExitKind, Kind, Origin, Region, Tracked, Value};
use crate::compiler::lattice::Symbol;
use crate::compiler::settings::{Settings, Switch};
use crate::compiler::trace::{ConstId, Constants, Link, Operand, Step, StepId, Trace};
use crate::uops::{self, Stop};

/// Virtual objects pile up in straight code until there are this many.
const MOST_UNREACHABLE: usize = 48;
/// Every exit describes the virtual objects, so they are all made once the frames lead to this many more than they
/// have slots.
const MOST_VIRTUALS: usize = 96;
/// Up to this many paths each get their own copy of a yield that ends the region.
const MOST_YIELD_COPIES: usize = 4;
/// The notes show this many values of a stack.
const MOST_NOTED: usize = 16;

/// What the current step has done so far.
#[derive(Clone, Debug, Default)]
pub(super) struct StepProgress {
    /// The top frame's stack when the step began: how many slots are still there, and the others, top first.
    pub untouched: usize,
    pub taken: SmallVec<[Slot; 4]>,
    /// Where failed guards leave, as long as the virtual objects stay as they are.
    pub guard_exit: Option<(ExitKind, ExitId)>,
    /// The latest guard was about something other than which class or object a value is.
    pub classes_matched: bool,
    /// Let go when the step ends: first what it displaced, then what it popped or made.
    pub displaced: SmallVec<[Loss; 2]>,
    pub popped: SmallVec<[Loss; 4]>,
    /// Those of the popped values that may have been borrowed.
    pub borrowed_operands: SmallVec<[(Value, Borrowed); 2]>,
    /// What the current uop has popped, top first, and what it has lent to its next slots.
    pub inputs: SmallVec<[(Value, Borrowed); 4]>,
    pub lent: SmallVec<[(Value, Borrowed); 2]>,
    pub ran_foreign_code: bool,
    pub handles_events: bool,
    pub changed_frames: bool,
    /// The path has ended.
    pub returned: bool,
}

pub(super) struct Walker<'a> {
    pub trace: &'a Trace,
    pub constants: &'a Constants,
    pub settings: &'a Settings,
    pub region: Region,
    pub report: Report,
    /// For each value: what holds wherever it exists, and how it was computed if that is pure.
    pub symbols: Vec<Symbol>,
    pub definitions: Vec<Option<Expression>>,
    /// For each value that was loaded from memory which only an [`Effect`] changes: from where.
    pub areas: Vec<Option<Area>>,
    /// The classes of the scalars that uops have boxed or unboxed.
    pub scalar_classes: Vec<ConstId>,

    pub nodes: &'a [Node],
    pub joins: Vec<JoinPoint>,
    /// The heads of the loops that are being walked, outermost first.
    pub open_loops: Vec<usize>,
    /// An edge did not fit a head that is no open loop, so everything must be walked again.
    pub needs_another_walk: bool,
    /// The nodes that paths have arrived at, in order.
    pub arrived: Vec<usize>,
    /// For each position of the pool, the node that has last assigned a local there.
    pub assigned_by: Vec<Option<usize>>,
    pub budget: &'a mut Budget,
    /// No path has needed real frames so far, so the trace's function may call itself without them.
    pub may_recurse: bool,
    /// Until then, no state has anything for [`Walker::settle_exceptions`] to do.
    pub has_raised_virtually: bool,

    pub node: usize,
    pub origin: Origin,
    pub operands: &'a [Operand],
    pub block: BlockId,
    pub state: State,
    pub progress: StepProgress,
    /// For the notes: the fact that decided the latest condition.
    pub deciding_fact: Option<String>,
}

/// How much of everything there was before an attempt, so that what the attempt has made can be discarded.
struct Checkpoint {
    blocks: usize,
    values: usize,
    snapshots: usize,
    exits: usize,
    arrived: usize,
    size: usize,
    moves: usize,
    report: Mark,
}

/// What a walk of a whole trace gives.
struct Walked {
    region: Region,
    report: Report,
    /// For each node, [`JoinPoint::virtual_assignments`] if rotating its loop could spare objects.
    virtual_assignments: Vec<Vec<usize>>,
}

/// Turns a trace into a region, without reference counts.
pub fn analyze(trace: &Trace, settings: &Settings) -> Result<(Region, Report), Declined> {
    let (nodes, peeled) = flow::schedule(trace, settings.is_on(Switch::Peel))?;
    let mut walked = walk_within_budget(trace, settings, &nodes)?;
    if settings.is_on(Switch::Peel)
        && let Some((nodes, rotated)) = flow::rotate(&nodes, |head| &walked.virtual_assignments[head])
        && let Ok(mut better) = walk_within_budget(trace, settings, &nodes)
    {
        better.report.work += walked.report.work;
        better.report.rules.insert(Rule::RotateLoop, rotated);
        walked = better;
    }
    walked.report.rules.extend((peeled > 0).then_some((Rule::PeelLoop, peeled)));
    Ok((walked.region, walked.report))
}

fn walk_within_budget(trace: &Trace, settings: &Settings, nodes: &[Node]) -> Result<Walked, Declined> {
    let tracking = if settings.is_on(Switch::Track) { Tracking::Many } else { Tracking::None };
    let tracked = choose_tracked(trace, nodes, tracking);
    let count = trace.constants().code(trace.steps()[0].code).map_or(0, |code| code.locals as usize);
    // If tracking many locals turns out to be dear, there is a second attempt.
    let fewer = (count - tracked.untracked() > FEW_TRACKED).then(|| choose_tracked(trace, nodes, Tracking::Few));
    let fewer = fewer.filter(|fewer| fewer.untracked() > tracked.untracked());
    let mut budget = Budget::new(nodes.len(), fewer.is_some());
    let mut result = walk_trace(trace, settings, nodes, tracked, &mut budget);
    if let (Err(_), Some(fewer)) = (&result, fewer) {
        budget.start_over();
        result = walk_trace(trace, settings, nodes, fewer, &mut budget);
    }
    let mut walked = result?;
    (walked.report.work, walked.report.size) = (budget.work, budget.size);
    Ok(walked)
}

fn walk_trace(
    trace: &Trace,
    settings: &Settings,
    nodes: &[Node],
    tracked: Tracked,
    budget: &mut Budget,
) -> Result<Walked, Declined> {
    let mut region = Region::default();
    region.tracked = tracked;
    let may_recurse = settings.is_on(Switch::Recurse) && region.tracked.is_all();
    let mut walker = Walker {
        trace,
        constants: trace.constants(),
        settings,
        region,
        report: Report::default(),
        symbols: Vec::new(),
        definitions: Vec::new(),
        areas: Vec::new(),
        scalar_classes: Vec::new(),
        joins: nodes.iter().map(|_| JoinPoint::default()).collect(),
        arrived: Vec::new(),
        assigned_by: Vec::new(),
        budget,
        may_recurse: may_recurse && trace.steps().iter().any(|step| calls_root(trace, step)),
        has_raised_virtually: false,
        nodes,
        open_loops: Vec::new(),
        needs_another_walk: true,
        node: 0,
        origin: Origin { step: StepId(0), uop: 0 },
        operands: &[],
        block: BlockId::ENTRY,
        state: State::default(),
        progress: StepProgress::default(),
        deciding_fact: None,
    };
    let nothing = walker.checkpoint();
    while std::mem::take(&mut walker.needs_another_walk) {
        walker.roll_back(&nothing, 0..walker.nodes.len());
        walker.start();
        walker.walk(0, walker.nodes.len())?;
    }
    walker.hoist_invariants();
    // Foreign code would need the objects anyway.
    let assignments = |join: JoinPoint| if join.runs_other_code() { Vec::new() } else { join.virtual_assignments };
    let virtual_assignments = walker.joins.into_iter().map(assignments).collect();
    Ok(Walked { region: walker.region, report: walker.report, virtual_assignments })
}

impl<'a> Walker<'a> {
    pub fn step(&self) -> &'a Step {
        self.trace.step(self.origin.step)
    }

    pub fn is_on(&self, switch: Switch) -> bool {
        self.settings.is_on(switch)
    }

    pub fn count(&mut self, rule: Rule) {
        *self.report.rules.entry(rule).or_default() += 1;
    }

    /// Applies an effect to this path, and to the heads of the loops around it.
    pub fn apply_effect(&mut self, effect: Effect) {
        self.state.facts.apply(effect);
        self.tell_loops(effect);
    }

    pub fn tell_loops(&mut self, effect: Effect) {
        for &head in &self.open_loops {
            self.joins[head].add_effect(effect);
        }
    }

    pub fn note_assignment(&mut self, position: usize) {
        if self.assigned_by.len() <= position {
            self.assigned_by.resize(position + 1, None);
        }
        self.assigned_by[position] = Some(self.node);
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            blocks: self.region.blocks.len(),
            values: self.region.values.len(),
            snapshots: self.region.snapshots.len(),
            exits: self.region.exits.len(),
            arrived: self.arrived.len(),
            size: self.budget.size,
            moves: self.budget.moves,
            report: self.report.mark(),
        }
    }

    /// Discards what a walk of these nodes has made.
    fn roll_back(&mut self, checkpoint: &Checkpoint, nodes: Range<usize>) {
        self.region.blocks.truncate(checkpoint.blocks);
        self.region.truncate_values(checkpoint.values);
        self.region.snapshots.truncate(checkpoint.snapshots);
        self.region.exits.truncate(checkpoint.exits);
        self.symbols.truncate(checkpoint.values);
        self.definitions.truncate(checkpoint.values);
        self.areas.truncate(checkpoint.values);
        (self.budget.size, self.budget.moves) = (checkpoint.size, checkpoint.moves);
        self.budget.work += nodes.len();
        self.report.roll_back(&checkpoint.report);
        for node in nodes.chain(self.arrived.drain(checkpoint.arrived..)) {
            self.joins[node].forget_blocks_from(BlockId(checkpoint.blocks as u32));
        }
    }

    fn start(&mut self) {
        self.region.recurses = self.may_recurse;
        self.visit(0);
        self.block = self.region.add_block();
        self.enter_root_frame();
        let state = std::mem::take(&mut self.state);
        self.joins[0].arrivals.push(Arrival { block: self.block, state, classes_matched: false });
    }

    fn visit(&mut self, node: usize) {
        self.node = node;
        self.origin = Origin { step: self.nodes[node].step, uop: 0 };
    }

    fn walk(&mut self, mut node: usize, end: usize) -> Result<(), Declined> {
        while node < end {
            let arrivals = std::mem::take(&mut self.joins[node].arrivals);
            let loop_end = self.nodes[node].loop_end;
            match loop_end {
                _ if arrivals.is_empty() => {}
                Some(loop_end) => self.walk_loop(node, loop_end, arrivals)?,
                // A join would take the slots that differ out of the frame, only for the yield to put them back.
                None if self.is_on(Switch::Peel)
                    && (2..=MOST_YIELD_COPIES).contains(&arrivals.len())
                    && flow::leads_straight_to_yield(self.trace, self.nodes, node) =>
                {
                    self.count(Rule::CopyYield);
                    arrivals.into_iter().try_for_each(|arrival| self.walk_node(node, vec![arrival]))?;
                }
                None if arrivals.len() == 1
                    || self.nodes[node].irreducible
                    || flow::runs_foreign_code(self.trace.step(self.nodes[node].step)) =>
                {
                    self.walk_node(node, arrivals)?;
                }
                None => {
                    self.group(node, arrivals).into_iter().try_for_each(|group| self.walk_node(node, group))?;
                }
            }
            node = loop_end.unwrap_or(node + 1);
        }
        Ok(())
    }

    /// Walks a loop until its back edges fit its head, discarding the code of the other attempts.
    fn walk_loop(&mut self, head: usize, end: usize, arrivals: Vec<Arrival>) -> Result<(), Declined> {
        let checkpoint = self.checkpoint();
        let lengths: Vec<usize> = arrivals.iter().map(|arrival| self.region[arrival.block].insts.len()).collect();
        self.open_loops.push(head);
        for attempt in 1.. {
            self.joins[head].needs_another_walk = false;
            self.walk_node(head, arrivals.clone())?;
            self.walk(head + 1, end)?;
            if !self.joins[head].needs_another_walk {
                break;
            }
            self.widen(head, attempt);
            self.roll_back(&checkpoint, head..end);
            for (arrival, &length) in arrivals.iter().zip(&lengths) {
                self.region[arrival.block].insts.truncate(length);
            }
        }
        self.open_loops.pop();
        Ok(())
    }

    fn walk_node(&mut self, node: usize, arrivals: Vec<Arrival>) -> Result<(), Declined> {
        self.visit(node);
        let classes_matched = arrivals.iter().all(|arrival| arrival.classes_matched);
        self.join_paths(arrivals)?;
        // Looking for a value among the slots is the cheapest thing that a step does with each.
        self.budget.work += budget::STEP + self.state.slots.len();
        self.run_step(classes_matched);
        self.budget.check()
    }

    /// Keeps what the state knows within bounds.
    fn bound_state(&mut self) {
        self.state.trim_facts();
        if self.state.pending.len() > MOST_UNREACHABLE + self.state.slots.len() {
            self.budget.work += budget::NODE * self.state.pending.len();
            self.state.forget_unreachable();
            if self.state.pending.len() > MOST_VIRTUALS + self.state.slots.len() {
                (0..self.state.slots.len()).for_each(|position| _ = self.materialize(self.state.slots[position].value));
                self.state.forget_unreachable();
            }
        }
    }

    fn run_step(&mut self, classes_matched: bool) {
        let step = self.step();
        self.bound_state();
        let top = self.state.top_mut();
        (top.offset, top.resume) = (step.position.offset, step.position.end);
        let untouched = self.state.slots.len() - self.state.top().stack_base();
        self.progress = StepProgress { untouched, classes_matched, ..StepProgress::default() };
        if self.state.top().code != step.code {
            return self.give_up("the step belongs to another code object than its frame");
        }
        self.note_loop_start();
        if self.settings.stress_exits && self.node > 0 {
            let stays = self.test(Kind::StressCheck, &[]);
            self.exit_unless(stays, ExitKind::Stress);
        }
        for (index, uop) in step.uops.iter().enumerate() {
            self.origin.uop = index as u16;
            self.operands = &uop.operands;
            self.progress.inputs.clear();
            self.progress.lent.clear();
            match uops::execute(self, uop.opcode, uop.oparg.into()) {
                Ok(()) if self.progress.returned => return,
                Ok(()) => self.note_stack(),
                Err(Stop::Branched) => return self.finish_step(Link::Taken),
                Err(Stop::Guard | Stop::Raised) => return,
                Err(Stop::Abandoned(reason)) => return self.give_up(reason.name()),
                Err(Stop::Malformed(problem)) => return self.give_up(problem),
            }
        }
        self.finish_step(Link::Next);
    }

    fn note_stack(&mut self) {
        if self.settings.explain && !self.nodes[self.node].first_round {
            let stack = &self.state.slots[self.state.top().stack_base()..];
            let (hidden, shown) = stack.split_at(stack.len().saturating_sub(MOST_NOTED));
            let hidden = (!hidden.is_empty()).then(|| format!("{} more", hidden.len()));
            let symbols = hidden.into_iter().chain(shown.iter().map(|slot| self.describe(slot.value))).collect();
            self.report.stacks.push((self.origin, symbols));
        }
    }
}
