//! The one background thread. It compiles, and between compilations it asks for samples.
//!
//! It never takes the GIL. It reaches the program by a pending call, which the interpreter runs at its
//! next safe point. While one is outstanding the program is blocked or idle, and the thread sleeps
//! without a timer.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::sys::{Ptr, imports};
use crate::engine::budget::Budget;
use crate::engine::policy;

imports! {
    fn _PyEval_AddPendingCall(interpreter: Ptr, function: PendingCall, argument: Ptr, flags: i32) -> i32;
}

pub type PendingCall = extern "C" fn(Ptr) -> i32;

/// Has `function` run, with the GIL, by whichever thread next reaches a safe point. The caller needs no GIL.
pub fn call_soon(interpreter: Ptr, function: PendingCall) -> bool {
    _PyEval_AddPendingCall(interpreter, function, Ptr::NULL, 0) == 0
}

/// Work that needs no interpreter.
pub trait Job: Send + 'static {
    type Output: Send;

    fn run(self) -> Self::Output;
}

struct State<J: Job> {
    jobs: VecDeque<J>,
    finished: Vec<J::Output>,
    period: Duration,
    /// A pending call has been made and has not yet run.
    outstanding: bool,
    parked: bool,
    stopping: bool,
}

struct Shared<J: Job> {
    state: Mutex<State<J>>,
    wake: Condvar,
}

impl<J: Job> Shared<J> {
    fn lock(&self) -> MutexGuard<'_, State<J>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The queue outlives the thread, which is stopped around a fork.
pub struct Worker<J: Job> {
    shared: Arc<Shared<J>>,
    /// The thread gives its kernel id.
    thread: Option<JoinHandle<libc::pid_t>>,
}

/// The optimizer recurses over long traces. Untouched pages cost nothing.
const STACK_SIZE: usize = 16 << 20;

impl<J: Job> Default for Worker<J> {
    fn default() -> Worker<J> {
        let state = State {
            jobs: VecDeque::new(),
            finished: Vec::new(),
            period: Duration::ZERO,
            outstanding: false,
            parked: false,
            stopping: false,
        };
        Worker { shared: Arc::new(Shared { state: Mutex::new(state), wake: Condvar::new() }), thread: None }
    }
}

impl<J: Job> Worker<J> {
    /// Starts the thread unless it is running. `on_sample` must call [`Worker::acknowledge`].
    pub fn start(&mut self, interpreter: Ptr, on_sample: PendingCall, period: Duration, share: u32) -> Option<()> {
        if self.thread.is_none() {
            let mut state = self.shared.lock();
            (state.period, state.outstanding, state.stopping) = (period, false, false);
            let shared = Arc::clone(&self.shared);
            let builder = std::thread::Builder::new().name("uoplift".to_owned()).stack_size(STACK_SIZE);
            let body = move || {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                work(&shared, Budget::new(share, cores), || call_soon(interpreter, on_sample));
                // SAFETY: it has no preconditions.
                unsafe { libc::gettid() }
            };
            self.thread = Some(with_signals_blocked(|| builder.spawn(body)).ok()?);
        }
        Some(())
    }

    /// Waits for the current job, and for the thread to be gone.
    pub fn stop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        self.shared.lock().stopping = true;
        self.shared.wake.notify_one();
        let Ok(id) = thread.join() else { return };
        // The kernel lists a thread a little longer than it takes to join, and CPython warns of forking with one.
        let deadline = Instant::now() + Duration::from_millis(100);
        // SAFETY: signal zero only asks whether the thread exists.
        while unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, 0) } == 0 && Instant::now() < deadline {
            std::thread::yield_now();
        }
    }

    pub fn submit(&self, job: J) {
        self.shared.lock().jobs.push_back(job);
        self.shared.wake.notify_one();
    }

    /// Lets sampling go on, at this period, and returns what has been finished meanwhile.
    pub fn acknowledge(&self, period: Duration) -> Vec<J::Output> {
        let mut state = self.shared.lock();
        (state.outstanding, state.period) = (false, period);
        if state.parked {
            self.shared.wake.notify_one();
        }
        std::mem::take(&mut state.finished)
    }
}

fn work<J: Job>(shared: &Shared<J>, mut budget: Budget, post: impl Fn() -> bool) {
    let (mut wait, mut used_before) = (Duration::ZERO, process_cpu_time());
    let mut state = shared.lock();
    while !state.stopping {
        if budget.allows_compiling()
            && let Some(job) = state.jobs.pop_front()
        {
            drop(state);
            let (started, cpu_before) = (Instant::now(), cpu_time());
            let output = job.run();
            budget.spend(cpu_time() - cpu_before, started.elapsed());
            state = shared.lock();
            state.finished.push(output);
        } else {
            let period = state.period;
            let timeout;
            (state, timeout) =
                shared.wake.wait_timeout(state, wait.max(period)).unwrap_or_else(PoisonError::into_inner);
            if !timeout.timed_out() || state.stopping {
                continue;
            }
            let used = process_cpu_time();
            wait = policy::next_wait(period, wait.max(period), used.saturating_sub(used_before));
            used_before = used;
            if state.outstanding {
                state.parked = true;
                state = shared.wake.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.parked = false;
                continue;
            }
            budget.earn(period);
        }
        if !std::mem::replace(&mut state.outstanding, true) {
            // The call may run at once, and would then wait for the lock.
            drop(state);
            let posted = post();
            state = shared.lock();
            state.outstanding &= posted;
        }
    }
}

/// The CPU time of the calling thread.
pub fn cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn process_cpu_time() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A thread inherits its creator's mask. Ours must take no signal that a blocked thread of the program is waiting for.
fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: a signal set is plain data, and the pointers are to local ones.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}
