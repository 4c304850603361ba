//! Tracebacks and frame objects that are made some time after their exception was raised.

use smallvec::SmallVec;

use super::memory::structs::{_PyInterpreterFrame, PyFrameObject, PyTracebackObject};
use super::memory::{Presents, members};
use super::objects::object_view;
use super::{
    Code, Exact, Frame, FrameMemory, Function, Obj, ObjCell, Owned, StackRef, Thread, imports, in_release_order,
    operations,
};
use crate::layout::Key;

object_view! {
    pub struct Traceback(PyTracebackObject) of TracebackClass;
}

impl Traceback {
    /// An entry for the instruction at `offset`. Its line is worked out when someone asks.
    pub fn new(next: Option<Traceback>, frame: FrameObject, offset: u32) -> Option<Owned<Traceback>> {
        // SAFETY: every member is written before the collector is told of it.
        unsafe {
            let entry = imports::_PyObject_GC_New(frame.gil().class(Self::CLASS))?.cast_owned::<Traceback>();
            let members = entry.get().0;
            ObjCell::of(members.cell(PyTracebackObject::tb_next)).init(next.map(Owned::new));
            ObjCell::of(members.cell(PyTracebackObject::tb_frame)).init(Some(Owned::new(frame)));
            members.set(PyTracebackObject::tb_lasti, 2 * offset as i32);
            members.set(PyTracebackObject::tb_lineno, -1);
            imports::PyObject_GC_Track(**entry);
            Some(entry)
        }
    }
}

object_view! {
    pub struct FrameObject(PyFrameObject) of FrameClass;
}

impl FrameObject {
    members! {
        pub(super) fn frame, pub(super) fn set_frame: Frame = PyFrameObject::f_frame;
        /// It is set once the frame has ended.
        fn back: Option<FrameObject> = PyFrameObject::f_back;
    }

    /// That of a frame which has started.
    pub fn of(frame: Frame) -> Option<Owned<FrameObject>> {
        frame.materialize()?.exactly().map(Owned::new)
    }

    /// A frame that is on the data stack but in no chain, with its object.
    fn with_frame(memory: FrameMemory, code: Code, function: Option<Function>) -> (Frame, Option<Owned<FrameObject>>) {
        let frame = memory.write_header(code, function, None, Key::FRAME_OWNED_BY_THREAD);
        frame.function_slot().set(StackRef::strong(Some(function.map_or(code.gil().none(), |it| *it))));
        frame.set_slots_in_use(0);
        (frame, FrameObject::of(frame))
    }

    /// An object for a frame of this code that does not exist yet.
    ///
    /// # Safety
    ///
    /// Nothing looks at it until [`FrameObject::attach`] has given it that frame.
    pub unsafe fn detached(code: Code) -> Option<Owned<FrameObject>> {
        let thread = Thread::current(code.gil());
        let (frame, object) = FrameObject::with_frame(thread.allocate_frame(code.frame_size())?, code, None);
        // SAFETY: the member is null or a strong reference. The frame is the last on the data stack.
        unsafe {
            drop(ObjCell::<FrameObject>::of(frame.0.cell(_PyInterpreterFrame::frame_obj)).replace(None));
            thread.clear_frame(frame);
        }
        object
    }

    /// # Safety
    ///
    /// The object is detached, and the frame runs its code and has no object.
    pub unsafe fn attach(self, frame: Frame) {
        self.set_frame(frame);
        frame.0.set(_PyInterpreterFrame::frame_obj, Owned::new(self).leak().to_c());
    }

    /// What is left of a call that has ended at `offset`, and whose caller has the object `back`.
    pub fn ended(
        back: FrameObject,
        function: Function,
        code: Code,
        offset: u32,
        locals: &[Option<Obj>],
    ) -> Option<Owned<FrameObject>> {
        assert_eq!(locals.len(), code.local_count());
        let thread = Thread::current(code.gil());
        let (frame, object) = FrameObject::with_frame(thread.allocate_frame(code.frame_size())?, code, Some(function));
        locals.iter().for_each(|&local| frame.push(StackRef::strong(local)));
        frame.set_instruction(code.instruction(offset));
        // SAFETY: it is whole, and the last on the data stack. Its object takes over what it holds.
        unsafe { thread.clear_frame(frame) };
        object.inspect(|object| object.get().0.set(PyFrameObject::f_back, Owned::new(back).leak().to_c()))
    }

    /// For a dead one: what it lets go of, in order. There is no answer if it has a tracer or names of its own.
    pub fn releases(self) -> Option<SmallVec<[Obj; 16]>> {
        let frame = self.frame();
        let slots =
            in_release_order(frame.slots()[..frame.slots_in_use()].iter()).filter_map(|slot| slot.get().object());
        let known: SmallVec<[Obj; 16]> =
            [*frame.code(), *frame.function()?].into_iter().chain(slots).chain(self.back().map(|it| *it)).collect();
        let mut mortals = known.iter().filter(|object| !object.is_immortal()).count();
        operations::traverse(*self, |referent| mortals = mortals.wrapping_sub(usize::from(!referent.is_immortal())));
        (mortals == 0).then_some(known)
    }
}
