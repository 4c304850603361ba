//! Infers effects, and checks their order.
//!
//! An exit makes the interpreter run the whole instruction again, so none may follow a write or foreign code. A callee
//! that both exits and writes exits first: this pass proves that of a `fn` or uop, and trusts a declaration.

use crate::defs::{Step, Tables};
use crate::error::{Pos, Result};
use crate::ir::{Body, Expr, Op, Stmt};
use crate::types::Effects;

pub fn of_body(defs: &Tables, body: &Body) -> Result<Effects> {
    let mut path = Path::default();
    path.block(defs, &body.stmts)?;
    Ok(path.effects)
}

pub fn check_steps(defs: &Tables, steps: &[Step]) -> Result<()> {
    let mut path = Path::default();
    steps.iter().try_for_each(|step| path.perform(defs.uops[defs.opcodes[step.opcode].uop].effects, &step.pos))
}

#[derive(Default)]
struct Path<'a> {
    /// Of everything so far, on any path.
    effects: Effects,
    /// Something that may have written on the way here.
    committed: Option<&'a Pos>,
    /// The latest place that can exit.
    exit: Option<&'a Pos>,
}

impl<'a> Path<'a> {
    fn perform(&mut self, effects: Effects, pos: &'a Pos) -> Result<()> {
        if effects.has(Effects::EXITS) {
            if let Some(write) = self.committed {
                return Err(pos.error(format!(
                    "this can exit after the write or foreign call at {write}, which the interpreter would then repeat"
                )));
            }
            self.exit = Some(pos);
        }
        if effects.commits() {
            self.committed.get_or_insert(pos);
        }
        self.effects |= effects;
        Ok(())
    }

    fn expr(&mut self, defs: &Tables, expr: &'a Expr) -> Result<()> {
        expr.args.iter().try_for_each(|arg| self.expr(defs, arg))?;
        let mut perform = |effects| self.perform(effects, &expr.pos);
        match expr.op {
            Op::Call(callee) => perform(defs.callables[callee].effects),
            Op::Store(_) => perform(Effects::WRITES),
            Op::Guard => perform(Effects::EXITS),
            Op::NotNull { is_null, not } => {
                [defs.callables[is_null].effects, defs.callables[not].effects, Effects::EXITS]
                    .into_iter()
                    .try_for_each(perform)
            }
            _ => Ok(()),
        }
    }

    fn block(&mut self, defs: &Tables, stmts: &'a [Stmt]) -> Result<()> {
        stmts.iter().try_for_each(|stmt| self.stmt(defs, stmt))
    }

    fn stmt(&mut self, defs: &Tables, stmt: &'a Stmt) -> Result<()> {
        match stmt {
            Stmt::Let(_, expr) | Stmt::LetPair(_, expr) | Stmt::Assign(_, expr) | Stmt::Expr(expr) => {
                self.expr(defs, expr)?
            }
            Stmt::Return(value) => {
                value.iter().try_for_each(|value| self.expr(defs, value))?;
                // This path reaches nothing further.
                self.committed = None;
            }
            Stmt::If(condition, then, otherwise) => {
                self.expr(defs, condition)?;
                let before = self.committed;
                self.block(defs, then)?;
                let after_then = std::mem::replace(&mut self.committed, before);
                self.block(defs, otherwise)?;
                self.committed = after_then.or(self.committed);
            }
            Stmt::For { start, end, body, .. } => {
                self.expr(defs, start)?;
                self.expr(defs, end)?;
                let (before, earlier_exit) = (self.committed, self.exit.take());
                self.block(defs, body)?;
                // The next round's exits come after this round's writes.
                if let Some(exit) = self.exit {
                    self.perform(Effects::EXITS, exit)?;
                }
                (self.committed, self.exit) = (before.or(self.committed), self.exit.or(earlier_exit));
            }
        }
        Ok(())
    }
}
