//! Finds a step's operands among the stand-ins, as the recorder found them among the program's objects.

use std::rc::Rc;

use smallvec::smallvec;

use super::{Linked, execute};
use crate::assumptions::Dependent;
use crate::compiler::trace::{ConstId, Constants, Content, Link, Operand, Step, Trace, Uop};
use crate::cpython::{Frame, Gil, Int, Obj, Owned, RangeIterator, Thread, new_iterators};
use crate::recorder::CodeFacts;
use crate::recorder::constants::{Interner, known_table};
use crate::recorder::evaluator::{Operands, Outcome, Refusal};
use crate::recorder::probes::{self, Context, Retained};
use crate::uops::{Opcode, Probe};

pub struct Linker {
    dependent: Rc<Dependent>,
    retained: Rc<Retained>,
    interner: Interner,
    pub constants: Constants,
    /// Keeps the constants' addresses from being reused.
    held: Vec<Owned>,
    /// A range iterator that counts down the rounds that native code has left.
    fuel: Owned<RangeIterator>,
}

/// Whether a uop is sound with any answer, because it guards it or, as stand-ins are inert, it holds anyway. There the
/// file's answer is kept, which makes the step the one that was recorded.
fn is_choice(probe: Probe) -> bool {
    matches!(
        probe,
        Probe::Holds
            | Probe::IsA
            | Probe::IsWide
            | Probe::IsMachineInt
            | Probe::SharedNumberKind
            | Probe::ClosesSilently
            | Probe::KeepsArguments
            | Probe::IsLaterForm
            | Probe::AreTemporaries
    )
}

/// Compiled code checks an int's width only while it is boxed, so a step that meets a wide one
/// must allow for it, or the two runs would part.
fn needs_widening(probe: Probe, args: &[u64]) -> bool {
    // SAFETY: that probe takes an object.
    probe == Probe::IsWide
        && unsafe { Obj::at(args[0] as usize) }.downcast::<Int>().is_some_and(|int| int.digit_count().abs() > 1)
}

impl Linker {
    /// It fails only for lack of memory.
    pub fn new(gil: Gil, dependent: Dependent) -> Option<Linker> {
        let (interner, fuel) = (Interner::new(gil), new_iterators::range_iterator(gil, 0, 1, 0)?);
        Some(Linker {
            dependent: Rc::new(dependent),
            retained: Rc::default(),
            interner,
            constants: known_table(gil),
            held: Vec::new(),
            fuel,
        })
    }

    fn intern(&mut self, object: Obj) -> ConstId {
        let count = self.constants.count();
        let id = self.interner.intern(&self.dependent, &mut self.constants, object);
        if self.constants.count() > count {
            self.held.push(object.new_ref());
        }
        id
    }

    /// Whether a stand-in looks like one of the file's constants.
    pub fn is_like(&mut self, object: Obj, recorded: ConstId, file: &Trace) -> bool {
        let id = self.intern(object);
        match (&self.constants[id].content, &file.constants()[recorded].content) {
            (Content::Code(ours), Content::Code(theirs)) => {
                ours.name == theirs.name && [0, ours.first_line].contains(&theirs.first_line)
            }
            (Content::Class { name: ours, .. }, Content::Class { name: theirs, .. }) => ours == theirs,
            (Content::Float(ours), Content::Float(theirs)) => ours.to_bits() == theirs.to_bits(),
            (ours, theirs) => ours == theirs,
        }
    }

    pub fn fuel_uop(&mut self) -> Uop {
        Uop { opcode: Opcode::SpendFuel, oparg: 0, operands: smallvec![Operand::Const(self.intern(*self.fuel.get()))] }
    }

    pub fn refuel(&self, rounds: i64) {
        self.fuel.set_items_left(rounds);
    }

    /// Runs a step for the first time. The error says whether a probe declined.
    pub fn link(&mut self, step: &Step, file: &Trace, root: Frame) -> Result<(Outcome, Linked), (Refusal, bool)> {
        let (thread, frame) = (Thread::current(root.gil()), Thread::current(root.gil()).frame());
        let (code, dependent, retained) = (self.intern(*frame.code()), self.dependent.clone(), self.retained.clone());
        let (stack_tags, runs_as_call) = (frame.stack_tags().unwrap_or_default(), step.runs_as_call());
        let context = Context {
            thread,
            frame,
            facts: &CodeFacts::new(frame.code()),
            dependent: &dependent,
            retained: &retained,
            runs_as_call,
            inlines_generator: true,
            starts_function: false,
            wide: false,
            stack_tags,
        };
        let mut uops: Vec<Uop> = step.uops.iter().map(|uop| Uop { operands: smallvec![], ..*uop }).collect();
        let (mut operands, mut declined) = (Vec::new(), false);
        let mut ask = |index: usize, probe: Probe, args: &[u64], is_object: bool| {
            let recorded = step.uops[index].operands.get(uops[index].operands.len()).copied();
            let answer = match recorded {
                Some(Operand::Int(choice)) if is_choice(probe) && !needs_widening(probe, args) => Some(choice as u64),
                // It reads the loop's bytecode, which a stand-in lacks. Zero is sound for any loop.
                _ if probe == Probe::HoldsAllParts => Some(0),
                // SAFETY: the evaluator passes what the uop's body does.
                _ => unsafe { probes::ask(probe, &context, args) },
            };
            declined |= answer.is_none();
            // SAFETY: the evaluator says whether the probe gives an object, which no choice is.
            let (answer, object) =
                (answer?, answer.filter(|_| is_object).map(|bits| unsafe { Obj::at(bits as usize) }));
            // A step is for the class or function that it was recorded for. Other objects may be opaque here.
            if let (Some(object), Some(Operand::Const(recorded))) = (object, recorded)
                && (step.link(Link::Retry).is_some()
                    || matches!(file.constants()[recorded].content, Content::Code(_) | Content::Class { .. }))
            {
                self.is_like(object, recorded, file).then_some(())?;
            }
            let operand = object.map_or(Operand::Int(answer as i64), |object| Operand::Const(self.intern(object)));
            uops[index].operands.push(operand);
            operands.push(answer);
            Some(answer)
        };
        let outcome = execute(step, root, Operands::Asked(&mut ask)).map_err(|refusal| (refusal, declined))?;
        Ok((outcome, Linked { uops: uops.into(), code, operands, finalizes: step.finalizes }))
    }

    /// Runs a linked step. Gives the step anew if it had to be widened.
    pub fn rerun(&self, step: &Step, linked: &Linked, root: Frame) -> Result<(Outcome, Option<Linked>), Refusal> {
        let (mut operands, mut widened) = (linked.operands.iter().enumerate(), Vec::new());
        let mut ask = |_: usize, probe: Probe, args: &[u64], _: bool| {
            let (index, &operand) = operands.next()?;
            let widens = operand == 0 && needs_widening(probe, args);
            widened.extend(widens.then_some(index));
            Some(if widens { 1 } else { operand })
        };
        let outcome = execute(step, root, Operands::Asked(&mut ask))?;
        Ok((outcome, (!widened.is_empty()).then(|| widen(linked, &widened))))
    }
}

fn widen(linked: &Linked, indices: &[usize]) -> Linked {
    let (mut uops, mut operands) = (linked.uops.to_vec(), linked.operands.clone());
    for (index, operand) in uops.iter_mut().flat_map(|uop| &mut uop.operands).enumerate() {
        if indices.contains(&index) {
            (*operand, operands[index]) = (Operand::Int(1), 1);
        }
    }
    Linked { uops: uops.into(), operands, ..*linked }
}
