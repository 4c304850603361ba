//! The tokens of a trace file, one at a time.

use super::MAGIC;
use super::error::Error;
use crate::wording::{shorten, unknown};

pub(super) type Parsed<T> = Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    /// A keyword or a name, with its `$` or `@` if it has one.
    Word,
    Number,
    /// With its quotes and escapes.
    String,
    /// A bar and the rest of its line.
    SourceLine,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub sort: Sort,
    pub text: &'a str,
    pub offset: usize,
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a str,
    pub current: Token<'a>,
}

pub(super) fn is_name_character(character: char) -> bool {
    character == '_' || character.is_ascii_alphanumeric() || !(character.is_ascii() || is_blank(character))
}

/// A byte-order mark counts, wherever joining files has left it.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

fn line_length(text: &str) -> usize {
    text.find(['\n', '\r']).unwrap_or(text.len())
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |index: usize| match bytes[index] {
        b'.' => bytes.get(index + 1) != Some(&b'.'),
        b'+' | b'-' => matches!(bytes[index - 1], b'e' | b'E'),
        byte => byte.is_ascii_alphanumeric() || byte == b'_',
    };
    (1..bytes.len()).find(|&index| !continues(index)).unwrap_or(bytes.len())
}

/// Up to and including the closing quote, if the line has one.
fn string_length(text: &str) -> Option<usize> {
    let mut escaped = true;
    let mut line = text.bytes().take_while(|byte| !b"\r\n".contains(byte));
    line.position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    })
    .map(|index| index + 1)
}

fn unescape(mut rest: &str) -> Option<String> {
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        rest = escape.get(1..)?;
        text.push(match escape.as_bytes()[0] {
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'0' => '\0',
            byte @ (b'\\' | b'"' | b'\'') => byte.into(),
            b'u' => {
                let (digits, after) = rest.strip_prefix('{')?.split_once('}')?;
                rest = after;
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
            }
            _ => return None,
        });
    }
    Some(text + rest)
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Parsed<Self> {
        let mut lexer = Lexer { text, current: Token { sort: Sort::End, text: "", offset: 0 } };
        lexer.advance()?;
        Ok(lexer)
    }

    /// Moves on, and returns the token that was current.
    pub fn advance(&mut self) -> Parsed<Token<'a>> {
        let mut rest = self.text[self.current.offset + self.current.text.len()..].trim_start_matches(is_blank);
        while rest.starts_with('#') {
            rest = rest[line_length(rest)..].trim_start_matches(is_blank);
        }
        let offset = self.text.len() - rest.len();
        let name_length = |from: usize| rest[from..].find(|c| !is_name_character(c)).map_or(rest.len(), |n| from + n);
        let (sort, length) = match rest.as_bytes() {
            [] => (Sort::End, 0),
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] | [b'-', b'i', b'n', b'f', ..] => {
                (Sort::Number, number_length(rest))
            }
            [b'"', ..] => {
                let unclosed = || Error::at(self.text, offset, "this string has no closing quote on its line");
                (Sort::String, string_length(rest).ok_or_else(unclosed)?)
            }
            [b'|', ..] => (Sort::SourceLine, line_length(rest)),
            [b'.', b'.', ..] => (Sort::Symbol, 2),
            [b'$' | b'@', ..] => (Sort::Word, name_length(1)),
            _ if rest.starts_with(MAGIC) => (Sort::Word, MAGIC.len()),
            _ if rest.starts_with(is_name_character) => (Sort::Word, name_length(0)),
            _ => (Sort::Symbol, 1),
        };
        Ok(std::mem::replace(&mut self.current, Token { sort, text: &rest[..length], offset }))
    }

    pub fn error(&self, token: Token, message: impl AsRef<str>) -> Error {
        Error::at(self.text, token.offset, message)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match self.current.sort {
            Sort::End => "the end of the file".to_owned(),
            _ => format!("`{}`", shorten(self.current.text)),
        };
        self.error(self.current, format!("expected {what}, found {found}"))
    }

    pub fn unknown<'b>(&self, what: &str, token: Token, candidates: impl IntoIterator<Item = &'b str>) -> Error {
        self.error(token, unknown(what, token.text, candidates))
    }

    /// Whether the current token is a step's label.
    pub fn at_label(&self) -> bool {
        let after = &self.text[self.current.offset + self.current.text.len()..];
        self.current.sort == Sort::Word && after.trim_start_matches([' ', '\t']).starts_with(':')
    }

    /// Skips the current token if it is this keyword or symbol.
    pub fn accept(&mut self, text: &str) -> Parsed<bool> {
        let found = self.current.text == text && !self.at_label();
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.accept(text)? { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn take(&mut self, sort: Sort, what: &str) -> Parsed<Token<'a>> {
        if self.current.sort == sort { self.advance() } else { Err(self.expected(what)) }
    }

    /// A name that starts with `sigil`.
    pub fn name(&mut self, sigil: char, what: &str) -> Parsed<Token<'a>> {
        let fits = self.current.text.len() > 1 && self.current.text.starts_with(sigil);
        if fits { self.advance() } else { Err(self.expected(what)) }
    }

    pub fn string(&mut self) -> Parsed<String> {
        let token = self.take(Sort::String, "a string in double quotes")?;
        let message = r#"this string has an escape other than \n, \r, \t, \0, \\, \" and \u{HEX}"#;
        unescape(&token.text[1..token.text.len() - 1]).ok_or_else(|| self.error(token, message))
    }

    pub fn int(&mut self) -> Parsed<i64> {
        let value = self.current.text.replace('_', "").parse().ok().filter(|_| self.current.sort == Sort::Number);
        let value = value.ok_or_else(|| self.expected("an integer of at most 64 bits"))?;
        self.advance()?;
        Ok(value)
    }

    /// An integer from zero to `limit`.
    pub fn count(&mut self, limit: u32) -> Parsed<u32> {
        let token = self.current;
        let value = u32::try_from(self.int()?).ok().filter(|&value| value <= limit);
        value.ok_or_else(|| self.error(token, format!("{} is outside the limits of 0 and {limit}", token.text)))
    }

    pub fn total(&mut self) -> Parsed<u64> {
        let value = self.current.text.replace('_', "").parse().map_err(|_| self.expected("a count"))?;
        self.advance()?;
        Ok(value)
    }

    pub fn float(&mut self) -> Parsed<f64> {
        let value = self.current.text.replace('_', "").parse().map_err(|_| self.expected("a number"))?;
        self.advance()?;
        Ok(value)
    }

    /// The items of a list whose opening bracket has been read. A last comma is allowed.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(close)? {
            items.push(item(self)?);
            if !self.accept(",")? && self.current.text != close {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }
}
