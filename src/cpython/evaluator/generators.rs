//! The evaluator's generators: making, resuming, suspending and finishing them.

use smallvec::SmallVec;

use super::{Evaluator, Value};
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::reasons::Reason;
use crate::uops::{Flow, Helper, Stop};

imports! {
    fn _PyEval_FrameClearAndPop(thread: Thread, frame: Frame);
    fn _PyEval_EvalFrameDefault(thread: Thread, frame: Frame, throw: i32) -> Obj;
}

impl Evaluator<'_> {
    pub(super) fn make_generator(&mut self) -> Flow<Value> {
        let frame = self.frame;
        let function = frame.get::<StackRef>(Key::_PyInterpreterFrame_f_funcobj).object();
        let slots = frame.slot(0).slice::<StackRef>(frame.local_count() as usize + frame.stack().len());
        let mut args: SmallVec<[Value; 16]> = SmallVec::from_slice(&[function.into(), frame.code().into()]);
        args.extend([(self.next.0 as i64).into(), c(Key::FRAME_CREATED).into(), function.into()]);
        args.extend(slots.iter().map(|slot| if slot.as_int().is_some() { Value::NULL } else { slot.object().into() }));
        let generator = self.call_helper(Helper::NewGenerator, &args)?.0;
        for (index, &slot) in (0..).zip(slots).filter(|(_, slot)| slot.as_int().is_some()) {
            Generator(generator.object()).frame().slot(index).write(slot);
        }
        Ok(generator)
    }

    /// Commits the overlay, and hands a value to the generator that is about to run.
    fn wake(&mut self, generator: Generator, sent: Obj) {
        let distance = (self.next.0 - self.frame.instruction(self.position.offset).0) / 2;
        self.frame.set(Key::_PyInterpreterFrame_return_offset, distance as u16);
        let sent = StackRef::stolen(sent.incref());
        self.commit();
        generator.receive(sent);
        generator.attach(self.thread, self.frame);
    }

    pub(super) fn resume(&mut self, generator: Generator, tags: i64, sent: Obj) -> Flow<()> {
        if generator.frame().stack_tags() != Some(tags as u64) {
            return Err(Stop::Guard);
        }
        self.wake(generator, sent);
        self.switch_to(generator.frame(), 1);
        self.next = generator.frame().get(Key::_PyInterpreterFrame_instr_ptr);
        Ok(())
    }

    pub(super) fn resume_as_call(&mut self, generator: Generator, sent: Obj) -> Flow<()> {
        self.wake(generator, sent);
        self.attends_to_events = false;
        let result = _PyEval_EvalFrameDefault(self.thread, generator.frame(), 0);
        self.receive(result)
    }

    /// The running generator, unless the instruction is left to the interpreter.
    fn inlined_generator(&mut self) -> Flow<Generator> {
        let generator = Generator::owning(self.frame).ok_or(Stop::Abandoned(Reason::NotAGenerator))?;
        self.leaves = self.frame == self.root;
        if self.leaves { Err(Stop::Branched) } else { Ok(generator) }
    }

    pub(super) fn suspend(&mut self, value: Obj, state: i64) -> Flow<()> {
        let (generator, caller) = (self.inlined_generator()?, self.frame.previous());
        let value = value.incref();
        self.commit();
        self.frame.set(Key::_PyInterpreterFrame_instr_ptr, self.next);
        generator.detach(self.thread);
        generator.set_state(state);
        self.switch_to(caller, -1);
        self.next = caller.get::<Ptr>(Key::_PyInterpreterFrame_instr_ptr).offset(2 * c(Key::YIELD_RETURN_OFFSET));
        self.receive(value)
    }

    pub(super) fn finish_generator(&mut self, value: Obj) -> Flow<()> {
        let frame = self.inlined_generator()?.frame();
        let value = value.incref();
        self.commit();
        self.switch_to(frame.previous(), -1);
        _PyEval_FrameClearAndPop(self.thread, frame);
        self.receive(value)
    }
}
