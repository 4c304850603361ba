//! An explanation for the terminal.

use std::io::{self, Write};

use super::explanation::{Explanation, HotLine, Split, percent};
use crate::output::{Output, Paint};

const MOST_PACKAGES: usize = 8;
const MOST_PROCESSES: usize = 12;
/// Where the last column of the table of lines starts, and a little more.
const INDENT: usize = 32;

pub fn write(explanation: &Explanation, by_process: bool, out: &mut Output) -> io::Result<()> {
    out.line(Paint::Heading, format!("\n{} ran for {}", explanation.program, explanation.headline()))?;
    explanation.remarks.iter().try_for_each(|remark| writeln!(out, "{remark}"))?;
    lines(&explanation.lines, out)?;
    if explanation.packages.len() > 1 {
        out.line(Paint::Faint, "\n time  compiled  in C  package")?;
        for package in explanation.packages.iter().take(MOST_PACKAGES) {
            writeln!(
                out,
                "{:>5}  {}  {}",
                percent(package.share),
                columns(package.share, package.split),
                package.label()
            )?;
        }
    }
    let processes = explanation.busy_processes();
    if !processes.is_empty() {
        out.line(Paint::Faint, "\n time  compiled  in C  process")?;
    }
    for process in processes.iter().take(if by_process { usize::MAX } else { MOST_PROCESSES }) {
        let hottest = process.lines.first().map(|line| format!(", hottest at {} in {}", line.place, line.function));
        let name =
            format!("{}, {}{}", process.pid, process.descent(&explanation.processes), hottest.unwrap_or_default());
        writeln!(out, "{:>5}  {}  {name}", percent(process.share), columns(process.share, process.split))?;
    }
    if by_process {
        for process in processes {
            out.line(
                Paint::Heading,
                format!("\nProcess {} used {:.2} s of CPU time", process.pid, process.cpu_seconds),
            )?;
            writeln!(out, "{}", process.command)?;
            lines(&process.lines, out)?;
        }
    } else if processes.len() > MOST_PROCESSES {
        writeln!(out, "and {} more, which --by-process shows", processes.len() - MOST_PROCESSES)?;
    }
    Ok(())
}

fn columns(share: f64, split: Split) -> String {
    let [compiled, in_c] = split.columns(share);
    format!("{compiled:>8}  {in_c:>4}")
}

fn lines(lines: &[HotLine], out: &mut Output) -> io::Result<()> {
    if !lines.is_empty() {
        out.line(Paint::Faint, "\n time  total  compiled  in C  line")?;
    }
    for line in lines {
        let ([share, total], source) = ([line.share, line.total].map(percent), out.paint(Paint::Source, &line.source));
        writeln!(
            out,
            "{share:>5}  {total:>5}  {}  {} in {}  {source}",
            columns(line.share, line.split),
            line.place,
            line.function
        )?;
        line.breakdown().map_or(Ok(()), |breakdown| out.line(Paint::Faint, format!("{:INDENT$}{breakdown}", "")))?;
        for advice in &line.advice {
            out.line(Paint::Notable, format!("{:INDENT$}{}", "", advice.reason))?;
            advice.remedy.map_or(Ok(()), |remedy| writeln!(out, "{:INDENT$}{remedy}", ""))?;
        }
    }
    Ok(())
}
