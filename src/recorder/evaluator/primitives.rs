//! The primitives of `dsl/primitives.uops`, on live objects.

use super::{Dying, Evaluator, Value};
use crate::cpython::numpy::Numpy;
use crate::cpython::{Float, Generator, Int, Owned, OwnedRef, c, imports};
use crate::layout::Key;
use crate::reasons::Reason;
use crate::runtime::helpers::word_scalar_or_held;
use crate::runtime::unwinding::{self, Cause};
use crate::runtime::{float_status, has_stack_room};
use crate::uops::{Flow, Machine, Primitives, SlotKind, Stop, Ty};

impl Evaluator<'_> {
    fn hold_or_raise(&mut self, result: Option<Owned>) -> Flow<Value> {
        Ok(self.hold(Some(result.ok_or(Stop::Raised)?)))
    }
}

// Hundreds of uops call these. Inlined, they would double the code that a process has to load.
impl Primitives for Evaluator<'_> {
    fn is_null(&mut self, value: Value) -> Flow<Value> {
        Ok((!value.holds()).into())
    }

    fn same(&mut self, a: Value, b: Value) -> Flow<Value> {
        Ok((a.bits == b.bits).into())
    }

    fn guard_class(&mut self, value: Value, cls: Value) -> Flow<()> {
        self.guard((*value.object().class() == cls.object()).into())
    }

    #[inline(never)]
    fn class_of(&mut self, value: Value) -> Flow<Value> {
        Ok(self.pin(Some(*value.object().class())))
    }

    fn address(&mut self, value: Value) -> Flow<Value> {
        Ok(value.int().into())
    }

    fn immortal(&mut self, location: Value, _cls: Value) -> Flow<Value> {
        Ok(Value { ty: Ty::Object, ..location })
    }

    fn choose(&mut self, condition: Value, a: Value, b: Value) -> Flow<Value> {
        Ok(if condition.holds() { a } else { b })
    }

    fn reverse_releases(&mut self) -> Flow<()> {
        self.popped.reverse();
        Ok(())
    }

    #[inline(never)]
    fn drop(&mut self, value: Value) -> Flow<()> {
        let Some(object) = value.nullable() else { return Ok(()) };
        while let Some(position) = self.popped.iter().position(|dying| dying.word().object() == Some(object)) {
            self.displaced.push(self.popped.remove(position));
        }
        self.displaced.push(Dying::Taken(OwnedRef::new_strong(Some(object))));
        Ok(())
    }

    #[inline(never)]
    fn box_int(&mut self, value: Value) -> Flow<Value> {
        self.hold_or_raise(imports::PyLong_FromLong(self.thread.gil(), value.int()))
    }

    #[inline(never)]
    fn box_float(&mut self, value: Value) -> Flow<Value> {
        self.hold_or_raise(imports::PyFloat_FromDouble(self.thread.gil(), f64::from_bits(value.bits)))
    }

    fn box_bool(&mut self, value: Value) -> Flow<Value> {
        Ok(self.thread.gil().boolean(value.holds()).into())
    }

    #[inline(never)]
    fn unbox_sized_int(&mut self, value: Value, wide: i64) -> Flow<Value> {
        let int = value.view::<Int>();
        int.value().filter(|_| wide != 0 || int.is_compact()).map(Value::from).ok_or(Stop::Guard)
    }

    fn unbox_float(&mut self, value: Value) -> Flow<Value> {
        Ok(value.view::<Float>().value().into())
    }

    #[inline(never)]
    fn box_word_scalar(&mut self, marker: Value, value: Value) -> Flow<Value> {
        Ok(self.hold(word_scalar_or_held(self.thread.gil(), marker.object(), marker.nullable(), value.bits)))
    }

    fn box_double_scalar(&mut self, marker: Value, value: Value) -> Flow<Value> {
        self.box_word_scalar(marker, value)
    }

    #[inline(never)]
    fn unbox_word_scalar(&mut self, _marker: Value, value: Value) -> Flow<Value> {
        let content = Numpy::bound(self.thread.gil()).and_then(|numpy| numpy.content(value.object()));
        Ok((content.expect("the uop has guarded the class") as i64).into())
    }

    fn unbox_double_scalar(&mut self, marker: Value, value: Value) -> Flow<Value> {
        self.unbox_word_scalar(marker, value).map(|word| Value { ty: Ty::Float, ..word })
    }

    fn reset_float_status(&mut self) -> Flow<()> {
        self.guard(float_status::reset().into())
    }

    fn thread(&mut self) -> Flow<Value> {
        Ok((self.thread.address() as i64).into())
    }

    #[inline(never)]
    fn local(&mut self, index: i64) -> Flow<Value> {
        Ok(self.pin(self.frame.locals()[index as usize].get().object()))
    }

    fn bound_local(&mut self, index: i64) -> Flow<Value> {
        let value = self.local(index)?;
        if value.holds() { Ok(value) } else { Err(Stop::Abandoned(Reason::UnboundLocal)) }
    }

    #[inline(never)]
    fn swap_local(&mut self, index: i64, value: Value) -> Flow<Value> {
        let word = self.new_word(value.nullable()).leak();
        self.displaced.push(Dying::Taken(OwnedRef::replace(&self.frame.locals()[index as usize], word)));
        Ok(Value::NULL)
    }

    fn local_is_borrowed(&mut self, index: i64) -> Flow<Value> {
        Ok((!self.frame.locals()[index as usize].get().is_strong()).into())
    }

    fn input_is_borrowed(&mut self, depth: i64) -> Flow<Value> {
        Ok((!self.input(depth as usize)?.is_strong()).into())
    }

    #[inline(never)]
    fn lend(&mut self, value: Value, condition: Value) -> Flow<()> {
        self.lent.extend(value.nullable().filter(|_| condition.holds()));
        Ok(())
    }

    fn assume_strong(&mut self, _locals: i64) -> Flow<()> {
        Ok(())
    }

    fn frame_function(&mut self) -> Flow<Value> {
        Ok(self.frame.function_slot().get().object().into())
    }

    fn frame_globals(&mut self) -> Flow<Value> {
        Ok(self.frame.globals().into())
    }

    fn frame_builtins(&mut self) -> Flow<Value> {
        Ok(self.frame.builtins().into())
    }

    fn frame_locals(&mut self) -> Flow<Value> {
        Ok(self.frame.namespace().get().into())
    }

    fn guard_stack_tags(&mut self, mask: i64) -> Flow<()> {
        self.guard((self.frame.stack_tags() == Some(mask as u64)).into())
    }

    fn jump(&mut self, distance: i64) -> Flow<()> {
        self.next = self.frame.code().instruction(self.position.end).offset(distance);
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
        let remaining = self.thread.recursion_remaining();
        if i64::from(remaining) > count { Ok(()) } else { Err(Stop::Abandoned(Reason::RecursionLimit)) }
    }

    fn push_frame(&mut self, function: Value, code: Value, values: &[Value]) -> Flow<()> {
        self.start_frame(function.object(), code.view(), values)
    }

    fn pop_frame(&mut self, value: Value) -> Flow<()> {
        self.end_frame(value.object())
    }

    fn frame_is_seen(&mut self) -> Flow<Value> {
        Ok(self.frame.has_frame_object().into())
    }

    fn frame_may_be_seen(&mut self) -> Flow<Value> {
        self.frame_is_seen()
    }

    fn pop_seen_frame(&mut self, value: Value) -> Flow<()> {
        if self.frame.is_generator() { self.finish_generator(value.object()) } else { self.end_frame(value.object()) }
    }

    fn return_past(&mut self, distance: i64) -> Flow<()> {
        self.frame.caller().set_return_offset(distance as u16);
        Ok(())
    }

    fn guard_caught(&mut self) -> Flow<()> {
        let handler = unwinding::find_handler(self.thread, self.root, Cause::Reraise(self.position.offset));
        handler.map(|_| ()).ok_or(Stop::Abandoned(Reason::Exception))
    }

    fn reraise(&mut self, exception: Value, offset: Value) -> Flow<()> {
        if let Ok(offset) = u32::try_from(offset.int()) {
            self.frame.set_instruction(self.frame.code().instruction(offset));
        }
        self.thread.raised().init(Some(Owned::new(exception.view())));
        (self.cause, self.is_past_guards) = (Cause::Reraise(self.position.offset), true);
        Err(Stop::Raised)
    }

    fn run_frame(&mut self) -> Flow<()> {
        self.run_to_end()
    }

    fn call_in_frame(&mut self, keywords: Value, values: &[Value]) -> Flow<()> {
        self.call_anything(keywords.holds().then(|| keywords.view()), values)
    }

    fn assume_unbound(&mut self, unbound: i64, considered: i64) -> Flow<()> {
        self.guard((self.frame.unbound_locals() & considered == unbound).into())
    }

    fn frame_as_generator(&mut self, _cls: Value, _silent: i64) -> Flow<Value> {
        self.make_generator()
    }

    fn resume_frame(&mut self, _body: Value, _offset: i64, _depth: i64, tags: i64, sent: Value) -> Flow<()> {
        let generator = self.peek(c(Key::LOOP_POSITIONS) as usize, SlotKind::Object)?.view();
        self.resume(generator, tags, sent.object())
    }

    fn yield_frame(&mut self, value: Value, state: i64, _silent: i64) -> Flow<()> {
        self.suspend(value.object(), state)
    }

    fn finish_frame(&mut self, value: Value) -> Flow<()> {
        let handled = Generator::owning(self.frame).and_then(|generator| generator.handled().value().get());
        self.guard((!self.frame.has_frame_object() && handled.is_none()).into())?;
        self.finish_generator(value.object())
    }

    fn send_in_frame(&mut self, receiver: Value, sent: Value) -> Flow<()> {
        self.resume_as_call(receiver.view(), sent.object())
    }

    fn guard_native_stack(&mut self) -> Flow<()> {
        if has_stack_room(self.thread) { Ok(()) } else { Err(Stop::Abandoned(Reason::NativeStack)) }
    }
}
