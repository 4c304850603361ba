//! Which tools are watching the program. Compiled code would hide from them what they have asked to see.

use std::ffi::c_int;

use super::bytecode::InstrPtr;
use super::memory::structs::{_PyCoMonitoringData, PyCodeObject, PyInterpreterState, PyThreadState};
use super::memory::{CSized, Live};
use super::{Code, Exception, Frame, Gil, Obj, Owned, StackRef, Thread, c, imports, instrumentation};
use crate::layout::Key;
use crate::reasons::Reason;
use crate::uops::Known;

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

/// Whether a tool is installed that compiled code has to look for itself. CPython announces a frame evaluator only to
/// executors.
#[inline(always)]
pub fn has_unannounced_tool(gil: Gil) -> bool {
    objects_are_traced(gil) | gil.interpreter().has_frame_evaluator()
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
#[inline]
pub fn is_monitored(thread: Thread, code: Code) -> bool {
    has_global_monitor(thread) || has_local_monitor(code)
}

/// Whether a tool has had events from this code, and may want more.
#[inline(always)]
pub fn may_be_monitored(code: Code) -> bool {
    monitoring_data(code).is_some() && (instrumentation::own_tool_bit() == 0 || has_local_monitor(code))
}

#[inline(always)]
pub(super) fn monitoring_data(code: Code) -> Option<Live<_PyCoMonitoringData>> {
    // SAFETY: the code owns it.
    unsafe { code.0.get(PyCodeObject::_co_monitoring).optional() }
}

/// CPython never instruments hidden code. Yet when it enters a handler there, it looks up the code's tools.
#[cold]
pub fn give_blank_data(code: Code) {
    /// More than the struct has in any release.
    const SIZE: usize = 256;
    if monitoring_data(code).is_none() {
        // SAFETY: zeros say that there are no tools. The code frees the block, and the interpreter's allocator is the right one.
        code.0.set(PyCodeObject::_co_monitoring, unsafe { imports::PyMem_Calloc(1, SIZE) }.cast());
    }
}

fn global_tools<'a>(thread: Thread) -> &'a [u8] {
    tools_by_event(thread.interpreter().0.embedded(PyInterpreterState::monitors))
}

pub(super) fn local_tools<'a>(code: Code) -> &'a [u8] {
    monitoring_data(code).map_or(&[], |data| tools_by_event(data.embedded(_PyCoMonitoringData::active_monitors)))
}

fn has_global_monitor(thread: Thread) -> bool {
    global_tools(thread).iter().any(|&tools| tools != 0)
}

fn has_local_monitor(code: Code) -> bool {
    local_tools(code).iter().fold(0, |all, tools| all | tools) & !instrumentation::own_tool_bit() != 0
}

fn tools_by_event<'a, S: CSized>(monitors: Live<S>) -> &'a [u8] {
    // SAFETY: the struct is an array of bytes, one for each event.
    unsafe { monitors.ptr().cast::<u8>().slice(c(S::SIZE) as usize) }
}

/// A `PyMonitoringState` for the tools that are to hear of an event in the current frame, if there are any.
fn audience(frame: Frame, event: Key) -> Option<[u8; 2]> {
    let (thread, event) = (Thread::current(frame.gil()), c(event) as usize);
    let tools = global_tools(thread)[event] | local_tools(frame.code()).get(event).unwrap_or(&0);
    (tools != 0 && !frame.code().is_hidden() && thread.0.get(PyThreadState::tracing) == 0).then_some([tools, 0])
}

#[derive(Clone, Copy)]
pub enum ExceptionEvent {
    Raised,
    Handled,
    Unwound,
}

/// Whether a tool is to hear of an exception in the frame, or of its way out.
pub fn exceptions_are_watched(frame: Frame) -> bool {
    let (global, local) = (global_tools(Thread::current(frame.gil())), local_tools(frame.code()));
    let is_wanted = |event: usize| global[event] | local.get(event).unwrap_or(&0) != 0;
    [Key::PY_MONITORING_EVENT_RAISE, Key::PY_MONITORING_EVENT_PY_UNWIND]
        .map(|it| c(it) as usize)
        .into_iter()
        .any(is_wanted)
}

/// Keeps all events of the thread from the tools, for as long as the result lives.
#[cold]
pub fn mute_tools(thread: Thread) -> Option<Owned> {
    extern "C" fn unmute(capsule: Obj) {
        Thread::current(capsule.gil()).0.cell(PyThreadState::tracing).update(|depth| depth - 1);
    }
    // SAFETY: a capsule needs no name, and never follows its pointer.
    let capsule = unsafe { imports::PyCapsule_New(thread.address(), std::ptr::null(), unmute) };
    match capsule {
        Some(_) => thread.0.cell(PyThreadState::tracing).update(|depth| depth + 1),
        None => imports::PyErr_Clear(thread.gil()),
    }
    capsule
}

/// Tells the tools what the interpreter would, had it unwound the current frame. One of them may raise another exception.
pub fn report_exception(
    frame: Frame,
    event: ExceptionEvent,
    offset: u32,
    exception: Owned<Exception>,
) -> Owned<Exception> {
    type Fire = unsafe fn(&mut [u8; 2], Code, i32) -> c_int;
    let (event, fire): (Key, Fire) = match event {
        ExceptionEvent::Raised => (Key::PY_MONITORING_EVENT_RAISE, imports::_PyMonitoring_FireRaiseEvent),
        ExceptionEvent::Handled => {
            (Key::PY_MONITORING_EVENT_EXCEPTION_HANDLED, imports::_PyMonitoring_FireExceptionHandledEvent)
        }
        ExceptionEvent::Unwound => (Key::PY_MONITORING_EVENT_PY_UNWIND, imports::_PyMonitoring_FirePyUnwindEvent),
    };
    let Some(mut tools) = audience(frame, event) else { return exception };
    let thread = Thread::current(frame.gil());
    thread.raised().init(Some(exception));
    // SAFETY: an exception is set, and one is again afterwards.
    unsafe { fire(&mut tools, frame.code(), 2 * offset as i32) };
    thread.take_exception()
}

/// Where the frame goes on in place of `next`.
///
/// A store whose setter was inlined is run a second time, on the sink (see `dsl/operators.uops`). A tool that watches
/// instructions would hear of that run, so this does its work instead.
#[inline(always)]
pub fn skip_second_store(frame: Frame, next: InstrPtr) -> InstrPtr {
    let is_watched =
        || [Key::INSTRUMENTED_INSTRUCTION, Key::INSTRUMENTED_LINE].iter().any(|&it| frame.code_unit().is(it));
    if next == frame.instruction() && is_watched() { finish_store(frame).unwrap_or(next) } else { next }
}

#[cold]
fn finish_store(frame: Frame) -> Option<InstrPtr> {
    // There is a mark under the sink. For an item, the setter's result is above it.
    let is_sink = |&depth: &usize| frame.peek(depth).and_then(StackRef::object).is_some_and(|it| it.is(Known::Sink));
    let operands = (0..2).find(is_sink)? + 2;
    (0..operands).for_each(|_| drop(frame.pop()));
    Some(frame.code().instruction(frame.code().decode(frame.offset()).position.end))
}

/// Puts the current frame at the instruction that it goes on with, and gives that unless a tool raises or moves it.
///
/// The interpreter reports a line when the frame was at another one before. So here it will not, and this does.
#[inline]
pub fn advance(frame: Frame, next: InstrPtr) -> Option<InstrPtr> {
    let (code, previous, next) = (frame.code(), frame.offset(), skip_second_store(frame, next));
    frame.set_instruction(next);
    if !frame.code_unit().is(Key::INSTRUMENTED_LINE) {
        return Some(next);
    }
    let line = code.line_at(frame.offset()).filter(|&line| Some(line) != code.line_at(previous));
    let Some((line, mut tools)) = line.zip(audience(frame, Key::PY_MONITORING_EVENT_LINE)) else { return Some(next) };
    // SAFETY: the frame is at that line.
    let status =
        unsafe { imports::_PyMonitoring_FireLineEvent(&mut tools, code, 2 * frame.offset() as i32, line as c_int) };
    (status == 0).then(|| frame.instruction())
}
