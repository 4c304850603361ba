//! A sampling profiler that tells compiled code, the interpreter and C code apart.
//!
//! A timer on the process's CPU time sends a signal. The handler unwinds the C stack until it meets a region's code or
//! the interpreter's innermost activation, whichever comes first. It then appends the Python frames to the journal,
//! with those that the region has inlined. It allocates nothing, and drops a sample rather than wait for the lock.

use std::ffi::CString;
use std::io;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code_map::{CodeMap, NAME_BYTES, Names};
use crate::compiler::trace::StepId;
use crate::cpython::{Code, Frame, Thread, bytecode, monitoring};
use crate::driver::Jit;
use crate::os::clock::thread_cpu_time;
use crate::os::profiling::{CpuTimer, NativeFrame, keeping_errno, walk_stack};
use crate::os::{exports, files, thread};
use crate::reasons::Reason;
use crate::tools::journal::{Activity, Place, Record, Sample, Tier};

const PERIOD: Duration = Duration::from_millis(1);
/// What a thread has used before its first sample may have been used before the profile began.
const LONGEST_FIRST_SAMPLE: Duration = Duration::from_millis(10);
/// Of a deeper stack, the innermost frames are kept.
const MAX_FRAMES: usize = 1000;
/// These tables are emptied when they are full.
const MAX_CODES: usize = 7000;
const MAX_THREADS: usize = 400;
const BUFFER_BYTES: usize = 32 << 10;
/// A region's own frame has only its inlined calls above it, and one that it is about to call.
const MOST_ABOVE_ROOT: usize = 72;
/// How much of the stack above a stub, which has no unwind table, may hold its return address.
const STUB_FRAME_WORDS: usize = 96;
/// Under an instruction other than a call, fewer C frames than this are the interpreter's own routines.
const DEEP_IN_C: usize = 4;

/// One process's profile. It stops when dropped.
pub struct Profiler(&'static Mutex<Option<Profile>>);

/// A signal handler gets no context. A forked child makes a new lock, since a thread that is gone may hold the old.
static CURRENT: AtomicPtr<Mutex<Option<Profile>>> = AtomicPtr::new(std::ptr::null_mut());

struct Profile {
    _timer: CpuTimer,
    maps: Vec<Arc<CodeMap>>,
    /// The address of the function that collects garbage and runs pending calls.
    housekeeper: usize,
    /// Those of the functions under which the JIT records and leaves compiled code.
    own_routines: [usize; 2],
    /// The CPU time of each thread at its last sample.
    clocks: FxHashMap<u32, Duration>,
    /// The frames of this sample, innermost first.
    seen: Vec<Seen>,
    writer: Writer,
}

/// A frame, by the version of its code and its offset.
#[derive(Clone, Copy)]
struct Seen {
    key: (u32, u32),
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    Real(Code),
    Inlined { map: usize, line: u32 },
}

// SAFETY: the views in `seen` are used only within the call of the handler that put them there.
unsafe impl Send for Profile {}

struct Writer {
    path: CString,
    buffer: Box<[u8]>,
    used: usize,
    /// The code that the journal has been told of, and room for the names of the next.
    defined: FxHashSet<u32>,
    names: Names,
    /// The frames of the last sample, outermost first.
    keys: Vec<(u32, u32)>,
    places: Vec<Place>,
}

impl Profiler {
    pub fn start(journal: CString, maps: Vec<Arc<CodeMap>>) -> io::Result<Profiler> {
        let profiler = Profiler(Box::leak(Box::default()));
        CURRENT.store(std::ptr::from_ref(profiler.0).cast_mut(), Release);
        let mut clocks = FxHashMap::with_capacity_and_hasher(MAX_THREADS, Default::default());
        clocks.insert(thread::current_id(), thread_cpu_time());
        let writer = Writer {
            path: journal,
            buffer: vec![0; BUFFER_BYTES].into(),
            used: 0,
            defined: FxHashSet::with_capacity_and_hasher(MAX_CODES, Default::default()),
            names: Names { file: String::with_capacity(NAME_BYTES), function: String::with_capacity(NAME_BYTES) },
            keys: Vec::with_capacity(MAX_FRAMES),
            places: Vec::with_capacity(MAX_FRAMES),
        };
        let housekeeper = exports::find(c"_Py_HandlePending").map_or(usize::MAX, |address| address.addr().get());
        // SAFETY: see the top of this file.
        let _timer = unsafe { CpuTimer::start(PERIOD, tick) }?;
        let (own_routines, seen) = (Jit::own_routines(), Vec::with_capacity(MAX_FRAMES));
        *profiler.lock() = Some(Profile { _timer, maps, housekeeper, own_routines, clocks, seen, writer });
        Ok(profiler)
    }

    fn lock(&self) -> MutexGuard<'static, Option<Profile>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells of the next version of a region.
    pub fn add_code(&self, map: Arc<CodeMap>) {
        self.lock().iter_mut().for_each(|profile| profile.maps.push(map.clone()));
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.lock().take();
    }
}

/// Where the unwinder has got to.
struct Walk<'a> {
    profile: &'a Profile,
    /// An address within the C frame of the interpreter's innermost activation.
    limit: usize,
    /// The frames passed since the one that the signal interrupted, once that has been reached.
    depth: Option<usize>,
    stack: usize,
    /// What a function among them shows the time to be, whatever the instruction.
    tier: Option<Tier>,
    ending: Option<Ending>,
}

#[derive(Clone, Copy)]
enum Ending {
    /// In a version of a region, or in something that it called directly.
    Region {
        map: usize,
        address: usize,
        in_callee: bool,
    },
    Interpreter,
}

impl Walk<'_> {
    fn region_at(&self, address: usize, in_callee: bool) -> Option<Ending> {
        let map = self.profile.maps.iter().rposition(|map| map.addresses.contains(&address))?;
        Some(Ending::Region { map, address, in_callee })
    }

    /// Says whether the walk goes on.
    fn visit(&mut self, NativeFrame { address, function, was_interrupted, stack }: NativeFrame) -> bool {
        if self.depth.is_some() && stack > self.limit {
            self.ending = Some(Ending::Interpreter);
        } else if self.depth.is_some() || was_interrupted {
            let in_callee = self.depth.is_some();
            (self.depth, self.stack) = (Some(self.depth.map_or(0, |depth| depth + 1)), stack);
            self.tier = self.tier.or(match function {
                _ if function == self.profile.housekeeper => Some(Tier::Housekeeping),
                _ => self.profile.own_routines.contains(&function).then_some(Tier::Interpreted),
            });
            // A return address lies just past the call.
            self.ending = self.region_at(address.wrapping_sub(in_callee.into()), in_callee);
        }
        self.ending.is_none()
    }

    /// The unwinder stopped in code without a table: a stub that a region called, or the JIT's way in.
    fn beyond_stub(&self) -> Option<Ending> {
        let words = (self.limit.saturating_sub(self.stack) / 8).min(STUB_FRAME_WORDS);
        // SAFETY: the words lie between two frames of this thread's stack.
        let stack =
            (self.stack != 0).then(|| unsafe { std::slice::from_raw_parts(self.stack as *const usize, words) })?;
        stack.iter().find_map(|&word| self.region_at(word.wrapping_sub(1), false))
    }
}

extern "C" fn tick(_: i32) {
    // SAFETY: it is null or has been leaked.
    let Some(Ok(mut profile)) = unsafe { CURRENT.load(Acquire).as_ref() }.map(Mutex::try_lock) else { return };
    // SAFETY: the interpreter is bound while there is a profile, and `sample` only reads frames and their code.
    profile.as_mut().map(|profile| keeping_errno(|| profile.sample(unsafe { Thread::interrupted() }?)));
}

/// A frame that the program can see.
fn real(frame: Frame) -> Option<Seen> {
    let (code, at) = (frame.any_code().filter(|code| !code.is_hidden())?, frame.instruction());
    Some(Seen {
        key: (code.version(), if code.contains(at) { code.offset_of(at) } else { 0 }),
        source: Source::Real(code),
    })
}

/// Whether the interpreter's instruction, as it has specialized it, calls C code.
fn calls_c(activity: &Activity) -> bool {
    let (name, works_in_bulk) =
        (&activity.instruction, ["IMPORT", "CONTAINS", "SLICE", "LIST_EXTEND", "UPDATE", "STRING", "FORMAT"]);
    name.starts_with("CALL") && !activity.enters_python() || works_in_bulk.iter().any(|part| name.contains(part))
}

fn hindrance(thread: Thread, code: Code) -> Option<Reason> {
    let jit = Jit::of(thread.gil());
    match () {
        () if !jit.is_enabled() => Some(Reason::Disabled),
        () if jit.is_holding_back() => Some(Reason::Excluded),
        () if monitoring::is_monitored(thread, code) => Some(Reason::Monitored),
        () => monitoring::interpreter_obstacle(thread),
    }
}

impl Profile {
    fn sample(&mut self, thread: Thread) -> Option<()> {
        // Each activation of the interpreter keeps such a frame among its C locals.
        let limit = thread.frames().find(|frame| frame.is_entry())?.address();
        let mut walk = Walk { profile: self, limit, depth: None, stack: 0, tier: None, ending: None };
        walk_stack(|frame| walk.visit(frame));
        let (ending, depth, tier) = (walk.ending.or_else(|| walk.beyond_stub()), walk.depth, walk.tier);
        self.seen.clear();
        let mut activity = match ending {
            Some(Ending::Region { map, address, in_callee }) => self.see_region(thread, map, address, in_callee),
            Some(Ending::Interpreter) => self.see_interpreter(thread, depth?),
            None => self.see_interpreter(thread, 1),
        }?;
        activity.tier = tier.unwrap_or(activity.tier);
        let weight = self.time_since_last_sample();
        self.writer.add_sample(&self.seen, &self.maps, weight, activity);
        Some(())
    }

    /// The timer counts all threads and misses ticks, so a sample stands for what its own thread has used.
    fn time_since_last_sample(&mut self) -> Duration {
        if self.clocks.len() >= MAX_THREADS {
            self.clocks.clear();
        }
        let now = thread_cpu_time();
        let before = self.clocks.insert(thread::current_id(), now);
        before.and_then(|before| now.checked_sub(before)).unwrap_or(now.min(LONGEST_FIRST_SAMPLE))
    }

    fn see_real_frames(&mut self, thread: Thread, skipped: usize) {
        let room = MAX_FRAMES - self.seen.len();
        self.seen.extend(thread.frames().skip(skipped).filter_map(real).take(room));
    }

    fn see_interpreter(&mut self, thread: Thread, depth: usize) -> Option<Activity<'static>> {
        self.see_real_frames(thread, 0);
        let &Seen { key: (_, offset), source: Source::Real(code) } = self.seen.first()? else { return None };
        let activity = Activity {
            tier: Tier::Interpreted,
            is_in_region: false,
            instruction: bytecode::opcode_name(thread.gil(), code.unit(offset).opcode).into(),
            span: code.span_at(offset),
            hindrance: hindrance(thread, code),
        };
        let is_in_c = depth >= DEEP_IN_C || depth > 0 && calls_c(&activity);
        Some(if is_in_c { Activity { tier: Tier::InC, ..activity } } else { activity })
    }

    /// The region's frames may not exist, and those that do are not kept up to date. So its map stands in for them.
    fn see_region(&mut self, thread: Thread, map: usize, address: usize, in_callee: bool) -> Option<Activity<'static>> {
        let code = &self.maps[map];
        // The prologue and glue come from no step. They get the first one's line, but are not its instruction's work.
        let step = code.step_at(address);
        let points = || code.frames_of(step.unwrap_or(StepId(0))).take(MAX_FRAMES);
        self.seen.extend(points().map(|point| Seen {
            key: (point.place.code, point.offset),
            source: Source::Inlined { map, line: point.place.line },
        }));
        let (instruction, span) =
            step.and(points().next()).map_or(("", [0; 4]), |point| (point.instruction, point.span));
        let is_root = |frame: Frame| frame.any_code().is_some_and(|it| it.address() == code.root);
        let root = thread.frames().take(MOST_ABOVE_ROOT).position(is_root);
        self.see_real_frames(thread, root.map_or(0, |root| root + 1));
        let tier = if in_callee { Tier::InC } else { Tier::Compiled };
        let activity = Activity { tier, is_in_region: true, instruction: instruction.into(), span, hindrance: None };
        (!self.seen.is_empty()).then_some(activity)
    }
}

impl Writer {
    fn add_sample(&mut self, seen: &[Seen], maps: &[Arc<CodeMap>], weight: Duration, activity: Activity) {
        let shared = seen.iter().rev().zip(&self.keys).take_while(|(frame, key)| frame.key == **key).count();
        self.keys.truncate(shared);
        // These are moved out, so that a record can borrow them while it is added.
        let (mut places, mut names) = (std::mem::take(&mut self.places), std::mem::take(&mut self.names));
        places.clear();
        let mut is_written = true;
        for &Seen { key: key @ (id, offset), source } in seen.iter().rev().skip(shared) {
            if self.defined.len() >= MAX_CODES {
                self.defined.clear();
            }
            let is_new = self.defined.insert(id);
            let (line, known) = match source {
                Source::Real(code) => {
                    is_new.then(|| names.copy(code));
                    (code.line_at(offset).unwrap_or(code.first_line()), &names)
                }
                Source::Inlined { map, line } => (line, &maps[map].names[&id]),
            };
            is_written &= !is_new || self.add(&known.record(id));
            self.keys.push(key);
            places.push(Place { code: id, line });
        }
        let (weight, frames) = (weight.as_micros().try_into().unwrap_or(u32::MAX), places.as_slice().into());
        let sample = Sample { at: super::now(), weight, shared: shared as u16, frames, activity };
        // The next sample must not rely on what has been lost.
        if !(is_written && self.add(&Record::Sample(sample)) & self.flush()) {
            self.keys.clear();
            self.defined.clear();
        }
        (self.places, self.names) = (places, names);
    }

    /// The buffer has room for the largest record.
    fn add(&mut self, record: &Record) -> bool {
        let attempt = |writer: &mut Writer| {
            let size = postcard::to_slice(record, &mut writer.buffer[writer.used..]).map(|bytes| bytes.len());
            size.map(|size| writer.used += size).is_ok()
        };
        attempt(self) || self.flush() && attempt(self)
    }

    fn flush(&mut self) -> bool {
        files::append(&self.path, &self.buffer[..std::mem::take(&mut self.used)]).is_ok()
    }
}
