//! The addresses that all regions share.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use super::{Runtime, boxing, calls, float_status, frames, free, generators, helpers};
use crate::compiler::codegen::{Addresses, Routine, Stub, Symbol};
use crate::compiler::settings::Settings;
use crate::cpython::{self, Frame, Gil, Thread};
use crate::loader::{self, Error, Executable, Packing};

/// For code that is loaded at once, without letting go of the GIL.
pub(super) fn packing(_: Gil) -> Packing {
    // SAFETY: only this runtime packs code. Its code runs with the GIL, and whatever that calls takes the GIL back before
    // it returns.
    unsafe { Packing::shared_pages() }
}

/// The compile thread reads it, without the GIL.
pub(super) struct Shared {
    stubs: Vec<Executable>,
    stub_word: &'static AtomicUsize,
}

impl Shared {
    /// Compiles the stubs on first use.
    pub fn get(gil: Gil, settings: &Settings) -> Result<&'static Shared, Error> {
        static SHARED: (OnceLock<Shared>, AtomicUsize) = (OnceLock::new(), AtomicUsize::new(0));
        if let Some(shared) = SHARED.0.get() {
            return Ok(shared);
        }
        let mut shared = Shared { stubs: Vec::new(), stub_word: &SHARED.1 };
        for stub in Stub::ALL {
            shared.stubs.push(loader::load_stub(stub, cpython::layout(), &shared, settings.perf, packing(gil))?);
        }
        Ok(SHARED.0.get_or_init(|| shared))
    }
}

impl Addresses for Shared {
    fn address(&self, symbol: Symbol) -> usize {
        let function = match symbol {
            Symbol::Helper(helper) => return helpers::address(helper),
            Symbol::Stub(stub) => return self.stubs[stub.index()].address(),
            Symbol::Known(known) => return cpython::known_address(known),
            Symbol::StubWord => return self.stub_word.as_ptr() as usize,
            Symbol::FloatStatus => return float_status::address(),
            Symbol::Interpreter => return cpython::interpreter_address(),
            Symbol::FreeLists => return cpython::free_lists_address(),
            Symbol::Routine(Routine::Call) => calls::call_in_frame as *const (),
            Symbol::Routine(Routine::Resume) => generators::resume as _,
            Symbol::Routine(Routine::Free) => free::free as _,
            Symbol::Routine(Routine::FreePlain) => free::free_plain as _,
            Symbol::Routine(Routine::BoxInt) => boxing::box_int_and_refill as _,
            Symbol::Routine(Routine::BoxFloat) => boxing::box_float_and_refill as _,
            Symbol::Routine(Routine::PushFrame) => frames::allocate as _,
            Symbol::Routine(Routine::PopFrame) => frames::deallocate as _,
            Symbol::Routine(Routine::HandleEvents) => handle_events as _,
            Symbol::Routine(Routine::StressCheck) => stress_check as _,
            Symbol::Routine(Routine::ResetFloatStatus) => float_status::reset_for_compiled_code as _,
            Symbol::Routine(Routine::Square) => square as _,
            Symbol::Routine(Routine::Exit) | Symbol::Validity | Symbol::Counters | Symbol::Context => {
                unreachable!("{symbol:?} belongs to a region")
            }
        };
        function as usize
    }
}

extern "C" fn handle_events(thread: Thread) -> usize {
    Frame::with_stale_counts(|| thread.frame(), || thread.events_raise().into())
}

unsafe extern "C" fn square(bits: u64) -> u64 {
    // SAFETY: compiled code runs with the GIL.
    helpers::square_as_power(unsafe { Gil::assume() }, f64::from_bits(bits)).to_bits()
}

/// False about once in 64 times, in a sequence that is the same in every run.
unsafe extern "C" fn stress_check(_: usize) -> usize {
    // SAFETY: compiled code runs with the GIL.
    let state = &Runtime::get(unsafe { Gil::assume() }).stress;
    state.update(|state| state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    usize::from(state.get() >> 26 != 0)
}
