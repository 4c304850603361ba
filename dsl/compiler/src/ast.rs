//! The syntax tree. Names are unresolved, and nothing has a type yet.

use std::ops::Range;

use crate::error::Pos;
use crate::lexer::Token;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub pos: Pos,
}

#[derive(Debug)]
pub struct Item {
    pub doc: Vec<String>,
    pub kind: ItemKind,
}

#[derive(Debug)]
pub enum ItemKind {
    Known {
        name: Name,
        symbol: Name,
        class: Name,
    },
    Enum {
        name: Name,
        members: Vec<Member>,
    },
    Field(Field),
    Callable(Callable),
    Const {
        name: Name,
        value: Expr,
    },
    TypeSet {
        name: Name,
        members: Vec<Name>,
    },
    Derive(Derive),
    Family(Family),
    Uop(Uop),
    Instr(Instr),
    /// In an overlay: the cases that have one of these uops do not apply.
    Without(Vec<Name>),
    /// In an overlay: each case of the instruction begins with these uops.
    Before {
        instruction: Name,
        uops: Vec<(Name, Option<Formula>)>,
    },
}

#[derive(Debug)]
pub struct Member {
    pub name: Name,
    pub doc: Vec<String>,
    pub number: Option<i64>,
}

#[derive(Debug)]
pub struct Field {
    pub name: Name,
    pub storage: Name,
    pub nullable: bool,
    pub indexed: bool,
    pub stride: Option<u8>,
    /// The enum whose members it holds.
    pub members_of: Option<Name>,
    pub offset: Option<Name>,
    pub via: Option<Name>,
    pub immutable: bool,
    pub exported: bool,
    pub volatile: bool,
}

#[derive(Debug)]
pub struct Type {
    pub dynamic: bool,
    pub name: Name,
    pub nullable: bool,
    pub sequence: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallableKind {
    Op,
    Primitive,
    Helper,
    Probe,
    Fn,
}

/// All kinds of callable share one grammar. The checker rejects the parts that a kind cannot have.
#[derive(Debug)]
pub struct Callable {
    pub kind: CallableKind,
    pub external: bool,
    pub name: Name,
    pub params: Vec<Param>,
    pub result: Option<Type>,
    pub second_result: Option<Type>,
    pub borrowed: bool,
    pub class: Option<Name>,
    /// Effect words and `pure`.
    pub words: Vec<Name>,
    pub writes: Vec<Name>,
    pub operator: Option<Name>,
    pub body: Vec<Stmt>,
}

#[derive(Debug)]
pub struct Param {
    pub name: Name,
    pub stolen: bool,
    pub ty: Type,
    pub field: Option<Name>,
}

#[derive(Debug)]
pub enum Set {
    Named(Name),
    Inline(Vec<Name>),
}

#[derive(Debug)]
pub struct Derive {
    pub name: Name,
    pub source: Set,
    pub target: Set,
    pub pairs: Vec<(Name, Name)>,
}

/// A `forall` and what follows it. That is kept as tokens, because a placeholder can stand for any word.
#[derive(Debug)]
pub struct Family {
    pub binders: Vec<(Name, Binding)>,
    pub template: Vec<Token>,
}

#[derive(Debug)]
pub enum Binding {
    In(Set),
    Derived { derive: Name, parent: Name },
}

#[derive(Debug)]
pub struct Uop {
    pub name: Name,
    pub inputs: Vec<StackItem>,
    pub outputs: Vec<StackItem>,
    pub variants: Range<u32>,
    /// The `for` clause, with its sugar removed.
    pub instr: Option<Instr>,
    pub body: Vec<Stmt>,
}

#[derive(Debug)]
pub struct StackItem {
    pub name: Name,
    pub size: Option<Formula>,
    pub ty: Option<Type>,
}

#[derive(Debug)]
pub struct Instr {
    pub names: Vec<Name>,
    pub cases: Vec<CaseItem>,
}

#[derive(Debug)]
pub enum CaseItem {
    Case(Case),
    Family(Family),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Special,
    Late,
    Fallback,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub pos: Pos,
    pub rank: Rank,
    pub when: Option<Formula>,
    pub uops: Vec<(Name, Option<Formula>)>,
}

/// An expression over `oparg` and constants, with its spelling for the reference.
#[derive(Clone, Debug)]
pub struct Formula {
    pub expr: Expr,
    pub text: String,
}

#[derive(Debug)]
pub enum Stmt {
    Let { name: Name, ty: Option<Type>, value: Expr },
    LetPair { names: [Name; 2], value: Expr },
    Assign { target: Expr, value: Expr },
    Guard(Pos, Expr),
    If { condition: Expr, then: Vec<Stmt>, otherwise: Vec<Stmt> },
    For { name: Name, start: Expr, end: Expr, body: Vec<Stmt> },
    Return(Pos, Option<Expr>),
    Expr(Expr),
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub pos: Pos,
    pub kind: ExprKind,
    /// The height of the tree, which the parser bounds so that later passes can recurse.
    pub height: usize,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(String),
    Null,
    Oparg,
    Name(Name),
    /// `Enum::member`
    Path(Name, Name),
    Call(Name, Vec<Expr>),
    /// A prefix or infix operator, with one or two operands.
    Operator(&'static str, Vec<Expr>),
    List(Vec<Expr>),
    Member(Box<Expr>, Name),
    Index(Box<Expr>, Box<Expr>),
    Slice(Box<Expr>, Option<Box<Expr>>, Option<Box<Expr>>),
    /// `x!` when `checked`, otherwise `x!!`.
    NotNull {
        operand: Box<Expr>,
        checked: bool,
    },
}
