//! From an entry point that wants compiling to an installed region.
//!
//! Entry points wait on this side, under the GIL, and their traces are cut only when the compiler is about to be free.
//! So the hottest goes first, with everything that was recorded meanwhile.

use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::{EntryPoint, Jit, Region, Speculation};
use crate::arena;
use crate::compiler::settings::{Stage, Switch};
use crate::compiler::trace::{Trace, text};
use crate::cpython::generator_slots;
use crate::os::clock::thread_cpu_time;
use crate::policy::entry::{EntryKind, Event, Phase};
use crate::policy::options::Topic;
use crate::policy::sampling::HURRIED_SAMPLES;
use crate::reasons::Reason;
use crate::runtime::Shell;
use crate::wording::{printable, say, say_with_listing};
use crate::worker::job::{Failure, Job, Request};
use crate::worker::{Jobs, MAX_JOBS};

/// How long the compiler's memory is kept for the next job.
const KEEP_SPARE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Queue {
    waiting: Vec<Rc<EntryPoint>>,
    /// The regions that are waiting for their code, with the numbers of their jobs.
    in_flight: Vec<(u32, Rc<Region>)>,
    /// Traces that have been handed to the compiler.
    started: u32,
    last_installed: Option<Instant>,
}

impl Queue {
    fn take_hottest(&mut self) -> Option<Rc<EntryPoint>> {
        (self.in_flight.len() < MAX_JOBS).then_some(())?;
        self.waiting.retain(|entry| entry.phase() == Phase::Queued);
        let hottest = (0..self.waiting.len()).max_by_key(|&index| self.waiting[index].heat())?;
        Some(self.waiting.swap_remove(hottest))
    }
}

impl Jit {
    /// Has the entry point compiled, from what will have been recorded by the time its turn comes.
    pub(super) fn enqueue(&'static self, entry: &Rc<EntryPoint>) {
        if !self.queue.borrow().waiting.iter().any(|other| Rc::ptr_eq(other, entry)) {
            self.queue.borrow_mut().waiting.push(entry.clone());
        }
        self.dispatch();
    }

    pub(super) fn is_compiling(&self) -> bool {
        !self.queue.borrow().in_flight.is_empty()
    }

    /// Installs what the compiler has finished, and gives it more to do.
    pub(super) fn collect(&'static self, finished: Jobs) {
        finished.into_iter().for_each(|job| self.install(*job));
        self.dispatch();
        if self.queue.borrow_mut().last_installed.take_if(|time| time.elapsed() > KEEP_SPARE).is_some() {
            arena::release_spare();
        }
    }

    fn dispatch(&'static self) {
        let next = || self.queue.borrow_mut().take_hottest();
        while let Some(entry) = next() {
            let in_background = self.tuning().compiles_in_background;
            let is_ready = !in_background || self.worker.make_ready(self.gil);
            match if is_ready { self.prepare(&entry) } else { Err(Reason::NoThread) } {
                Ok(job) if in_background => self.worker.submit(Box::new(job)),
                Ok(mut job) => {
                    job.run(&AtomicBool::new(false));
                    self.install(job);
                }
                Err(reason) => _ = entry.report(Event::Failed(reason)),
            }
        }
    }

    fn prepare(&'static self, entry: &Rc<EntryPoint>) -> Result<Job, Reason> {
        let (options, code) = (self.options(), entry.code.upgrade().ok_or(Reason::CodeFreed)?);
        let speculation = code.speculation.borrow().clone().ok_or(Reason::NotRecorded)?;
        let (steps, number) = (entry.steps(&speculation), self.queue.borrow().started + 1);
        if !steps.is_empty() && options.max_regions.is_some_and(|most| number > most) {
            return Err(Reason::MaxRegions);
        } else if steps.len() < 2 {
            return Err(Reason::NotRecorded);
        }
        let trace = speculation.live.recording().cut(&steps, entry.stack_depth.get());
        self.report_covered(entry, &speculation, &trace);
        let region = Rc::new(Region::new(entry, entry.location(&code), &speculation, &trace, steps));
        if let Some(directory) = &options.trace_dir {
            let path = directory.join(format!("{}-{number}.trace", std::process::id()));
            let origin = format!("{}{}\n", text::EXCLUDED_BY, printable(&region.location.pattern()));
            if let Err(error) = std::fs::write(&path, text::print(&trace) + &origin) {
                say(&format!("cannot write {}: {error}", path.display()));
            }
        }
        let title = format!("region {number}, {}", region.location);
        if options.logs(Topic::Traces) {
            say_with_listing(&format!("trace of {title}"), &text::print(&trace));
        }
        let (limits, mut settings) = (self.working_limits(&trace), options.settings());
        (settings.origins, settings.working_memory) = (self.observer().is_some(), Some(limits.heap));
        settings.tool_version = self.attachment().tool_version();
        let is_tight_nest = region.is_tight() && entry.surrounds_a_region();
        settings.single_pass =
            entry.consult(|state, at| state.chooses_single_pass(is_tight_nest, at.tuning)) == Some(true);
        if entry.consult(|state, _| state.may_hoist()) == Some(false) {
            settings.disable(Switch::Hoist);
        }
        let request = Request { trace, options, settings, title, number };
        let job =
            Job::new(request, limits, |settings| Shell::new(self.gil, &*region, speculation.live.validity(), settings));
        let mut queue = self.queue.borrow_mut();
        queue.started = number;
        queue.in_flight.push((number, region));
        Ok(job)
    }

    /// Tells the other entry points that the trace runs through.
    fn report_covered(&'static self, entry: &Rc<EntryPoint>, speculation: &Speculation, trace: &Trace) {
        let starts: FxHashSet<_> = trace.steps().iter().map(|step| (step.code, step.position.start)).collect();
        for id in starts.iter().map(|start| start.0).collect::<FxHashSet<_>>() {
            let code = self.code_state(speculation.live.code(id));
            let is_covered =
                |other: &&Rc<EntryPoint>| !Rc::ptr_eq(other, entry) && starts.contains(&(id, other.position.head));
            code.entry_points().iter().filter(is_covered).for_each(|other| _ = other.report(Event::Covered));
        }
    }

    fn install(&self, job: Job) {
        let (request, cpu, memory) = (job.request.clone(), job.cpu, job.memory());
        let mut queue = self.queue.borrow_mut();
        let region = queue.in_flight.extract_if(.., |waiting| waiting.0 == request.number).next();
        queue.last_installed = Some(Instant::now());
        drop(queue);
        let before = thread_cpu_time();
        let result = job.finish(self.gil);
        let (cpu, title) = (cpu + (thread_cpu_time() - before), &request.title);
        self.count(|stats| stats.compile_seconds += cpu);
        let Some((entry, region)) = region.and_then(|(_, region)| Some((region.entry.upgrade()?, region))) else {
            return;
        };
        let (compiled, report) = match result {
            Ok(built) => built,
            Err(failure) => {
                entry.report(self.note_failure(failure, title, cpu));
                return;
            }
        };
        // The watchers have been at work since recording began, so this covers every assumption.
        if !region.speculation.live.is_valid() || entry.phase() != Phase::Queued {
            return self.count(|stats| stats.abandoned.add(Reason::Invalidated, 1));
        }
        if self.guarded("install", || request.options.settings().enter(Stage::Install)).is_none() {
            entry.report(Event::Failed(Reason::Fault));
            return;
        }
        self.log(Topic::Events, || {
            let (steps, bytes) = (request.trace.steps().len(), compiled.code_size());
            format!("compiled {title}: {steps} instructions to {bytes} bytes in {cpu:.2?} and {} MB", memory >> 20)
        });
        self.count(|stats| stats.count_compilation(&request.trace, &report));
        self.count(|stats| stats.single_pass_regions += u64::from(compiled.is_single_pass()));
        region.set_code(compiled);
        self.observer().inspect(|observer| observer.installed(&region, entry.position.head, &request.trace, cpu));
        entry.report(Event::Installed);
        entry.set_region(Some(region));
        // A host enters compiled code only by its own executors.
        if entry.position.kind == EntryKind::Resume && !self.has_host() {
            generator_slots::intercept::<Jit>(self.gil);
        }
        // Whatever the new code leaves to the interpreter is about to be hot, if it has changed the profile much.
        if entry.has_been_hot() {
            self.hurry_samples(HURRIED_SAMPLES);
        }
        self.limit_memory();
        self.note_new_region();
    }

    fn note_failure(&self, failure: Failure, title: &str, cpu: Duration) -> Event {
        match failure {
            Failure::Declined(declined) => {
                self.log(Topic::Events, || format!("declined {title} in {cpu:.2?}: {}", declined.0));
                Event::Declined
            }
            Failure::OutOfMemory => {
                self.log(Topic::Events, || format!("abandoned {title} after {cpu:.2?}: out of memory"));
                self.count(|stats| stats.abandoned.add(Reason::OutOfMemory, 1));
                Event::Failed(Reason::OutOfMemory)
            }
            Failure::Fault(stage, message) => {
                self.fault(stage, &message);
                Event::Failed(Reason::Fault)
            }
        }
    }
}
