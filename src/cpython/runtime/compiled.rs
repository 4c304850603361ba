//! A compiled region: its code, and the data that its exits need.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Shared;
use super::plan::Plan;
use crate::compiler::codegen::{Addresses, Generated, Origins, Symbol};
use crate::compiler::ir::{Exit, ExitId, ExitKind, FrameSnapshot, Region, Snapshot};
use crate::compiler::settings::Settings;
use crate::compiler::trace::{ConstId, Constants, StepId, Trace};
use crate::loader::{self, Error, Loaded};

/// A number that changes only under the GIL.
#[repr(transparent)]
#[derive(Debug, Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(super) fn bump(&self) {
        self.0.store(self.get() + 1, Relaxed);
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
    pub plan: OnceLock<Box<Plan>>,
}

/// The code refers to this by its address, so it stays in its box. Drop it only when it is not running.
#[derive(Debug)]
pub struct Compiled {
    pub(super) loaded: Loaded,
    /// Only what its exits need.
    pub(super) region: Region,
    pub(super) constants: Constants,
    /// The code of the outermost frame.
    pub(super) root: ConstId,
    pub(super) counters: Box<Counters>,
    pub(super) exit_states: Box<[ExitState]>,
    memory_size: usize,
    tag: usize,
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
    context: usize,
}

impl Addresses for RegionAddresses {
    fn address(&self, symbol: Symbol) -> usize {
        match symbol {
            Symbol::Validity => self.validity,
            Symbol::Counters => self.counters,
            Symbol::Context => self.context,
            _ => self.shared.address(symbol),
        }
    }
}

/// The parts of a [`Compiled`] whose addresses are in its code.
pub struct Shell {
    place: Box<MaybeUninit<Compiled>>,
    counters: Box<Counters>,
    shared: &'static Shared,
    validity: usize,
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
    /// `validity` is the address of the byte that `IsValid` reads.
    pub fn new(validity: usize, settings: &Settings) -> Result<Shell, Error> {
        loader::prepare(settings)?;
        Ok(Shell { place: Box::new_uninit(), counters: Box::default(), shared: Shared::get(settings)?, validity })
    }

    pub fn addresses(&self) -> RegionAddresses {
        let (counters, context) = (&raw const *self.counters as usize, self.place.as_ptr() as usize);
        RegionAddresses { shared: self.shared, validity: self.validity, counters, context }
    }

    /// `tag` is for the caller to know the region by.
    pub fn fill(self, draft: Draft, trace: &Trace, tag: usize, settings: &Settings) -> Result<Box<Compiled>, Error> {
        let (Shell { place, mut counters, .. }, Draft { code, region }) = (self, draft);
        let loaded = loader::install(code, trace, settings)?;
        counters.address = loaded.code.address();
        let exit_states: Box<[_]> = region.exits.iter().map(|_| ExitState::default()).collect();
        let memory_size =
            loaded.code.memory_size() + loaded.spills.memory_size() + heap_size(&region) + size_of_val(&*exit_states);
        let constants = trace.constants().clone();
        let root = trace.steps()[0].code;
        Ok(Box::write(place, Compiled { loaded, region, constants, root, counters, exit_states, memory_size, tag }))
    }
}

impl Compiled {
    /// Makes a [`Shell`] and a [`Draft`], and fills the one with the other.
    pub fn build(
        region: Region,
        trace: &Trace,
        validity: usize,
        tag: usize,
        settings: &Settings,
    ) -> Result<Box<Compiled>, Error> {
        let shell = Shell::new(validity, settings)?;
        let draft = Draft::new(region, trace, &shell.addresses(), settings)?;
        shell.fill(draft, trace, tag, settings)
    }

    /// The address of the region's function, an [`super::Entry`].
    pub fn entry(&self) -> usize {
        self.loaded.code.address()
    }

    pub fn code(&self) -> &[u8] {
        self.loaded.code.bytes()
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

    pub fn tag(&self) -> usize {
        self.tag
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
        self.counters.came_back.0.store(if is_suspended { count | SUSPENDED } else { count }, Relaxed);
    }

    /// Whether the code is on some thread's stack. Ask with the GIL held.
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
