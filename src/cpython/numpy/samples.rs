//! Holding our layout table, and what the uops take for granted, against objects that NumPy makes.
//!
//! As in the self-test, offsets come from the table and not from views, and no pointer is followed unless the members
//! around it have been confirmed. Everything that is called here is written in C.

use super::error_state::ErrorState;
use super::scalars::{DTYPES, ScalarType};
use super::{Habits, Numpy, entry};
use crate::cpython::memory::Ptr;
use crate::cpython::{Class, Dict, Gil, Int, Obj, Owned, Str, Tuple, c, imports, layout, operations, private_classes};
use crate::layout::Key::{self, *};
use crate::os::{exports, float_flags};
use crate::uops::Known;

/// The error names what differs.
pub(super) fn bind(namespace: Dict) -> Result<Numpy, &'static str> {
    let version = entry(namespace, "_get_ndarray_c_version").filter(|it| it.is_a(Known::BuiltinFunction));
    let version = version.and_then(|it| it.call(&[], None)?.exactly::<Int>()?.value());
    require(version == Some(of(NPY_ABI_VERSION))).ok_or("the version of its binary interface")?;
    let class = |name: &str| {
        let class = entry(namespace, name)?.downcast().filter(|&class| is_static(class));
        class.filter(|class| class.name().to_bytes().strip_prefix(b"numpy.") == Some(name.as_bytes()))
    };
    let (array_class, dtype_class) = class("ndarray").zip(class("dtype")).ok_or("its classes")?;
    let scalar_types = DTYPES.iter().map(|&(dtype, code)| scalar_type(dtype_class, of(dtype), code));
    let scalar_types: Vec<_> = scalar_types.collect::<Option<_>>().ok_or("the layout of dtypes or scalars")?;
    let sampler = Sampler { gil: namespace.gil(), types: &scalar_types };
    sampler.check_array(array_class).ok_or("the layout of arrays")?;
    sampler.check_promotion().ok_or("its rules of promotion")?;
    Ok(Numpy {
        namespace,
        array_class,
        ufunc_class: check_ufunc(namespace).ok_or("the layout of ufuncs")?,
        booleans: sampler.booleans().ok_or("its bools")?,
        error_state: ErrorState::bind(namespace).ok_or("how it keeps `errstate`")?,
        habits: sampler.habits().ok_or("the arithmetic of scalars")?,
        scalar_types,
    })
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn of(key: Key) -> i64 {
    layout().get(key)
}

/// A number at or just beyond a live struct.
fn read<T: Copy>(start: usize, offset: i64) -> T {
    // SAFETY: see the module.
    unsafe { Ptr::<T>::at(start).byte_offset(offset).cell() }.get()
}

fn member<T: Copy>(object: Obj, key: Key) -> T {
    read(object.address(), of(key))
}

/// Compiled code neither counts references to such a class, nor watches it.
fn is_static(class: Class) -> bool {
    class.is_immortal() && !class.is_mutable() && !class.has_flag(Py_TPFLAGS_HEAPTYPE)
}

fn int(gil: Gil, value: i64) -> Option<Owned> {
    imports::PyLong_FromLong(gil, value)
}

fn int_attribute(object: Obj, name: &std::ffi::CStr) -> Option<i64> {
    object.attribute(name)?.exactly::<Int>()?.value()
}

fn scalar_type(dtype_class: Class, dtype: i64, code: &str) -> Option<ScalarType> {
    let gil = dtype_class.gil();
    let descriptor = dtype_class.call(&[*Str::try_intern(gil, code)?.get()], None)?.leak();
    let class = descriptor.attribute(c"type")?.downcast::<Class>().filter(|&class| is_static(class))?;
    require(member::<usize>(descriptor, PyArray_Descr_typeobj) == class.address())?;
    require(i64::from(member::<i32>(descriptor, PyArray_Descr_type_num)) == dtype)?;
    require(b"=|".contains(&member(descriptor, PyArray_Descr_byteorder)))?;

    let (size, one) = (int_attribute(descriptor, c"itemsize")?, class.call(&[*int(gil, 1)?], None)?);
    let bits = match code {
        "d" | "D" => 1.0_f64.to_bits(),
        "f" => 1.0_f32.to_bits().into(),
        _ => 1,
    };
    // A bool has no room beyond its byte.
    let room = if code == "?" { class.instance_size() } else { of(PyDoubleScalarObject_obval) + size.max(8) };
    require(of(PyDoubleScalarObject_obval) == c(PyFloatObject_ob_fval) && class.instance_size() == room)?;
    require(!class.has_flag(Py_TPFLAGS_HAVE_GC) && class.item_size() == 0)?;
    require(!matches!(code, "l" | "L") || size == 8)?;
    let content = (0..size.min(8)).map(|at| read::<u8>(one.address(), of(PyDoubleScalarObject_obval) + at));
    require(content.eq(bits.to_le_bytes().into_iter().take(size as usize)))?;
    Some(ScalarType { dtype, class, descriptor, marker: private_classes::new_marker(class) })
}

fn check_ufunc(namespace: Dict) -> Option<Class> {
    let ufunc = entry(namespace, "hypot").filter(|it| is_static(it.class()) && it.class().name() == c"numpy.ufunc")?;
    let count = int_attribute(ufunc, c"ntypes")?;
    let numbers = [(PyUFuncObject_nin, 2), (PyUFuncObject_nout, 1), (PyUFuncObject_ntypes, count)];
    require(numbers.into_iter().all(|(key, value)| i64::from(member::<i32>(ufunc, key)) == value))?;
    let pointers = [PyUFuncObject_functions, PyUFuncObject_data, PyUFuncObject_name, PyUFuncObject_types];
    let [functions, data, name, types] = pointers.map(|key| member::<usize>(ufunc, key));
    require([functions, data, name, types].into_iter().all(exports::is_in_a_library))?;
    require(
        functions != data && exports::is_in_a_library(read(functions, 0)) && read::<[u8; 6]>(name, 0) == *b"hypot\0",
    )?;
    (0..count).any(|index| read::<[u8; 3]>(types, 3 * index) == [of(NPY_DOUBLE) as u8; 3]).then(|| ufunc.class())
}

struct Sampler<'a> {
    gil: Gil,
    types: &'a [ScalarType],
}

impl Sampler<'_> {
    fn scalar_type(&self, dtype: Key) -> &ScalarType {
        self.types.iter().find(|it| it.dtype == of(dtype)).expect("it is one of ours")
    }

    fn scalar(&self, dtype: Key, value: Option<Owned>) -> Option<Owned> {
        self.scalar_type(dtype).class.call(&[*value?], None)
    }

    /// Makes a read-only and a writable array of 2 by 3 ints, the second with a row and an iterator.
    fn check_array(&self, class: Class) -> Option<()> {
        let (gil, descriptor) = (self.gil, self.scalar_type(NPY_INT).descriptor);
        let shape = Tuple::new(gil, &[*int(gil, 2)?, *int(gil, 3)?])?;
        let over = |buffer: Known| {
            class.call(&[*shape.get(), descriptor, *gil.known(buffer).call(&[*int(gil, 24)?], None)?], None)
        };
        let (frozen, array) = (over(Known::Bytes)?, over(Known::Bytearray)?);
        let row = imports::PySequence_GetItem(*array, 1)?;
        require(imports::PyObject_SetItem(*row, *int(gil, 2)?, *int(gil, 7)?) == 0)?;
        require(
            !class.has_flag(Py_TPFLAGS_HAVE_GC) && class.weak_list_offset() == of(PyArrayObject_fields_weakreflist),
        )?;
        let ranks = [*array, *row].map(|it| member::<i32>(it, PyArrayObject_fields_nd));
        require(ranks == [2, 1] && member::<usize>(*array, PyArrayObject_fields_descr) == descriptor.address())?;
        require(member::<usize>(*row, PyArrayObject_fields_base) == array.address())?;
        let flags = of(NPY_ARRAY_ALIGNED) | of(NPY_ARRAY_WRITEABLE) | of(NPY_ARRAY_OWNDATA);
        let found = [*frozen, *array].map(|it| i64::from(member::<i32>(it, PyArrayObject_fields_flags)) & flags);
        require(found == [of(NPY_ARRAY_ALIGNED), of(NPY_ARRAY_ALIGNED) | of(NPY_ARRAY_WRITEABLE)])?;
        let pointers = [PyArrayObject_fields_data, PyArrayObject_fields_dimensions, PyArrayObject_fields_strides];
        let [data, extents, strides] = pointers.map(|key| member::<usize>(*array, key));
        // The strides follow the extents in one block.
        require(member::<usize>(*row, PyArrayObject_fields_data) == data + 12 && strides == extents + 16)?;
        require(read::<[i64; 4]>(extents, 0) == [2, 3, 12, 4] && read::<i32>(data, 20) == 7)?;

        let iterator = imports::PyObject_GetIter(*array).filter(|it| it.is_a(Known::SequenceIterator))?;
        require(iterator.class().instance_size() == gil.class(Known::ListIterator).instance_size())?;
        require(member::<i64>(*iterator, _PyListIterObject_it_index) == 0)?;
        require(member::<usize>(*iterator, _PyListIterObject_it_seq) == array.address())
    }

    fn check_promotion(&self) -> Option<()> {
        let gil = self.gil;
        let one = |dtype| self.scalar(dtype, int(gil, 1));
        let cases = [
            (one(NPY_UBYTE)?, int(gil, 2)?, NPY_UBYTE),
            (one(NPY_FLOAT)?, imports::PyFloat_FromDouble(gil, 0.5)?, NPY_FLOAT),
            (one(NPY_FLOAT)?, one(NPY_DOUBLE)?, NPY_DOUBLE),
            (one(NPY_BYTE)?, one(NPY_UBYTE)?, NPY_SHORT),
            (one(NPY_LONG)?, one(NPY_ULONG)?, NPY_DOUBLE),
        ];
        cases.into_iter().try_for_each(|(left, right, result)| {
            require(imports::PyNumber_Add(*left, *right)?.class() == self.scalar_type(result).class)
        })
    }

    fn booleans(&self) -> Option<[Obj; 2]> {
        let make = |value| self.scalar(NPY_BOOL, int(self.gil, value)).filter(|it| it.is_immortal()).map(Owned::leak);
        let booleans = [make(0)?, make(1)?];
        (booleans == [make(0)?, make(7)?]).then_some(booleans)
    }

    fn habits(&self) -> Option<Habits> {
        let gil = self.gil;
        // The square of this has a bit that only a fused operation keeps.
        let part = 1.0 + 2_f64.powi(-30);
        let number = self.scalar(NPY_CDOUBLE, imports::PyComplex_FromDoubles(gil, part, part))?;
        let square = operations::binary(c(NB_MULTIPLY) as usize, *number, *number)?;
        let nan = self.scalar(NPY_DOUBLE, imports::PyFloat_FromDouble(gil, f64::NAN))?;
        float_flags::clear_errors();
        imports::PyObject_RichCompare(*nan, *nan, c(Py_LT) as i32)?;
        Some(Habits {
            flags_unordered_comparisons: float_flags::errors() != 0,
            rounds_each_product: imports::PyComplex_RealAsDouble(*square) == 0.0,
        })
    }
}
