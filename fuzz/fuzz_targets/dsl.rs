//! The DSL compiler accepts any text or points at a place in it.

#![no_main]

use uoplift_dsl::{Source, compile};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let vocabulary = Source::new("a.uops", include_str!("../../dsl/compiler/tests/fixture/vocabulary.uops"));
    let layout = Source::new("3.15.0.txt", include_str!("../../dsl/compiler/tests/fixture/3.15.0.txt"));
    if let Err(error) = compile(&[vocabulary, Source::new("b.uops", text)], &[layout]) {
        assert!(error.to_string().contains(".uops:"), "{error}");
    }
});
