//! Probes for the C algorithms that call Python code.

use super::{Context, require};
use crate::cpython::{ClassSlot, Name, Obj, Set};
use crate::runtime::hidden;
use crate::uops::Known;

pub(super) fn step_function(cx: &Context) -> Option<Obj> {
    require(cx.frame.code().is_hidden())?;
    hidden::step_function(cx.gil())
}

pub(super) fn orders_itself(_: &Context, value: Obj) -> Option<()> {
    require(value.class().lookup_name(Name::Lt)?.is_a(Known::Function))
}

pub(super) fn python_compare_slot(_: &Context, value: Obj) -> Option<i64> {
    let class = value.class();
    (class.is_mutable() && class.descends_from_its_mro()).then(|| class.slot(ClassSlot::RichCompare) as i64)
}

pub(super) fn is_hidden_retry(cx: &Context) -> Option<()> {
    require(cx.wide && cx.frame.code().is_hidden())
}

pub(super) fn is_no_set(_: &Context, key: Obj) -> Option<()> {
    require(key.downcast::<Set>().is_none())
}
