//! Writes to `f_locals` while compiled code runs the frame, where slots have no tags.
//!
//! CPython gives up the reference that it takes the slot to have, though compiled code may only be showing the value, or
//! may still be using it. So during a write, every local has one more reference, its *pin*, which belongs to its slot. A
//! value that is overwritten keeps its pin until the region exits, which the write has made it do. If the interpreter would
//! have freed the value, it is [retired](crate::cpython::retirement) in the meantime.

use std::cell::{Cell, RefCell};

use super::plan::Action;
use crate::cpython::{Frame, Obj, Owned, Thread, retirement};

struct Pin {
    frame: Frame,
    local: usize,
    /// What the slot held.
    value: Option<Owned>,
}

impl Pin {
    fn in_slot(&self) -> Option<Obj> {
        self.frame.locals()[self.local].get().object()
    }

    fn is_overwritten(&self) -> bool {
        self.in_slot() != self.value.as_deref().copied()
    }
}

pub struct PinnedLocals {
    pins: RefCell<Vec<Pin>>,
    /// A write can run any code, and so another write.
    writes_under_way: Cell<usize>,
}

impl PinnedLocals {
    pub(super) const fn empty() -> PinnedLocals {
        PinnedLocals { pins: RefCell::new(Vec::new()), writes_under_way: Cell::new(0) }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.pins.borrow().is_empty()
    }

    /// A local of the frame is about to be written.
    pub fn pin(&self, frame: Frame) {
        self.writes_under_way.update(|count| count + 1);
        if !frame.may_show_unowned_locals() {
            return;
        }
        let (mut pins, mut is_pinned) = (self.pins.borrow_mut(), vec![false; frame.locals().len()]);
        pins.iter().filter(|pin| pin.frame == frame).for_each(|pin| is_pinned[pin.local] = true);
        let others = frame.locals().iter().enumerate().filter(|(local, _)| !is_pinned[*local]);
        pins.extend(others.map(|(local, slot)| Pin { frame, local, value: slot.get().object().map(Obj::new_ref) }));
    }

    /// That write is over.
    pub fn unpin(&self, frame: Frame) {
        self.writes_under_way.update(|count| count - 1);
        if self.writes_under_way.get() > 0 || !frame.may_show_unowned_locals() {
            return;
        }
        // Whatever kept these alive before the write still does.
        self.pins.borrow_mut().retain(|pin| pin.frame != frame || pin.is_overwritten());
        let mut frames = Thread::current(frame.gil()).frames().take_while(|it| !it.has_stale_counts());
        if frames.any(|it| it == frame) {
            // The counts were the interpreter's, so each pin is now one reference too many.
            let pins = self.pins.borrow();
            let surplus = pins.iter().filter(|pin| pin.frame == frame).filter_map(|pin| pin.value.as_deref().copied());
            let surplus: Vec<Obj> = surplus.collect();
            drop(pins);
            // A finalizer may write to the frame again, and the pins that are being discounted must outlast that.
            self.writes_under_way.set(1);
            retirement::retire_if_unreferenced(frame.gil(), &surplus);
            self.writes_under_way.update(|count| count - 1);
        }
    }

    /// The frame ends without an exit. There is no telling then which of its pins are spare.
    #[cold]
    pub(super) fn abandon(&self, frame: Frame) {
        self.pins.borrow_mut().extract_if(.., |pin| pin.frame == frame).for_each(std::mem::forget);
    }

    /// Before an exit's actions: sets aside the references that would otherwise be left over.
    #[cold]
    pub(super) fn settle(&self, actions: &[Action], words: &[u64], set_aside: &mut Vec<Owned>) {
        for (index, action) in actions.iter().enumerate() {
            let Action::SelectFrame(pointer) = action else { continue };
            let on_frame = || actions[index..].iter().take_while(|action| !matches!(action, Action::Position { .. }));
            for pin in self.pins.borrow_mut().extract_if(.., |pin| pin.frame.address() as u64 == pointer.read(words)) {
                let is_its_slot = |action: &Action| matches!(*action, Action::Write { slot, .. } | Action::Strengthen { slot, .. } if slot as i64 == pin.local as i64);
                if on_frame().any(is_its_slot) {
                    // Compiled code has only shown the value, so the pin is the reference that the write took from the slot.
                    // SAFETY: the exit counts or overwrites the slot, which therefore does not need its own reference.
                    set_aside.extend(pin.in_slot().map(|value| unsafe { value.assume_owned() }));
                    std::mem::forget(pin.value);
                } else {
                    set_aside.extend(pin.value);
                }
            }
        }
    }
}
