//! Makes the code object of a hidden frame from a list of instructions.

use super::finisher;
use crate::cpython::class::interned;
use crate::cpython::frame::Thread;
use crate::cpython::jit::Unit;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{c, imports};
use crate::layout::Key;

imports! {
    static _PyOpcode_Caches;
    fn PyUnstable_Code_New(
        arguments: i32, keyword_only: i32, locals: i32, stack_size: i32, flags: i32, bytecode: Obj, constants: Obj,
        names: Obj, variables: Obj, free_variables: Obj, cells: Obj, file: Obj, name: Obj, qualified_name: Obj,
        first_line: i32, lines: Obj, handlers: Obj,
    ) -> Obj;
    fn PyBytes_FromStringAndSize(bytes: *const u8, size: usize) -> Owned;
    fn PyTuple_FromArray(items: *const Obj, count: usize) -> Owned;
    fn PyErr_Clear();
}

/// More than any of the programs needs.
const STACK_SIZE: i32 = 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    FirstLoop,
    Loop,
    Skip,
    End,
    Empty,
    Yielded,
}

#[derive(Clone, Copy)]
pub enum Line {
    Do(Key, i64),
    Jump(Key, Label),
    At(Label),
    /// Where any exception raised before it is handled, with this much of the stack kept.
    Handler(u8),
}

impl Line {
    /// In code units.
    fn length(self) -> usize {
        match self {
            Line::Do(opcode, _) | Line::Jump(opcode, _) => {
                1 + usize::from(_PyOpcode_Caches().offset(c(opcode)).read::<u8>())
            }
            Line::At(_) | Line::Handler(_) => 0,
        }
    }
}

fn offset_of(lines: &[Line], label: Label) -> Option<usize> {
    let position = lines.iter().position(|line| matches!(line, Line::At(at) if *at == label))?;
    Some(lines[..position].iter().map(|line| line.length()).sum())
}

/// An entry is a marked start, a length, a target and a depth. Numbers below 64 take a byte.
fn exception_table(lines: &[Line]) -> Vec<u8> {
    let mut offset = 0;
    for line in lines {
        if let Line::Handler(depth) = *line {
            return vec![0x80, offset, offset, depth << 1];
        }
        offset = offset.wrapping_add(line.length() as u8);
    }
    Vec::new()
}

fn bytecode(lines: &[Line]) -> Vec<u8> {
    let target = |label| offset_of(lines, label).expect("the label is in the program");
    let mut bytes = Vec::new();
    // A frame is hidden until it has passed its `RESUME`, which this one never reaches.
    for &line in lines.iter().chain(&[Line::Do(Key::op_RESUME, 0)]) {
        let end = bytes.len() / 2 + line.length();
        match line {
            Line::Do(opcode, oparg) => bytes.extend([c(opcode) as u8, oparg as u8]),
            Line::Jump(opcode, label) => bytes.extend([c(opcode) as u8, target(label).abs_diff(end) as u8]),
            Line::At(_) | Line::Handler(_) => {}
        }
        bytes.resize(2 * end, 0);
    }
    bytes
}

/// Runs `make` unheard by code watchers, for the program has not made this code. Ours are told afterwards.
fn unwatched(make: impl FnOnce() -> Option<Obj>) -> Option<Obj> {
    let watchers = Thread::current().interpreter().at(Key::PyInterpreterState_active_code_watchers);
    let active: u8 = watchers.read();
    watchers.write(0_u8);
    let code = make();
    watchers.write(active);
    code.inspect(|&code| Unit::notice_new_code(code))
}

/// The code has two locals, the credit and one more, and one constant, the finisher.
pub fn assemble(lines: &[Line], future_flags: i64) -> Option<Obj> {
    let tuple = |items: &[Obj]| PyTuple_FromArray(items.as_ptr(), items.len());
    let bytes = |bytes: &[u8]| PyBytes_FromStringAndSize(bytes.as_ptr(), bytes.len());
    let locals = [interned!("credit"), interned!("extra")];
    let parts = [
        bytes(&bytecode(lines)),
        tuple(&[finisher()?]),
        tuple(&locals),
        tuple(&[]),
        bytes(&[]),
        bytes(&exception_table(lines)),
    ];
    let [bytecode, constants, variables, none, no_bytes, handlers] = parts.each_ref().map(|part| part.0);
    let (name, flags) = (interned!("<builtin>"), c(Key::CO_OPTIMIZED) | c(Key::CO_NO_MONITORING_EVENTS) | future_flags);
    #[rustfmt::skip]
    let make = || PyUnstable_Code_New(
        0, 0, locals.len() as i32, STACK_SIZE, flags as i32, bytecode, constants, none, variables, none, none,
        name, name, name, 0, no_bytes, handlers,
    ).present();
    let code = parts.iter().all(|part| !part.0.is_null()).then(|| unwatched(make)).flatten();
    if code.is_none() {
        PyErr_Clear();
    }
    code
}
