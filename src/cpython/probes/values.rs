//! Probes of values and their classes.

use super::{Args, Context, require};
use crate::cpython::class::interned;
use crate::cpython::object::Obj;
use crate::cpython::plain::ascii;
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::NumberKind;

pub(super) fn class(cx: &Context, args: Args) -> Option<Obj> {
    cx.watch(args.object(0).class())
}

pub(super) fn plain_class(cx: &Context, args: Args) -> Option<Obj> {
    require(!args.object(0).is_a(Known::LazyImport))?;
    class(cx, args)
}

pub(super) fn watched_class(cx: &Context, args: Args) -> Option<Obj> {
    require(args.object(0).is_class())?;
    cx.watch(args.object(0))
}

pub(super) fn is_a(_: &Context, args: Args) -> bool {
    args.object(0).present().is_some_and(|value| value.class() == args.object(1))
}

pub(super) fn holds(_: &Context, args: Args) -> bool {
    args.flag(0)
}

pub(super) fn observed(_: &Context, args: Args) -> i64 {
    args.int(0)
}

pub(super) fn is_wide(cx: &Context, args: Args) -> bool {
    cx.wide || args.object(0).digit_count().abs() > 1
}

fn fits_a_word(value: Obj) -> bool {
    value.is_a(Known::Int) && value.int_value().is_some()
}

pub(super) fn is_machine_int(_: &Context, args: Args) -> bool {
    fits_a_word(args.object(0))
}

pub(super) fn is_like_a_hash(_: &Context, args: Args) -> bool {
    let value = args.object(0);
    value.is_a(Known::Int) && value.digit_count() > 0 && value.int_value().is_none_or(|value| value >= 1 << 52)
}

pub(super) fn int_tuple_size(_: &Context, args: Args) -> i64 {
    let value = args.object(0);
    let is_such = value.is_a(Known::Tuple) && value.size() <= 4 && value.tuple_items().iter().copied().all(fits_a_word);
    if is_such { value.size() as i64 } else { 0 }
}

pub(super) fn starts_with_number(_: &Context, args: Args) -> Option<()> {
    let sequence = args.object(0);
    let items = if sequence.is_a(Known::Tuple) { sequence.tuple_items() } else { sequence.list_items() };
    require(items.first().is_some_and(|&first| fits_a_word(first) || first.is_a(Known::Float)))
}

pub(super) fn shared_number_kind(_: &Context, args: Args) -> i64 {
    let both = |class| !args.object(0).is_null() && args.object(0).is_a(class) && args.object(1).is_a(class);
    let kinds = [(Known::Int, NumberKind::Int), (Known::Float, NumberKind::Float)];
    kinds.into_iter().find(|&(class, _)| both(class)).map_or(NumberKind::Neither, |(_, kind)| kind) as i64
}

pub(super) fn always_true(_: &Context, args: Args) -> Option<()> {
    let class = args.object(0);
    require(class.lookup(interned!("__bool__")).is_none() && class.lookup(interned!("__len__")).is_none())
}

pub(super) fn subclass_of(_: &Context, args: Args) -> Option<bool> {
    args.object(0).instances_belong_to(args.object(1))
}

pub(super) fn subclass(cx: &Context, args: Args) -> Option<Obj> {
    require(args.object(0).class().is_subclass_of(args.object(1)))?;
    class(cx, args)
}

pub(super) fn heir(cx: &Context, args: Args) -> Option<Obj> {
    let (class, base, name) = (args.object(0).class(), args.object(1), args.name(2)?);
    require(class.is_subclass_of(base) && class.lookup(name) == base.lookup(name))?;
    cx.watch(class)
}

fn position(value: Obj, candidates: &[u64]) -> Option<i64> {
    candidates.iter().position(|&bits| bits == value.bits()).map(|index| index as i64)
}

pub(super) fn class_index(_: &Context, args: Args) -> Option<i64> {
    position(args.object(0).class(), &args.0[1..])
}

pub(super) fn position_among(_: &Context, args: Args) -> Option<i64> {
    position(args.object(0), &args.0[1..])
}

pub(super) fn few(_: &Context, args: Args) -> Option<i64> {
    Some(args.int(0)).filter(|&total| total <= 16)
}

pub(super) fn is_dict(_: &Context, args: Args) -> bool {
    args.object(0).class().has_flag(Key::Py_TPFLAGS_DICT_SUBCLASS)
}

pub(super) fn is_single_character(cx: &Context, args: Args) -> bool {
    !cx.wide && ascii(args.object(0)).is_some_and(|text| text.len() == 1)
}

pub(super) fn is_large_product(_: &Context, args: Args) -> Option<()> {
    require(args.int(0).checked_mul(args.int(1)).is_none_or(|product| product.unsigned_abs() >= 1 << 62))
}

pub(super) fn text(_: &Context, args: Args) -> Option<Obj> {
    args.name(0)
}
