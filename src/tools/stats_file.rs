//! The file of the option `stats_json`, which all the processes of a run share.
//!
//! Each process locks the file, puts in its own figures and adds up the totals anew. So the file is whole at any moment,
//! no process has to outlive the others, and nothing else is left behind.

use std::cell::{Cell, RefCell};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::driver::{Jit, Keeper, Kept};
use crate::os::{clock, files, process};
use crate::policy::checkpoints::Moment;
use crate::policy::stats::Stats;
use crate::wording::say;

/// Beyond this many, the oldest children that have ended are listed as one.
const MAX_PROCESSES: usize = 64;
/// A process that has been stopped can hold the lock for ever.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Identity {
    /// Zero stands for many processes.
    pid: u32,
    parent: u32,
    command: String,
    /// By the monotonic clock. An `exec` keeps the pid, and the system may use one again.
    started: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Process {
    #[serde(flatten)]
    identity: Identity,
    #[serde(flatten)]
    stats: Stats,
}

#[derive(Default, Serialize, Deserialize)]
struct Run {
    /// Tells it from an earlier run with the same file, some of whose processes may still be there.
    run: String,
    processes: Vec<Process>,
}

struct StatsFile {
    jit: &'static Jit,
    path: PathBuf,
    run: String,
    /// It is a device or a pipe, which gets the first process's figures once.
    is_stream: bool,
    /// This process began the run.
    is_first: Cell<bool>,
    identity: RefCell<Identity>,
    /// What had been counted when this process was forked.
    inherited: RefCell<Option<Stats>>,
}

impl Identity {
    fn of_this_process() -> Identity {
        let (pid, parent) = (std::process::id(), std::os::unix::process::parent_id());
        Identity { pid, parent, command: process::command_line(), started: clock::monotonic().as_nanos() as u64 }
    }
}

impl Run {
    fn put(&mut self, own: Process) {
        match self.processes.iter_mut().find(|other| other.identity == own.identity) {
            Some(earlier) => *earlier = own,
            None => self.processes.push(own),
        }
        let has_ended = |it: &Process| it.identity.pid != 0 && !process::exists(it.identity.pid);
        while self.processes.len() > MAX_PROCESSES
            && let Some(index) = self.processes.iter().skip(1).position(has_ended)
        {
            let ended = self.processes.remove(index + 1).stats;
            match self.processes.iter_mut().find(|other| other.identity.pid == 0) {
                Some(many) => many.stats.add(&ended),
                None => self.processes.insert(1, Process { stats: ended, ..Process::default() }),
            }
        }
    }

    fn to_json(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            totals: Stats,
            #[serde(flatten)]
            run: &'a Run,
        }
        let mut totals = Stats::default();
        self.processes.iter().for_each(|process| totals.add(&process.stats));
        let mut json = serde_json::to_vec(&Whole { totals, run: self }).expect("every key is a string");
        json.push(b'\n');
        json
    }
}

/// Has this process keep its figures in the file. The first process of a run empties it.
pub fn keep(jit: &'static Jit, path: PathBuf, run: String, is_first: bool) {
    // `/dev/stdout` may lead to a plain file, which has other content.
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it));
    let is_stream = is_descriptor || fs::metadata(&path).is_ok_and(|it| !it.is_file());
    let (is_first, identity) = (Cell::new(is_first), RefCell::new(Identity::of_this_process()));
    let file = Rc::new(StatsFile { jit, path, run, is_stream, is_first, identity, inherited: RefCell::default() });
    jit.keep(Kept::Statistics, Some(file.clone()));
    if file.is_first.get() && !is_stream {
        // The last checkpoint reports a failure.
        let _ = file.update(file.own_figures(), PATIENCE, true);
    }
}

impl Keeper for StatsFile {
    fn save(&self, moment: Moment) -> bool {
        let (is_first, is_last, own) = (self.is_first.get(), moment == Moment::Last, self.own_figures());
        let result = match self.is_stream {
            true if is_first && is_last => {
                fs::write(&self.path, Run { run: self.run.clone(), processes: vec![own] }.to_json())
            }
            false if is_first || own.stats.has_news() => {
                self.update(own, if moment == Moment::Routine { Duration::ZERO } else { PATIENCE }, is_first && is_last)
            }
            _ => Ok(()),
        };
        match result {
            // There may be thousands of children, and they may outlive the file or run as another user.
            Err(error) if is_last && is_first => {
                say(&format!("cannot write {}: {error}", self.path.display()));
                false
            }
            result => result.is_ok(),
        }
    }

    fn forked(&self) {
        self.is_first.set(false);
        self.identity.replace(Identity::of_this_process());
        self.inherited.replace(Some(self.jit.stats_so_far()));
    }
}

impl StatsFile {
    fn own_figures(&self) -> Process {
        let mut stats = self.jit.stats_so_far();
        self.inherited.borrow().iter().for_each(|inherited| stats.subtract(inherited));
        Process { identity: self.identity.borrow().clone(), stats }
    }

    /// If the file belongs to another run, it is left alone unless this process `insists`.
    fn update(&self, own: Process, patience: Duration, insists: bool) -> io::Result<()> {
        let locked = Locked::open(&self.path, self.is_first.get(), patience)?;
        let mut text = Vec::new();
        (&locked.0).read_to_end(&mut text)?;
        let mut run = match serde_json::from_slice::<Run>(&text) {
            Ok(run) if run.run == self.run => run,
            Ok(_) if !insists => return Ok(()),
            _ => Run { run: self.run.clone(), processes: Vec::new() },
        };
        run.put(own);
        files::replace_content(&self.path, &locked.0, &run.to_json())
    }
}

struct Locked(File);

impl Locked {
    fn open(path: &Path, creates: bool, patience: Duration) -> io::Result<Locked> {
        let deadline = Instant::now() + patience;
        loop {
            let file = Locked(files::private_through_links().create(creates).read(true).write(true).open(path)?);
            // Some file systems have no locks. And whoever had the lock may have put a new file in this one's place.
            let is_ours = !matches!(file.0.try_lock(), Err(TryLockError::WouldBlock));
            if is_ours && file.0.metadata()?.ino() == fs::metadata(path)?.ino() {
                return Ok(file);
            } else if Instant::now() >= deadline {
                return Err(io::Error::new(ErrorKind::WouldBlock, "another process keeps it locked"));
            }
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

impl Drop for Locked {
    /// Closing would not do if another thread has forked meanwhile.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
