//! The places at which compiled code is entered, and what the interpreter calls when it reaches one.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::region::Region;
use super::rota::{self, Duty};
use super::{Generation, Unit, compile, crossing, guarded, hosted, jit, observer, sampler, sweep, trial};
use crate::compiler::settings::Stage;
use crate::compiler::trace::{Link, ProgramPoint, StepId};
use crate::cpython::bytecode::{self, Decoded};
use crate::cpython::executors::{Site, site_entry};
use crate::cpython::frame::{Frame, Thread};
use crate::cpython::object::Obj;
use crate::cpython::recorder::{Halt, Recorder};
use crate::cpython::sys::{Ptr, c};
use crate::cpython::tracers::objects_are_traced;
use crate::cpython::{runtime, worker};
use crate::engine::caution::Activity;
use crate::engine::economy::{self, Account, Search};
use crate::engine::policy::{self, EntryKind};
use crate::engine::stats::Location;
use crate::layout::Key;
use crate::reasons::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Arrivals are counted, and now and then recorded.
    Exploring,
    /// Its first or next version is in the queue.
    Queued,
    Compiled,
    /// It keeps the region that it has.
    Final,
    /// It has no sites, until its function has run for this long in all.
    Dropped(Duration),
}

/// The start of a function, the head of a loop, or a point at which a generator resumes.
pub struct Entry {
    /// That of the installed region.
    machine_code: Cell<Option<runtime::Entry>>,
    /// Arrivals until the next visit, while there is no region.
    countdown: Cell<u32>,
    /// How many arrivals each one counts for.
    pub stride: Cell<u32>,
    pub duty: Duty,
    /// What the countdown started from.
    interval: Cell<u32>,
    pub account: RefCell<Account>,
    /// When its price was first asked for, since the account was last settled.
    pub forgoing_since: Cell<Option<Instant>>,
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
    /// Another entry's region has been seen to include it.
    pub is_covered: Cell<bool>,
    /// The program's age at the last visit, and whether the arrivals before that were rare.
    last_visit: Cell<(Duration, bool)>,
    drops: Cell<u32>,
    /// Recorders that are at work on it. Recursion nests them.
    recorders: Cell<u32>,
}

/// Each takes a few kilobytes of the C stack, which Python recursion otherwise does not use.
const MAX_NESTED_RECORDERS: u32 = 4;
/// The countdown of an entry that is queued, or in the middle of a visit.
const RECOUNT: u32 = 1024;

/// What a run of the recorder found.
pub struct Findings {
    pub search: Search,
    pub saving: f64,
}

site_entry!(site_reached => arrive);

#[inline]
pub(super) extern "C" fn arrive(site: Site, frame: Frame, stack_pointer: Ptr, thread: Thread) -> Ptr {
    crossing::hand_back(reach(site, frame, stack_pointer, thread), frame, thread)
}

/// Runs the site's region or counts the arrival, and gives a word as a region does.
#[inline(always)]
pub(super) fn reach(site: Site, frame: Frame, stack_pointer: Ptr, thread: Thread) -> usize {
    // SAFETY: a site owns a reference to its entry. Both may be gone once other code has run.
    let entry = unsafe { &*(site.word() as *const Entry) };
    // Any operator can recurse through C, and would have a region's or a recorder's frames on the stack at each level.
    if !thread.has_stack_room() || objects_are_traced() {
        frame.set(Key::_PyInterpreterFrame_stackpointer, stack_pointer);
        return crossing::interpret(entry.start);
    }
    if let Some(machine_code) = entry.machine_code.get() {
        frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot(entry.local_count));
        return crossing::run_region(machine_code, frame, thread);
    }
    frame.set(Key::_PyInterpreterFrame_stackpointer, stack_pointer);
    entry.countdown.update(|left| left.saturating_sub(entry.stride.get()));
    crossing::interpret(if entry.countdown.get() == 0 { visit(site, thread) } else { entry.start })
}

/// The region that runs a new frame of this code.
pub fn native_entry(code: Obj) -> Option<runtime::Entry> {
    let site = Site::at(code, code.get(Key::PyCodeObject__co_firsttraceable))?;
    // SAFETY: a site owns a reference to its entry.
    let entry = unsafe { &*(site.word() as *const Entry) };
    entry.machine_code.get()
}

/// The region that continues a generator's frame, which is then made ready for it.
pub fn native_resumption(frame: Frame) -> Option<runtime::Entry> {
    let (code, at): (Obj, Ptr) = (frame.code(), frame.get(Key::_PyInterpreterFrame_instr_ptr));
    // A new generator first discards the `None` that it is sent.
    let is_new = i64::from(at.read::<u8>()) == c(Key::op_POP_TOP) && !frame.stack().last()?.is_strong();
    let site = Site::at(code, bytecode::offset_of(code, at) + u32::from(is_new))?;
    // SAFETY: a site owns a reference to its entry.
    let entry = unsafe { &*(site.word() as *const Entry) };
    let machine_code = entry.machine_code.get().filter(|_| !objects_are_traced())?;
    frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot(entry.local_count));
    Some(machine_code)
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
    if let Some(unit) = entry.unit.upgrade().filter(|_| entry.wants_sites()) {
        unit.armed.set(false);
        sampler::notice_disarming();
        // A host frees compiled code by freeing its executors.
        if hosted::is_hosted() && entry.installed_sites(&unit).next().is_none() {
            entry.start_over(Reason::ExecutorFreed);
        }
    }
}

impl Entry {
    pub fn new(unit: &Rc<Unit>, kind: EntryKind, head: u32, sites: Vec<Decoded>) -> Entry {
        let threshold = policy::entry_threshold(&jit().options(), kind, jit().caution.borrow().doublings());
        Entry {
            machine_code: Cell::new(None),
            countdown: Cell::new(threshold),
            stride: Cell::new(1),
            duty: Duty::default(),
            interval: Cell::new(threshold),
            account: RefCell::default(),
            forgoing_since: Cell::new(None),
            start: bytecode::address(unit.code, head),
            local_count: unit.code.get::<i32>(Key::PyCodeObject_co_nlocalsplus).into(),
            unit: Rc::downgrade(unit),
            kind,
            head,
            sites,
            stack_depth: Cell::new(0),
            phase: Cell::new(Phase::Exploring),
            region: RefCell::new(None),
            versions: Cell::new(0),
            heat: Cell::new(0),
            is_covered: Cell::new(false),
            last_visit: Cell::new((sampler::age(), false)),
            drops: Cell::new(0),
            recorders: Cell::new(0),
        }
    }

    pub fn place(&self) -> ProgramPoint {
        ProgramPoint::start(self.head, self.kind == EntryKind::Function)
    }

    /// Loops that begin before this offset are left to regions of their own. A generator leaves its loops at each yield.
    pub fn scope(&self) -> u32 {
        if self.kind == EntryKind::Resume { 0 } else { self.head }
    }

    pub fn location(&self, unit: &Unit) -> Location {
        const MAX_LENGTH: usize = 4096;
        let text = |member| unit.code.get::<Obj>(member).text(MAX_LENGTH);
        let first_line = unit.code.get(Key::PyCodeObject_co_firstlineno);
        let line = Some(unit.line(self.head)).filter(|&line| line != 0 && self.kind != EntryKind::Function);
        Location {
            file: text(Key::PyCodeObject_co_filename),
            line: line.unwrap_or(first_line),
            function: text(Key::PyCodeObject_co_qualname),
            kind: self.kind.name(),
        }
    }

    fn wants_sites(&self) -> bool {
        !matches!(self.phase.get(), Phase::Dropped(_)) && !self.duty.is_resting()
    }

    pub fn countdown(&self) -> u32 {
        self.countdown.get()
    }

    pub fn detach(&self) {
        let Some(unit) = self.unit.upgrade() else { return };
        self.installed_sites(&unit).for_each(Site::detach);
    }

    /// A host puts its site on the instruction's first prefix.
    fn installed_sites(&self, unit: &Unit) -> impl Iterator<Item = Site> {
        let offsets = self.sites.iter().flat_map(|it| it.position.start..=it.position.offset);
        offsets.filter_map(|offset| Site::at(unit.code, offset))
    }

    /// Installs the sites that are missing.
    pub fn attach(self: &Rc<Entry>) {
        let Some(unit) = self.unit.upgrade().filter(|_| self.wants_sites()) else { return };
        for instruction in &self.sites {
            if Site::install(unit.code, instruction, site_reached, Rc::as_ptr(self) as usize).is_some() {
                std::mem::forget(self.clone());
            }
        }
    }

    pub fn visit_next_time(&self) {
        self.countdown.set(0);
    }

    pub fn region(&self) -> Option<Rc<Region>> {
        self.region.borrow().clone()
    }

    /// Makes `region` the code that runs from here. The old one is freed once it is on no stack.
    pub fn set_region(&self, region: Option<Rc<Region>>) {
        let detour = observer::replacing(self.region().as_ref(), region.as_ref());
        self.set_machine_code(detour.or(region.as_ref().map(|region| region.machine_code())));
        jit().dead_regions.borrow_mut().extend(self.region.replace(region));
    }

    pub fn set_machine_code(&self, code: Option<runtime::Entry>) {
        self.machine_code.set(code);
        if let Some(unit) = self.unit.upgrade().filter(|_| self.kind == EntryKind::Function) {
            unit.cell.set(code);
        }
    }

    pub fn has_site_at(&self, offset: u32) -> bool {
        self.sites.iter().any(|site| (site.position.start..=site.position.offset).contains(&offset))
    }

    fn discard_region(&self, reason: Reason) {
        if let Some(region) = self.region() {
            jit().log(|| format!("discarded {}: {reason}", region.location));
            jit().count(|stats| stats.discarded.add(reason, 1));
            self.set_region(None);
        }
    }

    fn explore_anew(&self) {
        let setbacks = self.unit.upgrade().map_or(0, |unit| unit.setbacks.get());
        let doublings = setbacks.saturating_add(jit().caution.borrow().doublings());
        self.count_down_from(policy::entry_threshold(&jit().options(), self.kind, doublings));
        self.account.take();
        self.forgoing_since.take();
        self.last_visit.set((sampler::age(), false));
        self.phase.set(Phase::Exploring);
    }

    /// Its generation has ended.
    pub fn start_over(&self, reason: Reason) {
        self.discard_region(reason);
        self.versions.set(0);
        if !matches!(self.phase.get(), Phase::Dropped(_)) {
            self.explore_anew();
        }
    }

    /// It cannot be compiled, or not again.
    pub fn stop_growing(self: &Rc<Entry>, reason: Reason) {
        if self.machine_code.get().is_none() { self.drop_out(reason) } else { self.phase.set(Phase::Final) }
    }

    /// Leaves this place to the interpreter, at no cost to it, for a time that grows with each drop.
    pub fn drop_out(self: &Rc<Entry>, reason: Reason) {
        let Some(unit) = self.unit.upgrade() else { return };
        jit().log(|| format!("left {} to the interpreter: {reason}", self.location(&unit)));
        jit().count(|stats| stats.left_interpreted.add(reason, 1));
        observer::obstacle(unit.code, self.head, reason, None);
        self.discard_region(reason);
        self.phase.set(Phase::Dropped(unit.own_time.get() + policy::probation(self.drops.get())));
        self.drops.update(|drops| drops + 1);
        self.detach();
    }

    /// The same for a region that has been measured, and is not likely to do better soon.
    pub fn drop_out_for_long(self: &Rc<Entry>, reason: Reason) {
        self.drops.update(|drops| drops + policy::DROPS_FOR_LOSING);
        self.drop_out(reason);
    }

    pub fn activity(&self) -> Option<Activity> {
        let runs = self.region().map_or(0, |region| region.runs());
        Some(Activity { runs, time: self.unit.upgrade()?.total_time.get() })
    }

    /// Gives a dropped entry another chance, when its unit is next armed.
    pub fn revive(&self) {
        if let (Phase::Dropped(_), Some(unit)) = (self.phase.get(), self.unit.upgrade()) {
            self.explore_anew();
            unit.armed.set(false);
        }
    }

    /// The innermost loop around this one, or else the function's start.
    fn outer(&self, unit: &Unit) -> Option<Rc<Entry>> {
        let end = |entry: &Entry| entry.sites.iter().map(|site| site.position.end).max();
        let surrounds =
            |other: &Entry| other.kind == EntryKind::Function || other.head < self.head && end(other) > end(self);
        unit.entries().iter().rfind(|other| self.kind == EntryKind::Loop && surrounds(other)).cloned()
    }

    /// The arrivals since the countdown last started.
    pub fn uncounted_arrivals(&self) -> u32 {
        self.interval.get().saturating_sub(self.countdown.get())
    }

    pub fn count_down_from(&self, arrivals: u32) {
        self.countdown.set(arrivals);
        self.interval.set(arrivals);
    }

    /// How many steps its trace would have, cut from the recording as it stands.
    fn size(&self, generation: &Generation) -> usize {
        let recording = generation.recording();
        recording.start(self.place()).map_or(0, |start| recording.reachable(start, self.scope()).len())
    }

    /// What must have been forgone for it to be compiled.
    pub fn price(&self, generation: &Generation) -> f64 {
        let Some(unit) = self.unit.upgrade() else { return f64::INFINITY };
        let is_called = self.kind != EntryKind::Loop && unit.called_natively.get();
        let is_duplicate = self.is_covered.get() && !is_called && self.machine_code.get().is_none();
        let since = self.forgoing_since.get().unwrap_or_else(Instant::now);
        self.forgoing_since.set(Some(since));
        let discount = economy::discount(self.account.borrow().forgone, since.elapsed());
        economy::price(&jit().options(), self.size(generation))
            * economy::markup(unit.setbacks.get(), is_duplicate)
            * discount
    }

    /// The countdown has run out. The thread's frame is at `next`, which is updated as the program runs.
    fn visit(self: &Rc<Entry>, thread: Thread, next: &mut Ptr) {
        let arrivals = u64::from(self.interval.get());
        // Recursion can come back here before the visit is over, and may find paths that this one will not.
        self.count_down_from(if jit().options().eager { self.interval.get() } else { RECOUNT });
        if trial::count_arrivals(self, arrivals as u32) {
            return;
        }
        let (Phase::Exploring, Some(unit)) = (self.phase.get(), self.unit.upgrade()) else {
            return self.heat.update(|heat| heat + arrivals);
        };
        if self.is_covered.get() && compile::is_at_work() {
            // What reaches it now may soon be running in the region that includes it.
            return self.count_down_from(arrivals.max(RECOUNT.into()) as u32);
        }
        // Without the thread there are no samples, by which the budget would grow.
        if jit().options().pays_back() && !jit().recording_budget.borrow().allows_visit() && worker::is_running() {
            // The next visit stands for these arrivals too.
            self.count_down_from((arrivals as u32).saturating_mul(2).max(RECOUNT));
            self.countdown.update(|left| left / 2);
            return rota::excuse(self, 0);
        }
        sweep();
        if bytecode::obstacle(thread, unit.code).is_some() || observer::is_capturing() {
            return;
        }
        let (then, was_rare) = self.last_visit.get();
        let is_rare = !jit().options().eager && policy::is_rare(arrivals, sampler::age().saturating_sub(then));
        self.last_visit.set((sampler::age(), is_rare));
        if is_rare {
            // It may only just have become hot, which a second count will show.
            return if was_rare {
                self.drop_out(Reason::TooRare)
            } else {
                self.count_down_from(arrivals as u32 / 4 + 1)
            };
        }
        let Some(generation) = unit.current_generation() else { return };
        self.stack_depth.set(thread.frame().stack().len() as u32);
        let Some(findings) = self.record(&generation, thread, None, next) else { return };
        if self.phase.get() == Phase::Exploring && generation.is_valid() {
            // A native caller has to start a nested interpreter for want of a region.
            let overhead = match self.kind {
                EntryKind::Function | EntryKind::Resume if unit.called_natively.get() => -economy::NESTING,
                EntryKind::Function | EntryKind::Resume => economy::ENTRY,
                EntryKind::Loop => 0.0,
            };
            self.account.borrow_mut().note_visit(arrivals, findings.saving - overhead, findings.search);
            self.decide(thread, &unit, &generation);
        }
    }

    /// After a visit: compiles the entry, gives it up, or sets the time of the next visit.
    fn decide(self: &Rc<Entry>, thread: Thread, unit: &Rc<Unit>, generation: &Generation) {
        let (price, account) = (self.price(generation), *self.account.borrow());
        jit().log_visit(|| format!("visited {}: {account}, of {:.0} us", self.location(unit), price / 1e3));
        if jit().options().eager
            || account.is_due(price) && !self.defers(unit, price, economy::short_loop_starts(account.arrivals))
        {
            if !jit().options().eager {
                let cost = economy::cost(self.size(generation));
                jit().recording_budget.borrow_mut().refund(cost);
                jit().caution.borrow_mut().note_bet(Rc::downgrade(self), unit.total_time.get(), cost);
            }
            compile::request(self);
        } else if account.is_hopeless() {
            self.drop_out(Reason::NothingToGain);
        } else {
            self.count_down_from(self.account.borrow().gap(price));
            rota::excuse(self, if account.is_promising() { 8 } else { 0 });
            unit.arm(thread);
        }
    }

    /// Whether the entry around this one is to be compiled in its place, which it must have been reached `enough` times for.
    pub fn defers(&self, unit: &Unit, price: f64, enough: u64) -> bool {
        let is_candidate = |outer: &Rc<Entry>| matches!(outer.phase.get(), Phase::Exploring | Phase::Queued);
        let Some(outer) = self.outer(unit).filter(is_candidate) else { return false };
        let uncounted = outer.uncounted_arrivals();
        let arrivals = outer.account.borrow().arrivals + u64::from(uncounted);
        let defers = arrivals >= enough && self.account.borrow_mut().pass_on(&mut outer.account.borrow_mut(), price);
        if defers {
            outer.interval.set(uncounted + 1);
            outer.countdown.set(1);
            rota::excuse(&outer, 8);
        }
        defers
    }

    /// Runs the recorder from `next`, if it can.
    pub fn record(
        self: &Rc<Entry>,
        generation: &Generation,
        thread: Thread,
        from: Option<(StepId, Link, u32)>,
        next: &mut Ptr,
    ) -> Option<Findings> {
        if self.recorders.get() >= MAX_NESTED_RECORDERS {
            return None;
        }
        let (options, started) = (jit().options(), Instant::now());
        let mut recorder = Recorder::new(generation, &options, thread, (self.place(), self.scope()), from, *next);
        let is_ripe = from.is_none() && !options.eager && self.account.borrow().is_nearly_due(self.price(generation));
        let patience = if is_ripe { policy::final_patience(&options, self.size(generation)) } else { options.patience };
        self.recorders.update(|count| count + 1);
        let halt = guarded("record", || {
            options.settings().enter(Stage::Record);
            recorder.run(patience)
        });
        self.recorders.update(|count| count - 1);
        *next = recorder.next;
        let time = started.elapsed().saturating_sub(recorder.time_in_calls);
        if from.is_none() {
            jit().recording_budget.borrow_mut().spend(time);
        }
        jit().count(|stats| {
            stats.steps_recorded += u64::from(recorder.steps_added);
            stats.record_seconds += time;
        });
        compile::note_recorded(recorder.steps_added);
        match halt {
            Some(Halt::Done) => {}
            Some(Halt::Abandoned(reason, detail)) => {
                observer::abandoned(thread, *next, reason, detail);
                jit().count(|stats| stats.abandoned.add(reason.with_detail(detail), 1));
            }
            None => {
                self.stop_growing(Reason::Fault);
                return None;
            }
        }
        let quiet = if is_ripe { Search::Thorough } else { Search::Brief };
        let search = if recorder.steps_added > 0 { Search::FoundNewPath } else { quiet };
        Some(Findings { search, saving: recorder.saving })
    }
}
