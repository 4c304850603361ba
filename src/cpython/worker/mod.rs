//! The one background thread. It compiles, and between compilations it asks for samples.
//!
//! It never takes the GIL, opens no file and calls no `malloc`. It reaches the program by a pending call, which the
//! interpreter runs at its next safe point. The thread can end at any moment, in the middle of a job too, since all its
//! state is kept here. It leaves a pending call behind, which starts it again.

mod fork;
mod intercept;
mod thread;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, Once, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

use self::thread::{NativeThread, has_room_for_thread};
use super::object::Obj;
use super::sys::{Ptr, imports};
use crate::engine::budget::Budget;
use crate::engine::forks::ForkBudget;
use crate::engine::policy;

imports! {
    fn _PyEval_AddPendingCall(interpreter: Ptr, function: PendingCall, argument: Ptr, flags: i32) -> i32;
    fn PyImport_GetModuleDict() -> Obj;
    fn PyDict_Size(dict: Obj) -> isize;
}

pub type PendingCall = extern "C" fn(Ptr) -> i32;

/// Has `function` run, with the GIL, by whichever thread next reaches a safe point. The caller needs no GIL.
pub fn call_soon(interpreter: Ptr, function: PendingCall) -> bool {
    _PyEval_AddPendingCall(interpreter, function, Ptr::NULL, 0) == 0
}

/// One at work, and one to follow it without a pause.
pub const MAX_JOBS: usize = 2;
/// The thread ends when the program has been blocked for this long.
const PATIENCE: Duration = Duration::from_millis(100);

/// Work that needs no interpreter. It is made and dropped on the program's threads.
pub trait Job: Send {
    /// Works on until the job has ended, which it then says, or until `pause` is set.
    fn run(&mut self, pause: &AtomicBool) -> bool;

    /// Whether it holds so much memory that the next has to wait until it is collected.
    fn is_large(&self) -> bool;

    /// Delivers the result, with the GIL.
    fn collect(self: Box<Self>);
}

pub type Jobs = ArrayVec<Box<dyn Job>, MAX_JOBS>;

/// What outlives the thread.
struct State {
    interpreter: Ptr,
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

/// It is locked before [`STATE`].
static THREAD: Mutex<Option<NativeThread>> = Mutex::new(None);
static STATE: Mutex<Option<State>> = Mutex::new(None);
static WAKE: Condvar = Condvar::new();
static ENDING: AtomicBool = AtomicBool::new(false);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_state<R>(action: impl FnOnce(&mut State) -> R) -> Option<R> {
    lock(&STATE).as_mut().map(action)
}

/// Begins sampling, and [`resume`]s. `on_sample` must call [`acknowledge`], and resume unless the thread is running.
pub fn start(interpreter: Ptr, on_sample: PendingCall, period: Duration, share: u32) -> bool {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    static HOOKS: Once = Once::new();
    HOOKS.call_once(|| {
        fork::install();
        intercept::install();
    });
    lock(&STATE).get_or_insert_with(|| State {
        interpreter,
        on_sample,
        jobs: Jobs::new(),
        finished: Jobs::new(),
        budget: Budget::new(share, *CORES),
        forks: ForkBudget::default(),
        period,
        wait: Duration::ZERO,
        outstanding: false,
        parked: false,
        running: false,
    });
    resume()
}

/// Ends sampling, and abandons the jobs.
pub fn stop() {
    end_thread(&mut lock(&THREAD));
    let state = lock(&STATE).take();
    drop(state);
}

/// Ends the thread until the next safe point. It needs no GIL.
pub fn pause() {
    if end_thread(&mut lock(&THREAD)) {
        post();
    }
}

/// Starts the thread unless it is running. False if the process has no room for it.
pub fn resume() -> bool {
    let mut thread = match THREAD.try_lock() {
        Ok(thread) => thread,
        Err(TryLockError::Poisoned(error)) => error.into_inner(),
        // Another thread is forking, and a later handler of that may be waiting for the GIL.
        Err(TryLockError::WouldBlock) => return post(),
    };
    if is_running() && thread.as_ref().is_some_and(NativeThread::is_in_this_process) {
        return true;
    }
    end_thread(&mut thread);
    if has_room_for_thread() && with_state(|state| state.running = true).is_some() {
        *thread = NativeThread::spawn(work);
        if thread.is_none() {
            with_state(|state| state.running = false);
        }
    }
    thread.is_some()
}

/// As [`resume`], before a job is submitted. The caller has the GIL.
pub fn make_ready() -> bool {
    static MODULES: AtomicIsize = AtomicIsize::new(0);
    // An older thread than a library with thread-locals may need a `malloc` to extend its table of them.
    let modules = PyDict_Size(PyImport_GetModuleDict());
    if MODULES.swap(modules, Relaxed) != modules
        && let Ok(mut thread) = THREAD.try_lock()
    {
        end_thread(&mut thread);
    }
    resume()
}

pub fn is_running() -> bool {
    with_state(|state| state.running) == Some(true)
}

/// Says whether there was one.
fn end_thread(thread: &mut Option<NativeThread>) -> bool {
    let Some(thread) = thread.take() else { return false };
    if thread.is_in_this_process() {
        // Under the lock, or the thread could miss it on its way to sleep.
        with_state(|_| ENDING.store(true, Relaxed));
        WAKE.notify_one();
        thread.join();
        ENDING.store(false, Relaxed);
    }
    true
}

/// Sees to it that a pending call is outstanding, and says whether one is.
fn post() -> bool {
    let claim = |state: &mut State| (!std::mem::replace(&mut state.outstanding, true)).then_some(state.interpreter);
    let Some(interpreter) = with_state(claim).flatten() else { return true };
    // The call may run at once, so the lock is not held.
    let is_posted = call_soon(interpreter, arrive);
    if !is_posted {
        with_state(|state| state.outstanding = false);
    }
    is_posted
}

extern "C" fn arrive(_: Ptr) -> i32 {
    if fork::puts_off_thread() { 0 } else { with_state(|state| state.on_sample).map_or(0, |call| call(Ptr::NULL)) }
}

/// At most [`MAX_JOBS`] may be uncollected.
pub fn submit(job: Box<dyn Job>) {
    with_state(|state| state.jobs.push(job));
    WAKE.notify_one();
}

/// Lets sampling go on, at this period, and returns what has been finished meanwhile.
pub fn acknowledge(period: Duration) -> Jobs {
    let acknowledge = |state: &mut State| {
        (state.outstanding, state.period) = (false, period);
        if state.parked || !state.finished.is_empty() && !state.jobs.is_empty() {
            WAKE.notify_one();
        }
        std::mem::take(&mut state.finished)
    };
    with_state(acknowledge).unwrap_or_default()
}

fn work() {
    // A thread inherits the floating-point traps of the one that starts it.
    super::float_flags::suspend_traps();
    let mut used_before = process_cpu_time();
    while take_turn(&mut used_before).is_some() && has_room_for_thread() {}
    with_state(|state| state.running = false);
    if !ENDING.load(Relaxed) {
        post();
    }
}

/// Runs a job, or else waits for the time of a sample. `None` if the thread is to end.
fn take_turn(used_before: &mut Duration) -> Option<()> {
    let mut guard = lock(&STATE);
    let state = guard.as_mut().filter(|_| !ENDING.load(Relaxed))?;
    let may_compile = state.budget.allows_compiling() && !state.finished.iter().any(|job| job.is_large());
    if may_compile && let Some(mut job) = state.jobs.pop_at(0) {
        drop(guard);
        let (started, cpu_before) = (Instant::now(), cpu_time());
        let has_ended = job.run(&ENDING);
        with_state(|state| {
            state.budget.spend(cpu_time() - cpu_before, started.elapsed());
            if has_ended { state.finished.push(job) } else { state.jobs.insert(0, job) }
        });
    } else {
        let (period, wait) = (state.period, state.wait.max(state.period));
        let (mut guard, timeout) = WAKE.wait_timeout(guard, wait).unwrap_or_else(PoisonError::into_inner);
        let state = guard.as_mut().filter(|_| !ENDING.load(Relaxed))?;
        if !timeout.timed_out() {
            return Some(());
        }
        let used = process_cpu_time();
        state.wait = policy::next_wait(period, wait, used.saturating_sub(std::mem::replace(used_before, used)));
        if state.outstanding {
            return park(guard);
        }
        state.budget.earn(period);
    }
    post();
    Some(())
}

/// The last pending call has not run, so the program is blocked or in a long call of C.
fn park(mut guard: MutexGuard<'_, Option<State>>) -> Option<()> {
    guard.as_mut()?.parked = true;
    let (mut guard, timeout) = WAKE.wait_timeout(guard, PATIENCE).unwrap_or_else(PoisonError::into_inner);
    let state = guard.as_mut()?;
    // The call must find the thread either at work or given up.
    (state.parked, state.running) = (false, !(timeout.timed_out() && state.outstanding));
    state.running.then_some(())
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
