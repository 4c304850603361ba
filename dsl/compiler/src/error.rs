//! Positions and diagnostics.

use std::fmt;
use std::sync::Arc;

/// A place in a source file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pos {
    pub file: Arc<str>,
    pub line: usize,
    pub column: usize,
}

impl Pos {
    pub(crate) fn error(&self, message: impl Into<String>) -> Error {
        Error { pos: self.clone(), message: message.into() }
    }

    /// Reports that `name` is not a `what`, and offers the nearest of `candidates`.
    pub(crate) fn unknown<'a>(&self, what: &str, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Error {
        match nearest(name, candidates) {
            Some(near) => self.error(format!("unknown {what} `{name}`; did you mean `{near}`?")),
            None => self.error(format!("unknown {what} `{name}`")),
        }
    }
}

impl fmt::Display for Pos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A mistake in a definition or a layout table. It prints as `file:line:column: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub pos: Pos,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.pos, self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T> = std::result::Result<T, Error>;

fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic, and nobody mistypes a name this long.
    if name.len() > 128 {
        return None;
    }
    let name = name.to_lowercase();
    let distance = |candidate: &str| strsim::osa_distance(&name, &candidate.to_lowercase());
    let (distance, best) = candidates.into_iter().map(|candidate| (distance(candidate), candidate)).min()?;
    (distance <= name.len().div_ceil(3)).then_some(best)
}
