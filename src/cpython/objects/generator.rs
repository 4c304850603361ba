//! Generators, coroutines and async generators, which share one layout.

use super::{Code, Function, Obj, ObjCell, Owned, object_view, operations};
use crate::cpython::memory::structs::{self, PyAsyncGenObject, PyGenObject};
use crate::cpython::memory::{Ptr, members};
use crate::cpython::{Frame, FrameMemory, HandledException, StackRef, Thread, c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::SendState;

object_view! {
    pub struct Generator(PyGenObject) if |object| {
        object.is_a(Known::Generator) || object.is_a(Known::Coroutine) || object.is_a(Known::AsyncGenerator)
    };
}

impl Generator {
    members! {
        /// One of the `FRAME_` constants.
        pub fn state, pub fn set_state: i64 = PyGenObject::gi_frame_state;
    }

    /// The object, if it is a generator or a coroutine.
    #[inline(always)]
    pub fn of(object: Obj) -> Option<Generator> {
        // SAFETY: it has just been checked.
        (object.is_a(Known::Generator) || object.is_a(Known::Coroutine)).then(|| unsafe { object.cast() })
    }

    #[inline(always)]
    pub fn owning(frame: Frame) -> Option<Generator> {
        // SAFETY: such a frame lies inside its generator.
        frame
            .is_generator()
            .then(|| Generator(unsafe { frame.0.ptr().byte_offset(-PyGenObject::gi_iframe.offset()).cast().live() }))
    }

    /// The class of what this code makes when it is called.
    #[inline]
    pub fn class_for(code: Code) -> Known {
        match (code.has_flag(Key::CO_COROUTINE), code.has_flag(Key::CO_ASYNC_GENERATOR)) {
            (true, _) => Known::Coroutine,
            (_, true) => Known::AsyncGenerator,
            _ => Known::Generator,
        }
    }

    /// What calling `function` makes, but for `code` and with no origin: the program may have changed the function's
    /// code, and switched the tracking of origins on, since the call that this stands for.
    ///
    /// # Safety
    ///
    /// The code is a generator's. The caller starts the frame before anything else sees the generator.
    pub unsafe fn allocate(function: Function, code: Code) -> Option<Owned<Generator>> {
        let thread = Thread::current(function.gil());
        let (own_code, depth) = (function.code(), thread.origin_tracking_depth());
        function.set_code(code);
        thread.set_origin_tracking_depth(0);
        // SAFETY: by the contract.
        let generator = unsafe { imports::_Py_MakeCoro(function) };
        thread.set_origin_tracking_depth(depth);
        function.set_code(own_code);
        generator
    }

    /// For a new one: writes the header of its frame. The caller sets the function and the slots.
    #[inline(always)]
    pub fn start_frame(self, code: Code, function: Function) -> Frame {
        FrameMemory(self.frame().0).write_header(code, Some(function), None, Key::FRAME_OWNED_BY_GENERATOR)
    }

    /// Its name and its qualified name.
    #[inline(always)]
    pub fn names<'a>(self) -> [&'a ObjCell; 2] {
        // SAFETY: each is a strong reference.
        [PyGenObject::gi_name, PyGenObject::gi_qualname].map(|member| unsafe { ObjCell::of(self.0.cell(member)) })
    }

    /// Whether it is a coroutine that knows where it was made. CPython leaves the member unset in a plain generator.
    #[inline(always)]
    pub fn has_origin(self) -> bool {
        !self.is_a(Known::Generator) && !self.0.get(PyGenObject::gi_origin_or_finalizer).is_null()
    }

    #[inline(always)]
    pub(in crate::cpython) fn clear_origin(self) {
        self.0.set(PyGenObject::gi_origin_or_finalizer, Ptr::NULL);
    }

    #[inline(always)]
    pub fn frame(self) -> Frame {
        Frame(self.0.embedded(PyGenObject::gi_iframe))
    }

    /// Its entry for the stack of exceptions that are being handled.
    #[inline(always)]
    pub fn handled(self) -> HandledException {
        HandledException(self.0.embedded(PyGenObject::gi_exc_state))
    }

    #[inline(always)]
    pub fn is_in(self, state: Key) -> bool {
        self.state() == c(state)
    }

    #[inline(always)]
    pub fn can_resume(self) -> bool {
        self.state() < c(Key::FRAME_SUSPENDED_YIELD_FROM_LOCKED)
    }

    /// What it is in `yield from` or `await` with, if that is a generator.
    #[inline(always)]
    pub fn delegate(self) -> Option<Generator> {
        if !self.is_in(Key::FRAME_SUSPENDED_YIELD_FROM) {
            return None;
        }
        // SAFETY: in this state the receiver lies under the top of the stack.
        Generator::of(unsafe {
            self.frame().stack_top().0.offset(-1 - c(Key::LOOP_POSITIONS)).cell().get().reference()?
        })
    }

    /// Pushes what is sent to it, and marks it as running.
    #[inline(always)]
    pub fn receive(self, sent: StackRef) {
        self.frame().push(sent);
        self.set_state(c(Key::FRAME_EXECUTING));
    }

    /// Puts its frame and its handled exception on top of the thread's. The frame is not made current.
    #[inline(always)]
    pub fn attach(self, thread: Thread, caller: Frame) {
        thread.set_handled(self.stack_on(caller, thread.handled()));
    }

    #[inline(always)]
    pub fn detach(self, thread: Thread) {
        thread.set_handled(self.unstack().1);
    }

    /// Links it to a frame and a stack of handled exceptions, and returns the new top of that stack.
    #[inline(always)]
    pub fn stack_on(self, caller: Frame, handled: HandledException) -> HandledException {
        self.handled().set_previous(Some(handled));
        self.frame().set_previous(Some(caller));
        self.handled()
    }

    /// Undoes [`Generator::stack_on`], and returns what that was given.
    #[inline(always)]
    pub fn unstack(self) -> (Frame, HandledException) {
        let below = self.frame().previous().zip(self.handled().previous()).expect("the generator is running");
        self.handled().set_previous(None);
        self.frame().set_previous(None);
        below
    }
}

object_view! {
    pub struct AsyncGenerator(PyAsyncGenObject) of AsyncGenerator;
}

impl AsyncGenerator {
    pub fn set_idle(self) {
        self.0.set(PyAsyncGenObject::ag_running_async, 0);
    }

    pub fn set_closed(self) {
        self.0.set(PyAsyncGenObject::ag_closed, 1);
    }
}

object_view! {
    /// What `async for` awaits in each round.
    pub struct AsyncSend(structs::AsyncSend) of AsyncSend;
}

impl AsyncSend {
    members! {
        pub fn generator: AsyncGenerator = structs::AsyncSend::generator;
        fn state, fn set_state: i64 = structs::AsyncSend::state;
        fn value: Option<Obj> = structs::AsyncSend::value;
    }

    /// It then goes without a warning.
    pub fn close(self) {
        self.set_state(SendState::Closed as i64);
    }

    /// Whether it has been awaited, and refers to nothing but its generator.
    #[inline]
    pub fn is_spent(self) -> bool {
        self.state() != SendState::Unstarted as i64 && self.value().is_none()
    }
}

object_view! {
    /// How an async generator marks what it yields.
    pub struct AsyncYield(structs::AsyncYield) of AsyncYield;
}

impl AsyncYield {
    members! {
        pub fn value: Obj = structs::AsyncYield::value;
    }

    pub fn wrapping(value: Obj) -> Option<Owned> {
        // SAFETY: this intrinsic takes any object.
        unsafe { operations::unary_intrinsic(Thread::current(value.gil()), c(Key::INTRINSIC_ASYNC_GEN_WRAP), value) }
    }
}
