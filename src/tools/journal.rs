//! What an observed run leaves for `uoplift record`, `explain` and `report`.
//!
//! Each of the program's processes has a journal in a private folder, to which it appends records as things happen. So
//! however the process ends, its journal is good up to the last whole record. The entry states of regions, which Python
//! code writes, are files beside the journals.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::compiler::trace::{Link, StepId};
use crate::reasons::Reason;

/// A journal's name is when its process started and then its pid, so a parent's sorts before its child's.
pub const EXTENSION: &str = "journal";

/// Stands in [`Site::seen`] for an int that does not fit in a machine word.
pub const WIDE_INT: &str = "int beyond 64 bits";

/// In a file's name: the next two digits are a byte that is not UTF-8. No path holds this character.
pub const RAW_BYTE: char = '\0';

pub fn state_file(journal: &str, region: u32) -> String {
    format!("{journal}.{region}.state.json")
}

/// By the monotonic clock, which all processes share.
pub type Microseconds = u64;

/// The first line and column of an expression, and the last.
pub type Span = [i32; 4];

/// A line of the code that a [`Record::Code`] in the same journal describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub code: u32,
    pub line: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Record<'a> {
    /// The first record.
    Started(Start),
    Code {
        id: u32,
        file: Cow<'a, str>,
        function: Cow<'a, str>,
    },
    Sample(Sample<'a>),
    /// It adds to what has been said of the same instruction.
    Site(Place, Site),
    Obstacle(Place, Obstacle),
    Compiled(Compilation),
    /// The code of a version has been thrown away.
    Retired {
        version: u32,
        at: Microseconds,
    },
    Ran(Counts),
    /// In what the program's NumPy differs from the one that the JIT knows.
    NumpyDiffers(String),
    /// All that the process had to say by then has been said.
    Saved {
        at: Microseconds,
        is_last: bool,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    pub at: Microseconds,
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    /// The name of the parent's journal, and how many of its versions this process has inherited.
    pub forked_from: Option<(String, u32)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sample<'a> {
    pub at: Microseconds,
    /// The CPU time that its thread has used since its last sample.
    pub weight: u32,
    /// How many of its outermost frames are those of the sample before.
    pub shared: u16,
    /// The others, outermost first. Inlined calls are among them.
    pub frames: Cow<'a, [Place]>,
    pub activity: Activity<'a>,
}

/// What the innermost frame was doing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Activity<'a> {
    pub tier: Tier,
    /// Whether the frame was run by compiled code.
    pub is_in_region: bool,
    /// As the interpreter has specialized it, if it has.
    pub instruction: Cow<'a, str>,
    pub span: Span,
    /// Why the JIT could do nothing at the time.
    pub hindrance: Option<Reason>,
}

impl Activity<'_> {
    /// Whether the interpreter has specialized the instruction to start a Python frame.
    pub fn enters_python(&self) -> bool {
        let has = |part| self.instruction.contains(part);
        !has("NON_PY") && ["_PY", "BOUND", "ALLOC", "_GEN", "PROPERTY", "GETITEM", "OVERRIDDEN"].into_iter().any(has)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tier {
    Compiled,
    /// With the JIT's recording, and its exits to the interpreter.
    Interpreted,
    /// C code that the instruction has called, which no JIT makes faster.
    InC,
    /// C code that runs between instructions, which is mostly the cycle collector.
    Housekeeping,
}

/// What the recorder met at one instruction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Site {
    pub span: Span,
    /// Such as `BINARY_OP`.
    pub instruction: String,
    /// The classes of each operand, left to right. For a call, the classes and C callables met.
    pub seen: Vec<BTreeSet<String>>,
    /// It runs the general C code for the instruction, since no special form fitted.
    pub general: bool,
}

/// Why something was left to the interpreter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Obstacle {
    pub reason: Reason,
    /// The name of the instruction that could not be recorded, or what was malformed.
    pub detail: Option<String>,
}

/// One version of a region.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilation {
    /// These two are counted within the process, on from where its parent had got to at the fork.
    pub version: u32,
    pub region: u32,
    /// Where the region starts, with the kind of its entry point and its offset.
    pub start: (Place, String, u32),
    /// When its code was installed.
    pub at: Microseconds,
    pub seconds: f64,
    pub code_bytes: usize,
    /// Its text, if traces are wanted.
    pub trace: Option<String>,
    /// The code that it runs through.
    pub codes: Vec<u32>,
}

/// What a version has done since this was last said of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counts {
    pub version: u32,
    pub at: Microseconds,
    pub runs: u64,
    pub exits: Vec<(Exit, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Exit {
    pub step: StepId,
    pub place: Option<Place>,
    pub reason: Reason,
    /// The link of the step that was missing.
    pub link: Option<Link>,
}

/// The whole records at the start of a journal.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'static>> {
    std::iter::from_fn(move || {
        let record;
        (record, bytes) = postcard::take_from_bytes(bytes).ok()?;
        Some(record)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_that_is_cut_anywhere_gives_its_whole_records() {
        let code = Record::Code { id: 7, file: "app.py".into(), function: "f".into() };
        let first = postcard::to_extend(&code, Vec::new()).unwrap();
        let both = postcard::to_extend(&Record::Saved { at: 1 << 40, is_last: true }, first.clone()).unwrap();
        for end in 0..=both.len() {
            assert_eq!(records(&both[..end]).count(), usize::from(end >= first.len()) + usize::from(end == both.len()));
        }
    }
}
