//! `uoplift replay`: a trace by the evaluator and as native code, each file in a process of its own.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use serde::{Deserialize, Serialize};
use uoplift::os::process;
use uoplift::wording::printable;

use super::input::{Input, Inputs};
use super::optimizer::Switches;
use super::output::{Output, Paint, Progress, counted};
use super::program::describe_ending;
use super::python::Python;
use super::{Outcome, Status};

const EXAMPLES: &str = "\
Examples:
  uoplift replay traces/01-main-12.trace
  uoplift replay traces
  uoplift replay --disable escape,peel failing.trace

A replay ends at the first exit, after about a million steps, or where it needs something
that the file does not hold.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// The CPU time that each file may take
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Print one line of JSON for each trace
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    switches: Switches,
}

#[derive(Serialize, Deserialize)]
struct Difference {
    place: String,
    evaluator: String,
    native: String,
}

#[derive(Serialize, Deserialize)]
struct Comparison {
    /// How the evaluator's run ended: `exit`, `returned`, `raised`, `bounded` or `lacking`.
    end: String,
    detail: String,
    step: u32,
    line: u32,
    steps: u64,
    /// Functions that are called, not inlined. Their stand-ins return None.
    stand_ins_called: Vec<String>,
    evaluator_seconds: f64,
    native_seconds: f64,
    compile_seconds: f64,
    difference: Option<Difference>,
}

/// What the Python side prints last.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Compared(Comparison),
    Refused(String),
    Fault(String),
}

pub fn run(arguments: &Arguments, python: Option<&Path>, out: &mut Output) -> Outcome {
    let python = Python::find(python)?;
    arguments.inputs.for_each(out, |input, out| {
        let progress = Progress::show(&format!("replaying {}", input.name));
        let verdict = replay(input, arguments, &python).map_err(|error| Status::NoPython.because(error.to_string()))?;
        drop(progress);
        let (word, status) = verdict.summary();
        if arguments.json {
            let mut entry = serde_json::to_value(&verdict).expect("a verdict is plain data");
            (entry["trace"], entry["verdict"]) = (input.name.as_str().into(), word.into());
            out.json(&entry)?;
        } else {
            verdict.write(&input.name, out)?;
        }
        Ok(status)
    })
}

fn replay(input: &Input, arguments: &Arguments, python: &Python) -> io::Result<Verdict> {
    let (mut command, timeout) = (python.command(), arguments.timeout);
    command.args(["-P", "-m", "uoplift._inspect.replay"]).args(arguments.switches.disable.iter().map(|it| it.name()));
    command.env("PYTHONHASHSEED", "0").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    process::limit_cpu_time(&mut command, timeout);
    let mut child = command.spawn()?;
    // The child reads all of this before it writes anything. If it dies first, its status says so.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.file.print().as_bytes()));
    let output = child.wait_with_output()?;
    let last_line = |bytes: &[u8]| String::from_utf8_lossy(bytes).lines().last().unwrap_or_default().to_owned();
    let reached_native = output.stdout.starts_with(b"native");
    Ok(serde_json::from_str(&last_line(&output.stdout)).unwrap_or_else(|_| {
        match process::ran_out_of_cpu_time(output.status) {
            true if reached_native => Verdict::Fault(format!("native code was still running after {timeout} s")),
            true => Verdict::Refused(format!("it was still running after {timeout} s")),
            false => {
                let part = if reached_native { "native code" } else { "the evaluator or the compiler" };
                Verdict::Fault(format!(
                    "the process {} in {part}. {}",
                    describe_ending(output.status),
                    last_line(&output.stderr)
                ))
            }
        }
    }))
}

fn duration(seconds: f64) -> String {
    format!("{:.1?}", std::time::Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

impl Verdict {
    fn summary(&self) -> (&'static str, Status) {
        match self {
            Verdict::Compared(Comparison { difference: Some(_), .. }) => ("mismatch", Status::Wrong),
            Verdict::Compared(comparison) if comparison.end == "lacking" => ("partial", Status::NotReplayed),
            Verdict::Compared(_) => ("same", Status::Success),
            Verdict::Refused(_) => ("refused", Status::NotReplayed),
            Verdict::Fault(_) => ("fault", Status::Wrong),
        }
    }

    fn write(&self, name: &str, out: &mut Output) -> io::Result<()> {
        let (word, status) = self.summary();
        let paint = match status {
            Status::Success => Paint::Good,
            Status::Wrong => Paint::Bad,
            _ => Paint::Notable,
        };
        let word = out.paint(paint, word);
        let comparison = match self {
            Verdict::Compared(comparison) => comparison,
            Verdict::Refused(why) | Verdict::Fault(why) => return writeln!(out, "{name}: {word}: {}", printable(why)),
        };
        let Comparison { step, line, .. } = comparison;
        let (detail, steps) = (printable(&comparison.detail), counted(comparison.steps, "step"));
        let ending = match comparison.end.as_str() {
            "returned" => "to its return".to_owned(),
            "raised" => format!("to {detail} at s{step}, line {line}"),
            "bounded" => "to the bound on steps".to_owned(),
            "lacking" => format!("agree up to s{step}, line {line}, which needs {detail}"),
            _ => format!("to the exit at s{step}, line {line}"),
        };
        writeln!(out, "{name}: {word}: {steps} {ending}")?;
        if let Some(Difference { place, evaluator, native }) = &comparison.difference {
            let [place, evaluator, native] = [place, evaluator, native].map(|text| printable(text));
            writeln!(out, "  first difference: {place}\n    evaluator: {evaluator}\n    native:    {native}")?;
        }
        if !comparison.stand_ins_called.is_empty() {
            let names = printable(&comparison.stand_ins_called.join(", "));
            out.line(Paint::Faint, format!("  stand-ins that return None were called for {names}"))?;
        }
        let times = [comparison.evaluator_seconds, comparison.native_seconds, comparison.compile_seconds];
        let [evaluator, native, compile] = times.map(duration);
        out.line(Paint::Faint, format!("  evaluator {evaluator}, native {native}, compiled in {compile}"))
    }
}
