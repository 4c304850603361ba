//! What is wrong with a trace file, and where.

use crate::wording::printable;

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
