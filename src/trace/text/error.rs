//! What is wrong with a trace file, and where.

use crate::ir::print::printable;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {message}")]
pub struct Error {
    /// Both count from 1. Columns count characters.
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl Error {
    /// An error at a byte offset.
    pub(super) fn at(text: &str, offset: usize, message: impl AsRef<str>) -> Error {
        let before = text[..offset].replace("\r\n", "\n");
        let mut lines = before.rsplit(['\n', '\r']);
        let column = lines.next().map_or(0, |line| line.chars().count()) + 1;
        Error { line: lines.count() + 1, column, message: printable(message.as_ref()) }
    }
}

/// The candidate that `name` most looks like a misspelling of, if any does.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = shorten(name).to_lowercase();
    let distance = |candidate: &'a str| strsim::osa_distance(&wanted, &shorten(candidate).to_lowercase());
    let (distance, best) = candidates.into_iter().map(|candidate| (distance(candidate), candidate)).min()?;
    (distance <= wanted.chars().count() / 3 + 1).then_some(best)
}

/// The start of a name that may be too long for a message.
pub(super) fn shorten(name: &str) -> &str {
    name.char_indices().nth(80).map_or(name, |(end, _)| &name[..end])
}

pub(super) fn unknown<'a>(what: &str, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(name, candidates) {
        Some(near) => format!("unknown {what} `{}`; did you mean `{}`?", shorten(name), shorten(near)),
        None => format!("unknown {what} `{}`", shorten(name)),
    }
}
