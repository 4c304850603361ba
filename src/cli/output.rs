//! Standard output with colour, and progress on standard error.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use uoplift::wording::printable;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Colour {
    /// On a terminal, unless NO_COLOR is set
    Auto,
    Always,
    Never,
}

/// The numbers are those of the terminal's escape sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paint {
    Heading = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Notable = 33,
    Source = 36,
}

/// A line of a listing, for the terminal or a page.
pub struct Row {
    pub plain: String,
    /// What follows the plain part.
    pub painted: Option<(Paint, String)>,
}

impl Row {
    pub fn plain(text: impl Into<String>) -> Row {
        Row { plain: text.into(), painted: None }
    }

    pub fn painted(paint: Paint, text: impl Into<String>) -> Row {
        Row { plain: String::new(), painted: Some((paint, text.into())) }
    }

    /// The rows of a listing in which lines that start with `;` tell where the code came from.
    pub fn of_listing(text: &str) -> Vec<Row> {
        let is_comment = |line: &str| line.trim_start().starts_with(';');
        text.lines()
            .map(|line| if is_comment(line) { Row::painted(Paint::Source, line) } else { Row::plain(line) })
            .collect()
    }
}

pub struct Output {
    stream: BufWriter<Stdout>,
    coloured: bool,
}

impl Output {
    pub fn new(colour: Colour) -> Output {
        let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let coloured = match colour {
            Colour::Auto => wanted && io::stdout().is_terminal(),
            Colour::Always => true,
            Colour::Never => false,
        };
        Output { stream: BufWriter::new(io::stdout()), coloured }
    }

    pub fn paint(&self, paint: Paint, text: impl Display) -> String {
        if self.coloured { format!("\x1b[{}m{text}\x1b[0m", paint as u8) } else { text.to_string() }
    }

    pub fn line(&mut self, paint: Paint, text: impl Display) -> io::Result<()> {
        let text = self.paint(paint, text);
        writeln!(self, "{text}")
    }

    pub fn rows(&mut self, rows: &[Row]) -> io::Result<()> {
        rows.iter().try_for_each(|row| {
            let painted = row.painted.as_ref().map_or_else(String::new, |(paint, text)| self.paint(*paint, text));
            writeln!(self, "{}{painted}", row.plain)
        })
    }

    /// Writes one line of JSON.
    pub fn json(&mut self, value: &impl serde::Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut *self, value)?;
        writeln!(self)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

/// A line on a terminal's standard error that says what is going on, until it is dropped.
pub struct Progress(bool);

impl Progress {
    pub fn show(message: &str) -> Progress {
        let shown = io::stderr().is_terminal();
        if shown {
            let _ = write!(io::stderr(), "{}\r", printable(message).chars().take(79).collect::<String>());
        }
        Progress(shown)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.0 {
            let _ = write!(io::stderr(), "\x1b[2K");
        }
    }
}

/// "1 time", "2 times".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn megabytes(bytes: f64) -> String {
    format!("{:.1} MB", bytes / 1e6)
}

/// A command line that a shell reads back as these words, and that is safe to print.
pub fn shell_command(words: &[OsString]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte);
    let quote = |word: &OsString| match word.to_str().filter(|&text| printable(text) == text) {
        Some(text) if !text.is_empty() && text.bytes().all(|byte| is_plain(&byte)) => text.to_owned(),
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}
