//! Counting a region's passes through its own start, by which its speed is measured against the interpreter's, and
//! counting its instructions.

use super::flow::runs_foreign_code;
use super::walker::Walker;
use crate::compiler::ir::{ExitKind, Kind};
use crate::compiler::trace::{Link, Step, Trace, Uop};
use crate::uops::Opcode;

/// A shorter trace without foreign code would feel the counting, and has nothing in it that could lose.
const FEWEST_STEPS: usize = 48;

fn is_counted(trace: &Trace) -> bool {
    trace.steps().len() >= FEWEST_STEPS || trace.steps().iter().any(runs_foreign_code)
}

/// Whether following a link comes to the instruction at which the trace starts, other than by entering it.
fn comes_back(trace: &Trace, from: &Step, link: Link) -> bool {
    let (start, is_instruction) = (&trace.steps()[0], from.position.start != from.position.end);
    let target = from.link(link).map(|id| trace.step(id)).filter(|_| link != Link::Retry && is_instruction);
    target.is_some_and(|target| (target.code, target.position.start) == (start.code, start.position.start))
}

/// Whether the trace's region counts every pass, provided that it does not call itself without frames.
pub fn counts_passes(trace: &Trace) -> bool {
    let has_way_back = |step| [Link::Next, Link::Taken].into_iter().any(|link| comes_back(trace, step, link));
    (is_counted(trace) || !trace.steps().iter().any(has_way_back)) && !skips_own_start(trace)
}

/// Whether it starts in a `yield from` and resumes a chain, whose links pass the same start without being run.
fn skips_own_start(trace: &Trace) -> bool {
    let first = trace.steps()[0].link(Link::Next).map(|id| &*trace.step(id).uops);
    matches!(first, Some([jump]) if jump.opcode == Opcode::JumpBackwardNoInterrupt)
        && trace.steps().iter().any(|step| step.uops.iter().any(Uop::resumes_as_call))
}

impl Walker<'_> {
    /// Call this when the step has ended. It counts what `sys.monitoring` would, which leaves out each `RESUME`. The
    /// trace's first step stands in for the instruction that ends the run.
    pub fn count_instruction(&mut self) {
        let step = self.step();
        let is_hidden = || self.trace.constants().code(step.code).is_some_and(|code| code.is_hidden);
        let resumes = || step.uops.iter().any(|uop| uop.opcode == Opcode::ResumeCheck);
        if self.settings.count_instructions && !is_hidden() && !resumes() {
            self.emit(Kind::CountInstruction, &[], None);
        }
    }

    /// Call this when the step has ended and is about to follow `link`.
    pub fn count_pass(&mut self, link: Link) {
        if comes_back(self.trace, self.step(), link) && !self.may_recurse && is_counted(self.trace) {
            let may_stay = self.test(Kind::CountPass, &[]);
            let exit = self.exit_here(ExitKind::Events, &[]);
            self.check(may_stay, true, exit);
        }
    }
}
