//! What `explain` and `report` say of a run, apart from how it is shown. All its text is safe to print.

use std::collections::BTreeSet;

use serde::Serialize;
use uoplift::reasons::Remedy;
use uoplift::wording::printable;

use super::SMALLEST_SHARE;
use super::advice::{self, Advice, Adviser};
use super::tally::{Charged, Tally, Time, View};
use crate::journals::{Line, Process};
use crate::output::counted;
use crate::sources::{Owner, Sources, shown};

/// With fewer samples than this, shares are mostly chance.
const FEW_SAMPLES: u64 = 25;
/// A line that only calls the user's other code is listed if it is on the stack for such a share of the time.
const CALLERS: std::ops::Range<f64> = 0.05..0.97;
/// A part of a line's or a run's time that is worth a mention.
const NOTABLE: f64 = 0.1;

/// The parts of some time, which add up to one.
#[derive(Clone, Copy, Serialize)]
pub struct Split {
    pub compiled: f64,
    pub interpreted: f64,
    pub in_c: f64,
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl From<Time> for Split {
    fn from(time: Time) -> Split {
        let [compiled, interpreted, in_c] =
            [time.compiled, time.interpreted, time.in_c].map(|it| share(it, time.sum()));
        Split { compiled, interpreted, in_c }
    }
}

impl Split {
    /// The compiled part and the part in C, unless it is of too small a `share` of the time to mean anything.
    pub fn columns(self, share: f64) -> [String; 2] {
        [self.compiled, self.in_c].map(|part| if share >= SMALLEST_SHARE / 2.0 { percent(part) } else { String::new() })
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

#[derive(Serialize)]
pub struct HotLine {
    #[serde(skip)]
    pub at: Line,
    /// Such as `orders.py:8` or `shop.tax:12`.
    #[serde(skip)]
    pub place: String,
    pub file: String,
    pub module: String,
    pub line: u32,
    pub function: String,
    pub source: String,
    pub owner: Owner,
    /// Of the CPU time, with the libraries that it calls.
    pub share: f64,
    /// The same with all that it calls.
    pub total: f64,
    #[serde(flatten)]
    pub split: Split,
    /// Their shares are of the line's own.
    pub libraries: Vec<Library>,
    pub advice: Vec<Advice>,
}

#[derive(Serialize)]
pub struct Library {
    pub name: String,
    pub share: f64,
}

#[derive(Serialize)]
pub struct Package {
    pub name: String,
    pub owner: Owner,
    pub share: f64,
    #[serde(flatten)]
    pub split: Split,
}

#[derive(Serialize)]
pub struct ProcessSummary {
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    pub forked: bool,
    pub cpu_seconds: f64,
    pub share: f64,
    #[serde(flatten)]
    pub split: Split,
    /// Their shares are of this process's time. Advice is given only for the run as a whole.
    pub lines: Vec<HotLine>,
}

#[derive(Serialize)]
pub struct Explanation {
    pub program: String,
    pub seconds: f64,
    /// The part of the run that the rest is about, from and until.
    pub window: [f64; 2],
    pub cpu_seconds: f64,
    pub samples: u64,
    pub regions: usize,
    #[serde(flatten)]
    pub split: Split,
    /// What holds for the run as a whole.
    pub remarks: Vec<String>,
    /// All three are hottest first.
    pub lines: Vec<HotLine>,
    pub packages: Vec<Package>,
    pub processes: Vec<ProcessSummary>,
}

impl View<'_> {
    /// What people call the file of a function.
    pub fn module_name(&self, function: usize) -> String {
        let (origin, file) = (&self.origins[function], &self.run.functions[function].file);
        let is_script = origin.owner == Owner::User && !origin.is_cell && !origin.module.contains('.');
        let name = file.rsplit('/').next().filter(|&name| is_script && name != "__init__.py");
        shown(name.unwrap_or(&origin.module))
    }
}

impl HotLine {
    fn new(view: &View, at: Line, charged: &Charged, whole: f64, sources: &mut Sources) -> HotLine {
        let (function, origin) = (&view.run.functions[at.function], &view.origins[at.function]);
        let library =
            |(name, &time): (&String, &f64)| Library { name: shown(name), share: share(time, charged.time.sum()) };
        let mut libraries: Vec<_> = charged.libraries.iter().map(library).filter(|it| it.share >= NOTABLE).collect();
        libraries.sort_by(|a, b| b.share.total_cmp(&a.share));
        HotLine {
            at,
            place: format!("{}:{}", view.module_name(at.function), at.number),
            file: shown(if origin.is_cell { &origin.module } else { &function.file }),
            module: shown(&origin.module),
            line: at.number,
            function: shown(&function.name),
            source: printable(&sources.line(&function.file, at.number).trim().replace('\t', " ")),
            owner: origin.owner,
            share: share(charged.time.sum(), whole),
            total: share(charged.total, whole),
            split: charged.time.into(),
            libraries,
            advice: Vec::new(),
        }
    }

    /// Such as "80% of it in pandas, 12% in numpy".
    pub fn breakdown(&self) -> Option<String> {
        let parts = self.libraries.iter().map(|library| format!("{} in {}", percent(library.share), library.name));
        let text = parts.collect::<Vec<_>>().join(", ").replacen("% in", "% of it in", 1);
        (!text.is_empty() && self.share >= SMALLEST_SHARE).then_some(text)
    }
}

fn hot_lines(view: &View, tally: &Tally, sources: &mut Sources, top: usize) -> Vec<HotLine> {
    let (whole, lines) = (tally.all.sum(), tally.lines());
    // Of a chain of calls that all take the same time, the first says enough.
    let is_passed_on = |charged: &Charged| {
        charged.caller.is_some_and(|caller| share((lines[&caller].total - charged.total).abs(), whole) < SMALLEST_SHARE)
    };
    let rank = |(&line, charged): (&Line, &Charged)| {
        let (own, total) = (share(charged.time.sum(), whole), share(charged.total, whole));
        let is_caller = view.is_own(line.function) && CALLERS.contains(&total) && !is_passed_on(charged);
        if own >= SMALLEST_SHARE { Some((1.0 + own, line)) } else { is_caller.then_some((total, line)) }
    };
    let mut ranked: Vec<_> = lines.iter().filter_map(rank).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().take(top).map(|(_, at)| HotLine::new(view, at, &lines[&at], whole, sources)).collect()
}

fn summary(view: &View, process: &Process, whole: f64, sources: &mut Sources, top: usize) -> ProcessSummary {
    let tally = Tally::new(view, std::slice::from_ref(process));
    ProcessSummary {
        pid: process.start.pid,
        parent: process.start.parent,
        command: printable(&process.start.command),
        forked: process.start.forked_from.is_some(),
        cpu_seconds: tally.all.sum(),
        share: share(tally.all.sum(), whole),
        split: tally.all.into(),
        lines: hot_lines(view, &tally, sources, top),
    }
}

impl Explanation {
    pub fn new(title: &str, view: &View, tally: &Tally, sources: &mut Sources, top: usize) -> Explanation {
        let (run, whole, mut adviser) = (view.run, tally.all.sum(), Adviser::new(view, &view.run.processes));
        let mut lines = hot_lines(view, tally, sources, top);
        for line in lines.iter_mut().filter(|line| line.owner == Owner::User && line.share >= SMALLEST_SHARE) {
            line.advice = adviser.advise(line.at, &tally.own[&line.at], sources);
        }
        let packages = tally.packages.iter().map(|(name, &(owner, time))| Package {
            name: shown(name),
            owner,
            share: share(time.sum(), whole),
            split: time.into(),
        });
        let mut packages: Vec<_> = packages.filter(|package| package.share >= SMALLEST_SHARE).collect();
        packages.sort_by(|a, b| b.share.total_cmp(&a.share));
        let mut processes: Vec<_> = run.processes.iter().map(|it| summary(view, it, whole, sources, top)).collect();
        processes.sort_by(|a, b| b.share.total_cmp(&a.share));
        let existed =
            |at: f64, until: Option<f64>| at < view.window.end && until.is_none_or(|it| it > view.window.start);
        let regions = run.versions.iter().filter(|it| existed(it.at, it.until)).map(|version| version.region);
        let mut explanation = Explanation {
            program: printable(title),
            seconds: run.seconds,
            window: [view.window.start, view.window.end].map(|time| time.min(run.seconds)),
            cpu_seconds: whole,
            samples: tally.samples,
            regions: regions.collect::<BTreeSet<_>>().len(),
            split: tally.all.into(),
            remarks: Vec::new(),
            lines,
            packages,
            processes,
        };
        explanation.remarks = explanation.find_remarks(view, tally, adviser.has_suggested(Remedy::StopWatching));
        explanation
    }

    fn find_remarks(&self, view: &View, tally: &Tally, has_named_tool: bool) -> Vec<String> {
        let (mut remarks, whole) = (Vec::new(), self.cpu_seconds);
        if view.window.start > 0.0 && view.window.start >= self.seconds {
            return vec![format!("It ended within the {} s that were to be skipped.", view.window.start)];
        }
        let waiting = self.window[1] - self.window[0] - whole;
        if waiting > whole.max(0.1) {
            let causes = "for input, output, a timer, another process or a free core";
            remarks.push(format!("The program waited {waiting:.2} s {causes}. No JIT shortens that."));
        }
        let watched = tally.activities.iter().filter(|it| advice::is_watched(&view.run.activities[*it.0]));
        let watched = share(watched.map(|(_, seconds)| seconds).sum(), whole);
        if watched >= NOTABLE && !has_named_tool {
            let tool = "A debugger, profiler or coverage tool was watching";
            remarks.push(format!("{tool} for {} of the time, and nothing is compiled meanwhile.", percent(watched)));
        }
        if let Some(difference) = &view.run.numpy_difference {
            remarks.push(format!(
                "This NumPy differs from those that uoplift knows in {}, so work on its arrays and scalars is left to it.",
                printable(difference)
            ));
        }
        if self.samples < FEW_SAMPLES {
            remarks.push("It computed too briefly for these shares to mean much. Give it more work.".to_owned());
            return remarks;
        }
        let uncaused = share(tally.others.values().map(|charged| charged.time.sum()).sum(), whole);
        if self.lines.iter().any(|line| line.owner != Owner::User) {
            remarks.push(
                "None of the time was in your own code or called by it. --own MODULE says which is yours.".into(),
            );
        } else if uncaused >= NOTABLE {
            remarks.push(format!("{} of the time was in libraries that no line of yours called.", percent(uncaused)));
        }
        if self.split.in_c > 0.5 && watched < NOTABLE {
            remarks.push(format!(
                "Most of the time is in C code, which no JIT makes faster. At most {} of it could be saved that way.",
                percent(1.0 - self.split.in_c)
            ));
        }
        remarks
    }

    pub fn headline(&self) -> String {
        let [compiled, interpreted, in_c] = [self.split.compiled, self.split.interpreted, self.split.in_c].map(percent);
        let (regions, mut extent) = (counted(self.regions, "region"), format!("{:.2} s", self.seconds));
        if self.processes.len() > 1 {
            extent += &format!(" in {} processes", self.processes.len());
        }
        if self.window != [0.0, self.seconds] {
            extent += &format!(". From {:.2} s to {:.2} s", self.window[0], self.window[1]);
        }
        format!("{extent}: {compiled} in compiled code ({regions}), {interpreted} interpreted, {in_c} in C")
    }

    /// Those that are worth listing, if there are several.
    pub fn busy_processes(&self) -> &[ProcessSummary] {
        let count = self.processes.partition_point(|process| process.share >= SMALLEST_SHARE / 2.0);
        &self.processes[..if self.processes.len() > 1 { count } else { 0 }]
    }
}

impl ProcessSummary {
    pub fn descent(&self, all: &[ProcessSummary]) -> String {
        match (self.forked, all.iter().any(|other| other.pid == self.parent)) {
            (true, _) => format!("forked by {}", self.parent),
            (false, true) => format!("started by {}", self.parent),
            (false, false) => "the first".to_owned(),
        }
    }
}

impl Package {
    pub fn label(&self) -> String {
        let whose = match self.owner {
            Owner::User => " (yours)",
            Owner::Standard => " (standard library)",
            Owner::Library | Owner::Generated => "",
        };
        format!("{}{whose}", self.name)
    }
}
