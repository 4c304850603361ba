//! Checked bodies: names are indices, every expression has a type, and coercions are explicit.

use crate::error::Pos;
use crate::types::Ty;

#[derive(Clone, Debug, Default)]
pub struct Body {
    /// Parameters or stack items first, then the body's own variables.
    pub locals: Vec<Local>,
    pub stmts: Vec<Stmt>,
    pub uses_oparg: bool,
}

#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub ty: Ty,
    pub read: bool,
    pub assigned: bool,
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Let(usize, Expr),
    /// The two results of a call of a helper.
    LetPair([usize; 2], Expr),
    Assign(usize, Expr),
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    For {
        local: usize,
        start: Expr,
        end: Expr,
        body: Vec<Stmt>,
    },
    Return(Option<Expr>),
    Expr(Expr),
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub pos: Pos,
    pub ty: Ty,
    pub op: Op,
    /// Evaluated left to right, before `op`. Only the static `&&` and `||` may skip one.
    pub args: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Static(i64),
    Float(f64),
    Bool(bool),
    Null,
    Oparg,
    Layout(usize),
    Const(usize),
    Known(usize),
    Local(usize),
    /// An operator whose operands are all static.
    Arithmetic(&'static str),
    StaticToInt,
    StaticToBool,
    Call(usize),
    /// Takes the base, and the index if the field has one.
    Load(usize),
    /// Takes the same as `Load`, then the value.
    Store(usize),
    Guard,
    /// `x!`, with the callables that test for null and negate the answer.
    NotNull {
        is_null: usize,
        not: usize,
    },
    List,
    Concat,
    Index,
    /// Takes the sequence, the start, and the end unless it is open.
    Slice,
    Count,
}

impl Expr {
    pub fn new(pos: &Pos, ty: Ty, op: Op, args: Vec<Expr>) -> Expr {
        Expr { pos: pos.clone(), ty, op, args }
    }

    /// Visits every node in the order of evaluation.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        self.args.iter().for_each(|arg| arg.walk(visit));
        visit(self);
    }
}

/// Visits every expression node of `stmts`.
pub fn walk<'a>(stmts: &'a [Stmt], visit: &mut impl FnMut(&'a Expr)) {
    for stmt in stmts {
        match stmt {
            Stmt::Let(_, expr)
            | Stmt::LetPair(_, expr)
            | Stmt::Assign(_, expr)
            | Stmt::Return(Some(expr))
            | Stmt::Expr(expr) => expr.walk(visit),
            Stmt::Return(None) => {}
            Stmt::If(condition, then, otherwise) => {
                condition.walk(visit);
                walk(then, visit);
                walk(otherwise, visit);
            }
            Stmt::For { start, end, body, .. } => {
                start.walk(visit);
                end.walk(visit);
                walk(body, visit);
            }
        }
    }
}
