//! Takes notes on a run for `uoplift record`, `explain` and `report`. Unless started, it does nothing.
//!
//! It keeps every version of every region, so their counters can be read at the end and no
//! address in the profile is ever reused.

mod profiler;
mod sites;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::region::Region;
use super::{jit, unit};
use crate::compiler::ir::ExitKind;
use crate::compiler::trace::text::TraceFile;
use crate::compiler::trace::{ConstId, Step, Trace};
use crate::cpython::bytecode::{self, Decoded};
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::runtime;
use crate::cpython::sys::Ptr;
use crate::engine::journal::{self, Compilation, Journal, Line, Obstacle, Samples};
use crate::engine::policy::EntryKind;
use crate::engine::stats::Location;
use crate::layout::Key;
use crate::reasons::Reason;
use crate::uops::Expansion;
use crate::wording::say;

/// Describes the frame that a region is being entered with. It is given the file to write, the
/// frame, its stack, and the code objects that the trace runs through. It may run Python code.
pub type Capture = Box<dyn Fn(PathBuf, Frame, &[StackRef], &[Obj])>;

type ObstacleKey = (Line, Reason, Option<&'static str>);

struct Version {
    region: Rc<Region>,
    trace: Trace,
    compilation: Compilation,
}

pub struct Observer {
    folder: PathBuf,
    /// A forked child must not write into the folder.
    process: u32,
    started: Instant,
    capture: Option<Capture>,
    capturing: Cell<bool>,
    /// The number of the region that starts at each place and offset.
    numbers: RefCell<BTreeMap<(Location, u32), usize>>,
    /// For each region, the code objects that its captured state covers.
    covered: RefCell<BTreeMap<usize, Vec<Obj>>>,
    versions: RefCell<Vec<Version>>,
    sites: RefCell<sites::Sites>,
    obstacles: RefCell<BTreeMap<ObstacleKey, u64>>,
}

fn observer() -> Option<&'static Observer> {
    jit().observer.get().filter(|observer| observer.process == std::process::id())
}

/// The interpreter must have been bound.
pub fn start(folder: PathBuf, capture: Option<Capture>, profile: bool) -> std::io::Result<()> {
    jit().observer.get_or_init(|| Observer {
        folder,
        process: std::process::id(),
        started: Instant::now(),
        capture,
        capturing: Cell::new(false),
        numbers: RefCell::default(),
        covered: RefCell::default(),
        versions: RefCell::default(),
        sites: RefCell::default(),
        obstacles: RefCell::default(),
    });
    if profile { profiler::start() } else { Ok(()) }
}

pub fn is_on() -> bool {
    observer().is_some()
}

/// Whether the Python code that is running is the observer's own, which is not to be recorded.
pub fn is_capturing() -> bool {
    observer().is_some_and(|observer| observer.capturing.get())
}

fn line_of(code: Obj, offset: u32) -> Line {
    let text = |member| code.get::<Obj>(member).text(4096);
    let line = unit(code).line(offset);
    Line { file: text(Key::PyCodeObject_co_filename), line, function: text(Key::PyCodeObject_co_qualname) }
}

/// The recorder needs a new step for this instruction.
pub fn meeting(frame: Frame, instruction: &Decoded) -> Option<sites::SiteId> {
    observer()?.sites.borrow_mut().note_operands(frame, instruction)
}

/// The instruction has run by this expansion.
pub fn expanded(site: Option<sites::SiteId>, expansion: &Expansion) {
    if let Some((observer, site)) = observer().zip(site) {
        observer.sites.borrow_mut().note_expansion(site, expansion);
    }
}

/// The recorder has given up, and the interpreter goes on at `next` or handles an exception.
pub fn abandoned(thread: Thread, next: Ptr, reason: Reason, detail: Option<&'static str>) {
    if is_on() {
        let (frame, code) = (thread.frame(), thread.frame().code());
        let at = next.non_null().unwrap_or_else(|| frame.get(Key::_PyInterpreterFrame_instr_ptr));
        obstacle(code, bytecode::offset_of(code, at), reason, detail);
    }
}

pub fn obstacle(code: Obj, offset: u32, reason: Reason, detail: Option<&'static str>) {
    if let Some(observer) = observer() {
        *observer.obstacles.borrow_mut().entry((line_of(code, offset), reason, detail)).or_default() += 1;
    }
}

pub(super) fn installed(region: &Rc<Region>, head: u32, trace: &Trace, took: Duration) {
    let Some(observer) = observer() else { return };
    let mut numbers = observer.numbers.borrow_mut();
    let fresh = numbers.len();
    let number = *numbers.entry((region.location.clone(), head)).or_insert(fresh);
    let (at, code_bytes) = (observer.started.elapsed().as_secs_f64(), region.compiled().code_size());
    let compilation = Compilation { region: number, at, seconds: took.as_secs_f64(), code_bytes, until: None };
    let version = Version { region: region.clone(), trace: trace.clone(), compilation };
    profiler::add_code(region.compiled().addresses());
    // The process may end without warning.
    observer.write_trace(&version);
    observer.versions.borrow_mut().push(version);
}

/// An entry is about to run `new` in place of `old`. Returns what it should call instead of the new code, if anything.
pub(super) fn replacing(old: Option<&Rc<Region>>, new: Option<&Rc<Region>>) -> Option<runtime::Entry> {
    let observer = observer()?;
    let mut versions = observer.versions.borrow_mut();
    if let Some(version) = old.and_then(|old| find(&mut versions, old)) {
        version.compilation.until = Some(observer.started.elapsed().as_secs_f64());
    }
    let version = find(&mut versions, new?).filter(|_| observer.capture.is_some())?;
    let is_covered = observer.covered.borrow().get(&version.compilation.region) == Some(&codes(&version.trace));
    (!is_covered).then_some(capture_and_enter)
}

fn find<'a>(versions: &'a mut [Version], region: &Rc<Region>) -> Option<&'a mut Version> {
    versions.iter_mut().rev().find(|version| Rc::ptr_eq(&version.region, region))
}

/// They are alive while the region is valid.
fn codes(trace: &Trace) -> Vec<Obj> {
    let mut ids: Vec<ConstId> = trace.steps().iter().map(|step| step.code).filter(|id| id.known().is_none()).collect();
    ids.sort_unstable();
    ids.dedup();
    ids.into_iter().map(|id| Obj(Ptr(trace.constants()[id].address))).collect()
}

/// Stands in for a region's code until it is first entered.
extern "C" fn capture_and_enter(frame: Frame, thread: Thread) -> usize {
    let unit = unit(frame.code());
    let offset = bytecode::offset_of(unit.code, frame.get(Key::_PyInterpreterFrame_instr_ptr));
    // A frame that compiled code calls or resumes has not reached its site.
    let at_site = unit.entries().iter().find(|entry| entry.has_site_at(offset));
    let entry =
        at_site.or_else(|| unit.entries().iter().find(|entry| entry.kind != EntryKind::Loop && entry.head > offset));
    let entry = entry.expect("only an entry leads here");
    let stack = frame.slot(frame.local_count()).slice::<StackRef>(entry.stack_depth.get() as usize);
    if let (Some(observer), Some(region)) = (observer(), entry.region()) {
        observer.capture(&region, frame, stack);
    }
    // Other threads may have run, and replaced the region.
    match entry.region() {
        Some(region) => {
            entry.set_machine_code(Some(region.machine_code()));
            region.machine_code()(frame, thread)
        }
        None => {
            frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot(frame.local_count() + stack.len() as i64));
            frame.instruction(entry.head).0 | 1
        }
    }
}

impl Observer {
    fn capture(&self, region: &Rc<Region>, frame: Frame, stack: &[StackRef]) {
        let found = find(&mut self.versions.borrow_mut(), region).map(|it| (it.compilation.region, codes(&it.trace)));
        if let (Some(capture), Some((number, codes))) = (&self.capture, found)
            && !self.capturing.replace(true)
        {
            capture(self.folder.join(journal::state_file(number)), frame, stack, &codes);
            self.capturing.set(false);
            self.covered.borrow_mut().insert(number, codes);
        }
    }

    fn write_trace(&self, version: &Version) {
        let Version { region, trace, compilation } = version;
        let mut steps: Vec<Step> = trace.steps().to_vec();
        let mut exits = BTreeMap::<_, BTreeMap<_, u64>>::new();
        for (_, exit) in region.compiled().exits().filter(|(_, exit)| exit.count > 0) {
            *exits.entry(exit.step).or_default().entry(exit.kind.reason().name().to_owned()).or_default() += exit.count;
            if let ExitKind::Unrecorded(link) = exit.kind {
                let count = &mut steps[exit.step.index()].counts[link as usize];
                *count = count.saturating_add(exit.count.try_into().unwrap_or(u32::MAX));
            }
        }
        let counted = Trace::new(trace.layout(), trace.constants().clone(), trace.stack_depth(), steps);
        let file = TraceFile { runs: Some(region.runs()), exits, ..counted.expect("only counts have changed").into() };
        let (draft, path) = (self.folder.join("draft"), self.folder.join(journal::trace_file(compilation.region)));
        if let Err(error) = std::fs::write(&draft, file.print()).and_then(|()| std::fs::rename(&draft, &path)) {
            say(&format!("cannot write {}: {error}", path.display()));
        }
    }
}

/// Ends the profile, writes the last trace of each region that ran with its counts, and returns the rest.
pub fn finish() -> Option<Journal> {
    let observer = observer()?;
    let (versions, seconds) = (observer.versions.borrow(), observer.started.elapsed().as_secs_f64());
    let mut lines = BTreeMap::<Line, Samples>::new();
    let (profile, cpu_seconds) = profiler::finish(&versions);
    profile.into_iter().for_each(|(line, samples)| *lines.entry(line).or_default() += samples);
    let (ran, unused): (Vec<_>, Vec<_>) = versions.iter().partition(|version| version.region.runs() > 0);
    let last: BTreeMap<_, _> =
        unused.into_iter().chain(ran).map(|version| (version.compilation.region, version)).collect();
    last.values().for_each(|version| observer.write_trace(version));
    let obstacles = observer.obstacles.take().into_iter().map(|((at, reason, detail), count)| Obstacle {
        at,
        reason,
        detail: detail.map(str::to_owned),
        count,
    });
    Some(Journal {
        seconds,
        cpu_seconds,
        monitored: bytecode::interpreter_obstacle(Thread::current()).is_some(),
        lines: lines.into_iter().collect(),
        sites: observer.sites.take().into_list(),
        obstacles: obstacles.collect(),
        compilations: versions.iter().map(|version| version.compilation.clone()).collect(),
    })
}
