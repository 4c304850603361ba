//! Which of the evaluator's slots borrow their values. Foreign code must find the counts that the interpreter gives.

use super::Evaluator;
use crate::cpython::frame::StackRef;
use crate::cpython::object::Obj;
use crate::uops::Flow;

impl Evaluator<'_> {
    /// The slot that lay `depth` below the top of the stack when the uop began.
    pub(super) fn input(&self, depth: usize) -> Flow<StackRef> {
        self.inputs.get(depth).copied().map_or_else(|| self.stack_slot(depth - self.inputs.len()), Ok)
    }

    /// A slot for the object, with a new reference unless the uop has lent it.
    pub(super) fn new_slot(&mut self, object: Obj) -> StackRef {
        match self.lent.iter().position(|&lent| lent == object) {
            Some(position) => StackRef::borrowed(self.lent.remove(position)),
            None => StackRef::stolen(object.incref()),
        }
    }

    /// A callee's slot for the object. An input of the uop moves there as it is, and anything else is strong.
    pub(super) fn pass(&mut self, object: Obj) -> StackRef {
        let input = self.inputs.iter().rposition(|input| input.object() == object);
        match input.map(|position| self.inputs.remove(position)) {
            Some(slot) if !slot.is_strong() => slot,
            _ => StackRef::stolen(object.incref()),
        }
    }

    /// Gives up the instruction's own references to an object that a helper has been given one to take over.
    pub(super) fn disown(&mut self, object: Obj) {
        // The real stack must not show what the helper may free.
        self.write_overlay();
        self.held.retain(|held| *held != object || (object.decref(), false).1);
        for dying in [&mut self.displaced[..], &mut self.popped[..]].into_iter().flatten() {
            if dying.slot.object() == object {
                std::mem::replace(&mut dying.slot, StackRef::borrowed(Obj::NULL)).close();
            }
        }
    }
}
