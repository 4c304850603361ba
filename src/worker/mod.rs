//! The one background thread. It compiles, and between compilations it asks for samples.
//!
//! It never takes the GIL, opens no file and calls no `malloc`. It reaches the program by a pending call, which the
//! interpreter runs at its next safe point. The thread can end at any moment, in the middle of a job too, since all its
//! state is kept here. It leaves a pending call behind, which starts it again.

mod fork;
mod intercept;
pub mod job;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

use self::job::Job;
use crate::cpython::{Gil, Pending, PendingCall, imports};
use crate::os::clock::{process_cpu_time, thread_cpu_time};
use crate::os::float_flags;
use crate::os::limits::has_room_for_thread;
use crate::os::thread::NativeThread;
use crate::policy::budget::Budget;
use crate::policy::forks::ForkBudget;
use crate::policy::sampling;

/// One at work, and one to follow it without a pause.
pub const MAX_JOBS: usize = 2;
/// The thread ends when the program has been blocked for this long.
const PATIENCE: Duration = Duration::from_millis(100);

pub type Jobs = ArrayVec<Box<Job>, MAX_JOBS>;

pub struct Worker {
    /// It is locked before `state`.
    thread: Mutex<Option<NativeThread>>,
    state: Mutex<Option<State>>,
    wake: Condvar,
    is_ending: AtomicBool,
    /// How many cores there are. It is set when the hooks are installed.
    cores: OnceLock<usize>,
    /// How many modules there were when a job was last submitted.
    modules: AtomicI64,
    fork: fork::Forking,
    originals: intercept::Originals,
}

/// What outlives the thread.
struct State {
    arrival: PendingCall,
    on_sample: PendingCall,
    jobs: Jobs,
    finished: Jobs,
    budget: Budget,
    forks: ForkBudget,
    period: Duration,
    /// The time between samples by the clock, which is longer than the period if the program is often idle.
    wait: Duration,
    /// A pending call has been made and has not yet run.
    outstanding: bool,
    parked: bool,
    running: bool,
}

/// The handlers of `fork` and the functions that are intercepted get no context, so this is a static.
pub static WORKER: Worker = Worker {
    thread: Mutex::new(None),
    state: Mutex::new(None),
    wake: Condvar::new(),
    is_ending: AtomicBool::new(false),
    cores: OnceLock::new(),
    modules: AtomicI64::new(0),
    fork: fork::Forking::new(),
    originals: [const { OnceLock::new() }; _],
};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The pending call that the thread makes.
struct Arrival;

impl Pending for Arrival {
    type Argument = Worker;

    fn run(gil: Gil, worker: &'static Worker) -> bool {
        !worker.puts_off_thread(gil) && worker.with_state(|state| state.on_sample).is_some_and(|call| call.call(gil))
    }
}

impl Worker {
    fn with_state<R>(&self, action: impl FnOnce(&mut State) -> R) -> Option<R> {
        lock(&self.state).as_mut().map(action)
    }

    /// Begins sampling, and resumes. `on_sample` must [`Worker::acknowledge`], and resume unless the thread is running.
    pub fn start(&'static self, gil: Gil, on_sample: PendingCall, period: Duration, share: u32) -> bool {
        let cores = *self.cores.get_or_init(|| {
            fork::install();
            intercept::install(gil);
            std::thread::available_parallelism().map_or(1, usize::from)
        });
        lock(&self.state).get_or_insert_with(|| State {
            arrival: PendingCall::new::<Arrival>(gil, self),
            on_sample,
            jobs: Jobs::new(),
            finished: Jobs::new(),
            budget: Budget::new(share, cores),
            forks: ForkBudget::default(),
            period,
            wait: Duration::ZERO,
            outstanding: false,
            parked: false,
            running: false,
        });
        self.resume()
    }

    /// Ends sampling, and abandons the jobs.
    pub fn stop(&self) {
        self.end_thread(&mut lock(&self.thread));
        let state = lock(&self.state).take();
        drop(state);
    }

    /// Ends the thread until the next safe point. It needs no GIL.
    pub fn pause(&self) {
        if self.end_thread(&mut lock(&self.thread)) {
            self.post();
        }
    }

    /// Starts the thread unless it is running. False if the process has no room for it.
    pub fn resume(&self) -> bool {
        let mut thread = match self.thread.try_lock() {
            Ok(thread) => thread,
            Err(TryLockError::Poisoned(error)) => error.into_inner(),
            // Another thread is forking, and a later handler of that may be waiting for the GIL.
            Err(TryLockError::WouldBlock) => return self.post(),
        };
        if self.is_running() && thread.as_ref().is_some_and(NativeThread::is_in_this_process) {
            return true;
        }
        self.end_thread(&mut thread);
        if has_room_for_thread() && self.with_state(|state| state.running = true).is_some() {
            *thread = NativeThread::spawn(|| WORKER.work());
            if thread.is_none() {
                self.with_state(|state| state.running = false);
            }
        }
        thread.is_some()
    }

    /// As [`Worker::resume`], before a job is submitted.
    pub fn make_ready(&self, gil: Gil) -> bool {
        // An older thread than a library with thread-locals may need a `malloc` to extend its table of them.
        let modules = imports::PyDict_Size(imports::PyImport_GetModuleDict(gil));
        if self.modules.swap(modules, Relaxed) != modules
            && let Ok(mut thread) = self.thread.try_lock()
        {
            self.end_thread(&mut thread);
        }
        self.resume()
    }

    pub fn is_running(&self) -> bool {
        self.with_state(|state| state.running) == Some(true)
    }

    /// Says whether there was one.
    fn end_thread(&self, thread: &mut Option<NativeThread>) -> bool {
        let Some(thread) = thread.take() else { return false };
        if thread.is_in_this_process() {
            // Under the lock, or the thread could miss it on its way to sleep.
            self.with_state(|_| self.is_ending.store(true, Relaxed));
            self.wake.notify_one();
            thread.join();
            self.is_ending.store(false, Relaxed);
        }
        true
    }

    /// Sees to it that a pending call is outstanding, and says whether one is.
    fn post(&self) -> bool {
        let claim = |state: &mut State| (!std::mem::replace(&mut state.outstanding, true)).then_some(state.arrival);
        self.with_state(claim).flatten().is_none_or(|arrival| self.schedule(arrival))
    }

    /// The call may run at once, so the state must not be locked.
    fn schedule(&self, arrival: PendingCall) -> bool {
        let is_posted = arrival.schedule();
        if !is_posted {
            self.with_state(|state| state.outstanding = false);
        }
        is_posted
    }

    /// At most [`MAX_JOBS`] may be uncollected.
    pub fn submit(&self, job: Box<Job>) {
        self.with_state(|state| state.jobs.push(job));
        self.wake.notify_one();
    }

    /// Ends the thread until the next safe point, and gives up its jobs, each with whether it has ended.
    pub fn take_jobs(&self) -> Vec<(Box<Job>, bool)> {
        self.pause();
        let take = |state: &mut State| {
            let finished = state.finished.drain(..).map(|job| (job, true));
            finished.chain(state.jobs.drain(..).map(|job| (job, false))).collect()
        };
        self.with_state(take).unwrap_or_default()
    }

    /// Lets sampling go on, at this period, and returns what has been finished meanwhile.
    pub fn acknowledge(&self, period: Duration) -> Jobs {
        let acknowledge = |state: &mut State| {
            (state.outstanding, state.period) = (false, period);
            if state.parked || !state.finished.is_empty() && !state.jobs.is_empty() {
                self.wake.notify_one();
            }
            std::mem::take(&mut state.finished)
        };
        self.with_state(acknowledge).unwrap_or_default()
    }

    fn work(&self) {
        // A thread inherits the floating-point traps of the one that starts it.
        float_flags::suspend_traps();
        let mut used_before = process_cpu_time();
        while self.take_turn(&mut used_before).is_some() && has_room_for_thread() {}
        self.with_state(|state| state.running = false);
        if !self.is_ending.load(Relaxed) {
            self.post();
        }
    }

    /// Runs a job, or else waits for the time of a sample. `None` if the thread is to end.
    fn take_turn(&self, used_before: &mut Duration) -> Option<()> {
        let mut guard = lock(&self.state);
        let state = guard.as_mut().filter(|_| !self.is_ending.load(Relaxed))?;
        let may_compile = state.budget.allows_compiling() && !state.finished.iter().any(|job| job.is_large());
        if may_compile && let Some(mut job) = state.jobs.pop_at(0) {
            drop(guard);
            let (started, cpu_before) = (Instant::now(), thread_cpu_time());
            let has_ended = job.run(&self.is_ending);
            self.with_state(|state| {
                state.budget.spend(thread_cpu_time() - cpu_before, started.elapsed());
                if has_ended { state.finished.push(job) } else { state.jobs.insert(0, job) }
            });
        } else {
            let (period, wait) = (state.period, state.wait.max(state.period));
            let (mut guard, timeout) = self.wake.wait_timeout(guard, wait).unwrap_or_else(PoisonError::into_inner);
            let state = guard.as_mut().filter(|_| !self.is_ending.load(Relaxed))?;
            if !timeout.timed_out() {
                return Some(());
            }
            let used = process_cpu_time();
            state.wait = sampling::next_wait(period, wait, used.saturating_sub(std::mem::replace(used_before, used)));
            if state.outstanding {
                return self.park(guard);
            }
            state.budget.earn(period);
        }
        self.post();
        Some(())
    }

    /// The last pending call has not run, so the program is blocked or in a long call of C.
    fn park(&self, mut guard: MutexGuard<'_, Option<State>>) -> Option<()> {
        guard.as_mut()?.parked = true;
        let (mut guard, timeout) = self.wake.wait_timeout(guard, PATIENCE).unwrap_or_else(PoisonError::into_inner);
        let state = guard.as_mut()?;
        // The call must find the thread either at work or given up.
        (state.parked, state.running) = (false, !(timeout.timed_out() && state.outstanding));
        state.running.then_some(())
    }
}
