//! The crate's own source, for the tests that read it.

use std::fs;
use std::path::Path;

/// Each Rust file's path in `src`, and its text.
pub fn files() -> Vec<(String, String)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut files, mut pending) = (Vec::new(), vec![source.clone()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push((path.strip_prefix(&source).unwrap().display().to_string(), fs::read_to_string(path).unwrap()));
        }
    }
    files
}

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
pub fn tokens(mut text: &str) -> Vec<&str> {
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
