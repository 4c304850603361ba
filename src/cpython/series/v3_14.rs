//! What CPython 3.14 lacks of 3.15. `dsl/overlays/3.14.uops` has the instructions that differ.

use std::ffi::{CStr, c_int};

use smallvec::SmallVec;

use super::{Errors, Maker, Series, Substitute, exported, needing, own};
use crate::cpython::arena_allocator::{ArenaAllocator, chunk_size};
use crate::cpython::bytecode::{CodeUnit, Decoded};
use crate::cpython::imports::{self, Import};
use crate::cpython::memory::structs::{
    _PyStackChunk, PyAttributeErrorObject, PyCodeObject, PyFunctionObject, PyThreadState,
};
use crate::cpython::memory::{Live, Presents, Ptr};
use crate::cpython::{
    Code, Dict, Frame, FrameMemory, Gil, Interpreter, Obj, ObjCell, Owned, OwnedRef, Part, StackRef, Str, Thread,
    Tuple, c, monitoring, opcodes, private_classes, raise,
};
use crate::layout::Key;
use crate::uops::Known;

pub(super) static SERIES: Series = Series {
    number: 0x30e,
    newer: Some(&super::V3_15),
    opcodes: include_str!("../../../layouts/opcodes/3.14.txt"),
    substitute,
    maker,
    translate,
    errors: ERRORS,
};

pub(super) const ERRORS: Errors = Errors {
    bad_truth: |_, result| raise_about_class(c"__bool__ should return bool, returned %s", result),
    bad_mapping: |update| raise_about_class(c"'%.200s' object is not a mapping", update),
};

fn raise_about_class(format: &CStr, object: Obj) {
    raise(imports::PyExc_TypeError(object.gil()), format, &[Part::Text(object.class().name())]);
}

fn substitute(import: Import) -> Option<Substitute> {
    use Import::*;
    Some(match import {
        PyTuple_FromArray => own!(tuple_from_array),
        _PyDict_MergeUniq => needing(&["_PyDict_MergeEx"], own!(merge_unique)),
        _PyEval_GetIter => own!(get_iterator),
        _PyEval_ImportName => needing(&["_PyEval_ImportName"], own!(import_name)),
        _PyEvalFramePushAndInit_Ex => own!(push_frame_unpacking),
        _PyFrame_MakeAndSetFrameObject => own!(make_frame_object),
        _PyObject_SetAttributeErrorContext => own!(set_attribute_error_context),
        _PyThreadState_PushFrame => own!(allocate_frame),
        _Py_GetBaseCodeUnit => own!(general_unit),
        _Py_Instrument => own!(instrument),
        _PyEval_LazyImportName | _PyEval_LazyImportFrom | _PyImport_LoadLazyImportTstate => Substitute::Unused,
        _ => return None,
    })
}

fn maker(known: Known) -> Option<Maker> {
    match known {
        Known::LazyImport => Some(|gil| Some(private_classes::private_class(gil).address())),
        Known::DefaultVectorcall => Some(default_vectorcall),
        _ => None,
    }
}

fn translate(instruction: &mut Decoded) {
    /// In the low two bits of 3.15's argument.
    const EAGER_IMPORT: u32 = 2;
    if instruction.is(Key::op_GET_YIELD_FROM_ITER) {
        instruction.replace(Key::op_GET_ITER, c(Key::GET_ITER_YIELD_FROM) as u32);
    } else if instruction.is(Key::op_IMPORT_NAME) {
        instruction.oparg = instruction.oparg << 2 | EAGER_IMPORT;
    }
}

exported! {
    fn merge(dict: Dict, update: Obj, on_duplicate: c_int) -> c_int = "_PyDict_MergeEx";
    fn import_in(thread: Thread, frame: Frame, name: Obj, names: Obj, level: Obj) -> Option<Owned> = "_PyEval_ImportName";
}

/// A new function has it.
fn default_vectorcall(gil: Gil) -> Option<usize> {
    let (code, globals) = (Code::assemble_glue(gil)?, imports::PyDict_New(gil)?);
    Some(imports::PyFunction_New(*code, *globals)?.get().0.get(PyFunctionObject::vectorcall).address())
}

unsafe extern "C" fn tuple_from_array(items: Ptr<Obj>, count: usize) -> Option<Owned<Tuple>> {
    // SAFETY: the array has this length, and the new tuple gets a reference to each item.
    unsafe {
        let (tuple, items) = (imports::PyTuple_New(count)?, items.slice(count));
        items.iter().for_each(|item| _ = item.new_ref().leak());
        if count > 0 {
            tuple.fill(items);
        }
        Some(tuple)
    }
}

/// A duplicate raises `KeyError`, which is what `_PyEval_FormatKwargsError` looks for here.
extern "C" fn merge_unique(dict: Dict, update: Obj, _: &mut Option<Owned>) -> c_int {
    const REFUSE_DUPLICATES: c_int = 2;
    // SAFETY: any mapping will do.
    unsafe { merge(dict, update, REFUSE_DUPLICATES) }
}

/// Null reports an error.
extern "C" fn get_iterator(iterable: OwnedRef, _: &mut StackRef, mode: c_int) -> StackRef {
    let iterator = iterable.get().object().and_then(|iterable| {
        if mode == 0 || !iterable.is_a(Known::Coroutine) {
            return imports::PyObject_GetIter(iterable);
        }
        let code = Thread::current(iterable.gil()).frame().code();
        if code.has_flag(Key::CO_COROUTINE) || code.has_flag(Key::CO_ITERABLE_COROUTINE) {
            return Some(iterable.new_ref());
        }
        let message = c"cannot 'yield from' a coroutine object in a non-coroutine generator";
        (raise(imports::PyExc_TypeError(iterable.gil()), message, &[]), None).1
    });
    StackRef::stolen_or_null(iterator)
}

/// The namespaces are those of the current frame.
extern "C" fn import_name(
    thread: Thread,
    _: Obj,
    _: Obj,
    _: Option<Obj>,
    name: Obj,
    names: Obj,
    level: Obj,
) -> Option<Owned> {
    // SAFETY: these are the operands of an `IMPORT_NAME` in that frame.
    unsafe { import_in(thread, thread.frame(), name, names, level) }
}

extern "C" fn push_frame_unpacking(
    thread: Thread,
    function: OwnedRef,
    locals: Option<Owned>,
    count: usize,
    args: Owned<Tuple>,
    keywords: Option<Owned<Dict>>,
    previous: Frame,
) -> Option<Frame> {
    let entries: SmallVec<[(Obj, Obj); 8]> = keywords.iter().flat_map(|keywords| keywords.entries()).collect();
    if entries.iter().any(|entry| entry.0.downcast::<Str>().is_none()) {
        return (raise(imports::PyExc_TypeError(thread.gil()), c"keywords must be strings", &[]), None).1;
    }
    let names: SmallVec<[Obj; 8]> = entries.iter().map(|entry| entry.0).collect();
    let names = if names.is_empty() { None } else { Some(Tuple::new(thread.gil(), &names)?) };
    let values = args.items().iter().copied().chain(entries.iter().map(|entry| entry.1));
    let words: SmallVec<[StackRef; 8]> = values.map(|value| StackRef::strong(Some(value))).collect();
    let (function, given) = (function.leak(), names.as_deref().copied());
    // SAFETY: the frame takes over the function and the words, of which the last have these names.
    let frame =
        unsafe { imports::_PyEvalFramePushAndInit(thread, function, locals, words.as_ptr(), count, given, previous) };
    drop((names, args, keywords));
    frame
}

/// CPython makes one only for the current frame, once that has started.
extern "C" fn make_frame_object(frame: Frame) -> Option<Obj> {
    let (thread, code, instruction) = (Thread::current(frame.gil()), frame.code(), frame.instruction());
    let current = thread.0.cell(PyThreadState::current_frame).replace(frame.to_c());
    frame.set_instruction(instruction.max(code.instruction(code.first_traceable())));
    let raised = thread.raised().replace(None);
    let object = imports::PyThreadState_GetFrame(thread);
    thread.raised().init(raised);
    frame.set_instruction(instruction);
    thread.0.set(PyThreadState::current_frame, current);
    // The frame has a reference too.
    object.map(|object| object.get()).or_else(|| (imports::PyErr_NoMemory(frame.gil()), None).1)
}

extern "C" fn set_attribute_error_context(owner: Obj, name: Obj) -> c_int {
    let gil = owner.gil();
    let is_one = |raised: &Obj| raised.class().is_subclass_of(imports::PyExc_AttributeError(gil));
    let Some(error) = Thread::current(gil).raised().get().map(|raised| *raised).filter(is_one) else { return 0 };
    // SAFETY: the class says which struct it has, and both members are null or strong references.
    let [own_name, own_owner] = [PyAttributeErrorObject::name, PyAttributeErrorObject::obj]
        .map(|member| unsafe { <ObjCell>::of(error.0.ptr().cast::<PyAttributeErrorObject>().live().cell(member)) });
    if own_name.get().is_some() || own_owner.get().is_some() {
        return 0;
    }
    // A subclass may have its own `__setattr__`.
    let raised = Thread::current(gil).raised().replace(None);
    let set = |(key, value)| {
        Str::intern(gil, key).is_some_and(|key| imports::PyObject_SetAttr(error, **key, Some(value)) == 0)
    };
    if ![("name", name), ("obj", owner)].into_iter().all(set) {
        return -1;
    }
    Thread::current(gil).raised().init(raised);
    0
}

extern "C" fn allocate_frame(thread: Thread, words: usize) -> Option<FrameMemory> {
    thread.room_for_frame(words).or_else(|| push_chunk(thread, words).and_then(|()| thread.room_for_frame(words)))
}

/// Starts a chunk of the data stack that has room for a frame, as CPython would. It frees the chunk with that frame.
fn push_chunk(thread: Thread, words: usize) -> Option<()> {
    const SPARE_WORDS: usize = 1000;
    let size = (8 * (words + SPARE_WORDS)).next_power_of_two().max(chunk_size());
    let chunk = cached_chunk(thread, size).or_else(|| new_chunk(size))?;
    let (top, previous) = (thread.0.get(PyThreadState::datastack_top), thread.0.get(PyThreadState::datastack_chunk));
    // SAFETY: it is null or the current chunk.
    if let Some(previous) = unsafe { previous.optional() } {
        previous.set(_PyStackChunk::top, ((top.address() - previous.items(_PyStackChunk::data).address()) / 8) as u64);
    }
    chunk.set(_PyStackChunk::previous, previous);
    chunk.set(_PyStackChunk::top, 0);
    thread.0.set(PyThreadState::datastack_chunk, chunk.ptr());
    // The first chunk stays, since no frame begins it.
    thread.0.set(PyThreadState::datastack_top, chunk.items(_PyStackChunk::data).offset(previous.is_null().into()));
    thread.0.set(PyThreadState::datastack_limit, chunk.ptr().byte_offset(chunk.get(_PyStackChunk::size) as i64).cast());
    Some(())
}

/// Later patch releases keep the last chunk that they have popped.
fn cached_chunk(thread: Thread, size: usize) -> Option<Live<_PyStackChunk>> {
    let cache =
        PyThreadState::datastack_cached_chunk.exists().then(|| thread.0.cell(PyThreadState::datastack_cached_chunk))?;
    // SAFETY: it is null or a chunk.
    let chunk = unsafe { cache.get().optional() }.filter(|chunk| chunk.get(_PyStackChunk::size) as usize >= size)?;
    cache.set(Ptr::NULL);
    Some(chunk)
}

fn new_chunk(size: usize) -> Option<Live<_PyStackChunk>> {
    // SAFETY: it is null, or a block that is large enough.
    let chunk = unsafe { Ptr::<_PyStackChunk>::at(ArenaAllocator::current().allocate(size)).optional()? };
    chunk.set(_PyStackChunk::size, size as u64);
    Some(chunk)
}

extern "C" fn general_unit(code: Code, offset: c_int) -> CodeUnit {
    let unit = code.unit(offset as u32);
    let hides_another = [Key::INSTRUMENTED_LINE, Key::INSTRUMENTED_INSTRUCTION].into_iter().any(|it| unit.is(it));
    let written = || {
        let raised = Thread::current(code.gil()).raised().replace(None);
        let bytecode = imports::PyCode_GetCode(code);
        drop(Thread::current(code.gil()).raised().replace(raised));
        bytecode.map(|bytecode| bytecode.bytes()[2 * offset as usize])
    };
    let opcode = hides_another.then(written).flatten().unwrap_or(opcodes::of(unit.opcode).general);
    CodeUnit { opcode, ..unit }
}

/// While no tool watches the code, there is nothing to do but note that. Otherwise its next `RESUME` sees to it.
extern "C" fn instrument(code: Code, interpreter: Interpreter) -> c_int {
    if !monitoring::is_monitored(Thread::current(code.gil()), code) && !code.is_glue() {
        code.0.set(PyCodeObject::_co_instrumentation_version, interpreter.tool_version());
    }
    0
}
