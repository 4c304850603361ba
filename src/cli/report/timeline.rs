//! When each region was compiled, and how long each version of it lasted.

use std::fmt::Write;

use super::escape;
use crate::input::Input;
use crate::journals::Run;
use crate::output::counted;

const LABELS: f64 = 330.0;
const LABEL_CHARACTERS: usize = 42;
const PLOT: f64 = 820.0;
const ROW: usize = 20;
const TICKS: u32 = 5;

pub fn draw(run: &Run, regions: &[Input]) -> String {
    if run.versions.is_empty() {
        return "<p>Nothing was compiled.</p>".to_owned();
    }
    let x = |seconds: f64| LABELS + PLOT * (seconds / run.seconds).clamp(0.0, 1.0);
    let spent: f64 = run.versions.iter().map(|compilation| compilation.seconds).sum();
    let count = counted(run.versions.len(), "compilation");
    let bottom = ROW * (regions.len() + 1);
    let mut svg =
        format!("<p>{count} took {:.1} ms. A dark mark is one; a green bar is its code in use.</p>", 1e3 * spent);
    let _ = write!(svg, r#"<div class="scroll tall"><svg width="{}" height="{}">"#, LABELS + PLOT + 40.0, bottom + 4);
    for seconds in (0..=TICKS).map(|tick| run.seconds * f64::from(tick) / f64::from(TICKS)) {
        let x = x(seconds);
        let _ = write!(svg, r#"<path class="axis" d="M{x:.0} 18V{bottom}"/>"#);
        let _ = write!(svg, r#"<text class="faint" x="{x:.0}" y="12" text-anchor="middle">{seconds:.2} s</text>"#);
    }
    for (index, region) in regions.iter().enumerate() {
        let surplus = region.name.chars().count().saturating_sub(LABEL_CHARACTERS);
        let label = escape(&region.name.chars().skip(surplus).collect::<String>());
        let _ = write!(svg, r##"<a href="#r{index}"><text x="0" y="{}">{label}</text></a>"##, ROW * (index + 2) - 6);
    }
    for compilation in &run.versions {
        let (y, start) = (ROW * (compilation.region + 1) + 3, x(compilation.at));
        let process = &run.processes[compilation.process];
        let end = if process.has_ended { process.last_seen } else { run.seconds };
        let (lasts, pid) = (x(compilation.until.unwrap_or(end)) - start, process.start.pid);
        let took = (start - x(compilation.at - compilation.seconds)).max(2.0);
        let (at, ms, bytes) = (compilation.at, 1e3 * compilation.seconds, compilation.code_bytes);
        let _ = writeln!(
            svg,
            r#"<g><title>at {at:.3} s in process {pid}: {ms:.2} ms, {bytes} bytes</title>
<rect class="compiled" x="{start:.1}" y="{}" width="{lasts:.1}" height="8"/>
<rect class="tick" x="{:.1}" y="{y}" width="{took:.1}" height="14"/></g>"#,
            y + 3,
            start - took,
        );
    }
    svg + "</svg></div>"
}
