//! Runs a trace from a file on stand-in objects: by the evaluator, and as optimized native code.
//!
//! Nothing in the file is taken on trust. In the first run each step is checked, and its operands
//! are found anew by asking its probes about the stand-ins; the file only says which way to go
//! where the recorder had a choice. Only steps that got through that run are compiled.

mod entry;
mod linking;
mod native;
mod preconditions;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use entry::new_generator;
use linking::Linker;
use native::Native;
use preconditions::{Breach, Meaning};

use crate::assumptions::{Dependent, Listener, Watchers};
use crate::compiler::trace::{ConstId, Link, Step, StepId, Trace, Uop};
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{self, Frame, Function, Gil, Obj, Owned, StackRef, Thread};
use crate::layout::{Key, Layout};
use crate::reasons::Reason;
use crate::recorder::evaluator::{Ending, Evaluator, Operands, Outcome, Refusal};
use crate::runtime;
use crate::uops::Known;

/// A replay ends with the round of a loop in which it passes this many steps.
const ENOUGH_STEPS: u64 = 1_000_000;
/// Only a cycle without a loop's backward jump, or a vast loop body, gets this far.
const MAX_STEPS: u64 = 10_000_000;

/// The byte that compiled code tests.
struct Validity(Cell<bool>);

impl Listener for Validity {
    fn invalidated(self: Rc<Self>, _: Gil, _: Reason) {
        self.0.set(false);
    }
}

/// Why a run ended.
#[derive(Clone, Debug)]
pub enum End {
    /// The frames go on in the interpreter, by a link that the step does not have.
    Exit(Link),
    /// The root frame is at its return, with the result on its stack, or has returned it.
    Returned(Option<Rc<Owned>>),
    /// An exception is set.
    Raised,
    /// After [`ENOUGH_STEPS`].
    Bounded,
    /// The step needs something that replay lacks, as far as that can be said here.
    Lacking(String),
    /// The step's preconditions do not hold.
    Unsound(&'static str),
    /// The stand-ins do not allow the step.
    Declined,
    /// Native code left, for a reason of this name.
    Left(&'static str),
}

/// How a run went. Its frames are still there.
#[derive(Clone, Debug)]
pub struct Run {
    pub end: End,
    pub step: StepId,
    /// Where the top frame goes on, unless it has raised or returned.
    pub next: Option<InstrPtr>,
    pub steps: u64,
    pub time: Duration,
}

/// A step whose operands have been found among the stand-ins.
#[derive(Clone)]
struct Linked {
    uops: Arc<[Uop]>,
    code: ConstId,
    operands: Vec<u64>,
    finalizes: bool,
}

pub struct Replay {
    gil: Gil,
    validity: Rc<Validity>,
    file: Trace,
    meanings: Vec<Meaning>,
    linker: Linker,
    linked: Vec<Option<Linked>>,
    /// Steps at which runs end, and what they need.
    cut: Vec<Option<String>>,
    /// No more steps are linked once the first run is over.
    is_settled: bool,
    /// The rounds of loops that each run may take, and why, if the first had to be stopped.
    bound: Option<(i64, End)>,
    rounds_run: i64,
    native: Option<Box<Native>>,
}

impl Replay {
    /// The JIT must be off. The error says why the trace is refused.
    pub fn new(gil: Gil, file: Trace) -> Result<Replay, String> {
        // The checks that make a step safe to run on stand-ins know the instructions of one series.
        let newest = Layout::newest();
        let is_older = |layout: &&Layout| layout.get(Key::PY_SERIES) != newest.get(Key::PY_SERIES);
        if let Some(older) = [file.layout(), crate::cpython::layout()].into_iter().find(is_older) {
            let series = newest.version().rsplit_once('.').map_or("", |parts| parts.0);
            return Err(format!("replaying needs CPython {series} and a trace of it, not {}", older.version()));
        }
        let validity = Rc::new(Validity(Cell::new(true)));
        let dependent = Dependent::new(Watchers::install(gil)?, Rc::downgrade(&validity) as _);
        let meaning = |(id, step): (usize, &Step)| {
            preconditions::meaning(&step.uops, cpython::layout()).map_err(|problem| format!("s{id} {problem}"))
        };
        let meanings = file.steps().iter().enumerate().map(meaning).collect::<Result<_, _>>()?;
        let (linked, cut) = (vec![None; file.steps().len()], vec![None; file.steps().len()]);
        let linker = Linker::new(gil, dependent).ok_or("there is not enough memory")?;
        Ok(Replay {
            gil,
            validity,
            file,
            meanings,
            linker,
            linked,
            cut,
            is_settled: false,
            bound: None,
            rounds_run: 0,
            native: None,
        })
    }

    pub fn trace(&self) -> &Trace {
        &self.file
    }

    pub fn linked_steps(&self) -> impl Iterator<Item = usize> {
        (0..self.linked.len()).filter(|&index| self.linked[index].is_some() && self.cut[index].is_none())
    }

    /// Makes later runs end before the last one did at this step: a round earlier if it has worked before.
    pub fn cut(&mut self, step: StepId, needs: String) {
        if self.linked[step.index()].is_some() && self.rounds_run > 0 {
            self.bound = Some((self.rounds_run - 1, End::Lacking(needs)));
        } else {
            self.cut[step.index()] = Some(needs);
        }
    }

    /// Pushes the frame to run in. Its references are new ones.
    pub fn enter(
        &self,
        function: Obj,
        namespace: Option<Obj>,
        locals: &[StackRef],
        stack: &[StackRef],
    ) -> Result<Frame, String> {
        let function = function.exactly::<Function>().filter(|_| namespace.is_none_or(|it| it.is_a(Known::Dict)));
        let function = function.ok_or("the entry state needs a function, and a namespace if anything")?;
        let (thread, code) = (Thread::current(self.gil), function.code());
        if !entry::fits(code, locals, stack) || stack.len() != self.file.stack_depth() as usize {
            return Err("the entry state's locals or stack do not fit the trace".to_owned());
        }
        let frame = runtime::push_frame(thread, code, *function, thread.frame());
        frame.function_slot().set(StackRef::strong(Some(*function)));
        frame.namespace().init(namespace.map(Obj::new_ref));
        entry::fill(frame, locals, stack);
        Ok(frame)
    }

    /// Pops the frames that a run has left above `base`.
    pub fn leave(base: Frame) {
        let thread = Thread::current(base.gil());
        while thread.frame() != base {
            thread.end_frame();
        }
    }

    /// Runs the trace by the evaluator, in the frame that [`Replay::enter`] gave.
    pub fn evaluate(&mut self, root: Frame) -> Result<Run, String> {
        let (thread, started) = (Thread::current(self.gil), Instant::now());
        let next = Some(root.code().instruction(self.file.steps()[0].position.start));
        let mut run = Run { end: End::Raised, step: StepId(0), next, steps: 0, time: Duration::ZERO };
        let (mut rounds, mut attempts) = (0, 0);
        run.end = loop {
            let id = run.step;
            attempts += 1;
            let at = |problem: String| format!("s{} {problem}", id.0);
            if self.file.step(id).closes_loop() && (self.linked[id.index()].is_some() || !self.is_settled) {
                if run.steps >= ENOUGH_STEPS {
                    self.bound.get_or_insert((rounds, End::Bounded));
                }
                rounds += 1;
            }
            if let Some((_, end)) = self.bound.as_ref().filter(|(most, _)| rounds > *most) {
                break end.clone();
            } else if attempts > MAX_STEPS {
                return Err(format!("it is still running after {MAX_STEPS} steps"));
            }
            let link = match self.attempt(id, root, run.next).map_err(at)? {
                Attempt::Stopped(end) => break end,
                Attempt::Declined if self.file.step(id).link(Link::Retry).is_none() => break End::Declined,
                Attempt::Declined | Attempt::Skipped => Link::Retry,
                Attempt::Failed => {
                    run.next = Some(thread.frame().code().instruction(self.file.step(id).position.start));
                    Link::Retry
                }
                Attempt::Ran(link, next) => {
                    (run.next, run.steps) = (Some(next), run.steps + 1);
                    link
                }
            };
            match self.file.step(id).link(link) {
                Some(following) => run.step = following,
                None => break End::Exit(link),
            }
        };
        (self.is_settled, self.rounds_run) = (true, rounds);
        run.time = started.elapsed();
        if self.validity.0.get() {
            Ok(run)
        } else {
            Err("it changes a global or class that it takes for constant".into())
        }
    }

    fn attempt(&mut self, id: StepId, root: Frame, next: Option<InstrPtr>) -> Result<Attempt, String> {
        let (step, frame) = (self.file.step(id), Thread::current(self.gil).frame());
        if let Some(needs) = &self.cut[id.index()] {
            return Ok(Attempt::Stopped(End::Lacking(needs.clone())));
        } else if self.is_settled && self.linked[id.index()].is_none() {
            return Ok(Attempt::Skipped);
        }
        let is_in_place = match &self.linked[id.index()] {
            Some(linked) => self.linker.constants[linked.code].address == frame.code().address(),
            None => self.linker.is_like(*frame.code(), step.code, &self.file),
        };
        if !is_in_place || step.position.end as usize > frame.code().unit_count() {
            return Err("is not in the code that the frame runs".to_owned());
        }
        match preconditions::check(step, self.meanings[id.index()], frame, root, next) {
            Err(Breach::Unsound(problem)) => return Ok(Attempt::Stopped(End::Unsound(problem))),
            Err(Breach::Unsupported(what)) => {
                self.cut[id.index()] = Some(format!("{what}, which replay does not run"));
                return self.attempt(id, root, next);
            }
            Ok(()) if step.runs_as_call() && !preconditions::is_fresh_callee(frame, root, step) => {
                return Err("runs as a call what is no new frame".to_owned());
            }
            Ok(()) => {}
        }
        let outcome = match &self.linked[id.index()] {
            Some(linked) => self.linker.rerun(step, linked, root).map(|(outcome, widened)| {
                widened.into_iter().for_each(|linked| self.linked[id.index()] = Some(linked));
                outcome
            }),
            None => match self.linker.link(step, &self.file, root) {
                Ok((outcome, linked)) => {
                    self.linked[id.index()] = Some(linked);
                    Ok(outcome)
                }
                Err((Refusal::Guard, true)) => return Ok(Attempt::Declined),
                Err((Refusal::Guard, false)) => return Ok(Attempt::Skipped),
                Err((stuck, _)) => Err(stuck),
            },
        };
        if let (Ok(Outcome { finalizes: true, .. }), Some(linked)) = (outcome, &mut self.linked[id.index()]) {
            linked.finalizes = true;
        }
        Ok(match outcome.map(|outcome| outcome.ending) {
            Ok(Ending::Next(next)) => Attempt::Ran(Link::Next, next),
            Ok(Ending::Taken(next)) => Attempt::Ran(Link::Taken, next),
            // Compiled code leaves the return from a module or class body to the interpreter.
            Ok(Ending::Leaves) if root.namespace().get().is_some() => Attempt::Stopped(End::Exit(Link::Next)),
            Ok(Ending::Leaves) => Attempt::Stopped(End::Returned(None)),
            Ok(Ending::Raised { .. }) => Attempt::Stopped(End::Raised),
            Err(Refusal::Guard) => Attempt::Failed,
            Err(Refusal::Stuck(reason)) => return Err(format!("cannot run: {}", reason.name().replace('_', " "))),
            Err(Refusal::Malformed(problem)) => return Err(format!("cannot run: {problem}")),
        })
    }
}

enum Attempt {
    Ran(Link, InstrPtr),
    /// A guard of a linked step failed.
    Failed,
    /// The step is not linked, and so is not in the native code.
    Skipped,
    /// Likewise, because a probe declined.
    Declined,
    Stopped(End),
}

/// The offset at which a frame goes on.
pub fn resume_offset(frame: Frame, run: &Run) -> u32 {
    let at = match run.end {
        _ if frame != Thread::current(frame.gil()).frame() => frame.resume_point(),
        End::Raised => frame.instruction(),
        _ => run.next.unwrap_or(frame.instruction()),
    };
    frame.code().offset_of(at)
}

/// The step must have passed [`preconditions::check`].
fn execute(step: &Step, root: Frame, operands: Operands) -> Result<Outcome, Refusal> {
    let uops = step.uops.iter().map(|uop| (uop.opcode, uop.oparg.into()));
    // SAFETY: the check has shown that the uops are a whole expansion, and that the frame has what it takes for granted.
    unsafe { Evaluator::new(Thread::current(root.gil()), root, step.position, operands) }.run(uops)
}
