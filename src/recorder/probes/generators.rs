//! Probes of generators.

use super::{Context, require};
use crate::cpython::{Generator, Obj, c, monitoring};
use crate::layout::Key;

pub(super) fn generator_class(cx: &Context) -> Obj {
    cx.gil().known(Generator::class_for(cx.frame.code()))
}

pub(super) fn is_same(_: &Context, a: Obj, b: Obj) -> bool {
    a == b
}

pub(super) fn in_generator(cx: &Context) -> Option<()> {
    require(cx.frame.is_generator())
}

pub(super) fn closes_silently(cx: &Context) -> bool {
    let oparg = c(Key::RESUME_AFTER_YIELD) | c(Key::RESUME_OPARG_DEPTH1_MASK);
    let following = cx.frame.code().instructions_from(cx.frame.offset() + 1).next();
    following.is_some_and(|resume| resume.is(Key::op_RESUME) && i64::from(resume.oparg) == oparg)
}

pub(super) fn resumable_code(cx: &Context, generator: Generator) -> Option<Obj> {
    require(cx.inlines_generator && generator.can_resume())?;
    let code = generator.frame().code();
    require(monitoring::obstacle(cx.thread, code).is_none())?;
    cx.dependent.watch_code(code);
    Some(*code)
}

pub(super) fn resume_offset(_: &Context, generator: Generator) -> i64 {
    generator.frame().offset().into()
}

pub(super) fn suspended_depth(_: &Context, generator: Generator) -> Option<i64> {
    Some(generator.frame().stack().len() as i64).filter(|&depth| depth < 62)
}

pub(super) fn suspended_tags(_: &Context, generator: Generator) -> Option<i64> {
    generator.frame().stack_tags().map(|tags| tags as i64)
}
