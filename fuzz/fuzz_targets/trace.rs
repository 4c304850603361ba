//! The trace parser accepts or refuses any bytes, and what it accepts survives printing.

#![no_main]

use uoplift::compiler::trace::text::TraceFile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(file) = TraceFile::from_bytes(bytes) {
        let printed = file.print();
        let again = TraceFile::parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
        // A NaN differs from itself, so the texts are compared.
        assert_eq!(again.print(), printed);
    }
});
