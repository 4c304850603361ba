//! What compiled code calls: helpers, calls, exits, and making and freeing objects.
//!
//! Compiled code passes no context to most of these, so their state is one static, which the GIL token opens.

mod allocator;
mod boxing;
mod calls;
mod compiled;
mod completion;
mod disposal;
mod exit;
mod exit_table;
pub mod float_status;
mod formatting;
mod frames;
mod free;
mod generators;
pub mod helpers;
pub mod hidden;
pub mod packing;
pub mod patterns;
mod pinned_locals;
mod plan;
mod recursion;
mod region_table;
pub mod reserve;
mod slab;
mod sorting;
mod stack;
mod symbols;
pub mod unwinding;

use std::cell::{Cell, OnceCell, RefCell};

pub use calls::{call, run_in_interpreter};
pub use compiled::{Compiled, Draft, ExitInfo, Look, RegionAddresses, RegionOwner, Shell};
pub use completion::{Completion, CompletionWord, RegionFn};
pub use disposal::Disposal;
pub use exit::TakenExit;
pub use frames::push_frame;
pub use free::release;
pub use generators::resume_natively;
pub use region_table::RegionTable;
pub use slab::{Record, Slab};
pub use stack::{has_stack_room, map_stack_share};

use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{DictMaker, Frame, Gil, GilCell, Obj, Owned, SpareObjects};

pub struct Runtime {
    pub regions: RegionTable,
    pub validity_bytes: Slab<Cell<bool>>,
    counters: Slab<compiled::Counters>,
    pub spares: SpareObjects,
    pub disposals: disposal::Disposals,
    pub pinned_locals: pinned_locals::PinnedLocals,
    patterns: patterns::Patterns,
    dicts: DictMaker,
    attributes: helpers::AttributeCache,
    /// References on their way from a free that met a finalizer to the exit that follows it.
    set_aside: Cell<Vec<Owned>>,
    /// While tools watch exceptions: the frame whose callee has just raised one, and the instruction of that call.
    failed_call: Cell<Option<(Frame, InstrPtr)>>,
    /// See [`recursion`].
    put_off_exits: RefCell<Vec<u64>>,
    epilogue_function: OnceCell<Option<Obj>>,
    step_function: OnceCell<Option<Obj>>,
    search_function: OnceCell<Option<Obj>>,
    /// The state of the sequence that `stress_exits` follows.
    stress: Cell<u32>,
}

static RUNTIME: GilCell<Runtime> = GilCell::new(Runtime {
    regions: RegionTable::empty(),
    validity_bytes: Slab::empty(),
    counters: Slab::empty(),
    spares: SpareObjects::empty(),
    disposals: disposal::Disposals::empty(),
    pinned_locals: pinned_locals::PinnedLocals::empty(),
    patterns: patterns::Patterns::empty(),
    dicts: DictMaker::empty(),
    attributes: helpers::AttributeCache::empty(),
    set_aside: Cell::new(Vec::new()),
    failed_call: Cell::new(None),
    put_off_exits: RefCell::new(Vec::new()),
    epilogue_function: OnceCell::new(),
    step_function: OnceCell::new(),
    search_function: OnceCell::new(),
    stress: Cell::new(1),
});

impl Runtime {
    #[inline(always)]
    pub fn get(gil: Gil) -> &'static Runtime {
        RUNTIME.get(gil)
    }

    /// Frees the objects that it keeps only for speed.
    pub fn clear_caches(&self, gil: Gil) {
        self.attributes.clear();
        self.spares.release(gil);
    }
}
