//! The machine that the generated uops run on, which makes each of them its own abstract case.

use super::budget::MOST_AT_ONCE;
use super::releases::Loss;
use super::state::{InFrame, NumberClass, Slot};
use super::walker::Walker;
use crate::compiler::ir::{Def, ExitKind, Kind, Number, Value};
use crate::compiler::lattice::Symbol;
use crate::compiler::trace::{ConstId, Operand};
use crate::layout::{Key, Layout};
use crate::uops::{Field, Flow, Helper, Known, Machine, Op, Primitives, Probe, SlotKind, Stop, Ty};

impl Walker<'_> {
    fn next_operand(&mut self) -> Flow<Operand> {
        let (&first, rest) = self.operands.split_first().ok_or(Stop::Malformed("the uop lacks an operand"))?;
        self.operands = rest;
        Ok(first)
    }

    fn constant_id(&self, value: Value) -> Flow<ConstId> {
        self.symbol(value).constant().ok_or(Stop::Malformed("the uop needs a constant"))
    }

    /// Declines the trace if a step would have to deal with too many values at once.
    fn limit(&mut self, count: usize, reason: &'static str) -> Flow<()> {
        if count > MOST_AT_ONCE {
            self.budget.refuse(reason);
            return Err(Stop::Guard);
        }
        Ok(())
    }

    /// The code of a frame that is about to be inlined.
    fn callee(&mut self, code: Value) -> Flow<ConstId> {
        let id = self.constant_id(code)?;
        self.limit(self.constants.code(id).map_or(0, |code| code.locals as usize), "a callee has too many locals")?;
        Ok(id)
    }

    /// A value that the step has popped is not let go if it is pushed again.
    fn push_slot(&mut self, slot: Slot) {
        if let Some(position) = self.progress.popped.iter().rposition(|&popped| popped == Loss::Value(slot.value)) {
            self.progress.popped.remove(position);
        }
        self.state.slots.push(slot);
    }

    /// Passes on a value that the bytecode compiler or a guard has shown not to be null.
    fn present(&mut self, value: Value) -> Flow<Value> {
        let symbol = self.symbol(value);
        if symbol.is_null() {
            return Err(Stop::Malformed("the uop needs an object and finds null"));
        }
        if !symbol.is_not_null() {
            self.refine(self.representative(value), Symbol::new_not_null());
        }
        Ok(value)
    }
}

// Hundreds of uops call these. Inlined, they would double the code that a process has to load.
impl Machine for Walker<'_> {
    type Value = Value;

    fn layout(&self) -> &'static Layout {
        self.trace.layout()
    }

    #[inline(never)]
    fn int(&mut self, value: i64) -> Value {
        self.int_value(value)
    }

    fn float(&mut self, value: f64) -> Value {
        self.fixed(Ty::Float, Def::Bits(value.to_bits()))
    }

    #[inline(never)]
    fn boolean(&mut self, value: bool) -> Value {
        self.bool_value(value)
    }

    #[inline(never)]
    fn null(&mut self) -> Value {
        self.null_value()
    }

    #[inline(never)]
    fn known(&mut self, known: Known) -> Value {
        self.constant(known)
    }

    #[inline(never)]
    fn peek(&mut self, depth: usize, kind: SlotKind) -> Flow<Value> {
        let stack = &self.state.slots[self.state.top().stack_base()..];
        let slot = *stack.iter().rev().nth(depth).ok_or(Stop::Malformed("the stack is too shallow for the uop"))?;
        if self.state.top().has_unchecked_stack && slot.in_frame == InFrame::Original {
            return Err(Stop::Malformed("the trace uses its stack without _START_EXECUTOR"));
        }
        // A loop's position is an integer or null, and which of them is tested by trying.
        let is_integer = self.region[slot.value].ty == Ty::Int;
        if kind != SlotKind::Any && is_integer != (kind == SlotKind::Index) {
            let never = self.bool_value(false);
            self.require(never)?;
        }
        if kind == SlotKind::Object { self.present(slot.value) } else { Ok(slot.value) }
    }

    #[inline(never)]
    fn pop(&mut self, kind: SlotKind) -> Flow<Value> {
        let value = self.peek(0, kind)?;
        let borrowed = self.borrowed_at(self.state.slots.len() - 1);
        let slot = self.state.slots.pop().expect("it has been seen");
        if self.state.slots.len() < self.state.top().stack_base() + self.progress.untouched {
            self.progress.untouched -= 1;
            self.progress.taken.push(slot);
        }
        self.limit(self.progress.popped.len(), "an instruction has too many operands")?;
        let loss = self.vacate(slot, &{ *self.state.top() }, self.state.slots.len());
        let turn = if self.layout().holds(Key::RELEASES_DEEPEST_FIRST) { 0 } else { self.progress.popped.len() };
        self.progress.popped.insert(turn, loss);
        self.progress.inputs.push((value, borrowed));
        if borrowed.is_some() && matches!(loss, Loss::Value(_)) {
            self.progress.borrowed_operands.push((value, borrowed));
        }
        Ok(value)
    }

    #[inline(never)]
    fn push(&mut self, value: Value) -> Flow<()> {
        let slot = self.new_slot(value);
        self.push_slot(slot);
        Ok(())
    }

    #[inline(never)]
    fn push_input(&mut self, value: Value, depth: usize) -> Flow<()> {
        let input = self.progress.inputs[depth];
        if let Some(position) = self.progress.borrowed_operands.iter().position(|&operand| operand == input) {
            self.progress.borrowed_operands.remove(position);
        }
        self.push_slot(Slot { borrowed: input.1, ..Slot::stale(self.resolve(value)) });
        Ok(())
    }

    fn guard(&mut self, condition: Value) -> Flow<()> {
        self.require(condition)
    }

    fn op(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        self.apply(op, args)
    }

    #[inline(never)]
    fn load(&mut self, field: Field, base: Value, index: Option<Value>) -> Flow<Value> {
        let index = index.unwrap_or_else(|| self.int_value(0));
        Ok(self.load_field(field, base, index))
    }

    #[inline(never)]
    fn store(&mut self, field: Field, base: Value, index: Option<Value>, value: Value) -> Flow<()> {
        let index = index.unwrap_or_else(|| self.int_value(0));
        self.store_field(field, base, index, value);
        Ok(())
    }

    fn call(&mut self, helper: Helper, args: &[Value]) -> Flow<Value> {
        Ok(self.call_helper(helper, args)?.0)
    }

    fn call_for_pair(&mut self, helper: Helper, args: &[Value]) -> Flow<(Value, Value)> {
        let (first, second) = self.call_helper(helper, args)?;
        Ok((first, second.expect("the DSL asks only a helper that has two results for a pair")))
    }

    #[inline(never)]
    fn observe_static(&mut self, _: Probe, _: &[Value]) -> Flow<i64> {
        match self.next_operand()? {
            Operand::Int(value) => Ok(value),
            Operand::Const(_) => Err(Stop::Malformed("the uop needs a number as its operand")),
        }
    }

    #[inline(never)]
    fn observe_object(&mut self, _: Probe, _: &[Value]) -> Flow<Value> {
        match self.next_operand()? {
            Operand::Const(id) => Ok(self.constant(id)),
            Operand::Int(_) => Err(Stop::Malformed("the uop needs an object as its operand")),
        }
    }
}

impl Primitives for Walker<'_> {
    #[inline(never)]
    fn is_null(&mut self, value: Value) -> Flow<Value> {
        let null = self.null_value();
        Ok(self.identical(value, null))
    }

    fn same(&mut self, a: Value, b: Value) -> Flow<Value> {
        Ok(self.identical(a, b))
    }

    #[inline(never)]
    fn guard_class(&mut self, value: Value, cls: Value) -> Flow<()> {
        let has_class = self.has_class(value, self.constant_id(cls)?);
        self.require(has_class)
    }

    fn class_of(&mut self, value: Value) -> Flow<Value> {
        Ok(self.class_object(value))
    }

    fn address(&mut self, value: Value) -> Flow<Value> {
        let value = self.materialize(value);
        Ok(match self.symbol(value).constant() {
            Some(id) => self.int_value(self.constants[id].address as i64),
            None => self.pure(Kind::Address, &[value], Ty::Int, Symbol::new_not_null()),
        })
    }

    fn immortal(&mut self, location: Value, cls: Value) -> Flow<Value> {
        let symbol = self.of_class(self.constant_id(cls)?);
        Ok(self.pure(Kind::Immortal, &[location], Ty::Object, symbol))
    }

    fn choose(&mut self, condition: Value, a: Value, b: Value) -> Flow<Value> {
        Ok(self.pick(condition, a, b))
    }

    fn drop(&mut self, value: Value) -> Flow<()> {
        self.consume(self.resolve(value));
        self.progress.displaced.push(Loss::Value(value));
        Ok(())
    }

    fn reverse_releases(&mut self) -> Flow<()> {
        self.progress.popped.reverse();
        Ok(())
    }

    fn box_int(&mut self, value: Value) -> Flow<Value> {
        Ok(self.box_number(NumberClass::INT, value))
    }

    fn box_float(&mut self, value: Value) -> Flow<Value> {
        Ok(self.box_number(NumberClass::Builtin(Number::Float), value))
    }

    fn box_bool(&mut self, value: Value) -> Flow<Value> {
        Ok(self.box_condition(value))
    }

    fn unbox_sized_int(&mut self, value: Value, wide: i64) -> Flow<Value> {
        self.unbox(NumberClass::INT, value, wide != 0)
    }

    fn unbox_float(&mut self, value: Value) -> Flow<Value> {
        self.unbox(NumberClass::Builtin(Number::Float), value, false)
    }

    fn box_word_scalar(&mut self, marker: Value, value: Value) -> Flow<Value> {
        self.scalar_class(marker, Ty::Int).map(|number| self.box_number(number, value))
    }

    fn box_double_scalar(&mut self, marker: Value, value: Value) -> Flow<Value> {
        self.scalar_class(marker, Ty::Float).map(|number| self.box_number(number, value))
    }

    fn unbox_word_scalar(&mut self, marker: Value, value: Value) -> Flow<Value> {
        self.scalar_class(marker, Ty::Int).and_then(|number| self.unbox(number, value, false))
    }

    fn unbox_double_scalar(&mut self, marker: Value, value: Value) -> Flow<Value> {
        self.scalar_class(marker, Ty::Float).and_then(|number| self.unbox(number, value, false))
    }

    fn reset_float_status(&mut self) -> Flow<()> {
        self.reset_flags()
    }

    fn thread(&mut self) -> Flow<Value> {
        Ok(self.fixed(Ty::Int, Def::Thread))
    }

    fn local(&mut self, index: i64) -> Flow<Value> {
        match self.untracked_slot(index) {
            Some(slot) => Ok(self.load_untracked(slot)),
            None => Ok(self.state.slots[self.local_position(index)?].value),
        }
    }

    fn bound_local(&mut self, index: i64) -> Flow<Value> {
        let value = self.local(index)?;
        self.present(value)
    }

    fn swap_local(&mut self, index: i64, value: Value) -> Flow<Value> {
        match self.untracked_slot(index) {
            Some(slot) => self.store_untracked(slot, value),
            None => {
                self.note_assignment(self.local_position(index)?);
                self.set_local(index, value)?;
            }
        }
        Ok(self.null_value())
    }

    fn local_is_borrowed(&mut self, index: i64) -> Flow<Value> {
        let borrowed = match self.untracked_slot(index) {
            Some(slot) => {
                let (frame, value) = (self.fixed(Ty::Int, Def::Frame), self.load_untracked(slot));
                self.is_tagged_borrowed(frame, slot, value)
            }
            None => self.borrowed_at(self.local_position(index)?),
        };
        Ok(self.condition_of(borrowed))
    }

    fn input_is_borrowed(&mut self, depth: i64) -> Flow<Value> {
        let borrowed = self.borrowed_input(depth as usize)?;
        Ok(self.condition_of(borrowed))
    }

    #[inline(never)]
    fn lend(&mut self, value: Value, condition: Value) -> Flow<()> {
        // Saying that an immortal object is borrowed would only make paths differ.
        if let Some(condition) = self.borrowed_if(condition).filter(|_| !self.is_uncounted(self.resolve(value))) {
            self.progress.lent.push((value, Some(condition)));
        }
        Ok(())
    }

    fn assume_strong(&mut self, locals: i64) -> Flow<()> {
        self.state.top_mut().strong_locals = locals;
        Ok(())
    }

    fn frame_function(&mut self) -> Flow<Value> {
        Ok(self.state.slots[self.state.top().base].value)
    }

    fn frame_globals(&mut self) -> Flow<Value> {
        Ok(self.namespace(self.state.frames.len() - 1, Key::_PyInterpreterFrame_f_globals, Field::FunctionGlobals))
    }

    fn frame_builtins(&mut self) -> Flow<Value> {
        Ok(self.namespace(self.state.frames.len() - 1, Key::_PyInterpreterFrame_f_builtins, Field::FunctionBuiltins))
    }

    fn frame_locals(&mut self) -> Flow<Value> {
        Ok(self.locals_mapping())
    }

    fn guard_stack_tags(&mut self, mask: i64) -> Flow<()> {
        self.check_stack(mask)
    }

    fn jump(&mut self, distance: i64) -> Flow<()> {
        self.jump_by(distance);
        Ok(())
    }

    fn jump_if(&mut self, condition: Value, distance: i64) -> Flow<()> {
        self.branch(condition, distance)
    }

    #[inline(never)]
    fn guard_no_events(&mut self) -> Flow<()> {
        // Every cycle of recursion passes through the region's start, so one look for each run is enough.
        let has_polled = std::mem::replace(&mut self.state.facts.has_polled, true);
        if !has_polled || !self.may_recurse || self.step().closes_loop() {
            let quiet = self.test(Kind::NoEvents, &[]);
            self.exit_unless(quiet, ExitKind::Events);
        }
        Ok(())
    }

    fn handle_events(&mut self) -> Flow<()> {
        self.progress.handles_events = true;
        Ok(())
    }

    fn guard_recursion(&mut self, count: i64) -> Flow<()> {
        self.check_recursion(count);
        Ok(())
    }

    fn push_frame(&mut self, function: Value, code: Value, values: &[Value]) -> Flow<()> {
        let code = self.callee(code)?;
        self.enter_frame(function, code, values)
    }

    fn pop_frame(&mut self, value: Value) -> Flow<()> {
        // CPython has a loop that lets go of any number of locals.
        if self.is_top_wide() {
            self.leave_seen_frame(value)
        } else {
            self.leave_frame(value)
        }
        Ok(())
    }

    fn frame_is_seen(&mut self) -> Flow<Value> {
        Ok(self.is_top_frame_seen())
    }

    fn frame_may_be_seen(&mut self) -> Flow<Value> {
        let is_seen = self.is_top_frame_seen();
        Ok(if self.state.top().pointer.is_none() { self.bool_value(true) } else { is_seen })
    }

    fn pop_seen_frame(&mut self, value: Value) -> Flow<()> {
        let top = *self.state.top();
        if top.pointer.is_none() && !top.in_generator {
            self.leave_frame(value);
        } else {
            self.leave_seen_frame(value);
        }
        Ok(())
    }

    fn return_past(&mut self, distance: i64) -> Flow<()> {
        let [.., caller, _] = &mut self.state.frames[..] else {
            return Err(Stop::Malformed("the frame has no caller"));
        };
        caller.resume = caller.offset.wrapping_add(distance as u32);
        Ok(())
    }

    fn guard_caught(&mut self) -> Flow<()> {
        let is_caught = self.bool_value(self.catch().is_some());
        self.require(is_caught)
    }

    fn reraise(&mut self, exception: Value, offset: Value) -> Flow<()> {
        self.raise_again(exception, offset)
    }

    fn run_frame(&mut self) -> Flow<()> {
        self.run_top_frame()
    }

    fn call_in_frame(&mut self, keywords: Value, values: &[Value]) -> Flow<()> {
        self.call_anything(keywords, values);
        Ok(())
    }

    fn assume_unbound(&mut self, unbound: i64, considered: i64) -> Flow<()> {
        self.assume_locals(unbound, considered);
        Ok(())
    }

    fn frame_as_generator(&mut self, cls: Value, silent: i64) -> Flow<Value> {
        Ok(self.generator_from_frame(self.constant_id(cls)?, silent != 0))
    }

    fn resume_frame(&mut self, body: Value, offset: i64, depth: i64, tags: i64, sent: Value) -> Flow<()> {
        let code = self.callee(body)?;
        self.resume_generator(code, offset as u32, depth as usize, tags, sent)
    }

    fn yield_frame(&mut self, value: Value, state: i64, silent: i64) -> Flow<()> {
        self.yield_value(value, state, silent != 0)
    }

    fn finish_frame(&mut self, value: Value) -> Flow<()> {
        if self.is_top_wide() { self.pop_seen_frame(value) } else { self.finish_generator(value) }
    }

    fn send_in_frame(&mut self, receiver: Value, sent: Value) -> Flow<()> {
        self.resume_as_call(receiver, sent);
        Ok(())
    }

    fn guard_native_stack(&mut self) -> Flow<()> {
        // The region's own stack pointer never moves.
        if !std::mem::replace(&mut self.state.facts.has_stack_room, true) {
            let room = self.test(Kind::HasStackRoom, &[]);
            self.exit_unless(room, ExitKind::Depth);
        }
        Ok(())
    }
}
