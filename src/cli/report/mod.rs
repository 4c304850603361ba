//! `uoplift report`: all that `explain` and `opt` know of a run, as one HTML page without scripts.

mod graph;
mod regions;
mod timeline;

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use uoplift::tools::journal::{Journal, Samples};
use uoplift::wording::{printable, say};

use super::explain::{self, Explanation, Split, percent};
use super::input::file_error;
use super::output::{Output, Progress};
use super::program::{Observed, Program, Sources};
use super::{Outcome, Status};

const EXAMPLES: &str = "\
Examples:
  uoplift report script.py input.txt
  uoplift report -o profile.html -m package.main";

const HOT_LINES: usize = 25;
const FILES: usize = 12;
/// Lines of source shown around each one that has samples.
const CONTEXT: u32 = 4;
/// Starts every page, so that one may be replaced by the next.
const SIGNATURE: &str = "<!doctype html>\n<!-- uoplift report -->\n";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The page to write, or `-` for standard output. It replaces an earlier report, but no other file
    #[arg(short, long, value_name = "FILE", default_value = "uoplift-report.html")]
    output: PathBuf,
    #[command(flatten)]
    program: Program,
}

/// Text that stays text, in an element or a quoted attribute.
fn escape(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;")
}

pub fn run(arguments: &Arguments, python: Option<&Path>, out: &mut Output) -> Outcome {
    let path = &arguments.output;
    let to_stdout = path == Path::new("-");
    if !to_stdout {
        check_destination(path)?;
    }
    let (mut observed, journal) = explain::profile(&arguments.program, python, to_stdout)?;
    let progress = Progress::show("drawing the report");
    let page = page(&arguments.program, &mut observed, &journal);
    drop(progress);
    if to_stdout {
        out.write_all(page.as_bytes())?;
    } else {
        std::fs::write(path, page).map_err(|error| file_error(path, &error))?;
        say(&format!("wrote {}", path.display()));
    }
    Ok(observed.status)
}

/// A mistake shows now, not after a long run.
fn check_destination(path: &Path) -> Outcome<()> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::read_dir(folder).map_err(|error| file_error(folder, &error))?;
    let is_other = |bytes: Vec<u8>| !bytes.is_empty() && !bytes.starts_with(SIGNATURE.as_bytes());
    if path.is_dir() || path.is_file() && std::fs::read(path).is_ok_and(is_other) {
        return Err(Status::File.because(format!("{} exists and is no report; choose another name", path.display())));
    }
    Ok(())
}

fn page(program: &Program, observed: &mut Observed, journal: &Journal) -> String {
    let explanation = Explanation::new(program, observed, journal, HOT_LINES);
    let title = escape(&explanation.program);
    let remarks: String = explanation.remarks.iter().map(|remark| format!("<p>{}</p>", escape(remark))).collect();
    let files = hottest_files(journal);
    format!(
        r##"{SIGNATURE}<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>uoplift: {title}</title>
<style>{style}</style>
<header>
<h1>{title}</h1>
<nav><a href="#hot">Hot lines</a> <a href="#source">Source</a> <a href="#timeline">Timeline</a>
<a href="#regions">Regions</a></nav>
<p>Ran for {headline}.</p>{bar}
<p class="legend"><i class="compiled"></i>compiled <i class="interpreted"></i>interpreted <i class="in-c"></i>in C</p>
{remarks}
</header>
<section id="hot"><h2>Hot lines</h2>{hot}</section>
<section id="source"><h2>Source</h2>{source}</section>
<section id="timeline"><h2>Timeline</h2>{timeline}</section>
<section id="regions"><h2>Regions</h2>{regions}</section>
</html>
"##,
        style = include_str!("style.css"),
        headline = escape(&explanation.headline()),
        bar = bar(explanation.split, 1.0),
        hot = hot_lines(&explanation, &files),
        source = source(&files, explanation.samples, &mut observed.sources),
        timeline = timeline::draw(journal, &observed.regions),
        regions = regions::describe(&observed.regions),
    )
}

/// `length` is a part of the width that there is.
fn bar(split: Split, length: f64) -> String {
    let parts = [("compiled", split.compiled), ("interpreted", split.interpreted), ("in-c", split.in_c)];
    let label = parts.map(|(name, part)| format!("{} {}", percent(part), name.replace("-c", " C"))).join(", ");
    let parts =
        parts.map(|(name, part)| format!(r#"<i class="{name}" style="width:{:.1}%"></i>"#, 100.0 * part * length));
    format!(r#"<div class="bar" role="img" title="{label}" aria-label="{label}">{}</div>"#, parts.concat())
}

type Heat<'a> = (&'a str, BTreeMap<u32, Samples>);

fn hottest_files(journal: &Journal) -> Vec<Heat<'_>> {
    let mut files = BTreeMap::<_, BTreeMap<_, Samples>>::new();
    for (at, samples) in &journal.lines {
        *files.entry(at.file.as_str()).or_default().entry(at.line).or_default() += *samples;
    }
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|(_, lines)| std::cmp::Reverse(lines.values().map(|samples| samples.total()).sum::<u64>()));
    files.truncate(FILES);
    files
}

fn hot_lines(explanation: &Explanation, files: &[Heat]) -> String {
    let Some(hottest) = explanation.lines.first() else {
        return "<p>No line ran long enough to be seen.</p>".to_owned();
    };
    let mut html = String::from("<table><tr><th>Time<th><th>Compiled<th>In C<th>Line");
    for line in &explanation.lines {
        let [share, compiled, in_c] = [line.share, line.split.compiled, line.split.in_c].map(percent);
        let place = escape(&format!("{}:{}", line.file.rsplit('/').next().unwrap_or_default(), line.line));
        let place = match files.iter().position(|(file, _)| *file == line.file) {
            Some(index) => format!(r##"<a href="#f{index}-{}">{place}</a>"##, line.line),
            None => place,
        };
        let (bar, function) = (bar(line.split, line.share / hottest.share), escape(&line.function));
        let _ = write!(html, "\n<tr><td class=n>{share}<td class=heat>{bar}<td class=n>{compiled}<td class=n>{in_c}");
        let _ = write!(html, "<td>{place} in {function} <code>{}</code>", escape(&line.source));
        for advice in &line.advice {
            let _ = write!(html, "<p class=advice><b>{}.</b> {}</p>", escape(&advice.reason), escape(&advice.remedy));
        }
    }
    html + "</table>"
}

fn source(files: &[Heat], total: u64, sources: &mut Sources) -> String {
    let hottest = files.iter().flat_map(|(_, lines)| lines.values()).map(|samples| samples.total()).max().unwrap_or(1);
    let mut html = String::new();
    for (index, (file, heat)) in files.iter().enumerate() {
        let _ = write!(html, "<h3>{}</h3><div class=scroll><table class=source>", escape(file));
        let last = (sources.lines(file).len() as u32).max(heat.keys().copied().max().unwrap_or(0));
        let mut previous = 0;
        for number in (1..=last).filter(|&n| heat.range(n.saturating_sub(CONTEXT)..=n + CONTEXT).next().is_some()) {
            if std::mem::replace(&mut previous, number) + 1 != number {
                html += "<tr class=gap><td><td><td class=n>⋯<td>";
            }
            let (share, bar) = heat.get(&number).map_or_else(Default::default, |&samples| {
                let part = |whole: u64| samples.total() as f64 / whole as f64;
                (format!("{:.1}%", 100.0 * part(total)), bar(samples.into(), part(hottest)))
            });
            let text = escape(&sources.line(file, number).replace('\t', "    "));
            let _ = write!(html, "\n<tr id=f{index}-{number}><td class=n>{share}<td class=heat>{bar}");
            let _ = write!(html, "<td class='n faint'>{number}<td><code>{text}</code>");
        }
        html += "</table></div>";
    }
    html
}
