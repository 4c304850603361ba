//! Which tools are watching the program. Compiled code would hide from them what they have asked to see.

use super::memory::structs::{_PyCoMonitoringData, PyCodeObject, PyInterpreterState};
use super::memory::{CSized, Live};
use super::{Code, Gil, Thread, c, imports};
use crate::layout::Key;
use crate::reasons::Reason;

/// Whether a tool hears of each object that is made or freed: a reference tracer, such as `tracemalloc`'s, or a
/// function watcher.
///
/// Compiled code leaves objects out, makes them late and frees them by short cuts, so it does not run while there is
/// such a tool. CPython does not announce one. It is looked for on the way into a region, and after foreign code.
#[inline(always)]
pub fn objects_are_traced(gil: Gil) -> bool {
    let interpreter = gil.interpreter().0;
    // SAFETY: the main interpreter lies within the runtime's state, at this distance from the tracer.
    let tracer = unsafe { interpreter.ptr().byte_offset(c(Key::interpreter_ref_tracer)).cast::<usize>().cell() };
    tracer.get() | usize::from(interpreter.get(PyInterpreterState::active_func_watchers)) != 0
}

/// Why no code may be recorded now.
pub fn interpreter_obstacle(thread: Thread) -> Option<Reason> {
    if has_global_monitor(thread) {
        Some(Reason::Monitored)
    } else if objects_are_traced(thread.gil()) {
        Some(Reason::ObjectsTraced)
    } else {
        thread.interpreter().has_frame_evaluator().then_some(Reason::FrameEvaluator)
    }
}

/// Why this code may not be recorded now. It first brings the code's instrumentation up to date, as the interpreter
/// would on its next call, since that discards whatever depends on the code.
pub fn obstacle(thread: Thread, code: Code) -> Option<Reason> {
    if let Some(reason) = interpreter_obstacle(thread) {
        return Some(reason);
    }
    let is_stale = code.instrumentation_version() != thread.eval_breaker() & !c(Key::_PY_EVAL_EVENTS_MASK);
    if is_stale && imports::_Py_Instrument(code, thread.interpreter()) < 0 {
        imports::PyErr_Clear(thread.gil());
        return Some(Reason::OutOfMemory);
    }
    is_monitored(thread, code).then_some(Reason::Monitored)
}

/// Whether a tool gets events from a frame that is running this code.
pub fn is_monitored(thread: Thread, code: Code) -> bool {
    let has_tool = |data: Live<_PyCoMonitoringData>| any_tool(data.embedded(_PyCoMonitoringData::active_monitors));
    has_global_monitor(thread) || monitoring_data(code).is_some_and(has_tool)
}

/// Whether a tool has ever had events from this code.
#[inline(always)]
pub fn may_be_monitored(code: Code) -> bool {
    monitoring_data(code).is_some()
}

#[inline(always)]
fn monitoring_data(code: Code) -> Option<Live<_PyCoMonitoringData>> {
    // SAFETY: the code owns it.
    unsafe { code.0.get(PyCodeObject::_co_monitoring).optional() }
}

fn has_global_monitor(thread: Thread) -> bool {
    any_tool(thread.interpreter().0.embedded(PyInterpreterState::monitors))
}

fn any_tool<S: CSized>(monitors: Live<S>) -> bool {
    // SAFETY: the struct is an array of bytes, one for each event.
    unsafe { monitors.ptr().cast::<u8>().slice(c(S::SIZE) as usize) }.iter().any(|&tools| tools != 0)
}
