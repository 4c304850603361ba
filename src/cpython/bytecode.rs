//! Reading the instructions of a live code object, whatever the interpreter has made of them.

use std::sync::OnceLock;

use super::frame::Thread;
use super::object::Obj;
use super::sys::{Ptr, c, imports};
use super::tracers::objects_are_traced;
use crate::compiler::trace::Position;
use crate::layout::Key;
use crate::reasons::Reason;
use crate::uops::Instruction;

imports! {
    static _PyOpcode_Caches;
    static _PyOpcode_OpName;
    fn _Py_GetBaseCodeUnit(code: Obj, offset: i32) -> CodeUnit;
    fn _Py_Instrument(code: Obj, interpreter: Ptr) -> i32;
    fn _PyCode_InitAddressRange(code: Obj, range: *mut u64) -> i32;
    fn _PyCode_CheckLineNumber(byte_offset: i32, range: *mut u64) -> i32;
    fn PyErr_Clear();
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CodeUnit {
    pub opcode: u8,
    pub oparg: u8,
}

/// An instruction as the bytecode compiler wrote it, with its prefixes folded in.
#[derive(Clone, Copy, Debug)]
pub struct Decoded {
    opcode: u8,
    pub oparg: u32,
    /// The line is left at zero.
    pub position: Position,
}

impl Decoded {
    pub fn is(&self, opcode: Key) -> bool {
        i64::from(self.opcode) == c(opcode)
    }

    /// Whether this is the `RESUME` at the start of a function.
    pub fn starts_function(&self) -> bool {
        let location = i64::from(self.oparg) & c(Key::RESUME_OPARG_LOCATION_MASK);
        self.is(Key::op_RESUME) && location == c(Key::RESUME_AT_FUNC_START)
    }

    /// In a generator's code: whether this is a `RESUME` that its own frame runs.
    pub fn resumes_generator(&self) -> bool {
        let location = i64::from(self.oparg) & c(Key::RESUME_OPARG_LOCATION_MASK);
        self.is(Key::op_RESUME) && location != c(Key::RESUME_AT_GEN_EXPR_START)
    }

    /// Its definition in the DSL, if it has one.
    pub fn instruction(&self) -> Option<Instruction> {
        static BY_OPCODE: OnceLock<[Option<Instruction>; 256]> = OnceLock::new();
        let with_opcode = |opcode| Instruction::ALL.iter().copied().find(|it| c(it.info().number) == opcode as i64);
        BY_OPCODE.get_or_init(|| std::array::from_fn(with_opcode))[usize::from(self.opcode)]
    }

    pub fn name(&self) -> &'static str {
        opcode_name(self.opcode)
    }
}

pub fn opcode_name(opcode: u8) -> &'static str {
    let name: Ptr = _PyOpcode_OpName().offset(8 * i64::from(opcode)).read();
    name.non_null().and_then(|name| name.c_string().to_str().ok()).unwrap_or("?")
}

/// The address of the code unit at `offset`.
#[inline]
pub fn address(code: Obj, offset: u32) -> Ptr {
    code.at(Key::PyCodeObject_co_code_adaptive).offset(2 * i64::from(offset))
}

pub fn offset_of(code: Obj, instruction: Ptr) -> u32 {
    ((instruction.0 - address(code, 0).0) / 2) as u32
}

/// The instruction that starts at `start`.
pub fn decode(code: Obj, start: u32) -> Decoded {
    let (mut offset, mut oparg) = (start, 0);
    loop {
        let unit = _Py_GetBaseCodeUnit(code, offset as i32);
        oparg = oparg << 8 | u32::from(unit.oparg);
        if i64::from(unit.opcode) != c(Key::op_EXTENDED_ARG) {
            let caches: u8 = _PyOpcode_Caches().offset(unit.opcode.into()).read();
            let position = Position { start, offset, end: offset + 1 + u32::from(caches), line: 0 };
            return Decoded { opcode: unit.opcode, oparg, position };
        }
        offset += 1;
    }
}

pub fn instructions(code: Obj) -> impl Iterator<Item = Decoded> {
    let at = move |start: u32| ((start as usize) < code.size()).then(|| decode(code, start));
    std::iter::successors(at(0), move |previous| at(previous.position.end))
}

/// The source line of each code unit, or zero.
pub fn lines(code: Obj) -> Box<[u32]> {
    let mut range = vec![0; (c(Key::sizeof_PyCodeAddressRange) as usize).div_ceil(8)];
    _PyCode_InitAddressRange(code, range.as_mut_ptr());
    (0..code.size() as i32)
        .map(|offset| _PyCode_CheckLineNumber(2 * offset, range.as_mut_ptr()).max(0) as u32)
        .collect()
}

/// An entry of a code object's exception table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handler {
    pub start: u32,
    /// As in [`crate::compiler::trace::Catch`].
    pub depth: u32,
    pub with_offset: bool,
}

/// The handler that covers the code unit at `offset`.
pub fn handler(code: Obj, offset: u32) -> Option<Handler> {
    const MORE: u8 = 1 << 6;
    let table: Obj = code.get(Key::PyCodeObject_co_exceptiontable);
    let mut bytes = table.at(Key::PyBytesObject_ob_sval).slice::<u8>(table.size()).iter();
    // Six bits to a byte, the highest first.
    let mut number = || {
        let mut value = 0;
        loop {
            let byte = bytes.next()?;
            value = value << 6 | u32::from(byte & (MORE - 1));
            if byte & MORE == 0 {
                return Some(value);
            }
        }
    };
    loop {
        let (first, length, start, stack) =
            (number().filter(|&first| first <= offset)?, number()?, number()?, number()?);
        if offset - first < length {
            return Some(Handler { start, depth: stack >> 1, with_offset: stack & 1 == 1 });
        }
    }
}

pub fn has_flag(code: Obj, flag: Key) -> bool {
    i64::from(code.get::<i32>(Key::PyCodeObject_co_flags)) & c(flag) != 0
}

/// The number that changes whenever a tool asks for events, or stops asking.
pub fn instrumentation_version(thread: Thread) -> i64 {
    thread.get::<i64>(Key::PyThreadState_eval_breaker) & !c(Key::_PY_EVAL_EVENTS_MASK)
}

/// Why no code may be recorded now: a tracer, profiler or monitor, a tool that watches objects, or a replaced
/// frame evaluator.
pub fn interpreter_obstacle(thread: Thread) -> Option<Reason> {
    if has_global_monitor(thread) {
        Some(Reason::Monitored)
    } else if objects_are_traced() {
        Some(Reason::ObjectsTraced)
    } else if !thread.interpreter().get::<Ptr>(Key::PyInterpreterState_eval_frame).is_null() {
        Some(Reason::FrameEvaluator)
    } else {
        None
    }
}

/// Why this code may not be recorded now. It first brings the code's instrumentation up to date, as the interpreter
/// would on its next call, since that discards whatever depends on the code.
pub fn obstacle(thread: Thread, code: Obj) -> Option<Reason> {
    if let Some(reason) = interpreter_obstacle(thread) {
        return Some(reason);
    }
    let is_stale = code.get::<i64>(Key::PyCodeObject__co_instrumentation_version) != instrumentation_version(thread);
    if is_stale && _Py_Instrument(code, thread.interpreter()) < 0 {
        PyErr_Clear();
        return Some(Reason::OutOfMemory);
    }
    is_monitored(thread, code).then_some(Reason::Monitored)
}

/// Whether a tool gets events from a frame that is running this code.
pub fn is_monitored(thread: Thread, code: Obj) -> bool {
    let has_tool = |it: Ptr| any_tool(it.at(Key::_PyCoMonitoringData_active_monitors), Key::sizeof__Py_LocalMonitors);
    has_global_monitor(thread) || code.get::<Ptr>(Key::PyCodeObject__co_monitoring).non_null().is_some_and(has_tool)
}

fn has_global_monitor(thread: Thread) -> bool {
    any_tool(thread.interpreter().at(Key::PyInterpreterState_monitors), Key::sizeof__Py_GlobalMonitors)
}

fn any_tool(monitors: Ptr, size: Key) -> bool {
    monitors.slice::<u8>(c(size) as usize).iter().any(|&tools| tools != 0)
}
