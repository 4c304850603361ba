//! Reading the path out of a trace of CPython's recorder.

use std::ffi::{CStr, c_void};

use rustc_hash::FxHashMap;

use super::bytecode;
use super::object::Obj;
use super::sys::{Ptr, c};
use crate::layout::Key;
use crate::uops::Known;

#[repr(C)]
pub struct RawTrace {
    code: *mut c_void,
    uops: Ptr,
    length: usize,
}

/// What a trace says about one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// The trace starts here.
    Start,
    Ran,
    /// A conditional jump found its value to be true or `None`, whichever it tests for, or found it not to be.
    Found(bool),
}

#[derive(Clone, Copy, Debug)]
pub struct Waypoint {
    pub code: Obj,
    pub offset: u32,
    pub mark: Mark,
}

/// The uops that spell out a path.
#[derive(Clone, Copy, Debug)]
enum Meaning {
    Start,
    Instruction,
    Guard(bool),
    /// It follows whatever changes the current frame.
    Code,
    End,
}

const MEANINGS: [(&CStr, Meaning); 10] = [
    (c"_START_EXECUTOR", Meaning::Start),
    (c"_SET_IP", Meaning::Instruction),
    (c"_GUARD_IS_TRUE_POP", Meaning::Guard(true)),
    (c"_GUARD_IS_FALSE_POP", Meaning::Guard(false)),
    (c"_GUARD_IS_NONE_POP", Meaning::Guard(true)),
    (c"_GUARD_IS_NOT_NONE_POP", Meaning::Guard(false)),
    (c"_RECORD_CODE", Meaning::Code),
    (c"_JUMP_TO_TOP", Meaning::End),
    (c"_EXIT_TRACE", Meaning::End),
    (c"_DEOPT", Meaning::End),
];

/// A host's numbers for those uops. They change between patch releases, and with every uop that a fork adds.
#[derive(Debug, Default)]
pub struct Numbering(FxHashMap<usize, Meaning>);

impl Numbering {
    /// `names` is indexed by opcode.
    pub fn new(names: &[Option<&CStr>]) -> Result<Numbering, String> {
        let number = |&(name, meaning): &(&CStr, Meaning)| {
            let opcode = names.iter().position(|&other| other == Some(name));
            opcode.map(|opcode| (opcode, meaning)).ok_or_else(|| format!("the host has no uop named {name:?}"))
        };
        MEANINGS.iter().map(number).collect::<Result<_, _>>().map(Numbering)
    }
}

/// The code object that a host has pointed at. The pointer is null or refers to some object.
pub fn code_object(pointer: *mut c_void) -> Result<Obj, &'static str> {
    Obj::from_bits(pointer as u64).present().filter(|code| code.is_a(Known::Code)).ok_or("that is not a code object")
}

fn waypoint(code: Obj, instruction: Ptr, mark: Mark) -> Result<Waypoint, &'static str> {
    let inside = bytecode::address(code, 0)..bytecode::address(code, code.size() as u32);
    let offset = inside.contains(&instruction).then(|| bytecode::offset_of(code, instruction));
    Ok(Waypoint { code, offset: offset.ok_or("an instruction of the trace lies outside its code object")?, mark })
}

impl RawTrace {
    /// The path, whose first waypoint is its [`Mark::Start`]. Its code objects live as long as the trace.
    pub fn path(&self, numbering: &Numbering) -> Result<Vec<Waypoint>, &'static str> {
        let mut code = code_object(self.code)?;
        let mut path: Vec<Waypoint> = Vec::new();
        for index in 0..self.uops.non_null().map_or(0, |_| self.length as i64) {
            let uop = self.uops.offset(index * c(Key::sizeof__PyUOpInstruction));
            let operand: Ptr = uop.get(Key::_PyUOpInstruction_operand0);
            // The opcode is a bit-field, the low 15 bits of the first word.
            match (numbering.0.get(&usize::from(uop.read::<u16>() & 0x7fff)), path.last()) {
                (Some(Meaning::Start), None) => path.push(waypoint(code, operand, Mark::Start)?),
                (_, None) => break,
                (Some(Meaning::Instruction), _) => path.push(waypoint(code, operand, Mark::Ran)?),
                (Some(&Meaning::Guard(found)), Some(&jump)) => path.push(Waypoint { mark: Mark::Found(found), ..jump }),
                // A frame that returns to C has `None` for its code.
                (Some(Meaning::Code), _) => match code_object(operand.0 as _) {
                    Ok(entered) => code = entered,
                    Err(_) => break,
                },
                // What follows the first end is left over from the recorder's work.
                (Some(Meaning::End), _) => break,
                (Some(Meaning::Start) | None, _) => {}
            }
        }
        if path.is_empty() { Err("the trace does not begin with _START_EXECUTOR") } else { Ok(path) }
    }
}
