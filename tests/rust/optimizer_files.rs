//! Each file in `tests/traces/optimizer` is a trace, claims about its optimized form, and that form.
//!
//! A claim is a comment: `# has: TEXT`, `# lacks: TEXT`, `# count N: TEXT`, the same after `loop` for
//! the blocks on a cycle, or `# guards kept: N`. The optimized form follows in `#>` lines, which
//! `UPDATE_EXPECT=1` rewrites.

use std::fs;
use std::path::PathBuf;

use uoplift::compiler::ir::{BlockId, Region, print};
use uoplift::compiler::pipeline::{self, Optimized};
use uoplift::compiler::settings::{Settings, Switch};
use uoplift::compiler::trace::{Trace, text};

pub fn files(folder: &str) -> Vec<(PathBuf, String)> {
    let entries = fs::read_dir(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/traces").join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

pub fn optimize(trace: &Trace, off: &[Switch]) -> Optimized {
    let mut settings = Settings::default();
    settings.verify = true;
    off.iter().for_each(|&switch| settings.disable(switch));
    let optimized = pipeline::optimize(trace, &settings).unwrap_or_else(|fault| panic!("without {off:?}: {fault}"));
    assert_eq!(optimized.report.malformed, []);
    optimized
}

fn is_on_cycle(region: &Region, block: BlockId) -> bool {
    let (mut seen, mut pending) = (Vec::new(), vec![block]);
    while let Some(from) = pending.pop() {
        for edge in region[from].end.edges() {
            if !seen.contains(&edge.target) {
                seen.push(edge.target);
                pending.push(edge.target);
            }
        }
    }
    seen.contains(&block)
}

fn loop_body(region: &Region, trace: &Trace) -> String {
    let blocks = region.block_order().into_iter().filter(|&block| is_on_cycle(region, block));
    blocks.flat_map(|block| &region[block].insts).map(|inst| print::inst(inst, region, trace) + "\n").collect()
}

/// None if the comment is no claim.
fn holds(comment: &str, optimized: &Optimized, whole: &str, in_loop: &str) -> Option<bool> {
    let (claim, subject) = comment.split_once(": ")?;
    let (claim, listing) = claim.strip_prefix("loop ").map_or((claim, whole), |claim| (claim, in_loop));
    let count = listing.matches(subject).count();
    match claim {
        "has" => Some(count > 0),
        "lacks" => Some(count == 0 && !listing.is_empty()),
        "guards kept" => Some(subject == optimized.report.guards_kept.to_string()),
        _ => claim.strip_prefix("count ").map(|expected| expected == count.to_string()),
    }
}

#[test]
fn each_file_reads_as_before_and_after() {
    let mut problems = Vec::new();
    for (path, file) in files("optimizer") {
        let trace = text::parse(&file).unwrap_or_else(|error| panic!("{}:{error}", path.display()));
        let optimized = optimize(&trace, &[]);
        let style = print::Style { renumber: true, hide_exits: false, source: None };
        let after = print::styled(&optimized.region, &trace, style);
        let in_loop = loop_body(&optimized.region, &trace);
        let comments = file.lines().filter_map(|line| line.strip_prefix("# "));
        let claims: Vec<_> = comments.filter_map(|it| Some((it, holds(it, &optimized, &after, &in_loop)?))).collect();
        assert!(!claims.is_empty(), "{} claims nothing", path.display());
        for (claim, _) in claims.iter().filter(|(_, holds)| !holds) {
            problems.push(format!("{}: `{claim}` is untrue of\n{after}", path.display()));
        }
        let code = after.lines().filter(|line| !line.trim_start().starts_with(';'));
        // A stand-in address moves whenever the DSL gains a known object.
        let code = code.map(|line| line.split_inclusive("= immortal").next().unwrap_or(line));
        let shown: String = code.map(|line| format!("#> {line}").trim_end().to_owned() + "\n").collect();
        let expected = format!("{}\n\n{shown}", file.split("\n#>").next().unwrap().trim_end());
        if std::env::var_os("UPDATE_EXPECT").is_some() {
            // The other tests are reading these files.
            let draft = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("expected.trace");
            fs::write(&draft, expected).and_then(|()| fs::rename(&draft, &path)).unwrap();
        } else if file != expected {
            problems.push(format!("{} now gives this; accept it with UPDATE_EXPECT=1\n{after}", path.display()));
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn the_verifiers_pass_with_any_optimization_off() {
    for (path, file) in files("optimizer") {
        println!("{}", path.display());
        let trace = text::parse(&file).unwrap();
        for off in Switch::ALL.chunks(1).chain([Switch::ALL]) {
            assert!(optimize(&trace, off).region.counted);
        }
    }
}
