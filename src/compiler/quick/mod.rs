//! The quick tier: a whole function, from its bytecode to machine code in one forward pass.
//!
//! ```text
//! instruction ─▶ the uops of each form ─▶ nodes ─▶ machine code
//!    walk.rs       machine.rs, stack.rs   node.rs    x86_64/
//! ```
//!
//! Quick code runs on the interpreter's own frame, and keeps every reference that the interpreter would. It assumes
//! nothing that it does not test, so a test that fails only leads to the instruction's next form. What is rare or long
//! is not in the code at all, but in the runtime's [shared paths](SharedPath).
//!
//! While it runs, the frame's stack pointer says that the stack is empty. Whenever the interpreter is to take over, the
//! code calls the runtime from a [`Point`], which says how to make the frame whole.

mod machine;
mod node;
mod primitives;
mod stack;
mod walk;
mod x86_64;

pub use walk::compile;
pub use x86_64::{CALL_SIZE, Stubs, link, patch_bytes, stubs};

use super::codegen::Addresses;
use super::trace::Position;
use crate::layout::Layout;
use crate::uops::enums::SharedPath;
use crate::uops::{Instruction, Known, Probe};

/// A [`Point`] has a bit for each slot of the stack.
pub const MAX_STACK_SIZE: usize = u32::BITS as usize;

/// Calls within quick code ask for room on the C stack only at one in so many levels of recursion.
const STACK_CHECK_INTERVAL: u8 = 16;

/// One instruction, as the bytecode compiler wrote it.
#[derive(Clone, Copy, Debug)]
pub struct Bytecode {
    pub instruction: Option<Instruction>,
    pub oparg: u32,
    pub position: Position,
}

/// A place at which the code can be entered with a frame that has come there.
#[derive(Clone, Copy, Debug)]
pub struct Entrance {
    pub offset: u32,
    /// The address of a `u32` that each arrival counts down. When it runs out, the code departs as [`Departure::Hot`].
    pub counter: usize,
}

pub struct Function {
    pub layout: &'static Layout,
    pub instructions: Vec<Bytecode>,
    /// The address of the first code unit. All the units must have the same high 32 bits in theirs.
    pub first_unit: usize,
    /// Of the code object.
    pub address: usize,
    pub is_immortal: bool,
    /// With `*args` and `**kwargs`.
    pub parameter_count: u32,
    pub local_count: u32,
    /// In words.
    pub frame_size: u32,
    /// In the order of their offsets.
    pub entrances: Vec<Entrance>,
    /// The offset of each exception handler, and the depth of the stack there.
    pub handlers: Vec<(u32, u32)>,
}

/// What a probe has found.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Number(i64),
    /// `is_immortal` and `class` may be left unknown.
    Object {
        address: usize,
        is_immortal: bool,
        class: Option<Known>,
    },
}

/// The rare cases of pushing and popping a frame. Each is a C function that gives a completion.
#[derive(Clone, Copy, Debug)]
pub enum FramePath {
    /// Takes the place of the whole call, with the same arguments.
    Push,
    /// `(frame, thread, result)`: ends a frame that has a frame object.
    End,
    /// `(frame, thread, result)`: lets go of the code of a frame that holds nothing else, and pops that.
    Pop,
}

/// The process that the code is for.
pub trait Host: Addresses {
    /// `None` declines the form that asks. An argument that is not a constant is `None`.
    fn answer(&self, probe: Probe, at: &Bytecode, args: &[Option<i64>]) -> Option<Answer>;
    /// The address of a C function that takes a pointer to stack slots, an argument and the thread.
    fn shared_path(&self, path: SharedPath, argument: Option<i64>) -> usize;
    fn frame_path(&self, path: FramePath) -> usize;
    /// Whether a direct call from the code will reach the address.
    fn is_near(&self, address: usize) -> bool;
}

/// Why quick code calls on the runtime to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// The frame's instruction has raised.
    Raised,
    /// The instruction at the offset has raised an exception again, with the traceback that it has.
    Reraised,
    /// A shared path has given a completion that is no result, which is in the accumulator.
    Incomplete,
    /// The interpreter is to run the instruction at the offset.
    Exit,
    /// The same, and the accumulator holds the word for the top of the stack.
    ExitWithWord,
    /// The same, and the accumulator says whether that is `True` or `False`.
    ExitWithFlag,
    /// The counter of the entrance at the offset has run out. The code can go on from here.
    Hot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// Where its call returns to, counted from the start of the code.
    pub position: u32,
    pub departure: Departure,
    /// In the bytecode.
    pub offset: u32,
    /// The values on the stack, not counting one in the accumulator.
    pub depth: u8,
    /// A bit for each of those whose slot was never written. They are borrowed, and are about to be discarded.
    pub unwritten: u32,
}

/// Where a direct call or jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    Address(usize),
    /// The stub that frees an object and preserves every register.
    Free,
    /// The stub through which a [`Point`] calls the runtime.
    Depart,
}

#[derive(Debug, Default)]
pub struct Generated {
    pub bytes: Vec<u8>,
    /// How many of them come before the cold code.
    pub hot_size: usize,
    /// The position of each direct call's operand, for [`link`].
    pub calls: Vec<(u32, Callee)>,
    /// In the order of their positions.
    pub points: Vec<Point>,
    /// Points that have no call yet, in the same order. Writing one before each position stops all running code at the
    /// end of its instruction, so the code never has to ask whether a tracing tool has been switched on.
    pub patch_points: Vec<Point>,
    /// For each of the function's entrances that can be reached: its offset, and where to call the code.
    pub entrances: Vec<(u32, u32)>,
    /// The same for a frame at offset 0. The code's first byte is the way in for a call that has no frame yet.
    pub start: u32,
    /// For each handler: its offset, and where to jump to.
    pub handlers: Vec<(u32, u32)>,
}
