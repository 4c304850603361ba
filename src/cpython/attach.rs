//! Deciding whether this interpreter is one that we can attach to.

use std::sync::OnceLock;

use super::frame::Thread;
use super::sys::{self, Ptr, find_symbol, imports};
use super::{class, helpers, object, runtime, self_test};
use crate::layout::{Key, Layout};

imports! {
    fn PyInterpreterState_Main() -> Ptr;
    fn Py_GETENV(name: *const std::ffi::c_char) -> Ptr;
}

static BINDING: OnceLock<Result<(), String>> = OnceLock::new();

/// Finds everything that the JIT needs of the running CPython, or says what is amiss.
pub fn bind_once() -> Result<(), String> {
    BINDING.get_or_init(|| bind(&running_version().ok_or("this process is not CPython")?)).clone()
}

/// Whether the JIT's state may be touched from the current interpreter.
pub fn is_bound_here() -> bool {
    BINDING.get().is_some_and(Result::is_ok) && is_main_interpreter(Thread::current())
}

fn running_version() -> Option<String> {
    // SAFETY: this is the function's type in every CPython.
    let get = unsafe { std::mem::transmute::<usize, extern "C" fn() -> Ptr>(find_symbol("Py_GetVersion")?.0) };
    get().c_string().to_str().ok()?.split(' ').next().map(str::to_owned)
}

fn bind(version: &str) -> Result<(), String> {
    if !cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))) {
        return Err("only Linux on x86-64 and AArch64 is supported".to_owned());
    }
    let layout = Layout::candidate_for(version).ok_or_else(|| format!("CPython {version} is not supported"))?;
    // Builds with the uop interpreter have executors too, but never call their machine code.
    if find_symbol("_PyJIT_Entry").is_none() && find_symbol("_PyJIT_AddressInJitCode").is_none() {
        return Err("this CPython was built without --enable-experimental-jit".to_owned());
    }
    let missing = |symbol| format!("this CPython does not export {symbol}");
    sys::bind(layout).map_err(missing)?;
    let differs = |what| format!("this build of CPython {version} differs from our layout table in {what}");
    self_test::check_published(layout).map_err(differs)?;
    class::intern_names().ok_or("there is not enough memory")?;
    object::bind_known().and_then(|()| helpers::bind()).and_then(|()| runtime::bind()).map_err(missing)?;
    self_test::check_samples(layout).map_err(differs)
}

pub fn is_main_interpreter(thread: Thread) -> bool {
    thread.interpreter() == PyInterpreterState_Main()
}

/// Why the JIT cannot be on, though the interpreter is bound. CPython switches its own JIT on only after `site` has
/// run, so the answer that the start-up hook gets can change.
pub fn refusal(thread: Thread) -> Option<&'static str> {
    let is_asked_for =
        Py_GETENV(c"PYTHON_JIT".as_ptr()).non_null().is_some_and(|text| !matches!(text.read(), 0 | b'0'));
    if !is_main_interpreter(thread) {
        Some("subinterpreters are not supported")
    } else if is_asked_for || cpython_jit_is_on(thread) {
        Some(CPYTHON_JIT_IS_ON)
    } else {
        None
    }
}

pub const CPYTHON_JIT_IS_ON: &str = "CPython's own JIT is on; set PYTHON_JIT=0";

pub fn cpython_jit_is_on(thread: Thread) -> bool {
    thread.interpreter().get::<u8>(Key::PyInterpreterState_jit) != 0
}
