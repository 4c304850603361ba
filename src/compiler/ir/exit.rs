//! Exits: all that the runtime needs to hand control back to the interpreter.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Number, SlotIndex, Value};
use crate::compiler::trace::{ConstId, Link, StepId};
use crate::reasons::Reason;
use crate::uops::{Field, Helper};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExitId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SnapshotId(pub u32);

/// An object that has not been made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Virtual {
    /// With `object`, the value is that object unless it is the marker of `number`.
    Number { number: Number, raw: Value, object: Option<Value> },
    /// The result of calling `helper`, and then making the stores.
    Object { helper: Helper, args: Vec<Value>, stores: Vec<(Field, i64, Value)> },
}

impl Virtual {
    pub fn parts(&self) -> SmallVec<[Value; 8]> {
        match self {
            Virtual::Number { raw, object, .. } => [*raw].into_iter().chain(*object).collect(),
            Virtual::Object { args, stores, .. } => args.iter().copied().chain(stores.iter().map(|s| s.2)).collect(),
        }
    }

    pub fn for_each_part_mut(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Virtual::Number { raw, object, .. } => [raw].into_iter().chain(object).for_each(visit),
            Virtual::Object { args, stores, .. } => {
                args.iter_mut().for_each(&mut visit);
                stores.iter_mut().for_each(|store| visit(&mut store.2));
            }
        }
    }
}

/// What to do about one slot of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SlotSource {
    /// Nothing: the slot is as the region found it.
    Original,
    /// The slot shows this value as borrowed, unless foreign code has replaced it. Make it strong.
    Shadowed(Value),
    /// Write this value. An unboxed int becomes a tagged integer.
    Write(Value),
    /// As those two, but the reference stays borrowed if the second value, a condition, holds.
    ShadowedBorrowed(Value, Value),
    WriteBorrowed(Value, Value),
}

impl SlotSource {
    pub fn value(self) -> Option<Value> {
        use SlotSource::*;
        match self {
            Original => None,
            Shadowed(value) | Write(value) | ShadowedBorrowed(value, _) | WriteBorrowed(value, _) => Some(value),
        }
    }

    /// The value, unless the frame shows it already.
    pub fn written(self) -> Option<Value> {
        self.value().filter(|_| matches!(self, SlotSource::Write(_) | SlotSource::WriteBorrowed(..)))
    }

    /// The condition under which the slot borrows.
    pub fn borrowed(self) -> Option<Value> {
        match self {
            SlotSource::ShadowedBorrowed(_, condition) | SlotSource::WriteBorrowed(_, condition) => Some(condition),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameSnapshot {
    pub code: ConstId,
    /// The real frame, if there is one already.
    pub pointer: Option<Value>,
    /// It lives in the generator under the top of its caller's stack, even if `pointer` does not say so yet.
    pub in_generator: bool,
    /// The instruction that the frame is at.
    pub offset: u32,
    /// Where it continues.
    pub resume: u32,
    /// The function, then the locals, then the stack. The outermost frame lists only its [`super::Tracked`] locals.
    pub slots: Vec<SlotSource>,
}

/// The interpreter's state at some point, outermost frame first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub frames: Vec<FrameSnapshot>,
    pub virtuals: Vec<(Value, Virtual)>,
    /// If there are no frames: what the outermost one has returned.
    pub result: Option<Value>,
}

impl Snapshot {
    /// Visits every value mentioned, virtual ones included.
    pub fn for_each_value(&self, mut visit: impl FnMut(Value)) {
        for frame in &self.frames {
            frame.pointer.into_iter().for_each(&mut visit);
            for slot in &frame.slots {
                slot.value().into_iter().chain(slot.borrowed()).for_each(&mut visit);
            }
        }
        self.virtuals.iter().flat_map(|(_, object)| object.parts()).chain(self.result).for_each(visit);
    }

    pub fn for_each_value_mut(&mut self, mut visit: impl FnMut(&mut Value)) {
        for frame in &mut self.frames {
            frame.pointer.iter_mut().for_each(&mut visit);
            for slot in &mut frame.slots {
                match slot {
                    SlotSource::Original => {}
                    SlotSource::Shadowed(value) | SlotSource::Write(value) => visit(value),
                    SlotSource::ShadowedBorrowed(value, condition) | SlotSource::WriteBorrowed(value, condition) => {
                        [value, condition].into_iter().for_each(&mut visit);
                    }
                }
            }
        }
        self.virtuals.iter_mut().for_each(|(_, object)| object.for_each_part_mut(&mut visit));
        self.result.iter_mut().for_each(visit);
    }
}

/// Something that the interrupted instruction has yet to let go of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dying {
    Object(Value),
    /// The reference that a slot of a real frame held, as the tagged word `bits`.
    Slot {
        frame: Value,
        index: SlotIndex,
        bits: Value,
    },
}

impl Dying {
    pub fn value(self) -> Value {
        match self {
            Dying::Object(value) | Dying::Slot { bits: value, .. } => value,
        }
    }

    pub fn for_each_value_mut(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Dying::Object(value) => visit(value),
            Dying::Slot { frame, bits, .. } => [frame, bits].into_iter().for_each(visit),
        }
    }
}

/// Why an exit is there, in more detail than the [`Reason`] that users are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExitKind {
    /// The step has no such link yet. If this exit gets hot, the recorder adds it. For a guard that has failed, the link
    /// is [`Link::Retry`].
    Unrecorded(Link),
    /// A guard that was moved before a loop has failed. The loop might never have reached it.
    Hoisted,
    /// The eval breaker is set.
    Events,
    /// An assumption no longer holds.
    Invalidated,
    /// An object with a finalizer or weak references was freed.
    Finalizer,
    Raised,
    /// A callee raised or left compiled code, so its callers must too.
    CalleeLeft,
    /// A frame object refers to a frame that is about to become virtual again.
    FrameObject,
    /// The recursion limit or the end of the C stack is near.
    Depth,
    Stress,
}

impl ExitKind {
    /// The link of the exit's step that would have kept the program in compiled code.
    pub fn missing_link(self) -> Option<Link> {
        match self {
            ExitKind::Unrecorded(link) => Some(link),
            ExitKind::Raised | ExitKind::CalleeLeft => Some(Link::Raised),
            _ => None,
        }
    }

    pub fn reason(self) -> Reason {
        match self {
            ExitKind::Unrecorded(Link::Retry) => Reason::GuardFailed,
            ExitKind::Unrecorded(_) => Reason::PathNotCompiled,
            ExitKind::Hoisted => Reason::HoistedGuard,
            ExitKind::Events => Reason::EvalBreaker,
            ExitKind::Invalidated => Reason::Invalidated,
            ExitKind::Finalizer => Reason::Finalizer,
            ExitKind::Raised => Reason::Exception,
            ExitKind::CalleeLeft => Reason::CalleeLeft,
            ExitKind::FrameObject => Reason::FrameObject,
            ExitKind::Depth => Reason::Depth,
            ExitKind::Stress => Reason::Stress,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    pub kind: ExitKind,
    pub step: StepId,
    pub snapshot: SnapshotId,
    /// In the order in which the interpreter would let them go.
    pub dying: Vec<Dying>,
    /// The references that compiled code holds here; set by the reference-counting pass. They are
    /// given up once the frames have their own.
    pub owned: Vec<Value>,
}
