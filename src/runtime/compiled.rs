//! A compiled region: its code, and the data that its exits need.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use super::plan::Plan;
use super::symbols::Shared;
use super::{Completion, RegionFn, TakenExit, exit};
use crate::compiler::codegen::{Addresses, Generated, Origins, Routine, Symbol};
use crate::compiler::ir::{Exit, ExitId, ExitKind, FrameSnapshot, Region, Snapshot};
use crate::compiler::settings::Settings;
use crate::compiler::trace::{ConstId, Constants, StepId, Trace};
use crate::cpython::{Code, Gil, Obj};
use crate::loader::{self, Error, Loaded};

/// What keeps a compiled region, and decides what follows its exits. Its address is in the code.
pub trait RegionOwner {
    fn compiled(&self) -> &Compiled;

    /// It is not called if the outermost frame has returned, nor if a callee has left its frames to the interpreter.
    fn after_exit(&self, exit: TakenExit) -> Completion;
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
    address: usize,
    came_back: Counter,
}

/// The bit of `came_back` that makes the region leave.
const SUSPENDED: u64 = 1 << 63;

#[derive(Debug, Default)]
pub(super) struct ExitState {
    pub count: Counter,
    pub plan: OnceCell<Box<Plan>>,
}

/// Drop it only when it is not running.
#[derive(Debug)]
pub struct Compiled {
    pub(super) loaded: Loaded,
    /// Only what its exits need.
    pub(super) region: Region,
    constants: Constants,
    /// The code of the outermost frame.
    root: ConstId,
    pub(super) counters: Box<Counters>,
    pub(super) exit_states: Box<[ExitState]>,
    memory_size: usize,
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
    counters: Box<Counters>,
    addresses: RegionAddresses,
}

/// The rest, as plain data. Making it needs no GIL and changes nothing.
#[derive(Clone)]
pub struct Draft {
    code: Generated,
    region: Region,
}

impl Draft {
    /// Compiles a counted region.
    pub fn new(
        region: Region,
        trace: &Trace,
        addresses: &RegionAddresses,
        settings: &Settings,
    ) -> Result<Draft, Error> {
        Ok(Draft { code: loader::generate(&region, trace, addresses, settings)?, region: only_exits(region) })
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
        let counters = Box::<Counters>::default();
        let addresses = RegionAddresses {
            shared: Shared::get(gil, settings)?,
            validity: validity.as_ptr() as usize,
            counters: &raw const *counters as usize,
            owner: std::ptr::from_ref(owner) as usize,
            exit: exit::leave::<O> as *const () as usize,
        };
        Ok(Shell { counters, addresses })
    }

    pub fn addresses(&self) -> RegionAddresses {
        self.addresses
    }

    pub fn fill(self, draft: Draft, trace: &Trace, settings: &Settings) -> Result<Compiled, Error> {
        let (Shell { mut counters, .. }, Draft { code, region }) = (self, draft);
        let loaded = loader::install(code, trace, settings)?;
        counters.address = loaded.code.address();
        let exit_states: Box<[_]> = region.exits.iter().map(|_| ExitState::default()).collect();
        let memory_size =
            loaded.code.memory_size() + loaded.spills.memory_size() + heap_size(&region) + size_of_val(&*exit_states);
        let constants = trace.constants().clone();
        let root = trace.steps()[0].code;
        Ok(Compiled { loaded, region, constants, root, counters, exit_states, memory_size })
    }
}

impl Compiled {
    pub fn function(&self) -> RegionFn {
        // SAFETY: the code generator gives a region this signature.
        unsafe { std::mem::transmute::<usize, RegionFn>(self.loaded.code.address()) }
    }

    /// For a region that is running, whose frames keep alive the code that they run.
    pub(super) fn code_object(&self, id: ConstId) -> Code {
        // SAFETY: see above. The constants of a trace that runs are live objects.
        unsafe { Obj::at(self.constants[id].address).cast() }
    }

    pub(super) fn root_code(&self) -> Code {
        self.code_object(self.root)
    }

    pub fn code(&self) -> &[u8] {
        self.loaded.code.bytes()
    }

    pub fn is_single_pass(&self) -> bool {
        self.loaded.is_single_pass
    }

    pub fn code_size(&self) -> usize {
        self.code().len()
    }

    /// About how many bytes it holds, in whole pages of code and on the heap.
    pub fn memory_size(&self) -> usize {
        self.memory_size
    }

    pub fn addresses(&self) -> Range<usize> {
        let Range { start, end } = self.code().as_ptr_range();
        start as usize..end as usize
    }

    /// Empty unless the settings asked for them.
    pub fn origins(&self) -> &Origins {
        &self.loaded.origins
    }

    /// How often the region has been entered.
    pub fn entries(&self) -> u64 {
        self.counters.entered.get()
    }

    /// How often it has been at its start, if it has not called itself there without counting.
    pub fn passes(&self) -> Option<u64> {
        (!self.region.recurses).then(|| self.entries() + (self.counters.came_back.get() & !SUSPENDED))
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

    #[inline]
    pub fn exit(&self, id: ExitId) -> ExitInfo {
        let exit = &self.region[id];
        let frames = self.region[exit.snapshot].frames.len();
        ExitInfo { step: exit.step, kind: exit.kind, frames, count: self.exit_states[id.0 as usize].count.get() }
    }

    pub fn exits(&self) -> impl Iterator<Item = (ExitId, ExitInfo)> {
        (0..self.exit_states.len() as u32).map(|index| (ExitId(index), self.exit(ExitId(index))))
    }
}

/// Drops the blocks, and the contents of the snapshots that optimization has left without an exit.
fn only_exits(mut region: Region) -> Region {
    let mut is_used = vec![false; region.snapshots.len()];
    for block in region.block_order().into_iter().map(|id| &region[id]) {
        for exit in block.insts.iter().filter_map(|inst| inst.exit).chain(block.end.exit()) {
            is_used[region[exit].snapshot.0 as usize] = true;
        }
    }
    for (snapshot, is_used) in region.snapshots.iter_mut().zip(is_used) {
        if !is_used {
            *snapshot = Snapshot::default();
        }
    }
    let mut kept = Region::default();
    (kept.values, kept.snapshots, kept.exits) = (region.values, region.snapshots, region.exits);
    (kept.recurses, kept.tracked) = (region.recurses, region.tracked);
    kept
}

fn heap_size(region: &Region) -> usize {
    fn of<T>(items: &[T], inner: impl Fn(&T) -> usize) -> usize {
        size_of_val(items) + items.iter().map(inner).sum::<usize>()
    }
    let frame = |frame: &FrameSnapshot| size_of_val(&*frame.slots);
    let snapshot = |snapshot: &Snapshot| of(&snapshot.frames, frame) + size_of_val(&*snapshot.virtuals);
    let exit = |exit: &Exit| size_of_val(&*exit.dying) + size_of_val(&*exit.owned);
    size_of_val(&*region.values) + of(&region.snapshots, snapshot) + of(&region.exits, exit)
}
