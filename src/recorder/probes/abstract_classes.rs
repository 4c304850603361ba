//! Probes that recognize the `__instancecheck__` of abstract base classes.

use super::{Context, require};
use crate::cpython::bytecode::Decoded;
use crate::cpython::self_test::extensions::abc_agrees;
use crate::cpython::{Builtin, Class, ClassSlot, Code, Function, Module, Name, Obj, Tuple};
use crate::layout::Key;
use crate::uops::Known;

/// Whether all that the code does is pass its two arguments to a global, and return the result.
fn only_forwards(code: Code) -> bool {
    const BODY: [(Key, u32); 5] = [
        (Key::op_RESUME, 0),
        (Key::op_LOAD_GLOBAL, 1),
        (Key::op_LOAD_FAST_BORROW_LOAD_FAST_BORROW, 1),
        (Key::op_CALL, 2),
        (Key::op_RETURN_VALUE, 0),
    ];
    let is_like = |(instruction, (opcode, oparg)): (Decoded, (Key, u32))| {
        let is_unborrowed = opcode == BODY[2].0 && instruction.is(Key::op_LOAD_FAST_LOAD_FAST);
        (instruction.is(opcode) || is_unborrowed) && (instruction.oparg == oparg || opcode == Key::op_RESUME)
    };
    code.positional_count() == 2
        && code.local_count() == 2
        && code.instructions().count() == BODY.len()
        && code.instructions().zip(BODY).all(is_like)
}

/// The first abstract class among `classes`, its metaclass's method, and the C function that this calls.
fn find(classes: Obj) -> Option<(Class, Function, Builtin)> {
    let alone = [classes];
    classes.exactly().map_or(&alone[..], Tuple::items).iter().find_map(|class| {
        let class = class.downcast::<Class>().filter(|class| !class.is_a(Known::Type))?;
        require(class.has_flag(Key::Py_TPFLAGS_READY) && class.class().shares_slot(ClassSlot::GetAttr, Known::Type))?;
        require(class.class().lookup_name(Name::AbcImpl).is_none())?;
        let method = class.class().lookup_name(Name::InstanceCheck)?.exactly::<Function>()?;
        require(only_forwards(method.code()) && method.code().version() != 0)?;
        let checker = method.globals().find(*method.code().names()[0]).ok()??.get()?.exactly::<Builtin>()?;
        let is_original = Module::extension_name(checker.receiver()) == Some(c"_abc")
            && checker.definition().name() == c"_abc_instancecheck";
        is_original.then_some((class, method, checker))
    })
}

pub(super) fn abstract_checker(cx: &Context, classes: Obj) -> Option<Obj> {
    let (class, _, checker) = find(classes)?;
    let module = checker.receiver()?.exactly()?;
    cx.retained.agrees(Key::sizeof_AbcData, || abc_agrees(module, class)).then(|| cx.retained.pin(*checker))
}

pub(super) fn abstract_method_version(_: &Context, classes: Obj) -> Option<i64> {
    find(classes).map(|(_, method, _)| method.code().version().into())
}
