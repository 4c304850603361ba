//! Each region's graph, exits, and code before and after optimization.

use std::fmt::Write;

use uoplift::compiler::ir::print::{self, Style};
use uoplift::compiler::trace::text::TraceFile;

use super::{escape, graph};
use crate::input::Input;
use crate::listing::{self, SourceLine};
use crate::optimizer::{self, Switches};
use crate::output::{Row, counted};
use crate::traces::Use;
use crate::{Failure, Outcome};

/// The regions that ran most get their details, which keeps the page to a size that a browser takes.
const DETAILED: usize = 60;

pub fn describe(regions: &[Input], uses: &[Vec<Use>]) -> String {
    if regions.is_empty() {
        return "<p>Nothing was compiled.</p>".to_owned();
    }
    let runs_of = |index: usize| uses[index].iter().map(|it| it.runs).sum::<u64>();
    let mut runs: Vec<_> = (0..regions.len()).map(runs_of).collect();
    runs.sort_unstable_by(|a, b| b.cmp(a));
    let too_few = runs.get(DETAILED);
    let mut html = graph::ARROW.to_owned();
    for (index, region) in regions.iter().enumerate() {
        let places = Some(uses[index].len()).filter(|&count| count > 1).map(|count| format!(" in {count} processes"));
        let entered = counted(runs_of(index), "time") + &places.unwrap_or_default();
        let facts = format!("entered {entered}, {}", counted(region.file.trace.uop_count(), "uop"));
        let body = match too_few.is_none_or(|&few| runs_of(index) > few).then(|| details(region)) {
            Some(Ok(body)) => body,
            Some(Err(Failure::Reported(_, problem))) => format!("<p>{}</p>", escape(&problem)),
            _ => "<p>This region ran little. <code>uoplift record</code> and <code>uoplift opt</code> show it.</p>"
                .to_owned(),
        };
        let (open, name) = (if index == 0 { " open" } else { "" }, escape(&region.name));
        // A browser opens the details around the target of a link.
        let _ = writeln!(
            html,
            "<details{open}><summary>{name}<span>{facts}</span></summary><div id=r{index}>{body}</div></details>"
        );
    }
    html
}

fn details(region: &Input) -> Outcome<String> {
    let file = &region.file;
    let optimized = optimizer::optimize(region, &Switches::default(), &mut |_, _| {})?;
    let before = preformatted(&listing::rows(&listing::steps(file, &optimized.report), false));
    let style = Style { renumber: true, hide_exits: true, source: Some(&file.source) };
    let after = preformatted(&Row::of_listing(&print::styled(&optimized.region, &file.trace, style)));
    let (kept, recorded) = (optimized.report.guards_kept, counted(optimized.report.guards_recorded, "guard"));
    Ok(format!(
        "<div class=pair><div><h4>Graph</h4><div class='scroll graph'>{}</div></div><div><h4>Exits</h4>{}</div>
<div><h4>Before</h4>{before}</div><div><h4>After: {kept} of {recorded} kept</h4>{after}</div></div>",
        graph::draw(file),
        exits(file),
    ))
}

fn preformatted(rows: &[Row]) -> String {
    let mut html = String::from("<pre>");
    for Row { plain, painted } in rows {
        html += &escape(plain);
        if let Some((paint, text)) = painted {
            let _ = write!(html, "<span class={}>{}</span>", format!("{paint:?}").to_lowercase(), escape(text));
        }
        html.push('\n');
    }
    html + "</pre>"
}

fn exits(file: &TraceFile) -> String {
    let by_step = file.exits.iter().flat_map(|(&step, all)| all.iter().map(move |(why, &count)| (count, step, why)));
    let mut exits = Vec::from_iter(by_step);
    exits.sort_unstable_by(|a, b| b.cmp(a));
    let mut html = String::new();
    for (count, step, reason) in exits {
        let (reason, place) = (escape(&reason.replace('_', " ")), escape(&SourceLine::of(file, step).short()));
        let _ = writeln!(html, "<tr><td class=n>{count}<td>{reason}<td>s{}, {place}", step.0);
    }
    if html.is_empty() {
        return "<p>It never went back to the interpreter before its function returned.</p>".to_owned();
    }
    format!("<table><tr><th>Times<th>Reason<th>Where{html}</table>")
}
