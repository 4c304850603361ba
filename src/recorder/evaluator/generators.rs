//! The evaluator's generators: making, resuming, suspending and finishing them.

use smallvec::SmallVec;

use super::{Evaluator, Value};
use crate::cpython::{Generator, Obj, StackRef, c};
use crate::layout::Key;
use crate::reasons::Reason;
use crate::runtime::unwinding::interpret_callee;
use crate::uops::{Flow, Helper, Stop};

impl Evaluator<'_> {
    pub(super) fn make_generator(&mut self) -> Flow<Value> {
        let (frame, function) = (self.frame, Value::from(self.frame.function_slot().get().object()));
        let slots = &frame.slots()[..frame.slots_in_use()];
        let mut args: SmallVec<[Value; 16]> = SmallVec::from_slice(&[function, (*frame.code()).into()]);
        args.extend([(self.next.address() as i64).into(), c(Key::FRAME_CREATED).into(), function]);
        args.extend(slots.iter().map(|slot| slot.get().object().into()));
        let generator = self.call_helper(Helper::NewGenerator, &args)?.0;
        let copies = generator.view::<Generator>().frame().slots().iter().zip(slots);
        copies.filter(|(_, slot)| slot.get().as_int().is_some()).for_each(|(copy, slot)| copy.set(slot.get()));
        Ok(generator)
    }

    /// Commits the overlay, and hands a value to the generator that is about to run.
    fn wake(&mut self, generator: Generator, sent: Obj) {
        self.return_to_next();
        let sent = sent.new_ref();
        self.commit();
        generator.receive(StackRef::stolen(sent));
        generator.attach(self.thread, self.frame);
    }

    pub(super) fn resume(&mut self, generator: Generator, tags: i64, sent: Obj) -> Flow<()> {
        if generator.frame().stack_tags() != Some(tags as u64) {
            return Err(Stop::Guard);
        }
        self.wake(generator, sent);
        self.switch_to(generator.frame(), 1);
        self.next = generator.frame().instruction();
        Ok(())
    }

    pub(super) fn resume_as_call(&mut self, generator: Generator, sent: Obj) -> Flow<()> {
        self.wake(generator, sent);
        self.attends_to_events = false;
        // SAFETY: its frame has been given its value, and has not been made current.
        self.receive(unsafe { interpret_callee(self.thread, generator.frame()) })
    }

    /// The running generator, unless the instruction is left to the interpreter.
    fn inlined_generator(&mut self) -> Flow<Generator> {
        let generator = Generator::owning(self.frame).ok_or(Stop::Abandoned(Reason::NotAGenerator))?;
        self.leaves = self.frame == self.root;
        if self.leaves { Err(Stop::Branched) } else { Ok(generator) }
    }

    pub(super) fn suspend(&mut self, value: Obj, state: i64) -> Flow<()> {
        let (generator, caller, value) = (self.inlined_generator()?, self.frame.caller(), value.new_ref());
        self.commit();
        self.frame.set_instruction(self.next);
        generator.detach(self.thread);
        generator.set_state(state);
        self.switch_to(caller, -1);
        self.next = caller.instruction().offset(c(Key::YIELD_RETURN_OFFSET));
        self.receive(Some(value))
    }

    pub(super) fn finish_generator(&mut self, value: Obj) -> Flow<()> {
        let (frame, value) = (self.inlined_generator()?.frame(), value.new_ref());
        self.commit();
        self.switch_to(frame.caller(), -1);
        // SAFETY: it has just been unlinked.
        unsafe { self.thread.clear_frame(frame) };
        self.receive(Some(value))
    }
}
