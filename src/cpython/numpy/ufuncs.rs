//! Ufuncs, and calling their loops on one item.

use std::ffi::{CStr, c_void};

use super::{Dtype, Numpy, entry};
use crate::cpython::memory::members;
use crate::cpython::memory::structs::PyUFuncObject;
use crate::cpython::objects::object_view;

/// The loops of these read and write nothing but their operands, and report errors only through the status flags.
const NUMERIC: &str = "\
    absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil conjugate cos cosh deg2rad degrees exp exp2 expm1 \
    fabs floor isfinite isinf isnan log log10 log1p log2 negative rad2deg radians reciprocal rint sign signbit sin sinh \
    sqrt square tan tanh trunc \
    add arctan2 copysign divide floor_divide fmax fmin fmod gcd heaviside hypot logaddexp logaddexp2 maximum minimum \
    multiply power remainder subtract";

type Loop = unsafe extern "C" fn(*const *mut u64, *const isize, *const isize, *mut c_void);

object_view! {
    /// It describes none until NumPy is bound.
    pub struct Ufunc(PyUFuncObject) if |object| {
        Numpy::bound(object.gil()).is_some_and(|numpy| numpy.ufunc_class == object.class())
    };
}

impl Numpy {
    /// NumPy's own ufunc of this name, if it is one whose loops we call.
    pub fn ufunc(&self, name: &str) -> Option<Ufunc> {
        let listed = NUMERIC.split(' ').find(|&listed| listed == name)?;
        let ufunc = entry(self.namespace, listed)?.downcast::<Ufunc>()?;
        (ufunc.name().to_bytes() == name.as_bytes() && ufunc.outputs() == 1 && ufunc.inputs() <= 2).then_some(ufunc)
    }
}

impl Ufunc {
    members! {
        pub fn name: &'static CStr = PyUFuncObject::name;
        pub fn inputs: usize = PyUFuncObject::nin;
        fn outputs: usize = PyUFuncObject::nout;
        fn loop_count: usize = PyUFuncObject::ntypes;
    }

    /// # Safety
    ///
    /// The index is that of a loop.
    #[inline]
    unsafe fn function(self, index: usize) -> Option<Loop> {
        // SAFETY: by the contract.
        unsafe { self.0.get(PyUFuncObject::functions).cast::<Option<Loop>>().offset(index as i64).cell() }.get()
    }

    /// The index of the first loop whose operands all have this type, and the type of its result.
    pub fn find_loop(self, dtype: Dtype) -> Option<(usize, Dtype)> {
        let (inputs, width) = (self.inputs(), self.inputs() + self.outputs());
        // SAFETY: each loop has a type for each operand and result.
        let types = unsafe { self.0.get(PyUFuncObject::types).slice(width * self.loop_count()) };
        let index = types.chunks(width).position(|types| types[..inputs].iter().all(|&it| Dtype::from(it) == dtype))?;
        // SAFETY: it has just been found.
        unsafe { self.function(index) }.map(|_| (index, types[index * width + inputs].into()))
    }

    /// # Safety
    ///
    /// [`Numpy::ufunc`] has given the ufunc, and [`Ufunc::find_loop`] the index. The loop has two operands of at most a
    /// word, or one of at most two, and so is its result.
    #[inline]
    pub unsafe fn run(self, index: usize, result_stride: isize, operands: [u64; 2]) -> [u64; 2] {
        // A loop may take another way if its result is within a vector's length of an operand.
        let mut words = [0; 20];
        words[..2].copy_from_slice(&operands);
        let start = words.as_mut_ptr();
        let [first, second, result] = [0, 1, 18].map(|at| start.wrapping_add(at));
        let (places, strides) = match self.inputs() {
            1 => ([first, result, result], [0, result_stride, 0]),
            _ => ([first, second, result], [0, 0, result_stride]),
        };
        // SAFETY: by the contract. A ufunc that has data has some for each loop.
        unsafe {
            let data = self.0.get(PyUFuncObject::data).cast::<*mut c_void>();
            let data = if data.is_null() { std::ptr::null_mut() } else { data.offset(index as i64).cell().get() };
            self.function(index).unwrap_unchecked()(places.as_ptr(), &1, strides.as_ptr(), data);
            [*result, *result.add(1)]
        }
    }
}
