//! Before-and-after tests of the optimizer. Each folder of `tests/traces/optimizer` is a topic, and holds pairs of
//! traces: `NAME.trace`, in which something is optimized, and `NAME_near_miss.trace`, in which it must not be.
//!
//! Comments in the first say what the pair is about:
//!
//! - `# rule: NAME`: the rule fires here, and never in the near miss.
//! - `# pass NAME removes: TEXT`: the pass leaves less of the text in the IR. In the near miss all of it stays.
//! - `# switch NAME removes: TEXT`: the same, compared with switching the optimization off.
//! - Either with `adds`: there is more of the text, and in the near miss there is none.
//!
//! Both files also make claims about their optimized form: `# has: TEXT`, `# lacks: TEXT`, `# count N: TEXT` or
//! `# guards kept: N`. With `loop` before it, a comment about a text looks only at the blocks on a cycle. The optimized
//! form follows in `#>` lines, which `UPDATE_EXPECT=1 cargo test --release --test rust optimizer` rewrites.

use std::fs;
use std::path::{Path, PathBuf};

use uoplift::compiler::analysis::Rule;
use uoplift::compiler::ir::{BlockId, Region, print};
use uoplift::compiler::pipeline::{self, Optimized};
use uoplift::compiler::settings::{Settings, Switch};
use uoplift::compiler::trace::{ConstId, Constants, Trace, text};

const NEAR_MISS: &str = "_near_miss.trace";

/// The files in a folder of `tests/traces` and in those below it, with their texts.
pub fn files(folder: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let entries = fs::read_dir(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/traces").join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    let read = |path: PathBuf| match path.is_dir() {
        true => files(path),
        false => vec![(path.clone(), fs::read_to_string(path).unwrap())],
    };
    paths.into_iter().flat_map(read).collect()
}

fn parse(path: &Path, file: &str) -> Trace {
    text::parse(file).unwrap_or_else(|error| panic!("{}:{error}", path.display()))
}

fn comments(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter_map(|line| line.strip_prefix("# "))
}

pub fn optimize(trace: &Trace, off: &[Switch]) -> Optimized {
    let mut settings = Settings::default();
    settings.verify = true;
    off.iter().for_each(|&switch| settings.disable(switch));
    let optimized = pipeline::optimize(trace, &settings).unwrap_or_else(|fault| panic!("without {off:?}: {fault}"));
    assert_eq!(optimized.report.malformed, []);
    optimized
}

fn is_on_cycle(region: &Region, block: BlockId) -> bool {
    let (mut seen, mut pending) = (Vec::new(), vec![block]);
    while let Some(from) = pending.pop() {
        for edge in region[from].end.edges() {
            if !seen.contains(&edge.target) {
                seen.push(edge.target);
                pending.push(edge.target);
            }
        }
    }
    seen.contains(&block)
}

fn loop_body(region: &Region, trace: &Trace) -> String {
    let blocks = region.block_order().into_iter().filter(|&block| is_on_cycle(region, block));
    blocks.flat_map(|block| &region[block].insts).map(|inst| print::inst(inst, region, trace) + "\n").collect()
}

/// The stand-in addresses of constants move whenever the DSL gains a known object.
fn without_addresses(line: &str) -> String {
    let first = Constants::stand_in_address(ConstId(0));
    let is_address = |word: &str| word.parse().is_ok_and(|number: usize| number.abs_diff(first) < 1 << 32);
    let words = line.split(' ').map(|word| match word.trim_end_matches([',', ')']) {
        number if is_address(number) => word.replace(number, "ADDRESS"),
        _ => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// None if the comment is no claim.
fn holds(comment: &str, optimized: &Optimized, whole: &str, in_loop: &str) -> Option<bool> {
    let (claim, subject) = comment.split_once(": ")?;
    let (claim, listing) = claim.strip_prefix("loop ").map_or((claim, whole), |claim| (claim, in_loop));
    let count = listing.matches(subject).count();
    match claim {
        "has" => Some(count > 0),
        "lacks" => Some(count == 0 && !listing.is_empty()),
        "guards kept" => Some(subject == optimized.report.guards_kept.to_string()),
        _ => claim.strip_prefix("count ").map(|expected| expected == count.to_string()),
    }
}

/// What a pair of files is about.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Subject {
    Rule(Rule),
    Pass(&'static str),
    Switch(Switch),
}

impl Subject {
    fn all() -> impl Iterator<Item = Subject> {
        let (rules, switches) = (Rule::ALL.iter().copied(), Switch::ALL.iter().copied());
        // The first pass is the analysis, which the rules stand for.
        let passes = pipeline::pass_names().skip(1);
        rules.map(Subject::Rule).chain(passes.map(Subject::Pass)).chain(switches.map(Subject::Switch))
    }

    fn named(kind: &str, name: &str) -> Subject {
        let is_it = |subject: &Subject| match *subject {
            Subject::Rule(rule) => (kind, name) == ("rule", rule.name()),
            Subject::Pass(pass) => (kind, name) == ("pass", pass),
            Subject::Switch(switch) => (kind, name) == ("switch", switch.name()),
        };
        Subject::all().find(is_it).unwrap_or_else(|| panic!("there is no {kind} `{name}`"))
    }
}

/// What a comment says that its subject does to a trace. A rule adds to its own count, and has no text.
struct Effect<'a> {
    subject: Subject,
    adds: bool,
    text: &'a str,
    only_in_loops: bool,
}

impl<'a> Effect<'a> {
    /// None if the comment is about something else.
    fn parse(comment: &'a str) -> Option<Effect<'a>> {
        let (words, text) = comment.split_once(": ")?;
        let only_in_loops = words.starts_with("loop ");
        let (subject, adds) = match words.split(' ').skip(only_in_loops.into()).collect::<Vec<_>>()[..] {
            ["rule"] => (Subject::named("rule", text), true),
            [kind @ ("pass" | "switch"), name, verb] => {
                assert!(matches!(verb, "adds" | "removes"), "`{comment}` must say `adds` or `removes`");
                (Subject::named(kind, name), verb == "adds")
            }
            _ => return None,
        };
        Some(Effect { subject, adds, text, only_in_loops })
    }

    /// How much there is without the subject, and with it. A pass is measured over all its runs.
    fn measure(&self, trace: &Trace) -> (usize, usize) {
        let count = |region: &Region| {
            let style = print::Style { hide_exits: true, ..print::Style::default() };
            let code = if self.only_in_loops { loop_body(region, trace) } else { print::styled(region, trace, style) };
            code.matches(self.text).count()
        };
        match self.subject {
            Subject::Rule(rule) => (0, optimize(trace, &[]).report.rules.get(&rule).map_or(0, |&uses| uses as usize)),
            Subject::Switch(switch) => (count(&optimize(trace, &[switch]).region), count(&optimize(trace, &[]).region)),
            Subject::Pass(pass) => {
                let (mut latest, mut change) = (0, 0);
                let mut after_pass = |name, region: &Region| {
                    let before = std::mem::replace(&mut latest, count(region));
                    change += if name == pass { latest as isize - before as isize } else { 0 };
                };
                pipeline::optimize_observed(trace, &Settings::default(), &mut after_pass).unwrap();
                (latest.saturating_add_signed(-change), latest)
            }
        }
    }

    fn shows_in(&self, trace: &Trace) -> bool {
        let (without, with) = self.measure(trace);
        if self.adds { with > without } else { with < without }
    }

    fn is_absent_from(&self, trace: &Trace) -> bool {
        let (without, with) = self.measure(trace);
        if self.adds { with == 0 } else { with > 0 && with >= without }
    }
}

#[test]
fn each_optimization_applies_to_a_trace_and_not_to_its_near_miss() {
    let (near_misses, cases): (Vec<_>, Vec<_>) =
        files("optimizer").into_iter().partition(|(path, _)| path.to_string_lossy().ends_with(NEAR_MISS));
    let (mut untested, mut problems): (Vec<_>, Vec<_>) = (Subject::all().collect(), Vec::new());
    for (path, file) in &cases {
        let wanted = PathBuf::from(format!("{}{NEAR_MISS}", path.with_extension("").display()));
        let found = near_misses.iter().find(|(path, _)| *path == wanted);
        let (_, near_miss) = found.unwrap_or_else(|| panic!("{} is missing", wanted.display()));
        let (trace, near_miss) = (parse(path, file), parse(&wanted, near_miss));
        for (comment, effect) in comments(file).filter_map(|comment| Some((comment, Effect::parse(comment)?))) {
            untested.retain(|&subject| subject != effect.subject);
            if !effect.shows_in(&trace) {
                problems.push(format!("{}: `{comment}` is untrue", path.display()));
            }
            if !effect.is_absent_from(&near_miss) {
                problems.push(format!("{}: this is no near miss for `{comment}`", wanted.display()));
            }
        }
    }
    problems.extend(untested.iter().map(|subject| format!("no pair of traces is about {subject:?}")));
    assert!(problems.is_empty(), "{}", problems.join("\n"));
    assert_eq!(near_misses.len(), cases.len(), "a near miss has no trace beside it");
}

#[test]
fn each_file_reads_as_before_and_after() {
    let mut problems = Vec::new();
    for (path, file) in files("optimizer") {
        let trace = parse(&path, &file);
        let optimized = optimize(&trace, &[]);
        let style = print::Style { renumber: true, hide_exits: false, source: None };
        let after = print::styled(&optimized.region, &trace, style);
        let in_loop = loop_body(&optimized.region, &trace);
        let claims: Vec<_> =
            comments(&file).filter_map(|it| Some((it, holds(it, &optimized, &after, &in_loop)?))).collect();
        assert!(!claims.is_empty(), "{} claims nothing", path.display());
        for (claim, _) in claims.iter().filter(|(_, holds)| !holds) {
            problems.push(format!("{}: `{claim}` is untrue of\n{after}", path.display()));
        }
        let code = after.lines().filter(|line| !line.trim_start().starts_with(';'));
        let shown: String =
            code.map(|line| format!("#> {}", without_addresses(line)).trim_end().to_owned() + "\n").collect();
        let expected = format!("{}\n\n{shown}", file.split("\n#>").next().unwrap().trim_end());
        if std::env::var_os("UPDATE_EXPECT").is_some() {
            // The other tests are reading these files.
            let draft = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("expected.trace");
            fs::write(&draft, expected).and_then(|()| fs::rename(&draft, &path)).unwrap();
        } else if file != expected {
            problems.push(format!("{} now gives this; accept it with UPDATE_EXPECT=1\n{after}", path.display()));
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn the_verifiers_pass_with_any_optimization_off() {
    for (path, file) in files("optimizer") {
        println!("{}", path.display());
        let trace = parse(&path, &file);
        for off in Switch::ALL.chunks(1).chain([Switch::ALL]) {
            assert!(optimize(&trace, off).region.counted);
        }
    }
}
