//! Hearing of writes to `frame.f_locals`, which CPython reports only to its own executors.

use std::cell::OnceCell;

use super::interception::{Words, copy_with, intercept};
use super::memory::structs::*;
use super::memory::{Member, Presents, Ptr};
use super::{Class, Frame, FrameObject, Gil, GilCell, MethodDescriptor, Str, WrapperDescriptor, c, imports};
use crate::layout::Key;

static ON_WRITE: GilCell<OnceCell<fn(Frame)>> = GilCell::new(OnceCell::new());

/// Has `on_write` called before anything may assign a frame's local through the proxy, for the life of the process.
pub fn watch_writes(gil: Gil, on_write: fn(Frame)) -> Option<()> {
    if ON_WRITE.get(gil).get().is_some() {
        return Some(());
    }
    let class = imports::PyFrameLocalsProxy_Type(gil);
    let find = |name| class.lookup(*Str::intern(gil, name)?);
    let methods = [find("update")?.exactly::<MethodDescriptor>()?, find("setdefault")?.exactly()?];
    let wrappers = [find("__setitem__")?.exactly::<WrapperDescriptor>()?, find("__ior__")?.exactly()?];
    ON_WRITE.get(gil).get_or_init(|| on_write);
    // SAFETY: each of these functions takes the proxy first, and at most two more words.
    unsafe {
        // Methods that the program has already bound share these definitions, which CPython does not declare constant.
        for definition in methods.map(|method| method.0.get(PyMethodDescrObject::d_method)) {
            let function = definition.byte_offset(PyMethodDef::ml_meth.offset()).cast::<usize>().cell();
            function.set(intercept(function.get(), before_write));
        }
        let (assign, merge) = (PyMappingMethods::mp_ass_subscript.offset(), PyNumberMethods::nb_inplace_or.offset());
        intercept_slot(class, PyTypeObject::tp_as_mapping, Key::sizeof_PyMappingMethods, assign, wrappers[0]);
        intercept_slot(class, PyTypeObject::tp_as_number, Key::sizeof_PyNumberMethods, merge, wrappers[1]);
    }
    Some(())
}

/// # Safety
///
/// The class has this table, of this size, with the wrapper's function at this offset.
unsafe fn intercept_slot<S>(
    class: Class,
    table: Member<PyTypeObject, Ptr<S>>,
    size: Key,
    offset: i64,
    wrapper: WrapperDescriptor,
) {
    let relay = intercept(wrapper.0.get(PyWrapperDescrObject::d_wrapped).address(), before_write);
    wrapper.0.set(PyWrapperDescrObject::d_wrapped, Ptr::at(relay));
    // SAFETY: by the contract.
    class.0.set(table, unsafe { copy_with(class.0.get(table), c(size) as usize / 8, offset, relay) });
}

fn before_write(gil: Gil, [proxy, ..]: Words) -> Option<usize> {
    // SAFETY: a proxy has a reference to its frame object.
    let object = unsafe {
        FrameObject::from_c(Ptr::<PyFrameLocalsProxyObject>::at(proxy).live().get(PyFrameLocalsProxyObject::frame))
    };
    ON_WRITE.get(gil).get()?(object.frame());
    None
}
