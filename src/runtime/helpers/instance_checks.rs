//! `isinstance` and `issubclass` for classes that the trace does not know.

use std::cell::Cell;

use super::attribute_cache::{Rules, Sort, look_up};
use super::decisions::answer;
use crate::cpython::comparison::Undecided;
use crate::cpython::{AbcModule, Builtin, Class, Function, Gil, Name, Obj, ObjCell, Tuple, monitoring};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::Decision;

/// Whether `test` holds for `classes`, or for one of them if that is a tuple.
#[inline(always)]
fn any_class(classes: Obj, test: impl Fn(Obj) -> Result<bool, Undecided>) -> Decision {
    let alone = [classes];
    for &expected in classes.exactly().map_or(&alone[..], Tuple::items) {
        match test(expected) {
            Ok(false) => {}
            decision => return answer(decision),
        }
    }
    Decision::No
}

/// Declines unless the `__class__` of an instance is this class.
#[inline(always)]
fn require_own_class(class: Class) -> Result<(), Undecided> {
    let lookup = look_up(class, class.gil().name(Name::Class));
    if lookup.sort == Sort::OwnClass && lookup.rules != Rules::Custom { Ok(()) } else { Err(Undecided) }
}

/// What `isinstance` says of instances of `class`. `ask` is given an `__instancecheck__` other than that of `type`.
#[inline(always)]
fn belongs(
    class: Class,
    expected: Obj,
    ask: impl FnOnce(Class, Obj) -> Result<bool, Undecided>,
) -> Result<bool, Undecided> {
    if *class == expected {
        return Ok(true);
    }
    let expected = expected.downcast::<Class>().filter(|it| it.has_flag(Key::Py_TPFLAGS_READY)).ok_or(Undecided)?;
    if !expected.is_a(Known::Type) {
        let method_of = |meta: Class| look_up(meta, class.gil().name(Name::InstanceCheck)).entry;
        let method = method_of(expected.class());
        if method != method_of(class.gil().class(Known::Type)) {
            return ask(expected, method.ok_or(Undecided)?);
        }
    }
    match class.ancestors() {
        [] => Err(Undecided),
        ancestors if ancestors.contains(&expected) => Ok(true),
        // Before it says no, `isinstance` asks the instance for its `__class__`.
        _ => require_own_class(class).map(|()| false),
    }
}

pub fn plain_isinstance(_: Gil, class: Class, classes: Obj) -> Decision {
    any_class(classes, |expected| belongs(class, expected, |_, _| Err(Undecided)))
}

/// # Safety
///
/// The probes have given `checker` and `version`.
pub unsafe fn abstract_isinstance(gil: Gil, class: Class, classes: Obj, checker: Builtin, version: i64) -> Decision {
    let only_calls_checker = |method: Function| {
        let code = method.code();
        i64::from(code.version()) == version
            && method.has_default_vectorcall()
            && !monitoring::may_be_monitored(code)
            && method.globals().is_a(Known::Dict)
            && method.globals().keys().find_identical(*code.names()[0]).flatten().and_then(ObjCell::get)
                == Some(*checker)
    };
    // The classes of a tuple mostly share their method, and the first that is undecided ends the search.
    let approved = Cell::new(None);
    let ask = |expected: Class, method: Obj| {
        if approved.replace(Some(method)) != Some(method) {
            method.exactly().filter(|&method| only_calls_checker(method)).ok_or(Undecided)?;
        }
        let of_metaclass = look_up(expected.class(), gil.name(Name::AbcImpl));
        let is_left_to_class = of_metaclass.rules == Rules::OfClasses && of_metaclass.sort == Sort::Nothing;
        let data = look_up(expected, gil.name(Name::AbcImpl)).entry.filter(|_| is_left_to_class).ok_or(Undecided)?;
        require_own_class(class)?;
        // SAFETY: by the contract.
        unsafe { AbcModule::of(checker.receiver().and_then(Obj::exactly).ok_or(Undecided)?) }.remembered(data, class)
    };
    any_class(classes, |expected| belongs(class, expected, ask))
}

pub fn plain_issubclass(_: Gil, class: Obj, classes: Obj) -> Decision {
    let test = |base: Obj| Some(class.downcast::<Class>()?.is_subclass_of(base.exactly()?));
    any_class(classes, |base| test(base).ok_or(Undecided))
}
