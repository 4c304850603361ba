//! Reading the instructions of a live code object, whatever the interpreter has made of them.

use std::num::NonZeroUsize;
use std::sync::OnceLock;

use super::memory::structs::PyCodeAddressRange;
use super::memory::{Presents, Ptr};
use super::{Code, Gil, binding, c, imports, opcodes};
use crate::compiler::trace::Position;
use crate::layout::Key;
use crate::uops::Instruction;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CodeUnit {
    pub opcode: u8,
    pub oparg: u8,
}

impl CodeUnit {
    #[inline(always)]
    pub fn is(self, opcode: Key) -> bool {
        i64::from(self.opcode) == c(opcode)
    }
}

/// The address of a code unit.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct InstrPtr(NonZeroUsize);

impl InstrPtr {
    #[inline(always)]
    pub fn at(address: usize) -> Option<InstrPtr> {
        NonZeroUsize::new(address).map(InstrPtr)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.get()
    }

    #[inline(always)]
    pub fn offset(self, units: i64) -> InstrPtr {
        let address = self.address().wrapping_add_signed(units as isize * size_of::<CodeUnit>() as isize);
        // SAFETY: code objects lie further from zero than any instruction jumps.
        InstrPtr(unsafe { NonZeroUsize::new_unchecked(address) })
    }

    /// How many code units it lies after `start`.
    #[inline(always)]
    pub fn units_after(self, start: InstrPtr) -> usize {
        (self.address() - start.address()) / size_of::<CodeUnit>()
    }
}

impl Presents<Ptr<CodeUnit>> for InstrPtr {
    #[inline(always)]
    unsafe fn from_c(value: Ptr<CodeUnit>) -> InstrPtr {
        // SAFETY: by the contract.
        InstrPtr(unsafe { NonZeroUsize::new_unchecked(value.address()) })
    }

    #[inline(always)]
    fn to_c(self) -> Ptr<CodeUnit> {
        Ptr::at(self.address())
    }
}

/// An instruction as the bytecode compiler wrote it, with its prefixes folded in. Where the newest series of CPython has
/// only renamed it or changed its argument, it is as that has it.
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

    pub fn is_any(&self, opcodes: &[Key]) -> bool {
        opcodes.iter().any(|&opcode| self.is(opcode))
    }

    pub fn is_call(&self) -> bool {
        self.is_any(&[Key::op_CALL, Key::op_CALL_KW, Key::op_CALL_FUNCTION_EX])
    }

    /// For a `JUMP_BACKWARD`: the offset of the head of its loop.
    pub fn loop_head(&self) -> Option<u32> {
        self.is(Key::op_JUMP_BACKWARD).then(|| self.position.end.saturating_sub(self.oparg))
    }

    /// Whether this is the `RESUME` at the start of a function.
    pub fn starts_function(&self) -> bool {
        self.resume_location() == Some(c(Key::RESUME_AT_FUNC_START))
    }

    /// In a generator's code: whether this is a `RESUME` that its own frame runs.
    pub fn resumes_generator(&self) -> bool {
        self.resume_location().is_some_and(|location| location != c(Key::RESUME_AT_GEN_EXPR_START))
    }

    fn resume_location(&self) -> Option<i64> {
        self.is(Key::op_RESUME).then(|| i64::from(self.oparg) & c(Key::RESUME_OPARG_LOCATION_MASK))
    }

    /// Its definition in the DSL, if it has one.
    pub fn instruction(&self) -> Option<Instruction> {
        static BY_OPCODE: OnceLock<[Option<Instruction>; 256]> = OnceLock::new();
        let with_opcode = |opcode| Instruction::ALL.iter().copied().find(|it| c(it.info().number) == opcode as i64);
        BY_OPCODE.get_or_init(|| std::array::from_fn(with_opcode))[usize::from(self.opcode)]
    }

    pub fn name(&self) -> &'static str {
        opcodes::of(self.opcode).name
    }

    pub(super) fn replace(&mut self, opcode: Key, oparg: u32) {
        (self.opcode, self.oparg) = (c(opcode) as u8, oparg);
    }
}

pub fn opcode_name(_: Gil, opcode: u8) -> &'static str {
    opcodes::of(opcode).name
}

/// How many code units an instruction takes, with its inline caches.
pub fn instruction_length(_: Gil, opcode: u8) -> u32 {
    1 + u32::from(opcodes::of(opcode).caches)
}

/// An entry of a code object's exception table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handler {
    pub start: u32,
    /// As in [`crate::compiler::trace::Catch`].
    pub depth: u32,
    pub with_offset: bool,
}

impl Code {
    /// The instruction that starts at `start`.
    pub fn decode(self, start: u32) -> Decoded {
        let (mut offset, mut oparg) = (start, 0);
        loop {
            assert!((offset as usize) < self.units().len(), "the offset lies outside the code");
            // SAFETY: the code has this unit.
            let unit = unsafe { imports::_Py_GetBaseCodeUnit(self, offset as i32) };
            oparg = oparg << 8 | u32::from(unit.oparg);
            if !unit.is(Key::op_EXTENDED_ARG) {
                let end = offset + instruction_length(self.gil(), unit.opcode);
                let position = Position { start, offset, end, line: 0 };
                let mut decoded = Decoded { opcode: unit.opcode, oparg, position };
                binding::series().translate(&mut decoded);
                return decoded;
            }
            offset += 1;
        }
    }

    pub fn instructions(self) -> impl Iterator<Item = Decoded> {
        self.instructions_from(0)
    }

    pub fn instructions_from(self, start: u32) -> impl Iterator<Item = Decoded> {
        let at = move |start: u32| ((start as usize) < self.units().len()).then(|| self.decode(start));
        std::iter::successors(at(start), move |previous| at(previous.position.end))
    }

    /// The source line of each code unit, or zero.
    pub fn lines(self) -> Box<[u32]> {
        let mut range = vec![0_u64; (c(Key::sizeof_PyCodeAddressRange) as usize).div_ceil(8)];
        let table = self.line_table().bytes().as_ptr_range();
        // SAFETY: the buffer has the size of a `PyCodeAddressRange`, which is set to the start of the code's table.
        unsafe {
            let start = Ptr::<PyCodeAddressRange>::at(range.as_mut_ptr() as usize).live();
            start.set(PyCodeAddressRange::ar_start, -1);
            start.set(PyCodeAddressRange::ar_line, -1);
            start.set(PyCodeAddressRange::opaque_computed_line, self.first_line() as i32);
            start.set(PyCodeAddressRange::opaque_lo_next, Ptr::at(table.start as usize));
            start.set(PyCodeAddressRange::opaque_limit, Ptr::at(table.end as usize));
            let line = |offset| imports::_PyCode_CheckLineNumber(2 * offset, range.as_mut_ptr()).max(0) as u32;
            (0..self.units().len() as i32).map(line).collect()
        }
    }

    /// The handler that covers the code unit at `offset`.
    pub fn handler(self, offset: u32) -> Option<Handler> {
        const MORE: u8 = 1 << 6;
        let mut bytes = self.exception_table().bytes().iter();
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
}
