//! A sampling profiler that tells compiled code, the interpreter and C code apart.
//!
//! A timer on the process's CPU time sends a signal. The handler unwinds the C stack until it meets
//! a region's code or the interpreter's innermost activation, whichever comes first. It allocates
//! nothing, and drops a sample rather than wait for the lock.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::sync::Mutex;

use arrayvec::ArrayString;
use rustc_hash::FxHashMap;

use super::Version;
use crate::compiler::codegen;
use crate::cpython::bytecode;
use crate::cpython::frame::{Frame, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::cpython::worker::process_cpu_time;
use crate::engine::journal::{Line, Samples};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn PyGILState_GetThisThreadState() -> Thread;
    fn PyCode_Addr2Line(code: Obj, byte_offset: i32) -> i32;
    fn PyUnicode_ReadChar(text: Obj, index: isize) -> u32;
}

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> i32, walk: *mut c_void) -> i32;
    fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: *mut i32) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

const PERIOD_NANOSECONDS: i64 = 1_000_000;
const MAX_SPOTS: usize = 1 << 16;
const MAX_CODES: usize = 1 << 12;
/// How much of the stack above a stub, which has no unwind table, may hold its return address.
const STUB_FRAME_WORDS: usize = 96;
/// Under an instruction other than a call, fewer C frames than this are the interpreter's own routines.
const DEEP_IN_C: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Spot {
    /// In a version of a region, or in something that it called directly.
    Compiled { version: usize, offset: u32, in_callee: bool },
    /// In code with this `co_version`. `depth` counts the C frames above the interpreter's.
    Interpreted { code: u32, line: u32, opcode: u8, depth: usize },
}

struct Profile {
    timer: usize,
    cpu_at_start: f64,
    /// The addresses of each version's code.
    regions: Vec<Range<usize>>,
    spots: FxHashMap<Spot, u64>,
    /// The file and function of each code object.
    names: FxHashMap<u32, (ArrayString<512>, ArrayString<128>)>,
}

static PROFILE: Mutex<Option<Profile>> = Mutex::new(None);

fn cpu_seconds() -> f64 {
    process_cpu_time().as_secs_f64()
}

pub fn start() -> io::Result<()> {
    // The unwinder sets itself up on first use, which a handler may not do.
    Walk { regions: &[], limit: 0, depth: None, stack: 0, ending: None }.run();
    // Programs have uses for SIGPROF. Neither a fork nor an exec inherits this kind of timer.
    let signal = libc::SIGRTMAX() - 1;
    let period = libc::timespec { tv_sec: 0, tv_nsec: PERIOD_NANOSECONDS };
    let mut timer = std::ptr::null_mut();
    // SAFETY: these are plain C structs, and the handler does only what a handler may.
    let failed = unsafe {
        let (mut action, mut event): (libc::sigaction, libc::sigevent) = (std::mem::zeroed(), std::mem::zeroed());
        (action.sa_sigaction, action.sa_flags) = (tick as *const () as usize, libc::SA_RESTART);
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
        let schedule = libc::itimerspec { it_interval: period, it_value: period };
        libc::sigaction(signal, &action, std::ptr::null_mut()) != 0
            || libc::timer_create(libc::CLOCK_PROCESS_CPUTIME_ID, &mut event, &mut timer) != 0
            || libc::timer_settime(timer, 0, &schedule, std::ptr::null_mut()) != 0
    };
    if failed {
        return Err(io::Error::last_os_error());
    }
    let spots = FxHashMap::with_capacity_and_hasher(MAX_SPOTS, Default::default());
    let names = FxHashMap::with_capacity_and_hasher(MAX_CODES, Default::default());
    let profile = Profile { timer: timer as usize, cpu_at_start: cpu_seconds(), regions: Vec::new(), spots, names };
    *PROFILE.lock().expect("nothing panics under the lock") = Some(profile);
    Ok(())
}

/// Tells of the next version of a region.
pub fn add_code(addresses: Range<usize>) {
    if let Some(profile) = &mut *PROFILE.lock().expect("nothing panics under the lock") {
        profile.regions.push(addresses);
    }
}

/// Where the unwinder has got to.
struct Walk<'a> {
    regions: &'a [Range<usize>],
    /// An address within the C frame of the interpreter's innermost activation.
    limit: usize,
    /// The frames passed since the one that the signal interrupted, once that has been reached.
    depth: Option<usize>,
    stack: usize,
    ending: Option<Ending>,
}

#[derive(Clone, Copy)]
enum Ending {
    Region(Spot),
    Interpreter,
}

impl Walk<'_> {
    fn spot(&self, address: usize, in_callee: bool) -> Option<Spot> {
        let version = self.regions.iter().rposition(|code| code.contains(&address))?;
        Some(Spot::Compiled { version, offset: (address - self.regions[version].start) as u32, in_callee })
    }

    fn run(&mut self) {
        extern "C" fn visit(context: *mut c_void, walk: *mut c_void) -> i32 {
            let mut was_interrupted = 0;
            // SAFETY: the unwinder supplies its context and passes our pointer on.
            let (walk, address, stack) = unsafe {
                (&mut *walk.cast::<Walk>(), _Unwind_GetIPInfo(context, &mut was_interrupted), _Unwind_GetCFA(context))
            };
            if walk.depth.is_some() && stack > walk.limit {
                walk.ending = Some(Ending::Interpreter);
            } else if walk.depth.is_some() || was_interrupted != 0 {
                let in_callee = walk.depth.is_some();
                (walk.depth, walk.stack) = (Some(walk.depth.map_or(0, |depth| depth + 1)), stack);
                // A return address lies just past the call.
                walk.ending = walk.spot(address.wrapping_sub(in_callee.into()), in_callee).map(Ending::Region);
            }
            walk.ending.is_some().into()
        }
        // SAFETY: `visit` is given `self`, which outlives the call.
        unsafe { _Unwind_Backtrace(visit, std::ptr::from_mut(self).cast()) };
    }

    /// The unwinder stopped in code without a table: a stub that a region called, or the JIT's way in.
    fn beyond_stub(&self) -> Option<Spot> {
        let words = (self.limit.saturating_sub(self.stack) / 8).min(STUB_FRAME_WORDS);
        let stack = Ptr(self.stack).non_null()?.slice::<usize>(words);
        stack.iter().find_map(|&word| self.spot(word.wrapping_sub(1), false))
    }
}

extern "C" fn tick(_: i32) {
    let Ok(mut profile) = PROFILE.try_lock() else { return };
    let Some(profile) = profile.as_mut().filter(|profile| profile.spots.len() < MAX_SPOTS) else { return };
    if let Some(spot) = PyGILState_GetThisThreadState().non_null().and_then(|thread| profile.locate(Thread(thread))) {
        *profile.spots.entry(spot).or_default() += 1;
    }
}

fn copy_text<const N: usize>(text: Obj) -> ArrayString<N> {
    let mut copy = ArrayString::new();
    let characters = (0..text.get::<isize>(Key::PyASCIIObject_length)).map(|index| PyUnicode_ReadChar(text, index));
    let _ = characters.filter_map(char::from_u32).try_for_each(|character| copy.try_push(character));
    copy
}

impl Profile {
    fn locate(&mut self, thread: Thread) -> Option<Spot> {
        let present = |frame: Frame| frame.non_null().map(Frame);
        let frames = || std::iter::successors(present(thread.frame()), |frame| present(frame.previous()));
        let is_entry = |frame: &Frame| frame.is_entry();
        // Each activation of the interpreter keeps such a frame among its C locals.
        let limit = frames().find(is_entry)?.0.0;
        let mut walk = Walk { regions: &self.regions, limit, depth: None, stack: 0, ending: None };
        walk.run();
        let depth = match (walk.ending, walk.ending.is_none().then(|| walk.beyond_stub()).flatten()) {
            (Some(Ending::Region(spot)), _) | (_, Some(spot)) => return Some(spot),
            (Some(Ending::Interpreter), _) => walk.depth?.min(DEEP_IN_C),
            (None, None) => 1,
        };
        let has_source = |code: Obj| !code.is_null() && code.is_a(Known::Code) && !code.is_hidden_code();
        let frame = frames().find(|frame| !is_entry(frame) && has_source(frame.code()))?;
        let (code, at) = (frame.code(), frame.get::<Ptr>(Key::_PyInterpreterFrame_instr_ptr));
        let offset = (at >= frame.instruction(0)).then(|| bytecode::offset_of(code, at))?;
        let version = code.get(Key::PyCodeObject_co_version);
        if offset as usize >= code.size() || self.names.len() >= MAX_CODES && !self.names.contains_key(&version) {
            return None;
        }
        let (file, function) = (code.get(Key::PyCodeObject_co_filename), code.get(Key::PyCodeObject_co_qualname));
        self.names.entry(version).or_insert_with(|| (copy_text(file), copy_text(function)));
        let line = u32::try_from(PyCode_Addr2Line(code, 2 * offset as i32)).ok().filter(|&line| line > 0);
        let line = line.unwrap_or_else(|| code.get(Key::PyCodeObject_co_firstlineno));
        Some(Spot::Interpreted { code: version, line, opcode: at.read(), depth })
    }
}

/// Whether the interpreter's instruction, as it has specialized it, calls C code.
fn calls_c(name: &str) -> bool {
    let calls_python = !name.contains("NON_PY") && ["_PY", "BOUND", "ALLOC"].iter().any(|part| name.contains(part));
    let works_in_bulk = ["IMPORT", "CONTAINS", "SLICE", "LIST_EXTEND", "UPDATE", "STRING", "FORMAT"];
    name.starts_with("CALL") && !calls_python || works_in_bulk.iter().any(|part| name.contains(part))
}

/// The line that a region's code came from.
fn source_of(version: &Version, offset: u32) -> Option<Line> {
    let (trace, origin) = (&version.trace, codegen::origin_at(version.region.compiled().origins(), offset));
    // The prologue and glue have no line, so their time goes to the region's first.
    let step = origin.map(|origin| trace.step(origin.step)).filter(|step| step.position.line != 0);
    let step = step.unwrap_or(&trace.steps()[0]);
    let code = trace.constants().code(step.code)?;
    Some(Line { file: code.file.clone(), line: step.position.line, function: code.name.clone() })
}

/// Stops sampling. Returns the samples and the CPU time that they cover.
pub fn finish(versions: &[Version]) -> (Vec<(Line, Samples)>, f64) {
    let Some(profile) = PROFILE.lock().expect("nothing panics under the lock").take() else { return (Vec::new(), 0.0) };
    // SAFETY: the timer is the one that `start` made.
    unsafe { libc::timer_delete(profile.timer as libc::timer_t) };
    let resolve = |(&spot, &count): (&Spot, &u64)| {
        let none = Samples::default();
        Some(match spot {
            Spot::Compiled { version, offset, in_callee } => {
                let samples =
                    if in_callee { Samples { native: count, ..none } } else { Samples { compiled: count, ..none } };
                (source_of(&versions[version], offset)?, samples)
            }
            Spot::Interpreted { code, line, opcode, depth } => {
                let (file, function) = profile.names.get(&code)?;
                let line = Line { file: file.to_string(), line, function: function.to_string() };
                let in_c = depth >= DEEP_IN_C || depth > 0 && calls_c(bytecode::opcode_name(opcode));
                (line, if in_c { Samples { native: count, ..none } } else { Samples { interpreted: count, ..none } })
            }
        })
    };
    (profile.spots.iter().filter_map(resolve).collect(), cpu_seconds() - profile.cpu_at_start)
}
