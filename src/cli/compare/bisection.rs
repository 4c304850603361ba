//! Narrows a wrong result to one region and the optimizations that it needs, and finds the functions to exclude.

use std::fs;

use serde::Serialize;
use uoplift::compiler::settings::Switch;
use uoplift::compiler::trace::StepId;
use uoplift::compiler::trace::text::{EXCLUDED_BY, TraceFile};
use uoplift::policy::selection::Pattern;

use super::expectation::Expectation;
use super::runner::Runner;
use crate::Outcome;
use crate::input::{file_error, traces_in};
use crate::listing::SourceLine;
use crate::output::Progress;
use crate::program::Settings;

const MOST_REGIONS: u32 = 1 << 20;
const MOST_EXCLUDED: usize = 12;

#[derive(Serialize)]
pub struct Culprit {
    /// The fewest regions with which the program goes wrong, and the last of them, safe to print.
    pub regions: u32,
    pub region: Option<String>,
    /// The optimizations that must be on for that.
    pub optimizations: Vec<&'static str>,
    /// The options with which it does.
    #[serde(skip)]
    pub settings: Settings,
    /// The value of the option `exclude` with which the program has been seen to go right.
    pub exclude: Option<String>,
}

struct Search<'a> {
    runner: &'a mut Runner,
    expected: &'a Expectation,
}

fn with(settings: &Settings, name: &str, value: impl ToString) -> Settings {
    let others = settings.iter().filter(|(other, _)| other != name).cloned();
    others.chain([(name.to_owned(), value.to_string())]).collect()
}

/// The value of an option that is a list, with more items. A flag overrides the variable, which must not get lost.
fn extended(settings: &Settings, name: &str, more: &[impl AsRef<str>]) -> String {
    let mut items: Vec<_> = settings.iter().filter(|(other, _)| other == name).map(|(_, it)| it.clone()).collect();
    if items.is_empty() {
        items.extend(std::env::var(format!("UOPLIFT_{}", name.to_uppercase())));
    }
    items.extend(more.iter().map(|item| item.as_ref().to_owned()));
    items.retain(|item| !item.is_empty());
    items.join(",")
}

fn with_more(settings: &Settings, name: &str, more: &[impl AsRef<str>]) -> Settings {
    if more.is_empty() { settings.clone() } else { with(settings, name, extended(settings, name, more)) }
}

/// `None` if the program does not go wrong again.
pub fn bisect(runner: &mut Runner, expected: &Expectation, settings: &Settings) -> Outcome<Option<Culprit>> {
    let mut search = Search { runner, expected };
    // In eager mode the regions come in the same order each time, so that is tried first.
    let mut modes = vec![settings.clone()];
    if !settings.iter().any(|(name, _)| name == "eager") {
        modes.insert(0, with(settings, "eager", true));
    }
    while !search.fails(&modes[0])? {
        modes.remove(0);
        if modes.is_empty() {
            return Ok(None);
        }
    }
    // Switches first: they change how many regions there are.
    let (mut needed, mut off) = (Vec::new(), Vec::new());
    for name in Switch::ALL.iter().map(|switch| switch.name()) {
        let is_needless = search.fails(&with_more(&modes[0], "disable", &[&off[..], &[name]].concat()))?;
        if is_needless { &mut off } else { &mut needed }.push(name);
    }
    let narrowed = with_more(&modes[0], "disable", &off);
    let regions = search.fewest_regions(&narrowed)?;
    let narrowed = with(&narrowed, "max_regions", regions);
    let region = search.traces(&narrowed, regions)?.first().map(|(file, _)| {
        let SourceLine { function, file, line, .. } = SourceLine::of(file, StepId(0));
        format!("{function} ({file}:{line})")
    });
    let exclude = search.exclusions(&modes)?.map(|found| extended(settings, "exclude", &found));
    Ok(Some(Culprit { regions, region, optimizations: needed, settings: narrowed, exclude }))
}

impl Search<'_> {
    fn fails(&mut self, settings: &Settings) -> Outcome<bool> {
        let _progress = Progress::show(&format!("bisecting, in run {}", self.runner.count + 1));
        Ok(self.expected.difference(&self.runner.run(Some(settings))?).is_some())
    }

    fn fewest_regions(&mut self, settings: &Settings) -> Outcome<u32> {
        // It goes right with fewer than `least`, and wrong with `bad`.
        let (mut least, mut bad) = (0, 0);
        while bad < MOST_REGIONS && !self.fails(&with(settings, "max_regions", bad))? {
            (least, bad) = (bad + 1, bad * 2 + 1);
        }
        while least < bad {
            let middle = (least + bad) / 2;
            if self.fails(&with(settings, "max_regions", middle))? { bad = middle } else { least = middle + 1 }
        }
        Ok(bad)
    }

    /// The trace of each process's region with this number, and the pattern for its function. They are written before
    /// they are compiled, so they are there even if that is what crashes.
    fn traces(&mut self, settings: &Settings, number: u32) -> Outcome<Vec<(TraceFile, String)>> {
        let folder = self.runner.scratch.0.join(format!("traces-{}", self.runner.count));
        fs::create_dir(&folder).map_err(|error| file_error(&folder, &error))?;
        self.fails(&with(settings, "trace_dir", folder.display()))?;
        let paths = traces_in(&folder).map_err(|error| file_error(&folder, &error))?;
        let is_wanted = |name: &str| name.ends_with(&format!("-{number}"));
        let wanted = paths.iter().filter(|path| path.file_stem().and_then(|it| it.to_str()).is_some_and(is_wanted));
        let read =
            |text: String| Some((TraceFile::parse(&text).ok()?, text.rsplit_once(EXCLUDED_BY)?.1.trim().to_owned()));
        Ok(wanted.filter_map(|path| read(fs::read_to_string(path).ok()?)).collect())
    }

    /// Patterns with which the program goes right in all these modes, none of which can be done without.
    ///
    /// The fault may lie in a function that the region inlines, which is then compiled by itself and is the next culprit.
    fn exclusions(&mut self, modes: &[Settings]) -> Outcome<Option<Vec<String>>> {
        let mut found = Vec::<String>::new();
        while let Some(settings) = self.failing_mode(modes, &found)? {
            let regions = self.fewest_regions(&settings)?;
            let mut suspects = Vec::new();
            for (file, own) in self.traces(&with(&settings, "max_regions", regions), regions)? {
                // A region may start in a hidden frame, which has no line and cannot be excluded.
                let steps = (0..file.trace.steps().len() as u32).map(|step| SourceLine::of(&file, StepId(step)));
                suspects.extend(
                    steps
                        .enumerate()
                        .find(|(_, step)| step.line != 0)
                        .map(|(index, step)| if index == 0 { own } else { format!("*:{}", step.function) }),
                );
            }
            suspects.sort();
            suspects.dedup();
            suspects.retain(|it| !found.contains(it) && !it.contains(',') && Pattern::parse(it).is_some());
            if suspects.is_empty() || found.len() >= MOST_EXCLUDED {
                return Ok(None);
            }
            found.extend(suspects);
        }
        for pattern in found.clone() {
            let others: Vec<_> = found.iter().filter(|&other| *other != pattern).cloned().collect();
            if !others.is_empty() && self.failing_mode(modes, &others)?.is_none() {
                found = others;
            }
        }
        Ok((!found.is_empty()).then_some(found))
    }

    fn failing_mode(&mut self, modes: &[Settings], excluded: &[String]) -> Outcome<Option<Settings>> {
        for settings in modes.iter().map(|mode| with_more(mode, "exclude", excluded)) {
            if self.fails(&settings)? {
                return Ok(Some(settings));
            }
        }
        Ok(None)
    }
}
