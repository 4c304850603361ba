//! Pushing and popping the function's own Python frame, whose size and contents are known here.

use super::assembler::*;
use super::{Death, Emitter, THREAD, leave_frame};
use crate::compiler::quick::{FramePath, STACK_CHECK_INTERVAL};
use crate::layout::Key;

impl Emitter<'_> {
    fn member(&self, base: Register, key: Key) -> Location {
        Location::Memory(base, self.function.layout.get(key) as i32)
    }

    fn local(&self, index: u32) -> Location {
        Location::Memory(RBX, self.function.slot_offset(index as usize))
    }

    fn cold_tail_call(&mut self, path: FramePath, prepare: impl FnOnce(&mut Assembler)) -> Label {
        let (label, was_cold) = (self.asm.label(), self.asm.is_cold);
        self.begin_cold(label);
        prepare(&mut self.asm);
        self.call(self.host.frame_path(path), true);
        self.asm.is_cold = was_cold;
        label
    }

    /// A C function of the words for the parameters, the function's word and the thread, which goes on at offset 0.
    pub fn call_entrance(&mut self) {
        use Key::*;
        let (function, slow) = (self.function, self.cold_tail_call(FramePath::Push, |_| {}));
        let [top, limit, events, remaining, current] = [
            PyThreadState_datastack_top,
            PyThreadState_datastack_limit,
            PyThreadState_eval_breaker,
            PyThreadState_py_recursion_remaining,
            PyThreadState_current_frame,
        ]
        .map(|key| self.member(RDX, key));
        let asm = &mut self.asm;
        asm.mov(RAX, top);
        asm.lea(RCX, RAX, 8 * function.frame_size as i32);
        asm.alu(Alu::Compare, limit, RCX);
        asm.jump(Some(Condition::BELOW_OR_EQUAL), slow);
        asm.test_low_byte(events, function.layout.get(_PY_EVAL_EVENTS_MASK) as u8);
        asm.jump(Some(Condition::NOT_EQUAL), slow);
        asm.load(R8, remaining, Width::Long, false);
        asm.step(R8.into(), true);
        asm.jump(Some(Condition::LESS_OR_EQUAL), slow);
        asm.test_low_byte(R8, STACK_CHECK_INTERVAL - 1);
        asm.jump(Some(Condition::EQUAL), slow);
        asm.store(Width::Long, remaining, R8);
        asm.store(Width::Quad, top, RCX);
        self.enter_frame(RAX, RDX);

        self.asm.mov(RCX, current);
        self.asm.store(Width::Quad, current, RBX);
        self.set(_PyInterpreterFrame_previous, RCX);
        self.set(_PyInterpreterFrame_f_funcobj, RSI);
        self.asm.alu_constant(Alu::And, Width::Quad, RSI, !1);
        for (from, to) in [
            (PyFunctionObject_func_globals, _PyInterpreterFrame_f_globals),
            (PyFunctionObject_func_builtins, _PyInterpreterFrame_f_builtins),
        ] {
            self.asm.mov(RCX, self.member(RSI, from));
            self.set(to, RCX);
        }
        let tag = i64::from(function.is_immortal);
        self.asm.constant(RCX, function.address as i64 + tag);
        if !function.is_immortal {
            self.asm.step(Location::Memory(RCX, 0), false);
        }
        self.set(_PyInterpreterFrame_f_executable, RCX);
        self.asm.alu_constant(Alu::Add, Width::Quad, RCX, (function.first_unit - function.address) as i32 - tag as i32);
        self.set(_PyInterpreterFrame_instr_ptr, RCX);
        self.asm.lea(RCX, RBX, function.stack_offset(0));
        self.set(_PyInterpreterFrame_stackpointer, RCX);
        self.asm.encode(Width::Long, &[0x31], RAX.0, RAX.into()); // xor eax, eax
        self.set(_PyInterpreterFrame_f_locals, RAX);
        self.set(_PyInterpreterFrame_frame_obj, RAX);
        // The owner and the collector's mark follow, and are zero too.
        self.asm.store(Width::Long, self.member(RBX, _PyInterpreterFrame_return_offset), RAX);
        for index in 0..function.local_count {
            if index < function.parameter_count {
                self.asm.mov(RAX, Location::Memory(RDI, 8 * index as i32));
            } else if index == function.parameter_count {
                self.asm.constant(RAX, 1);
            }
            self.asm.store(Width::Quad, self.local(index), RAX);
        }
    }

    fn set(&mut self, member: Key, value: Register) {
        self.asm.store(Width::Quad, self.member(RBX, member), value);
    }

    /// Ends the frame, whose stack is empty, and returns the accumulator. The first return has the code for them all.
    pub(super) fn return_from_frame(&mut self) {
        use Key::*;
        if let Some(label) = self.epilogue {
            return self.asm.jump(None, label);
        }
        let start = *self.epilogue.insert(self.asm.label());
        let pass_result = |asm: &mut Assembler| {
            asm.mov(RDI, RBX);
            asm.mov(RSI, THREAD);
            asm.mov(RDX, RAX);
            leave_frame(asm);
        };
        let [end, pop] = [FramePath::End, FramePath::Pop].map(|path| self.cold_tail_call(path, pass_result));
        self.asm.bind(start);
        self.asm.alu_constant(Alu::Compare, Width::Quad, self.member(RBX, _PyInterpreterFrame_frame_obj), 0);
        self.asm.jump(Some(Condition::NOT_EQUAL), end);
        self.asm.mov(RDX, THREAD);
        self.asm.mov(RCX, self.member(RBX, _PyInterpreterFrame_previous));
        self.asm.store(Width::Quad, self.member(RDX, PyThreadState_current_frame), RCX);
        self.asm.step(self.member(RDX, PyThreadState_py_recursion_remaining), false);
        for index in (0..=self.function.local_count).rev() {
            let word =
                index.checked_sub(1).map_or(self.member(RBX, _PyInterpreterFrame_f_funcobj), |it| self.local(it));
            self.asm.mov(RCX, word);
            self.release(RCX, None);
        }

        self.asm.lea(RCX, RBX, -self.function.layout.get(_PyStackChunk_data) as i32);
        for (member, special) in [(PyThreadState_datastack_chunk, RCX), (PyThreadState_last_profiled_frame, RBX)] {
            self.asm.alu(Alu::Compare, self.member(RDX, member), special);
            self.asm.jump(Some(Condition::EQUAL), pop);
        }
        if !self.function.is_immortal {
            // This code goes with the code object, so it must not be what frees that.
            self.asm.mov(RCX, self.member(RBX, _PyInterpreterFrame_f_executable));
            self.asm.test_low_byte(RCX, 1);
            self.asm.jump(Some(Condition::NOT_EQUAL), pop);
            self.asm.alu_constant(Alu::Compare, Width::Long, Location::Memory(RCX, 0), 1);
            self.asm.jump(Some(Condition::EQUAL), pop);
            self.asm.step(Location::Memory(RCX, 0), true);
        }
        self.asm.store(Width::Quad, self.member(RDX, PyThreadState_datastack_top), RBX);
        leave_frame(&mut self.asm);
        self.asm.bytes(&[0xc3]);
    }

    /// `offset` is the instruction that a finalizer is to find the frame at.
    pub(super) fn release(&mut self, word: Register, offset: Option<u32>) {
        let (start, back) = (self.asm.label(), self.asm.label());
        self.asm.test_low_byte(word, 1);
        self.asm.skip(Condition::NOT_EQUAL, |asm| {
            asm.step(Location::Memory(word, 0), true);
            asm.jump(Some(Condition::EQUAL), start);
        });
        self.asm.bind(back);
        self.deaths.push(Death { start, object: word, offset, back });
    }
}
