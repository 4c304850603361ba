//! From an entry that wants compiling to an installed region.
//!
//! Entries wait on this side, under the GIL, and their traces are cut only when the compiler is
//! about to be free. So the hottest goes first, with everything that was recorded meanwhile.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::entry::{Entry, Phase};
use super::region::Region;
use super::{Generation, catching, guarded, jit, observer, rota, sampler, sweep, unit};
use crate::analysis::{Declined, Report};
use crate::cpython::frame::Thread;
use crate::cpython::object::Obj;
use crate::cpython::runtime::Compiled;
use crate::cpython::sys::Ptr;
use crate::cpython::worker::{self, cpu_time};
use crate::engine::options::{Options, Topic, stage_name};
use crate::engine::shape::Shape;
use crate::settings::Stage;
use crate::trace::{Trace, text};
use crate::wording::{say, say_with_listing};
use crate::{ir, pipeline};

/// One being compiled, and one to follow it without a pause.
const MAX_IN_FLIGHT: usize = 2;
/// With its constants.
const MAX_BYTES_PER_STEP: usize = 2048;

#[derive(Default)]
pub struct Queue {
    waiting: Vec<Rc<Entry>>,
    in_flight: Vec<Rc<Region>>,
    /// Traces that have been handed to the compiler.
    started: u32,
    /// Steps recorded since memory was last added up.
    steps_unchecked: usize,
}

pub struct Job {
    trace: Trace,
    options: Arc<Options>,
    /// For people: the job's number, and where the trace starts.
    title: String,
    validity_byte: usize,
    is_observed: bool,
    /// The address of the [`Region`] that is waiting for the result.
    tag: usize,
}

type Built = Result<(Box<Compiled>, Report), Declined>;

pub struct Finished {
    job: Job,
    /// The error is a stage and a message.
    result: Result<Built, (&'static str, String)>,
    cpu: Duration,
}

impl worker::Job for Job {
    type Output = Finished;

    fn run(self) -> Finished {
        let before = cpu_time();
        let result = self.compile().map_err(|(stage, message)| {
            (self.options.inject_fault.map_or(stage, stage_name), format!("{}: {message}", self.title))
        });
        Finished { result, cpu: cpu_time() - before, job: self }
    }
}

fn stage<R, E: ToString>(
    name: &'static str,
    action: impl FnOnce() -> Result<R, E>,
) -> Result<R, (&'static str, String)> {
    catching(action).and_then(|result| result.map_err(|error| error.to_string())).map_err(|message| (name, message))
}

impl Job {
    fn compile(&self) -> Result<Built, (&'static str, String)> {
        let mut settings = self.options.settings();
        settings.origins = self.is_observed;
        let optimized = stage("optimize", || {
            if self.options.logs(Topic::Traces) {
                say_with_listing(&format!("trace of {}", self.title), &text::print(&self.trace));
            }
            let optimized = match pipeline::optimize(&self.trace, &settings) {
                Err(pipeline::Error::Declined(declined)) => return Ok(Err(declined)),
                result => result.map_err(|fault| fault.to_string())?,
            };
            if self.options.logs(Topic::Ir) {
                say_with_listing(&format!("IR of {}", self.title), &ir::print::region(&optimized.region, &self.trace));
            }
            // The recorder ran these very uops, so the analysis has no reason to refuse one.
            match optimized.report.malformed.first() {
                Some((origin, problem)) => Err(format!("step {}, uop {}: {problem}", origin.step.0, origin.uop)),
                None => Ok(Ok(optimized)),
            }
        })?;
        let optimized = match optimized {
            Ok(optimized) => optimized,
            Err(declined) => return Ok(Err(declined)),
        };
        let build = || Compiled::build(optimized.region, &self.trace, self.validity_byte, self.tag, &settings);
        Ok(Ok((stage("codegen", build)?, optimized.report)))
    }
}

/// Has the entry compiled, from what will have been recorded by the time its turn comes.
pub fn request(entry: &Rc<Entry>) {
    // A visit can last long enough for the rota to take the sites away.
    rota::excuse(entry, 1);
    entry.unit.upgrade().inspect(|unit| _ = unit.arm(Thread::current()));
    entry.phase.set(Phase::Queued);
    entry.heat.set(0);
    let mut queue = jit().queue.borrow_mut();
    if !queue.waiting.iter().any(|other| Rc::ptr_eq(other, entry)) {
        queue.waiting.push(entry.clone());
    }
    drop(queue);
    dispatch();
}

pub fn is_at_work() -> bool {
    !jit().queue.borrow().in_flight.is_empty()
}

/// Installs what the compiler has finished, and gives it more to do.
pub fn collect(finished: Vec<Finished>) {
    finished.into_iter().for_each(install);
    dispatch();
}

fn dispatch() {
    let jit = jit();
    while let Some(entry) = take_hottest() {
        match prepare(&entry) {
            Some(job) if job.options.eager => install(worker::Job::run(job)),
            Some(job) => jit.worker.borrow().submit(job),
            None => {}
        }
    }
}

fn take_hottest() -> Option<Rc<Entry>> {
    let mut queue = jit().queue.borrow_mut();
    if queue.in_flight.len() >= MAX_IN_FLIGHT {
        return None;
    }
    queue.waiting.retain(|entry| matches!(entry.phase.get(), Phase::Queued));
    let hottest = (0..queue.waiting.len()).max_by_key(|&index| queue.waiting[index].heat.get())?;
    Some(queue.waiting.swap_remove(hottest))
}

fn prepare(entry: &Rc<Entry>) -> Option<Job> {
    let (jit, options) = (jit(), jit().options());
    let unit = entry.unit.upgrade()?;
    let generation = unit.generation.borrow().clone()?;
    let Some(start) = generation.recording().start(entry.place()) else {
        entry.stop_growing("not_recorded");
        return None;
    };
    let steps = generation.recording().reachable(start, entry.scope());
    let trace = generation.recording().cut(&steps, entry.stack_depth.get());
    let shape = Shape::of(&trace);
    let number = jit.queue.borrow().started + 1;
    if options.max_regions.is_some_and(|most| number > most) {
        entry.stop_growing("max_regions");
        return None;
    }
    if steps.len() < 2 {
        entry.stop_growing("not_recorded");
        return None;
    }
    mark_covered(entry, &trace);
    let region = Rc::new(Region::new(entry, entry.location(&unit), &generation, &trace, steps, shape));
    if let Some(directory) = &options.trace_dir {
        let path = directory.join(format!("{}-{number}.trace", std::process::id()));
        if let Err(error) = std::fs::write(&path, text::print(&trace)) {
            say(&format!("cannot write {}: {error}", path.display()));
        }
    }
    let title = format!("region {number}, {}", region.location);
    let job = Job {
        trace,
        options,
        title,
        is_observed: observer::is_on(),
        validity_byte: generation.validity_byte(),
        tag: Rc::as_ptr(&region) as usize,
    };
    let mut queue = jit.queue.borrow_mut();
    queue.started = number;
    queue.in_flight.push(region);
    Some(job)
}

/// The entries that the trace runs through start from nothing: only what still reaches the interpreter counts for them.
fn mark_covered(entry: &Rc<Entry>, trace: &Trace) {
    let starts: FxHashSet<_> = trace.steps().iter().map(|step| (step.code, step.position.start)).collect();
    let codes: FxHashSet<_> = starts.iter().map(|start| start.0).collect();
    for code in codes {
        let unit = unit(Obj(Ptr(trace.constants()[code].address)));
        for other in unit.entries().iter().filter(|it| !Rc::ptr_eq(it, entry) && starts.contains(&(code, it.head))) {
            other.is_covered.set(true);
            other.account.borrow_mut().forgone = 0.0;
        }
    }
}

fn install(Finished { job, result, cpu }: Finished) {
    let jit = jit();
    jit.count(|stats| stats.compile_seconds += cpu);
    let region =
        jit.queue.borrow_mut().in_flight.extract_if(.., |region| Rc::as_ptr(region) as usize == job.tag).next();
    let Some((entry, region)) = region.and_then(|region| Some((region.entry.upgrade()?, region))) else { return };
    let (compiled, report) = match result {
        Ok(Ok(built)) => built,
        Ok(Err(declined)) => {
            jit.log(|| format!("declined {} in {cpu:.2?}: {}", job.title, declined.0));
            entry.stop_growing("too_complex");
            // Recording it again would give the same trace.
            if let Phase::Dropped(_) = entry.phase.get() {
                entry.phase.set(Phase::Dropped(Duration::MAX));
            }
            return;
        }
        Err((stage, message)) => {
            jit.fault(stage, &message);
            return entry.stop_growing("fault");
        }
    };
    // The watchers have been at work since recording began, so this covers every assumption.
    if !region.generation.is_valid() || !matches!(entry.phase.get(), Phase::Queued) {
        return jit.count(|stats| stats.abandoned.add("invalidated", 1));
    }
    if guarded("install", || job.options.settings().enter(Stage::Install)).is_none() {
        return entry.stop_growing("fault");
    }
    jit.log(|| {
        let (steps, bytes) = (job.trace.steps().len(), compiled.code_size());
        format!("compiled {}: {steps} instructions to {bytes} bytes in {cpu:.2?}", job.title)
    });
    jit.count(|stats| stats.count_compilation(&job.trace, &report));
    region.set_code(compiled, &job.options);
    observer::installed(&region, entry.head, &job.trace, cpu);
    entry.versions.update(|versions| versions + 1);
    entry.phase.set(Phase::Compiled);
    entry.account.borrow_mut().forgone = 0.0;
    entry.forgoing_since.take();
    entry.set_region(Some(region));
    sampler::expect_changes();
    limit_memory(&job.options);
}

fn bytes_of(generation: &Generation) -> usize {
    generation.recording().bytes() + generation.regions().iter().map(|region| region.bytes()).sum::<usize>()
}

pub fn memory_in_use() -> usize {
    let dead: usize = jit().dead_regions.borrow().iter().map(|region| region.bytes()).sum();
    dead + jit().generations.borrow().values().map(|generation| bytes_of(generation)).sum::<usize>()
}

/// Recordings take memory too. Adding it all up is slow, so that waits until they may have used up the headroom.
pub fn note_recorded(steps: u32) {
    let (queue, options) = (&jit().queue, jit().options());
    queue.borrow_mut().steps_unchecked += steps as usize;
    if queue.borrow().steps_unchecked * MAX_BYTES_PER_STEP > headroom(&options) {
        limit_memory(&options);
    }
}

fn headroom(options: &Options) -> usize {
    options.max_memory / 8
}

/// If memory has run short, evicts the code that has been least active since that last happened.
fn limit_memory(options: &Options) {
    sweep();
    jit().queue.borrow_mut().steps_unchecked = 0;
    let mut in_use = memory_in_use();
    if in_use <= options.max_memory - headroom(options) {
        return;
    }
    let recent_activity = |generation: &Generation| {
        let runs: u64 = generation.regions().iter().map(|region| region.runs()).sum();
        let microseconds = generation.unit.upgrade().map_or(0, |unit| unit.total_time.get().as_micros() as u64);
        let activity = runs + microseconds;
        activity.saturating_sub(generation.last_activity.replace(activity))
    };
    let mut generations: Vec<_> = jit().generations.borrow().values().cloned().collect();
    generations.sort_by_cached_key(|generation| (recent_activity(generation), generation.dependent().0));
    // Going well below the cap keeps this rare.
    for generation in generations {
        if in_use <= options.max_memory - 3 * headroom(options) {
            break;
        }
        in_use -= bytes_of(&generation);
        generation.invalidate("evicted");
    }
    sweep();
}
