//! Probes of the running frame and its code.

use super::{Args, Context};
use crate::cpython::object::Obj;
use crate::layout::Key;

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
