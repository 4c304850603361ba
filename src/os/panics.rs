//! Keeping a panic of ours from reaching the program, or its standard error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// How many calls of [`catching`] are under way.
    static CATCHING: Cell<u32> = const { Cell::new(0) };
    /// What the last panic inside one said. Its first use registers a destructor, which calls `malloc`.
    static MESSAGE: Cell<String> = const { Cell::new(String::new()) };
}

/// Keeps the panics that [`catching`] catches from being printed.
fn quieten_panics() {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let loud = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            MESSAGE.set(info.to_string());
            if CATCHING.get() == 0 || std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value == "full") {
                loud(info);
            }
        }));
    });
}

/// Runs `action`, and turns a panic into its message.
pub fn catching<R>(action: impl FnOnce() -> R) -> Result<R, String> {
    quieten_panics();
    CATCHING.set(CATCHING.get() + 1);
    let result = super::float_flags::quietly(|| panic::catch_unwind(AssertUnwindSafe(action)));
    CATCHING.set(CATCHING.get() - 1);
    result.map_err(|_| MESSAGE.take())
}
