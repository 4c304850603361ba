//! Keeps the DSL from changing what existing trace files say.

mod common;

use std::collections::BTreeSet;
use std::{env, fs};

const FROZEN: &str = "tests/traces/format/vocabulary-1.txt";
const HEADER: &str = "\
# What trace files of version 1 can rely on; see docs/traces.md. `UPDATE_EXPECT=1 cargo test -p uoplift-dsl` adds lines.
";

#[test]
fn files_of_version_1_keep_their_meaning() {
    let path = common::repository().join(FROZEN);
    let committed = fs::read_to_string(&path).unwrap_or_default();
    let frozen: BTreeSet<&str> = committed.lines().filter(|line| !line.starts_with('#')).collect();
    let vocabulary = common::compile_repository().vocabulary;
    let current: BTreeSet<&str> = vocabulary.iter().map(String::as_str).collect();

    let lost: Vec<_> = frozen.difference(&current).copied().collect();
    assert!(
        lost.is_empty(),
        "Trace files may rely on these, which the DSL has changed or lost:\n\n{}\n\n\
         Keep them and give the new form a new name, or raise the format's version and write a migration that reads \
         the old one. If no release has had a line, or only its spelling changes, delete it from {FROZEN}.",
        lost.join("\n"),
    );
    if env::var_os("UPDATE_EXPECT").is_some_and(|value| value == "1") {
        fs::write(path, format!("{HEADER}{}\n", vocabulary.join("\n"))).unwrap();
    } else {
        assert!(frozen == current, "{FROZEN} lacks what is new; run `UPDATE_EXPECT=1 cargo test -p uoplift-dsl`");
    }
}

fn line_of(text: &str) -> String {
    let text = format!("probe seen(value: obj) -> obj; fn twice(x: obj) {{ seen(x); seen(x); }} {text}");
    common::accept(&text).vocabulary.into_iter().find(|line| line.starts_with("uop ")).unwrap()
}

#[test]
fn a_line_has_the_operands_in_order_through_calls_choices_and_loops() {
    let body = "if observed(1) { twice(x); } else { observed(2); } for i in 0..oparg { seen(rest[i]); }";
    assert_eq!(
        line_of(&format!("uop _A(rest[oparg], x --) {{ {body} }}")),
        "uop _A(obj[oparg], obj --) [observed (seen seen|observed) (seen)*]"
    );
}

#[test]
fn a_line_ignores_what_no_file_holds() {
    let plain = line_of("uop _A(x -- x) { seen(x); seen(x); }");
    assert_eq!(line_of("uop _A(y -- y) { if oparg { guard y.tuple_size < 3; } twice(y); }"), plain);
    assert_ne!(line_of("uop _A(x -- x) { seen(x); }"), plain);
    assert_ne!(line_of("uop _A(x --) { twice(x); }"), plain);
}
