//! The commands that need no Python, as `cargo install` gives them.

use std::io::Write;
use std::process::{Command, Stdio};

const LOOP: &str = "tests/traces/optimizer/loops/loop_stays_unboxed.trace";

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_uoplift"));
    command.args(args).current_dir(env!("CARGO_MANIFEST_DIR")).env_clear();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The status, standard output and standard error.
fn run(args: &[&str], input: &str) -> (i32, String, String) {
    let mut child = command(args).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[track_caller]
fn output(args: &[&str]) -> String {
    let (status, stdout, stderr) = run(args, "");
    assert_eq!((status, stderr.as_str()), (0, ""));
    stdout
}

#[test]
fn every_command_has_help_with_examples() {
    for name in ["", "compare", "explain", "report", "record", "status", "opt", "asm", "replay", "completions"] {
        assert!(output(&[name, "--help"][usize::from(name.is_empty())..]).contains("\nExample"), "{name}");
    }
    assert_eq!(output(&["--version"]), format!("uoplift {}\n", env!("CARGO_PKG_VERSION")));
    assert!(output(&["completions", "bash"]).contains("--lattice"));
}

#[test]
fn mistakes_have_their_own_statuses() {
    assert_eq!(run(&["otp"], "").0, 2);
    assert_eq!(run(&["opt", "--disable", "pele", LOOP], "").0, 2);
    assert_eq!(run(&["opt", "--after", "nothing", LOOP], "").0, 2);
    assert_eq!(run(&["opt", "missing.trace"], "").0, 3);
    assert_eq!(run(&["opt", "docs"], "").0, 3);
    assert_eq!(run(&["replay", "--python", "/missing", LOOP], "").0, 5);
    let (status, _, stderr) = run(&["opt", "-"], "uoplift-trace 1\nconst $f = code \"f\"\nin $f\n- _NPO");
    assert_eq!((status, stderr.as_str()), (3, "uoplift: <stdin>:4:3: unknown uop `_NPO`; did you mean `_NOP`?\n"));
    let (status, _, stderr) = run(&["asm", "-"], "uoplift-trace 1 const $f = code \"f\" in $f - _POP_TOP");
    assert!(status == 3 && stderr.starts_with("uoplift: <stdin>: s0 _POP_TOP: "), "{stderr}");
}

#[test]
fn a_bad_file_does_not_stop_the_others() {
    let (status, stdout, _) = run(&["opt", "--summary", "Cargo.toml", "docs", LOOP], "");
    assert!(status == 3 && stdout.starts_with(LOOP));
}

#[test]
fn opt_says_what_became_of_each_guard() {
    let file = std::fs::read_to_string("tests/traces/optimizer/guards/alias_shares_a_guard.trace").unwrap();
    let file = file
        .replace("in $f\n", "in $f\nline 7 | y = x; y + x\n")
        .replace("_POP_TOP_FLOAT\n", "_POP_TOP_FLOAT retry exit 12\n");
    let (_, stdout, _) = run(&["opt", "-"], &file);
    assert!(stdout.contains("; f.py:7 in f | y = x; y + x"), "{stdout}");
    let note = |uop: &str| stdout.lines().find_map(|line| line.split_once(uop)).unwrap().1.trim();
    assert_eq!(note("_GUARD_TOS_FLOAT"), "kept, failed 12 times");
    assert!(note("_GUARD_NOS_FLOAT").starts_with("removed: ") && note("_GUARD_NOS_FLOAT").contains("float"));
}

#[test]
fn opt_options_change_what_is_shown() {
    let plain = output(&["opt", LOOP]);
    assert!(plain.contains("first round only") && !plain.contains('\x1b'));
    assert!(output(&["opt", "--color", "always", LOOP]).contains('\x1b'));
    assert!(output(&["opt", "--after", "analysis", LOOP]).contains("\nAfter analysis\n"));
    assert!(!output(&["opt", "--after", "fold", "--disable", "fold", LOOP]).contains("\nAfter fold\n"));
    assert!(output(&["opt", "--exits", LOOP]).contains("e0: guard_failed") && !plain.contains("e0: "));
    assert!(output(&["opt", "--lattice", LOOP]).lines().count() > plain.lines().count());
    assert!(output(&["opt", "--disable", "unbox", LOOP]).contains("= box_float") && !plain.contains("= box_float"));
    let json: serde_json::Value = serde_json::from_str(&output(&["opt", "--json", LOOP])).unwrap();
    assert_eq!(json["before"][3]["uops"][0]["guards"][0]["fate"], "hoisted");
}

#[test]
fn asm_annotates_both_targets() {
    for (target, addition) in [("x86_64", "addsd"), ("aarch64", "fadd")] {
        let listing = output(&["asm", "--target", target, LOOP]);
        assert!(
            [addition, "; s3 _BINARY_OP_ADD_FLOAT", "; f.py:1 in f"].iter().all(|it| listing.contains(it)),
            "{listing}"
        );
        let count = crate::optimizer_files::files("replay").len();
        assert_eq!(output(&["asm", "--json", "--target", target, "tests/traces/replay"]).lines().count(), count);
    }
}

#[test]
fn the_corpus_of_the_benchmarks_still_opens_and_optimizes() {
    let count = std::fs::read_dir("benches/traces").unwrap().count();
    assert_eq!(output(&["opt", "--summary", "benches/traces"]).lines().count(), count);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&["asm", "tests/traces/optimizer/loops"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}
