//! The locals of a wide function that stay in its frame.
//!
//! Every exit and every join deals with each local that is tracked. Tracking a bounded number of them is what keeps
//! compiling linear. The others are read and written where the interpreter has them, so exits need not mention them.

use super::Rule;
use super::facts::Expression;
use super::flow::Node;
use super::releases::Loss;
use super::state::{Pending, Slot, Unboxed};
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Number, Release, SlotIndex, Tracked, Value};
use crate::compiler::lattice::Symbol;
use crate::compiler::settings::Switch;
use crate::compiler::trace::{Trace, Uop};
use crate::uops::{Opcode, Ty};

/// A trace that uses no more locals than this has them all tracked, at the first attempt.
const MOST_TRACKED: usize = 64;
/// Otherwise at most this many are, and only those that are used this many times as much as the median one.
pub const FEW_TRACKED: usize = 16;
const PROMINENCE: u64 = 3;
/// What a path remembers of untracked locals.
const MOST_CONTENTS: usize = 16;
/// A use counts for 2 to the power of this for each loop around it.
const LOOP_WEIGHT: usize = 3;

fn local_of(uop: &Uop) -> Option<usize> {
    use Opcode::*;
    let opcode = uop.opcode.info().variant_of.map_or(uop.opcode, |(general, _)| general);
    matches!(opcode, LoadFast | LoadFastBorrow | LoadFastCheck | SwapFast | LoadDeref | StoreDeref)
        .then_some(uop.oparg as usize)
}

/// How many locals to track.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    None,
    Few,
    Many,
}

/// Picks the locals that are used most.
pub fn choose_tracked(trace: &Trace, nodes: &[Node], tracking: Tracking) -> Tracked {
    let root = trace.steps()[0].code;
    let count = trace.constants().code(root).map_or(0, |code| code.locals);
    if tracking == Tracking::Many && count as usize <= MOST_TRACKED {
        return Tracked::default();
    }
    let mut weights = vec![0_u64; count as usize];
    let mut loop_ends = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        while loop_ends.pop_if(|end| *end <= index).is_some() {}
        loop_ends.extend(node.loop_end);
        let step = trace.step(node.step);
        for uop in step.uops.iter().filter(|_| step.code == root) {
            // A new generator is given all the locals as values.
            if uop.opcode == Opcode::ReturnGenerator {
                return Tracked::default();
            }
            if let Some(weight) = local_of(uop).and_then(|local| weights.get_mut(local)) {
                *weight += 1 << (LOOP_WEIGHT * loop_ends.len().min(8));
            }
        }
    }
    let weight = |local: &u32| weights[*local as usize];
    let mut used: Vec<u32> = (0..count).filter(|local| tracking != Tracking::None && weight(local) > 0).collect();
    if used.len() > if tracking == Tracking::Many { MOST_TRACKED } else { FEW_TRACKED } {
        used.sort_by_key(|local| std::cmp::Reverse(weight(local)));
        let least = PROMINENCE * weight(&used[used.len() / 2]);
        used.truncate(used.partition_point(|local| weight(local) >= least).min(FEW_TRACKED));
    }
    Tracked::only(used, count)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    /// It is borrowed from the slot.
    Loaded(Value),
    /// Using the value that was stored would take a second reference to it, so only this is kept.
    Stored(Symbol, Option<(Number, Value)>),
}

/// What a path knows of the untracked locals that it has used last, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Contents(Vec<(SlotIndex, Content)>);

impl Contents {
    fn get(&self, slot: SlotIndex) -> Option<Content> {
        self.0.iter().find(|entry| entry.0 == slot).map(|entry| entry.1)
    }

    fn set(&mut self, slot: SlotIndex, content: Content) {
        self.0.retain(|entry| entry.0 != slot);
        if self.0.len() == MOST_CONTENTS {
            self.0.remove(0);
        }
        self.0.push((slot, content));
    }

    pub fn holds(&self, value: Value) -> bool {
        self.0.iter().any(|entry| entry.1 == Content::Loaded(value))
    }

    /// A value that outlived foreign code without being in a slot could have a reference that the interpreter has not.
    pub fn forget_loaded(&mut self) {
        self.0.retain(|entry| !matches!(entry.1, Content::Loaded(_)));
    }

    pub fn intersect(&mut self, other: &Contents) {
        self.0.retain(|entry| other.0.contains(entry));
    }
}

impl Walker<'_> {
    /// Whether the top frame has locals that are not tracked.
    pub fn is_top_wide(&self) -> bool {
        self.state.frames.len() == 1 && !self.region.tracked.is_all()
    }

    /// The slot of one of the top frame's locals, if that is not tracked.
    pub fn untracked_slot(&self, index: i64) -> Option<SlotIndex> {
        SlotIndex::try_from(index).ok().filter(|&slot| self.is_top_wide() && self.region.tracked.is_untracked(slot))
    }

    pub fn load_untracked(&mut self, slot: SlotIndex) -> Value {
        let (symbol, raw) = match self.state.facts.untracked.get(slot) {
            Some(Content::Loaded(value)) => return value,
            Some(Content::Stored(symbol, raw)) => (symbol, raw),
            None => (Symbol::new_unknown(), None),
        };
        let frame = self.fixed(Ty::Int, Def::Frame);
        let value = self.compute(Kind::LoadSlot(slot), &[frame], Ty::Object, symbol);
        if let Some((number, raw)) = raw {
            self.remember(Expression::new(Kind::Unbox(number), &[value]), raw);
        }
        self.state.facts.untracked.set(slot, Content::Loaded(value));
        value
    }

    pub fn store_untracked(&mut self, slot: SlotIndex, value: Value) {
        self.count(Rule::StoreUntracked);
        let (frame, old) = (self.fixed(Ty::Int, Def::Frame), self.load_untracked(slot));
        let Slot { value, borrowed, .. } = self.new_slot(value);
        let mut symbol = self.symbol(value);
        symbol.forget_version();
        let unboxed = match self.pending(value) {
            Some(&Pending::Number(unboxed)) if !unboxed.unchecked => unboxed.number.builtin().zip(Some(unboxed)),
            _ => None,
        };
        let bits = match unboxed.filter(|&(_, unboxed)| self.may_reuse_box(value, unboxed)) {
            Some((number, Unboxed { raw, .. })) => {
                self.compute(Kind::StoreSlotNumber(slot, number), &[frame, raw], Ty::Int, Symbol::new_not_null())
            }
            None => {
                let value = self.materialize(value);
                let bits = self.compute(Kind::SlotBits(slot), &[frame], Ty::Int, Symbol::new_not_null());
                self.write_slot(frame, slot, Slot { borrowed, ..Slot::stale(value) });
                bits
            }
        };
        self.state.facts.untracked.set(slot, Content::Stored(symbol, unboxed.map(|(number, it)| (number, it.raw))));
        if self.is_inert(old) {
            // At once, so that a string which the step goes on to extend has no other reference.
            self.emit(Kind::CloseSlot(slot, Release::Quiet), &[frame, bits], None);
        } else {
            self.progress.displaced.push(Loss::Slot { frame, index: slot, bits, value: old, quiet: false });
        }
    }

    /// Whether the slot would be the only holder of the number's box.
    fn may_reuse_box(&self, value: Value, unboxed: Unboxed) -> bool {
        self.is_on(Switch::ReuseBoxes)
            && unboxed.object.is_none()
            && !self.is_small_int(unboxed)
            && !self.state.holds(value)
    }
}
