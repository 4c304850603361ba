//! Reads the journals of a run's processes into one account, in which all of them name code in the same way.

use std::collections::BTreeMap;
use std::fs;
use std::hash::Hash;
use std::io;
use std::ops::Index;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use uoplift::tools::journal::{self, Activity, Exit, Microseconds, Obstacle, Place, Record, Site, Span, Start};

/// Gives equal items one index.
pub struct Table<T> {
    items: Vec<T>,
    indices: FxHashMap<T, usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Table<T> {
        Table { items: Vec::new(), indices: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Table<T> {
    pub fn add(&mut self, item: T) -> usize {
        *self.indices.entry(item).or_insert_with_key(|item| (self.items.len(), self.items.push(item.clone())).0)
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }
}

impl<T> Index<usize> for Table<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        &self.items[index]
    }
}

/// Its names are as a journal has them, and not yet safe to print.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Function {
    pub file: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    pub function: usize,
    pub number: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stack {
    pub innermost: Line,
    /// Its index is always lower.
    pub caller: Option<usize>,
}

/// Here and below, times are in seconds from the start of the run.
pub struct Sample {
    pub at: f64,
    pub seconds: f64,
    pub stack: usize,
    pub activity: usize,
}

pub struct Version {
    pub region: usize,
    /// What the processes that have it call its region.
    pub own_number: u32,
    pub process: usize,
    pub at: f64,
    pub seconds: f64,
    pub code_bytes: usize,
    /// When the process that compiled it threw it away.
    pub until: Option<f64>,
    pub trace: Option<String>,
    pub functions: Vec<usize>,
}

/// What a version did in one process, during some time before `at`.
pub struct Counts {
    pub version: usize,
    pub at: f64,
    pub runs: u64,
    pub exits: Vec<(Exit, Option<Line>, u64)>,
}

#[derive(Default)]
pub struct Process {
    name: String,
    pub start: Start,
    pub forked_from: Option<usize>,
    /// When it was last heard of, and whether that was as it ended.
    pub last_seen: f64,
    pub has_ended: bool,
    pub samples: Vec<Sample>,
    /// By the number that it knows them by, with those that it has inherited.
    pub versions: BTreeMap<u32, usize>,
    pub counts: Vec<Counts>,
}

#[derive(Default)]
pub struct Run {
    folder: PathBuf,
    started: Option<Microseconds>,
    pub seconds: f64,
    /// In the order in which they started.
    pub processes: Vec<Process>,
    pub functions: Table<Function>,
    pub stacks: Table<Stack>,
    pub activities: Table<Activity<'static>>,
    /// Where each starts, with the kind and the offset of its entry point.
    pub regions: Table<(Line, String, u32)>,
    pub versions: Vec<Version>,
    pub sites: BTreeMap<Line, BTreeMap<(Span, String), Site>>,
    /// How often each was met.
    pub obstacles: BTreeMap<(Line, Obstacle), u64>,
    pub numpy_difference: Option<String>,
}

/// What the records of one journal rely on.
#[derive(Default)]
struct Context {
    functions: FxHashMap<u32, usize>,
    /// The stack of the last sample, and before it those of its callers.
    stacks: Vec<usize>,
}

impl Context {
    fn line(&self, place: Place) -> Option<Line> {
        Some(Line { function: *self.functions.get(&place.code)?, number: place.line })
    }
}

impl Run {
    /// Unless it is known when the run `ended`, that is taken to be when it was last heard of.
    pub fn read(folder: &Path, ended: Option<Microseconds>) -> io::Result<Run> {
        let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == journal::EXTENSION));
        paths.sort();
        let mut run = Run { folder: folder.to_owned(), ..Run::default() };
        for path in paths {
            run.read_journal(&path.file_stem().unwrap_or_default().to_string_lossy(), &fs::read(&path)?);
        }
        let last_seen = run.processes.iter().map(|process| process.last_seen).fold(0.0, f64::max);
        run.seconds = ended.map_or(last_seen, |ended| run.time(ended));
        Ok(run)
    }

    fn time(&self, at: Microseconds) -> f64 {
        at.saturating_sub(self.started.unwrap_or(at)) as f64 / 1e6
    }

    fn read_journal(&mut self, name: &str, bytes: &[u8]) {
        let mut records = journal::records(bytes);
        let Some(Record::Started(start)) = records.next() else { return };
        self.started.get_or_insert(start.at);
        let mut process = Process { name: name.to_owned(), last_seen: self.time(start.at), ..Process::default() };
        if let Some((parent, inherited)) = &start.forked_from
            && let Ok(index) = self.processes.binary_search_by(|other| other.name.cmp(parent))
        {
            process.forked_from = Some(index);
            process.versions.extend(self.processes[index].versions.range(..inherited));
        }
        let mut context = Context::default();
        records.for_each(|record| _ = self.take_in(record, &mut process, &mut context));
        self.processes.push(Process { start, ..process });
    }

    /// A record is passed over if it relies on one that could not be written.
    fn take_in(&mut self, record: Record<'static>, process: &mut Process, context: &mut Context) -> Option<()> {
        match record {
            Record::Started(_) => {}
            Record::Code { id, file, function } => {
                context.functions.insert(id, self.functions.add(Function { file: file.into(), name: function.into() }));
            }
            Record::Sample(sample) => {
                context.stacks.truncate(sample.shared.into());
                for &place in &*sample.frames {
                    let stack = Stack { innermost: context.line(place)?, caller: context.stacks.last().copied() };
                    context.stacks.push(self.stacks.add(stack));
                }
                let (at, seconds) = (self.time(sample.at), f64::from(sample.weight) / 1e6);
                let (stack, activity) = (*context.stacks.last()?, self.activities.add(sample.activity));
                process.samples.push(Sample { at, seconds, stack, activity });
                process.last_seen = at;
            }
            Record::Site(place, site) => {
                let sites = self.sites.entry(context.line(place)?).or_default();
                let known = sites.entry((site.span, site.instruction.clone())).or_insert_with(|| site.clone());
                known.general |= site.general;
                known.seen.iter_mut().zip(site.seen).for_each(|(known, seen)| known.extend(seen));
            }
            Record::Obstacle(place, obstacle) => {
                *self.obstacles.entry((context.line(place)?, obstacle)).or_default() += 1
            }
            Record::Compiled(new) => {
                let region = self.regions.add((context.line(new.start.0)?, new.start.1, new.start.2));
                process.versions.insert(new.version, self.versions.len());
                self.versions.push(Version {
                    region,
                    own_number: new.region,
                    process: self.processes.len(),
                    at: self.time(new.at),
                    seconds: new.seconds,
                    code_bytes: new.code_bytes,
                    until: None,
                    trace: new.trace,
                    functions: new.codes.iter().filter_map(|id| context.functions.get(id).copied()).collect(),
                });
            }
            Record::Retired { version, at } => {
                let (at, version) = (self.time(at), &mut self.versions[*process.versions.get(&version)?]);
                version.until = version.until.or((version.process == self.processes.len()).then_some(at));
            }
            Record::Ran(journal::Counts { version, at, runs, exits }) => {
                let locate = |(exit, count): (Exit, u64)| (exit, exit.place.and_then(|it| context.line(it)), count);
                let (version, exits) = (*process.versions.get(&version)?, exits.into_iter().map(locate).collect());
                process.counts.push(Counts { version, at: self.time(at), runs, exits });
            }
            Record::NumpyDiffers(difference) => self.numpy_difference = Some(difference),
            Record::Saved { at, is_last } => (process.last_seen, process.has_ended) = (self.time(at), is_last),
        }
        Some(())
    }

    /// A stack's lines, innermost first.
    pub fn lines_of(&self, stack: usize) -> impl Iterator<Item = Line> {
        std::iter::successors(Some(self.stacks[stack]), |it| Some(self.stacks[it.caller?])).map(|it| it.innermost)
    }

    /// The file with the state in which a region was entered, by this process or one that it was forked from.
    pub fn state_file(&self, process: usize, version: &Version) -> Option<PathBuf> {
        let path =
            |index: usize| self.folder.join(journal::state_file(&self.processes[index].name, version.own_number));
        let has_region = |&index: &usize| {
            let is_same = |other: &Version| (other.region, other.own_number) == (version.region, version.own_number);
            self.processes[index].versions.values().any(|&other| is_same(&self.versions[other]))
        };
        let family = std::iter::successors(Some(process), |&index| self.processes[index].forked_from);
        family.take_while(has_region).map(path).find(|path| path.exists())
    }
}
