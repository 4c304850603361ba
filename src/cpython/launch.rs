//! The native half of `python -m uoplift`: starting a program as if there were no launcher.
//!
//! `runpy` cannot hide itself: its frames show in tracebacks and `sys._getframe()`, and use up recursion depth.
//! Starting a second interpreter would double the start-up time. So we forget the launcher's frames, point the
//! interpreter's configuration at the program, and enter `Py_RunMain` again. From there on CPython's own code chooses
//! `sys.path[0]`, opens the file, reports errors, honours `-i`, finalizes and picks the exit status. That call never
//! comes back to the frames we left.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;

use libc::wchar_t;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::layout::{Key, Layout};
use crate::wording::say;

/// Adds the launcher's functions to `uoplift._native`.
pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_main, module)?)?;
    module.add_function(wrap_pyfunction!(write_stats, module)?)
}

/// Runs a program in place of the launcher, and ends the process with its status.
///
/// `kind` is `file`, `module`, `command` or `stdin`, and `argv` is the program's `sys.argv`. The caller has attached
/// the JIT, which checks the layout table against this interpreter, and is the module that `python -m` started. Raises
/// `RuntimeError` if this interpreter cannot be restarted.
#[pyfunction]
fn run_main(kind: &str, target: &Bound<'_, PyString>, argv: Vec<Bound<'_, PyString>>) -> PyResult<()> {
    let chosen = match kind {
        "file" => Some(Key::PyConfig_run_filename),
        "module" => Some(Key::PyConfig_run_module),
        "command" => Some(Key::PyConfig_run_command),
        "stdin" => None,
        _ => return Err(PyValueError::new_err(format!("unknown kind of program: {kind}"))),
    };
    let interpreter = Interpreter::find(target.py())?;
    let target = wide(target)?;
    let argv = argv.iter().map(wide).collect::<PyResult<Vec<_>>>()?;
    interpreter.configure(chosen, &target, &argv)?;
    interpreter.restart()
}

/// Writes `stats_json()` to `path` if this is still process `pid`, so that a forked child leaves the file alone.
///
/// It is an exit handler, and native so that a tracer which the program left on does not see it, and a program that
/// replaced `open` does not break it.
#[pyfunction(pass_module)]
fn write_stats(module: &Bound<'_, PyModule>, path: PathBuf, pid: u32) -> PyResult<()> {
    if std::process::id() != pid {
        return Ok(());
    }
    let json: String = module.call_method0("stats_json")?.extract()?;
    if let Err(error) = std::fs::write(&path, json + "\n") {
        say(&format!("cannot write {}: {error}", path.display()));
    }
    Ok(())
}

/// A terminated C wide string. Lone surrogates, which stand for undecodable bytes in arguments, are kept.
fn wide(text: &Bound<'_, PyString>) -> PyResult<Vec<wchar_t>> {
    let mut buffer = vec![0; text.len()? + 1];
    // SAFETY: `text` is a live str, and the buffer has room for the count given.
    let copied = unsafe { ffi::PyUnicode_AsWideChar(text.as_ptr(), buffer.as_mut_ptr(), buffer.len() as isize) };
    if copied < 0 { Err(PyErr::fetch(text.py())) } else { Ok(buffer) }
}

/// CPython's `PyStatus`, which the limited API leaves out.
#[repr(C)]
struct Status {
    kind: c_int,
    function: *const c_char,
    message: *const c_char,
    exit_code: c_int,
}

impl Status {
    fn check(self) -> PyResult<()> {
        if self.kind == 0 { Ok(()) } else { Err(PyRuntimeError::new_err("cannot change the interpreter's settings")) }
    }
}

/// What we need of the running interpreter beyond the limited API. The token stands for the GIL.
struct Interpreter<'py> {
    _py: Python<'py>,
    layout: &'static Layout,
    get_config: unsafe extern "C" fn() -> *mut c_void,
    set_string: unsafe extern "C" fn(*mut c_void, *mut *mut wchar_t, *const wchar_t) -> Status,
    set_argv: unsafe extern "C" fn(*mut c_void, isize, *const *const wchar_t) -> Status,
    set_not_running_main: unsafe extern "C" fn(*mut ffi::PyInterpreterState),
    run_main: unsafe extern "C" fn() -> c_int,
}

impl<'py> Interpreter<'py> {
    fn find(py: Python<'py>) -> PyResult<Self> {
        let version = Python::version_str().split(' ').next().unwrap_or_default();
        let layout = Layout::candidate_for(version)
            .ok_or_else(|| PyRuntimeError::new_err(format!("no layout table for CPython {version}")))?;
        // SAFETY: each field's type is the signature of that function in every release that has a layout table.
        unsafe {
            Ok(Self {
                _py: py,
                layout,
                get_config: function(c"_Py_GetConfig")?,
                set_string: function(c"PyConfig_SetString")?,
                set_argv: function(c"PyConfig_SetArgv")?,
                set_not_running_main: function(c"_PyInterpreterState_SetNotRunningMain")?,
                run_main: function(c"Py_RunMain")?,
            })
        }
    }

    /// Makes `target` the value of the `chosen` run setting and clears the others.
    fn configure(&self, chosen: Option<Key>, target: &[wchar_t], argv: &[Vec<wchar_t>]) -> PyResult<()> {
        let argv: Vec<_> = argv.iter().map(|word| word.as_ptr()).collect();
        // SAFETY: we hold the GIL, the settings are `wchar_t *` members of the configuration, and the strings are
        // terminated. CPython copies them. The outer `Py_RunMain` never resumes, so it does not miss the old values.
        unsafe {
            let config = (self.get_config)();
            // `Py_RunMain` derives `sys.path[0]` from this copy of the arguments, not from `sys.argv`.
            (self.set_argv)(config, argv.len() as isize, argv.as_ptr()).check()?;
            for key in [Key::PyConfig_run_filename, Key::PyConfig_run_module, Key::PyConfig_run_command] {
                let value = if chosen == Some(key) { target.as_ptr() } else { std::ptr::null() };
                (self.set_string)(config, self.member(config, key), value).check()?;
            }
        }
        Ok(())
    }

    /// Empties the Python stack, runs the configured program and exits.
    fn restart(&self) -> ! {
        // SAFETY: we hold the GIL, and the members have the types given. The unlinked frames keep their references and
        // their place on the data stack, and are never resumed because the process ends here.
        unsafe {
            let thread = ffi::PyThreadState_Get().cast();
            *self.member::<*mut c_void>(thread, Key::PyThreadState_current_frame) =
                *self.member(thread, Key::PyThreadState_base_frame);
            *self.member::<c_int>(thread, Key::PyThreadState_py_recursion_remaining) =
                *self.member(thread, Key::PyThreadState_py_recursion_limit);
            // `Py_RunMain` refuses an interpreter that is already running a main program.
            (self.set_not_running_main)(ffi::PyInterpreterState_Get());
            std::process::exit((self.run_main)())
        }
    }

    fn member<T>(&self, base: *mut c_void, key: Key) -> *mut T {
        base.wrapping_byte_offset(self.layout.get(key) as isize).cast()
    }
}

/// Looks a function up at run time, so that the module still loads into an interpreter that lacks it.
///
/// # Safety
///
/// `F` must be a function pointer type with the signature of `name`.
unsafe fn function<F>(name: &CStr) -> PyResult<F> {
    // SAFETY: `name` is a terminated string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() {
        return Err(PyRuntimeError::new_err(format!("the interpreter does not export {}", name.to_string_lossy())));
    }
    // SAFETY: the address is not null, and the caller vouches for its type.
    Ok(unsafe { std::mem::transmute_copy(&address) })
}
