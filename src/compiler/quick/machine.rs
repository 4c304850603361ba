//! The third machine that uops run on. It turns one form of an instruction into nodes.
//!
//! A form is declined with [`Stop::Guard`] if a guard is sure to fail, if a probe has no answer, or if it needs an
//! operation that quick code lacks.

use smallvec::SmallVec;

use super::node::{Arithmetic, Node, Place, Relation, Value};
use super::stack::{Changes, Home, Item, Operand, Ownership};
use super::{Answer, Bytecode, Departure, Function, Host};
use crate::compiler::codegen::Symbol;
use crate::layout::{Key, Layout};
use crate::uops::{self, Field, Flow, Helper, Known, Machine, Op, Probe, Returns, SlotKind, Stop, Storage, Ty};

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    pub class: Option<Known>,
    pub identity: Option<Known>,
    pub is_immortal: bool,
    pub is_nullable: bool,
    /// It is an int of one digit, so arithmetic on two such cannot overflow.
    pub is_digit: bool,
    /// Only a field that foreign code may change keeps the object alive.
    pub is_unpinned: bool,
}

pub struct Form<'a> {
    pub function: &'a Function,
    pub host: &'a dyn Host,
    pub bytecode: &'a Bytecode,
    /// The stack before the instruction.
    pub inputs: SmallVec<[Operand; 8]>,
    pub nodes: Vec<Node>,
    facts: Vec<Facts>,
    pub changes: Changes,
    /// The index of the deepest input that it has popped.
    pub lowest_popped: usize,
    /// It takes this many of the deepest inputs to be in their slots.
    pub slots_needed: usize,
    /// The accumulator holds an input when the form begins.
    pub has_accumulator: bool,
    /// The inputs that have been looked at, by their index.
    pub objects: SmallVec<[(usize, Value); 4]>,
    /// A bit for each input that this form has put in its slot.
    pub written: u64,
    /// The loads from the frame that still hold, and that no call has come after.
    pub loads: SmallVec<[(i32, Value); 4]>,
    /// Outputs are being written, and a slot is to read as it did before.
    pub keeps_loads: bool,
    /// What the running uop has popped, top first.
    pub uop_inputs: SmallVec<[Item; 8]>,
    /// The objects that the running uop's next slots are to borrow, and under which condition.
    pub lent: SmallVec<[(Value, Value); 2]>,
    /// The objects that stand for what a shared path has left in a slot.
    pub results: SmallVec<[(Value, usize); 2]>,
    /// How far the instruction jumps at its end.
    pub distance: i64,
    /// The last node that may have run foreign code.
    pub last_foreign: Option<Value>,
    pub has_position: bool,
    /// It has done something that the next form would repeat.
    pub is_committed: bool,
    pub can_fail: bool,
    pub may_run_foreign_code: bool,
}

impl<'a> Form<'a> {
    pub const ACCUMULATOR: Value = Value(0);

    pub fn new(function: &'a Function, host: &'a dyn Host, bytecode: &'a Bytecode, inputs: &[Operand]) -> Form<'a> {
        let mut form = Form {
            function,
            host,
            bytecode,
            inputs: inputs.into(),
            nodes: Vec::with_capacity(48),
            facts: Vec::with_capacity(48),
            changes: Changes { kept: inputs.len(), ..Changes::default() },
            lowest_popped: inputs.len(),
            slots_needed: 0,
            has_accumulator: inputs.iter().any(|input| matches!(input.home, Home::Accumulator | Home::Flag)),
            objects: SmallVec::new(),
            written: 0,
            loads: SmallVec::new(),
            keeps_loads: false,
            uop_inputs: SmallVec::new(),
            lent: SmallVec::new(),
            results: SmallVec::new(),
            distance: 0,
            last_foreign: None,
            has_position: false,
            is_committed: false,
            can_fail: false,
            may_run_foreign_code: false,
        };
        form.emit(Node::Accumulator);
        form
    }

    /// Gives [`Stop::Branched`] if the form never comes to its end.
    pub fn run(&mut self, uops: impl Iterator<Item = (uops::Opcode, i64)>) -> Flow<()> {
        for (opcode, oparg) in uops {
            self.uop_inputs.clear();
            self.lent.clear();
            uops::execute_quick(self, opcode, oparg)?;
        }
        Ok(())
    }

    pub fn c(&self, key: Key) -> i64 {
        self.function.layout.get(key)
    }

    pub fn emit(&mut self, node: Node) -> Value {
        if let Node::Store(Place { base, offset, .. }, _) = node
            && *self.node(base) == Node::Frame
            && !self.keeps_loads
        {
            self.loads.retain(|load| load.0 != offset);
        }
        self.nodes.push(node);
        self.facts.push(Facts::default());
        Value(self.nodes.len() as u16 - 1)
    }

    pub fn node(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }

    pub fn facts(&self, value: Value) -> Facts {
        self.facts[value.index()]
    }

    pub fn with_facts(&mut self, value: Value, facts: Facts) -> Value {
        self.facts[value.index()] = facts;
        value
    }

    pub fn all_facts(&self) -> SmallVec<[Facts; 32]> {
        self.facts[..].into()
    }

    pub fn restore_facts(&mut self, earlier: &[Facts]) {
        self.facts[..earlier.len()].copy_from_slice(earlier);
    }

    pub fn note_class(&mut self, object: Value, class: Known) {
        self.facts[object.index()].class = Some(class);
    }

    pub fn is_immortal(&self, object: Value) -> bool {
        let Facts { class, is_immortal, .. } = self.facts(object);
        is_immortal || matches!(class, Some(Known::Bool | Known::NoneType)) || self.value_of(object) == Some(0)
    }

    /// Declines a use of an object that foreign code may have freed.
    pub fn check_alive(&self, object: Value) -> Flow<()> {
        let is_stale = self.facts(object).is_unpinned && self.last_foreign.is_some_and(|call| call.0 > object.0);
        if is_stale { Err(Stop::Guard) } else { Ok(()) }
    }

    pub fn constant(&mut self, bits: i64) -> Value {
        self.emit(Node::Constant(bits))
    }

    pub fn value_of(&self, value: Value) -> Option<i64> {
        if let Node::Constant(bits) = *self.node(value) { Some(bits) } else { None }
    }

    pub fn address_of(&self, known: Known) -> i64 {
        self.host.address(Symbol::Known(known)) as i64
    }

    pub fn known_object_value(&mut self, known: Known) -> Value {
        let value = self.constant(self.address_of(known));
        self.with_facts(
            value,
            Facts { class: Some(known.info().class), identity: Some(known), is_immortal: true, ..Facts::default() },
        )
    }

    /// For a place in the frame.
    pub fn load_once(&mut self, place: Place) -> Value {
        self.loads.iter().find(|load| load.0 == place.offset).map(|load| load.1).unwrap_or_else(|| {
            let value = self.emit(Node::Load(place));
            self.loads.push((place.offset, value));
            value
        })
    }

    pub fn member(&mut self, base: Value, key: Key, storage: Storage) -> Value {
        self.emit(Node::Load(Place { base, offset: self.c(key) as i32, storage }))
    }

    pub fn binary(&mut self, operation: Arithmetic, a: Value, b: Value) -> Value {
        let folded = self.value_of(a).zip(self.value_of(b)).and_then(|(a, b)| match operation {
            Arithmetic::Add => Some(a.wrapping_add(b)),
            Arithmetic::Subtract => Some(a.wrapping_sub(b)),
            Arithmetic::And => Some(a & b),
            Arithmetic::Or => Some(a | b),
            Arithmetic::ShiftLeft => Some(a << b),
            _ => None,
        });
        self.emit(folded.map_or(Node::Binary(operation, a, b), Node::Constant))
    }

    pub fn compare(&mut self, relation: Relation, a: Value, b: Value) -> Value {
        let folded = self.value_of(a).zip(self.value_of(b)).map(|(a, b)| match relation {
            Relation::Equal => a == b,
            Relation::Less => a < b,
            Relation::LessEqual => a <= b,
            Relation::Below => (a as u64) < b as u64,
            Relation::Overlaps => a & b != 0,
        });
        match (folded, self.node(a)) {
            (Some(holds), _) => self.constant(holds.into()),
            (None, &Node::Binary(Arithmetic::And, bits, mask))
                if relation == Relation::Equal && self.value_of(b) == Some(0) =>
            {
                self.emit(Node::Compare(Relation::Overlaps, false, bits, mask))
            }
            (None, _) => self.emit(Node::Compare(relation, true, a, b)),
        }
    }

    pub fn negated(&mut self, condition: Value) -> Value {
        match *self.node(condition) {
            Node::Compare(relation, holds, a, b) => self.emit(Node::Compare(relation, !holds, a, b)),
            _ => {
                let zero = self.constant(0);
                self.compare(Relation::Equal, condition, zero)
            }
        }
    }

    pub fn is_nonzero(&mut self, value: Value) -> Value {
        let is_zero = self.negated(value);
        self.negated(is_zero)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        match self.value_of(condition) {
            Some(0) => b,
            Some(_) => a,
            None => self.emit(Node::Select(condition, a, b)),
        }
    }

    pub fn boxed_bool(&mut self, condition: Value) -> Value {
        let [yes, no] = [Known::TrueObject, Known::FalseObject].map(|known| self.known_object_value(known));
        let object = self.select(condition, yes, no);
        self.note_class(object, Known::Bool);
        object
    }

    /// Whether two objects are one.
    pub fn is_same(&mut self, a: Value, b: Value) -> Value {
        let Some(address) = self.value_of(b) else {
            return if self.value_of(a).is_some() { self.is_same(b, a) } else { self.compare(Relation::Equal, a, b) };
        };
        if let Node::Select(condition, yes, no) = *self.node(a)
            && let Some((yes, no)) = self.value_of(yes).zip(self.value_of(no))
        {
            return match (yes == address, no == address) {
                (true, false) => condition,
                (false, true) => self.negated(condition),
                (both, _) => self.constant(both.into()),
            };
        }
        // A slot always has these with its tag.
        let is_tagged = address == 0
            || [Known::None, Known::TrueObject, Known::FalseObject].iter().any(|&it| self.address_of(it) == address);
        match self.word_behind(a).filter(|_| is_tagged) {
            Some(word) => {
                let tagged = self.constant(address | self.c(Key::Py_TAG_REFCNT));
                self.compare(Relation::Equal, word, tagged)
            }
            None => self.compare(Relation::Equal, a, b),
        }
    }

    /// Runs `path` where the condition holds. It must end in a jump, and what it does to the form is forgotten.
    pub fn branch(&mut self, condition: Value, is_cold: bool, path: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<()> {
        let before = (self.changes.clone(), self.objects.clone(), self.loads.clone(), self.written, self.keeps_loads);
        self.emit(Node::If { condition, is_cold });
        path(self)?;
        self.emit(Node::End);
        (self.changes, self.objects, self.loads, self.written, self.keeps_loads) = before;
        Ok(())
    }

    /// Has the frame say that it is at this instruction.
    pub fn set_position(&mut self) {
        if !std::mem::replace(&mut self.has_position, true) {
            let address = self.function.first_unit + 2 * self.bytecode.position.offset as usize;
            let (place, low) = (self.in_frame(self.c(Key::_PyInterpreterFrame_instr_ptr) as i32), address as i32);
            let low = self.constant(low.into());
            self.emit(Node::Store(Place { storage: Storage::U32, ..place }, low));
        }
    }

    /// A call clobbers the registers, so the stack's slots are then read again.
    pub fn call_address(
        &mut self,
        address: usize,
        args: &[Value],
        sequence: Option<usize>,
        returns_i32: bool,
    ) -> Value {
        self.loads.clear();
        self.need_slots();
        self.emit(Node::Call { address, args: args.into(), sequence, returns_i32 })
    }

    pub fn hold(&mut self, object: Value, class: Option<Known>, is_nullable: bool) -> Value {
        self.changes.held.push(Item::Owned(object));
        self.with_facts(object, Facts { class, is_nullable, ..Facts::default() })
    }

    fn call_helper(&mut self, helper: Helper, args: &[Value]) -> Flow<(Value, Value)> {
        let info = helper.info();
        if info.returns == Returns::Float || info.params.iter().any(|param| param.ty == Ty::Float) {
            return Err(Stop::Guard);
        }
        for (index, &arg) in args.iter().enumerate() {
            self.check_alive(arg)?;
            if info.effects.foreign && self.facts(arg).is_unpinned {
                return Err(Stop::Guard);
            }
            if helper.param(index).stolen {
                // Such a helper would see a reference that the interpreter has given up.
                if helper.reads_counts() {
                    return Err(Stop::Guard);
                }
                self.acquire(arg)?;
            }
        }
        if info.effects.raises || info.effects.foreign {
            self.set_position();
            self.write_counted_inputs();
        }
        let address = self.host.address(Symbol::Helper(helper));
        let result = self.call_address(address, args, helper.sequence_start(), info.returns == Returns::I32);
        let second = if info.has_second_result { self.emit(Node::SecondResult) } else { result };
        self.is_committed |= info.effects.foreign || !info.writes.is_empty();
        if info.effects.foreign {
            (self.last_foreign, self.may_run_foreign_code) = (Some(result), true);
        }
        if helper == Helper::RaiseException {
            return self.raise(Departure::Raised).and(Err(Stop::Branched));
        }
        if info.effects.raises {
            let (zero, is_object) = (self.constant(0), info.returns.ty() == Some(Ty::Object));
            let has_raised = self.compare(if is_object { Relation::Equal } else { Relation::Less }, result, zero);
            self.branch(has_raised, true, |form| form.raise(Departure::Raised))?;
        }
        match info.returns {
            Returns::Object { nullable, borrowed: true, class } => {
                self.with_facts(result, Facts { class, is_nullable: nullable, is_unpinned: true, ..Facts::default() });
            }
            Returns::Object { nullable, class, .. } => _ = self.hold(result, class, nullable),
            _ => {}
        }
        Ok((result, second))
    }

    fn locate(&mut self, field: Field, base: Value, index: Option<Value>) -> Flow<Place> {
        self.check_alive(base)?;
        let info = field.info();
        let base = info.via.map_or(Ok(base), |via| self.load(via, base, None))?;
        let (storage, offset) = (info.storage, info.offset.map_or(0, |key| self.c(key)));
        if storage == Storage::F32 {
            return Err(Stop::Guard);
        }
        let Some((index, stride)) = index.zip(info.stride) else {
            return Ok(Place { base, offset: offset as i32, storage });
        };
        if let Some(index) = self.value_of(index) {
            return Ok(Place {
                base,
                offset: i32::try_from(offset + index * i64::from(stride)).or(Err(Stop::Guard))?,
                storage,
            });
        }
        let (index, addend) = self.split_constant(index);
        let offset = i32::try_from(offset + addend * i64::from(stride)).or(Err(Stop::Guard))?;
        let factor = self.constant(stride.into());
        let distance = if stride == 1 { index } else { self.binary(Arithmetic::Multiply, index, factor) };
        Ok(Place { base: self.binary(Arithmetic::Add, distance, base), offset, storage })
    }

    /// A value as the sum of another and a constant.
    fn split_constant(&self, value: Value) -> (Value, i64) {
        match *self.node(value) {
            Node::Binary(operation @ (Arithmetic::Add | Arithmetic::Subtract), rest, term)
                if let Some(term) = self.value_of(term) =>
            {
                let (rest, addend) = self.split_constant(rest);
                (rest, if operation == Arithmetic::Add { addend + term } else { addend - term })
            }
            _ => (value, 0),
        }
    }

    /// The same node as before, if there is one and nothing has been changed since.
    fn emit_once(&mut self, node: Node) -> Value {
        let mut depth = 0;
        for (index, earlier) in self.nodes.iter().enumerate().rev() {
            match earlier {
                Node::End => depth += 1,
                Node::If { .. } if depth > 0 => depth -= 1,
                Node::Store(..) | Node::Call { .. } | Node::CallThrough { .. } | Node::Release(_) if depth == 0 => {
                    break;
                }
                _ if depth == 0 && *earlier == node => return Value(index as u16),
                _ => {}
            }
        }
        self.emit(node)
    }

    /// The item `depth` below the top of the stack.
    pub fn item(&self, depth: usize) -> Flow<Item> {
        let Changes { kept, pushed, .. } = &self.changes;
        match depth.checked_sub(pushed.len()) {
            None => Ok(pushed[pushed.len() - 1 - depth]),
            Some(below) => kept.checked_sub(below + 1).map(Item::Input).ok_or(Stop::Malformed("the stack is empty")),
        }
    }

    /// A slot that may be null or a tagged integer is only ever asked whether it is null, so it needs no check.
    fn read(&mut self, item: Item, kind: SlotKind) -> Flow<Value> {
        match (item, kind) {
            (Item::Index(index), SlotKind::Index) => Ok(index),
            (_, SlotKind::Index) => {
                let word = self.word_of(item);
                let [bit, shift] =
                    [self.c(Key::Py_INT_TAG) & !self.c(Key::Py_TAG_REFCNT), self.c(Key::Py_TAGGED_SHIFT)]
                        .map(|bits| self.constant(bits));
                let is_index = self.compare(Relation::Overlaps, word, bit);
                self.guard(is_index)?;
                Ok(self.binary(Arithmetic::ShiftRight, word, shift))
            }
            _ => {
                let object = self.object_of(item);
                self.facts[object.index()].is_nullable |= kind != SlotKind::Object && matches!(item, Item::Input(_));
                Ok(object)
            }
        }
    }

    /// The item for a slot that the uop fills with this object.
    pub fn new_item(&mut self, object: Value) -> Flow<Item> {
        if let Some(&(_, index)) = self.results.iter().find(|result| result.0 == object) {
            return Ok(Item::Result(index));
        }
        let lent = self.lent.iter().position(|lent| lent.0 == object).map(|index| self.lent.remove(index).1);
        match lent.map(|condition| (self.value_of(condition), self.node(condition))) {
            None | Some((Some(0), _)) => Ok(Item::NewReference(object)),
            Some((Some(_), _)) => Ok(Item::Borrow(object)),
            Some((None, &Node::Compare(Relation::Overlaps, true, word, _)))
                if self.word_behind(object) == Some(word) =>
            {
                let popped = self
                    .rescue(|form, item| matches!(item, Item::Input(index) if form.objects.contains(&(index, object))));
                Ok(popped.unwrap_or(Item::Copy(word)))
            }
            Some(_) => Err(Stop::Guard),
        }
    }

    pub fn is_borrowed(&mut self, word: Value) -> Value {
        let tag = self.constant(self.c(Key::Py_TAG_REFCNT));
        self.compare(Relation::Overlaps, word, tag)
    }

    fn ask(&mut self, probe: Probe, args: &[Value]) -> Flow<Answer> {
        let args: SmallVec<[Option<i64>; 4]> = args.iter().map(|&arg| self.value_of(arg)).collect();
        self.host.answer(probe, self.bytecode, &args).ok_or(Stop::Guard)
    }
}

impl Machine for Form<'_> {
    type Value = Value;

    fn layout(&self) -> &'static Layout {
        self.function.layout
    }

    fn int(&mut self, value: i64) -> Value {
        self.constant(value)
    }

    fn float(&mut self, value: f64) -> Value {
        self.constant(value.to_bits() as i64)
    }

    fn boolean(&mut self, value: bool) -> Value {
        self.constant(value.into())
    }

    fn null(&mut self) -> Value {
        self.constant(0)
    }

    fn known(&mut self, known: Known) -> Value {
        self.known_object_value(known)
    }

    fn peek(&mut self, depth: usize, kind: SlotKind) -> Flow<Value> {
        self.read(self.item(depth)?, kind)
    }

    fn pop(&mut self, kind: SlotKind) -> Flow<Value> {
        let item = self.item(0)?;
        let value = self.read(item, kind)?;
        if self.changes.pushed.pop().is_none() {
            self.changes.kept -= 1;
            self.lowest_popped = self.changes.kept;
        }
        // Reading an index has made sure that there is nothing to release.
        if let (Item::Input(index), SlotKind::Index) = (item, kind) {
            self.inputs[index].ownership = Ownership::Borrowed;
        }
        self.changes.popped.push(item);
        self.uop_inputs.push(item);
        Ok(value)
    }

    fn push(&mut self, value: Value) -> Flow<()> {
        let item = self.new_item(value)?;
        self.changes.pushed.push(item);
        Ok(())
    }

    fn push_index(&mut self, value: Value) -> Flow<()> {
        self.changes.pushed.push(Item::Index(value));
        Ok(())
    }

    fn push_input(&mut self, _: Value, depth: usize) -> Flow<()> {
        let input = self.uop_inputs[depth];
        let index = self.changes.popped.iter().rposition(|&item| item == input).ok_or(Stop::Guard)?;
        let item = self.changes.popped.remove(index);
        self.changes.pushed.push(item);
        Ok(())
    }

    fn guard(&mut self, condition: Value) -> Flow<()> {
        match *self.node(condition) {
            Node::Constant(0) => return Err(Stop::Guard),
            Node::Constant(_) => return Ok(()),
            // Only conditions are guarded, so this is a conjunction.
            Node::Binary(Arithmetic::And, a, b) => return self.guard(a).and_then(|()| self.guard(b)),
            _ => {}
        }
        let fails = self.negated(condition);
        self.branch(fails, true, Form::try_next_form)?;
        self.learn(condition);
        Ok(())
    }

    fn op(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        let are_digits = args.iter().all(|&arg| self.facts(arg).is_digit);
        let operation = match op {
            Op::Add => Arithmetic::Add,
            Op::Subtract => Arithmetic::Subtract,
            Op::Multiply => Arithmetic::Multiply,
            Op::IntAdd if are_digits => Arithmetic::Add,
            Op::IntSubtract if are_digits => Arithmetic::Subtract,
            Op::IntMultiply if are_digits => Arithmetic::Multiply,
            Op::And | Op::Both => Arithmetic::And,
            Op::Or | Op::Either => Arithmetic::Or,
            Op::Xor => Arithmetic::Xor,
            Op::ShiftLeft if matches!(self.value_of(args[1]), Some(0..64)) => Arithmetic::ShiftLeft,
            Op::ShiftLeft if self.value_of(args[0]) == Some(1) => {
                let zero = self.constant(0);
                return Ok(self.binary(Arithmetic::SetBit, zero, args[1]));
            }
            Op::ShiftRight if matches!(self.value_of(args[1]), Some(0..64)) => Arithmetic::ShiftRight,
            Op::FloatAdd => Arithmetic::FloatAdd,
            Op::FloatSubtract => Arithmetic::FloatSubtract,
            Op::FloatMultiply => Arithmetic::FloatMultiply,
            Op::Less => return Ok(self.compare(Relation::Less, args[0], args[1])),
            Op::LessEqual => return Ok(self.compare(Relation::LessEqual, args[0], args[1])),
            Op::Equal => return Ok(self.compare(Relation::Equal, args[0], args[1])),
            Op::Below => return Ok(self.compare(Relation::Below, args[0], args[1])),
            Op::Select => return Ok(self.select(args[0], args[1], args[2])),
            Op::Not => return Ok(self.negated(args[0])),
            Op::BoolToInt => return Ok(args[0]),
            _ => return Err(Stop::Guard),
        };
        Ok(self.binary(operation, args[0], args[1]))
    }

    fn load(&mut self, field: Field, base: Value, index: Option<Value>) -> Flow<Value> {
        let (place, info) = (self.locate(field, base, index)?, field.info());
        let (known, value) = (self.nodes.len(), self.emit_once(Node::Load(place)));
        if value.index() < known {
            return Ok(value);
        }
        let is_unpinned = info.storage == Storage::Object && (!info.immutable || self.facts(base).is_unpinned);
        Ok(self.with_facts(value, Facts { is_nullable: info.nullable, is_unpinned, ..Facts::default() }))
    }

    fn store(&mut self, field: Field, base: Value, index: Option<Value>, value: Value) -> Flow<()> {
        let place = self.locate(field, base, index)?;
        self.is_committed = true;
        if place.storage == Storage::Object {
            let (old, null) = (self.load(field, base, index)?, self.constant(0));
            let counted = if self.facts(old).is_nullable {
                let (is_null, none) = (self.is_same(old, null), self.known_object_value(Known::None));
                self.select(is_null, none, old)
            } else {
                old
            };
            self.with_facts(counted, Facts::default());
            self.changes.displaced.push(Item::Owned(counted));
            self.acquire(value)?;
        }
        self.emit(Node::Store(place, value));
        Ok(())
    }

    fn call(&mut self, helper: Helper, args: &[Value]) -> Flow<Value> {
        Ok(self.call_helper(helper, args)?.0)
    }

    fn call_for_pair(&mut self, helper: Helper, args: &[Value]) -> Flow<(Value, Value)> {
        self.call_helper(helper, args)
    }

    fn observe_static(&mut self, probe: Probe, args: &[Value]) -> Flow<i64> {
        match self.ask(probe, args)? {
            Answer::Number(number) => Ok(number),
            Answer::Object { .. } => Err(Stop::Malformed("a probe has given an object for a number")),
        }
    }

    fn observe_object(&mut self, probe: Probe, args: &[Value]) -> Flow<Value> {
        let Answer::Object { address, is_immortal, class } = self.ask(probe, args)? else {
            return Err(Stop::Malformed("a probe has given a number for an object"));
        };
        let value = self.constant(address as i64);
        Ok(self.with_facts(value, Facts { class, is_immortal, ..Facts::default() }))
    }
}

impl Form<'_> {
    /// Takes note of what follows from a condition that holds from here on.
    pub fn learn(&mut self, condition: Value) {
        let Node::Compare(Relation::Equal, holds, subject, other) = *self.node(condition) else { return };
        let Some(bits) = self.value_of(other).map(|bits| bits & !self.c(Key::Py_TAG_REFCNT)) else { return };
        let is_none = bits == self.address_of(Known::None);
        for index in subject.index()..self.nodes.len() {
            if index == subject.index() || self.word_behind(Value(index as u16)) == Some(subject) {
                let facts = &mut self.facts[index];
                facts.is_nullable &= holds || bits != 0;
                facts.is_immortal |= holds && is_none;
            }
        }
    }
}
