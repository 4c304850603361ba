//! The C API, for a runtime that hands us the traces of CPython's recorder. See `docs/embedding.md`.

#[cfg(test)]
mod header;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::rc::Rc;

use crate::cpython::uop_trace::{Numbering, RawTrace, Waypoint, code_object};
use crate::cpython::{self, Obj};
use crate::driver::{Jit, hosted};
use crate::os::panics::catching;
use crate::policy::options::Options;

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

type HotExitListener = extern "C" fn(frame: *mut c_void, instruction: *mut c_void, context: *mut c_void) -> bool;

#[repr(C)]
pub struct Host {
    uop_names: *const *const c_char,
    uop_count: usize,
    on_hot_exit: Option<HotExitListener>,
    context: *mut c_void,
    options: *const *const c_char,
}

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
    let result = catching(action).unwrap_or_else(|message| Err(Status::Fault.because(message)));
    let Err(Error(status, reason)) = result else { return Status::Ok };
    LAST_ERROR.set(CString::new(reason.replace('\0', "")).unwrap_or_default());
    status
}

fn while_started(action: impl FnOnce(&'static Jit) -> Result<(), Error>) -> Status {
    boundary(|| action(started().ok_or_else(|| Status::Unavailable.because("uoplift is not started"))?))
}

fn started() -> Option<&'static Jit> {
    // SAFETY: the header has the host hold the GIL for every function that comes here.
    unsafe { cpython::is_bound() }.map(Jit::of).filter(|jit| jit.has_host())
}

fn bad_argument(reason: impl Into<String>) -> Error {
    Status::BadArgument.because(reason)
}

/// # Safety
///
/// `list` is null, or an array of `count` pointers, each null or to a C string. No item is read before it is asked for.
unsafe fn strings<'a>(list: *const *const c_char, count: usize) -> impl Iterator<Item = Option<&'a CStr>> {
    (0..if list.is_null() { 0 } else { count }).map(move |index| {
        // SAFETY: by the contract.
        unsafe { list.add(index).read().as_ref().map(|text| CStr::from_ptr(text)) }
    })
}

impl Host {
    fn options(&self) -> Result<Options, String> {
        // SAFETY: the header has the list end in null, where reading stops.
        let texts = unsafe { strings(self.options, usize::MAX) };
        let texts: Vec<_> = texts.map_while(|text| text.map(CStr::to_string_lossy)).collect();
        Options::parse(texts.iter().map(|text| text.split_once('=').unwrap_or((text, "true"))))
    }

    fn numbering(&self) -> Result<Numbering, String> {
        // SAFETY: the header gives the array that length.
        Numbering::new(&unsafe { strings(self.uop_names, self.uop_count) }.collect::<Vec<_>>())
    }

    fn listener(&self) -> Option<hosted::ExitListener> {
        let (listener, context) = (self.on_hot_exit?, self.context);
        Some(Rc::new(move |frame, instruction| listener(frame.address() as _, instruction.address() as _, context)))
    }
}

fn path_of(jit: &Jit, trace: Option<&RawTrace>) -> Result<Vec<Waypoint>, Error> {
    jit.read_trace(trace.ok_or_else(|| bad_argument("the trace is NULL"))?).map_err(bad_argument)
}

/// Defines the C functions, and for tests the header that declares them.
macro_rules! c_functions {
    ($($(#[doc = $doc:literal])+ fn $name:ident($($param:ident: $ty:ty),*) -> $result:ty $body:block)*) => {
        $(
            $(#[doc = $doc])+
            ///
            /// # Safety
            ///
            /// The caller keeps the rules at the top of `uoplift.h`.
            #[unsafe(no_mangle)]
            #[allow(clippy::unused_unit)]
            pub unsafe extern "C" fn $name($($param: $ty),*) -> $result $body
        )*

        /// The text of `uoplift.h`.
        #[cfg(test)]
        fn header() -> String {
            use $crate::capi::header::{CType, assemble, declaration};
            assemble(&[$(declaration(
                &[$($doc),+],
                [<$result>::PREFIX, stringify!($name)],
                &[$([<$ty>::PREFIX, stringify!($param)]),*],
            )),*])
        }
    };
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

    /// Checks the interpreter's layout, and starts the compile thread. Pass UOPLIFT_ABI_VERSION. From here on the host
    /// must not make executors with CPython's optimizer. Starting again stops first.
    fn uoplift_start(abi_version: u32, host: *const Host) -> Status {
        boundary(|| {
            if abi_version != ABI_VERSION {
                let reason = format!("the host was built for ABI {abi_version}, and this library has {ABI_VERSION}");
                return Err(bad_argument(reason));
            }
            // SAFETY: the header of this version declares the struct.
            let host = unsafe { host.as_ref() }.ok_or_else(|| bad_argument("the host is NULL"))?;
            let (options, numbering) = (host.options().map_err(bad_argument)?, host.numbering().map_err(bad_argument)?);
            // SAFETY: the header has the host hold the GIL.
            let gil = unsafe { cpython::bind() }.map_err(|reason| Status::Unavailable.because(reason))?;
            Jit::of(gil).start_hosted(options, numbering, host.listener()).map_err(|reason| Status::Unavailable.because(reason))
        })
    }

    /// Makes a _PyExecutorObject for a trace that starts at a JUMP_BACKWARD or a RESUME, and stores a new reference
    /// to it in `*executor`, or else NULL. The host may install it at that instruction and no other, as CPython's
    /// insert_executor() does. It observes the operands along the trace for some runs, and is then compiled in the
    /// background. uoplift detaches it if it does not pay. Its machine code is freed when the last executor of its
    /// loop or function is. No Python code runs, and the host can free the trace at once.
    fn uoplift_make_executor(trace: *const RawTrace, executor: *mut *mut c_void) -> Status {
        // SAFETY: each pointer is null, or to what the header declares.
        let (trace, mut executor) = unsafe { (trace.as_ref(), executor.cast::<MaybeUninit<usize>>().as_mut()) };
        executor.as_mut().map(|executor| executor.write(0));
        while_started(|jit| {
            let executor = executor.ok_or_else(|| bad_argument("there is nowhere to store the executor"))?;
            let made = jit.make_executor(&path_of(jit, trace)?).map_err(|reason| Status::Declined.because(reason))?;
            executor.write(made.leak().address());
            Ok(())
        })
    }

    /// Takes a trace that starts where a hot exit leads, even an empty one. There is nothing to install: each region
    /// with that exit grows along the trace, and is compiled again once that pays. No Python code runs, and the host
    /// can free the trace at once.
    fn uoplift_add_side_trace(trace: *const RawTrace) -> Status {
        // SAFETY: the pointer is null, or to what the header declares.
        while_started(|jit| path_of(jit, unsafe { trace.as_ref() }).map(|path| jit.extend_routes(&path)))
    }

    /// Discards all machine code that runs or inlines a PyCodeObject, or all of it for NULL. Code that is running
    /// leaves at its next check, and is freed after that. The executors stay installed, and observe their traces
    /// anew. Changes to globals and classes, monitoring, and the death of a code object need no such call.
    fn uoplift_invalidate(code: *mut c_void) -> Status {
        while_started(|jit| {
            // SAFETY: the pointer is null, or to an object.
            let object = unsafe { Obj::from_bits(code as u64) };
            jit.invalidate(object.map(|_| code_object(object)).transpose().map_err(bad_argument)?);
            Ok(())
        })
    }

    /// Writes the statistics as JSON. Like snprintf, it returns the length that they need without the final NUL, and
    /// `buffer` can be NULL if `size` is 0. It returns 0 if uoplift is not started.
    fn uoplift_stats(buffer: *mut c_char, size: usize) -> usize {
        let mut json = String::new();
        while_started(|jit| {
            json = jit.stats().to_json();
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
        run_if_started(Jit::before_fork);
    }

    /// Starts the compile thread again. Call it in the parent and in the child.
    fn uoplift_after_fork() -> () {
        run_if_started(Jit::after_fork);
    }

    /// Detaches every executor, frees the machine code and stops the compile thread. Call it before the interpreter is
    /// finalized. uoplift_start() can follow.
    fn uoplift_stop() -> () {
        run_if_started(Jit::disable);
    }
}

fn run_if_started(action: fn(&'static Jit)) {
    boundary(|| {
        started().map(action);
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
            assert_eq!(uoplift_start(ABI_VERSION, null()), Status::BadArgument);
            let options = [c"eagre".as_ptr(), null()];
            let host =
                Host { uop_names: null(), uop_count: 0, on_hot_exit: None, context: null_mut(), options: null() };
            assert_eq!(uoplift_start(ABI_VERSION, &Host { options: options.as_ptr(), ..host }), Status::BadArgument);
            assert!(reason().contains("eager"));
            assert_eq!(uoplift_start(ABI_VERSION, &host), Status::BadArgument);
            assert!(reason().contains("no uop named"));
            let mut executor = std::ptr::dangling_mut();
            assert_eq!((uoplift_make_executor(null(), &mut executor), executor), (Status::Unavailable, null_mut()));
            assert_eq!(uoplift_add_side_trace(null()), Status::Unavailable);
            assert_eq!(uoplift_invalidate(null_mut()), Status::Unavailable);
            assert_eq!(uoplift_stats(null_mut(), 0), 0);
            uoplift_stop();
        }
    }
}
