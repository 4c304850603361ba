//! Makes the code object of a hidden frame from a list of instructions.

use super::{epilogue_function, step_function};
use crate::cpython::{Bytes, Code, Gil, Name, Owned, Tuple, bytecode, c, imports};
use crate::layout::Key;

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
    Found,
    Again,
}

#[derive(Clone, Copy)]
pub enum Line {
    Do(Key, i64),
    Jump(Key, Label),
    At(Label),
    /// Where an exception is handled that is raised before it but after any earlier handler, with this much of the stack kept.
    Handler(u8),
}

impl Line {
    /// In code units.
    fn length(self, gil: Gil) -> usize {
        match self {
            Line::Do(opcode, _) | Line::Jump(opcode, _) => bytecode::instruction_length(gil, c(opcode) as u8) as usize,
            Line::At(_) | Line::Handler(_) => 0,
        }
    }
}

fn offset_of(gil: Gil, lines: &[Line], label: Label) -> Option<usize> {
    let position = lines.iter().position(|line| matches!(line, Line::At(at) if *at == label))?;
    Some(lines[..position].iter().map(|line| line.length(gil)).sum())
}

/// An entry is a marked start, a length, a target and a depth. A byte has six bits of a number, and one that says if more
/// follow.
fn exception_table(gil: Gil, lines: &[Line]) -> Vec<u8> {
    let (mut table, mut start, mut offset) = (Vec::new(), 0, 0_u8);
    for line in lines {
        if let Line::Handler(depth) = *line {
            let entry = table.len();
            for number in [start, offset - start, offset, depth << 1] {
                table.extend(&[0x40 | (number >> 6), number & 0x3f][usize::from(number < 0x40)..]);
            }
            table[entry] |= 0x80;
            start = offset;
        }
        offset = offset.wrapping_add(line.length(gil) as u8);
    }
    table
}

fn code_units(gil: Gil, lines: &[Line]) -> Vec<u8> {
    let target = |label| offset_of(gil, lines, label).expect("the label is in the program");
    let mut bytes = Vec::new();
    // A frame is hidden until it has passed its `RESUME`, which this one never reaches.
    for &line in lines.iter().chain(&[Line::Do(Key::op_RESUME, 0)]) {
        let end = bytes.len() / 2 + line.length(gil);
        match line {
            Line::Do(opcode, oparg) => bytes.extend([c(opcode) as u8, oparg as u8]),
            Line::Jump(opcode, label) => {
                bytes.extend([c(opcode) as u8, target(label).abs_diff(end).try_into().expect("the jump is short")]);
            }
            Line::At(_) | Line::Handler(_) => {}
        }
        bytes.resize(2 * end, 0);
    }
    bytes
}

/// The first of the code's locals is the credit. Its constants are the epilogue function and the step function. It raises
/// nothing.
pub fn assemble(gil: Gil, lines: &[Line], locals: usize, future_flags: i64) -> Option<Owned<Code>> {
    let make = || {
        let (units, handlers) =
            (Bytes::from_slice(gil, &code_units(gil, lines))?, Bytes::from_slice(gil, &exception_table(gil, lines))?);
        let variables =
            Tuple::new(gil, &[vec![*gil.name(Name::Credit)], vec![*gil.name(Name::Extra); locals - 1]].concat())?;
        let (constants, none, no_bytes) = (
            Tuple::new(gil, &[epilogue_function(gil)?, step_function(gil)?])?,
            Tuple::new(gil, &[])?,
            Bytes::from_slice(gil, &[])?,
        );
        let flags = c(Key::CO_OPTIMIZED) | c(Key::CO_NO_MONITORING_EVENTS) | future_flags;
        let (name, locals) = (gil.name(Name::Builtin), variables.len() as i32);
        // SAFETY: the programs keep within the stack and the locals.
        #[rustfmt::skip]
        let code = unsafe {
            imports::PyUnstable_Code_New(
                0, 0, locals, STACK_SIZE, flags as i32, *units, *constants, *none, *variables, *none, *none,
                name, name, name, 0, *no_bytes, *handlers,
            )
        };
        code
    };
    // The program has not made this code.
    gil.interpreter().without_code_watchers(make).or_else(|| (imports::PyErr_Clear(gil), None).1)
}
