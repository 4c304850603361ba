//! From the nodes of one form to instructions. Registers are given out in order, and are free again after a last use.

use smallvec::SmallVec;

use super::assembler::*;
use super::{ALLOCATABLE, Emitter, THREAD, leave_frame};
use crate::compiler::quick::node::{Arithmetic, Node, Place, Relation, Target, Value};
use crate::uops::Storage;

const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
/// The bit of a reference count that is set in an immortal object.
const IMMORTAL: u8 = 31;

/// Where the values are.
#[derive(Clone, Default)]
struct Registers {
    holders: [Option<Value>; 11],
    /// By their place on the native stack.
    spilled: SmallVec<[Value; 4]>,
}

struct Lowering<'e, 'a> {
    emitter: &'e mut Emitter<'a>,
    nodes: &'e [Node],
    /// Of the node being emitted.
    index: usize,
    registers: Registers,
    /// A bit for each register that this node needs.
    pinned: u16,
    /// Loads that the comparison which uses them does itself.
    folded: SmallVec<[Value; 8]>,
}

fn width_of(storage: Storage) -> (Width, bool) {
    match storage {
        Storage::I8 | Storage::U8 => (Width::Byte, storage == Storage::I8),
        Storage::I16 | Storage::U16 => (Width::Word, storage == Storage::I16),
        Storage::I32 | Storage::U32 | Storage::F32 => (Width::Long, storage == Storage::I32),
        Storage::Object | Storage::I64 | Storage::Size | Storage::F64 => (Width::Quad, false),
    }
}

fn spill_slot(index: usize) -> Location {
    Location::Memory(RBP, -24 - 8 * index as i32)
}

impl Emitter<'_> {
    /// `offset` is that of the instruction in the bytecode.
    pub fn emit(&mut self, nodes: &[Node], targets: &[(Target, Label)], offset: u32) {
        self.uses.find(nodes);
        let mut lowering = Lowering {
            emitter: self,
            nodes,
            index: 0,
            registers: Registers::default(),
            pinned: 0,
            folded: SmallVec::new(),
        };
        lowering.fold_loads();
        lowering.run(nodes.len(), targets, offset);
    }
}

impl Lowering<'_, '_> {
    fn asm(&mut self) -> &mut Assembler {
        &mut self.emitter.asm
    }

    fn constant(&self, value: Value) -> Option<i64> {
        if let Node::Constant(bits) = self.nodes[value.index()] { Some(bits) } else { None }
    }

    fn immediate(&self, value: Value) -> Option<i32> {
        self.constant(value)?.try_into().ok()
    }

    fn fold_loads(&mut self) {
        let mut last_effect = 0;
        for (index, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.has_effect()) {
            if let Node::If { condition, .. } = *node
                && let Node::Compare(relation, _, a, b) = self.nodes[condition.index()]
                && let Node::Load(Place { base, storage, .. }) = self.nodes[a.index()]
                && a.index() > last_effect
                && self.emitter.uses.count(a) == 1
                && match (width_of(storage).0, relation, self.constant(b)) {
                    (_, Relation::Overlaps, mask) => matches!(mask, Some(0..256)),
                    (Width::Quad, ..) => true,
                    (width, Relation::Equal, Some(bits)) => bits as u64 >> ((8 << width as u32) - 1) == 0,
                    _ => false,
                }
            {
                self.folded.push(a);
                self.emitter.uses.extend(base, index);
            }
            last_effect = index;
        }
    }

    fn holder(&self, register: Register) -> Option<Value> {
        self.registers.holders[usize::from(register.0)]
    }

    fn register_of(&self, value: Value) -> Option<Register> {
        ALLOCATABLE.into_iter().find(|&register| self.holder(register) == Some(value))
    }

    fn assign(&mut self, register: Register, value: Value) {
        self.registers.holders[usize::from(register.0)] = Some(value);
    }

    fn define(&mut self, register: Register) {
        self.assign(register, Value(self.index as u16));
    }

    fn is_needed_from(&self, value: Value, index: usize) -> bool {
        self.emitter.uses.last(value) >= index
    }

    /// Empties a register, and saves its value if a node from `index` on needs it.
    fn evict(&mut self, register: Register, index: usize) {
        let Some(value) = self.registers.holders[usize::from(register.0)].take() else { return };
        if self.is_needed_from(value, index)
            && !self.nodes[value.index()].is_inline()
            && !self.registers.spilled.contains(&value)
        {
            self.registers.spilled.push(value);
            let count = self.registers.spilled.len();
            self.emitter.spill_count = self.emitter.spill_count.max(count);
            self.asm().store(Width::Quad, spill_slot(count - 1), register);
        }
    }

    /// It leaves the flags alone.
    fn allocate(&mut self) -> Register {
        let free = || ALLOCATABLE.into_iter().filter(|register| self.pinned >> register.0 & 1 == 0);
        let unused = free().find(|&it| self.holder(it).is_none_or(|value| !self.is_needed_from(value, self.index)));
        let latest = || free().max_by_key(|&it| self.holder(it).map(|value| self.emitter.uses.last(value)));
        let register = unused.or_else(latest).expect("no node needs every register");
        self.evict(register, self.index);
        self.pinned |= 1 << register.0;
        register
    }

    /// Puts a value into a register that holds nothing of use. Only a comparison changes the flags.
    fn move_to(&mut self, register: Register, value: Value) {
        if let Some(holder) = self.register_of(value) {
            return self.asm().mov(register, holder);
        }
        match self.nodes[value.index()] {
            Node::Constant(bits) => self.asm().constant(register, bits),
            Node::Frame => self.asm().mov(register, RBX),
            Node::Thread => self.asm().mov(register, THREAD),
            Node::InFrame(offset) => self.asm().lea(register, RBX, offset),
            Node::Compare(..) => {
                let condition = self.condition(value);
                self.asm().set(condition, register);
            }
            _ => {
                let slot = self.registers.spilled.iter().position(|&spilled| spilled == value);
                self.asm().mov(register, spill_slot(slot.expect("a value that is needed is somewhere")));
            }
        }
    }

    fn fetch(&mut self, value: Value) -> Register {
        if self.nodes[value.index()] == Node::Frame {
            return RBX;
        }
        let register = self.register_of(value).unwrap_or_else(|| {
            let register = self.allocate();
            self.move_to(register, value);
            self.assign(register, value);
            register
        });
        self.pinned |= 1 << register.0;
        register
    }

    /// A register for this node's result, which starts out as the value.
    fn overwrite(&mut self, value: Value) -> Register {
        let source = self.register_of(value).inspect(|register| self.pinned |= 1 << register.0);
        let register =
            source.filter(|_| !self.is_needed_from(value, self.index + 1)).unwrap_or_else(|| self.allocate());
        self.move_to(register, value);
        self.define(register);
        register
    }

    fn memory(&mut self, place: Place) -> Location {
        Location::Memory(self.fetch(place.base), place.offset)
    }

    /// A register with the value, which for a constant is only good until the next such call.
    fn operand(&mut self, value: Value) -> Register {
        let Some(bits) = self.constant(value) else { return self.fetch(value) };
        self.asm().constant(R11, bits);
        R11
    }

    fn condition(&mut self, value: Value) -> Condition {
        let Node::Compare(relation, holds, a, b) = self.nodes[value.index()] else {
            let register = self.fetch(value);
            self.asm().test(register, register);
            return Condition::NOT_EQUAL;
        };
        let (left, width) = match self.nodes[a.index()] {
            Node::Load(place) if self.folded.contains(&a) => (self.memory(place), width_of(place.storage).0),
            _ => (self.fetch(a).into(), Width::Quad),
        };
        match (relation, self.immediate(b), left) {
            (Relation::Overlaps, Some(mask @ 0..256), _) => self.asm().test_low_byte(left, mask as u8),
            (Relation::Overlaps, ..) => {
                let right = self.operand(b);
                self.asm().test(left, right);
            }
            (_, Some(0), Location::Register(register)) => self.asm().test(register, register),
            (_, Some(bits), _) => self.asm().alu_constant(Alu::Compare, width, left, bits),
            _ => {
                let right = self.operand(b);
                self.asm().alu(Alu::Compare, left, right);
            }
        }
        let condition = match relation {
            Relation::Equal => Condition::EQUAL,
            Relation::Less => Condition::LESS,
            Relation::LessEqual => Condition::LESS_OR_EQUAL,
            Relation::Below => Condition::BELOW,
            Relation::Overlaps => Condition::NOT_EQUAL,
        };
        if holds { condition } else { condition.negated() }
    }

    fn binary(&mut self, operation: Arithmetic, a: Value, b: Value) {
        let alu = match operation {
            Arithmetic::Add => Some(Alu::Add),
            Arithmetic::Subtract => Some(Alu::Subtract),
            Arithmetic::And => Some(Alu::And),
            Arithmetic::Or => Some(Alu::Or),
            Arithmetic::Xor => Some(Alu::Xor),
            _ => None,
        };
        let by_constant = self.immediate(b).filter(|&bits| match operation {
            Arithmetic::Multiply => bits > 0 && bits.count_ones() == 1,
            _ => alu.is_some() || matches!(operation, Arithmetic::ShiftLeft | Arithmetic::ShiftRight),
        });
        if let Some(bits) = by_constant {
            let result = self.overwrite(a);
            return match alu {
                Some(alu) => self.asm().alu_constant(alu, Width::Quad, result, bits),
                None if operation == Arithmetic::Multiply => self.asm().shift(result, false, bits.ilog2() as u8),
                None => self.asm().shift(result, operation == Arithmetic::ShiftRight, bits as u8),
            };
        }
        let (right, result) = (self.fetch(b), self.overwrite(a));
        match (alu, operation) {
            (Some(alu), _) => self.asm().alu(alu, result, right),
            (_, Arithmetic::FloatAdd) => self.asm().float(0x58, result, right),
            (_, Arithmetic::FloatMultiply) => self.asm().float(0x59, result, right),
            (_, Arithmetic::FloatSubtract) => self.asm().float(0x5c, result, right),
            (_, Arithmetic::SetBit) => self.asm().encode(Width::Quad, &[0x0f, 0xab], right.0, result.into()),
            _ => self.asm().multiply(result, right),
        }
    }

    fn select(&mut self, condition: Value, a: Value, b: Value) {
        // Once the flags are set, only moves may follow.
        for value in [a, b].into_iter().filter(|&value| matches!(self.nodes[value.index()], Node::Compare(..))) {
            self.fetch(value);
        }
        let condition = self.condition(condition);
        let (chosen, result) = (self.operand(a), self.overwrite(b));
        self.asm().move_if(condition, result, chosen);
    }

    fn store(&mut self, place: Place, value: Value) {
        let (to, width) = (self.memory(place), width_of(place.storage).0);
        match self.immediate(value) {
            Some(bits) => self.asm().store_constant(width, to, bits),
            None => {
                let from = self.fetch(value);
                self.asm().store(width, to, from);
            }
        }
    }

    /// Puts the arguments in their registers, and saves the values that are needed after the call.
    fn pass(&mut self, args: &[Value], sequence: Option<usize>) {
        let (single, items) = args.split_at(sequence.unwrap_or(args.len()));
        self.emitter.sequence_length = self.emitter.sequence_length.max(items.len());
        for (index, &item) in (0..).zip(items) {
            self.pinned = 0;
            let from = self.operand(item);
            self.asm().store(Width::Quad, Location::Memory(RSP, 8 * index), from);
        }
        self.pinned = 0;
        for &arg in single.iter().filter(|arg| matches!(self.nodes[arg.index()], Node::Compare(..))) {
            self.fetch(arg);
        }
        let sources = single.iter().map(|&arg| self.register_of(arg));
        let mut moves: SmallVec<[_; 6]> =
            ARGUMENTS.into_iter().zip(sources).filter_map(|(to, from)| Some((to, from?))).collect();
        let elsewhere: SmallVec<[_; 6]> =
            ARGUMENTS.into_iter().zip(single).filter(|(_, arg)| self.register_of(**arg).is_none()).collect();
        ALLOCATABLE.into_iter().for_each(|register| self.evict(register, self.index + 1));
        while !moves.is_empty() {
            let is_ready = |&(to, from): &(Register, Register)| to == from || moves.iter().all(|other| other.1 != to);
            if let Some(index) = moves.iter().position(is_ready) {
                let (to, from) = moves.remove(index);
                self.asm().mov(to, from);
            } else {
                let blocked = moves[0].0;
                self.asm().mov(R11, blocked);
                moves.iter_mut().filter(|other| other.1 == blocked).for_each(|other| other.1 = R11);
            }
        }
        elsewhere.into_iter().for_each(|(to, &arg)| self.move_to(to, arg));
        if sequence.is_some() {
            self.asm().mov(ARGUMENTS[single.len()], RSP);
            self.asm().constant(ARGUMENTS[single.len() + 1], items.len() as i64);
        }
    }

    /// The label that the nodes before `end` come down to, if all that they do is jump or depart.
    fn shortcut(&mut self, end: usize, targets: &[(Target, Label)]) -> Option<Label> {
        let is_idle = |node: &Node| matches!(*node, Node::SetAccumulator(value) if self.holder(RAX) == Some(value));
        match *self.nodes[self.index + 1..end].iter().find(|node| node.has_effect() && !is_idle(node))? {
            Node::Jump(target) => Some(label_of(target, targets)),
            Node::Depart(point) => Some(self.emitter.shared_departure(point)),
            _ => None,
        }
    }

    fn branch(&mut self, condition: Value, is_cold: bool, targets: &[(Target, Label)], offset: u32) {
        let length =
            self.nodes[self.index..].iter().position(|node| *node == Node::End).expect("each `If` has its `End`");
        let (end, condition) = (self.index + length, self.condition(condition));
        if let Some(label) = self.shortcut(end, targets) {
            self.index = end;
            return self.asm().jump(Some(condition), label);
        }
        let (label, before, moves_away) = (self.asm().label(), self.registers.clone(), is_cold && !self.asm().is_cold);
        self.asm().jump(Some(if moves_away { condition } else { condition.negated() }), label);
        if moves_away {
            self.emitter.begin_cold(label);
        }
        self.index += 1;
        self.run(end, targets, offset);
        self.registers = before;
        if moves_away { self.emitter.end_cold(None) } else { self.asm().bind(label) }
    }

    fn run(&mut self, end: usize, targets: &[(Target, Label)], offset: u32) {
        let nodes = self.nodes;
        while self.index < end {
            let (node, value) = (&nodes[self.index], Value(self.index as u16));
            if node.has_effect()
                || !node.is_inline() && self.emitter.uses.count(value) > 0 && !self.folded.contains(&value)
            {
                self.pinned = 0;
                self.node(node, targets, offset);
            }
            self.index += 1;
        }
    }

    fn node(&mut self, node: &Node, targets: &[(Target, Label)], offset: u32) {
        match *node {
            Node::Accumulator => self.define(RAX),
            Node::SecondResult => self.define(RDX),
            Node::Load(place) => {
                let (from, (width, is_signed)) = (self.memory(place), width_of(place.storage));
                let reused = self.register_of(place.base).filter(|_| !self.is_needed_from(place.base, self.index + 1));
                let result = reused.unwrap_or_else(|| self.allocate());
                self.asm().load(result, from, width, is_signed);
                self.define(result);
            }
            Node::Binary(operation, a, b) => self.binary(operation, a, b),
            Node::Select(condition, a, b) => self.select(condition, a, b),
            Node::Tag(object) | Node::NewWord(object) => {
                let result = self.overwrite(object);
                let count = Location::Memory(result, 0);
                self.asm().test_bit(count, IMMORTAL);
                if node.has_effect() {
                    self.asm().skip(Condition::BELOW, |asm| asm.step(count, false));
                }
                self.asm().alu_constant(Alu::AddWithCarry, Width::Quad, result, 0);
            }
            Node::Duplicate(word) => {
                let word = self.fetch(word);
                self.asm().test_low_byte(word, 1);
                self.asm().skip(Condition::NOT_EQUAL, |asm| asm.step(Location::Memory(word, 0), false));
            }
            Node::Release(word) => {
                let word = self.fetch(word);
                self.emitter.release(word, Some(offset));
            }
            Node::Return => self.emitter.return_from_frame(),
            Node::Store(place, value) => self.store(place, value),
            Node::Call { address, ref args, sequence, returns_i32 } => {
                self.pass(args, sequence);
                self.emitter.call(address, false);
                if returns_i32 {
                    self.asm().load(RAX, RAX.into(), Width::Long, true);
                }
                self.define(RAX);
            }
            Node::CallThrough { pointer, ref args } => {
                self.pass(args, None);
                self.asm().constant(RAX, pointer as i64);
                self.asm().encode(Width::Long, &[0xff], 2, Location::Memory(RAX, 0));
                self.define(RAX);
            }
            Node::TailCall { address, ref args } => {
                self.pass(args, None);
                leave_frame(self.asm());
                self.emitter.call(address, true);
            }
            // Only a jump or the form's end follows, so whatever is there is of no more use.
            Node::SetAccumulator(value) => self.move_to(RAX, value),
            Node::If { condition, is_cold } => self.branch(condition, is_cold, targets, offset),
            Node::Jump(target) => self.asm().jump(None, label_of(target, targets)),
            Node::Depart(point) => self.emitter.depart(point),
            Node::End | Node::Constant(_) | Node::Frame | Node::Thread | Node::InFrame(_) | Node::Compare(..) => {}
        }
    }
}

fn label_of(target: Target, targets: &[(Target, Label)]) -> Label {
    targets.iter().find(|known| known.0 == target).expect("the walk has given each target a label").1
}
