//! Turns what the JIT and the profiler saw into a Python programmer's words. Where they do not show a cause, it is silent.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use uoplift::reasons::{Reason, Remedy};
use uoplift::tools::journal::{Activity, Obstacle, Site, Span, Tier, WIDE_INT};
use uoplift::wording::printable;

use super::tally::{Charged, View};
use crate::journals::{Line, Process};
use crate::output::counted;
use crate::sources::Sources;

/// A part of a line's time that is worth explaining.
const NOTABLE: f64 = 0.25;
/// Fewer seconds may be chance.
const SHORTEST: f64 = 0.015;
/// An exit taken fewer times than this is part of warming up.
const FREQUENT: u64 = 2000;
/// What has stopped the recorder less often than this may have happened only then.
const RECURRING: u64 = 3;
/// Code compiled more often than this is being thrown away.
const RESTLESS: usize = 12;

/// Safe to print.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub kind: Option<Remedy>,
    pub reason: String,
    /// Only the first advice of each kind has one.
    pub remedy: Option<&'static str>,
}

struct Finding {
    line: u32,
    problem: String,
    remedy: Option<Remedy>,
    /// It holds for every function alike.
    is_general: bool,
}

fn finding(line: u32, problem: impl Into<String>, remedy: impl Into<Option<Remedy>>) -> Finding {
    Finding { line, problem: problem.into(), remedy: remedy.into(), is_general: false }
}

/// It is asked about the user's lines, hottest first, and says nothing twice.
pub struct Adviser<'a> {
    view: &'a View<'a>,
    processes: &'a [Process],
    problems: BTreeSet<(Option<usize>, String)>,
    remedies: Vec<Remedy>,
}

/// The instruction that a specialized one stands for, if its time can be put down to one expression.
fn family(instruction: &str) -> Option<&'static str> {
    const FAMILIES: [&str; 9] = [
        "BINARY_OP",
        "CALL",
        "COMPARE_OP",
        "CONTAINS_OP",
        "FOR_ITER",
        "LOAD_ATTR",
        "STORE_ATTR",
        "STORE_SUBSCR",
        "UNARY_NEGATIVE",
    ];
    let name = instruction.trim_start_matches("INSTRUMENTED_");
    FAMILIES.into_iter().find(|family| name.starts_with(family))
}

pub fn is_watched(activity: &Activity) -> bool {
    activity.hindrance.and_then(|it| it.description().obstacle?.remedy) == Some(Remedy::StopWatching)
}

impl<'a> Adviser<'a> {
    pub fn new(view: &'a View, processes: &'a [Process]) -> Adviser<'a> {
        Adviser { view, processes, problems: BTreeSet::new(), remedies: Vec::new() }
    }

    pub fn has_suggested(&self, remedy: Remedy) -> bool {
        self.remedies.contains(&remedy)
    }

    pub fn advise(&mut self, at: Line, charged: &Charged, sources: &mut Sources) -> Vec<Advice> {
        let mut found = Subject { view: self.view, processes: self.processes, at, charged }.findings(sources);
        found.retain(|it| self.problems.insert(((!it.is_general).then_some(at.function), it.problem.clone())));
        let advice = |Finding { line, problem, remedy: kind, .. }| {
            let remedy = kind.filter(|kind| !self.remedies.contains(kind));
            self.remedies.extend(remedy);
            Advice { kind, reason: printable(&format!("line {line}: {problem}")), remedy: remedy.map(Remedy::text) }
        };
        found.into_iter().map(advice).collect()
    }
}

/// One line, and the evidence about it.
struct Subject<'a> {
    view: &'a View<'a>,
    processes: &'a [Process],
    at: Line,
    charged: &'a Charged,
}

/// The source of an expression and of its operands, in backquotes, as far as it is known.
struct Operands(Vec<String>);

impl Operands {
    fn name(&self, index: usize) -> String {
        self.0.get(index + 1).map_or_else(|| "an operand".to_owned(), |text| format!("`{text}`"))
    }
}

impl Subject<'_> {
    fn findings(&self, sources: &mut Sources) -> Vec<Finding> {
        // The tool's own work would pass for the line's.
        if self.is_notable(self.seconds(is_watched)) {
            return Vec::from_iter(self.hindered(is_watched));
        }
        let file = &self.view.run.functions[self.at.function].file;
        let mut operands = |family, span| Operands(sources.operands(file, family, span));
        let (mut found, mut in_c) = (Vec::new(), self.time_in_c());
        in_c.retain(|_, seconds| self.is_notable(*seconds));
        let runs_python = self.is_notable(self.seconds(|it| matches!(it.tier, Tier::Compiled | Tier::Interpreted)));
        for (family, site) in self.sites().filter(|(_, site)| site.seen.iter().any(varies)) {
            let (key, before) = ((family, site.span), found.len());
            if runs_python || in_c.contains_key(&key) {
                found.extend(varying_operands(self.at.number, family, site, &operands(family, site.span)));
            }
            // The operands are then why the work is left to C. A search takes long whatever it looks for.
            if found.len() > before && family != "CONTAINS_OP" {
                in_c.remove(&key);
            }
        }
        found.extend(in_c.into_keys().filter_map(|(family, span)| self.in_c(family, span, &operands(family, span))));
        let interpreted = self.seconds(|activity| activity.tier == Tier::Interpreted);
        found.extend(self.is_notable(interpreted).then(|| self.why_interpreted(interpreted)).flatten());
        found
    }

    fn is_notable(&self, seconds: f64) -> bool {
        seconds >= SHORTEST && seconds >= NOTABLE * self.charged.time.sum()
    }

    fn activities(&self) -> impl Iterator<Item = (&Activity<'static>, f64)> {
        self.charged.activities.iter().map(|(&index, &seconds)| (&self.view.run.activities[index], seconds))
    }

    fn seconds(&self, counts: impl Fn(&Activity) -> bool) -> f64 {
        self.activities().filter(|(activity, _)| counts(activity)).map(|(_, seconds)| seconds).sum()
    }

    fn sites(&self) -> impl Iterator<Item = (&'static str, &Site)> {
        let sites = self.view.run.sites.get(&self.at).into_iter().flat_map(BTreeMap::values);
        sites.filter_map(|site| Some((family(&site.instruction)?, site)))
    }

    fn site(&self, family: &str, span: Span) -> Option<&Site> {
        self.sites().find(|it| (it.0, it.1.span) == (family, span)).map(|(_, site)| site)
    }

    /// By expression, without the time that goes into the frames of Python functions.
    fn time_in_c(&self) -> BTreeMap<(&'static str, Span), f64> {
        let mut found = BTreeMap::new();
        for (activity, seconds) in self.activities().filter(|(activity, _)| activity.tier == Tier::InC) {
            let Some(family) = family(&activity.instruction) else { continue };
            let site = self.site(family, activity.span);
            let enters_python = activity.enters_python() || site.is_some_and(|site| site.seen[0].is_empty());
            if !enters_python {
                *found.entry((family, activity.span)).or_default() += seconds;
            }
        }
        found
    }

    fn in_c(&self, family: &str, span: Span, operands: &Operands) -> Option<Finding> {
        let searched = self.site(family, span).filter(|_| family == "CONTAINS_OP").map(|site| &site.seen[1]);
        if let Some(class) = searched.and_then(|seen| ["list", "tuple"].into_iter().find(|&it| seen.contains(it))) {
            let problem = format!("`in` searches {}, a {class}, item by item", operands.name(1));
            return Some(finding(self.at.number, problem, Remedy::SetOrDict));
        }
        let place = match (family, operands.0.first()?) {
            ("CALL", _) => operands.name(0),
            ("FOR_ITER", whole) => format!("fetching the items of `{whole}`"),
            (_, whole) => format!("`{whole}`"),
        };
        Some(finding(self.at.number, format!("the time is in C, in {place}"), Remedy::LessC))
    }

    fn hindered(&self, counts: impl Fn(&Activity) -> bool) -> Option<Finding> {
        let (activity, _) = self.activities().filter(|it| counts(it.0)).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let reason = activity.hindrance?;
        let found = self.explain_obstacle(self.at.number, &Obstacle { reason, detail: None });
        Some(Finding { is_general: reason != Reason::Excluded, ..found })
    }

    /// Causes on the line itself come first, then those earlier in its function, which keep it from being reached.
    fn why_interpreted(&self, seconds: f64) -> Option<Finding> {
        let (run, at) = (self.view.run, self.at);
        let is_hindered = |activity: &Activity| activity.tier == Tier::Interpreted && activity.hindrance.is_some();
        if self.seconds(is_hindered) > seconds / 2.0 {
            return self.hindered(is_hindered);
        } else if self.charged.warming_up > 0.75 * seconds {
            let problem = format!("this time was spent before `{}` was compiled", self.function());
            return Some(finding(at.number, problem, Remedy::LongerRun));
        }
        let distance =
            |line: Line| (line.function == at.function).then(|| (line > at, line.number.abs_diff(at.number)));
        let obstacles = run.obstacles.iter().filter_map(|((line, obstacle), &count)| {
            let is_passing = matches!(obstacle.reason, Reason::Exception | Reason::Invalidated) && count < RECURRING;
            let description = obstacle.reason.description();
            // The samples say whether a tool was watching at the time.
            let is_tool = description.obstacle.is_some_and(|it| it.remedy == Some(Remedy::StopWatching));
            let distance = distance(*line).filter(|_| !is_passing && !is_tool)?;
            Some(((description.is_symptom, distance), self.explain_obstacle(line.number, obstacle)))
        });
        let exits = self.frequent_exits().filter_map(|((line, reason), count)| {
            let advice = reason.description().exit?;
            let problem = advice.problem.replace("{times}", &counted(count, "time"));
            Some(((false, distance(line)?), finding(line.number, problem, advice.remedy)))
        });
        obstacles
            .chain(exits)
            .min_by_key(|(distance, _)| *distance)
            .map(|(_, found)| found)
            .or_else(|| self.by_history())
    }

    fn frequent_exits(&self) -> impl Iterator<Item = ((Line, Reason), u64)> {
        let mut all = BTreeMap::<_, u64>::new();
        let counts = self.processes.iter().flat_map(|process| &process.counts);
        for &(exit, line, count) in counts.filter(|it| self.view.window.contains(&it.at)).flat_map(|it| &it.exits) {
            line.inspect(|&line| *all.entry((line, exit.reason)).or_default() += count);
        }
        all.into_iter().filter(|&(_, count)| count >= FREQUENT)
    }

    /// What there is to say if nothing stood in the way.
    fn by_history(&self) -> Option<Finding> {
        let (run, at) = (self.view.run, self.at);
        let mut versions = BTreeMap::<_, usize>::new();
        for version in run.versions.iter().filter(|it| run.regions[it.region].0.function == at.function) {
            *versions.entry((version.process, version.region)).or_default() += 1;
        }
        let is_included = run.versions.iter().any(|version| version.functions.contains(&at.function));
        let is_recorded = run.sites.keys().any(|line| line.function == at.function);
        match versions.into_values().max() {
            Some(count) if count > RESTLESS => {
                let cause = "it keeps taking new paths, or relies on a global or class that changes";
                Some(finding(at.number, format!("`{}` was compiled {count} times: {cause}", self.function()), None))
            }
            _ if is_included => None,
            _ if is_recorded => {
                Some(finding(at.number, format!("compiling `{}` was not yet expected to pay", self.function()), None))
            }
            _ => {
                let problem = format!("`{}` did not repeat enough to be compiled", self.function());
                Some(finding(at.number, problem, Remedy::LongerRun))
            }
        }
    }

    fn function(&self) -> &str {
        &self.view.run.functions[self.at.function].name
    }

    fn explain_obstacle(&self, line: u32, Obstacle { reason, detail }: &Obstacle) -> Finding {
        let Some(found) = reason.description().obstacle else {
            return finding(line, format!("recording stopped ({})", reason.name().replace('_', " ")), None);
        };
        let construct = detail.as_deref().map(construct).unwrap_or_default();
        // The function's name comes last, since it may hold any text.
        let problem = found.problem.replace("{construct}", &construct).replace("{function}", self.function());
        finding(line, problem, found.remedy)
    }
}

fn varies(classes: &BTreeSet<String>) -> bool {
    classes.len() > 1 || classes.contains(WIDE_INT)
}

fn varying_operands(line: u32, family: &str, site: &Site, operands: &Operands) -> impl Iterator<Item = Finding> {
    // The operand of a call is its callee, whose class says nothing.
    site.seen.iter().enumerate().filter(move |_| family != "CALL").filter_map(move |(index, classes)| {
        let (name, names) = (operands.name(index), Vec::from_iter(classes.iter().map(String::as_str)));
        Some(match names[..] {
            _ if names.contains(&WIDE_INT) => finding(line, format!("{name} grows beyond 64 bits"), Remedy::SmallInts),
            [] | [_] => return None,
            ["float", "int"] => {
                finding(line, format!("{name} is sometimes int and sometimes float"), Remedy::NumberType)
            }
            [.., _, _, _, _] if site.general => {
                let problem = format!("{name} varies too much to compile each case ({}, ...)", names[..4].join(", "));
                finding(line, problem, Remedy::OneClass)
            }
            // A few shapes each get compiled code of their own, which is how method dispatch is meant to go.
            _ if family.ends_with("ATTR") => return None,
            _ => finding(line, format!("{name} is sometimes {}", names.join(" and sometimes ")), Remedy::OneType),
        })
    })
}

/// What a programmer wrote, given an instruction that it compiled to.
fn construct(instruction: &str) -> String {
    let constructs = [
        ("IMPORT", "an `import`"),
        ("MATCH", "a `match` pattern"),
        ("RAISE", "`raise`"),
        ("EXC", "an `except` clause"),
        ("YIELD", "`yield`"),
        ("GENERATOR", "starting a generator"),
        ("SEND", "`await` or `yield from`"),
        ("AWAIT", "`await`"),
        ("AITER", "`async for`"),
        ("ANEXT", "`async for`"),
        ("SPECIAL", "a `with` statement"),
        ("BUILD_CLASS", "a `class` statement"),
        ("FUNCTION_EX", "a call with `*` or `**`"),
        ("FUNCTION", "a `def` or `lambda`"),
        ("DELETE", "`del`"),
        ("FORMAT", "an f-string"),
        ("TEMPLATE", "a t-string"),
    ];
    let found = constructs.iter().find(|(part, _)| instruction.contains(part));
    found.map_or_else(|| format!("the instruction {instruction}"), |(_, words)| (*words).to_owned())
}
