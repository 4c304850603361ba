//! A timer on the process's CPU time, and walking the C stack from its signal handler.

use std::ffi::c_void;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::thread::with_signals_blocked;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> i32, walk: *mut c_void) -> i32;
    fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: *mut i32) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> usize;
    fn _Unwind_FindEnclosingFunction(address: usize) -> usize;
}

/// Whether a timer has ever been started.
static IS_PROFILING: AtomicBool = AtomicBool::new(false);

/// Adds or removes the unwind table of the code at an address, without a timer's handler coming in between.
///
/// The unwinder holds a lock meanwhile. And it calls `malloc` when it first looks at a table, so that is done here too.
pub fn changing_unwind_tables(added: Option<usize>, change: impl FnOnce()) {
    if !IS_PROFILING.load(Relaxed) {
        return change();
    }
    with_signals_blocked(|| {
        change();
        // SAFETY: it takes any return address, and looks at the byte before.
        added.map(|address| unsafe { _Unwind_FindEnclosingFunction(address + 1) });
    });
}

/// For a signal handler, which may have come between a failed call and the test of its error.
pub fn keeping_errno<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: the place belongs to this thread.
    let errno = unsafe { &*libc::__errno_location().cast::<std::cell::Cell<i32>>() };
    let (before, result) = (errno.get(), action());
    errno.set(before);
    result
}

/// It stops when dropped. Neither a fork nor an exec inherits it.
pub struct CpuTimer(usize);

impl CpuTimer {
    /// # Safety
    ///
    /// `tick` does only what a signal handler may.
    pub unsafe fn start(period: Duration, tick: extern "C" fn(i32)) -> io::Result<CpuTimer> {
        // The unwinder sets itself up on first use, which a handler may not do.
        walk_stack(|_| true);
        IS_PROFILING.store(true, Relaxed);
        // Programs have uses for SIGPROF.
        let signal = libc::SIGRTMAX() - 1;
        let period = libc::timespec { tv_sec: period.as_secs() as _, tv_nsec: period.subsec_nanos().into() };
        let mut timer = std::ptr::null_mut();
        // SAFETY: these are plain C structs.
        let failed = unsafe {
            let (mut action, mut event): (libc::sigaction, libc::sigevent) = (std::mem::zeroed(), std::mem::zeroed());
            (action.sa_sigaction, action.sa_flags) = (tick as usize, libc::SA_RESTART);
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
            let schedule = libc::itimerspec { it_interval: period, it_value: period };
            libc::sigaction(signal, &action, std::ptr::null_mut()) != 0
                || libc::timer_create(libc::CLOCK_PROCESS_CPUTIME_ID, &mut event, &mut timer) != 0
                || libc::timer_settime(timer, 0, &schedule, std::ptr::null_mut()) != 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(CpuTimer(timer as usize)) }
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is the one that `start` made.
        unsafe { libc::timer_delete(self.0 as libc::timer_t) };
    }
}

#[derive(Clone, Copy, Debug)]
pub struct NativeFrame {
    /// A return address, unless a signal interrupted the frame.
    pub address: usize,
    /// Where its function starts.
    pub function: usize,
    pub was_interrupted: bool,
    /// The stack pointer in it.
    pub stack: usize,
}

/// Visits the frames of the C stack, innermost first, until `goes_on` says no or a frame has no unwind table.
pub fn walk_stack<F: FnMut(NativeFrame) -> bool>(mut goes_on: F) {
    extern "C" fn visit<F: FnMut(NativeFrame) -> bool>(context: *mut c_void, goes_on: *mut c_void) -> i32 {
        let mut was_interrupted = 0;
        // SAFETY: the unwinder supplies its context and passes our pointer on.
        unsafe {
            let (address, stack) = (_Unwind_GetIPInfo(context, &mut was_interrupted), _Unwind_GetCFA(context));
            let (function, was_interrupted) = (_Unwind_GetRegionStart(context), was_interrupted != 0);
            (!(*goes_on.cast::<F>())(NativeFrame { address, function, was_interrupted, stack })).into()
        }
    }
    // SAFETY: the closure outlives the call.
    unsafe { _Unwind_Backtrace(visit::<F>, (&raw mut goes_on).cast()) };
}
