//! Runs the optimizer on a file, with the options that all commands share.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use uoplift::arena::{self, Limits};
use uoplift::compiler::analysis::Report;
use uoplift::compiler::ir::Region;
use uoplift::compiler::pipeline::{self, Optimized};
use uoplift::compiler::settings::{Settings, Switch};

use super::input::Input;
use super::{Outcome, Status};

#[derive(Default, clap::Args)]
pub struct Switches {
    /// Switch optimizations off
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = switch_parser())]
    pub disable: Vec<Switch>,
}

fn switch_parser() -> impl TypedValueParser<Value = Switch> {
    let values = Switch::ALL.iter().map(|switch| PossibleValue::new(switch.name()).help(switch.description()));
    PossibleValuesParser::new(values).try_map(|name| Switch::from_name(&name).ok_or("no such optimization"))
}

impl Switches {
    /// A file may hold anything, so the verifiers are always on.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        (settings.verify, settings.explain) = (true, true);
        self.disable.iter().for_each(|&switch| settings.disable(switch));
        settings
    }
}

/// Runs a part of the JIT. Its error or panic is reported as a fault on this input.
pub fn guarded<T, E: ToString>(input: &Input, work: impl FnOnce() -> Result<T, E>) -> Outcome<T> {
    let problem = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the compiler panicked".to_owned(),
    };
    Err(Status::Wrong.because(format!("{}: {problem}", input.name)))
}

/// As [`guarded`], and refuses the input if the work needs too much memory.
///
/// # Safety
/// As for [`arena::Task::new`].
pub unsafe fn bounded<T: Clone, E: ToString>(input: &Input, work: impl Fn() -> Result<T, E>) -> Outcome<T> {
    const LIMITS: Limits = Limits { heap: 512 << 20, stack: 16 << 20 };
    // SAFETY: the caller's promise.
    let result =
        guarded(input, || match unsafe { arena::run(LIMITS, || work().map_err(|error| error.to_string())) } {
            Ok(result) => result.map(Some),
            Err(arena::Error::Exhausted) => Ok(None),
            Err(error) => Err(error.to_string()),
        })?;
    result.ok_or_else(|| {
        let (name, most) = (&input.name, LIMITS.heap >> 20);
        Status::File
            .because(format!("{name}: compiling the trace needs more than {most} MB, or more memory than is free"))
    })
}

pub fn optimize(
    input: &Input,
    switches: &Switches,
    after_pass: &mut dyn FnMut(&'static str, &Region),
) -> Outcome<Optimized> {
    let (settings, after_pass) = (switches.settings(), RefCell::new(after_pass));
    // SAFETY: the observer can only read the region.
    let observe = |pass, region: &Region| unsafe { arena::outside(|| after_pass.borrow_mut()(pass, region)) };
    let optimize = || pipeline::optimize_observed(&input.file.trace, &settings, &mut &observe);
    // SAFETY: apart from that, the optimizer only computes its result.
    let optimized = unsafe { bounded(input, || pipeline::unless_declined(optimize())) }?;
    optimized.map_err(|declined| Status::File.because(format!("{}: {declined}", input.name)))
}

/// Fails if the optimizer had to end a path at a uop that asks for something impossible.
pub fn well_formed(input: &Input, report: &Report) -> Outcome<()> {
    let Some((origin, why)) = report.malformed.first() else { return Ok(()) };
    let uop = input.file.trace.step(origin.step).uops.get(usize::from(origin.uop));
    let uop = uop.map_or_else(String::new, |uop| format!(" {}", uop.opcode.name()));
    Err(Status::File.because(format!("{}: s{}{uop}: {why}", input.name, origin.step.0)))
}
