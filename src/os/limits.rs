//! The limits that the process lives within.

/// The lesser of the limits on address space and on data, in bytes.
pub fn memory() -> usize {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| soft_limit(resource as _)).into_iter().min().unwrap_or(0)
        as usize
}

/// How many files may be open.
pub fn descriptors() -> u64 {
    soft_limit(libc::RLIMIT_NOFILE as _)
}

/// Whether a thread of ours is sure not to take the place of one of the program's threads or processes.
pub fn has_room_for_thread() -> bool {
    /// Distributions set limits from here up, which are meant for fork bombs.
    const AMPLE: libc::rlim_t = 4096;
    const SLACK: libc::rlim_t = 64;
    let limit = soft_limit(libc::RLIMIT_NPROC as _);
    // SAFETY: it is plain data, which the call fills in.
    let tasks = || unsafe {
        let mut system: libc::sysinfo = std::mem::zeroed();
        (libc::sysinfo(&mut system) == 0).then_some(system.procs)
    };
    // The user's tasks cannot be counted cheaply, but they are among the system's.
    limit >= AMPLE || tasks().is_some_and(|tasks| limit >= 2 * libc::rlim_t::from(tasks) + SLACK)
}

fn soft_limit(resource: u32) -> libc::rlim_t {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to an `rlimit`.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    limit.rlim_cur
}
