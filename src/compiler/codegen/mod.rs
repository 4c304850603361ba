//! From a counted region to machine code, with Cranelift as instruction selector and register allocator.
//!
//! Nothing here touches an interpreter: offsets come from the trace's layout and addresses from [`Addresses`].

mod blob;
mod emit;
mod emulator;
mod lower;
mod memory;
mod parts;
mod schedule;
mod spills;
mod stack;
mod stubs;
mod symbols;
mod target;
mod tools;

use std::ops::Range;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use cranelift_frontend::FunctionBuilderContext;
pub use emulator::Emulator;
pub use memory::{Executable, may_make_code};
pub use parts::cut_long_blocks;
pub use spills::{Place, Source, Spills};
pub use stack::StackShare;
pub use symbols::{Addresses, CALLEE_RAISED, HAS_STACK_REFS, Routine, StandIns, Stub, Symbol};
pub use target::Target;

use self::blob::Blob;
use self::emit::Emitter;
use self::lower::Lowerer;
use self::schedule::Schedule;
use self::tools::Line;
use crate::arena::{self, Limits};
use crate::compiler::ir::{Origin, Region};
use crate::compiler::settings::{Perf, Settings, Stage};
use crate::compiler::trace::{StepId, Trace};
use crate::layout::Layout;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Cranelift refused the code: {0}")]
    Cranelift(String),
    #[error("no memory for code: {0}")]
    Memory(std::io::Error),
    #[error("code cannot be made executable: {0}")]
    Protect(std::io::Error),
    #[error(transparent)]
    Arena(#[from] arena::Error),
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
    let Generated { blob, origins, .. } = generate_for(&*isa, region, trace, &StandIns, settings.part_size(), true)?;
    Ok(Assembly { bytes: blob.bytes, origins })
}

/// A region in this process's memory.
#[derive(Debug)]
pub struct Loaded {
    pub code: Executable,
    /// Empty unless the settings ask for them.
    pub origins: Origins,
    pub spills: Spills,
}

/// A region's code for this process, as plain data.
#[derive(Clone)]
pub struct Generated {
    blob: Blob,
    origins: Origins,
    spills: Spills,
}

/// Makes what [`generate`] would otherwise make on first use, so that it can run as an [`arena::Task`].
pub fn prepare(settings: &Settings) -> Result<(), Error> {
    target::host_isa(settings.verify).map(drop)
}

pub fn generate(
    region: &Region,
    trace: &Trace,
    addresses: &dyn Addresses,
    settings: &Settings,
) -> Result<Generated, Error> {
    settings.enter(Stage::Codegen);
    let wants_origins = settings.origins || settings.perf == Some(Perf::Jitdump);
    generate_for(&*target::host_isa(settings.verify)?, region, trace, addresses, settings.part_size(), wants_origins)
}

fn generate_for(
    isa: &dyn TargetIsa,
    region: &Region,
    trace: &Trace,
    addresses: &dyn Addresses,
    part_size: usize,
    wants_origins: bool,
) -> Result<Generated, Error> {
    let schedule = Schedule::new(region, part_size);
    let spills = Spills::plan(region, trace, &schedule);
    let mut lowerer = Lowerer::new(region, trace, &schedule, &spills);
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
    Ok(Generated { blob, origins, spills })
}

impl Generated {
    /// Puts the code into executable memory, and tells the native tools of it.
    pub fn place(self, trace: &Trace, settings: &Settings) -> Result<Loaded, Error> {
        let Generated { blob, origins, spills } = self;
        let line = |offset, step| {
            let step = trace.step(step);
            let code = trace.constants().code(step.code).expect("a step's code is a code object");
            (code, Line { offset, file: &code.file, number: step.position.line })
        };
        let (root, start) = line(0, StepId(0));
        let name = format!("py::{}:{}:{}", root.name, start.file, start.number).replace(char::is_control, " ");
        let code = Executable::new(&name, &target::host_isa(settings.verify)?, &blob, settings)?;
        if let Some(format) = settings.perf {
            let mut lines: Vec<_> = origins.iter().map(|(range, origin)| line(range.start, origin.step).1).collect();
            lines.dedup_by_key(|line| (line.file, line.number));
            tools::announce(format, &name, code.bytes(), &lines);
        }
        Ok(Loaded { code, origins, spills })
    }
}

/// Compiles a region into this process.
pub fn load(region: &Region, trace: &Trace, addresses: &dyn Addresses, settings: &Settings) -> Result<Loaded, Error> {
    generate(region, trace, addresses, settings)?.place(trace, settings)
}

/// Compiles a stub into this process. The stubs before it in [`Stub::ALL`] must have addresses.
pub fn load_stub(
    stub: Stub,
    layout: &'static Layout,
    addresses: &dyn Addresses,
    perf: Option<Perf>,
) -> Result<Executable, Error> {
    let (isa, name) = (target::host_isa(false)?, format!("uoplift::{stub:?}"));
    let generate = || {
        let finish = |context: &Context, ()| Ok(Blob::new(context, &*isa));
        compile(&*isa, layout, addresses, |emitter| stubs::build(emitter, stub), finish).map_err(|it| it.to_string())
    };
    // SAFETY: compiling only computes its result.
    let blob = unsafe { arena::run(Limits::SMALL, generate) }?.map_err(Error::Cranelift)?;
    let code = Executable::new(&name, &isa, &blob, &Settings::default())?;
    if let Some(format) = perf {
        tools::announce(format, &name, code.bytes(), &[]);
    }
    Ok(code)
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
    context
        .compile(isa, &mut ControlPlane::default())
        .map_err(|error| Error::Cranelift(format!("{:?}", error.inner)))?;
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
