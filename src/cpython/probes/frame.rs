//! Probes of the running frame and its code.

use super::bytecode::preceding;
use super::{Args, Context, require};
use crate::cpython::dict::Keys;
use crate::cpython::object::Obj;
use crate::cpython::plain::ascii;
use crate::layout::Key;
use crate::uops::Known;

fn code_item(cx: &Context, tuple: Key, index: i64) -> Option<Obj> {
    cx.frame.code().get::<Obj>(tuple).tuple_items().get(index as usize).copied()
}

pub(super) fn name(cx: &Context, args: Args) -> Option<Obj> {
    code_item(cx, Key::PyCodeObject_co_names, args.int(0))
}

pub(super) fn constant(cx: &Context, args: Args) -> Option<Obj> {
    code_item(cx, Key::PyCodeObject_co_consts, args.int(0))
}

pub(super) fn common_constant(cx: &Context, args: Args) -> Obj {
    cx.thread.interpreter().at(Key::PyInterpreterState_common_consts).offset(8 * args.int(0)).read()
}

pub(super) fn local_count(cx: &Context, _: Args) -> i64 {
    cx.frame.local_count()
}

pub(super) fn stack_tags(cx: &Context, _: Args) -> i64 {
    cx.stack_tags as i64
}

pub(super) fn fresh_locals(cx: &Context, _: Args) -> i64 {
    if cx.starts_function { i64::MAX >> (63 - cx.frame.local_count().min(63)) } else { 0 }
}

pub(super) fn unbound_locals(cx: &Context, _: Args) -> i64 {
    if cx.starts_function { cx.frame.unbound_locals() } else { 0 }
}

pub(super) fn runs_as_call(cx: &Context, _: Args) -> bool {
    cx.runs_as_call
}

fn mentions(cx: &Context, tuple: Key, value: Obj) -> bool {
    cx.frame.code().get::<Obj>(tuple).tuple_items().contains(&value)
}

pub(super) fn own_constant(cx: &Context, args: Args) -> Option<Obj> {
    Some(args.object(0)).filter(|&value| mentions(cx, Key::PyCodeObject_co_consts, value))
}

/// `value`, if it has just been loaded as a constant. A variable may only happen to hold one.
fn literal(cx: &Context, value: Obj) -> Option<Obj> {
    let load = preceding(cx).filter(|load| load.is(Key::op_LOAD_CONST))?;
    code_item(cx, Key::PyCodeObject_co_consts, load.oparg.into()).filter(|&loaded| loaded == value)
}

fn short_length(text: Obj) -> Option<i64> {
    const LONGEST: usize = 24;
    Some(ascii(text)?.len()).filter(|&length| length <= LONGEST).map(|length| length as i64)
}

pub(super) fn literal_length(cx: &Context, args: Args) -> i64 {
    literal(cx, args.object(0)).and_then(short_length).unwrap_or(-1)
}

pub(super) fn literal_choices(cx: &Context, args: Args) -> Option<Obj> {
    const MOST_CHOICES: usize = 6;
    let (choices, item) = (args.object(0), args.object(1));
    require(choices.is_a(Known::Tuple) && choices.size() <= MOST_CHOICES)?;
    let fits = |choice: &Obj| {
        choice.class() == item.class() && (!choice.is_a(Known::Unicode) || short_length(*choice).is_some())
    };
    require(choices.tuple_items().iter().all(fits))?;
    literal(cx, choices)
}

pub(super) fn likely_entry(cx: &Context, args: Args) -> i64 {
    const MOST_ENTRIES: i64 = 42;
    let (keys, key) = (Keys::of(args.object(0)), args.object(1));
    let is_written = || mentions(cx, Key::PyCodeObject_co_consts, key) || mentions(cx, Key::PyCodeObject_co_names, key);
    if cx.wide || !keys.is(Key::DICT_KEYS_UNICODE) || keys.entry_count() > MOST_ENTRIES || !is_written() {
        return 0;
    }
    let mut entries = (0..keys.entry_count()).map(|index| keys.entry(index));
    entries.find(|entry| entry.0.read::<Obj>() == key).map_or(0, |entry| keys.distance_to(entry.1))
}
