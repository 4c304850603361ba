//! What the runs without the JIT agree on, and how another run differs from that.

use serde::Serialize;
use uoplift::wording::{first_characters, printable};

use super::runner::Ran;

/// How much of a line is shown, and how much of that lies before the first difference.
const SHOWN: usize = 100;
const LEAD: usize = 30;

pub struct Expectation {
    /// Lines that hold one of these are left out.
    ignored: Vec<String>,
    /// Here and below, `None` is for what varies from run to run.
    ending: Option<String>,
    lines: Option<Vec<Option<Vec<u8>>>>,
}

/// Safe to print.
#[derive(Serialize)]
pub struct Difference {
    /// Of the output, from one. It is missing if the runs ended differently.
    pub line: Option<usize>,
    pub without: String,
    pub with: String,
}

impl Expectation {
    pub fn new(runs: &[Ran], ignored: &[String]) -> Expectation {
        let mut expected = Expectation { ignored: ignored.to_vec(), ending: Some(runs[0].ending()), lines: None };
        expected.lines = Some(expected.lines_of(&runs[0]).into_iter().map(|(_, line)| Some(line)).collect());
        for run in &runs[1..] {
            let lines = expected.lines_of(run);
            expected.ending.take_if(|ending| *ending != run.ending());
            expected.lines.take_if(|known| known.len() != lines.len());
            for (known, (_, line)) in expected.lines.iter_mut().flatten().zip(lines) {
                known.take_if(|known| *known != line);
            }
        }
        expected
    }

    /// With their numbers and their ends.
    fn lines_of(&self, run: &Ran) -> Vec<(usize, Vec<u8>)> {
        let counts =
            |line: &[u8]| self.ignored.iter().all(|text| memchr::memmem::find(line, text.as_bytes()).is_none());
        let output = run.stdout();
        let lines = (1..).zip(output.split_inclusive(|&byte| byte == b'\n'));
        lines.filter(|(_, line)| counts(line)).map(|(number, line)| (number, line.to_vec())).collect()
    }

    /// How many lines are compared and how many vary, unless even their number does.
    pub fn extent(&self) -> Option<(usize, usize)> {
        let lines = self.lines.as_ref()?;
        let steady = lines.iter().flatten().count();
        Some((steady, lines.len() - steady))
    }

    pub fn difference(&self, run: &Ran) -> Option<Difference> {
        if let Some(ending) = self.ending.as_ref().filter(|ending| **ending != run.ending()) {
            return Some(Difference {
                line: None,
                without: format!("it {ending}"),
                with: format!("it {}", run.ending()),
            });
        }
        let (expected, found) = (self.lines.as_ref()?, self.lines_of(run));
        let differs = |&index: &usize| match (expected.get(index), found.get(index)) {
            (Some(known), Some((_, line))) => known.as_ref().is_some_and(|known| known != line),
            _ => true,
        };
        let index = (0..expected.len().max(found.len())).find(differs)?;
        let without = expected.get(index).map(|line| line.as_deref().unwrap_or(b"(a line that varies)"));
        let with = found.get(index).map(|(_, line)| line.as_slice());
        let common =
            without.unwrap_or_default().iter().zip(with.unwrap_or_default()).take_while(|(a, b)| a == b).count();
        let show =
            |line: Option<&[u8]>| line.map_or_else(|| "(the output has ended)".to_owned(), |it| excerpt(it, common));
        let line = found.get(index).map_or_else(|| found.last().map_or(1, |last| last.0 + 1), |line| line.0);
        Some(Difference { line: Some(line), without: show(without), with: show(with) })
    }
}

/// The part of a line around an offset.
fn excerpt(line: &[u8], offset: usize) -> String {
    let start = if offset > SHOWN - LEAD { offset - LEAD } else { 0 };
    let text = String::from_utf8_lossy(&line[start..]);
    let (text, end) = text.strip_suffix('\n').map_or((&*text, " (with no end of line)"), |text| (text, ""));
    let shown = first_characters(text, SHOWN);
    printable(&format!("{}{shown}{}", if start > 0 { "..." } else { "" }, if shown == text { end } else { "..." }))
}
