//! The Rust API: the compiler without an interpreter.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;

use crate::compiler::pipeline::{self, Optimized};
use crate::compiler::settings::{Settings, Switch};
use crate::compiler::trace::text;
use crate::compiler::{codegen, ir, trace};
use crate::wording;

/// Why a trace was not compiled. The messages are for people, and their wording may change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a trace.
    #[error("{line}:{column}: {message}")]
    #[non_exhaustive]
    Syntax {
        /// It counts from 1.
        line: usize,
        /// It counts characters, from 1.
        column: usize,
        /// What is wrong there.
        message: String,
    },
    /// No optimization has the name that was given.
    #[error("{0}")]
    UnknownOptimization(String),
    /// A uop of the trace asks for something impossible, such as a value from an empty stack.
    #[error("{0}")]
    Malformed(String),
    /// The trace is too wide or too tangled to compile in a time that is proportional to its length.
    #[error("{0}")]
    TooComplex(String),
    /// The compiler failed, which is a bug in uoplift.
    #[error("{0}")]
    Fault(String),
}

fn guarded<T, E: ToString>(work: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    let result = catch_unwind(AssertUnwindSafe(work)).map_err(|_| Error::Fault("the compiler panicked".to_owned()))?;
    result.map_err(|error| Error::Fault(error.to_string()))
}

/// Recorded code, as uops.
///
/// It is parsed from the text that `uoplift record` writes, and displayed in that form without the source lines,
/// counts and objects that a recording adds.
#[derive(Clone, Debug)]
pub struct Trace(trace::Trace);

impl FromStr for Trace {
    type Err = Error;

    fn from_str(text: &str) -> Result<Trace, Error> {
        text::parse(text).map(Trace).map_err(|text::Error { line, column, message }| Error::Syntax {
            line,
            column,
            message,
        })
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&text::print(&self.0))
    }
}

/// Turns traces into regions. By default every optimization is on.
#[derive(Clone, Debug, Default)]
pub struct Optimizer(Settings);

impl Optimizer {
    /// Switches off an optimization, by the name that `uoplift opt --disable` takes.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownOptimization`] if there is none of that name.
    pub fn without(mut self, name: &str) -> Result<Optimizer, Error> {
        let unknown = || wording::unknown("optimization", name, Switch::ALL.iter().map(|switch| switch.name()));
        self.0.disable(Switch::from_name(name).ok_or_else(|| Error::UnknownOptimization(unknown()))?);
        Ok(self)
    }

    /// Optimizes a trace, and verifies the result.
    ///
    /// # Errors
    ///
    /// [`Error::Malformed`] if the trace could not have been recorded, [`Error::TooComplex`] or [`Error::Fault`].
    pub fn optimize<'a>(&self, trace: &'a Trace) -> Result<Region<'a>, Error> {
        let mut settings = self.0.clone();
        settings.verify = true;
        let optimized = guarded(|| pipeline::unless_declined(pipeline::optimize(&trace.0, &settings)))?;
        let optimized = optimized.map_err(|declined| Error::TooComplex(declined.to_string()))?;
        match optimized.report.malformed.first() {
            Some((origin, why)) => Err(Error::Malformed(format!("s{}: {why}", origin.step.0))),
            None => Ok(Region { trace: &trace.0, optimized }),
        }
    }
}

/// An optimized trace, in SSA form and with its reference counts.
///
/// It is displayed as its IR. That is for people to read, and may change in any release.
#[derive(Debug)]
pub struct Region<'a> {
    trace: &'a trace::Trace,
    optimized: Optimized,
}

impl Region<'_> {
    /// How many guards the trace's uops ask for.
    pub fn guards_recorded(&self) -> usize {
        self.optimized.report.guards_recorded as usize
    }

    /// How many of those are still checked, apart from the first round of a loop.
    pub fn guards_kept(&self) -> usize {
        self.optimized.report.guards_kept as usize
    }

    /// Position-independent machine code, for any target on any machine. It is for study and cannot be run, since it has
    /// stand-ins for the addresses of objects and of the runtime.
    ///
    /// # Errors
    ///
    /// Only [`Error::Fault`].
    pub fn assemble(&self, target: Target) -> Result<Vec<u8>, Error> {
        let target = match target {
            Target::X86_64 => codegen::Target::X86_64,
            Target::Aarch64 => codegen::Target::Aarch64,
        };
        guarded(|| codegen::assemble(&self.optimized.region, self.trace, target)).map(|assembly| assembly.bytes)
    }
}

impl fmt::Display for Region<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&ir::print::region(&self.optimized.region, self.trace))
    }
}

/// An architecture, with the calling convention of Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// x86-64, at level v3.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "uoplift-trace 1\nconst $f = code \"f\" locals 1\nin $f\n";

    #[test]
    fn an_optimization_can_be_switched_off() {
        let guards = "- _LOAD_FAST(0)\n- _LOAD_FAST(0)\n- _GUARD_TOS_FLOAT _GUARD_NOS_FLOAT _BINARY_OP_ADD_FLOAT \
            _POP_TOP_FLOAT _POP_TOP_FLOAT next exit\n";
        let trace: Trace = format!("{START}{guards}").parse().unwrap();
        let trace: Trace = trace.to_string().parse().unwrap();
        let region = Optimizer::default().optimize(&trace).unwrap();
        assert_eq!((region.guards_recorded(), region.guards_kept()), (2, 1));
        let boxed = Optimizer::default().without("unbox").unwrap().optimize(&trace).unwrap();
        assert_ne!(boxed.to_string(), region.to_string());
        assert_ne!(region.assemble(Target::X86_64).unwrap(), region.assemble(Target::Aarch64).unwrap());
    }

    #[test]
    fn each_mistake_has_its_error() {
        assert!(matches!(format!("{START}- _NOPE\n").parse::<Trace>(), Err(Error::Syntax { line: 4, column: 3, .. })));
        assert!(matches!(Optimizer::default().without("peal"), Err(Error::UnknownOptimization(_))));
        let trace = format!("{START}- _POP_TOP next exit\n").parse().unwrap();
        assert!(matches!(Optimizer::default().optimize(&trace), Err(Error::Malformed(_))));
    }
}
