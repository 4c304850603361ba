//! Clocks, as numbers that can be stored and compared between calls.

use std::time::Duration;

pub fn monotonic() -> Duration {
    read(libc::CLOCK_MONOTONIC)
}

/// The CPU time of the calling thread.
pub fn thread_cpu_time() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn process_cpu_time() -> Duration {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// Of the children that have been waited for.
pub fn children_cpu_time() -> Duration {
    // SAFETY: it is plain data, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(|it| Duration::new(it.tv_sec as u64, 1000 * it.tv_usec as u32)).iter().sum()
}

fn read(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
