//! Globals and the names of modules and class bodies.

use crate::cpython::imports::*;
use crate::cpython::{Cell, Gil, Name, Obj, Owned, StackRef, Str, Thread, raise};

pub fn load_global(_: Gil, globals: Obj, builtins: Obj, name: Str) -> Option<Owned> {
    let mut value = StackRef::null();
    _PyEval_LoadGlobalStackRef(globals, builtins, name, &mut value);
    // SAFETY: the word has been given a reference of its own.
    unsafe { value.assume_owned() }.into_owned()
}

pub fn load_name(gil: Gil, name: Str) -> Option<Owned> {
    let thread = Thread::current(gil);
    let value = _PyEval_LoadName(thread, thread.frame(), name)?;
    let Some(lazy) = value.exactly() else { return Some(value) };
    let imported = _PyImport_LoadLazyImportTstate(thread, lazy)?;
    (PyDict_SetItem(thread.frame().globals()?, *name, *imported) >= 0).then_some(imported)
}

/// `None` if there is no such key. Otherwise its value, or else an exception is set.
fn optional_item(mapping: Obj, key: Str) -> Option<Option<Owned>> {
    let mut value = None;
    (PyMapping_GetOptionalItem(mapping, *key, &mut value) != 0).then_some(value)
}

pub fn load_build_class(gil: Gil) -> Option<Owned> {
    let found = optional_item(Thread::current(gil).frame().builtins()?, gil.name(Name::BuildClass));
    found.unwrap_or_else(|| (raise(PyExc_NameError(gil), c"__build_class__ not found", &[]), None).1)
}

pub fn load_from_dict_or_cell(gil: Gil, mapping: Obj, cell: Cell, index: usize) -> Option<Owned> {
    let thread = Thread::current(gil);
    let code = thread.frame().code();
    optional_item(mapping, code.local_names()[index]).unwrap_or_else(|| {
        cell.content()
            .get()
            .map(Obj::new_ref)
            .or_else(|| (_PyEval_FormatExcUnbound(thread, code, index as i32), None).1)
    })
}

pub fn load_from_dict_or_globals(gil: Gil, mapping: Obj, name: Str) -> Option<Owned> {
    if let Some(value) = optional_item(mapping, name) {
        return value;
    }
    let thread = Thread::current(gil);
    let mut outer = [thread.frame().globals(), thread.frame().builtins()].into_iter().flatten();
    let value = outer
        .find_map(|namespace| optional_item(namespace, name))
        .unwrap_or_else(|| (thread.raise_undefined(*name), None).1)?;
    match value.exactly() {
        Some(lazy) => _PyImport_LoadLazyImportTstate(thread, lazy),
        None => Some(value),
    }
}

pub fn delete_name(gil: Gil, namespace: Obj, name: Obj) -> i32 {
    let status = PyObject_DelItem(namespace, name);
    if status < 0 {
        Thread::current(gil).raise_undefined(name);
    }
    status
}

pub fn delete_global(gil: Gil, namespace: Obj, name: Obj) -> i32 {
    let removed = PyDict_Pop(namespace, name, None);
    if removed == 0 {
        Thread::current(gil).raise_undefined(name);
    }
    -i32::from(removed <= 0)
}

pub fn set_up_annotations(gil: Gil, namespace: Obj) -> i32 {
    let name = gil.name(Name::Annotations);
    match optional_item(namespace, name) {
        Some(existing) => -i32::from(existing.is_none()),
        None => PyDict_New(gil).map_or(-1, |empty| PyObject_SetItem(namespace, *name, **empty)),
    }
}
