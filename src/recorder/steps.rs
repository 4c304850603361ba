//! One run of the recorder, a step at a time.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::evaluator::{Ending, Evaluator, Observation, Operands, Outcome, Refusal};
use super::forms::{Preference, only_widens};
use super::inlining::{chain_length, suspensions};
use super::probes::{Context, Retained};
use super::{CodeFacts, Guide, LiveRecording};
use crate::compiler::trace::{
    CallPath, Catch, ConstId, Link, Operand, Position, ProgramPoint, Step, StepContext, StepId, Uop,
};
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{self, Frame, Thread, monitoring};
use crate::os::float_flags;
use crate::policy::cost_model;
use crate::policy::inlining::MAX_SPECIAL_FORMS;
use crate::policy::options::Options;
use crate::reasons::Reason;
use crate::runtime::unwinding::{self, Cause};
use crate::uops::{Expansion, Known, Opcode, Rank};

/// Why the recorder handed back to the interpreter.
#[derive(Debug)]
pub enum Halt {
    /// It ran out of patience with known steps, or left the region's scope or its host's route.
    Done,
    /// It could not go on, for this reason, with any detail such as the instruction's name.
    Abandoned(Reason, Option<&'static str>),
}

fn abandoned<T>(reason: Reason) -> Result<T, Halt> {
    Err(Halt::Abandoned(reason, None))
}

/// The `_START_EXECUTOR` step, which stands for no instruction.
const START: &[Expansion] = &[Expansion {
    rank: Rank::Fallback,
    applies: |_, _| true,
    uops: &[(Opcode::StartExecutor, |_, _| 0), (Opcode::AssumeStrongLocals, |_, _| 0)],
}];

/// How much patience one round of an inlined loop uses up.
const INLINED_ROUND: u32 = 10;

/// Where a run begins.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// Where the region that is being grown starts.
    pub entry: ProgramPoint,
    /// Loops that begin before this offset are out of its scope.
    pub scope: u32,
    pub exit: Option<Departure>,
    /// The instruction in the thread's current frame, unless an exception is set.
    pub next: Option<InstrPtr>,
}

/// Where compiled code has left, for a run from an exit.
#[derive(Clone, Copy, Debug)]
pub struct Departure {
    pub step: StepId,
    /// The link that is missing. Without one, the step itself has not been tried yet.
    pub link: Option<Link>,
    /// How many frames lie above the region's own.
    pub depth: u32,
}

/// The frame that the recorder is in.
struct Scope {
    facts: Rc<CodeFacts>,
    code: ConstId,
    path: CallPath,
}

pub struct Recorder<'a> {
    pub(super) live: &'a LiveRecording,
    pub(super) guide: &'a dyn Guide,
    retained: &'a Retained,
    options: &'a Options,
    pub(super) thread: Thread,
    root: Frame,
    start: Start,
    /// How many frames lie above the root.
    pub(super) depth: u32,
    /// The link by which the next instruction is reached.
    from: Option<(StepId, Link)>,
    /// Where the interpreter goes on, at any moment, unless an exception is set.
    pub next: Option<InstrPtr>,
    pub steps_added: u32,
    /// It has not yet come to another entry point, or the end of the root frame.
    in_first_run: bool,
    /// What compiled code would have saved on that first run.
    pub saving: f64,
    /// The time that instructions spent in foreign code, which is the program's and not ours.
    pub time_in_calls: Duration,
}

impl<'a> Recorder<'a> {
    pub fn new(
        live: &'a LiveRecording,
        guide: &'a dyn Guide,
        retained: &'a Retained,
        options: &'a Options,
        thread: Thread,
        start: Start,
    ) -> Recorder<'a> {
        let (depth, from) =
            start.exit.map_or((0, None), |it| (it.depth, Some((it.step, it.link.unwrap_or(Link::Retry)))));
        Recorder {
            live,
            guide,
            retained,
            options,
            thread,
            root: (0..depth).fold(thread.frame(), |frame, _| frame.caller()),
            start,
            depth,
            from,
            next: start.next,
            steps_added: 0,
            in_first_run: true,
            saving: 0.0,
            time_in_calls: Duration::ZERO,
        }
    }

    /// `patience` is how many known steps it follows in search of a new one.
    pub fn run(&mut self, patience: u32) -> Halt {
        let Err(halt) = float_flags::with_traps(|| self.record(patience));
        if self.in_first_run && matches!(halt, Halt::Abandoned(..)) {
            self.saving -= cost_model::EXIT;
        }
        halt
    }

    fn record(&mut self, mut patience: u32) -> Result<Infallible, Halt> {
        let mut scope = self.enter_scope()?;
        if let Some((id, Link::Raised)) = self.from {
            scope = self.catch(id, Cause::Instruction)?;
        }
        let mut was_outside = false;
        loop {
            let known = self.steps_added;
            let (id, outcome) = self.step(&scope)?;
            self.from = Some((id, if matches!(outcome.ending, Ending::Taken(_)) { Link::Taken } else { Link::Next }));
            if let Ending::Raised { cause } = outcome.ending {
                scope = self.catch(id, cause)?;
            }
            let recording = self.live.recording();
            let step = recording.step(id);
            // The first run is followed to its end, however long, unless it is caught in a callee's loop.
            let used = if self.in_first_run { u32::from(step.closes_loop()) * INLINED_ROUND } else { 1 };
            patience = patience.saturating_sub(used);
            if self.steps_added > known {
                patience = patience.max(self.options.patience);
            }
            if self.in_first_run {
                self.saving += cost_model::saving(step.uops.iter().map(|uop| uop.opcode), outcome.depth_change);
                let is_virtual = |uop: &Uop| uop.opcode == Opcode::Raise || uop.opcode.info().effects.allocates;
                if matches!(outcome.ending, Ending::Raised { .. }) && step.uops.iter().any(is_virtual) {
                    self.saving += cost_model::VIRTUAL_EXCEPTION;
                }
                if step.uops.iter().any(Uop::resumes_as_call) && matches!(outcome.ending, Ending::Next(_)) {
                    self.saving += cost_model::SKIPPED_LINK * chain_length(self.thread.frame()) as f64;
                }
                self.in_first_run = self.depth > 0 || !step.closes_loop();
            }
            // It does not stop at a loose end, which would be an exit, unless the trace has to end there.
            let is_linked = self.from.is_some_and(|(_, link)| step.link(link).is_some());
            // Visits of an outer loop run out of patience in the inner one, so its way back to its head is linked from here.
            let is_outside = !recording.is_in_scope(id, self.start.scope);
            if outcome.ending == Ending::Leaves || was_outside || is_linked && (patience == 0 || is_outside) {
                return Err(Halt::Done);
            }
            was_outside = is_outside;
            drop(recording);
            if outcome.depth_change != 0 {
                scope = self.enter_scope()?;
            }
        }
    }

    /// Takes the exception that a step has raised to its handler, if that lies within the trace.
    fn catch(&mut self, id: StepId, cause: Cause) -> Result<Scope, Halt> {
        self.guide.notice_tools();
        // Only the interpreter tells a tool of exceptions. But it cannot take over one that is raised again.
        let is_watched = !matches!(cause, Cause::Reraise(_)) && !self.live.is_valid();
        let found = unwinding::find_handler(self.thread, self.root, cause).filter(|_| !is_watched);
        let Some((ended, handler)) = found else { return abandoned(Reason::Exception) };
        let mut causes = std::iter::once(cause).chain(std::iter::repeat(Cause::Callee));
        self.next = causes.find_map(|cause| unwinding::unwind_frame(self.thread, cause));
        self.depth -= ended;
        self.from = Some((id, Link::Raised));
        let catch = Catch { frame: self.depth, depth: handler.depth, with_offset: handler.with_offset };
        self.live.recording_mut().set_catch(id, catch);
        self.enter_scope()
    }

    /// A bit for each inlined frame that has a frame object. Such a frame must stay real, unlike one on other paths.
    fn seen_frames(&self) -> u64 {
        let is_seen = |frame: &Frame| !frame.is_generator() && frame.has_frame_object();
        self.frames()[1..].iter().fold(0, |bits, frame| bits << 1 | u64::from(is_seen(frame)))
    }

    /// The frames from the root to the current one.
    pub(super) fn frames(&self) -> SmallVec<[Frame; 8]> {
        let mut frames: SmallVec<_> = self.thread.frames().take(self.depth as usize + 1).collect();
        frames.reverse();
        frames
    }

    /// Works out where the current frame lies in the recording.
    fn enter_scope(&mut self) -> Result<Scope, Halt> {
        let code = self.thread.frame().code();
        self.guide.entered(code);
        let obstacle = if code.is_hidden() { None } else { monitoring::obstacle(self.thread, code) };
        obstacle.map_or(Ok(()), abandoned)?;
        self.check_validity()?;
        if self.live.depend_on(code).is_none() {
            return abandoned(Reason::OutOfMemory);
        }
        let mut path = CallPath::ROOT;
        for pair in self.frames().windows(2) {
            let callee = self.live.intern(*pair[1].code());
            path = self.live.recording_mut().path(point(pair[0], path, pair[0].offset())?, callee);
        }
        Ok(Scope { facts: self.guide.facts(code), code: self.live.intern(*code), path })
    }

    fn check_validity(&self) -> Result<(), Halt> {
        if monitoring::objects_are_traced(self.thread.gil()) {
            return abandoned(Reason::ObjectsTraced);
        }
        if self.thread.interpreter().has_frame_evaluator() {
            return abandoned(Reason::FrameEvaluator);
        }
        self.guide.notice_tools();
        if self.live.is_valid() { Ok(()) } else { abandoned(Reason::Invalidated) }
    }

    /// Runs one instruction, by a step that is there or a new one.
    fn step(&mut self, scope: &Scope) -> Result<(StepId, Outcome), Halt> {
        let (frame, next) = (self.thread.frame(), self.next.expect("an exception has been taken to its handler"));
        let (starts, point, first, mut candidate) = {
            let recording = self.live.recording();
            let retried = self.from.filter(|from| from.1 == Link::Retry).map(|from| recording.step(from.0));
            let starts = self.from.is_none() || retried.is_some_and(|step| step.position.end == step.position.start);
            // A link that exists is followed, as compiled code would, even if the variant is another this time.
            let linked = self
                .from
                .and_then(|(id, link)| if link == Link::Retry { Some(id) } else { recording.step(id).link(link) });
            if self
                .from
                .is_some_and(|from| linked.is_none() && !self.guide.allows_link(self.live, from, self.thread, next))
            {
                return Err(Halt::Done);
            }
            let point = match linked {
                _ if starts => self.start.entry,
                Some(step) => recording.context(step).point,
                None => {
                    let point = point(frame, scope.path, frame.code().offset_of(next))?;
                    ProgramPoint { variant: point.variant ^ self.seen_frames(), ..point }
                }
            };
            let first = if starts { recording.start(point) } else { recording.at(point) };
            let refused = retried.filter(|_| self.start.exit.is_some_and(|exit| exit.link.is_some()));
            (starts, point, first, refused.map_or(first, |step| step.link(Link::Retry)))
        };
        self.link_to(first);
        while let Some(id) = candidate {
            if let Some(outcome) = self.replay(id)? {
                self.settle(outcome)?;
                if outcome.finalizes {
                    self.live.recording_mut().note_finalizes(id);
                }
                return Ok((id, outcome));
            }
            let mut recording = self.live.recording_mut();
            candidate = recording.step(id).link(Link::Retry);
            candidate.inspect(|&next| recording.connect(id, Link::Retry, next));
        }

        let earlier: SmallVec<[StepId; 4]> = self.live.recording().alternatives(first).collect();
        let last = earlier.last().copied();
        if last.is_some_and(|last| !self.guide.allows_link(self.live, (last, Link::Retry), self.thread, next)) {
            return Err(Halt::Done);
        }
        let count = self.live.recording().step_count();
        if count >= self.options.max_trace_length as usize {
            return abandoned(Reason::TraceTooLong);
        }
        if earlier.len() >= 2 * MAX_SPECIAL_FORMS {
            return abandoned(Reason::TooManyShapes);
        }
        let (id, outcome) = self.discover(scope, point, starts, &earlier)?;
        if id.index() >= count {
            self.steps_added += 1;
        } else if let Some(last) = last {
            // Compiled code refuses a step that the evaluator accepts, so asking again would get the same answer.
            self.live.set_last_special_form(last);
        }
        if first.is_none() {
            let first = self.live.recording().at(point).filter(|_| !starts);
            self.link_to(first);
        }
        Ok((id, outcome))
    }

    fn link_to(&self, first: Option<StepId>) {
        if let (Some((from, link @ (Link::Next | Link::Taken | Link::Raised))), Some(to)) = (self.from, first) {
            self.live.recording_mut().connect(from, link, to);
        }
    }

    /// Takes note of where an instruction has left the program.
    fn settle(&mut self, outcome: Outcome) -> Result<(), Halt> {
        self.depth = self.depth.wrapping_add_signed(outcome.depth_change);
        match outcome.ending {
            Ending::Next(next) | Ending::Taken(next) => self.next = Some(next),
            Ending::Leaves => {}
            Ending::Raised { .. } => {
                self.next = None;
                return Ok(());
            }
        }
        self.check_validity()
    }

    /// Runs `uops` as the instruction at `position`. None means that a guard failed.
    fn evaluate(
        &mut self,
        position: Position,
        uops: impl Iterator<Item = (Opcode, i64)> + Clone,
        operands: Operands<'_>,
    ) -> Result<Option<Outcome>, Halt> {
        let started = uops.clone().any(|(opcode, _)| opcode.info().effects.foreign).then(Instant::now);
        // SAFETY: the uops are an expansion of the frame's instruction. Operands that are replayed were observed there,
        // and the recording is still valid.
        let result = unsafe { Evaluator::new(self.thread, self.root, position, operands) }.run(uops);
        self.time_in_calls += started.map_or(Duration::ZERO, |started| started.elapsed());
        match result {
            Ok(outcome) => Ok(Some(outcome)),
            Err(Refusal::Guard) => Ok(None),
            Err(Refusal::Stuck(reason)) => abandoned(reason),
            Err(Refusal::Malformed(problem)) => Err(Halt::Abandoned(Reason::Malformed, Some(problem))),
        }
    }

    fn replay(&mut self, id: StepId) -> Result<Option<Outcome>, Halt> {
        let mut operands = SmallVec::<[u64; 8]>::new();
        let (uops, position) = {
            let recording = self.live.recording();
            let step = recording.step(id);
            let bits = |operand: &Operand| match *operand {
                Operand::Int(value) => value as u64,
                Operand::Const(id) => recording.constants[id].address as u64,
            };
            step.uops.iter().for_each(|uop| uop.operands.iter().for_each(|operand| operands.push(bits(operand))));
            (step.uops.clone(), step.position)
        };
        let uops = uops.iter().map(|uop| (uop.opcode, uop.oparg.into()));
        self.evaluate(position, uops, Operands::Replayed(operands.iter()))
    }

    /// Runs the first expansion that accepts the instruction, and adds it to the recording.
    fn discover(
        &mut self,
        scope: &Scope,
        point: ProgramPoint,
        starts: bool,
        earlier: &[StepId],
    ) -> Result<(StepId, Outcome), Halt> {
        let frame = self.thread.frame();
        let (decoded, code_version) = (frame.code().decode(point.offset), frame.code().version());
        let line = scope.facts.line(decoded.position.offset);
        let (position, expansions) = if starts {
            (Position { start: point.offset, offset: point.offset, end: point.offset, line }, START)
        } else {
            (Position { line, ..decoded.position }, decoded.instruction().map_or(&[][..], |it| it.info().expansions))
        };
        let context = Context {
            thread: self.thread,
            frame,
            facts: &scope.facts,
            dependent: self.live.dependent(),
            retained: self.retained,
            runs_as_call: !starts && self.runs_as_call(&decoded),
            wide: !earlier.is_empty(),
            inlines_generator: !starts && self.inlines_generator(&decoded),
            starts_function: starts && point == ProgramPoint::start(point.offset, true),
            stack_tags: frame.stack_tags().map_or_else(|| abandoned(Reason::StackTooDeep), Ok)?,
        };
        let (layout, oparg, depth) = (cpython::layout(), i64::from(decoded.oparg), self.depth);
        let mut observations = Vec::new();
        self.guide.meets(frame, &decoded);
        for expansion in Preference::at(self.live, frame, &decoded, earlier).arrange(expansions) {
            if !(expansion.applies)(layout, oparg) {
                continue;
            }
            let uops = expansion.uops.iter().map(|&(opcode, own_oparg)| (opcode, own_oparg(layout, oparg)));
            let Some(outcome) = self.evaluate(position, uops.clone(), Operands::Probed(&context, &mut observations))?
            else {
                observations.clear();
                self.check_validity()?;
                continue;
            };
            self.settle(outcome)?;
            if outcome.is_cut_short {
                return abandoned(Reason::Exception);
            }
            self.guide.expanded(code_version, &decoded, expansion);
            let mut step = Step::new(self.guide.share(self.with_operands(uops, &observations)), scope.code, position);
            step.finalizes = outcome.finalizes;
            let (mut recording, uops) = (self.live.recording_mut(), step.uops.clone());
            let id = recording.add(step, StepContext { point, depth, depth_after: self.depth });
            if let Some(&narrow) =
                earlier.iter().find(|&&it| only_widens(&recording.step(it).uops, &uops, &observations))
            {
                recording.replace_uops(narrow, uops);
            }
            return Ok((id, outcome));
        }
        self.outline_if_typical(scope);
        let problem = if expansions.is_empty() { Reason::UnknownInstruction } else { Reason::NoExpansionFits };
        Err(Halt::Abandoned(problem, Some(decoded.name())))
    }

    fn with_operands(
        &self,
        uops: impl Iterator<Item = (Opcode, i64)>,
        observations: &[(usize, Observation)],
    ) -> Vec<Uop> {
        let bare = |(opcode, oparg): (Opcode, i64)| {
            let unused = opcode.info().variant_of.map_or(0, |(_, fixed)| fixed);
            Uop {
                opcode,
                oparg: if opcode.info().uses_oparg { oparg as u32 } else { unused },
                operands: SmallVec::new(),
            }
        };
        let mut uops: Vec<Uop> = uops.map(bare).collect();
        for (index, observation) in observations {
            uops[*index].operands.push(match observation {
                Observation::Number(value) => Operand::Int(*value),
                Observation::Wide => Operand::Int(1),
                Observation::Object(object) => Operand::Const(self.live.intern(object.get())),
            });
        }
        uops
    }

    /// A callee that cannot be followed on the way that it usually takes is better off as a call, after which its
    /// caller goes on in compiled code.
    fn outline_if_typical(&self, scope: &Scope) {
        let mut recording = self.live.recording_mut();
        if self.depth > 0 && !recording.has_returned(scope.path) && recording.outline(scope.path) {
            scope.facts.stop_inlining();
        }
    }
}

fn point(frame: Frame, path: CallPath, offset: u32) -> Result<ProgramPoint, Halt> {
    let Some(tags) = frame.stack_tags() else { return abandoned(Reason::StackTooDeep) };
    // The operands of a store that has been done are others, even where no tag shows that.
    let has_sink = frame.stack().iter().any(|slot| slot.get().object().is_some_and(|it| it.is(Known::Sink)));
    Ok(ProgramPoint { path, offset, tags, variant: suspensions(frame) ^ u64::from(has_sink) << 63 })
}
