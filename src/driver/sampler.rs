//! Finding hot code. A sample arms the code that is running, and counters then tell how hot it is.
//!
//! Where everything is armed instead, samples are needed only to notice that a tool has stopped.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Rc;
use std::time::Duration;

use super::{CPYTHON_JIT_IS_ON, EntryPoint, Jit};
use crate::cpython::{Code, Frame, Function, Gil, Obj, Owned, Pending, PendingCall, Thread, imports, monitoring};
use crate::policy::checkpoints::Moment;
use crate::policy::entry::{Event, Phase};
use crate::policy::sampling::sample_period;
use crate::policy::tuning::Discovery;
use crate::reasons::Reason;
use crate::uops::Known;
use crate::wording::say;

/// The callers of a running function are likely to be hot too.
const FRAMES_SAMPLED: usize = 8;
/// That a function with more loops than this dominates the samples says little about each of them.
const MOST_COUNTED_IN_FULL: usize = 16;

#[derive(Default)]
pub struct State {
    age: Cell<Duration>,
    /// What the last sample found running. It is only compared.
    last_code: Cell<Option<Code>>,
    last_call: super::callbacks::LastCall,
    period: Cell<Duration>,
    /// Samples that are still to be taken at the shortest period.
    hurried: Cell<u32>,
    /// Where everything is to be armed: some code has lost its sites, or could not be given any.
    is_disarmed: Cell<bool>,
    /// And a pending call is about to arm it again.
    is_rearming: Cell<bool>,
}

/// Defines a pending call of a method of the JIT, which does nothing once that is disabled.
macro_rules! pending_calls {
    ($($name:ident => $method:ident,)*) => {$(
        struct $name;

        impl Pending for $name {
            type Argument = Jit;

            fn run(_: Gil, jit: &'static Jit) -> bool {
                jit.guarded("sample", || jit.is_enabled().then(|| jit.$method()));
                false
            }
        }
    )*};
}

pending_calls! {
    Sample => take_sample,
    StartThread => start_thread_if_wanted,
    Rearm => rearm,
}

impl Jit {
    /// How long the program has been seen to run.
    pub(super) fn age(&self) -> Duration {
        self.sampler.age.get()
    }

    pub(super) fn arms_everything(&self) -> bool {
        self.is_enabled() && self.tuning().discovery == Discovery::Everything
    }

    /// Has at least this many of the next samples taken at the shortest period.
    pub(super) fn hurry_samples(&self, samples: u32) {
        self.sampler.hurried.update(|hurried| hurried.max(samples));
    }

    pub(super) fn start_sampling(&'static self) {
        self.sampler.is_disarmed.set(false);
        self.sampler.is_rearming.set(false);
        if self.arms_everything() { self.arm_everything() } else { self.start_thread() }
    }

    fn start_thread(&'static self) {
        let (options, on_sample) = (self.options(), PendingCall::new::<Sample>(self.gil, self));
        self.sampler.age.take();
        self.sampler.period.set(sample_period(&options, Duration::ZERO));
        if !self.worker.start(self.gil, on_sample, self.sampler.period.get(), options.compile_share) {
            self.count(|stats| stats.left_interpreted.add(Reason::NoThread, 1));
        }
    }

    /// Starts the thread at the next safe point, if it is wanted and is not running.
    pub(super) fn start_sampling_soon(&'static self) {
        PendingCall::new::<StartThread>(self.gil, self).schedule();
    }

    fn start_thread_if_wanted(&'static self) {
        if (!self.arms_everything() || self.sampler.is_disarmed.get()) && !self.worker.is_running() {
            self.start_thread();
        }
    }

    /// CPython has taken sites or regions away.
    pub(super) fn notice_disarming(&'static self) {
        let State { is_rearming, is_disarmed, .. } = &self.sampler;
        if self.arms_everything() {
            // Only what a tool still stands in the way of has to wait for a sample.
            is_rearming.set(is_rearming.get() || PendingCall::new::<Rearm>(self.gil, self).schedule());
            if !is_disarmed.replace(true) {
                self.start_sampling_soon();
            }
        }
    }

    fn rearm(&self) {
        self.sampler.is_rearming.set(false);
        self.code_states().iter().for_each(|code| _ = code.arm());
    }

    /// Switches off if CPython's JIT has come on since start-up. The two cannot share a code object.
    pub(super) fn yields_to_cpython(&self) -> bool {
        let is_on = self.gil.interpreter().has_own_jit() && !self.has_host();
        if is_on {
            say(&format!("running without the JIT: {CPYTHON_JIT_IS_ON}"));
            self.disable();
        }
        is_on
    }

    fn take_sample(&'static self) {
        if self.yields_to_cpython() {
        } else if self.worker.is_running() {
            self.sample(self.thread());
        } else {
            // The thread has ended for a `fork` or while the program was blocked, so no running time has been measured.
            let finished = self.worker.acknowledge(self.sampler.period.get());
            if !self.worker.resume() {
                self.count(|stats| stats.left_interpreted.add(Reason::NoThread, 1));
            }
            self.collect(finished);
        }
    }

    fn sample(&'static self, thread: Thread) {
        self.attachment().notice_tools();
        let state = &self.sampler;
        let is_hurried = state.hurried.replace(state.hurried.get().saturating_sub(1)) > 0;
        let elapsed =
            state.period.replace(sample_period(&self.options(), if is_hurried { Duration::ZERO } else { self.age() }));
        state.age.update(|age| age + elapsed);
        self.collect(self.worker.acknowledge(state.period.get()));
        // A thread that gave up just now has left no other pending call behind.
        if !self.worker.is_running() {
            self.worker.resume();
        }
        self.count(|stats| stats.samples += 1);
        self.pace_collector(thread);
        if !self.hold_reserve() {
            return;
        }

        if let Some(obstacle) = running_code(thread).next().and_then(|code| monitoring::obstacle(thread, code)) {
            self.count(|stats| stats.left_interpreted.add(self.true_obstacle(obstacle), 1));
        } else if state.is_disarmed.replace(false) {
            self.arm_everything();
        }
        self.recording_budget.borrow_mut().earn(elapsed);
        self.backoff.borrow_mut().advance(|entry| entry.upgrade()?.activity());
        let running = || running_code(thread).take(FRAMES_SAMPLED).map(|code| self.code_state(code));
        for (depth, code) in running().enumerate() {
            code.total_time.update(|time| time + elapsed);
            if depth == 0 {
                code.own_time.update(|time| time + elapsed);
                let dropped = code.entry_points().iter().filter(|entry| matches!(entry.phase(), Phase::Dropped(_)));
                dropped.for_each(|entry| _ = entry.report(Event::Sampled));
                if state.last_code.replace(Some(code.code)) == Some(code.code)
                    && code.entry_points().len() <= MOST_COUNTED_IN_FULL
                {
                    code.entry_points().iter().for_each(|entry| self.count_in_full(entry, 1));
                }
            }
            let is_dominant =
                |entry: &&Rc<EntryPoint>| entry.region().is_some_and(|region| region.deserves_cranelift());
            code.entry_points().iter().filter(is_dominant).for_each(|entry| _ = entry.report(Event::Dominant));
            // While hot code keeps turning out to be short-lived, even counting waits until a function has lasted.
            if code.total_time.get() > elapsed * self.backoff.borrow().doublings() {
                code.arm();
            }
        }
        self.credit_caller_of_c(&state.last_call, thread, elapsed);
        self.bursts.advance();
        self.sweep();
        self.checkpoint(Moment::Routine);
        // Last, or the interpreter's turn would be charged for the others, and seem lost at its first count.
        self.advance_trial(running());
    }

    /// Arms all the code that exists. Code that is made later is armed by the code watcher.
    fn arm_everything(&'static self) {
        extern "C" fn note_function(object: Obj, found: &mut Vec<Owned>) -> c_int {
            found.extend(object.exactly::<Function>().map(|function| function.code().new_ref()));
            1
        }
        if monitoring::interpreter_obstacle(self.thread()).is_some() {
            return self.notice_disarming();
        }
        let mut pending: Vec<Owned> = running_code(self.thread()).map(|code| code.new_ref()).collect();
        imports::PyUnstable_GC_VisitObjects(self.gil, note_function, &mut pending);
        while let Some(held) = pending.pop() {
            if let Some(code) = held.exactly::<Code>().filter(|&code| self.code_state(code).arm()) {
                pending
                    .extend(code.constants().items().iter().filter(|it| it.is_a(Known::Code)).map(|it| it.new_ref()));
            }
        }
    }
}

/// The code of the thread's Python frames, innermost first.
fn running_code(thread: Thread) -> impl Iterator<Item = Code> {
    thread.frames().filter_map(Frame::any_code).filter(|code| !code.is_glue())
}
