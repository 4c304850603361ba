//! A sampling profiler that tells compiled code, the interpreter and C code apart.
//!
//! A timer on the process's CPU time sends a signal. The handler unwinds the C stack until it meets
//! a region's code or the interpreter's innermost activation, whichever comes first. It allocates
//! nothing, and drops a sample rather than wait for the lock.

use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use arrayvec::ArrayString;
use rustc_hash::FxHashMap;

use super::Version;
use crate::compiler::codegen;
use crate::cpython::{Gil, Str, Thread, bytecode};
use crate::os::clock::process_cpu_time;
use crate::os::profiling::{CpuTimer, NativeFrame, walk_stack};
use crate::runtime::RegionOwner;
use crate::tools::journal::{Line, Samples};

const PERIOD: Duration = Duration::from_millis(1);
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
    _timer: CpuTimer,
    cpu_at_start: f64,
    /// The addresses of each version's code.
    regions: Vec<Range<usize>>,
    spots: FxHashMap<Spot, u64>,
    /// The file and function of each code object.
    names: FxHashMap<u32, (ArrayString<512>, ArrayString<128>)>,
}

/// A signal handler gets no context.
static PROFILE: Mutex<Option<Profile>> = Mutex::new(None);

fn cpu_seconds() -> f64 {
    process_cpu_time().as_secs_f64()
}

pub fn start(_: Gil) -> io::Result<()> {
    // SAFETY: see the top of this file.
    let _timer = unsafe { CpuTimer::start(PERIOD, tick) }?;
    let spots = FxHashMap::with_capacity_and_hasher(MAX_SPOTS, Default::default());
    let names = FxHashMap::with_capacity_and_hasher(MAX_CODES, Default::default());
    let profile = Profile { _timer, cpu_at_start: cpu_seconds(), regions: Vec::new(), spots, names };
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

    /// Says whether the walk goes on.
    fn visit(&mut self, NativeFrame { address, was_interrupted, stack }: NativeFrame) -> bool {
        if self.depth.is_some() && stack > self.limit {
            self.ending = Some(Ending::Interpreter);
        } else if self.depth.is_some() || was_interrupted {
            let in_callee = self.depth.is_some();
            (self.depth, self.stack) = (Some(self.depth.map_or(0, |depth| depth + 1)), stack);
            // A return address lies just past the call.
            self.ending = self.spot(address.wrapping_sub(in_callee.into()), in_callee).map(Ending::Region);
        }
        self.ending.is_none()
    }

    /// The unwinder stopped in code without a table: a stub that a region called, or the JIT's way in.
    fn beyond_stub(&self) -> Option<Spot> {
        let words = (self.limit.saturating_sub(self.stack) / 8).min(STUB_FRAME_WORDS);
        // SAFETY: the words lie between two frames of this thread's stack.
        let stack =
            (self.stack != 0).then(|| unsafe { std::slice::from_raw_parts(self.stack as *const usize, words) })?;
        stack.iter().find_map(|&word| self.spot(word.wrapping_sub(1), false))
    }
}

extern "C" fn tick(_: i32) {
    let Ok(mut profile) = PROFILE.try_lock() else { return };
    let Some(profile) = profile.as_mut().filter(|profile| profile.spots.len() < MAX_SPOTS) else { return };
    // SAFETY: `start` had a token, and `locate` only reads frames and their code.
    if let Some(spot) = unsafe { Thread::interrupted() }.and_then(|thread| profile.locate(thread)) {
        *profile.spots.entry(spot).or_default() += 1;
    }
}

fn copy_text<const N: usize>(text: Str) -> ArrayString<N> {
    let mut copy = ArrayString::new();
    let _ = text.code_points().filter_map(char::from_u32).try_for_each(|character| copy.try_push(character));
    copy
}

impl Profile {
    fn locate(&mut self, thread: Thread) -> Option<Spot> {
        // Each activation of the interpreter keeps such a frame among its C locals.
        let limit = thread.frames().find(|frame| frame.is_entry())?.address();
        let mut walk = Walk { regions: &self.regions, limit, depth: None, stack: 0, ending: None };
        walk_stack(|frame| walk.visit(frame));
        let depth = match (walk.ending, walk.ending.is_none().then(|| walk.beyond_stub()).flatten()) {
            (Some(Ending::Region(spot)), _) | (_, Some(spot)) => return Some(spot),
            (Some(Ending::Interpreter), _) => walk.depth?.min(DEEP_IN_C),
            (None, None) => 1,
        };
        let (frame, code) =
            thread.frames().find_map(|frame| Some((frame, frame.any_code().filter(|code| !code.is_hidden())?)))?;
        let (at, version) = (frame.instruction(), code.version());
        if !code.contains(at) || self.names.len() >= MAX_CODES && !self.names.contains_key(&version) {
            return None;
        }
        self.names.entry(version).or_insert_with(|| (copy_text(code.file()), copy_text(code.qualified_name())));
        let line = code.line_at(code.offset_of(at)).unwrap_or(code.first_line());
        Some(Spot::Interpreted { code: version, line, opcode: code.unit(code.offset_of(at)).opcode, depth })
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
pub fn finish(gil: Gil, versions: &[Version]) -> (Vec<(Line, Samples)>, f64) {
    let Some(profile) = PROFILE.lock().expect("nothing panics under the lock").take() else { return (Vec::new(), 0.0) };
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
                let in_c = depth >= DEEP_IN_C || depth > 0 && calls_c(bytecode::opcode_name(gil, opcode));
                (line, if in_c { Samples { native: count, ..none } } else { Samples { interpreted: count, ..none } })
            }
        })
    };
    (profile.spots.iter().filter_map(resolve).collect(), cpu_seconds() - profile.cpu_at_start)
}
