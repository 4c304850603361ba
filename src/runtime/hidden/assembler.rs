//! Makes the code object of a hidden frame from a list of instructions.

use super::{epilogue_function, step_function};
use crate::cpython::{Assembly, Code, Gil, Name, Obj, Owned, bytecode, c, has, holds};
use crate::layout::Key;
use crate::runtime::boxing::box_int;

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

/// Rewrites a line for a series that lacks its instruction. The programs count on two slots for a loop, so where there is
/// only the iterator, `None` lies under it.
fn translate(gil: Gil, line: Line, constants: &mut Vec<Obj>) -> Vec<Line> {
    use Key::*;
    use Line::Do;
    let mut load = |constant| (constants.push(constant), Do(op_LOAD_CONST, constants.len() as i64 - 1)).1;
    let (is_padded, pop) = (!holds(LOOP_POSITIONS), Do(op_POP_TOP, 0));
    match line {
        Do(op_GET_ITER, _) if is_padded => vec![line, load(gil.none()), Do(op_SWAP, 2)],
        Do(op_POP_ITER, _) if is_padded => vec![if has(op_POP_ITER) { line } else { pop }, pop],
        Do(op_END_SEND, _) if is_padded => vec![line, Do(op_SWAP, 2), pop],
        Do(op_LOAD_SMALL_INT, value) if !has(op_LOAD_SMALL_INT) => vec![load(box_int(gil, value).leak())],
        Do(op_LOAD_FAST_BORROW, local) if !has(op_LOAD_FAST_BORROW) => vec![Do(op_LOAD_FAST, local)],
        Do(op_BINARY_OP, operator) if has(op_BINARY_SUBSCR) && operator == c(NB_SUBSCR) => {
            vec![Do(op_BINARY_SUBSCR, 0)]
        }
        _ => vec![line],
    }
}

/// The first of the code's locals is the credit. Its first constants are the epilogue function and the step function. It
/// raises nothing.
pub fn assemble(gil: Gil, lines: &[Line], locals: usize, future_flags: i64) -> Option<Owned<Code>> {
    let mut constants = vec![epilogue_function(gil)?, step_function(gil)?];
    let lines: Vec<Line> = lines.iter().flat_map(|&line| translate(gil, line, &mut constants)).collect();
    let program = Assembly {
        units: &code_units(gil, &lines),
        handlers: &exception_table(gil, &lines),
        constants: &constants,
        variables: &[vec![*gil.name(Name::Credit)], vec![*gil.name(Name::Extra); locals - 1]].concat(),
        stack_size: STACK_SIZE,
        flags: future_flags,
    };
    Code::hidden(gil, &program)
}
