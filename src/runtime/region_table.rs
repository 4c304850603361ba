//! How compiled code finds the region for a call or for a generator that it resumes.

use std::cell::{Cell, RefCell};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Record, RegionFn, Slab, run_in_interpreter};
use crate::cpython::Code;
use crate::cpython::bytecode::InstrPtr;

const RECENT: usize = 256;

type Answer = (Option<InstrPtr>, Option<RegionFn>);

pub struct RegionTable {
    /// By the `RESUME` that each starts after.
    regions: RefCell<FxHashMap<InstrPtr, RegionFn>>,
    /// A direct-mapped cache of what `regions` has answered, also where there is no region.
    recent: [Cell<Answer>; RECENT],
    /// The pointers through which compiled code runs a frame of a callee that it knows. Invalid code may still hold
    /// the address of one, so the memory is used again but never freed.
    call_cells: RefCell<FxHashMap<Code, Record<Cell<RegionFn>>>>,
    slab: Slab<Cell<RegionFn>>,
}

impl RegionTable {
    pub(super) const fn empty() -> RegionTable {
        RegionTable {
            regions: RefCell::new(FxHashMap::with_hasher(FxBuildHasher)),
            recent: [const { Cell::new((None, None)) }; RECENT],
            call_cells: RefCell::new(FxHashMap::with_hasher(FxBuildHasher)),
            slab: Slab::empty(),
        }
    }

    #[inline(always)]
    pub(super) fn after(&self, resume: InstrPtr) -> Option<RegionFn> {
        let (cached, region) = self.recent(resume).get();
        if cached == Some(resume) { region } else { self.look_up(resume) }
    }

    #[inline(always)]
    fn recent(&self, resume: InstrPtr) -> &Cell<Answer> {
        // Code objects are aligned, so the starts of functions differ only in their higher bits.
        &self.recent[((resume.address() >> 1) ^ (resume.address() >> 9)) % RECENT]
    }

    #[inline(never)]
    fn look_up(&self, resume: InstrPtr) -> Option<RegionFn> {
        let region = self.regions.borrow().get(&resume).copied();
        self.recent(resume).set((Some(resume), region));
        region
    }

    fn with_call_cell<R>(&'static self, code: Code, action: impl FnOnce(&Cell<RegionFn>) -> R) -> R {
        let new = || self.slab.take(|| Cell::new(run_in_interpreter as RegionFn));
        action(self.call_cells.borrow_mut().entry(code).or_insert_with(new))
    }

    /// The address of the pointer to the region for the code's start, or else to the interpreter.
    pub fn call_cell_address(&'static self, code: Code) -> usize {
        self.with_call_cell(code, |cell| cell.as_ptr() as usize)
    }

    /// Says which region starts after a `RESUME`.
    ///
    /// # Safety
    ///
    /// The region was compiled for that point, and is taken out again before it or the code is freed.
    pub unsafe fn insert(&'static self, code: Code, resume: u32, region: RegionFn) {
        self.regions.borrow_mut().insert(code.instruction(resume), region);
        self.recent(code.instruction(resume)).take();
        if !code.suspends() {
            self.with_call_cell(code, |cell| cell.set(region));
        }
    }

    pub fn remove(&self, code: Code, resume: u32) {
        self.regions.borrow_mut().remove(&code.instruction(resume));
        self.recent(code.instruction(resume)).take();
        self.call_cells.borrow().get(&code).inspect(|cell| cell.set(run_in_interpreter));
    }

    /// For code that has no region any more, and is about to die.
    pub fn forget(&self, code: Code) {
        self.call_cells.borrow_mut().remove(&code);
    }
}
