//! Compiles snippets against the fixture's vocabulary and layout.

#![allow(dead_code, reason = "each test crate uses a part")]

use std::path::PathBuf;

use uoplift_dsl::{Error, Output, Source};

pub const VOCABULARY: &str = include_str!("../fixture/vocabulary.uops");
pub const LAYOUT: &str = include_str!("../fixture/3.15.0.txt");

pub fn repository() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", ".."].iter().collect()
}

/// Compiles the project's own DSL.
pub fn compile_repository() -> Output {
    let sources = Source::read_all(&repository(), "dsl", "uops").unwrap();
    uoplift_dsl::compile(&sources, &Source::read_layouts(&repository(), "x86_64").unwrap())
        .unwrap_or_else(|error| panic!("{error}"))
}

/// Compiles `text` as the file `t.uops`.
pub fn compile(text: &str) -> Result<Output, Error> {
    let sources = [Source::new("t.uops", text), Source::new("a.uops", VOCABULARY)];
    uoplift_dsl::compile(&sources, &[Source::new("layouts/3.15.0.txt", LAYOUT)])
}

#[track_caller]
pub fn accept(text: &str) -> Output {
    compile(text).unwrap_or_else(|error| panic!("{error}"))
}

/// Checks that `marked` fails where it has an `@`, with a message that contains `message`.
#[track_caller]
pub fn reject(marked: &str, message: &str) {
    let (before, after) = marked.split_once('@').expect("the snippet marks its error");
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    let Err(error) = compile(&format!("{before}{after}")) else { panic!("accepted: {marked}") };
    let error = error.to_string();
    assert!(error.starts_with(&format!("t.uops:{line}:{column}: ")), "expected at {line}:{column}, got {error}");
    assert!(error.contains(message), "{error}");
}
