//! Unwind tables, for the C runtime's unwinder (`backtrace()`) and, through its JIT interface, for gdb.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use cranelift_codegen::gimli::write::{
    Address, CallFrameInstruction, EhFrame, EndianVec, FrameDescriptionEntry, FrameTable,
};
use cranelift_codegen::gimli::{LittleEndian, Register, X86_64};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;

use super::elf;
use crate::compiler::codegen::Unwind;
use crate::os::profiling::changing_unwind_tables;

unsafe extern "C" {
    fn __register_frame(eh_frame: *const u8);
    fn __deregister_frame(eh_frame: *const u8);
}

/// gdb's `jit_code_entry`.
#[repr(C)]
#[derive(Debug)]
struct JitCodeEntry {
    next: *mut JitCodeEntry,
    previous: *mut JitCodeEntry,
    image: *const u8,
    size: u64,
}

/// gdb's `jit_descriptor`.
#[repr(C)]
struct JitDescriptor {
    version: u32,
    action: Action,
    relevant: *mut JitCodeEntry,
    first: *mut JitCodeEntry,
}

#[repr(u32)]
enum Action {
    Nothing,
    Register,
    Unregister,
}

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: JitDescriptor =
    JitDescriptor { version: 1, action: Action::Nothing, relevant: null_mut(), first: null_mut() };

/// gdb keeps a breakpoint here.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    std::hint::black_box(&raw const __jit_debug_descriptor);
}

/// Guards the descriptor and the links of its entries.
static LIST: Mutex<()> = Mutex::new(());

/// Keeps a function known for as long as it lives.
#[derive(Debug)]
pub struct Registration {
    image: Box<[u8]>,
    /// From a `Box`.
    entry: *mut JitCodeEntry,
}

// SAFETY: the entry is touched only under `LIST`.
unsafe impl Send for Registration {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for Registration {}

impl Registration {
    pub fn new(name: &str, code: Range<usize>, unwind: &[(u32, Unwind)], isa: &dyn TargetIsa) -> Option<Registration> {
        let image = elf::image(name, code.clone(), &eh_frame(code.start, unwind, isa)?);
        let entry =
            JitCodeEntry { next: null_mut(), previous: null_mut(), image: image.as_ptr(), size: image.len() as u64 };
        let entry = Box::into_raw(Box::new(entry));
        let _lock = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the image stays in place until `drop` withdraws it, and every entry in the list is alive.
        unsafe {
            changing_unwind_tables(Some(code.start), || __register_frame(image[elf::HEADER_SIZE..].as_ptr()));
            (*entry).next = __jit_debug_descriptor.first;
            if let Some(next) = (*entry).next.as_mut() {
                next.previous = entry;
            }
            __jit_debug_descriptor.first = entry;
            notify(Action::Register, entry);
        }
        Some(Registration { image, entry })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _lock = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: this undoes `new`.
        unsafe {
            changing_unwind_tables(None, || __deregister_frame(self.image[elf::HEADER_SIZE..].as_ptr()));
            let JitCodeEntry { next, previous, .. } = *self.entry;
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => __jit_debug_descriptor.first = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            notify(Action::Unregister, self.entry);
            drop(Box::from_raw(self.entry));
        }
    }
}

/// # Safety
/// `LIST` must be locked.
unsafe fn notify(action: Action, entry: *mut JitCodeEntry) {
    // SAFETY: the caller has the lock.
    unsafe {
        __jit_debug_descriptor.action = action;
        __jit_debug_descriptor.relevant = entry;
    }
    __jit_debug_register_code();
}

fn describe(start: Address, unwind: &Unwind) -> Option<FrameDescriptionEntry> {
    let (prologue, length) = match unwind {
        Unwind::Cranelift(UnwindInfo::SystemV(info)) => return Some(info.to_fde(start)),
        Unwind::Cranelift(_) => return None,
        Unwind::SinglePass(prologue, length) => (prologue, *length),
    };
    // Offsets count from the stack pointer before the call, which pushed the return address.
    let mut entry = FrameDescriptionEntry::new(start, length);
    entry.add_instruction(prologue.after_push, CallFrameInstruction::CfaOffset(16));
    entry.add_instruction(prologue.after_push, CallFrameInstruction::Offset(X86_64::RBP, -16));
    entry.add_instruction(prologue.after_move, CallFrameInstruction::CfaRegister(X86_64::RBP));
    for (&(number, after), index) in prologue.saved.iter().zip(3..) {
        entry.add_instruction(after, CallFrameInstruction::Offset(Register(number), -8 * index));
    }
    Some(entry)
}

fn eh_frame(address: usize, unwind: &[(u32, Unwind)], isa: &dyn TargetIsa) -> Option<Vec<u8>> {
    let mut table = FrameTable::default();
    let common = table.add_cie(isa.create_systemv_cie()?);
    for (offset, info) in unwind {
        table.add_fde(common, describe(Address::Constant(address as u64 + u64::from(*offset)), info)?);
    }
    let mut section = EhFrame(EndianVec::new(LittleEndian));
    table.write_eh_frame(&mut section).ok()?;
    let mut bytes = section.0.into_vec();
    // A record of length zero ends the section.
    bytes.extend([0; 4]);
    Some(bytes)
}
