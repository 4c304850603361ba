//! Probes of operators that are written in Python. The classes that they are given are already watched.

use super::attributes::{gives_itself, is_left_to_class};
use super::{Context, Text, require};
use crate::cpython::comparison::compares_by_identity;
use crate::cpython::{Class, ClassSlot, Function, MethodWrapper, Name, Obj, Protocol, Str, Tuple, c, holds};
use crate::layout::Key;
use crate::runtime::hidden::{self, AFTER_IN_PLACE, Operator};
use crate::uops::Known;
use crate::uops::enums::{Epilogue, HiddenProgram};

pub(super) fn hidden_code(cx: &Context, program: HiddenProgram) -> Option<Obj> {
    require(!cx.frame.code().is_hidden() || !holds(Key::SHOWS_SECOND_ENTRY_FRAME))?;
    cx.retained.hidden_code(program, cx.frame.code(), cx.frame.offset()).map(|code| *code)
}

pub(super) fn epilogue_function(cx: &Context) -> Option<Obj> {
    hidden::epilogue_function(cx.gil())
}

pub(super) fn loop_length(cx: &Context) -> i64 {
    hidden::loop_length(cx.frame.caller()).into()
}

fn python_function(found: Option<Obj>) -> Option<Obj> {
    found.filter(|found| found.is_a(Known::Function))
}

pub(super) fn only_keyword(cx: &Context, keywords: Tuple, name: Text) -> Option<()> {
    require(keywords.items() == [*cx.name(name)?])
}

pub(super) fn makes_generator(_: &Context, function: Function) -> Option<()> {
    require(function.code().has_flag(Key::CO_GENERATOR))
}

pub(super) fn defines(cx: &Context, class: Class, name: Text) -> Option<bool> {
    Some(class.lookup(cx.name(name)?).is_some())
}

/// A subclass that has its own reflected method goes first. CPython finds out by getting the attribute from both
/// classes, in which descriptors and metaclasses have a say. No guard would notice one metaclass replacing another.
fn share_method(base: Class, subclass: Class, name: Str) -> bool {
    let found = base.lookup(name);
    base.is_a(Known::Type)
        && subclass.is_a(Known::Type)
        && found == subclass.lookup(name)
        && found.is_none_or(gives_itself)
}

/// The method that is called first, and the epilogue that follows it.
fn binary_plan(oparg: i64, left: Class, right: Class) -> Option<(Obj, i64)> {
    let (gil, operator) = (left.gil(), Operator::from_oparg(oparg)?);
    let [plain, reflected, in_place] = ["", "r", "i"].map(|prefix| Str::try_intern(gil, &operator.method(prefix)));
    let (plain, reflected, in_place) = (plain?, reflected?, in_place?);
    // `+` and `*` would treat such an instance as a sequence once the methods have declined.
    require(!left.supports(Protocol::Concatenation) && !right.supports(Protocol::Concatenation))?;
    let (method, epilogue) = if left.is_mutable() {
        require(left == right || !right.is_subclass_of(left) || share_method(left, right, *reflected))?;
        match left.lookup(*in_place).filter(|_| operator.in_place) {
            Some(method) => (Some(method), Epilogue::Binary.with(oparg | AFTER_IN_PLACE)),
            None => (left.lookup(*plain), Epilogue::Binary.with(oparg)),
        }
    } else {
        // These classes decline any operand that is not one of them.
        let numbers = [Known::Int, Known::Float, Known::Bool].map(|class| gil.class(class));
        require(numbers.contains(&left) && right.is_mutable())?;
        require(!numbers.into_iter().any(|number| right.is_subclass_of(number)))?;
        (right.lookup(*reflected), Epilogue::Reflected.with(oparg))
    };
    Some((python_function(method)?, epilogue))
}

pub(super) fn binary_method(_: &Context, oparg: i64, left: Class, right: Class) -> Option<Obj> {
    Some(binary_plan(oparg, left, right)?.0)
}

pub(super) fn binary_epilogue(_: &Context, oparg: i64, left: Class, right: Class) -> Option<i64> {
    Some(binary_plan(oparg, left, right)?.1)
}

fn compare_plan(oparg: i64, left: Class, right: Class) -> Option<(Obj, i64)> {
    require(left.is_mutable() && (left == right || !right.is_subclass_of(left)))?;
    let name = hidden::comparison(oparg).0;
    let is_inverted = oparg >> 5 == c(Key::Py_NE) && left.inherits(name, Known::Object);
    let (name, epilogue) = if is_inverted { (Name::Eq, Epilogue::CompareInverted) } else { (name, Epilogue::Compare) };
    Some((python_function(left.lookup_name(name))?, epilogue.with(oparg)))
}

pub(super) fn compare_method(_: &Context, oparg: i64, left: Class, right: Class) -> Option<Obj> {
    Some(compare_plan(oparg, left, right)?.0)
}

pub(super) fn compare_epilogue(_: &Context, oparg: i64, left: Class, right: Class) -> Option<i64> {
    Some(compare_plan(oparg, left, right)?.1)
}

pub(super) fn equal_by_identity(_: &Context, left: Class, right: Class) -> Option<()> {
    // The built-in classes of one family only ever equal each other.
    const FAMILIES: [&[Known]; 5] =
        [&[Known::Int, Known::Float, Known::Bool], &[Known::Unicode], &[Known::Tuple], &[Known::List], &[Known::Dict]];
    let family = |class: Class| match FAMILIES.iter().position(|family| family.iter().any(|&member| class.is(member))) {
        Some(family) => Some(Some(family)),
        None => compares_by_identity(class).then_some(None),
    };
    let (left, right) = (family(left)?, family(right)?);
    require(left != right || left.is_none())
}

pub(super) fn has_no_initializer(_: &Context, class: Class) -> bool {
    // `object.__init__` rejects arguments unless there is a `__new__` to have taken them.
    class.shares_slot(ClassSlot::Init, Known::Object) && !class.shares_slot(ClassSlot::New, Known::Object)
}

pub(super) fn constructor(cx: &Context, class: Class) -> Option<Obj> {
    let (meta, name) = (class.class(), cx.gil().name(Name::New));
    require(class.is_mutable() && has_no_initializer(cx, class) && !class.has_slot(ClassSlot::Vectorcall))?;
    require(meta.shares_slot(ClassSlot::Call, Known::Type) && is_left_to_class(meta, name))?;
    let wrapper = class.lookup(name).filter(|found| found.is_a(Known::Staticmethod))?;
    python_function(wrapper.downcast::<MethodWrapper>()?.function()).map(|_| wrapper)
}
