//! Where values are, as the code is emitted.
//!
//! A value gets a register when it is computed or needed, and loses it after its last use. If there is none to be had,
//! or a call is about to overwrite it, a value is spilled. The first edge into a block decides where the block finds
//! its values, and each further edge moves them there.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Block, BlockCall, Value};
use smallvec::SmallVec;

use super::Pass;
use super::assembler::*;
use super::liveness::Source;

pub const CALLER_SAVED: [Register; 8] = [RAX, RCX, RDX, RSI, RDI, Register(8), Register(9), Register(10)];
pub const CALLEE_SAVED: [Register; 5] = [RBX, Register(12), Register(13), Register(14), Register(15)];
const REGISTER_COUNT: usize = 16;

/// A register, by its number, or else a spill slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location(usize);

impl From<Register> for Location {
    fn from(register: Register) -> Location {
        Location(register.0.into())
    }
}

impl Location {
    fn register(self) -> Option<Register> {
        (self.0 < REGISTER_COUNT).then_some(Register(self.0 as u8))
    }
}

/// The value in each location. One value may be in a register and in a spill slot.
#[derive(Clone, Debug)]
pub struct Holders(SmallVec<[u32; 24]>);

const EMPTY: u32 = u32::MAX;

impl Default for Holders {
    fn default() -> Holders {
        Holders(SmallVec::from_elem(EMPTY, REGISTER_COUNT))
    }
}

impl Holders {
    pub fn copy_from(&mut self, other: &Holders) {
        self.0.clear();
        self.0.extend_from_slice(&other.0);
    }

    fn get(&self, location: Location) -> Option<Value> {
        self.0.get(location.0).filter(|&&held| held != EMPTY).map(|&held| Value::from_u32(held))
    }

    pub fn set(&mut self, location: impl Into<Location>, value: Value) {
        let Location(index) = location.into();
        if index >= self.0.len() {
            self.0.resize(index + 1, EMPTY);
        }
        self.0[index] = value.as_u32();
    }

    /// A register, if the value is in one.
    fn find(&self, value: Value) -> Option<Location> {
        self.0.iter().position(|&held| held == value.as_u32()).map(Location)
    }

    fn iter(&self) -> impl Iterator<Item = (Location, Value)> {
        self.0
            .iter()
            .enumerate()
            .filter(|(_, held)| **held != EMPTY)
            .map(|(index, &held)| (Location(index), Value::from_u32(held)))
    }
}

/// Each puts a value in a location, and all of them happen at once.
pub type Moves = SmallVec<[(Location, Value); 8]>;

fn registers() -> impl Iterator<Item = Register> {
    CALLER_SAVED.into_iter().chain(CALLEE_SAVED)
}

impl Pass<'_> {
    fn operand_at(&mut self, location: Location) -> Operand {
        let Some(register) = location.register() else {
            self.spill_count = self.spill_count.max(location.0 - REGISTER_COUNT + 1);
            return Operand::Memory(RSP, self.spill_base + 8 * (location.0 - REGISTER_COUNT) as i32);
        };
        self.written |= 1 << register.0;
        register.into()
    }

    pub(super) fn register_of(&self, value: Value) -> Option<Register> {
        self.holders.find(value)?.register()
    }

    fn is_needed_from(&self, value: Value, position: u32) -> bool {
        self.last_uses[value.index()] >= position
    }

    pub(super) fn dies_here(&self, value: Value) -> bool {
        !self.is_needed_from(value, self.position + 1)
    }

    fn is_free(&self, location: Location) -> bool {
        self.holders.get(location).is_none_or(|value| !self.is_needed_from(value, self.position))
    }

    fn is_pinned(&self, register: Register) -> bool {
        self.pinned >> register.0 & 1 == 1
    }

    /// Keeps a register for the instruction that is being emitted.
    pub(super) fn pin(&mut self, register: Register) -> Register {
        self.pinned |= 1 << register.0;
        self.written |= 1 << register.0;
        register
    }

    /// Makes sure that a register's value is somewhere else too: in one of the `havens`, or else in a spill slot.
    fn save(&mut self, register: Register, havens: &[Register]) {
        let Some(value) = self.holders.get(register.into()) else { return };
        let haven = havens.iter().find(|&&haven| !self.is_pinned(haven) && self.is_free(haven.into()));
        let location = match haven {
            Some(&haven) => haven.into(),
            None if self.holders.0[REGISTER_COUNT..].contains(&value.as_u32()) => return,
            None => (REGISTER_COUNT..).map(Location).find(|&slot| self.is_free(slot)).expect("the slots have no end"),
        };
        let to = self.operand_at(location);
        self.asm.store(Width::Quad, to, register);
        self.holders.set(location, value);
    }

    /// Empties a register for this instruction. It leaves the flags alone, as all moves do.
    pub(super) fn claim(&mut self, register: Register) -> Register {
        if !self.is_free(register.into()) {
            self.save(register, &[]);
        }
        self.holders.0[usize::from(register.0)] = EMPTY;
        self.pin(register)
    }

    pub(super) fn allocate(&mut self) -> Register {
        let candidates = || registers().filter(|&register| !self.is_pinned(register));
        let last_use =
            |&register: &Register| self.holders.get(register.into()).map(|value| self.last_uses[value.index()]);
        let chosen =
            candidates().find(|&register| self.is_free(register.into())).or_else(|| candidates().max_by_key(last_use));
        self.claim(chosen.expect("no instruction needs every register"))
    }

    /// Copies a value into a register that holds nothing of use.
    pub(super) fn move_to(&mut self, register: Register, value: Value) {
        match self.liveness.source(value) {
            Source::Constant(bits) => self.asm.constant(register, bits),
            Source::StackAddress(offset) => self.asm.lea(register, RSP, offset),
            _ => {
                let from = self.operand_at(self.holders.find(value).expect("a value that is needed is somewhere"));
                self.asm.mov(register, from);
            }
        }
    }

    /// A register with the value, until the instruction has been emitted.
    pub(super) fn fetch(&mut self, value: Value) -> Register {
        if let Some(register) = self.register_of(value) {
            return self.pin(register);
        }
        let register = self.allocate();
        self.move_to(register, value);
        if self.liveness.source(value) == Source::Computed {
            self.holders.set(register, value);
        }
        register
    }

    /// The register for a result: that of an operand which dies here, or else a new one.
    pub(super) fn define(&mut self, result: Value, operand: Option<Value>) -> Register {
        let reused = operand.filter(|&operand| self.dies_here(operand)).and_then(|operand| self.register_of(operand));
        let register = reused.unwrap_or_else(|| self.allocate());
        self.holders.set(register, result);
        self.pin(register)
    }

    /// The same, and the register starts out as the operand.
    pub(super) fn overwrite(&mut self, result: Value, operand: Value) -> Register {
        let own = self.register_of(operand).map(|register| self.pin(register));
        let register = self.define(result, Some(operand));
        if own != Some(register) {
            self.move_to(register, operand);
        }
        register
    }

    /// Puts a call's arguments in place, and gets whatever is needed afterwards out of the registers that it overwrites.
    pub(super) fn prepare_call(&mut self, arguments: Moves) {
        for register in CALLER_SAVED {
            if self.holders.get(register.into()).is_some_and(|value| !self.dies_here(value)) {
                self.save(register, &CALLEE_SAVED);
            }
        }
        self.emit_moves(arguments);
        CALLER_SAVED.into_iter().for_each(|register| self.holders.0[usize::from(register.0)] = EMPTY);
    }

    /// The moves that an edge needs. It changes no location's holder.
    pub(super) fn moves_for(&mut self, edge: BlockCall) -> Moves {
        let graph = &self.function.dfg;
        let block = edge.block(&graph.value_lists);
        let args =
            edge.args(&graph.value_lists).map(|arg| arg.as_value().expect("only a call's edge passes anything else"));
        let pairs = graph.block_params(block).iter().copied().zip(args);
        let pairs: SmallVec<[_; 8]> = pairs.filter(|pair| self.liveness.source(pair.0) != Source::Unused).collect();
        if self.entries[block.index()].is_none() {
            self.entries[block.index()] = Some(self.choose_entry(block, &pairs));
            if pairs.is_empty() {
                return Moves::new();
            }
        }
        let wanted = self.entries[block.index()].iter().flat_map(Holders::iter);
        let wanted = wanted.map(|(location, value)| {
            (location, pairs.iter().find(|pair| pair.0 == value).map_or(value, |pair| pair.1))
        });
        wanted.filter(|&(location, value)| self.holders.get(location) != Some(value)).collect()
    }

    /// Values stay where they are, and so does an argument whose register is not needed otherwise.
    fn choose_entry(&self, block: Block, pairs: &[(Value, Value)]) -> Holders {
        let (mut entry, live) = (Holders(SmallVec::from_slice(&self.holders.0)), self.liveness.live_in(block));
        let is_dead = |held: &&mut u32| **held != EMPTY && !live.contains(&Value::from_u32(**held));
        entry.0.iter_mut().filter(is_dead).for_each(|held| *held = EMPTY);
        let mut unplaced = SmallVec::<[Value; 8]>::new();
        for &(param, arg) in pairs {
            match self.register_of(arg).filter(|&register| entry.get(register.into()).is_none()) {
                Some(register) => entry.set(register, param),
                None => unplaced.push(param),
            }
        }
        for param in unplaced {
            let mut locations = registers().map(Location::from).chain((REGISTER_COUNT..).map(Location));
            let location = locations.find(|&location| entry.get(location).is_none());
            entry.set(location.expect("the slots have no end"), param);
        }
        entry
    }

    pub(super) fn emit_moves(&mut self, moves: Moves) {
        if moves.is_empty() {
            return;
        }
        let source = |value| self.holders.find(value).filter(|_| self.liveness.source(value) == Source::Computed);
        let mut pending: SmallVec<[_; 8]> =
            moves.iter().filter_map(|&(to, value)| Some((to, source(value)?))).collect();
        while !pending.is_empty() {
            let is_ready = |&(to, from): &(Location, Location)| to == from || pending.iter().all(|other| other.1 != to);
            let (to, from) = match pending.iter().position(is_ready) {
                Some(index) => pending.swap_remove(index),
                // What is left goes round in circles, of which this opens one.
                None => {
                    let (blocked, scratch) = (pending[0].0, Location::from(SCRATCH));
                    pending.iter_mut().filter(|other| other.1 == blocked).for_each(|other| other.1 = scratch);
                    (scratch, blocked)
                }
            };
            match (self.operand_at(to), self.operand_at(from)) {
                (to, from) if to == from => {}
                (Operand::Register(to), from) => self.asm.mov(to, from),
                (to, Operand::Register(from)) => self.asm.store(Width::Quad, to, from),
                (to, from) => self.asm.copy(to, from),
            }
        }
        for (to, value) in moves {
            if self.liveness.source(value) != Source::Computed {
                let to = self.operand_at(to);
                let register = if let Operand::Register(register) = to { register } else { SCRATCH };
                self.move_to(register, value);
                if to != register.into() {
                    self.asm.store(Width::Quad, to, register);
                }
            }
        }
    }
}
