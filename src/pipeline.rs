//! From a trace to an optimized region. Nothing here touches an interpreter.

use crate::analysis::Report;
use crate::ir::Region;
use crate::settings::Settings;
use crate::trace::Trace;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the region is broken after `{pass}`: {problem}")]
    Verifier { pass: &'static str, problem: String },
    #[error("the analysis did not settle")]
    Unsettled,
}

#[derive(Debug)]
pub struct Optimized {
    pub region: Region,
    pub report: Report,
}

pub fn optimize(trace: &Trace, settings: &Settings) -> Result<Optimized, Fault> {
    optimize_observed(trace, settings, &mut |_, _| {})
}

/// As [`optimize`], calling `after_pass` with the name and the result of each pass that ran.
pub fn optimize_observed(
    _trace: &Trace,
    _settings: &Settings,
    _after_pass: &mut dyn FnMut(&'static str, &Region),
) -> Result<Optimized, Fault> {
    Err(Fault::Unsettled)
}
