//! `uoplift explain`: a program's hot lines, and why they are not faster.

mod advice;

use std::io::{self, Write};
use std::path::Path;

pub use advice::Advice;
use serde::Serialize;
use uoplift::tools::journal::{Journal, Samples};
use uoplift::wording::printable;

use super::output::{Output, Paint, counted};
use super::program::{Observed, Program, Purpose};
use super::{Outcome, Status};

const EXAMPLES: &str = "\
Examples:
  uoplift explain script.py input.txt
  uoplift explain --top 20 -m package.main
  uoplift explain --json script.py | jq '.lines[0]'";

/// With fewer samples than this, shares are mostly chance.
const FEW_SAMPLES: u64 = 25;
const SMALLEST_SHARE: f64 = 0.01;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// How many lines to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Print JSON; the program's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: Program,
}

/// The parts of some time, which add up to one.
#[derive(Clone, Copy, Serialize)]
pub struct Split {
    pub compiled: f64,
    pub interpreted: f64,
    pub in_c: f64,
}

impl From<Samples> for Split {
    fn from(samples: Samples) -> Split {
        let part = |count: u64| count as f64 / samples.total().max(1) as f64;
        Split { compiled: part(samples.compiled), interpreted: part(samples.interpreted), in_c: part(samples.native) }
    }
}

/// Its text is safe to print.
#[derive(Serialize)]
pub struct HotLine {
    pub file: String,
    pub line: u32,
    pub function: String,
    pub source: String,
    /// Of the program's CPU time.
    pub share: f64,
    #[serde(flatten)]
    pub split: Split,
    pub advice: Vec<Advice>,
}

#[derive(Serialize)]
pub struct Explanation {
    pub program: String,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub samples: u64,
    pub regions: usize,
    #[serde(flatten)]
    pub split: Split,
    /// What holds for the run as a whole.
    pub remarks: Vec<String>,
    /// Hottest first.
    pub lines: Vec<HotLine>,
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Runs the program under the profiler.
pub fn profile(program: &Program, python: Option<&Path>, keep_stdout: bool) -> Outcome<(Observed, Journal)> {
    let mut observed = program.observe(python, Purpose::Profile, keep_stdout)?;
    let lost =
        || Status::ProgramFailed.because("the program ended without running its exit handlers, so there is no profile");
    let journal = observed.journal.take().ok_or_else(lost)?;
    Ok((observed, journal))
}

pub fn run(arguments: &Arguments, python: Option<&Path>, out: &mut Output) -> Outcome {
    let (mut observed, journal) = profile(&arguments.program, python, arguments.json)?;
    let explanation = Explanation::new(&arguments.program, &mut observed, &journal, arguments.top);
    if arguments.json { out.json(&explanation) } else { explanation.write(out) }?;
    Ok(observed.status)
}

fn remarks(journal: &Journal, all: Samples) -> Vec<String> {
    let (split, waiting) = (Split::from(all), journal.seconds - journal.cpu_seconds);
    let mut remarks = Vec::new();
    if waiting > journal.cpu_seconds.max(0.1) {
        let causes = "for input, output, a timer, another process or a free core";
        remarks.push(format!("The program waited {waiting:.2} s {causes}. No JIT shortens that."));
    }
    if journal.monitored {
        remarks
            .push("A debugger, profiler or coverage tool was watching, and nothing is compiled meanwhile.".to_owned());
    }
    if let Some(difference) = &journal.numpy_difference {
        remarks.push(format!(
            "This NumPy differs from those that uoplift knows in {}, so work on its arrays and scalars is left to it.",
            printable(difference)
        ));
    }
    if all.total() < FEW_SAMPLES {
        remarks.push("It computed too briefly for these shares to mean much. Give it more work.".to_owned());
    } else if split.in_c > 0.5 {
        remarks.push(format!(
            "Most of the time is in C code, which no JIT makes faster. At most {} of it could be saved that way.",
            percent(1.0 - split.in_c)
        ));
    }
    remarks
}

impl Explanation {
    pub fn new(program: &Program, observed: &mut Observed, journal: &Journal, top: usize) -> Explanation {
        let mut all = Samples::default();
        journal.lines.iter().for_each(|&(_, samples)| all += samples);
        let mut ranked: Vec<_> = journal.lines.iter().collect();
        ranked.sort_by_key(|(_, samples)| std::cmp::Reverse(samples.total()));
        let lines = ranked.into_iter().take(top).map(|&(ref at, samples)| HotLine {
            file: printable(&at.file),
            line: at.line,
            function: printable(&at.function),
            source: printable(&observed.sources.line(&at.file, at.line).trim().replace('\t', " ")),
            share: samples.total() as f64 / all.total() as f64,
            split: samples.into(),
            advice: advice::for_line(at, samples, journal, &observed.regions),
        });
        Explanation {
            program: printable(&program.title()),
            seconds: journal.seconds,
            cpu_seconds: journal.cpu_seconds,
            samples: all.total(),
            split: all.into(),
            remarks: remarks(journal, all),
            lines: lines.filter(|line| line.share >= SMALLEST_SHARE).collect(),
            regions: observed.regions.len(),
        }
    }

    pub fn headline(&self) -> String {
        let [compiled, interpreted, in_c] = [self.split.compiled, self.split.interpreted, self.split.in_c].map(percent);
        let regions = counted(self.regions, "region");
        format!(
            "{:.2} s: {compiled} in compiled code ({regions}), {interpreted} interpreted, {in_c} in C",
            self.seconds
        )
    }

    fn write(&self, out: &mut Output) -> io::Result<()> {
        out.line(Paint::Heading, format!("\n{} ran for {}", self.program, self.headline()))?;
        self.remarks.iter().try_for_each(|remark| writeln!(out, "{remark}"))?;
        if !self.lines.is_empty() {
            out.line(Paint::Faint, "\n time  compiled  in C  line")?;
        }
        let mut said = Vec::new();
        for line in &self.lines {
            let [share, compiled, in_c] = [line.share, line.split.compiled, line.split.in_c].map(percent);
            let place =
                format!("{}:{} in {}", line.file.rsplit('/').next().unwrap_or_default(), line.line, line.function);
            let source = out.paint(Paint::Source, &line.source);
            writeln!(out, "{share:>5}  {compiled:>8}  {in_c:>4}  {place}  {source}")?;
            for advice in line.advice.iter().filter(|advice| !said.contains(advice)) {
                out.line(Paint::Notable, format!("{:25}{}", "", advice.reason))?;
                writeln!(out, "{:25}{}", "", advice.remedy)?;
            }
            said.extend(&line.advice);
        }
        Ok(())
    }
}
