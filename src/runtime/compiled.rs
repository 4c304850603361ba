//! A compiled region: its code, and the data that its exits need.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use super::exit_table::ExitTable;
use super::plan::Plan;
use super::symbols::{Shared, packing};
use super::{Completion, Record, RegionFn, Runtime, TakenExit, exit};
use crate::compiler::codegen::{Addresses, Generated, Origins, Routine, Symbol};
use crate::compiler::ir::{ExitId, ExitKind, Region};
use crate::compiler::settings::Settings;
use crate::compiler::trace::{ALLOCATION_OVERHEAD, ConstId, StepId, Trace};
use crate::cpython::{Code, Gil, Obj};
use crate::loader::{self, Error, Executable, Loaded};

/// What keeps a compiled region, and decides what follows its exits. Its address is in the code.
pub trait RegionOwner {
    fn compiled(&self) -> &Compiled;

    /// It is not called if the outermost frame has returned, nor if a callee has left its frames to the interpreter.
    fn after_exit(&self, exit: TakenExit) -> Completion;

    /// [`Compiled::memory_size`] has risen. The frames are not whole, so this must call nothing of CPython's.
    fn has_grown(&self) {}
}

#[repr(transparent)]
#[derive(Debug, Default)]
pub(super) struct Counter(Cell<u64>);

impl Counter {
    fn get(&self) -> u64 {
        self.0.get()
    }

    #[inline]
    pub(super) fn bump(&self) {
        self.0.update(|count| count + 1);
    }
}

/// As [`Symbol::Counters`] describes them.
#[repr(C)]
#[derive(Debug, Default)]
pub(super) struct Counters {
    entered: Counter,
    /// By a return or an exit.
    pub(super) left: Counter,
    address: Cell<usize>,
    came_back: Counter,
    instructions: Counter,
}

/// The bit of `came_back` that makes the region leave.
const SUSPENDED: u64 = 1 << 63;

/// The counts at which the region's owner last looked at an exit, and next will.
#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub last: u64,
    pub next: u64,
}

/// What is kept for an exit once it has been taken.
#[derive(Debug)]
pub(super) struct ExitState {
    pub count: Counter,
    pub plan: Plan,
    pub kind: ExitKind,
    step: StepId,
    frames: usize,
    look: Cell<Look>,
}

impl ExitState {
    #[inline]
    fn info(&self) -> ExitInfo {
        ExitInfo { step: self.step, kind: self.kind, frames: self.frames, count: self.count.get() }
    }
}

/// Drop it only when it is not running.
#[derive(Debug)]
pub struct Compiled {
    code: Executable,
    origins: Origins,
    pub(super) table: ExitTable,
    /// See [`Region::recurses`].
    pub(super) recurses: bool,
    is_single_pass: bool,
    /// The address of the outermost frame's code.
    root: usize,
    pub(super) counters: Record<Counters>,
    exit_states: Box<[OnceCell<Box<ExitState>>]>,
    memory_size: Cell<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExitInfo {
    pub step: StepId,
    pub kind: ExitKind,
    /// How many frames it leaves to the interpreter, the root included, unless that has ended.
    pub frames: usize,
    /// How often it has been taken.
    pub count: u64,
}

#[derive(Clone, Copy)]
pub struct RegionAddresses {
    shared: &'static Shared,
    validity: usize,
    counters: usize,
    owner: usize,
    exit: usize,
}

impl Addresses for RegionAddresses {
    fn address(&self, symbol: Symbol) -> usize {
        match symbol {
            Symbol::Validity => self.validity,
            Symbol::Counters => self.counters,
            Symbol::Context => self.owner,
            Symbol::Routine(Routine::Exit) => self.exit,
            _ => self.shared.address(symbol),
        }
    }
}

/// The parts of a [`Compiled`] whose addresses are in its code.
pub struct Shell {
    counters: Record<Counters>,
    addresses: RegionAddresses,
}

// SAFETY: a shell only travels with its job, which is made, finished and dropped with the GIL.
unsafe impl Send for Shell {}

/// The rest, as plain data. Making it needs no GIL and changes nothing.
#[derive(Clone)]
pub struct Draft {
    code: Generated,
    table: ExitTable,
    recurses: bool,
}

impl Draft {
    /// Compiles a counted region.
    pub fn new(
        mut region: Region,
        trace: &Trace,
        addresses: &RegionAddresses,
        settings: &Settings,
    ) -> Result<Draft, Error> {
        region.drop_unused_exits();
        let code = loader::generate(&region, trace, addresses, settings)?;
        Ok(Draft { table: ExitTable::new(&region, trace, &code.spills), code, recurses: region.recurses })
    }
}

impl Shell {
    /// Compiled code leaves once `validity` is cleared. That and the owner must stay in place while the code can run.
    pub fn new<O: RegionOwner>(
        gil: Gil,
        owner: &O,
        validity: &Cell<bool>,
        settings: &Settings,
    ) -> Result<Shell, Error> {
        loader::prepare(settings)?;
        let counters = Runtime::get(gil).counters.take(Counters::default);
        let Counters { entered, left, came_back, instructions, address: _ } = &*counters;
        [entered, left, came_back, instructions].iter().for_each(|counter| counter.0.set(0));
        let addresses = RegionAddresses {
            shared: Shared::get(gil, settings)?,
            validity: validity.as_ptr() as usize,
            counters: &raw const *counters as usize,
            owner: std::ptr::from_ref(owner) as usize,
            exit: Shell::exit_routine::<O>(),
        };
        Ok(Shell { counters, addresses })
    }

    pub fn exit_routine<O: RegionOwner>() -> usize {
        exit::leave::<O> as *const () as usize
    }

    pub fn addresses(&self) -> RegionAddresses {
        self.addresses
    }

    pub fn fill(self, gil: Gil, draft: Draft, trace: &Trace, settings: &Settings) -> Result<Compiled, Error> {
        let (Shell { counters, .. }, Draft { code, table, recurses }) = (self, draft);
        let Loaded { code, origins, spills: _, is_single_pass } = loader::install(code, trace, settings, packing(gil))?;
        counters.address.set(code.address());
        let exit_states: Box<[_]> = (0..table.count()).map(|_| OnceCell::new()).collect();
        let memory_size = Cell::new(code.memory_size() + table.memory_size() + size_of_val(&*exit_states));
        let root = trace.constants()[trace.steps()[0].code].address;
        Ok(Compiled { code, origins, table, recurses, is_single_pass, root, counters, exit_states, memory_size })
    }
}

impl Compiled {
    pub fn function(&self) -> RegionFn {
        // SAFETY: the code generator gives a region this signature.
        unsafe { std::mem::transmute::<usize, RegionFn>(self.code.address()) }
    }

    /// For a region that is running, whose frames keep alive the code that they run.
    pub(super) fn code_object(&self, id: ConstId) -> Code {
        // SAFETY: see above. The constants of a trace that runs are live objects.
        unsafe { Obj::at(self.table.code_address(id)).cast() }
    }

    /// Likewise.
    pub(super) fn root_code(&self) -> Code {
        // SAFETY: as for `code_object`.
        unsafe { Obj::at(self.root).cast() }
    }

    pub fn code(&self) -> &[u8] {
        self.code.bytes()
    }

    pub fn is_single_pass(&self) -> bool {
        self.is_single_pass
    }

    pub fn code_size(&self) -> usize {
        self.code().len()
    }

    /// About how many bytes it holds, in code and on the heap.
    pub fn memory_size(&self) -> usize {
        self.memory_size.get()
    }

    pub fn addresses(&self) -> Range<usize> {
        let Range { start, end } = self.code().as_ptr_range();
        start as usize..end as usize
    }

    /// Empty unless the settings asked for them.
    pub fn origins(&self) -> &Origins {
        &self.origins
    }

    /// How often the region has been entered.
    pub fn entries(&self) -> u64 {
        self.counters.entered.get()
    }

    /// Zero unless the settings had it count them.
    pub fn instructions(&self) -> u64 {
        self.counters.instructions.get()
    }

    /// How often it has been at its start, if it has not called itself there without counting.
    pub fn passes(&self) -> Option<u64> {
        (!self.recurses).then(|| self.entries() + (self.counters.came_back.get() & !SUSPENDED))
    }

    /// While it is suspended, a run that is under way leaves when it next comes back to its start.
    pub fn set_suspended(&self, is_suspended: bool) {
        let count = self.counters.came_back.get() & !SUSPENDED;
        self.counters.came_back.0.set(if is_suspended { count | SUSPENDED } else { count });
    }

    /// Whether the code is on some thread's stack.
    pub fn is_running(&self) -> bool {
        self.entries() != self.counters.left.get()
    }

    #[inline(always)]
    pub(super) fn state(&self, id: ExitId) -> Option<&ExitState> {
        self.exit_states[id.0 as usize].get().map(Box::as_ref)
    }

    #[inline(always)]
    pub(super) fn taken(&self, id: ExitId) -> &ExitState {
        self.state(id).expect("the exit has been taken")
    }

    /// For an exit that is being taken for the first time.
    pub(super) fn unpack(&self, id: ExitId) -> &ExitState {
        let exit = self.table.unpack(id);
        let (plan, frames) = (Plan::new(self, &exit), exit.snapshot.frames.len());
        self.memory_size.update(|size| size + ALLOCATION_OVERHEAD + size_of::<ExitState>() + plan.memory_size());
        let (count, look) = Default::default();
        let state = ExitState { count, plan, kind: exit.kind, step: exit.step, frames, look };
        self.exit_states[id.0 as usize].get_or_init(|| Box::new(state))
    }

    /// For an exit that has been taken.
    #[inline(always)]
    pub fn exit(&self, id: ExitId) -> (ExitInfo, &Cell<Look>) {
        let state = self.taken(id);
        (state.info(), &state.look)
    }

    pub fn exits_taken(&self) -> impl Iterator<Item = ExitInfo> {
        self.exit_states.iter().filter_map(|state| Some(state.get()?.info())).filter(|exit| exit.count > 0)
    }
}
