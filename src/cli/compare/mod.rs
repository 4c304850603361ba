//! `uoplift compare`: whether the JIT helps a program, and whether it changes its output.

mod bisection;
mod expectation;
mod runner;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use uoplift::os::process::Measured;
use uoplift::tools::noise::{self, Comparison};
use uoplift::wording::{printable, say};

use self::bisection::Culprit;
use self::expectation::{Difference, Expectation};
use self::runner::{Ran, Runner};
use super::output::{Output, Paint, Progress, counted, megabytes, shell_command};
use super::program::{Program, flag};
use super::{Outcome, Status, seconds};

const EXAMPLES: &str = "\
Examples:
  uoplift compare script.py input.txt
  uoplift compare --runs 10 --ignore ' passed in ' pytest -q
  uoplift compare --bisect script.py

The program runs several times, 11 by default and some dozens more with --bisect. Whatever it writes, sends or deletes,
it does so each time.";

/// By default, a run with the JIT is taken to hang after this many times as long as one without it, and some more.
const PATIENCE: (u32, Duration) = (20, Duration::from_secs(30));
const ERROR_LINES: usize = 3;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// How many times to run the program each way, after one run that warms the caches
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Leave the lines of output that hold this text out of the comparison; it can be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    ignore: Vec<String>,
    /// If the output differs, find the function to exclude
    #[arg(long)]
    bisect: bool,
    /// When a run with the JIT is taken to hang [default: 20 times as long as without it, plus 30 s]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: Program,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Same,
    Differs,
    /// Nothing in it is the same in all the runs without the JIT.
    Varies,
}

#[derive(Serialize)]
struct Report {
    program: String,
    /// Each way.
    runs: usize,
    seconds: Comparison,
    cpu_seconds: Comparison,
    peak_bytes: Comparison,
    output: Verdict,
    /// The lines that were left out because they differ among the runs without the JIT.
    varying_lines: usize,
    difference: Option<Difference>,
    bisection: Option<Culprit>,
}

pub fn run(arguments: &Arguments, python: Option<&Path>, out: &mut Output) -> Outcome {
    let (mut runner, settings) = (Runner::new(arguments.program.find(python)?)?, arguments.program.settings());
    let total = 2 * arguments.runs + 1;
    let run = |runner: &mut Runner, has_jit: bool| {
        let way = if has_jit { "with" } else { "without" };
        let _progress = Progress::show(&format!("run {} of {total}, {way} the JIT", runner.count + 1));
        runner.run(has_jit.then_some(&settings))
    };
    let (mut plain, mut compiled) = (vec![run(&mut runner, false)?], Vec::new());
    let has_failed = plain[0].measured.status.is_none_or(|status| !status.success());
    if has_failed {
        say(&format!("without the JIT, the program {}", plain[0].ending()));
        last_errors(&plain[0]).iter().for_each(|line| say(line));
    }
    let timeout = arguments.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    runner.timeout = Some(timeout.unwrap_or(plain[0].measured.wall * PATIENCE.0 + PATIENCE.1));
    // The order changes from pair to pair, in case going first makes a difference.
    for has_jit in (0..2 * arguments.runs).map(|index| matches!(index % 4, 0 | 3)) {
        if has_jit { &mut compiled } else { &mut plain }.push(run(&mut runner, has_jit)?);
        if compiled.len() + 1 == plain.len() && compiled.iter().any(|ran| ran.measured.status.is_none()) {
            break;
        }
    }

    let measure = |figure: fn(&Measured) -> f64| {
        let pairs = plain[1..].iter().zip(&compiled).map(|(a, b)| (figure(&a.measured), figure(&b.measured)));
        noise::compare(&pairs.collect::<Vec<_>>())
    };
    let expected = Expectation::new(&plain, &arguments.ignore);
    let (odd, difference) = compiled.iter().find_map(|ran| Some((ran, expected.difference(ran)?))).unzip();
    let bisects = arguments.bisect && difference.is_some();
    let report = Report {
        program: printable(&arguments.program.title()),
        runs: compiled.len(),
        seconds: measure(|it| it.wall.as_secs_f64()),
        cpu_seconds: measure(|it| it.cpu.as_secs_f64()),
        peak_bytes: measure(|it| it.peak_bytes as f64),
        output: match expected.extent() {
            _ if difference.is_some() => Verdict::Differs,
            None | Some((0, 1..)) => Verdict::Varies,
            Some(_) => Verdict::Same,
        },
        varying_lines: expected.extent().map_or(0, |(_, varying)| varying),
        difference,
        bisection: if bisects { bisection::bisect(&mut runner, &expected, &settings)? } else { None },
    };
    if arguments.json {
        out.json(&report)?;
    } else {
        report.write_figures(out)?;
        report.write_verdict(expected.extent().map_or(0, |(steady, _)| steady), odd, out)?;
        match &report.bisection {
            Some(culprit) => write_culprit(culprit, &runner.program.words, out)?,
            None if bisects => writeln!(out, "\nThe difference did not come up again, so it cannot be narrowed down.")?,
            None if odd.is_some() => write_offer(out)?,
            None => {}
        }
    }
    let status = if has_failed { Status::ProgramFailed } else { Status::Success };
    Ok(if odd.is_some() { Status::Wrong } else { status })
}

fn last_errors(ran: &Ran) -> Vec<String> {
    let lines: Vec<_> =
        String::from_utf8_lossy(&ran.stderr()).lines().map(|line| printable(&format!("  {line}"))).collect();
    lines[lines.len().saturating_sub(ERROR_LINES)..].to_vec()
}

impl Report {
    fn write_figures(&self, out: &mut Output) -> io::Result<()> {
        let runs = counted(self.runs, "time");
        out.line(Paint::Heading, format!("{} ran {runs} without the JIT and {runs} with it", self.program))?;
        out.line(Paint::Faint, format!("\n{:13}{:>10}{:>11}", "", "without", "with"))?;
        let duration: fn(f64) -> String = |seconds| format!("{seconds:.*} s", if seconds < 1.0 { 3 } else { 2 });
        let rows = [
            ("time", self.seconds, duration, ["as fast", "as slow"]),
            ("CPU time", self.cpu_seconds, duration, ["less", "more"]),
            ("peak memory", self.peak_bytes, megabytes, ["less", "more"]),
        ];
        for (name, Comparison { without, with, ratio, noise, within_noise }, unit, [better, worse]) in rows {
            let change = match name {
                "time" => format!("{:.2} times {}", ratio.max(1.0 / ratio), if ratio < 1.0 { better } else { worse }),
                _ => format!("{:.0}% {}", 100.0 * (ratio - 1.0).abs(), if ratio < 1.0 { better } else { worse }),
            };
            let verdict = match noise.map(|noise| format!("±{:.0}%", 100.0 * noise)) {
                None => "one run cannot tell a difference from noise".to_owned(),
                Some(noise) if within_noise => format!("within noise ({noise})"),
                Some(noise) => {
                    out.paint(if ratio < 1.0 { Paint::Good } else { Paint::Notable }, format!("{change} ({noise})"))
                }
            };
            writeln!(out, "{name:13}{:>10}{:>11}   {verdict}", unit(without), unit(with))?;
        }
        writeln!(out)
    }

    fn write_verdict(&self, steady: usize, odd: Option<&Ran>, out: &mut Output) -> io::Result<()> {
        let Some(Difference { line, without, with }) = &self.difference else {
            let varying = counted(self.varying_lines, "line");
            return match (self.output, steady, self.varying_lines) {
                (Verdict::Varies, ..) => {
                    writeln!(out, "The output varies even without the JIT, so it cannot be compared.")
                }
                (_, 0, _) => writeln!(out, "The exit status was the same. There was no output to compare."),
                (.., 0) => writeln!(out, "The output and the exit status were the same."),
                _ => writeln!(
                    out,
                    "The output and the exit status were the same, apart from {varying} that varied anyway."
                ),
            };
        };
        let what = line
            .map_or_else(|| "The program ends differently".to_owned(), |it| format!("The output differs at line {it}"));
        out.line(Paint::Bad, format!("{what}:"))?;
        writeln!(out, "  without the JIT: {without}\n  with it:         {with}")?;
        odd.filter(|_| line.is_none()).map(last_errors).iter().flatten().try_for_each(|line| writeln!(out, "  {line}"))
    }
}

/// The command line that is running, with `--bisect`.
fn write_offer(out: &mut Output) -> io::Result<()> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    words[0] = "uoplift".into();
    // The installed command puts its own interpreter first.
    if words[1] == "--python" && words.iter().filter(|word| *word == "--python").count() == 1 {
        words.drain(1..3);
    }
    words.insert(1 + words.iter().position(|word| word == "compare").expect("it is the command"), "--bisect".into());
    writeln!(
        out,
        "\nIf that is a time or the like, leave its line out with --ignore TEXT. Otherwise it is a fault of the JIT."
    )?;
    writeln!(out, "To find the function to exclude, in some dozens of runs:\n  {}", shell_command(&words))
}

fn write_culprit(culprit: &Culprit, program: &[OsString], out: &mut Output) -> io::Result<()> {
    let launch = |flags: Vec<String>| {
        let start = ["python", "-m", "uoplift"].map(String::from).into_iter().chain(flags).map(OsString::from);
        shell_command(&start.chain(program.iter().cloned()).collect::<Vec<_>>())
    };
    match (culprit.regions, &culprit.region) {
        (0, _) => writeln!(out, "\nIt goes wrong with no region compiled, so the fault is not in compiled code.")?,
        (number, Some(region)) => writeln!(out, "\nIt goes wrong with region {number}, in {region}.")?,
        (number, None) => writeln!(out, "\nIt goes wrong with region {number}.")?,
    }
    let optimizations =
        if culprit.optimizations.is_empty() { "none".to_owned() } else { culprit.optimizations.join(", ") };
    writeln!(out, "Optimizations needed: {optimizations}.")?;
    writeln!(
        out,
        "To repeat it, for a report of the fault:\n  {}\n",
        launch(culprit.settings.iter().map(flag).collect())
    )?;
    let Some(patterns) = &culprit.exclude else {
        return writeln!(out, "No function was found whose exclusion helps. Run this program with UOPLIFT=0.");
    };
    out.line(Paint::Good, format!("With {} excluded, the output is the interpreter's:", printable(patterns)))?;
    writeln!(out, "  {}", launch(vec![format!("--exclude={patterns}")]))
}
