//! The evaluator: the generated uop bodies, run on a live frame.
//!
//! It runs one expansion of one instruction. Until that has passed its last guard nothing may have
//! changed, so pushes and pops go to an overlay, which is either committed or dropped.
//!
//! Each word of the overlay is as strong or as borrowed as in the interpreter, and whatever else the body has come by is
//! held until the instruction ends. Those held references go first, so that an object's last one is given up where the
//! interpreter would give it up.

mod frames;
mod generators;
mod helpers;
mod machine;
mod primitives;
mod references;
mod value;

use smallvec::SmallVec;
pub use value::Value;

use super::probes::{self, Context};
use crate::compiler::trace::Position;
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{Frame, Obj, Owned, OwnedRef, StackRef, Thread};
use crate::layout::Key;
use crate::reasons::Reason;
use crate::runtime::{self, unwinding::Cause};
use crate::uops::{self, Flow, Opcode, Probe, Stop};

/// A probe's answer.
#[derive(Debug)]
pub enum Observation {
    Number(i64),
    /// An int is to be unboxed to 64 bits. As an operand this is 1.
    Wide,
    Object(Owned),
}

/// Where the operands of uops come from.
pub enum Operands<'a> {
    /// The probes are asked, and each answer is noted with the index of its uop.
    Probed(&'a Context<'a>, &'a mut Vec<(usize, Observation)>),
    /// They are those of a step that was recorded earlier.
    Replayed(std::slice::Iter<'a, u64>),
    Asked(&'a mut Oracle<'a>),
}

/// Answers in place of a probe, given the index of the uop, the probe, its arguments, and whether it gives an object.
pub type Oracle<'a> = dyn FnMut(usize, Probe, &[u64], bool) -> Option<u64> + 'a;

/// How an instruction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The thread's current frame goes on at this instruction.
    Next(InstrPtr),
    /// The same, but a uop branched.
    Taken(InstrPtr),
    /// It would end the outermost frame, which is left to the interpreter. Nothing has changed.
    Leaves,
    /// An exception is set.
    Raised { cause: Cause },
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub ending: Ending,
    /// Letting go of a value ran foreign code.
    pub finalizes: bool,
    /// The number of frames pushed, less the number popped.
    pub depth_change: i32,
    /// It raised at a point that more probes may follow, so its operands may be too few for another run.
    pub is_cut_short: bool,
}

/// Why an expansion did not run. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Another expansion may do better.
    Guard,
    /// None will.
    Stuck(Reason),
    /// The uops ask for something impossible.
    Malformed(&'static str),
}

/// A reference on its way out.
enum Dying {
    /// Until the overlay is committed it still belongs to the real stack.
    OnStack(StackRef),
    Taken(OwnedRef),
}

impl Dying {
    fn word(&self) -> StackRef {
        match self {
            Dying::OnStack(word) => *word,
            Dying::Taken(taken) => taken.get(),
        }
    }
}

/// Dropping it gives up whatever was not committed, in the order of its fields.
pub struct Evaluator<'a> {
    thread: Thread,
    frame: Frame,
    /// The frame that the instruction may not end.
    root: Frame,
    position: Position,
    operands: Operands<'a>,
    uop: usize,
    /// The frame's locals, and what is left of the real stack.
    slots_left: usize,
    /// Values that were overwritten or dropped. They go before the popped ones.
    displaced: SmallVec<[Dying; 4]>,
    popped: SmallVec<[Dying; 4]>,
    pushed: SmallVec<[OwnedRef; 4]>,
    held: SmallVec<[Owned; 8]>,
    /// What the running uop has popped, top first.
    inputs: SmallVec<[StackRef; 8]>,
    /// The values that the running uop's next slots are to borrow.
    lent: SmallVec<[Obj; 4]>,
    /// An instance that was allocated for a call which may yet be refused.
    unborn: Option<Obj>,
    next: InstrPtr,
    depth_change: i32,
    attends_to_events: bool,
    leaves: bool,
    /// It has done something that no guard or probe may follow.
    is_past_guards: bool,
    /// Of the exception, should there be one.
    cause: Cause,
    finalizes: bool,
}

impl<'a> Evaluator<'a> {
    /// Puts the thread's current frame at the instruction at `position`.
    ///
    /// # Safety
    ///
    /// It is run once, with a whole expansion of an instruction whose operands the frame has as the bytecode compiler
    /// promises. Answers that do not come from the probes must be ones that they could have given.
    pub unsafe fn new(thread: Thread, root: Frame, position: Position, operands: Operands<'a>) -> Evaluator<'a> {
        let frame = thread.frame();
        // The step that begins a trace stands for no instruction.
        if position.end != position.start {
            frame.set_instruction(frame.code().instruction(position.offset));
        }
        Evaluator {
            thread,
            frame,
            root,
            position,
            operands,
            uop: 0,
            slots_left: frame.slots_in_use(),
            pushed: SmallVec::new(),
            held: SmallVec::new(),
            displaced: SmallVec::new(),
            popped: SmallVec::new(),
            inputs: SmallVec::new(),
            lent: SmallVec::new(),
            unborn: None,
            next: frame.code().instruction(position.end),
            depth_change: 0,
            attends_to_events: false,
            leaves: false,
            is_past_guards: false,
            cause: Cause::Instruction,
            finalizes: false,
        }
    }

    pub fn run(&mut self, uops: impl Iterator<Item = (Opcode, i64)>) -> Result<Outcome, Refusal> {
        let flow = uops.enumerate().try_for_each(|(index, (opcode, oparg))| {
            self.uop = index;
            self.inputs.clear();
            self.lent.clear();
            uops::execute(self, opcode, oparg)
        });
        let is_cut_short = flow == Err(Stop::Raised) && !self.is_past_guards;
        let mut ending = match flow {
            Ok(()) => Ending::Next(self.next),
            Err(Stop::Branched) if self.leaves => Ending::Leaves,
            Err(Stop::Branched) => Ending::Taken(self.next),
            Err(Stop::Raised) => Ending::Raised { cause: self.cause },
            Err(Stop::Guard) => return Err(Refusal::Guard),
            Err(Stop::Abandoned(reason)) => return Err(Refusal::Stuck(reason)),
            Err(Stop::Malformed(problem)) => return Err(Refusal::Malformed(problem)),
        };
        if ending != Ending::Leaves {
            self.commit();
            if flow != Err(Stop::Raised) && self.attends_to_events && self.events_raise() {
                ending = Ending::Raised { cause: Cause::Instruction };
            }
        }
        Ok(Outcome { ending, finalizes: self.finalizes, depth_change: self.depth_change, is_cut_short })
    }

    fn events_raise(&self) -> bool {
        // An interrupt straight after `__enter__` would skip `__exit__`, so the interpreter puts it off.
        let follows_enter =
            || self.frame.offset().checked_sub(1).is_some_and(|at| self.frame.code().unit(at).is(Key::op_LOAD_SPECIAL));
        self.thread.has_events() && !follows_enter() && self.thread.events_raise()
    }

    fn write_overlay(&mut self) {
        self.frame.set_slots_in_use(self.slots_left);
        self.slots_left += self.pushed.len();
        self.pushed.drain(..).for_each(|word| self.frame.push(word.leak()));
        for dying in self.displaced.iter_mut().chain(&mut self.popped) {
            if let Dying::OnStack(word) = *dying {
                // SAFETY: the real stack no longer has it.
                *dying = Dying::Taken(unsafe { word.assume_owned() });
            }
        }
        self.unborn = None;
    }

    /// Writes the overlay to the frame, and lets go of everything that the instruction is done with.
    fn commit(&mut self) {
        self.is_past_guards = true;
        self.write_overlay();
        self.held.drain(..).for_each(|object| self.finalizes |= runtime::release(object));
        for dying in self.displaced.drain(..).chain(self.popped.drain(..)) {
            if let Dying::Taken(word) = dying {
                self.finalizes |= close(word);
            }
        }
    }

    /// Keeps a reference until the instruction ends.
    fn hold(&mut self, object: Option<Owned>) -> Value {
        let value = object.as_deref().copied().into();
        self.held.extend(object.filter(|object| !object.is_immortal()));
        value
    }

    /// Keeps a borrowed object alive until the instruction ends.
    fn pin(&mut self, object: Option<Obj>) -> Value {
        self.hold(object.map(Obj::new_ref))
    }

    /// The word `depth` below the top of the stack as the overlay has it.
    fn stack_word(&self, depth: usize) -> Flow<StackRef> {
        let Some(below) = depth.checked_sub(self.pushed.len()) else {
            return Ok(self.pushed[self.pushed.len() - 1 - depth].get());
        };
        let index = self.slots_left.checked_sub(below + 1).filter(|&index| index >= self.frame.code().local_count());
        // SAFETY: the slot is in use.
        index.map(|index| unsafe { self.frame.slot(index as i64) }.get()).ok_or(Stop::Abandoned(Reason::StackUnderflow))
    }

    fn observe(&mut self, probe: Probe, args: &[Value], is_object: bool) -> Flow<u64> {
        let bits = || args.iter().map(|value| value.bits).collect::<SmallVec<[u64; 8]>>();
        match &mut self.operands {
            Operands::Replayed(operands) => operands.next().copied().ok_or(Stop::Guard),
            Operands::Probed(context, observations) => {
                // SAFETY: the uop has come this far, and an answer that is declared as an object is one.
                let (answer, object) = unsafe {
                    let answer = probes::ask(probe, context, &bits()).ok_or(Stop::Guard)?;
                    (answer, is_object.then(|| Obj::at(answer as usize).new_ref()))
                };
                let is_wide = probe == Probe::IsWide && answer == 1;
                let number = if is_wide { Observation::Wide } else { Observation::Number(answer as i64) };
                observations.push((self.uop, object.map_or(number, Observation::Object)));
                Ok(answer)
            }
            Operands::Asked(oracle) => oracle(self.uop, probe, &bits(), is_object).ok_or(Stop::Guard),
        }
    }
}

/// Gives up a word's reference, and says whether that ran foreign code.
fn close(word: OwnedRef) -> bool {
    word.into_strong().is_some_and(runtime::release)
}

impl Drop for Evaluator<'_> {
    fn drop(&mut self) {
        self.unborn.into_iter().for_each(Obj::skip_finalizer);
    }
}
