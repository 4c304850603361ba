//! Finding hot code. A sample arms the code that is running, and counters then tell how hot it is.
//!
//! Eager mode arms everything instead, and needs samples only to notice that a tool has stopped.

use std::cell::Cell;
use std::time::Duration;

use super::entry::Phase;
use super::{compile, disable, guarded, hosted, jit, rota, sweep, trial, unit};
use crate::cpython::frame::{Frame, Thread};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{Ptr, imports};
use crate::cpython::worker::{self, call_soon};
use crate::cpython::{attach, bytecode, runtime};
use crate::engine::policy;
use crate::layout::Key;
use crate::reasons::Reason;
use crate::uops::Known;
use crate::wording::say;

imports! {
    fn PyUnstable_GC_VisitObjects(visit: extern "C" fn(Obj, &mut Vec<Owned>) -> i32, found: &mut Vec<Owned>);
}

/// The callers of a running function are likely to be hot too.
const FRAMES_SAMPLED: usize = 8;
/// That a function with more loops than this dominates the samples says little about each of them.
const MOST_ENTRIES_EXCUSED: usize = 16;

#[derive(Default)]
pub struct State {
    /// How long the program has been seen to run.
    age: Cell<Duration>,
    /// What the last sample found running. It is only compared.
    last_code: Cell<Obj>,
    period: Cell<Duration>,
    /// Samples that are still to be taken at the shortest period.
    hurried: Cell<u32>,
    /// In eager mode: some code has lost its sites, or could not be given any.
    disarmed: Cell<bool>,
    /// And a pending call is about to arm it again.
    is_rearming: Cell<bool>,
}

/// How long the program has been seen to run.
pub fn age() -> Duration {
    jit().sampler.age.get()
}

/// New code is running, so whatever it leaves to the interpreter is about to be hot.
pub fn expect_changes() {
    hurry(policy::HURRIED_SAMPLES);
}

/// Has at least this many of the next samples taken at the shortest period.
pub fn hurry(samples: u32) {
    jit().sampler.hurried.update(|hurried| hurried.max(samples));
}

pub fn start(thread: Thread) {
    jit().sampler.disarmed.set(false);
    if jit().arms_everything() { arm_everything(thread) } else { start_thread(thread) }
}

fn start_thread(thread: Thread) {
    let (jit, options) = (jit(), jit().options());
    let period = policy::sample_period(&options, Duration::ZERO);
    jit.sampler.age.take();
    jit.sampler.period.set(period);
    if !worker::start(thread.interpreter(), take_sample, period, options.compile_share) {
        jit.count(|stats| stats.left_interpreted.add(Reason::NoThread, 1));
    }
}

/// Starts the thread at the next safe point, if it is wanted and is not running.
pub fn start_soon(thread: Thread) {
    extern "C" fn start(_: Ptr) -> i32 {
        let jit = jit();
        if jit.enabled.get() && (!jit.arms_everything() || jit.sampler.disarmed.get()) && !worker::is_running() {
            start_thread(Thread::current());
        }
        0
    }
    call_soon(thread.interpreter(), start);
}

/// CPython has taken sites or regions away.
pub fn notice_disarming() {
    extern "C" fn rearm(_: Ptr) -> i32 {
        jit().sampler.is_rearming.set(false);
        let units: Vec<_> = jit().units.borrow().values().cloned().collect();
        guarded("sample", || units.iter().for_each(|unit| _ = unit.arm(Thread::current())));
        0
    }
    let (jit, state) = (jit(), &jit().sampler);
    if !jit.enabled.get() || !jit.arms_everything() {
        return;
    }
    // Eager mode waits for a sample only where a tool still stands in the way.
    if !state.is_rearming.get() {
        state.is_rearming.set(call_soon(Thread::current().interpreter(), rearm));
    }
    if !state.disarmed.replace(true) {
        start_soon(Thread::current());
    }
}

extern "C" fn take_sample(_: Ptr) -> i32 {
    let thread = Thread::current();
    if jit().enabled.get() && !yields_to_cpython(thread) {
        guarded("sample", || if worker::is_running() { sample(thread) } else { resume_thread() });
    }
    0
}

/// The thread has ended for a `fork` or while the program was blocked, so no running time has been measured.
fn resume_thread() {
    let finished = worker::acknowledge(jit().sampler.period.get());
    if !worker::resume() {
        jit().count(|stats| stats.left_interpreted.add(Reason::NoThread, 1));
    }
    compile::collect(finished);
}

/// Switches off if CPython's JIT has come on since start-up. The two cannot share a code object.
pub fn yields_to_cpython(thread: Thread) -> bool {
    let is_on = attach::cpython_jit_is_on(thread) && !hosted::is_hosted();
    if is_on {
        say(&format!("running without the JIT: {}", attach::CPYTHON_JIT_IS_ON));
        disable();
    }
    is_on
}

fn sample(thread: Thread) {
    let (jit, options) = (jit(), jit().options());
    let state = &jit.sampler;
    let is_hurried = state.hurried.replace(state.hurried.get().saturating_sub(1)) > 0;
    let age = if is_hurried { Duration::ZERO } else { state.age.get() };
    let elapsed = state.period.replace(policy::sample_period(&options, age));
    state.age.update(|age| age + elapsed);
    compile::collect(worker::acknowledge(state.period.get()));
    // A thread that gave up just now has left no other pending call behind.
    if !worker::is_running() {
        worker::resume();
    }
    jit.count(|stats| stats.samples += 1);
    if !runtime::hold_ballast() {
        return;
    }

    if let Some(obstacle) = running_code(thread).next().and_then(|code| bytecode::obstacle(thread, code)) {
        jit.count(|stats| stats.left_interpreted.add(obstacle, 1));
    } else if options.eager && state.disarmed.replace(false) {
        arm_everything(thread);
    }
    jit.recording_budget.borrow_mut().earn(elapsed);
    jit.caution.borrow_mut().advance(|entry| entry.upgrade()?.activity());
    for (depth, code) in running_code(thread).take(FRAMES_SAMPLED).enumerate() {
        let unit = unit(code);
        unit.total_time.update(|time| time + elapsed);
        if depth == 0 {
            unit.own_time.update(|time| time + elapsed);
            let has_served = |phase| matches!(phase, Phase::Dropped(until) if until <= unit.own_time.get());
            unit.entries().iter().filter(|entry| has_served(entry.phase.get())).for_each(|entry| entry.revive());
            if state.last_code.replace(code) == code && unit.entries().len() <= MOST_ENTRIES_EXCUSED {
                unit.entries().iter().for_each(|entry| rota::excuse(entry, 1));
            }
        }
        unit.arm(thread);
    }
    jit.rota.advance(thread);
    trial::advance(running_code(thread).take(FRAMES_SAMPLED).map(unit));
    sweep();
}

/// The code of the thread's Python frames, innermost first.
fn running_code(thread: Thread) -> impl Iterator<Item = Obj> {
    let present = |frame: Frame| (!frame.is_null()).then_some(frame);
    let frames = std::iter::successors(present(thread.frame()), move |frame| present(frame.previous()));
    let is_python = |frame: &Frame| !frame.is_entry();
    frames.filter(is_python).map(Frame::code).filter(|code| code.is_a(Known::Code) && !code.is(Known::InitCleanup))
}

/// Arms all the code that exists. Code that is made later is armed by the code watcher.
fn arm_everything(thread: Thread) {
    extern "C" fn note_function(object: Obj, found: &mut Vec<Owned>) -> i32 {
        if object.is_a(Known::Function) {
            found.push(Owned(object.get::<Obj>(Key::PyFunctionObject_func_code).incref()));
        }
        1
    }
    if bytecode::interpreter_obstacle(thread).is_some() {
        return notice_disarming();
    }
    let mut pending: Vec<Owned> = running_code(thread).map(|code| Owned(code.incref())).collect();
    PyUnstable_GC_VisitObjects(note_function, &mut pending);
    while let Some(code) = pending.pop() {
        if unit(code.0).arm(thread) {
            let constants = code.0.get::<Obj>(Key::PyCodeObject_co_consts).tuple_items();
            pending.extend(constants.iter().filter(|it| it.is_a(Known::Code)).map(|it| Owned(it.incref())));
        }
    }
}
