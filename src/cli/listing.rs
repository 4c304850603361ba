//! A trace as it was recorded, with what the optimizer made of each uop.

use rustc_hash::FxHashMap;
use serde::Serialize;
use uoplift::compiler::analysis::{GuardNote, Report};
use uoplift::compiler::trace::text::{Names, TraceFile, link_keyword};
use uoplift::compiler::trace::{Link, StepId};
use uoplift::wording::printable;

use super::output::{Paint, Row, counted};

const NOTE_COLUMN: usize = 40;

/// The line of the program that a step comes from. All of it is safe to print.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub function: String,
    pub source: Option<String>,
}

impl SourceLine {
    pub fn of(file: &TraceFile, step: StepId) -> SourceLine {
        let step = file.trace.step(step);
        let code = file.trace.constants().code(step.code).expect("a trace's steps are in code objects");
        let source = file.source.line(&code.file, step.position.line).map(str::to_owned);
        SourceLine { file: printable(&code.file), line: step.position.line, function: printable(&code.name), source }
    }

    pub fn short(&self) -> String {
        format!("{}:{} in {}", self.file.rsplit('/').next().unwrap_or_default(), self.line, self.function)
    }

    pub fn comment(&self) -> String {
        let source = self.source.as_ref().map_or_else(String::new, |text| format!(" | {text}"));
        format!("; {}{source}", self.short())
    }
}

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub enum Guard {
    Removed {
        fact: String,
    },
    /// Checked in a loop's first round only.
    Hoisted {
        fact: String,
        failed: u32,
    },
    /// The guards of a step share one count of failures.
    Kept {
        failed: u32,
    },
}

impl Guard {
    pub fn describe(&self) -> String {
        match self {
            Guard::Removed { fact } => format!("removed: {fact}"),
            Guard::Hoisted { fact, failed } => {
                format!("first round only, failed {}; then {fact}", counted(*failed, "time"))
            }
            Guard::Kept { failed } => format!("kept, failed {}", counted(*failed, "time")),
        }
    }
}

#[derive(Serialize)]
pub struct UopEntry {
    pub text: String,
    pub guards: Vec<Guard>,
    /// The symbols on the stack afterwards, deepest first, if the uop can be reached.
    pub stack: Option<Vec<String>>,
    /// Why the optimizer could not go past this uop.
    pub malformed: Option<&'static str>,
}

#[derive(Serialize)]
pub struct StepEntry {
    pub step: u32,
    #[serde(flatten)]
    pub place: SourceLine,
    pub uops: Vec<UopEntry>,
    /// Where it leads, other than to the following step.
    pub links: Vec<String>,
}

/// `notes` are those of one uop, in the order of its guards within each copy of it.
fn fates(notes: &[&GuardNote], failed: u32) -> Vec<Guard> {
    let (first, later): (Vec<&GuardNote>, Vec<_>) = notes.iter().partition(|note| note.first_round);
    let (first, later) = if later.is_empty() { (later, first) } else { (first, later) };
    let fate = |(index, note): (usize, &&GuardNote)| match note.removed_by.as_deref().map(printable) {
        Some(fact) if first.get(index).is_some_and(|note| note.removed_by.is_none()) => Guard::Hoisted { fact, failed },
        Some(fact) => Guard::Removed { fact },
        None => Guard::Kept { failed },
    };
    later.iter().enumerate().map(fate).collect()
}

fn links(file: &TraceFile, id: StepId) -> Vec<String> {
    let step = file.trace.step(id);
    let describe = |link: Link| match step.link(link) {
        Some(target) if link == Link::Next && target.0 == id.0 + 1 => None,
        Some(target) => Some(format!("{} s{}", link_keyword(link), target.0)),
        None if link == Link::Next => Some("end".to_owned()),
        None => None,
    };
    let links = Link::ALL.into_iter().filter_map(describe);
    let exits = file.exits.get(&id).into_iter().flatten();
    links
        .chain(exits.map(|(reason, &count)| format!("left {}: {}", counted(count, "time"), printable(reason))))
        .collect()
}

pub fn steps(file: &TraceFile, report: &Report) -> Vec<StepEntry> {
    let names = Names::new(file.trace.constants());
    let mut notes = FxHashMap::<_, Vec<_>>::default();
    for note in &report.guards {
        notes.entry((note.origin.step, note.origin.uop)).or_default().push(note);
    }
    // Of a peeled uop's two stacks, the loop's own comes last and wins.
    let stacks: FxHashMap<_, _> = report.stacks.iter().map(|(at, stack)| ((at.step, at.uop), stack)).collect();
    let malformed: FxHashMap<_, _> = report.malformed.iter().map(|&(at, why)| ((at.step, at.uop), why)).collect();
    let entry = |id: StepId| {
        let step = file.trace.step(id);
        let uops = (0..).zip(&*step.uops).map(|(index, uop)| UopEntry {
            text: printable(&names.uop(uop)),
            guards: fates(notes.get(&(id, index)).map_or(&[], |notes| notes), step.counts[Link::Retry as usize]),
            stack: stacks.get(&(id, index)).map(|stack| stack.iter().map(|symbol| printable(symbol)).collect()),
            malformed: malformed.get(&(id, index)).copied(),
        });
        StepEntry { step: id.0, place: SourceLine::of(file, id), uops: uops.collect(), links: links(file, id) }
    };
    (0..file.trace.steps().len() as u32).map(StepId).map(entry).collect()
}

fn notes(uop: &UopEntry, lattice: bool) -> Vec<(Paint, String)> {
    let paint = |guard: &Guard| if matches!(guard, Guard::Kept { .. }) { Paint::Notable } else { Paint::Good };
    let guards = uop.guards.chunk_by(|a, b| a == b).map(|alike| match alike.len() {
        1 => (paint(&alike[0]), alike[0].describe()),
        count => (paint(&alike[0]), format!("{count} guards {}", alike[0].describe())),
    });
    let malformed = uop.malformed.map(|why| (Paint::Bad, format!("the trace ends here: {why}")));
    let stack = uop.stack.as_ref().filter(|_| lattice).map(|stack| (Paint::Faint, format!("[{}]", stack.join(", "))));
    guards.chain(malformed).chain(stack).collect()
}

/// With `lattice`, each uop is followed by what is known about the stack.
pub fn rows(steps: &[StepEntry], lattice: bool) -> Vec<Row> {
    let (mut rows, mut place) = (Vec::new(), None);
    for step in steps {
        if place.replace(&step.place) != Some(&step.place) {
            rows.push(Row::painted(Paint::Source, format!("  {}", step.place.comment())));
        }
        let mut label = format!("s{}:", step.step);
        for uop in &step.uops {
            let mut text = format!("  {:6} {}", std::mem::take(&mut label), uop.text);
            for note in notes(uop, lattice) {
                rows.push(Row { plain: format!("{:NOTE_COLUMN$} ", std::mem::take(&mut text)), painted: Some(note) });
            }
            rows.extend((!text.is_empty()).then(|| Row::plain(text)));
        }
        if !step.links.is_empty() {
            rows.push(Row::painted(Paint::Faint, format!("  {label:6} {}", step.links.join(", "))));
        }
    }
    rows
}
