//! Processes, and children that are waited for through an interruption, measured, or limited in their CPU time.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The start of this process's command line, for people to read.
pub fn command_line() -> String {
    const LONGEST: usize = 200;
    let words = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    String::from_utf8_lossy(&words).trim_end_matches('\0').replace('\0', " ").chars().take(LONGEST).collect()
}

pub fn exists(pid: u32) -> bool {
    // SAFETY: signal zero only asks.
    let status = unsafe { libc::kill(pid as i32, 0) };
    status == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// The process that [`supervise`] is waiting for, or 0.
static CHILD: AtomicI32 = AtomicI32::new(0);
static WAS_ASKED_TO_STOP: AtomicBool = AtomicBool::new(false);
const REQUESTS_TO_STOP: [i32; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

/// A terminal sends its signals to the child too. Any other is meant for the child, and is passed on.
extern "C" fn pass_on(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    WAS_ASKED_TO_STOP.store(true, Ordering::Relaxed);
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
    let _forwarding = REQUESTS_TO_STOP.map(Forwarding::new);
    let mut child = command.spawn()?;
    CHILD.store(child.id() as i32, Ordering::Relaxed);
    let status = child.wait();
    CHILD.store(0, Ordering::Relaxed);
    status
}

/// Whether such a request has come while a child was running.
pub fn was_asked_to_stop() -> bool {
    WAS_ASKED_TO_STOP.load(Ordering::Relaxed)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    /// There is none if it ran out of time, and was killed.
    pub status: Option<ExitStatus>,
    pub wall: Duration,
    /// Of all its processes.
    pub cpu: Duration,
    /// The resident size of the largest of them.
    pub peak_bytes: u64,
}

impl Measured {
    /// Adds what the next child to end has used, and gives its pid and status. With `WNOHANG` the pid may be zero.
    fn reap(&mut self, flags: i32) -> io::Result<(i32, ExitStatus)> {
        // SAFETY: both results are plain data, which the call fills in.
        let (pid, status, usage) = unsafe {
            let (mut status, mut usage): (_, libc::rusage) = (0, std::mem::zeroed());
            (libc::wait4(-1, &mut status, flags, &mut usage), status, usage)
        };
        let times = [usage.ru_utime, usage.ru_stime];
        self.cpu += times.map(|it| Duration::new(it.tv_sec as u64, 1000 * it.tv_usec as u32)).iter().sum::<Duration>();
        self.peak_bytes = self.peak_bytes.max(1024 * usage.ru_maxrss as u64);
        if pid < 0 { Err(io::Error::last_os_error()) } else { Ok((pid, ExitStatus::from_raw(status))) }
    }
}

/// Kills this process's children, and then the orphans that it gets by that.
fn kill_descendants() {
    loop {
        let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let lists: String = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()).collect();
        // SAFETY: it only sends a signal. A child keeps its pid until it has been waited for.
        let killed = lists
            .split(' ')
            .filter_map(|pid| pid.parse().ok())
            .filter(|&pid| unsafe { libc::kill(pid, libc::SIGKILL) } == 0);
        if killed.count() == 0 || Measured::default().reap(0).is_err() {
            return;
        }
    }
}

/// As [`supervise`], and measures the command. This process must have no other children.
///
/// It takes in the command's orphans, such as a fork server, whose time and that of their children would be lost.
pub fn measure(
    command: &mut Command,
    timeout: Option<Duration>,
    started: impl FnOnce(&mut Child),
) -> io::Result<Measured> {
    /// How long orphans get to end by themselves.
    const GRACE: Duration = Duration::from_secs(1);
    // SAFETY: it only sets a flag of this process.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
    let (_forwarding, start) = (REQUESTS_TO_STOP.map(Forwarding::new), Instant::now());
    let mut child = command.spawn()?;
    let (pid, (has_ended, end), mut measured) = (child.id() as i32, mpsc::channel::<()>(), Measured::default());
    CHILD.store(pid, Ordering::Relaxed);
    started(&mut child);
    let watchdog = std::thread::spawn(move || {
        let is_late = timeout.is_some_and(|timeout| end.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout));
        is_late && child.kill().is_ok()
    });
    let status = std::iter::repeat_with(|| measured.reap(0)).find(|ended| !ended.as_ref().is_ok_and(|it| it.0 != pid));
    measured.wall = start.elapsed();
    CHILD.store(0, Ordering::Relaxed);
    drop(has_ended);
    measured.status = status.transpose()?.map(|(_, status)| status).filter(|_| !watchdog.join().unwrap_or(false));
    if measured.status.is_none() {
        kill_descendants();
    }
    while start.elapsed() < measured.wall + GRACE && measured.reap(libc::WNOHANG).is_ok() {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(measured)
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
