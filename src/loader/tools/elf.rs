//! The smallest ELF file that names one function and says how to unwind through it.

use std::ops::Range;

/// Appends little-endian numbers to a `Vec<u8>`.
macro_rules! put {
    ($bytes:expr; $($number:expr),+ $(,)?) => {{
        $($bytes.extend_from_slice(&$number.to_le_bytes());)+
    }};
}
pub(super) use put;

const EM_X86_64: u16 = 62;
const EM_AARCH64: u16 = 183;
pub const MACHINE: u16 = if cfg!(target_arch = "aarch64") { EM_AARCH64 } else { EM_X86_64 };

/// The size of the file's header, and of a section's. The `.eh_frame` section follows the former.
pub const HEADER_SIZE: usize = 64;
const SYMBOL_SIZE: usize = 24;

const ET_REL: u16 = 1;
const SHT_PROGBITS: u32 = 1;
const SHT_SYMTAB: u32 = 2;
const SHT_STRTAB: u32 = 3;
const SHT_NOBITS: u32 = 8;
const SHF_ALLOC: u64 = 2;
const SHF_EXECINSTR: u64 = 4;
const GLOBAL_FUNCTION: u8 = 0x12;

/// The sections after the null one. One string table holds their names and the function's.
const SECTIONS: [&str; 4] = [".text", ".eh_frame", ".symtab", ".strtab"];
const TEXT: u16 = 1;
const STRTAB: u16 = 4;

pub fn image(name: &str, code: Range<usize>, eh_frame: &[u8]) -> Box<[u8]> {
    let mut strings = vec![0];
    let mut add_string = |text: &str| {
        let start = strings.len() as u32;
        strings.extend(text.bytes().chain([0]));
        start
    };
    let section_names = SECTIONS.map(&mut add_string);
    let mut symbols = vec![0; SYMBOL_SIZE];
    put!(symbols; add_string(name), GLOBAL_FUNCTION, 0_u8, TEXT, 0_u64, code.len());

    let mut file = vec![0; HEADER_SIZE];
    let [eh_frame, symbols, strings] = [eh_frame, &symbols, &strings].map(|content| {
        let start = file.len();
        file.extend_from_slice(content);
        file.resize(file.len().next_multiple_of(8), 0);
        start..start + content.len()
    });

    let mut header = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    put!(header; ET_REL, MACHINE, 1_u32, 0_u64, 0_u64, file.len(), 0_u32, HEADER_SIZE as u16, 0_u16, 0_u16);
    put!(header; HEADER_SIZE as u16, SECTIONS.len() as u16 + 1, STRTAB);
    file[..HEADER_SIZE].copy_from_slice(&header);

    file.resize(file.len() + HEADER_SIZE, 0);
    // The type, flags, address, extent in the file, link, info and entry size.
    let sections = [
        (SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, code.start, 0..code.len(), 0_u32, 0_u32, 0),
        (SHT_PROGBITS, SHF_ALLOC, 0, eh_frame, 0, 0, 0),
        (SHT_SYMTAB, 0, 0, symbols, STRTAB.into(), 1, SYMBOL_SIZE),
        (SHT_STRTAB, 0, 0, strings, 0, 0, 0),
    ];
    for (name, (kind, flags, address, extent, link, info, entry_size)) in section_names.into_iter().zip(sections) {
        put!(file; name, kind, flags, address, extent.start, extent.len(), link, info, 8_u64, entry_size);
    }
    file.into()
}
