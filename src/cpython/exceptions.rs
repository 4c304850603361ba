//! Exceptions: raising those that the interpreter words itself, tracebacks, and what is being handled.

use std::ffi::{CStr, c_char};

use super::imports::{self, Import};
use super::memory::structs::{_PyErr_StackItem, PyBaseExceptionObject, PyStopIterationObject};
use super::memory::{members, view};
use super::objects::object_view;
use super::{Class, ClassSlot, Frame, FrameObject, Obj, ObjCell, Owned, Str, Thread, Traceback, Tuple};
use crate::layout::Key;
use crate::uops::Known;

object_view! {
    /// An instance of `BaseException`.
    pub struct Exception(PyBaseExceptionObject) if |object| object.class().has_flag(Key::Py_TPFLAGS_BASE_EXC_SUBCLASS);
}

impl Class {
    /// The nearest base that is not written in Python.
    pub fn native_base(self) -> Class {
        self.lineage().find(|class| !class.is_written_in_python()).unwrap_or(self)
    }

    /// For a class of exceptions: whether its native base has this slot in common with `BaseException`,
    /// `AttributeError` or `StopIteration`, whose code does nothing with an argument but keep it.
    pub fn has_plain_exception_slot(self, slot: ClassSlot) -> bool {
        let plain = [imports::PyExc_BaseException, imports::PyExc_AttributeError, imports::PyExc_StopIteration];
        let own = self.native_base().slot(slot);
        plain.into_iter().any(|class| class(self.gil()).slot(slot) == own)
    }

    /// Whether its native `__init__` is that of `StopIteration`.
    pub fn keeps_stop_value(self) -> bool {
        self.native_base().slot(ClassSlot::Init) == imports::PyExc_StopIteration(self.gil()).slot(ClassSlot::Init)
    }

    /// What an `AttributeError` says when the usual rules find nothing for an instance.
    pub fn missing_attribute_message(self, name: Str) -> Option<Owned> {
        type Format = unsafe extern "C" fn(*const c_char, ...) -> Option<Owned>;
        let format = c"'%.100s' object has no attribute '%U'";
        // SAFETY: that is its type, and the arguments suit the conversions.
        unsafe {
            let from_format = std::mem::transmute::<usize, Format>(Import::PyUnicode_FromFormat.address());
            from_format(format.as_ptr(), self.name().as_ptr(), name.address())
        }
    }
}

impl Exception {
    /// What the `__new__` of `BaseException` makes, and the `__init__` of the class's native base leaves.
    ///
    /// # Safety
    ///
    /// It is a class of exceptions whose `__init__` slot is plain.
    pub unsafe fn new(class: Class, args: Tuple) -> Option<Owned<Exception>> {
        // SAFETY: by the contract. The new object is zeroed, and its `__init__` says which struct it has.
        unsafe {
            let exception = imports::PyType_GenericAlloc(class, 0)?.cast_owned::<Exception>();
            let members = exception.get().0;
            ObjCell::of(members.cell(PyBaseExceptionObject::args)).init(Some(Owned::new(args)));
            if class.keeps_stop_value() {
                let value = args.items().first().copied().unwrap_or(class.gil().none());
                let members = members.ptr().cast::<PyStopIterationObject>().live();
                ObjCell::of(members.cell(PyStopIterationObject::value)).init(Some(value.new_ref()));
            }
            Some(exception)
        }
    }

    /// Adds an entry for the frame. One that has not reached its first `RESUME` gets none. Without memory, nor does any
    /// other.
    pub fn add_traceback(self, frame: Frame) {
        if !frame.is_generator() && frame.offset() < frame.code().first_traceable() {
            return;
        }
        // SAFETY: it is null or a strong reference.
        let traceback: &ObjCell = unsafe { ObjCell::of(self.0.cell(PyBaseExceptionObject::traceback)) };
        let earlier = traceback.get().and_then(Obj::exactly);
        match FrameObject::of(frame).and_then(|object| Traceback::new(earlier, *object, frame.offset())) {
            Some(entry) => drop(traceback.replace(Some(entry.upcast()))),
            None => imports::PyErr_Clear(self.gil()),
        }
    }
}

view! {
    /// An entry in a thread's stack of exceptions that are being handled. Each running generator has one.
    pub struct HandledException(_PyErr_StackItem);
}

impl HandledException {
    members! {
        pub(super) fn previous, pub(super) fn set_previous: Option<HandledException> = _PyErr_StackItem::previous_item;
    }

    /// Null or `None` if there is none.
    #[inline(always)]
    pub fn value<'a>(self) -> &'a ObjCell {
        // SAFETY: it is null or a strong reference.
        unsafe { ObjCell::of(self.0.cell(_PyErr_StackItem::exc_value)) }
    }
}

/// What goes into the message of an exception.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// For `%T` and `%R`.
    Object(Obj),
    /// For `%s`.
    Text(&'a CStr),
}

/// Raises an exception whose message is made by `PyErr_Format`, from up to three parts.
#[cold]
pub fn raise(class: Class, format: &CStr, parts: &[Part]) {
    let conversion = |rest: &[u8]| rest.iter().copied().find(u8::is_ascii_alphabetic);
    let conversions = || format.to_bytes().split(|&byte| byte == b'%').skip(1).map(conversion);
    let mut words = [0_usize; 3];
    for (index, conversion) in conversions().enumerate() {
        words[index] = match (conversion, parts[index]) {
            (Some(b'T' | b'R' | b'S'), Part::Object(object)) => object.address(),
            (Some(b's'), Part::Text(text)) => text.as_ptr() as usize,
            _ => panic!("part {index} does not suit {format:?}"),
        };
    }
    type Format = unsafe extern "C" fn(Class, *const c_char, ...) -> Option<Owned>;
    // SAFETY: that is its type. Each conversion has been matched with its part, and surplus ones are not read.
    unsafe {
        let format_error = std::mem::transmute::<usize, Format>(Import::PyErr_Format.address());
        format_error(class, format.as_ptr(), words[0], words[1], words[2]);
    }
}

impl Thread {
    /// The innermost exception that is being handled, by the thread or by a generator that is running.
    #[inline(always)]
    pub fn innermost_handled(self) -> Option<Obj> {
        let mut entries = std::iter::successors(Some(self.handled()), |entry| entry.previous());
        entries.find_map(|entry| entry.value().get().filter(|value| !value.is(Known::None)))
    }

    /// Raises the `NameError` of a name that is nowhere to be found.
    pub fn raise_undefined(self, name: Obj) {
        let (class, format) = (imports::PyExc_NameError(self.gil()), c"name '%.200s' is not defined");
        // SAFETY: the format has the one conversion that the function fills.
        unsafe { imports::_PyEval_FormatExcCheckArg(self, class, format.as_ptr(), name) }
    }

    /// Takes the exception that is set. If a faulty C function has set none, it is a `SystemError`.
    pub fn take_exception(self) -> Owned<Exception> {
        if self.raised().get().is_none() {
            raise(imports::PyExc_SystemError(self.gil()), c"error return without exception set", &[]);
        }
        self.raised().replace(None).expect("an exception is set")
    }
}
