//! The recorder: runs the program for a while with the evaluator, and notes how each instruction went.
//!
//! Where the recording already has steps for an instruction it tries those first, as compiled code would, and adds one
//! only if they all refuse. The program may re-enter the recorder from inside any instruction, so the recording is
//! never borrowed while one runs.

mod code_facts;
pub mod constants;
pub mod evaluator;
mod forms;
mod inlining;
mod live_recording;
pub mod probes;
mod steps;

use std::rc::Rc;
use std::sync::Arc;

pub use code_facts::CodeFacts;
pub use live_recording::LiveRecording;
pub use steps::{Departure, Halt, Recorder, Start};

use crate::compiler::trace::{Link, StepId, Uop};
use crate::cpython::bytecode::{Decoded, InstrPtr};
use crate::cpython::{Code, Frame, Thread};
use crate::policy::inlining::Callee;
use crate::uops::Expansion;

/// The decisions that the recorder leaves to whoever runs it.
pub trait Guide {
    fn facts(&self, code: Code) -> Rc<CodeFacts>;

    /// The uops for a new step, which other steps may have too.
    fn share(&self, uops: Vec<Uop>) -> Arc<[Uop]>;

    /// Invalidates the recording if a tool has started, and CPython has not said so.
    fn notice_tools(&self);

    /// The recorder has come into a frame of this code.
    fn entered(&self, code: Code);

    /// Whether it may add this link, which leads to `next` in the current frame. If not, it stops there.
    fn allows_link(&self, live: &LiveRecording, from: (StepId, Link), thread: Thread, next: InstrPtr) -> bool;

    /// Whether the user keeps the frame's code interpreted.
    fn is_excluded(&self, frame: Frame) -> bool;

    /// Whether it is to follow a call into `code`, when the recording of `root` has so many steps.
    fn inlines(&self, root: Code, code: Code, callee: Callee, steps: usize) -> bool;

    /// It needs a new step for the frame's instruction.
    fn meets(&self, frame: Frame, instruction: &Decoded);

    /// That instruction, of the code with this version, has run by this expansion.
    fn expanded(&self, code_version: u32, instruction: &Decoded, expansion: &Expansion);
}
