//! A function in executable memory.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_jit::{BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule};
use cranelift_module::{Linkage, Module, ModuleError, ModuleResult, default_libcall_names};

use super::Error;
use super::emulator::Emulator;
use super::tools::Registration;
use crate::compiler::codegen::{self, Blob};
use crate::compiler::settings::{Settings, Stage};
use crate::os::code_pages::{ALIGNMENT, Packing, Room};

/// Gives a module the room for its one function. The [`Executable`] takes that over, and outlives the module.
#[derive(Clone, Debug)]
struct Provider(Arc<Mutex<Option<Room>>>, Packing);

impl Provider {
    fn room(&self) -> MutexGuard<'_, Option<Room>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl JITMemoryProvider for Provider {
    fn allocate(&mut self, size: usize, alignment: u64, _kind: JITMemoryKind) -> io::Result<*mut u8> {
        let mut room = self.room();
        assert!(room.is_none() && alignment as usize <= ALIGNMENT);
        Ok(room.insert(Room::new(size, self.1)?).addresses().start as *mut u8)
    }

    unsafe fn free_memory(&mut self) {
        self.room().take();
    }

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        self.room().iter_mut().try_for_each(Room::make_executable).map_err(|err| ModuleError::Allocation { err })
    }
}

/// A function in this process's memory. Dropping it frees the code, which must not be running.
#[derive(Debug)]
pub struct Executable {
    code: Range<usize>,
    /// Where to call it. Only under an emulator is that not where the code is.
    entry: usize,
    _registration: Option<Registration>,
    room: Room,
}

impl Executable {
    pub(super) fn new(
        name: &str,
        isa: &OwnedTargetIsa,
        blob: &Blob,
        settings: &Settings,
        packing: Packing,
    ) -> Result<Executable, Error> {
        let Blob { bytes, alignment, signature, relocations, direct_calls, unwind } = blob;
        let classify = |wrap: fn(io::Error) -> Error| {
            move |error| match error {
                ModuleError::Allocation { err } => wrap(err),
                other => codegen::Error::new(other).into(),
            }
        };
        let provider = Provider(Arc::default(), packing);
        let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
        builder.memory_provider(Box::new(provider.clone()));
        let mut module = JITModule::new(builder);

        settings.enter(Stage::Memory);
        // Under `perf record`, the module writes this name to the perf map.
        let id = module.declare_function(name, Linkage::Local, signature).map_err(classify(Error::Memory))?;
        module.define_function_bytes(id, (*alignment).into(), bytes, relocations).map_err(classify(Error::Memory))?;
        if let Some(code) = provider.room().as_mut().and_then(Room::bytes_mut) {
            direct_calls.iter().for_each(|call| call.relax(code));
        }

        settings.enter(Stage::Protect);
        module.finalize_definitions().map_err(classify(Error::Protect))?;
        let start = module.get_finalized_function(id) as usize;
        let code = start..start + bytes.len();
        let is_region = signature.call_conv == isa.default_call_conv();
        let (entry, registration) = match Emulator::preloaded() {
            Some(emulator) => (emulator.install(bytes, is_region), None),
            None => (start, Registration::new(name, code.clone(), unwind, &**isa)),
        };
        let room = provider.room().take().expect("the function has been defined");
        Ok(Executable { code, entry, _registration: registration, room })
    }

    pub fn address(&self) -> usize {
        self.entry
    }

    pub fn memory_size(&self) -> usize {
        self.room.addresses().len()
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are readable and unchanging for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.code.start as *const u8, self.code.len()) }
    }
}
