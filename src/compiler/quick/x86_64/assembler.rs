//! The few x86-64 instructions that quick code needs, in a hot and a cold section.

use crate::compiler::quick::Callee;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

pub const RAX: Register = Register(0);
pub const RCX: Register = Register(1);
pub const RDX: Register = Register(2);
pub const RBX: Register = Register(3);
pub const RSP: Register = Register(4);
pub const RBP: Register = Register(5);
pub const RSI: Register = Register(6);
pub const RDI: Register = Register(7);
pub const R8: Register = Register(8);
pub const R9: Register = Register(9);
pub const R10: Register = Register(10);
pub const R11: Register = Register(11);

/// What the ModR/M byte names.
#[derive(Clone, Copy, Debug)]
pub enum Location {
    Register(Register),
    Memory(Register, i32),
}

impl From<Register> for Location {
    fn from(register: Register) -> Location {
        Location::Register(register)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Byte,
    Word,
    Long,
    Quad,
}

/// The operations that share their encodings, by their number in those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Add = 0,
    Or = 1,
    AddWithCarry = 2,
    And = 4,
    Subtract = 5,
    Xor = 6,
    Compare = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const BELOW: Condition = Condition(2);
    pub const EQUAL: Condition = Condition(4);
    pub const NOT_EQUAL: Condition = Condition(5);
    pub const BELOW_OR_EQUAL: Condition = Condition(6);
    pub const LESS: Condition = Condition(12);
    pub const LESS_OR_EQUAL: Condition = Condition(14);

    pub fn negated(self) -> Condition {
        Condition(self.0 ^ 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// A position in one of the two sections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spot {
    is_cold: bool,
    index: u32,
}

#[derive(Default)]
pub struct Assembler {
    sections: [Vec<u8>; 2],
    pub is_cold: bool,
    labels: Vec<Option<Spot>>,
    /// The ends of the jumps' operands.
    jumps: Vec<(Spot, Label)>,
    calls: Vec<(Spot, Callee)>,
}

impl Assembler {
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.sections[usize::from(self.is_cold)].extend_from_slice(bytes);
    }

    pub fn here(&self) -> Spot {
        Spot { is_cold: self.is_cold, index: self.sections[usize::from(self.is_cold)].len() as u32 }
    }

    pub fn hot_size(&self) -> u32 {
        self.sections[0].len() as u32
    }

    /// Where a spot will be, once the hot section is complete.
    pub fn position(&self, spot: Spot) -> u32 {
        spot.index + if spot.is_cold { self.hot_size() } else { 0 }
    }

    pub fn position_of(&self, label: Label) -> u32 {
        self.position(self.labels[label.0 as usize].expect("every label that is used gets bound"))
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = Some(self.here());
    }

    /// Fills in the four bytes before a spot.
    pub fn patch(&mut self, end: Spot, value: i32) {
        let index = end.index as usize;
        self.sections[usize::from(end.is_cold)][index - 4..index].copy_from_slice(&value.to_le_bytes());
    }

    /// The code, and the position of each direct call's operand.
    pub fn finish(mut self) -> (Vec<u8>, Vec<(u32, Callee)>) {
        for (end, label) in std::mem::take(&mut self.jumps) {
            self.patch(end, self.position_of(label).wrapping_sub(self.position(end)) as i32);
        }
        let calls = self.calls.iter().map(|&(end, callee)| (self.position(end) - 4, callee)).collect();
        (self.sections.concat(), calls)
    }

    /// An instruction with a ModR/M byte. `field` is a register's number, or an extension of the opcode.
    pub fn encode(&mut self, width: Width, opcode: &[u8], field: u8, location: Location) {
        let (Location::Register(Register(base)) | Location::Memory(Register(base), _)) = location;
        let rex = u8::from(width == Width::Quad) << 3 | (field >> 3) << 2 | base >> 3;
        // Without the prefix, the bytes of these registers would mean `ah` and its kin.
        let names_byte = width == Width::Byte && (field >= 4 || matches!(location, Location::Register(_)) && base >= 4);
        if width == Width::Word {
            self.bytes(&[0x66]);
        }
        if rex != 0 || names_byte {
            self.bytes(&[0x40 | rex]);
        }
        self.bytes(opcode);
        let fields = (field & 7) << 3 | base & 7;
        let Location::Memory(_, offset) = location else { return self.bytes(&[0xc0 | fields]) };
        let (mode, size) = match i8::try_from(offset) {
            Ok(0) if base & 7 != RBP.0 => (0, 0),
            Ok(_) => (0x40, 1),
            Err(_) => (0x80, 4),
        };
        self.bytes(&[mode | fields]);
        if base & 7 == RSP.0 {
            self.bytes(&[0x24]);
        }
        self.bytes(&offset.to_le_bytes()[..size]);
    }

    fn immediate(&mut self, width: Width, value: i32) {
        self.bytes(&value.to_le_bytes()[..(1 << width as usize).min(4)]);
    }

    pub fn mov(&mut self, to: Register, from: impl Into<Location>) {
        match from.into() {
            Location::Register(from) if from == to => {}
            from => self.encode(Width::Quad, &[0x8b], to.0, from),
        }
    }

    /// It leaves the flags alone.
    pub fn constant(&mut self, to: Register, value: i64) {
        let is_wide = u32::try_from(value).is_err();
        if is_wide && let Ok(small) = i32::try_from(value) {
            return self.store_constant(Width::Quad, to.into(), small);
        }
        if is_wide || to.0 >= 8 {
            self.bytes(&[0x40 | u8::from(is_wide) << 3 | to.0 >> 3]);
        }
        self.bytes(&[0xb8 | to.0 & 7]);
        self.bytes(&value.to_le_bytes()[..if is_wide { 8 } else { 4 }]);
    }

    pub fn load(&mut self, to: Register, from: Location, width: Width, is_signed: bool) {
        match (width, is_signed) {
            (Width::Quad, _) => self.mov(to, from),
            (Width::Long, false) => self.encode(Width::Long, &[0x8b], to.0, from),
            (Width::Long, true) => self.encode(Width::Quad, &[0x63], to.0, from),
            _ => self.encode(Width::Quad, &[0x0f, 0xb6 | u8::from(is_signed) << 3 | width as u8], to.0, from),
        }
    }

    pub fn store(&mut self, width: Width, to: Location, from: Register) {
        self.encode(width, &[0x88 | u8::from(width != Width::Byte)], from.0, to);
    }

    pub fn store_constant(&mut self, width: Width, to: Location, value: i32) {
        self.encode(width, &[0xc6 | u8::from(width != Width::Byte)], 0, to);
        self.immediate(width, value);
    }

    pub fn lea(&mut self, to: Register, base: Register, offset: i32) {
        self.encode(Width::Quad, &[0x8d], to.0, Location::Memory(base, offset));
    }

    pub fn alu(&mut self, operation: Alu, to: impl Into<Location>, from: Register) {
        self.encode(Width::Quad, &[(operation as u8) << 3 | 1], from.0, to.into());
    }

    pub fn alu_constant(&mut self, operation: Alu, width: Width, to: impl Into<Location>, value: i32) {
        let is_short = i8::try_from(value).is_ok();
        let opcode = if width == Width::Byte { 0x80 } else { 0x81 | u8::from(is_short) << 1 };
        self.encode(width, &[opcode], operation as u8, to.into());
        self.immediate(if is_short { Width::Byte } else { width }, value);
    }

    pub fn test(&mut self, a: impl Into<Location>, b: Register) {
        self.encode(Width::Quad, &[0x85], b.0, a.into());
    }

    pub fn test_low_byte(&mut self, location: impl Into<Location>, mask: u8) {
        match location.into() {
            Location::Register(RAX) => self.bytes(&[0xa8]),
            other => self.encode(Width::Byte, &[0xf6], 0, other),
        }
        self.bytes(&[mask]);
    }

    /// Copies a bit of the 32 at a location into the carry flag.
    pub fn test_bit(&mut self, location: Location, bit: u8) {
        self.encode(Width::Long, &[0x0f, 0xba], 4, location);
        self.bytes(&[bit]);
    }

    /// Adds 1 to 32 bits or takes 1 away, and leaves the carry flag alone.
    pub fn step(&mut self, location: Location, is_down: bool) {
        self.encode(Width::Long, &[0xff], is_down.into(), location);
    }

    pub fn shift(&mut self, register: Register, is_right: bool, count: u8) {
        self.encode(Width::Quad, &[0xc1], if is_right { 7 } else { 4 }, register.into());
        self.bytes(&[count]);
    }

    pub fn multiply(&mut self, to: Register, by: Register) {
        self.encode(Width::Quad, &[0x0f, 0xaf], to.0, by.into());
    }

    /// Applies the scalar double instruction with this opcode to the bits in two general registers.
    pub fn float(&mut self, opcode: u8, to: Register, by: Register) {
        for (index, from) in [to, by].into_iter().enumerate() {
            self.bytes(&[0x66]);
            self.encode(Width::Quad, &[0x0f, 0x6e], index as u8, from.into());
        }
        self.bytes(&[0xf2, 0x0f, opcode, 0xc1, 0x66]);
        self.encode(Width::Quad, &[0x0f, 0x7e], 0, to.into());
    }

    pub fn move_if(&mut self, condition: Condition, to: Register, from: Register) {
        self.encode(Width::Quad, &[0x0f, 0x40 | condition.0], to.0, from.into());
    }

    /// Sets the whole register to 0 or 1.
    pub fn set(&mut self, condition: Condition, to: Register) {
        self.encode(Width::Byte, &[0x0f, 0x90 | condition.0], 0, to.into());
        self.encode(Width::Byte, &[0x0f, 0xb6], to.0, to.into());
    }

    pub fn push_or_pop(&mut self, register: Register, is_pop: bool) {
        if register.0 >= 8 {
            self.bytes(&[0x41]);
        }
        self.bytes(&[0x50 | u8::from(is_pop) << 3 | register.0 & 7]);
    }

    pub fn jump(&mut self, condition: Option<Condition>, label: Label) {
        match condition {
            Some(condition) => self.bytes(&[0x0f, 0x80 | condition.0, 0, 0, 0, 0]),
            None => self.bytes(&[0xe9, 0, 0, 0, 0]),
        }
        self.jumps.push((self.here(), label));
    }

    /// Jumps over the few bytes that `skipped` emits, if the condition holds.
    pub fn skip(&mut self, condition: Condition, skipped: impl FnOnce(&mut Assembler)) {
        self.bytes(&[0x70 | condition.0, 0]);
        let start = self.here().index as usize;
        skipped(self);
        let section = &mut self.sections[usize::from(self.is_cold)];
        section[start - 1] = i8::try_from(section.len() - start).expect("only a few bytes are skipped") as u8;
    }

    pub fn call(&mut self, callee: Callee, is_tail: bool) {
        self.bytes(&[0xe8 | u8::from(is_tail), 0, 0, 0, 0]);
        self.calls.push((self.here(), callee));
    }

    /// It overwrites `rax`.
    pub fn call_far(&mut self, address: usize, is_tail: bool) {
        self.constant(RAX, address as i64);
        self.encode(Width::Long, &[0xff], if is_tail { 4 } else { 2 }, RAX.into());
    }

    /// One instruction of up to five bytes that does nothing.
    pub fn pad(&mut self, size: usize) {
        self.bytes(
            [&[][..], &[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0], &[0x0f, 0x1f, 0x40, 0], &[0x0f, 0x1f, 0x44, 0, 0]]
                [size],
        );
    }
}
