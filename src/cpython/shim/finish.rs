//! The finisher: the C function that hidden frames call for whatever bytecode cannot do.

use std::sync::OnceLock;

use super::{async_send, sum};
use crate::cpython::bytecode;
use crate::cpython::class::{intern_text, interned};
use crate::cpython::errors::raise;
use crate::cpython::frame::{Frame, Thread};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{MethodDef, Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::Epilogue;
use crate::uops::numbers::{self, EPILOGUE_BITS};

imports! {
    static _Py_SwappedOp;
    static PyExc_TypeError;
    static PyExc_ValueError;
    static PyExc_OverflowError;
    fn PyCMethod_New(definition: &'static MethodDef, receiver: Obj, module: Obj, class: Obj) -> Obj;
    fn _PyGen_SetStopIterationValue(value: Obj) -> i32;
    fn PyErr_GivenExceptionMatches(exception: Obj, class: Obj) -> i32;
    fn PyErr_SetRaisedException(exception: Obj);
    fn _PyObject_SetAttributeErrorContext(owner: Obj, name: Obj) -> i32;
    fn PyErr_SetNone(class: Obj);
    static PyExc_StopIteration;
    fn PyTuple_GetSlice(tuple: Obj, low: usize, high: usize) -> Owned;
    fn _PyStack_AsDict(values: *const Obj, keywords: Obj) -> Owned;
    fn _PyObject_LookupSpecial(owner: Obj, name: Obj) -> Owned;
    fn PyObject_CallOneArg(callable: Obj, argument: Obj) -> Owned;
    fn PyObject_IsTrue(value: Obj) -> i32;
    fn _PyNumber_Index(value: Obj) -> Owned;
    fn PyNumber_AsSsize_t(value: Obj, overflow: Obj) -> isize;
    fn PyLong_FromSsize_t(value: isize) -> Owned;
    fn PyErr_Occurred() -> Obj;
    fn PyDict_SetItem(dict: Obj, key: Obj, value: Obj) -> i32;
    fn PyErr_Clear();
}

/// In the detail of [`Epilogue::Binary`], above the operator: the method was the in-place one.
pub const AFTER_IN_PLACE: i64 = 1 << 5;
/// In the oparg of `COMPARE_OP`: the result is to be made a bool.
pub(super) const WANTS_BOOL: i64 = numbers::WANTS_BOOL;

impl Epilogue {
    pub fn with(self, detail: i64) -> i64 {
        self as i64 | detail << EPILOGUE_BITS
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
    pub fn method(self, prefix: &str) -> String {
        format!("__{prefix}{}__", self.stem)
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

pub fn finisher() -> Option<Obj> {
    static FINISHER: OnceLock<Option<Obj>> = OnceLock::new();
    *FINISHER.get_or_init(|| {
        let function: extern "C" fn(Obj, Ptr, usize) -> Obj = finish;
        let definition = Box::leak(Box::new(MethodDef::new(c"finish", function as usize, Key::METH_FASTCALL)));
        let finisher = PyCMethod_New(definition, Obj::NULL, Obj::NULL, Obj::NULL).present();
        if finisher.is_none() {
            PyErr_Clear();
        }
        finisher
    })
}

/// Takes a duty, two operands and the method's result.
extern "C" fn finish(_: Obj, args: Ptr, count: usize) -> Obj {
    let &[duty, first, second, result] = args.slice::<Obj>(count) else { return Obj::NULL };
    let Some(duty) = duty.is_a(Known::Int).then(|| duty.int_value()).flatten() else { return Obj::NULL };
    let (detail, result) = (duty >> EPILOGUE_BITS, Owned(result.incref()));
    let finished = Epilogue::from_number(duty % (1 << EPILOGUE_BITS)).and_then(|duty| match duty {
        Epilogue::Binary if detail & AFTER_IN_PLACE != 0 => finish_binary(detail, &["", "r"], first, second, result),
        Epilogue::Binary => finish_binary(detail, &["r"], first, second, result),
        Epilogue::Reflected => finish_binary(detail, &[], first, second, result),
        Epilogue::CompareInverted if !result.0.is(Known::NotImplemented) => Some(boolean(!truth(result.0)?)),
        Epilogue::Compare | Epilogue::CompareInverted => finish_comparison(detail, first, second, result),
        Epilogue::CheckBool if result.0.is_a(Known::Bool) => Some(result),
        Epilogue::CheckBool => {
            raise(PyExc_TypeError(), c"%T.__bool__() must return a bool, not %T", [first.0, result.0.0]);
            None
        }
        Epilogue::CheckLength => PyLong_FromSsize_t(length(result.0)?).present(),
        Epilogue::LengthToBool => Some(boolean(length(result.0)? != 0)),
        Epilogue::Contains => Some(boolean(truth(result.0)? != (detail != 0))),
        Epilogue::GiveSink => Some(Owned(Known::Sink.into())),
        Epilogue::AddToSum => sum::add(first, result.0),
        Epilogue::EndSum => sum::end(first),
        Epilogue::IsInt => Some(boolean(first.is_a(Known::Int))),
        Epilogue::Pass => Some(result),
        Epilogue::EndLoop => end_loop(first),
        Epilogue::Remember => (PyDict_SetItem(first.get(Key::Cache_entries), second, result.0) == 0).then_some(result),
        Epilogue::IsYielded => Some(boolean(result.0.is_a(Known::AsyncYield))),
        Epilogue::Unwrap => Some(async_send::unwrap(first, result.0)),
        Epilogue::Suspend => {
            return_past(c(Key::YIELD_RETURN_OFFSET) as u32);
            Some(result)
        }
        Epilogue::EndAsync => async_send::fail(first, None),
        Epilogue::FailAsync => async_send::fail(first, Some(result)),
        Epilogue::FailLookup => {
            PyErr_SetRaisedException(result.release());
            _PyObject_SetAttributeErrorContext(first, second);
            None
        }
        Epilogue::Stop => {
            if first.is(Known::None) {
                PyErr_SetNone(PyExc_StopIteration().read());
            } else {
                _PyGen_SetStopIterationValue(first);
            }
            None
        }
        Epilogue::Initialize => initialize(first, second, result),
    });
    finished.map_or(Obj::NULL, Owned::release)
}

pub(super) fn boolean(value: bool) -> Owned {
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
        match _PyObject_LookupSpecial(receiver, intern_text(&operator.method(prefix)).present()?.0).present() {
            Some(method) => result = PyObject_CallOneArg(method.0, argument).present()?,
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
        result = reflected.function::<extern "C" fn(Obj, Obj, i32) -> Owned>()(right, left, swapped).present()?;
    }
    if !result.0.is(Known::NotImplemented) {
        return Some(result);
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
    let index = _PyNumber_Index(result).present()?;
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
    let positional = PyTuple_GetSlice(call, 1, end).present()?;
    let keywords = match names {
        Some(names) => _PyStack_AsDict(call.tuple_items()[end..].as_ptr(), names).present()?,
        None => Owned(Obj::NULL),
    };
    let init =
        instance.0.class().type_slot(Key::PyTypeObject_tp_init).function::<extern "C" fn(Obj, Obj, Obj) -> i32>();
    (init(instance.0, positional.0, keywords.0) >= 0).then_some(instance)
}

/// Has the hidden frame return to the `END_FOR` of its caller's loop, as a generator would, or else raises again.
fn end_loop(exception: Obj) -> Option<Owned> {
    if PyErr_GivenExceptionMatches(exception, PyExc_StopIteration().read()) == 0 {
        PyErr_SetRaisedException(exception.incref());
        return None;
    }
    return_past(loop_length(caller()));
    Some(Owned(Known::None.into()))
}

/// From the `FOR_ITER` that the frame is at to its `END_FOR`, in code units.
pub fn loop_length(frame: Frame) -> u32 {
    let head = bytecode::decode(frame.code(), frame.offset_in_code());
    head.position.end - head.position.offset + head.oparg
}

/// The frame that the hidden one returns to. A nested interpreter puts a frame of its own between them.
fn caller() -> Frame {
    let previous = Thread::current().frame().previous();
    if previous.is_entry() { previous.previous() } else { previous }
}

fn return_past(distance: u32) {
    caller().set(Key::_PyInterpreterFrame_return_offset, distance as u16);
}
