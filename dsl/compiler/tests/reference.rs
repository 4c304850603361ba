//! The uop reference, and the command that prints it.

mod common;

use std::process::Command;

#[test]
fn the_command_prints_the_reference_or_its_usage() {
    let run = |word| Command::new(env!("CARGO_BIN_EXE_uoplift-dsl")).arg(word).output().unwrap();
    let (right, wrong) = (run("reference"), run("refrence"));
    assert!(right.status.success() && right.stdout == common::compile_repository().reference.as_bytes());
    assert!(!wrong.status.success() && wrong.stderr.starts_with(b"usage: "));
}

#[test]
fn it_shows_docs_effects_variants_and_cases() {
    let text = "/// Either | or.\nuop _A(x -- x) variants 0..4 for CALL late when oparg | 1 { guard oparg; }";
    let reference = common::accept(text).reference;
    assert!(reference.contains("| `_A` | `x -- x` | exits | Either \\| or. Variants: `_A_0` to `_A_3`. |"));
    assert!(reference.contains("| late | `oparg \\| 1` | `_A` |"));
}
