//! The instructions of a region, and what each does to references and memory.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{ExitId, Value};
use crate::compiler::trace::{ConstId, StepId};
use crate::uops::{Field, Helper, Known, Op, Returns, Ty};

/// The two classes whose instances are unboxed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Number {
    Int,
    Float,
}

impl Number {
    pub fn class(self) -> Known {
        if self == Number::Int { Known::Int } else { Known::Float }
    }

    pub fn of_class(class: ConstId) -> Option<Number> {
        [Number::Int, Number::Float].into_iter().find(|number| class == number.class().into())
    }

    /// What an instance of the class is to a `StoreNumber`. Where scalars are stored, any library's class may be a float.
    pub fn box_of_class(class: ConstId, stores_scalars: bool) -> Option<Number> {
        Number::of_class(class).or((stores_scalars && class.known().is_none()).then_some(Number::Float))
    }

    /// The immortal instance that stands in for a box that has not been made.
    pub fn marker(self) -> Known {
        if self == Number::Int { Known::UnboxedInt } else { Known::UnboxedFloat }
    }

    pub fn ty(self) -> Ty {
        if self == Number::Int { Ty::Int } else { Ty::Float }
    }
}

/// A slot of a real frame, counted from its first local. The frame's own members are negative.
pub type SlotIndex = i32;

/// What an instruction does. Its arguments are listed in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Left behind by a pass, until dead code is removed.
    Nop,
    /// An op that can exit may only follow a guard on its `Succeeds`.
    Op(Op),
    Succeeds(Op),
    /// `[condition]`: takes its exit unless the condition equals the flag.
    Guard(bool),

    /// A mortal constant, which only the trace's dependencies keep alive.
    Constant(ConstId),
    /// `[a, b]`
    Same,
    /// `[object]`
    HasClass(ConstId),
    /// `[object]`
    ClassOf,
    /// `[object]`
    Address,
    /// `[address]`
    Immortal,
    /// `[condition, a, b]`, of any one type.
    Choose,

    /// `[raw]`, or `[raw, object]` for that object unless it is the marker. A third argument is a scalar's marker.
    Box(Number),
    /// `[condition]`
    BoxBool,
    /// `[object]`: whether an int has at most one digit.
    IsCompact,
    /// `[object]`: a float, or a compact int.
    Unbox(Number),
    /// `[object]`: an int, or `i64::MIN` if its magnitude needs more than 63 bits.
    UnboxWide,

    /// `[owner, pointer, index]`. With an exit, it takes that if the object loaded is null.
    Load(Field),
    /// `[owner, pointer, index, value]`. For an object field it steals the value, and with a fifth
    /// argument, the old value, it yields the reference that the field held.
    Store(Field),
    /// `[owner, pointer, index, raw, old]`: replaces a number with another of its class, in the
    /// same box if nothing else refers to it. Yields the box, borrowed from the field.
    StoreNumber(Field, Number),
    /// Takes its exit if the helper raises. Without one, its result says so.
    Call(Helper),
    /// The second result of the last `Call` before it, which must be in the same block.
    SecondResult,

    /// `[frame]`, or `[frame, generator]`: the object in a slot, borrowed from it.
    LoadSlot(SlotIndex),
    /// `[frame]`: the tagged word in a slot.
    SlotBits(SlotIndex),
    /// `[frame, bits]`: gives up the reference that a slot held.
    CloseSlot(SlotIndex, Release),
    /// `[frame, object]`: shows foreign code a value that we own, as a borrowed reference.
    Shadow(SlotIndex),
    /// `[frame, value]`: fills a slot, stealing the value. An unboxed int becomes a tagged integer.
    StoreSlot(SlotIndex),
    /// `[frame, raw]`: puts a number in a slot, in the box that is there if nothing else refers to that. Yields the
    /// tagged word that is left to close.
    StoreSlotNumber(SlotIndex, Number),
    /// `[condition, object]`: a tagged word for a frame's slot, which a call of Python code also takes as an argument. It
    /// is borrowed if the condition holds, and otherwise a new reference.
    StackRef,
    /// `[frame]`: sets `instr_ptr` to an offset in the code.
    SetPosition(ConstId, u32),
    /// `[parent, globals, builtins]`: links a new frame for the code. Its slots are left unset.
    PushFrame(ConstId),
    /// `[frame]`: whether the frame can be discarded, because no frame object refers to it.
    CanPop,
    /// `[frame]`: unlinks a frame. Given its code, it also gives up the reference to that.
    PopFrame(Option<ConstId>),
    /// `[frame, function, locals...]`: fills a pushed frame and runs it to its end. This and the other calls of Python
    /// code take their exit if the callee leaves compiled code or raises. If their result may be null, raising gives that.
    RunFrame(ConstId),
    /// `[function, locals...]`: runs this very region, this many calls deeper. Its frame is a *stand-in*, which lies on
    /// the C stack and is not linked into the thread.
    Recurse(u32),
    /// `[keywords, callable, receiver, args...]`: calls anything, as the interpreter would.
    CallInFrame,
    /// `[generator, sent]`: runs a generator to its next yield or its end.
    Resume,

    /// Whether the region's assumptions still hold.
    IsValid,
    /// Whether the eval breaker is clear.
    NoEvents,
    /// Counts a pass through the region's start. False if the interpreter is to have a turn.
    CountPass,
    /// Counts a bytecode instruction that has run, for [`crate::compiler::settings::Settings::count_instructions`].
    CountInstruction,
    /// Whether the C stack has room for a nested call.
    HasStackRoom,
    RecursionRemaining,
    /// False now and then, at random. Tests guard on it to take exits that programs seldom would.
    StressCheck,
    /// Whether the floating-point mode is the default one. If so, it clears the flags of floating-point errors.
    ResetFloatStatus,
    /// Attends to the eval breaker if it is set, and takes its exit if that raises.
    HandleEvents,

    /// `[strong..., borrowed...]`: what the interpreter's frames would refer to during the next instruction, a call of
    /// foreign code. This many are strong, each for one reference. It makes no code of its own.
    Holds(u32),
    /// `[object]`: the interpreter lets go of the value here.
    Drop(Release),
    /// `[object]`. Only the reference-counting pass makes these two.
    Incref,
    Decref(Release),
}

/// What to do if giving up a reference would run foreign code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Release {
    /// It cannot, since the value is inert or has another owner.
    Quiet,
    /// Set the object aside and take the instruction's exit, which finalizes it.
    Exit,
    /// Run it: the frames are in order.
    Foreign,
}

/// The uop that an instruction came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub step: StepId,
    pub uop: u16,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub kind: Kind,
    pub args: SmallVec<[Value; 4]>,
    pub result: Option<Value>,
    pub exit: Option<ExitId>,
    pub origin: Origin,
    /// Bit `i` says that a call's argument `i`, which it would steal, is passed as borrowed.
    pub lent: u32,
}

/// How an instruction's result, if an object, is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultOwnership {
    Immortal,
    Borrowed,
    Owned,
}

impl Kind {
    /// Whether an instruction with no exit can be removed when its result is unused.
    pub fn is_removable(self) -> bool {
        use Kind::*;
        match self {
            Call(helper) => helper.info().pure || helper.info().effects.allocates,
            Guard(_) | Store(_) | StoreNumber(..) | CloseSlot(..) | Shadow(_) | SetPosition(..) | PushFrame(_)
            | PopFrame(_) | RunFrame(_) | Recurse(_) | CallInFrame | Resume | StoreSlot(_) | HandleEvents | Drop(_)
            | StoreSlotNumber(..) | CountPass | CountInstruction | StackRef | Holds(_) | Incref | Decref(_) => false,
            _ => true,
        }
    }

    /// Whether it loads from or stores to its first argument, which is then no number's box.
    pub fn has_owner(self) -> bool {
        matches!(self, Kind::Load(_) | Kind::Store(_) | Kind::StoreNumber(..)) && self != Kind::Store(Field::BoxClass)
    }

    pub fn is_foreign(self) -> bool {
        use Kind::*;
        match self {
            Call(helper) => helper.info().effects.foreign,
            CloseSlot(_, release) | Drop(release) | Decref(release) => release == Release::Foreign,
            RunFrame(_) | CallInFrame | Resume | HandleEvents => true,
            _ => false,
        }
    }

    /// Whether the instruction takes over a reference to argument `index`, if that is an object.
    pub fn steals(self, index: usize) -> bool {
        match self {
            Kind::Store(_) => index == 3,
            Kind::Call(helper) => helper.param(index).stolen,
            Kind::Recurse(_) => true,
            Kind::RunFrame(_) | Kind::CallInFrame | Kind::Resume | Kind::StoreSlot(_) => index > 0,
            _ => false,
        }
    }

    /// Whether a stolen argument can be passed as a borrowed stack reference instead.
    pub fn can_borrow(self, index: usize) -> bool {
        matches!(self, Kind::RunFrame(_) | Kind::Recurse(_) | Kind::CallInFrame) && index < u32::BITS as usize
    }

    pub fn result_ownership(self) -> ResultOwnership {
        use Kind::*;
        match self {
            BoxBool | Immortal => ResultOwnership::Immortal,
            Call(helper) if matches!(helper.info().returns, Returns::Object { borrowed: true, .. }) => {
                ResultOwnership::Borrowed
            }
            Box(_) | Store(_) | Call(_) | RunFrame(_) | Recurse(_) | CallInFrame | Resume => ResultOwnership::Owned,
            _ => ResultOwnership::Borrowed,
        }
    }
}

impl Inst {
    pub fn new(kind: Kind, args: &[Value], origin: Origin) -> Inst {
        Inst { kind, args: SmallVec::from_slice(args), result: None, exit: None, origin, lent: 0 }
    }

    pub fn is_lent(&self, index: usize) -> bool {
        self.kind.can_borrow(index) && self.lent >> index & 1 == 1
    }

    /// Turns this into a no-op that keeps its source position.
    pub fn erase(&mut self) {
        *self = Inst::new(Kind::Nop, &[], self.origin);
    }
}
