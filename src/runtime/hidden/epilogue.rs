//! The epilogue function: the C function that hidden frames call for whatever bytecode cannot do.

use super::operators::{AFTER_IN_PLACE, finish_binary, finish_comparison};
use super::{async_send, sum};
use crate::cpython::monitoring::{ExceptionEvent, is_monitored, report_exception};
use crate::cpython::{
    Cache, Callback, Class, Dict, Frame, Gil, Int, MethodDef, Obj, Owned, Thread, Tuple, c, errors, holds, imports,
    operations, raise,
};
use crate::layout::Key;
use crate::runtime::Runtime;
use crate::uops::Known;
use crate::uops::enums::Epilogue;
use crate::uops::numbers::EPILOGUE_BITS;

impl Epilogue {
    /// The first argument of the epilogue function.
    pub fn with(self, detail: i64) -> i64 {
        self as i64 | detail << EPILOGUE_BITS
    }
}

/// `None` if there was no memory for it.
pub fn epilogue_function(gil: Gil) -> Option<Obj> {
    *Runtime::get(gil).epilogue_function.get_or_init(|| {
        let function = imports::PyCMethod_New(MethodDef::of::<Epilogue>(gil, c"finish"), None, None, None);
        function.map(Owned::leak).or_else(|| (imports::PyErr_Clear(gil), None).1)
    })
}

impl Callback for Epilogue {
    /// Takes an epilogue with its detail, two operands and the method's result.
    fn call(gil: Gil, args: &[Obj]) -> Option<Owned> {
        let &[number, first, second, result] = args else { return None };
        let number = number.exactly::<Int>()?.value()?;
        let epilogue = Epilogue::from_number(number % (1 << EPILOGUE_BITS))?;
        let run = || epilogue.run(number >> EPILOGUE_BITS, first, second, result);
        let looks_for_frame = matches!(epilogue, Epilogue::EndLoop | Epilogue::Unwrap | Epilogue::Suspend);
        if looks_for_frame { run() } else { Thread::run_foreign(gil, run) }
    }
}

impl Epilogue {
    fn run(self, detail: i64, first: Obj, second: Obj, result: Obj) -> Option<Owned> {
        if self == Epilogue::AddToSum {
            return sum::add(first, result);
        }
        let (gil, result) = (first.gil(), result.new_ref());
        let boolean = |value| Some(gil.boolean(value).new_ref());
        match self {
            Epilogue::Binary if detail & AFTER_IN_PLACE != 0 => {
                finish_binary(detail, &["", "r"], first, second, result)
            }
            Epilogue::Binary => finish_binary(detail, &["r"], first, second, result),
            Epilogue::Reflected => finish_binary(detail, &[], first, second, result),
            Epilogue::CompareInverted if !result.is(Known::NotImplemented) => boolean(!truth(*result)?),
            Epilogue::Compare | Epilogue::CompareInverted => finish_comparison(detail, first, second, result),
            Epilogue::CheckBool if result.is_a(Known::Bool) => Some(result),
            Epilogue::CheckBool => ((errors().bad_truth)(first, *result), None).1,
            Epilogue::CheckLength => imports::PyLong_FromLong(gil, length(*result)?),
            Epilogue::LengthToBool => boolean(length(*result)? != 0),
            Epilogue::Contains => boolean(truth(*result)? != (detail != 0)),
            Epilogue::GiveSink => Some(gil.known(Known::Sink).new_ref()),
            Epilogue::AddToSum => unreachable!("it takes no reference to its item"),
            Epilogue::EndSum => sum::end(first),
            Epilogue::IsInt => boolean(first.is_a(Known::Int)),
            Epilogue::Pass => Some(result),
            Epilogue::EndLoop => end_loop(first),
            Epilogue::Remember => {
                (imports::PyDict_SetItem(*first.downcast::<Cache>()?.entries(), second, *result) == 0).then_some(result)
            }
            Epilogue::IsYielded => boolean(result.is_a(Known::AsyncYield)),
            Epilogue::Unwrap => report_async_yield(async_send::unwrap(first.exactly()?, result.exactly()?)),
            Epilogue::Suspend => {
                caller(gil).set_return_offset(c(Key::YIELD_RETURN_OFFSET) as u16);
                Some(result)
            }
            Epilogue::EndAsync => async_send::fail(first.exactly()?, None),
            Epilogue::FailAsync => async_send::fail(first.exactly()?, Some(result)),
            Epilogue::FailLookup => {
                imports::PyErr_SetRaisedException(result);
                imports::_PyObject_SetAttributeErrorContext(first, second);
                None
            }
            Epilogue::ForgiveLookup => {
                if imports::PyErr_GivenExceptionMatches(*result, *imports::PyExc_AttributeError(gil)) != 0 {
                    return Some(first.new_ref());
                }
                (imports::PyErr_SetRaisedException(result), None).1
            }
            Epilogue::Stop if first.is(Known::None) => {
                (imports::PyErr_SetNone(imports::PyExc_StopIteration(gil)), None).1
            }
            Epilogue::Stop => (imports::_PyGen_SetStopIterationValue(first), None).1,
            Epilogue::Initialize => initialize(first.downcast()?, second.exactly()?, result),
        }
    }
}

pub(super) fn truth(value: Obj) -> Option<bool> {
    u8::try_from(imports::PyObject_IsTrue(value)).ok().map(|truth| truth != 0)
}

fn length(result: Obj) -> Option<i64> {
    let (gil, index) = (result.gil(), imports::_PyNumber_Index(result)?);
    if index.digit_count() < 0 {
        raise(imports::PyExc_ValueError(gil), c"__len__() should return >= 0", &[]);
        return None;
    }
    Some(imports::PyNumber_AsSsize_t(**index, imports::PyExc_OverflowError(gil))).filter(|&length| length >= 0)
}

/// `call` holds the names of the keyword arguments, or `None`, and then all the arguments. After a call with `*` it
/// holds a marker, the tuple of the arguments, and their dict or `None`.
fn initialize(class: Class, call: Tuple, instance: Owned) -> Option<Owned> {
    if !instance.class().is_subclass_of(class) {
        return Some(instance);
    }
    if let [marker, positional, keywords, ..] = *call.items()
        && marker.is(Known::Unpacked)
    {
        let raises = operations::initialization_raises(*instance, positional.exactly()?, keywords.exactly());
        return (!raises).then_some(instance);
    }
    let names = call.items()[0].exactly::<Tuple>();
    let end = call.len() - names.map_or(0, Tuple::len);
    let positional = imports::PyTuple_GetSlice(call, 1, end)?;
    let keywords = match names {
        Some(names) => Some(Dict::from_keywords(names, &call.items()[end..])?),
        None => None,
    };
    (!operations::initialization_raises(*instance, *positional, keywords.as_deref().copied())).then_some(instance)
}

/// Has the hidden frame return to the `END_FOR` of its caller's loop, as a generator would, or else raises again.
fn end_loop(exception: Obj) -> Option<Owned> {
    let gil = exception.gil();
    if imports::PyErr_GivenExceptionMatches(exception, *imports::PyExc_StopIteration(gil)) == 0 {
        imports::PyErr_SetRaisedException(exception.new_ref());
        return None;
    }
    caller(gil).set_return_offset(loop_length(caller(gil)) as u16);
    Some(gil.none().new_ref())
}

/// From the `FOR_ITER` that the frame is at to its `END_FOR`, in code units.
pub fn loop_length(frame: Frame) -> u32 {
    let head = frame.code().decode(frame.offset());
    head.position.end - head.position.offset + head.oparg
}

/// The frame that the hidden one returns to. A nested interpreter puts a frame of its own between them.
fn caller(gil: Gil) -> Frame {
    let previous = Thread::current(gil).frame().caller();
    if previous.is_entry() { previous.caller() } else { previous }
}

/// Tells a tool that has started inside an async generator what the interpreter would have.
fn report_async_yield(value: Owned) -> Option<Owned> {
    let (gil, frame) = (value.gil(), caller(value.gil()));
    if !holds(Key::REPORTS_ASYNC_YIELDS) || !is_monitored(Thread::current(gil), frame.code()) {
        return Some(value);
    }
    let stop = imports::PyExc_StopIteration(gil).call(&[*value], None)?;
    let reported = report_exception(frame, ExceptionEvent::Raised, frame.offset(), Owned::new(stop.downcast()?));
    if **reported == *stop { Some(value) } else { (imports::PyErr_SetRaisedException(reported.upcast()), None).1 }
}
