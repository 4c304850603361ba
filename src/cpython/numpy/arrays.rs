//! Exact instances of `ndarray`.

use super::Numpy;
use super::scalars::ScalarType;
use crate::cpython::memory::members;
use crate::cpython::memory::structs::{PyArray_Descr, PyArrayObject_fields};
use crate::cpython::objects::object_view;
use crate::cpython::{Obj, Owned, c, imports};
use crate::layout::Key;

object_view! {
    /// It describes none until NumPy is bound.
    pub struct NdArray(PyArrayObject_fields) if |object| {
        Numpy::bound(object.gil()).is_some_and(|numpy| numpy.array_class == object.class())
    };
}

impl NdArray {
    members! {
        pub fn descriptor: Obj = PyArrayObject_fields::descr;
        fn base: Option<Obj> = PyArrayObject_fields::base;
        fn flags: i64 = PyArrayObject_fields::flags;
    }

    /// The type of its items, if compiled code knows that and they are in this machine's byte order.
    pub fn scalar_type(self) -> Option<&'static ScalarType> {
        // SAFETY: an array always has a descriptor.
        let descriptor = unsafe { self.0.get(PyArrayObject_fields::descr).live() };
        let known = Numpy::bound(self.gil())?.scalar_type(descriptor.get(PyArray_Descr::type_num).into())?;
        let is_native = i64::from(descriptor.get(PyArray_Descr::byteorder)) != c(Key::NPY_BIG);
        (is_native && descriptor.get(PyArray_Descr::typeobj).address() == known.class.address()).then_some(known)
    }

    /// The base of a view that has no weak references, if letting go of that is all that freeing the view does.
    #[inline]
    pub fn only_referent(self) -> Option<Obj> {
        let is_view = self.flags() & (c(Key::NPY_ARRAY_OWNDATA) | c(Key::NPY_ARRAY_WRITEBACKIFCOPY)) == 0;
        let keeps_descriptor = self.descriptor().refcount() != 1;
        self.base().filter(|_| is_view && keeps_descriptor && !self.has_weak_references())
    }

    /// The row that starts at `data`. It fails only for lack of memory.
    ///
    /// # Safety
    ///
    /// The array has at least two axes, and such a row.
    pub unsafe fn row_at(self, data: usize) -> Option<Owned> {
        // SAFETY: there is a stride for each axis.
        let stride = unsafe { self.0.get(PyArrayObject_fields::strides).cell() }.get();
        let distance = data.wrapping_sub(self.0.get(PyArrayObject_fields::data).address()) as i64;
        imports::PySequence_GetItem(*self, distance.checked_div(stride).unwrap_or(0))
    }
}
