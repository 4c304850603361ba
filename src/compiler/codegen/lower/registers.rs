//! Moving values between registers and their words in the spill buffer, as the schedule says.

use cranelift_codegen::ir as clif;

use super::{Lowered, Lowering, machine_type};
use crate::compiler::codegen::emit::Address;
use crate::compiler::codegen::{SpillLocation, Spills};
use crate::compiler::ir::{Def, Inst, Kind, Value};
use crate::layout::Key;
use crate::uops::Ty;

impl Lowering<'_, '_> {
    /// The thread has a place in the tables even if the region has no value for it.
    fn thread_index(&self) -> usize {
        self.region.values.len()
    }

    pub(super) fn index_of(&self, value: Value) -> usize {
        if self.region[value].def == Def::Thread { self.thread_index() } else { value.index() }
    }

    pub(super) fn thread(&self) -> clif::Value {
        let Lowered::Plain(thread) = self.values[self.thread_index()] else { unreachable!("it is an argument") };
        thread
    }

    pub(super) fn define_arguments(&mut self, frame: clif::Value, thread: clif::Value) {
        self.spill(Spills::FRAME, frame);
        self.spill(Spills::THREAD, thread);
        if self.region.recurses {
            let caller = self.emit.get(frame, Key::_PyInterpreterFrame_previous);
            self.spill(Spills::CALLER, caller);
        }
        let index = self.thread_index();
        self.values[index] = thread.into();
        if let Some(index) = self.region.values.iter().position(|info| info.def == Def::Frame) {
            self.values[index] = frame.into();
        }
    }

    /// Records a value that has just been computed, and stores it if it has a word of its own.
    pub(super) fn define(&mut self, value: Value, lowered: Lowered) {
        self.values[value.index()] = lowered;
        self.last_seen[value.index()] = self.point;
        if let SpillLocation::Word(word) = self.spills.location(value) {
            let value = self.get(value);
            self.spill(word, value);
        }
    }

    /// Gets an instruction's operands into registers. This comes first, since the instruction may branch.
    pub(super) fn fetch_operands(&mut self, inst: &Inst) {
        inst.args.iter().for_each(|&arg| self.fetch(arg));
        if uses_thread(inst.kind) {
            self.fetch_word(self.thread_index(), Spills::THREAD, Ty::Int);
        }
    }

    pub(super) fn fetch(&mut self, value: Value) {
        if let SpillLocation::Word(word) = self.spills.location(value) {
            self.fetch_word(self.index_of(value), word, self.region[value].ty);
        }
    }

    /// For code that the rest of the block may not pass through, so that what it loads cannot be used again.
    pub(super) fn get_in_passing(&mut self, value: Value) -> clif::Value {
        let index = self.index_of(value);
        let before = (self.values[index], self.last_seen[index]);
        self.fetch(value);
        let copy = self.get(value);
        (self.values[index], self.last_seen[index]) = before;
        copy
    }

    fn fetch_word(&mut self, index: usize, word: u32, ty: Ty) {
        let seen = self.last_seen[index];
        if self.point.is_near(seen) && self.schedule.dominates(seen, self.point) {
            return self.last_seen[index].touch(self.point);
        }
        self.values[index] = self.emit.load(machine_type(ty), Address(self.spill_base, 8 * word as i32)).into();
        self.last_seen[index] = self.point;
    }
}

fn uses_thread(kind: Kind) -> bool {
    use Kind::*;
    let calls_python = matches!(kind, RunFrame(_) | Recurse(_) | CallInFrame | Resume);
    calls_python
        || matches!(kind, PushFrame(_) | PopFrame(_) | NoEvents | HandleEvents | HasStackRoom | RecursionRemaining)
}
