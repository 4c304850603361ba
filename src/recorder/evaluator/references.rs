//! Which of the evaluator's slots borrow their values. Foreign code must find the counts that the interpreter gives.

use super::Evaluator;
use crate::cpython::{Obj, OwnedRef, StackRef};
use crate::uops::Flow;

impl Evaluator<'_> {
    /// The word that lay `depth` below the top of the stack when the uop began.
    pub(super) fn input(&self, depth: usize) -> Flow<StackRef> {
        self.inputs.get(depth).copied().map_or_else(|| self.stack_word(depth - self.inputs.len()), Ok)
    }

    /// A word for the object, with a new reference unless the uop has lent it.
    pub(super) fn new_word(&mut self, object: Option<Obj>) -> OwnedRef {
        match self.lent.iter().position(|&lent| Some(lent) == object) {
            Some(position) => OwnedRef::borrowing(self.lent.remove(position)),
            None => OwnedRef::new_strong(object),
        }
    }

    /// A callee's word for the object. An input of the uop moves there as it is, and anything else is strong
    /// unless the uop has lent it.
    pub(super) fn pass(&mut self, object: Option<Obj>) -> OwnedRef {
        let input = self.inputs.iter().rposition(|input| input.as_int().is_none() && input.object() == object);
        match input.map(|position| self.inputs.remove(position)) {
            Some(word) if !word.is_strong() => OwnedRef::copy_of(word),
            Some(_) => OwnedRef::new_strong(object),
            None => self.new_word(object),
        }
    }

    /// Gives up the instruction's own references to an object that a helper has been given one to take over.
    pub(super) fn disown(&mut self, object: Obj) {
        // The real stack must not show what the helper may free.
        self.write_overlay();
        self.held.retain(|held| held.get() != object);
        for dying in [&mut self.displaced, &mut self.popped] {
            dying.retain(|dying| dying.word().object() != Some(object));
        }
    }
}
