//! Pages for code. A page belongs to one function, and is never writable and executable at once.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_jit::{BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule};
use cranelift_module::{Linkage, Module, ModuleError, ModuleResult, default_libcall_names};
use memmap2::MmapMut;

use super::Error;
use super::blob::Blob;
use super::emulator::Emulator;
use super::tools::Registration;
use crate::compiler::settings::{Settings, Stage};

/// How much address space is mapped at a time.
const CHUNK: usize = 1 << 20;

/// The writable pages that no function has.
#[derive(Default)]
struct Pool {
    chunks: Vec<MmapMut>,
    /// From the start of each free run to its end. Runs do not touch.
    free: BTreeMap<usize, usize>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { chunks: Vec::new(), free: BTreeMap::new() });

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn take(&mut self, size: usize) -> io::Result<Range<usize>> {
        let (start, end) = match self.free.iter().find(|(start, end)| *end - *start >= size) {
            Some((&start, &end)) => (start, end),
            None => {
                let mut chunk = MmapMut::map_anon(size.max(CHUNK))?;
                let Range { start, end } = chunk.as_mut_ptr_range();
                self.chunks.push(chunk);
                (start as usize, end as usize)
            }
        };
        self.free.remove(&start);
        if start + size < end {
            self.give_back(start + size..end);
        }
        Ok(start..start + size)
    }

    fn give_back(&mut self, run: Range<usize>) {
        let end = self.free.remove(&run.end).unwrap_or(run.end);
        let before = self.free.range(..run.start).next_back().filter(|(_, end)| **end == run.start);
        self.free.insert(before.map_or(run.start, |(&start, _)| start), end);
    }
}

/// A run of pages, which go back to the pool when dropped.
#[derive(Debug)]
struct Pages(Range<usize>);

impl Pages {
    fn new(size: usize) -> io::Result<Pages> {
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        lock(&POOL).take(size.max(1).next_multiple_of(page)).map(Pages)
    }

    fn protect(&self, protection: libc::c_int) -> io::Result<()> {
        // SAFETY: the pages are ours alone, and no Rust reference points into them.
        let status = unsafe { libc::mprotect(self.0.start as *mut libc::c_void, self.0.len(), protection) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn make_executable(&self) -> io::Result<()> {
        unsafe extern "C" {
            /// The compiler's runtime has this on every architecture. On x86-64 it does nothing.
            fn __clear_cache(start: usize, end: usize);
        }
        // SAFETY: the range is mapped.
        unsafe { __clear_cache(self.0.start, self.0.end) };
        self.protect(libc::PROT_READ | libc::PROT_EXEC)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // Pages that cannot be made writable again are given up for good.
        if self.protect(libc::PROT_READ | libc::PROT_WRITE).is_ok() {
            // SAFETY: as for `protect`. This only lets the kernel have the memory back.
            unsafe { libc::madvise(self.0.start as *mut libc::c_void, self.0.len(), libc::MADV_DONTNEED) };
            lock(&POOL).give_back(self.0.clone());
        }
    }
}

/// Whether the system lets this process make pages executable.
pub fn may_make_code() -> bool {
    MmapMut::map_anon(1).and_then(MmapMut::make_exec).is_ok()
}

/// Gives a module its pages, and shares them with the [`Executable`], which outlives the module.
#[derive(Clone, Debug, Default)]
struct Provider(Arc<Mutex<Vec<Pages>>>);

impl JITMemoryProvider for Provider {
    fn allocate(&mut self, size: usize, _align: u64, _kind: JITMemoryKind) -> io::Result<*mut u8> {
        let pages = Pages::new(size)?;
        let start = pages.0.start;
        lock(&self.0).push(pages);
        Ok(start as *mut u8)
    }

    unsafe fn free_memory(&mut self) {
        lock(&self.0).clear();
    }

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        lock(&self.0).iter().try_for_each(Pages::make_executable).map_err(|err| ModuleError::Allocation { err })
    }
}

/// A function in this process's memory. Dropping it frees the code, which must not be running.
#[derive(Debug)]
pub struct Executable {
    code: Range<usize>,
    /// Where to call it. Only under an emulator is that not where the code is.
    entry: usize,
    _registration: Option<Registration>,
    pages: Provider,
}

impl Executable {
    pub(super) fn new(name: &str, isa: &OwnedTargetIsa, blob: &Blob, settings: &Settings) -> Result<Executable, Error> {
        let Blob { bytes, alignment, signature, relocations, unwind, .. } = blob;
        let classify = |wrap: fn(io::Error) -> Error| {
            move |error| match error {
                ModuleError::Allocation { err } => wrap(err),
                other => Error::Cranelift(other.to_string()),
            }
        };
        let pages = Provider::default();
        let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
        builder.memory_provider(Box::new(pages.clone()));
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
            Some(emulator) => (emulator.place(bytes, is_region), None),
            None => (start, Registration::new(name, code.clone(), unwind, &**isa)),
        };
        Ok(Executable { code, entry, _registration: registration, pages })
    }

    pub fn address(&self) -> usize {
        self.entry
    }

    /// The size of its pages.
    pub fn memory_size(&self) -> usize {
        lock(&self.pages.0).iter().map(|pages| pages.0.len()).sum()
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are readable and unchanging for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.code.start as *const u8, self.code.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_runs_merge_and_are_used_again() {
        let mut pool = Pool::default();
        let runs: Vec<_> = (0..3).map(|_| pool.take(CHUNK / 4).unwrap()).collect();
        for index in [0, 2, 1] {
            pool.give_back(runs[index].clone());
        }
        assert_eq!(pool.take(CHUNK).unwrap().start, runs[0].start);
        assert_eq!(pool.chunks.len(), 1);
    }

    #[test]
    fn refused_memory_is_an_error() {
        assert!(Pages::new(1 << 60).is_err());
    }
}
