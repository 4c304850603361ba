//! The primitives of the DSL, as nodes. Those that start or inline a frame have no place in quick code.

use super::Departure;
use super::machine::{Facts, Form};
use super::node::{Arithmetic, Node, Place, Relation, Target, Value};
use super::stack::{Home, Item, Ownership};
use crate::compiler::codegen::{Routine, Symbol};
use crate::layout::Key;
use crate::uops::enums::SharedPath;
use crate::uops::{Flow, Known, Machine, Primitives, Stop, Storage};

impl Form<'_> {
    fn frame_member(&mut self, key: Key) -> Value {
        let place = self.in_frame(self.c(key) as i32);
        self.load_once(place)
    }

    fn boxed(&mut self, routine: Routine, class: Known, bits: Value) -> Value {
        let object = self.call_address(self.host.address(Symbol::Routine(routine)), &[bits], None, false);
        self.hold(object, Some(class), false)
    }

    /// The end of a path that goes on `distance` code units after the instruction.
    pub fn commit_and_jump(&mut self, distance: i64) -> Flow<()> {
        let (offset, depth) = (i64::from(self.bytecode.position.end) + distance, self.depth() as u32);
        self.need_slots();
        self.commit(Home::Slot)?;
        self.emit(Node::Jump(Target::Block(
            offset.try_into().or(Err(Stop::Malformed("a jump leaves the code")))?,
            depth,
        )));
        Ok(())
    }

    /// Puts all that the form has popped back in its slots, for a shared path to take over.
    fn give_inputs(&mut self) -> Flow<()> {
        let inputs = self.changes.kept..self.inputs.len();
        if !self.changes.pushed.is_empty() || self.changes.popped.len() != inputs.len() || !self.changes.held.is_empty()
        {
            return Err(Stop::Malformed("a shared path takes the instruction's own inputs"));
        }
        inputs.for_each(|index| self.write_input(index));
        self.changes.popped.clear();
        self.need_slots();
        self.set_position();
        self.is_committed = true;
        Ok(())
    }

    /// The arguments of a C function that is given the inputs from `first` on.
    fn arguments(&mut self, first: usize, second: Value) -> [Value; 3] {
        [
            self.emit(Node::InFrame(self.function.stack_offset(self.changes.kept + first))),
            second,
            self.emit(Node::Thread),
        ]
    }

    fn shared_path(&mut self, path: i64, argument: Value) -> Flow<([Value; 3], usize)> {
        self.give_inputs()?;
        let path = SharedPath::from_number(path).expect("the DSL has named it");
        Ok((self.arguments(0, argument), self.host.shared_path(path, self.value_of(argument))))
    }

    /// Goes on only if a call has given a result.
    fn expect_result(&mut self, word: Value) -> Flow<Value> {
        (self.last_foreign, self.may_run_foreign_code) = (Some(word), true);
        let low_bit = self.constant(1);
        let is_no_result = self.compare(Relation::Overlaps, word, low_bit);
        self.branch(is_no_result, true, |form| {
            form.emit(Node::SetAccumulator(word));
            form.raise(Departure::Incomplete)
        })?;
        Ok(word)
    }
}

macro_rules! declined {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        $(fn $name(&mut self, $(_: $parameter),*) -> Flow<$result> { Err(Stop::Guard) })*
    };
}

impl Primitives for Form<'_> {
    fn hand_over(&mut self, path: i64, argument: Value) -> Flow<Value> {
        let (args, address) = self.shared_path(path, argument)?;
        let word = self.call_address(address, &args, None, false);
        self.expect_result(word)
    }

    fn hand_to_callee(&mut self, pointer: i64, first: i64) -> Flow<Value> {
        let function = self.word_of(Item::Input(self.changes.kept));
        self.give_inputs()?;
        let args = self.arguments(first as usize, function)[..].into();
        self.loads.clear();
        let word = self.emit(Node::CallThrough { pointer: pointer as usize, args });
        self.expect_result(word)
    }

    fn fill(&mut self, owner: Value, offset: i64, value: Value) -> Flow<()> {
        self.acquire(value)?;
        self.is_committed = true;
        self.emit(Node::Store(Place { base: owner, offset: offset as i32, storage: Storage::Object }, value));
        Ok(())
    }

    fn hand_over_frame(&mut self, path: i64, argument: Value) -> Flow<()> {
        let (args, address) = self.shared_path(path, argument)?;
        self.emit(Node::TailCall { address, args: args[..].into() });
        Err(Stop::Branched)
    }

    fn return_from_frame(&mut self, value: Value) -> Flow<()> {
        if self.depth() != 0 {
            return Err(Stop::Malformed("a return leaves values on the stack"));
        }
        // A frame object that outlives the frame says where that ended.
        self.set_position();
        self.acquire(value)?;
        self.commit(Home::Slot)?;
        self.emit(Node::SetAccumulator(value));
        self.emit(Node::Return);
        Err(Stop::Branched)
    }

    fn adopt(&mut self, word: Value) -> Flow<Value> {
        Ok(self.hold(word, None, false))
    }

    fn left_in_slot(&mut self, index: i64) -> Flow<Value> {
        let (stand_in, index) = (self.emit(Node::Frame), self.changes.kept + index as usize);
        self.results.push((stand_in, index));
        Ok(stand_in)
    }

    fn is_null(&mut self, value: Value) -> Flow<Value> {
        let null = self.constant(0);
        Ok(self.is_same(value, null))
    }

    fn same(&mut self, a: Value, b: Value) -> Flow<Value> {
        Ok(self.is_same(a, b))
    }

    fn guard_class(&mut self, value: Value, cls: Value) -> Flow<()> {
        let actual = self.class_of(value)?;
        let matches = self.compare(Relation::Equal, actual, cls);
        self.guard(matches)?;
        // An instance of any other known class cannot be given another.
        self.facts(cls)
            .identity
            .filter(|&known| known != Known::Module)
            .inspect(|&known| self.note_class(value, known));
        Ok(())
    }

    fn class_of(&mut self, value: Value) -> Flow<Value> {
        if let Some(class) = self.facts(value).class {
            return Ok(self.known_object_value(class));
        }
        self.check_alive(value)?;
        let class = self.member(value, Key::PyObject_ob_type, Storage::Object);
        Ok(self.with_facts(class, Facts { is_unpinned: true, ..Facts::default() }))
    }

    fn address(&mut self, value: Value) -> Flow<Value> {
        Ok(value)
    }

    fn immortal(&mut self, location: Value, _cls: Value) -> Flow<Value> {
        Ok(self.with_facts(location, Facts { is_immortal: true, ..Facts::default() }))
    }

    fn choose(&mut self, condition: Value, a: Value, b: Value) -> Flow<Value> {
        let chosen = self.select(condition, a, b);
        if chosen == a || chosen == b {
            return Ok(chosen);
        }
        let either = |test: fn(&Form, Value) -> bool| test(self, a) || test(self, b);
        let is_nullable = either(|form, value| form.facts(value).is_nullable || form.value_of(value) == Some(0));
        let is_unpinned = either(|form, value| form.facts(value).is_unpinned);
        [a, b].into_iter().try_for_each(|value| self.check_alive(value))?;
        Ok(self.with_facts(chosen, Facts { is_nullable, is_unpinned, ..Facts::default() }))
    }

    fn drop(&mut self, value: Value) -> Flow<()> {
        // What a helper has given is let go first anyway.
        if self.changes.held.contains(&Item::Owned(value)) { Ok(()) } else { Err(Stop::Guard) }
    }

    fn box_int(&mut self, value: Value) -> Flow<Value> {
        let negatives = self.c(Key::_PY_NSMALLNEGINTS);
        let Some(small) = self.value_of(value).filter(|it| (-negatives..self.c(Key::_PY_NSMALLPOSINTS)).contains(it))
        else {
            return Ok(self.boxed(Routine::BoxInt, Known::Int, value));
        };
        let address = self.address_of(Known::FirstSmallInt) + (small + negatives) * self.c(Key::sizeof_PyLongObject);
        let object = self.constant(address);
        Ok(self.with_facts(object, Facts { class: Some(Known::Int), is_immortal: true, ..Facts::default() }))
    }

    fn box_float(&mut self, value: Value) -> Flow<Value> {
        Ok(self.boxed(Routine::BoxFloat, Known::Float, value))
    }

    fn box_bool(&mut self, value: Value) -> Flow<Value> {
        Ok(self.boxed_bool(value))
    }

    fn unbox_sized_int(&mut self, value: Value, _wide: i64) -> Flow<Value> {
        let (negatives, size) = (self.c(Key::_PY_NSMALLNEGINTS), self.c(Key::sizeof_PyLongObject));
        let distance = self.value_of(value).map(|address| address - self.address_of(Known::FirstSmallInt));
        let number = match distance.filter(|it| (0..(negatives + self.c(Key::_PY_NSMALLPOSINTS)) * size).contains(it)) {
            Some(distance) => self.constant(distance / size - negatives),
            None => {
                // The tag has the number of digits, and below that a sign: 0 for positive, 1 for zero, 2 for negative.
                let tag = self.member(value, Key::PyLongObject_long_value_lv_tag, Storage::I64);
                let [limit, sign_mask, one] =
                    [2 << self.c(Key::_PyLong_NON_SIZE_BITS), 3, 1].map(|it| self.constant(it));
                let is_compact = self.compare(Relation::Below, tag, limit);
                self.guard(is_compact)?;
                let sign = self.binary(Arithmetic::And, tag, sign_mask);
                let sign = self.binary(Arithmetic::Subtract, one, sign);
                let digit = self.member(value, Key::PyLongObject_long_value_ob_digit, Storage::U32);
                self.binary(Arithmetic::Multiply, sign, digit)
            }
        };
        Ok(self.with_facts(number, Facts { is_digit: true, ..Facts::default() }))
    }

    fn unbox_float(&mut self, value: Value) -> Flow<Value> {
        Ok(self.member(value, Key::PyFloatObject_ob_fval, Storage::F64))
    }

    fn thread(&mut self) -> Flow<Value> {
        Ok(self.emit(Node::Thread))
    }

    fn local(&mut self, index: i64) -> Flow<Value> {
        let object = self.bound_local(index)?;
        Ok(self.with_facts(object, Facts { is_nullable: true, ..Facts::default() }))
    }

    fn bound_local(&mut self, index: i64) -> Flow<Value> {
        let word = self.local_word(index as u32);
        Ok(self.untagged(word))
    }

    fn swap_local(&mut self, index: i64, value: Value) -> Flow<Value> {
        let (old, item) = (self.local_word(index as u32), self.new_item(value)?);
        let (word, place) = (self.take_word(item)?, self.in_frame(self.function.slot_offset(index as usize)));
        self.emit(Node::Store(place, word));
        self.changes.displaced.push(Item::Word(old));
        self.is_committed = true;
        Ok(self.constant(0))
    }

    fn local_is_borrowed(&mut self, index: i64) -> Flow<Value> {
        let word = self.local_word(index as u32);
        Ok(self.is_borrowed(word))
    }

    fn input_is_borrowed(&mut self, depth: i64) -> Flow<Value> {
        let popped = self.uop_inputs.get(depth as usize).copied();
        let item = popped.map_or_else(|| self.item(depth as usize - self.uop_inputs.len()), Ok)?;
        if self.ownership(item) == Ownership::Borrowed {
            return Ok(self.constant(1));
        }
        let word = self.word_of(item);
        Ok(self.is_borrowed(word))
    }

    fn lend(&mut self, value: Value, condition: Value) -> Flow<()> {
        self.lent.push((value, condition));
        Ok(())
    }

    fn frame_function(&mut self) -> Flow<Value> {
        let word = self.frame_member(Key::_PyInterpreterFrame_f_funcobj);
        Ok(self.untagged(word))
    }

    fn frame_globals(&mut self) -> Flow<Value> {
        Ok(self.frame_member(Key::_PyInterpreterFrame_f_globals))
    }

    fn frame_builtins(&mut self) -> Flow<Value> {
        Ok(self.frame_member(Key::_PyInterpreterFrame_f_builtins))
    }

    fn frame_locals(&mut self) -> Flow<Value> {
        let namespace = self.frame_member(Key::_PyInterpreterFrame_f_locals);
        Ok(self.with_facts(namespace, Facts { is_nullable: true, ..Facts::default() }))
    }

    fn jump(&mut self, distance: i64) -> Flow<()> {
        self.distance = distance;
        Ok(())
    }

    fn jump_if(&mut self, condition: Value, distance: i64) -> Flow<()> {
        match self.value_of(condition) {
            Some(0) => Ok(()),
            Some(_) => self.commit_and_jump(distance).and(Err(Stop::Branched)),
            None => {
                // Each way knows something that the other does not.
                let before = self.all_facts();
                self.learn(condition);
                self.branch(condition, false, |form| form.commit_and_jump(distance))?;
                self.restore_facts(&before);
                let opposite = self.negated(condition);
                self.learn(opposite);
                Ok(())
            }
        }
    }

    fn guard_no_events(&mut self) -> Flow<()> {
        let (thread, mask) = (self.emit(Node::Thread), self.constant(self.c(Key::_PY_EVAL_EVENTS_MASK)));
        let breaker = self.member(thread, Key::PyThreadState_eval_breaker, Storage::I64);
        let is_calm = self.emit(Node::Compare(Relation::Overlaps, false, breaker, mask));
        self.guard(is_calm)
    }

    /// An exception goes through the runtime, whether or not it is caught.
    fn guard_caught(&mut self) -> Flow<()> {
        Ok(())
    }

    /// Whatever a call leads to asks for itself.
    fn guard_native_stack(&mut self) -> Flow<()> {
        Ok(())
    }

    fn reraise(&mut self, exception: Value, offset: Value) -> Flow<()> {
        self.set_position();
        if self.value_of(offset).is_none() {
            let [size, first] = [2, self.function.first_unit as i64].map(|bits| self.constant(bits));
            let distance = self.binary(Arithmetic::Multiply, offset, size);
            let address = self.binary(Arithmetic::Add, distance, first);
            let place = self.in_frame(self.c(Key::_PyInterpreterFrame_instr_ptr) as i32);
            self.emit(Node::Store(place, address));
        }
        self.acquire(exception)?;
        let (base, offset) = (self.emit(Node::Thread), self.c(Key::PyThreadState_current_exception) as i32);
        self.emit(Node::Store(Place { base, offset, storage: Storage::Object }, exception));
        self.write_counted_inputs();
        self.raise(Departure::Reraised).and(Err(Stop::Branched))
    }

    declined! {
        assume_strong(i64) -> ();
        guard_stack_tags(i64) -> ();
        assume_unbound(i64, i64) -> ();
        handle_events() -> ();
        guard_recursion(i64) -> ();
        push_frame(Value, Value, &[Value]) -> ();
        frame_is_seen() -> Value;
        pop_frame(Value) -> ();
        pop_seen_frame(Value) -> ();
        return_past(i64) -> ();
        run_frame() -> ();
        call_in_frame(Value, &[Value]) -> ();
        frame_as_generator(Value, i64) -> Value;
        resume_frame(Value, i64, i64, i64, Value) -> ();
        yield_frame(Value, i64, i64) -> ();
        finish_frame(Value) -> ();
        send_in_frame(Value, Value) -> ();
    }
}
