//! The hidden frame under an operator that is written in Python. `dsl/operators.uops` explains it.

use std::sync::OnceLock;

use super::class::{intern_text, interned};
use super::errors::raise;
use super::object::{_PyRuntime, Obj, Owned};
use super::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static _Py_SwappedOp;
    static PyExc_TypeError;
    static PyExc_ValueError;
    static PyExc_OverflowError;
    fn PyUnstable_Code_New(
        arguments: i32, keyword_only: i32, locals: i32, stack_size: i32, flags: i32, bytecode: Obj, constants: Obj,
        names: Obj, variables: Obj, free_variables: Obj, cells: Obj, file: Obj, name: Obj, qualified_name: Obj,
        first_line: i32, lines: Obj, handlers: Obj,
    ) -> Obj;
    fn PyBytes_FromStringAndSize(bytes: *const u8, size: usize) -> Owned;
    fn PyCMethod_New(definition: &'static MethodDef, receiver: Obj, module: Obj, class: Obj) -> Obj;
    fn PyType_FromSpec(spec: &TypeSpec) -> Obj;
    fn PyType_GenericAlloc(class: Obj, items: usize) -> Obj;
    fn PyTuple_GetSlice(tuple: Obj, low: usize, high: usize) -> Owned;
    fn _PyStack_AsDict(values: *const Obj, keywords: Obj) -> Owned;
    fn _PyObject_LookupSpecial(owner: Obj, name: Obj) -> Owned;
    fn PyObject_CallOneArg(callable: Obj, argument: Obj) -> Owned;
    fn PyObject_IsTrue(value: Obj) -> i32;
    fn _PyNumber_Index(value: Obj) -> Owned;
    fn PyNumber_AsSsize_t(value: Obj, overflow: Obj) -> isize;
    fn PyLong_FromSsize_t(value: isize) -> Owned;
    fn PyErr_Occurred() -> Obj;
    fn PyErr_Clear();
}

/// What remains to be done with a method's result. The numbers are those of `dsl/operators.uops`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Binary,
    Reflected,
    Compare,
    CompareInverted,
    CheckBool,
    CheckLength,
    LengthToBool,
    Contains,
    GiveSink,
    Initialize,
}

const DUTY_BITS: u32 = 4;
/// In the detail of [`Duty::Binary`], above the operator: the method was the in-place one.
pub const AFTER_IN_PLACE: i64 = 1 << 5;
/// In the oparg of `COMPARE_OP`: the result is to be made a bool.
const WANTS_BOOL: i64 = 1 << 4;

impl Duty {
    const ALL: [Duty; 10] = {
        use Duty::*;
        [
            Binary,
            Reflected,
            Compare,
            CompareInverted,
            CheckBool,
            CheckLength,
            LengthToBool,
            Contains,
            GiveSink,
            Initialize,
        ]
    };

    pub fn with(self, detail: i64) -> i64 {
        self as i64 | detail << DUTY_BITS
    }
}

/// A binary operator that has a method, a reflected method and an in-place method.
#[derive(Clone, Copy)]
pub struct Operator {
    stem: &'static str,
    symbol: &'static str,
    pub in_place: bool,
}

impl Operator {
    /// From the oparg of `BINARY_OP`. The power operator, which has a third operand, is left out.
    pub fn from_oparg(oparg: i64) -> Option<Operator> {
        const OPERATORS: [(Key, Key, &str, &str); 12] = [
            (Key::NB_ADD, Key::NB_INPLACE_ADD, "add", "+"),
            (Key::NB_SUBTRACT, Key::NB_INPLACE_SUBTRACT, "sub", "-"),
            (Key::NB_MULTIPLY, Key::NB_INPLACE_MULTIPLY, "mul", "*"),
            (Key::NB_MATRIX_MULTIPLY, Key::NB_INPLACE_MATRIX_MULTIPLY, "matmul", "@"),
            (Key::NB_TRUE_DIVIDE, Key::NB_INPLACE_TRUE_DIVIDE, "truediv", "/"),
            (Key::NB_FLOOR_DIVIDE, Key::NB_INPLACE_FLOOR_DIVIDE, "floordiv", "//"),
            (Key::NB_REMAINDER, Key::NB_INPLACE_REMAINDER, "mod", "%"),
            (Key::NB_LSHIFT, Key::NB_INPLACE_LSHIFT, "lshift", "<<"),
            (Key::NB_RSHIFT, Key::NB_INPLACE_RSHIFT, "rshift", ">>"),
            (Key::NB_AND, Key::NB_INPLACE_AND, "and", "&"),
            (Key::NB_OR, Key::NB_INPLACE_OR, "or", "|"),
            (Key::NB_XOR, Key::NB_INPLACE_XOR, "xor", "^"),
        ];
        let &(plain, _, stem, symbol) = OPERATORS.iter().find(|entry| c(entry.0) == oparg || c(entry.1) == oparg)?;
        Some(Operator { stem, symbol, in_place: c(plain) != oparg })
    }

    /// The name of a method. The prefix is empty, `r` or `i`.
    pub fn method(self, prefix: &str) -> Owned {
        Owned(intern_text(&format!("__{prefix}{}__", self.stem)))
    }
}

/// From the oparg of `COMPARE_OP`: the name of the method, and the operator's symbol.
pub fn comparison(oparg: i64) -> (Obj, &'static str) {
    let comparisons = [
        (Key::Py_LT, interned!("__lt__"), "<"),
        (Key::Py_LE, interned!("__le__"), "<="),
        (Key::Py_EQ, interned!("__eq__"), "=="),
        (Key::Py_NE, interned!("__ne__"), "!="),
        (Key::Py_GT, interned!("__gt__"), ">"),
        (Key::Py_GE, interned!("__ge__"), ">="),
    ];
    let found = comparisons.into_iter().find(|entry| c(entry.0) == oparg >> 5).expect("there are six comparisons");
    (found.1, found.2)
}

/// A `PyMethodDef`, which is part of the stable ABI, as are the two structs after it.
#[repr(C)]
struct MethodDef(*const libc::c_char, extern "C" fn(Obj, Ptr, usize) -> Obj, i32, usize);
#[repr(C)]
struct TypeSpec(*const libc::c_char, i32, i32, u32, *const TypeSlot);
#[repr(C)]
struct TypeSlot(i32, Option<extern "C" fn(Obj, Obj, Obj) -> i32>);

static CODE_AND_FINISHER: OnceLock<(Obj, Obj)> = OnceLock::new();

/// Makes the code and the finisher, before anyone is watching for new code.
pub fn create() -> Result<(), &'static str> {
    if CODE_AND_FINISHER.get().is_some() {
        return Ok(());
    }
    let mut units = vec![[c(Key::op_CALL) as u8, 3]];
    units.resize(1 + c(Key::INLINE_CACHE_ENTRIES_CALL) as usize, [0; 2]);
    // A frame is hidden until it has passed its `RESUME`, which this one never reaches.
    units.extend([[c(Key::op_RETURN_VALUE) as u8, 0], [c(Key::op_RESUME) as u8, 0], [0; 2]]);
    let bytecode = PyBytes_FromStringAndSize(units.as_flattened().as_ptr(), 2 * units.len());
    let no_bytes = PyBytes_FromStringAndSize(std::ptr::null(), 0);
    let (name, none) = (interned!("<operator>"), Obj(_PyRuntime().at(Key::runtime_empty_tuple)));
    let flags = (c(Key::CO_OPTIMIZED) | c(Key::CO_NO_MONITORING_EVENTS)) as i32;
    let code = bytecode.0.present().map_or(Obj::NULL, |bytecode| {
        PyUnstable_Code_New(
            0, 0, 0, 5, flags, bytecode, none, none, none, none, none, name, name, name, 0, no_bytes.0, no_bytes.0,
        )
    });
    let definition = Box::leak(Box::new(MethodDef(c"finish".as_ptr(), finish, c(Key::METH_FASTCALL) as i32, 0)));
    let finisher = PyCMethod_New(definition, Obj::NULL, Obj::NULL, Obj::NULL);
    if code.is_null() || finisher.is_null() {
        PyErr_Clear();
        return Err("the code of a hidden frame");
    }
    CODE_AND_FINISHER.get_or_init(|| (code, finisher));
    Ok(())
}

impl Obj {
    /// For a code object: whether it belongs to a frame that the program never sees, ours or CPython's.
    pub fn is_hidden_code(self) -> bool {
        self.is(Known::InitCleanup) || code() == Some(self)
    }
}

pub fn code() -> Option<Obj> {
    Some(CODE_AND_FINISHER.get()?.0)
}

pub fn finisher() -> Option<Obj> {
    Some(CODE_AND_FINISHER.get()?.1)
}

/// The object that ignores every store of an item or attribute. The value may not be an object.
pub fn sink() -> Option<Obj> {
    extern "C" fn ignore(_: Obj, _: Obj, _: Obj) -> i32 {
        0
    }
    static SINK: OnceLock<Option<Obj>> = OnceLock::new();
    *SINK.get_or_init(|| {
        let ignoring = |slot| TypeSlot(c(slot) as i32, Some(ignore));
        let slots = [ignoring(Key::Py_mp_ass_subscript), ignoring(Key::Py_tp_setattro), TypeSlot(0, None)];
        let flags = c(Key::Py_TPFLAGS_IMMUTABLETYPE) as u32;
        let class = PyType_FromSpec(&TypeSpec(c"uoplift.Sink".as_ptr(), 0, 0, flags, slots.as_ptr()));
        let sink = class.present().and_then(|class| PyType_GenericAlloc(class, 0).present());
        if sink.is_none() {
            PyErr_Clear();
        }
        sink
    })
}

/// Takes a duty, two operands and the method's result.
extern "C" fn finish(_: Obj, args: Ptr, count: usize) -> Obj {
    let &[duty, first, second, result] = args.slice::<Obj>(count) else { return Obj::NULL };
    let Some(duty) = duty.is_a(Known::Int).then(|| duty.int_value()).flatten() else { return Obj::NULL };
    let (detail, result) = (duty >> DUTY_BITS, Owned(result.incref()));
    let finished = Duty::ALL.get(duty as usize % (1 << DUTY_BITS)).and_then(|duty| match duty {
        Duty::Binary if detail & AFTER_IN_PLACE != 0 => finish_binary(detail, &["", "r"], first, second, result),
        Duty::Binary => finish_binary(detail, &["r"], first, second, result),
        Duty::Reflected => finish_binary(detail, &[], first, second, result),
        Duty::CompareInverted if !result.0.is(Known::NotImplemented) => Some(boolean(!truth(result.0)?)),
        Duty::Compare | Duty::CompareInverted => finish_comparison(detail, first, second, result),
        Duty::CheckBool if result.0.is_a(Known::Bool) => Some(result),
        Duty::CheckBool => {
            raise(PyExc_TypeError(), c"%T.__bool__() must return a bool, not %T", [first.0, result.0.0]);
            None
        }
        Duty::CheckLength => present(PyLong_FromSsize_t(length(result.0)?)),
        Duty::LengthToBool => Some(boolean(length(result.0)? != 0)),
        Duty::Contains => Some(boolean(truth(result.0)? != (detail != 0))),
        Duty::GiveSink => Some(Owned(sink()?.incref())),
        Duty::Initialize => initialize(first, second, result),
    });
    finished.map_or(Obj::NULL, Owned::release)
}

fn present(result: Owned) -> Option<Owned> {
    (!result.0.is_null()).then_some(result)
}

fn boolean(value: bool) -> Owned {
    Owned(if value { Known::TrueObject } else { Known::FalseObject }.into())
}

fn truth(value: Obj) -> Option<bool> {
    u8::try_from(PyObject_IsTrue(value)).ok().map(|truth| truth != 0)
}

fn class_name(value: Obj) -> Ptr {
    value.class().get(Key::PyTypeObject_tp_name)
}

/// Tries the methods with the `remaining` prefixes for as long as the result is `NotImplemented`.
fn finish_binary(detail: i64, remaining: &[&str], left: Obj, right: Obj, mut result: Owned) -> Option<Owned> {
    let operator = Operator::from_oparg(detail & !AFTER_IN_PLACE)?;
    for &prefix in remaining {
        let (receiver, argument) = if prefix.is_empty() { (left, right) } else { (right, left) };
        if !result.0.is(Known::NotImplemented) || !prefix.is_empty() && left.class() == right.class() {
            break;
        }
        match present(_PyObject_LookupSpecial(receiver, operator.method(prefix).0)) {
            Some(method) => result = present(PyObject_CallOneArg(method.0, argument))?,
            None if PyErr_Occurred().is_null() => {}
            None => return None,
        }
    }
    if !result.0.is(Known::NotImplemented) {
        return Some(result);
    }
    let symbol = format!("{}{}\0", operator.symbol, if operator.in_place { "=" } else { "" });
    let parts = [Ptr(symbol.as_ptr() as usize), class_name(left), class_name(right)];
    raise(PyExc_TypeError(), c"unsupported operand type(s) for %.100s: '%.100s' and '%.100s'", parts);
    None
}

fn finish_comparison(oparg: i64, left: Obj, right: Obj, mut result: Owned) -> Option<Owned> {
    let operator = oparg >> 5;
    let reflected = right.class().type_slot(Key::PyTypeObject_tp_richcompare);
    if result.0.is(Known::NotImplemented) && !reflected.is_null() {
        let swapped = _Py_SwappedOp().offset(4 * operator).read();
        result = present(reflected.function::<extern "C" fn(Obj, Obj, i32) -> Owned>()(right, left, swapped))?;
    }
    if !result.0.is(Known::NotImplemented) {
        return if oparg & WANTS_BOOL == 0 { Some(result) } else { truth(result.0).map(boolean) };
    }
    if operator == c(Key::Py_EQ) || operator == c(Key::Py_NE) {
        return Some(boolean((left == right) == (operator == c(Key::Py_EQ))));
    }
    let symbol = format!("{}\0", comparison(oparg).1);
    let parts = [Ptr(symbol.as_ptr() as usize), class_name(left), class_name(right)];
    raise(PyExc_TypeError(), c"'%s' not supported between instances of '%.100s' and '%.100s'", parts);
    None
}

fn length(result: Obj) -> Option<isize> {
    let index = present(_PyNumber_Index(result))?;
    if index.0.digit_count() < 0 {
        raise(PyExc_ValueError(), c"__len__() should return >= 0", []);
        return None;
    }
    Some(PyNumber_AsSsize_t(index.0, PyExc_OverflowError().read())).filter(|&length| length >= 0)
}

/// `call` holds the names of the keyword arguments, or `None`, and then all the arguments.
fn initialize(class: Obj, call: Obj, instance: Owned) -> Option<Owned> {
    if !instance.0.class().is_subclass_of(class) {
        return Some(instance);
    }
    let names = Some(call.tuple_items()[0]).filter(|names| !names.is(Known::None));
    let end = call.size() - names.map_or(0, Obj::size);
    let positional = present(PyTuple_GetSlice(call, 1, end))?;
    let keywords = match names {
        Some(names) => present(_PyStack_AsDict(call.tuple_items()[end..].as_ptr(), names))?,
        None => Owned(Obj::NULL),
    };
    let init =
        instance.0.class().type_slot(Key::PyTypeObject_tp_init).function::<extern "C" fn(Obj, Obj, Obj) -> i32>();
    (init(instance.0, positional.0, keywords.0) >= 0).then_some(instance)
}
