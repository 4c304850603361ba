//! The grammar of statements and expressions.

use super::{MAX_DEPTH, Parser, too_deep};
use crate::ast::{Expr, ExprKind, Stmt};
use crate::error::{Pos, Result};
use crate::lexer::Kind;

/// Infix operators, loosest first.
const PRECEDENCE: &[&[&str]] = &[
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-", "++"],
    &["*", "/", "%"],
];
const PREFIX: &[&str] = &["!", "-"];

/// Whether a callable with `arity` parameters can be declared `as` this operator.
pub fn is_overloadable(operator: &str, arity: usize) -> bool {
    match arity {
        1 => PREFIX.contains(&operator),
        2 => operator != "++" && PRECEDENCE.iter().any(|level| level.contains(&operator)),
        _ => false,
    }
}

impl Parser<'_> {
    pub(super) fn block(&mut self) -> Result<Vec<Stmt>> {
        self.expect("{")?;
        let mut block = Vec::new();
        while !self.eat("}") {
            block.push(self.nested(Self::stmt)?);
        }
        Ok(block)
    }

    fn stmt(&mut self) -> Result<Stmt> {
        let pos = self.pos();
        if self.eat("if") {
            let (condition, then) = (self.expr()?, self.block()?);
            let otherwise = self.after("else", |parser| {
                if parser.at("if") { Ok(vec![parser.nested(Self::stmt)?]) } else { parser.block() }
            })?;
            return Ok(Stmt::If { condition, then, otherwise: otherwise.unwrap_or_default() });
        }
        if self.eat("for") {
            let name = self.name()?;
            self.expect("in")?;
            let start = self.expr()?;
            self.expect("..")?;
            return Ok(Stmt::For { name, start, end: self.expr()?, body: self.block()? });
        }
        let stmt = if self.eat("let") {
            self.binding()?
        } else if self.eat("guard") {
            Stmt::Guard(pos, self.expr()?)
        } else if self.eat("return") {
            Stmt::Return(pos, self.expr_unless(";")?)
        } else {
            let target = self.expr()?;
            if self.eat("=") { Stmt::Assign { target, value: self.expr()? } } else { Stmt::Expr(target) }
        };
        self.expect(";")?;
        Ok(stmt)
    }

    /// What follows `let`.
    fn binding(&mut self) -> Result<Stmt> {
        if self.eat("(") {
            let first = self.name()?;
            self.expect(",")?;
            let names = [first, self.name()?];
            self.expect(")")?;
            self.expect("=")?;
            return Ok(Stmt::LetPair { names, value: self.expr()? });
        }
        let (name, ty) = (self.name()?, self.after(":", Self::ty)?);
        self.expect("=")?;
        Ok(Stmt::Let { name, ty, value: self.expr()? })
    }

    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.infix(0))
    }

    fn expr_unless(&mut self, next: &str) -> Result<Option<Expr>> {
        if self.at(next) { Ok(None) } else { self.expr().map(Some) }
    }

    fn infix(&mut self, loosest: usize) -> Result<Expr> {
        let mut left = self.prefix()?;
        while let Kind::Punct(operator) = self.peek().kind
            && let Some(level) = PRECEDENCE.iter().position(|level| level.contains(&operator))
            && level >= loosest
        {
            let pos = self.pos();
            self.advance();
            let right = self.nested(|parser| parser.infix(level + 1))?;
            left = node(pos, ExprKind::Operator(operator, vec![left, right]))?;
        }
        Ok(left)
    }

    fn prefix(&mut self) -> Result<Expr> {
        let pos = self.pos();
        let Some(operator) = PREFIX.iter().find(|operator| self.at(operator)) else { return self.postfix() };
        self.advance();
        let operand = self.nested(Self::prefix)?;
        match (*operator, &operand.kind) {
            ("-", ExprKind::Float(value)) => node(pos, ExprKind::Float(-value)),
            _ => node(pos, ExprKind::Operator(operator, vec![operand])),
        }
    }

    fn postfix(&mut self) -> Result<Expr> {
        let mut expr = self.atom()?;
        loop {
            let pos = expr.pos.clone();
            let kind = if self.eat(".") {
                ExprKind::Member(Box::new(expr), self.word()?)
            } else if self.eat("[") {
                self.subscript(Box::new(expr))?
            } else if self.eat("!") {
                ExprKind::NotNull { operand: Box::new(expr), checked: !self.eat("!") }
            } else {
                return Ok(expr);
            };
            expr = node(pos, kind)?;
        }
    }

    fn subscript(&mut self, base: Box<Expr>) -> Result<ExprKind> {
        let kind = match self.expr_unless("..")?.map(Box::new) {
            Some(index) if !self.at("..") => ExprKind::Index(base, index),
            start => {
                self.expect("..")?;
                ExprKind::Slice(base, start, self.expr_unless("]")?.map(Box::new))
            }
        };
        self.expect("]")?;
        Ok(kind)
    }

    fn atom(&mut self) -> Result<Expr> {
        let pos = self.pos();
        if self.eat("(") {
            let inner = self.expr()?;
            self.expect(")")?;
            return Ok(inner);
        }
        if self.eat("[") {
            return node(pos, ExprKind::List(self.list("]", Self::expr)?));
        }
        let literal = match &self.peek().kind {
            Kind::Int(value) => ExprKind::Int(*value),
            Kind::Float(value) => ExprKind::Float(*value),
            Kind::Text(text) => ExprKind::Text(text.clone()),
            Kind::Word(word) => match word.as_str() {
                "true" => ExprKind::Bool(true),
                "false" => ExprKind::Bool(false),
                "null" => ExprKind::Null,
                "oparg" => ExprKind::Oparg,
                _ => return self.name_or_call(),
            },
            _ => return Err(self.expected("an expression")),
        };
        self.advance();
        node(pos, literal)
    }

    fn name_or_call(&mut self) -> Result<Expr> {
        let (pos, name) = (self.pos(), self.name()?);
        if let Some(member) = self.after("::", Self::word)? {
            return node(pos, ExprKind::Path(name, member));
        }
        match self.after("(", |parser| parser.list(")", Self::expr))? {
            Some(args) => node(pos, ExprKind::Call(name, args)),
            None => node(pos, ExprKind::Name(name)),
        }
    }
}

/// Chains such as `a + b + c` grow the tree without making the parser recurse, so height is bounded here.
fn node(pos: Pos, kind: ExprKind) -> Result<Expr> {
    let below = match &kind {
        ExprKind::Call(_, list) | ExprKind::Operator(_, list) | ExprKind::List(list) => {
            list.iter().map(|expr| expr.height).max().unwrap_or(0)
        }
        ExprKind::Member(operand, _) | ExprKind::NotNull { operand, .. } => operand.height,
        ExprKind::Index(base, index) => base.height.max(index.height),
        ExprKind::Slice(base, start, end) => start.iter().chain(end).map(|e| e.height).fold(base.height, usize::max),
        _ => 0,
    };
    if below == MAX_DEPTH { Err(too_deep(&pos)) } else { Ok(Expr { pos, kind, height: below + 1 }) }
}
