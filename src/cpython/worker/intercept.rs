//! Built-in functions that the thread would make fail.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::thread::has_room_for_thread;
use super::{PyImport_GetModuleDict, pause};
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn PyDict_GetItemString(dict: Obj, key: *const std::ffi::c_char) -> Obj;
    fn PyModule_GetDict(module: Obj) -> Obj;
}

/// Call it once, with the GIL.
pub fn install() {
    intercept::<0, true>(c"posix", c"unshare");
    intercept::<1, true>(c"posix", c"setns");
    intercept::<2, false>(c"posix", c"posix_spawn");
    intercept::<3, false>(c"posix", c"posix_spawnp");
    intercept::<4, false>(c"_thread", c"start_joinable_thread");
    intercept::<5, false>(c"_thread", c"start_new_thread");
}

static ORIGINALS: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; _];

/// Every calling convention of a `PyMethodDef` passes a prefix of these.
type AnyFunction = extern "C" fn(Ptr, Ptr, Ptr, Ptr) -> Obj;

/// Has the thread end before a built-in function runs: always, if that needs the process to have only one, or else if
/// it could fail for want of the thread's place. CPython has no hook for these, so their definition is changed.
fn intercept<const SLOT: usize, const NEEDS_ONE_THREAD: bool>(module: &CStr, name: &CStr) -> Option<()> {
    extern "C" fn wrapper<const SLOT: usize, const NEEDS_ONE_THREAD: bool>(a: Ptr, b: Ptr, c: Ptr, d: Ptr) -> Obj {
        if NEEDS_ONE_THREAD || !has_room_for_thread() {
            pause();
        }
        Ptr(ORIGINALS[SLOT].load(Relaxed)).function::<AnyFunction>()(a, b, c, d)
    }
    let module = PyDict_GetItemString(PyImport_GetModuleDict(), module.as_ptr()).present()?;
    module.is_a(Known::Module).then_some(())?;
    let function = PyDict_GetItemString(PyModule_GetDict(module), name.as_ptr()).present()?;
    // The program may have put something else there, whose definition need not be writable.
    let is_genuine =
        function.is_a(Known::BuiltinFunction) && function.get::<Obj>(Key::PyCFunctionObject_m_self) == module;
    let definition: Ptr = is_genuine.then(|| function.get(Key::PyCFunctionObject_m_ml))?;
    ORIGINALS[SLOT].store(definition.get(Key::PyMethodDef_ml_meth), Relaxed);
    definition.set(Key::PyMethodDef_ml_meth, wrapper::<SLOT, NEEDS_ONE_THREAD> as AnyFunction);
    Some(())
}
