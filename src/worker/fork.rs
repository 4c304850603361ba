//! The thread around `fork`.
//!
//! The C library runs these handlers also for a fork that CPython is not told of. They end the thread, so no child
//! inherits a lock or a job in the middle of an update, and both processes inherit the pending call that starts it again.

use std::cell::UnsafeCell;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::{Arrival, State, WORKER, Worker, lock};
use crate::cpython::{Gil, Pending, PendingCall, imports};
use crate::os::clock;
use crate::os::thread::{NativeThread, around_forks};

/// The safe points for which a parent waits for its next fork. They cost about what starting the thread would.
const SAFE_POINTS: u32 = 500;

pub struct Forking {
    /// Keeps the thread from being started while a fork is under way.
    guard: UnsafeCell<Option<MutexGuard<'static, Option<NativeThread>>>>,
    /// The last fork was not worth threads.
    is_brief: AtomicBool,
    /// No safe point has been reached since this process was forked. If that was done without the GIL none may ever be,
    /// and a thread that is gone may hold any lock.
    is_new_child: AtomicBool,
    safe_points_left: AtomicU32,
}

// SAFETY: only the thread that holds the lock touches its guard.
unsafe impl Sync for Forking {}

impl Forking {
    pub const fn new() -> Forking {
        Forking {
            guard: UnsafeCell::new(None),
            is_brief: AtomicBool::new(false),
            is_new_child: AtomicBool::new(false),
            safe_points_left: AtomicU32::new(0),
        }
    }
}

/// The handlers may run on any thread, with or without the GIL.
pub fn install() {
    around_forks(before, unlock, in_child);
}

extern "C" fn before() {
    let mut thread = lock(&WORKER.thread);
    if WORKER.end_thread(&mut thread) || !WORKER.fork.is_new_child.load(Relaxed) {
        WORKER.plan_restart();
    }
    // SAFETY: the lock is held.
    unsafe { *WORKER.fork.guard.get() = Some(thread) };
}

extern "C" fn in_child() {
    WORKER.fork.is_new_child.store(true, Relaxed);
    unlock();
}

extern "C" fn unlock() {
    // SAFETY: the lock is held until the guard, which has been taken out by then, is dropped.
    drop(unsafe { (*WORKER.fork.guard.get()).take() });
}

/// CPython drains its general queue and then the main thread's, so a call that alternates runs once at each safe point.
struct Bounce;

impl Pending for Bounce {
    type Argument = Worker;

    fn run(gil: Gil, worker: &'static Worker) -> bool {
        worker.schedule(PendingCall::new::<Arrival>(gil, worker));
        false
    }
}

impl Worker {
    fn plan_restart(&self) {
        let judge = |state: &mut State| {
            let is_brief = !state.forks.allows_threads(clock::monotonic(), clock::children_cpu_time());
            (is_brief, state.jobs.is_empty() && state.finished.is_empty())
        };
        let (is_brief, is_idle) = self.with_state(judge).unwrap_or_default();
        self.fork.is_brief.store(is_brief, Relaxed);
        self.fork.safe_points_left.store(if is_brief && is_idle { SAFE_POINTS } else { 0 }, Relaxed);
        if is_brief {
            crate::arena::release_spare();
        }
        self.post();
    }

    /// Whether the pending call is not to start the thread yet. In a brief child that is left to the recorder, should it
    /// ever run. A parent passes the call on to the next safe point.
    pub(super) fn puts_off_thread(&'static self, gil: Gil) -> bool {
        let Forking { is_brief, is_new_child, safe_points_left, .. } = &self.fork;
        if is_new_child.swap(false, Relaxed) && is_brief.load(Relaxed) {
            safe_points_left.store(0, Relaxed);
            self.with_state(|state| state.outstanding = false);
            return true;
        }
        safe_points_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
            && imports::_PyOS_IsMainThread(gil) != 0
            && self.with_state(|state| state.running) == Some(false)
            && PendingCall::new::<Bounce>(gil, self).schedule_on_main_thread()
    }
}
