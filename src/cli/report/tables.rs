//! The tables of lines, packages and processes, and the source coloured by time.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{bar, escape};
use crate::explain::{Explanation, HotLine, Split, Tally, Time, View, percent};
use crate::sources::{Sources, shown};

const FILES: usize = 12;
const PROCESSES: usize = 64;
/// Lines of source shown around each one that has time.
const CONTEXT: u32 = 4;

/// The time that is charged to the lines of one file.
pub struct Heat<'a> {
    file: &'a str,
    title: String,
    lines: BTreeMap<u32, Time>,
}

pub fn hottest_files<'a>(view: &View<'a>, tally: &Tally) -> Vec<Heat<'a>> {
    let mut files = BTreeMap::new();
    for (at, charged) in tally.lines() {
        let (file, module) = (view.run.functions[at.function].file.as_str(), view.module_name(at.function));
        let title = || format!("{} <span class=faint>{}</span>", escape(&module), escape(&shown(file)));
        let heat = files.entry(file).or_insert_with(|| Heat { file, title: title(), lines: BTreeMap::new() });
        *heat.lines.entry(at.number).or_default() += charged.time;
    }
    let sum = |heat: &Heat| heat.lines.values().map(|time| time.sum()).sum::<f64>();
    let mut files = Vec::from_iter(files.into_values());
    files.sort_by(|a, b| sum(b).total_cmp(&sum(a)));
    files.truncate(FILES);
    files
}

/// The cells that all three tables start a row with. `largest` is the share that fills the bar.
fn figures(share: f64, largest: f64, split: Split) -> String {
    let [compiled, in_c] = split.columns(share);
    let bar = bar(split, if largest > 0.0 { share / largest } else { 0.0 });
    format!("\n<tr><td class=n>{}<td class=heat>{bar}<td class=n>{compiled}<td class=n>{in_c}", percent(share))
}

fn heading(rest: &str) -> String {
    format!("<table class=ranking><tr><th class=n>Time<th><th class=n>Compiled<th class=n>In C{rest}")
}

pub fn lines(lines: &[HotLine], files: &[Heat]) -> String {
    let Some(hottest) = lines.first() else { return "<p>No line ran long enough to be seen.</p>".to_owned() };
    let mut html = heading("<th class=n>Total<th>Line");
    for line in lines {
        let is_there = |heat: &Heat| shown(heat.file) == line.file && heat.lines.contains_key(&line.line);
        let place = match files.iter().position(is_there) {
            Some(index) => format!(r##"<a href="#f{index}-{}">{}</a>"##, line.line, escape(&line.place)),
            None => escape(&line.place),
        };
        html += &figures(line.share, hottest.share, line.split);
        let (total, function, source) = (percent(line.total), escape(&line.function), escape(&line.source));
        let _ = write!(html, "<td class=n>{total}<td>{place} in {function} <code>{source}</code>");
        html.extend(line.breakdown().map(|text| format!("<p class=faint>{}</p>", escape(&text))));
        for advice in &line.advice {
            let (reason, remedy) = (escape(&advice.reason), escape(advice.remedy.unwrap_or_default()));
            let _ = write!(html, "<p class=advice><b>{reason}.</b> {remedy}</p>");
        }
    }
    html + "</table>"
}

pub fn packages(explanation: &Explanation) -> String {
    let (packages, mut html) = (&explanation.packages, heading("<th>Package"));
    for package in packages {
        let _ = write!(
            html,
            "{}<td>{}",
            figures(package.share, packages[0].share, package.split),
            escape(&package.label())
        );
    }
    html + "</table>"
}

pub fn processes(explanation: &Explanation, files: &[Heat]) -> String {
    let (all, mut html) = (&explanation.processes, heading("<th>Process"));
    for process in explanation.busy_processes().iter().take(PROCESSES) {
        let name =
            format!("{}<span>{}, {:.2} s of CPU time</span>", process.pid, process.descent(all), process.cpu_seconds);
        let body = format!("<p><code>{}</code></p>{}", escape(&process.command), lines(&process.lines, files));
        html += &figures(process.share, all[0].share, process.split);
        let _ = write!(html, "<td><details><summary>{name}</summary>{body}</details>");
    }
    html + "</table>"
}

pub fn source(files: &[Heat], whole: f64, sources: &mut Sources) -> String {
    let hottest = files.iter().flat_map(|heat| heat.lines.values()).map(|time| time.sum()).fold(0.0, f64::max);
    let mut html = String::new();
    for (index, Heat { file, title, lines }) in files.iter().enumerate() {
        let _ = write!(html, "<h3>{title}</h3><div class=scroll><table class=source>");
        let last = (sources.lines(file).len() as u32).max(lines.keys().copied().max().unwrap_or(0));
        let mut previous = 0;
        for number in (1..=last).filter(|&n| lines.range(n.saturating_sub(CONTEXT)..=n + CONTEXT).next().is_some()) {
            if std::mem::replace(&mut previous, number) + 1 != number {
                html += "<tr class=gap><td><td><td class=n>⋯<td>";
            }
            let (share, bar) =
                lines.get(&number).filter(|time| time.sum() > 0.0).map_or_else(Default::default, |&time| {
                    (format!("{:.1}%", 100.0 * time.sum() / whole), bar(time.into(), time.sum() / hottest))
                });
            let text = escape(&sources.line(file, number).replace('\t', "    "));
            let _ = write!(html, "\n<tr id=f{index}-{number}><td class=n>{share}<td class=heat>{bar}");
            let _ = write!(html, "<td class='n faint'>{number}<td><code>{text}</code>");
        }
        html += "</table></div>";
    }
    html
}
