//! The entry state of a recording: a frame and the objects that it reaches, as nested terms.
//!
//! Only replay knows what each sort of object means. Here they are data to be read and written.

use std::fmt::{self, Write};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::lexer::{Lexer, Parsed, Sort, Token};
use super::limits;

const WIDTH: usize = 116;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Term {
    /// A number, a word such as `None`, or the `@name` of an object, as written.
    Atom(String),
    Text {
        text: String,
    },
    List(Vec<Term>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    /// With its `@`.
    pub name: String,
    pub sort: String,
    pub parts: Vec<Term>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// The function, the locals and the stack, and the namespace of a frame that has one.
    pub entry: Vec<Term>,

    pub objects: Vec<Object>,
}

impl fmt::Display for Term {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Term::Atom(text) => out.write_str(text),
            Term::Text { text } => write!(out, "{text:?}"),
            Term::List(items) => {
                let items: Vec<_> = items.iter().map(Term::to_string).collect();
                write!(out, "[{}]", items.join(", "))
            }
        }
    }
}

/// Writes `(a, b, ...)`, wrapped.
fn write_parts(out: &mut String, parts: &[Term]) {
    let mut line_start = out.rfind('\n').map_or(0, |index| index + 1);
    out.push('(');
    for (index, part) in parts.iter().map(Term::to_string).enumerate() {
        if index > 0 && out.len() - line_start + part.len() > WIDTH {
            line_start = out.len() + 2;
            out.push_str(",\n    ");
        } else if index > 0 {
            out.push_str(", ");
        }
        out.push_str(&part);
    }
    out.push_str(")\n");
}

impl State {
    pub(super) fn write(&self, out: &mut String) {
        out.push_str("entry");
        write_parts(out, &self.entry);
        for object in &self.objects {
            let _ = write!(out, "{} = {}", object.name, object.sort);
            write_parts(out, &object.parts);
        }
    }
}

#[derive(Default)]
pub(super) struct Reader<'a> {
    state: Option<State>,
    declared: FxHashSet<&'a str>,
    mentioned: Vec<Token<'a>>,
}

impl<'a> Reader<'a> {
    /// Reads one item of the state, if that is what comes next.
    pub fn item(&mut self, lexer: &mut Lexer<'a>) -> Parsed<bool> {
        if lexer.accept("entry")? {
            self.state.get_or_insert_default().entry = self.parts(lexer)?;
        } else if lexer.current.text.starts_with('@') {
            let name = lexer.name('@', "a name such as `@body`")?;
            if !self.declared.insert(name.text) {
                return Err(lexer.error(name, "an object of this name has been declared already"));
            }
            lexer.expect("=")?;
            let sort = lexer.take(Sort::Word, "a sort of object, such as `list`")?.text.to_owned();
            let object = Object { name: name.text.to_owned(), sort, parts: self.parts(lexer)? };
            self.state.get_or_insert_default().objects.push(object);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn parts(&mut self, lexer: &mut Lexer<'a>) -> Parsed<Vec<Term>> {
        lexer.expect("(")?;
        lexer.list(")", |lexer| self.term(lexer, 1))
    }

    fn term(&mut self, lexer: &mut Lexer<'a>, depth: usize) -> Parsed<Term> {
        let token = lexer.current;
        match token.sort {
            Sort::String => Ok(Term::Text { text: lexer.string()? }),
            Sort::Word | Sort::Number => {
                self.mentioned.extend(token.text.starts_with('@').then_some(token));
                Ok(Term::Atom(lexer.advance()?.text.to_owned()))
            }
            _ if !lexer.accept("[")? => Err(lexer.expected("a number, a string, an @object or a list")),
            _ if depth == limits::NESTING => Err(lexer.error(token, format!("brackets may nest at most {depth} deep"))),
            _ => lexer.list("]", |lexer| self.term(lexer, depth + 1)).map(Term::List),
        }
    }

    pub fn finish(self, lexer: &Lexer) -> Parsed<Option<State>> {
        match self.mentioned.iter().find(|token| !self.declared.contains(token.text)) {
            Some(&token) => Err(lexer.unknown("object", token, self.declared.iter().copied())),
            None => Ok(self.state),
        }
    }
}
