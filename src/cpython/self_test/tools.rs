//! The members that say whether a tool is watching, by installing one for a moment.

use std::ffi::c_int;

use super::{Table, Verdict, expect};
use crate::cpython::function_watcher::IdleWatcher;
use crate::cpython::imports::{self, Import};
use crate::cpython::{Class, Code, Gil, Thread};
use crate::layout::Key::*;

const WHAT: &str = "how tools are installed";

extern "C" fn ignore_code(_: c_int, _: Code) -> c_int {
    0
}

pub(super) extern "C" fn ignore_class(_: Class) -> c_int {
    0
}

/// CPython calls a tracer when it removes that, too.
extern "C" fn ignore_object() -> c_int {
    0
}

pub(super) fn check(gil: Gil, table: Table) -> Verdict {
    let (thread, interpreter) = (Thread::current(gil), gil.interpreter().address());
    let version = table.read::<i64>(thread.address(), PyThreadState_eval_breaker) & !table.of(_PY_EVAL_EVENTS_MASK);
    expect(WHAT, table.has(interpreter, PyInterpreterState_ceval_instrumentation_version, version))?;
    expect(WHAT, table.has(thread.address(), PyThreadState_py_recursion_limit, imports::Py_GetRecursionLimit(gil)))?;

    // Where there is no room for a watcher, the JIT will not start either.
    let id = imports::PyCode_AddWatcher(gil, ignore_code);
    let has_bit = id < 0 || table.read::<u8>(interpreter, PyInterpreterState_active_code_watchers) >> id & 1 == 1;
    expect(WHAT, (id < 0 || imports::PyCode_ClearWatcher(gil, id) == 0) && has_bit)?;
    let id = imports::PyType_AddWatcher(gil, ignore_class);
    let has_place = id < 0
        || table.has(
            interpreter + 8 * id as usize,
            PyInterpreterState_type_watchers,
            ignore_class as *const () as usize,
        );
    expect(WHAT, (id < 0 || imports::PyType_ClearWatcher(gil, id) == 0) && has_place)?;
    imports::PyErr_Clear(gil);

    let watchers = || table.read::<u8>(interpreter, PyInterpreterState_active_func_watchers);
    let (before, watcher) = (watchers(), IdleWatcher::install(gil));
    expect(WHAT, watcher.is_none() || watchers() > before)?;

    // SAFETY: no object is made or freed while the tracer is another.
    let (has_tracer, evaluator) = unsafe {
        let (mut data, stand_in) = (0, ignore_object as *const () as usize);
        let tracer = imports::PyRefTracer_GetTracer(&mut data);
        let is_stored = |tracer: usize| table.has(interpreter, interpreter_ref_tracer, tracer);
        let has_tracer = if tracer != 0 {
            is_stored(tracer)
        } else {
            imports::PyRefTracer_SetTracer(stand_in, 0);
            let is_there = is_stored(stand_in);
            imports::PyRefTracer_SetTracer(0, 0);
            is_there
        };
        (has_tracer, imports::_PyInterpreterState_GetEvalFrameFunc(gil.interpreter()))
    };
    let is_default = evaluator == Import::_PyEval_EvalFrameDefault.address();
    expect(
        WHAT,
        has_tracer && table.has(interpreter, PyInterpreterState_eval_frame, if is_default { 0 } else { evaluator }),
    )
}
