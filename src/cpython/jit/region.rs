//! One compiled version of an entry, and what is learnt from its exits.

use std::cell::{Cell, OnceCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::entry::{Entry, Phase};
use super::{Generation, Unit, compile, crossing, guarded, hosted, jit, sampler, unit};
use crate::compiler::ir::{ExitId, ExitKind};
use crate::compiler::trace::{Recording, StepId, Trace};
use crate::cpython::frame::{Frame, Thread};
use crate::cpython::runtime::{self, Compiled, ExitInfo};
use crate::cpython::sys::Ptr;
use crate::engine::economy::{self, Ledger};
use crate::engine::options::Options;
use crate::engine::policy;
use crate::engine::shape::Shape;
use crate::engine::stats::{Counts, Location, RegionStats, Stats};
use crate::engine::trial::Schedule;
use crate::reasons::Reason;

pub struct Region {
    pub entry: Weak<Entry>,
    pub location: Location,
    /// It holds the validity byte.
    pub generation: Rc<Generation>,
    /// Each step of the trace, as the recording knows it, and whether it was compiled to run finalizers.
    steps: Vec<(StepId, bool)>,
    shape: Shape,
    code: OnceCell<Code>,
}

struct Code {
    compiled: Box<Compiled>,
    /// One for each exit.
    looks: Box<[Cell<Look>]>,
    /// How long samples had found the function on the stack when this was installed.
    time_before: Duration,
    trials: Cell<Schedule>,
    is_suspended: Cell<bool>,
}

/// The counts at which an exit was last looked at, and will next be.
#[derive(Clone, Copy)]
struct Look {
    last: u64,
    next: u64,
}

/// What a new version would do about an exit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prospect {
    /// It would carry on in compiled code.
    Cured,
    Lasting,
    /// The exit says nothing about the region, such as one for a thread switch.
    Incidental,
}

/// The exit routine calls this once the frames are whole. It returns the region's result.
pub fn after_exit(compiled: &Compiled, exit: ExitId, thread: Thread, root: Frame, mut next: Ptr) -> usize {
    // SAFETY: the tag is the address of the region that owns `compiled`, which is kept while that is running.
    let region = unsafe { &*(compiled.tag() as *const Region) };
    let (info, look) = (compiled.exit(exit), &region.code().looks[exit.0 as usize]);
    if info.count >= look.get().next {
        guarded("record", || {
            let previous =
                look.replace(Look { last: info.count, next: policy::next_look(&jit().options(), info.count) });
            region.look_at(info, info.count - previous.last, thread, &mut next);
        });
    }
    match info.kind {
        // Unwinding is what gives the C stack back.
        ExitKind::Depth => {
            if info.count < 16 || info.count.is_multiple_of(16) {
                guarded("record", || region.review_depth());
            }
            crossing::interpret(next)
        }
        _ if hosted::has_exit_to_report() => crossing::interpret(next),
        _ => crossing::leave(root, next, thread, &region.generation),
    }
}

impl Region {
    pub fn new(
        entry: &Rc<Entry>,
        location: Location,
        generation: &Rc<Generation>,
        trace: &Trace,
        steps: Vec<StepId>,
        shape: Shape,
    ) -> Region {
        let steps = steps.into_iter().zip(trace.steps().iter().map(|step| step.finalizes)).collect();
        Region {
            entry: Rc::downgrade(entry),
            location,
            generation: generation.clone(),
            steps,
            shape,
            code: OnceCell::new(),
        }
    }

    pub fn set_code(&self, compiled: Box<Compiled>, options: &Options) {
        let looks =
            compiled.exits().map(|_| Cell::new(Look { last: 0, next: options.exit_threshold.into() })).collect();
        let time_before = self.function_time();
        let trials = Cell::new(Schedule::new(sampler::age(), time_before));
        self.code.get_or_init(|| Code { compiled, looks, time_before, trials, is_suspended: Cell::new(false) });
    }

    fn code(&self) -> &Code {
        self.code.get().expect("only a region that has been compiled is installed")
    }

    pub fn compiled(&self) -> &Compiled {
        &self.code().compiled
    }

    fn function_time(&self) -> Duration {
        self.generation.unit.upgrade().map_or(Duration::ZERO, |unit| unit.total_time.get())
    }

    pub fn machine_code(&self) -> runtime::Entry {
        // SAFETY: that is the type of a region's function.
        unsafe { std::mem::transmute::<usize, runtime::Entry>(self.code().compiled.entry()) }
    }

    pub fn runs(&self) -> u64 {
        self.code().compiled.entries()
    }

    /// How often the program has been at its start, in compiled code, if that is counted.
    pub fn passes(&self) -> Option<u64> {
        self.code().compiled.passes().filter(|_| self.shape.counts_passes)
    }

    /// Whether its speed is to be measured now.
    pub fn takes_trial(&self) -> bool {
        let mut trials = self.code().trials.get();
        let is_due = trials.take_turn(sampler::age(), self.function_time());
        self.code().trials.set(trials);
        is_due
    }

    /// While it is suspended, the interpreter runs in its place and its entry counts the arrivals.
    pub fn set_suspended(&self, is_suspended: bool) {
        if self.code().is_suspended.replace(is_suspended) != is_suspended {
            self.code().compiled.set_suspended(is_suspended);
            self.installed_at().inspect(|entry| entry.set_machine_code((!is_suspended).then(|| self.machine_code())));
        }
    }

    pub fn is_running(&self) -> bool {
        self.code().compiled.is_running()
    }

    /// An estimate of its memory.
    pub fn bytes(&self) -> usize {
        self.code().compiled.memory_size() + size_of_val(&*self.code().looks)
    }

    fn exits_taken(&self) -> impl Iterator<Item = ExitInfo> {
        self.code().compiled.exits().map(|(_, exit)| exit).filter(|exit| exit.count > 0)
    }

    pub fn report(&self, stats: &mut Stats) {
        let mut exits = Counts::default();
        self.exits_taken().for_each(|exit| exits.add(exit.kind.reason(), exit.count));
        let (size, code_bytes) = (self.steps.len(), self.code().compiled.code_size());
        stats.count_region(&self.location, &RegionStats { runs: self.runs(), versions: 1, size, code_bytes, exits });
    }

    /// The entry, if this is the region that it runs.
    pub fn installed_at(&self) -> Option<Rc<Entry>> {
        self.entry.upgrade().filter(|entry| entry.region().is_some_and(|region| std::ptr::eq(&*region, self)))
    }

    /// An exit deserves attention, having been taken `times` since it last did.
    fn look_at(&self, exit: ExitInfo, times: u64, thread: Thread, next: &mut Ptr) {
        let Some(entry) = self.installed_at() else { return };
        let step = self.steps[exit.step.index()].0;
        // Unless the recorder finds out more, the rest of the run is taken to be worth as much as the exit itself.
        let mut saving = economy::EXIT;
        match exit.kind {
            _ if let Some(link) = exit.kind.missing_link() => {
                entry.heat.update(|heat| heat + times);
                let is_open = matches!(entry.phase.get(), Phase::Compiled | Phase::Queued)
                    && self.prospect(&self.generation.recording(), &entry, exit) != Prospect::Incidental;
                let from = Some((step, link, exit.frames as u32 - 1));
                if is_open && let Some(findings) = entry.record(&self.generation, thread, from, next) {
                    saving = findings.saving;
                }
            }
            ExitKind::Finalizer => self.generation.recording_mut().step_mut(step).finalizes = true,
            ExitKind::FrameObject if exit.frames > 1 => {
                // Only a real call can end a frame that has an object.
                unit(thread.frame().code()).stop_inlining();
                let mut recording = self.generation.recording_mut();
                let path = recording.context(step).point.path;
                recording.outline(path);
            }
            ExitKind::FrameObject => {}
            _ => return,
        }
        // The program has run meanwhile.
        if let Some(entry) = self.installed_at() {
            if self.prospect(&self.generation.recording(), &entry, exit) == Prospect::Cured {
                entry.account.borrow_mut().forgone += times as f64 * (economy::EXIT + saving).max(0.0);
            }
            self.review(&entry);
        }
    }

    fn prospect(&self, recording: &Recording, entry: &Entry, exit: ExitInfo) -> Prospect {
        let (step, finalizes) = self.steps[exit.step.index()];
        let is_cured = match exit.kind {
            _ if let Some(link) = exit.kind.missing_link() => match recording.step(step).link(link) {
                // It has come to the end of a round of the enclosing loop, which is for that loop's region to cure.
                Some(next) if !recording.is_in_scope(next, entry.scope()) => return Prospect::Incidental,
                // A link that was compiled and still leads out is one that the analysis found too tangled to follow.
                next => next.is_some() && !self.shape.has_link(exit.step, link),
            },
            ExitKind::Finalizer => !finalizes && recording.step(step).finalizes,
            ExitKind::FrameObject => false,
            _ => return Prospect::Incidental,
        };
        if is_cured || recording.is_outlined(step) { Prospect::Cured } else { Prospect::Lasting }
    }

    /// One exit for want of stack unwinds thousands of calls, so it cannot wait to be frequent.
    fn review_depth(&self) {
        let unwound = self.exits_taken().filter(|exit| matches!(exit.kind, ExitKind::Depth | ExitKind::Unwound));
        if !jit().options().eager
            && economy::recurses_too_deeply(self.runs(), unwound.map(|exit| exit.count).sum())
            && let Some(entry) = self.installed_at()
        {
            entry.drop_out(Reason::NativeStack);
        }
    }

    /// Decides whether to compile a new version, keep this one, or give up.
    fn review(&self, entry: &Rc<Entry>) {
        let options = jit().options();
        let can_grow = matches!(entry.phase.get(), Phase::Compiled) && policy::can_grow(entry.versions.get());
        let mut ledger = Ledger { runs: self.runs(), ..Ledger::default() };
        let (mut curable, mut returns) = (0, ledger.runs);
        for exit in self.exits_taken() {
            returns = returns.saturating_sub(exit.count);
            ledger.steps += exit.count * u64::from(self.shape.steps_before(exit.step));
            match self.prospect(&self.generation.recording(), entry, exit) {
                Prospect::Cured if can_grow => curable += exit.count,
                Prospect::Cured | Prospect::Lasting => ledger.lasting_exits += exit.count,
                Prospect::Incidental => {}
            }
        }
        ledger.steps += returns * u64::from(self.shape.steps_to_return.unwrap_or(0));
        if self.shape.loops {
            ledger.loop_nanoseconds = self.function_time().saturating_sub(self.code().time_before).as_nanos() as f64;
        }
        let is_due = if options.eager {
            policy::regrows_eagerly(curable, entry.versions.get(), self.steps.len())
        } else {
            curable > 0 && entry.account.borrow().forgone >= entry.price(&self.generation)
        };
        if matches!(entry.phase.get(), Phase::Queued) {
            // Its successor is on the way.
        } else if can_grow && is_due {
            // Exits that mostly lead on to the entry around this one are better cured by that one's region.
            let defers = |unit: Rc<Unit>| entry.defers(&unit, entry.price(&self.generation), curable / 2);
            if options.eager || !entry.unit.upgrade().is_some_and(defers) {
                compile::request(entry);
            }
        } else if !options.eager && !ledger.pays() {
            entry.drop_out(Reason::DoesNotPay);
        }
    }
}
