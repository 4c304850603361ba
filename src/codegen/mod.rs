//! From a counted region to machine code, with Cranelift as instruction selector and register allocator.
//!
//! Nothing here touches an interpreter: offsets come from the trace's layout and addresses from [`Addresses`].

mod emit;
mod lower;
mod memory;
mod spills;
mod stubs;
mod symbols;
mod target;

use std::cell::RefCell;
use std::ops::Range;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use cranelift_frontend::FunctionBuilderContext;
pub use memory::Executable;
pub use spills::{Place, Spills};
pub use symbols::{Addresses, Routine, StandIns, Stub, Symbol};
pub use target::Target;

use self::emit::Emitter;
use crate::ir::{Origin, Region};
use crate::layout::Layout;
use crate::settings::{Settings, Stage};
use crate::trace::Trace;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Cranelift refused the code: {0}")]
    Cranelift(String),
    #[error("no memory for code: {0}")]
    Memory(std::io::Error),
    #[error("code cannot be made executable: {0}")]
    Protect(std::io::Error),
}

/// The uops that ranges of a region's code came from, in ascending order.
pub type Origins = Vec<(Range<u32>, Origin)>;

/// The uop that the code at an offset came from.
pub fn origin_at(origins: &Origins, offset: u32) -> Option<Origin> {
    let (range, origin) = origins.get(origins.partition_point(|(range, _)| range.end <= offset))?;
    range.contains(&offset).then_some(*origin)
}

/// The machine code of a region. It is position independent.
#[derive(Debug)]
pub struct Assembly {
    pub bytes: Vec<u8>,
    pub origins: Origins,
    pub spills: Spills,
}

/// Compiles a region for people to read, with stand-ins for the runtime's addresses.
pub fn assemble(region: &Region, trace: &Trace, target: Target) -> Result<Assembly, Error> {
    assemble_with(region, trace, target, &StandIns)
}

/// Compiles a region for a runtime that may be on another machine.
pub fn assemble_with(
    region: &Region,
    trace: &Trace,
    target: Target,
    addresses: &dyn Addresses,
) -> Result<Assembly, Error> {
    let isa = target.isa()?;
    let spills = Spills::plan(region, trace);
    let origins = RefCell::new(Vec::new());
    let build = |emitter: Emitter| lower::region(emitter, region, trace, &spills, Some(&mut origins.borrow_mut()));
    let finish = |context: &Context| Ok((bytes_of(context), locate(context, &origins.borrow())));
    let (bytes, origins) = compile(&*isa, trace.layout(), addresses, build, finish)?;
    Ok(Assembly { bytes, origins, spills })
}

/// Compiles a stub for a runtime that may be on another machine.
pub fn assemble_stub(
    stub: Stub,
    layout: &'static Layout,
    target: Target,
    addresses: &dyn Addresses,
) -> Result<Vec<u8>, Error> {
    compile(&*target.isa()?, layout, addresses, |emitter| stubs::build(emitter, stub), |code| Ok(bytes_of(code)))
}

/// A region in this process's memory.
#[derive(Debug)]
pub struct Loaded {
    pub code: Executable,
    /// Empty unless the settings ask for them.
    pub origins: Origins,
    pub spills: Spills,
}

/// Compiles a region into this process.
pub fn load(region: &Region, trace: &Trace, addresses: &dyn Addresses, settings: &Settings) -> Result<Loaded, Error> {
    settings.enter(Stage::Codegen);
    let isa = target::host_isa(settings.verify)?;
    let spills = Spills::plan(region, trace);
    let origins = RefCell::new(Vec::new());
    let build = |emitter: Emitter| {
        lower::region(emitter, region, trace, &spills, settings.origins.then_some(&mut origins.borrow_mut()));
    };
    let finish =
        |context: &Context| Ok((Executable::new(&isa, context, settings)?, locate(context, &origins.borrow())));
    let (code, origins) = compile(&*isa, trace.layout(), addresses, build, finish)?;
    Ok(Loaded { code, origins, spills })
}

/// Compiles a stub into this process. The stubs before it in [`Stub::ALL`] must have addresses.
pub fn load_stub(stub: Stub, layout: &'static Layout, addresses: &dyn Addresses) -> Result<Executable, Error> {
    let isa = target::host_isa(false)?;
    let place = |context: &Context| Executable::new(&isa, context, &Settings::default());
    compile(&*isa, layout, addresses, |emitter| stubs::build(emitter, stub), place)
}

/// Builds one function, compiles it, and hands the result to `finish`.
fn compile<T>(
    isa: &dyn TargetIsa,
    layout: &'static Layout,
    addresses: &dyn Addresses,
    build: impl FnOnce(Emitter),
    finish: impl FnOnce(&Context) -> Result<T, Error>,
) -> Result<T, Error> {
    thread_local! {
        /// Allocations to reuse. They are taken out while in use, so a panic leaves no half-built state behind.
        static SPARE: RefCell<Option<Box<(Context, FunctionBuilderContext)>>> = const { RefCell::new(None) };
    }
    let mut state = SPARE.take().unwrap_or_else(|| Box::new((Context::new(), FunctionBuilderContext::new())));
    let (context, builder) = &mut *state;
    build(Emitter::new(&mut context.func, builder, isa, layout, addresses));
    context
        .compile(isa, &mut ControlPlane::default())
        .map_err(|error| Error::Cranelift(format!("{:?}", error.inner)))?;
    let result = finish(context);
    context.clear();
    SPARE.set(Some(state));
    result
}

fn compiled(context: &Context) -> &CompiledCode {
    context.compiled_code().expect("the function has been compiled")
}

fn bytes_of(context: &Context) -> Vec<u8> {
    compiled(context).code_buffer().to_vec()
}

/// The source locations of the compiled function are indices into `origins`.
fn locate(context: &Context, origins: &[Origin]) -> Origins {
    let located = compiled(context).buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default());
    located.map(|range| (range.start..range.end, origins[range.loc.bits() as usize])).collect()
}
