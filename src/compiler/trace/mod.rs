//! Traces: recorded code as plain data.
//!
//! A trace is a graph of steps. A step is one way in which one bytecode instruction was seen to
//! run, as uops. A run of the recorder adds a chain of steps, which ends where it meets a step that
//! is already there, so loops and the paths that join them need no other notation.

mod constants;
mod recording;
pub mod text;
mod uop_table;

use std::sync::Arc;

pub use constants::{Code, ConstId, Constant, Constants, Content, Operand};
pub use recording::{CallPath, ProgramPoint, RecordedStep, Recording, StepContext};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
pub use uop_table::UopTable;

use crate::layout::{Key, Layout};
use crate::uops::Opcode;

/// For estimates of memory: about what the allocator adds to a block.
pub const ALLOCATION_OVERHEAD: usize = 16;

/// About how many bytes a hash table takes that has room for `capacity` entries.
pub fn table_bytes<Entry>(capacity: usize) -> usize {
    if capacity == 0 {
        0
    } else {
        2 * ALLOCATION_OVERHEAD + (capacity + capacity.div_ceil(7)) * (size_of::<Entry>() + 1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Uop {
    pub opcode: Opcode,
    pub oparg: u32,
    /// What the uop's probes observed, in the order in which its body asks.
    pub operands: SmallVec<[Operand; 2]>,
}

impl Uop {
    /// Whether it resumes a generator that is not inlined.
    pub fn resumes_as_call(&self) -> bool {
        matches!(self.opcode, Opcode::SendGenCall | Opcode::ForIterGenCall)
    }

    /// For the uop that starts a callee: whether that is run as a call, and not inlined.
    pub fn runs_as_call(&self) -> Option<bool> {
        match (self.opcode, self.operands.first()) {
            (Opcode::ResumeCheck, Some(&Operand::Int(answer))) => Some(answer != 0),
            _ => None,
        }
    }
}

/// Where an instruction lies in its code object, in code units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Its first `EXTENDED_ARG` prefix, if it has any. The interpreter resumes here.
    pub start: u32,
    /// The instruction itself. Tracebacks point here.
    pub offset: u32,
    /// The instruction after it.
    pub end: u32,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepId(pub u32);

impl StepId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A way to leave a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Link {
    /// Its uops ran to their end.
    Next,
    /// One of them branched.
    Taken,
    /// A guard failed, so the same instruction is tried in another way.
    Retry,
    /// It raised an exception, and [`Step::catch`] says where that is handled.
    Raised,
}

impl Link {
    pub const ALL: [Link; Link::COUNT] = [Link::Next, Link::Taken, Link::Retry, Link::Raised];
    pub const COUNT: usize = 4;
}

/// The handler that an exception reaches, once the frames above it have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Catch {
    /// Counted from the outermost frame.
    pub frame: u32,
    /// How much of that frame's stack is kept.
    pub depth: u32,
    /// The handler is given the offset at which the frame was, under the exception.
    pub with_offset: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub uops: Arc<[Uop]>,
    pub code: ConstId,
    pub position: Position,
    /// Indexed by [`Link`]. Where there is no step, the interpreter takes over.
    pub links: [Option<StepId>; Link::COUNT],
    /// How often each link was seen to be followed, by the recorder or as an exit.
    pub counts: [u32; Link::COUNT],
    pub catch: Option<Catch>,
    /// Letting go of a value here was seen to run foreign code, such as a finalizer.
    pub finalizes: bool,
}

impl Step {
    pub fn new(uops: Arc<[Uop]>, code: ConstId, position: Position) -> Step {
        Step {
            uops,
            code,
            position,
            links: [None; Link::COUNT],
            counts: [0; Link::COUNT],
            catch: None,
            finalizes: false,
        }
    }

    pub fn link(&self, link: Link) -> Option<StepId> {
        self.links[link as usize]
    }

    pub fn successors(&self) -> impl DoubleEndedIterator<Item = StepId> {
        self.links.into_iter().flatten()
    }

    /// Whether this is the start of a function that is not inlined.
    pub fn runs_as_call(&self) -> bool {
        matches!(&*self.uops, [uop] if uop.runs_as_call() == Some(true))
    }

    /// Whether this is the jump back to the head of a loop.
    pub fn closes_loop(&self) -> bool {
        closes_loop(&self.uops)
    }
}

fn closes_loop(uops: &[Uop]) -> bool {
    matches!(uops, [poll, jump] if poll.opcode == Opcode::CheckPeriodic && jump.opcode == Opcode::JumpBackwardNoInterrupt)
}

/// The input of the optimizer. It starts at step 0, in a real frame of that step's code.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    layout: &'static Layout,
    constants: Constants,
    stack_depth: u32,
    steps: Vec<Step>,
}

impl Trace {
    /// Checks that every index refers to something.
    pub fn new(
        layout: &'static Layout,
        constants: Constants,
        stack_depth: u32,
        steps: Vec<Step>,
    ) -> Result<Trace, &'static str> {
        let exists = |id: ConstId| (id.0 as usize) < constants.count();
        if steps.is_empty() {
            return Err("a trace needs at least one step");
        }
        for step in &steps {
            if step.successors().any(|next| next.index() >= steps.len()) {
                return Err("a step links to one that does not exist");
            }
            if !exists(step.code) || constants.code(step.code).is_none() {
                return Err("a step's code is not a code object");
            }
            let mut operands = step.uops.iter().flat_map(|uop| &uop.operands);
            if operands.any(|operand| matches!(*operand, Operand::Const(id) if !exists(id))) {
                return Err("an operand names a constant that does not exist");
            }
        }
        Ok(Trace { layout, constants, stack_depth, steps })
    }

    pub fn layout(&self) -> &'static Layout {
        self.layout
    }

    pub fn constants(&self) -> &Constants {
        &self.constants
    }

    /// How many values are on the frame's stack at the start.
    pub fn stack_depth(&self) -> u32 {
        self.stack_depth
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }

    /// What a frame's `instr_ptr` holds at an offset in a code object.
    pub fn instruction_address(&self, code: ConstId, offset: u32) -> i64 {
        self.constants[code].address as i64
            + self.layout.get(Key::PyCodeObject_co_code_adaptive)
            + 2 * i64::from(offset)
    }

    pub fn uop_count(&self) -> usize {
        self.steps.iter().map(|step| step.uops.len()).sum()
    }
}
