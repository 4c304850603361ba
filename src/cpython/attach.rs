//! Deciding whether this interpreter is one that we can attach to.
//!
//! Struct layouts change between patch releases, and some of the structs are in no header. So the
//! table for the release is checked against the interpreter itself before anything relies on it.

use std::sync::OnceLock;

use super::frame::Thread;
use super::object::{self, _PyRuntime, Obj, Owned};
use super::sys::{self, Ptr, c, find_symbol, imports};
use super::{helpers, runtime};
use crate::layout::{Key, Layout};
use crate::uops::Known;

imports! {
    fn PyInterpreterState_Main() -> Ptr;
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Obj;
    fn PyObject_GetIter(object: Obj) -> Obj;
    fn PyLong_FromLong(value: i64) -> Obj;
    fn PyDict_New() -> Obj;
    fn PyDict_SetItem(dict: Obj, key: Obj, value: Obj) -> i32;
    fn PyIter_Next(iterator: Obj) -> Obj;
    fn PyErr_Clear();
    fn Py_GETENV(name: *const std::ffi::c_char) -> Ptr;
}

static BINDING: OnceLock<Result<(), String>> = OnceLock::new();

/// Finds everything that the JIT needs of the running CPython, or says what is amiss.
pub fn bind_once() -> Result<(), String> {
    BINDING.get_or_init(|| bind(&running_version().ok_or("this process is not CPython")?)).clone()
}

/// Whether the JIT's state may be touched from the current interpreter.
pub fn is_bound_here() -> bool {
    BINDING.get().is_some_and(Result::is_ok) && is_main_interpreter(Thread::current())
}

fn running_version() -> Option<String> {
    // SAFETY: this is the function's type in every CPython.
    let get = unsafe { std::mem::transmute::<usize, extern "C" fn() -> Ptr>(find_symbol("Py_GetVersion")?.0) };
    get().c_string().to_str().ok()?.split(' ').next().map(str::to_owned)
}

fn bind(version: &str) -> Result<(), String> {
    if !cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))) {
        return Err("only Linux on x86-64 and AArch64 is supported".to_owned());
    }
    let layout = Layout::candidate_for(version).ok_or_else(|| format!("CPython {version} is not supported"))?;
    // Builds with the uop interpreter have executors too, but never call their machine code.
    if find_symbol("_PyJIT_Entry").is_none() && find_symbol("_PyJIT_AddressInJitCode").is_none() {
        return Err("this CPython was built without --enable-experimental-jit".to_owned());
    }
    let missing = |symbol| format!("this CPython does not export {symbol}");
    sys::bind(layout).map_err(missing)?;
    let differs = |what| format!("this build of CPython {version} differs from our layout table in {what}");
    check_debug_offsets().map_err(differs)?;
    object::bind_known().and_then(|()| helpers::bind()).and_then(|()| runtime::bind()).map_err(missing)?;
    check_private_structs().inspect_err(|_| PyErr_Clear()).map_err(differs)
}

pub fn is_main_interpreter(thread: Thread) -> bool {
    thread.interpreter() == PyInterpreterState_Main()
}

/// Why the JIT cannot be on, though the interpreter is bound. CPython switches its own JIT on only after `site` has
/// run, so the answer that the start-up hook gets can change.
pub fn refusal(thread: Thread) -> Option<&'static str> {
    let is_asked_for =
        Py_GETENV(c"PYTHON_JIT".as_ptr()).non_null().is_some_and(|text| !matches!(text.read(), 0 | b'0'));
    if !is_main_interpreter(thread) {
        Some("subinterpreters are not supported")
    } else if is_asked_for || cpython_jit_is_on(thread) {
        Some(CPYTHON_JIT_IS_ON)
    } else {
        None
    }
}

pub const CPYTHON_JIT_IS_ON: &str = "CPython's own JIT is on; set PYTHON_JIT=0";

pub fn cpython_jit_is_on(thread: Thread) -> bool {
    thread.interpreter().get::<u8>(Key::PyInterpreterState_jit) != 0
}

/// Compares the table with what the interpreter publishes for debuggers.
fn check_debug_offsets() -> Result<(), &'static str> {
    use Key::*;
    let published = |member| _PyRuntime().get::<i64>(member);
    expect("its threading", published(_Py_DebugOffsets_free_threaded) == 0)?;
    // The patch level is in the low two bytes. A later one may use this table if all else agrees.
    let (theirs, ours) = (published(_Py_DebugOffsets_version), c(PY_VERSION_HEX));
    expect("its version", theirs >> 16 == ours >> 16 && theirs >= ours)?;
    let pairs = [
        ("the runtime state", _Py_DebugOffsets_runtime_state_size, sizeof__PyRuntimeState),
        ("the interpreter state", _Py_DebugOffsets_interpreter_state_size, sizeof_PyInterpreterState),
        ("the interpreter state", _Py_DebugOffsets_interpreter_state_gc, PyInterpreterState_gc),
        ("the thread state", _Py_DebugOffsets_thread_state_size, sizeof_PyThreadState),
        ("the thread state", _Py_DebugOffsets_thread_state_current_frame, PyThreadState_current_frame),
        ("the thread state", _Py_DebugOffsets_thread_state_datastack_chunk, PyThreadState_datastack_chunk),
        ("frames", _Py_DebugOffsets_interpreter_frame_size, sizeof__PyInterpreterFrame),
        ("frames", _Py_DebugOffsets_interpreter_frame_localsplus, _PyInterpreterFrame_localsplus),
        ("frames", _Py_DebugOffsets_interpreter_frame_instr_ptr, _PyInterpreterFrame_instr_ptr),
        ("frames", _Py_DebugOffsets_interpreter_frame_stackpointer, _PyInterpreterFrame_stackpointer),
        ("code objects", _Py_DebugOffsets_code_object_size, sizeof_PyCodeObject),
        ("code objects", _Py_DebugOffsets_code_object_co_code_adaptive, PyCodeObject_co_code_adaptive),
        ("classes", _Py_DebugOffsets_type_object_size, sizeof_PyTypeObject),
        ("dicts", _Py_DebugOffsets_dict_object_size, sizeof_PyDictObject),
        ("generators", _Py_DebugOffsets_gen_object_size, sizeof_PyGenObject),
        ("generators", _Py_DebugOffsets_gen_object_gi_iframe, PyGenObject_gi_iframe),
    ];
    pairs.into_iter().try_for_each(|(what, theirs, ours)| expect(what, published(theirs) == c(ours)))
}

/// Makes an instance of each struct that is in no header, and looks for its parts where the table has them.
fn check_private_structs() -> Result<(), &'static str> {
    use Key::*;
    let made = |object: Obj| object.present().map(Owned).ok_or("how objects are made");
    let call =
        |class: Known, args: &[Obj]| made(PyObject_Vectorcall(class.into(), args.as_ptr(), args.len(), Obj::NULL));
    // Small ints are immortal.
    let [two, three, seven] = [2, 3, 7].map(PyLong_FromLong);
    let holds = |object: &Owned, member, value: Obj| object.0.get::<Obj>(member) == value;
    let counts = |object: &Owned, member, value: i64| object.0.get::<i64>(member) == value;

    let range = call(Known::Range, &[two, seven, three])?;
    expect(
        "ranges",
        holds(&range, Range_start, two) && holds(&range, Range_stop, seven) && holds(&range, Range_step, three),
    )?;

    let numbers = made(PyObject_GetIter(range.0))?;
    let enumerate = call(Known::Enumerate, &[numbers.0, seven])?;
    let is_short = holds(&enumerate, Enumerate_long_index, Obj::NULL);
    expect(
        "enumerate",
        counts(&enumerate, Enumerate_index, 7) && holds(&enumerate, Enumerate_iterator, numbers.0) && is_short,
    )?;

    let zip = call(Known::Zip, &[numbers.0; 3])?;
    expect("zip", counts(&zip, Zip_count, 3) && zip.0.get::<Obj>(Zip_iterators).tuple_items() == [numbers.0; 3])?;

    let is_blank =
        |object: &Owned, member| object.0.get::<Obj>(member).tuple_items().iter().all(|it| it.is(Known::None));
    // These are built by hand, so no member may be missed.
    let sizes = [
        (Known::Range, sizeof_Range),
        (Known::Zip, sizeof_Zip),
        (Known::Map, sizeof_Map),
        (Known::SetIterator, sizeof_SetIterator),
        (Known::AsyncSend, sizeof_AsyncSend),
        (Known::AsyncYield, sizeof_AsyncYield),
        (Known::DictItemsIterator, sizeof_DictIterator),
        (Known::AsciiIterator, sizeof__PyListIterObject),
        (Known::ReversedListIterator, sizeof__PyListIterObject),
    ];
    let has_size = |(class, size): (Known, Key)| Obj::from(class).get::<i64>(PyTypeObject_tp_basicsize) == c(size);
    expect(
        "iterators",
        sizes.into_iter().all(has_size) && is_blank(&zip, Zip_result) && is_blank(&enumerate, Enumerate_result),
    )?;

    let dict = made(PyDict_New())?;
    expect("dicts", [two, three, seven].into_iter().all(|key| PyDict_SetItem(dict.0, key, key) == 0))?;
    let keys = made(PyObject_GetIter(dict.0))?;
    made(PyIter_Next(keys.0))?;
    let progress = [(DictIterator_used, 3), (DictIterator_position, 1), (DictIterator_left, 2)];
    let has_advanced = progress.into_iter().all(|(member, value)| counts(&keys, member, value));
    expect("dict iterators", holds(&keys, DictIterator_dict, dict.0) && has_advanced)?;

    let map = call(Known::Map, &[two, numbers.0])?;
    expect("map", holds(&map, Map_function, two) && map.0.get::<Obj>(Map_iterators).tuple_items() == [numbers.0])?;
    let set = call(Known::Set, &[])?;
    expect("set iterators", holds(&made(PyObject_GetIter(set.0))?, SetIterator_set, set.0))?;

    let property = call(Known::Property, &[two, three, Known::None.into(), seven])?;
    expect("properties", holds(&property, Property_getter, two) && holds(&property, Property_setter, three))?;
    for class in [Known::Staticmethod, Known::Classmethod] {
        expect("method wrappers", holds(&call(class, &[two])?, MethodWrapper_function, two))?;
    }
    Ok(())
}

fn expect(what: &'static str, holds: bool) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(what) }
}
