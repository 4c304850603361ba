//! The state of the runtime, the interpreter and the thread, as making and freeing objects changes it.

use super::{Table, Verdict, call, expect, made};
use crate::cpython::imports::*;
use crate::cpython::{Code, Frame, Gil, Obj, Owned, StackRef, Thread};
use crate::layout::Key::*;
use crate::uops::Known;

pub(super) fn check(gil: Gil, table: Table) -> Verdict {
    [singletons, free_lists, collector, thread, frame_objects].into_iter().try_for_each(|check| check(gil, table))
}

fn singletons(gil: Gil, table: Table) -> Verdict {
    let runtime = _PyRuntime().address();
    let (negative, positive) = (table.of(_PY_NSMALLNEGINTS), table.of(_PY_NSMALLPOSINTS));
    let is_shared = |value| made(gil, PyLong_FromLong(gil, value)).is_ok_and(|number| number.is_immortal());
    let third_character = table.at(runtime, runtime_ascii) + 3 * table.of(sizeof_ascii_character) as usize;
    expect(
        "its shared objects",
        made(gil, PyLong_FromLong(gil, -negative))?.address() == table.at(runtime, runtime_small_ints)
            && is_shared(positive - 1)
            && !is_shared(positive)
            && made(gil, PyUnicode_FromOrdinal(gil, 3))?.address() == third_character
            && call(gil.known(Known::Tuple), &[])?.address() == table.at(runtime, runtime_empty_tuple),
    )?;
    if !table.knows(PyInterpreterState_common_consts) {
        return Ok(());
    }
    let constants: [usize; 3] =
        table.read(Thread::current(gil).interpreter().address(), PyInterpreterState_common_consts);
    expect("its shared objects", constants[2] == gil.known(Known::Tuple).address())
}

/// An object that is freed straight after it was made goes to the head of its list.
fn free_lists(gil: Gil, table: Table) -> Verdict {
    if !table.knows(PyInterpreterState_object_state_freelists) {
        return Ok(());
    }
    let lists = table.at(gil.interpreter().address(), PyInterpreterState_object_state_freelists);
    let tuple = crate::cpython::Tuple::new(gil, &[gil.none()]).map(Owned::upcast);
    let samples = [
        (_Py_freelists_floats, PyFloat_FromDouble(gil, 0.5)),
        (_Py_freelists_ints, PyLong_FromLong(gil, 1 << 20)),
        (_Py_freelists_tuples, tuple),
        (_Py_freelists_lists, PySequence_List(*call(gil.known(Known::Tuple), &[])?).map(Owned::upcast)),
        (_Py_freelists_dicts, PyDict_New(gil).map(Owned::upcast)),
        (_Py_freelists_pymethodobjects, PyMethod_New(gil.none(), gil.none())),
    ];
    let agrees = samples.map(|(list, object)| {
        let list = table.at(lists, list);
        let before: i64 = table.read(list, _Py_freelist_size);
        made(gil, object)
            .map(|object| object.address())
            .is_ok_and(|freed| table.has(list, _Py_freelist_freelist, freed))
            && table.has(list, _Py_freelist_size, before + 1)
    });
    let dict = made(gil, crate::cpython::Dict::from_pairs(gil, &[*gil.name(crate::cpython::Name::Keys), gil.none()]))?;
    let keys: usize = table.read(**dict, PyDictObject_ma_keys);
    let is_new =
        table.has(keys, PyDictKeysObject_dk_refcnt, 1_i64) && table.has(keys, PyDictKeysObject_dk_version, 0_u32);
    drop(dict);
    let tables = table.at(lists, _Py_freelists_dictkeys);
    expect("its free lists", agrees == [true; 6] && is_new && table.has(tables, _Py_freelist_freelist, keys))
}

/// A new cell is counted, and goes to the end of the youngest generation.
fn collector(gil: Gil, table: Table) -> Verdict {
    let interpreter = Thread::current(gil).interpreter().address();
    expect("the collector", table.has(interpreter, PyInterpreterState_gc_enabled, PyGC_IsEnabled(gil)))?;
    if !table.knows(PyInterpreterState_gc_generation0) {
        return Ok(());
    }
    let youngest = table.at(interpreter, PyInterpreterState_gc_generations);
    let tracked = || {
        table
            .knows(PyInterpreterState_gc_heap_size)
            .then(|| table.read::<i64>(interpreter, PyInterpreterState_gc_heap_size))
    };
    let counts = || (table.read::<i32>(youngest, gc_generation_count), tracked());
    let (before, cell) = (counts(), made(gil, PyCell_New(gil, None))?);
    let head = cell.address() - table.of(sizeof_PyGC_Head) as usize;
    expect(
        "the collector",
        counts() == (before.0.wrapping_add(1), before.1.map(|count| count.wrapping_add(1)))
            && table.has(interpreter, PyInterpreterState_gc_generation0, youngest)
            && table.has(youngest, PyGC_Head__gc_prev, head)
            && table.has(head, PyGC_Head__gc_next, youngest),
    )
}

fn thread(gil: Gil, table: Table) -> Verdict {
    let thread = Thread::current(gil);
    let (top, size) = thread.c_stack();
    expect("the thread state", size < top)?;

    // A host may start uoplift before any Python code runs.
    let Some(globals) = PyEval_GetGlobals(gil) else { return Ok(()) };
    let frame = thread.frame().address();
    if !table.has(frame, _PyInterpreterFrame_owner, table.of(FRAME_OWNED_BY_THREAD) as u8) {
        return Ok(());
    }
    expect(
        "frames",
        table.has(frame, _PyInterpreterFrame_f_globals, globals.address())
            && table.has(frame, _PyInterpreterFrame_f_builtins, Obj::bits(PyEval_GetBuiltins(gil))),
    )?;
    // It is the only word that is left before those two.
    let is_in_place = table.of(_PyInterpreterFrame_f_funcobj) + 8 == table.of(_PyInterpreterFrame_f_globals);
    expect("frames", is_in_place && thread.frame().function().is_some())
}

/// A new frame object points at its frame, and has no caller in the word before that.
fn frame_objects(gil: Gil, table: Table) -> Verdict {
    let code = gil.known(Known::InitCleanup).exactly::<Code>().ok_or("frame objects")?;
    let mut frame = vec![0_usize; code.frame_size()];
    let start = frame.as_mut_ptr() as usize;
    table.write(start, _PyInterpreterFrame_f_executable, StackRef::borrowed(Some(*code)));
    // SAFETY: making the object reads only the frame's code, and gives the frame a reference, which is taken here.
    let object = unsafe { made(gil, _PyFrame_MakeAndSetFrameObject(Frame::at(start)))?.assume_owned() };
    expect(
        "frame objects",
        table.has(*object, PyFrameObject_f_frame, start)
            && table.of(PyFrameObject_f_back) + 8 == table.of(PyFrameObject_f_frame),
    )
}
