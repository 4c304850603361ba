//! Machine code that has no address yet.

use cranelift_codegen::Context;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_module::{FuncId, ModuleReloc, ModuleRelocTarget};

use super::single_pass::{self, Prologue};

/// A compiled function, followed by the parts that it calls.
#[derive(Clone)]
pub struct Blob {
    pub bytes: Vec<u8>,
    pub alignment: u32,
    pub signature: Signature,
    /// Once the parts are in, only a processor without rounding instructions has any: it calls the C library.
    pub relocations: Vec<ModuleReloc>,
    pub direct_calls: Vec<DirectCall>,
    /// With the offset of each function.
    pub unwind: Vec<(u32, Unwind)>,
}

/// A call on x86-64 that reaches its target through a veneer.
#[derive(Clone, Copy, Debug)]
pub struct DirectCall {
    /// The offset after the instruction.
    pub(super) end: u32,
    pub(super) target: usize,
}

impl DirectCall {
    /// Points the call at the target itself, if that is within reach of where the code now lies.
    pub fn relax(self, code: &mut [u8]) {
        let end = self.end as usize;
        if let Ok(distance) = i32::try_from(self.target.wrapping_sub(code.as_ptr() as usize + end) as isize) {
            code[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
    }
}

/// What a debugger needs to find a function's caller.
#[derive(Clone)]
pub enum Unwind {
    Cranelift(UnwindInfo),
    /// With the function's length.
    SinglePass(Prologue, u32),
}

impl Blob {
    pub fn new(context: &Context, isa: &dyn TargetIsa) -> Blob {
        let compiled = super::compiled(context);
        // It will be the only function of its module.
        let relocate = |reloc| ModuleReloc::from_mach_reloc(reloc, &context.func, FuncId::from_u32(0));
        Blob {
            bytes: compiled.code_buffer().to_vec(),
            alignment: compiled.buffer.alignment,
            signature: context.func.signature.clone(),
            relocations: compiled.buffer.relocs().iter().map(relocate).collect(),
            direct_calls: Vec::new(),
            unwind: compiled
                .create_unwind_info(isa)
                .ok()
                .flatten()
                .map(|info| (0, Unwind::Cranelift(info)))
                .into_iter()
                .collect(),
        }
    }

    pub(super) fn of_single_pass(code: single_pass::Code, signature: Signature) -> Blob {
        let unwind = vec![(0, Unwind::SinglePass(code.prologue, code.bytes.len() as u32))];
        Blob {
            bytes: code.bytes,
            alignment: 16,
            signature,
            relocations: Vec::new(),
            direct_calls: code.direct_calls,
            unwind,
        }
    }

    /// Adds the part with this number, and points the call of it there. Returns its offset.
    pub fn append(&mut self, number: usize, part: Blob) -> u32 {
        self.alignment = self.alignment.max(part.alignment);
        let start = (self.bytes.len() as u32).next_multiple_of(self.alignment);
        self.bytes.resize(start as usize, 0);
        self.bytes.extend(part.bytes);
        self.unwind.extend(part.unwind.into_iter().map(|(offset, info)| (start + offset, info)));

        let calls_it = |reloc: &mut ModuleReloc| matches!(reloc.name, ModuleRelocTarget::User { index, .. } if index as usize == number);
        for call in self.relocations.extract_if(.., calls_it) {
            let distance = (i64::from(start) - i64::from(call.offset) + call.addend) as u32;
            let field = self.bytes[call.offset as usize..].first_chunk_mut().expect("a call has four bytes");
            let bits = match call.kind {
                Reloc::X86CallPCRel4 => distance,
                Reloc::Arm64Call if distance < 1 << 27 => u32::from_le_bytes(*field) | distance >> 2,
                other => panic!("a part cannot be called by {other:?} from {distance} bytes away"),
            };
            *field = bits.to_le_bytes();
        }
        let moved = |reloc: ModuleReloc| ModuleReloc { offset: start + reloc.offset, ..reloc };
        self.relocations.extend(part.relocations.into_iter().map(moved));
        start
    }
}
