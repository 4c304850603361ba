//! The recorder: runs the program for a while with the evaluator, and notes how each instruction went.
//!
//! Where the recording already has steps for an instruction it tries those first, as compiled code
//! would, and adds one only if they all refuse. The program may re-enter the recorder from inside
//! any instruction, so the recording is never borrowed while one runs.

use std::rc::Rc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::bytecode::{self, Decoded};
use super::evaluator::{Ending, Evaluator, Observation, Operands, Outcome, Refusal};
use super::float_flags;
use super::frame::{Frame, Thread};
use super::generator::{self, Generator};
use super::jit::hosted::{allows, allows_inlining};
use super::jit::{self, Generation, Unit};
use super::probes::Context;
use super::runtime::unwinding::{self, Cause};
use super::sys::{self, Ptr, c};
use super::tracers::objects_are_traced;
use crate::compiler::trace::{
    CallPath, Catch, ConstId, Link, Operand, Position, ProgramPoint, Step, StepContext, StepId, Uop,
};
use crate::engine::economy;
use crate::engine::options::Options;
use crate::engine::policy::{self, Callee, MAX_SHAPES};
use crate::layout::Key;
use crate::reasons::Reason;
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

/// The frame that the recorder is in.
struct Scope {
    unit: Rc<Unit>,
    code: ConstId,
    path: CallPath,
}

pub struct Recorder<'a> {
    generation: &'a Generation,
    options: &'a Options,
    thread: Thread,
    root: Frame,
    /// Where the region that is being grown starts, and the offset before which loops are out of its scope.
    start: ProgramPoint,
    head: u32,
    /// How many frames lie above the root.
    depth: u32,
    /// The link by which the next instruction is reached.
    from: Option<(StepId, Link)>,
    /// Where the interpreter goes on, at any moment. Null means that an exception is set.
    pub next: Ptr,
    pub steps_added: u32,
    /// It has not yet come to another entry, or the end of the root frame.
    in_first_run: bool,
    /// What compiled code would have saved on that first run.
    pub saving: f64,
    /// The time that instructions spent in foreign code, which is the program's and not ours.
    pub time_in_calls: Duration,
}

impl<'a> Recorder<'a> {
    /// Starts at `next` in the thread's current frame, `depth` frames above the root: by the link `from`, or else as the
    /// beginning of a trace.
    pub fn new(
        generation: &'a Generation,
        options: &'a Options,
        thread: Thread,
        (start, head): (ProgramPoint, u32),
        from: Option<(StepId, Link, u32)>,
        next: Ptr,
    ) -> Recorder<'a> {
        let (depth, from) = from.map_or((0, None), |(step, link, depth)| (depth, Some((step, link))));
        let root = (0..depth).fold(thread.frame(), |frame, _| frame.previous());
        Recorder {
            generation,
            options,
            thread,
            root,
            start,
            head,
            depth,
            from,
            next,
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
            self.saving -= economy::EXIT;
        }
        halt
    }

    fn record(&mut self, mut patience: u32) -> Result<std::convert::Infallible, Halt> {
        let mut scope = self.enter_scope()?;
        if let Some((id, Link::Raised)) = self.from {
            scope = self.catch(id, Cause::Instruction)?;
        }
        loop {
            let known = self.steps_added;
            let (id, outcome) = self.step(&scope)?;
            self.from = Some((id, if matches!(outcome.ending, Ending::Taken(_)) { Link::Taken } else { Link::Next }));
            if let Ending::Raised { cause } = outcome.ending {
                scope = self.catch(id, cause)?;
            }
            let recording = self.generation.recording();
            let step = recording.step(id);
            // The first run is followed to its end, however long, unless it is caught in a callee's loop.
            let weariness = if self.in_first_run { u32::from(step.closes_loop()) * INLINED_ROUND } else { 1 };
            patience = patience.saturating_sub(weariness);
            if self.steps_added > known {
                patience = patience.max(self.options.patience);
            }
            if self.in_first_run {
                self.saving += economy::saving(step.uops.iter().map(|uop| uop.opcode), outcome.depth_change);
                self.in_first_run = self.depth > 0 || !step.closes_loop();
            }
            // It does not stop at a loose end, which would be an exit, unless the trace has to end there.
            let is_weary = patience == 0 && self.from.is_some_and(|(_, link)| step.link(link).is_some());
            if outcome.ending == Ending::Leaves || is_weary || !recording.is_in_scope(id, self.head) {
                return Err(Halt::Done);
            }
            drop(recording);
            if outcome.depth_change != 0 {
                scope = self.enter_scope()?;
            }
        }
    }

    /// Takes the exception that a step has raised to its handler, if that lies within the trace.
    fn catch(&mut self, id: StepId, cause: Cause) -> Result<Scope, Halt> {
        // Only the interpreter tells a tool of exceptions. But it cannot take over one that is raised again.
        let is_watched = !matches!(cause, Cause::Reraise(_)) && !self.generation.is_valid();
        let found = unwinding::find_handler(self.thread, self.root, cause).filter(|_| !is_watched);
        let Some((ended, handler)) = found else { return abandoned(Reason::Exception) };
        let mut causes = std::iter::once(cause).chain(std::iter::repeat(Cause::Callee));
        self.next = causes.find_map(|cause| unwinding::unwind_frame(self.thread, cause)).expect("there is a handler");
        self.depth -= ended;
        self.from = Some((id, Link::Raised));
        let catch = Catch { frame: self.depth, depth: handler.depth, with_offset: handler.with_offset };
        self.generation.recording_mut().step_mut(id).catch = Some(catch);
        self.enter_scope()
    }

    /// A bit for each inlined frame that has a frame object. Such a frame must stay real, unlike one on other paths.
    fn seen_frames(&self) -> u64 {
        self.frames()[1..].iter().fold(0, |bits, frame| bits << 1 | u64::from(frame.is_plain() && frame.is_seen()))
    }

    /// The frames from the root to the current one.
    fn frames(&self) -> SmallVec<[Frame; 8]> {
        let downwards = std::iter::successors(Some(self.thread.frame()), |frame| Some(frame.previous()));
        let mut frames: SmallVec<_> = downwards.take(self.depth as usize + 1).collect();
        frames.reverse();
        frames
    }

    /// Works out where the current frame lies in the recording.
    fn enter_scope(&mut self) -> Result<Scope, Halt> {
        let code = self.thread.frame().code();
        let obstacle = if code.is_hidden_code() { None } else { bytecode::obstacle(self.thread, code) };
        obstacle.map_or(Ok(()), abandoned)?;
        self.check_validity()?;
        if self.generation.depend_on(code).is_none() {
            return abandoned(Reason::OutOfMemory);
        }
        let mut path = CallPath::ROOT;
        for pair in self.frames().windows(2) {
            let offset = pair[0].offset_in_code();
            let callee = self.generation.intern(pair[1].code());
            path = self.generation.recording_mut().path(place(pair[0], path, offset)?, callee);
        }
        Ok(Scope { unit: jit::unit(code), code: self.generation.intern(code), path })
    }

    fn check_validity(&self) -> Result<(), Halt> {
        if objects_are_traced() {
            return abandoned(Reason::ObjectsTraced);
        }
        if self.generation.is_valid() { Ok(()) } else { abandoned(Reason::Invalidated) }
    }

    /// Runs one instruction, by a step that is there or a new one.
    fn step(&mut self, scope: &Scope) -> Result<(StepId, Outcome), Halt> {
        let frame = self.thread.frame();
        let (starts, place, first, mut candidate) = {
            let recording = self.generation.recording();
            let retried = self.from.filter(|from| from.1 == Link::Retry).map(|from| recording.step(from.0));
            let starts = self.from.is_none() || retried.is_some_and(|step| step.position.end == step.position.start);
            // A link that exists is followed, as compiled code would, even if the variant is another this time.
            let linked = self
                .from
                .and_then(|(id, link)| if link == Link::Retry { Some(id) } else { recording.step(id).link(link) });
            if self.from.is_some_and(|from| linked.is_none() && !allows(&recording, from, self.thread, self.next)) {
                return Err(Halt::Done);
            }
            let place = match linked {
                _ if starts => self.start,
                Some(step) => recording.context(step).point,
                None => {
                    let place = place(frame, scope.path, bytecode::offset_of(frame.code(), self.next))?;
                    ProgramPoint { variant: place.variant ^ self.seen_frames(), ..place }
                }
            };
            let first = if starts { recording.start(place) } else { recording.at(place) };
            (starts, place, first, retried.map_or(first, |step| step.link(Link::Retry)))
        };
        self.link_to(first);
        while let Some(id) = candidate {
            if let Some(outcome) = self.replay(id)? {
                self.settle(outcome)?;
                self.generation.recording_mut().step_mut(id).finalizes |= outcome.finalizes;
                return Ok((id, outcome));
            }
            let mut recording = self.generation.recording_mut();
            candidate = recording.step(id).link(Link::Retry);
            candidate.inspect(|&next| recording.connect(id, Link::Retry, next));
        }

        let (shapes, last) =
            self.generation.recording().alternatives(first).zip(1..).last().map_or((0, None), |(id, n)| (n, Some(id)));
        if last.is_some_and(|last| !allows(&self.generation.recording(), (last, Link::Retry), self.thread, self.next)) {
            return Err(Halt::Done);
        }
        if self.generation.recording().step_count() >= self.options.max_trace_length as usize {
            return abandoned(Reason::TraceTooLong);
        }
        if shapes >= 2 * MAX_SHAPES {
            return abandoned(Reason::TooManyShapes);
        }
        let is_tired = shapes >= MAX_SHAPES || last.is_some_and(|last| self.generation.is_stubborn(last));
        // Some duties of the finisher have no general form.
        let general_only = is_tired && !frame.code().is_hidden_code();
        let count = self.generation.recording().step_count();
        let (id, outcome) = self.discover(scope, place, starts, shapes > 0, general_only)?;
        if id.index() >= count {
            self.steps_added += 1;
        } else if let Some(last) = last {
            // Compiled code refuses a step that the evaluator accepts, so asking again would get the same answer.
            self.generation.set_stubborn(last);
        }
        if first.is_none() {
            let first = self.generation.recording().at(place).filter(|_| !starts);
            self.link_to(first);
        }
        Ok((id, outcome))
    }

    fn link_to(&self, first: Option<StepId>) {
        if let (Some((from, link @ (Link::Next | Link::Taken | Link::Raised))), Some(to)) = (self.from, first) {
            self.generation.recording_mut().connect(from, link, to);
        }
    }

    /// Takes note of where an instruction has left the program.
    fn settle(&mut self, outcome: Outcome) -> Result<(), Halt> {
        self.depth = self.depth.wrapping_add_signed(outcome.depth_change);
        match outcome.ending {
            Ending::Next(next) | Ending::Taken(next) => self.next = next,
            Ending::Leaves => {}
            Ending::Raised { .. } => {
                self.next = Ptr::NULL;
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
        if position.end != position.start {
            let frame = self.thread.frame();
            frame.set(Key::_PyInterpreterFrame_instr_ptr, frame.instruction(position.offset));
        }
        let started = uops.clone().any(|(opcode, _)| opcode.info().effects.foreign).then(Instant::now);
        let result = Evaluator::new(self.thread, self.root, position, operands).run(uops);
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
            let recording = self.generation.recording();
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
        place: ProgramPoint,
        starts: bool,
        is_retry: bool,
        general_only: bool,
    ) -> Result<(StepId, Outcome), Halt> {
        let frame = self.thread.frame();
        let decoded = bytecode::decode(frame.code(), place.offset);
        let line = scope.unit.line(decoded.position.offset);
        let (position, expansions) = if starts {
            (Position { start: place.offset, offset: place.offset, end: place.offset, line }, START)
        } else {
            (Position { line, ..decoded.position }, decoded.instruction().map_or(&[][..], |it| it.info().expansions))
        };
        let mut context = Context {
            thread: self.thread,
            frame,
            dependent: self.generation.dependent(),
            runs_as_call: !starts && self.runs_as_call(&decoded, &scope.unit),
            wide: is_retry,
            inlines_generator: !starts && self.inlines_generator(&decoded),
            starts_function: starts && place == ProgramPoint::start(place.offset, true),
            stack_tags: frame.stack_tags().map_or_else(|| abandoned(Reason::StackTooDeep), Ok)?,
        };
        let (layout, oparg, depth) = (sys::layout(), i64::from(decoded.oparg), self.depth);
        let mut observations = Vec::new();
        let site = jit::observer::meeting(frame, &decoded);
        for expansion in expansions {
            if general_only && expansion.rank != Rank::Fallback || !(expansion.applies)(layout, oparg) {
                continue;
            }
            let uops = expansion.uops.iter().map(|&(opcode, own_oparg)| (opcode, own_oparg(layout, oparg)));
            let Some(outcome) =
                self.evaluate(position, uops.clone(), Operands::Probed(&mut context, &mut observations))?
            else {
                observations.clear();
                self.check_validity()?;
                continue;
            };
            self.settle(outcome)?;
            if outcome.is_cut_short {
                return abandoned(Reason::Exception);
            }
            jit::observer::expanded(site, expansion);
            let mut step = Step::new(self.with_operands(uops, &observations).into(), scope.code, position);
            step.finalizes = outcome.finalizes;
            let id =
                self.generation.recording_mut().add(step, StepContext { point: place, depth, depth_after: self.depth });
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
                Observation::Object(object) => Operand::Const(self.generation.intern(object.0)),
            });
        }
        uops
    }

    /// At the `RESUME` of a callee: whether to run it as a call rather than inline it.
    fn runs_as_call(&self, decoded: &Decoded, unit: &Rc<Unit>) -> bool {
        let is_callee = self.depth > 0 && decoded.starts_function() && Generator::owning(self.thread.frame()).is_none();
        is_callee && !self.inlines(unit, unit.as_callee(), self.depth as usize)
    }

    /// At an instruction that resumes a generator: whether to follow it in.
    fn inlines_generator(&self, decoded: &Decoded) -> bool {
        let receiver = match self.thread.frame().stack() {
            [.., receiver, _] if decoded.is(Key::op_FOR_ITER) => receiver,
            [.., receiver, _, _] if decoded.is(Key::op_SEND) => receiver,
            _ => return false,
        };
        let async_generator = receiver.object().is_a(Known::AsyncGenerator).then_some(Generator(receiver.object()));
        Generator::of(receiver.object()).or(async_generator).filter(|generator| generator.can_resume()).is_some_and(
            |generator| {
                let unit = jit::unit(generator.frame().code());
                // Its loops are its caller's, and only a part of it runs each time.
                let whole = unit.as_callee();
                // Each level of a recursive generator yields, so it cannot be virtual, and the chain is resumed at once.
                let is_running = || self.frames().iter().any(|frame| frame.code() == unit.code);
                let is_new_coroutine = generator.0.is_a(Known::Coroutine) && generator.state() == c(Key::FRAME_CREATED);
                let is_chain = generator.delegate().is_some_and(|delegate| delegate.frame().code() == unit.code)
                    || !is_new_coroutine && is_running();
                // A relay gains nothing from being compiled for its own sake: the interpreter resumes it as cheaply.
                if is_chain && decoded.is(Key::op_FOR_ITER) {
                    return false;
                }
                let leaves = whole.leaves || is_chain;
                let callee = Callee { has_loop: false, instructions: whole.instructions / 2, leaves, ..whole };
                self.inlines(&unit, callee, self.depth as usize + 1)
            },
        )
    }

    /// Whether to inline code into the first `callers` frames.
    fn inlines(&self, unit: &Rc<Unit>, callee: Callee, callers: usize) -> bool {
        let frames = &self.frames()[..callers];
        let callee = Callee {
            recursion: frames.iter().filter(|frame| frame.code() == unit.code).count() as u32,
            depth: frames.iter().filter(|frame| !frame.code().is_hidden_code()).count() as u32,
            ..callee
        };
        let inlines =
            allows_inlining(unit) && policy::inlines(self.options, callee, self.generation.recording().step_count());
        if !inlines {
            jit::expect_native_calls(self.thread, unit);
        }
        inlines
    }

    /// A callee that cannot be followed on the way that it usually takes is better off as a call, after which its
    /// caller goes on in compiled code.
    fn outline_if_typical(&self, scope: &Scope) {
        let mut recording = self.generation.recording_mut();
        if self.depth > 0 && !recording.has_returned(scope.path) && recording.outline(scope.path) {
            scope.unit.stop_inlining();
        }
    }
}

fn place(frame: Frame, path: CallPath, offset: u32) -> Result<ProgramPoint, Halt> {
    let Some(tags) = frame.stack_tags() else { return abandoned(Reason::StackTooDeep) };
    Ok(ProgramPoint { path, offset, tags, variant: generator::suspensions(frame) })
}
