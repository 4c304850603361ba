//! Generators: making them, and running their frames in line.
//!
//! A generator that is running lies under the top of its caller's stack. A suspended virtual one
//! holds the slots of its frame as its own parts, and resuming it moves them back into a window.

use smallvec::SmallVec;

use super::Rule;
use super::state::{Frame, InFrame, Pending, Slot, VirtualObject};
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Release, SlotIndex, Terminator, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::compiler::settings::Switch;
use crate::compiler::trace::ConstId;
use crate::layout::{Key, RUN_BY_COMPILED_CODE};
use crate::uops::{Field, Flow, Helper, Known, Op, Stop, Ty};

/// The arguments of [`Helper::NewGenerator`].
const POSITION: usize = 2;
const STATE: usize = 3;
const SLOTS: usize = 4;

impl Walker<'_> {
    fn c(&self, key: Key) -> i64 {
        self.trace.layout().get(key)
    }

    pub fn instruction_address(&mut self, code: ConstId, offset: u32) -> Value {
        self.int_value(self.trace.instruction_address(code, offset))
    }

    /// The generator that a frame other than the root belongs to.
    fn generator_of(&self, frame: &Frame) -> Value {
        self.state.slots[frame.base - self.loop_slots()].value
    }

    /// How many slots a loop keeps on the stack. The iterator is the first.
    fn loop_slots(&self) -> usize {
        1 + self.c(Key::LOOP_POSITIONS) as usize
    }

    fn frame_inside(&mut self, generator: Value) -> Value {
        let address = self.pure(Kind::Address, &[generator], Ty::Int, Symbol::new_not_null());
        self.calculate_with(Op::Add, address, self.c(Key::PyGenObject_gi_iframe))
    }

    /// The memory of a frame's slots, which a real generator has even while the frame is not linked.
    pub fn storage(&mut self, frame: &Frame) -> Option<Value> {
        let generator = frame.in_generator.then(|| self.generator_of(frame)).filter(|&it| self.pending(it).is_none());
        frame.pointer.or_else(|| Some(self.frame_inside(generator?)))
    }

    /// Members of frames and threads also change behind the facts' back, so these two bypass them.
    fn load_member(&mut self, field: Field, base: Value, offset: i64) -> Value {
        let offset = self.int_value(offset);
        self.compute(Kind::Load(field), &[base, base, offset], Ty::Int, Symbol::new_not_null())
    }

    pub fn store_member(&mut self, field: Field, base: Value, offset: i64, value: Value) {
        let offset = self.int_value(offset);
        self.emit(Kind::Store(field), &[base, base, offset, value], None);
    }

    /// The distance from a generator's frame to one of the generator's own members.
    fn beside_frame(&self, member: Key) -> i64 {
        self.c(member) - self.c(Key::PyGenObject_gi_iframe)
    }

    pub fn slot_offset(&self, index: SlotIndex) -> i64 {
        self.c(Key::_PyInterpreterFrame_localsplus) + 8 * i64::from(index)
    }

    fn set_stack_pointer(&mut self, frame: Value, slots: usize) {
        if !self.trace.layout().has_tags() {
            return self.set_stack_depth(frame, slots as i64);
        }
        let end = self.calculate_with(Op::Add, frame, self.slot_offset(slots as SlotIndex));
        self.store_member(Field::Word, frame, self.c(Key::_PyInterpreterFrame_stackpointer), end);
    }

    fn set_stack_depth(&mut self, frame: Value, depth: i64) {
        let depth = self.int_value(depth);
        self.store_member(Field::Count, frame, self.c(Key::_PyInterpreterFrame_stacktop), depth);
    }

    fn charge_recursion(&mut self, change: i64) {
        let (thread, member) = (self.fixed(Ty::Int, Def::Thread), self.c(Key::PyThreadState_py_recursion_remaining));
        let remaining = self.load_member(Field::Count, thread, member);
        let remaining = self.calculate_with(Op::Subtract, remaining, change);
        self.store_member(Field::Count, thread, member, remaining);
    }

    /// Makes a generator's frame the current one, and returns it.
    pub fn link_generator(&mut self, frame: &Frame, parent: Value) -> Value {
        let generator = self.materialize(self.generator_of(frame));
        let (pointer, thread) = (self.frame_inside(generator), self.fixed(Ty::Int, Def::Thread));
        let exceptions = self.beside_frame(Key::PyGenObject_gi_exc_state);
        let outer = self.load_member(Field::Word, thread, self.c(Key::PyThreadState_exc_info));
        self.store_member(Field::Word, pointer, exceptions + self.c(Key::_PyErr_StackItem_previous_item), outer);
        let own = self.calculate_with(Op::Add, pointer, exceptions);
        self.store_member(Field::Word, thread, self.c(Key::PyThreadState_exc_info), own);
        self.store_member(Field::Word, pointer, self.c(Key::_PyInterpreterFrame_previous), parent);
        self.store_member(Field::Word, thread, self.c(Key::PyThreadState_current_frame), pointer);
        if self.trace.layout().has_tags() {
            self.set_stack_pointer(pointer, frame.locals);
        } else {
            self.set_stack_depth(pointer, RUN_BY_COMPILED_CODE.into());
        }
        self.charge_recursion(1);
        pointer
    }

    /// Returns the frame that is current then.
    pub fn unlink_generator(&mut self, pointer: Value) -> Value {
        let (thread, null) = (self.fixed(Ty::Int, Def::Thread), self.int_value(0));
        let outer_member =
            self.beside_frame(Key::PyGenObject_gi_exc_state) + self.c(Key::_PyErr_StackItem_previous_item);
        let outer = self.load_member(Field::Word, pointer, outer_member);
        self.store_member(Field::Word, thread, self.c(Key::PyThreadState_exc_info), outer);
        self.store_member(Field::Word, pointer, outer_member, null);
        let parent = self.load_member(Field::Word, pointer, self.c(Key::_PyInterpreterFrame_previous));
        self.store_member(Field::Word, thread, self.c(Key::PyThreadState_current_frame), parent);
        self.store_member(Field::Word, pointer, self.c(Key::_PyInterpreterFrame_previous), null);
        self.charge_recursion(-1);
        parent
    }

    /// Where a virtual generator keeps the tagged integer of one of its frame's slots.
    fn word_index(&self, slot: usize) -> i64 {
        self.c(Key::PyGenObject_gi_iframe) + self.slot_offset(slot as SlotIndex - 1)
    }

    /// Gives the top frame's slots to a virtual generator as its parts.
    fn pack_frame(&mut self, object: &mut VirtualObject) {
        for (index, position) in (self.state.top().base..self.state.slots.len()).enumerate() {
            let slot = self.state.slots[position];
            if self.region[slot.value].ty == Ty::Int {
                let shifted = self.calculate_with(Op::ShiftLeft, slot.value, self.c(Key::Py_TAGGED_SHIFT));
                let tagged = self.calculate_with(Op::Or, shifted, self.c(Key::Py_INT_TAG));
                object.stores.push((Field::Word, self.word_index(index), tagged));
                object.args.push(self.null_value());
            } else {
                object.args.push(slot.value);
            }
        }
    }

    pub fn untag(&mut self, tagged: Value) -> Value {
        let operand = |walker: &Self, value: Value, op: Op| {
            walker.definition(value).filter(|it| it.kind == Kind::Op(op)).map(|it| it.args[0])
        };
        let original = operand(self, tagged, Op::Or).and_then(|shifted| operand(self, shifted, Op::ShiftLeft));
        original.unwrap_or_else(|| self.calculate_with(Op::ShiftRight, tagged, self.c(Key::Py_TAGGED_SHIFT)))
    }

    pub fn generator_from_frame(&mut self, class: ConstId, silent: bool) -> Value {
        let frame = *self.state.top();
        let (function, code) = (self.state.slots[frame.base].value, self.constant(frame.code));
        let position = self.instruction_address(frame.code, frame.resume);
        let args = [function, code, position, self.int_value(self.c(Key::FRAME_CREATED))].into();
        let (stores, bounds) = (Vec::new(), Range::ALL);
        let mut object =
            VirtualObject { helper: Helper::NewGenerator, class, args, stores, bounds, finalizes: !silent };
        self.pack_frame(&mut object);
        let may_stay_virtual = self.is_on(Switch::Merge) && self.is_small(&object);
        let generator = self.new_pending(Pending::Object(object));
        if may_stay_virtual { generator } else { self.materialize(generator) }
    }

    pub fn resume_generator(&mut self, code: ConstId, offset: u32, depth: usize, tags: i64, sent: Value) -> Flow<()> {
        let locals = self.constants.code(code).ok_or(Stop::Malformed("a frame needs a code object"))?.locals as usize;
        let base = self.state.slots.len();
        if base < self.state.top().stack_base() + self.loop_slots() || depth > 63 {
            return Err(Stop::Malformed("there is no generator to resume"));
        }
        // A generator has made its arguments strong, and only a constant can be borrowed since.
        let frame =
            Frame { offset, resume: offset, in_generator: true, strong_locals: !0, ..Frame::new(code, base, locals) };
        let generator = self.generator_of(&frame);
        let slots = match self.unpack_frame(generator, 1 + locals + depth, tags << 1, locals) {
            Some(slots) => slots,
            None => {
                let generator = self.materialize(generator);
                self.load_frame(generator, &frame, depth, tags)?
            }
        };
        self.set_generator_member(generator, Field::GeneratorState, self.c(Key::FRAME_EXECUTING));
        self.state.slots.extend(slots);
        self.state.slots.push(Slot::stale(self.resolve(sent)));
        self.state.frames.push(frame);
        self.progress.changed_frames = true;
        Ok(())
    }

    fn set_generator_member(&mut self, generator: Value, field: Field, value: i64) {
        let (zero, value) = (self.int_value(0), self.int_value(value));
        self.store_field(field, generator, zero, value);
    }

    /// Takes the slots out of a virtual generator, if they are as expected. `tags` has a bit before the stack's.
    fn unpack_frame(
        &mut self,
        generator: Value,
        count: usize,
        tags: i64,
        locals: usize,
    ) -> Option<SmallVec<[Slot; 16]>> {
        let Some(Pending::Object(object)) = self.pending(generator).cloned() else { return None };
        let is_tagged = |slot: usize| slot > locals && tags >> (slot - locals) & 1 == 1;
        let expected = (0..count).filter(|&slot| is_tagged(slot)).map(|slot| (Field::Word, self.word_index(slot)));
        if object.helper != Helper::NewGenerator
            || object.args.len() != SLOTS + count
            || !object.stores.iter().map(|store| (store.0, store.1)).eq(expected)
        {
            return None;
        }
        self.count(Rule::MergeGenerator);
        let mut words = object.stores.iter().map(|store| store.2);
        let slot = |(slot, &value): (usize, &Value)| match is_tagged(slot).then(|| words.next()).flatten() {
            Some(tagged) => Slot::stale(self.untag(tagged)),
            None => Slot::stale(value),
        };
        let slots = object.args[SLOTS..].iter().enumerate().map(slot).collect();
        let running =
            VirtualObject { args: object.args[..SLOTS].into(), stores: Vec::new(), finalizes: false, ..object };
        self.state.pending.insert(generator, Pending::Object(running));
        Some(slots)
    }

    fn load_frame(&mut self, generator: Value, frame: &Frame, depth: usize, tags: i64) -> Flow<SmallVec<[Slot; 16]>> {
        let pointer = self.frame_inside(generator);
        let integers = self.check_tags(pointer, frame.locals, depth, tags)?;
        let integers = std::iter::repeat_n(None, 1 + frame.locals).chain(integers);
        let slot = |(position, integer): (usize, Option<Value>)| {
            integer.map_or_else(
                || {
                    let kind = Kind::LoadSlot(self.slot_index(frame, position));
                    let symbol = if position == frame.base { Symbol::new_not_null() } else { Symbol::new_unknown() };
                    Slot::new(self.compute(kind, &[pointer, generator], Ty::Object, symbol), InFrame::Original)
                },
                Slot::stale,
            )
        };
        Ok((frame.base..).zip(integers).map(slot).collect())
    }

    /// Whether the top frame can be the running generator's.
    fn check_generator_frame(&self) -> Flow<Frame> {
        let frame = *self.state.top();
        (frame.in_generator || frame.base == 0).then_some(frame).ok_or(Stop::Malformed("the frame is no generator's"))
    }

    pub fn yield_value(&mut self, value: Value, state: i64, silent: bool) -> Flow<()> {
        self.check_generator_frame()?;
        self.settle_exceptions();
        self.settle_frame_object();
        let frame = *self.state.top();
        let position = self.instruction_address(frame.code, frame.resume);
        if frame.base == 0 {
            let (pointer, value) = (self.fixed(Ty::Int, Def::Frame), self.materialize(value));
            self.write_back(&frame, pointer);
            self.store_member(Field::Word, pointer, self.c(Key::_PyInterpreterFrame_instr_ptr), position);
            let caller = self.leave_root_generator(state);
            // Whoever entered the region continues the caller as after a return.
            let distance = self.int_value(self.c(Key::YIELD_RETURN_OFFSET));
            self.store_member(Field::Short, caller, self.c(Key::_PyInterpreterFrame_return_offset), distance);
            self.state.slots.clear();
            self.return_to_resumer(value, Key::GENERATOR_YIELD);
            return Ok(());
        }

        let generator = self.generator_of(&frame);
        if !self.suspend_virtual(generator, position, state, silent) {
            let (generator, zero) = (self.materialize(generator), self.int_value(0));
            let pointer = self.storage(&frame).expect("the generator is real");
            self.write_back(&frame, pointer);
            self.store_field(Field::GeneratorPosition, generator, zero, position);
            self.set_generator_member(generator, Field::GeneratorState, state);
            frame.pointer.map(|pointer| self.unlink_generator(pointer));
        }
        self.state.slots.truncate(frame.base);
        self.state.frames.pop();
        self.progress.changed_frames = true;
        let distance = self.c(Key::YIELD_RETURN_OFFSET) as u32;
        self.state.top_mut().resume = self.state.top().offset + distance;
        self.state.slots.push(Slot::stale(self.resolve(value)));
        Ok(())
    }

    fn suspend_virtual(&mut self, generator: Value, position: Value, state: i64, silent: bool) -> bool {
        let Some(Pending::Object(mut object)) = self.pending(generator).cloned() else { return false };
        (object.args[POSITION], object.args[STATE], object.finalizes) = (position, self.int_value(state), !silent);
        self.pack_frame(&mut object);
        let fits = self.is_small(&object) && !object.args.iter().any(|&part| self.state.leads_to(part, generator));
        if fits {
            self.state.pending.insert(generator, Pending::Object(object));
        }
        fits
    }

    /// Gives the top frame's real slots the references that the interpreter's would have.
    pub fn write_back(&mut self, frame: &Frame, pointer: Value) {
        for position in frame.base..self.state.slots.len() {
            let slot = self.state.slots[position];
            if slot.in_frame == InFrame::Stale || (slot.in_frame == InFrame::Shadowed && !self.is_uncounted(slot.value))
            {
                self.write_slot(pointer, self.slot_index(frame, position), slot);
            }
        }
        self.set_stack_pointer(pointer, self.slot_index(frame, self.state.slots.len()) as usize);
    }

    /// Returns the caller's frame.
    fn leave_root_generator(&mut self, state: i64) -> Value {
        let (pointer, state) = (self.fixed(Ty::Int, Def::Frame), self.int_value(state));
        self.store_member(Field::Byte, pointer, self.beside_frame(Key::PyGenObject_gi_frame_state), state);
        self.unlink_generator(pointer)
    }

    fn return_to_resumer(&mut self, value: Value, kind: Key) {
        self.state.frames.clear();
        self.state.slots.push(Slot::stale(value));
        let losses = self.real_losses(Self::losses_for_finalizers);
        self.release(&losses, Release::Foreign);
        if self.trace.layout().has(kind) {
            let (thread, kind) = (self.fixed(Ty::Int, Def::Thread), self.int_value(self.c(kind)));
            self.store_member(Field::Count, thread, self.c(Key::_PyThreadStateImpl_generator_return_kind), kind);
        }
        self.region[self.block].end = Terminator::Return(value);
        self.progress.returned = true;
    }

    /// A hidden frame holds its argument a second time only to let go of it last, which is moot for a virtual generator
    /// that has finished.
    fn forget_spare_references(&mut self, generator: Value) {
        let [.., caller, own] = self.state.frames[..] else { return };
        if self.pending(generator).is_some() && self.constants.code(caller.code).is_some_and(|code| code.is_hidden) {
            let none = self.constant(Known::None);
            let end = own.base - self.loop_slots();
            let spare = self.state.slots[caller.stack_base()..end].iter_mut();
            spare.filter(|slot| slot.value == generator).for_each(|slot| *slot = Slot::stale(none));
        }
    }

    pub fn finish_generator(&mut self, value: Value) -> Flow<()> {
        self.check_generator_frame()?;
        self.settle_frame_object();
        let frame = *self.state.top();
        let generator = frame.in_generator.then(|| self.generator_of(&frame));
        if let Some(generator) = generator {
            self.forget_spare_references(generator);
            // A virtual one keeps its function to the end, so that end must be near.
            let holders = self.state.slots.iter().filter(|slot| self.state.leads_to(slot.value, generator)).count();
            if holders > 1 || self.state.leads_to(self.resolve(value), generator) {
                self.materialize(generator);
            }
        }
        if let Some(pointer) = self.storage(&frame) {
            let exception = self.beside_frame(Key::PyGenObject_gi_exc_state) + self.c(Key::_PyErr_StackItem_exc_value);
            let members = [self.c(Key::_PyInterpreterFrame_frame_obj), exception];
            let members = members.map(|member| self.load_member(Field::Word, pointer, member));
            let either = self.calculate(Op::Or, &members);
            let is_bare = self.calculate_with(Op::Equal, either, 0);
            self.require(is_bare)?;
        }
        let Some(generator) = generator else {
            let value = self.materialize(value);
            self.discard_top_frame();
            self.leave_root_generator(self.c(Key::FRAME_CLEARED));
            self.return_to_resumer(value, Key::GENERATOR_RETURN);
            return Ok(());
        };
        self.set_generator_member(generator, Field::GeneratorState, self.c(Key::FRAME_CLEARED));
        frame.pointer.map(|pointer| self.unlink_generator(pointer));
        self.discard_top_frame();
        self.state.slots.push(Slot::stale(self.resolve(value)));
        Ok(())
    }
}
