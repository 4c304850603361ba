//! Making the parts of an exception that has been virtual. As in [`super::objects`], these insist on their memory.

use smallvec::SmallVec;

use super::Stolen;
use crate::cpython::{Class, Code, Exception, Frame, FrameObject, Gil, Obj, Owned, Str, Thread, Traceback, Tuple};
use crate::runtime::reserve::insist;

/// # Safety
///
/// A probe has accepted the class.
pub unsafe fn new_exception(gil: Gil, class: Class, args: Owned<Tuple>) -> Owned<Exception> {
    // SAFETY: by the contract.
    insist(gil, || unsafe { Exception::new(class, *args) })
}

pub fn missing_attribute_message(gil: Gil, class: Class, name: Str) -> Owned {
    insist(gil, || class.missing_attribute_message(name))
}

pub fn new_traceback(
    gil: Gil,
    next: Option<Owned<Traceback>>,
    frame: Owned<FrameObject>,
    offset: i64,
) -> Owned<Traceback> {
    insist(gil, || Traceback::new(next.as_deref().copied(), *frame, offset as u32))
}

pub fn new_ended_frame(
    gil: Gil,
    back: Owned<FrameObject>,
    code: Code,
    offset: i64,
    slots: Stolen<Option<Obj>>,
) -> Owned<FrameObject> {
    let held: SmallVec<[Option<Owned>; 16]> = slots.take().collect();
    let mut locals: SmallVec<[Option<Obj>; 16]> = held.iter().map(|slot| slot.as_deref().copied()).collect();
    let function = locals.pop().flatten().and_then(Obj::exactly).expect("an inlined frame has a function");
    insist(gil, || FrameObject::ended(*back, function, code, offset as u32, &locals))
}

pub fn frame_object_at(gil: Gil, frame: Frame) -> Owned<FrameObject> {
    insist(gil, || FrameObject::of(frame))
}

/// # Safety
///
/// As for [`FrameObject::detached`].
pub unsafe fn new_frame_object(gil: Gil, code: Code, _depth: i64) -> Owned<FrameObject> {
    // SAFETY: by the contract.
    insist(gil, || unsafe { FrameObject::detached(code) })
}

pub fn begin_handling(gil: Gil, exception: Owned) -> Owned {
    super::exceptions::swap_handled(gil, Some(exception))
}

#[inline(always)]
pub fn handled_exception_now(_: Gil, thread: Thread) -> Option<Owned> {
    thread.innermost_handled().map(Obj::new_ref)
}
