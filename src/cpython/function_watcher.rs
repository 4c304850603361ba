//! A function watcher that does nothing.
//!
//! While one is installed, [no compiled code runs](super::monitoring::objects_are_traced), yet none is discarded.
//! Compiled code tests for that anyway, so this way of holding it back costs other programs nothing.

use std::ffi::c_int;
use std::sync::LazyLock;

use super::binding::find_symbol;
use super::{Gil, imports};

type Callback = extern "C" fn(c_int, usize, usize) -> c_int;

/// It is removed when dropped.
pub struct IdleWatcher(Gil, c_int);

extern "C" fn ignore(_: c_int, _: usize, _: usize) -> c_int {
    0
}

impl IdleWatcher {
    /// `None` if CPython has no room for another, in which case others are installed.
    pub fn install(gil: Gil) -> Option<IdleWatcher> {
        static ADD: LazyLock<Option<usize>> = LazyLock::new(|| find_symbol("PyFunction_AddWatcher"));
        // SAFETY: the function has this type in CPython's public API.
        let id = unsafe { std::mem::transmute::<usize, extern "C" fn(Callback) -> c_int>((*ADD)?) }(ignore);
        if id < 0 {
            imports::PyErr_Clear(gil);
        }
        (id >= 0).then(|| IdleWatcher(gil, id))
    }
}

impl Drop for IdleWatcher {
    fn drop(&mut self) {
        static CLEAR: LazyLock<Option<usize>> = LazyLock::new(|| find_symbol("PyFunction_ClearWatcher"));
        // SAFETY: the function has this type in CPython's public API.
        let clear = CLEAR.map(|it| unsafe { std::mem::transmute::<usize, extern "C" fn(c_int) -> c_int>(it) });
        if clear.is_some_and(|clear| clear(self.1) < 0) {
            imports::PyErr_Clear(self.0);
        }
    }
}
