//! Writes to `f_locals` while compiled code runs the frame, where slots have no tags.
//!
//! CPython gives up the reference that it takes the slot to have, though compiled code may only be showing the value, or
//! may still be using it. So before the first write, every local gets one more reference, which belongs to its slot. The
//! write also invalidates the region, whose exit takes those references back.

use std::cell::RefCell;

use super::plan::Action;
use crate::cpython::{Frame, Obj, Owned};

pub struct PinnedLocals(RefCell<Vec<(Frame, Vec<Option<Obj>>)>>);

impl PinnedLocals {
    pub(super) const fn empty() -> PinnedLocals {
        PinnedLocals(RefCell::new(Vec::new()))
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// A local of the frame is about to be written.
    pub fn pin(&self, frame: Frame) {
        if frame.may_show_unowned_locals() && !self.0.borrow().iter().any(|entry| entry.0 == frame) {
            let locals = frame.locals().iter().map(|slot| slot.get().object().map(|value| value.new_ref().leak()));
            self.0.borrow_mut().push((frame, locals.collect()));
        }
    }

    /// Before an exit's actions: sets aside the references that would otherwise be left over.
    #[cold]
    pub(super) fn settle(&self, actions: &[Action], words: &[u64], set_aside: &mut Vec<Owned>) {
        for (index, action) in actions.iter().enumerate() {
            let Action::SelectFrame(pointer) = action else { continue };
            let position = self.0.borrow().iter().position(|entry| entry.0.address() as u64 == pointer.read(words));
            let Some((frame, mut surplus)) = position.map(|position| self.0.borrow_mut().swap_remove(position)) else {
                continue;
            };
            // A slot that the exit counts or overwrites does not need its own reference. Any other had one before.
            for action in actions[index..].iter().take_while(|action| !matches!(action, Action::Position { .. })) {
                if let Action::Write { slot, .. } | Action::Strengthen { slot, .. } = *action
                    && let Some(local) = usize::try_from(slot).ok().filter(|&local| local < surplus.len())
                {
                    surplus[local] = frame.locals()[local].get().object();
                }
            }
            // SAFETY: see above.
            set_aside.extend(surplus.into_iter().flatten().map(|value| unsafe { value.assume_owned() }));
        }
    }
}
