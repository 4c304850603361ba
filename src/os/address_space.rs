//! Claiming address space ahead of need, and giving pages back.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// A mapping of `SIZE` bytes that is never touched, and only keeps others from having them.
pub struct Reservation<const SIZE: usize>(AtomicPtr<c_void>);

impl<const SIZE: usize> Reservation<SIZE> {
    pub const fn empty() -> Self {
        Reservation(AtomicPtr::new(null_mut()))
    }

    /// Says whether it is held, after making it if need be. Two threads must not call this at once.
    pub fn hold(&self) -> bool {
        if self.0.load(Relaxed).is_null() {
            let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: a new anonymous mapping overlaps nothing.
            let mapping = unsafe { libc::mmap(null_mut(), SIZE, access, flags, -1, 0) };
            if mapping == libc::MAP_FAILED {
                return false;
            }
            self.0.store(mapping, Relaxed);
        }
        true
    }

    /// Says whether it was held. It allocates nothing.
    pub fn release(&self) -> bool {
        let mapping = self.0.swap(null_mut(), Relaxed);
        // SAFETY: nothing refers to the mapping, and only one caller gets it.
        !mapping.is_null() && (unsafe { libc::munmap(mapping, SIZE) }, true).1
    }
}

/// Has the kernel grow the main thread's stack down to an address. Where a store would fault, this only fails.
///
/// # Safety
///
/// The address lies in this thread's stack, below the part that is in use.
pub unsafe fn grow_stack_to(address: usize) {
    // SAFETY: by the contract, nothing minds the two words that the call writes.
    unsafe { libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC, address) };
}

/// Unmaps the pages of this library's first segment, most of which the dynamic loader read once for its relocations.
/// What is needed again comes back from the file.
pub fn release_loader_pages() {
    unsafe extern "C" {
        /// The linker puts this at the library's first byte.
        static __ehdr_start: libc::Elf64_Ehdr;
    }
    let header = &raw const __ehdr_start;
    // SAFETY: the program headers are mapped with the ELF header, and lie where that says.
    let segments = unsafe {
        let first = header.byte_add((*header).e_phoff as usize).cast::<libc::Elf64_Phdr>();
        std::slice::from_raw_parts(first, (*header).e_phnum.into())
    };
    let first = segments.iter().find(|segment| segment.p_type == libc::PT_LOAD);
    if let Some(segment) = first.filter(|segment| segment.p_flags == libc::PF_R && segment.p_offset == 0) {
        // SAFETY: the pages are read-only copies of the file, so dropping them changes no content.
        unsafe { libc::madvise(header.cast_mut().cast(), segment.p_filesz as usize, libc::MADV_DONTNEED) };
    }
}
