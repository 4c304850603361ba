//! The extension module's own image in memory.

unsafe extern "C" {
    /// The linker puts this at the library's first byte.
    static __ehdr_start: libc::Elf64_Ehdr;
}

/// Unmaps the pages of the first segment, most of which the dynamic loader read once for its relocations. What is
/// needed again comes back from the file.
pub fn release_loader_pages() {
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
