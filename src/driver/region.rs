//! One compiled version of an entry point, and what is learnt from its exits.

use std::cell::{Cell, OnceCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::memory::Charge;
use super::{EntryPoint, Jit, Speculation};
use crate::compiler::ir::ExitKind;
use crate::compiler::trace::{CallPath, ConstId, StepId, Trace};
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{Code, Thread};
use crate::policy::cost_model::{self, RegionCounts};
use crate::policy::entry::{Candidate, Event, Phase};
use crate::policy::shape::Shape;
use crate::policy::stats::{Counts, Location, RegionStats, Stats};
use crate::policy::trial::Schedule;
use crate::recorder::Departure;
use crate::runtime::{Compiled, Completion, ExitInfo, Look, RegionFn, RegionOwner, TakenExit};

pub struct Region {
    jit: &'static Jit,
    pub(super) entry: Weak<EntryPoint>,
    pub location: Location,
    /// It holds the validity byte.
    pub(super) speculation: Rc<Speculation>,
    /// Each step of the trace, as the recording knows it, and whether it was compiled to run finalizers.
    steps: Vec<(StepId, bool)>,
    shape: Shape,
    installed: OnceCell<Installed>,
    pub(super) charge: Charge,
}

struct Installed {
    compiled: Compiled,
    /// How long samples had found the function on the stack before.
    time_before: Duration,
    /// The program's age at that time.
    since: Duration,
    trials: Cell<Schedule>,
    is_suspended: Cell<bool>,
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

impl RegionOwner for Region {
    #[inline(always)]
    fn compiled(&self) -> &Compiled {
        &self.installed().compiled
    }

    fn after_exit(&self, TakenExit { id, thread, root, mut next }: TakenExit) -> Completion {
        let (jit, (exit, look)) = (self.jit, self.compiled().exit(id));
        jit.attachment().notice_tools();
        if exit.count >= look.get().next && self.is_due(exit, look) {
            jit.guarded("record", || {
                let previous = look.replace(Look { last: exit.count, next: jit.tuning().next_look(exit.count) });
                self.look_at(exit, exit.count - previous.last, thread, &mut next);
            });
        }
        match exit.kind {
            // Unwinding is what gives the C stack back.
            ExitKind::Depth => {
                if exit.count < 16 || exit.count.is_multiple_of(16) {
                    jit.guarded("record", || self.review_depth());
                }
                Completion::Resume(next)
            }
            _ if jit.host_awaits_exit() => Completion::Resume(next),
            _ => jit.finish_exit(root, next, thread, &self.speculation),
        }
    }

    fn has_grown(&self) {
        /// The region itself, its name and what debuggers are told of it.
        const FIXED: usize = 2048;
        /// In `steps` and `shape`.
        const PER_STEP: usize = 16;
        self.charge.set(FIXED + PER_STEP * self.steps.len() + self.compiled().memory_size());
    }
}

impl Region {
    pub(super) fn new(
        entry: &Rc<EntryPoint>,
        location: Location,
        speculation: &Rc<Speculation>,
        trace: &Trace,
        steps: Vec<StepId>,
    ) -> Region {
        Region {
            jit: entry.jit,
            entry: Rc::downgrade(entry),
            location,
            speculation: speculation.clone(),
            steps: steps.into_iter().zip(trace.steps().iter().map(|step| step.finalizes)).collect(),
            shape: Shape::of(trace),
            installed: OnceCell::new(),
            charge: Charge::new(entry.jit),
        }
    }

    pub(super) fn set_code(&self, compiled: Compiled) {
        let time_before = self.function_time();
        let trials = Cell::new(Schedule::new(self.jit.age(), time_before));
        let since = self.jit.age();
        self.installed.get_or_init(|| Installed {
            compiled,
            time_before,
            since,
            trials,
            is_suspended: Cell::new(false),
        });
        self.has_grown();
    }

    #[inline(always)]
    fn installed(&self) -> &Installed {
        self.installed.get().expect("only a region that has been compiled is installed")
    }

    /// The code that a step of its trace is in. It must not have been invalidated.
    pub fn code_object(&self, id: ConstId) -> Code {
        self.speculation.live.code(id)
    }

    /// The inlined calls that lead to a step of its trace.
    pub fn path_of(&self, step: StepId) -> CallPath {
        self.speculation.live.recording().context(self.steps[step.index()].0).point.path
    }

    /// For each path but the root's: the caller's path, its code and the offset of the call. It must not have been
    /// invalidated.
    pub fn inlined_calls(&self, root: Code) -> FxHashMap<CallPath, (CallPath, Code, u32)> {
        let calls: FxHashMap<_, _> = self.speculation.live.recording().calls().collect();
        let code = |path| calls.get(&path).map_or(root, |&(_, callee)| self.code_object(callee));
        calls.iter().map(|(&path, (call, _))| (path, (call.path, code(call.path), call.offset))).collect()
    }

    fn function_time(&self) -> Duration {
        self.speculation.code.upgrade().map_or(Duration::ZERO, |code| code.total_time.get())
    }

    pub(super) fn machine_code(&self) -> RegionFn {
        self.compiled().function()
    }

    pub fn runs(&self) -> u64 {
        self.compiled().entries()
    }

    /// How often the program has been at its start, in compiled code, if that is counted.
    pub(super) fn passes(&self) -> Option<u64> {
        self.compiled().passes().filter(|_| self.shape.counts_passes)
    }

    pub(super) fn is_tight(&self) -> bool {
        cost_model::is_tight(self.steps.len(), self.shape.foreign_steps)
    }

    pub(super) fn deserves_cranelift(&self) -> bool {
        let Installed { time_before, since, .. } = *self.installed();
        let (running, elapsed) = (self.function_time() - time_before, self.jit.age().saturating_sub(since));
        self.compiled().is_single_pass()
            && cost_model::deserves_cranelift(self.steps.len(), self.shape.foreign_steps, running, elapsed)
    }

    /// Whether its speed is to be measured now.
    pub(super) fn takes_trial(&self) -> bool {
        let mut trials = self.installed().trials.get();
        let is_due = trials.take_turn(self.jit.age(), self.function_time());
        self.installed().trials.set(trials);
        is_due
    }

    /// While it is suspended, the interpreter runs in its place and its entry point counts the arrivals.
    pub(super) fn set_suspended(&self, is_suspended: bool) {
        if self.installed().is_suspended.replace(is_suspended) != is_suspended {
            self.compiled().set_suspended(is_suspended);
            self.installed_at().inspect(|entry| entry.run_region(!is_suspended));
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.compiled().is_running()
    }

    pub fn exits_taken(&self) -> impl Iterator<Item = ExitInfo> {
        self.compiled().exits_taken()
    }

    pub(super) fn report(&self, stats: &mut Stats) {
        let mut exits = Counts::default();
        self.exits_taken().for_each(|exit| exits.add(exit.kind.reason(), exit.count));
        let (size, code_bytes) = (self.steps.len(), self.compiled().code_size());
        stats.native_instructions += self.compiled().instructions();
        stats.count_region(&self.location, &RegionStats { runs: self.runs(), versions: 1, size, code_bytes, exits });
    }

    /// The entry point, if this is the region that it runs.
    pub(super) fn installed_at(&self) -> Option<Rc<EntryPoint>> {
        self.entry.upgrade().filter(|entry| entry.region().is_some_and(|region| std::ptr::eq(&*region, self)))
    }

    /// An exit that has never been looked at waits for the threshold.
    #[cold]
    fn is_due(&self, exit: ExitInfo, look: &Cell<Look>) -> bool {
        if look.get().next == 0 {
            look.set(Look { last: 0, next: self.jit.tuning().exit_threshold.into() });
        }
        exit.count >= look.get().next
    }

    /// An exit deserves attention, having been taken `times` since it last did.
    fn look_at(&self, exit: ExitInfo, times: u64, thread: Thread, next: &mut Option<InstrPtr>) {
        let Some(entry) = self.installed_at() else { return };
        let (step, live) = (self.steps[exit.step.index()].0, &self.speculation.live);
        // Unless the recorder finds out more, the rest of the run is taken to be worth as much as the exit itself.
        let mut saving = cost_model::EXIT;
        let link = exit.kind.missing_link();
        match exit.kind {
            // A guard that was hoisted stands for one in its loop, which the recorder then comes to.
            _ if link.is_some() || exit.kind == ExitKind::Hoisted => {
                entry.report(if link.is_some() { Event::ExitTaken(times) } else { Event::HoistingFailed });
                let is_open = matches!(entry.phase(), Phase::Compiled | Phase::Queued)
                    && self.prospect(&entry, exit) != Prospect::Incidental;
                let (from, patience) =
                    (Some(Departure { step, link, depth: exit.frames as u32 - 1 }), self.jit.tuning().patience);
                if is_open && let Some(findings) = entry.record(&self.speculation, thread, from, patience, next) {
                    saving = findings.saving;
                }
            }
            ExitKind::Finalizer => live.recording_mut().note_finalizes(step),
            ExitKind::FrameObject if exit.frames > 1 => {
                // Only a real call can end a frame that has an object.
                self.jit.facts(thread.frame().code()).stop_inlining();
                let path = live.recording().context(step).point.path;
                live.recording_mut().outline(path);
            }
            ExitKind::FrameObject => {}
            _ => return,
        }
        // The program has run meanwhile.
        if let Some(entry) = self.installed_at() {
            let is_cured = self.prospect(&entry, exit) == Prospect::Cured;
            let loss = (cost_model::EXIT * cost_model::crossing_factor(self.jit.working_set()) + saving).max(0.0);
            let forgone = if is_cured { times as f64 * loss } else { 0.0 };
            let counts = self.counts(&entry);
            let candidate = if counts.curable_exits > 0 && entry.phase() == Phase::Compiled {
                entry.candidate(&self.speculation)
            } else {
                Candidate::default()
            };
            entry.report(Event::ExitsReviewed { forgone, counts, candidate });
        }
    }

    fn prospect(&self, entry: &EntryPoint, exit: ExitInfo) -> Prospect {
        let ((step, finalizes), recording) = (self.steps[exit.step.index()], self.speculation.live.recording());
        let is_cured = match exit.kind {
            _ if let Some(link) = exit.kind.missing_link() => match recording.step(step).link(link) {
                // It has come to the end of a round of the enclosing loop, which is for that loop's region to cure.
                Some(next) if !recording.is_in_scope(next, entry.position.scope()) => return Prospect::Incidental,
                // A link that was compiled and still leads out is one that the analysis found too tangled to follow.
                next => next.is_some() && !self.shape.has_link(exit.step, link),
            },
            ExitKind::Finalizer => !finalizes && recording.finalizes(step),
            ExitKind::Hoisted => true,
            ExitKind::FrameObject => false,
            _ => return Prospect::Incidental,
        };
        if is_cured || recording.is_outlined(step) { Prospect::Cured } else { Prospect::Lasting }
    }

    pub(super) fn has_curable_exits(&self, entry: &EntryPoint) -> bool {
        self.counts(entry).curable_exits > 0
    }

    /// One exit for want of stack unwinds thousands of calls, so it cannot wait to be frequent.
    fn review_depth(&self) {
        let unwound = self.exits_taken().filter(|exit| matches!(exit.kind, ExitKind::Depth | ExitKind::CalleeLeft));
        let event = Event::StackUnwound { runs: self.runs(), unwound: unwound.map(|exit| exit.count).sum() };
        self.installed_at().inspect(|entry| _ = entry.report(event));
    }

    fn counts(&self, entry: &EntryPoint) -> RegionCounts {
        let (size, code_bytes) = (self.steps.len(), self.compiled().code_size());
        let mut counts = RegionCounts { size, code_bytes, runs: self.runs(), ..RegionCounts::default() };
        let mut returns = counts.runs;
        for exit in self.exits_taken() {
            returns = returns.saturating_sub(exit.count);
            counts.steps += exit.count * u64::from(self.shape.steps_before(exit.step));
            match self.prospect(entry, exit) {
                Prospect::Cured => counts.curable_exits += exit.count,
                Prospect::Lasting => counts.lasting_exits += exit.count,
                Prospect::Incidental => {}
            }
        }
        counts.steps += returns * u64::from(self.shape.steps_to_return.unwrap_or(0));
        if self.shape.loops {
            counts.loop_nanoseconds =
                self.function_time().saturating_sub(self.installed().time_before).as_nanos() as f64;
        }
        counts
    }
}
