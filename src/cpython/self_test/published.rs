//! The offsets that the interpreter publishes for debuggers.

use super::{Table, Verdict, expect};
use crate::cpython::imports::_PyRuntime;
use crate::layout::Key::{self, *};

/// Each published number, with the entry that must equal it.
const PAIRS: &[(&str, &[(Key, Key)])] = &[
    ("the runtime state", &[(_Py_DebugOffsets_runtime_state_size, sizeof__PyRuntimeState)]),
    (
        "the interpreter state",
        &[
            (_Py_DebugOffsets_interpreter_state_size, sizeof_PyInterpreterState),
            (_Py_DebugOffsets_interpreter_state_gc, PyInterpreterState_gc),
        ],
    ),
    (
        "the thread state",
        &[
            (_Py_DebugOffsets_thread_state_size, sizeof_PyThreadState),
            (_Py_DebugOffsets_thread_state_interp, PyThreadState_interp),
            (_Py_DebugOffsets_thread_state_current_frame, PyThreadState_current_frame),
            (_Py_DebugOffsets_thread_state_base_frame, PyThreadState_base_frame),
            (_Py_DebugOffsets_thread_state_last_profiled_frame, PyThreadState_last_profiled_frame),
            (_Py_DebugOffsets_thread_state_last_profiled_frame_seq, PyThreadState_last_profiled_frame_seq),
            (_Py_DebugOffsets_thread_state_datastack_chunk, PyThreadState_datastack_chunk),
            (_Py_DebugOffsets_thread_state_current_exception, PyThreadState_current_exception),
            (_Py_DebugOffsets_debugger_support_eval_breaker, PyThreadState_eval_breaker),
        ],
    ),
    (
        "frames",
        &[
            (_Py_DebugOffsets_interpreter_frame_size, sizeof__PyInterpreterFrame),
            (_Py_DebugOffsets_interpreter_frame_previous, _PyInterpreterFrame_previous),
            (_Py_DebugOffsets_interpreter_frame_executable, _PyInterpreterFrame_f_executable),
            (_Py_DebugOffsets_interpreter_frame_owner, _PyInterpreterFrame_owner),
            (_Py_DebugOffsets_interpreter_frame_localsplus, _PyInterpreterFrame_localsplus),
            (_Py_DebugOffsets_interpreter_frame_instr_ptr, _PyInterpreterFrame_instr_ptr),
            (_Py_DebugOffsets_interpreter_frame_stackpointer, _PyInterpreterFrame_stackpointer),
        ],
    ),
    (
        "code objects",
        &[
            (_Py_DebugOffsets_code_object_size, sizeof_PyCodeObject),
            (_Py_DebugOffsets_code_object_co_code_adaptive, PyCodeObject_co_code_adaptive),
        ],
    ),
    (
        "classes",
        &[
            (_Py_DebugOffsets_type_object_size, sizeof_PyTypeObject),
            (_Py_DebugOffsets_heap_type_object_size, sizeof_PyHeapTypeObject),
            (_Py_DebugOffsets_heap_type_object_ht_cached_keys, PyHeapTypeObject_ht_cached_keys),
        ],
    ),
    ("dicts", &[(_Py_DebugOffsets_dict_object_size, sizeof_PyDictObject)]),
    (
        "generators",
        &[
            (_Py_DebugOffsets_gen_object_size, sizeof_PyGenObject),
            (_Py_DebugOffsets_gen_object_gi_name, PyGenObject_gi_name),
            (_Py_DebugOffsets_gen_object_gi_frame_state, PyGenObject_gi_frame_state),
            (_Py_DebugOffsets_gen_object_gi_iframe, PyGenObject_gi_iframe),
        ],
    ),
];

pub(super) fn check(table: Table, runtime: usize) -> Verdict {
    let published = |member| table.read::<i64>(runtime, member);
    expect("its version", published(_Py_DebugOffsets_version) >> 16 == table.of(PY_SERIES))?;
    expect("its threading", published(_Py_DebugOffsets_free_threaded) == 0)?;
    let agrees = |&(theirs, ours): &(Key, Key)| !table.knows(theirs) || published(theirs) == table.of(ours);
    for (what, pairs) in PAIRS {
        expect(what, pairs.iter().all(agrees))?;
    }
    let collecting = table.of(PyInterpreterState_gc) + published(_Py_DebugOffsets_gc_collecting);
    expect("the collector", collecting == table.of(PyInterpreterState_gc_collecting))
}

/// The statistics are published. The counts of old objects fill the gap between two members that are checked on a sample.
pub(super) fn has_collector_schedule(table: Table) -> bool {
    if !table.knows(PyInterpreterState_gc_generation_stats) {
        return has_schedule_in_line(table);
    }
    let published = |member| table.read::<i64>(_PyRuntime().address(), member);
    let statistics = table.of(PyInterpreterState_gc) + published(_Py_DebugOffsets_gc_generation_stats);
    let words = [
        PyInterpreterState_gc_heap_size,
        PyInterpreterState_gc_long_lived_total,
        PyInterpreterState_gc_long_lived_pending,
        PyInterpreterState_gc_generation0,
    ];
    statistics == table.of(PyInterpreterState_gc_generation_stats)
        && published(_Py_DebugOffsets_gc_generation_stats_size) == table.of(sizeof_gc_stats)
        && words.windows(2).all(|pair| table.of(pair[0]) + 8 == table.of(pair[1]))
}

/// The totals of the three generations end at a member that is published. An incremental collector has no generations.
fn has_schedule_in_line(table: Table) -> bool {
    table.knows(PyInterpreterState_gc_generations)
        && table.of(GC_TOTALS) + 3 * table.of(sizeof_gc_generation_stats) == table.of(PyInterpreterState_gc_collecting)
        && table.of(PyInterpreterState_gc_long_lived_total) + 8 == table.of(PyInterpreterState_gc_long_lived_pending)
}
