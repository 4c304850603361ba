//! Probes of values and their classes.

use std::hint::black_box;

use super::{Context, Text, require};
use crate::cpython::numpy::Numpy;
use crate::cpython::{Class, Dict, Int, Name, Obj, Sequence, Str, Tuple, imports};
use crate::uops::Known;
use crate::uops::enums::NumberKind;
use crate::uops::rounding::rounds_to_nearest;
use crate::uops::squares::clear_square;

pub(super) fn class(cx: &Context, value: Obj) -> Option<Obj> {
    watched_class(cx, *value.class())
}

pub(super) fn plain_class(cx: &Context, value: Obj) -> Option<Obj> {
    require(!value.is_a(Known::LazyImport))?;
    class(cx, value)
}

pub(super) fn watched_class(cx: &Context, value: Obj) -> Option<Obj> {
    cx.watch(value.downcast()?).map(|_| value)
}

pub(super) fn is_a(_: &Context, value: Option<Obj>, class: Obj) -> bool {
    value.is_some_and(|value| *value.class() == class)
}

pub(super) fn holds(_: &Context, condition: bool) -> bool {
    condition
}

pub(super) fn has_accurate_power(_: &Context) -> bool {
    // SAFETY: the imports are bound while anything is recorded.
    let agrees = |x| clear_square(x).is_none_or(|square| square == unsafe { imports::pow(x, black_box(2.0)) });
    rounds_to_nearest() && (1..=256).map(|step| 1.0 + f64::from(step) / 257.0).all(agrees)
}

pub(super) fn observed(_: &Context, value: i64) -> i64 {
    value
}

pub(super) fn is_wide(cx: &Context, value: Int) -> bool {
    cx.wide || !value.is_compact()
}

fn fits_a_word(value: Obj) -> bool {
    value.exactly().and_then(Int::value).is_some()
}

pub(super) fn is_machine_int(_: &Context, value: Obj) -> bool {
    fits_a_word(value)
}

pub(super) fn is_like_a_hash(_: &Context, value: Obj) -> bool {
    value.exactly::<Int>().is_some_and(|int| int.digit_count() > 0 && int.value().is_none_or(|value| value >= 1 << 52))
}

pub(super) fn int_tuple_size(_: &Context, value: Obj) -> i64 {
    let items =
        value.exactly().map(Tuple::items).filter(|items| items.len() <= 4 && items.iter().copied().all(fits_a_word));
    items.map_or(0, |items| items.len() as i64)
}

pub(super) fn starts_with_number(_: &Context, sequence: Sequence) -> Option<()> {
    require(sequence.items().first().is_some_and(|&first| fits_a_word(first) || first.is_a(Known::Float)))
}

pub(super) fn shared_number_kind(_: &Context, a: Option<Obj>, b: Obj) -> NumberKind {
    let both = |class| a.is_some_and(|a| a.is_a(class)) && b.is_a(class);
    if a.is_some_and(|a| a.class() == b.class())
        && Numpy::for_class(b.class()).is_some_and(|it| it.is_boxed_as_float(b))
    {
        return NumberKind::Scalar;
    }
    let kinds = [(Known::Int, NumberKind::Int), (Known::Float, NumberKind::Float)];
    kinds.into_iter().find(|&(class, _)| both(class)).map_or(NumberKind::Neither, |(_, kind)| kind)
}

pub(super) fn always_true(_: &Context, class: Class) -> Option<()> {
    require(class.lookup_name(Name::Bool).is_none() && class.lookup_name(Name::Len).is_none())
}

pub(super) fn subclass_of(_: &Context, class: Class, expected: Obj) -> Option<bool> {
    class.instances_belong_to(expected)
}

pub(super) fn subclass(cx: &Context, value: Obj, base: Class) -> Option<Obj> {
    require(value.class().is_subclass_of(base))?;
    class(cx, value)
}

pub(super) fn heir(cx: &Context, value: Obj, base: Class, method: Text) -> Option<Obj> {
    let name = cx.name(method)?;
    require(value.class().is_subclass_of(base) && value.class().lookup(name) == base.lookup(name))?;
    class(cx, value)
}

pub(super) fn class_index(cx: &Context, value: Obj, classes: &[Obj]) -> Option<i64> {
    position_among(cx, *value.class(), classes)
}

pub(super) fn position_among(_: &Context, value: Obj, candidates: &[Obj]) -> Option<i64> {
    candidates.iter().position(|&candidate| candidate == value).map(|index| index as i64)
}

pub(super) fn few(_: &Context, total: i64) -> Option<i64> {
    (total <= 16).then_some(total)
}

pub(super) fn is_dict(_: &Context, value: Obj) -> bool {
    value.downcast::<Dict>().is_some()
}

pub(super) fn is_single_character(cx: &Context, text: Str) -> bool {
    !cx.wide && text.ascii().is_some_and(|text| text.len() == 1)
}

pub(super) fn is_large_product(_: &Context, a: i64, b: i64) -> Option<()> {
    require(a.checked_mul(b).is_none_or(|product| product.unsigned_abs() >= 1 << 62))
}

pub(super) fn text(cx: &Context, literal: Text) -> Option<Obj> {
    cx.name(literal).map(|text| *text)
}
