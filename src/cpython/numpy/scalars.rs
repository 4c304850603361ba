//! NumPy's number types, and their scalars.

use std::cmp::Ordering;

use super::Numpy;
use crate::cpython::memory::structs::PyComplexObject;
use crate::cpython::{Class, Dead, Float, Int, Obj, Owned, c, imports};
use crate::layout::Key;
use crate::uops::Known;

/// NumPy's number for a type.
pub type Dtype = i64;

/// The types that compiled code computes with, each with the character that names it.
pub(super) const DTYPES: [(Key, &str); 14] = [
    (Key::NPY_DOUBLE, "d"),
    (Key::NPY_LONG, "l"),
    (Key::NPY_FLOAT, "f"),
    (Key::NPY_INT, "i"),
    (Key::NPY_UBYTE, "B"),
    (Key::NPY_BOOL, "?"),
    (Key::NPY_BYTE, "b"),
    (Key::NPY_SHORT, "h"),
    (Key::NPY_USHORT, "H"),
    (Key::NPY_UINT, "I"),
    (Key::NPY_ULONG, "L"),
    (Key::NPY_LONGLONG, "q"),
    (Key::NPY_ULONGLONG, "Q"),
    (Key::NPY_CDOUBLE, "D"),
];

#[derive(Clone, Copy, Debug)]
pub struct ScalarType {
    pub dtype: Dtype,
    pub class: Class,
    /// The dtype object that most arrays of this type share.
    pub descriptor: Obj,
    /// An immortal instance that the program never meets.
    pub marker: Obj,
}

impl ScalarType {
    /// Whether a float's box can be relabelled as one of its scalars. The two bools are static, and a complex is larger.
    fn is_like_a_float(&self) -> bool {
        self.dtype != c(Key::NPY_BOOL) && self.dtype != c(Key::NPY_CDOUBLE)
    }
}

impl Numpy {
    pub fn scalar_type(&self, dtype: Dtype) -> Option<&ScalarType> {
        self.scalar_types.iter().find(|it| it.dtype == dtype)
    }

    #[inline]
    pub fn type_of_class(&self, class: Obj) -> Option<&ScalarType> {
        self.scalar_types.iter().find(|it| *it.class == class)
    }

    /// Whether the object is a scalar that compiled code keeps in a float's box.
    #[inline]
    pub fn is_boxed_as_float(&self, object: Obj) -> bool {
        self.type_of_class(*object.class()).is_some_and(ScalarType::is_like_a_float)
    }

    /// The value of a scalar of an integer type, if that fits.
    #[inline]
    pub fn integer(&self, object: Obj) -> Option<i64> {
        let dtype = self.type_of_class(*object.class())?.dtype;
        let rank = (c(Key::NPY_BYTE)..=c(Key::NPY_ULONGLONG)).contains(&dtype).then(|| dtype - c(Key::NPY_BYTE))?;
        let (unused, bits) = (64 - (8 << (rank / 2).min(3)), bits_of(object));
        if rank % 2 == 0 { Some((bits as i64) << unused >> unused) } else { (bits << unused >> unused).try_into().ok() }
    }

    /// The value of a scalar of a real type, as a float.
    #[inline]
    pub fn real(&self, object: Obj) -> Option<f64> {
        match self.type_of_class(*object.class())?.dtype {
            dtype if dtype == c(Key::NPY_DOUBLE) => Some(f64::from_bits(bits_of(object))),
            dtype if dtype == c(Key::NPY_FLOAT) => Some(f32::from_bits(bits_of(object) as u32).into()),
            dtype if dtype == c(Key::NPY_BOOL) => Some((object == self.booleans[1]).into()),
            _ => self.integer(object).map(|value| value as f64),
        }
    }

    /// The order of two numbers that NumPy compares without a ufunc, and without touching the status flags.
    pub fn order(&self, left: Obj, right: Obj) -> Option<Ordering> {
        let has = |it: Obj, dtype| self.type_of_class(*it.class()).is_some_and(|found| found.dtype == c(dtype));
        let python_int = |it: Obj| it.exactly::<Int>()?.value();
        let whole = |it: Obj| self.integer(it).or_else(|| python_int(it));
        if let Some((a, b)) = whole(left).zip(whole(right)) {
            let fits = |int: Obj, scalar| python_int(int).is_some() && (a == b || has(scalar, Key::NPY_LONG));
            return (left.class() == right.class() || fits(left, right) || fits(right, left)).then(|| a.cmp(&b));
        }
        let real = |it: Obj| match it.exactly::<Float>() {
            Some(float) => Some(float.value()),
            None => has(it, Key::NPY_DOUBLE).then(|| f64::from_bits(bits_of(it))),
        };
        real(left)?.partial_cmp(&real(right)?)
    }

    /// The word that a scalar holds, of which a narrow one uses only the low bytes.
    pub fn content(&self, object: Obj) -> Option<u64> {
        self.is_boxed_as_float(object).then(|| bits_of(object))
    }
}

fn bits_of(scalar: Obj) -> u64 {
    // SAFETY: the callers pass scalars, which the samples have shown to have room for a word here.
    unsafe { scalar.0.ptr().byte_offset(c(Key::PyDoubleScalarObject_obval)).cast().cell() }.get()
}

/// Makes a float into the scalar with the same bits that `marker` stands for.
///
/// # Safety
///
/// Nothing else refers to the float, and the marker is that of a type that is boxed as one.
#[inline]
pub unsafe fn relabel_as_scalar(float: Owned, marker: Obj) -> Owned {
    float.set_class(marker.class());
    float
}

/// Makes a dead scalar into a dead float, which CPython can use again. Anything else is given back as the error.
#[inline]
pub fn relabel_as_float(object: Dead) -> Result<Dead, Dead> {
    if !Numpy::bound(object.gil()).is_some_and(|numpy| numpy.is_boxed_as_float(*object)) {
        return Err(object);
    }
    object.set_class(object.gil().class(Known::Float));
    Ok(object)
}

/// # Safety
///
/// The class is `complex128`.
pub unsafe fn new_complex_scalar(class: Class, real: f64, imaginary: f64) -> Option<Owned> {
    // SAFETY: the samples have shown that it has the struct of a `complex`, and no more.
    unsafe {
        let scalar = imports::_PyObject_New(class)?;
        let parts = scalar.get().0.ptr().cast::<PyComplexObject>().live();
        parts.set(PyComplexObject::cval_real, real);
        parts.set(PyComplexObject::cval_imag, imaginary);
        Some(scalar)
    }
}
