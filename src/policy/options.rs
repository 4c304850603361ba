//! The one table of options. Flags, environment variables and keywords all arrive here as text.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::selection::Pattern;
use crate::compiler::settings::{Perf, Settings, Stage, Switch};
use crate::wording::unknown;

/// An option's name, default and description. One described as `diagnostic:` may change or go in a later release.
pub type Row = (&'static str, &'static str, &'static str);

/// On failure, what the text should have been.
type Parsed<T> = Result<T, String>;

macro_rules! options {
    ($($(#[doc = $doc:literal])+ $name:ident: $ty:ty = $default:literal, $parse:expr;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Options {
            $($(#[doc = $doc])+ pub $name: $ty,)*
        }

        impl Options {
            pub const TABLE: &[Row] = &[$((stringify!($name), $default, concat!($($doc),+).trim_ascii_start())),*];

            fn set(&mut self, name: &str, text: &str) -> Result<(), String> {
                let wrong = |expected| format!("option {name} cannot be {text:?}: use {expected}");
                match name {
                    $(stringify!($name) => self.$name = $parse(text).map_err(wrong)?,)*
                    _ => return Err(unknown("option", name, Options::TABLE.iter().map(|row| row.0))),
                }
                Ok(())
            }
        }

        impl Default for Options {
            fn default() -> Options {
                Options { $($name: $parse($default).expect("every default parses"),)* }
            }
        }
    };
}

options! {
    /// the deterministic mode for tests: arm all code, compile at once, verify, and abort on a fault
    eager: bool = "false", boolean;
    /// keep these interpreted, separated by commas: modules such as shop.tax or shop.*, or functions such as shop.tax:rate
    exclude: Vec<Pattern> = "", patterns;
    /// compile only these, written as for exclude
    include: Vec<Pattern> = "", patterns;
    /// rounds of an armed loop before it is recorded
    loop_threshold: u32 = "5000", number(1..=1 << 30);
    /// calls of an armed function before it is recorded
    call_threshold: u32 = "12000", number(1..=1 << 30);
    /// times an exit is taken before the path behind it is recorded
    exit_threshold: u32 = "400", number(1..=1 << 30);
    /// diagnostic: percent of its cost that compiling must have been able to save before it is done
    payback: u32 = "25", number(0..=100_000);
    /// diagnostic: known instructions that the recorder follows in search of a new path
    patience: u32 = "120", number(1..=1 << 30);
    /// diagnostic: microseconds between the first samples that find hot code; later ones are up to ten times further apart
    sample_period: u32 = "1000", number(100..=1_000_000);
    /// percent of the running time that compiling may take while no core is spare
    compile_share: u32 = "10", number(1..=100);
    /// put off full collections of cyclic garbage while collections find little, and speed up those that run
    pace_gc: bool = "true", boolean;
    /// cap on machine code, its metadata and the compiler at work, in bytes or with K, M or G; cold regions are evicted
    max_memory: usize = "64M", size;
    /// most instructions recorded for one function, inlined ones included
    max_trace_length: u32 = "6000", number(1..=1 << 20);
    /// most calls inlined within each other
    max_inline_depth: u32 = "6", number(0..=32);
    /// largest function that is inlined, in instructions
    max_inline_size: u32 = "150", number(0..=1 << 20);
    /// diagnostic: stop after compiling this many regions, to find a faulty one by bisection
    max_regions: Option<u32> = "", optional(number(0..=u32::MAX));
    /// diagnostic: optimizations to switch off, separated by commas
    disable: Vec<Switch> = "", list(Switch::ALL.iter().map(|&switch| (switch.name(), switch)));
    /// how the interpreter calls compiled code: auto, executors if CPython has them, or monitoring
    attach: Attach = "auto",
        choice([("auto", Attach::Auto), ("executors", Attach::Executors), ("monitoring", Attach::Monitoring)]);
    /// diagnostic: what makes machine code: auto, single_pass wherever that can, or cranelift
    generator: Generator = "auto",
        choice([("auto", Generator::Auto), ("single_pass", Generator::SinglePass), ("cranelift", Generator::Cranelift)]);
    /// diagnostic: leave compiled code at random points, to test exits
    stress_exits: bool = "false", boolean;
    /// diagnostic: count the bytecode instructions that compiled code runs, which slows it
    count_instructions: bool = "false", boolean;
    /// diagnostic: fail in this stage, to test recovery
    inject_fault: Option<Stage> = "", optional(choice(STAGES));
    /// diagnostic: what to print on stderr, separated by commas: events, visits, traces, ir
    log: Vec<Topic> = "",
        list([("events", Topic::Events), ("visits", Topic::Visits), ("traces", Topic::Traces), ("ir", Topic::Ir)]);
    /// name compiled code for Linux perf: map or jitdump
    perf: Option<Perf> = "", optional(choice([("map", Perf::Map), ("jitdump", Perf::Jitdump)]));
    /// diagnostic: write each trace that is compiled to a file in this directory
    trace_dir: Option<PathBuf> = "", optional(directory);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attach {
    Auto,
    Executors,
    Monitoring,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generator {
    Auto,
    SinglePass,
    Cranelift,
}

/// Something that the `log` option can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Events,
    Visits,
    Traces,
    Ir,
}

const STAGES: [(&str, Stage); 8] = [
    ("record", Stage::Record),
    ("analysis", Stage::Analysis),
    ("passes", Stage::Passes),
    ("refcounts", Stage::Refcounts),
    ("codegen", Stage::Codegen),
    ("memory", Stage::Memory),
    ("protect", Stage::Protect),
    ("install", Stage::Install),
];

pub fn stage_name(stage: Stage) -> &'static str {
    STAGES.iter().find(|entry| entry.1 == stage).map_or("unknown", |entry| entry.0)
}

/// The thresholds of eager mode. Code that runs once is still left alone.
const EAGER_THRESHOLD: u32 = 2;

impl Options {
    /// The defaults, overlaid with `given`. The error is one line that names the wrong option.
    pub fn parse<'a>(given: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Options, String> {
        let given: Vec<_> = given.into_iter().collect();
        let overlay = |mut options: Options| -> Result<Options, String> {
            given.iter().try_for_each(|(name, text)| options.set(name, text))?;
            Ok(options)
        };
        let options = overlay(Options::default())?;
        if !options.eager {
            return Ok(options);
        }
        let [loop_threshold, call_threshold, exit_threshold] = [EAGER_THRESHOLD; 3];
        overlay(Options { loop_threshold, call_threshold, exit_threshold, ..options })
    }

    pub fn logs(&self, topic: Topic) -> bool {
        self.log.contains(&topic)
    }

    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.verify = self.eager;
        settings.stress_exits = self.stress_exits;
        settings.count_instructions = self.count_instructions;
        settings.inject_fault = self.inject_fault;
        settings.perf = self.perf;
        self.disable.iter().for_each(|&switch| settings.disable(switch));
        settings
    }
}

fn boolean(text: &str) -> Parsed<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "on" | "true" | "yes" => Ok(true),
        "" | "0" | "off" | "false" | "no" => Ok(false),
        _ => Err("true or false".to_owned()),
    }
}

fn number(range: RangeInclusive<u32>) -> impl Fn(&str) -> Parsed<u32> {
    move |text| {
        let value = text.trim().parse().ok().filter(|value| range.contains(value));
        value.ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
    }
}

fn size(text: &str) -> Parsed<usize> {
    let text = text.trim().to_ascii_uppercase();
    let scaled = [("K", 10), ("M", 20), ("G", 30), ("", 0)]
        .into_iter()
        .find_map(|(unit, shift)| text.strip_suffix(unit)?.parse::<usize>().ok()?.checked_mul(1 << shift));
    scaled.ok_or_else(|| "a size such as 500K or 64M".to_owned())
}

fn patterns(text: &str) -> Parsed<Vec<Pattern>> {
    let patterns: Option<_> = text.split(',').filter(|word| !word.trim().is_empty()).map(Pattern::parse).collect();
    patterns.ok_or_else(|| "names such as shop.tax, shop.* or shop.tax:rate, separated by commas".to_owned())
}

fn directory(text: &str) -> Parsed<PathBuf> {
    std::fs::canonicalize(text).ok().filter(|path| path.is_dir()).ok_or_else(|| "an existing directory".to_owned())
}

fn optional<T>(parse: impl Fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Option<T>> {
    move |text| if text.is_empty() { Ok(None) } else { parse(text).map(Some) }
}

fn choice<T: Copy>(choices: impl IntoIterator<Item = (&'static str, T)>) -> impl Fn(&str) -> Parsed<T> {
    let (names, values): (Vec<&str>, Vec<T>) = choices.into_iter().unzip();
    move |text| {
        let index = names.iter().position(|name| name.eq_ignore_ascii_case(text.trim()));
        index.map(|index| values[index]).ok_or_else(|| names.join(", "))
    }
}

fn list<T: Copy>(choices: impl IntoIterator<Item = (&'static str, T)>) -> impl Fn(&str) -> Parsed<Vec<T>> {
    let parse = choice(choices);
    move |text| text.split(',').filter(|word| !word.trim().is_empty()).map(&parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_accepted_and_changes_nothing() {
        assert_eq!(Options::parse(Options::TABLE.iter().map(|row| (row.0, row.1))), Ok(Options::default()));
    }

    #[test]
    fn eager_lowers_only_the_thresholds_left_alone() {
        let options = Options::parse([("eager", "true"), ("loop_threshold", "5000")]).unwrap();
        assert_eq!((options.loop_threshold, options.call_threshold), (5000, EAGER_THRESHOLD));
    }

    #[test]
    fn sizes_and_lists() {
        let options = Options::parse([("max_memory", "3k"), ("disable", "fold, peel")]).unwrap();
        assert_eq!(options.max_memory, 3072);
        assert!(!options.settings().is_on(Switch::Peel) && options.settings().is_on(Switch::Unbox));
    }

    #[test]
    fn a_mistake_is_named_on_one_line() {
        let wrong = [("eagre", "true"), ("loop_threshold", "0"), ("disable", "fold,\nx"), ("max_memory", "M")];
        for (name, text) in wrong {
            let error = Options::parse([(name, text)]).unwrap_err();
            assert!(error.contains(name) && !error.contains('\n'), "{error}");
        }
    }
}
