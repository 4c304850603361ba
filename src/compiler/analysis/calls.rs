//! Calls of Python code that is not inlined.

use super::Rule;
use super::facts::Effect;
use super::state::Slot;
use super::walker::Walker;
use crate::compiler::ir::{Def, ExitKind, Kind, Value};
use crate::compiler::lattice::Symbol;
use crate::compiler::trace::{Step, Trace};
use crate::uops::{Flow, Stop, Ty};

/// Whether the step runs, as a call, a frame that goes on exactly where the trace starts.
pub fn calls_root(trace: &Trace, step: &Step) -> bool {
    let start = &trace.steps()[0];
    step.runs_as_call() && (step.code, step.position.end, 0) == (start.code, start.position.start, trace.stack_depth())
}

impl Walker<'_> {
    /// Runs the frame that has just started as a call.
    pub fn run_top_frame(&mut self) -> Flow<()> {
        let (frame, callers) = (*self.state.top(), self.state.frames.len() - 1);
        if frame.pointer.is_some() || frame.in_generator || self.state.slots.len() != frame.stack_base() {
            return Err(Stop::Malformed("only a frame that has just started can be run as a call"));
        }
        let slots = self.state.slots[frame.base..].to_vec();
        let mut args = self.materialize_all(&slots.iter().map(|slot| slot.value).collect::<Vec<_>>());
        let recurses = self.may_recurse && calls_root(self.trace, self.step()) && self.catch().is_none();
        if !recurses {
            self.show_first_frames(callers);
            self.link_frames(callers + 1);
            self.show_position(callers);
            args.insert(0, self.state.top().pointer.expect("just linked"));
        }
        self.state.slots.truncate(frame.base);
        self.state.frames.pop();
        self.progress.changed_frames = true;
        let lent = self.lend_arguments(&slots, &mut args);
        if recurses {
            self.recurse(callers as u32, &args, lent)
        } else {
            self.call_out(Kind::RunFrame(frame.code), &args, lent)
        }
        Ok(())
    }

    /// The callee runs this region, so it leaves the frames alone and every assumption as it is.
    fn recurse(&mut self, frames: u32, args: &[Value], lent: u32) {
        self.count(Rule::Recurse);
        let exit = self.exit_here(ExitKind::CalleeLeft, &self.losses_for_finalizers());
        self.apply_effect(Effect::Recursion);
        let result = self.new_value(Ty::Object, Def::Computed, Symbol::new_not_null());
        let call = self.emit(Kind::Recurse(frames), args, Some(exit));
        (call.result, call.lent) = (Some(result), lent);
        self.state.slots.push(Slot::stale(result));
    }

    /// Something is about to rely on real frames, so the walk starts again if it has assumed that nothing would.
    pub fn need_frames(&mut self) {
        self.needs_another_walk |= std::mem::take(&mut self.may_recurse);
    }

    pub fn call_anything(&mut self, keywords: Value, values: &[Value]) {
        let mut args = self.materialize_all(values);
        let slots: Vec<Slot> = values.iter().map(|&value| self.pass(value)).collect();
        args.iter().for_each(|&arg| self.hand_over(arg));
        args.insert(0, self.materialize(keywords));
        self.show_frames();
        let lent = self.lend_arguments(&slots, &mut args);
        self.call_out(Kind::CallInFrame, &args, lent);
    }

    pub fn resume_as_call(&mut self, generator: Value, sent: Value) {
        let args = self.materialize_all(&[generator, sent]);
        self.hand_over(args[1]);
        self.show_frames();
        self.call_out(Kind::Resume, &args, 0);
    }

    /// Emits a call that may continue in the interpreter, and pushes its result.
    fn call_out(&mut self, kind: Kind, args: &[Value], lent: u32) {
        let exit = self.exit_here(ExitKind::CalleeLeft, &self.losses_for_finalizers());
        self.show_counts();
        self.after_foreign_code();
        let catches = self.catch().is_some();
        let symbol = if catches { Symbol::new_unknown() } else { Symbol::new_not_null() };
        let result = self.new_value(Ty::Object, Def::Computed, symbol);
        let call = self.emit(kind, args, Some(exit));
        (call.result, call.lent) = (Some(result), lent);
        if catches {
            self.catch_failure(result);
        }
        self.state.slots.push(Slot::stale(result));
    }
}
