//! Takes notes on a process for `uoplift record`, `explain` and `report`.
//!
//! It keeps every version of every region, so their counters can be read at any time and no address in the profile is
//! ever reused.

mod code_map;
mod profiler;
mod sites;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use self::code_map::CodeMap;
use self::profiler::Profiler;
use self::writer::{Writer, complain};
use super::journal::{self, Compilation, Counts, Exit, Microseconds, Obstacle, Place, Record};
use crate::compiler::ir::ExitKind;
use crate::compiler::trace::{ConstId, Trace, text};
use crate::cpython::bytecode::Decoded;
use crate::cpython::numpy::Numpy;
use crate::cpython::{Code, Frame, Gil, Slot};
use crate::driver::{Jit, Keeper, Kept, Observer, Region};
use crate::os::clock;
use crate::policy::checkpoints::Moment;
use crate::policy::stats::Location;
use crate::reasons::Reason;
use crate::runtime::RegionOwner;
use crate::uops::Expansion;

/// Describes the frame that a region is being entered with. It is given the file to write, the frame, its stack, and the
/// code objects that the trace runs through. It may run Python code.
pub type Capture = Box<dyn Fn(PathBuf, Frame, &[Slot], &[Code])>;

pub struct Wanted {
    pub profile: bool,
    pub traces: bool,
    pub capture: Option<Capture>,
}

struct Version {
    region: Rc<Region>,
    /// Of its region.
    number: u32,
    map: Arc<CodeMap>,
    codes: Vec<ConstId>,
    /// The runs and exits that a journal has been told of.
    told: (u64, FxHashMap<Exit, u64>),
}

impl Version {
    /// The region must be valid.
    fn codes(&self) -> Vec<Code> {
        self.codes.iter().map(|&id| self.region.code_object(id)).collect()
    }

    /// The runs and exits since the last call.
    fn take_counts(&mut self) -> (u64, Vec<(Exit, u64)>) {
        let mut exits = FxHashMap::<Exit, u64>::default();
        for taken in self.region.exits_taken() {
            let place = self.map.frames_of(taken.step).next().map(|point| point.place);
            let link = if let ExitKind::Unrecorded(link) = taken.kind { Some(link) } else { None };
            *exits.entry(Exit { step: taken.step, place, reason: taken.kind.reason(), link }).or_default() +=
                taken.count;
        }
        let (runs_before, before) = std::mem::replace(&mut self.told, (self.region.runs(), exits));
        let since = |(exit, count): (&Exit, &u64)| (*exit, count - before.get(exit).unwrap_or(&0));
        (self.told.0 - runs_before, self.told.1.iter().map(since).filter(|&(_, count)| count > 0).collect())
    }
}

struct Notes {
    gil: Gil,
    folder: PathBuf,
    wanted: Wanted,
    is_capturing: Cell<bool>,
    /// A forked child has none if it could not make one.
    journal: RefCell<Option<Writer>>,
    profiler: RefCell<Option<Profiler>>,
    /// The number of the region that starts at each place and offset.
    numbers: RefCell<BTreeMap<(Location, u32), u32>>,
    /// For each region, the code objects that its captured state covers.
    covered: RefCell<BTreeMap<u32, Vec<Code>>>,
    versions: RefCell<Vec<Version>>,
    sites: RefCell<sites::Sites>,
}

fn now() -> Microseconds {
    clock::monotonic().as_micros() as Microseconds
}

pub fn start(gil: Gil, folder: PathBuf, wanted: Wanted) {
    let notes = Rc::new(Notes {
        gil,
        folder,
        wanted,
        is_capturing: Cell::new(false),
        journal: RefCell::default(),
        profiler: RefCell::default(),
        numbers: RefCell::default(),
        covered: RefCell::default(),
        versions: RefCell::default(),
        sites: RefCell::default(),
    });
    stop(gil);
    if notes.begin(None).inspect_err(complain).is_ok() {
        Jit::of(gil).observe(Some(notes.clone()));
        Jit::of(gil).keep(Kept::Notes, Some(notes));
    }
}

pub fn stop(gil: Gil) {
    Jit::of(gil).keep(Kept::Notes, None);
    Jit::of(gil).observe(None);
}

impl Notes {
    fn begin(&self, forked_from: Option<(String, u32)>) -> io::Result<()> {
        let journal = Writer::create(&self.folder, forked_from)?;
        let maps = || self.versions.borrow().iter().map(|version| version.map.clone()).collect();
        let profiler = self.wanted.profile.then(|| Profiler::start(journal.path.clone(), maps()));
        self.journal.replace(Some(journal));
        self.profiler.replace(profiler.transpose()?);
        Ok(())
    }

    fn write<R>(&self, action: impl FnOnce(&mut Writer) -> R) -> Option<R> {
        self.journal.borrow_mut().as_mut().map(action)
    }

    fn place_of(&self, code: Code, offset: u32) -> Place {
        self.write(|journal| journal.define(code));
        // Some instructions have no line, such as those that pass an exception out of a generator.
        let line = Some(Jit::of(self.gil).facts(code).line(offset)).filter(|&line| line != 0 || code.is_hidden());
        Place { code: code.version(), line: line.unwrap_or_else(|| code.first_line()) }
    }

    fn index_of(&self, region: &Rc<Region>) -> Option<usize> {
        self.versions.borrow().iter().rposition(|version| Rc::ptr_eq(&version.region, region))
    }
}

impl Observer for Notes {
    fn is_running_python(&self) -> bool {
        self.is_capturing.get()
    }

    fn meets(&self, frame: Frame, instruction: &Decoded) {
        let place = || self.place_of(frame.code(), instruction.position.offset);
        self.wanted.profile.then(|| self.sites.borrow_mut().note_operands(frame, instruction, place));
    }

    fn expanded(&self, code_version: u32, instruction: &Decoded, expansion: &Expansion) {
        self.sites.borrow_mut().note_expansion((code_version, instruction.position.offset), expansion);
    }

    fn obstacle(&self, code: Code, offset: u32, reason: Reason, detail: Option<&'static str>) {
        let record =
            Record::Obstacle(self.place_of(code, offset), Obstacle { reason, detail: detail.map(str::to_owned) });
        self.write(|journal| journal.add(&record));
    }

    fn installed(&self, region: &Rc<Region>, head: u32, trace: &Trace, took: Duration) {
        let (mut numbers, mut versions) = (self.numbers.borrow_mut(), self.versions.borrow_mut());
        let fresh = numbers.len() as u32;
        let number = *numbers.entry((region.location.clone(), head)).or_insert(fresh);
        let (map, first) = (Arc::new(CodeMap::new(region, trace)), &trace.steps()[0]);
        let start = Place { code: region.code_object(first.code).version(), line: first.position.line };
        let compilation = Compilation {
            version: versions.len() as u32,
            region: number,
            start: (start, region.location.kind.to_string(), head),
            at: now(),
            seconds: took.as_secs_f64(),
            code_bytes: region.compiled().code_size(),
            trace: self.wanted.traces.then(|| text::print(trace)),
            codes: map.names.keys().copied().collect(),
        };
        self.write(|journal| {
            map.names.iter().for_each(|(&id, names)| journal.define_as(id, names));
            journal.add(&Record::Compiled(compilation));
            // A failure is reported at the last checkpoint.
            let _ = journal.flush();
        });
        self.profiler.borrow().iter().for_each(|profiler| profiler.add_code(map.clone()));
        let mut codes: Vec<_> = trace.steps().iter().map(|step| step.code).filter(|id| id.known().is_none()).collect();
        codes.sort_unstable();
        codes.dedup();
        versions.push(Version { region: region.clone(), number, map, codes, told: Default::default() });
    }

    fn replacing(&self, old: Option<&Rc<Region>>, new: Option<&Rc<Region>>) -> bool {
        if let Some(index) = old.and_then(|old| self.index_of(old)) {
            self.write(|journal| journal.add(&Record::Retired { version: index as u32, at: now() }));
        }
        let index = new.filter(|_| self.wanted.capture.is_some()).and_then(|new| self.index_of(new));
        let is_covered = |version: &Version| self.covered.borrow().get(&version.number) == Some(&version.codes());
        index.is_some_and(|index| !is_covered(&self.versions.borrow()[index]))
    }

    fn entering(&self, region: &Rc<Region>, frame: Frame, stack: &[Slot]) {
        if let (Some(capture), Some(index)) = (&self.wanted.capture, self.index_of(region))
            && let Some(name) = self.write(|journal| journal.name.clone())
            && !self.is_capturing.replace(true)
        {
            let (number, codes) = (self.versions.borrow()[index].number, self.versions.borrow()[index].codes());
            capture(self.folder.join(journal::state_file(&name, number)), frame, stack, &codes);
            self.is_capturing.set(false);
            self.covered.borrow_mut().insert(number, codes);
        }
    }
}

impl Keeper for Notes {
    fn save(&self, moment: Moment) -> bool {
        let (is_last, at) = (moment == Moment::Last, now());
        // The frames that it reads are about to be freed.
        is_last.then(|| self.profiler.take());
        let result = self.write(|journal| {
            self.sites.borrow_mut().take_changed().for_each(|(place, site)| journal.add(&Record::Site(place, site)));
            for (index, version) in (0..).zip(self.versions.borrow_mut().iter_mut()) {
                let (runs, exits) = version.take_counts();
                if runs > 0 || !exits.is_empty() {
                    version.map.names.iter().for_each(|(&id, names)| journal.define_as(id, names));
                    journal.add(&Record::Ran(Counts { version: index, at, runs, exits }));
                }
            }
            Numpy::difference(self.gil).inspect(|&it| journal.add(&Record::NumpyDiffers(it.to_owned())));
            journal.add(&Record::Saved { at, is_last });
            journal.flush()
        });
        result.transpose().inspect_err(|error| _ = is_last.then(|| complain(error))).is_ok()
    }

    fn forked(&self) {
        // Its timer has stayed in the parent, and its lock may be held.
        std::mem::forget(self.profiler.take());
        self.sites.take();
        self.versions.borrow_mut().iter_mut().for_each(|version| _ = version.take_counts());
        if let Some(parent) = self.journal.take() {
            let inherited = self.versions.borrow().len() as u32;
            let _ = self.begin(Some((parent.name, inherited))).inspect_err(complain);
        }
    }
}
