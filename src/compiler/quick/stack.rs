//! The stack of a frame between two instructions, and how a form of an instruction changes it.
//!
//! A form changes nothing until it has passed its guards. Its pops and pushes are only noted, and [`Form::commit`] then
//! writes the outputs and lets go of the rest, in the order in which the evaluator does.

use smallvec::SmallVec;

use super::machine::Form;
use super::node::{Arithmetic, Node, Place, Target, Value};
use super::{Departure, Function};
use crate::layout::Key;
use crate::uops::{Flow, Known, Stop, Storage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// Borrowed, immortal, null or a tagged integer: there is nothing to release.
    Borrowed,
    /// Strong, unless the object is immortal.
    Strong,
    Unknown,
}

/// Where a value of the stack is. Before anything can look, it has to be in its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Slot,
    /// It is borrowed from this local.
    Local(u32),
    /// It is this tagged word.
    Constant(i64),
    Accumulator,
    /// It is `True` or `False`, and the accumulator is 1 or 0.
    Flag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub home: Home,
    pub ownership: Ownership,
    pub class: Option<Known>,
}

impl Operand {
    pub const UNKNOWN: Operand = Operand { home: Home::Slot, ownership: Ownership::Unknown, class: None };

    /// What holds of both, which have the same home.
    pub fn join(self, other: Operand) -> Operand {
        let ownership = if self.ownership == other.ownership { self.ownership } else { Ownership::Unknown };
        Operand { ownership, class: self.class.filter(|_| self.class == other.class), ..self }
    }
}

/// A value that a form has on the stack, or has taken off it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    /// The operand that was at this index.
    Input(usize),
    /// What a shared path has left in the slot at this index.
    Result(usize),
    /// A word whose reference the form has, if it is strong.
    Word(Value),
    /// A reference that the form has to this object.
    Owned(Value),
    // The form has not yet taken the references that the rest need.
    Borrow(Value),
    NewReference(Value),
    /// As strong or as borrowed as this word.
    Copy(Value),
    Index(Value),
}

/// What a form has done to the stack so far.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// How many of the inputs are still on the stack.
    pub kept: usize,
    pub pushed: SmallVec<[Item; 4]>,
    /// These three lists are released in this order.
    pub held: SmallVec<[Item; 2]>,
    pub displaced: SmallVec<[Item; 2]>,
    pub popped: SmallVec<[Item; 4]>,
}

impl Function {
    /// The offset in a frame of a slot, counted from the first local.
    pub(super) fn slot_offset(&self, index: usize) -> i32 {
        self.layout.get(Key::_PyInterpreterFrame_localsplus) as i32 + 8 * index as i32
    }

    pub(super) fn stack_offset(&self, index: usize) -> i32 {
        self.slot_offset(self.local_count as usize + index)
    }
}

impl Form<'_> {
    pub fn in_frame(&mut self, offset: i32) -> Place {
        Place { base: self.emit(Node::Frame), offset, storage: Storage::I64 }
    }

    fn stack_slot(&mut self, index: usize) -> Place {
        self.in_frame(self.function.stack_offset(index))
    }

    pub fn local_word(&mut self, index: u32) -> Value {
        let place = self.in_frame(self.function.slot_offset(index as usize));
        self.load_once(place)
    }

    fn tag_bit(&mut self) -> Value {
        self.constant(self.c(Key::Py_TAG_REFCNT))
    }

    pub fn untagged(&mut self, word: Value) -> Value {
        let tag = self.c(Key::Py_TAG_REFCNT);
        match *self.node(word) {
            Node::Binary(Arithmetic::Or, inner, bit) if self.value_of(bit) == Some(tag) => self.untagged(inner),
            Node::Tag(object) | Node::NewWord(object) => object,
            _ => {
                let mask = self.constant(!tag);
                self.binary(Arithmetic::And, word, mask)
            }
        }
    }

    /// The word that an object has been taken out of.
    pub fn word_behind(&self, object: Value) -> Option<Value> {
        match *self.node(object) {
            Node::Binary(Arithmetic::And, word, mask) if self.value_of(mask) == Some(!self.c(Key::Py_TAG_REFCNT)) => {
                Some(word)
            }
            _ => None,
        }
    }

    fn borrowed_word(&mut self, object: Value) -> Value {
        let tag = self.tag_bit();
        match *self.node(object) {
            Node::Select(condition, a, b) if self.value_of(a).and(self.value_of(b)).is_some() => {
                let (a, b) = (self.borrowed_word(a), self.borrowed_word(b));
                self.select(condition, a, b)
            }
            _ => self.binary(Arithmetic::Or, self.word_behind(object).unwrap_or(object), tag),
        }
    }

    /// The word of an item, without any reference that is still to be taken.
    pub fn word_of(&mut self, item: Item) -> Value {
        let home = match item {
            Item::Input(index) => self.inputs[index].home,
            Item::Result(_) => Home::Slot,
            Item::Word(word) | Item::Copy(word) => return word,
            Item::Borrow(object) | Item::NewReference(object) => return self.borrowed_word(object),
            Item::Owned(object) => return self.emit(Node::Tag(object)),
            Item::Index(index) => {
                let [shift, tag] = [Key::Py_TAGGED_SHIFT, Key::Py_INT_TAG].map(|key| self.constant(self.c(key)));
                let shifted = self.binary(Arithmetic::ShiftLeft, index, shift);
                return self.binary(Arithmetic::Or, shifted, tag);
            }
        };
        match (home, item) {
            (Home::Slot, Item::Input(index) | Item::Result(index)) => {
                let place = self.stack_slot(index);
                self.load_once(place)
            }
            (Home::Constant(word), _) => self.constant(word),
            (Home::Accumulator, _) => Form::ACCUMULATOR,
            _ => {
                let object = self.object_of(item);
                self.borrowed_word(object)
            }
        }
    }

    pub fn object_of(&mut self, item: Item) -> Value {
        let Item::Input(index) = item else {
            return match item {
                Item::Borrow(object) | Item::NewReference(object) | Item::Owned(object) => object,
                _ => {
                    let word = self.word_of(item);
                    self.untagged(word)
                }
            };
        };
        if let Some(&(_, object)) = self.objects.iter().find(|known| known.0 == index) {
            return object;
        }
        let Operand { home, class, .. } = self.inputs[index];
        let object = if home == Home::Flag {
            let flag = self.is_nonzero(Form::ACCUMULATOR);
            self.boxed_bool(flag)
        } else {
            let word = if let Home::Local(local) = home { self.local_word(local) } else { self.word_of(item) };
            self.untagged(word)
        };
        class.inspect(|&class| self.note_class(object, class));
        self.objects.push((index, object));
        object
    }

    /// The object of an item, if the form has looked at that.
    fn known_object(&self, item: Item) -> Option<Value> {
        match item {
            Item::Input(index) => self.objects.iter().find(|known| known.0 == index).map(|known| known.1),
            Item::Borrow(object) | Item::NewReference(object) | Item::Owned(object) => Some(object),
            Item::Result(_) | Item::Word(_) | Item::Copy(_) | Item::Index(_) => None,
        }
    }

    pub fn ownership(&self, item: Item) -> Ownership {
        match item {
            _ if self.known_object(item).is_some_and(|object| self.is_immortal(object)) => Ownership::Borrowed,
            Item::Input(index) => self.inputs[index].ownership,
            Item::Owned(_) | Item::NewReference(_) => Ownership::Strong,
            Item::Borrow(_) | Item::Index(_) => Ownership::Borrowed,
            Item::Result(_) | Item::Word(_) | Item::Copy(_) => Ownership::Unknown,
        }
    }

    fn needs_release(&self, item: Item) -> bool {
        !matches!(item, Item::NewReference(_) | Item::Copy(_)) && self.ownership(item) != Ownership::Borrowed
    }

    /// Takes an item out of those that are to be released, if one fits.
    pub fn rescue(&mut self, fits: impl Fn(&Form, Item) -> bool) -> Option<Item> {
        if let Some(index) = self.changes.held.iter().position(|&item| fits(self, item)) {
            return Some(self.changes.held.remove(index));
        }
        let index = self.changes.popped.iter().position(|&item| fits(self, item))?;
        Some(self.changes.popped.remove(index))
    }

    /// A strong reference to the object that the form would otherwise give up.
    fn rescue_reference(&mut self, object: Value) -> Option<Item> {
        self.rescue(|form, item| {
            form.known_object(item) == Some(object)
                && form.needs_release(item)
                && form.ownership(item) == Ownership::Strong
        })
    }

    /// Takes a reference for someone who wants the object itself.
    pub fn acquire(&mut self, object: Value) -> Flow<()> {
        if !self.is_immortal(object) && self.rescue_reference(object).is_none() {
            self.new_word(object)?;
        }
        Ok(())
    }

    fn new_word(&mut self, object: Value) -> Flow<Value> {
        self.check_alive(object)?;
        if !self.facts(object).is_nullable {
            return Ok(self.emit(Node::NewWord(object)));
        }
        let (null, none) = (self.constant(0), self.known_object_value(Known::None));
        let is_null = self.is_same(object, null);
        let counted = self.select(is_null, none, object);
        let (word, null) = (self.emit(Node::NewWord(counted)), self.tag_bit());
        Ok(self.select(is_null, null, word))
    }

    /// The word for a slot that is to hold the item, with its reference.
    pub fn take_word(&mut self, item: Item) -> Flow<Value> {
        match item {
            Item::NewReference(object) if !self.is_immortal(object) => match self.rescue_reference(object) {
                Some(owned) => self.take_word(owned),
                None => self.new_word(object),
            },
            Item::Owned(object) if self.facts(object).is_nullable => Err(Stop::Guard),
            Item::Copy(word) => {
                self.emit(Node::Duplicate(word));
                Ok(word)
            }
            _ => Ok(self.word_of(item)),
        }
    }

    fn release(&mut self, item: Item) -> Flow<()> {
        if self.needs_release(item) {
            let word = self.take_word(item)?;
            self.emit(Node::Release(word));
            self.may_run_foreign_code = true;
        }
        Ok(())
    }

    /// Gives up the references that the form has come by, on a path on which the inputs stay where they were.
    fn release_temporaries(&mut self) -> Flow<()> {
        let Changes { pushed, held, displaced, popped, .. } = self.changes.clone();
        let items = held.into_iter().chain(displaced).chain(popped).chain(pushed);
        items.filter(|item| !matches!(item, Item::Input(_))).try_for_each(|item| self.release(item))
    }

    /// The end of a path on which a guard has failed.
    pub fn try_next_form(&mut self) -> Flow<()> {
        if self.is_committed {
            return Err(Stop::Malformed("a guard after an effect"));
        }
        self.release_temporaries()?;
        if self.has_accumulator {
            self.emit(Node::SetAccumulator(Form::ACCUMULATOR));
        }
        self.emit(Node::Jump(Target::NextForm));
        self.can_fail = true;
        Ok(())
    }

    /// Puts an input in its slot.
    pub fn write_input(&mut self, index: usize) {
        if self.inputs[index].home != Home::Slot && self.written >> index & 1 == 0 {
            let (word, place) = (self.word_of(Item::Input(index)), self.stack_slot(index));
            self.emit(Node::Store(place, word));
            self.written |= 1 << index;
        }
    }

    /// The inputs that the form has popped and still has.
    fn popped_inputs(&self) -> SmallVec<[usize; 4]> {
        let index = |item: &Item| if let Item::Input(index) = *item { Some(index) } else { None };
        self.changes.popped.iter().chain(&self.changes.pushed).filter_map(index).collect()
    }

    /// Before a call that may raise. Unwinding then finds the references in their slots, and so does a later release.
    pub fn write_counted_inputs(&mut self) {
        for index in self.popped_inputs() {
            if self.inputs[index].home == Home::Accumulator {
                self.write_input(index);
                self.inputs[index].home = Home::Slot;
            }
        }
    }

    /// The end of a path on which an exception is set. [`Form::write_counted_inputs`] has run.
    pub fn raise(&mut self, departure: Departure) -> Flow<()> {
        self.need_slots();
        self.release_temporaries()?;
        let counted = self.popped_inputs().into_iter().filter(|&index| self.inputs[index].home == Home::Slot);
        let present = counted.fold((1_u64 << self.changes.kept) - 1, |mask, index| mask | 1 << index);
        let depth = (u64::BITS - present.leading_zeros()) as usize;
        let offset = if departure == Departure::Reraised { self.bytecode.position.offset } else { 0 };
        self.emit(Node::departure(departure, offset, depth, (!present & ((1 << depth) - 1)) as u32));
        Ok(())
    }

    /// Whatever is still on the stack has to be in the frame at this point.
    pub fn need_slots(&mut self) {
        self.slots_needed = self.slots_needed.max(self.changes.kept);
    }

    /// Counts the inputs from `first` on among the outputs, as another form of the instruction does.
    pub fn reopen(&mut self, first: usize) {
        while self.changes.kept > first {
            self.changes.kept -= 1;
            self.inputs[self.changes.kept].home = Home::Slot;
            self.changes.pushed.insert(0, Item::Input(self.changes.kept));
        }
    }

    pub fn depth(&self) -> usize {
        self.changes.kept + self.changes.pushed.len()
    }

    /// Where an output could stay without any code, if the form had no effects.
    fn lazy_home(&self, index: usize, item: Item) -> Option<Home> {
        let tag = self.c(Key::Py_TAG_REFCNT);
        match item {
            Item::Input(input) => Some(self.inputs[input].home)
                .filter(|home| input == index || matches!(home, Home::Local(_) | Home::Constant(_))),
            Item::Borrow(object) | Item::NewReference(object) if self.ownership(item) == Ownership::Borrowed => {
                let local = || self.word_behind(object).and_then(|word| self.local_in(word)).map(Home::Local);
                self.value_of(object).map(|address| Home::Constant(address | tag)).or_else(local)
            }
            _ => None,
        }
    }

    fn local_in(&self, word: Value) -> Option<u32> {
        let Node::Load(Place { base, offset, .. }) = *self.node(word) else { return None };
        let index = u32::try_from(offset - self.function.slot_offset(0)).ok()? / 8;
        (*self.node(base) == Node::Frame && index < self.function.local_count).then_some(index)
    }

    fn describe(&self, item: Item, home: Home) -> Operand {
        let input_class = if let Item::Input(index) = item { self.inputs[index].class } else { None };
        let class = self.known_object(item).and_then(|object| self.facts(object).class).or(input_class);
        Operand { home, ownership: self.ownership(item), class }
    }

    /// The outputs, if the form needs no code at all.
    pub fn lazy_outputs(&self) -> Option<SmallVec<[Operand; 4]>> {
        let Changes { kept, pushed, popped, .. } = &self.changes;
        if self.nodes.iter().any(Node::has_effect) || popped.iter().any(|&item| self.needs_release(item)) {
            return None;
        }
        pushed
            .iter()
            .zip(*kept..)
            .map(|(&item, index)| Some(self.describe(item, self.lazy_home(index, item)?)))
            .collect()
    }

    fn flag_of(&mut self, item: Item) -> Option<Value> {
        let object = self.known_object(item).filter(|&object| self.facts(object).class == Some(Known::Bool))?;
        let true_object = self.known_object_value(Known::TrueObject);
        Some(self.is_same(object, true_object))
    }

    /// Where the form would best leave the top of the stack.
    pub fn preferred_top(&mut self) -> Home {
        let index = self.depth().wrapping_sub(1);
        match self.changes.pushed.last().copied() {
            None | Some(Item::Result(_)) => Home::Slot,
            Some(Item::Input(input)) if input == index && self.inputs[input].home == Home::Slot => Home::Slot,
            Some(item) if self.flag_of(item).is_some() => Home::Flag,
            Some(Item::Borrow(_) | Item::NewReference(_) | Item::Owned(_)) if self.changes.pushed.len() > 1 => {
                Home::Slot
            }
            Some(_) => Home::Accumulator,
        }
    }

    /// Writes the outputs, of which the last goes to `top`, and lets go of whatever the instruction is done with.
    pub fn commit(&mut self, top: Home) -> Flow<SmallVec<[Operand; 4]>> {
        let (first, pushed) = (self.changes.kept, std::mem::take(&mut self.changes.pushed));
        let end = first + pushed.len();
        let home = |index: usize| if index + 1 == end { top } else { Home::Slot };
        let outputs = pushed.iter().zip(first..).map(|(&item, index)| self.describe(item, home(index))).collect();

        // Whatever is still needed from a slot is read before any is overwritten.
        let is_overwritten = |index: usize| index < end && home(index) == Home::Slot;
        for item in self.changes.popped.clone().into_iter().chain(pushed.iter().copied()) {
            if matches!(item, Item::Input(index) | Item::Result(index) if is_overwritten(index)) {
                self.word_of(item);
            }
        }
        self.keeps_loads = true;
        let mut accumulator = None;
        for (item, index) in pushed.into_iter().zip(first..) {
            let is_there = match item {
                Item::Input(input) => input == index && self.inputs[input].home == Home::Slot,
                _ => item == Item::Result(index),
            };
            match home(index) {
                Home::Flag => accumulator = self.flag_of(item),
                Home::Accumulator => accumulator = Some(self.take_word(item)?),
                _ if is_there => {}
                _ => {
                    let (word, place) = (self.take_word(item)?, self.stack_slot(index));
                    self.emit(Node::Store(place, word));
                }
            }
        }
        let Changes { held, displaced, popped, .. } = std::mem::take(&mut self.changes);
        held.into_iter().chain(displaced).chain(popped).try_for_each(|item| self.release(item))?;
        accumulator.inspect(|&value| _ = self.emit(Node::SetAccumulator(value)));
        Ok(outputs)
    }
}
