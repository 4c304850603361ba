//! The primitives of `dsl/primitives.uops`, on live objects.

use super::{Dying, Evaluator, Value};
use crate::cpython::frame::StackRef;
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;
use crate::cpython::runtime::unwinding::{self, Cause};
use crate::cpython::sys::imports;
use crate::layout::Key;
use crate::reasons::Reason;
use crate::uops::{Flow, Known, Machine, Primitives, SlotKind, Stop};

imports! {
    fn PyLong_FromLong(value: i64) -> Obj;
    fn PyFloat_FromDouble(value: f64) -> Obj;
}

impl Evaluator<'_> {
    fn hold_or_raise(&mut self, result: Obj) -> Flow<Value> {
        Ok(self.hold(result.present().ok_or(Stop::Raised)?))
    }
}

// Hundreds of uops call these. Inlined, they would double the code that a process has to load.
impl Primitives for Evaluator<'_> {
    fn is_null(&mut self, value: Value) -> Flow<Value> {
        Ok(value.object().is_null().into())
    }

    fn same(&mut self, a: Value, b: Value) -> Flow<Value> {
        Ok((a.bits == b.bits).into())
    }

    fn guard_class(&mut self, value: Value, cls: Value) -> Flow<()> {
        self.guard((value.object().class() == cls.object()).into())
    }

    #[inline(never)]
    fn class_of(&mut self, value: Value) -> Flow<Value> {
        Ok(self.pin(value.object().class()))
    }

    fn address(&mut self, value: Value) -> Flow<Value> {
        Ok(value.int().into())
    }

    fn immortal(&mut self, location: Value, _cls: Value) -> Flow<Value> {
        Ok(location.object().into())
    }

    fn choose(&mut self, condition: Value, a: Value, b: Value) -> Flow<Value> {
        Ok(if condition.holds() { a } else { b })
    }

    #[inline(never)]
    fn drop(&mut self, value: Value) -> Flow<()> {
        let is_value = |dying: &Dying| dying.slot.object() == value.object();
        self.displaced.extend(self.popped.iter().copied().filter(is_value));
        self.popped.retain(|dying| !is_value(dying));
        self.displaced.push(Dying { slot: StackRef::stolen(value.object().incref()), on_stack: false });
        Ok(())
    }

    #[inline(never)]
    fn box_int(&mut self, value: Value) -> Flow<Value> {
        self.hold_or_raise(PyLong_FromLong(value.int()))
    }

    #[inline(never)]
    fn box_float(&mut self, value: Value) -> Flow<Value> {
        self.hold_or_raise(PyFloat_FromDouble(f64::from_bits(value.bits)))
    }

    fn box_bool(&mut self, value: Value) -> Flow<Value> {
        Ok(self.known(if value.holds() { Known::TrueObject } else { Known::FalseObject }))
    }

    #[inline(never)]
    fn unbox_sized_int(&mut self, value: Value, wide: i64) -> Flow<Value> {
        let fits = wide != 0 || value.object().digit_count().abs() <= 1;
        value.object().int_value().filter(|_| fits).map(Value::from).ok_or(Stop::Guard)
    }

    fn unbox_float(&mut self, value: Value) -> Flow<Value> {
        Ok(value.object().get::<f64>(Key::PyFloatObject_ob_fval).into())
    }

    fn thread(&mut self) -> Flow<Value> {
        Ok((self.thread.0.0 as i64).into())
    }

    #[inline(never)]
    fn local(&mut self, index: i64) -> Flow<Value> {
        Ok(self.pin(self.frame.slot(index).read::<StackRef>().object()))
    }

    fn bound_local(&mut self, index: i64) -> Flow<Value> {
        let value = self.local(index)?;
        if value.holds() { Ok(value) } else { Err(Stop::Abandoned(Reason::UnboundLocal)) }
    }

    #[inline(never)]
    fn swap_local(&mut self, index: i64, value: Value) -> Flow<Value> {
        let slot = self.frame.slot(index);
        self.displaced.push(Dying { slot: slot.read(), on_stack: false });
        slot.write(self.new_slot(value.object()));
        Ok(Value::NULL)
    }

    fn local_is_borrowed(&mut self, index: i64) -> Flow<Value> {
        Ok((!self.frame.slot(index).read::<StackRef>().is_strong()).into())
    }

    fn input_is_borrowed(&mut self, depth: i64) -> Flow<Value> {
        Ok((!self.input(depth as usize)?.is_strong()).into())
    }

    #[inline(never)]
    fn lend(&mut self, value: Value, condition: Value) -> Flow<()> {
        self.lent.extend(condition.holds().then(|| value.object()));
        Ok(())
    }

    fn assume_strong(&mut self, _locals: i64) -> Flow<()> {
        Ok(())
    }

    fn frame_function(&mut self) -> Flow<Value> {
        Ok(self.frame.get::<StackRef>(Key::_PyInterpreterFrame_f_funcobj).object().into())
    }

    fn frame_globals(&mut self) -> Flow<Value> {
        Ok(self.frame.get::<Obj>(Key::_PyInterpreterFrame_f_globals).into())
    }

    fn frame_builtins(&mut self) -> Flow<Value> {
        Ok(self.frame.get::<Obj>(Key::_PyInterpreterFrame_f_builtins).into())
    }

    fn frame_locals(&mut self) -> Flow<Value> {
        Ok(self.frame.get::<Obj>(Key::_PyInterpreterFrame_f_locals).into())
    }

    fn guard_stack_tags(&mut self, mask: i64) -> Flow<()> {
        self.guard((self.frame.stack_tags() == Some(mask as u64)).into())
    }

    fn jump(&mut self, distance: i64) -> Flow<()> {
        self.next = self.frame.instruction(self.position.end).offset(2 * distance);
        Ok(())
    }

    fn jump_if(&mut self, condition: Value, distance: i64) -> Flow<()> {
        if condition.holds() { self.jump(distance).and(Err(Stop::Branched)) } else { Ok(()) }
    }

    /// The evaluator can attend to events itself, so they need not end a recording.
    fn guard_no_events(&mut self) -> Flow<()> {
        self.handle_events()
    }

    fn handle_events(&mut self) -> Flow<()> {
        self.attends_to_events = true;
        Ok(())
    }

    fn guard_recursion(&mut self, count: i64) -> Flow<()> {
        let remaining: i32 = self.thread.get(Key::PyThreadState_py_recursion_remaining);
        if i64::from(remaining) > count { Ok(()) } else { Err(Stop::Abandoned(Reason::RecursionLimit)) }
    }

    fn push_frame(&mut self, function: Value, code: Value, values: &[Value]) -> Flow<()> {
        self.start_frame(function.object(), code.object(), values)
    }

    fn pop_frame(&mut self, value: Value) -> Flow<()> {
        self.end_frame(value.object())
    }

    fn frame_is_seen(&mut self) -> Flow<Value> {
        Ok(self.frame.is_seen().into())
    }

    fn pop_seen_frame(&mut self, value: Value) -> Flow<()> {
        if self.frame.is_plain() { self.end_frame(value.object()) } else { self.finish_generator(value.object()) }
    }

    fn return_past(&mut self, distance: i64) -> Flow<()> {
        self.frame.previous().set(Key::_PyInterpreterFrame_return_offset, distance as u16);
        Ok(())
    }

    fn guard_caught(&mut self) -> Flow<()> {
        let handler = unwinding::find_handler(self.thread, self.root, Cause::Reraise(self.position.offset));
        handler.map(|_| ()).ok_or(Stop::Abandoned(Reason::Exception))
    }

    fn reraise(&mut self, exception: Value, offset: Value) -> Flow<()> {
        if let Ok(offset) = u32::try_from(offset.int()) {
            self.frame.set(Key::_PyInterpreterFrame_instr_ptr, self.frame.instruction(offset));
        }
        self.thread.set(Key::PyThreadState_current_exception, exception.object().incref());
        (self.cause, self.is_past_guards) = (Cause::Reraise(self.position.offset), true);
        Err(Stop::Raised)
    }

    fn run_frame(&mut self) -> Flow<()> {
        self.run_to_end()
    }

    fn call_in_frame(&mut self, keywords: Value, values: &[Value]) -> Flow<()> {
        self.call_anything(keywords.object(), values)
    }

    fn assume_unbound(&mut self, unbound: i64, considered: i64) -> Flow<()> {
        self.guard((self.frame.unbound_locals() & considered == unbound).into())
    }

    fn frame_as_generator(&mut self, _cls: Value, _silent: i64) -> Flow<Value> {
        self.make_generator()
    }

    fn resume_frame(&mut self, _body: Value, _offset: i64, _depth: i64, tags: i64, sent: Value) -> Flow<()> {
        let generator = Generator(self.peek(1, SlotKind::Object)?.object());
        self.resume(generator, tags, sent.object())
    }

    fn yield_frame(&mut self, value: Value, state: i64, _silent: i64) -> Flow<()> {
        self.suspend(value.object(), state)
    }

    fn finish_frame(&mut self, value: Value) -> Flow<()> {
        let handled = |generator: Generator| generator.0.at(Key::PyGenObject_gi_exc_state);
        let handled = Generator::owning(self.frame).map(|it| handled(it).get(Key::_PyErr_StackItem_exc_value));
        self.guard((!self.frame.is_seen() && handled.is_none_or(|exception: Obj| exception.is_null())).into())?;
        self.finish_generator(value.object())
    }

    fn send_in_frame(&mut self, receiver: Value, sent: Value) -> Flow<()> {
        self.resume_as_call(Generator(receiver.object()), sent.object())
    }

    fn guard_native_stack(&mut self) -> Flow<()> {
        if self.thread.has_stack_room() { Ok(()) } else { Err(Stop::Abandoned(Reason::NativeStack)) }
    }
}
