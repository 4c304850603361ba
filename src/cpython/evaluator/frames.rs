//! The evaluator's calls and returns. Each commits the overlay, since the instruction has passed its guards.

use smallvec::SmallVec;

use super::{Evaluator, Value, close};
use crate::cpython::bytecode;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::runtime;
use crate::cpython::sys::imports;
use crate::layout::Key;
use crate::reasons::Reason;
use crate::uops::{Flow, Known, Stop};

imports! {
    fn _PyThreadState_PushFrame(thread: Thread, slots: usize) -> Frame;
    fn _PyEval_FrameClearAndPop(thread: Thread, frame: Frame);
    fn _PyEval_EvalFrameDefault(thread: Thread, frame: Frame, throw: i32) -> Obj;
    fn PyErr_NoMemory() -> Obj;
}

/// The `f_locals` of a new frame of this function, as a new reference.
fn namespace(function: Obj, code: Obj) -> Obj {
    let is_optimized = bytecode::has_flag(code, Key::CO_OPTIMIZED);
    if is_optimized { Obj::NULL } else { function.get::<Obj>(Key::PyFunctionObject_func_globals).incref() }
}

impl Evaluator<'_> {
    /// Makes `frame` the current one, `change` calls deeper.
    pub(super) fn switch_to(&mut self, frame: Frame, change: i32) {
        let remaining: i32 = self.thread.get(Key::PyThreadState_py_recursion_remaining);
        self.thread.set(Key::PyThreadState_py_recursion_remaining, remaining - change);
        self.thread.set(Key::PyThreadState_current_frame, frame);
        self.frame = frame;
        self.top = frame.get(Key::_PyInterpreterFrame_stackpointer);
        self.next = frame.resume_point();
        self.depth_change += change;
    }

    /// Pushes the result of a call, or reports that it raised.
    pub(super) fn receive(&mut self, result: Obj) -> Flow<()> {
        self.pushed.push(StackRef::stolen(result.present().ok_or(Stop::Raised)?));
        Ok(())
    }

    pub(super) fn start_frame(&mut self, function: Obj, code: Obj, values: &[Value]) -> Flow<()> {
        let (function_slot, code_slot) = (self.pass(function), StackRef::stolen(code.incref()));
        let slots: SmallVec<[StackRef; 8]> = values.iter().map(|value| self.pass(value.object())).collect();
        // A constructor's second frame comes with the same instruction, whose values must last until then.
        if !code.is_hidden_code() {
            self.commit();
        }
        let frame = _PyThreadState_PushFrame(self.thread, code.get::<i32>(Key::PyCodeObject_co_framesize) as usize);
        if frame.is_null() {
            slots.into_iter().chain([function_slot, code_slot]).for_each(StackRef::close);
            PyErr_NoMemory();
            return Err(Stop::Raised);
        }
        let is_function = function.is_a(Known::Function);
        let member = |key| if is_function { function.get(key) } else { Obj::NULL };
        frame.set(Key::_PyInterpreterFrame_f_executable, code_slot);
        frame.set(Key::_PyInterpreterFrame_previous, self.frame);
        frame.set(Key::_PyInterpreterFrame_f_funcobj, function_slot);
        frame.set(Key::_PyInterpreterFrame_f_globals, member(Key::PyFunctionObject_func_globals));
        frame.set(Key::_PyInterpreterFrame_f_builtins, member(Key::PyFunctionObject_func_builtins));
        frame.set(Key::_PyInterpreterFrame_f_locals, if is_function { namespace(function, code) } else { Obj::NULL });
        frame.set(Key::_PyInterpreterFrame_frame_obj, Obj::NULL);
        frame.set(Key::_PyInterpreterFrame_instr_ptr, frame.instruction(0));
        frame.set(Key::_PyInterpreterFrame_return_offset, 0_u16);
        frame.set(Key::_PyInterpreterFrame_owner, Frame::owner_for(code, function));
        frame.set(Key::_PyInterpreterFrame_visited, 0_u8);
        let filled = frame.local_count().max(slots.len() as i64);
        for index in 0..filled {
            frame.slot(index).write(slots.get(index as usize).copied().unwrap_or(StackRef::borrowed(Obj::NULL)));
        }
        frame.set(Key::_PyInterpreterFrame_stackpointer, frame.slot(filled));
        if self.depth_change == 0 {
            let resume = bytecode::offset_of(self.frame.code(), self.next);
            self.frame.set(Key::_PyInterpreterFrame_return_offset, (resume - self.position.offset) as u16);
        }
        self.write_overlay();
        self.switch_to(frame, 1);
        Ok(())
    }

    pub(super) fn end_frame(&mut self, value: Obj) -> Flow<()> {
        let dying = self.frame;
        if !dying.is_plain() {
            return Err(Stop::Abandoned(Reason::GeneratorReturn));
        }
        if dying == self.root {
            self.leaves = true;
            return Err(Stop::Branched);
        }
        let result = value.incref();
        self.commit();
        self.switch_to(dying.previous(), -1);
        if !dying.is_seen() {
            // CPython would do the same, in this order, but not say whether a finalizer ran.
            for slot in (0..dying.local_count()).rev().map(|index| dying.slot(index)) {
                let local = slot.read();
                slot.write(StackRef::borrowed(Obj::NULL));
                self.finalizes |= close(local);
            }
        }
        dying.reveal();
        _PyEval_FrameClearAndPop(self.thread, dying);
        self.receive(result)
    }

    /// Has a nested interpreter run the top frame. Unlike compiled code, that always runs it to its end.
    pub(super) fn run_to_end(&mut self) -> Flow<()> {
        let callee = self.frame;
        self.commit();
        self.switch_to(callee.previous(), -1);
        self.attends_to_events = false;
        let result = _PyEval_EvalFrameDefault(self.thread, callee, 0);
        self.receive(result)
    }

    /// Calls `values[0]` as `CALL` does, handing it the only references to arguments that have no others.
    pub(super) fn call_anything(&mut self, keywords: Obj, values: &[Value]) -> Flow<()> {
        let (mut objects, mut lent) = (SmallVec::<[Obj; 8]>::new(), 0);
        for (index, value) in (0..).zip(values) {
            let slot = self.pass(value.object());
            let is_lent = !slot.is_strong() && index < u64::BITS;
            lent |= u64::from(is_lent).unbounded_shl(index);
            objects.push(if is_lent { slot.object() } else { slot.into_owned() });
        }
        keywords.incref();
        self.commit();
        let result = runtime::call(self.thread, &mut objects, keywords, lent);
        keywords.decref();
        self.receive(result)
    }
}
