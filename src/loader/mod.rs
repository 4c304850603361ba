//! Puts the compiler's machine code into this process, and makes it known to debuggers and profilers.
//!
//! The work has two halves. [`generate`] only computes, so it can run as an [`arena::Task`] that may be dropped at any
//! allocation. [`install`] maps pages, takes locks and writes files, so it runs outside the arena.

mod emulator;
mod executable;
mod tools;

use std::sync::OnceLock;

use cranelift_codegen::isa::OwnedTargetIsa;
pub use emulator::Emulator;
pub use executable::Executable;

use self::tools::Line;
use crate::arena::{self, Limits};
use crate::compiler::codegen::{self, Addresses, Generated, Origins, Spills, Stub, Target};
use crate::compiler::ir::Region;
use crate::compiler::settings::{Perf, Settings, Stage};
use crate::compiler::trace::{StepId, Trace};
use crate::layout::Layout;
pub use crate::os::code_pages::{Packing, may_make_code};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Codegen(#[from] codegen::Error),
    #[error("no memory for code: {0}")]
    Memory(std::io::Error),
    #[error("code cannot be made executable: {0}")]
    Protect(std::io::Error),
    #[error(transparent)]
    Arena(#[from] arena::Error),
}

/// A region in this process's memory.
#[derive(Debug)]
pub struct Loaded {
    pub code: Executable,
    /// Empty unless the settings ask for them.
    pub origins: Origins,
    pub spills: Spills,
    pub is_single_pass: bool,
}

/// This machine, with every extension that it has.
fn host_isa(verify: bool) -> Result<OwnedTargetIsa, Error> {
    static ISAS: [OnceLock<OwnedTargetIsa>; 2] = [const { OnceLock::new() }; 2];
    let cell = &ISAS[usize::from(verify)];
    if let Some(isa) = cell.get() {
        return Ok(isa.clone());
    }
    let isa = match Emulator::preloaded() {
        Some(_) => Target::Aarch64.isa(verify)?,
        None => codegen::configure_isa(&cranelift_native::builder().map_err(codegen::Error::new)?, verify)?,
    };
    Ok(cell.get_or_init(|| isa).clone())
}

/// Makes what [`generate`] would otherwise make on first use, so that it can run as an [`arena::Task`].
pub fn prepare(settings: &Settings) -> Result<(), Error> {
    host_isa(settings.verify).map(drop)
}

/// Compiles a region for this machine.
pub fn generate(
    region: &Region,
    trace: &Trace,
    addresses: &dyn Addresses,
    settings: &Settings,
) -> Result<Generated, Error> {
    settings.enter(Stage::Codegen);
    Ok(codegen::generate(&*host_isa(settings.verify)?, region, trace, addresses, settings)?)
}

/// Puts a region's code into executable memory, and tells the native tools of it.
pub fn install(generated: Generated, trace: &Trace, settings: &Settings, packing: Packing) -> Result<Loaded, Error> {
    let Generated { blob, origins, spills, is_single_pass } = generated;
    let line = |offset, step| {
        let step = trace.step(step);
        let code = trace.constants().code(step.code).expect("a step's code is a code object");
        (code, Line { offset, file: &code.file, number: step.position.line })
    };
    let (root, start) = line(0, StepId(0));
    let name = format!("py::{}:{}:{}", root.name, start.file, start.number).replace(char::is_control, " ");
    let code = Executable::new(&name, &host_isa(settings.verify)?, &blob, settings, packing)?;
    if let Some(format) = settings.perf {
        let mut lines: Vec<_> = origins.iter().map(|(range, origin)| line(range.start, origin.step).1).collect();
        lines.dedup_by_key(|line| (line.file, line.number));
        tools::announce(format, &name, code.bytes(), &lines);
    }
    Ok(Loaded { code, origins, spills, is_single_pass })
}

/// Compiles a region into this process.
pub fn load(region: &Region, trace: &Trace, addresses: &dyn Addresses, settings: &Settings) -> Result<Loaded, Error> {
    install(generate(region, trace, addresses, settings)?, trace, settings, Packing::OWN_PAGES)
}

/// Compiles a stub into this process. The stubs before it in [`Stub::ALL`] must have addresses.
pub fn load_stub(
    stub: Stub,
    layout: &'static Layout,
    addresses: &dyn Addresses,
    perf: Option<Perf>,
    packing: Packing,
) -> Result<Executable, Error> {
    let (isa, name) = (host_isa(false)?, format!("uoplift::{stub:?}"));
    // SAFETY: compiling only computes its result.
    let blob = unsafe { arena::run(Limits::SMALL, || codegen::generate_stub(&*isa, stub, layout, addresses)) }??;
    let code = Executable::new(&name, &isa, &blob, &Settings::default(), packing)?;
    if let Some(format) = perf {
        tools::announce(format, &name, code.bytes(), &[]);
    }
    Ok(code)
}
