//! Globals and the names of modules and class bodies.

use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::imports;
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn _PyEval_LoadGlobalStackRef(globals: Obj, builtins: Obj, name: Obj, result: &mut StackRef);
    fn _PyEval_LoadName(thread: Thread, frame: Frame, name: Obj) -> Owned;
    fn _PyImport_LoadLazyImportTstate(thread: Thread, lazy: Obj) -> Owned;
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
