//! One compilation, as a task in an arena of its own.
//!
//! The task only computes. Its result is copied out, and its code placed, on a thread of the program.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::arena::{self, Limits, Task};
use crate::compiler::analysis::{Declined, Report};
use crate::compiler::settings::Settings;
use crate::compiler::trace::Trace;
use crate::compiler::{ir, pipeline};
use crate::cpython::Gil;
use crate::loader;
use crate::os::clock::thread_cpu_time as cpu_time;
use crate::os::panics::catching;
use crate::policy::options::{Options, Topic, stage_name};
use crate::runtime::{Compiled, Draft, RegionAddresses, Shell};
use crate::wording::say_with_listing;

pub struct Request {
    pub trace: Trace,
    pub options: Arc<Options>,
    pub settings: Settings,
    /// For people: the number, and where the trace starts.
    pub title: String,
    /// Counts the jobs from one.
    pub number: u32,
}

/// Why there is no code.
#[derive(Clone)]
pub enum Failure {
    Declined(Declined),
    OutOfMemory,
    /// A stage and a message.
    Fault(&'static str, String),
}

impl From<arena::Error> for Failure {
    fn from(error: arena::Error) -> Failure {
        match error {
            arena::Error::Exhausted => Failure::OutOfMemory,
            arena::Error::Escaped => Failure::Fault("codegen", error.to_string()),
        }
    }
}

impl From<loader::Error> for Failure {
    fn from(error: loader::Error) -> Failure {
        match error {
            loader::Error::Arena(error) => error.into(),
            loader::Error::Memory(_) => Failure::OutOfMemory,
            _ => Failure::Fault("codegen", error.to_string()),
        }
    }
}

struct Input {
    request: Arc<Request>,
    addresses: RegionAddresses,
    is_optimized: AtomicBool,
}

type Outcome<T> = Result<(T, Report), Failure>;

/// It is made and dropped on the program's threads.
pub struct Job {
    pub request: Arc<Request>,
    pub cpu: Duration,
    work: Result<(Task<Input, Outcome<Draft>>, Shell), Failure>,
    /// The task has panicked, with this message.
    panic: Option<String>,
}

fn in_codegen<R>(action: impl FnOnce() -> Result<R, Failure>) -> Result<R, Failure> {
    catching(action).unwrap_or_else(|message| Err(Failure::Fault("codegen", message)))
}

impl Job {
    pub fn new(request: Request, limits: Limits, shell: impl FnOnce(&Settings) -> Result<Shell, loader::Error>) -> Job {
        let (request, before) = (Arc::new(request), cpu_time());
        let work = in_codegen(|| {
            let shell = shell(&request.settings)?;
            let input = Input { request: request.clone(), addresses: shell.addresses(), is_optimized: false.into() };
            // SAFETY: the compiler only computes its result, and the shell has made the statics that it reads.
            Ok((unsafe { Task::new(Arc::new(input), Input::compile, limits) }?, shell))
        });
        Job { request, cpu: cpu_time() - before, work, panic: None }
    }

    /// The size of the task's heap.
    pub fn memory(&self) -> usize {
        self.work.as_ref().map_or(0, |(task, _)| task.heap_size())
    }

    /// The job must have ended.
    pub fn finish(self, gil: Gil) -> Outcome<Compiled> {
        let Job { request, work, panic, .. } = self;
        let outcome = in_codegen(|| {
            let (task, shell) = work?;
            if let Some(message) = panic {
                let stage = if task.input().is_optimized.load(Relaxed) { "codegen" } else { "optimize" };
                return Err(Failure::Fault(stage, message));
            }
            let (draft, report) = task.finish()??;
            Ok((shell.fill(gil, draft, &request.trace, &request.settings)?, report))
        });
        outcome.map_err(|failure| match failure {
            Failure::Fault(stage, message) => {
                let stage = request.options.inject_fault.map_or(stage, stage_name);
                Failure::Fault(stage, format!("{}: {message}", request.title))
            }
            other => other,
        })
    }

    /// Works on until the job has ended, which it then says, or until `pause` is set.
    pub fn run(&mut self, pause: &AtomicBool) -> bool {
        let Ok((task, _)) = &mut self.work else { return true };
        let before = cpu_time();
        let has_ended = catching(|| task.run(pause)).map_err(|message| self.panic = Some(message));
        self.cpu += cpu_time() - before;
        has_ended.unwrap_or(true)
    }

    /// Whether it holds so much memory that the next has to wait until it is collected.
    pub(super) fn is_large(&self) -> bool {
        self.memory() > Limits::SMALL.heap
    }
}

impl Input {
    fn compile(&self) -> Outcome<Draft> {
        let Request { trace, options, settings, title, .. } = &*self.request;
        let optimized = pipeline::optimize(trace, settings).map_err(|error| match error {
            pipeline::Error::Declined(declined) => Failure::Declined(declined),
            fault => Failure::Fault("optimize", fault.to_string()),
        })?;
        if options.logs(Topic::Ir) {
            let listing = ir::print::region(&optimized.region, trace);
            // SAFETY: it only reads the listing.
            unsafe { arena::outside(|| say_with_listing(&format!("IR of {title}"), &listing)) };
        }
        // The recorder ran these very uops, so the analysis has no reason to refuse one.
        if let Some((origin, problem)) = optimized.report.malformed.first() {
            return Err(Failure::Fault("optimize", format!("step {}, uop {}: {problem}", origin.step.0, origin.uop)));
        }
        self.is_optimized.store(true, Relaxed);
        Ok((Draft::new(optimized.region, trace, &self.addresses, settings)?, optimized.report))
    }
}
