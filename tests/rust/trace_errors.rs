//! What a person who edits a trace file is told about a mistake.

use uoplift::compiler::trace::text::{self, TraceFile, limits};

const HEADER: &str = "uoplift-trace 1\nconst $größe = code \"f\" locals 2\nin $größe\n";

#[track_caller]
fn complaint(body: &str) -> String {
    text::parse(&format!("{HEADER}{body}")).unwrap_err().to_string()
}

#[test]
fn a_misspelling_gets_its_place_and_the_near_name() {
    assert_eq!(complaint("- _LOAD_FSAT(0)"), "4:3: unknown uop `_LOAD_FSAT`; did you mean `_LOAD_FAST`?");
    assert_eq!(complaint("\r\n-\tload_fast(0)"), "5:3: unknown word `load_fast`; did you mean `_LOAD_FAST`?");
    assert_eq!(complaint("é: _NOP[$grösse]"), "4:9: unknown constant `$grösse`; did you mean `$größe`?");
    assert_eq!(complaint("- _NOP[flaot]"), "4:8: unknown constant `flaot`; did you mean `float`?");
    assert_eq!(complaint("head: _NOP next haed"), "4:17: unknown step `haed`; did you mean `head`?");
    assert_eq!(complaint("- _NOP tkaen exit"), "4:8: unknown word `tkaen`; did you mean `taken`?");
    assert_eq!(complaint("- _NOP\n@body = list(@bdoy)"), "5:14: unknown object `@bdoy`; did you mean `@body`?");
    assert_eq!(complaint("- _QQQQQQQQQQQQ"), "4:3: unknown uop `_QQQQQQQQQQQQ`");
}

#[test]
fn other_mistakes_say_what_belongs() {
    assert_eq!(complaint("- _LOAD_FAST(0"), "4:15: expected `)`, found the end of the file");
    assert_eq!(complaint("- _LOAD_FAST(-1)"), "4:14: -1 is outside the limits of 0 and 268435456");
    assert_eq!(complaint("a: _NOP\na: _NOP"), "5:1: this label is taken");
    assert_eq!(complaint("- 5..3 _NOP"), "4:3: an instruction cannot end before it starts");
    assert_eq!(complaint("in int"), "4:4: this constant is not a code object");
    assert_eq!(complaint("const $late = int 1"), "4:1: `const` belongs before the steps");
    assert_eq!(complaint(""), "4:1: a trace needs at least one step");
}

#[test]
fn other_files_and_versions_are_named_as_such() {
    let problem = |bytes: &[u8]| TraceFile::from_bytes(bytes).unwrap_err().to_string();
    assert_eq!(problem(b""), "1:1: this is not a trace file, which starts with `uoplift-trace 2`");
    assert_eq!(problem(b"import os\n"), problem(b""));
    assert_eq!(problem(b"uoplift-trace 3"), "1:15: the file has version 3 of the format; this uoplift reads 1 to 2");
    assert_eq!(problem(b"uoplift-trace 1\n# caf\xe9"), "2:6: the file is not UTF-8; save it in that encoding");
    assert!(problem(b"uoplift-trace 1 python 3.9.0").contains("knows no such CPython"));
}

#[test]
fn limits_are_refused_by_name() {
    assert!(text::parse(&format!("{HEADER}{}", "-\n".repeat(limits::STEPS))).is_ok());
    assert!(complaint(&"-\n".repeat(limits::STEPS + 1)).ends_with("at most 100000 steps"));
    assert!(complaint(&format!("- {}", "_NOP ".repeat(limits::UOPS_IN_STEP + 1))).ends_with("at most 64 uops"));
    assert!(complaint(&format!("- entry({}", "[".repeat(1 << 20))).ends_with("may nest at most 16 deep"));
    assert!(complaint(&" ".repeat(limits::BYTES)).ends_with("at most 64 MiB"));
}

#[test]
fn terminal_escapes_stay_text() {
    assert_eq!(complaint("- \x1b[2J"), "4:3: expected a step, `in` or `line`, found `\\u{1b}`");
    let file = TraceFile::parse(&format!("{HEADER}line 1 | x\x1b[2J\n- _NOP")).unwrap();
    assert_eq!(file.source.line("", 1), Some("x\\u{1b}[2J"));
}
