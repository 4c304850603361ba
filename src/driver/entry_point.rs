//! The places at which compiled code is entered. Each reports its events to the policy, and carries out the actions.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use super::countdown::Countdown;
use super::{CodeState, Jit, Region, bursts};
use crate::compiler::trace::ProgramPoint;
use crate::cpython::bytecode::{Decoded, InstrPtr};
use crate::os::clock;
use crate::policy::backoff::Activity;
use crate::policy::entry::{Action, EntryKind, EntryState, Event, Phase, Situation};
use crate::policy::options::Topic;
use crate::policy::stats::Location;
use crate::reasons::Reason;
use crate::recorder::constants::MAX_PATH;
use crate::runtime::{RegionFn, Runtime};

/// The start of a function, the head of a loop, or a point at which a generator resumes.
///
/// All that an arrival reads is in its first cache line, since a large program finds few entry points in the cache.
#[repr(C, align(64))]
pub struct EntryPoint {
    pub jit: &'static Jit,
    /// What an arrival runs. While there is nothing, arrivals are counted.
    machine_code: Cell<Option<RegionFn>>,
    pub countdown: Countdown,
    pub position: EntryPosition,
    /// Its sites count references to it, and are reached without one.
    this: Weak<EntryPoint>,
    pub code: Weak<CodeState>,
    region: RefCell<Option<Rc<Region>>>,
    pub bursts: bursts::Membership,
    state: RefCell<EntryState>,
    /// The values on the stack when it was last visited.
    pub stack_depth: Cell<u32>,
    /// Recorders that are at work on it. Recursion nests them.
    pub recorders: Cell<u32>,
    /// A visit has been put off for want of the thread.
    pub was_put_off: Cell<bool>,
}

/// Where an entry point lies in its code.
#[repr(C)]
pub struct EntryPosition {
    pub local_count: usize,
    /// Its first instruction, as an address and as an offset.
    pub start: InstrPtr,
    pub head: u32,
    pub kind: EntryKind,
    /// The `RESUME`, or the backward jumps, that lead there. It is attached to these.
    pub sites: Vec<Decoded>,
}

impl EntryPosition {
    pub fn point(&self) -> ProgramPoint {
        ProgramPoint::start(self.head, self.kind == EntryKind::Function)
    }

    /// Loops that begin before this offset are left to regions of their own. A generator leaves its loops at each yield.
    pub fn scope(&self) -> u32 {
        if self.kind == EntryKind::Resume { 0 } else { self.head }
    }

    /// With their prefixes, since a host attaches to the first of those.
    pub fn site_offsets(&self) -> impl Iterator<Item = u32> {
        self.sites.iter().flat_map(|site| site.position.start..=site.position.offset)
    }

    fn surrounds(&self, inner: &EntryPosition) -> bool {
        let end = |position: &EntryPosition| position.sites.iter().map(|site| site.position.end).max();
        inner.kind == EntryKind::Loop
            && (self.kind == EntryKind::Function || self.head < inner.head && end(self) > end(inner))
    }
}

impl EntryPoint {
    pub fn new(code: &Rc<CodeState>, position: EntryPosition) -> Rc<EntryPoint> {
        let (jit, mut state) = (code.jit, EntryState::new(position.kind, code.jit.age()));
        Rc::new_cyclic(|this| EntryPoint {
            jit,
            this: this.clone(),
            code: Rc::downgrade(code),
            position,
            machine_code: Cell::new(None),
            region: RefCell::new(None),
            countdown: Countdown::new(state.start_counting(&jit.tuning(), jit.backoff.borrow().doublings())),
            bursts: Default::default(),
            state: RefCell::new(state),
            stack_depth: Cell::new(0),
            recorders: Cell::new(0),
            was_put_off: Cell::new(false),
        })
    }

    pub fn new_ref(&self) -> Rc<EntryPoint> {
        self.this.upgrade().expect("it is in use")
    }

    pub fn phase(&self) -> Phase {
        self.state.borrow().phase()
    }

    pub fn has_been_hot(&self) -> bool {
        self.state.borrow().has_been_hot()
    }

    pub fn heat(&self) -> u64 {
        self.state.borrow().heat()
    }

    /// Asks the policy something, unless the code has died.
    pub fn consult<R>(&self, ask: impl FnOnce(&mut EntryState, &Situation) -> R) -> Option<R> {
        let (jit, code) = (self.jit, self.code.upgrade()?);
        let situation = Situation {
            tuning: &jit.tuning(),
            now: clock::monotonic(),
            age: jit.age(),
            own_time: code.own_time.get(),
            setbacks: code.setbacks.get(),
            doublings: jit.backoff.borrow().doublings(),
            is_called_natively: code.is_called_natively.get(),
            has_region: self.machine_code.get().is_some(),
            working_set: jit.working_set(),
        };
        Some(ask(&mut self.state.borrow_mut(), &situation))
    }

    /// Tells the policy of an event, and carries out its actions. A visit needs the running frame, so this only says
    /// whether one is asked for.
    pub fn report(self: &Rc<EntryPoint>, event: Event) -> bool {
        let (jit, Some(code)) = (self.jit, self.code.upgrade()) else { return false };
        let actions = self.consult(|state, situation| state.handle(event, situation)).unwrap_or_default();
        for &action in &actions {
            match action {
                Action::CountDown { left, counted } => self.countdown.restart(left, counted),
                Action::VisitSoon => self.countdown.restart(1, self.countdown.counted()),
                Action::CountInFull(samples) => jit.count_in_full(self, samples),
                Action::Visit => {}
                Action::PassOn(forgone) => _ = self.outer().map(|outer| outer.report(Event::Inherited(forgone))),
                Action::Invest(cost) => {
                    jit.recording_budget.borrow_mut().refund(cost);
                    jit.backoff.borrow_mut().note_bet(Rc::downgrade(self), code.total_time.get(), cost);
                }
                Action::Compile => {
                    // A visit can last until the end of a burst.
                    self.end_pause();
                    code.arm();
                    jit.enqueue(self);
                }
                Action::DiscardRegion(reason) => self.discard_region(reason),
                Action::Detach(reason) => {
                    jit.log(Topic::Events, || format!("left {} to the interpreter: {reason}", self.location(&code)));
                    jit.count(|stats| stats.left_interpreted.add(reason, 1));
                    jit.observer().inspect(|observer| observer.obstacle(code.code, self.position.head, reason, None));
                    self.discard_region(reason);
                    self.detach();
                }
                Action::Attach => _ = code.arm(),
                Action::AttachLater => code.is_armed.set(false),
            }
        }
        actions.contains(&Action::Visit)
    }

    pub fn location(&self, code: &CodeState) -> Location {
        let EntryPosition { kind, head, .. } = self.position;
        let line = Some(code.facts.line(head)).filter(|&line| line != 0 && kind != EntryKind::Function);
        Location {
            file: code.code.file().text(MAX_PATH),
            line: line.unwrap_or(code.code.first_line()),
            module: code.module.get().map_or_else(String::new, |module| module.to_string()),
            function: code.code.qualified_name().text(MAX_PATH),
            kind: kind.name().into(),
        }
    }

    /// The innermost loop around this one, or else the function's start.
    fn outer(&self) -> Option<Rc<EntryPoint>> {
        self.code.upgrade()?.entry_points().iter().rfind(|other| other.position.surrounds(&self.position)).cloned()
    }

    /// Whether a loop inside it is compiled.
    pub fn surrounds_a_region(&self) -> bool {
        let is_inside = |other: &Rc<EntryPoint>| other.region().is_some() && self.position.surrounds(&other.position);
        self.code.upgrade().is_some_and(|code| code.entry_points().iter().any(is_inside))
    }

    /// As in [`crate::policy::entry::Candidate`].
    pub fn outer_arrivals(&self) -> Option<u64> {
        let outer = self.outer().filter(|outer| matches!(outer.phase(), Phase::Exploring | Phase::Queued))?;
        Some(outer.state.borrow().account().arrivals + u64::from(outer.countdown.counted()))
    }

    pub fn activity(&self) -> Option<Activity> {
        let runs = self.region().map_or(0, |region| region.runs());
        Some(Activity { runs, time: self.code.upgrade()?.total_time.get() })
    }

    pub fn wants_sites(&self) -> bool {
        !matches!(self.phase(), Phase::Dropped(_)) && !self.bursts.is_paused()
    }

    /// Installs the sites that are missing.
    pub fn attach(self: &Rc<EntryPoint>) {
        if let Some(code) = self.code.upgrade().filter(|_| self.wants_sites()) {
            self.position.sites.iter().for_each(|site| self.jit.attachment().attach(code.code, site, self));
        }
    }

    pub fn detach(&self) {
        if let Some(code) = self.code.upgrade() {
            self.position.site_offsets().for_each(|offset| self.jit.attachment().detach(code.code, offset));
        }
    }

    #[inline(always)]
    pub fn machine_code(&self) -> Option<RegionFn> {
        self.machine_code.get()
    }

    pub fn region(&self) -> Option<Rc<Region>> {
        self.region.borrow().clone()
    }

    /// Makes `region`, which was compiled for it, the code that runs from here. The old one is freed once it is on no stack.
    pub fn set_region(&self, region: Option<Rc<Region>>) {
        let detour = self.jit.detour(self.region().as_ref(), region.as_ref());
        self.set_machine_code(detour.or(region.as_ref().map(|region| region.machine_code())));
        self.region.replace(region).into_iter().for_each(|old| self.jit.retire_region(old));
    }

    /// Has arrivals run the region that it has, or else be counted.
    pub fn run_region(&self, runs: bool) {
        self.set_machine_code(self.region().filter(|_| runs).map(|region| region.machine_code()));
    }

    fn set_machine_code(&self, function: Option<RegionFn>) {
        self.machine_code.set(function);
        if let Some(code) = self.code.upgrade().filter(|_| self.position.kind != EntryKind::Loop) {
            let (regions, resume) = (&Runtime::get(self.jit.gil).regions, self.position.sites[0].position.offset);
            match function {
                // SAFETY: both callers pass this entry point's region or its detour. A region is replaced here before it
                // is retired, and is discarded when its code dies.
                Some(function) => unsafe { regions.insert(code.code, resume, function) },
                None => regions.remove(code.code, resume),
            }
        }
    }

    fn discard_region(&self, reason: Reason) {
        if let Some(region) = self.region() {
            self.jit.log(Topic::Events, || format!("discarded {}: {reason}", region.location));
            self.jit.count(|stats| stats.discarded.add(reason, 1));
            self.set_region(None);
        }
    }
}
