//! Text to tokens.

use std::fmt;

use crate::Source;
use crate::error::{Pos, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// An identifier or keyword, possibly with `{T}` placeholders.
    Word(String),
    Int(i64),
    Float(f64),
    Text(String),
    Punct(&'static str),
    End,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Kind::Word(word) => f.write_str(word),
            Kind::Int(value) => write!(f, "{value}"),
            Kind::Float(value) => write!(f, "{value:?}"),
            Kind::Text(text) => write!(f, "{text:?}"),
            Kind::Punct(punct) => f.write_str(punct),
            Kind::End => f.write_str("end of file"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub pos: Pos,
    /// Whether white space precedes it.
    pub spaced: bool,
    /// The `///` lines that precede it.
    pub doc: Vec<String>,
}

/// Longer ones come first, so that the first match is the longest.
const PUNCTUATION: &[&str] = &[
    "::", "--", "++", "->", "=>", "..", "==", "!=", "<=", ">=", "<<", ">>", "&&", "||", "(", ")", "[", "]", "{", "}",
    ",", ";", ":", ".", "=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "^", "!", "?",
];

/// The tokens of `source`. The last is always [`Kind::End`].
pub fn tokenize(source: &Source) -> Result<Vec<Token>> {
    let mut lexer = Lexer { rest: &source.text, pos: source.start() };
    let mut tokens = Vec::new();
    loop {
        let before = lexer.rest.len();
        let doc = lexer.skip_trivia();
        let spaced = lexer.rest.len() != before;
        let pos = lexer.pos.clone();
        let kind = lexer.token()?;
        let done = kind == Kind::End;
        tokens.push(Token { kind, pos, spaced, doc });
        if done {
            return Ok(tokens);
        }
    }
}

/// The length of the `{T}` that `text` starts with, if it does.
pub fn placeholder(text: &str) -> Option<usize> {
    let inner = text.strip_prefix('{').filter(|inner| inner.starts_with(|c: char| c.is_ascii_uppercase()))?;
    let length = span(inner, is_word_char);
    inner[length..].starts_with('}').then_some(length + 2)
}

pub fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn span(text: &str, accept: impl Fn(char) -> bool) -> usize {
    text.find(|c| !accept(c)).unwrap_or(text.len())
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

struct Lexer<'a> {
    rest: &'a str,
    pos: Pos,
}

impl<'a> Lexer<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        for c in taken.chars() {
            if c == '\n' {
                self.pos.line += 1;
                self.pos.column = 1;
            } else {
                self.pos.column += 1;
            }
        }
        taken
    }

    fn skip_trivia(&mut self) -> Vec<String> {
        let mut doc = Vec::new();
        loop {
            self.take(span(self.rest, char::is_whitespace));
            if !self.rest.starts_with("//") {
                return doc;
            }
            let comment = self.take(span(self.rest, |c| c != '\n'));
            if let Some(line) = comment.strip_prefix("///").filter(|line| !line.starts_with('/')) {
                doc.push(line.strip_prefix(' ').unwrap_or(line).trim_end().to_owned());
            }
        }
    }

    fn token(&mut self) -> Result<Kind> {
        let Some(first) = self.rest.chars().next() else { return Ok(Kind::End) };
        if first.is_ascii_digit() {
            self.number()
        } else if is_word_char(first) || placeholder(self.rest).is_some() {
            Ok(self.word())
        } else if first == '"' {
            self.text()
        } else if let Some(punct) = PUNCTUATION.iter().find(|punct| self.rest.starts_with(**punct)) {
            self.take(punct.len());
            Ok(Kind::Punct(punct))
        } else {
            Err(self.pos.error(format!("unexpected character {first:?}")))
        }
    }

    fn word(&mut self) -> Kind {
        let mut length = 0;
        loop {
            length += span(&self.rest[length..], is_word_char);
            match placeholder(&self.rest[length..]) {
                Some(more) => length += more,
                None => return Kind::Word(self.take(length).to_owned()),
            }
        }
    }

    fn number(&mut self) -> Result<Kind> {
        let (pos, rest) = (self.pos.clone(), self.rest);
        let mut length = span(rest, is_word_char);
        if !rest.starts_with("0x") {
            if rest[length..].strip_prefix('.').is_some_and(starts_with_digit) {
                length += 1 + span(&rest[length + 1..], is_word_char);
            }
            if rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['+', '-']) {
                length += 1 + span(&rest[length + 1..], is_word_char);
            }
        }
        let text = self.take(length);
        let digits = text.replace('_', "");
        let kind = if let Some(hex) = digits.strip_prefix("0x") {
            u64::from_str_radix(hex, 16).ok().map(|bits| Kind::Int(bits as i64))
        } else if digits.contains(['.', 'e', 'E']) {
            digits.parse().ok().map(Kind::Float)
        } else {
            // 2^63 is let through so that its negation can be written.
            digits.parse::<u64>().ok().filter(|&value| value <= 1 << 63).map(|value| Kind::Int(value as i64))
        };
        kind.ok_or_else(|| pos.error(format!("`{text}` is not a 64-bit number")))
    }

    fn text(&mut self) -> Result<Kind> {
        let start = self.pos.clone();
        let mut text = String::new();
        self.take(1);
        loop {
            text += self.take(span(self.rest, |c| !matches!(c, '"' | '\\' | '\n')));
            text.push(match self.rest.as_bytes() {
                [b'"', ..] => break,
                [b'\\', b'n' | b'\n', ..] => '\n',
                [b'\\', b't', ..] => '\t',
                [b'\\', c @ (b'"' | b'\\'), ..] => char::from(*c),
                [b'\\', ..] => return Err(self.pos.error("unknown escape")),
                _ => return Err(start.error("unterminated string")),
            });
            self.take(2);
        }
        self.take(1);
        Ok(Kind::Text(text))
    }
}
