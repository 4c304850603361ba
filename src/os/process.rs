//! Child processes that are waited for through an interruption, or limited in their CPU time.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

/// The process that [`supervise`] is waiting for, or 0.
static CHILD: AtomicI32 = AtomicI32::new(0);

/// A terminal sends its signals to the child too. Any other is meant for the child, and is passed on.
extern "C" fn pass_on(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel supplies `info`, and `kill` may be called in a handler.
    unsafe {
        if child > 0 && (*info).si_code != libc::SI_KERNEL {
            libc::kill(child, signal);
        }
    }
}

/// While it lives, a signal goes to [`pass_on`].
struct Forwarding {
    signal: i32,
    before: libc::sigaction,
}

impl Forwarding {
    fn new(signal: i32) -> Forwarding {
        // SAFETY: `sigaction` is plain data, and the handler does only what a handler may.
        unsafe {
            let (mut action, mut before): (libc::sigaction, _) = std::mem::zeroed();
            action.sa_sigaction = pass_on as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, &mut before);
            Forwarding { signal, before }
        }
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        // SAFETY: this action was installed for the same signal before.
        unsafe { libc::sigaction(self.signal, &self.before, std::ptr::null_mut()) };
    }
}

/// Runs the command to its end. Meanwhile a request to stop goes to the child, and this process outlives it.
pub fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    let _forwarding = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].map(Forwarding::new);
    let mut child = command.spawn()?;
    CHILD.store(child.id() as i32, Ordering::Relaxed);
    let status = child.wait();
    CHILD.store(0, Ordering::Relaxed);
    status
}

pub fn was_interrupted(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGINT)
}

/// Makes the kernel end the command, without a core file, once it has used this much CPU time.
pub fn limit_cpu_time(command: &mut Command, seconds: u32) {
    // The soft limit's signal says why the process ended. The hard limit ends one that ignores it.
    let limit = libc::rlimit { rlim_cur: seconds.into(), rlim_max: u64::from(seconds) + 1 };
    // SAFETY: `setrlimit` may be called between a fork and an exec.
    unsafe {
        command.pre_exec(move || {
            libc::setrlimit(libc::RLIMIT_CPU, &limit);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            Ok(())
        })
    };
}

pub fn ran_out_of_cpu_time(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGXCPU)
}
