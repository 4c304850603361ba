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

macro_rules! intercepted {
    ($($slot:literal $module:literal $name:literal $always:literal,)*) => {
        static ORIGINALS: [AtomicUsize; [$($slot),*].len()] = [const { AtomicUsize::new(0) }; _];

        /// Call it once, with the GIL.
        pub fn install() {
            $(intercept::<$slot, $always>($module, $name);)*
        }
    };
}

intercepted! {
    // The kernel refuses these to a process with several threads.
    0 c"posix" c"unshare" true,
    1 c"posix" c"setns" true,
    // glibc repeats these in every thread, and aborts if one lacks a capability that the caller has kept.
    2 c"posix" c"setuid" true,
    3 c"posix" c"seteuid" true,
    4 c"posix" c"setreuid" true,
    5 c"posix" c"setresuid" true,
    6 c"posix" c"setgid" true,
    7 c"posix" c"setegid" true,
    8 c"posix" c"setregid" true,
    9 c"posix" c"setresgid" true,
    10 c"posix" c"setgroups" true,
    11 c"posix" c"initgroups" true,
    // These may need its place under a limit that was set since it last looked.
    12 c"posix" c"posix_spawn" false,
    13 c"posix" c"posix_spawnp" false,
    14 c"_thread" c"start_joinable_thread" false,
    15 c"_thread" c"start_new_thread" false,
    16 c"posix" c"system" false,
    // `subprocess` makes one before each child, and the function that it then calls is not loaded yet.
    17 c"posix" c"pipe" false,
}

/// Every calling convention of a `PyMethodDef` passes a prefix of these.
type AnyFunction = extern "C" fn(Ptr, Ptr, Ptr, Ptr) -> Obj;

/// Has the thread end before a built-in function runs, always or else if it is short of room. CPython has no hook for
/// these functions, so their definition is changed.
fn intercept<const SLOT: usize, const ALWAYS: bool>(module: &CStr, name: &CStr) -> Option<()> {
    extern "C" fn wrapper<const SLOT: usize, const ALWAYS: bool>(a: Ptr, b: Ptr, c: Ptr, d: Ptr) -> Obj {
        if ALWAYS || !has_room_for_thread() {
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
    definition.set(Key::PyMethodDef_ml_meth, wrapper::<SLOT, ALWAYS> as AnyFunction);
    Some(())
}
