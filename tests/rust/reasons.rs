//! The table of reasons, and its page in the manual, which `UPDATE_EXPECT=1` rewrites.

use std::fs;
use std::path::Path;

use uoplift::reasons::{Counter, Reason};

const INTRODUCTION: &str = "\
# Reasons

<!-- Generated from src/reasons.rs by `UPDATE_EXPECT=1 cargo test --release --test rust reasons`. -->

Four keys of [`stats()`](usage.md#statistics) count what the JIT did by reason, and the log and trace files use the same
names. The names are diagnostics, and may change in any release. `uoplift explain` turns them into advice about a line
of your program.
";

fn key_and_summary(counter: Counter) -> (&'static str, &'static str) {
    match counter {
        Counter::Exits => ("exits", "Compiled code handed the program back to the interpreter."),
        Counter::Abandoned => ("abandoned", "A recording or a compilation was cut short."),
        Counter::LeftInterpreted => (
            "left_interpreted",
            "Hot code was not compiled. While a tool is watching, each sample that finds it counts once.",
        ),
        Counter::Discarded => ("discarded", "A compiled region was thrown away."),
    }
}

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for counter in [Counter::Exits, Counter::Abandoned, Counter::LeftInterpreted, Counter::Discarded] {
        let (key, summary) = key_and_summary(counter);
        page += &format!("\n## `{key}`\n\n{summary}\n\n| Reason | Meaning |\n|---|---|\n");
        let counted = Reason::ALL.iter().filter(|reason| reason.description().counters.contains(&counter));
        let (own, others): (Vec<&Reason>, _) = counted.partition(|reason| reason.description().counters[0] == counter);
        page.extend(own.iter().map(|reason| format!("| `{reason}` | {} |\n", reason.description().meaning)));
        if !others.is_empty() {
            let names: Vec<_> = others.iter().map(|reason| format!("`{reason}`")).collect();
            page += &format!("| {} | As under the other keys. |\n", names.join(", "));
        }
    }
    page
}

#[test]
fn the_manual_lists_the_table() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reasons.md");
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        fs::write(&path, page()).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == page(), "docs/reasons.md is stale; refresh it with UPDATE_EXPECT=1");
}

#[test]
fn a_name_leads_back_to_its_reason() {
    for &reason in Reason::ALL {
        assert_eq!(Reason::from_name(reason.name()), Some(reason));
        assert_eq!(reason.name().replace('_', ""), format!("{reason:?}").to_lowercase());
    }
    assert_eq!(Reason::from_name("a_reason_of_some_release"), None);
}

#[test]
fn advice_has_only_the_blanks_that_explain_fills() {
    for reason in Reason::ALL {
        let description = reason.description();
        if let Some(advice) = description.obstacle {
            assert!(!advice.problem.replace("{function}", "").replace("{construct}", "").contains('{'), "{reason}");
        }
        if let Some(advice) = description.exit {
            assert!(description.counters.contains(&Counter::Exits), "{reason}");
            assert!(!advice.problem.replace("{times}", "").contains('{'), "{reason}");
        }
    }
}
