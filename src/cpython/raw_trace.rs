//! Reading a trace of CPython's recorder.

use std::ffi::c_void;

use super::bytecode;
use super::object::Obj;
use super::sys::{Ptr, c};
use crate::layout::Key;
use crate::uops::Known;

#[repr(C)]
pub struct RawTrace {
    pub code: *mut c_void,
    uops: Ptr,
    length: usize,
}

/// The code object that a host has pointed at. The pointer is null or refers to some object.
pub fn code_object(pointer: *mut c_void) -> Result<Obj, &'static str> {
    Obj::from_bits(pointer as u64).present().filter(|code| code.is_a(Known::Code)).ok_or("that is not a code object")
}

impl RawTrace {
    /// The offset of the first instruction. The recorder puts a `_SET_IP` before each one.
    pub fn start_in(&self, code: Obj) -> Result<u32, &'static str> {
        // The opcode is a bit-field, the low 15 bits of the first word.
        let opcode = |uop: Ptr| i64::from(uop.read::<u16>() & 0x7fff);
        let uops = self.uops.non_null().ok_or("the trace has no uops")?;
        let mut uops = (0..self.length as i64).map(|index| uops.offset(index * c(Key::sizeof__PyUOpInstruction)));
        let first = uops.find(|&uop| opcode(uop) == c(Key::_SET_IP)).ok_or("the trace has no instruction")?;
        let instruction: Ptr = first.get(Key::_PyUOpInstruction_operand0);
        let inside = bytecode::address(code, 0)..bytecode::address(code, code.size() as u32);
        let offset = inside.contains(&instruction).then(|| bytecode::offset_of(code, instruction));
        offset.ok_or("the trace does not start in its code object")
    }
}
