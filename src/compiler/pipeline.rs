//! From a trace to an optimized region. Nothing here touches an interpreter.

use crate::compiler::analysis::{self, Declined, Report};
use crate::compiler::ir::{Kind, Region, verify};
use crate::compiler::settings::{Settings, Stage, Switch};
use crate::compiler::trace::Trace;
use crate::compiler::{codegen, passes};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the region is broken after `{pass}`: {problem}")]
    Verifier { pass: &'static str, problem: String },
    #[error(transparent)]
    Declined(#[from] Declined),
}

/// Leaves only faults in the outer result.
pub fn unless_declined<T>(result: Result<T, Error>) -> Result<Result<T, Declined>, Error> {
    match result {
        Err(Error::Declined(declined)) => Ok(Err(declined)),
        other => other.map(Ok),
    }
}

#[derive(Clone, Debug)]
pub struct Optimized {
    pub region: Region,
    pub report: Report,
}

const FIRST_PASS: &str = "analysis";
const LAST_PASS: &str = "refcounts";

/// The names that [`optimize_observed`] can report.
pub fn pass_names() -> impl Iterator<Item = &'static str> {
    [FIRST_PASS].into_iter().chain(passes::CLEANUPS.iter().map(|pass| pass.name)).chain([LAST_PASS])
}

pub fn optimize(trace: &Trace, settings: &Settings) -> Result<Optimized, Error> {
    optimize_observed(trace, settings, &mut |_, _| {})
}

/// As [`optimize`], calling `after_pass` with the name and the result of each pass that ran.
pub fn optimize_observed(
    trace: &Trace,
    settings: &Settings,
    after_pass: &mut dyn FnMut(&'static str, &Region),
) -> Result<Optimized, Error> {
    let mut finish = |pass: &'static str, region: &Region| {
        after_pass(pass, region);
        let check = || {
            verify::structure(region, trace)?;
            if region.counted { verify::references(region, trace) } else { Ok(()) }
        };
        if settings.verify { check().map_err(|problem| Error::Verifier { pass, problem }) } else { Ok(()) }
    };

    settings.enter(Stage::Analysis);
    let (mut region, report) = analysis::analyze(trace, settings)?;
    finish(FIRST_PASS, &region)?;

    settings.enter(Stage::Passes);
    let enabled = passes::CLEANUPS.iter().filter(|pass| pass.switch.is_none_or(|switch| settings.is_on(switch)));
    let (count, mut idle) = (enabled.clone().count(), 0);
    for pass in enabled.cycle().take(count * passes::MOST_ROUNDS) {
        // Each pass reaches its own fixed point, so the one that changed something last can rest.
        idle = if (pass.run)(&mut region) { finish(pass.name, &region).map(|()| 1)? } else { idle + 1 };
        if idle == count {
            break;
        }
    }

    settings.enter(Stage::Refcounts);
    passes::count_references(&mut region, trace.layout(), settings.is_on(Switch::Borrow));
    finish(LAST_PASS, &region)?;
    // These have stayed for the verifier.
    region.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !matches!(inst.kind, Kind::Holds(_))));
    codegen::cut_long_blocks(&mut region, settings.part_size());
    Ok(Optimized { region, report })
}
