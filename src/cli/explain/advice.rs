//! Turns what the JIT saw into a Python programmer's words.

use serde::Serialize;
use uoplift::compiler::trace::StepId;
use uoplift::reasons::Reason;
use uoplift::tools::journal::{Journal, Line, Obstacle, Samples, Site, WIDE_INT};
use uoplift::wording::printable;

use crate::input::Input;
use crate::listing::SourceLine;
use crate::output::counted;

/// A part of a line's time that is worth explaining.
const NOTABLE: f64 = 0.25;
/// Fewer may be chance.
const FEWEST_SAMPLES: u64 = 4;
/// An exit taken fewer times than this is part of warming up.
const FREQUENT: u64 = 2000;
/// Code compiled more often than this is being thrown away.
const RESTLESS: usize = 12;

/// Safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Advice {
    pub reason: String,
    pub remedy: String,
}

fn advice(line: u32, reason: impl AsRef<str>, remedy: &str) -> Advice {
    Advice { reason: printable(&format!("line {line}: {}", reason.as_ref())), remedy: remedy.to_owned() }
}

pub fn for_line(at: &Line, samples: Samples, journal: &Journal, regions: &[Input]) -> Vec<Advice> {
    let is_notable = |count: u64| count >= FEWEST_SAMPLES && count as f64 >= NOTABLE * samples.total() as f64;
    let sites = || journal.sites.iter().filter(|site| site.at == *at);
    let mut found: Vec<_> = sites().flat_map(varying_operands).collect();
    if is_notable(samples.native) {
        let mut causes: Vec<_> = sites().filter_map(search).collect();
        if causes.is_empty() {
            causes.extend(sites().filter(|site| site.calls_c).filter_map(general_form));
        }
        if causes.is_empty() && found.is_empty() {
            let remedy = "No JIT would help much. Try making fewer objects and lookups.";
            causes.push(advice(
                at.line,
                "the time is in CPython's or the JIT's routines for arithmetic, containers, strings and memory",
                remedy,
            ));
        }
        found.extend(causes);
    }
    if is_notable(samples.interpreted) {
        found.push(why_interpreted(at, journal, regions));
    }
    found.dedup();
    found
}

const C_REMEDY: &str = "No JIT would help. Try calling it less often, or on less data.";

fn operand_name(site: &Site, index: usize) -> String {
    site.operands.get(index).map_or_else(|| "an operand".to_owned(), |text| format!("`{text}`"))
}

fn is_call(site: &Site) -> bool {
    site.instruction.starts_with("CALL")
}

fn varying_operands(site: &Site) -> impl Iterator<Item = Advice> {
    site.seen.iter().enumerate().filter_map(|(index, classes)| {
        let (name, line) = (operand_name(site, index), site.at.line);
        let names: Vec<_> = classes.iter().map(String::as_str).collect();
        Some(match names[..] {
            _ if names.contains(&WIDE_INT) => advice(
                line,
                format!("{name} grows beyond 64 bits"),
                "Such ints are allocated and added in C. If the result allows, keep it small with `%` or `&`.",
            ),
            [] | [_] => return None,
            ["float", "int"] => advice(
                line,
                format!("{name} is sometimes int and sometimes float"),
                "Try giving it one type, for example by starting from 0.0 instead of 0.",
            ),
            [.., _, _, _, _] if site.general => advice(
                line,
                format!("{name} varies too much to compile each case ({}, ...)", names[..4].join(", ")),
                "Try grouping the work by type, or moving what the types share into one class.",
            ),
            // A few shapes each get compiled code of their own, which is how method dispatch is meant to go.
            _ if is_call(site) || site.instruction.contains("ATTR") => return None,
            _ => advice(
                line,
                format!("{name} is sometimes {}", names.join(" and sometimes ")),
                "Each type is compiled apart and checked for. Try giving it one type.",
            ),
        })
    })
}

fn search(site: &Site) -> Option<Advice> {
    let classes = site.seen.get(1).filter(|_| site.instruction == "CONTAINS_OP")?;
    let class = ["list", "tuple"].into_iter().find(|&class| classes.contains(class))?;
    let reason = format!("`in` searches {}, a {class}, item by item", operand_name(site, 1));
    Some(advice(site.at.line, reason, "Try a set or a dict."))
}

fn general_form(site: &Site) -> Option<Advice> {
    let seen = |index: usize| site.seen.get(index).map(|classes| Vec::from_iter(classes.iter().cloned()).join(" or "));
    if is_call(site) {
        let calls_c = site.seen.iter().any(|callees| !callees.is_empty());
        return calls_c
            .then(|| advice(site.at.line, format!("the time is in C, in {}", operand_name(site, 0)), C_REMEDY));
    }
    if site.seen.iter().any(|classes| classes.contains(WIDE_INT)) {
        return None;
    }
    let (subject, class) = (operand_name(site, 0), seen(0)?);
    Some(match site.instruction.as_str() {
        name if name.contains("ATTR") => advice(
            site.at.line,
            format!("attributes of {subject} ({class}) are looked up by C code"),
            "Try reading the attribute once, before the loop.",
        ),
        "FOR_ITER" => advice(site.at.line, format!("the time is in C, fetching items from {class}"), C_REMEDY),
        _ => {
            let classes: Vec<_> = (0..site.seen.len()).filter_map(seen).collect();
            advice(site.at.line, format!("the time is in C, in an operation on {}", classes.join(" and ")), C_REMEDY)
        }
    })
}

/// Causes on the line itself come first, then those earlier in its function, which keep it from being reached.
fn why_interpreted(at: &Line, journal: &Journal, regions: &[Input]) -> Advice {
    let distance = |file: &str, function: &str, line: u32| {
        (file == at.file && function == at.function).then(|| (line > at.line, line.abs_diff(at.line)))
    };
    let obstacles = journal.obstacles.iter().filter_map(|obstacle| {
        let distance = distance(&obstacle.at.file, &obstacle.at.function, obstacle.at.line)?;
        Some(((obstacle.reason.description().is_symptom, distance), explain_obstacle(obstacle)))
    });
    let exits = regions.iter().flat_map(|region| {
        region.file.exit_counts().filter(|&(_, _, count)| count >= FREQUENT).filter_map(|(step, reason, count)| {
            let place = SourceLine::of(&region.file, step);
            let distance = distance(&place.file, &place.function, place.line)?;
            Some(((false, distance), explain_exit(place.line, reason, count)?))
        })
    });
    if let Some((_, found)) = obstacles.chain(exits).min_by_key(|&(distance, _)| distance) {
        return found;
    }
    let starts_here = |region: usize| {
        let place = regions.get(region).map(|region| SourceLine::of(&region.file, StepId(0)));
        place.is_some_and(|place| distance(&place.file, &place.function, place.line).is_some())
    };
    match journal.compilations.iter().filter(|compilation| starts_here(compilation.region)).count() {
        count if count > RESTLESS => advice(
            at.line,
            format!("`{}` was compiled {}", at.function, counted(count, "time")),
            "It keeps taking new paths, or relies on a global or class that changes. Try a longer run, or locals.",
        ),
        0 => advice(
            at.line,
            format!("`{}` did not repeat enough to be compiled", at.function),
            "Code is compiled after some thousands of rounds or calls, so this shrinks in a longer run.",
        ),
        _ => advice(at.line, "this time was spent before the line was compiled", "It shrinks in a longer run."),
    }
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

fn explain_obstacle(Obstacle { at, reason, detail, .. }: &Obstacle) -> Advice {
    let Some(found) = reason.description().obstacle else {
        let problem = format!("recording stopped ({})", reason.name().replace('_', " "));
        return advice(at.line, problem, "Try simplifying the line.");
    };
    let construct = detail.as_deref().map(construct).unwrap_or_default();
    // The function's name comes last, since it may hold any text.
    advice(at.line, found.problem.replace("{construct}", &construct).replace("{function}", &at.function), found.remedy)
}

fn explain_exit(line: u32, reason: Reason, count: u64) -> Option<Advice> {
    let found = reason.description().exit?;
    Some(advice(line, found.problem.replace("{times}", &counted(count, "time")), found.remedy))
}
