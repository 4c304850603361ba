//! The interpreter's state as the analysis sees it: abstract frames, and objects not yet made.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::budget::RECORD;
use super::facts::Facts;
use super::references::Borrowed;
use crate::compiler::ir::{Number, Value};
use crate::compiler::lattice;
use crate::compiler::trace::ConstId;
use crate::uops::{Field, Helper, Ty};

/// What a real frame holds in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InFrame {
    /// The value, with the reference that the frame had on entry.
    Original,
    /// A shadow of the value: a borrowed copy for foreign code to see, while compiled code owns the reference.
    Shadowed,
    /// Nothing of use.
    Stale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub value: Value,
    pub in_frame: InFrame,
    /// As in the interpreter. An [`InFrame::Original`] slot says so itself, by its tag.
    pub borrowed: Borrowed,
}

impl Slot {
    pub fn new(value: Value, in_frame: InFrame) -> Slot {
        Slot { value, in_frame, borrowed: None }
    }

    pub fn stale(value: Value) -> Slot {
        Slot::new(value, InFrame::Stale)
    }
}

/// A window on the pool of slots: the function, then the locals, then the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub code: ConstId,
    pub base: usize,
    /// How many of its locals are tracked.
    pub locals: usize,
    /// The real frame. Those that have one come before those that do not.
    pub pointer: Option<Value>,
    /// The instruction that the frame is at, and where it continues.
    pub offset: u32,
    pub resume: u32,
    /// What the real frame's `instr_ptr` is known to say.
    pub shown_offset: Option<u32>,
    /// The frame lives in the generator under the top of its caller's stack.
    pub in_generator: bool,
    /// It is not yet known which slots of its stack hold integers.
    pub has_unchecked_stack: bool,
    /// A bit for each local that is taken to be strong while it is [`InFrame::Original`]. The last bit stands for all the others.
    pub strong_locals: i64,
    /// A traceback has given it a frame object, so it has to stay real.
    pub is_seen: bool,
}

impl Frame {
    /// An inlined frame at its start.
    pub fn new(code: ConstId, base: usize, locals: usize) -> Frame {
        let (pointer, offset, resume, shown_offset, in_generator, has_unchecked_stack, strong_locals) =
            Default::default();
        Frame {
            code,
            base,
            locals,
            pointer,
            offset,
            resume,
            shown_offset,
            in_generator,
            has_unchecked_stack,
            strong_locals,
            is_seen: false,
        }
    }

    pub fn stack_base(&self) -> usize {
        self.base + 1 + self.locals
    }
}

/// A class whose instances are unboxed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberClass {
    Builtin(Number),
    /// A library's. `ty` is that of the raw value.
    Scalar {
        class: ConstId,
        marker: ConstId,
        ty: Ty,
    },
}

impl NumberClass {
    pub const INT: NumberClass = NumberClass::Builtin(Number::Int);

    pub fn builtin(self) -> Option<Number> {
        if let NumberClass::Builtin(number) = self { Some(number) } else { None }
    }

    pub fn class(self) -> ConstId {
        match self {
            NumberClass::Builtin(number) => number.class().into(),
            NumberClass::Scalar { class, .. } => class,
        }
    }

    pub fn marker(self) -> ConstId {
        match self {
            NumberClass::Builtin(number) => number.marker().into(),
            NumberClass::Scalar { marker, .. } => marker,
        }
    }

    pub fn ty(self) -> Ty {
        match self {
            NumberClass::Builtin(number) => number.ty(),
            NumberClass::Scalar { ty, .. } => ty,
        }
    }
}

/// A number that may have no box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unboxed {
    pub number: NumberClass,
    pub raw: Value,
    /// Where paths have met, some may have brought an object. The others put the marker here.
    pub object: Option<Value>,
    /// That object can be anything, even null, and `raw` says nothing about it.
    pub unchecked: bool,
}

/// An object whose allocation has been put off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VirtualObject {
    pub helper: Helper,
    pub class: ConstId,
    pub args: SmallVec<[Value; 4]>,
    pub stores: Vec<(Field, i64, Value)>,
    /// For a range iterator, the values that it can produce.
    pub bounds: lattice::Range,
    /// Freeing it would run code, so it must be made even if only to be freed.
    pub finalizes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pending {
    Number(Unboxed),
    Object(VirtualObject),
    /// It has been made. Only a uop that is still running can hold the old name.
    Made(Value),
}

impl Pending {
    /// The values that it holds.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = Value> {
        let (object, args, stores): (_, &[Value], &[(Field, i64, Value)]) = match self {
            Pending::Number(number) => (number.object, &[], &[]),
            Pending::Object(object) => (None, &object.args, &object.stores),
            Pending::Made(real) => (Some(*real), &[], &[]),
        };
        object.into_iter().chain(args.iter().copied()).chain(stores.iter().map(|store| store.2))
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub slots: Vec<Slot>,
    pub frames: SmallVec<[Frame; 4]>,
    /// Never cyclic.
    pub pending: FxHashMap<Value, Pending>,
    pub facts: Facts,
}

impl State {
    pub fn top(&self) -> &Frame {
        self.frames.last().expect("there is a frame until the region returns")
    }

    pub fn top_mut(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("there is a frame until the region returns")
    }

    pub fn window(&self, frame: usize) -> Range<usize> {
        self.frames[frame].base..self.frames.get(frame + 1).map_or(self.slots.len(), |next| next.base)
    }

    pub fn linked_frames(&self) -> usize {
        self.frames.iter().take_while(|frame| frame.pointer.is_some()).count()
    }

    /// Whether `holder` is `value`, or is virtual and leads to it.
    pub fn leads_to(&self, holder: Value, value: Value) -> bool {
        holder == value || self.pending.contains_key(&holder) && self.any_leads_to([holder].into_iter(), value)
    }

    /// Each virtual object is opened once, as there may be exponentially many ways to it.
    fn any_leads_to(&self, holders: impl Iterator<Item = Value>, value: Value) -> bool {
        let (mut left, mut opened): (SmallVec<[Value; 32]>, SmallVec<[Value; 16]>) =
            (holders.collect(), SmallVec::new());
        while let Some(holder) = left.pop() {
            match self.pending.get(&holder) {
                _ if holder == value => return true,
                Some(Pending::Object(_)) if opened.contains(&holder) => {}
                Some(object @ Pending::Object(_)) => {
                    opened.push(holder);
                    left.extend(object.parts());
                }
                Some(other) => left.extend(other.parts()),
                None => {}
            }
        }
        false
    }

    /// Whether a frame still refers to `value`.
    pub fn holds(&self, value: Value) -> bool {
        self.slots.iter().any(|slot| slot.value == value)
            || self.facts.untracked.holds(value)
            || (self.pending.values().any(|pending| pending.parts().any(|part| part == value))
                && self.any_leads_to(self.slots.iter().map(|slot| slot.value), value))
    }

    /// Puts the object that has been made wherever the virtual one was.
    pub fn replace(&mut self, name: Value, real: Value) {
        let rename = |value: &mut Value| {
            if *value == name {
                *value = real;
            }
        };
        self.slots.iter_mut().for_each(|slot| rename(&mut slot.value));
        for pending in self.pending.values_mut() {
            if let Pending::Object(object) = pending {
                object.args.iter_mut().for_each(rename);
                object.stores.iter_mut().for_each(|store| rename(&mut store.2));
            }
        }
        self.pending.insert(name, Pending::Made(real));
    }

    /// Forgets virtual objects that nothing refers to, and old facts. Only between steps.
    pub fn forget_unreachable(&mut self) {
        if !self.pending.is_empty() {
            let mut all = std::mem::take(&mut self.pending);
            let mut wanted: SmallVec<[Value; 32]> = self.slots.iter().map(|slot| slot.value).collect();
            while let Some(value) = wanted.pop() {
                if let Some(pending) = all.remove(&value) {
                    wanted.extend(pending.parts());
                    self.pending.insert(value, pending);
                }
            }
        }
        self.trim_facts();
    }

    /// Forgets the facts that are not about what the frames hold.
    pub fn shrink(&mut self) {
        self.forget_unreachable();
        let raw = |pending: &Pending| if let Pending::Number(unboxed) = pending { Some(unboxed.raw) } else { None };
        let parts = self.pending.values().flat_map(|pending| pending.parts().chain(raw(pending)));
        self.facts.keep_only(&self.slots.iter().map(|slot| slot.value).chain(parts).collect());
    }

    pub fn trim_facts(&mut self) {
        self.facts.trim(self.slots.iter().map(|slot| slot.value));
    }

    /// About how many words a copy takes.
    pub fn size(&self) -> usize {
        self.slots.len() + RECORD * self.pending.len() + self.facts.count()
    }
}
