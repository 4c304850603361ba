//! What an overlay changes for its series of CPython, and leaves as it is for later ones.

mod common;

use uoplift_dsl::{Output, Source};

const NEWEST: &str = "
    uop _A(x -- x) for CALL { guard oparg == 1; }
    uop _B(x -- x) for CALL fallback {}
";

fn compile(overlay: &str) -> Result<Output, String> {
    let sources = [("t.uops", NEWEST), ("a.uops", common::VOCABULARY), ("overlays/3.14.uops", overlay)];
    let table = |series: i64| format!("{}\nPY_SERIES {series}", common::LAYOUT);
    let tables = [Source::new("3.14.0.txt", table(0x30e)), Source::new("3.15.0.txt", table(0x30f))];
    uoplift_dsl::compile(&sources.map(|(name, text)| Source::new(name, text)), &tables).map_err(|it| it.to_string())
}

#[test]
fn an_overlay_must_name_what_exists() {
    assert!(compile("without _A;").is_ok());
    assert_eq!(compile("without _C;").unwrap_err(), "overlays/3.14.uops:1:9: no case has the uop `_C`");
}

#[test]
fn stack_effects_are_checked_for_each_series_apart() {
    let popping = "uop _C(x --) for CALL fallback {}";
    assert!(compile(popping).unwrap_err().contains("wrong stack effect"));
    assert!(compile(&format!("without _A, _B; {popping}")).is_ok());
}

#[test]
fn a_new_body_leaves_the_vocabulary_of_the_newest_series_as_it_is() {
    let line = |output: Output| output.vocabulary.lines().find(|line| line.starts_with("uop _A(")).unwrap().to_owned();
    let changed = compile("probe seen(value: obj) -> obj; uop _A(x -- x) { seen(x); }").unwrap();
    assert_eq!(line(changed), line(compile("").unwrap()));
}
