//! The probes of `dsl/numpy/`. The first of each uop binds NumPy if it meets one of its objects.

use super::{Context, Text, require};
use crate::cpython::field::Location;
use crate::cpython::numpy::{Dtype, NdArray, Numpy, Ufunc};
use crate::cpython::{Class, Enumerate, Float, Int, MethodDescriptor, Obj, StackRef, Str, Zip, c};
use crate::layout::Key;
use crate::uops::numbers::{PYTHON_BOOL, PYTHON_COMPLEX, PYTHON_FLOAT, PYTHON_INT};
use crate::uops::{Field, Known, enums};

fn scalar_dtype(class: Class) -> Option<Dtype> {
    Some(Numpy::for_class(class)?.type_of_class(*class)?.dtype)
}

pub(super) fn dtype_of_number(_: &Context, value: Obj) -> Option<Dtype> {
    let python = [
        (Known::Int, PYTHON_INT),
        (Known::Float, PYTHON_FLOAT),
        (Known::Bool, PYTHON_BOOL),
        (Known::Complex, PYTHON_COMPLEX),
    ];
    python.into_iter().find(|it| value.is_a(it.0)).map(|it| it.1).or_else(|| scalar_dtype(value.class()))
}

pub(super) fn includes_scalar(_: &Context, values: &[Obj]) -> Option<()> {
    require(values.iter().any(|value| scalar_dtype(value.class()).is_some()))
}

pub(super) fn dtype_of_class(_: &Context, callable: Obj) -> Option<Dtype> {
    scalar_dtype(callable.downcast()?)
}

pub(super) fn scalar_class(cx: &Context, dtype: Dtype) -> Option<Obj> {
    Some(*Numpy::bound(cx.gil())?.scalar_type(dtype)?.class)
}

pub(super) fn scalar_marker(cx: &Context, dtype: Dtype) -> Option<Obj> {
    let numpy = Numpy::bound(cx.gil())?;
    Some(numpy.scalar_type(dtype)?.marker).filter(|&marker| numpy.is_boxed_as_float(marker))
}

pub(super) fn bool_scalar(cx: &Context, truth: i64) -> Option<Obj> {
    Some(Numpy::bound(cx.gil())?.booleans[usize::from(truth != 0)])
}

pub(super) fn overflows(_: &Context, operator: i64, dtype: Dtype, a: i64, b: i64) -> bool {
    let rank = dtype - c(Key::NPY_BYTE);
    let (width, is_signed) = (8 << (rank / 2).min(3), rank % 2 == 0);
    let [a, b] = [a, b].map(|word| if is_signed { i128::from(word) } else { i128::from(word as u64) });
    let result = match operator {
        _ if operator == c(Key::NB_ADD) => a + b,
        _ if operator == c(Key::NB_SUBTRACT) => a - b,
        _ => a.saturating_mul(b),
    };
    let least: i128 = if is_signed { -1 << (width - 1) } else { 0 };
    // A product of two `uint64`s is checked as a signed one.
    let is_hard_to_check = operator == c(Key::NB_MULTIPLY) && a.max(b).max(result) > i64::MAX.into();
    is_hard_to_check || !(least..least + (1 << width)).contains(&result)
}

pub(super) fn rounds_each_product(cx: &Context) -> Option<()> {
    require(Numpy::bound(cx.gil())?.habits.rounds_each_product)
}

pub(super) fn are_temporaries(cx: &Context, total: i64) -> bool {
    let is_temporary = |slot: StackRef| slot.is_strong() && slot.object().is_some_and(|it| it.refcount() == 1);
    (0..total).all(|depth| cx.frame.peek(depth as usize).is_some_and(is_temporary))
}

pub(super) fn likely_extreme(cx: &Context, operator: i64, values: &[Obj]) -> Option<i64> {
    let numpy = Numpy::bound(cx.gil())?;
    let integer = |value: Obj| value.downcast().map_or_else(|| numpy.integer(value), Int::value);
    let real = |value: Obj| {
        value.exactly().map(Float::value).or_else(|| numpy.real(value)).or_else(|| Some(integer(value)? as f64))
    };
    let is_single = |value: Obj| scalar_dtype(value.class()) == Some(c(Key::NPY_FLOAT));
    let is_python = |value: Obj| scalar_dtype(value.class()).is_none();
    let is_less = |a: Obj, b: Obj| match (integer(a), integer(b)) {
        (Some(a), Some(b)) => Some(a < b),
        _ if is_single(a) && is_python(b) || is_python(a) && is_single(b) => Some((real(a)? as f32) < real(b)? as f32),
        _ => Some(real(a)? < real(b)?),
    };
    let better = |best: usize, index: usize| {
        let (a, b) = (values[index], values[best]);
        Some(if if operator == c(Key::Py_LT) { is_less(a, b) } else { is_less(b, a) }? { index } else { best })
    };
    crate::os::float_flags::quietly(|| (1..values.len()).try_fold(0, better)).map(|index| index as i64)
}

fn as_array(value: Obj) -> Option<NdArray> {
    Numpy::for_class(value.class()).and_then(|_| value.downcast())
}

pub(super) fn is_ndarray(_: &Context, value: Obj) -> bool {
    as_array(value).is_some()
}

pub(super) fn ndarray_class(_: &Context, value: Obj) -> Option<Obj> {
    as_array(value).map(|array| *array.class())
}

pub(super) fn dtype_of_array(_: &Context, array: NdArray) -> Option<Dtype> {
    Some(array.scalar_type()?.dtype)
}

pub(super) fn usual_dtype_object(cx: &Context, array: NdArray) -> Option<i64> {
    let usual = array.scalar_type()?.descriptor;
    Some(if usual == array.descriptor() && !cx.wide { usual.address() as i64 } else { 0 })
}

pub(super) fn is_whole_slice(_: &Context, key: Obj) -> bool {
    key.is_a(Known::Slice)
}

fn iterates_over_array(iterator: Obj) -> bool {
    // SAFETY: it has the struct of a list's iterator.
    let sequence = || unsafe { Location::new(Field::IteratorSequence, iterator.address() as u64, 0) }.object();
    iterator.is_a(Known::SequenceIterator) && sequence().and_then(as_array).is_some()
}

pub(super) fn involves_array(_: &Context, values: &[Obj]) -> Option<()> {
    let involves = |&value: &Obj| {
        let source = value.exactly().map_or(value, Enumerate::inner);
        let inner = source.exactly::<Zip>().map_or(std::slice::from_ref(&source), |zip| zip.inner().items());
        as_array(value).is_some() || inner.iter().copied().any(iterates_over_array)
    };
    require(values.iter().any(involves))
}

pub(super) fn numpy_method(cx: &Context, callable: Obj, receiver: Option<Obj>, names: Text) -> Option<Obj> {
    let (name, class) = (callable.exactly::<MethodDescriptor>()?.definition().name().to_str().ok()?, receiver?.class());
    require(names.as_str().split(' ').any(|listed| listed == name))?;
    require(as_array(receiver?).is_some() || scalar_dtype(class).is_some())?;
    (class.lookup(*Str::try_intern(cx.gil(), name)?) == Some(callable)).then(|| cx.retained.pin(callable))
}

pub(super) fn numpy_ufunc(cx: &Context, callable: Obj, operands: i64) -> Option<Obj> {
    let numpy = Numpy::for_class(callable.class())?;
    let ufunc = callable.downcast::<Ufunc>().filter(|ufunc| ufunc.inputs() as i64 == operands)?;
    (numpy.ufunc(ufunc.name().to_str().ok()?)? == ufunc).then(|| cx.retained.pin(callable))
}

pub(super) fn operator_ufunc(cx: &Context, operator: i64) -> Option<Obj> {
    let names = [
        (Key::NB_ADD, "add"),
        (Key::NB_SUBTRACT, "subtract"),
        (Key::NB_MULTIPLY, "multiply"),
        (Key::NB_TRUE_DIVIDE, "divide"),
        (Key::NB_FLOOR_DIVIDE, "floor_divide"),
        (Key::NB_REMAINDER, "remainder"),
        (Key::NB_POWER, "power"),
    ];
    let (_, name) = names.into_iter().find(|&(key, _)| c(key) == operator)?;
    Numpy::bound(cx.gil())?.ufunc(name).map(|ufunc| cx.retained.pin(*ufunc))
}

pub(super) fn ufunc_sort(_: &Context, ufunc: Ufunc) -> enums::Ufunc {
    use enums::Ufunc::*;
    match ufunc.name().to_bytes() {
        b"sqrt" => Sqrt,
        b"absolute" | b"fabs" => Absolute,
        b"square" => Square,
        b"sign" => Sign,
        b"floor" => Floor,
        b"ceil" => Ceil,
        b"isnan" => Isnan,
        b"isinf" => Isinf,
        b"isfinite" => Isfinite,
        b"minimum" | b"fmin" => Minimum,
        b"maximum" | b"fmax" => Maximum,
        b"power" => Power,
        _ => Other,
    }
}

pub(super) fn has_ufunc_loop(_: &Context, ufunc: Ufunc, dtype: Dtype) -> bool {
    ufunc.find_loop(dtype).is_some()
}

pub(super) fn ufunc_loop(_: &Context, ufunc: Ufunc, dtype: Dtype) -> Option<i64> {
    ufunc.find_loop(dtype).map(|(index, _)| index as i64)
}

pub(super) fn ufunc_result(cx: &Context, ufunc: Ufunc, dtype: Dtype) -> Option<Dtype> {
    Some(Numpy::bound(cx.gil())?.scalar_type(ufunc.find_loop(dtype)?.1)?.dtype)
}
