//! Running a generator's region for a caller in C, such as `str.join` or a task of `asyncio`.

use super::Jit;
use crate::cpython::generator_slots::Resumer;
use crate::cpython::{Generator, Obj, Owned, Thread};
use crate::runtime::{Completion, resume_natively, unwinding};

impl Resumer for Jit {
    #[inline(always)]
    fn resume(thread: Thread, generator: Generator, sent: Obj) -> Option<Option<Owned>> {
        // A yield tells the frame below where to go on. That is meant for a caller in Python, and this one is in a call.
        let caller = thread.frames().next()?;
        let return_offset = caller.return_offset();
        let jit = Jit::of(thread.gil());
        let has_new_tool =
            || jit.attachment().tool_version().is_some_and(|known| known != thread.interpreter().tool_version());
        let completion = match resume_natively(thread, generator, sent, has_new_tool)? {
            Completion::Resume(next) => jit.finish_frames(generator.frame(), next, thread, |_| true),
            other => other,
        };
        caller.set_return_offset(return_offset);
        jit.native_resumptions.update(|count| count + 1);
        Some(match completion {
            Completion::Returned(result) => Some(result),
            _ => (unwinding::forget_failed_call(thread), None).1,
        })
    }
}
