//! Globals and the names of modules and class bodies.

use crate::cpython::class::interned;
use crate::cpython::errors::raise;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::imports;
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn _PyEval_LoadGlobalStackRef(globals: Obj, builtins: Obj, name: Obj, result: &mut StackRef);
    fn _PyEval_LoadName(thread: Thread, frame: Frame, name: Obj) -> Owned;
    fn _PyImport_LoadLazyImportTstate(thread: Thread, lazy: Obj) -> Owned;
    static PyExc_NameError;
    fn PyMapping_GetOptionalItem(mapping: Obj, key: Obj, value: &mut Owned) -> i32;
    fn _PyEval_FormatExcCheckArg(thread: Thread, class: Obj, format: *const libc::c_char, name: Obj);
    fn _PyEval_FormatExcUnbound(thread: Thread, code: Obj, index: i32);
    fn PyObject_DelItem(container: Obj, key: Obj) -> i32;
    fn PyObject_SetItem(container: Obj, key: Obj, value: Obj) -> i32;
    fn PyDict_New() -> Owned;
    fn PyDict_Pop(dict: Obj, key: Obj, value: Option<&mut Obj>) -> i32;
    fn PyDict_SetItem(dict: Obj, key: Obj, value: Obj) -> i32;
}

pub(super) extern "C" fn load_global(globals: Obj, builtins: Obj, name: Obj) -> Obj {
    let mut value = StackRef::borrowed(Obj::NULL);
    _PyEval_LoadGlobalStackRef(globals, builtins, name, &mut value);
    value.into_owned()
}

pub(super) extern "C" fn load_name(name: Obj) -> Obj {
    let thread = Thread::current();
    let value = _PyEval_LoadName(thread, thread.frame(), name);
    if value.0.is_null() || !value.0.is_a(Known::LazyImport) {
        return value.release();
    }
    let imported = _PyImport_LoadLazyImportTstate(thread, value.0);
    let globals = thread.frame().get(Key::_PyInterpreterFrame_f_globals);
    if imported.0.is_null() || PyDict_SetItem(globals, name, imported.0) < 0 { Obj::NULL } else { imported.release() }
}

/// The value under a key, or null if an exception is set, or `None` if there is no such key.
fn optional_item(mapping: Obj, key: Obj) -> Option<Owned> {
    let mut value = Owned(Obj::NULL);
    (PyMapping_GetOptionalItem(mapping, key, &mut value) != 0).then_some(value)
}

fn raise_undefined(name: Obj) {
    _PyEval_FormatExcCheckArg(
        Thread::current(),
        PyExc_NameError().read(),
        c"name '%.200s' is not defined".as_ptr(),
        name,
    );
}

fn namespace(member: Key) -> Obj {
    Thread::current().frame().get(member)
}

pub(super) extern "C" fn load_build_class() -> Obj {
    let found = optional_item(namespace(Key::_PyInterpreterFrame_f_builtins), interned!("__build_class__"));
    if found.is_none() {
        raise(PyExc_NameError(), c"__build_class__ not found", []);
    }
    found.map_or(Obj::NULL, Owned::release)
}

pub(super) extern "C" fn load_from_dict_or_cell(mapping: Obj, cell: Obj, index: usize) -> Obj {
    let thread = Thread::current();
    let code = thread.frame().code();
    let name = code.get::<Obj>(Key::PyCodeObject_co_localsplusnames).tuple_items()[index];
    if let Some(value) = optional_item(mapping, name) {
        return value.release();
    }
    let value: Obj = cell.get(Key::PyCellObject_ob_ref);
    if value.is_null() {
        _PyEval_FormatExcUnbound(thread, code, index as i32);
    }
    value.incref()
}

pub(super) extern "C" fn load_from_dict_or_globals(mapping: Obj, name: Obj) -> Obj {
    if let Some(value) = optional_item(mapping, name) {
        return value.release();
    }
    let mut outer = [Key::_PyInterpreterFrame_f_globals, Key::_PyInterpreterFrame_f_builtins].into_iter();
    match outer.find_map(|member| optional_item(namespace(member), name)) {
        Some(lazy) if !lazy.0.is_null() && lazy.0.is_a(Known::LazyImport) => {
            _PyImport_LoadLazyImportTstate(Thread::current(), lazy.0).release()
        }
        Some(value) => value.release(),
        None => {
            raise_undefined(name);
            Obj::NULL
        }
    }
}

pub(super) extern "C" fn delete_name(namespace: Obj, name: Obj) -> i64 {
    let status = PyObject_DelItem(namespace, name);
    if status < 0 {
        raise_undefined(name);
    }
    status.into()
}

pub(super) extern "C" fn delete_global(namespace: Obj, name: Obj) -> i64 {
    let removed = PyDict_Pop(namespace, name, None);
    if removed == 0 {
        raise_undefined(name);
    }
    -i64::from(removed <= 0)
}

pub(super) extern "C" fn set_up_annotations(namespace: Obj) -> i64 {
    let name = interned!("__annotations__");
    if let Some(existing) = optional_item(namespace, name) {
        return -i64::from(existing.0.is_null());
    }
    let empty = PyDict_New();
    empty.0.present().map_or(-1, |empty| PyObject_SetItem(namespace, name, empty).into())
}
