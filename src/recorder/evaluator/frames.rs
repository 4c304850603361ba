//! The evaluator's calls and returns. Each commits the overlay, since the instruction has passed its guards.

use smallvec::SmallVec;

use super::{Evaluator, Value, close};
use crate::cpython::{Code, Frame, Function, Obj, Owned, OwnedRef, StackRef, Tuple, imports};
use crate::reasons::Reason;
use crate::runtime;
use crate::uops::{Flow, Stop};

impl Evaluator<'_> {
    /// Makes `frame` the current one, `change` calls deeper.
    pub(super) fn switch_to(&mut self, frame: Frame, change: i32) {
        self.thread.set_recursion_remaining(self.thread.recursion_remaining() - change);
        self.thread.set_frame(frame);
        self.frame = frame;
        self.slots_left = frame.slots_in_use();
        self.next = frame.resume_point();
        self.depth_change += change;
    }

    /// Pushes the result of a call, or reports that it raised.
    pub(super) fn receive(&mut self, result: Option<Owned>) -> Flow<()> {
        self.pushed.push(OwnedRef::strong(result.ok_or(Stop::Raised)?));
        Ok(())
    }

    pub(super) fn start_frame(&mut self, function: Obj, code: Code, values: &[Value]) -> Flow<()> {
        let (function_word, _code) = (self.pass(Some(function)), code.new_ref());
        let words: SmallVec<[OwnedRef; 8]> = values.iter().map(|value| self.pass(value.nullable())).collect();
        // A constructor's second frame comes with the same instruction, whose values must last until then.
        if !code.is_hidden() {
            self.commit();
        }
        let Some(memory) = self.thread.allocate_frame(code.frame_size()) else {
            drop((words, function_word));
            imports::PyErr_NoMemory(code.gil());
            return Err(Stop::Raised);
        };
        let frame = memory.start(code, function, self.frame);
        frame.function_slot().set(function_word.leak());
        frame.namespace().init(function.exactly::<Function>().and_then(|function| function.new_namespace(code)));
        let filled = code.local_count().max(words.len());
        let words = words.into_iter().map(OwnedRef::leak).chain(std::iter::repeat(StackRef::null()));
        frame.slots()[..filled].iter().zip(words).for_each(|(slot, word)| slot.set(word));
        frame.set_slots_in_use(filled);
        if self.depth_change == 0 {
            self.return_to_next();
        }
        self.write_overlay();
        self.switch_to(frame, 1);
        Ok(())
    }

    /// Has the current frame go on at the next instruction once its call returns.
    pub(super) fn return_to_next(&self) {
        self.frame.set_return_offset((self.frame.code().offset_of(self.next) - self.position.offset) as u16);
    }

    pub(super) fn end_frame(&mut self, value: Obj) -> Flow<()> {
        let dying = self.frame;
        if dying.is_generator() {
            return Err(Stop::Abandoned(Reason::GeneratorReturn));
        }
        if dying == self.root {
            self.leaves = true;
            return Err(Stop::Branched);
        }
        let result = value.new_ref();
        self.commit();
        self.switch_to(dying.caller(), -1);
        if !dying.has_frame_object() {
            // CPython would do the same, in this order, but not say whether a finalizer ran.
            let mut locals: SmallVec<[_; 16]> = dying.locals().iter().collect();
            if !dying.clears_first_local_first() {
                locals.reverse();
            }
            for slot in locals {
                self.finalizes |= close(OwnedRef::replace(slot, StackRef::null()));
            }
        }
        // SAFETY: it has just been unlinked.
        unsafe { self.thread.clear_frame(dying) };
        self.receive(Some(result))
    }

    /// Has a nested interpreter run the top frame. Unlike compiled code, that always runs it to its end.
    pub(super) fn run_to_end(&mut self) -> Flow<()> {
        let callee = self.frame;
        self.commit();
        self.switch_to(callee.caller(), -1);
        self.attends_to_events = false;
        // SAFETY: it has just been unlinked.
        self.receive(unsafe { runtime::unwinding::interpret_callee(self.thread, callee) })
    }

    /// Calls `values[0]` as `CALL` does, handing it the only references to arguments that have no others.
    pub(super) fn call_anything(&mut self, keywords: Option<Tuple>, values: &[Value]) -> Flow<()> {
        let (mut objects, mut lent) = (SmallVec::<[Option<Obj>; 8]>::new(), 0);
        for (index, value) in (0..).zip(values) {
            let word = self.pass(value.nullable());
            let is_lent = !word.get().is_strong() && index < u64::BITS;
            lent |= u64::from(is_lent).unbounded_shl(index);
            objects.push(if is_lent { word.get().object() } else { word.into_owned().map(Owned::leak) });
        }
        let _keywords = keywords.map(Owned::new);
        self.commit();
        // SAFETY: these are the operands of a call, and those that are not lent have just been given references.
        self.receive(unsafe { runtime::call(self.thread, &mut objects, keywords, lent) })
    }
}
