//! Reading the path out of a trace of CPython's own recorder, which a host hands us.

use std::ffi::CStr;

use rustc_hash::FxHashMap;

use super::bytecode::InstrPtr;
use super::memory::Ptr;
use super::memory::structs::_PyUOpInstruction;
use super::{Code, Gil, Obj};

/// The header's `uoplift_trace`. Only a host makes one, and vouches for its pointers.
#[repr(C)]
pub struct RawTrace {
    code: Option<Obj>,
    uops: Ptr<_PyUOpInstruction>,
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
    pub code: Code,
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

/// The code object that a host has pointed at.
pub fn code_object(object: Option<Obj>) -> Result<Code, &'static str> {
    object.and_then(Obj::exactly).ok_or("that is not a code object")
}

fn waypoint(code: Code, address: u64, mark: Mark) -> Result<Waypoint, &'static str> {
    let instruction = InstrPtr::at(address as usize).filter(|&instruction| code.contains(instruction));
    let instruction = instruction.ok_or("an instruction of the trace lies outside its code object")?;
    Ok(Waypoint { code, offset: code.offset_of(instruction), mark })
}

impl RawTrace {
    /// The path, whose first waypoint is its [`Mark::Start`]. Its code objects live as long as the trace.
    pub fn path(&self, _: Gil, numbering: &Numbering) -> Result<Vec<Waypoint>, &'static str> {
        let mut code = code_object(self.code)?;
        let mut path: Vec<Waypoint> = Vec::new();
        for index in 0..if self.uops.is_null() { 0 } else { self.length as i64 } {
            let uop = self.uops.nth(index);
            // SAFETY: the array has this length. The opcode is a bit-field, the low 15 bits of the first word.
            let (opcode, operand) =
                unsafe { (uop.cast::<u16>().cell().get() & 0x7fff, uop.live().get(_PyUOpInstruction::operand0)) };
            match (numbering.0.get(&usize::from(opcode)), path.last()) {
                (Some(Meaning::Start), None) => path.push(waypoint(code, operand, Mark::Start)?),
                (_, None) => break,
                (Some(Meaning::Instruction), _) => path.push(waypoint(code, operand, Mark::Ran)?),
                (Some(&Meaning::Guard(found)), Some(&jump)) => path.push(Waypoint { mark: Mark::Found(found), ..jump }),
                // SAFETY: this uop's operand is null or an object. A frame that returns to C has `None` for its code.
                (Some(Meaning::Code), _) => match code_object(unsafe { Obj::from_bits(operand) }) {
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
