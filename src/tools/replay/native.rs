//! Compiles the steps that the evaluator has linked, and runs the code.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Instant;

use super::{End, Replay, Run};
use crate::compiler::pipeline;
use crate::compiler::settings::{Settings, Switch};
use crate::compiler::trace::{Link, Step, StepId, Trace};
use crate::cpython::{self, Frame, Thread};
use crate::runtime::{Compiled, Completion, Draft, RegionOwner, Shell, TakenExit};

pub struct Native {
    compiled: OnceCell<Compiled>,
    /// The file's number for each of its steps.
    origins: Vec<StepId>,
}

impl RegionOwner for Native {
    fn compiled(&self) -> &Compiled {
        self.compiled.get().expect("only code that has been compiled runs")
    }

    fn after_exit(&self, exit: TakenExit) -> Completion {
        Completion::Resume(exit.next)
    }
}

impl Replay {
    /// The step that a run reaches in place of `id`: the first of its alternatives that is linked.
    fn resolve(&self, id: Option<StepId>) -> Option<StepId> {
        let chain = std::iter::successors(id, |&id| self.file.step(id).link(Link::Retry)).take(self.linked.len());
        chain.take_while(|id| self.cut[id.index()].is_none()).find(|id| self.linked[id.index()].is_some())
    }

    /// The linked steps, with the file's number for each. If runs are bounded, fuel is spent before each backward jump.
    fn linked_trace(&mut self, first: StepId) -> (Vec<Step>, Vec<StepId>) {
        let fuel = self.bound.is_some().then(|| self.linker.fuel_uop());
        let others = (0..self.linked.len() as u32).map(StepId).filter(|&id| id != first);
        let kept = [first].into_iter().chain(others).filter(|&id| self.resolve(Some(id)) == Some(id));
        let copies = |id: StepId| 1 + usize::from(fuel.is_some() && self.file.step(id).closes_loop());
        let origins: Vec<_> = kept.flat_map(|id| std::iter::repeat_n(id, copies(id))).collect();
        let mut renamed = vec![None; self.linked.len()];
        for (index, id) in (0..).zip(&origins) {
            renamed[id.index()].get_or_insert(StepId(index));
        }
        let step = |(index, &id): (u32, &StepId)| {
            let (step, linked) = (self.file.step(id), self.linked[id.index()].as_ref().expect("it has been resolved"));
            let mut copy = Step::new(linked.uops.clone(), linked.code, step.position);
            match fuel.clone().filter(|_| origins.get(index as usize + 1) == Some(&id)) {
                Some(fuel) => (copy.uops, copy.links[Link::Next as usize]) = ([fuel].into(), Some(StepId(index + 1))),
                None => {
                    copy.links = step.links.map(|link| renamed[self.resolve(link)?.index()]);
                    // The evaluator's run ends at an exception.
                    copy.links[Link::Raised as usize] = None;
                    (copy.counts, copy.finalizes) = (step.counts, linked.finalizes);
                }
            }
            copy
        };
        ((0..).zip(&origins).map(step).collect(), origins)
    }

    /// Returns false if no step is linked.
    pub fn compile(&mut self, settings: &Settings) -> Result<bool, String> {
        let Some(first) = self.resolve(Some(StepId(0))) else { return Ok(false) };
        let (steps, origins) = self.linked_trace(first);
        let trace = Trace::new(cpython::layout(), self.linker.constants.clone(), self.file.stack_depth(), steps)?;
        // The evaluator calls a stand-in where the trace calls itself, so native code must too.
        let settings = &mut settings.clone();
        settings.disable(Switch::Recurse);
        // And it must leave where the evaluator does, not before a loop.
        settings.disable(Switch::Hoist);
        let optimized = pipeline::optimize(&trace, settings).map_err(|fault| fault.to_string())?;
        let native = Box::new(Native { compiled: OnceCell::new(), origins });
        let compiled = Shell::new(self.gil, &*native, &self.validity.0, settings).and_then(|shell| {
            let draft = Draft::new(optimized.region, &trace, &shell.addresses(), settings)?;
            shell.fill(self.gil, draft, &trace, settings)
        });
        let compiled = compiled.map_err(|error| error.to_string())?;
        native.compiled.get_or_init(|| compiled);
        self.native = Some(native);
        Ok(true)
    }

    /// Runs the compiled code once, in the frame that [`Replay::enter`] gave.
    pub fn run_native(&self, root: Frame) -> Run {
        let native = self.native.as_ref().expect("the trace has been compiled");
        let (compiled, origins) = (native.compiled(), &native.origins);
        let before: Vec<_> = compiled.exits_taken().collect();
        root.set_slots_in_use(root.code().local_count());
        self.linker.refuel(self.bound.as_ref().map_or(0, |&(rounds, _)| rounds));
        let (thread, started) = (Thread::current(self.gil), Instant::now());
        // SAFETY: the frame has the stack that the trace starts with, as `enter` has checked.
        let completion = unsafe { compiled.function()(root, thread) }.decode();
        let time = started.elapsed();
        // Only the exit that was taken has changed, or is new.
        let exit = compiled.exits_taken().enumerate().find(|(at, exit)| before.get(*at) != Some(exit)).map(|it| it.1);
        let (end, next) = match completion {
            Completion::Returned(result) => (End::Returned(Some(Rc::new(result))), None),
            Completion::Resume(Some(next)) => {
                (End::Left(exit.map_or("", |exit| exit.kind.reason().name())), Some(next))
            }
            Completion::Resume(None) | Completion::Unwound => (End::Raised, None),
        };
        let step = exit.map_or(StepId(0), |exit| origins[exit.step.index()]);
        Run { end, step, next, steps: 0, time }
    }
}
