//! What an exit does, worked out from its snapshot when it is first taken.

use super::Compiled;
use super::exit_table::{ExitTable, Unpacked};
use crate::compiler::codegen::{Source, SpillLocation, Spills};
use crate::compiler::ir::{Dying, ExitKind, FrameSnapshot, Number, SlotIndex, SlotSource, Value, Virtual};
use crate::compiler::trace::ALLOCATION_OVERHEAD;
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{Code, layout};
use crate::layout::Key;
use crate::uops::{Field, Helper, Ty};

/// `into` is a word of the spill buffer. Slots are those of the frame that was last selected or pushed.
#[derive(Debug)]
pub(super) enum Action {
    /// Boxes `raw`, unless `object` is a box already.
    Box {
        into: u32,
        number: Number,
        raw: Source,
        object: Option<Source>,
    },
    /// Calls a helper that allocates.
    Build {
        into: u32,
        helper: Helper,
        args: Box<[Source]>,
    },
    /// It takes over a reference.
    Store {
        target: Source,
        field: Field,
        index: i32,
        value: Source,
    },
    Incref(Source),

    SelectFrame(Source),
    PushFrame {
        code: Code,
        function: Source,
    },
    /// Links the frame of the generator that the last frame is resuming.
    EnterGenerator,
    /// Gives the frame that has just been pushed the object that was built for it.
    AttachFrameObject(Source),
    /// It takes over a reference, or else makes one.
    Write {
        slot: SlotIndex,
        object: Source,
        moves: bool,
    },
    /// It makes a reference unless `condition` holds.
    WriteBorrowed {
        slot: SlotIndex,
        object: Source,
        condition: Source,
    },
    WriteTagged {
        slot: SlotIndex,
        int: Source,
    },
    /// Makes the reference in a slot strong, if it is borrowed, unless a condition holds.
    Strengthen {
        slot: SlotIndex,
        unless: Source,
    },
    /// `return_offset` is for a frame that is in a call.
    Position {
        instruction: InstrPtr,
        stack_end: SlotIndex,
        return_offset: Option<u16>,
    },

    Decref(Source),
    ReleaseSetAside,
    /// Gives up what a tagged word refers to.
    Close(Source),
}

#[derive(Debug)]
pub(super) struct Plan {
    pub actions: Box<[Action]>,
    /// The first of those that give up references. The frames are whole before it.
    pub first_release: usize,
    /// If the outermost frame has ended: the reference that it returns.
    pub result: Option<Source>,
    /// Where the top frame goes on, if it simply goes on.
    pub next: Option<InstrPtr>,
}

struct Planner<'a> {
    compiled: &'a Compiled,
    table: &'a ExitTable,
    stored: &'a [(u32, Value)],
    virtuals: &'a [(Value, Virtual)],
    is_built: Vec<bool>,
    /// The references that compiled code had and the exit has made, less those that it has passed on.
    held: Vec<Value>,
    actions: Vec<Action>,
}

impl Plan {
    pub fn new(compiled: &Compiled, exit: &Unpacked) -> Plan {
        let (table, stored) = (&compiled.table, &exit.stored[..]);
        let (frames, virtuals) = (&exit.snapshot.frames, &exit.snapshot.virtuals[..]);
        let (is_built, held) = (vec![false; virtuals.len()], exit.owned.clone());
        let mut planner = Planner { compiled, table, stored, virtuals, is_built, held, actions: Vec::new() };
        planner.build_virtuals();
        let dying = planner.set_apart_dying(exit);
        for (depth, frame) in (1..).zip(frames) {
            planner.fill(frame, depth == 1, depth < frames.len() || exit.kind == ExitKind::CalleeLeft);
            planner.attach_frame_object(depth - 1);
        }
        let result = exit.snapshot.result.map(|result| planner.hand_out(result));
        let first_release = planner.actions.len();
        // These have other owners, so their order does not show.
        for value in std::mem::take(&mut planner.held) {
            planner.actions.push(Action::Decref(planner.source(value)));
        }
        planner.actions.push(Action::ReleaseSetAside);
        planner.actions.extend(dying);

        let top = frames.last().filter(|_| !matches!(exit.kind, ExitKind::Raised | ExitKind::CalleeLeft));
        let next = top.map(|top| planner.instruction(top, top.resume));
        Plan { actions: planner.actions.into(), first_release, result, next }
    }

    pub fn memory_size(&self) -> usize {
        let arguments = |action: &Action| match action {
            Action::Build { args, .. } => ALLOCATION_OVERHEAD + size_of_val(&**args),
            _ => 0,
        };
        ALLOCATION_OVERHEAD + size_of_val(&*self.actions) + self.actions.iter().map(arguments).sum::<usize>()
    }
}

impl Planner<'_> {
    fn virtual_index(&self, value: Value) -> Option<usize> {
        let position = || self.virtuals.iter().position(|entry| entry.0 == value).expect("the snapshot describes it");
        (self.table.value(value).1 == SpillLocation::Virtual).then(position)
    }

    fn source(&self, value: Value) -> Source {
        if let Some(index) = self.virtual_index(value) {
            return Source::Word(Spills::word_for_virtual(self.table.buffer_size, index));
        }
        match self.table.value(value).1 {
            SpillLocation::Constant(bits) => Source::Constant(bits),
            SpillLocation::Word(word) => Source::Word(word),
            SpillLocation::Scratch | SpillLocation::Virtual => Source::Word(
                self.stored.iter().find(|entry| entry.1 == value).expect("the exit has stored the value").0,
            ),
        }
    }

    fn build_virtuals(&mut self) {
        self.virtuals.iter().for_each(|(value, _)| _ = self.build(*value));
        // Only stores can make cycles, so they wait until every object exists.
        for (target, object) in self.virtuals {
            let Virtual::Object { stores, .. } = object else { continue };
            for &(field, index, value) in stores {
                let (target, value) = (self.source(*target), self.argument(value, true));
                self.actions.push(Action::Store { target, field, index: index as i32, value });
            }
        }
    }

    /// Makes the value real, if it is not.
    fn build(&mut self, value: Value) -> Source {
        if let Some(index) = self.virtual_index(value).filter(|&index| !self.is_built[index]) {
            self.is_built[index] = true;
            let into = Spills::word_for_virtual(self.table.buffer_size, index);
            let action = match self.virtuals[index].1 {
                Virtual::Number { number, raw, object } => {
                    Action::Box { into, number, raw: self.source(raw), object: object.map(|object| self.build(object)) }
                }
                Virtual::Object { helper, ref args, .. } => {
                    let args = args.iter().enumerate();
                    let args = args.map(|(index, &arg)| self.argument(arg, helper.param(index).stolen)).collect();
                    Action::Build { into, helper, args }
                }
            };
            self.actions.push(action);
            self.held.push(value);
        }
        self.source(value)
    }

    fn argument(&mut self, value: Value, stolen: bool) -> Source {
        let source = self.build(value);
        if stolen && self.table.value(value).0 == Ty::Object {
            self.actions.push(Action::Incref(source));
        }
        source
    }

    fn hand_out(&mut self, value: Value) -> Source {
        let is_held = self.pass_on(value);
        self.argument(value, !is_held)
    }

    /// Says if a reference to the value was held.
    fn pass_on(&mut self, value: Value) -> bool {
        self.held.iter().position(|&held| held == value).map(|position| self.held.remove(position)).is_some()
    }

    /// The releases that may be the last ones, in the interpreter's order. A value dies at its last mention.
    fn set_apart_dying(&mut self, exit: &Unpacked) -> Vec<Action> {
        let release = |entry: &Dying| match *entry {
            Dying::Slot { bits, .. } => Some(Action::Close(self.source(bits))),
            Dying::Object(value) => self.pass_on(value).then(|| Action::Decref(self.source(value))),
        };
        let mut releases: Vec<_> = exit.dying.iter().rev().filter_map(release).collect();
        releases.reverse();
        releases
    }

    fn attach_frame_object(&mut self, depth: usize) {
        for (value, object) in self.virtuals {
            if let Virtual::Object { helper: Helper::NewFrameObject, args, .. } = object
                && matches!(self.source(args[1]), Source::Constant(own) if own == depth as u64)
            {
                self.actions.push(Action::AttachFrameObject(self.source(*value)));
            }
        }
    }

    fn code(&self, frame: &FrameSnapshot) -> Code {
        self.compiled.code_object(frame.code)
    }

    fn instruction(&self, frame: &FrameSnapshot, offset: u32) -> InstrPtr {
        self.code(frame).instruction(offset)
    }

    fn fill(&mut self, frame: &FrameSnapshot, is_root: bool, is_calling: bool) {
        self.actions.push(match (frame.pointer, frame.slots[0]) {
            (Some(pointer), _) => Action::SelectFrame(self.source(pointer)),
            (None, _) if frame.in_generator => Action::EnterGenerator,
            (None, SlotSource::Write(function) | SlotSource::WriteBorrowed(function, _)) => {
                Action::PushFrame { code: self.code(frame), function: self.source(function) }
            }
            (None, _) => unreachable!("a frame that does not exist has nothing in its slots"),
        });
        let slots = [layout().frame_slot(Key::_PyInterpreterFrame_f_funcobj)].into_iter().chain(0..);
        let contents = if is_root { self.table.tracked.spread(&frame.slots) } else { frame.slots.clone() };
        for (slot, &content) in slots.zip(&contents) {
            let action = match content {
                SlotSource::Write(value) if self.table.value(value).0 == Ty::Int => {
                    Action::WriteTagged { slot, int: self.source(value) }
                }
                SlotSource::Write(value) => {
                    Action::Write { slot, object: self.source(value), moves: self.pass_on(value) }
                }
                SlotSource::WriteBorrowed(value, condition) => {
                    Action::WriteBorrowed { slot, object: self.source(value), condition: self.source(condition) }
                }
                SlotSource::ShadowedBorrowed(_, condition) => {
                    Action::Strengthen { slot, unless: self.source(condition) }
                }
                // A region that calls itself lends the function, and is about to leave as well.
                SlotSource::Original if slot >= 0 || !self.compiled.recurses || !layout().has_tags() => continue,
                SlotSource::Original | SlotSource::Shadowed(_) => {
                    Action::Strengthen { slot, unless: Source::Constant(0) }
                }
            };
            self.actions.push(action);
        }
        self.actions.push(Action::Position {
            instruction: self.instruction(frame, frame.offset),
            stack_end: contents.len() as SlotIndex - 1,
            return_offset: is_calling.then(|| frame.resume.wrapping_sub(frame.offset) as u16),
        });
    }
}
