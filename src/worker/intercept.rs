//! Built-in functions that the thread would make fail.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::WORKER;
use crate::cpython::{AnyCFunction, Builtin, Gil, Owned};
use crate::os::limits::has_room_for_thread;

macro_rules! intercepted {
    ($($slot:literal $module:literal $name:literal $always:literal,)*) => {
        pub type Originals = [OnceLock<AnyCFunction>; [$($slot),*].len()];

        /// Call it once.
        pub fn install(gil: Gil) {
            $(intercept::<$slot, $always>(gil, $module, $name);)*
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

/// Has the thread end before a built-in function runs, always or else if it is short of room. CPython has no hook for
/// these functions, so their definition is changed.
fn intercept<const SLOT: usize, const ALWAYS: bool>(gil: Gil, module: &CStr, name: &CStr) {
    extern "C" fn wrapper<const SLOT: usize, const ALWAYS: bool>(
        a: usize,
        b: usize,
        c: usize,
        d: usize,
    ) -> Option<Owned> {
        if ALWAYS || !has_room_for_thread() {
            WORKER.pause();
        }
        WORKER.originals[SLOT].get()?(a, b, c, d)
    }
    if let Some(original) = Builtin::intercept(gil, module, name, wrapper::<SLOT, ALWAYS>) {
        WORKER.originals[SLOT].get_or_init(|| original);
    }
}
