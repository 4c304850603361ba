//! What `uoplift.stats()` reports.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::compiler::analysis::{Report, Rule};
use crate::compiler::trace::Trace;
use crate::reasons::Reason;
use crate::uops::Opcode;

type Operation = fn(u64, u64) -> u64;

/// Counts by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts(BTreeMap<Cow<'static, str>, u64>);

impl Counts {
    pub fn add(&mut self, name: impl Into<Cow<'static, str>>, count: u64) {
        *self.0.entry(name.into()).or_default() += count;
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, &count)| (&**name, count))
    }

    pub fn merge(&mut self, other: &Counts) {
        self.combine(other, u64::saturating_add);
    }

    fn combine(&mut self, other: &Counts, operation: Operation) {
        for (name, &count) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = operation(*own, count);
            if *own == 0 && count != 0 {
                self.0.remove(name);
            }
        }
    }
}

/// Where a region starts. Its successive versions share one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    /// It is empty if the code's globals name none.
    pub module: String,
    pub function: String,
    /// `loop`, `function` or `resume`.
    pub kind: Cow<'static, str>,
}

impl Location {
    /// A value of the option `exclude` that covers its function.
    pub fn pattern(&self) -> String {
        format!("{}:{}", if self.module.is_empty() { "*" } else { &self.module }, self.function)
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} ({}:{})", self.kind, self.function, self.file, self.line)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stats {
    pub regions_compiled: u64,
    pub single_pass_regions: u64,
    pub native_instructions: u64,
    pub native_resumptions: u64,
    pub guards_recorded: u64,
    pub guards_kept: u64,
    pub samples: u64,
    pub steps_recorded: u64,
    pub memory_bytes: usize,
    pub collections_postponed: u64,
    #[serde(default)]
    pub collections_searched: u64,
    #[serde(with = "seconds")]
    pub record_seconds: Duration,
    #[serde(with = "seconds")]
    pub compile_seconds: Duration,
    pub exits: Counts,
    pub abandoned: Counts,
    pub discarded: Counts,
    pub left_interpreted: Counts,
    pub faults: Counts,
    pub uops: Counts,
    pub rules: Counts,
    #[serde(with = "region_list")]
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

    /// Adds the figures of another process.
    pub fn add(&mut self, other: &Stats) {
        self.combine(other, u64::saturating_add);
        self.memory_bytes += other.memory_bytes;
    }

    /// Leaves what has happened since the `earlier` figures of the same process.
    pub fn subtract(&mut self, earlier: &Stats) {
        self.combine(earlier, u64::saturating_sub);
        self.regions.retain(|_, region| region.runs > 0 || region.versions > 0);
    }

    fn combine(&mut self, other: &Stats, operation: Operation) {
        // A member that is not listed does not compile.
        macro_rules! members {
            ([$($number:ident),*] [$($time:ident),*] [$($counts:ident),*]) => {
                let Stats { $($number,)* $($time,)* $($counts,)* memory_bytes: _, regions: _ } = other;
                $(self.$number = operation(self.$number, *$number);)*
                $(self.$time = Duration::from_nanos(operation(self.$time.as_nanos() as u64, $time.as_nanos() as u64));)*
                $(self.$counts.combine($counts, operation);)*
            };
        }
        members! {
            [regions_compiled, single_pass_regions, native_instructions, guards_recorded, guards_kept, samples,
                steps_recorded, collections_postponed, collections_searched, native_resumptions]
            [record_seconds, compile_seconds]
            [exits, abandoned, discarded, left_interpreted, faults, uops, rules]
        }
        for (location, region) in &other.regions {
            if self.regions.len() < MAX_LISTED_REGIONS || self.regions.contains_key(location) {
                let unused = || RegionStats { size: region.size, code_bytes: region.code_bytes, ..Default::default() };
                let own = self.regions.entry(location.clone()).or_insert_with(unused);
                own.runs = operation(own.runs, region.runs);
                own.versions = operation(own.versions.into(), region.versions.into()) as u32;
                own.exits.combine(&region.exits, operation);
            }
        }
    }

    /// Whether the JIT has done more than look for hot code.
    pub fn has_news(&self) -> bool {
        !self.regions.is_empty() || !self.faults.0.is_empty() || !self.left_interpreted.0.is_empty()
    }

    pub fn regions(&self) -> impl Iterator<Item = (&Location, &RegionStats)> {
        self.regions.iter()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(time.as_secs_f64())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

mod region_list {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Location, RegionStats};

    type Regions = BTreeMap<Location, RegionStats>;

    #[derive(Serialize, Deserialize)]
    struct Row<L, S> {
        #[serde(flatten)]
        location: L,
        #[serde(flatten)]
        stats: S,
    }

    pub fn serialize<S: Serializer>(regions: &Regions, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(regions.iter().map(|(location, stats)| Row { location, stats }))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Regions, D::Error> {
        Ok(Vec::<Row<_, _>>::deserialize(deserializer)?.into_iter().map(|row| (row.location, row.stats)).collect())
    }
}
