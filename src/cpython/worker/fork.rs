//! The thread around `fork`.
//!
//! The C library runs these handlers also for a fork that CPython is not told of. They end the thread, so no child
//! inherits a lock or a job in the middle of an update, and both processes inherit the pending call that starts it again.

use std::cell::UnsafeCell;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use super::thread::NativeThread;
use super::{_PyEval_AddPendingCall, State, THREAD, arrive, call_soon, end_thread, lock, post, read_clock, with_state};
use crate::cpython::sys::{Ptr, imports};

imports! {
    fn _PyOS_IsMainThread() -> i32;
}

/// `_Py_PENDING_MAINTHREADONLY`
const MAIN_THREAD_ONLY: i32 = 1;
/// The safe points for which a parent waits for its next fork. They cost about what starting the thread would.
const SAFE_POINTS: u32 = 500;

/// Keeps the thread from being started while a fork is under way.
struct Forking(UnsafeCell<Option<MutexGuard<'static, Option<NativeThread>>>>);

// SAFETY: only the thread that has locked `THREAD` touches it.
unsafe impl Sync for Forking {}

static FORKING: Forking = Forking(UnsafeCell::new(None));
/// The last fork was not worth threads.
static IS_BRIEF: AtomicBool = AtomicBool::new(false);
/// No safe point has been reached since this process was forked. If that was done without the GIL none may ever be, and
/// a thread that is gone may hold any lock.
static IS_NEW_CHILD: AtomicBool = AtomicBool::new(false);
static SAFE_POINTS_LEFT: AtomicU32 = AtomicU32::new(0);

pub fn install() {
    // SAFETY: the handlers may run on any thread, with or without the GIL.
    unsafe { libc::pthread_atfork(Some(before), Some(unlock), Some(in_child)) };
}

extern "C" fn before() {
    let mut thread = lock(&THREAD);
    if end_thread(&mut thread) || !IS_NEW_CHILD.load(Relaxed) {
        plan_restart();
    }
    // SAFETY: the lock is held.
    unsafe { *FORKING.0.get() = Some(thread) };
}

fn plan_restart() {
    let judge = |state: &mut State| {
        let is_brief = !state.forks.allows_threads(read_clock(libc::CLOCK_MONOTONIC), children_cpu_time());
        (is_brief, state.jobs.is_empty() && state.finished.is_empty())
    };
    let (is_brief, is_idle) = with_state(judge).unwrap_or_default();
    IS_BRIEF.store(is_brief, Relaxed);
    SAFE_POINTS_LEFT.store(if is_brief && is_idle { SAFE_POINTS } else { 0 }, Relaxed);
    if is_brief {
        crate::arena::release_spare();
    }
    post();
}

extern "C" fn in_child() {
    IS_NEW_CHILD.store(true, Relaxed);
    unlock();
}

extern "C" fn unlock() {
    // SAFETY: the lock is held until the guard, which has been taken out by then, is dropped.
    drop(unsafe { (*FORKING.0.get()).take() });
}

/// Whether the pending call is not to start the thread yet. In a brief child that is left to the recorder, should it
/// ever run. A parent passes the call on to the next safe point.
pub fn puts_off_thread() -> bool {
    // CPython drains its general queue and then the main thread's, so a call that alternates runs once at each.
    extern "C" fn bounce(interpreter: Ptr) -> i32 {
        if !call_soon(interpreter, arrive) {
            with_state(|state| state.outstanding = false);
        }
        0
    }
    if IS_NEW_CHILD.swap(false, Relaxed) && IS_BRIEF.load(Relaxed) {
        SAFE_POINTS_LEFT.store(0, Relaxed);
        with_state(|state| state.outstanding = false);
        return true;
    }
    SAFE_POINTS_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
        && _PyOS_IsMainThread() != 0
        && with_state(|state| (!state.running).then_some(state.interpreter))
            .flatten()
            .is_some_and(|interpreter| _PyEval_AddPendingCall(interpreter, bounce, interpreter, MAIN_THREAD_ONLY) == 0)
}

fn children_cpu_time() -> Duration {
    // SAFETY: it is plain data, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(|it| Duration::new(it.tv_sec as u64, 1000 * it.tv_usec as u32)).iter().sum()
}
