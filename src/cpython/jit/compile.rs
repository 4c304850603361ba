//! From an entry that wants compiling to an installed region.
//!
//! Entries wait on this side, under the GIL, and their traces are cut only when the compiler is
//! about to be free. So the hottest goes first, with everything that was recorded meanwhile.

use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::entry::{Entry, Phase};
use super::job::{Failure, Job, Order};
use super::region::Region;
use super::{Generation, guarded, jit, observer, rota, sampler, sweep, unit};
use crate::arena::{self, Limits};
use crate::compiler::settings::Stage;
use crate::compiler::trace::{Trace, text};
use crate::cpython::frame::Thread;
use crate::cpython::object::Obj;
use crate::cpython::sys::Ptr;
use crate::cpython::worker::{self, Job as _, cpu_time};
use crate::engine::options::{Options, Topic};
use crate::engine::shape::Shape;
use crate::reasons::Reason;
use crate::wording::{say, say_with_listing};

/// How long the compiler's memory is kept for the next job.
const KEEP_SPARE: Duration = Duration::from_millis(500);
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
    last_installed: Option<Instant>,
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
pub fn collect(finished: worker::Jobs) {
    finished.into_iter().for_each(|job| job.collect());
    dispatch();
    if jit().queue.borrow_mut().last_installed.take_if(|time| time.elapsed() > KEEP_SPARE).is_some() {
        arena::release_spare();
    }
}

fn dispatch() {
    while let Some(entry) = take_hottest() {
        let is_eager = jit().options().eager;
        if !is_eager && !worker::make_ready() {
            entry.stop_growing(Reason::NoThread);
        } else if let Some(mut job) = prepare(&entry) {
            if is_eager {
                job.run(&AtomicBool::new(false));
                install(job);
            } else {
                worker::submit(Box::new(job));
            }
        }
    }
}

fn take_hottest() -> Option<Rc<Entry>> {
    let mut queue = jit().queue.borrow_mut();
    if queue.in_flight.len() >= worker::MAX_JOBS {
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
        entry.stop_growing(Reason::NotRecorded);
        return None;
    };
    let steps = generation.recording().reachable(start, entry.scope());
    let trace = generation.recording().cut(&steps, entry.stack_depth.get());
    let shape = Shape::of(&trace);
    let number = jit.queue.borrow().started + 1;
    if options.max_regions.is_some_and(|most| number > most) {
        entry.stop_growing(Reason::MaxRegions);
        return None;
    }
    if steps.len() < 2 {
        entry.stop_growing(Reason::NotRecorded);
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
    if options.logs(Topic::Traces) {
        say_with_listing(&format!("trace of {title}"), &text::print(&trace));
    }
    let (limits, mut settings) = (working_limits(&options, &trace), options.settings());
    (settings.origins, settings.working_memory) = (observer::is_on(), Some(limits.heap));
    let (validity_byte, tag) = (generation.validity_byte(), Rc::as_ptr(&region) as usize);
    let job = Job::new(Order { trace, options, settings, title, validity_byte, tag }, limits);
    let mut queue = jit.queue.borrow_mut();
    queue.started = number;
    queue.in_flight.push(region);
    Some(job)
}

/// The compiler gets a third of `max_memory` if that is left, and little of a limit that the program has to live within.
fn working_limits(options: &Options, trace: &Trace) -> Limits {
    /// The analysis recurses over objects that hold each other.
    const STACK_PER_STEP: usize = 512;
    let share_of = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to an `rlimit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur as usize / 64
    };
    let left = options.max_memory.saturating_sub(memory_in_use()).min(options.max_memory / 3);
    let heap = left.min(share_of(libc::RLIMIT_AS)).min(share_of(libc::RLIMIT_DATA));
    Limits { heap: heap.max(Limits::SMALL.heap), stack: STACK_PER_STEP * trace.steps().len() }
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

pub fn install(job: Job) {
    let (jit, order, cpu, memory) = (jit(), job.order.clone(), job.cpu, job.memory());
    let mut queue = jit.queue.borrow_mut();
    let region = queue.in_flight.extract_if(.., |region| Rc::as_ptr(region) as usize == order.tag).next();
    queue.last_installed = Some(Instant::now());
    drop(queue);
    let before = cpu_time();
    let result = job.finish();
    let cpu = cpu + (cpu_time() - before);
    jit.count(|stats| stats.compile_seconds += cpu);
    let Some((entry, region)) = region.and_then(|region| Some((region.entry.upgrade()?, region))) else { return };
    let (compiled, report) = match result {
        Ok(built) => built,
        Err(Failure::Declined(declined)) => {
            jit.log(|| format!("declined {} in {cpu:.2?}: {}", order.title, declined.0));
            entry.stop_growing(Reason::TooComplex);
            // Recording it again would give the same trace.
            if let Phase::Dropped(_) = entry.phase.get() {
                entry.phase.set(Phase::Dropped(Duration::MAX));
            }
            return;
        }
        Err(Failure::OutOfMemory) => {
            jit.log(|| format!("abandoned {} after {cpu:.2?}: out of memory", order.title));
            jit.count(|stats| stats.abandoned.add(Reason::OutOfMemory, 1));
            return entry.stop_growing(Reason::OutOfMemory);
        }
        Err(Failure::Fault(stage, message)) => {
            jit.fault(stage, &message);
            return entry.stop_growing(Reason::Fault);
        }
    };
    // The watchers have been at work since recording began, so this covers every assumption.
    if !region.generation.is_valid() || !matches!(entry.phase.get(), Phase::Queued) {
        return jit.count(|stats| stats.abandoned.add(Reason::Invalidated, 1));
    }
    if guarded("install", || order.options.settings().enter(Stage::Install)).is_none() {
        return entry.stop_growing(Reason::Fault);
    }
    jit.log(|| {
        let (steps, bytes) = (order.trace.steps().len(), compiled.code_size());
        format!("compiled {}: {steps} instructions to {bytes} bytes in {cpu:.2?} and {} MB", order.title, memory >> 20)
    });
    jit.count(|stats| stats.count_compilation(&order.trace, &report));
    region.set_code(compiled, &order.options);
    observer::installed(&region, entry.head, &order.trace, cpu);
    entry.versions.update(|versions| versions + 1);
    entry.phase.set(Phase::Compiled);
    entry.account.borrow_mut().forgone = 0.0;
    entry.forgoing_since.take();
    entry.set_region(Some(region));
    sampler::expect_changes();
    limit_memory(&order.options);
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
    // A child that was expected to end at once has no thread, but has turned out to have hot code.
    if !options.eager && !worker::is_running() {
        worker::resume();
    }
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
        generation.invalidate(Reason::Evicted);
    }
    sweep();
}
