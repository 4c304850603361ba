//! `uoplift status`: what the JIT has done in a running process. `uoplift/_inspect/status.py` asks the process.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use serde::{Deserialize, Serialize};
use uoplift::policy::stats::{Counts, Stats};
use uoplift::wording::{printable, say};

use super::output::{Output, Paint, counted, megabytes};
use super::python::Python;
use super::{Outcome, Status, seconds};

const EXAMPLES: &str = "\
Examples:
  uoplift status 4242
  uoplift status $(pgrep -f gunicorn)
  uoplift status --off 4242

The process must run the same Python as this command, 3.14 or later, and you must be allowed to trace it.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Switch the JIT off there, and for the children that the process starts from then on
    #[arg(long)]
    off: bool,
    /// How many regions to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// How long to wait for a process that is not running Python code
    #[arg(long, value_name = "SECONDS", default_value_t = 20.0, value_parser = seconds)]
    timeout: f64,
    /// Print a line of JSON for each process
    #[arg(long)]
    json: bool,
    #[arg(value_name = "PID", required = true, value_parser = clap::value_parser!(i32).range(1..))]
    pids: Vec<i32>,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    pid: u32,
    enabled: bool,
    was_enabled: bool,
    cpu_seconds: f64,
    resident_bytes: u64,
    children: Vec<u32>,
    /// From before it was switched off. There are none if the process has not loaded the JIT.
    stats: Option<Stats>,
}

fn ask(python: &Python, pid: i32, arguments: &Arguments) -> Result<Reply, String> {
    let (mut command, action) = (python.command(), if arguments.off { "off" } else { "look" });
    command.args(["-P", "-m", "uoplift._inspect.status", &pid.to_string(), action, &arguments.timeout.to_string()]);
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().map_err(|error| error.to_string())?;
    serde_json::from_slice(&output.stdout).map_err(|_| "its answer cannot be read by this release of uoplift")?
}

pub fn run(arguments: &Arguments, python: Option<&Path>, out: &mut Output) -> Outcome {
    let (python, mut status) = (Python::find(python)?, Status::Success);
    for (index, &pid) in arguments.pids.iter().enumerate() {
        match ask(&python, pid, arguments) {
            Ok(reply) if arguments.json => out.json(&reply)?,
            Ok(reply) => {
                write!(out, "{}", if index > 0 { "\n" } else { "" }).and_then(|()| show(&reply, arguments, out))?
            }
            Err(problem) => {
                say(&format!("cannot ask process {pid}: {problem}"));
                status = Status::Unreachable;
            }
        }
        out.flush()?;
    }
    Ok(status)
}

fn show(reply: &Reply, arguments: &Arguments, out: &mut Output) -> io::Result<()> {
    let state = match (reply.enabled, reply.was_enabled, &reply.stats) {
        (true, ..) => "is on",
        (_, true, _) => "has been switched off",
        (.., Some(_)) => "is off",
        (.., None) => "is not loaded",
    };
    out.line(Paint::Heading, format!("Process {}: the JIT {state}", reply.pid))?;
    reply.stats.as_ref().map_or(Ok(()), |stats| show_stats(reply, stats, arguments.top, out))?;
    let unasked = reply.children.iter().filter(|&&child| !arguments.pids.contains(&(child as i32)));
    let unasked = unasked.map(u32::to_string).collect::<Vec<_>>().join(" ");
    if !unasked.is_empty() {
        writeln!(out, "Its children are not included. To ask them, give their pids: {unasked}")?;
    }
    Ok(())
}

fn show_stats(reply: &Reply, stats: &Stats, top: usize, out: &mut Output) -> io::Result<()> {
    let mut regions = Vec::from_iter(stats.regions());
    regions.sort_by_key(|(_, region)| std::cmp::Reverse(region.runs));
    let [compiling, recording] = [stats.compile_seconds, stats.record_seconds].map(|time| 1e3 * time.as_secs_f64());
    let list =
        |counts: &Counts| Vec::from_iter(counts.iter().map(|(name, count)| format!("{name} {count}"))).join(", ");
    let rows = [
        ("compiled", format!("{} in {}", counted(regions.len(), "region"), counted(stats.regions_compiled, "version"))),
        (
            "time",
            format!(
                "{compiling:.0} ms compiling and {recording:.0} ms recording, of {:.2} s of CPU time",
                reply.cpu_seconds
            ),
        ),
        ("memory", format!("{} of {}", megabytes(stats.memory_bytes as f64), megabytes(reply.resident_bytes as f64))),
        ("not compiled", list(&stats.left_interpreted)),
        ("discarded", list(&stats.discarded)),
        ("faults", list(&stats.faults)),
    ];
    rows.iter()
        .filter(|row| !row.1.is_empty())
        .try_for_each(|(name, text)| writeln!(out, "  {name:14}{}", printable(text)))?;
    if !regions.is_empty() && top > 0 {
        out.line(Paint::Faint, "\n        runs       exits  region")?;
    }
    for (at, region) in regions.into_iter().take(top) {
        let (exits, module) = (region.exits.iter().map(|it| it.1).sum::<u64>(), &at.module);
        let module = if module.is_empty() || module == "__main__" {
            at.file.rsplit('/').next().unwrap_or_default()
        } else {
            module
        };
        let place = printable(&format!("{} {} ({module}:{})", at.kind, at.function, at.line));
        writeln!(out, "{:>12}{exits:>12}  {place}", region.runs)?;
    }
    Ok(())
}
