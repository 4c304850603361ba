//! The trace files of an observed run's regions, with their counts, source and entry states.

use std::collections::BTreeMap;
use std::fs;

use uoplift::compiler::trace::text::TraceFile;
use uoplift::compiler::trace::{StepId, Trace};
use uoplift::tools::journal::RAW_BYTE;

use super::input::Input;
use super::journals::Run;
use super::listing::SourceLine;
use super::sources::Sources;
use super::{Outcome, Status};

/// What one process did with one region.
#[derive(Clone, Copy)]
pub struct Use {
    pub process: usize,
    /// The last version that ran there, or else the last that was compiled there.
    version: usize,
    /// Of all its versions.
    pub runs: u64,
}

/// For each region, its uses with the busiest first.
pub fn uses(run: &Run) -> Vec<Vec<Use>> {
    let mut all = vec![Vec::<Use>::new(); run.regions.items().len()];
    for (index, process) in run.processes.iter().enumerate() {
        let own = process.versions.values().filter(|&&version| run.versions[version].process == index);
        let mut runs: BTreeMap<usize, u64> = own.map(|&version| (version, 0)).collect();
        process.counts.iter().for_each(|counts| *runs.entry(counts.version).or_default() += counts.runs);
        let mut found = BTreeMap::new();
        for (version, runs) in runs {
            let known = found.entry(run.versions[version].region).or_insert(Use { process: index, version, runs: 0 });
            let version = if runs > 0 || known.runs == 0 { version } else { known.version };
            *known = Use { version, runs: known.runs + runs, ..*known };
        }
        found.into_iter().for_each(|(region, found)| all[region].push(found));
    }
    all.iter_mut().for_each(|uses| uses.sort_by_key(|it| std::cmp::Reverse(it.runs)));
    all
}

/// A file's name as a trace has it, which cannot tell one byte that is not UTF-8 from another.
fn as_in_trace(file: &str) -> String {
    let mut parts = file.split(RAW_BYTE);
    let first = parts.next().unwrap_or_default().to_owned();
    parts
        .fold(first, |name, part| format!("{name}{}{}", char::REPLACEMENT_CHARACTER, part.get(2..).unwrap_or_default()))
}

impl Use {
    pub fn trace(self, run: &Run, sources: &mut Sources) -> Outcome<Input> {
        let version = &run.versions[self.version];
        let unreadable = |error| Status::Wrong.because(format!("the trace of a region cannot be read: {error}"));
        let mut file = TraceFile::parse(version.trace.as_deref().unwrap_or_default()).map_err(unreadable)?;
        let (mut steps, mut runs) = (file.trace.steps().to_vec(), 0);
        for counts in run.processes[self.process].counts.iter().filter(|counts| counts.version == self.version) {
            runs += counts.runs;
            for &(exit, _, count) in &counts.exits {
                *file.exits.entry(exit.step).or_default().entry(exit.reason.name().to_owned()).or_default() += count;
                if let (Some(step), Some(link)) = (steps.get_mut(exit.step.index()), exit.link) {
                    let followed = &mut step.counts[link as usize];
                    *followed = followed.saturating_add(count.try_into().unwrap_or(u32::MAX));
                }
            }
        }
        let counted = Trace::new(file.trace.layout(), file.trace.constants().clone(), file.trace.stack_depth(), steps);
        (file.trace, file.runs) = (counted.expect("only counts have changed"), Some(runs));
        let state = run.state_file(self.process, version).and_then(|path| fs::read(path).ok());
        file.state = state.and_then(|json| serde_json::from_slice(&json).ok());
        let files = version.functions.iter().map(|&function| &run.functions[function].file);
        let files: BTreeMap<_, _> = files.map(|name| (as_in_trace(name), name)).collect();
        for step in file.trace.steps() {
            let name = file.trace.constants().code(step.code).map_or("", |code| &code.file);
            let text = files.get(name).map_or("", |name| sources.line(name, step.position.line));
            file.source.insert(name, step.position.line, text);
        }
        Ok(Input { name: SourceLine::of(&file, StepId(0)).short(), file })
    }
}
