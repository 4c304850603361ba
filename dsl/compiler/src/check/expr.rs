//! Checks expressions: names, coercions and operator overloads.

use super::body::{Checker, Context};
use crate::ast::{self, ExprKind, Name};
use crate::error::{Pos, Result};
use crate::ir::{Expr, Op};
use crate::types::{Ref, Ty};

/// The functions that no file declares.
pub const BUILT_IN: [&str; 2] = ["count", "number_of"];

impl Checker<'_> {
    pub fn expect(&mut self, source: &ast::Expr, ty: Ty) -> Result<Expr> {
        let expr = self.expr(source)?;
        self.coerce(expr, ty)
    }

    pub fn expr(&mut self, source: &ast::Expr) -> Result<Expr> {
        let pos = &source.pos;
        let leaf = |ty, op| Ok(Expr::new(pos, ty, op, Vec::new()));
        match &source.kind {
            ExprKind::Int(value) => leaf(Ty::Static, Op::Static(*value)),
            ExprKind::Float(value) => leaf(Ty::Float, Op::Float(*value)),
            ExprKind::Bool(value) => leaf(Ty::Bool, Op::Bool(*value)),
            ExprKind::Text(text) => leaf(Ty::Text, Op::Static(self.defs.intern(text) as i64)),
            ExprKind::Null => leaf(Ty::NULLABLE, Op::Null),
            ExprKind::Oparg => {
                if matches!(self.context, Context::Const | Context::Fn { .. }) {
                    return Err(pos.error("`oparg` exists only in a uop or a case; pass it as a `static` parameter"));
                }
                self.body.uses_oparg = true;
                leaf(Ty::Static, Op::Oparg)
            }
            ExprKind::Name(name) => self.value(name).and_then(|(ty, op)| leaf(ty, op)),
            ExprKind::Path(name, member) => {
                let index = self.defs.enums.find(name)?;
                leaf(Ty::Enum(index), Op::Static(self.defs.enums[index].members.lookup(member)?.number))
            }
            ExprKind::Call(name, args) => match self.call(name, args)? {
                (call, None) => Ok(call),
                _ => Err(pos.error(format!("`{0}` has two results; write `let (a, b) = {0}(...)`", name.text))),
            },
            ExprKind::Operator(operator, operands) => self.operator(pos, operator, operands),
            ExprKind::List(elements) => self.list(pos, elements),
            ExprKind::Member(base, name) => match self.layout_key(source) {
                Some(key) => leaf(Ty::Static, Op::Layout(self.defs.layouts.keys.find(&key)?)),
                None => self.load(base, name, None),
            },
            ExprKind::Index(base, index) => match &base.kind {
                ExprKind::Member(base, name) => self.load(base, name, Some(index)),
                _ => self.index(base, index),
            },
            ExprKind::Slice(base, start, end) => self.slice(base, start.as_deref(), end.as_deref()),
            ExprKind::NotNull { operand, checked } => self.not_null(operand, *checked),
        }
    }

    fn exprs(&mut self, sources: &[ast::Expr]) -> Result<Vec<Expr>> {
        sources.iter().map(|source| self.expr(source)).collect()
    }

    fn value(&mut self, name: &Name) -> Result<(Ty, Op)> {
        if let Some(local) = self.local(&name.text) {
            Ok((self.read(local, name)?, Op::Local(local)))
        } else if let Some(index) = self.defs.consts.position(&name.text) {
            Ok((Ty::Static, Op::Const(index)))
        } else if let Some(index) = self.defs.knowns.position(&name.text) {
            Ok((Ty::OBJECT, Op::Known(index)))
        } else {
            let candidates = self.local_names().chain(self.defs.consts.names()).chain(self.defs.knowns.names());
            Err(name.pos.unknown("name", &name.text, candidates))
        }
    }

    /// The key that `c.A.b` names. A variable called `c` still has its fields.
    fn layout_key(&self, mut source: &ast::Expr) -> Option<Name> {
        let mut path = Vec::new();
        while let ExprKind::Member(base, name) = &source.kind {
            path.insert(0, name);
            source = base;
        }
        let first = path.first()?;
        let is_load = self.local("c").is_some() && self.defs.fields.position(&first.text).is_some();
        (matches!(&source.kind, ExprKind::Name(root) if root.text == "c") && !is_load).then(|| {
            let text = path.iter().map(|name| name.text.as_str()).collect::<Vec<_>>().join(".");
            Name { text, pos: first.pos.clone() }
        })
    }

    fn load(&mut self, base: &ast::Expr, name: &Name, index: Option<&ast::Expr>) -> Result<Expr> {
        let base = self.expr(base)?;
        let base_ty = if base.ty.fits(Ty::Int) { Ty::Int } else { Ty::OBJECT };
        let mut args = vec![self.coerce(base, base_ty)?];
        let field = self.defs.fields.find(name)?;
        match (self.defs.fields[field].stride, index) {
            (Some(_), Some(index)) => args.push(self.expect(index, Ty::Int)?),
            (None, None) => {}
            (Some(_), None) => return Err(name.pos.error(format!("field `{}` needs an index", name.text))),
            (None, Some(_)) => return Err(name.pos.error(format!("field `{}` takes no index", name.text))),
        }
        Ok(Expr::new(&name.pos, self.defs.fields[field].ty, Op::Load(field), args))
    }

    /// A call of a helper with two results, and the type of the second.
    pub fn pair(&mut self, source: &ast::Expr) -> Result<(Expr, Ty)> {
        if let ExprKind::Call(name, args) = &source.kind
            && let (call, Some(second)) = self.call(name, args)?
        {
            return Ok((call, second));
        }
        Err(source.pos.error("expected a call of a helper that has two results"))
    }

    /// Also gives the type of the second result, if there is one.
    fn call(&mut self, name: &Name, args: &[ast::Expr]) -> Result<(Expr, Option<Ty>)> {
        let is_built_in = BUILT_IN.contains(&name.text.as_str()) || self.defs.enums.position(&name.text).is_some();
        let callee = if is_built_in { None } else { Some(self.defs.callables.find(name)?) };
        let arity = callee.map_or(1, |callee| self.defs.callables[callee].params.len());
        if args.len() != arity {
            let plural = if arity == 1 { "" } else { "s" };
            return Err(name.pos.error(format!("`{}` takes {arity} argument{plural}, not {}", name.text, args.len())));
        }
        let mut args = self.exprs(args)?;
        let Some(index) = callee else { return Ok((self.built_in(name, args.remove(0))?, None)) };
        let callee = &self.defs.callables[index];
        Ok((self.apply(&name.pos, index, args)?, callee.second_result.map(|ty| callee.type_in_body(ty))))
    }

    /// `count(sequence)`, `number_of(member)` or `Enum(number)`.
    fn built_in(&self, name: &Name, arg: Expr) -> Result<Expr> {
        match name.text.as_str() {
            "count" => element(&arg).map(|_| Expr::new(&name.pos, Ty::Static, Op::Count, vec![arg])),
            "number_of" if arg.ty.enumeration().is_some() => Ok(number_of(arg)),
            "number_of" => Err(arg.pos.error(format!("expected a member of an enum, found `{}`", arg.ty))),
            _ => Ok(Expr { ty: Ty::Enum(self.defs.enums.find(name)?), ..self.coerce(arg, Ty::Static)? }),
        }
    }

    fn apply(&self, pos: &Pos, index: usize, args: Vec<Expr>) -> Result<Expr> {
        let callee = &self.defs.callables[index];
        let args = args.into_iter().zip(&callee.params).map(|(arg, param)| {
            let arg = self.coerce(arg, callee.type_in_body(param.ty))?;
            Ok(if callee.takes_slice() && arg.ty.is_static() { at_run_time(arg, Ty::Int) } else { arg })
        });
        Ok(Expr::new(pos, callee.call_type(), Op::Call(index), args.collect::<Result<_>>()?))
    }

    fn coerce(&self, expr: Expr, ty: Ty) -> Result<Expr> {
        if !expr.ty.fits(ty) {
            let hint =
                if (expr.ty, ty) == (Ty::NULLABLE, Ty::OBJECT) { "; rule out null with `!` or `!!`" } else { "" };
            let [expected, found] = [ty, expr.ty].map(|ty| self.defs.spell(ty));
            return Err(expr.pos.error(format!("expected `{expected}`, found `{found}`{hint}")));
        }
        Ok(if expr.ty.is_static() && !ty.is_static() { at_run_time(expr, ty) } else { Expr { ty, ..expr } })
    }

    fn operator(&mut self, pos: &Pos, operator: &'static str, operands: &[ast::Expr]) -> Result<Expr> {
        let args = self.exprs(operands)?;
        self.combine(pos, operator, args)
    }

    fn combine(&self, pos: &Pos, operator: &'static str, args: Vec<Expr>) -> Result<Expr> {
        if operator == "++" {
            return Ok(Expr::new(pos, Ty::Seq(element(&args[0])?.max(element(&args[1])?)), Op::Concat, args));
        }
        let types: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        if types.iter().all(|ty| *ty == Ty::Static) {
            return Ok(Expr::new(pos, Ty::Static, Op::Arithmetic(operator), args));
        }
        let enums: Vec<_> = types.iter().map(|ty| ty.enumeration()).collect();
        if let ("==" | "!=", [Some(left), Some(right)]) = (operator, &enums[..])
            && left == right
        {
            return self.combine(pos, operator, args.into_iter().map(number_of).collect());
        }
        self.apply(pos, self.overload(pos, operator, &types)?, args)
    }

    /// The callable declared as `operator` that needs the least coercion.
    fn overload(&self, pos: &Pos, operator: &str, types: &[Ty]) -> Result<usize> {
        let mut fitting = Vec::new();
        for (index, callable) in self.defs.callables.iter().enumerate() {
            if callable.operator.as_deref() == Some(operator) && callable.params.len() == types.len() {
                let distances = types.iter().zip(&callable.params).map(|(ty, param)| ty.distance(param.ty));
                fitting.extend(distances.sum::<Option<u32>>().map(|distance| (distance, index)));
            }
        }
        fitting.sort_unstable();
        let operands =
            || types.iter().map(|&ty| format!("`{}`", self.defs.spell(ty))).collect::<Vec<_>>().join(" and ");
        match fitting[..] {
            [] => Err(pos.error(format!("no operator `{operator}` takes {}", operands()))),
            [(best, first), (next, second), ..] if best == next => {
                let [first, second] = [first, second].map(|index| &self.defs.callables[index].name.text);
                Err(pos.error(format!("`{operator}` on {} could be `{first}` or `{second}`", operands())))
            }
            [(_, best), ..] => Ok(best),
        }
    }

    fn list(&mut self, pos: &Pos, elements: &[ast::Expr]) -> Result<Expr> {
        let elements = self.exprs(elements)?;
        let kinds = elements.iter().map(|element| if let Ty::Ref(kind) = element.ty { kind } else { Ref::Any });
        let kind = kinds.max().unwrap_or(Ref::Object);
        let elements =
            elements.into_iter().map(|element| self.coerce(element, Ty::Ref(kind))).collect::<Result<_>>()?;
        Ok(Expr::new(pos, Ty::Seq(kind), Op::List, elements))
    }

    fn index(&mut self, base: &ast::Expr, index: &ast::Expr) -> Result<Expr> {
        let sequence = self.expr(base)?;
        let ty = Ty::Ref(element(&sequence)?);
        Ok(Expr::new(&base.pos, ty, Op::Index, vec![sequence, self.expect(index, Ty::Static)?]))
    }

    fn slice(&mut self, base: &ast::Expr, start: Option<&ast::Expr>, end: Option<&ast::Expr>) -> Result<Expr> {
        let sequence = self.expr(base)?;
        let ty = Ty::Seq(element(&sequence)?);
        let mut args = vec![sequence];
        if start.is_none() {
            args.push(Expr::new(&base.pos, Ty::Static, Op::Static(0), Vec::new()));
        }
        for bound in start.into_iter().chain(end) {
            args.push(self.expect(bound, Ty::Static)?);
        }
        Ok(Expr::new(&base.pos, ty, Op::Slice, args))
    }

    fn not_null(&mut self, operand: &ast::Expr, checked: bool) -> Result<Expr> {
        let (pos, value) = (&operand.pos, self.expr(operand)?);
        match value.ty {
            Ty::OBJECT => return Ok(value),
            Ty::Ref(_) if !checked => return Ok(Expr { ty: Ty::OBJECT, ..value }),
            Ty::Seq(_) if !checked => return Ok(Expr { ty: Ty::Seq(Ref::Object), ..value }),
            _ => {}
        }
        let value = self.coerce(value, Ty::NULLABLE)?;
        let is_null = self.defs.callables.find(&Name { text: "is_null".to_owned(), pos: pos.clone() })?;
        let not = self.overload(pos, "!", &[Ty::Bool])?;
        let (test, negate) = (&self.defs.callables[is_null], &self.defs.callables[not]);
        let takes_nullable = matches!(&test.params[..], [param] if Ty::NULLABLE.fits(param.ty));
        if !takes_nullable || test.result != Ty::Bool || negate.result != Ty::Bool {
            return Err(pos.error("postfix `!` needs `is_null(x: obj?) -> bool` and a `!` from `bool` to `bool`"));
        }
        Ok(Expr::new(pos, Ty::OBJECT, Op::NotNull { is_null, not }, vec![value]))
    }
}

fn element(sequence: &Expr) -> Result<Ref> {
    match sequence.ty {
        Ty::Seq(element) => Ok(element),
        other => Err(sequence.pos.error(format!("expected a sequence, found `{other}`"))),
    }
}

/// `member` is of an enum.
fn number_of(member: Expr) -> Expr {
    Expr { ty: if member.ty.is_static() { Ty::Static } else { Ty::Int }, ..member }
}

/// Makes a value of the machine from a static one.
fn at_run_time(expr: Expr, ty: Ty) -> Expr {
    let op = if ty == Ty::Bool { Op::StaticToBool } else { Op::StaticToInt };
    Expr { pos: expr.pos.clone(), ty, op, args: vec![expr] }
}
