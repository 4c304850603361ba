//! Checks statements: scopes, definite assignment and returns.

use crate::ast::{self, ExprKind, Name};
use crate::builder::DefinitionsBuilder;
use crate::defs::Slot;
use crate::error::Result;
use crate::ir::{Body, Expr, Local, Op, Stmt};
use crate::types::Ty;

/// What the code being checked belongs to.
#[derive(Clone, Copy)]
pub enum Context<'a> {
    Const,
    Formula,
    Fn { result: Ty },
    Uop { outputs: &'a [Slot] },
}

/// Checks a static expression that needs no machine.
pub fn constant(defs: &mut DefinitionsBuilder, source: &ast::Expr, context: Context) -> Result<Expr> {
    let expr = Checker::new(defs, context).expect(source, Ty::Static)?;
    let mut culprit = None;
    expr.walk(&mut |node| {
        if !matches!(node.op, Op::Static(_) | Op::Oparg | Op::Layout(_) | Op::Const(_) | Op::Arithmetic(_)) {
            culprit = Some(node.pos.error("only numbers, constants and operators can be used here"));
        }
    });
    culprit.map_or(Ok(expr), Err)
}

pub fn function(defs: &mut DefinitionsBuilder, index: usize, source: &ast::Callable) -> Result<Body> {
    let result = defs.callables[index].result;
    let types: Vec<_> = defs.callables[index].params.iter().map(|param| param.ty).collect();
    let mut checker = Checker::new(defs, Context::Fn { result });
    for (param, ty) in source.params.iter().zip(types) {
        checker.declare(&param.name, ty, Some(ty));
    }
    checker.body.stmts = checker.block(&source.body)?;
    if checker.state.reachable && result != Ty::Nothing {
        let result = checker.defs.spell(result);
        return Err(source.name.pos.error(format!("`{}` can end without returning `{result}`", source.name.text)));
    }
    Ok(checker.body)
}

pub fn uop(defs: &mut DefinitionsBuilder, inputs: &[Slot], outputs: &[Slot], source: &[ast::Stmt]) -> Result<Body> {
    let mut checker = Checker::new(defs, Context::Uop { outputs });
    for input in inputs.iter().filter(|slot| !slot.is_anonymous()) {
        checker.declare(&input.name, input.ty, Some(input.ty));
    }
    for output in outputs.iter().filter(|slot| !slot.is_anonymous()) {
        let Some(local) = checker.local(&output.name.text) else {
            checker.declare(&output.name, output.ty, None);
            continue;
        };
        let local = &checker.body.locals[local];
        if local.ty.is_sequence() != output.ty.is_sequence() {
            return Err(output.name.pos.error(format!("wrong stack effect: `{}` is an array on one side", local.name)));
        }
    }
    checker.body.stmts = checker.block(source)?;
    checker.check_outputs(outputs)?;
    Ok(checker.body)
}

/// What is known at a point in a body.
#[derive(Clone)]
struct State {
    /// The type of each variable's value, or none if it may be unassigned. This differs from the variable's own type
    /// only for a stack item whose input and output types differ.
    holds: Vec<Option<Ty>>,
    reachable: bool,
}

impl State {
    fn join(&mut self, other: State) {
        let count = self.holds.len().max(other.holds.len());
        if !self.reachable {
            *self = other;
        } else if other.reachable {
            for (mine, theirs) in self.holds.iter_mut().zip(other.holds) {
                *mine = match (*mine, theirs) {
                    (Some(a), Some(b)) if a.fits(b) => Some(b),
                    (Some(a), Some(b)) if b.fits(a) => Some(a),
                    _ => None,
                };
            }
        }
        self.holds.resize(count, None);
    }
}

pub(super) struct Checker<'a> {
    pub defs: &'a mut DefinitionsBuilder,
    pub context: Context<'a>,
    pub body: Body,
    /// The visible variables, innermost last.
    scope: Vec<usize>,
    state: State,
}

impl<'a> Checker<'a> {
    fn new(defs: &'a mut DefinitionsBuilder, context: Context<'a>) -> Self {
        let state = State { holds: Vec::new(), reachable: true };
        Checker { defs, context, body: Body::default(), scope: Vec::new(), state }
    }

    fn declare(&mut self, name: &Name, ty: Ty, holds: Option<Ty>) -> usize {
        let local = self.body.locals.len();
        self.body.locals.push(Local { name: name.text.clone(), ty, read: false, assigned: false });
        self.state.holds.resize(local, None);
        self.state.holds.push(holds);
        self.scope.push(local);
        local
    }

    pub fn local(&self, name: &str) -> Option<usize> {
        self.scope.iter().rev().copied().find(|&local| self.body.locals[local].name == name)
    }

    pub fn local_names(&self) -> impl Iterator<Item = &str> {
        self.scope.iter().map(|&local| self.body.locals[local].name.as_str())
    }

    pub fn read(&mut self, local: usize, name: &Name) -> Result<Ty> {
        self.body.locals[local].read = true;
        self.state.holds[local].ok_or_else(|| name.pos.error(format!("`{}` may not be assigned yet", name.text)))
    }

    /// The output that `local` is, if any. Stack items are declared first, so shadowing cannot confuse this.
    fn output(&self, local: usize) -> Option<&'a Slot> {
        let Context::Uop { outputs } = self.context else { return None };
        let name = &self.body.locals[local].name;
        let is_first = self.body.locals.iter().position(|other| other.name == *name) == Some(local);
        outputs.iter().find(|slot| is_first && !slot.is_anonymous() && slot.name.text == *name)
    }

    fn check_outputs(&self, outputs: &[Slot]) -> Result<()> {
        for Slot { name, ty, .. } in outputs.iter().filter(|slot| self.state.reachable && !slot.is_anonymous()) {
            let local = self.body.locals.iter().position(|local| local.name == name.text);
            let problem = match local.and_then(|local| self.state.holds[local]) {
                Some(held) if held.fits(*ty) => continue,
                Some(held) => format!("is `{ty}` but holds `{held}`"),
                None => "is not assigned on every path".to_owned(),
            };
            return Err(name.pos.error(format!("wrong stack effect: output `{}` {problem}", name.text)));
        }
        Ok(())
    }

    fn block(&mut self, source: &[ast::Stmt]) -> Result<Vec<Stmt>> {
        let outer = self.scope.len();
        let block = source.iter().map(|stmt| self.stmt(stmt)).collect();
        self.scope.truncate(outer);
        block
    }

    fn stmt(&mut self, source: &ast::Stmt) -> Result<Stmt> {
        match source {
            ast::Stmt::Let { name, ty, value } => {
                let value = match ty {
                    Some(ty) => self.expect(value, Ty::resolve(ty, &self.defs.enums)?)?,
                    None => self.expr(value)?,
                };
                if value.ty == Ty::Nothing {
                    return Err(value.pos.error("this has no value"));
                }
                Ok(Stmt::Let(self.declare(name, value.ty, Some(value.ty)), value))
            }
            ast::Stmt::LetPair { names, value } => {
                let (call, second) = self.pair(value)?;
                let locals = [(&names[0], call.ty), (&names[1], second)];
                Ok(Stmt::LetPair(locals.map(|(name, ty)| self.declare(name, ty, Some(ty))), call))
            }
            ast::Stmt::Assign { target, value } => self.assign(target, value),
            ast::Stmt::Guard(pos, condition) => {
                Ok(Stmt::Expr(Expr::new(pos, Ty::Nothing, Op::Guard, vec![self.expect(condition, Ty::Bool)?])))
            }
            ast::Stmt::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
            ast::Stmt::For { name, start, end, body } => self.repeat(name, start, end, body),
            ast::Stmt::Return(pos, value) => {
                let value = match (self.context, value) {
                    (Context::Fn { result: Ty::Nothing }, None) => None,
                    (Context::Fn { result }, Some(value)) => Some(self.expect(value, result)?),
                    (Context::Fn { result }, None) => return Err(pos.error(format!("expected `{result}` to return"))),
                    (Context::Uop { outputs }, None) => self.check_outputs(outputs).map(|()| None)?,
                    _ => return Err(pos.error("a uop returns nothing; assign its outputs")),
                };
                self.state.reachable = false;
                Ok(Stmt::Return(value))
            }
            ast::Stmt::Expr(expr) => self.expr(expr).map(Stmt::Expr),
        }
    }

    fn assign(&mut self, target: &ast::Expr, value: &ast::Expr) -> Result<Stmt> {
        if let ExprKind::Name(name) = &target.kind {
            let local = self.local(&name.text);
            let local = local.ok_or_else(|| name.pos.unknown("variable", &name.text, self.local_names()))?;
            let ty = self.output(local).map_or(self.body.locals[local].ty, |slot| slot.ty);
            let value = self.expect(value, ty)?;
            self.body.locals[local].assigned = true;
            self.state.holds[local] = Some(ty);
            return Ok(Stmt::Assign(local, value));
        }
        let Expr { pos, op: Op::Load(index), mut args, .. } = self.expr(target)? else {
            return Err(target.pos.error("only a variable or a field can be assigned"));
        };
        let field = &self.defs.fields[index];
        if field.immutable {
            return Err(pos.error(format!("field `{}` is immutable", field.name.text)));
        }
        args.push(self.expect(value, field.ty)?);
        Ok(Stmt::Expr(Expr::new(&pos, Ty::Nothing, Op::Store(index), args)))
    }

    fn branch(&mut self, condition: &ast::Expr, then: &[ast::Stmt], otherwise: &[ast::Stmt]) -> Result<Stmt> {
        let condition = self.expr(condition)?;
        if condition.ty != Ty::Static {
            return Err(condition.pos.error(format!(
                "the condition of `if` must be `static`, not `{}`; a trace cannot branch, so use `guard` or a probe",
                self.defs.spell(condition.ty)
            )));
        }
        let before = self.state.clone();
        let then = self.block(then)?;
        let after_then = std::mem::replace(&mut self.state, before);
        let otherwise = self.block(otherwise)?;
        self.state.join(after_then);
        Ok(Stmt::If(condition, then, otherwise))
    }

    fn repeat(&mut self, name: &Name, start: &ast::Expr, end: &ast::Expr, body: &[ast::Stmt]) -> Result<Stmt> {
        let (start, end) = (self.expect(start, Ty::Static)?, self.expect(end, Ty::Static)?);
        let before = self.state.clone();
        let local = self.declare(name, Ty::Static, Some(Ty::Static));
        let body = self.block(body)?;
        self.scope.pop();
        self.state.join(before.clone());
        // The body was checked once, which covers later rounds only if they start with the same types.
        if let Some(changed) = before.holds.iter().zip(&self.state.holds).position(|(a, b)| a.is_some() && a != b) {
            return Err(name.pos.error(format!("this loop changes the type of `{}`", self.body.locals[changed].name)));
        }
        Ok(Stmt::For { local, start, end, body })
    }
}
