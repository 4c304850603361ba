//! From a counted region to machine code, with Cranelift as instruction selector and register allocator.
//!
//! The code is plain data, which the loader puts into memory. Nothing here touches an interpreter or the process:
//! offsets come from the trace's layout and addresses from [`Addresses`].

mod blob;
mod emit;
mod lower;
mod parts;
mod schedule;
mod single_pass;
mod spills;
mod stack;
mod stubs;
mod symbols;
mod target;

use std::ops::Range;

pub use blob::{Blob, Unwind};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use cranelift_frontend::FunctionBuilderContext;
pub use parts::cut_long_blocks;
pub use spills::{Source, SpillLocation, Spills};
pub use stack::StackShare;
pub use symbols::{Addresses, CALLEE_RAISED, HAS_STACK_REFS, Routine, StandIns, Stub, Symbol};
pub use target::{Target, configure_isa};
use target_lexicon::Architecture;

use self::emit::Emitter;
use self::lower::Lowerer;
use self::schedule::Schedule;
use crate::compiler::ir::{Origin, Region};
use crate::compiler::settings::{Perf, Settings};
use crate::compiler::trace::Trace;
use crate::layout::Layout;

#[derive(Clone, Debug, thiserror::Error)]
#[error("Cranelift refused the code: {0}")]
pub struct Error(String);

impl Error {
    pub fn new(problem: impl ToString) -> Error {
        Error(problem.to_string())
    }
}

/// The uops that ranges of a region's code came from, in ascending order.
pub type Origins = Vec<(Range<u32>, Origin)>;

/// The uop that the code at an offset came from.
pub fn origin_at(origins: &Origins, offset: u32) -> Option<Origin> {
    let (range, origin) = origins.get(origins.partition_point(|(range, _)| range.end <= offset))?;
    range.contains(&offset).then_some(*origin)
}

/// The machine code of a region. It is position independent.
#[derive(Clone, Debug)]
pub struct Assembly {
    pub bytes: Vec<u8>,
    pub origins: Origins,
}

/// Compiles a region for people to read, with stand-ins for the runtime's addresses.
pub fn assemble(region: &Region, trace: &Trace, target: Target) -> Result<Assembly, Error> {
    let (isa, settings) = (target.isa(cfg!(debug_assertions))?, Settings::default());
    let Generated { blob, origins, .. } = generate_for(&*isa, region, trace, &StandIns, &settings, true)?;
    Ok(Assembly { bytes: blob.bytes, origins })
}

/// A region's code, and what its exits and the tools need to know of it.
#[derive(Clone)]
pub struct Generated {
    pub blob: Blob,
    /// Empty unless the settings ask for them.
    pub origins: Origins,
    pub spills: Spills,
    pub is_single_pass: bool,
}

/// Compiles a region for a runtime that has these addresses.
pub fn generate(
    isa: &dyn TargetIsa,
    region: &Region,
    trace: &Trace,
    addresses: &dyn Addresses,
    settings: &Settings,
) -> Result<Generated, Error> {
    let wants_origins = settings.origins || settings.perf == Some(Perf::Jitdump);
    generate_for(isa, region, trace, addresses, settings, wants_origins)
}

fn generate_for(
    isa: &dyn TargetIsa,
    region: &Region,
    trace: &Trace,
    addresses: &dyn Addresses,
    settings: &Settings,
    wants_origins: bool,
) -> Result<Generated, Error> {
    let tries_one_pass = settings.single_pass && isa.triple().architecture == Architecture::X86_64;
    if tries_one_pass
        && let Some(generated) = generate_in_one_pass(isa, region, trace, addresses, settings, wants_origins)
    {
        return Ok(generated);
    }
    let schedule = Schedule::new(region, settings.part_size());
    let spills = Spills::plan(region, trace, &schedule);
    let mut lowerer = Lowerer::new(region, trace, &schedule, &spills, settings);
    let mut function = |part: Option<usize>| {
        let build = |emitter: Emitter| lowerer.function(emitter, part, wants_origins);
        compile(isa, trace.layout(), addresses, build, |context, origins| {
            Ok((Blob::new(context, isa), locate(context, &origins)))
        })
    };
    let (mut blob, mut origins) = function(None)?;
    for part in (0..schedule.parts.ranges.len()).filter(|_| !schedule.parts.is_whole()) {
        let (code, located) = function(Some(part))?;
        let start = blob.append(part, code);
        origins.extend(located.into_iter().map(|(range, origin)| (start + range.start..start + range.end, origin)));
    }
    Ok(Generated { blob, origins, spills, is_single_pass: false })
}

fn generate_in_one_pass(
    isa: &dyn TargetIsa,
    region: &Region,
    trace: &Trace,
    addresses: &dyn Addresses,
    settings: &Settings,
    wants_origins: bool,
) -> Option<Generated> {
    /// It needs so much less memory than Cranelift for each instruction.
    const ECONOMY: usize = 4;
    let schedule = Some(Schedule::new(region, ECONOMY * settings.part_size())).filter(|it| it.parts.is_whole())?;
    let (spills, mut function, mut context) =
        (Spills::plan(region, trace, &schedule), Function::new(), FunctionBuilderContext::new());
    let mut intrinsics = Vec::new();
    let emitter =
        Emitter::new(&mut function, &mut context, isa, trace.layout(), addresses).with_intrinsics(&mut intrinsics);
    let origins = Lowerer::new(region, trace, &schedule, &spills, settings).function(emitter, None, wants_origins);
    if settings.verify {
        cranelift_codegen::verify_function(&function, isa).expect("the lowering makes valid code");
    }
    let runtime = addresses.address(Symbol::Routine(Routine::Exit));
    let mut code = single_pass::compile(&function, &intrinsics, runtime, wants_origins)?;
    let located = code.locations.drain(..).filter(|(_, location)| !location.is_default());
    let origins = located.map(|(range, location)| (range, origins[location.bits() as usize])).collect();
    Some(Generated {
        blob: Blob::of_single_pass(code, function.signature.clone()),
        origins,
        spills,
        is_single_pass: true,
    })
}

/// Compiles a stub. The stubs before it in [`Stub::ALL`] must have addresses.
pub fn generate_stub(
    isa: &dyn TargetIsa,
    stub: Stub,
    layout: &'static Layout,
    addresses: &dyn Addresses,
) -> Result<Blob, Error> {
    compile(isa, layout, addresses, |emitter| stubs::build(emitter, stub), |context, ()| Ok(Blob::new(context, isa)))
}

/// Builds one function, compiles it, and hands the result to `finish`.
fn compile<B, T>(
    isa: &dyn TargetIsa,
    layout: &'static Layout,
    addresses: &dyn Addresses,
    build: impl FnOnce(Emitter) -> B,
    finish: impl FnOnce(&Context, B) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut context = Context::new();
    let built = build(Emitter::new(&mut context.func, &mut FunctionBuilderContext::new(), isa, layout, addresses));
    context.compile(isa, &mut ControlPlane::default()).map_err(|error| Error(format!("{:?}", error.inner)))?;
    finish(&context, built)
}

fn compiled(context: &Context) -> &CompiledCode {
    context.compiled_code().expect("the function has been compiled")
}

/// The source locations of the compiled function are indices into `origins`.
fn locate(context: &Context, origins: &[Origin]) -> Origins {
    let located = compiled(context).buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default());
    located.map(|range| (range.start..range.end, origins[range.loc.bits() as usize])).collect()
}
