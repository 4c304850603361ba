//! Probes of the running frame and its code.

use super::bytecode::preceding;
use super::{Context, require};
use crate::cpython::{Dict, Obj, Str, Tuple};
use crate::layout::Key;

pub(super) fn name(cx: &Context, index: i64) -> Option<Obj> {
    cx.frame.code().names().get(index as usize).map(|&name| *name)
}

pub(super) fn constant(cx: &Context, index: i64) -> Option<Obj> {
    cx.frame.code().constants().items().get(index as usize).copied()
}

pub(super) fn common_constant(cx: &Context, index: i64) -> Option<Obj> {
    cx.thread.interpreter().common_constant(index as usize)
}

pub(super) fn local_count(cx: &Context) -> i64 {
    cx.frame.code().local_count() as i64
}

pub(super) fn stack_tags(cx: &Context) -> i64 {
    cx.stack_tags as i64
}

pub(super) fn fresh_locals(cx: &Context) -> i64 {
    if cx.starts_function { i64::MAX >> (63 - local_count(cx).min(63)) } else { 0 }
}

pub(super) fn unbound_locals(cx: &Context) -> i64 {
    if cx.starts_function { cx.frame.unbound_locals() } else { 0 }
}

pub(super) fn runs_as_call(cx: &Context) -> bool {
    cx.runs_as_call
}

pub(super) fn own_constant(cx: &Context, value: Obj) -> Option<Obj> {
    cx.frame.code().constants().items().contains(&value).then_some(value)
}

/// `value`, if it has just been loaded as a constant. A variable may only happen to hold one.
fn literal(cx: &Context, value: Obj) -> Option<Obj> {
    let load = preceding(cx).filter(|load| load.is(Key::op_LOAD_CONST))?;
    constant(cx, load.oparg.into()).filter(|&loaded| loaded == value)
}

fn short_length(text: Str) -> Option<i64> {
    const LONGEST: usize = 24;
    Some(text.ascii()?.len()).filter(|&length| length <= LONGEST).map(|length| length as i64)
}

pub(super) fn literal_length(cx: &Context, text: Str) -> i64 {
    literal(cx, *text).and(short_length(text)).unwrap_or(-1)
}

pub(super) fn literal_choices(cx: &Context, choices: Obj, item: Obj) -> Option<Obj> {
    const MOST_CHOICES: usize = 6;
    let items = choices.exactly().map(Tuple::items).filter(|items| items.len() <= MOST_CHOICES)?;
    let fits = |choice: &Obj| {
        choice.class() == item.class() && choice.exactly().is_none_or(|text| short_length(text).is_some())
    };
    require(items.iter().all(fits))?;
    literal(cx, choices)
}

pub(super) fn likely_entry(cx: &Context, dict: Dict, key: Obj) -> i64 {
    const MOST_ENTRIES: i64 = 42;
    let keys = dict.keys();
    let is_written = || own_constant(cx, key).is_some() || cx.frame.code().names().iter().any(|&name| *name == key);
    if cx.wide || !keys.is_of_strings() || keys.entry_count() > MOST_ENTRIES || !is_written() {
        return 0;
    }
    keys.entries_from(0).find(|entry| entry.1 == Some(key)).map_or(0, |entry| keys.distance_to(entry.2))
}
