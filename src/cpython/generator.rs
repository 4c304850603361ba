//! Generators, coroutines and async generators, which share one layout.

use super::bytecode::has_flag;
use super::frame::{Frame, StackRef, Thread};
use super::object::Obj;
use super::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    fn _PyAsyncGenValueWrapperNew(thread: Thread, value: Obj) -> Obj;
}

#[derive(Clone, Copy, Debug)]
pub struct Generator(pub Obj);

impl Generator {
    /// The object, if it is a generator or a coroutine.
    #[inline]
    pub fn of(object: Obj) -> Option<Generator> {
        (object.is_a(Known::Generator) || object.is_a(Known::Coroutine)).then_some(Generator(object))
    }

    /// The class of what this code makes when it is called.
    #[inline]
    pub fn class_for(code: Obj) -> Known {
        match (has_flag(code, Key::CO_COROUTINE), has_flag(code, Key::CO_ASYNC_GENERATOR)) {
            (true, _) => Known::Coroutine,
            (_, true) => Known::AsyncGenerator,
            _ => Known::Generator,
        }
    }

    /// How an async generator marks what it yields. Null if there is no memory.
    pub fn wrap_yield(value: Obj) -> Obj {
        _PyAsyncGenValueWrapperNew(Thread::current(), value)
    }

    pub fn owning(frame: Frame) -> Option<Generator> {
        let is_owned = i64::from(frame.get::<u8>(Key::_PyInterpreterFrame_owner)) == c(Key::FRAME_OWNED_BY_GENERATOR);
        is_owned.then(|| Generator::around(frame))
    }

    /// For a frame that is known to be a generator's.
    #[inline]
    pub fn around(frame: Frame) -> Generator {
        Generator(Obj(frame.offset(-c(Key::PyGenObject_gi_iframe))))
    }

    /// What it is in `yield from` or `await` with, if that is a generator.
    #[inline]
    pub fn delegate(self) -> Option<Generator> {
        if self.state() != c(Key::FRAME_SUSPENDED_YIELD_FROM) {
            return None;
        }
        let top: Ptr = self.frame().get(Key::_PyInterpreterFrame_stackpointer);
        Generator::of(top.offset(-2 * size_of::<StackRef>() as i64).read::<StackRef>().object())
    }

    #[inline]
    pub fn frame(self) -> Frame {
        Frame(self.0.at(Key::PyGenObject_gi_iframe))
    }

    #[inline]
    pub fn state(self) -> i64 {
        self.0.get::<i8>(Key::PyGenObject_gi_frame_state).into()
    }

    #[inline]
    pub fn set_state(self, state: i64) {
        self.0.set(Key::PyGenObject_gi_frame_state, state as i8);
    }

    #[inline]
    pub fn can_resume(self) -> bool {
        self.state() < c(Key::FRAME_SUSPENDED_YIELD_FROM_LOCKED)
    }

    /// Pushes what is sent to it, and marks it as running.
    #[inline]
    pub fn receive(self, sent: StackRef) {
        self.frame().push(sent);
        self.set_state(c(Key::FRAME_EXECUTING));
    }

    /// Puts its frame and its handled exception on top of the thread's. The frame is not made current.
    #[inline]
    pub fn attach(self, thread: Thread, caller: Frame) {
        thread.set(Key::PyThreadState_exc_info, self.stack_on(caller, thread.get(Key::PyThreadState_exc_info)));
    }

    #[inline]
    pub fn detach(self, thread: Thread) {
        thread.set(Key::PyThreadState_exc_info, self.unstack().1);
    }

    /// Links it to a frame and a stack of handled exceptions, and returns the new top of that stack.
    #[inline]
    pub fn stack_on(self, caller: Frame, exceptions: Ptr) -> Ptr {
        let own = self.0.at(Key::PyGenObject_gi_exc_state);
        own.set(Key::_PyErr_StackItem_previous_item, exceptions);
        self.frame().set(Key::_PyInterpreterFrame_previous, caller);
        own
    }

    /// Undoes [`Generator::stack_on`], and returns what that was given.
    #[inline]
    pub fn unstack(self) -> (Frame, Ptr) {
        let own = self.0.at(Key::PyGenObject_gi_exc_state);
        let below = (self.frame().previous(), own.get(Key::_PyErr_StackItem_previous_item));
        self.stack_on(Frame(Ptr::NULL), Ptr::NULL);
        below
    }
}

/// Identifies where the generators that only this frame's stack refers to are suspended. Steps that differ in this
/// are kept apart, which lets such a generator stay virtual from one yield to the next.
pub fn suspensions(frame: Frame) -> u64 {
    const MOST_NESTED: u32 = 3;
    fn mix(hash: u64, frame: Frame, depth: u32) -> u64 {
        let objects =
            frame.stack().iter().filter(|slot| slot.as_int().is_none()).filter_map(|slot| slot.object().present());
        let generators = objects.filter_map(Generator::of).filter(|it| it.0.refcount() == 1 && it.can_resume());
        generators.map(Generator::frame).filter(|inner| inner.code() != frame.code()).fold(hash, |hash, inner| {
            let hash =
                (hash ^ inner.get::<u64>(Key::_PyInterpreterFrame_instr_ptr)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            if depth < MOST_NESTED { mix(hash, inner, depth + 1) } else { hash }
        })
    }
    mix(0, frame, 1)
}
