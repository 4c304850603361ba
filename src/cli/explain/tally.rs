//! Adds up samples by line and by package. A library's time is charged to the user's line that called it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{AddAssign, Range};

use uoplift::policy::selection::{self, Names, Pattern};
use uoplift::tools::journal::Tier;

use crate::journals::{Line, Process, Run};
use crate::sources::{Origin, Owner, Sources};

/// CPU seconds, by what was running.
#[derive(Clone, Copy, Default)]
pub struct Time {
    pub compiled: f64,
    pub interpreted: f64,
    pub in_c: f64,
}

impl Time {
    fn of(tier: Tier, seconds: f64) -> Time {
        match tier {
            Tier::Compiled => Time { compiled: seconds, ..Time::default() },
            Tier::Interpreted => Time { interpreted: seconds, ..Time::default() },
            Tier::InC | Tier::Housekeeping => Time { in_c: seconds, ..Time::default() },
        }
    }

    pub fn sum(self) -> f64 {
        self.compiled + self.interpreted + self.in_c
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Time) {
        self.compiled += other.compiled;
        self.interpreted += other.interpreted;
        self.in_c += other.in_c;
    }
}

/// A run, with whose each function is and the part of its time that is of interest.
pub struct View<'a> {
    pub run: &'a Run,
    /// By function.
    pub origins: Vec<Origin>,
    pub window: Range<f64>,
}

impl<'a> View<'a> {
    /// What `own` covers counts as the user's, wherever it is installed.
    pub fn new(run: &'a Run, sources: &mut Sources, own: &[Pattern], window: Range<f64>) -> View<'a> {
        let origins = run.functions.items().iter().map(|function| {
            let origin = sources.origin(&function.file);
            let names = Names { module: &origin.module, alias: None, function: &function.name };
            let is_claimed = !own.is_empty() && selection::is_selected(own, &[], names);
            Origin { owner: if is_claimed { Owner::User } else { origin.owner }, ..origin }
        });
        View { run, origins: origins.collect(), window }
    }

    pub fn is_own(&self, function: usize) -> bool {
        self.origins[function].owner == Owner::User
    }

    pub fn is_import_machinery(&self, function: usize) -> bool {
        self.origins[function].module.starts_with("importlib._bootstrap")
    }

    pub fn package_of(&self, function: usize) -> &str {
        let Origin { module, is_cell, .. } = &self.origins[function];
        if *is_cell { "the notebook" } else { module.split('.').next().unwrap_or_default() }
    }
}

#[derive(Default)]
pub struct Charged {
    pub time: Time,
    /// The seconds for which the line was on the stack.
    pub total: f64,
    /// One of the user's lines that has led to it.
    pub caller: Option<Line>,
    /// The part of `time` that was spent in each package that is not the user's.
    pub libraries: BTreeMap<String, f64>,
    /// The rest of it, by activity.
    pub activities: BTreeMap<usize, f64>,
    /// How much of that was interpreted in a process that went on to run the function as compiled code.
    pub warming_up: f64,
}

#[derive(Default)]
pub struct Tally {
    pub all: Time,
    pub samples: u64,
    /// The user's lines.
    pub own: BTreeMap<Line, Charged>,
    /// The innermost lines of the samples that had none of the user's on their stack.
    pub others: BTreeMap<Line, Charged>,
    /// By the innermost frame.
    pub packages: BTreeMap<String, (Owner, Time)>,
    pub stacks: BTreeMap<usize, Time>,
    pub activities: BTreeMap<usize, f64>,
}

impl Tally {
    pub fn new(view: &View, processes: &[Process]) -> Tally {
        let (mut tally, run) = (Tally::default(), view.run);
        let mut groups = BTreeMap::<(usize, usize, bool), f64>::new();
        for process in processes {
            let function = |stack: usize| run.stacks[stack].innermost.function;
            let in_regions = process.samples.iter().filter(|it| run.activities[it.activity].is_in_region);
            let ran_compiled: BTreeSet<_> = in_regions.map(|it| function(it.stack)).collect();
            let newest_first = process.versions.values().rev().map(|&version| &run.versions[version]);
            let compilations = newest_first.flat_map(|version| version.functions.iter().map(|&it| (it, version.at)));
            let first_compiled: BTreeMap<_, _> = compilations.filter(|it| ran_compiled.contains(&it.0)).collect();
            for sample in process.samples.iter().filter(|sample| view.window.contains(&sample.at)) {
                let is_early = first_compiled.get(&function(sample.stack)).is_some_and(|&first| sample.at < first);
                *groups.entry((sample.stack, sample.activity, is_early)).or_default() += sample.seconds;
                tally.samples += 1;
            }
        }
        groups.into_iter().for_each(|((stack, activity, is_early), it)| tally.add(view, stack, activity, is_early, it));
        for (&stack, time) in &tally.stacks {
            for line in run.lines_of(stack).collect::<BTreeSet<_>>() {
                let charged = match view.is_own(line.function) {
                    true => Some(tally.own.entry(line).or_default()),
                    false => tally.others.get_mut(&line),
                };
                charged.into_iter().for_each(|charged| charged.total += time.sum());
            }
            let own: Vec<_> = run.lines_of(stack).filter(|line| view.is_own(line.function)).collect();
            // Of a recursion, the outermost call counts.
            own.windows(2).for_each(|pair| tally.own.entry(pair[0]).or_default().caller = Some(pair[1]));
        }
        tally
    }

    fn add(&mut self, view: &View, stack: usize, activity: usize, is_early: bool, seconds: f64) {
        let (lines, innermost) = (|| view.run.lines_of(stack), view.run.stacks[stack].innermost);
        let time = Time::of(view.run.activities[activity].tier, seconds);
        self.all += time;
        *self.stacks.entry(stack).or_default() += time;
        *self.activities.entry(activity).or_default() += seconds;

        let made_by = |line: &Line| view.origins[line.function].owner != Owner::Generated;
        let author = lines().find(made_by).unwrap_or(innermost).function;
        // Finding and loading a module is a part of the library that imports it.
        let importer = lines().filter(made_by).map(|line| line.function).find(|&it| !view.is_import_machinery(it));
        let author = importer.filter(|&importer| !view.is_own(importer)).unwrap_or(author);
        let (package, owner) = (view.package_of(author), view.origins[author].owner);
        self.packages.entry(package.to_owned()).or_insert((owner, Time::default())).1 += time;

        let cause = lines().find(|line| view.is_own(line.function));
        let charged = if cause.is_some() { &mut self.own } else { &mut self.others };
        let charged = charged.entry(cause.unwrap_or(innermost)).or_default();
        charged.time += time;
        if cause == Some(innermost) {
            *charged.activities.entry(activity).or_default() += seconds;
            charged.warming_up += if is_early { time.interpreted } else { 0.0 };
        } else if cause.is_some() && owner != Owner::User {
            *charged.libraries.entry(package.to_owned()).or_default() += seconds;
        }
    }

    /// The user's lines, unless they account for next to nothing.
    pub fn lines(&self) -> &BTreeMap<Line, Charged> {
        let own: f64 = self.own.values().map(|charged| charged.time.sum()).sum();
        if own >= super::SMALLEST_SHARE * self.all.sum() { &self.own } else { &self.others }
    }
}
