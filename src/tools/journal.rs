//! What an observed run leaves for `uoplift record`, `explain` and `report`.
//!
//! The program's process writes into a scratch folder: each region's trace as it is compiled, its
//! entry state once it has been entered, and the journal at exit.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::reasons::Reason;

pub const JOURNAL_FILE: &str = "journal.json";

/// Stands in [`Site::seen`] for an int that does not fit in a machine word.
pub const WIDE_INT: &str = "int beyond 64 bits";

pub fn trace_file(region: usize) -> String {
    format!("{region}.trace")
}

pub fn state_file(region: usize) -> String {
    format!("{region}.state.json")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// Counts of the profiler's samples, by what was running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Samples {
    pub compiled: u64,
    pub interpreted: u64,
    /// C code that the line called, which no JIT makes faster.
    pub native: u64,
}

impl Samples {
    pub fn total(self) -> u64 {
        self.compiled + self.interpreted + self.native
    }
}

impl std::ops::AddAssign for Samples {
    fn add_assign(&mut self, other: Samples) {
        self.compiled += other.compiled;
        self.interpreted += other.interpreted;
        self.native += other.native;
    }
}

/// What the recorder met at one instruction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Site {
    pub at: Line,
    /// The first line and column of its expression, and the last.
    pub span: [i32; 4],
    /// Such as `BINARY_OP`.
    pub instruction: String,
    /// The classes of each operand, left to right. For a call, the classes and C callables met.
    pub seen: Vec<BTreeSet<String>>,
    /// The source text of each operand, as far as it is known.
    pub operands: Vec<String>,
    /// It runs the general C code for the instruction, since no special form fitted.
    pub general: bool,
    /// Its form, general or special, leaves the work to a C function.
    pub calls_c: bool,
}

/// A place at which the recorder had to hand back to the interpreter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Obstacle {
    pub at: Line,
    pub reason: Reason,
    /// The name of the instruction that could not be recorded, or what was malformed.
    pub detail: Option<String>,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilation {
    pub region: usize,
    /// When its code was installed, in seconds from the start.
    pub at: f64,
    pub seconds: f64,
    pub code_bytes: usize,
    /// When its code was thrown away, if that was before the end.
    pub until: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Journal {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// A tracer, profiler or monitor was on at the end.
    pub monitored: bool,
    /// In what the program's NumPy differs from the one that the JIT knows, if it does.
    pub numpy_difference: Option<String>,
    pub lines: Vec<(Line, Samples)>,
    pub sites: Vec<Site>,
    pub obstacles: Vec<Obstacle>,
    pub compilations: Vec<Compilation>,
}
