//! What `uoplift.stats()` reports.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::compiler::analysis::{Report, Rule};
use crate::compiler::trace::Trace;
use crate::reasons::Reason;
use crate::uops::Opcode;

/// Counts by name.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Counts(BTreeMap<Cow<'static, str>, u64>);

impl Counts {
    pub fn add(&mut self, name: impl Into<Cow<'static, str>>, count: u64) {
        *self.0.entry(name.into()).or_default() += count;
    }

    pub fn merge(&mut self, other: &Counts) {
        other.0.iter().for_each(|(name, &count)| self.add(name.clone(), count));
    }
}

/// Where a region starts. Its successive versions share one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub function: String,
    /// `loop`, `function` or `resume`.
    pub kind: &'static str,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} ({}:{})", self.kind, self.function, self.file, self.line)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RegionStats {
    pub runs: u64,
    pub versions: u32,
    /// Bytecode instructions in the latest version.
    pub size: usize,
    pub code_bytes: usize,
    pub exits: Counts,
}

/// A process that keeps making code would otherwise grow the list for ever.
const MAX_LISTED_REGIONS: usize = 8192;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Stats {
    pub regions_compiled: u64,
    pub single_pass_regions: u64,
    pub native_instructions: u64,
    pub guards_recorded: u64,
    pub guards_kept: u64,
    pub samples: u64,
    pub steps_recorded: u64,
    pub memory_bytes: usize,
    pub collections_postponed: u64,
    #[serde(serialize_with = "seconds")]
    pub record_seconds: Duration,
    #[serde(serialize_with = "seconds")]
    pub compile_seconds: Duration,
    pub exits: Counts,
    pub abandoned: Counts,
    pub discarded: Counts,
    pub left_interpreted: Counts,
    pub faults: Counts,
    pub uops: Counts,
    pub rules: Counts,
    #[serde(serialize_with = "region_list")]
    regions: BTreeMap<Location, RegionStats>,
}

impl Stats {
    pub fn count_compilation(&mut self, trace: &Trace, report: &Report) {
        self.regions_compiled += 1;
        self.guards_recorded += u64::from(report.guards_recorded);
        self.guards_kept += u64::from(report.guards_kept);
        let mut uses = vec![0; Opcode::ALL.len()];
        trace.steps().iter().flat_map(|step| step.uops.iter()).for_each(|uop| uses[uop.opcode as usize] += 1);
        for (opcode, count) in Opcode::ALL.iter().zip(uses).filter(|&(_, count)| count > 0) {
            self.uops.add(opcode.name(), count);
        }
        for &rule in Rule::ALL {
            self.rules.add(rule.name(), report.rules.get(&rule).map_or(0, |&count| count.into()));
        }
        for (_, problem) in &report.malformed {
            self.abandoned.add(Reason::Malformed.with_detail(Some(problem)), 1);
        }
    }

    /// Adds what one version of a region did. Later versions must come later.
    pub fn count_region(&mut self, location: &Location, version: &RegionStats) {
        self.exits.merge(&version.exits);
        if self.regions.len() < MAX_LISTED_REGIONS || self.regions.contains_key(location) {
            let total = self.regions.entry(location.clone()).or_default();
            total.runs += version.runs;
            total.versions += version.versions;
            (total.size, total.code_bytes) = (version.size, version.code_bytes);
            total.exits.merge(&version.exits);
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

fn region_list<S: Serializer>(regions: &BTreeMap<Location, RegionStats>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        location: &'a Location,
        #[serde(flatten)]
        stats: &'a RegionStats,
    }
    serializer.collect_seq(regions.iter().map(|(location, stats)| Row { location, stats }))
}
