//! The places at which compiled code is entered, and what the interpreter calls when it reaches one.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::region::Region;
use super::{Generation, Unit, compile, guarded, jit, sampler, sweep};
use crate::cpython::bytecode::{self, Decoded};
use crate::cpython::executors::{Site, site_entry};
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::recorder::{Halt, Recorder};
use crate::cpython::runtime;
use crate::cpython::sys::Ptr;
use crate::engine::policy::{self, EntryKind, Exploration};
use crate::engine::stats::Location;
use crate::layout::Key;
use crate::settings::Stage;
use crate::trace::{Link, StepId};

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    /// Arrivals are counted, and now and then recorded.
    Exploring(Exploration),
    /// Its first or next version is in the queue.
    Queued,
    Compiled,
    /// It keeps the region that it has.
    Final,
    /// It has no sites, until its function has run for this long in all.
    Dropped(Duration),
}

/// The start of a function, or the head of a loop.
pub struct Entry {
    /// That of the installed region.
    machine_code: Cell<Option<runtime::Entry>>,
    serves_natively: Cell<bool>,
    /// Arrivals until the next visit, while there is no region.
    countdown: Cell<u32>,
    /// The first instruction, which comes after the one that a site replaces.
    start: Ptr,
    local_count: i64,
    pub unit: Weak<Unit>,
    pub kind: EntryKind,
    /// The offset of `start`.
    pub head: u32,
    /// The instructions that lead here.
    sites: Vec<Decoded>,
    pub stack_depth: Cell<u32>,
    pub phase: Cell<Phase>,
    region: RefCell<Option<Rc<Region>>>,
    /// Regions compiled in the current generation.
    pub versions: Cell<u32>,
    /// Arrivals and exits since it was queued.
    pub heat: Cell<u64>,
    drops: Cell<u32>,
    /// Recorders that are at work on it. Recursion nests them.
    recorders: Cell<u32>,
}

/// Each takes a few kilobytes of the C stack, which Python recursion otherwise does not use.
const MAX_NESTED_RECORDERS: u32 = 4;
/// How often a queued entry notes that it is still being reached.
const HEAT_INTERVAL: u32 = 256;

site_entry!(site_reached => arrive);

extern "C" fn arrive(site: Site, frame: Frame, stack_pointer: Ptr, thread: Thread) -> Ptr {
    // SAFETY: a site owns a reference to its entry. Both may be gone once other code has run.
    let entry = unsafe { &*(site.word() as *const Entry) };
    if let Some(machine_code) = entry.machine_code.get() {
        frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot(entry.local_count));
        return run_region(machine_code, frame, thread);
    }
    frame.set(Key::_PyInterpreterFrame_stackpointer, stack_pointer);
    match entry.countdown.get() {
        0 | 1 => visit(site, thread),
        left => {
            entry.countdown.set(left - 1);
            entry.start
        }
    }
}

/// The region that runs a new frame of this code, if a native caller may use it.
pub fn native_entry(code: Obj) -> Option<runtime::Entry> {
    let site = Site::at(code, code.get(Key::PyCodeObject__co_firsttraceable))?;
    // SAFETY: a site owns a reference to its entry.
    let entry = unsafe { &*(site.word() as *const Entry) };
    entry.machine_code.get().filter(|_| entry.serves_natively.get())
}

#[inline]
fn run_region(machine_code: runtime::Entry, frame: Frame, thread: Thread) -> Ptr {
    let word = machine_code(frame, thread);
    if word & 1 == 1 {
        return Ptr(word - 1);
    }
    let caller = thread.frame();
    let top: Ptr = caller.get(Key::_PyInterpreterFrame_stackpointer);
    top.write(StackRef::stolen(Obj(Ptr(word))));
    caller.set(Key::_PyInterpreterFrame_stackpointer, top.offset(8));
    caller.resume_point()
}

#[cold]
#[inline(never)]
fn visit(site: Site, thread: Thread) -> Ptr {
    let entry = site.word() as *const Entry;
    // SAFETY: the word came from `Rc::into_raw`, and the site still owns that reference.
    let entry = unsafe {
        Rc::increment_strong_count(entry);
        Rc::from_raw(entry)
    };
    let mut next = entry.start;
    guarded("record", || entry.visit(thread, &mut next));
    next
}

pub fn site_gone(word: usize) {
    // SAFETY: the word came from `Rc::into_raw`, and this is the end of the site that owned it.
    let entry = unsafe { Rc::from_raw(word as *const Entry) };
    if let Some(unit) = entry.unit.upgrade().filter(|_| !matches!(entry.phase.get(), Phase::Dropped(_))) {
        unit.armed.set(false);
        sampler::notice_disarming();
    }
}

impl Entry {
    pub fn new(unit: &Rc<Unit>, kind: EntryKind, head: u32, sites: Vec<Decoded>) -> Entry {
        Entry {
            machine_code: Cell::new(None),
            serves_natively: Cell::new(false),
            countdown: Cell::new(policy::entry_threshold(&jit().options(), kind, 0)),
            start: bytecode::address(unit.code, head),
            local_count: unit.code.get::<i32>(Key::PyCodeObject_co_nlocalsplus).into(),
            unit: Rc::downgrade(unit),
            kind,
            head,
            sites,
            stack_depth: Cell::new(0),
            phase: Cell::new(Phase::Exploring(Exploration::default())),
            region: RefCell::new(None),
            versions: Cell::new(0),
            heat: Cell::new(0),
            drops: Cell::new(0),
            recorders: Cell::new(0),
        }
    }

    pub fn location(&self, unit: &Unit) -> Location {
        const MAX_LENGTH: usize = 4096;
        let text = |member| unit.code.get::<Obj>(member).text(MAX_LENGTH);
        let first_line = unit.code.get(Key::PyCodeObject_co_firstlineno);
        let line = Some(unit.line(self.head)).filter(|&line| line != 0 && self.kind == EntryKind::Loop);
        Location {
            file: text(Key::PyCodeObject_co_filename),
            line: line.unwrap_or(first_line),
            function: text(Key::PyCodeObject_co_qualname),
            kind: self.kind.name(),
        }
    }

    /// Installs the sites that are missing.
    pub fn attach(self: &Rc<Entry>) {
        let Some(unit) = self.unit.upgrade().filter(|_| !matches!(self.phase.get(), Phase::Dropped(_))) else { return };
        for instruction in &self.sites {
            if Site::install(unit.code, instruction, site_reached, Rc::as_ptr(self) as usize).is_some() {
                std::mem::forget(self.clone());
            }
        }
    }

    pub fn region(&self) -> Option<Rc<Region>> {
        self.region.borrow().clone()
    }

    /// Makes `region` the code that runs from here. The old one is freed once it is on no stack.
    pub fn set_region(&self, region: Option<Rc<Region>>) {
        self.machine_code.set(region.as_ref().map(|region| region.machine_code()));
        self.serve_native_callers(true);
        jit().dead_regions.borrow_mut().extend(self.region.replace(region));
    }

    /// Whether compiled callers of the function go straight to its region.
    pub fn serve_native_callers(&self, directly: bool) {
        if let Some(unit) = self.unit.upgrade().filter(|_| self.kind == EntryKind::Function) {
            self.serves_natively.set(directly);
            unit.cell.set(self.machine_code.get().filter(|_| directly));
        }
    }

    fn discard_region(&self, reason: &'static str) {
        if let Some(region) = self.region() {
            jit().log(|| format!("discarded {}: {reason}", region.location));
            jit().count(|stats| stats.discarded.add(reason, 1));
            self.set_region(None);
        }
    }

    fn explore_anew(&self) {
        let setbacks = self.unit.upgrade().map_or(0, |unit| unit.setbacks.get());
        self.countdown.set(policy::entry_threshold(&jit().options(), self.kind, setbacks));
        self.phase.set(Phase::Exploring(Exploration::default()));
    }

    /// Its generation has ended.
    pub fn start_over(&self, reason: &'static str) {
        self.discard_region(reason);
        self.versions.set(0);
        if !matches!(self.phase.get(), Phase::Dropped(_)) {
            self.explore_anew();
        }
    }

    /// It cannot be compiled, or not again.
    pub fn stop_growing(self: &Rc<Entry>, reason: &'static str) {
        if self.machine_code.get().is_none() { self.drop_out(reason) } else { self.phase.set(Phase::Final) }
    }

    /// Leaves this place to the interpreter, at no cost to it, for a time that grows with each drop.
    pub fn drop_out(self: &Rc<Entry>, reason: &'static str) {
        let Some(unit) = self.unit.upgrade() else { return };
        jit().log(|| format!("left {} to the interpreter: {reason}", self.location(&unit)));
        jit().count(|stats| stats.left_interpreted.add(reason, 1));
        self.discard_region(reason);
        self.phase.set(Phase::Dropped(unit.own_time.get() + policy::probation(self.drops.get())));
        self.drops.update(|drops| drops + 1);
        Site::all(unit.code).into_iter().filter(|site| site.word() == Rc::as_ptr(self) as usize).for_each(Site::detach);
    }

    /// Gives a dropped entry another chance, when its unit is next armed.
    pub fn revive(&self) {
        if let (Phase::Dropped(_), Some(unit)) = (self.phase.get(), self.unit.upgrade()) {
            self.explore_anew();
            unit.armed.set(false);
        }
    }

    /// The countdown has run out. The thread's frame is at `next`, which is updated as the program runs.
    fn visit(self: &Rc<Entry>, thread: Thread, next: &mut Ptr) {
        self.countdown.set(HEAT_INTERVAL);
        self.heat.update(|heat| heat + u64::from(HEAT_INTERVAL));
        let (Phase::Exploring(exploration), Some(unit)) = (self.phase.get(), self.unit.upgrade()) else { return };
        let options = jit().options();
        sweep();
        if bytecode::obstacle(thread, unit.code).is_some() {
            return;
        }
        let Some(generation) = unit.current_generation() else { return };
        self.countdown.set(exploration.gap(policy::entry_threshold(&options, self.kind, 0)));
        self.stack_depth.set(thread.frame().stack().len() as u32);
        let Some(added) = self.record(&generation, thread, None, next) else {
            return self.stop_growing("fault");
        };
        // A visit further in may have moved things on.
        if let Phase::Exploring(exploration) = self.phase.get()
            && generation.is_valid()
        {
            let exploration = exploration.after_visit(added > 0);
            self.phase.set(Phase::Exploring(exploration));
            if exploration.is_complete(&options) {
                compile::request(self);
            }
        }
    }

    /// Runs the recorder from `next`, and returns how many steps it added. None means a fault.
    pub fn record(
        &self,
        generation: &Generation,
        thread: Thread,
        from: Option<(StepId, Link)>,
        next: &mut Ptr,
    ) -> Option<u32> {
        if self.recorders.get() >= MAX_NESTED_RECORDERS {
            return Some(0);
        }
        let (options, started) = (jit().options(), Instant::now());
        let mut recorder = Recorder::new(generation, &options, thread, self.head, from, *next);
        self.recorders.update(|count| count + 1);
        let halt = guarded("record", || {
            options.settings().enter(Stage::Record);
            recorder.run()
        });
        self.recorders.update(|count| count - 1);
        *next = recorder.next;
        jit().count(|stats| {
            stats.steps_recorded += u64::from(recorder.steps_added);
            stats.record_seconds += started.elapsed().saturating_sub(recorder.time_in_calls);
        });
        if let Halt::Abandoned(reason) = halt? {
            jit().count(|stats| stats.abandoned.add(reason, 1));
        }
        Some(recorder.steps_added)
    }
}
