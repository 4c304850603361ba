//! Attributes of objects whose class the trace does not know.

use super::set_second_result;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::imports;

imports! {
    fn _PyObject_GetMethod(owner: Obj, name: Obj, method: &mut Obj) -> i32;
    fn PyObject_GetAttr(owner: Obj, name: Obj) -> Obj;
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Owned;
}

pub(super) extern "C" fn load_method(owner: Obj, name: Obj) -> Obj {
    let mut method = Obj::NULL;
    set_second_result(_PyObject_GetMethod(owner, name, &mut method).into());
    method
}

pub(super) extern "C" fn load_super_attribute(
    callable: Obj,
    start: Obj,
    receiver: Obj,
    name: Obj,
    count: usize,
) -> Obj {
    let proxy = PyObject_Vectorcall(callable, [start, receiver].as_ptr(), count, Obj::NULL);
    proxy.0.present().map_or(Obj::NULL, |proxy| PyObject_GetAttr(proxy, name))
}
