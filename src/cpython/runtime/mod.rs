//! What compiled code calls, and the compiled regions of this process.

mod allocator;
mod ballast;
mod boxing;
mod calls;
mod collected;
mod compiled;
mod exit;
mod frames;
mod free;
mod free_list;
mod generators;
mod plan;
mod recursion;
pub mod unwinding;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

pub use ballast::{hold_ballast, insist};
pub use boxing::{box_float, box_int};
pub use calls::{Entry, GONE, call, run_in_interpreter, set_entry_finder};
pub use collected::{free_spare_instances, new_instance, new_tuple, reuse_generator};
pub use compiled::{Compiled, Draft, ExitInfo, RegionAddresses, Shell};
pub use exit::set_exit_hook;
pub use frames::{push as push_frame, unlink as unlink_frame};
pub use free::release;
pub use generators::set_resume_finder;

use super::frame::Thread;
use super::helpers;
use super::object::Obj;
use super::sys::{Ptr, imports, layout};
use crate::compiler::codegen::{Addresses, Routine, Stub, Symbol};
use crate::compiler::settings::Settings;
use crate::loader::{self, Error, Executable};

imports! {
    fn PyInterpreterState_Main() -> Ptr;
    fn _Py_HandlePending(thread: Thread) -> i32;
}

/// Prepares the runtime, once the symbols and helpers are bound. The error names what is missing.
pub fn bind() -> Result<(), &'static str> {
    INTERPRETER.store(PyInterpreterState_Main().0, Relaxed);
    free::bind()
}

static INTERPRETER: AtomicUsize = AtomicUsize::new(0);

/// The main interpreter, which is the only one that runs compiled code.
#[inline]
fn interpreter() -> Ptr {
    Ptr(INTERPRETER.load(Relaxed))
}

/// The address of a routine.
fn routine(routine: Routine) -> usize {
    let function = match routine {
        Routine::Exit => exit::leave as *const (),
        Routine::Call => calls::call_in_frame as _,
        Routine::Resume => generators::resume as _,
        Routine::Free => free::free as _,
        Routine::FreePlain => free::free_plain as _,
        Routine::BoxInt => boxing::box_int_and_refill as _,
        Routine::BoxFloat => boxing::box_float_and_refill as _,
        Routine::PushFrame => frames::allocate_for_current_thread as _,
        Routine::PopFrame => frames::deallocate as _,
        Routine::HandleEvents => handle_events as _,
        Routine::StressCheck => lucky as _,
    };
    function as usize
}

extern "C" fn handle_events(thread: Thread) -> usize {
    usize::from(_Py_HandlePending(thread) != 0)
}

/// False about once in 64 times, in a sequence that is the same in every run.
extern "C" fn lucky(_: usize) -> usize {
    static STATE: AtomicU32 = AtomicU32::new(1);
    let state = STATE.load(Relaxed).wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
    STATE.store(state, Relaxed);
    usize::from(state >> 26 != 0)
}

/// The symbols that all regions share.
struct Shared {
    stubs: Vec<Executable>,
}

impl Shared {
    /// Compiles the stubs on first use.
    fn get(settings: &Settings) -> Result<&'static Shared, Error> {
        static SHARED: OnceLock<Shared> = OnceLock::new();
        if let Some(shared) = SHARED.get() {
            return Ok(shared);
        }
        let mut shared = Shared { stubs: Vec::new() };
        for stub in Stub::ALL {
            shared.stubs.push(loader::load_stub(stub, layout(), &shared, settings.perf)?);
        }
        Ok(SHARED.get_or_init(|| shared))
    }
}

impl Addresses for Shared {
    fn address(&self, symbol: Symbol) -> usize {
        static STUB_WORD: AtomicUsize = AtomicUsize::new(0);
        match symbol {
            Symbol::Helper(helper) => helpers::address(helper),
            Symbol::Routine(name) => routine(name),
            Symbol::Stub(stub) => self.stubs[stub.index()].address(),
            Symbol::Known(known) => Obj::from(known).0.0,
            Symbol::StubWord => STUB_WORD.as_ptr() as usize,
            Symbol::Interpreter => interpreter().0,
            Symbol::Validity | Symbol::Counters | Symbol::Context => unreachable!("{symbol:?} belongs to a region"),
        }
    }
}
