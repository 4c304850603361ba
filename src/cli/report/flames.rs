//! The flame graph: a box for each function under its caller's, as wide as its time and coloured by how it ran.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::escape;
use crate::explain::{Split, Tally, Time, View, percent};
use crate::sources::shown;

/// The share of the time below which a box could not be seen.
const NARROWEST: f64 = 0.003;
const MOST_ROWS: usize = 80;
/// In pixels.
const ROW: usize = 20;

/// A function under one chain of callers.
#[derive(Default)]
struct Node {
    /// With its callees'.
    time: Time,
    /// In C code that it has called itself.
    in_c: f64,
    callees: BTreeMap<usize, Node>,
}

struct Drawing<'a> {
    view: &'a View<'a>,
    whole: f64,
    /// The time in each function's own code, wherever it was called from.
    own_time: BTreeMap<usize, Time>,
    html: String,
    rows: usize,
}

pub fn draw(view: &View, tally: &Tally) -> String {
    if tally.stacks.is_empty() {
        return "<p>Nothing ran long enough to be seen.</p>".to_owned();
    }
    let (mut root, mut own_time) = (Node::default(), BTreeMap::<_, Time>::new());
    for (&stack, &time) in &tally.stacks {
        let mut functions: Vec<_> = view.run.lines_of(stack).map(|line| line.function).collect();
        *own_time.entry(functions[0]).or_default() += time;
        // A recursion is folded into its outermost call, and the machinery between an `import` and its module left out.
        let mut is_innermost = true;
        functions.retain(|&function| std::mem::take(&mut is_innermost) || !view.is_import_machinery(function));
        functions.dedup();
        let mut node = &mut root;
        for &function in functions.iter().rev() {
            node = node.callees.entry(function).or_default();
            node.time += time;
        }
        node.in_c += time.in_c;
    }
    let mut drawing = Drawing { view, whole: tally.all.sum(), own_time, html: String::new(), rows: 0 };
    drawing.callees(&root, 0.0, 0);
    format!(
        "<p>Each box is a function, under the one that called it and as wide as its time. Its colour says how the \
         function's own code mostly ran, and grey that it took next to no time itself. Your own functions are in bold. \
         Library functions that only pass a call on are left out.</p>\
         <div class='scroll graph'><div class=flames style='height:{}px'>{}</div></div>",
        drawing.rows * ROW,
        drawing.html
    )
}

impl Drawing<'_> {
    fn callees(&mut self, node: &Node, mut left: f64, row: usize) {
        let mut callees: Vec<_> = node.callees.iter().map(|(&function, callee)| (function, callee)).collect();
        callees.sort_by(|a, b| b.1.time.sum().total_cmp(&a.1.time.sum()));
        for (function, callee) in callees {
            self.function(function, callee, left, row);
            left += callee.time.sum();
        }
        let title = format!("C code: {}", percent(node.in_c / self.whole));
        self.add_box("in-c", "C", &title, left..left + node.in_c, row);
    }

    fn function(&mut self, function: usize, node: &Node, left: f64, row: usize) {
        let (is_own, seconds) = (self.view.is_own(function), node.time.sum());
        let heir = node.callees.iter().find(|(_, callee)| seconds - callee.time.sum() < NARROWEST * self.whole);
        if let Some((&heir, callee)) = heir.filter(|_| !is_own && row > 0)
            && self.view.package_of(heir) == self.view.package_of(function)
        {
            return self.function(heir, callee, left, row);
        }
        let own = self.own_time.get(&function).copied().unwrap_or_default();
        let tier = match own.compiled + own.interpreted {
            0.0 => "idle",
            _ if own.compiled >= own.interpreted => "compiled",
            _ => "interpreted",
        };
        let (name, module) = (shown(&self.view.run.functions[function].name), self.view.module_name(function));
        let label = if name == "<module>" { module } else { format!("{name} ({module})") };
        let Split { compiled, interpreted, in_c } = node.time.into();
        let [share, compiled, interpreted, in_c] = [seconds / self.whole, compiled, interpreted, in_c].map(percent);
        let title = format!("{label}: {share}, of which {compiled} compiled, {interpreted} interpreted, {in_c} in C");
        if self.add_box(
            &format!("{tier}{}", if is_own { " own" } else { "" }),
            &label,
            &title,
            left..left + seconds,
            row,
        ) {
            self.callees(node, left, row + 1);
        }
    }

    /// Says whether it can be seen.
    fn add_box(&mut self, class: &str, label: &str, title: &str, extent: std::ops::Range<f64>, row: usize) -> bool {
        let (left, width) = (extent.start / self.whole, (extent.end - extent.start) / self.whole);
        let is_seen = width >= NARROWEST && row < MOST_ROWS;
        if is_seen {
            let style = format!("left:{:.2}%;width:{:.2}%;top:{}px", 100.0 * left, 100.0 * width, row * ROW);
            let (title, label) = (escape(title), escape(label));
            let _ = writeln!(self.html, r#"<i class="{class}" style="{style}" title="{title}">{label}</i>"#);
            self.rows = self.rows.max(row + 1);
        }
        is_seen
    }
}
