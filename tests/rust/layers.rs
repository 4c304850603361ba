//! The crate's top-level modules are layers. Each uses only those below it, and only the lowest uses `libc`.

use crate::source::{files, tokens};

/// From the bottom.
const LAYERS: &[&str] = &[
    "os",
    // These need no interpreter.
    "layout",
    "reasons",
    "wording",
    "uops",
    "arena",
    "compiler",
    "loader",
    "policy",
    // The JIT in a running CPython.
    "cpython",
    "runtime",
    "assumptions",
    "attach",
    "recorder",
    "worker",
    "driver",
    "tools",
    // The interfaces.
    "extension",
    "capi",
    "api",
    "cli",
];

/// The names that a path takes from the crate's root, if it starts `depth` modules below that.
fn names_in_root<'a>(path: &[&'a str], depth: usize) -> Vec<&'a str> {
    match *path {
        ["crate", "::", ref rest @ ..] => names_in_root(rest, 0),
        ["super", "::", ref rest @ ..] => names_in_root(rest, depth.saturating_sub(1)),
        ["crate", "as", ..] => vec!["self"],
        ["super", "as", ..] if depth == 1 => vec!["self"],
        ["{", ..] => {
            let (mut names, mut open) = (Vec::new(), 0);
            for (at, &token) in path.iter().enumerate() {
                open += i32::from(token == "{") - i32::from(token == "}");
                match (open, token) {
                    (0, _) => break,
                    (1, "{" | ",") if path[at + 1] != "}" => names.extend(names_in_root(&path[at + 1..], depth)),
                    _ => {}
                }
            }
            names
        }
        [name, ..] if depth == 0 => vec![name],
        _ => Vec::new(),
    }
}

/// What is wrong with the file at `path` in `src`.
fn violations(path: &str, text: &str) -> Vec<String> {
    let module: Vec<_> = path.trim_end_matches(".rs").split('/').filter(|&part| part != "mod").collect();
    let (layer, tokens) = (module[0], tokens(text));
    let mut found = Vec::new();
    if layer != "os" && tokens.contains(&"libc") {
        found.push(format!("{path} uses libc"));
    }
    // The root is above every layer. So is the executable, whose `crate` is its own.
    if matches!(layer, "lib" | "cli") {
        return found;
    }
    let Some(height) = LAYERS.iter().position(|&name| name == layer) else {
        return vec![format!("{path} is in no layer")];
    };
    // For each open brace, whether it is a module's.
    let mut braces = Vec::new();
    for (at, &token) in tokens.iter().enumerate() {
        match token {
            "{" => braces.push(matches!(tokens[..at], [.., "mod", _])),
            "}" => _ = braces.pop().expect("braces are balanced"),
            "crate" | "super" if !tokens[..at].ends_with(&["super", "::"]) => {
                let depth = module.len() + braces.iter().filter(|&&is_module| is_module).count();
                let above =
                    names_in_root(&tokens[at..], depth).into_iter().filter(|it| !LAYERS[..=height].contains(it));
                found.extend(above.map(|name| format!("{path} uses crate::{name}")));
            }
            _ => {}
        }
    }
    found
}

#[test]
fn each_layer_uses_only_those_below() {
    let files = files();
    for &layer in LAYERS {
        assert!(files.iter().any(|(path, _)| path.split(['/', '.']).next() == Some(layer)), "there is no {layer}");
    }
    let found: Vec<_> = files.iter().flat_map(|(path, text)| violations(path, text)).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_planted_violation_is_found() {
    let cases = [
        ("runtime/exit.rs", "use crate::driver::Jit;", "uses crate::driver"),
        ("runtime/exit.rs", "use crate::{os::{clock, files}, driver::{self},};", "uses crate::driver"),
        ("runtime/exit.rs", "macro_rules! m { () => { $crate::driver::run() } }", "uses crate::driver"),
        ("runtime/exit.rs", r##"f::<'a>('"', '\'', "\"//", r#"\"#, crate::driver::X)"##, "uses crate::driver"),
        ("runtime/exit.rs", "use super::super::driver;", "uses crate::driver"),
        ("runtime/exit.rs", "use super::{plan, super::driver};", "uses crate::driver"),
        ("runtime/mod.rs", "mod inner { fn f() {} } use super::driver;", "uses crate::driver"),
        ("layout.rs", "mod tests { use super::super::driver; }", "uses crate::driver"),
        ("layout.rs", "use crate::Trace;", "uses crate::Trace"),
        ("layout.rs", "use super::*;", "uses crate::*"),
        ("layout.rs", "use crate as root;", "uses crate::self"),
        ("cli/main.rs", "fn main() { unsafe { libc::abort() } }", "uses libc"),
        ("unlisted/mod.rs", "", "is in no layer"),
    ];
    for (path, text, violation) in cases {
        assert_eq!(violations(path, text), [format!("{path} {violation}")], "{text}");
    }
}

#[test]
fn what_is_no_violation_passes() {
    let cases = [
        ("runtime/exit.rs", "use crate::{cpython::tools, runtime::Plan}; use super::driver; pub(crate) fn f() {}"),
        ("runtime/exit.rs", "/// [`crate::driver`]\n/* libc */ const NAME: &str = \"crate::driver\";"),
        ("runtime/mod.rs", "use super::cpython; mod tests { use super::*; }"),
        ("os/clock.rs", "use libc::timespec;"),
    ];
    for (path, text) in cases {
        assert_eq!(violations(path, text), [""; 0], "{text}");
    }
}
