//! Probes of generators.

use super::{Args, Context, require};
use crate::cpython::bytecode;
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;
use crate::cpython::sys::c;
use crate::cpython::watchers;
use crate::layout::Key;

pub(super) fn generator_class(cx: &Context, _: Args) -> Obj {
    Generator::class_for(cx.frame.code()).into()
}

pub(super) fn is_same(_: &Context, args: Args) -> bool {
    args.object(0) == args.object(1)
}

pub(super) fn in_generator(cx: &Context, _: Args) -> Option<()> {
    Generator::owning(cx.frame).map(drop)
}

pub(super) fn closes_silently(cx: &Context, _: Args) -> bool {
    let code = cx.frame.code();
    let resume =
        bytecode::decode(code, bytecode::offset_of(code, cx.frame.get(Key::_PyInterpreterFrame_instr_ptr)) + 1);
    let oparg = i64::from(resume.oparg);
    oparg == c(Key::RESUME_AFTER_YIELD) | c(Key::RESUME_OPARG_DEPTH1_MASK) && resume.is(Key::op_RESUME)
}

pub(super) fn resumable_code(cx: &Context, args: Args) -> Option<Obj> {
    let generator = Generator(args.object(0));
    require(cx.inlines_generator && generator.can_resume())?;
    let code = generator.frame().code();
    require(bytecode::obstacle(cx.thread, code).is_none())?;
    watchers::watch_code(cx.dependent, code);
    Some(code)
}

pub(super) fn resume_offset(_: &Context, args: Args) -> i64 {
    let frame = Generator(args.object(0)).frame();
    bytecode::offset_of(frame.code(), frame.get(Key::_PyInterpreterFrame_instr_ptr)).into()
}

pub(super) fn suspended_depth(_: &Context, args: Args) -> Option<i64> {
    Some(Generator(args.object(0)).frame().stack().len() as i64).filter(|&depth| depth < 62)
}

pub(super) fn suspended_tags(_: &Context, args: Args) -> Option<i64> {
    Generator(args.object(0)).frame().stack_tags().map(|tags| tags as i64)
}
