//! Functions and bound methods.

use super::free_list::FreeList;
use super::{Dead, collector};
use crate::cpython::memory::structs::{_Py_freelists, PyCodeObject, PyFunctionObject, PyMethodObject};
use crate::cpython::memory::{Presents, Ptr};
use crate::cpython::{Code, Dict, Function, Gil, Method, Obj, Owned, c, imports, known_address};
use crate::layout::Key;
use crate::uops::Known;

#[inline(always)]
fn held<S>(object: Obj) -> Ptr<S> {
    object.new_ref().leak().to_c()
}

/// What `MAKE_FUNCTION` gives, for globals that have these builtins and this `__name__`. No watcher hears of it.
#[inline]
pub fn new_function(code: Code, globals: Dict, builtins: Obj, module: Option<Obj>) -> Option<Owned<Function>> {
    use PyFunctionObject as F;
    let gil = code.gil();
    let first_constant = code.constants().items().first().filter(|_| code.has_flag(Key::CO_HAS_DOCSTRING));
    let is_text = |constant: &&Obj| constant.downcast::<crate::cpython::Str>().is_some();
    let documentation = first_constant.filter(is_text).map_or(gil.none(), |&text| text);
    // SAFETY: the members that are not set here start as null. The collector hears of the function once it is whole.
    unsafe {
        let function = imports::_PyObject_GC_New(gil.class(Known::Function))?.cast_owned::<Function>();
        let (members, body) = (function.get().0, (**function).0.ptr().nth(1).cast::<u64>());
        let words = (c(Key::sizeof_PyFunctionObject) - c(Key::sizeof_PyObject)) / 8;
        (0..words).for_each(|index| body.offset(index).cell().set(0));
        members.set(F::func_globals, held(*globals));
        members.set(F::func_builtins, held(builtins));
        members.set(F::func_name, held(Obj::from_c(code.0.get(PyCodeObject::co_name))));
        members.set(F::func_qualname, held(*code.qualified_name()));
        members.set(F::func_code, held(*code));
        members.set(F::func_doc, held(documentation));
        members.set(F::func_module, module.map_or(Ptr::NULL, held));
        members.set(F::vectorcall, Ptr::at(known_address(Known::DefaultVectorcall)));
        collector::track(**function);
        imports::_PyFunction_SetVersion(*function, code.version());
        Some(function)
    }
}

#[inline(always)]
fn spare_methods(gil: Gil) -> FreeList {
    FreeList::of(gil, _Py_freelists::pymethodobjects)
}

#[inline(always)]
pub fn new_method(callable: Obj, receiver: Obj) -> Option<Owned> {
    let Some(method) = spare_methods(callable.gil()).pop() else { return imports::PyMethod_New(callable, receiver) };
    // SAFETY: the list holds untracked methods, whose other members are the same in all.
    unsafe {
        method.cast::<Method>().0.set(PyMethodObject::im_func, held(callable));
        method.cast::<Method>().0.set(PyMethodObject::im_self, held(receiver));
        collector::track(*method);
    }
    Some(method)
}

/// Gives the references to its function and its receiver.
///
/// # Safety
///
/// It is a bound method that has no weak references.
#[inline(always)]
pub unsafe fn free_method(method: Dead) -> [Owned; 2] {
    // SAFETY: by the contract.
    unsafe {
        let parts = [method.cast::<Method>().function(), method.cast::<Method>().receiver()];
        method.untrack();
        spare_methods(method.gil()).keep_or_free(method, c(Key::Py_pymethodobjects_MAXFREELIST) as usize);
        parts.map(|part| part.assume_owned())
    }
}
