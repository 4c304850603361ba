//! Starting a program as if there were no launcher.
//!
//! `runpy` cannot hide itself: its frames show in tracebacks and `sys._getframe()`, and use up recursion depth.
//! Starting a second interpreter would double the start-up time. So we forget the launcher's frames, point the
//! interpreter's configuration at the program, and enter `Py_RunMain` again. From there on CPython's own code chooses
//! `sys.path[0]`, opens the file, reports errors, honours `-i`, finalizes and picks the exit status. That call never
//! comes back to the frames we left.

use std::convert::Infallible;
use std::ffi::{c_char, c_int};

use super::imports::{self, optional};
use super::memory::structs::PyConfig;
use super::{Gil, Str, Thread};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramKind {
    File,
    Module,
    Command,
    Stdin,
}

/// CPython's `PyStatus`.
#[repr(C)]
pub struct Status {
    kind: c_int,
    function: *const c_char,
    message: *const c_char,
    exit_code: c_int,
}

impl Status {
    fn check(self) -> Result<(), String> {
        if self.kind == 0 { Ok(()) } else { Err("cannot change the interpreter's settings".to_owned()) }
    }
}

/// A terminated C wide string. Lone surrogates, which stand for undecodable bytes in arguments, are kept.
fn wide(text: Str) -> Vec<u32> {
    text.code_points().chain([0]).collect()
}

/// Runs a program in place of the thread's frames, and ends the process with its status. `argv` is its `sys.argv`.
pub fn run_main(gil: Gil, kind: ProgramKind, target: Str, argv: &[Str]) -> Result<Infallible, String> {
    macro_rules! find {
        ($name:ident) => {
            optional::$name().ok_or(concat!("the interpreter does not export ", stringify!($name)))?
        };
    }
    let (set_string, set_argv) = (find!(PyConfig_SetString), find!(PyConfig_SetArgv));
    let (set_not_running_main, run) = (find!(_PyInterpreterState_SetNotRunningMain), find!(Py_RunMain));
    let (target, argv) = (wide(target), argv.iter().copied().map(wide).collect::<Vec<_>>());
    let words: Vec<_> = argv.iter().map(|word| word.as_ptr()).collect();
    let settings = [
        (ProgramKind::File, PyConfig::run_filename),
        (ProgramKind::Module, PyConfig::run_module),
        (ProgramKind::Command, PyConfig::run_command),
    ];
    // SAFETY: the strings are terminated, and CPython copies them. The outer `Py_RunMain` never resumes, so it does not
    // miss the old values.
    unsafe {
        let config = imports::_Py_GetConfig();
        // `Py_RunMain` derives `sys.path[0]` from this copy of the arguments, not from `sys.argv`.
        set_argv(config, words.len(), words.as_ptr()).check()?;
        for (setting, member) in settings {
            let value = if setting == kind { target.as_ptr() } else { std::ptr::null() };
            set_string(config, config.live().address_of(member).cast(), value).check()?;
        }
    }
    let thread = Thread::current(gil);
    thread.forget_frames();
    thread.set_recursion_remaining(thread.recursion_limit());
    // SAFETY: the unlinked frames keep their references and their place on the data stack, and are never resumed.
    unsafe {
        // `Py_RunMain` refuses an interpreter that is already running a main program.
        set_not_running_main(gil.interpreter());
        std::process::exit(run())
    }
}
