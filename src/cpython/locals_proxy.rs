//! Hearing of writes to `frame.f_locals`, which CPython reports only to its own executors.

use std::cell::OnceCell;

use super::interception::{Words, copy_with, intercept};
use super::memory::structs::*;
use super::memory::{Member, Presents, Ptr};
use super::{Class, Frame, FrameObject, Gil, GilCell, MethodDescriptor, Str, WrapperDescriptor, c, imports};
use crate::layout::Key;

/// What is called before and after anything that may assign a frame's local through the proxy.
#[derive(Clone, Copy)]
pub struct OnWrite {
    pub before: fn(Frame),
    pub after: fn(Frame),
}

static ON_WRITE: GilCell<OnceCell<OnWrite>> = GilCell::new(OnceCell::new());

/// It lasts for the life of the process.
pub fn watch_writes(gil: Gil, on_write: OnWrite) -> Option<()> {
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
            function.set(intercept(function.get(), before_write, Some(after_write)));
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
    let relay = intercept(wrapper.0.get(PyWrapperDescrObject::d_wrapped).address(), before_write, Some(after_write));
    wrapper.0.set(PyWrapperDescrObject::d_wrapped, Ptr::at(relay));
    // SAFETY: by the contract.
    class.0.set(table, unsafe { copy_with(class.0.get(table), c(size) as usize / 8, offset, relay) });
}

fn frame_of([proxy, ..]: Words) -> Frame {
    // SAFETY: a proxy has a reference to its frame object.
    let object = unsafe {
        FrameObject::from_c(Ptr::<PyFrameLocalsProxyObject>::at(proxy).live().get(PyFrameLocalsProxyObject::frame))
    };
    object.frame()
}

fn before_write(gil: Gil, words: Words) -> Option<usize> {
    (ON_WRITE.get(gil).get()?.before)(frame_of(words));
    None
}

fn after_write(gil: Gil, words: Words) {
    ON_WRITE.get(gil).get().inspect(|on_write| (on_write.after)(frame_of(words)));
}
