//! The references that the interpreter would hold.
//!
//! Foreign code reads counts. NumPy resizes only an array that nothing else refers to, and pandas takes an object with
//! few references for a temporary. So each slot knows whether the interpreter's would be strong or borrowed, exits
//! write it that way, and a `Holds` before each foreign call has the counts brought up to date.
//!
//! Whether a slot borrows is a condition like any other. Mostly it is a constant. It is computed where the slot is a
//! copy of one that the region found in its frame, since the caller may have lent that.

use smallvec::SmallVec;

use super::releases::Loss;
use super::state::{InFrame, Pending, Slot};
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, SlotIndex, Value};
use crate::compiler::lattice::Symbol;
use crate::layout::Key;
use crate::uops::{Field, Flow, Known, Op, Stop, Ty};

/// The condition under which a slot borrows its value, or `None` if it is strong.
pub type Borrowed = Option<Value>;

/// Numbers get and lose their boxes as the optimizer sees fit, and only `+=` reads the count of a string.
pub fn has_exact_count(symbol: Symbol) -> bool {
    let is_exempt = |class| matches!(class, Known::Int | Known::Float | Known::Unicode | Known::Bool | Known::NoneType);
    !symbol.is_null() && !symbol.class().and_then(|class| class.known()).is_some_and(is_exempt)
}

/// The operands of a [`Kind::Holds`].
#[derive(Default)]
struct Holds {
    strong: SmallVec<[Value; 16]>,
    borrowed: SmallVec<[Value; 16]>,
    /// The virtual objects whose parts have been listed.
    opened: SmallVec<[Value; 8]>,
}

impl Walker<'_> {
    pub fn borrowed_if(&self, condition: Value) -> Borrowed {
        (self.region.bits(condition) != Some(0)).then_some(condition)
    }

    pub fn condition_of(&mut self, borrowed: Borrowed) -> Value {
        borrowed.unwrap_or_else(|| self.bool_value(false))
    }

    pub fn always_borrows(&self, borrowed: Borrowed) -> bool {
        borrowed.is_some_and(|condition| self.region.bits(condition) == Some(1))
    }

    fn is_counted_exactly(&self, value: Value) -> bool {
        self.region[value].ty == Ty::Object && has_exact_count(self.symbol(value)) && !self.is_uncounted(value)
    }

    /// Reads the tag of a real frame's slot, which holds `value`.
    pub fn is_tagged_borrowed(&mut self, frame: Value, index: SlotIndex, value: Value) -> Borrowed {
        if !self.is_counted_exactly(value) || !self.trace.layout().has_tags() {
            return None;
        }
        let bits = self.compute(Kind::SlotBits(index), &[frame], Ty::Int, Symbol::new_not_null());
        let mask = self.trace.layout().get(Key::Py_TAG_REFCNT);
        let tag = self.calculate_with(Op::And, bits, mask);
        Some(self.calculate_with(Op::Equal, tag, mask))
    }

    /// Whether the slot at this position of the pool borrows.
    pub fn borrowed_at(&mut self, position: usize) -> Borrowed {
        let slot = self.state.slots[position];
        let frame = self.state.frames.iter().rfind(|frame| frame.base <= position).copied();
        let Some(frame) = frame.filter(|_| slot.in_frame == InFrame::Original) else { return slot.borrowed };
        let index = self.slot_index(&frame, position);
        if position < frame.stack_base() && index >= 0 && frame.strong_locals >> index.min(63) & 1 == 1 {
            return None;
        }
        let storage = self.storage(&frame)?;
        self.is_tagged_borrowed(storage, index, slot.value)
    }

    /// Whether the slot that lay `depth` below the top of the stack, when the uop began, borrows.
    pub fn borrowed_input(&mut self, depth: usize) -> Flow<Borrowed> {
        let Some(below) = depth.checked_sub(self.progress.inputs.len()) else {
            return Ok(self.progress.inputs[depth].1);
        };
        let position = self.state.slots.len().checked_sub(below + 1).filter(|&it| it >= self.state.top().stack_base());
        Ok(self.borrowed_at(position.ok_or(Stop::Malformed("the stack is too shallow for the uop"))?))
    }

    /// A slot for a value, which is strong unless the uop has lent that value.
    pub fn new_slot(&mut self, value: Value) -> Slot {
        let value = self.resolve(value);
        let lent = self.progress.lent.iter().position(|lent| self.resolve(lent.0) == value);
        Slot { borrowed: lent.and_then(|position| self.progress.lent.remove(position).1), ..Slot::stale(value) }
    }

    /// A callee's slot for a value. An input of the uop moves there as it is, and anything else is strong unless
    /// the uop has lent it.
    pub fn pass(&mut self, value: Value) -> Slot {
        let value = self.resolve(value);
        let input = self.progress.inputs.iter().rposition(|input| self.resolve(input.0) == value);
        let Some(position) = input else { return self.new_slot(value) };
        Slot { borrowed: self.progress.inputs.remove(position).1, ..Slot::stale(value) }
    }

    /// For a call of Python code whose `args` end with the values of `slots`: the bits of those that the callee borrows.
    /// One that may be either is replaced with the word that its slot is to hold.
    pub fn lend_arguments(&mut self, slots: &[Slot], args: &mut [Value]) -> u32 {
        let (mut lent, first) = (0, args.len() - slots.len());
        for (index, slot) in (first..u32::BITS as usize).zip(slots) {
            match slot.borrowed {
                Some(_) if self.always_borrows(slot.borrowed) => lent |= 1 << index,
                Some(condition) if self.is_counted_exactly(args[index]) => {
                    let operands = [condition, args[index]];
                    args[index] = self.compute(Kind::StackRef, &operands, Ty::Int, Symbol::new_not_null());
                }
                _ => {}
            }
        }
        lent
    }

    /// Fills a slot of a real frame with the reference that the interpreter's would hold.
    pub fn write_slot(&mut self, frame: Value, index: SlotIndex, slot: Slot) {
        let value = self.materialize(slot.value);
        match slot.borrowed {
            Some(_) if self.always_borrows(slot.borrowed) => _ = self.emit(Kind::Shadow(index), &[frame, value], None),
            Some(condition) if self.is_counted_exactly(value) => {
                let word = self.compute(Kind::StackRef, &[condition, value], Ty::Int, Symbol::new_not_null());
                self.store_member(Field::Word, frame, self.slot_offset(index), word);
            }
            _ => {
                self.consume(value);
                self.emit(Kind::StoreSlot(index), &[frame, value], None);
            }
        }
    }

    /// Has the counts be the interpreter's during the next instruction, which runs foreign code.
    pub fn show_counts(&mut self) {
        let mut holds = Holds::default();
        for position in 0..self.state.slots.len() {
            let slot = self.state.slots[position];
            // The reference that a real frame had on entry counts for itself.
            let borrowed = if slot.in_frame == InFrame::Original { Some(self.bool_value(true)) } else { slot.borrowed };
            self.list(&mut holds, slot.value, borrowed);
        }
        let mut operands = self.progress.borrowed_operands.clone();
        let losses: SmallVec<[Loss; 8]> =
            self.progress.popped.iter().chain(&self.progress.displaced).copied().collect();
        for loss in losses {
            if let Loss::Value(value) = loss {
                let operand = operands.iter().position(|operand| self.resolve(operand.0) == self.resolve(value));
                self.list(&mut holds, value, operand.and_then(|position| operands.remove(position).1));
            }
        }
        let Holds { mut strong, mut borrowed, .. } = holds;
        borrowed.sort_unstable();
        borrowed.dedup();
        borrowed.retain(|value| !strong.contains(value));
        let count = strong.len() as u32;
        strong.extend(borrowed);
        if !strong.is_empty() {
            self.emit(Kind::Holds(count), &strong, None);
        }
    }

    /// The value, or null if the condition holds. One that is computed once is also counted only once.
    fn reference_unless(&mut self, condition: Value, value: Value) -> Value {
        let args = [condition, self.null_value(), value];
        self.pure(Kind::Choose, &args, Ty::Object, Symbol::new_unknown())
    }

    /// Before a loop that runs foreign code, computes what [`Walker::show_counts`] would compute in every round.
    pub fn prepare_counts(&mut self, is_invariant: impl Fn(usize) -> bool) {
        for position in (0..self.state.slots.len()).filter(|&position| is_invariant(position)) {
            let Slot { value, in_frame, borrowed } = self.state.slots[position];
            if let Some(condition) = borrowed.filter(|&it| in_frame != InFrame::Original && self.region.is_computed(it))
                && self.region.is_computed(value)
            {
                self.reference_unless(condition, value);
            }
        }
    }

    fn list(&mut self, holds: &mut Holds, value: Value, borrowed: Borrowed) {
        let value = self.resolve(value);
        match self.pending(value) {
            Some(Pending::Object(object)) if !holds.opened.contains(&value) => {
                holds.opened.push(value);
                let is_held = |&(index, _): &(usize, &Value)| {
                    object.helper.param(index).field.is_some() || object.helper.param(index).stolen
                };
                let args = object.args.iter().enumerate().filter(is_held).map(|(_, &arg)| arg);
                let parts: SmallVec<[Value; 8]> = args.chain(object.stores.iter().map(|store| store.2)).collect();
                parts.into_iter().for_each(|part| self.list(holds, part, None));
            }
            Some(&Pending::Number(number)) if number.unchecked => {
                number.object.inspect(|&object| self.list(holds, object, borrowed));
            }
            _ if self.region[value].def != Def::Computed || !self.is_counted_exactly(value) => {}
            _ => match borrowed {
                None => holds.strong.push(value),
                Some(_) if self.always_borrows(borrowed) => holds.borrowed.push(value),
                Some(condition) => {
                    holds.strong.push(self.reference_unless(condition, value));
                    holds.borrowed.push(value);
                }
            },
        }
    }
}
