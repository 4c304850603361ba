//! Describing the abstract state to the runtime, for exits.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::budget::{self, RECORD};
use super::releases::Loss;
use super::scalars::scalar_maker;
use super::state::{InFrame, NumberClass, Pending, Slot, Unboxed};
use super::walker::Walker;
use crate::compiler::ir::{Def, Dying, Exit, ExitId, ExitKind, FrameSnapshot, SlotSource, Snapshot, Value, Virtual};
use crate::uops::Ty;

#[derive(Default)]
struct Virtuals {
    listed: FxHashSet<Value>,
    recipes: Vec<(Value, Virtual)>,
}

impl Walker<'_> {
    /// An exit with the frames as they are now.
    pub fn exit_here(&mut self, kind: ExitKind, losses: &[Loss]) -> ExitId {
        let dying = |loss: &Loss| match *loss {
            Loss::Value(value) => Dying::Object(value),
            Loss::Slot { frame, index, bits, .. } => Dying::Slot { frame, index, bits },
        };
        // Once the budget is spent, the region is discarded when the step ends.
        let (snapshot, dying) = match self.budget.check() {
            Ok(()) => (self.snapshot(losses), losses.iter().map(dying).collect()),
            Err(_) => Default::default(),
        };
        let snapshot = self.region.add_snapshot(snapshot);
        self.region.add_exit(Exit { kind, step: self.origin.step, snapshot, dying, owned: Vec::new() })
    }

    /// An exit after which the interpreter runs the current instruction.
    pub fn exit_before_step(&mut self, kind: ExitKind) -> ExitId {
        let exit = match self.progress.guard_exit {
            Some((same, exit)) if same == kind => exit,
            Some((_, exit)) => self.region.add_exit(Exit { kind, ..self.region[exit].clone() }),
            None => {
                let top = *self.state.top();
                let untouched = self.untouched_end();
                let stack: SmallVec<[_; 8]> = SmallVec::from_slice(&self.state.slots[untouched..]);
                self.rewind();
                let exit = self.exit_here(kind, &[]);
                self.state.slots.truncate(untouched);
                self.state.slots.extend(stack);
                *self.state.top_mut() = top;
                exit
            }
        };
        self.progress.guard_exit = Some((kind, exit));
        exit
    }

    /// About how many words describe an exit.
    pub fn exit_size(&self, exit: ExitId) -> usize {
        let (exit, snapshot) = (&self.region[exit], &self.region[self.region[exit].snapshot]);
        let slots: usize = snapshot.frames.iter().map(|frame| frame.slots.len()).sum();
        budget::size_of_slots(slots) + RECORD * snapshot.virtuals.len() + exit.dying.len()
    }

    fn snapshot(&self, losses: &[Loss]) -> Snapshot {
        let (mut snapshot, mut virtuals) = (Snapshot::default(), Virtuals::default());
        for (index, frame) in self.state.frames.iter().enumerate() {
            let source = |slot: &Slot| match (slot.in_frame, slot.borrowed) {
                (InFrame::Original, _) => SlotSource::Original,
                (InFrame::Shadowed, None) => SlotSource::Shadowed(slot.value),
                (InFrame::Shadowed, Some(condition)) => SlotSource::ShadowedBorrowed(slot.value, condition),
                (InFrame::Stale, borrowed) => {
                    self.add_virtual(slot.value, &mut virtuals);
                    borrowed.map_or(SlotSource::Write(slot.value), |it| SlotSource::WriteBorrowed(slot.value, it))
                }
            };
            let slots = self.state.slots[self.state.window(index)].iter().map(source).collect();
            let (code, pointer, offset, resume) = (frame.code, frame.pointer, frame.offset, frame.resume);
            let in_generator = frame.in_generator;
            snapshot.frames.push(FrameSnapshot { code, pointer, in_generator, offset, resume, slots });
        }
        snapshot.result = self.state.slots.first().map(|slot| slot.value).filter(|_| self.state.frames.is_empty());
        losses.iter().for_each(|loss| self.add_virtual(loss.value(), &mut virtuals));
        snapshot.virtuals = virtuals.recipes;
        snapshot.virtuals.shrink_to_fit();
        snapshot
    }

    /// Lists a virtual object after its parts.
    fn add_virtual(&self, value: Value, virtuals: &mut Virtuals) {
        let Some(pending) = self.pending(value) else { return };
        if !virtuals.listed.insert(value) {
            return;
        }
        pending.parts().for_each(|part| self.add_virtual(part, virtuals));
        let recipe = match pending {
            &Pending::Number(Unboxed { number: NumberClass::Builtin(number), raw, object, .. }) => {
                Virtual::Number { number, raw, object }
            }
            &Pending::Number(Unboxed { number, raw, object, .. }) => {
                let marker = self.region.existing(Ty::Object, Def::Immortal(number.marker()));
                let marker = marker.expect("the uop that boxed the scalar had it");
                let args = vec![marker, object.unwrap_or(marker), raw];
                Virtual::Object { helper: scalar_maker(number), args, stores: Vec::new() }
            }
            Pending::Object(object) => self.recipe_for_real_frame(object).unwrap_or_else(|| Virtual::Object {
                helper: object.helper,
                args: object.args.to_vec(),
                stores: object.stores.clone(),
            }),
            Pending::Made(_) => unreachable!("frames hold the real object once it is made"),
        };
        virtuals.recipes.push((value, recipe));
    }
}
