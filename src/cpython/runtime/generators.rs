//! Resuming a generator that compiled code does not see through.

use std::sync::OnceLock;

use super::calls::{Entry, run_in_interpreter};
use super::frames;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::generator::Generator;
use crate::cpython::object::Obj;

static RESUME_FINDER: OnceLock<fn(Frame) -> Option<Entry>> = OnceLock::new();

/// `finder` is given a generator's frame with the sent value on its stack. If a region starts where the frame
/// continues, it makes the frame ready to enter that region.
pub fn set_resume_finder(finder: fn(Frame) -> Option<Entry>) {
    RESUME_FINDER.get_or_init(|| finder);
}

/// [`crate::codegen::Routine::Resume`]
pub(super) extern "C" fn resume(thread: Thread, generator: Obj, sent: StackRef) -> usize {
    let generator = Generator(generator);
    let frame = generator.frame();
    generator.receive(sent);
    generator.attach(thread, thread.frame());
    frames::link(thread, frame);
    RESUME_FINDER.get().and_then(|finder| finder(frame)).unwrap_or(run_in_interpreter)(frame, thread)
}
