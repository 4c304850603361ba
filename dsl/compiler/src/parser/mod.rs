//! Tokens to syntax trees, by recursive descent.

mod body;
mod items;

use crate::ast::{Case, Item, Name};
use crate::error::{Error, Pos, Result};
use crate::lexer::{Kind, Token};

pub use body::is_overloadable;

/// Bounds the recursion of the parser and of every pass after it.
const MAX_DEPTH: usize = 64;

/// Words that cannot name a value. Every other keyword is contextual.
const RESERVED: &[&str] = &["let", "if", "else", "for", "in", "return", "guard", "true", "false", "null", "oparg"];

/// Parses `tokens`, which end with [`Kind::End`], as a list of items.
pub fn parse_items(tokens: &[Token]) -> Result<Vec<Item>> {
    let mut parser = Parser::new(tokens);
    let mut items = Vec::new();
    while parser.peek().kind != Kind::End {
        items.push(parser.item()?);
    }
    Ok(items)
}

/// Parses one instance of a family of cases.
pub fn parse_case(tokens: &[Token]) -> Result<Case> {
    Parser::new(tokens).case()
}

struct Parser<'a> {
    tokens: &'a [Token],
    next: usize,
    depth: usize,
    in_family: bool,
}

impl<'a> Parser<'a> {
    fn new(tokens: &'a [Token]) -> Self {
        Parser { tokens, next: 0, depth: 0, in_family: false }
    }

    fn peek(&self) -> &'a Token {
        &self.tokens[self.next]
    }

    fn pos(&self) -> Pos {
        self.peek().pos.clone()
    }

    fn advance(&mut self) {
        self.next = (self.next + 1).min(self.tokens.len() - 1);
    }

    /// Whether the next token is this word or punctuation.
    fn at(&self, text: &str) -> bool {
        match &self.peek().kind {
            Kind::Word(word) => word == text,
            Kind::Punct(punct) => *punct == text,
            _ => false,
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        match &self.peek().kind {
            Kind::End => self.pos().error(format!("expected {what}, found the end of the file")),
            found => self.pos().error(format!("expected {what}, found `{found}`")),
        }
    }

    /// Parses what `keyword` introduces, if it is next.
    fn after<T>(&mut self, keyword: &str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat(keyword) { parse(self).map(Some) } else { Ok(None) }
    }

    /// Parses a comma-separated list and the `close` that ends it.
    fn list<T>(&mut self, close: &str, mut parse: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut list = Vec::new();
        while !self.eat(close) {
            list.push(parse(self)?);
            if !self.eat(",") && !self.at(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(list)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep(&self.pos()));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// Any word, reserved or not.
    fn word(&mut self) -> Result<Name> {
        let Kind::Word(text) = &self.peek().kind else { return Err(self.expected("a name")) };
        let name = Name { text: text.clone(), pos: self.pos() };
        if text.contains('{') && !self.in_family {
            return Err(name.pos.error(format!("`{text}` uses a type variable outside a `forall`")));
        }
        self.advance();
        Ok(name)
    }

    fn name(&mut self) -> Result<Name> {
        if RESERVED.iter().any(|word| self.at(word)) { Err(self.expected("a name")) } else { self.word() }
    }
}

fn too_deep(pos: &Pos) -> Error {
    pos.error(format!("nested more than {MAX_DEPTH} deep"))
}
