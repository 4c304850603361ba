//! What keeps a hidden frame from those who walk a thread's frames.
//!
//! Most skip a frame that has not reached its `RESUME`. But `faulthandler` and the samplers that read another
//! process skip only the frames with which C code enters the interpreter, so a hidden frame is given their owner.
//! CPython must then neither run it nor return to it, which is why [`super::interpreter`] does.
//!
//! Other C code, such as `sys._getframe` and `TypeVar`, takes the current frame as it finds it. So a hidden frame steps
//! aside while it calls or iterates. For what else it may run, such as a finalizer, it has its caller's function,
//! globals and `__future__` flags.

use crate::cpython::frame::{Frame, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::c;
use crate::layout::Key;
use crate::uops::Known;

impl Frame {
    /// The owner of a new frame on the data stack. One without a function stands for a frame of CPython's own.
    #[inline]
    pub fn owner_for(code: Obj, function: Obj) -> u8 {
        let is_hidden = code.is_hidden_code() && function.is_a(Known::Function);
        c(if is_hidden { Key::FRAME_OWNED_BY_INTERPRETER } else { Key::FRAME_OWNED_BY_THREAD }) as u8
    }

    #[inline]
    fn has_interpreter_as_owner(self) -> bool {
        i64::from(self.get::<u8>(Key::_PyInterpreterFrame_owner)) == c(Key::FRAME_OWNED_BY_INTERPRETER)
    }

    #[inline]
    pub fn is_hidden(self) -> bool {
        self.has_interpreter_as_owner() && !self.is_entry()
    }

    /// Whether it marks where C code has entered the interpreter, or is the bottom of the stack. Those have no code.
    #[inline]
    pub fn is_entry(self) -> bool {
        self.has_interpreter_as_owner() && self.code().present().is_none_or(|code| code.is(Known::None))
    }

    /// Makes a hidden frame one that CPython can run and end.
    #[inline]
    pub fn reveal(self) {
        if self.is_hidden() {
            self.set(Key::_PyInterpreterFrame_owner, c(Key::FRAME_OWNED_BY_THREAD) as u8);
        }
    }
}

impl Thread {
    /// Runs C code with the topmost frame that is not hidden as the current one.
    #[inline(always)]
    pub fn without_hidden_frames<R>(self, run: impl FnOnce() -> R) -> R {
        let top = self.frame();
        if top.has_interpreter_as_owner() {
            self.skip_hidden_frames();
        }
        let result = run();
        self.set(Key::PyThreadState_current_frame, top);
        result
    }

    #[cold]
    fn skip_hidden_frames(self) {
        while self.frame().is_hidden() {
            self.set(Key::PyThreadState_current_frame, self.frame().previous());
        }
    }
}
