//! Frames: entering and leaving them, and making them real for foreign code.

use super::Rule;
use super::references::has_exact_count;
use super::releases::Loss;
use super::state::{Frame, InFrame, Pending, Slot, State};
use super::walker::Walker;
use crate::compiler::ir::{Def, ExitKind, Kind, Release, SlotIndex, Terminator, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::compiler::trace::{ConstId, Link};
use crate::layout::Key;
use crate::uops::{Field, Flow, Helper, Known, Op, Stop, Ty};

/// A check of the recursion limit also covers this many further frames. Closer to it, the interpreter counts.
const RECURSION_MARGIN: usize = 6;

impl Walker<'_> {
    fn member(&self, key: Key) -> SlotIndex {
        self.trace.layout().frame_slot(key)
    }

    /// Where a slot of the pool lies in its real frame.
    pub fn slot_index(&self, frame: &Frame, position: usize) -> SlotIndex {
        match position - frame.base {
            0 => self.member(Key::_PyInterpreterFrame_f_funcobj),
            rank if frame.base == 0 => self.region.tracked.slot(rank - 1),
            rank => rank as SlotIndex - 1,
        }
    }

    fn load_slot(&mut self, frame: Value, index: SlotIndex, symbol: Symbol) -> Value {
        self.pure(Kind::LoadSlot(index), &[frame], Ty::Object, symbol)
    }

    pub fn enter_root_frame(&mut self) {
        let code = self.step().code;
        let locals = self.constants.code(code).map_or(0, |code| code.locals as usize) - self.region.tracked.untracked();
        let pointer = self.fixed(Ty::Int, Def::Frame);
        let frame = Frame { pointer: Some(pointer), has_unchecked_stack: true, ..Frame::new(code, 0, locals) };
        self.state = State::default();
        self.state.frames.push(frame);
        for position in 0..frame.stack_base() + self.trace.stack_depth() as usize {
            let symbol = if position == 0 { Symbol::new_not_null() } else { Symbol::new_unknown() };
            let value = self.compute(Kind::LoadSlot(self.slot_index(&frame, position)), &[pointer], Ty::Object, symbol);
            self.state.slots.push(Slot::new(value, InFrame::Original));
        }
    }

    /// Checks which slots of a real frame's stack hold integers. The others keep their original references.
    pub fn check_stack(&mut self, tags: i64) -> Flow<()> {
        let frame = *self.state.top();
        let stack = frame.stack_base()..self.state.slots.len();
        let pointer = frame.pointer.filter(|_| frame.has_unchecked_stack);
        let pointer = pointer.ok_or(Stop::Malformed("the stack has been checked already"))?;
        let integers = self.check_tags(pointer, self.slot_index(&frame, stack.start) as usize, stack.len(), tags)?;
        for (position, integer) in stack.zip(integers) {
            integer.inspect(|&integer| self.state.slots[position] = Slot::stale(integer));
        }
        self.state.top_mut().has_unchecked_stack = false;
        self.progress.changed_frames = true;
        Ok(())
    }

    /// Checks which slots of a real stack hold tagged integers, and gives those.
    pub fn check_tags(&mut self, frame: Value, locals: usize, depth: usize, tags: i64) -> Flow<Vec<Option<Value>>> {
        if !self.trace.layout().has_tags() {
            return Ok(vec![None; depth]);
        }
        // No word of an object has this bit, so one test serves for all of those.
        let mask = self.trace.layout().get(Key::Py_INT_TAG) & !self.trace.layout().get(Key::Py_TAG_REFCNT);
        let (mut integers, mut objects) = (vec![None; depth], None);
        for (slot, integer) in integers.iter_mut().enumerate() {
            let kind = Kind::SlotBits((locals + slot) as SlotIndex);
            let bits = self.compute(kind, &[frame], Ty::Int, Symbol::new_not_null());
            if slot < 63 && tags >> slot & 1 == 1 {
                self.require_bits(bits, mask, mask)?;
                *integer = Some(self.untag(bits));
            } else {
                objects = Some(objects.map_or(bits, |others| self.calculate(Op::Or, &[others, bits])));
            }
        }
        objects.map_or(Ok(()), |objects| self.require_bits(objects, mask, 0))?;
        Ok(integers)
    }

    fn require_bits(&mut self, word: Value, mask: i64, expected: i64) -> Flow<()> {
        let bits = self.calculate_with(Op::And, word, mask);
        let is_as_expected = self.calculate_with(Op::Equal, bits, expected);
        self.require(is_as_expected)
    }

    /// Learns which locals are null; the others in `considered` are not.
    pub fn assume_locals(&mut self, unbound: i64, considered: i64) {
        let frame = *self.state.top();
        for position in frame.base + 1..frame.stack_base() {
            let local = self.slot_index(&frame, position);
            if local >= 63 || considered >> local & 1 == 0 {
                continue;
            }
            if unbound >> local & 1 == 1 {
                self.state.slots[position] = Slot::new(self.null_value(), InFrame::Shadowed);
            } else if self.state.slots[position].in_frame == InFrame::Original {
                let value = self.state.slots[position].value;
                self.symbols[value.index()].set_not_null();
                self.region[value].nullable = false;
            }
        }
    }

    pub fn local_position(&self, index: i64) -> Flow<usize> {
        let top = self.state.top();
        let index = usize::try_from(index).ok();
        let index = if top.base == 0 { index.and_then(|index| self.region.tracked.rank(index)) } else { index };
        let index = index.filter(|&index| index < top.locals);
        Ok(top.base + 1 + index.ok_or(Stop::Malformed("there is no such local"))?)
    }

    pub fn set_local(&mut self, index: i64, value: Value) -> Flow<()> {
        let position = self.local_position(index)?;
        let (new, old) = (self.new_slot(value), self.state.slots[position]);
        if old.value == new.value && (old.in_frame != InFrame::Original || !has_exact_count(self.symbol(old.value))) {
            self.state.slots[position].borrowed = new.borrowed;
            return Ok(());
        }
        self.state.slots[position] = new;
        let frame = *self.state.top();
        if old.in_frame == InFrame::Original && self.symbol(old.value).class() == Some(Known::Unicode.into()) {
            // At once, so that a string which the step goes on to extend has no other reference.
            self.take_over(old, &frame, position);
        } else {
            let loss = self.vacate(old, &frame, position);
            self.progress.displaced.push(loss);
        }
        Ok(())
    }

    /// A frame's globals or builtins, which it borrows from its function.
    pub fn namespace(&mut self, frame: usize, member: Key, field: Field) -> Value {
        let function = self.state.slots[self.state.frames[frame].base].value;
        match self.state.frames[frame].pointer {
            Some(pointer) if frame == 0 => {
                let namespace = self.load_slot(pointer, self.member(member), Symbol::new_not_null());
                self.symbol(namespace).constant().map_or(namespace, |id| self.constant(id))
            }
            _ if self.symbol(function).constant() == Some(Known::None.into()) => self.null_value(),
            _ => {
                let zero = self.int_value(0);
                self.load_field(field, function, zero)
            }
        }
    }

    /// Only code that is not a function's has a mapping of locals, and that is never inlined.
    pub fn locals_mapping(&mut self) -> Value {
        match *self.state.frames.as_slice() {
            [Frame { pointer: Some(root), .. }] => {
                self.load_slot(root, self.member(Key::_PyInterpreterFrame_f_locals), Symbol::new_unknown())
            }
            _ => self.null_value(),
        }
    }

    pub fn check_recursion(&mut self, count: i64) {
        let depth = self.state.frames.len() + count.clamp(0, 16) as usize;
        if depth > self.state.facts.checked_depth {
            let depth = depth + RECURSION_MARGIN;
            let remaining = self.compute(Kind::RecursionRemaining, &[], Ty::Int, Symbol::new_not_null());
            let needed = self.int_value((depth - self.state.linked_frames()) as i64);
            let fits = self.calculate(Op::Less, &[needed, remaining]);
            self.exit_unless(fits, ExitKind::Depth);
            self.state.facts.checked_depth = depth;
        }
    }

    pub fn enter_frame(&mut self, function: Value, code: ConstId, values: &[Value]) -> Flow<()> {
        let locals = self.constants.code(code).ok_or(Stop::Malformed("a frame needs a code object"))?.locals as usize;
        let base = self.state.slots.len();
        for &value in [function].iter().chain(values) {
            let slot = self.pass(value);
            self.state.slots.push(slot);
        }
        let null = self.null_value();
        self.state.slots.resize(base + 1 + locals.max(values.len()), Slot::stale(null));
        self.state.frames.push(Frame::new(code, base, locals));
        self.progress.changed_frames = true;
        Ok(())
    }

    /// Gives the first `count` frames real ones, whose slots are not filled yet.
    pub fn link_frames(&mut self, count: usize) {
        for index in self.state.linked_frames()..count {
            self.count(Rule::LinkFrame);
            self.need_frames();
            let parent = self.state.frames[index - 1].pointer.expect("frames are linked in order");
            self.progress.guard_exit = None;
            if self.state.frames[index].in_generator {
                self.settle_exceptions();
                self.state.frames[index].pointer = Some(self.link_generator(&{ self.state.frames[index] }, parent));
                continue;
            }
            let globals = self.namespace(index, Key::_PyInterpreterFrame_f_globals, Field::FunctionGlobals);
            let builtins = self.namespace(index, Key::_PyInterpreterFrame_f_builtins, Field::FunctionBuiltins);
            let args = [parent, self.materialize(globals), self.materialize(builtins)];
            let kind = Kind::PushFrame(self.state.frames[index].code);
            let pointer = self.compute(kind, &args, Ty::Int, Symbol::new_range(Range::ALL));
            self.state.frames[index].pointer = Some(pointer);
        }
    }

    /// Each running generator handles its own exception, which is also the context of a new one.
    pub fn link_generators(&mut self) {
        self.link_frames(self.state.frames.iter().rposition(|frame| frame.in_generator).map_or(0, |last| last + 1));
    }

    /// Makes all but the first `count` frames virtual again. Only between steps.
    pub fn unlink_frames(&mut self, count: usize) {
        for index in (count..self.state.linked_frames()).rev() {
            let frame = self.state.frames[index];
            let args = [frame.pointer.expect("the frame is linked")];
            if frame.in_generator {
                self.unlink_generator(args[0]);
            } else {
                let unseen = self.test(Kind::CanPop, &args);
                let exit = self.exit_here(ExitKind::FrameObject, &[]);
                self.check(unseen, true, exit);
                self.emit(Kind::PopFrame(Some(frame.code)), &args, None);
            }
            self.state.frames[index] = Frame { pointer: None, shown_offset: None, is_seen: false, ..frame };
            let window = self.state.window(index);
            let shadowed = self.state.slots[window].iter_mut().filter(|slot| slot.in_frame == InFrame::Shadowed);
            shadowed.for_each(|slot| slot.in_frame = InFrame::Stale);
        }
    }

    /// Brings the real frames up to date, as foreign code may look at them. It cannot see stacks.
    pub fn show_frames(&mut self) {
        self.show_first_frames(self.state.frames.len());
    }

    pub fn show_first_frames(&mut self, count: usize) {
        self.need_frames();
        self.settle_exceptions();
        self.link_frames(count);
        for index in 0..count {
            self.show_locals(index, |_, _| true);
            self.show_position(index);
        }
        self.make_new_generators();
        self.make_copies_of_mutable_state();
    }

    /// A generator takes its names from its function when it is allocated, and foreign code may rename that.
    fn make_new_generators(&mut self) {
        let (zero, created) = (self.int_value(0), self.trace.layout().get(Key::FRAME_CREATED));
        for position in 0..self.state.slots.len() {
            let value = self.state.slots[position].value;
            if matches!(self.pending(value), Some(Pending::Object(object)) if object.helper == Helper::NewGenerator) {
                let state = self.load_field(Field::GeneratorState, value, zero);
                if self.known_int(state) == Some(created) {
                    self.materialize(value);
                }
            }
        }
    }

    pub fn show_locals(&mut self, index: usize, wanted: impl Fn(&Self, usize) -> bool) {
        let frame = self.state.frames[index];
        let pointer = frame.pointer.expect("the frame is linked");
        for position in frame.base..frame.stack_base() {
            if self.state.slots[position].in_frame == InFrame::Stale && wanted(self, position) {
                let value = self.state.slots[position].value;
                let stays_virtual = position > frame.base && self.is_hidden_frame(index) && self.can_go_unmade(value);
                let value = if stays_virtual { self.null_value() } else { self.materialize(value) };
                self.emit(Kind::Shadow(self.slot_index(&frame, position)), &[pointer, value], None);
                if !stays_virtual {
                    self.state.slots[position].in_frame = InFrame::Shadowed;
                }
            }
        }
    }

    /// Nothing reads the locals of a hidden frame, so they are as private as a stack. Only a credit acts by existing.
    fn can_go_unmade(&self, value: Value) -> bool {
        match self.pending(value) {
            Some(Pending::Object(object)) => object.helper != Helper::NewCredit,
            pending => matches!(pending, Some(Pending::Number(_))),
        }
    }

    pub fn show_position(&mut self, index: usize) {
        let frame = self.state.frames[index];
        if let Some(pointer) = frame.pointer.filter(|_| frame.shown_offset != Some(frame.offset)) {
            self.emit(Kind::SetPosition(frame.code, frame.offset), &[pointer], None);
            self.state.frames[index].shown_offset = Some(frame.offset);
        }
    }

    /// As [`crate::cpython::Frame::clears_first_local_first`], for the top frame.
    pub fn clears_first_local_first(&self) -> bool {
        self.trace.layout().holds(Key::RELEASES_DEEPEST_FIRST) && !self.is_hidden_frame(self.state.frames.len() - 1)
    }

    /// Removes the top frame. The step lets go of its slots, and last of its function.
    pub fn discard_top_frame(&mut self) {
        let frame = *self.state.top();
        // What a real stack held may be borrowed from a local, so it needs its own reference first.
        let is_slot = |loss: &Loss| matches!(loss, Loss::Slot { .. });
        self.progress.displaced.extend(self.progress.popped.iter().copied().filter(is_slot));
        self.progress.popped.retain(|loss| !is_slot(loss));
        let mut positions: Vec<usize> = (frame.base + 1..self.state.slots.len()).collect();
        if !self.clears_first_local_first() {
            positions.reverse();
        }
        for position in positions.into_iter().chain([frame.base]) {
            let loss = self.vacate(self.state.slots[position], &frame, position);
            self.progress.displaced.push(loss);
        }
        self.state.slots.truncate(frame.base);
        self.state.frames.pop();
        self.progress.changed_frames = true;
    }

    /// Only a real frame can have a frame object.
    pub fn is_top_frame_seen(&mut self) -> Value {
        self.settle_frame_object();
        let Some(pointer) = self.state.top().pointer else { return self.bool_value(false) };
        let unseen = self.test(Kind::CanPop, &[pointer]);
        self.calculate(Op::Not, &[unseen])
    }

    /// Gives the top frame all that it holds, and has CPython end it. That passes on `result`.
    pub fn end_real_frame(&mut self, result: Option<Value>) -> Option<Value> {
        self.show_frames();
        let (frame, result) = (*self.state.top(), result.map(|result| self.materialize(result)));
        self.write_back(&frame, frame.pointer.expect("the frame is linked"));
        result.inspect(|&result| self.consume(result));
        self.state.slots.truncate(frame.base);
        self.state.frames.pop();
        self.progress.changed_frames = true;
        self.after_foreign_code();
        let Some(result) = result else {
            self.emit(Kind::Call(Helper::EndFrame), &[], None);
            return None;
        };
        Some(self.compute(Kind::Call(Helper::EndFrameWith), &[result], Ty::Object, Symbol::new_not_null()))
    }

    pub fn leave_seen_frame(&mut self, result: Value) {
        let result = self.end_real_frame(Some(result)).expect("it is passed on");
        self.state.slots.push(Slot::stale(result));
        if self.state.frames.is_empty() {
            self.region[self.block].end = Terminator::Return(result);
            self.progress.returned = true;
        }
    }

    pub fn leave_frame(&mut self, result: Value) {
        let top = *self.state.top();
        if self.state.frames.len() == 1 {
            return self.return_from_region(result);
        }
        if let Some(pointer) = top.pointer {
            self.emit(Kind::PopFrame(Some(top.code)), &[pointer], None);
        } else {
            self.count(Rule::VirtualFrame);
        }
        self.discard_top_frame();
        let result = self.resolve(result);
        self.state.slots.push(Slot::stale(result));
    }

    fn return_from_region(&mut self, result: Value) {
        let pointer = self.fixed(Ty::Int, Def::Frame);
        let (mapping, null) = (self.locals_mapping(), self.null_value());
        let is_function = self.identical(mapping, null);
        self.exit_unless(is_function, ExitKind::Unrecorded(Link::Next));

        let result = self.materialize(result);
        self.discard_top_frame();
        let index = self.member(Key::_PyInterpreterFrame_f_executable);
        let bits = self.compute(Kind::SlotBits(index), &[pointer], Ty::Int, Symbol::new_not_null());
        self.state.slots.push(Slot::stale(result));
        let finalizes = self.step().finalizes;
        let mut losses = self.real_losses(if finalizes { Self::losses_for_finalizers } else { Self::losses });
        losses.push(Loss::Slot { frame: pointer, index, bits, value: null, quiet: false });
        if finalizes {
            self.need_frames();
        }
        // Finalizers see the caller's frame, which is in order if it is real, and nothing here depends on them.
        self.emit(Kind::PopFrame(None), &[pointer], None);
        self.release(
            &losses,
            if self.may_recurse || self.has_late_instance() { Release::Exit } else { Release::Foreign },
        );
        self.region[self.block].end = Terminator::Return(result);
        self.progress.returned = true;
    }
}
