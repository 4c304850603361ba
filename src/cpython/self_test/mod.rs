//! Holding a layout table against the running interpreter.
//!
//! CPython keeps the structs of its public headers as they are within a minor release. The others change, and some
//! are in no header. So each check reads an offset from the table, and compares what it finds there with what it knows
//! by other means. It follows no pointer that it has not confirmed.

mod executors;
pub mod extensions;
mod interpreter;
mod objects;
mod published;

use super::object::{Obj, Owned};
use super::sys::{Ptr, imports};
use crate::layout::{Key, Layout};

imports! {
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Obj;
    fn PyObject_GetAttrString(object: Obj, name: *const std::ffi::c_char) -> Obj;
    fn PyLong_FromLong(value: i64) -> Obj;
    fn PyErr_Clear();
}

/// The error names what differs.
type Verdict<T = ()> = Result<T, &'static str>;

/// The table under test. [`super::sys::c`] would not do, since it has most values compiled in.
#[derive(Clone, Copy)]
struct Table(&'static Layout);

impl Table {
    fn of(self, key: Key) -> i64 {
        self.0.get(key)
    }

    fn at(self, start: Ptr, member: Key) -> Ptr {
        start.offset(self.of(member))
    }

    fn has<T: Copy + PartialEq>(self, start: Ptr, member: Key, value: T) -> bool {
        self.read::<T>(start, member) == value
    }

    fn read<T: Copy>(self, start: Ptr, member: Key) -> T {
        self.at(start, member).read()
    }
}

/// Needs no more than the imports, and comes first.
pub fn check_published(layout: &'static Layout) -> Verdict {
    published::check(Table(layout))
}

/// Needs the known objects too.
pub fn check_samples(layout: &'static Layout) -> Verdict {
    let checks = [objects::check, interpreter::check, executors::check];
    checks.into_iter().try_for_each(|check| check(Table(layout)))
}

fn expect(what: &'static str, holds: bool) -> Verdict {
    if holds { Ok(()) } else { Err(what) }
}

fn made(object: Obj) -> Verdict<Owned> {
    if object.is_null() {
        PyErr_Clear();
    }
    object.present().map(Owned).ok_or("how objects are made")
}

fn call(callable: impl Into<Obj>, args: &[Obj]) -> Verdict<Owned> {
    made(PyObject_Vectorcall(callable.into(), args.as_ptr(), args.len(), Obj::NULL))
}

fn call_method(object: Obj, name: &std::ffi::CStr) -> Verdict<Owned> {
    call(made(PyObject_GetAttrString(object, name.as_ptr()))?.0, &[])
}

/// Small ints are immortal, so these need no release.
fn two_three_seven() -> [Obj; 3] {
    [2, 3, 7].map(PyLong_FromLong)
}
