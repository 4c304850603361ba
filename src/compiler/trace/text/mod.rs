//! The text form of traces, which `docs/traces.md` describes.

mod constants;
mod error;
mod lexer;
mod migration;
mod parser;
mod printer;
mod state;
mod steps;

use std::collections::BTreeMap;

pub use error::Error;
pub use migration::{MIGRATIONS, Migration, maps_tuples};
pub use printer::Names;
pub use state::{Object, State, Term};
pub use steps::link_keyword;

use super::{StepId, Trace};
use crate::reasons::Reason;
use crate::wording::{first_characters, printable};

/// The first word of a trace file. The version follows it.
pub const MAGIC: &str = "uoplift-trace";
/// The version that is written. All earlier ones are read too, through [`MIGRATIONS`].
pub const VERSION: i64 = 2;

/// Starts the comment that ends a file of the option `trace_dir`, and names the region's function.
pub const EXCLUDED_BY: &str = "# To keep this interpreted: exclude=";

/// What a file may hold. Each is far above what the recorder writes.
pub mod limits {
    pub const BYTES: usize = 64 << 20;
    pub const STEPS: usize = 100_000;
    pub const UOPS_IN_STEP: usize = 64;
    pub const CONSTANTS: usize = 100_000;
    /// Of a frame's locals, of its stack, and of the whole frame.
    pub const SLOTS: u32 = 1 << 16;
    /// Of positions in code, and of opargs.
    pub const OFFSET: u32 = 1 << 28;
    /// The characters that are kept of a name, a constant or a source line, and of a path. A listing may repeat one for
    /// each step.
    pub const TEXT: usize = 256;
    pub const PATH: usize = 1024;
    /// Of brackets.
    pub const NESTING: usize = 16;
}

/// The lines of source that a trace's steps came from. They are for people, and safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source(BTreeMap<String, BTreeMap<u32, String>>);

impl Source {
    pub fn insert(&mut self, file: &str, line: u32, text: &str) {
        let text = printable(&text.trim().replace('\t', " "));
        let text = first_characters(&text, limits::TEXT).trim_end();
        if !text.is_empty() {
            self.0.entry(file.to_owned()).or_default().insert(line, text.to_owned());
        }
    }

    pub fn line(&self, file: &str, line: u32) -> Option<&str> {
        Some(self.0.get(file)?.get(&line)?)
    }
}

/// A trace, with what a recording adds to it.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceFile {
    pub trace: Trace,
    pub source: Source,
    /// How often the region was entered.
    pub runs: Option<u64>,
    /// How often compiled code left at a step, by the name of the reason, which may be one of another release.
    pub exits: BTreeMap<StepId, BTreeMap<String, u64>>,
    /// The frame and the objects that the region was once entered with.
    pub state: Option<State>,
}

impl From<Trace> for TraceFile {
    fn from(trace: Trace) -> TraceFile {
        TraceFile { trace, source: Source::default(), runs: None, exits: BTreeMap::new(), state: None }
    }
}

impl TraceFile {
    /// The counts of the exits whose reasons this release knows.
    pub fn exit_counts(&self) -> impl Iterator<Item = (StepId, Reason, u64)> {
        self.exits.iter().flat_map(|(&step, counts)| {
            counts.iter().filter_map(move |(name, &count)| Some((step, Reason::from_name(name)?, count)))
        })
    }

    /// The constants get stand-in addresses: a file holds none.
    pub fn parse(text: &str) -> Result<TraceFile, Error> {
        parser::parse(text)
    }

    /// As [`TraceFile::parse`], for bytes that should be UTF-8.
    pub fn from_bytes(bytes: &[u8]) -> Result<TraceFile, Error> {
        parser::check_size(bytes.len())?;
        match bytes.utf8_chunks().next() {
            Some(chunk) if !chunk.invalid().is_empty() => {
                Err(Error::at(chunk.valid(), chunk.valid().len(), "the file is not UTF-8; save it in that encoding"))
            }
            chunk => TraceFile::parse(chunk.map_or("", |chunk| chunk.valid())),
        }
    }

    pub fn print(&self) -> String {
        printer::print(self)
    }
}

pub fn parse(text: &str) -> Result<Trace, Error> {
    TraceFile::parse(text).map(|file| file.trace)
}

pub fn print(trace: &Trace) -> String {
    TraceFile::from(trace.clone()).print()
}
