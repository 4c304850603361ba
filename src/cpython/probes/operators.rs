//! Probes of operators that are written in Python. The classes that they are given are already watched.

use super::attributes::{gives_itself, is_left_to_class};
use super::{Args, Context, require};
use crate::cpython::bytecode::{has_flag, offset_of};
use crate::cpython::class::{interned, try_intern};
use crate::cpython::object::Obj;
use crate::cpython::plain::compares_by_identity;
use crate::cpython::shim::{self, AFTER_IN_PLACE, Operator, Program};
use crate::cpython::sys::c;
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::{Epilogue, HiddenProgram};

pub(super) fn shim_code(cx: &Context, args: Args) -> Option<Obj> {
    let program = match HiddenProgram::from_number(args.int(0))? {
        HiddenProgram::Operator => Program::Operator,
        HiddenProgram::Condition => Program::Condition,
        HiddenProgram::Descriptor => Program::Lookup { arguments: 2 },
        HiddenProgram::Property => Program::Lookup { arguments: 0 },
        HiddenProgram::Collect => Program::Collect,
        HiddenProgram::List => Program::List { sorts: false },
        HiddenProgram::Sorted => Program::List { sorts: true },
        HiddenProgram::Set => Program::Set,
        HiddenProgram::Sum => Program::Sum,
        HiddenProgram::Min => Program::Extreme { is_max: false, has_key: false },
        HiddenProgram::Max => Program::Extreme { is_max: true, has_key: false },
        HiddenProgram::MinByKey => Program::Extreme { is_max: false, has_key: true },
        HiddenProgram::MaxByKey => Program::Extreme { is_max: true, has_key: true },
        HiddenProgram::Next => Program::Next { has_default: false },
        HiddenProgram::NextOr => Program::Next { has_default: true },
        HiddenProgram::Step => Program::Step,
        HiddenProgram::Map => Program::Map,
        HiddenProgram::AsyncSend => Program::AsyncSend,
    };
    let caller = cx.frame.code();
    shim::code(program, caller, offset_of(caller, cx.frame.get(Key::_PyInterpreterFrame_instr_ptr)))
}

pub(super) fn epilogue_function(_: &Context, _: Args) -> Option<Obj> {
    shim::finisher()
}

pub(super) fn loop_length(cx: &Context, _: Args) -> i64 {
    shim::loop_length(cx.frame.previous()).into()
}

fn python_function(found: Obj) -> Option<Obj> {
    found.present().filter(|found| found.is_a(Known::Function))
}

pub(super) fn only_keyword(_: &Context, args: Args) -> Option<()> {
    require(args.object(0).tuple_items() == [args.name(1)?])
}

pub(super) fn makes_generator(_: &Context, args: Args) -> Option<()> {
    require(has_flag(args.object(0).get(Key::PyFunctionObject_func_code), Key::CO_GENERATOR))
}

pub(super) fn defines(_: &Context, args: Args) -> Option<bool> {
    Some(args.object(0).lookup(args.name(1)?).is_some())
}

fn is_mutable(class: Obj) -> bool {
    !class.has_flag(Key::Py_TPFLAGS_IMMUTABLETYPE)
}

/// Whether `+` or `*` would treat an instance as a sequence once the methods have declined.
fn is_built_in_sequence(class: Obj) -> bool {
    use Key::*;
    let slots = [
        PySequenceMethods_sq_concat,
        PySequenceMethods_sq_repeat,
        PySequenceMethods_sq_inplace_concat,
        PySequenceMethods_sq_inplace_repeat,
    ];
    slots.into_iter().any(|slot| class.has_slot(PyTypeObject_tp_as_sequence, slot))
}

/// A subclass that has its own reflected method goes first. CPython finds out by getting the attribute from both
/// classes, in which descriptors and metaclasses have a say. No guard would notice one metaclass replacing another.
fn share_method(base: Obj, subclass: Obj, name: Obj) -> bool {
    let found = base.lookup(name);
    base.is_a(Known::Type)
        && subclass.is_a(Known::Type)
        && found == subclass.lookup(name)
        && found.is_none_or(gives_itself)
}

fn binary_plan(args: Args) -> Option<(Obj, i64)> {
    let (oparg, left, right) = (args.int(0), args.object(1), args.object(2));
    let operator = Operator::from_oparg(oparg)?;
    let [plain, reflected, in_place] = ["", "r", "i"].map(|prefix| try_intern(&operator.method(prefix)));
    let (plain, reflected, in_place) = (plain?, reflected?, in_place?);
    require(!is_built_in_sequence(left) && !is_built_in_sequence(right))?;
    let (method, duty) = if is_mutable(left) {
        require(left == right || !right.is_subclass_of(left) || share_method(left, right, reflected.0))?;
        match left.lookup(in_place.0).filter(|_| operator.in_place) {
            Some(method) => (method, Epilogue::Binary.with(oparg | AFTER_IN_PLACE)),
            None => (left.lookup(plain.0)?, Epilogue::Binary.with(oparg)),
        }
    } else {
        // These classes decline any operand that is not one of them.
        let numbers = [Known::Int, Known::Float, Known::Bool].map(Obj::from);
        require(numbers.contains(&left) && is_mutable(right))?;
        require(!numbers.into_iter().any(|number| right.is_subclass_of(number)))?;
        (right.lookup(reflected.0)?, Epilogue::Reflected.with(oparg))
    };
    Some((python_function(method)?, duty))
}

pub(super) fn binary_method(_: &Context, args: Args) -> Option<Obj> {
    Some(binary_plan(args)?.0)
}

pub(super) fn binary_epilogue(_: &Context, args: Args) -> Option<i64> {
    Some(binary_plan(args)?.1)
}

fn compare_plan(args: Args) -> Option<(Obj, i64)> {
    let (oparg, left, right) = (args.int(0), args.object(1), args.object(2));
    require(is_mutable(left) && (left == right || !right.is_subclass_of(left)))?;
    let name = shim::comparison(oparg).0;
    let (name, duty) = if oparg >> 5 == c(Key::Py_NE) && left.inherits(name, Known::Object) {
        (interned!("__eq__"), Epilogue::CompareInverted)
    } else {
        (name, Epilogue::Compare)
    };
    Some((python_function(left.lookup(name)?)?, duty.with(oparg)))
}

pub(super) fn compare_method(_: &Context, args: Args) -> Option<Obj> {
    Some(compare_plan(args)?.0)
}

pub(super) fn compare_epilogue(_: &Context, args: Args) -> Option<i64> {
    Some(compare_plan(args)?.1)
}

pub(super) fn equal_by_identity(_: &Context, args: Args) -> Option<()> {
    // The built-in classes of one family only ever equal each other.
    const FAMILIES: [&[Known]; 5] =
        [&[Known::Int, Known::Float, Known::Bool], &[Known::Unicode], &[Known::Tuple], &[Known::List], &[Known::Dict]];
    let family = |class: Obj| match FAMILIES.iter().position(|family| family.iter().any(|&member| class.is(member))) {
        Some(family) => Some(Some(family)),
        None => compares_by_identity(class).then_some(None),
    };
    let (left, right) = (family(args.object(0))?, family(args.object(1))?);
    require(left != right || left.is_none())
}

pub(super) fn has_no_initializer(_: &Context, args: Args) -> bool {
    // `object.__init__` rejects arguments unless there is a `__new__` to have taken them.
    let class = args.object(0);
    class.shares_slot(Key::PyTypeObject_tp_init, Known::Object)
        && !class.shares_slot(Key::PyTypeObject_tp_new, Known::Object)
}

pub(super) fn constructor(cx: &Context, args: Args) -> Option<Obj> {
    let (class, name) = (args.object(0), interned!("__new__"));
    let meta = class.class();
    require(is_mutable(class) && has_no_initializer(cx, args))?;
    require(class.type_slot(Key::PyTypeObject_tp_vectorcall).is_null())?;
    require(meta.shares_slot(Key::PyTypeObject_tp_call, Known::Type) && is_left_to_class(meta, name))?;
    let wrapper = class.lookup(name).filter(|found| found.is_a(Known::Staticmethod))?;
    python_function(wrapper.get(Key::MethodWrapper_function)).map(|_| wrapper)
}
