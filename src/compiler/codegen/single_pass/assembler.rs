//! The x86-64 instructions that the single pass needs.

use crate::compiler::codegen::blob::DirectCall;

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
/// No value is kept in it from one of Cranelift's instructions to the next.
pub const SCRATCH: Register = Register(11);

/// What the ModR/M byte of an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Memory(Register, i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Operand {
        Operand::Register(register)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    SubtractWithBorrow = 3,
    And = 4,
    Subtract = 5,
    Xor = 6,
    Compare = 7,
}

/// The same for shifts.
#[derive(Clone, Copy, Debug)]
pub enum Shift {
    Left = 4,
    Right = 5,
    SignedRight = 7,
}

/// The same for those with one operand. The last three also work on `rax` and `rdx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Not = 2,
    Negate = 3,
    Multiply = 4,
    Divide = 6,
    SignedDivide = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const OVERFLOW: Condition = Condition(0);
    pub const BELOW: Condition = Condition(2);
    pub const EQUAL: Condition = Condition(4);
    pub const BELOW_OR_EQUAL: Condition = Condition(6);
    pub const LESS: Condition = Condition(12);
    pub const LESS_OR_EQUAL: Condition = Condition(14);

    pub fn negated(self) -> Condition {
        Condition(self.0 ^ 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

/// The parts of a function's code, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Section {
    Prologue,
    #[default]
    Hot,
    Epilogue,
    Cold,
    /// The moves that a branch needs on its way.
    Edges,
    /// A jump to each function that is called directly, in case that lies too far from the call.
    Veneers,
}

/// A position within a section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spot(Section, u32);

#[derive(Default)]
pub struct Assembler {
    sections: [Vec<u8>; Section::Veneers as usize + 1],
    pub section: Section,
    labels: Vec<Spot>,
    /// The end of each jump's operand.
    jumps: Vec<(Spot, Label)>,
    veneers: Vec<(usize, Label)>,
    calls: Vec<(Spot, usize)>,
    /// The constant that [`SCRATCH`] still has. Only [`Assembler::constant`], `mov` and `lea` may write that register.
    pub scratch: Option<i64>,
}

impl Assembler {
    /// The labels below `count` exist from the start.
    pub fn with_labels(count: usize) -> Assembler {
        Assembler { labels: vec![Spot::default(); count], ..Assembler::default() }
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.sections[self.section as usize].extend_from_slice(bytes);
    }

    pub fn here(&self) -> Spot {
        Spot(self.section, self.sections[self.section as usize].len() as u32)
    }

    /// Where a spot will be, once the sections before it are complete.
    pub fn position(&self, Spot(section, index): Spot) -> u32 {
        index + self.sections[..section as usize].iter().map(|bytes| bytes.len() as u32).sum::<u32>()
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(Spot::default());
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.here();
    }

    pub fn finish(mut self) -> (Vec<u8>, Vec<DirectCall>) {
        self.section = Section::Veneers;
        for (target, label) in std::mem::take(&mut self.veneers) {
            self.bind(label);
            self.scratch = None;
            self.constant(SCRATCH, target as i64);
            self.encode(Width::Long, &[0xff], 4, SCRATCH.into());
        }
        let mut bytes = self.sections.concat();
        for &(end, label) in &self.jumps {
            let (end, target) = (self.position(end), self.position(self.labels[label.0 as usize]));
            bytes[end as usize - 4..end as usize].copy_from_slice(&target.wrapping_sub(end).to_le_bytes());
        }
        (bytes, self.calls.iter().map(|&(end, target)| DirectCall { end: self.position(end), target }).collect())
    }

    /// An instruction with a ModR/M byte. `field` is a register's number, or an extension of the opcode.
    fn encode(&mut self, width: Width, opcode: &[u8], field: u8, operand: Operand) {
        let (Operand::Register(Register(base)) | Operand::Memory(Register(base), _)) = operand;
        let rex = u8::from(width == Width::Quad) << 3 | (field >> 3) << 2 | base >> 3;
        // Without the prefix, the low bytes of these registers would mean `ah` and its kin.
        let names_byte = width == Width::Byte && (field >= 4 || matches!(operand, Operand::Register(_)) && base >= 4);
        let out = &mut self.sections[self.section as usize];
        out.extend((width == Width::Word).then_some(0x66));
        out.extend((rex != 0 || names_byte).then_some(0x40 | rex));
        opcode.iter().for_each(|&byte| out.push(byte));
        let fields = (field & 7) << 3 | base & 7;
        let Operand::Memory(_, offset) = operand else { return out.push(0xc0 | fields) };
        let mode = match i8::try_from(offset) {
            Ok(0) if base & 7 != RBP.0 => 0,
            Ok(_) => 1,
            Err(_) => 2,
        };
        out.push(mode << 6 | fields);
        out.extend((base & 7 == RSP.0).then_some(0x24));
        match mode {
            0 => {}
            1 => out.push(offset as u8),
            _ => out.extend_from_slice(&offset.to_le_bytes()),
        }
    }

    /// The same for the many opcodes whose lowest bit says that the operands are wider than a byte.
    fn sized(&mut self, width: Width, opcode: u8, field: u8, operand: Operand) {
        self.encode(width, &[opcode | u8::from(width != Width::Byte)], field, operand);
    }

    fn immediate(&mut self, width: Width, value: i32) {
        match width {
            Width::Byte => self.bytes(&[value as u8]),
            Width::Word => self.bytes(&(value as u16).to_le_bytes()),
            Width::Long | Width::Quad => self.bytes(&value.to_le_bytes()),
        }
    }

    // No move changes the flags.

    pub fn mov(&mut self, to: Register, from: impl Into<Operand>) {
        match from.into() {
            Operand::Register(from) if from == to => {}
            from => self.encode(Width::Quad, &[0x8b], to.0, from),
        }
        self.scratch.take_if(|_| to == SCRATCH);
    }

    pub fn constant(&mut self, to: Register, value: i64) {
        let is_wide = u32::try_from(value).is_err();
        match self.scratch.and_then(|known| i8::try_from(value.wrapping_sub(known)).ok()) {
            Some(0) if to == SCRATCH => return,
            Some(distance) if is_wide => self.lea(to, SCRATCH, distance.into()),
            _ => self.fresh_constant(to, value, is_wide),
        }
        if to == SCRATCH {
            self.scratch = Some(value);
        }
    }

    /// An operand for a fixed address, by way of [`SCRATCH`].
    pub fn absolute(&mut self, address: i64) -> Operand {
        let distance = self.scratch.and_then(|known| i32::try_from(address.wrapping_sub(known)).ok());
        if distance.is_none() {
            self.constant(SCRATCH, address);
        }
        Operand::Memory(SCRATCH, distance.unwrap_or(0))
    }

    fn fresh_constant(&mut self, to: Register, value: i64, is_wide: bool) {
        if is_wide && let Ok(small) = i32::try_from(value) {
            return self.store_constant(Width::Quad, to.into(), small);
        }
        if is_wide || to.0 >= 8 {
            self.bytes(&[0x40 | u8::from(is_wide) << 3 | to.0 >> 3]);
        }
        self.bytes(&[0xb8 | to.0 & 7]);
        if is_wide { self.bytes(&value.to_le_bytes()) } else { self.immediate(Width::Long, value as i32) }
    }

    /// Fills the whole register.
    pub fn extend(&mut self, to: Register, from: Operand, width: Width, is_signed: bool) {
        match (width, is_signed) {
            (Width::Quad, _) => self.mov(to, from),
            (Width::Long, false) => self.encode(Width::Long, &[0x8b], to.0, from),
            (Width::Long, true) => self.encode(Width::Quad, &[0x63], to.0, from),
            _ => self.encode(Width::Quad, &[0x0f, 0xb6 | u8::from(is_signed) << 3 | width as u8], to.0, from),
        }
    }

    pub fn store(&mut self, width: Width, to: Operand, from: Register) {
        self.sized(width, 0x88, from.0, to);
    }

    pub fn store_constant(&mut self, width: Width, to: Operand, value: i32) {
        self.sized(width, 0xc6, 0, to);
        self.immediate(width, value);
    }

    /// Copies a word between two places in memory, by way of `xmm0`.
    pub fn copy(&mut self, to: Operand, from: Operand) {
        for (opcode, operand) in [(0x6e, from), (0x7e, to)] {
            self.bytes(&[0x66]);
            self.encode(Width::Quad, &[0x0f, opcode], 0, operand);
        }
    }

    pub fn lea(&mut self, to: Register, base: Register, offset: i32) {
        self.encode(Width::Quad, &[0x8d], to.0, Operand::Memory(base, offset));
        self.scratch.take_if(|_| to == SCRATCH);
    }

    pub fn move_if(&mut self, condition: Condition, to: Register, from: Register) {
        self.encode(Width::Quad, &[0x0f, 0x40 | condition.0], to.0, from.into());
    }

    /// Sets the low byte to 0 or 1.
    pub fn set(&mut self, condition: Condition, to: Register) {
        self.encode(Width::Byte, &[0x0f, 0x90 | condition.0], 0, to.into());
    }

    pub fn alu(&mut self, operation: Alu, width: Width, to: Operand, from: Register) {
        self.sized(width, (operation as u8) << 3, from.0, to);
    }

    pub fn alu_constant(&mut self, operation: Alu, width: Width, to: Operand, value: i32) {
        let is_short = width != Width::Byte && i8::try_from(value).is_ok();
        self.sized(width, 0x80 | u8::from(is_short) << 1, operation as u8, to);
        self.immediate(if is_short { Width::Byte } else { width }, value);
    }

    pub fn test(&mut self, width: Width, a: Operand, b: Register) {
        self.sized(width, 0x84, b.0, a);
    }

    pub fn test_constant(&mut self, width: Width, operand: Operand, mask: i32) {
        self.sized(width, 0xf6, 0, operand);
        self.immediate(width, mask);
    }

    /// Without a count it shifts by `cl`.
    pub fn shift(&mut self, shift: Shift, width: Width, register: Register, count: Option<u8>) {
        self.sized(width, if count.is_some() { 0xc0 } else { 0xd2 }, shift as u8, register.into());
        self.bytes(count.as_slice());
    }

    pub fn unary(&mut self, operation: Unary, width: Width, register: Register) {
        self.sized(width, 0xf6, operation as u8, register.into());
    }

    pub fn multiply(&mut self, width: Width, to: Register, by: Register) {
        self.encode(width, &[0x0f, 0xaf], to.0, by.into());
    }

    pub fn push(&mut self, register: Register) {
        self.with_register(0x50, register);
    }

    pub fn pop(&mut self, register: Register) {
        self.with_register(0x58, register);
    }

    fn with_register(&mut self, opcode: u8, register: Register) {
        self.bytes((register.0 >= 8).then_some(0x41).as_slice());
        self.bytes(&[opcode | register.0 & 7]);
    }

    pub fn jump(&mut self, condition: Option<Condition>, label: Label) {
        match condition {
            Some(condition) => self.bytes(&[0x0f, 0x80 | condition.0, 0, 0, 0, 0]),
            None => self.bytes(&[0xe9, 0, 0, 0, 0]),
        }
        self.jumps.push((self.here(), label));
    }

    pub fn call(&mut self, callee: Register) {
        self.encode(Width::Long, &[0xff], 2, callee.into());
        self.scratch = None;
    }

    /// The call goes to a veneer, until the loader finds that it can reach the function itself.
    pub fn call_directly(&mut self, target: usize) {
        let known = self.veneers.iter().find(|veneer| veneer.0 == target).map(|veneer| veneer.1);
        let veneer = known.unwrap_or_else(|| self.label());
        self.veneers.extend(known.is_none().then_some((target, veneer)));
        self.bytes(&[0xe8, 0, 0, 0, 0]);
        self.jumps.push((self.here(), veneer));
        self.calls.push((self.here(), target));
        self.scratch = None;
    }

    pub fn ret(&mut self) {
        self.bytes(&[0xc3]);
    }

    pub fn trap(&mut self) {
        self.bytes(&[0x0f, 0x0b]);
    }
}
