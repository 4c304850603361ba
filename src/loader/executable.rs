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
use crate::os::code_pages::Pages;

/// Gives a module its pages, and shares them with the [`Executable`], which outlives the module.
#[derive(Clone, Debug, Default)]
struct Provider(Arc<Mutex<Vec<Pages>>>);

impl Provider {
    fn pages(&self) -> MutexGuard<'_, Vec<Pages>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl JITMemoryProvider for Provider {
    fn allocate(&mut self, size: usize, _align: u64, _kind: JITMemoryKind) -> io::Result<*mut u8> {
        let pages = Pages::new(size)?;
        let start = pages.addresses().start;
        self.pages().push(pages);
        Ok(start as *mut u8)
    }

    unsafe fn free_memory(&mut self) {
        self.pages().clear();
    }

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        self.pages().iter().try_for_each(Pages::make_executable).map_err(|err| ModuleError::Allocation { err })
    }
}

/// A function in this process's memory. Dropping it frees the code, which must not be running.
#[derive(Debug)]
pub struct Executable {
    code: Range<usize>,
    /// Where to call it. Only under an emulator is that not where the code is.
    entry: usize,
    _registration: Option<Registration>,
    provider: Provider,
}

impl Executable {
    pub(super) fn new(name: &str, isa: &OwnedTargetIsa, blob: &Blob, settings: &Settings) -> Result<Executable, Error> {
        let Blob { bytes, alignment, signature, relocations, unwind, .. } = blob;
        let classify = |wrap: fn(io::Error) -> Error| {
            move |error| match error {
                ModuleError::Allocation { err } => wrap(err),
                other => codegen::Error::new(other).into(),
            }
        };
        let provider = Provider::default();
        let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
        builder.memory_provider(Box::new(provider.clone()));
        let mut module = JITModule::new(builder);

        settings.enter(Stage::Memory);
        // Under `perf record`, the module writes this name to the perf map.
        let id = module.declare_function(name, Linkage::Local, signature).map_err(classify(Error::Memory))?;
        module.define_function_bytes(id, (*alignment).into(), bytes, relocations).map_err(classify(Error::Memory))?;

        settings.enter(Stage::Protect);
        module.finalize_definitions().map_err(classify(Error::Protect))?;
        let start = module.get_finalized_function(id) as usize;
        let code = start..start + bytes.len();
        let is_region = signature.call_conv == isa.default_call_conv();
        let (entry, registration) = match Emulator::preloaded() {
            Some(emulator) => (emulator.install(bytes, is_region), None),
            None => (start, Registration::new(name, code.clone(), unwind, &**isa)),
        };
        Ok(Executable { code, entry, _registration: registration, provider })
    }

    pub fn address(&self) -> usize {
        self.entry
    }

    /// The size of its pages.
    pub fn memory_size(&self) -> usize {
        self.provider.pages().iter().map(|pages| pages.addresses().len()).sum()
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are readable and unchanging for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.code.start as *const u8, self.code.len()) }
    }
}
