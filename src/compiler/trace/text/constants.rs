//! Reads constants, and the operands that name them.

use rustc_hash::FxHashMap;

use super::lexer::{Lexer, Parsed, Sort, Token};
use super::limits;
use crate::compiler::trace::{Code, ConstId, Constant, Constants, Content, Operand};
use crate::uops::{Field, Known};
use crate::wording::first_characters;

/// The room that a frame has beyond its locals, unless the file says otherwise.
const DEFAULT_FRAME_ROOM: u32 = 64;
const SORTS: [&str; 6] = ["int", "float", "str", "class", "code", "other"];

/// An operand whose constant may be declared further on.
#[derive(Clone, Copy)]
enum Reference<'a> {
    Int(i64),
    Name(Token<'a>),
}

struct Declaration<'a> {
    content: Content,
    class: Option<Token<'a>>,
    immortal: bool,
    fields: Vec<(Field, u32, Reference<'a>)>,
}

#[derive(Default)]
pub(super) struct Declarations<'a> {
    ids: FxHashMap<&'a str, ConstId>,
    list: Vec<Declaration<'a>>,
}

fn reference<'a>(lexer: &mut Lexer<'a>) -> Parsed<Reference<'a>> {
    match lexer.current.sort {
        Sort::Number => lexer.int().map(Reference::Int),
        _ => lexer.take(Sort::Word, "an integer, a $constant or a known object").map(Reference::Name),
    }
}

fn text(lexer: &mut Lexer, most: usize) -> Parsed<String> {
    Ok(first_characters(&lexer.string()?, most).to_owned())
}

fn content(lexer: &mut Lexer) -> Parsed<Content> {
    let sort = lexer.take(Sort::Word, "`int`, `float`, `str`, `class`, `code` or `other`")?;
    Ok(match sort.text {
        "int" => Content::Int(lexer.int()?),
        "float" if lexer.accept("bits")? => Content::Float(f64::from_bits(lexer.total()?)),
        "float" => Content::Float(lexer.float()?),
        "str" => Content::Text(text(lexer, limits::TEXT)?),
        "class" => Content::Class { name: text(lexer, limits::TEXT)?, mutable: lexer.accept("mutable")? },
        "code" => Content::Code(code(lexer)?),
        "other" => Content::Other(text(lexer, limits::TEXT)?),
        _ => return Err(lexer.unknown("sort of constant", sort, SORTS)),
    })
}

fn code(lexer: &mut Lexer) -> Parsed<Code> {
    let name = text(lexer, limits::TEXT)?;
    let file = if lexer.accept("from")? { text(lexer, limits::PATH)? } else { String::new() };
    let first_line = if lexer.accept(":")? { lexer.count(u32::MAX)? } else { 0 };
    let locals = if lexer.accept("locals")? { lexer.count(limits::SLOTS)? } else { 0 };
    let at = lexer.current;
    let frame_size = if lexer.accept("frame")? { lexer.count(2 * limits::SLOTS)? } else { locals + DEFAULT_FRAME_ROOM };
    if frame_size <= locals {
        return Err(lexer.error(at, format!("a frame of {frame_size} slots is too small for {locals} locals")));
    }
    Ok(Code { name, file, first_line, locals, frame_size, entry_cell: 0, is_hidden: false })
}

fn field<'a>(lexer: &mut Lexer<'a>) -> Parsed<(Field, u32, Reference<'a>)> {
    let name = lexer.take(Sort::Word, "the name of a field")?;
    let names = Field::ALL.iter().map(|field| field.name());
    let field = Field::from_name(name.text).ok_or_else(|| lexer.unknown("field", name, names))?;
    let mut index = 0;
    if lexer.accept("[")? {
        index = lexer.count(u32::MAX)?;
        lexer.expect("]")?;
    }
    lexer.expect("=")?;
    Ok((field, index, reference(lexer)?))
}

/// The class that a constant has unless its declaration names one.
pub(super) fn implied_class(content: &Content) -> Option<ConstId> {
    match content {
        Content::Int(_) => Some(Known::Int.into()),
        Content::Float(_) => Some(Known::Float.into()),
        Content::Text(_) => Some(Known::Unicode.into()),
        Content::Code(_) => Some(Known::Code.into()),
        Content::Class { .. } | Content::Other(_) => None,
    }
}

impl<'a> Declarations<'a> {
    /// Reads what follows `const`.
    pub fn declare(&mut self, lexer: &mut Lexer<'a>) -> Parsed<()> {
        let name = lexer.name('$', "a name such as `$limit`")?;
        if self.list.len() == limits::CONSTANTS {
            return Err(lexer.error(name, format!("a trace may have at most {} constants", limits::CONSTANTS)));
        }
        if self.ids.insert(name.text, ConstId::own(self.list.len() as u32)).is_some() {
            return Err(lexer.error(name, "a constant of this name has been declared already"));
        }
        lexer.expect("=")?;
        let content = content(lexer)?;
        let class = if lexer.accept("of")? { Some(lexer.take(Sort::Word, "a class")?) } else { None };
        let immortal = lexer.accept("immortal")?;
        let fields = if lexer.accept("{")? { lexer.list("}", field)? } else { Vec::new() };
        self.list.push(Declaration { content, class, immortal, fields });
        Ok(())
    }

    pub fn resolve(&self, name: Token, lexer: &Lexer) -> Parsed<ConstId> {
        let found = self.ids.get(name.text).copied().or_else(|| Known::from_name(name.text).map(ConstId::from));
        let names = self.ids.keys().copied().chain(Known::ALL.iter().map(|known| known.name()));
        found.ok_or_else(|| lexer.unknown("constant", name, names))
    }

    fn resolve_operand(&self, reference: Reference, lexer: &Lexer) -> Parsed<Operand> {
        match reference {
            Reference::Int(value) => Ok(Operand::Int(value)),
            Reference::Name(name) => self.resolve(name, lexer).map(Operand::Const),
        }
    }

    pub fn operand(&self, lexer: &mut Lexer) -> Parsed<Operand> {
        self.resolve_operand(reference(lexer)?, lexer)
    }

    pub fn finish(&self, lexer: &Lexer) -> Parsed<Constants> {
        let mut constants = Constants::detached();
        for declaration in &self.list {
            let class = match declaration.class {
                Some(name) if name.text == "any" => None,
                Some(name) => Some(self.resolve(name, lexer)?),
                None => implied_class(&declaration.content),
            };
            let fields = (declaration.fields.iter())
                .map(|&(field, index, value)| Ok((field, index, self.resolve_operand(value, lexer)?)))
                .collect::<Parsed<_>>()?;
            let address = Constants::stand_in_address(ConstId(constants.count() as u32));
            let (content, immortal) = (declaration.content.clone(), declaration.immortal);
            constants.add(Constant { content, class, immortal, fields, address });
        }
        Ok(constants)
    }
}
