//! Every symbol that we take from the process, with its type.
//!
//! They are those of the newest CPython; [`super::series`] has substitutes for what older ones lack. They are looked up at
//! run time, so the crate links without Python and a missing one is a reason to stand down. The
//! types say who owns what: a view is borrowed, and an [`Owned`] is handed over. `None` as a result means that an
//! exception is set, unless CPython's documentation says otherwise.

#![allow(non_snake_case, non_camel_case_types, clippy::too_many_arguments, clippy::missing_safety_doc)]

use std::ffi::{c_char, c_int};

use super::arena_allocator::ArenaAllocator;
use super::bytecode::CodeUnit;
use super::memory::structs::*;
use super::memory::{Presents, Ptr};
use super::{
    Bytearray, Class, Code, Dict, Exception, Frame, FrameMemory, Function, Gil, Interpreter, List, MethodDef, Obj,
    Owned, OwnedRef, Set, StackRef, Str, Thread, Tuple, binding,
};

/// The types of the function pointers in CPython's structs, under the names of its headers.
pub mod function_types {
    use std::ffi::{c_int, c_void};

    use super::{Obj, Owned, Thread};

    pub type destructor = unsafe extern "C" fn(Obj);
    pub type unaryfunc = unsafe extern "C" fn(Obj) -> Option<Owned>;
    pub type binaryfunc = unsafe extern "C" fn(Option<Obj>, Option<Obj>) -> Option<Owned>;
    pub type objobjargproc = unsafe extern "C" fn(Obj, Obj, Option<Obj>) -> c_int;
    pub type sendfunc = unsafe extern "C" fn(Obj, Option<Obj>, *mut Option<Owned>) -> c_int;
    pub type visitproc = unsafe extern "C" fn(Obj, *mut c_void) -> c_int;
    pub type traverseproc = unsafe extern "C" fn(Obj, visitproc, *mut c_void) -> c_int;
    pub type richcmpfunc = unsafe extern "C" fn(Obj, Obj, c_int) -> Option<Owned>;
    pub type vectorcallfunc = unsafe extern "C" fn(Option<Obj>, *const Obj, usize, Option<Obj>) -> Option<Owned>;
    pub type _Py_iteritemfunc = unsafe extern "C" fn(Obj, i64) -> _PyObjectIndexPair;
    pub type intrinsic_func1 = unsafe extern "C" fn(Thread, Obj) -> Option<Owned>;
    pub type intrinsic_func2 = unsafe extern "C" fn(Thread, Obj, Obj) -> Option<Owned>;

    #[repr(C)]
    pub struct _PyObjectIndexPair(pub Option<Owned>, pub i64);
}

macro_rules! imports {
    (
        safe { $(fn $safe:ident $([$safe_gil:ty])? ($($safe_param:ident: $safe_ty:ty),* $(,)?) $(-> $safe_result:ty)?;)* }
        unsafe { $($visibility:vis fn $raw:ident($($raw_param:ident: $raw_ty:ty),* $(,)?) $(-> $raw_result:ty)?;)* }
        class_variables { $($variable:ident),* $(,)? }
        classes { $($class:ident),* $(,)? }
        data { $($data:ident: $data_ty:ty),* $(,)? }
        optional { $(fn $optional:ident($($optional_ty:ty),*) $(-> $optional_result:ty)?;)* }
    ) => {
        /// A symbol that must be there.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Import { $($safe,)* $($raw,)* $($variable,)* $($class,)* $($data,)* }

        impl Import {
            pub(super) const ALL: &[Import] = &[
                $(Import::$safe,)* $(Import::$raw,)* $(Import::$variable,)* $(Import::$class,)* $(Import::$data,)*
            ];
            pub(super) const NAMES: &[&str] = &[
                $(stringify!($safe),)* $(stringify!($raw),)* $(stringify!($variable),)* $(stringify!($class),)*
                $(stringify!($data),)*
            ];
        }

        $(
            #[inline(always)]
            pub fn $safe($(_: $safe_gil,)? $($safe_param: $safe_ty),*) $(-> $safe_result)? {
                type Signature = unsafe extern "C" fn($($safe_ty),*) $(-> $safe_result)?;
                // SAFETY: a token or a view shows that the symbol is bound, and the type follows CPython's header.
                unsafe { std::mem::transmute::<usize, Signature>(Import::$safe.address())($($safe_param),*) }
            }
        )*
        $(
            #[inline(always)]
            $visibility unsafe fn $raw($($raw_param: $raw_ty),*) $(-> $raw_result)? {
                type Signature = unsafe extern "C" fn($($raw_ty),*) $(-> $raw_result)?;
                // SAFETY: the caller knows that the symbol is bound, and the type follows CPython's header.
                unsafe { std::mem::transmute::<usize, Signature>(Import::$raw.address())($($raw_param),*) }
            }
        )*
        $(
            #[inline(always)]
            pub fn $variable(_: Gil) -> Class {
                // SAFETY: the variable holds a built-in class.
                unsafe { Ptr::<Class>::at(Import::$variable.address()).cell().get() }
            }
        )*
        $(
            #[inline(always)]
            pub fn $class(_: Gil) -> Class {
                // SAFETY: the symbol is a class.
                unsafe { Class::from_c(Ptr::<PyTypeObject>::at(Import::$class.address())) }
            }
        )*
        $(
            #[allow(dead_code)]
            #[inline(always)]
            pub(super) fn $data() -> Ptr<$data_ty> {
                Ptr::at(Import::$data.address())
            }
        )*

        /// Functions that are looked up when they are asked for, and that we can do without.
        pub(super) mod optional {
            use super::*;
            $(
                pub fn $optional() -> Option<unsafe extern "C" fn($($optional_ty),*) $(-> $optional_result)?> {
                    type Function = unsafe extern "C" fn($($optional_ty),*) $(-> $optional_result)?;
                    let address = binding::find_symbol(stringify!($optional))?;
                    // SAFETY: the type follows CPython's header.
                    Some(unsafe { std::mem::transmute::<usize, Function>(address) })
                }
            )*
        }
    };
}

impl Import {
    /// Zero until the interpreter is bound. It needs no GIL.
    #[inline(always)]
    pub fn address(self) -> usize {
        binding::import_address(self)
    }
}

type Status = super::restart::Status;

imports! {
    // Whatever has these types is a valid argument. One that takes no view takes a token.
    safe {
        // Exceptions
        fn PyErr_Clear[Gil]();
        fn PyErr_Occurred[Gil]() -> Option<Class>;
        fn PyErr_NoMemory[Gil]() -> Option<Owned>;
        fn PyErr_SetNone(class: Class);
        fn PyErr_SetObject(class: Obj, exception: Obj);
        fn _PyErr_SetKeyError(key: Obj);
        fn PyErr_GetRaisedException[Gil]() -> Option<Owned<Exception>>;
        fn PyErr_SetRaisedException(exception: Owned);
        fn PyErr_GetHandledException[Gil]() -> Option<Owned>;
        fn PyErr_SetHandledException(exception: Obj);
        fn PyErr_ExceptionMatches(class: Class) -> c_int;
        fn PyErr_GivenExceptionMatches(exception: Obj, classes: Obj) -> c_int;
        fn _PyErr_ChainExceptions1[Gil](exception: Option<Owned<Exception>>);
        fn PyException_GetTraceback(exception: Exception) -> Option<Owned>;
        fn PyException_SetCause(exception: Exception, cause: Option<Owned>);
        fn PyException_SetContext(exception: Exception, context: Owned);
        fn _PyGen_SetStopIterationValue(value: Obj) -> c_int;
        fn _PyObject_SetAttributeErrorContext(owner: Obj, name: Obj) -> c_int;
        fn _PyEval_CheckExceptTypeValid(thread: Thread, classes: Obj) -> c_int;
        fn _PyEval_CheckExceptStarTypeValid(thread: Thread, classes: Obj) -> c_int;
        fn _PyEval_ExceptionGroupMatch(
            frame: Frame, exception: Obj, classes: Obj, matched: &mut Option<Owned>, rest: &mut Option<Owned>,
        ) -> c_int;
        fn _PyEval_FormatKwargsError(thread: Thread, callable: Obj, update: Obj, duplicate: Option<Obj>);
        fn _PyEval_FormatExcUnbound(thread: Thread, code: Code, index: c_int);
        fn _Py_CheckFunctionResult(thread: Thread, callable: Obj, result: Option<Owned>, place: Option<&c_char>) -> Option<Owned>;

        // Any object
        fn PyObject_GetAttr(owner: Obj, name: Obj) -> Option<Owned>;
        fn PyObject_SetAttr(owner: Obj, name: Obj, value: Option<Obj>) -> c_int;
        fn PyObject_GenericSetAttr(owner: Obj, name: Obj, value: Option<Obj>) -> c_int;
        fn PyObject_GenericGetDict(owner: Obj, unused: usize) -> Option<Owned>;
        fn PyObject_HasAttrWithError(owner: Obj, name: Str) -> c_int;
        fn _PyObject_GetMethod(owner: Obj, name: Str, method: &mut Option<Owned>) -> c_int;
        fn _PyObject_LookupSpecial(owner: Obj, name: Str) -> Option<Owned>;
        fn PyObject_GetItem(container: Obj, key: Obj) -> Option<Owned>;
        fn PyObject_SetItem(container: Obj, key: Obj, value: Obj) -> c_int;
        fn PyObject_DelItem(container: Obj, key: Obj) -> c_int;
        fn PyObject_Size(value: Obj) -> i64;
        fn PyObject_Hash(value: Obj) -> i64;
        fn PyObject_IsTrue(value: Obj) -> c_int;
        fn PyObject_RichCompare(left: Obj, right: Obj, operator: c_int) -> Option<Owned>;
        fn PyObject_RichCompareBool(left: Obj, right: Obj, operator: c_int) -> c_int;
        fn PyObject_Format(value: Obj, spec: Option<Obj>) -> Option<Owned>;
        fn PyObject_GetIter(iterable: Obj) -> Option<Owned>;
        fn PyObject_IS_GC(object: Obj) -> c_int;
        fn PyObject_GC_IsTracked(object: Obj) -> c_int;
        fn PyIter_Send(receiver: Obj, sent: Obj, result: &mut Option<Owned>) -> c_int;
        fn PySequence_Check(value: Obj) -> c_int;
        fn PySequence_Contains(container: Obj, item: Obj) -> c_int;
        fn PySequence_GetItem(sequence: Obj, index: i64) -> Option<Owned>;
        fn PySequence_List(items: Obj) -> Option<Owned<List>>;
        fn PySequence_Tuple(items: Obj) -> Option<Owned<Tuple>>;
        fn PyMapping_GetOptionalItem(mapping: Obj, key: Obj, value: &mut Option<Owned>) -> c_int;

        // Calls
        fn PyObject_Call(callable: Obj, args: Tuple, keywords: Option<Dict>) -> Option<Owned>;
        fn PyObject_CallNoArgs(callable: Obj) -> Option<Owned>;
        fn PyObject_CallOneArg(callable: Obj, argument: Obj) -> Option<Owned>;
        fn _Py_Check_ArgsIterable(thread: Thread, callable: Obj, args: Obj) -> c_int;
        fn PyFunction_New(code: Code, globals: Dict) -> Option<Owned<Function>>;
        fn _PyFunction_SetVersion(function: Function, version: u32);
        fn PyCallIter_New(callable: Obj, sentinel: Obj) -> Option<Owned>;
        fn PyMethod_New(callable: Obj, receiver: Obj) -> Option<Owned>;
        fn PyCMethod_New(definition: MethodDef, receiver: Option<Obj>, module: Option<Obj>, class: Option<Class>) -> Option<Owned>;
        fn PyWeakref_NewRef(target: Obj, callback: Option<Obj>) -> Option<Owned>;
        fn PyCell_New[Gil](value: Option<Obj>) -> Option<Owned<super::Cell>>;

        // Numbers
        fn PyLong_FromLong[Gil](value: i64) -> Option<Owned>;
        fn PyLong_FromUnsignedLongLong[Gil](value: u64) -> Option<Owned>;
        fn PyLong_AsLongLong(value: Obj) -> i64;
        fn PyLong_AsLongAndOverflow(value: Obj, overflow: &mut c_int) -> i64;
        fn PyLong_AsDouble(value: Obj) -> f64;
        fn PyFloat_FromDouble[Gil](value: f64) -> Option<Owned>;
        fn PyComplex_FromDoubles[Gil](real: f64, imaginary: f64) -> Option<Owned>;
        fn PyComplex_RealAsDouble(value: Obj) -> f64;
        fn PyComplex_ImagAsDouble(value: Obj) -> f64;
        fn PyNumber_Add(left: Obj, right: Obj) -> Option<Owned>;
        fn PyNumber_Negative(value: Obj) -> Option<Owned>;
        fn PyNumber_Invert(value: Obj) -> Option<Owned>;
        fn PyNumber_AsSsize_t(value: Obj, overflow: Class) -> i64;
        fn _PyNumber_Index(value: Obj) -> Option<Owned<super::Int>>;

        // Strings
        fn PyUnicode_FromOrdinal[Gil](point: c_int) -> Option<Owned>;
        fn PyUnicode_ReadChar(text: Str, index: i64) -> u32;
        fn PyUnicode_Compare(left: Str, right: Str) -> c_int;
        fn _PyUnicode_Equal(left: Str, right: Str) -> c_int;
        fn PyUnicode_Contains(text: Str, part: Str) -> c_int;
        fn PyUnicode_Concat(left: Obj, right: Obj) -> Option<Owned>;
        fn PyUnicode_Append(left: &mut Option<Owned<Str>>, right: Str);
        fn PyUnicode_Substring(text: Str, low: i64, high: i64) -> Option<Owned>;
        fn _PyInterpolation_Build(value: Obj, source: Obj, conversion: c_int, spec: Obj) -> Option<Owned>;
        fn _PyTemplate_Build(strings: Tuple, interpolations: Tuple) -> Option<Owned>;

        // Containers
        fn PyTuple_GetSlice(tuple: Tuple, low: usize, high: usize) -> Option<Owned<Tuple>>;
        fn PyList_AsTuple(list: Obj) -> Option<Owned>;
        fn PyList_SetSlice(list: List, low: usize, high: usize, items: Option<Obj>) -> c_int;
        fn PyList_Insert(list: Obj, index: i64, item: Obj) -> c_int;
        fn PyList_Reverse(list: Obj) -> c_int;
        fn _PyList_Extend(list: List, iterable: Obj) -> Option<Owned>;
        fn PySlice_New(start: Obj, stop: Obj, step: Obj) -> Option<Owned>;
        fn PyByteArray_Resize(bytes: Bytearray, size: usize) -> c_int;
        fn PyDict_New[Gil]() -> Option<Owned<Dict>>;
        fn PyDict_GetItemRef(dict: Obj, key: Obj, value: &mut Option<Owned>) -> c_int;
        fn PyDict_Next(dict: Dict, position: &mut i64, key: &mut Option<Obj>, value: &mut Option<Obj>) -> c_int;
        fn PyDict_Copy(dict: Obj) -> Option<Owned>;
        fn PyDict_SetItem(dict: Obj, key: Obj, value: Obj) -> c_int;
        fn _PyDict_SetItem_Take2(dict: Dict, key: Owned, value: Owned) -> c_int;
        fn PyDict_Pop(dict: Obj, key: Obj, value: Option<&mut Option<Owned>>) -> c_int;
        fn PyDict_Update(dict: Obj, update: Obj) -> c_int;
        fn _PyDict_MergeUniq(dict: Dict, update: Obj, duplicate: &mut Option<Owned>) -> c_int;
        fn PySet_New[Gil](iterable: Option<Obj>) -> Option<Owned<Set>>;
        fn PyFrozenSet_New[Gil](iterable: Option<Obj>) -> Option<Owned>;
        fn PySet_Add(set: Set, key: Obj) -> c_int;
        fn PySet_Discard(set: Obj, key: Obj) -> c_int;
        fn _PySet_AddTakeRef(set: Set, key: Owned) -> c_int;
        fn _PySet_Update(set: Obj, iterable: Obj) -> c_int;

        // Classes and modules
        fn PyType_IsSubtype(class: Class, base: Class) -> c_int;
        fn PyType_GetDict(class: Class) -> Option<Owned<Dict>>;
        fn PyType_GetSlot(class: Class, slot: c_int) -> usize;
        fn PyType_Modified(class: Class);
        fn _PyType_Lookup(class: Class, name: Obj) -> Option<Obj>;
        fn PyModule_NewObject(name: Obj) -> Option<Owned>;
        fn PyModule_GetDict(module: super::Module) -> Dict;
        fn PyImport_GetMagicNumber[Gil]() -> i64;
        fn PyImport_GetModuleDict[Gil]() -> Obj;
        fn PyDict_Size(dict: Obj) -> i64;

        // Instructions
        fn _PyEval_GetANext(iterator: Obj) -> Option<Owned>;
        fn _PyEval_GetAwaitable(value: Obj, place: c_int) -> Option<Owned>;
        fn _PyEval_LoadName(thread: Thread, frame: Frame, name: Str) -> Option<Owned>;
        fn _PyEval_LoadGlobalStackRef(globals: Obj, builtins: Obj, name: Str, result: &mut StackRef);
        fn _PyEval_MatchKeys(thread: Thread, subject: Obj, keys: Tuple) -> Option<Owned>;
        fn _PyEval_MatchClass(thread: Thread, subject: Obj, class: Obj, positional: i64, names: Tuple) -> Option<Owned>;
        fn _PyEval_SpecialMethodCanSuggest(owner: Obj, which: c_int) -> bool;
        fn _PyEval_ImportName(
            thread: Thread, builtins: Option<Obj>, globals: Option<Obj>, locals: Option<Obj>, name: Obj, names: Obj,
            level: Obj,
        ) -> Option<Owned>;
        fn _PyEval_LazyImportName(
            thread: Thread, builtins: Option<Obj>, globals: Option<Obj>, locals: Option<Obj>, name: Obj, names: Obj,
            level: Obj, lazy: c_int,
        ) -> Option<Owned>;
        fn _PyEval_ImportFrom(thread: Thread, source: Obj, name: Obj) -> Option<Owned>;
        fn _PyEval_LazyImportFrom(thread: Thread, frame: Frame, source: super::LazyImport, name: Obj) -> Option<Owned>;
        fn _PyImport_LoadLazyImportTstate(thread: Thread, lazy: super::LazyImport) -> Option<Owned>;

        // The interpreter and its tools
        fn Py_AtExit[Gil](function: extern "C" fn()) -> c_int;
        fn Py_IsFinalizing[Gil]() -> c_int;
        fn PyThreadState_Get[Gil]() -> Thread;
        fn PyInterpreterState_Main[Gil]() -> Interpreter;
        fn PyThreadState_GetFrame(thread: Thread) -> Option<Owned>;
        fn PyCompile_OpcodeStackEffect[Gil](opcode: c_int, oparg: c_int) -> c_int;
        fn PyCode_GetCode(code: Code) -> Option<Owned<super::Bytes>>;
        fn PyEval_GetGlobals[Gil]() -> Option<Obj>;
        fn PyEval_GetBuiltins[Gil]() -> Option<Obj>;
        fn Py_GetRecursionLimit[Gil]() -> c_int;
        fn PyGC_IsEnabled[Gil]() -> c_int;
        fn _PyOS_IsMainThread[Gil]() -> c_int;
        fn _Py_HandlePending(thread: Thread) -> c_int;
        fn _Py_Instrument(code: Code, interpreter: Interpreter) -> c_int;
        fn PyCode_Addr2Line(code: Code, byte_offset: c_int) -> c_int;
        fn PyCode_Addr2Location(
            code: Code, byte_offset: c_int, line: &mut c_int, column: &mut c_int, end_line: &mut c_int,
            end_column: &mut c_int,
        ) -> c_int;
        fn PyDict_AddWatcher[Gil](callback: extern "C" fn(c_int, Dict, Option<Obj>, Option<Obj>) -> c_int) -> c_int;
        fn PyDict_ClearWatcher[Gil](id: c_int) -> c_int;
        fn PyDict_Watch(id: c_int, dict: Dict) -> c_int;
        fn PyType_AddWatcher[Gil](callback: extern "C" fn(Class) -> c_int) -> c_int;
        fn PyType_ClearWatcher[Gil](id: c_int) -> c_int;
        fn PyType_Watch(id: c_int, class: Class) -> c_int;
        fn PyCode_AddWatcher[Gil](callback: extern "C" fn(c_int, Code) -> c_int) -> c_int;
        fn PyCode_ClearWatcher[Gil](id: c_int) -> c_int;
        fn PyUnstable_GC_VisitObjects[Gil](visit: extern "C" fn(Obj, &mut Vec<Owned>) -> c_int, found: &mut Vec<Owned>);
    }

    // These ask more of their arguments than the types say. Most have a safe wrapper on a view.
    unsafe {
        pub(super) fn Py_GETENV(name: *const c_char) -> Ptr<u8>;
        pub(super) fn PyGILState_GetThisThreadState() -> Option<Thread>;
        pub(super) fn _PyEval_AddPendingCall(interpreter: usize, function: usize, argument: usize, flags: c_int) -> c_int;
        pub(super) fn _Py_GetConfig() -> Ptr<PyConfig>;
        pub(super) fn PySys_GetObject(name: *const c_char) -> Option<Obj>;
        pub(super) fn PyImport_ImportModule(name: *const c_char) -> Option<Owned>;
        pub(super) fn PyModule_GetDef(module: super::Module) -> Ptr<PyModuleDef>;
        pub(super) fn PyModule_GetState(module: super::Module) -> Ptr<void>;
        pub(super) fn PyObject_GetAttrString(owner: Obj, name: *const c_char) -> Option<Owned>;
        pub(super) fn PyDict_GetItemString(dict: Obj, key: *const c_char) -> Option<Obj>;
        pub(super) fn PyCapsule_New(pointer: usize, name: *const c_char, destroy: extern "C" fn(Obj)) -> Option<Owned>;
        pub(super) fn PyCapsule_GetPointer(capsule: Obj, name: *const c_char) -> Ptr<void>;
        pub(super) fn PyContextVar_Get(variable: Obj, default: Option<Obj>, value: &mut Option<Owned>) -> c_int;
        pub(super) fn PyIter_Next(iterator: Obj) -> Option<Owned>;
        pub(super) fn _PyEval_FormatExcCheckArg(thread: Thread, class: Class, format: *const c_char, name: Obj);
        pub(super) fn _PyMonitoring_FireRaiseEvent(tools: &mut [u8; 2], code: Code, offset: i32) -> c_int;
        pub(super) fn _PyMonitoring_FireExceptionHandledEvent(tools: &mut [u8; 2], code: Code, offset: i32) -> c_int;
        pub(super) fn _PyMonitoring_FirePyUnwindEvent(tools: &mut [u8; 2], code: Code, offset: i32) -> c_int;
        pub(super) fn _PyMonitoring_FireLineEvent(tools: &mut [u8; 2], code: Code, offset: i32, line: c_int) -> c_int;
        pub(super) fn PyRefTracer_GetTracer(data: &mut usize) -> usize;
        pub(super) fn PyRefTracer_SetTracer(tracer: usize, data: usize) -> c_int;
        pub(super) fn _PyInterpreterState_GetEvalFrameFunc(interpreter: Interpreter) -> usize;
        pub(super) fn _PyEval_MonitorRaise(thread: Thread, frame: Frame, instruction: super::bytecode::InstrPtr);

        // Memory
        pub(super) fn PyMem_Malloc(size: usize) -> Ptr<void>;
        pub(super) fn PyMem_Calloc(count: usize, size: usize) -> Ptr<void>;
        pub(super) fn PyMem_Realloc(memory: Ptr<void>, size: usize) -> Ptr<void>;
        pub(super) fn PyMem_Free(memory: Ptr<void>);
        pub(super) fn PyObject_GetArenaAllocator(allocator: &mut ArenaAllocator);
        pub(super) fn PyObject_SetArenaAllocator(allocator: &ArenaAllocator);
        pub(super) fn PyObject_Malloc(size: usize) -> Ptr<PyObject>;
        pub(super) fn PyObject_Free(block: Ptr<PyObject>);
        pub(super) fn _PyObject_New(class: Class) -> Option<Owned>;
        pub(super) fn _PyObject_GC_New(class: Class) -> Option<Owned>;
        pub(super) fn _PyObject_GC_NewVar(class: Class, items: usize) -> Option<Owned>;
        pub(super) fn PyType_GenericAlloc(class: Class, items: usize) -> Option<Owned>;
        pub(super) fn PyObject_GC_Track(object: Obj);
        pub(super) fn PyObject_GC_UnTrack(object: Obj);
        pub(super) fn PyObject_CallFinalizer(object: Obj);
        pub(super) fn PyObject_ClearWeakRefs(object: Obj);
        pub(super) fn PyObject_GC_Del(object: Obj);
        pub(super) fn _Py_Dealloc(object: Obj);

        // Objects that are made from arrays, or are filled afterwards
        pub(super) fn PyTuple_New(count: usize) -> Option<Owned<Tuple>>;
        pub(super) fn PyTuple_FromArray(items: *const Obj, count: usize) -> Option<Owned<Tuple>>;
        pub(super) fn _PyList_AppendTakeRefListResize(list: List, item: Owned) -> c_int;
        pub(super) fn PyBytes_FromStringAndSize(bytes: *const u8, size: usize) -> Option<Owned>;
        pub(super) fn PyUnicode_New(length: usize, widest: u32) -> Option<Owned<Str>>;
        pub(super) fn PyUnicode_InternFromString(text: *const c_char) -> Option<Owned<Str>>;
        pub(super) fn _PyUnicode_JoinArray(separator: Str, pieces: *const Obj, count: usize) -> Option<Owned>;
        pub(super) fn _PyDict_FromItems(
            keys: *const Obj, key_stride: usize, values: *const Obj, value_stride: usize, count: usize,
        ) -> Option<Owned<Dict>>;
        pub(super) fn _PyStack_AsDict(values: *const Obj, keywords: Tuple) -> Option<Owned<Dict>>;
        pub(super) fn _Py_MakeCoro(function: Function) -> Option<Owned<super::Generator>>;
        pub(super) fn PyType_FromSpec(spec: *const super::executor::TypeSpec) -> Option<Owned<Class>>;
        pub(super) fn PyUnstable_Code_New(
            arguments: c_int, keyword_only: c_int, locals: c_int, stack_size: c_int, flags: c_int, bytecode: Obj,
            constants: Tuple, names: Tuple, variables: Tuple, free_variables: Tuple, cells: Tuple, file: Str, name: Str,
            qualified_name: Str, first_line: c_int, lines: Obj, handlers: Obj,
        ) -> Option<Owned<Code>>;

        // Calls and frames
        pub(super) fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Option<Tuple>) -> Option<Owned>;
        pub(super) fn _PyObject_MakeTpCall(
            thread: Thread, callable: Obj, args: *const Obj, positional: usize, keywords: Option<Tuple>,
        ) -> Option<Owned>;
        pub fn _PyEvalFramePushAndInit(
            thread: Thread, function: StackRef, locals: Option<Owned>, args: *const StackRef, positional: usize,
            keywords: Option<Tuple>, previous: Frame,
        ) -> Option<Frame>;
        pub fn _PyEvalFramePushAndInit_Ex(
            thread: Thread, function: StackRef, locals: Option<Owned>, count: usize, args: Owned<Tuple>,
            keywords: Option<Owned<Dict>>, previous: Frame,
        ) -> Option<Frame>;
        pub(super) fn _PyEval_EvalFrameDefault(thread: Thread, frame: Frame, throwing: c_int) -> Option<Owned>;
        pub(super) fn _PyEval_FrameClearAndPop(thread: Thread, frame: Frame);
        pub(super) fn _PyThreadState_PushFrame(thread: Thread, slots: usize) -> Option<FrameMemory>;
        pub(super) fn _PyThreadState_PopFrame(thread: Thread, frame: Frame);
        pub(super) fn _PyFrame_MakeAndSetFrameObject(frame: Frame) -> Option<Obj>;
        pub(super) fn _PyEval_GetIter(iterable: OwnedRef, index: &mut StackRef, mode: c_int) -> StackRef;
        pub(super) fn _PyEval_UnpackIterableStackRef(
            thread: Thread, iterable: Obj, before: c_int, after: c_int, top: *mut StackRef,
        ) -> c_int;
        pub(super) fn _PyObject_LookupSpecialMethod(name: Str, method_and_owner: &mut [StackRef; 2]) -> c_int;

        // Code and executors
        pub(super) fn _Py_GetBaseCodeUnit(code: Code, offset: c_int) -> CodeUnit;
        pub(super) fn _PyCode_CheckLineNumber(byte_offset: c_int, range: *mut u64) -> c_int;
        pub(super) fn _Py_ExecutorDetach(executor: Ptr<_PyExecutorObject>);
        pub(super) fn _Py_Executor_DependsOn(executor: Obj, object: Obj);
        pub(super) fn _Py_Executors_InvalidateDependency(interpreter: Interpreter, object: Obj, is_invalidation: c_int);

        // The C library's own, which CPython's `math` calls too
        pub fn sin(x: f64) -> f64;
        pub fn cos(x: f64) -> f64;
        pub fn tan(x: f64) -> f64;
        pub fn asin(x: f64) -> f64;
        pub fn acos(x: f64) -> f64;
        pub fn atan(x: f64) -> f64;
        pub fn sinh(x: f64) -> f64;
        pub fn cosh(x: f64) -> f64;
        pub fn tanh(x: f64) -> f64;
        pub fn exp(x: f64) -> f64;
        pub fn log(x: f64) -> f64;
        pub fn log2(x: f64) -> f64;
        pub fn log10(x: f64) -> f64;
        pub fn atan2(y: f64, x: f64) -> f64;
        pub fn hypot(x: f64, y: f64) -> f64;
        pub fn powf(base: f32, exponent: f32) -> f32;
        pub fn pow(base: f64, exponent: f64) -> f64;
    }

    class_variables {
        PyExc_AttributeError, PyExc_GeneratorExit, PyExc_NameError, PyExc_OverflowError, PyExc_RuntimeError,
        PyExc_StopAsyncIteration, PyExc_StopIteration, PyExc_SystemError, PyExc_TypeError, PyExc_ValueError,
        PyExc_AssertionError, PyExc_BaseException, PyExc_ImportError, PyExc_IndexError, PyExc_KeyError,
    }

    classes {
        PyClassMethodDescr_Type, PyFrameLocalsProxy_Type, PyGetSetDescr_Type, PyUnicodeIter_Type, _PyWeakref_ProxyType,
        _PyWeakref_CallableProxyType,
    }

    data {
        _PyRuntime: _PyRuntimeState,
        _Py_SwappedOp: c_int,
        _PySet_Dummy: Ptr<PyObject>,
        _Py_SpecialMethods: _Py_SpecialMethod,
        _PyEval_BinaryOps: function_types::binaryfunc,
        _PyEval_ConversionFuncs: function_types::unaryfunc,
        _PyIntrinsics_UnaryFunctions: intrinsic_func1_info,
        _PyIntrinsics_BinaryFunctions: intrinsic_func2_info,
        // Functions that are only compared with slots, or that take a varying number of arguments.
        PyObject_GenericGetAttr: void,
        PyErr_Format: void,
        PyUnicode_FromFormat: void,
    }

    optional {
        fn Py_GetVersion() -> *const c_char;
        fn _PyJIT_Entry(usize, usize, usize, usize) -> usize;
        fn _PyJIT_AddressInJitCode(Interpreter, usize) -> c_int;
        fn PyConfig_SetString(Ptr<PyConfig>, Ptr<Ptr<i32>>, *const u32) -> Status;
        fn PyConfig_SetArgv(Ptr<PyConfig>, usize, *const *const u32) -> Status;
        fn _PyInterpreterState_SetNotRunningMain(Interpreter);
        fn Py_RunMain() -> c_int;
    }
}
