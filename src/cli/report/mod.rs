//! `uoplift report`: all that `explain` and `opt` know of a run, as one HTML page without scripts.

mod flames;
mod graph;
mod regions;
mod tables;
mod timeline;

use std::io::Write;
use std::path::{Path, PathBuf};

use uoplift::wording::{printable, say};

use super::explain::{Explanation, Focus, Split, Tally, percent};
use super::input::file_error;
use super::output::{Output, Progress};
use super::program::{Observed, Program};
use super::{Outcome, Status, traces};

const EXAMPLES: &str = "\
Examples:
  uoplift report script.py input.txt
  uoplift report -o profile.html -m package.main";

const HOT_LINES: usize = 25;
const LEGEND: &str = r#"<p class="legend"><i class="compiled"></i>compiled <i class="interpreted"></i>interpreted <i class="in-c"></i>in C</p>"#;
/// Starts every page, so that one may be replaced by the next.
const SIGNATURE: &str = "<!doctype html>\n<!-- uoplift report -->\n";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The page to write, or `-` for standard output. It replaces an earlier report, but no other file
    #[arg(short, long, value_name = "FILE", default_value = "uoplift-report.html")]
    output: PathBuf,
    #[command(flatten)]
    focus: Focus,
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
    let mut observed = arguments.program.observe(python, "profile,traces", to_stdout)?;
    let progress = Progress::show("drawing the report");
    let page = page(arguments, &mut observed)?;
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

fn page(arguments: &Arguments, Observed { run, sources, .. }: &mut Observed) -> Outcome<String> {
    let view = arguments.focus.view(run, sources);
    let tally = Tally::new(&view, &run.processes);
    let explanation = Explanation::new(&arguments.program.title(), &view, &tally, sources, HOT_LINES);
    let title = escape(&explanation.program);
    let remarks: String = explanation.remarks.iter().map(|remark| format!("<p>{}</p>", escape(remark))).collect();
    let files = tables::hottest_files(&view, &tally);
    let uses = traces::uses(run);
    let regions = uses.iter().map(|uses| uses[0].trace(run, sources)).collect::<Outcome<Vec<_>>>()?;
    let has_processes = !explanation.busy_processes().is_empty();
    let sections = [
        Some(("hot", "Hot lines", tables::lines(&explanation.lines, &files))),
        Some(("flames", "Flame graph", flames::draw(&view, &tally) + LEGEND)),
        Some(("packages", "Packages", tables::packages(&explanation))),
        has_processes.then(|| ("processes", "Processes", tables::processes(&explanation, &files))),
        Some(("source", "Source", tables::source(&files, explanation.cpu_seconds, sources))),
        Some(("timeline", "Timeline", timeline::draw(run, &regions))),
        Some(("regions", "Regions", regions::describe(&regions, &uses))),
    ];
    let (mut links, mut body) = (String::new(), String::new());
    for (id, heading, content) in sections.into_iter().flatten() {
        links += &format!("<a href=\"#{id}\">{heading}</a> ");
        body += &format!("<section id=\"{id}\"><h2>{heading}</h2>{content}</section>\n");
    }
    Ok(format!(
        r##"{SIGNATURE}<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>uoplift: {title}</title>
<style>{style}</style>
<header>
<h1>{title}</h1>
<nav>{links}</nav>
<p>Ran for {headline}.</p>{bar}
{LEGEND}
{remarks}
</header>
{body}</html>
"##,
        style = include_str!("style.css"),
        headline = escape(&explanation.headline()),
        bar = bar(explanation.split, 1.0),
    ))
}

/// `length` is a part of the width that there is.
fn bar(split: Split, length: f64) -> String {
    let parts = [("compiled", split.compiled), ("interpreted", split.interpreted), ("in-c", split.in_c)];
    let label = parts.map(|(name, part)| format!("{} {}", percent(part), name.replace("-c", " C"))).join(", ");
    let parts =
        parts.map(|(name, part)| format!(r#"<i class="{name}" style="width:{:.1}%"></i>"#, 100.0 * part * length));
    format!(r#"<div class="bar" role="img" title="{label}" aria-label="{label}">{}</div>"#, parts.concat())
}
