//! Running the recorder for an entry point, and answering its questions.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::{EntryPoint, Jit, Speculation};
use crate::compiler::settings::Stage;
use crate::compiler::trace::{Link, StepId, Uop};
use crate::cpython::bytecode::{Decoded, InstrPtr};
use crate::cpython::{Code, Frame, Generator, Thread, monitoring};
use crate::policy::cost_model::{self, Search};
use crate::policy::entry::{Candidate, EntryKind, Event, Phase};
use crate::policy::inlining::{self, Callee, Caller};
use crate::policy::options::Topic;
use crate::reasons::Reason;
use crate::recorder::{CodeFacts, Departure, Guide, Halt, LiveRecording, Recorder, Start};
use crate::uops::{Expansion, Known};

/// Each takes a few kilobytes of the C stack, which Python recursion otherwise does not use.
const MAX_NESTED_RECORDERS: u32 = 4;

/// What a run of the recorder found.
pub struct Findings {
    pub has_new_path: bool,
    pub saving: f64,
}

impl EntryPoint {
    /// The countdown has ended, with the thread's frame at the entry point. Gives where the program has got to.
    #[cold]
    #[inline(never)]
    pub fn end_countdown(&self, thread: Thread) -> Option<InstrPtr> {
        let (entry, mut next) = (self.new_ref(), Some(self.position.start));
        entry.jit.guarded("record", || entry.visit_if_due(thread, &mut next));
        next
    }

    fn visit_if_due(self: &Rc<EntryPoint>, thread: Thread, next: &mut Option<InstrPtr>) -> Option<()> {
        let (jit, code, arrivals) = (self.jit, self.code.upgrade()?, self.countdown.interval());
        // Recursion can come back here before the visit is over, and may find paths that this one will not.
        self.countdown.restart(jit.tuning().recount(arrivals), 0);
        (!jit.counts_for_trial(self, arrivals)).then_some(())?;
        if code.is_excluded(thread.frame()) {
            self.report(Event::Excluded);
            return None;
        }
        // A countdown that was about to end at a fork would end in every child. So one more must show the code to be hot.
        let lacks_thread = jit.tuning().compiles_in_background && !jit.worker.is_running();
        if lacks_thread && !self.was_put_off.replace(true) {
            return None;
        }
        // Without the thread there are no samples, by which the budget would grow.
        let has_recording_budget = jit.recording_budget.borrow().allows_visit() || !jit.worker.is_running();
        let can_record = monitoring::obstacle(thread, code.code).is_none()
            && !jit.observer().is_some_and(|it| it.is_running_python());
        let is_compiler_busy = jit.is_compiling();
        if !self.report(Event::CountdownEnded { arrivals, is_compiler_busy, has_recording_budget, can_record }) {
            jit.bursts.notice_busy(self);
            return None;
        }

        jit.sweep();
        code.find_module(thread.frame());
        let speculation = code.speculate()?;
        self.stack_depth.set(thread.frame().stack().len() as u32);
        // Such a caller will enter a region without the interpreter. See `super::resuming`.
        let is_resumed_by_c = thread.frame().caller().is_entry()
            && Generator::owning(thread.frame()).is_some_and(|it| !it.is_a(Known::AsyncGenerator));
        let steps = self.steps(&speculation).len();
        let (patience, quiet) = self.consult(|state, situation| state.plan_search(steps, situation))?;
        let findings = self.record(&speculation, thread, None, patience, next)?;
        (self.phase() == Phase::Exploring && speculation.live.is_valid()).then_some(())?;

        let (search, candidate) =
            (if findings.has_new_path { Search::FoundNewPath } else { quiet }, self.candidate(&speculation));
        let is_interpreters =
            self.position.kind != EntryKind::Loop && !code.is_called_natively.get() && !is_resumed_by_c;
        let toll = if is_interpreters {
            jit.attachment().entry_cost() * cost_model::callback_factor(jit.working_set())
        } else {
            0.0
        };
        self.report(Event::Visited { arrivals, saving: findings.saving - toll, search, candidate });
        jit.log(Topic::Visits, || {
            let (account, phase) =
                self.consult(|state, _| (state.account().to_string(), state.phase())).expect("the code is held");
            format!("visited {}: {account}, {} steps, now {phase:?}", self.location(&code), candidate.steps)
        });
        Some(())
    }

    /// The steps that its trace would have, cut from the recording as it stands.
    pub fn steps(&self, speculation: &Speculation) -> Vec<StepId> {
        let recording = speculation.live.recording();
        recording
            .start(self.position.point())
            .map_or(Vec::new(), |start| recording.reachable(start, self.position.scope()))
    }

    pub fn candidate(&self, speculation: &Speculation) -> Candidate {
        Candidate { steps: self.steps(speculation).len(), outer_arrivals: self.outer_arrivals() }
    }

    /// Runs the recorder from `next`, if it can. `exit` is as in [`Start`].
    pub fn record(
        self: &Rc<EntryPoint>,
        speculation: &Speculation,
        thread: Thread,
        exit: Option<Departure>,
        patience: u32,
        next: &mut Option<InstrPtr>,
    ) -> Option<Findings> {
        (self.recorders.get() < MAX_NESTED_RECORDERS).then_some(())?;
        let (jit, options, started) = (self.jit, self.jit.options(), Instant::now());
        let start = Start { entry: self.position.point(), scope: self.position.scope(), exit, next: *next };
        let mut recorder = Recorder::new(&speculation.live, &jit, &jit.retained, &options, thread, start);
        self.recorders.update(|count| count + 1);
        let halt = jit.guarded("record", || {
            options.settings().enter(Stage::Record);
            recorder.run(patience)
        });
        self.recorders.update(|count| count - 1);
        *next = recorder.next;
        let time = started.elapsed().saturating_sub(recorder.time_in_calls);
        if exit.is_none() {
            jit.recording_budget.borrow_mut().spend(time);
        }
        jit.count(|stats| {
            stats.steps_recorded += u64::from(recorder.steps_added);
            stats.record_seconds += time;
        });
        // A child that was expected to end at once has no thread, but has turned out to have hot code.
        if jit.tuning().compiles_in_background && !jit.worker.is_running() {
            jit.worker.resume();
        }
        jit.note_recorded(speculation);
        match halt {
            Some(Halt::Done) => {}
            Some(Halt::Abandoned(reason, detail)) => {
                let reason = jit.true_obstacle(reason);
                if let Some(observer) = jit.observer() {
                    let frame = thread.frame();
                    observer.obstacle(
                        frame.code(),
                        frame.code().offset_of(next.unwrap_or(frame.instruction())),
                        reason,
                        detail,
                    );
                }
                jit.count(|stats| stats.abandoned.add(reason.with_detail(detail), 1));
            }
            None => {
                self.report(Event::Failed(Reason::Fault));
                return None;
            }
        }
        Some(Findings { has_new_path: recorder.steps_added > 0, saving: recorder.saving })
    }
}

impl Jit {
    pub fn facts(&'static self, code: Code) -> Rc<CodeFacts> {
        self.code_state(code).facts.clone()
    }
}

impl Guide for &'static Jit {
    fn facts(&self, code: Code) -> Rc<CodeFacts> {
        Jit::facts(self, code)
    }

    fn share(&self, uops: Vec<Uop>) -> Arc<[Uop]> {
        self.memory.uops.borrow_mut().share(uops)
    }

    fn notice_tools(&self) {
        self.attachment().notice_tools();
    }

    fn entered(&self, code: Code) {
        // Such code is made unheard by the code watchers.
        if code.is_hidden() && self.arms_everything() {
            self.code_state(code).arm();
        }
    }

    fn allows_link(&self, live: &LiveRecording, from: (StepId, Link), thread: Thread, next: InstrPtr) -> bool {
        !self.has_host() || self.is_on_route(live, from, thread.frame(), next)
    }

    fn is_excluded(&self, frame: Frame) -> bool {
        self.code_state(frame.code()).is_excluded(frame)
    }

    fn inlines(&self, root: Code, code: Code, callee: Callee, steps: usize) -> bool {
        let is_hot = self.code_state(root).entry_points().iter().any(|entry| entry.has_been_hot());
        let caller = Caller { steps, is_hot, all_steps: self.stats.borrow().steps_recorded };
        let code = self.code_state(code);
        // Code that none of a host's traces has run through stays a call.
        let is_known = !self.has_host() || code.code.is_hidden() || !code.route.is_empty();
        let inlines = is_known && inlining::inlines(&self.options(), callee, caller);
        if !inlines {
            code.expect_native_calls();
        }
        inlines
    }

    fn meets(&self, frame: Frame, instruction: &Decoded) {
        self.observer().inspect(|observer| observer.meets(frame, instruction));
    }

    fn expanded(&self, code_version: u32, instruction: &Decoded, expansion: &Expansion) {
        self.observer().inspect(|observer| observer.expanded(code_version, instruction, expansion));
    }
}
