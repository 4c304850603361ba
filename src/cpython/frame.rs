//! Thread states, frames and the tagged words in their slots.

use std::ops::Deref;

use super::object::Obj;
use super::sys::{Ptr, c, imports};
use crate::compiler::codegen::StackShare;
use crate::layout::Key;

imports! {
    fn PyThreadState_Get() -> Thread;
}

/// A `_PyStackRef`: a strong or borrowed reference, null, or a tagged integer.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackRef(pub u64);

impl StackRef {
    #[inline]
    pub fn borrowed(object: Obj) -> StackRef {
        StackRef(object.bits() | c(Key::Py_TAG_REFCNT) as u64)
    }

    /// Takes over a reference, which may be null.
    #[inline]
    pub fn stolen(object: Obj) -> StackRef {
        if object.is_null() || object.is_immortal() { StackRef::borrowed(object) } else { StackRef(object.bits()) }
    }

    #[inline]
    pub fn tagged(value: i64) -> StackRef {
        StackRef((value << c(Key::Py_TAGGED_SHIFT) | c(Key::Py_INT_TAG)) as u64)
    }

    #[inline]
    pub fn as_int(self) -> Option<i64> {
        let (bits, tag) = (self.0 as i64, c(Key::Py_INT_TAG));
        (bits & tag == tag).then(|| bits >> c(Key::Py_TAGGED_SHIFT))
    }

    /// The object or null, if this is no tagged integer.
    #[inline]
    pub fn object(self) -> Obj {
        Obj::from_bits(self.0 & !(c(Key::Py_TAG_REFCNT) as u64))
    }

    #[inline]
    pub fn is_strong(self) -> bool {
        self.0 & c(Key::Py_TAG_REFCNT) as u64 == 0
    }

    /// The object or null, as a reference that the caller owns.
    #[inline]
    pub fn into_owned(self) -> Obj {
        if self.is_strong() { self.object() } else { self.object().incref() }
    }

    /// Gives up the reference, if it is strong. That may run any code.
    #[inline]
    pub fn close(self) {
        if self.is_strong() {
            self.object().decref();
        }
    }
}

/// A `PyThreadState`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread(pub Ptr);

impl Thread {
    pub fn current() -> Thread {
        PyThreadState_Get()
    }

    #[inline]
    pub fn frame(self) -> Frame {
        self.get(Key::PyThreadState_current_frame)
    }

    /// Whether the JIT may put anything more on the C stack. The thread must be the calling one.
    #[inline]
    pub fn has_stack_room(self) -> bool {
        let (top, size) = self.c_stack();
        let here = 0_u8;
        top.wrapping_sub(&raw const here as usize) < StackShare::GENERAL.of(size)
    }

    /// Has the kernel map as much of the C stack as compiled code can take. The main thread's grows on demand, which a
    /// limit that the program sets later could refuse with a signal.
    pub fn map_stack_share(self) {
        const FOR_HELPERS: usize = 64 << 10;
        let (top, size) = self.c_stack();
        let depth = StackShare::FRAMELESS.of(size) + FOR_HELPERS;
        if self.has_stack_room() && depth < size {
            // SAFETY: the address is in this thread's stack, far below the part in use. Where a store would fault, a
            // system call only fails.
            unsafe { libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC, top - depth) };
        }
    }

    /// The top of the C stack, and how much of it CPython lets a program use.
    #[inline]
    fn c_stack(self) -> (usize, usize) {
        let top: usize = self.get(Key::_PyThreadStateImpl_c_stack_top);
        (top, top.wrapping_sub(self.get(Key::_PyThreadStateImpl_c_stack_soft_limit)))
    }

    #[inline]
    pub fn interpreter(self) -> Ptr {
        self.get(Key::PyThreadState_interp)
    }
}

/// A `_PyInterpreterFrame`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame(pub Ptr);

impl Frame {
    #[inline]
    pub fn code(self) -> Obj {
        self.get::<StackRef>(Key::_PyInterpreterFrame_f_executable).object()
    }

    #[inline]
    pub fn previous(self) -> Frame {
        self.get(Key::_PyInterpreterFrame_previous)
    }

    /// The address of a slot, counted from the first local.
    #[inline]
    pub fn slot(self, index: i64) -> Ptr {
        self.at(Key::_PyInterpreterFrame_localsplus).offset(8 * index)
    }

    #[inline]
    pub fn local_count(self) -> i64 {
        self.code().get::<i32>(Key::PyCodeObject_co_nlocalsplus).into()
    }

    /// The values on the stack, deepest first.
    pub fn stack<'a>(self) -> &'a [StackRef] {
        let (base, top) = (self.slot(self.local_count()), self.get::<Ptr>(Key::_PyInterpreterFrame_stackpointer));
        base.slice((top.0 - base.0) / size_of::<StackRef>())
    }

    #[inline]
    pub fn push(self, value: StackRef) {
        let top: Ptr = self.get(Key::_PyInterpreterFrame_stackpointer);
        top.write(value);
        self.set(Key::_PyInterpreterFrame_stackpointer, top.offset(8));
    }

    /// Whether it lies on its thread's data stack, as a generator's does not.
    #[inline]
    pub fn is_plain(self) -> bool {
        i64::from(self.get::<u8>(Key::_PyInterpreterFrame_owner)) != c(Key::FRAME_OWNED_BY_GENERATOR)
    }

    /// Whether it has a frame object.
    #[inline]
    pub fn is_seen(self) -> bool {
        !self.get::<Obj>(Key::_PyInterpreterFrame_frame_obj).is_null()
    }

    /// The offset of the instruction that it is at.
    pub fn offset_in_code(self) -> u32 {
        ((self.get::<Ptr>(Key::_PyInterpreterFrame_instr_ptr).0 - self.instruction(0).0) / 2) as u32
    }

    /// A bit for each slot of the stack that holds a tagged integer, if a word has room for them.
    pub fn stack_tags(self) -> Option<u64> {
        let mut tagged = self.stack().iter().zip(0..).filter(|(slot, _)| slot.as_int().is_some());
        tagged.try_fold(0, |mask, (_, index)| Some(mask | 1_u64.checked_shl(index)?))
    }

    /// A bit for each of the first 63 locals that is null.
    pub fn unbound_locals(self) -> i64 {
        let is_unbound = |&index: &i64| self.slot(index).read::<StackRef>().object().is_null();
        (0..self.local_count().min(63)).filter(is_unbound).fold(0, |mask, index| mask | 1 << index)
    }

    /// Where the frame goes on once the call that it is making returns.
    #[inline]
    pub fn resume_point(self) -> Ptr {
        let distance: u16 = self.get(Key::_PyInterpreterFrame_return_offset);
        self.get::<Ptr>(Key::_PyInterpreterFrame_instr_ptr).offset(2 * i64::from(distance))
    }

    /// The address of the code unit at `offset` in the frame's code.
    #[inline]
    pub fn instruction(self, offset: u32) -> Ptr {
        self.code().at(Key::PyCodeObject_co_code_adaptive).offset(2 * i64::from(offset))
    }
}

impl Deref for Thread {
    type Target = Ptr;

    #[inline]
    fn deref(&self) -> &Ptr {
        &self.0
    }
}

impl Deref for Frame {
    type Target = Ptr;

    #[inline]
    fn deref(&self) -> &Ptr {
        &self.0
    }
}
