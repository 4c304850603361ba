//! What the DSL defines. [`crate::builder`] assembles these, and the generators only read them.

use crate::ast::{CallableKind, Name, Rank};
use crate::error::Pos;
use crate::ir::{Body, Expr, Op};
use crate::layout::Layouts;
use crate::table::Table;
use crate::types::{Effects, Ty};

#[derive(Debug)]
pub struct Tables {
    pub layouts: Layouts,
    pub strings: Vec<String>,
    pub knowns: Table<Known>,
    pub enums: Table<Enum>,
    pub consts: Table<Const>,
    pub fields: Table<Field>,
    pub callables: Table<Callable>,
    pub uops: Vec<Uop>,
    pub opcodes: Table<Opcode>,
    pub instructions: Table<Instruction>,
}

impl Tables {
    pub fn callables_of(&self, kind: CallableKind) -> impl Iterator<Item = &Callable> {
        self.callables.iter().filter(move |callable| callable.kind == kind)
    }

    /// A type as the DSL writes it.
    pub fn spell(&self, ty: Ty) -> String {
        match ty {
            Ty::Enum(index) => self.enums[index].name.text.clone(),
            Ty::DynamicEnum(index) => format!("dynamic {}", self.enums[index].name.text),
            other => other.to_string(),
        }
    }

    /// The constants that are written as one number.
    pub fn numbers(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.consts.iter().filter_map(|constant| match constant.value.op {
            Op::Static(value) => Some((&constant.name, value)),
            _ => None,
        })
    }
}

#[derive(Debug)]
pub struct Known {
    pub name: Name,
    pub doc: Vec<String>,
    pub symbol: String,
    pub class: Name,
}

#[derive(Debug)]
pub struct Enum {
    pub name: Name,
    pub doc: Vec<String>,
    pub members: Table<Member>,
}

#[derive(Debug)]
pub struct Member {
    pub name: Name,
    pub doc: Vec<String>,
    pub number: i64,
}

#[derive(Debug)]
pub struct Const {
    pub name: Name,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Field {
    pub name: Name,
    pub doc: Vec<String>,
    /// The variant of the generated code's `Storage`.
    pub storage: &'static str,
    pub ty: Ty,
    pub offset: Option<Name>,
    pub stride: Option<u8>,
    pub via: Option<Name>,
    pub immutable: bool,
    pub exported: bool,
    pub volatile: bool,
}

/// Its types are those of its declaration. A helper's or probe's enum is always a [`Ty::Enum`].
#[derive(Debug)]
pub struct Callable {
    pub name: Name,
    pub doc: Vec<String>,
    pub kind: CallableKind,
    pub params: Vec<Param>,
    pub result: Ty,
    /// Only a helper can have one.
    pub second_result: Option<Ty>,
    pub effects: Effects,
    pub operator: Option<String>,
    /// Left at its default unless this is a helper.
    pub linkage: Linkage,
    /// Empty unless this is a `fn`.
    pub body: Body,
}

impl Callable {
    /// The type in a body of a parameter or result that is declared as `ty`. A helper is called at run time.
    pub fn type_in_body(&self, ty: Ty) -> Ty {
        match (self.kind, ty) {
            (CallableKind::Helper, Ty::Enum(index)) => Ty::DynamicEnum(index),
            _ => ty,
        }
    }

    /// The type of a call. Whatever a probe answers is in the trace, so its `bool` is static.
    pub fn call_type(&self) -> Ty {
        match (self.kind, self.result) {
            (CallableKind::Probe, Ty::Bool) => Ty::Static,
            (_, result) => self.type_in_body(result),
        }
    }

    /// Whether the machine is handed its arguments as a slice of values, static ones included.
    pub fn takes_slice(&self) -> bool {
        matches!(self.kind, CallableKind::Helper | CallableKind::Probe)
    }
}

#[derive(Debug)]
pub struct Param {
    pub name: Name,
    pub ty: Ty,
    pub stolen: bool,
    pub field: Option<Name>,
}

/// What only a C function has.
#[derive(Debug, Default)]
pub struct Linkage {
    pub external: bool,
    pub pure: bool,
    pub borrowed: bool,
    pub returns_i32: bool,
    pub class: Option<Name>,
    pub writes: Vec<Name>,
}

/// A static expression over `oparg` and constants, with its spelling.
#[derive(Clone, Debug)]
pub struct Formula {
    pub expr: Expr,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub name: Name,
    /// A sequence exactly when there is a `size`.
    pub ty: Ty,
    pub size: Option<Formula>,
}

impl Slot {
    pub fn is_anonymous(&self) -> bool {
        self.name.text == "_"
    }
}

#[derive(Debug)]
pub struct Uop {
    pub name: Name,
    pub doc: Vec<String>,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// How many of the deepest inputs stay where they are, as the first outputs.
    pub kept: usize,
    pub effects: Effects,
    pub uses_oparg: bool,
    pub body: Body,
}

impl Uop {
    /// The variable that holds a named stack item.
    pub fn local(&self, slot: &Slot) -> Option<usize> {
        self.body.locals.iter().position(|local| local.name == slot.name.text).filter(|_| !slot.is_anonymous())
    }

    /// Such as `left, right -- res`.
    pub fn stack_effect(&self) -> String {
        let spell = |slot: &Slot| {
            let size = slot.size.as_ref().map(|size| format!("[{}]", size.text)).unwrap_or_default();
            let ty = if let Ty::Seq(element) = slot.ty { Ty::Ref(element) } else { slot.ty };
            let ty = if ty == Ty::OBJECT { String::new() } else { format!(": {ty}") };
            format!("{}{size}{ty}", slot.name.text)
        };
        let side = |slots: &[Slot]| slots.iter().map(spell).collect::<Vec<_>>().join(", ");
        format!("{} -- {}", side(&self.inputs), side(&self.outputs)).trim().to_owned()
    }
}

/// A uop, or one of its immediate variants.
#[derive(Debug)]
pub struct Opcode {
    pub name: Name,
    pub uop: usize,
    pub fixed_oparg: Option<u32>,
}

#[derive(Debug)]
pub struct Instruction {
    pub name: Name,
    pub doc: Vec<String>,
    /// The layout constant that holds its opcode number.
    pub number: usize,
    /// In the order in which they are tried.
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub pos: Pos,
    pub rank: Rank,
    pub when: Option<Formula>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub pos: Pos,
    pub opcode: usize,
    /// None passes on the instruction's.
    pub oparg: Option<Formula>,
}
