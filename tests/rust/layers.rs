//! The crate's top-level modules are layers. Each uses only those below it, and only the lowest uses `libc`.

use std::fs;
use std::path::Path;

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

/// The length of the comment, string or character that `text` begins with.
fn comment_or_literal(text: &str) -> Option<usize> {
    let through =
        |start: usize, end: &str| Some(text[start..].find(end).map_or(text.len(), |at| start + at + end.len()));
    let raw = ["r", "br", "cr"].iter().find_map(|prefix| text.strip_prefix(prefix));
    if let Some((raw, body)) = raw.and_then(|raw| Some((raw, raw.trim_start_matches('#').strip_prefix('"')?))) {
        return through(text.len() - body.len(), &format!("\"{}", &raw[..raw.len() - body.len() - 1]));
    }
    let mut chars = text.char_indices();
    match (chars.next()?.1, chars.clone().next()?.1) {
        ('/', '/') => through(2, "\n"),
        ('/', '*') => through(2, "*/"),
        ('\'', '\\') => through(3, "'"),
        // Without a closing quote, it is a lifetime.
        ('\'', _) => chars.nth(1).filter(|&(_, c)| c == '\'').map(|(at, _)| at + 1),
        ('"', _) => loop {
            match chars.next()? {
                (at, '"') => return Some(at + 1),
                (_, '\\') => _ = chars.next(),
                _ => {}
            }
        },
        _ => None,
    }
}

/// The words and punctuation of Rust code.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let skipped = comment_or_literal(text);
        let word = text.len() - text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let symbol = if text.starts_with("::") { 2 } else { first.len_utf8() };
        let (token, rest) = text.split_at(skipped.unwrap_or(word.max(symbol)));
        if skipped.is_none() && !first.is_whitespace() {
            tokens.push(token);
        }
        text = rest;
    }
    tokens
}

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

fn violations_under(source: &Path, path: &Path) -> Vec<String> {
    if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| violations_under(source, &entry.unwrap().path())).collect()
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        violations(path.strip_prefix(source).unwrap().to_str().unwrap(), &fs::read_to_string(path).unwrap())
    } else {
        Vec::new()
    }
}

#[test]
fn each_layer_uses_only_those_below() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for layer in LAYERS {
        assert!(source.join(layer).is_dir() || source.join(format!("{layer}.rs")).is_file(), "there is no {layer}");
    }
    let found = violations_under(&source, &source);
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
