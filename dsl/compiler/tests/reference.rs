//! Keeps the documentation in step with the DSL.

mod common;

use std::{env, fs};

#[test]
fn the_committed_reference_is_current() {
    let reference = common::compile_repository().reference;
    let path = common::repository().join("docs/uops.md");
    if env::var_os("UPDATE_EXPECT").is_some_and(|value| value == "1") {
        fs::write(&path, &reference).unwrap();
    }
    let current = fs::read_to_string(path).is_ok_and(|committed| committed == reference);
    assert!(current, "docs/uops.md is stale; run `UPDATE_EXPECT=1 cargo test -p uoplift-dsl`");
}

#[test]
fn it_shows_docs_effects_variants_and_cases() {
    let text = "/// Either | or.\nuop _A(x -- x) variants 0..4 for CALL late when oparg | 1 { guard oparg; }";
    let reference = common::accept(text).reference;
    assert!(reference.contains("| `_A` | `x -- x` | exits | Either \\| or. Variants: `_A_0` to `_A_3`. |"));
    assert!(reference.contains("| late | `oparg \\| 1` | `_A` |"));
}
