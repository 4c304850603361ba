//! Checked statements and expressions as Rust. The code refers to `m`, `layout` and `oparg`.

use super::{commas, key, path};
use crate::ast::CallableKind;
use crate::builder::Definitions;
use crate::defs::Callable;
use crate::ir::{Expr, Local, Op, Stmt};
use crate::names::identifier;
use crate::types::Ty;

/// The Rust type of a DSL value, where `machine` is `M` or `Self`.
pub fn rust_type(ty: Ty, machine: &str) -> String {
    match ty {
        _ if ty.is_static() => "i64".to_owned(),
        Ty::Nothing => "()".to_owned(),
        Ty::Seq(_) => format!("Seq<{machine}::Value>"),
        _ => format!("{machine}::Value"),
    }
}

pub struct Writer<'a> {
    pub defs: &'a Definitions,
    pub locals: &'a [Local],
}

impl Writer<'_> {
    pub fn local(&self, index: usize) -> String {
        format!("v{index}_{}", self.locals[index].name)
    }

    /// Such as `mut v0_left: M::Value`.
    pub fn binding(&self, index: usize) -> String {
        format!("mut {}: {}", self.local(index), rust_type(self.locals[index].ty, "M"))
    }

    /// `leave` is the statement that a `return` without a value becomes.
    pub fn block(&self, out: &mut String, stmts: &[Stmt], depth: usize, leave: &str) {
        let indent = "    ".repeat(depth);
        for stmt in stmts {
            match stmt {
                Stmt::Let(local, value) => emit!(out, "{indent}let {} = {};", self.binding(*local), self.expr(value)),
                Stmt::LetPair(locals, call) => {
                    let [first, second] = locals.map(|local| self.local(local));
                    emit!(out, "{indent}let (mut {first}, mut {second}) = {};", self.expr(call));
                }
                Stmt::Assign(local, value) => emit!(out, "{indent}{} = {};", self.local(*local), self.expr(value)),
                Stmt::Expr(expr) => emit!(out, "{indent}let _ = {};", self.expr(expr)),
                Stmt::Return(Some(value)) => emit!(out, "{indent}return Ok({});", self.expr(value)),
                Stmt::Return(None) => emit!(out, "{indent}{leave};"),
                Stmt::If(condition, then, otherwise) => {
                    emit!(out, "{indent}if ({}) != 0 {{", self.expr(condition));
                    self.block(out, then, depth + 1, leave);
                    if !otherwise.is_empty() {
                        emit!(out, "{indent}}} else {{");
                        self.block(out, otherwise, depth + 1, leave);
                    }
                    emit!(out, "{indent}}}");
                }
                Stmt::For { local, start, end, body } => {
                    let (start, end) = (self.expr(start), self.expr(end));
                    emit!(out, "{indent}for mut {} in rt::range({start}, {end})? {{", self.local(*local));
                    self.block(out, body, depth + 1, leave);
                    emit!(out, "{indent}}}");
                }
            }
        }
    }

    pub fn expr(&self, expr: &Expr) -> String {
        let defs = self.defs;
        let args = || commas(expr.args.iter().map(|arg| self.argument(arg)));
        match expr.op {
            Op::Static(value) => format!("{value}i64"),
            Op::Float(value) if value.is_finite() => format!("m.float({value:?})"),
            Op::Float(value) => format!("m.float(f64::from_bits({:#x}))", value.to_bits()),
            Op::Bool(value) => format!("m.boolean({value})"),
            Op::Null => "m.null()".to_owned(),
            Op::Oparg => "oparg".to_owned(),
            Op::Layout(index) => format!("layout.get({})", key(&defs.layouts.keys[index])),
            Op::Const(index) => format!("const_{}(layout)?", defs.consts[index].name.text),
            Op::Known(index) => format!("m.known({})", path("Known", &defs.knowns[index].name)),
            Op::Local(index) if expr.ty.is_sequence() => format!("{}.clone()", self.local(index)),
            Op::Local(index) => self.local(index),
            Op::Arithmetic(operator) => self.arithmetic(operator, &expr.args),
            Op::StaticToInt => self.using(&expr.args, |a| format!("m.int({})", a[0])),
            Op::StaticToBool => self.using(&expr.args, |a| format!("m.boolean({} != 0)", a[0])),
            Op::Call(index) => self.using(&expr.args, |a| call(&defs.callables[index], a)),
            Op::Load(index) => self.using(&expr.args, |a| format!("m.load({})?", self.place(index, a))),
            Op::Store(index) => self.using(&expr.args, |a| {
                let (place, value) = a.split_at(a.len() - 1);
                format!("m.store({}, {})?", self.place(index, place), value[0])
            }),
            Op::Guard => self.using(&expr.args, |a| format!("m.guard({})?", a[0])),
            Op::NotNull { is_null, not } => self.using(&expr.args, |a| {
                let (test, negate) = (call(&defs.callables[is_null], a), call(&defs.callables[not], &["t".to_owned()]));
                format!("{{ let t = {test}; let t = {negate}; m.guard(t)?; {} }}", a[0])
            }),
            Op::List => format!("rt::list::<M>(&[{}])", args()),
            Op::Concat => format!("rt::concat::<M>({})", args()),
            Op::Index => format!("rt::index::<M>({})?", args()),
            Op::Slice if expr.args.len() == 2 => format!("rt::tail::<M>({})?", args()),
            Op::Slice => format!("rt::slice::<M>({})?", args()),
            Op::Count => format!("rt::count::<M>({})", args()),
        }
    }

    /// Sequences are passed by reference.
    fn argument(&self, expr: &Expr) -> String {
        match expr.op {
            _ if !expr.ty.is_sequence() => self.expr(expr),
            Op::Local(index) => format!("&{}", self.local(index)),
            _ => format!("&{}", self.expr(expr)),
        }
    }

    /// Evaluates `args` into temporaries first, because both they and `operation` may borrow the machine.
    fn using(&self, args: &[Expr], operation: impl FnOnce(&[String]) -> String) -> String {
        let mut lets = String::new();
        let temporary = |(index, arg): (usize, &Expr)| {
            if matches!(arg.op, Op::Local(_) | Op::Static(_) | Op::Oparg) {
                return self.argument(arg);
            }
            lets += &format!("let a{index} = {}; ", self.argument(arg));
            format!("a{index}")
        };
        let operation = operation(&args.iter().enumerate().map(temporary).collect::<Vec<_>>());
        if lets.is_empty() { operation } else { format!("{{ {lets}{operation} }}") }
    }

    fn place(&self, field: usize, args: &[String]) -> String {
        format!(
            "{}, {}, {}",
            path("Field", &self.defs.fields[field].name),
            args[0],
            super::option(args.get(1).cloned())
        )
    }

    fn arithmetic(&self, operator: &str, args: &[Expr]) -> String {
        let a = self.expr(&args[0]);
        let Some(b) = args.get(1).map(|arg| self.expr(arg)) else {
            return if operator == "-" { format!("i64::wrapping_neg({a})") } else { format!("i64::from({a} == 0)") };
        };
        match operator {
            "+" => format!("i64::wrapping_add({a}, {b})"),
            "-" => format!("i64::wrapping_sub({a}, {b})"),
            "*" => format!("i64::wrapping_mul({a}, {b})"),
            "/" => format!("i64::wrapping_div({a}, rt::divisor({b})?)"),
            "%" => format!("i64::wrapping_rem({a}, rt::divisor({b})?)"),
            "<<" => format!("i64::wrapping_shl({a}, {b} as u32)"),
            ">>" => format!("i64::wrapping_shr({a}, {b} as u32)"),
            "&" | "|" | "^" => format!("({a} {operator} {b})"),
            "&&" | "||" => format!("i64::from({a} != 0 {operator} {b} != 0)"),
            _ => format!("i64::from({a} {operator} {b})"),
        }
    }
}

fn call(callee: &Callable, args: &[String]) -> String {
    let name = &callee.name;
    let spread = || match args.split_last() {
        Some((last, fixed)) if callee.params.last().is_some_and(|param| param.ty.is_sequence()) => {
            format!("&rt::concat::<M>(&[{}], {last})", fixed.join(", "))
        }
        _ => format!("&[{}]", args.join(", ")),
    };
    match callee.kind {
        CallableKind::Op => format!("m.op({}, {})?", path("Op", name), spread()),
        CallableKind::Helper if callee.result == Ty::Nothing => {
            format!("m.call({}, {}).map(drop)?", path("Helper", name), spread())
        }
        CallableKind::Helper if callee.second_result.is_some() => {
            format!("m.call_for_pair({}, {})?", path("Helper", name), spread())
        }
        CallableKind::Helper => format!("m.call({}, {})?", path("Helper", name), spread()),
        CallableKind::Probe => {
            let method = if callee.result == Ty::OBJECT { "observe_object" } else { "observe_static" };
            format!("m.{method}({}, {})?", path("Probe", name), spread())
        }
        // A method call could resolve to another trait's `clone` or `into`.
        CallableKind::Primitive => format!("<M as Primitives>::{}(m, {})?", identifier(&name.text), args.join(", ")),
        CallableKind::Fn => format!("fn_{}(m, {})?", name.text, args.join(", ")),
    }
}
