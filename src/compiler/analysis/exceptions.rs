//! Following an exception to its handler.

use super::Rule;
use super::state::{NumberClass, Slot};
use super::walker::Walker;
use crate::compiler::ir::{ExitKind, Kind, Value};
use crate::compiler::lattice::Symbol;
use crate::compiler::trace::{Catch, Link};
use crate::layout::Key;
use crate::uops::{Field, Flow, Helper, Op, Stop, Ty};

impl Walker<'_> {
    /// The handler that the trace has for an exception in this step, and its offset.
    pub fn catch(&self) -> Option<(Catch, u32)> {
        let target = self.trace.step(self.nodes[self.nodes[self.node].link(Link::Raised)?].step);
        let catch = self.step().catch?;
        let frame = self.state.frames.get(catch.frame as usize)?;
        let fits = frame.code == target.code
            && frame.stack_base() + catch.depth as usize <= self.state.window(catch.frame as usize).end
            && self.state.frames[catch.frame as usize + 1..].iter().all(|ending| !ending.in_generator);
        fits.then_some((catch, target.position.start))
    }

    /// Goes to the handler where `result`, that of a call, is null or negative. The path goes on where it is not.
    pub fn catch_failure(&mut self, result: Value) {
        let failed = if self.region[result].ty == Ty::Object {
            let null = self.null_value();
            self.condition(Kind::Same, &[result, null])
        } else {
            self.calculate_with(Op::Less, result, 0)
        };
        self.split(failed, true, Link::Raised, |walker| {
            // A tool that has been switched on meanwhile must see the exception.
            let valid = walker.test(Kind::IsValid, &[]);
            let exit = walker.exit_here(ExitKind::Raised, &walker.losses_for_finalizers());
            walker.check(valid, true, exit);
            let exception = walker.compute(Kind::Call(Helper::TakeException), &[], Ty::Object, Symbol::new_not_null());
            walker.add_traceback(exception);
            walker.unwind(exception, None);
        });
    }

    pub fn raise_again(&mut self, exception: Value, offset: Value) -> Flow<()> {
        if self.catch().is_none() {
            return Err(Stop::Malformed("the trace has no handler for the exception"));
        }
        let offset = Some(offset).filter(|&offset| self.known_int(offset).is_none_or(|it| it >= 0));
        if !self.reraise_virtual(self.resolve(exception), offset) {
            let exception = self.materialize(exception);
            self.consume(exception);
            self.unwind(exception, offset);
        }
        Err(Stop::Raised)
    }

    fn add_traceback(&mut self, exception: Value) {
        self.show_frames();
        self.emit(Kind::Call(Helper::AddTraceback), &[exception], None);
        let top = self.state.frames.len() - 1;
        self.state.frames[top].is_seen |= !self.is_hidden_frame(top) && !self.state.frames[top].in_generator;
    }

    /// Ends frames as far as the handler, and the step there. `offset` is where the top frame is to say it is.
    pub fn unwind(&mut self, exception: Value, mut offset: Option<Value>) {
        self.count(Rule::Catch);
        let (catch, start) = self.catch().expect("the step has a handler");
        self.progress.handles_events = false;
        while self.state.frames.len() > catch.frame as usize + 1 {
            self.count(Rule::UnwindFrame);
            self.show_frames();
            offset.take().inspect(|&offset| self.claim_position(offset));
            self.cut_stack(0);
            self.progress.ran_foreign_code = true;
            self.release_losses();
            self.progress.displaced.clear();
            self.progress.popped.clear();
            self.end_real_frame(None);
            self.add_traceback(exception);
        }
        self.cut_stack(catch.depth as usize);
        if let Some(offset) = offset.filter(|_| !self.losses().is_empty()) {
            // An exit for a finalizer could not say where the frame is.
            self.show_frames();
            self.claim_position(offset);
            self.after_foreign_code();
        }
        if catch.with_offset {
            let offset = offset.unwrap_or_else(|| self.int_value(self.state.top().offset.into()));
            let has_tags = self.trace.layout().has_tags();
            let offset = if has_tags { offset } else { self.box_number(NumberClass::INT, offset) };
            self.state.slots.push(Slot::stale(offset));
        }
        self.state.slots.push(Slot::stale(self.resolve(exception)));
        self.state.top_mut().resume = start;
        self.progress.changed_frames = true;
        self.finish_step(Link::Raised);
    }

    /// Has the top frame, which is real, say that it is at `offset` until its next instruction.
    fn claim_position(&mut self, offset: Value) {
        let frame = *self.state.top();
        let (first, bytes) = (self.instruction_address(frame.code, 0), self.calculate_with(Op::ShiftLeft, offset, 1));
        let position = self.calculate(Op::Add, &[first, bytes]);
        let member = self.trace.layout().get(Key::_PyInterpreterFrame_instr_ptr);
        self.store_member(Field::Word, frame.pointer.expect("the frame is linked"), member, position);
    }

    /// The step lets go of all but `depth` values of the top frame's stack.
    fn cut_stack(&mut self, depth: usize) {
        let frame = *self.state.top();
        for position in (frame.stack_base() + depth..self.state.slots.len()).rev() {
            let slot = self.state.slots.pop().expect("the stack is that deep");
            let loss = self.vacate(slot, &frame, position);
            self.progress.popped.push(loss);
        }
    }
}
