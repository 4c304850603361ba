//! A trace drawn as a graph: a column of straight runs of steps, with arcs for the jumps between them.

use std::fmt::Write;

use uoplift::compiler::trace::text::TraceFile;
use uoplift::compiler::trace::{Link, StepId};

use super::escape;
use crate::listing::SourceLine;

const WIDTH: usize = 400;
const CHARACTERS: usize = 50;
const LINE: usize = 18;
const GAP: usize = 18;
/// The room for arcs on each side. Those on the left go back.
const MARGIN: usize = 70;
const LINES_IN_NODE: usize = 6;

/// What the edges of every graph on the page end in.
pub const ARROW: &str = r#"<svg width="0" height="0" style="position:absolute"><marker id="arrow" viewBox="0 0 8 8"
refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto">
<path d="M0 0L8 4L0 8z" fill="gray"/></marker></svg>"#;

struct Node {
    steps: Vec<StepId>,
    labels: Vec<String>,
    top: usize,
}

impl Node {
    fn bottom(&self) -> usize {
        self.top + LINE * (self.labels.len() + 1) + 8
    }
}

fn nodes(file: &TraceFile) -> Vec<Node> {
    let steps = file.trace.steps();
    let mut starts = vec![false; steps.len()];
    for (index, step) in steps.iter().enumerate() {
        if !step.successors().eq([StepId(index as u32 + 1)]) || step.link(Link::Next).is_none() {
            step.successors().for_each(|next| starts[next.index()] = true);
            starts.get_mut(index + 1).into_iter().for_each(|start| *start = true);
        }
    }
    let ids: Vec<_> = (0..steps.len() as u32).map(StepId).collect();
    let mut nodes = Vec::<Node>::new();
    for run in ids.chunk_by(|_, next| !starts[next.index()]) {
        let label = |place: SourceLine| format!("{:>4} {}", place.line, place.source.unwrap_or(place.function));
        let mut labels: Vec<_> = run.iter().map(|&id| label(SourceLine::of(file, id))).collect();
        labels.dedup();
        if labels.len() > LINES_IN_NODE {
            labels.splice(LINES_IN_NODE - 2..labels.len() - 1, ["   ⋯".to_owned()]);
        }
        nodes.push(Node { steps: run.to_vec(), labels, top: nodes.last().map_or(8, |above| above.bottom() + GAP) });
    }
    nodes
}

fn edge(from: (usize, &Node), to: (usize, &Node), link: Link) -> String {
    let reach = (24 + 10 * from.0.abs_diff(to.0)).min(MARGIN + 16) as isize;
    let (start, end) = (from.1.bottom() - 8, to.1.top + 8);
    let arc = |x: usize, bulge: isize| {
        let out = x as isize + bulge;
        format!("M{x} {start}C{out} {start} {out} {end} {x} {end}")
    };
    let (class, path) = match to.0 {
        index if index <= from.0 => ("back", arc(MARGIN, -reach)),
        index if index == from.0 + 1 => ("", format!("M{} {}V{}", MARGIN + WIDTH / 2, from.1.bottom(), to.1.top)),
        _ => ("", arc(MARGIN + WIDTH, reach)),
    };
    format!(r#"<path class="edge {class} {}" d="{path}"/>"#, if link == Link::Retry { "retry" } else { "" })
}

pub fn draw(file: &TraceFile) -> String {
    let nodes = nodes(file);
    let height = nodes.last().map_or(0, Node::bottom) + 8;
    let mut svg = format!(r#"<svg width="{}" height="{height}">"#, WIDTH + 2 * MARGIN);
    for (index, node) in nodes.iter().enumerate() {
        let (first, last) = (node.steps[0], node.steps[node.steps.len() - 1]);
        let (top, height, x) = (node.top, node.bottom() - node.top, MARGIN + 8);
        let _ = write!(svg, r#"<rect class="node" x="{MARGIN}" y="{top}" width="{WIDTH}" height="{height}" rx="4"/>"#);
        let steps = if first == last { format!("s{}", first.0) } else { format!("s{} to s{}", first.0, last.0) };
        let _ = write!(svg, r#"<text class="faint" x="{x}" y="{}">{steps}</text>"#, top + LINE);
        let exits: u64 = file.exits.range(first..=last).flat_map(|(_, reasons)| reasons.values()).sum();
        if exits > 0 {
            let (x, y) = (MARGIN + WIDTH - 8, top + LINE);
            let _ = write!(svg, r#"<text class="notable" x="{x}" y="{y}" text-anchor="end">exits: {exits}</text>"#);
        }
        for (row, label) in (2..).zip(&node.labels) {
            let label = escape(&label.chars().take(CHARACTERS).collect::<String>());
            let _ = write!(svg, r#"<text x="{x}" y="{}" style="white-space:pre">{label}</text>"#, top + LINE * row);
        }
        for link in Link::ALL {
            if let Some(target) = file.trace.step(last).link(link) {
                let to = nodes.partition_point(|node| node.steps[0] < target);
                svg += &edge((index, node), (to, &nodes[to]), link);
            }
        }
        svg.push('\n');
    }
    svg + "</svg>"
}
