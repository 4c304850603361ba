//! The grammar of items.

use super::Parser;
use crate::ast::*;
use crate::error::Result;
use crate::lexer::{Kind, Token};

const ITEM_WORDS: &[&str] = &[
    "known",
    "enum",
    "field",
    "op",
    "primitive",
    "extern",
    "helper",
    "probe",
    "fn",
    "const",
    "typeset",
    "derive",
    "forall",
    "uop",
    "instr",
    "without",
    "before",
];

impl Parser<'_> {
    pub(super) fn item(&mut self) -> Result<Item> {
        let first = self.peek();
        let Kind::Word(keyword) = &first.kind else { return Err(self.expected("an item")) };
        self.advance();
        let kind = match keyword.as_str() {
            "known" => self.known()?,
            "enum" => self.enumeration()?,
            "field" => ItemKind::Field(self.field()?),
            "op" => self.callable(CallableKind::Op, false)?,
            "primitive" => self.callable(CallableKind::Primitive, false)?,
            "helper" => self.callable(CallableKind::Helper, false)?,
            "extern" => {
                self.expect("helper")?;
                self.callable(CallableKind::Helper, true)?
            }
            "probe" => self.callable(CallableKind::Probe, false)?,
            "fn" => self.callable(CallableKind::Fn, false)?,
            "const" => self.constant()?,
            "typeset" | "derive" if self.in_family => {
                return Err(first.pos.error(format!("a `{keyword}` cannot be a family")));
            }
            "typeset" => self.type_set()?,
            "derive" => ItemKind::Derive(self.derive()?),
            "forall" => ItemKind::Family(self.family(Self::item)?),
            "uop" => ItemKind::Uop(self.uop()?),
            "instr" => ItemKind::Instr(self.instr()?),
            "without" => ItemKind::Without(self.list(";", Self::name)?),
            "before" => {
                let instruction = self.name()?;
                self.expect("=>")?;
                ItemKind::Before { instruction, uops: self.case_uops()? }
            }
            _ => return Err(first.pos.unknown("kind of item", keyword, ITEM_WORDS.iter().copied())),
        };
        Ok(Item { doc: first.doc.clone(), kind })
    }

    fn known(&mut self) -> Result<ItemKind> {
        let name = self.name()?;
        self.expect("=")?;
        let symbol = self.word()?;
        self.expect(":")?;
        let class = self.name()?;
        self.expect(";")?;
        Ok(ItemKind::Known { name, symbol, class })
    }

    fn enumeration(&mut self) -> Result<ItemKind> {
        let name = self.name()?;
        self.expect("{")?;
        let members = self.list("}", |parser| {
            let (doc, name) = (parser.peek().doc.clone(), parser.word()?);
            Ok(Member { name, doc, number: parser.after("=", |parser| parser.number(0, i32::MAX.into()))? })
        })?;
        Ok(ItemKind::Enum { name, members })
    }

    fn field(&mut self) -> Result<Field> {
        let name = self.word()?;
        self.expect(":")?;
        let storage = self.word()?;
        let nullable = self.eat("?");
        let indexed = self.eat("[");
        let mut stride = None;
        if indexed && !self.eat("]") {
            stride = Some(self.number(1, 255)? as u8);
            self.expect("]")?;
        }
        let members_of = self.after("as", Self::name)?;
        let offset = self.after("=", Self::layout_key)?;
        let via = self.after("via", Self::word)?;
        let immutable = self.eat("immutable");
        let exported = !immutable && self.eat("exported");
        let volatile = !immutable && !exported && self.eat("volatile");
        self.expect(";")?;
        Ok(Field { name, storage, nullable, indexed, stride, members_of, offset, via, immutable, exported, volatile })
    }

    fn layout_key(&mut self) -> Result<Name> {
        let mut key = self.word()?;
        while let Some(part) = self.after(".", Self::word)? {
            key.text.push('.');
            key.text += &part.text;
        }
        Ok(key)
    }

    fn number(&mut self, min: i64, max: i64) -> Result<i64> {
        match self.peek().kind {
            Kind::Int(value) if (min..=max).contains(&value) => {
                self.advance();
                Ok(value)
            }
            _ => Err(self.expected(&format!("a number from {min} to {max}"))),
        }
    }

    pub(super) fn ty(&mut self) -> Result<Type> {
        let (dynamic, name) = (self.eat("dynamic"), self.word()?);
        let nullable = self.eat("?");
        let sequence = self.after("[", |parser| parser.expect("]"))?.is_some();
        Ok(Type { dynamic, name, nullable, sequence })
    }

    fn callable(&mut self, kind: CallableKind, external: bool) -> Result<ItemKind> {
        let name = self.name()?;
        self.expect("(")?;
        let params = self.list(")", Self::param)?;
        let (mut result, mut second_result, mut borrowed, mut class) = (None, None, false, None);
        if self.eat("->") {
            let is_pair = self.eat("(");
            borrowed = self.eat("borrowed");
            result = Some(self.ty()?);
            class = self.after(":", Self::name)?;
            if is_pair {
                self.expect(",")?;
                second_result = Some(self.ty()?);
                self.expect(")")?;
            }
        }
        let (mut words, mut writes, mut operator) = (Vec::new(), Vec::new(), None);
        while let Kind::Word(_) = self.peek().kind {
            let word = self.word()?;
            if word.text == "as" {
                let Kind::Text(text) = &self.peek().kind else { return Err(self.expected("an operator in quotes")) };
                operator = Some(Name { text: text.clone(), pos: self.pos() });
                self.advance();
                continue;
            }
            if word.text == "writes" && self.eat("(") {
                writes.extend(self.list(")", Self::word)?);
            }
            words.push(word);
        }
        let body = if kind == CallableKind::Fn { self.block()? } else { self.expect(";").map(|()| Vec::new())? };
        let callable = Callable {
            kind,
            external,
            name,
            params,
            result,
            second_result,
            borrowed,
            class,
            words,
            writes,
            operator,
            body,
        };
        Ok(ItemKind::Callable(callable))
    }

    fn param(&mut self) -> Result<Param> {
        let name = self.name()?;
        self.expect(":")?;
        Ok(Param { name, stolen: self.eat("stolen"), ty: self.ty()?, field: self.after("as", Self::word)? })
    }

    fn constant(&mut self) -> Result<ItemKind> {
        let name = self.name()?;
        self.expect("=")?;
        let value = self.expr()?;
        self.expect(";")?;
        Ok(ItemKind::Const { name, value })
    }

    fn type_set(&mut self) -> Result<ItemKind> {
        let name = self.name()?;
        self.expect("=")?;
        let members = self.members()?;
        self.expect(";")?;
        Ok(ItemKind::TypeSet { name, members })
    }

    fn members(&mut self) -> Result<Vec<Name>> {
        self.expect("{")?;
        if self.at("}") {
            return Err(self.pos().error("a type set needs a member"));
        }
        self.list("}", Self::word)
    }

    fn set(&mut self) -> Result<Set> {
        if self.at("{") { self.members().map(Set::Inline) } else { self.name().map(Set::Named) }
    }

    fn derive(&mut self) -> Result<Derive> {
        let name = self.name()?;
        self.expect(":")?;
        let source = self.set()?;
        self.expect("->")?;
        let target = self.set()?;
        self.expect("{")?;
        let pairs = self.list("}", |parser| {
            let from = parser.word()?;
            parser.expect("=>")?;
            Ok((from, parser.word()?))
        })?;
        self.eat(";");
        Ok(Derive { name, source, target, pairs })
    }

    /// Parses what follows `forall`. The template is parsed here only to check it and to find its end.
    fn family<T>(&mut self, template: impl FnOnce(&mut Self) -> Result<T>) -> Result<Family> {
        if self.in_family {
            return Err(self.pos().error("families do not nest; list every variable in one `forall`"));
        }
        let binders = self.list(":", Self::binder)?;
        let start = self.next;
        self.in_family = true;
        template(self)?;
        self.in_family = false;
        let mut template = self.tokens[start..self.next].to_vec();
        template.push(Token { kind: Kind::End, pos: self.pos(), spaced: true, doc: Vec::new() });
        Ok(Family { binders, template })
    }

    fn binder(&mut self) -> Result<(Name, Binding)> {
        let name = self.name()?;
        if self.eat("in") {
            return Ok((name, Binding::In(self.set()?)));
        }
        if !self.eat("=") {
            return Err(self.expected("`in` or `=`"));
        }
        let derive = self.name()?;
        self.expect("(")?;
        let parent = self.name()?;
        self.expect(")")?;
        Ok((name, Binding::Derived { derive, parent }))
    }

    fn uop(&mut self) -> Result<Uop> {
        let name = self.name()?;
        self.expect("(")?;
        let inputs = self.list("--", Self::stack_item)?;
        let outputs = self.list(")", Self::stack_item)?;
        let mut variants = 0..0;
        if self.eat("variants") {
            let start = self.number(0, 255)?;
            self.expect("..")?;
            variants = start as u32..self.number(start + 1, 256)? as u32;
        }
        let instr = self.after("for", |parser| {
            let names = parser.instr_names()?;
            let (rank, when) = (parser.rank(), parser.after("when", Self::formula)?);
            let case = Case { pos: name.pos.clone(), rank, when, uops: vec![(name.clone(), None)] };
            Ok(Instr { names, cases: vec![CaseItem::Case(case)] })
        })?;
        Ok(Uop { name, inputs, outputs, variants, instr, body: self.block()? })
    }

    fn stack_item(&mut self) -> Result<StackItem> {
        let name = self.name()?;
        let size = self.after("[", Self::formula)?;
        if size.is_some() {
            self.expect("]")?;
        }
        Ok(StackItem { name, size, ty: self.after(":", Self::ty)? })
    }

    fn instr_names(&mut self) -> Result<Vec<Name>> {
        let mut names = vec![self.name()?];
        while self.eat("|") {
            names.push(self.name()?);
        }
        Ok(names)
    }

    fn instr(&mut self) -> Result<Instr> {
        let pos = self.pos();
        let names = self.instr_names()?;
        if self.eat("=") {
            let case = Case { pos, rank: Rank::Fallback, when: None, uops: self.case_uops()? };
            return Ok(Instr { names, cases: vec![CaseItem::Case(case)] });
        }
        self.expect("{")?;
        let mut cases = Vec::new();
        while !self.eat("}") {
            let family = self.after("forall", |parser| parser.family(Self::case))?;
            cases.push(match family {
                Some(family) => CaseItem::Family(family),
                None => CaseItem::Case(self.case()?),
            });
        }
        Ok(Instr { names, cases })
    }

    pub(super) fn case(&mut self) -> Result<Case> {
        let pos = self.pos();
        self.expect("case")?;
        let (rank, when) = (self.rank(), self.after("when", Self::formula)?);
        self.expect("=>")?;
        Ok(Case { pos, rank, when, uops: self.case_uops()? })
    }

    fn rank(&mut self) -> Rank {
        if self.eat("late") {
            Rank::Late
        } else if self.eat("fallback") {
            Rank::Fallback
        } else {
            Rank::Special
        }
    }

    fn case_uops(&mut self) -> Result<Vec<(Name, Option<Formula>)>> {
        let mut uops = Vec::new();
        while !self.eat(";") {
            let name = self.name()?;
            let oparg = self.after("(", Self::formula)?;
            if oparg.is_some() {
                self.expect(")")?;
            }
            uops.push((name, oparg));
        }
        Ok(uops)
    }

    fn formula(&mut self) -> Result<Formula> {
        let start = self.next;
        let expr = self.expr()?;
        let mut text = String::new();
        for token in &self.tokens[start..self.next] {
            if token.spaced && !text.is_empty() {
                text.push(' ');
            }
            text += &token.kind.to_string();
        }
        Ok(Formula { expr, text })
    }
}
