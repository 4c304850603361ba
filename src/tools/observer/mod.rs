//! Takes notes on a run for `uoplift record`, `explain` and `report`.
//!
//! It keeps every version of every region, so their counters can be read at the end and no address in the profile is
//! ever reused.

mod profiler;
mod sites;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::journal::{self, Compilation, Journal, Line, Obstacle, Samples};
use crate::compiler::ir::ExitKind;
use crate::compiler::trace::text::TraceFile;
use crate::compiler::trace::{ConstId, Step, Trace};
use crate::cpython::bytecode::Decoded;
use crate::cpython::numpy::Numpy;
use crate::cpython::{Code, Frame, Gil, Slot, Thread, monitoring};
use crate::driver::{Jit, Observer, Region};
use crate::policy::stats::Location;
use crate::reasons::Reason;
use crate::recorder::constants::MAX_PATH;
use crate::runtime::RegionOwner;
use crate::uops::Expansion;
use crate::wording::say;

/// Describes the frame that a region is being entered with. It is given the file to write, the frame, its stack, and the
/// code objects that the trace runs through. It may run Python code.
pub type Capture = Box<dyn Fn(PathBuf, Frame, &[Slot], &[Code])>;

type ObstacleKey = (Line, Reason, Option<&'static str>);

struct Version {
    region: Rc<Region>,
    trace: Trace,
    compilation: Compilation,
}

impl Version {
    /// The region must be valid.
    fn codes(&self) -> Vec<Code> {
        let mut ids: Vec<ConstId> =
            self.trace.steps().iter().map(|step| step.code).filter(|id| id.known().is_none()).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().map(|id| self.region.code_object(id)).collect()
    }
}

struct Notes {
    jit: &'static Jit,
    folder: PathBuf,
    started: Instant,
    capture: Option<Capture>,
    is_capturing: Cell<bool>,
    /// The number of the region that starts at each place and offset.
    numbers: RefCell<BTreeMap<(Location, u32), usize>>,
    /// For each region, the code objects that its captured state covers.
    covered: RefCell<BTreeMap<usize, Vec<Code>>>,
    versions: RefCell<Vec<Version>>,
    sites: RefCell<sites::Sites>,
    obstacles: RefCell<BTreeMap<ObstacleKey, u64>>,
}

pub fn start(gil: Gil, folder: PathBuf, capture: Option<Capture>, profile: bool) -> std::io::Result<()> {
    let jit = Jit::of(gil);
    jit.observe(Box::new(Notes {
        jit,
        folder,
        started: Instant::now(),
        capture,
        is_capturing: Cell::new(false),
        numbers: RefCell::default(),
        covered: RefCell::default(),
        versions: RefCell::default(),
        sites: RefCell::default(),
        obstacles: RefCell::default(),
    }));
    if profile { profiler::start(gil) } else { Ok(()) }
}

fn find<'a>(versions: &'a mut [Version], region: &Rc<Region>) -> Option<&'a mut Version> {
    versions.iter_mut().rev().find(|version| Rc::ptr_eq(&version.region, region))
}

impl Observer for Notes {
    fn is_running_python(&self) -> bool {
        self.is_capturing.get()
    }

    fn meets(&self, frame: Frame, instruction: &Decoded) {
        self.sites
            .borrow_mut()
            .note_operands(frame, instruction, || self.line_of(frame.code(), instruction.position.offset));
    }

    fn expanded(&self, code_version: u32, instruction: &Decoded, expansion: &Expansion) {
        self.sites.borrow_mut().note_expansion((code_version, instruction.position.offset), expansion);
    }

    fn obstacle(&self, code: Code, offset: u32, reason: Reason, detail: Option<&'static str>) {
        *self.obstacles.borrow_mut().entry((self.line_of(code, offset), reason, detail)).or_default() += 1;
    }

    fn installed(&self, region: &Rc<Region>, head: u32, trace: &Trace, took: Duration) {
        let mut numbers = self.numbers.borrow_mut();
        let fresh = numbers.len();
        let number = *numbers.entry((region.location.clone(), head)).or_insert(fresh);
        let (at, code_bytes) = (self.started.elapsed().as_secs_f64(), region.compiled().code_size());
        let compilation = Compilation { region: number, at, seconds: took.as_secs_f64(), code_bytes, until: None };
        let version = Version { region: region.clone(), trace: trace.clone(), compilation };
        profiler::add_code(region.compiled().addresses());
        // The process may end without warning.
        self.write_trace(&version);
        self.versions.borrow_mut().push(version);
    }

    fn replacing(&self, old: Option<&Rc<Region>>, new: Option<&Rc<Region>>) -> bool {
        let mut versions = self.versions.borrow_mut();
        if let Some(version) = old.and_then(|old| find(&mut versions, old)) {
            version.compilation.until = Some(self.started.elapsed().as_secs_f64());
        }
        let version = new.and_then(|new| find(&mut versions, new)).filter(|_| self.capture.is_some());
        version.is_some_and(|version| self.covered.borrow().get(&version.compilation.region) != Some(&version.codes()))
    }

    fn entering(&self, region: &Rc<Region>, frame: Frame, stack: &[Slot]) {
        let found = find(&mut self.versions.borrow_mut(), region).map(|it| (it.compilation.region, it.codes()));
        if let (Some(capture), Some((number, codes))) = (&self.capture, found)
            && !self.is_capturing.replace(true)
        {
            capture(self.folder.join(journal::state_file(number)), frame, stack, &codes);
            self.is_capturing.set(false);
            self.covered.borrow_mut().insert(number, codes);
        }
    }
}

impl Notes {
    fn line_of(&self, code: Code, offset: u32) -> Line {
        Line {
            file: code.file().text(MAX_PATH),
            line: self.jit.facts(code).line(offset),
            function: code.qualified_name().text(MAX_PATH),
        }
    }

    fn write_trace(&self, version: &Version) {
        let Version { region, trace, compilation } = version;
        let mut steps: Vec<Step> = trace.steps().to_vec();
        let mut exits = BTreeMap::<_, BTreeMap<_, u64>>::new();
        for exit in region.exits_taken() {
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
pub fn finish(gil: Gil) -> Option<Journal> {
    let observer = (Jit::of(gil).observer()? as &dyn Any).downcast_ref::<Notes>()?;
    let (versions, seconds) = (observer.versions.borrow(), observer.started.elapsed().as_secs_f64());
    let mut lines = BTreeMap::<Line, Samples>::new();
    let (profile, cpu_seconds) = profiler::finish(gil, &versions);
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
        monitored: monitoring::interpreter_obstacle(Thread::current(gil)).is_some(),
        numpy_difference: Numpy::difference(gil).map(str::to_owned),
        lines: lines.into_iter().collect(),
        sites: observer.sites.take().into_list(),
        obstacles: obstacles.collect(),
        compilations: versions.iter().map(|version| version.compilation.clone()).collect(),
    })
}
