//! What the JIT keeps for one code object.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::entry::Entry;
use super::{Generation, guarded, hosted, jit, rota, sampler};
use crate::cpython::bytecode::{self, Decoded};
use crate::cpython::executors::{Sentinel, Site};
use crate::cpython::frame::Thread;
use crate::cpython::object::Obj;
use crate::cpython::sys::c;
use crate::cpython::{runtime, watchers};
use crate::engine::policy::{Callee, EntryKind};
use crate::layout::Key;
use crate::reasons::Reason;
use crate::uops::Known;

/// The pointer through which compiled code runs a frame of some code. Invalid code may still hold its address, so
/// the memory is reused but never freed.
pub(super) struct EntryCell(&'static AtomicUsize);

static SPARE_CELLS: Mutex<Vec<&'static AtomicUsize>> = Mutex::new(Vec::new());

impl EntryCell {
    fn new() -> EntryCell {
        let spare = SPARE_CELLS.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let cell = EntryCell(spare.unwrap_or_else(|| Box::leak(Box::default())));
        cell.set(None);
        cell
    }

    /// Points it at a region, or else at the interpreter.
    pub fn set(&self, region: Option<runtime::Entry>) {
        self.0.store(region.unwrap_or(runtime::run_in_interpreter) as usize, Relaxed);
    }
}

impl Drop for EntryCell {
    fn drop(&mut self) {
        self.set(None);
        SPARE_CELLS.lock().unwrap_or_else(PoisonError::into_inner).push(self.0);
    }
}

pub struct Unit {
    /// Not a reference: the unit is discarded when the code dies.
    pub code: Obj,
    pub(super) cell: EntryCell,
    entries: OnceCell<Vec<Rc<Entry>>>,
    /// Whether every entry that should have sites has them.
    pub(super) armed: Cell<bool>,
    pub(super) generation: RefCell<Option<Rc<Generation>>>,
    /// How often its compiled code has been discarded.
    pub(super) setbacks: Cell<u32>,
    pub(super) called_natively: Cell<bool>,
    /// The time for which samples have found it running, and found it near the top of the stack.
    pub(super) own_time: Cell<Duration>,
    pub(super) total_time: Cell<Duration>,
    pub(super) route: hosted::Route,
    callee: Cell<Option<Callee>>,
    lines: OnceCell<Box<[u32]>>,
    /// What the probe of that name has found, outside a generator and in one. It reads all the code, and every loop asks.
    pub strong_locals: [OnceCell<i64>; 2],
}

pub fn unit(code: Obj) -> Rc<Unit> {
    let new = || Unit {
        code,
        cell: EntryCell::new(),
        entries: OnceCell::new(),
        armed: Cell::new(false),
        generation: RefCell::new(None),
        setbacks: Cell::new(0),
        called_natively: Cell::new(false),
        own_time: Cell::default(),
        total_time: Cell::default(),
        route: hosted::Route::default(),
        callee: Cell::new(None),
        lines: OnceCell::new(),
        strong_locals: Default::default(),
    };
    jit().units.borrow_mut().entry(code).or_insert_with(|| Rc::new(new())).clone()
}

/// The address of a code object's [`EntryCell`].
pub(super) fn entry_cell(code: Obj) -> usize {
    unit(code).cell.0.as_ptr() as usize
}

/// Compiled code is going to call this code through its entry cell, which is slow until it has a region.
pub fn expect_native_calls(thread: Thread, unit: &Rc<Unit>) {
    if !unit.called_natively.replace(true) {
        unit.entries().iter().filter(|entry| entry.kind != EntryKind::Loop).for_each(|entry| entry.revive());
    }
    unit.arm(thread);
}

impl Unit {
    /// For code that was made unheard by the code watchers.
    pub fn notice_new_code(code: Obj) {
        code_event(c(Key::PY_CODE_EVENT_CREATE) as i32, code);
    }

    pub fn line(&self, offset: u32) -> u32 {
        if self.code.is_hidden_code() {
            0
        } else {
            self.lines.get_or_init(|| bytecode::lines(self.code))[offset as usize]
        }
    }

    /// What the code alone says about inlining it.
    pub fn as_callee(&self) -> Callee {
        let add = |callee: Callee, instruction: Decoded| Callee {
            instructions: callee.instructions + 1,
            has_loop: callee.has_loop || instruction.is(Key::op_JUMP_BACKWARD),
            ..callee
        };
        let callee =
            self.callee.get().unwrap_or_else(|| bytecode::instructions(self.code).fold(Callee::default(), add));
        self.callee.set(Some(callee));
        callee
    }

    pub fn stop_inlining(&self) {
        self.callee.set(Some(Callee { leaves: true, ..self.as_callee() }));
    }

    pub(super) fn entries(&self) -> &[Rc<Entry>] {
        self.entries.get().map_or(&[], Vec::as_slice)
    }

    /// As [`Unit::entries`], but finds them if that has not been done.
    pub(super) fn all_entries(self: &Rc<Unit>) -> &[Rc<Entry>] {
        self.entries.get_or_init(|| self.find_entries())
    }

    /// Puts sites on the code, unless it has them, a host installs them or a tool is watching it. Says whether it did.
    pub(super) fn arm(self: &Rc<Unit>, thread: Thread) -> bool {
        let is_exempt = self.armed.get() || hosted::is_hosted() || self.code.is(Known::InitCleanup);
        if is_exempt || bytecode::obstacle(thread, self.code).is_some() || guard_sites().is_none() {
            return false;
        }
        if self.entries.get().is_none() {
            self.all_entries().iter().for_each(|entry| rota::excuse(entry, 2));
        }
        self.entries().iter().for_each(Entry::attach);
        self.armed.set(true);
        true
    }

    fn find_entries(self: &Rc<Unit>) -> Vec<Rc<Entry>> {
        let flags = [Key::CO_GENERATOR, Key::CO_COROUTINE, Key::CO_ASYNC_GENERATOR];
        let suspends = flags.into_iter().any(|flag| bytecode::has_flag(self.code, flag));
        let site = |instruction: Decoded| {
            if instruction.is(Key::op_JUMP_BACKWARD) {
                Some((instruction.position.end - instruction.oparg, EntryKind::Loop, instruction))
            } else if suspends {
                instruction.resumes_generator().then_some((instruction.position.end, EntryKind::Resume, instruction))
            } else {
                instruction.starts_function().then_some((instruction.position.end, EntryKind::Function, instruction))
            }
        };
        let mut sites: Vec<_> = bytecode::instructions(self.code).filter_map(site).collect();
        sites.sort_by_key(|site| site.0);
        let entry = |sites: &[(u32, EntryKind, Decoded)]| {
            Rc::new(Entry::new(self, sites[0].1, sites[0].0, sites.iter().map(|site| site.2).collect()))
        };
        sites.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(entry).collect()
    }

    /// The generation to record into, unless memory has run out.
    pub(super) fn current_generation(self: &Rc<Unit>) -> Option<Rc<Generation>> {
        let current = self.generation.borrow().clone();
        current.or_else(|| Generation::begin(self))
    }

    fn discard(&self, reason: Reason) {
        let generation = self.generation.borrow().clone();
        generation.inspect(|generation| generation.invalidate(reason));
    }

    /// Leaves the code as if the JIT had never seen it.
    pub(super) fn give_back(&self) {
        self.discard(Reason::Disabled);
        Site::detach_all(self.code);
    }
}

/// The word of the sentinel that stands for all sites. No generation has this number.
pub(super) const ALL_SITES: usize = 0;

/// CPython removes all its executors before it installs a frame evaluator, which may be a copy of the interpreter that
/// cannot run them. It does not know of our sites, so one sentinel listens on their behalf.
fn guard_sites() -> Option<()> {
    static SENTINEL: Mutex<Option<Sentinel>> = Mutex::new(None);
    let mut sentinel = SENTINEL.lock().unwrap_or_else(PoisonError::into_inner);
    if !sentinel.as_ref().is_some_and(Sentinel::has_room) {
        *sentinel = Some(Sentinel::new(ALL_SITES)?);
    }
    Some(())
}

pub(super) fn disarm_all() {
    let units: Vec<_> = jit().units.borrow().values().cloned().collect();
    units.iter().flat_map(|unit| unit.entries()).for_each(|entry| entry.detach());
}

/// Takes a code watcher for the life of the process.
pub(super) fn watch_code_objects() -> Result<(), &'static str> {
    static WATCHING: OnceLock<()> = OnceLock::new();
    if WATCHING.get().is_none() {
        watchers::add_code_watcher(code_event)?;
    }
    WATCHING.get_or_init(|| ());
    Ok(())
}

extern "C" fn code_event(event: i32, code: Obj) -> i32 {
    let jit = jit();
    if i64::from(event) == c(Key::PY_CODE_EVENT_DESTROY) {
        let unit = jit.units.borrow_mut().remove(&code);
        unit.inspect(|unit| unit.discard(Reason::CodeFreed));
    } else if jit.enabled.get() && jit.arms_everything() && !sampler::yields_to_cpython(Thread::current()) {
        guarded("arm", || unit(code).arm(Thread::current()));
    }
    0
}
