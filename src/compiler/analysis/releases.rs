//! Letting go of values, in the order in which the interpreter would.

use smallvec::SmallVec;

use super::Rule;
use super::state::{Frame, InFrame, Pending, Slot, VirtualObject};
use super::walker::Walker;
use crate::compiler::ir::{ExitKind, Kind, Release, SlotIndex, Value};
use crate::compiler::lattice::Symbol;
use crate::layout::Key;
use crate::uops::{Field, Helper, Ty};

/// A reference that the interpreter gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Value(Value),
    /// One that a real frame had on entry. `quiet` means that this can run no finalizer.
    Slot {
        frame: Value,
        index: SlotIndex,
        bits: Value,
        value: Value,
        quiet: bool,
    },
}

impl Loss {
    pub fn value(self) -> Value {
        match self {
            Loss::Value(value) | Loss::Slot { value, .. } => value,
        }
    }

    fn is_quiet(self) -> bool {
        matches!(self, Loss::Slot { quiet: true, .. })
    }
}

pub type Losses = SmallVec<[Loss; 4]>;

impl Walker<'_> {
    /// What is lost when `slot`, at this position of the pool, is vacated.
    pub fn vacate(&mut self, slot: Slot, frame: &Frame, position: usize) -> Loss {
        if slot.in_frame != InFrame::Original || self.is_uncounted(slot.value) {
            return Loss::Value(slot.value);
        }
        let index = self.slot_index(frame, position);
        let frame = self.storage(frame).expect("only a real frame holds references");
        let bits = self.compute(Kind::SlotBits(index), &[frame], Ty::Int, Symbol::new_not_null());
        Loss::Slot { frame, index, bits, value: slot.value, quiet: false }
    }

    /// Moves the reference in a real frame's slot to compiled code.
    pub fn take_over(&mut self, slot: Slot, frame: &Frame, position: usize) {
        if let Loss::Slot { frame, index, bits, .. } = self.vacate(slot, frame, position) {
            self.emit(Kind::CloseSlot(index, Release::Quiet), &[frame, bits], None);
        }
    }

    /// A reference that the step popped has moved elsewhere.
    pub fn consume(&mut self, value: Value) {
        let mut popped = std::mem::take(&mut self.progress.popped);
        popped.retain(|loss| !matches!(*loss, Loss::Value(other) if self.resolve(other) == value));
        self.progress.popped = popped;
        let mut operands = std::mem::take(&mut self.progress.borrowed_operands);
        operands.retain(|operand| self.resolve(operand.0) != value);
        self.progress.borrowed_operands = operands;
    }

    /// The same for an argument of a call that no guard comes before any more. That may have lain on a real frame's stack,
    /// whose reference the callee must not find beside its own.
    pub fn hand_over(&mut self, value: Value) {
        self.consume(value);
        let mut popped = std::mem::take(&mut self.progress.popped);
        popped.retain(|loss| match *loss {
            Loss::Slot { frame, index, bits, value: held, .. } if self.resolve(held) == value => {
                self.emit(Kind::CloseSlot(index, Release::Quiet), &[frame, bits], None);
                false
            }
            _ => true,
        });
        self.progress.popped = popped;
    }

    /// The step's losses that matter: of real objects that may have no other owner, and of slots.
    pub fn losses(&self) -> Losses {
        self.list_losses(usize::MAX).0
    }

    /// The same, where any of them may run a finalizer. That can give a `__del__` to a class, so the virtual instances that
    /// die later are listed too.
    pub fn losses_for_finalizers(&self) -> Losses {
        self.list_losses(0).0
    }

    /// Whether the two differ.
    pub fn has_late_instance(&self) -> bool {
        self.list_losses(usize::MAX).1
    }

    /// Finalizers may run from the loss with the index `first` on. Also says whether an instance follows any that could.
    fn list_losses(&self, first: usize) -> (Losses, bool) {
        let (mut left, mut losses, mut has_late_instance) = (SmallVec::<[Loss; 8]>::new(), Losses::new(), false);
        left.extend_from_slice(&self.progress.displaced);
        left.extend_from_slice(&self.progress.popped);
        left.reverse();
        while let Some(loss) = left.pop() {
            let value = self.resolve(loss.value());
            let outlives = || {
                self.is_inert(value)
                    || self.state.holds(value)
                    || left.iter().any(|later| self.state.leads_to(later.value(), value))
            };
            match (loss, self.pending(value)) {
                (Loss::Slot { frame, index, bits, .. }, _) => {
                    losses.push(Loss::Slot { frame, index, bits, value, quiet: outlives() });
                }
                _ if outlives() => {}
                (_, None | Some(Pending::Object(VirtualObject { finalizes: true, .. }))) => {
                    losses.push(Loss::Value(value))
                }
                (_, Some(pending)) => {
                    let is_instance =
                        matches!(pending, Pending::Object(it) if self.constants.is_mutable_class(it.class));
                    let loud = is_instance.then(|| losses.iter().rposition(|loss| !loss.is_quiet())).flatten();
                    has_late_instance |= loud.is_some();
                    if loud.is_some_and(|index| index >= first) {
                        losses.push(Loss::Value(value));
                    } else {
                        left.extend(self.freeing_order(pending).into_iter().rev().map(Loss::Value));
                    }
                }
            }
        }
        (losses, has_late_instance)
    }

    /// The order in which freeing an object lets go of its parts.
    fn freeing_order(&self, pending: &Pending) -> SmallVec<[Value; 8]> {
        let Pending::Object(object) = pending else { return pending.parts().collect() };
        if let Some(parts) = object.exception_releases() {
            return parts;
        }
        if object.is_dict() {
            return pending.parts().collect();
        } else if let Some(start) = object.helper.sequence_start() {
            let mut parts: SmallVec<[Value; 8]> = pending.parts().collect();
            let has_frame = matches!(object.helper, Helper::NewGenerator | Helper::NewEndedFrame);
            if has_frame && self.trace.layout().holds(Key::RELEASES_DEEPEST_FIRST) {
                // The first slot is the function.
                parts.get_mut(start + 1..object.args.len()).unwrap_or_default().reverse();
            }
            parts.reverse();
            return parts;
        } else if let (Helper::NewSlice, &[start, stop, step]) = (object.helper, &object.args[..]) {
            return [step, start, stop].into_iter().collect();
        }
        let mut stores = object.stores.clone();
        let function_order =
            [Field::FunctionDefaults, Field::FunctionKwdefaults, Field::FunctionClosure, Field::FunctionAnnotations];
        stores.sort_by_key(|store| (store.1, function_order.iter().position(|&field| field == store.0)));
        let held = object.args.iter().enumerate().filter(|(index, _)| object.helper.param(*index).field.is_some());
        held.map(|(_, &arg)| arg).chain(stores.iter().map(|store| store.2)).collect()
    }

    pub fn release_losses(&mut self) {
        if self.progress.displaced.is_empty() && self.progress.popped.is_empty() {
            return;
        }
        let is_virtual_object = |value: Value| matches!(self.pending(value), Some(Pending::Object(_)));
        if self.progress.popped.iter().any(|loss| is_virtual_object(loss.value()) && !self.state.holds(loss.value())) {
            self.count(Rule::VirtualDies);
        }
        let mut losses = self.real_losses(Self::losses);
        // After a foreign call the frames are in order anyway.
        let finalizes = self.step().finalizes || self.progress.ran_foreign_code;
        if finalizes && !losses.iter().all(|loss| loss.is_quiet()) {
            self.show_frames();
            losses = self.real_losses(Self::losses_for_finalizers);
            self.release(&losses, Release::Foreign);
            self.after_foreign_code();
        } else {
            self.release(&losses, Release::Exit);
        }
    }

    /// The losses, once the virtual objects that must not die unseen have been made.
    pub fn real_losses(&mut self, list: fn(&Self) -> Losses) -> Losses {
        loop {
            let losses = list(self);
            match losses.iter().find(|loss| self.pending(loss.value()).is_some()) {
                Some(loss) => _ = self.materialize(loss.value()),
                None => return losses,
            }
        }
    }

    /// `losses` begins with the step's own.
    pub fn release(&mut self, losses: &[Loss], release: Release) {
        let may_exit = release == Release::Exit && losses.iter().any(|loss| !loss.is_quiet());
        let (own, has_late_instance) = if may_exit { self.list_losses(usize::MAX) } else { Default::default() };
        for (position, &loss) in losses.iter().enumerate() {
            let release = if loss.is_quiet() { Release::Quiet } else { release };
            let exit = (release == Release::Exit).then(|| {
                let with_instances: Option<Losses> = has_late_instance.then(|| {
                    self.list_losses(position).0.into_iter().chain(losses[own.len()..].iter().copied()).collect()
                });
                self.exit_here(ExitKind::Finalizer, &with_instances.as_deref().unwrap_or(losses)[position + 1..])
            });
            match loss {
                Loss::Value(value) => self.emit(Kind::Drop(release), &[value], exit),
                Loss::Slot { frame, index, bits, .. } => {
                    self.emit(Kind::CloseSlot(index, release), &[frame, bits], exit)
                }
            };
        }
    }
}
