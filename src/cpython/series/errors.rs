//! The errors that the JIT raises in the interpreter's place, and that the series word differently.

use crate::cpython::{Name, Obj, Part, binding, imports, raise};

pub struct Errors {
    /// For an object whose `__bool__` has returned this.
    pub bad_truth: fn(Obj, Obj),
    /// For an `AttributeError` that is set after `**` has been applied to the object in a dict display.
    pub bad_mapping: fn(Obj),
}

pub fn errors() -> &'static Errors {
    &binding::series().errors
}

pub(super) const NEWEST: Errors = Errors {
    bad_truth: |owner, result| {
        let format = c"%T.__bool__() must return a bool, not %T";
        raise(imports::PyExc_TypeError(owner.gil()), format, &[owner, result].map(Part::Object));
    },
    bad_mapping: |update| {
        let gil = update.gil();
        let error = imports::PyErr_GetRaisedException(gil);
        if imports::PyObject_HasAttrWithError(update, gil.name(Name::Keys)) == 0 {
            raise(imports::PyExc_TypeError(gil), c"'%T' object is not a mapping", &[Part::Object(update)]);
        } else {
            imports::_PyErr_ChainExceptions1(gil, error);
        }
    },
};
