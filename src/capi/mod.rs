//! The C API, for a runtime that finds hot code with CPython's recorder and hands it to us. See `docs/embedding.md`.

mod header;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};

use header::c_functions;

use crate::cpython::attach;
use crate::cpython::jit::{self, hosted};
use crate::cpython::raw_trace::{RawTrace, code_object};
use crate::engine::options::Options;

const ABI_VERSION: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    Declined,
    BadArgument,
    Unavailable,
    Fault,
}

#[repr(C)]
pub struct HotExit {
    code: *mut c_void,
    offset: u32,
    reason: *const c_char,
    count: u64,
}

pub type HotExitListener = extern "C" fn(&HotExit, *mut c_void);

struct Error(Status, String);

impl Status {
    fn because(self, reason: impl Into<String>) -> Error {
        Error(self, reason.into())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Turns errors and panics into a status.
fn boundary(action: impl FnOnce() -> Result<(), Error>) -> Status {
    let result = jit::catching(action).unwrap_or_else(|message| Err(Status::Fault.because(message)));
    let Err(Error(status, reason)) = result else { return Status::Ok };
    LAST_ERROR.set(CString::new(reason.replace('\0', "")).unwrap_or_default());
    status
}

fn while_started(action: impl FnOnce() -> Result<(), Error>) -> Status {
    boundary(|| if is_started() { action() } else { Err(Status::Unavailable.because("uoplift is not started")) })
}

fn is_started() -> bool {
    attach::is_bound_here() && hosted::is_hosted()
}

fn bad_argument(reason: impl Into<String>) -> Error {
    Status::BadArgument.because(reason)
}

/// # Safety
///
/// `list` is null, or an array of C strings that ends in null.
unsafe fn parse_options(list: *const *const c_char) -> Result<Options, String> {
    // SAFETY: by the contract; reading stops at the first null.
    let pointers = (0..).map_while(|index| (!list.is_null()).then(|| unsafe { list.add(index).read() }));
    // SAFETY: by the contract.
    let texts = pointers.take_while(|text| !text.is_null()).map(|text| unsafe { CStr::from_ptr(text) });
    let texts: Vec<_> = texts.map(CStr::to_string_lossy).collect();
    Options::parse(texts.iter().map(|text| text.split_once('=').unwrap_or((text, "true"))))
}

c_functions! {
    /// The release of the library, in static storage. Any thread may call this.
    fn uoplift_version() -> *const c_char {
        concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
    }

    /// Why this thread's last failed call failed. The text lasts until its next one fails. No GIL is needed.
    fn uoplift_last_error() -> *const c_char {
        LAST_ERROR.try_with(|error| error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
    }

    /// Checks the interpreter's layout, and starts the compile thread. Pass UOPLIFT_ABI_VERSION, and NULL or a
    /// NULL-terminated list of options such as "exit_threshold=50". From here on the host must not make executors
    /// with CPython's optimizer.
    fn uoplift_start(abi_version: u32, options: *const *const c_char) -> Status {
        boundary(|| {
            if abi_version != ABI_VERSION {
                let reason = format!("the host was built for ABI {abi_version}, and this library has {ABI_VERSION}");
                return Err(bad_argument(reason));
            }
            // SAFETY: as documented above.
            let options = unsafe { parse_options(options) }.map_err(bad_argument)?;
            attach::bind_once().map_err(|reason| Status::Unavailable.because(reason))?;
            if !attach::is_bound_here() {
                return Err(Status::Unavailable.because("subinterpreters are not supported"));
            }
            hosted::start(options).map_err(|reason| Status::Unavailable.because(reason))
        })
    }

    /// Takes over the innermost loop, or else the function, in which a trace starts. A side trace is offered in
    /// the same way. uoplift installs and owns the executors, so the host must have none of its own on the loop's
    /// JUMP_BACKWARD or the function's RESUME. No Python code runs, and the host can free the trace at once.
    fn uoplift_offer(trace: *const RawTrace) -> Status {
        while_started(|| {
            // SAFETY: the header declares the struct.
            let trace = unsafe { trace.as_ref() }.ok_or_else(|| bad_argument("the trace is NULL"))?;
            let code = code_object(trace.code).map_err(bad_argument)?;
            let start = trace.start_in(code).map_err(bad_argument)?;
            hosted::adopt(code, start).map_err(|reason| Status::Declined.because(reason))
        })
    }

    /// Has `listener` called, at growing intervals, for exits that are taken often. NULL removes it. uoplift grows
    /// its regions by itself, so this asks nothing of the host.
    fn uoplift_on_hot_exit(listener: Option<HotExitListener>, context: *mut c_void) -> Status {
        while_started(|| {
            hosted::listen_to_exits(listener.map(|listener| -> hosted::ExitListener {
                Box::new(move |code, offset, reason, count| {
                    let reason = CString::new(reason).unwrap_or_default();
                    listener(&HotExit { code: code.bits() as _, offset, reason: reason.as_ptr(), count }, context);
                })
            }));
            Ok(())
        })
    }

    /// Discards all machine code that runs or inlines a PyCodeObject, or all of it for NULL. Code that is running
    /// leaves at its next check, and is freed after that. Changes to globals and classes, monitoring, and the death
    /// of a code object need no such call.
    fn uoplift_invalidate(code: *mut c_void) -> Status {
        while_started(|| {
            hosted::invalidate(if code.is_null() { None } else { Some(code_object(code).map_err(bad_argument)?) });
            Ok(())
        })
    }

    /// Writes the statistics as JSON. Like snprintf, it returns the length that they need without the final NUL, and
    /// `buffer` can be NULL if `size` is 0. It returns 0 if uoplift is not started.
    fn uoplift_stats(buffer: *mut c_char, size: usize) -> usize {
        let mut json = String::new();
        while_started(|| {
            json = jit::stats().to_json();
            Ok(())
        });
        if size > 0 && !buffer.is_null() {
            let length = json.len().min(size - 1);
            // SAFETY: the buffer holds `size` bytes.
            unsafe {
                buffer.copy_from_nonoverlapping(json.as_ptr().cast(), length);
                buffer.add(length).write(0);
            }
        }
        json.len()
    }

    /// Stops the compile thread. Call it from PyOS_BeforeFork.
    fn uoplift_before_fork() -> () {
        run_if_started(jit::before_fork);
    }

    /// Starts the compile thread again. Call it in the parent and in the child.
    fn uoplift_after_fork() -> () {
        run_if_started(jit::after_fork);
    }

    /// Removes every executor, frees the machine code and stops the compile thread. Call it before the interpreter is
    /// finalized. uoplift_start() can follow.
    fn uoplift_stop() -> () {
        run_if_started(jit::disable);
    }
}

fn run_if_started(action: fn()) {
    boundary(|| {
        is_started().then(action);
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use std::ptr::{null, null_mut};

    use super::*;

    #[test]
    fn without_an_interpreter_every_call_gives_a_reason() {
        // SAFETY: the arguments are null or valid.
        unsafe {
            let reason = || CStr::from_ptr(uoplift_last_error()).to_str().unwrap();
            assert_eq!(uoplift_start(ABI_VERSION + 1, null()), Status::BadArgument);
            assert!(reason().contains("ABI"));
            assert_eq!(uoplift_start(ABI_VERSION, [c"eagre".as_ptr(), null()].as_ptr()), Status::BadArgument);
            assert!(reason().contains("did you mean eager"));
            assert_eq!(uoplift_start(ABI_VERSION, null()), Status::Unavailable);
            assert_eq!(uoplift_offer(null()), Status::Unavailable);
            assert_eq!(uoplift_invalidate(null_mut()), Status::Unavailable);
            assert_eq!(uoplift_stats(null_mut(), 0), 0);
            uoplift_stop();
        }
    }
}
